"""The scales and the box tests that both face detectors use."""

from collections.abc import Callable

import numpy as np

from .._utils.geometry import MIN_BBOX_SIZE
from ..types import BoundingBox
from .cascade import WINDOW_SIZE

#: The short sides in pixels to which the frame is downscaled, in search order.
SHORT_SIDES = (120, 240, 480)
# A more elongated frame is downscaled as if it had this aspect ratio, which bounds the cost.
_MAX_ASPECT_RATIO = 8

#: A possible face, and the function that verifies it.
Candidate = tuple[BoundingBox, Callable[[], bool]]


def compute_scale(image: np.ndarray, side: int) -> float | None:
    """Return the factor that scales the short side to ``side``, or None if no window then fits."""
    scale = min(side / measure_side(image), WINDOW_SIZE / MIN_BBOX_SIZE)
    return scale if min(image.shape[:2]) * scale >= WINDOW_SIZE else None


def measure_side(image: np.ndarray) -> float:
    """Return the short side in pixels, or more if the image is very elongated."""
    short_side, long_side = sorted(image.shape[:2])
    return max(short_side, long_side / _MAX_ASPECT_RATIO)


def crop_centred_square(
    image: np.ndarray, bbox: BoundingBox, face_widths: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a clipped square of side ``face_widths`` around ``bbox``, and its centre in there."""
    centre, radius = compute_centre(bbox), face_widths * bbox[2] / 2
    (left, top), (right, bottom) = np.maximum([centre - radius, centre + radius], 0).astype(int)
    return image[top:bottom, left:right], centre - (left, top)


def compute_centre(bbox: BoundingBox) -> np.ndarray:
    return np.add(bbox[:2], bbox[2] / 2)


def sort_faces(faces: list[BoundingBox]) -> list[BoundingBox]:
    return sorted(faces, key=lambda bbox: (-bbox[2], bbox))


def is_same_face(larger: BoundingBox, smaller: BoundingBox) -> bool:
    """Return whether two boxes show one face. A much smaller one can be a print in front of it."""
    offset = abs(compute_centre(larger) - compute_centre(smaller)).max()
    return offset < larger[2] / 2 and larger[2] < 2 * smaller[2]


def is_drawing(image: np.ndarray, bbox: BoundingBox) -> bool:
    """Return whether most of the face has one intensity. Both detectors respond to cartoons."""
    stride = max(1, int(bbox[2]) // WINDOW_SIZE)
    intensities = crop_centred_square(image, bbox, 0.7)[0][::stride, ::stride, 1].ravel()
    counts = np.bincount(intensities, minlength=256)
    mode = counts.argmax()
    # Under- or overexposure also flattens a real face, but near black or white.
    return bool(32 < mode < 224 and counts[mode] > 0.6 * intensities.size)
