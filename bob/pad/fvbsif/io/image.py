"""Conversion of arrays and Pillow images to upright 8-bit RGB."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from .._utils.parallel import make_reference_counted
from . import limits
from .errors import DecodeError

# Pillow's exif_transpose also rewrites the tags, and fails on a malformed one.
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ROW_REVERSING_ORIENTATIONS = (3, 4, 6, 7)
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)
# A larger image is converted in strips, because rotation and conversion each copy their input.
# Copies of this size stay in the CPU cache, and reuse their memory pages.
_STRIP_PIXELS = 400_000


def convert_to_array(source: object) -> np.ndarray:
    """Return an in-memory image or video as an array. A Pillow image becomes upright RGB."""
    if isinstance(source, Image.Image):
        with decode_strictly():
            return _convert_pillow_image(source)
    array = np.asarray(source)
    if not array.ndim:
        raise ValueError(f"Expected a path or an image, got {type(source).__name__}.")
    return array


def convert_to_rgb(source: object) -> np.ndarray:
    """Return a grey, RGB or RGBA image of 8 or 16 bits as ``(height, width, 3)`` uint8."""
    image = convert_to_array(source)
    if image.dtype.kind != "u" or image.dtype.itemsize > 2:
        raise ValueError(
            f"An image must be uint8 or uint16, got {image.dtype}, whose range is unknown. "
            "For values from 0 to 1, pass (image * 255).round().astype('uint8')."
        )
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise ValueError(
            f"An image must have shape (height, width, 3), got {image.shape}. "
            "For a channel-first image, such as Bob's, pass np.moveaxis(image, -3, -1)."
        )
    limits.validate_image_size(image.shape[1], image.shape[0])
    if image.dtype.itemsize == 2:
        # Industrial cameras store 10, 12 or 14 bits in the low bits of a uint16.
        bit_depth = int(image[..., :3].max()).bit_length()
        image = (image >> max(bit_depth + bit_depth % 2 - 8, 0)).astype(np.uint8)
    return np.repeat(image, 3, axis=2) if image.shape[2] == 1 else image[..., :3]


@contextmanager
def decode_strictly() -> Iterator[None]:
    """Raise DecodeError for a truncated, corrupt or oversized image.

    Do not yield inside the block: the caller would run with Pillow's settings overridden.
    """
    try:
        with _override_pillow_settings():
            yield
    except (DecodeError, MemoryError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        message = f"the image exceeds the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
        raise DecodeError(message, "too-large") from error
    except UnidentifiedImageError as error:
        raise DecodeError("the image header is corrupt, or of an unsupported variant") from error
    except Exception as error:  # Decoders raise many types for corrupt files.
        raise DecodeError(f"the image cannot be decoded: {error}") from error


@make_reference_counted
@contextmanager
def _override_pillow_settings() -> Iterator[None]:
    # Importing Bob makes Pillow pad truncated files, and Pillow warns about sizes that are within
    # our limit. Neither setting has a per-call argument.
    previous_settings = ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS
    ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = False, limits.MAX_IMAGE_PIXELS
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS = previous_settings


def _convert_pillow_image(image: Image.Image) -> np.ndarray:
    limits.validate_image_size(*image.size)
    image.load()  # This applies a TIFF's orientation, and removes the tag.
    if image.mode == "F":
        raise DecodeError("floating-point pixels have no known range; save 8 or 16 bits")
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    width, height = image.size
    # The bit depth of 16-bit grey depends on the maximum of the whole image, so it has no strips.
    if width * height <= _STRIP_PIXELS or image.mode.startswith("I"):
        return _convert_strip(image, orientation)
    swaps_axes = orientation in _AXIS_SWAPPING_ORIENTATIONS
    rgb = np.empty((width, height, 3) if swaps_axes else (height, width, 3), np.uint8)
    strip_height = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, strip_height):
        bottom = min(top + strip_height, height)
        strip = _convert_strip(image.crop((0, top, width, bottom)), orientation)
        if orientation in _ROW_REVERSING_ORIENTATIONS:
            top, bottom = height - bottom, height - top
        rgb[np.s_[:, top:bottom] if swaps_axes else np.s_[top:bottom]] = strip
    return rgb


def _convert_strip(image: Image.Image, orientation: int) -> np.ndarray:
    if orientation in _TRANSPOSE_BY_ORIENTATION:
        image = image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
    if image.mode.startswith("I"):
        # Pillow's conversion would clip 16-bit grey to 255.
        return convert_to_rgb(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode == "P":
        image = image.convert("RGBA")  # A direct conversion to RGB warns about transparency.
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
