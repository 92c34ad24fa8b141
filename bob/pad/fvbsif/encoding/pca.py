"""Principal component analysis, without whitening."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Self

import numpy as np

from .._utils import simd
from .._utils.simd import LANES, WIDE_LANES, allocate_aligned, kernel, load, store
from .mixture import BATCH_SIZE, split_batches


class PCAProjection:
    """``(x - mean) @ axes``, where ``axes`` has the shape ``(feature_count, pca_size)``."""

    def __init__(self, mean: np.ndarray, axes: np.ndarray) -> None:
        if axes.ndim != 2 or mean.shape != axes.shape[:1]:
            raise ValueError(
                f"The PCA mean and axes must have the shapes (d,) and (d, pca_size), got "
                f"{mean.shape} and {axes.shape}."
            )
        # A fixed memory layout, so that a loaded projection sums in the fitted one's order.
        self.mean, self.axes = mean, np.ascontiguousarray(axes)
        feature_count, pca_size = axes.shape
        self._padded_axes = allocate_aligned(feature_count, -(-pca_size // WIDE_LANES) * WIDE_LANES)
        self._padded_axes[:, :pca_size] = axes
        self._output_width = simd.pad_length(pca_size)
        self._offset = -(mean[:, None] * self._padded_axes).sum(axis=0).astype(np.float32)

    @classmethod
    def fit(cls, chunks: Sequence[np.ndarray], pca_size: int) -> Self:
        """Fit the rows of all ``chunks``. They may take gigabytes, so they are not concatenated."""
        feature_count, *other_counts = sorted({chunk.shape[1] for chunk in chunks})
        if other_counts:
            raise ValueError(
                f"All descriptors must have one length, got {feature_count} and {other_counts[0]}."
            )
        if not 1 <= pca_size <= feature_count:
            raise ValueError(f"pca_size must be from 1 to {feature_count}, got {pca_size}.")
        mean = np.sum([chunk.sum(axis=0, dtype=float) for chunk in chunks], axis=0)
        mean /= sum(map(len, chunks))
        scatter = np.zeros((feature_count, feature_count))
        for batch in chain.from_iterable(map(split_batches, chunks)):
            centered = batch - mean.astype(np.float32)
            scatter += centered.T @ centered
        axes = np.linalg.eigh(scatter)[1][:, ::-1][:, :pca_size]
        # The sign of an eigenvector is arbitrary, so make its largest entry positive.
        return cls(mean, axes * np.sign(axes[abs(axes).argmax(axis=0), np.arange(pca_size)]))

    def project_rows(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return the projected rows in float32, zero-padded to ``simd.pad_length(pca_size)``."""
        if x.ndim != 2 or x.shape[1] != len(self.axes):
            raise ValueError(f"Descriptors must have {len(self.axes)} features, got {x.shape}.")
        if out is None:
            out = allocate_aligned(len(x), self._output_width)
        _project_sparse_rows(simd.pad_rows(x), self._padded_axes, self._offset, out)
        return out

    def project_shuffled(
        self, chunks: Sequence[np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """Return the projected rows of all ``chunks`` in random order."""
        ends = np.cumsum([len(chunk) for chunk in chunks])
        out = allocate_aligned(ends[-1], self._output_width)
        destinations = np.split(rng.permutation(len(out)), ends[:-1])
        for chunk, indices in zip(chunks, destinations, strict=True):
            out[indices] = self.project_rows(chunk)
        return out

    def iter_batches(self, chunks: Iterable[np.ndarray], row_count: int) -> Iterator[np.ndarray]:
        """Yield the projected rows in batches of ``BATCH_SIZE``, which reuse one buffer."""
        batch = allocate_aligned(min(row_count, BATCH_SIZE), self._output_width, zeroed=False)
        filled_count = 0
        for chunk in chunks:
            while len(chunk):
                size = min(len(chunk), len(batch) - filled_count)
                self.project_rows(chunk[:size], batch[filled_count : filled_count + size])
                chunk, filled_count = chunk[size:], filled_count + size
                if filled_count == len(batch):
                    yield batch
                    filled_count = 0
        if filled_count:
            yield batch[:filled_count]


@kernel
def _project_sparse_rows(
    x: np.ndarray, axes: np.ndarray, offset: np.ndarray, out: np.ndarray
) -> None:
    """Write ``x @ axes + offset`` to ``out``, skipping zeros: two thirds of a histogram's bins."""
    feature_count, width = x.shape[1], out.shape[1]
    tail = simd.empty(WIDE_LANES, np.float32)
    for column in range(0, width, WIDE_LANES):
        for row in range(len(x)):
            total = simd.load_wide(offset, column)
            for start in range(0, feature_count, 64):
                mask = 0
                for lane in range(0, min(64, feature_count - start), LANES):
                    values = load(x, row * feature_count + start + lane)
                    mask |= simd.not_equal(values, simd.splat(0.0)) << lane
                while mask:
                    d = start + simd.count_trailing_zeros(mask)
                    mask &= mask - 1
                    axis = simd.load_wide(axes, d * axes.shape[1] + column)
                    total = simd.fma_wide(x[row, np.uint64(d)], axis, total)
            if column + WIDE_LANES <= width:
                store(out, row * width + column, total)
            else:
                store(tail, 0, total)
                for lane in range(0, width - column, LANES):
                    store(out, row * width + column + lane, load(tail, lane))
