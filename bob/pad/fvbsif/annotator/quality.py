"""Capture quality of a face, as advice for its subject. No score or decision depends on it.

The exposure measures are those of ISO/IEC 29794-5, on the centre of the box instead of a landmark
mask. The others approximate its measures from the box alone; see doc/capture.rst.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from .._utils.geometry import clip_bbox
from ..types import BoundingBox

#: What the subject should change, by quality issue, in the order in which issues are reported.
QUALITY_ADVICE = {
    "dark": "add light in front of the face",
    "glare": "move out of the direct light",
    "blur": "hold still, and clean the lens",
    "too-far": "move closer to the camera",
    "too-close": "move back from the camera",
    "frame-edge": "move to the centre of the frame",
    "pose": "face the camera, with the head upright",
}

# Few bona fide faces of NUAA's and FAPA's train groups exceed these limits.
_MIN_LUMINANCE, _MAX_OVEREXPOSURE = 0.016, 0.1
_MIN_SHARPNESS, _MIN_SYMMETRY = 0.19, 0.3
_MIN_WIDTH, _MAX_AREA_FRACTION, _MIN_MARGIN = 64, 0.55, 0.1
_ALLOWED_ROLL_DEGREES = 7

# The side in pixels of the patch that is measured, which makes the cost independent of the frame.
_PATCH_SIZE = 64
_SRGB = np.arange(256) / 255
_LINEAR_LEVELS = (
    255 * np.where(_SRGB <= 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)
).astype(np.float32)
_LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722], np.float32)


class FaceQuality(NamedTuple):
    """The quality measures of one face."""

    #: The mean linear luminance from 0 to 1, and the fraction of pixels at 247 of 255 or above.
    luminance: float
    overexposure: float
    #: The fraction of the gradient's magnitude that a further blur removes.
    sharpness: float
    #: The correlation of the face with its mirror image. Yaw and roll reduce it.
    symmetry: float
    #: The box's width in pixels, and its area as a fraction of the frame's.
    width: float
    area_fraction: float
    #: The minimum distance from the box to the frame's edge, in box widths. Negative is outside.
    #: An axis on which the face is near the centre does not count, as moving would not help.
    margin: float


def find_quality_issues(image: np.ndarray, bbox: BoundingBox | None) -> tuple[str, ...]:
    """Return the keys of ``QUALITY_ADVICE`` that apply to a face in an RGB uint8 image.

    Without ``bbox``, only the exposure of the image's centre is checked.
    """
    if bbox is None or min(clip_bbox(bbox, image.shape)[2:]) <= 0:
        patch = _sample_patch(image, (0, 0, image.shape[1], image.shape[0]))
        return _find_exposure_issues(*_measure_exposure(patch))
    quality = measure_face_quality(image, bbox)
    exposure_issues = _find_exposure_issues(quality.luminance, quality.overexposure)
    flags = {
        # A small face is upscaled to the patch, and so would always be blurred.
        "blur": quality.sharpness < _MIN_SHARPNESS and quality.width >= _MIN_WIDTH,
        "too-far": quality.width < _MIN_WIDTH,
        "too-close": quality.area_fraction > _MAX_AREA_FRACTION,
        "frame-edge": quality.margin < _MIN_MARGIN and quality.area_fraction <= _MAX_AREA_FRACTION,
    }
    # A clipped box and a bad exposure are asymmetric too.
    flags["pose"] = quality.symmetry < _MIN_SYMMETRY and not (exposure_issues or quality.margin < 0)
    return (*exposure_issues, *(issue for issue, is_set in flags.items() if is_set))


def measure_face_quality(image: np.ndarray, bbox: BoundingBox) -> FaceQuality:
    """Measure the face in ``bbox``, which must overlap the RGB uint8 image."""
    (x, y, width, height), (image_height, image_width) = bbox, image.shape[:2]
    patch = _sample_patch(image, bbox)
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY).astype(np.float32)
    gaps = sorted([x, image_width - x - width]), sorted([y, image_height - y - height])
    return FaceQuality(
        *_measure_exposure(patch),
        _measure_sharpness(grey),
        _measure_symmetry(grey),
        width,
        width * height / (image_width * image_height),
        min((near / width for near, far in gaps if 4 * near < far), default=np.inf),
    )


def pool_quality_issues(issues_by_frame: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Return the issues that at least half of the frames have."""
    counts = Counter(issue for issues in issues_by_frame for issue in issues)
    return tuple(i for i in QUALITY_ADVICE if 2 * counts[i] >= max(len(issues_by_frame), 1))


def format_quality_advice(issues: Iterable[str]) -> str:
    """Return, for example, ``dark: add light in front of the face``."""
    return "; ".join(f"{issue}: {QUALITY_ADVICE[issue]}" for issue in issues)


def _sample_patch(image: np.ndarray, bbox: BoundingBox) -> np.ndarray:
    left, top, width, height = clip_bbox(bbox, image.shape)
    region = image[top : top + height, left : left + width]
    # Area interpolation would read every pixel. A 2x2 mean of bilinear samples limits aliasing.
    samples = cv2.resize(region, (2 * _PATCH_SIZE, 2 * _PATCH_SIZE))
    return cv2.resize(samples, (_PATCH_SIZE, _PATCH_SIZE), interpolation=cv2.INTER_AREA)


def _crop_centre(patch: np.ndarray) -> np.ndarray:
    """Return the part of a detector's box that has no hair or background."""
    margin = len(patch) // 5
    return patch[margin:-margin, margin:-margin]


def _measure_exposure(patch: np.ndarray) -> tuple[float, float]:
    luminance = np.rint(cv2.LUT(_crop_centre(patch), _LINEAR_LEVELS) @ _LUMINANCE_WEIGHTS)
    return float(luminance.mean() / 255), float(np.mean(luminance >= 247))


def _find_exposure_issues(luminance: float, overexposure: float) -> tuple[str, ...]:
    flags = {"dark": luminance < _MIN_LUMINANCE, "glare": overexposure > _MAX_OVEREXPOSURE}
    return tuple(issue for issue, is_set in flags.items() if is_set)


def _measure_sharpness(grey: np.ndarray) -> float:
    """Return the lower of the two axes' values, as motion blurs only one."""
    ratios = []
    for axis, kernel_size in enumerate([(1, 5), (5, 1)]):
        sharp, blurred = (
            float(np.abs(np.diff(_crop_centre(patch), axis=axis)).sum())
            for patch in (grey, cv2.blur(grey, kernel_size))
        )
        ratios.append(blurred / max(sharp, 1e-6))
    return 1 - max(ratios)


def _measure_symmetry(grey: np.ndarray) -> float:
    # The logarithm and the high-pass filter remove most of the effect of light from one side.
    small = np.log(cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA) + 8)
    detail = small - cv2.blur(small, (5, 5))
    # The search allows for a slight roll, and for a box that is off centre.
    search_region, correlations = detail[6:-6, 2:-2], []
    for angle in 0, -_ALLOWED_ROLL_DEGREES, _ALLOWED_ROLL_DEGREES:
        matrix = cv2.getRotationMatrix2D((15.5, 15.5), 2 * angle, 1)
        mirrored = cv2.flip(_crop_centre(cv2.warpAffine(detail, matrix, (32, 32))), 1)
        correlations.append(cv2.matchTemplate(search_region, mirrored, cv2.TM_CCOEFF_NORMED).max())
    return float(max(correlations))
