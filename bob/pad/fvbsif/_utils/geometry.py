"""Bounding box and resizing helpers. Image shapes start with ``(height, width)``."""

import numpy as np

from ..types import BoundingBox
from .resize import resize_image

#: The minimum side of a box in pixels. A smaller face has too little texture.
MIN_BBOX_SIZE = 32
#: The maximum of every ``size`` parameter, in pixels.
MAX_CROP_SIZE = 2048
# Beyond any frame. Unlike a test for finite values, it also keeps x + width finite.
_MAX_COORDINATE = 2**31


def clip_bbox(bbox: BoundingBox, image_shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Round ``bbox`` to pixels and clip it. Outside the image, its width or height is <= 0."""
    x, y, width, height = bbox
    left, top = max(round(x), 0), max(round(y), 0)
    right, bottom = min(round(x + width), image_shape[1]), min(round(y + height), image_shape[0])
    return left, top, right - left, bottom - top


def round_bbox(bbox: np.ndarray) -> BoundingBox:
    """Round an array of ``(x, y, width, height)`` to a tuple of integers."""
    x, y, width, height = map(int, np.rint(bbox))
    return x, y, width, height


def validate_bbox(bbox: BoundingBox | None, image_shape: tuple[int, ...]) -> BoundingBox | None:
    """Return ``bbox`` as floats, or None if it is not finite, too small or mostly outside."""
    if bbox is None:
        return None
    values = np.asarray(bbox, float)
    if values.shape != (4,):
        raise ValueError(f"A box must be (x, y, width, height), got {bbox!r}.")
    if not (abs(values) < _MAX_COORDINATE).all():
        return None
    x, y, width, height = values.tolist()
    _, _, visible_width, visible_height = clip_bbox((x, y, width, height), image_shape)
    is_valid = (
        min(visible_width, visible_height) >= MIN_BBOX_SIZE
        and visible_width * visible_height >= width * height / 2
    )
    return (x, y, width, height) if is_valid else None


def resize_to_square(image: np.ndarray, size: int | None) -> np.ndarray:
    """Resize to ``size`` x ``size`` pixels by area interpolation. None returns the input."""
    if size is None or image.shape[:2] == (size, size):
        return image
    return resize_image(image, size / image.shape[1], size / image.shape[0])
