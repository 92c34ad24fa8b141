"""Reading OpenCV's cascade file into the tables of the kernels."""

import re
from itertools import product
from pathlib import Path

import numpy as np

from .._utils.simd import TILE_LANES
from .cascade import INTEGRAL_SIZE, Cascade


def read_cascade(path: Path) -> Cascade:
    """Read an OpenCV XML cascade with upright features and two-node trees."""
    # An XML parser takes five times as long, which is noticeable when one photo is scored.
    text = path.read_text(encoding="utf-8").replace("<_>", " ").replace("</_>", " ")

    def find_texts(tag: str) -> list[str]:
        return re.findall(f"<{tag}>([^<]*)", text)

    def parse_numbers(tag: str) -> np.ndarray:
        return np.array(" ".join(find_texts(tag)).split(), np.float32)

    is_used = np.arange(3) < np.array([[len(rects.split()) // 5] for rects in find_texts("rects")])
    boxes = np.zeros((*is_used.shape, 5), np.float32)
    boxes[is_used] = parse_numbers("rects").reshape(-1, 5)
    left_children, _, features, thresholds = parse_numbers("internalNodes").reshape(-1, 4).T
    corners, weights = _split_features(boxes[features.astype(int)].astype(int))

    # One child of the root is a leaf, and the other is the second node. Where that is not the child
    # below the threshold, the root is negated, by exchanging its left and right corners.
    is_negated = (left_children <= 0) & (np.arange(len(thresholds)) % 2 == 0)
    corners[is_negated] = corners[is_negated][..., [1, 0, 3, 2]]
    thresholds = np.where(is_negated, np.nextafter(-thresholds, np.float32(np.inf)), thresholds)
    root_leaf, below, above = parse_numbers("leafValues").reshape(-1, 3).T.astype(float)
    # The first maxWeakCount is the maximum over all stages.
    stage_starts = np.cumsum([0, *map(int, find_texts("maxWeakCount")[1:])])
    stage_thresholds = parse_numbers("stageThreshold") - np.float32(1e-5)
    return Cascade(
        corners.ravel(),
        corners.reshape(1, -1) * TILE_LANES,
        weights.ravel(),
        thresholds,
        _split_precision(np.column_stack([above - root_leaf, below - above])),
        _split_precision(np.add.reduceat(root_leaf, stage_starts[:-1]) - stage_thresholds),
        stage_starts,
    )


def _split_features(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return ``Cascade.corners`` and ``weights``, for ``(node_count, 3)`` weighted boxes.

    A feature has an outer box of weight -1, and one inner box or two diagonal ones. It is halved if
    it has two, or if its value could overflow 16 bits.
    """
    sizes, weights = boxes[..., 2:4], boxes[:, 1, 4]
    is_diagonal = boxes[:, 2, 4] != 0
    is_halved = is_diagonal | (255 * (weights - 1) * sizes[:, 1].prod(axis=1) >= 2**15)
    # The axes are the node, the part, the box and (x, y).
    box_indices = np.where(is_diagonal[:, None, None], [[0, 1], [0, 2]], [[0, 1], [0, 1]])
    parts = boxes[np.arange(len(boxes))[:, None, None], box_indices]
    starts, stops = parts[..., :2], parts[..., :2] + parts[..., 2:4]
    # Each part of a diagonal feature has the rows of its inner box.
    for bounds in starts, stops:
        bounds[is_diagonal, :, 0, 1] = bounds[is_diagonal, :, 1, 1]
    # Any other is halved along the axis on which both boxes have the same extent.
    is_bisected = ((is_halved & ~is_diagonal)[:, None] & (sizes[:, 0] == sizes[:, 1]))[:, None]
    middles = (starts[:, 0] + stops[:, 0]) // 2
    starts[:, 1] = np.where(is_bisected, middles, starts[:, 1])
    stops[:, 0] = np.where(is_bisected, middles, stops[:, 0])
    corners = [y[..., 1] * INTEGRAL_SIZE + x[..., 0] for y, x in product((starts, stops), repeat=2)]
    part_weights = np.column_stack([weights, weights * is_halved])
    return np.stack(corners, -1).astype(np.int32), part_weights.astype(np.int16)


def _split_precision(values: np.ndarray) -> np.ndarray:
    """Split into a high part, whose sums are exact in float32, and the low remainder."""
    high = np.round(values * 2**14) / 2**14
    return np.stack([high, values - high], axis=-1).astype(np.float32)
