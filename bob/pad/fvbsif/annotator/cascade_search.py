"""Coarse-to-fine search for faces with the Viola-Jones cascade, under rotation and poor light."""

import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from .._utils.geometry import round_bbox
from .._utils.resize import resize_image
from ..types import BoundingBox
from .cascade import SCALE_STEP, WINDOW_SIZE, Cascade, detect_multiscale
from .cascade_file import read_cascade
from .search import (
    SHORT_SIDES,
    Candidate,
    compute_scale,
    crop_centred_square,
    is_drawing,
    is_same_face,
)

# OpenCV's wheels include the cascades in the module; conda's build does not.
_CASCADE_DIRECTORY = (
    cv2.data.haarcascades if hasattr(cv2, "data") else f"{sys.prefix}/share/opencv4/haarcascades"
)
CASCADE_FILE = Path(_CASCADE_DIRECTORY) / "haarcascade_frontalface_alt2.xml"
# A vote is a window that passes the cascade. Nearly every face gets this many; background rarely.
_CONFIDENT_VOTES = 8
# False positives got up to 14 votes. A detection with fewer than this number is verified.
_VERIFICATION_THRESHOLD = 16
# Including the votes of verification, the faces of NUAA's train and dev groups got over 30.
_MIN_VERIFIED_VOTES = 30
# A detection that would displace a face needs more: a false positive around a face got 59.
_MIN_DISPLACING_VOTES = 90
# The width in pixels to which a detection is scaled for verification.
_VERIFICATION_WIDTH = 56
# A false positive beside a face rejects a bona fide user, so it needs more votes than a sole face.
# On NUAA's and FAPA's train and dev, false positives got up to 57, and nearly all prints 85.
_MIN_ADDITIONAL_VOTES = 70


class _SearchVariant(NamedTuple):
    """The preprocessing of the frame for one run of the cascade."""

    #: The head's roll in degrees.
    angle: float = 0
    #: For a face that fills the frame, as a fraction of the short side.
    padding: float = 0
    #: For a dark face beside a bright region, which contrast stretching leaves dark.
    gain: float = 1
    #: For the horizontal bands that a rolling shutter shows under mains lighting.
    removes_flicker: bool = False


_UPRIGHT, _DARK = _SearchVariant(), _SearchVariant(gain=5)
_QUICK_VARIANTS = (_UPRIGHT, _SearchVariant(padding=0.2), _SearchVariant(-20), _SearchVariant(20))
_ADDITIONAL_VARIANTS = (_UPRIGHT, _SearchVariant(-20), _SearchVariant(20))
# The first search with a detection determines the box. Reordering would change the boxes, and so
# the scores of stored models: append new searches.
_SEARCHES = (
    *product(SHORT_SIDES[:1], _QUICK_VARIANTS),
    *product(SHORT_SIDES[1:], [_UPRIGHT]),
    *product(SHORT_SIDES[:1], [_DARK, _DARK._replace(angle=-20), _DARK._replace(angle=20)]),
    (SHORT_SIDES[1], _DARK),
    (SHORT_SIDES[0], _SearchVariant(removes_flicker=True)),
)


class CascadeSearch:
    """The searches in one RGB image."""

    def __init__(self, image: np.ndarray) -> None:
        self.image, self.grey = image, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)

    def find_faces(self, quick: bool) -> list[BoundingBox]:
        """Return the faces of the first search that finds any, and any larger ones."""
        image, grey = self.image, self.grey
        searches = _SEARCHES[: len(_QUICK_VARIANTS) if quick else None]
        get_level = cache(partial(_make_level, grey))

        def verify_face(bbox: BoundingBox, variant: _SearchVariant, required_votes: int) -> bool:
            return not is_drawing(image, bbox) and _has_votes(grey, bbox, variant, required_votes)

        scaled_searches = [
            (scale, variant) for side, variant in searches if (scale := compute_scale(grey, side))
        ]
        for scale, variant in dict.fromkeys(scaled_searches):
            faces = []
            for bbox, votes in _iter_detections(get_level(scale), scale, variant):
                required_votes = (
                    _MIN_VERIFIED_VOTES - votes if votes < _VERIFICATION_THRESHOLD else 0
                )
                if verify_face(bbox, variant, required_votes):
                    faces.append(bbox)
            if faces:
                for other in (other for other in (*_QUICK_VARIANTS, _DARK) if other != variant):
                    bboxes = _detect_larger_faces(get_level(scale), scale, other, faces)
                    faces += [
                        bbox for bbox in bboxes if verify_face(bbox, other, _MIN_DISPLACING_VOTES)
                    ]
                return faces
        return []

    def iter_candidates(self, min_width: float) -> Iterator[Candidate]:
        """Yield every weak detection of at least ``min_width`` pixels."""
        scale = WINDOW_SIZE / min_width
        level = _make_level(self.grey, scale)
        for variant in _ADDITIONAL_VARIANTS:
            for bbox, votes in _iter_detections(
                level, scale, variant, min_neighbours=1, min_votes=0, level_step=2
            ):
                yield (
                    bbox,
                    partial(_has_votes, self.grey, bbox, variant, _MIN_ADDITIONAL_VOTES - votes),
                )


def _detect_larger_faces(
    level: np.ndarray, scale: float, variant: _SearchVariant, faces: list[BoundingBox]
) -> list[BoundingBox]:
    """Return the detections that are larger than all of ``faces``, and distinct from them."""
    # The boxes of two equally large faces can differ by one scale step.
    min_width = SCALE_STEP * max(face[2] for face in faces)

    def select_new(detections: Iterator[tuple[BoundingBox, int]]) -> list[BoundingBox]:
        return [
            bbox for bbox, _ in detections if not any(is_same_face(bbox, face) for face in faces)
        ]

    # The cascade scans its smallest windows at stride 2. So a first pass on a frame that is
    # downscaled to match is cheap, and on most photos it makes the full search unnecessary.
    factor = min(1, WINDOW_SIZE / (min_width * scale))
    coarse_level = resize_image(level, factor)
    if not select_new(_iter_detections(coarse_level, scale * factor, variant, min_width, 0)):
        return []
    return select_new(_iter_detections(level, scale, variant, min_width))


def _iter_detections(
    level: np.ndarray,
    scale: float,
    variant: _SearchVariant,
    min_width: float = 0,
    min_neighbours: int = 3,
    min_votes: int = _CONFIDENT_VOTES,
    level_step: int = 1,
) -> Iterator[tuple[BoundingBox, int]]:
    """Yield each box and its votes. ``level`` is the grey frame, resized by ``scale``.

    The boxes and ``min_width`` are in pixels of the original frame.
    """
    height, width = level.shape
    margin = round(variant.padding * min(height, width))
    padded_size = (width + 2 * margin, height + 2 * margin)
    level = _remove_flicker(level) if variant.removes_flicker else level
    level = cv2.convertScaleAbs(level, alpha=variant.gain)
    level, matrix = _rotate_about(level, np.array([width, height]) / 2, variant.angle, padded_size)
    min_size = max(2 * margin, round(min_width * scale))
    detections = detect_multiscale(_load_cascade(), level, min_size, min_neighbours, level_step)
    for bbox, votes in _filter_weak_detections(*detections, min_votes):
        centre = cv2.invertAffineTransform(matrix) @ (*(bbox[:2] + bbox[2:] / 2), 1)
        # Rotation and padding add area outside the frame, which cannot be cropped.
        if 0 <= centre[0] <= width and 0 <= centre[1] <= height:
            yield round_bbox(np.array([*(centre - bbox[2:] / 2), *bbox[2:]]) / scale), votes


def _filter_weak_detections(
    bboxes: np.ndarray, votes: np.ndarray, min_votes: int
) -> Iterator[tuple[np.ndarray, int]]:
    """Drop the false positives near a face, which would be selected instead if larger."""
    centres = bboxes[:, :2] + bboxes[:, 2:] / 2
    for bbox, centre, count in zip(bboxes, centres, votes, strict=True):
        inside_mask = (abs(centres - centre) < bbox[2:] / 2).all(axis=1)
        if count >= min(min_votes, votes.max() / 2) and count == votes[inside_mask].max():
            yield bbox, count


def _has_votes(grey: np.ndarray, bbox: BoundingBox, variant: _SearchVariant, count: int) -> bool:
    """Return whether verification gives ``bbox`` at least ``count`` votes. It stops early."""
    totals = accumulate(_iter_verification_votes(grey, bbox, variant), initial=0)
    return any(total >= count for total in totals)


def _iter_verification_votes(
    grey: np.ndarray, bbox: BoundingBox, variant: _SearchVariant
) -> Iterator[int]:
    """Yield the votes for ``bbox`` in six normalised patches: three rotations, each also flipped.

    A face that had few votes because of its lighting or roll gains many; a false positive does not.
    """
    region, centre = crop_centred_square(grey, bbox, 2)
    scale = _VERIFICATION_WIDTH / bbox[2]
    region, side = resize_image(region, scale), round(1.6 * _VERIFICATION_WIDTH)
    region = _remove_flicker(region) if variant.removes_flicker else region
    margin, min_size = (side - _VERIFICATION_WIDTH) // 2, round(0.75 * _VERIFICATION_WIDTH)
    for angle in (0, -15, 15):
        patch, _ = _rotate_about(region, centre * scale, variant.angle + angle, (side, side))
        # Equalise by the histogram of the face only, so that a bright background has no effect.
        cdf = np.bincount(patch[margin:-margin, margin:-margin].ravel(), minlength=256).cumsum()
        patch = (255 * cdf / cdf[-1]).astype(np.uint8)[patch]
        for image in (patch, cv2.flip(patch, 1)):
            yield len(detect_multiscale(_load_cascade(), image, min_size, min_neighbours=0)[0])


def _make_level(grey: np.ndarray, scale: float) -> np.ndarray:
    level = resize_image(grey, scale)
    # The cascade skips low-contrast windows, so it would miss faces in low light.
    return cv2.normalize(level, level, 0, 255, cv2.NORM_MINMAX)


def _remove_flicker(grey: np.ndarray) -> np.ndarray:
    """Divide each row by its gain, which is estimated from the median ratio to the previous row."""
    log_ratios = np.diff(np.log1p(grey, dtype=np.float32), axis=0)
    log_gains = np.r_[0, np.median(log_ratios, axis=1).cumsum()]
    return cv2.convertScaleAbs(grey * np.exp(log_gains.mean() - log_gains)[:, None])


def _rotate_about(
    grey: np.ndarray, centre: np.ndarray, angle: float, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return an image of ``size``, rotated about and centred on ``centre``, and the matrix."""
    matrix = np.array(cv2.getRotationMatrix2D(centre.tolist(), angle, 1), float)
    matrix[:, 2] += np.divide(size, 2) - centre
    if np.array_equal(matrix, np.eye(2, 3)) and size == grey.shape[::-1]:
        return grey, matrix
    return cv2.warpAffine(grey, matrix, size, borderMode=cv2.BORDER_REPLICATE), matrix


@cache
def _load_cascade() -> Cascade:
    return read_cascade(CASCADE_FILE)
