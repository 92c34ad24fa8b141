"""Image transforms that imitate cameras, apps and photo filters.

Images are RGB uint8. A geometric transform takes an ``AnnotatedImage`` and updates its box.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageFilter, ImageOps

from ..types import AnnotatedImage, BoundingBox

#: The gain on pixel values that doubles the exposure at gamma 2.2.
EXPOSURE_STOP = 2 ** (1 / 2.2)
# Random blur and noise are reduced in proportion for a face narrower than this, in pixels.
_REFERENCE_FACE_WIDTH = 180
# Random downscaling reaches this face width in pixels, as of a person far from the camera.
_MIN_FACE_WIDTH = 48
# The number of precomputed noise values. It is a prime, so that no two rows get the same ones.
_NOISE_POOL_SIZE = 2**19 - 1

Transform = Callable[[AnnotatedImage], AnnotatedImage]


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(image).clip(0, 255).astype(np.uint8)


def require_bbox(annotated: AnnotatedImage) -> BoundingBox:
    if annotated.bbox is None:
        raise ValueError("This transform needs annotated.bbox, got None.")
    return annotated.bbox


def flip_horizontal(annotated: AnnotatedImage) -> AnnotatedImage:
    image, bbox = annotated
    flipped_bbox = bbox and (image.shape[1] - bbox[0] - bbox[2], *bbox[1:])
    return AnnotatedImage(cv2.flip(image, 1), flipped_bbox)


def rotate_image(
    annotated: AnnotatedImage, degrees: float, border_mode: int = cv2.BORDER_CONSTANT
) -> AnnotatedImage:
    """Rotate about the centre of the box or, without a box, of the image."""
    image, bbox = annotated
    x, y, width, height = bbox or (0, 0, *image.shape[1::-1])
    matrix = cv2.getRotationMatrix2D((x + width / 2, y + height / 2), degrees, 1)
    rotated = cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=border_mode)
    return AnnotatedImage(rotated, bbox)


def scale_image(annotated: AnnotatedImage, factor: float) -> AnnotatedImage:
    """Resize the image and its box by ``factor``, with area interpolation."""
    image, bbox = annotated
    size = [max(1, round(side * factor)) for side in image.shape[1::-1]]
    # OpenCV's area interpolation has a fast path for a factor of 0.5 only.
    while image.shape[1] >= 2 * size[0] and len(image) > 1:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return AnnotatedImage(image, bbox and tuple(factor * value for value in bbox))  # type: ignore[arg-type]


def crop_around_bbox(annotated: AnnotatedImage, face_widths: float) -> AnnotatedImage:
    """Crop to within ``face_widths`` times the box's longer side of its centre."""
    x, y, width, height = require_bbox(annotated)
    centre_x, centre_y, radius = x + width / 2, y + height / 2, face_widths * max(width, height)
    left, top = max(0, round(centre_x - radius)), max(0, round(centre_y - radius))
    crop = annotated.image[top : round(centre_y + radius), left : round(centre_x + radius)]
    return AnnotatedImage(crop, (x - left, y - top, width, height))


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def adjust_gamma(image: np.ndarray, gain: Any = 1, gamma: Any = 1, lift: float = 0) -> np.ndarray:
    """Apply ``gain * value ** gamma``, both scalar or per channel, with black level ``lift``."""
    curve = np.linspace(0, 1, 256)[:, None] ** gamma * np.broadcast_to(gain, 3)
    return cv2.LUT(image, convert_to_uint8(lift + (255 - lift) * curve)[None])


def adjust_saturation(image: np.ndarray, factor: float) -> np.ndarray:
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(image, factor, grey, 1 - factor, 0)


def add_gaussian_noise(
    image: np.ndarray, sigma: float, rng: np.random.Generator | None = None
) -> np.ndarray:
    """Add colour or grey noise from ``rng``; by default, colour noise seeded by the image."""
    is_grey = rng and rng.random() < 0.5
    rng = rng or np.random.default_rng(int(image.sum()))
    pool = np.roll(_make_noise_pool(), rng.integers(_NOISE_POOL_SIZE))
    noise = np.resize(pool, image.shape[:2] if is_grey else image.shape)
    noise = cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB) if is_grey else noise
    return cv2.addWeighted(image, 1, noise, sigma / 32, -4 * sigma)


@cache
def _make_noise_pool() -> np.ndarray:
    """Return uint8 noise of mean 128 and deviation 32. New values per image would be slow."""
    return convert_to_uint8(np.random.default_rng(0).normal(128, 32, _NOISE_POOL_SIZE))


def compress_jpeg(image: np.ndarray, quality: float) -> np.ndarray:
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, round(quality)])[1]
    return cv2.cvtColor(cv2.imdecode(encoded, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def apply_random_augmentation(
    annotated: AnnotatedImage, rng: np.random.Generator
) -> AnnotatedImage:
    """Return a training sample with random geometry, sharpness, colour, noise and box jitter."""
    annotated = apply_random_sharpness(_augment_geometry(annotated, rng), rng)
    image, (x, y, width, height) = _augment_colour(annotated.image, rng), require_bbox(annotated)
    if rng.random() < 0.4:
        image = add_gaussian_noise(image, rng.uniform(0, 16) * _compute_strength(annotated), rng)
    if rng.random() < 0.4:
        image = compress_jpeg(image, rng.uniform(30, 90))
    (shift_x, shift_y), zoom = rng.uniform(-0.04, 0.04, 2), _sample_factor(rng, 1.08)
    left, top = x + width * (shift_x + (1 - zoom) / 2), y + height * (shift_y + (1 - zoom) / 2)
    return AnnotatedImage(image, (left, top, width * zoom, height * zoom))


def _sample_factor(rng: np.random.Generator, maximum: float, size: Any = None) -> Any:
    """Sample log-uniformly between ``1 / maximum`` and ``maximum``."""
    return maximum ** rng.uniform(-1, 1, size)


def _augment_geometry(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    if rng.random() < 0.5:
        annotated = flip_horizontal(annotated)
    if rng.random() < 0.5:
        degrees = rng.uniform(-22, 22)
        border_mode = cv2.BORDER_REFLECT if rng.random() < 0.6 else cv2.BORDER_CONSTANT
        annotated = rotate_image(annotated, degrees, border_mode)
    if rng.random() < 0.4:
        annotated = _crop_randomly(annotated, rng)
    if rng.random() < 0.4:
        min_factor = min(1, _MIN_FACE_WIDTH / min(require_bbox(annotated)[2:]))
        annotated = scale_image(annotated, min_factor ** rng.random())
    return annotated


def _crop_randomly(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Crop with one narrow and one wide margin per axis, so that the face is off centre."""
    x, y, width, height = require_bbox(annotated)
    margins = rng.permuted([rng.uniform(0.05, 0.6, 2), rng.uniform(0.7, 1.7, 2)], axis=0)
    left, top = np.rint((x, y) - margins[0] * (width, height)).clip(0).astype(int)
    right, bottom = np.rint((x + width, y + height) + margins[1] * (width, height)).astype(int)
    crop = np.ascontiguousarray(annotated.image[top:bottom, left:right])
    return AnnotatedImage(crop, (x - left, y - top, width, height))


def apply_random_sharpness(annotated: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Apply defocus, motion blur, or a camera's denoising and sharpening, or none of them."""
    image, strength = annotated.image, _compute_strength(annotated)
    smoothing = rng.choice(["defocus", "motion", "denoising", "none"], p=[0.25, 0.15, 0.3, 0.3])
    if smoothing == "defocus":
        image = blur_image(image, strength * rng.uniform(0.5, 2.8))
    elif smoothing == "motion":
        image = _add_motion_blur(image, strength * rng.uniform(2, 5), rng)
    else:
        # Denoising erases a screen's texture and keeps the edges sharp. A model that is trained
        # without it takes such a replay for a bona fide face.
        image = _denoise_image(image, strength, rng) if smoothing == "denoising" else image
        image = _sharpen_image(image, strength, rng) if rng.random() < 0.45 else image
    return AnnotatedImage(image, annotated.bbox)


def _compute_strength(annotated: AnnotatedImage) -> float:
    return min(1, require_bbox(annotated)[2] / _REFERENCE_FACE_WIDTH)


def _denoise_image(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    diameter = 1 + 2 * max(1, round(strength * rng.uniform(1, 4)))
    if rng.random() < 0.25:
        return cv2.medianBlur(image, min(diameter, 5))
    return cv2.bilateralFilter(image, diameter, rng.uniform(20, 150), diameter)


def _sharpen_image(image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Apply an unsharp mask, or darken the edges as a photo filter does."""
    blurred = blur_image(image, strength * rng.uniform(0.7, 3))
    if rng.random() < 0.55:
        amount = rng.uniform(0.3, 3)
        return cv2.addWeighted(image, 1 + amount, blurred, -amount, 0)
    edges = adjust_saturation(cv2.subtract(blurred, blur_image(image, 0.6 * strength)), 0)
    if rng.random() < 0.5:
        edges = cv2.threshold(edges, rng.uniform(1, 5), 255, cv2.THRESH_BINARY)[1]
    return cv2.addWeighted(image, 1, edges, -rng.uniform(3, 30), 0)


def _add_motion_blur(image: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Average along a line of a random direction, to ``radius`` pixels on each side."""
    angle, centre = rng.uniform(0, np.pi), int(radius) + 1
    offset = np.rint(radius * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = np.zeros((2 * centre + 1,) * 2, np.float32)
    cv2.line(kernel, (centre - offset).tolist(), (centre + offset).tolist(), [1])
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def _augment_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The ranges exceed the differences between prints and bona fide samples, so that neither tone
    # nor colour cast predicts the class.
    if is_grey := rng.random() < 0.2:
        image = adjust_saturation(image, 0)
    elif rng.random() < 0.5:
        image = adjust_saturation(image, _sample_factor(rng, 1.7))
    if rng.random() < 0.4:
        image = _apply_random_illumination(image, rng)
    gain, gamma = _sample_factor(rng, 1.5), _sample_factor(rng, 1.8)
    image = adjust_gamma(image, gain, gamma, rng.uniform(-30, 40) * (rng.random() < 0.4))
    if rng.random() < 0.2:
        image = _equalize_channels(image, rng.uniform(0.6, 1))
    elif rng.random() < 0.5:
        image = _apply_random_tone_curve(image, rng)
    if rng.random() < 0.6:
        # Most illuminants and tints lie on the red-blue axis.
        warmth = rng.uniform(-0.6, 1) * np.array([1, 0, -1]) * (1.5 if is_grey else 0.7)
        gains, gammas = _sample_factor(rng, 1.12, 3), _sample_factor(rng, 1.15, 3)
        image = adjust_gamma(image, gains * 1.08**warmth, gammas / 1.2**warmth)
    return image


def _apply_random_illumination(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    percent_grid = (100 * _sample_factor(rng, 1.8, (3, 3))).astype(np.uint8)
    percent = cv2.resize(percent_grid, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.multiply(image, cv2.cvtColor(percent, cv2.COLOR_GRAY2RGB), scale=0.01)


def _equalize_channels(image: np.ndarray, amount: float) -> np.ndarray:
    """Blend with the histogram-equalised channels, as automatic enhancement does."""
    equalized = cv2.merge([cv2.equalizeHist(channel) for channel in cv2.split(image)])
    return cv2.addWeighted(equalized, amount, image, 1 - amount, 0)


def _apply_random_tone_curve(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a monotonic, piecewise linear curve with five segments."""
    knots = np.cumsum(np.r_[0, _sample_factor(rng, 2.5, 5)])
    curve = np.interp(np.linspace(0, 5, 256), range(6), knots) * 255 / knots[-1]
    return cv2.LUT(image, convert_to_uint8(curve))


def _apply_cartoon(image: np.ndarray) -> np.ndarray:
    """Smooth the colours and draw black outlines."""
    grey = cv2.medianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 5)
    mask = cv2.adaptiveThreshold(grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 9, 5)
    return cv2.bilateralFilter(image, 9, 150, 150) * mask[..., None]


def _apply_vignette(image: np.ndarray) -> np.ndarray:
    y, x = (np.linspace(-1, 1, side, dtype=np.float32) for side in image.shape[:2])
    return convert_to_uint8(image * np.exp(-0.6 * (y[:, None] ** 2 + x**2))[..., None])


def _apply_clahe(image: np.ndarray) -> np.ndarray:
    lightness, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2LAB))
    lab = cv2.merge([cv2.createCLAHE(2).apply(lightness), *chroma])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)


def _apply_sepia(image: Image.Image) -> Image.Image:
    return ImageOps.colorize(image.convert("L"), "#1e0f00", "#fff0d0")


def _apply_dithering(image: Image.Image) -> Image.Image:
    return image.convert("P").convert("RGB")


def _make_transform(function: Callable[..., Any], *args: Any, pillow: bool = False) -> Transform:
    """Wrap ``function(image, *args)``, on an array or a Pillow image, as a picklable transform."""
    return partial(_apply_to_image, function, args, pillow)


def _apply_to_image(
    function: Callable[..., Any], args: tuple[Any, ...], pillow: bool, annotated: AnnotatedImage
) -> AnnotatedImage:
    image = Image.fromarray(annotated.image) if pillow else annotated.image
    return AnnotatedImage(np.asarray(function(image, *args)), annotated.bbox)


#: Transforms of the types that :func:`apply_random_augmentation` includes.
SEEN_TRANSFORMS: dict[str, Transform] = {
    "Unsharp mask": _make_transform(Image.Image.filter, ImageFilter.UnsharpMask(), pillow=True),
    "Noise of 8 levels": _make_transform(add_gaussian_noise, 8),
    "Noise of 16 levels": _make_transform(add_gaussian_noise, 16),
    "Blur of 1 px": _make_transform(blur_image, 1),
    "Blur of 2 px": _make_transform(blur_image, 2),
    "JPEG quality 30": _make_transform(compress_jpeg, 30),
    "Half size": partial(scale_image, factor=0.5),
    "A stop darker": _make_transform(adjust_gamma, 1 / EXPOSURE_STOP),
    "A stop brighter": _make_transform(adjust_gamma, EXPOSURE_STOP),
    "Grey": _make_transform(adjust_saturation, 0),
    "Sepia": _make_transform(_apply_sepia, pillow=True),
    "Equalised": _make_transform(ImageOps.equalize, pillow=True),
    "Mirrored": flip_horizontal,
    "Tilt of 20°": partial(rotate_image, degrees=20),
    "Cartoon": _make_transform(_apply_cartoon),
    "Smoothed skin": _make_transform(cv2.bilateralFilter, 9, 60, 60),
    "Median filter": _make_transform(cv2.medianBlur, 5),
    "Motion blur": _make_transform(cv2.blur, (7, 1)),
}

#: Transforms that measure generalisation, so training must never apply them.
UNSEEN_TRANSFORMS: dict[str, Transform] = {
    "Edge enhancement": _make_transform(Image.Image.filter, ImageFilter.EDGE_ENHANCE, pillow=True),
    "Posterised": _make_transform(ImageOps.posterize, 4, pillow=True),
    "Local contrast": _make_transform(_apply_clahe),
    "Dithered": _make_transform(_apply_dithering, pillow=True),
    "Vignette": _make_transform(_apply_vignette),
}

ROBUSTNESS_TRANSFORMS = SEEN_TRANSFORMS | UNSEEN_TRANSFORMS
