"""Scaling each block of a feature vector to a given fraction of the total variance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .row_file import RowFile, split_row_indices

#: The name of the part that ``Familiarity`` reads, if its block has one.
FACE_PART_NAME = "face"


class VectorPart(NamedTuple):
    """A range of a block's columns that is scaled separately."""

    size: int
    #: Its proportion of the block's variance. With 0, the classifier ignores it.
    weight: float = 1
    name: str = ""
    #: True gives its columns equal variances, and False keeps their proportions.
    is_standardized: bool = False


class BlockLayout(NamedTuple):
    """The blocks that are concatenated in a feature vector."""

    sizes: Sequence[int]
    #: The proportions of their variances. None disables centring and scaling.
    weights: Sequence[float] | None = None
    #: The parts of each block. By default, a block is one part.
    parts: Sequence[Sequence[VectorPart]] | None = None


def split_vector(vector: np.ndarray, sizes: Sequence[int] | np.ndarray) -> list[np.ndarray]:
    """Split ``vector`` into consecutive views of the given ``sizes``."""
    return np.split(vector, np.cumsum(sizes)[:-1])


def compute_block_scaling(
    rows: np.ndarray | RowFile, train_indices: np.ndarray, layout: BlockLayout
) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 mean and scale that give the training rows a total variance of 1."""
    row_count, feature_count = len(train_indices), rows.shape[1]
    if sum(layout.sizes) != feature_count:
        raise ValueError(f"block_sizes must sum to {feature_count}, got {layout.sizes!r}.")
    if layout.weights is None:
        return np.zeros(feature_count, np.float32), np.ones(feature_count, np.float32)
    if len(layout.weights) != len(layout.sizes):
        raise ValueError(
            f"block_weights has {len(layout.weights)} values for {len(layout.sizes)} blocks."
        )
    # Moments about the first row, so that a large mean cannot cancel a small variance.
    origin = rows[np.arange(1)][0]
    sums, squares = np.zeros((2, feature_count))
    for indices in split_row_indices(train_indices, feature_count):
        batch = rows[indices] - origin
        sums += batch.sum(axis=0, dtype=float)
        squares += np.square(batch).sum(axis=0, dtype=float)
    shift = sums / row_count

    parts_by_block = layout.parts or [[VectorPart(size)] for size in layout.sizes]
    parts = [part for parts in parts_by_block for part in parts]
    part_weights = [
        block_weight * (part.weight / sum(other.weight for other in parts))
        for block_weight, parts in zip(layout.weights, parts_by_block, strict=True)
        for part in parts
    ]
    fractions = np.divide(part_weights, np.sum(layout.weights))
    variances = split_vector(squares / row_count - shift**2, [part.size for part in parts])
    scales = np.concatenate(list(map(_compute_part_scales, parts, variances, fractions)))
    return (origin + shift).astype(np.float32), scales.astype(np.float32)


def _compute_part_scales(part: VectorPart, variances: np.ndarray, fraction: float) -> np.ndarray:
    """Return the scales that make ``variances`` sum to ``fraction``, or 0 for a constant part."""
    if variances.sum() <= 1e-12:
        return np.zeros(part.size)
    squared_scales = np.ones(part.size)
    if part.is_standardized:  # The constant term keeps an almost constant column from dominating.
        squared_scales /= variances + 0.01 * variances.mean()
    return np.sqrt(squared_scales * (fraction / (squared_scales * variances).sum()))
