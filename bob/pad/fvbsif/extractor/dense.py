"""Dense BSIF descriptors: histograms of codes over discs on a regular grid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any

import cv2
import numpy as np

from .._utils import simd
from .._utils.simd import (
    LANES,
    allocate_aligned,
    fma,
    kernel,
    load,
    multiply,
    reduce_sum,
    splat,
    store,
)
from .._utils.validation import validate_integer, validate_type
from .base import FilterExtractor
from .bsif import compute_codes
from .filters import validate_filters

DESCRIPTOR_BITS = 7
BIN_COUNT = 2**DESCRIPTOR_BITS
RADII = (4, 6, 8, 10)
COLOR_SPACES = ("rgb", "hsv", "ycbcr", "grey")

# Descriptors per chunk. A chunk is still in the CPU cache when the next step reads it.
_CHUNK_SIZE = 1024


@dataclass(eq=False, repr=False)
class DenseBSIF(FilterExtractor):
    """Dense BSIF descriptors. They are computed lazily as the encoder reads them, and not stored.

    Parameters
    ----------
    filter_size, n_bits
        Select one of the 60 standard filter sets.
    filters
        None for the bundled sets, or a directory with the original ``.mat`` files. A file from
        ``fvbsif filters learn``, or a ``(bits, size, size)`` array, overrides the selection.
    view
        The cropper's view to read; by default the face or iris.
    size
        The side in pixels to resize the view to. None keeps its native size.
    stride, radii, color_space
        As for :func:`dense_bsif`.
    """

    filter_size: int = 9
    n_bits: int = 10
    size: int | None = None
    stride: int = 3
    radii: Sequence[int] = RADII
    color_space: str = "rgb"

    def validate_parameters(self) -> None:
        super().validate_parameters()
        validate_integer("stride", self.stride, 1, 64)
        validate_type("radii", self.radii, Sequence[int])
        validate_integer("len(radii)", len(self.radii), 1, 16)
        for radius in self.radii:
            validate_integer("Each item of radii", radius, 1, 64)
        _validate_color_space(self.color_space)

    def accepts(self, crop: np.ndarray) -> bool:
        """Return whether the largest disc fits inside the crop."""
        return (self.size or min(crop.shape[:2])) > 2 * max(self.radii)

    def extract_frame(self, frame: Any) -> "Descriptors":
        image, filters = self._prepare_rgb(frame), self.resolve_filters()
        return Descriptors(image, filters, self.stride, self.radii, self.color_space)

    def trace(self, crop: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Distribute ``coef``, the contribution of each descriptor, uniformly over its disc."""
        descriptors = self.extract_frame(crop)
        grids = np.moveaxis(coef.reshape(descriptors.shape).sum(axis=0), 2, 0)
        heatmap = np.zeros(descriptors.planes.shape[1:])
        for radius, grid in zip(descriptors.radii, grids, strict=True):
            impulses = np.zeros_like(heatmap)
            impulses[np.ix_(descriptors.rows, descriptors.columns)] = grid
            disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius
            heatmap += cv2.filter2D(impulses, -1, disc / disc.sum(), borderType=cv2.BORDER_CONSTANT)
        return heatmap

    def _more_tags(self) -> dict[str, Any]:
        # The descriptors are 16 MB per face, and faster to compute than to read.
        return super()._more_tags() | {"bob_checkpoint_features": False}


def dense_bsif(
    image: np.ndarray,
    filters: np.ndarray,
    *,
    stride: int = 3,
    radii: Sequence[int] = RADII,
    color_space: str = "rgb",
) -> np.ndarray:
    """Compute the dense BSIF descriptors of an image (Gonzalez-Soler et al., IET Biometrics 2021).

    Parameters
    ----------
    image
        ``(height, width, 3)`` RGB uint8.
    filters
        ``(bits, size, size)``, as from :func:`load_filters`.
    stride, radii
        The grid spacing and the disc radii, in pixels. Every disc lies inside the image.
    color_space
        ``"rgb"``, ``"hsv"``, ``"ycbcr"`` or ``"grey"``.

    Returns
    -------
    numpy.ndarray
        ``(n, 128)`` float32 L2-normalized histograms, ordered by channel, grid row, grid column
        and radius.
    """
    return np.asarray(Descriptors(image, validate_filters(filters), stride, radii, color_space))


class Descriptors:
    """The result of :func:`dense_bsif` as a lazy iterable of chunks."""

    def __init__(
        self,
        image: np.ndarray,
        filters: np.ndarray,
        stride: int = 3,
        radii: Sequence[int] = RADII,
        color_space: str = "rgb",
    ) -> None:
        if not len(radii) or not all(isinstance(n, Integral) and n >= 1 for n in (stride, *radii)):
            raise ValueError(f"stride and radii must be positive integers, got {stride}, {radii}.")
        self.planes = split_channels(np.asarray(image), color_space)
        # Summing neighbouring bins drops the low bits, so their filters never need to run.
        self.filters = filters[:DESCRIPTOR_BITS]
        self.radii = tuple(sorted(radii))
        margin = self.radii[-1]
        channel_count, height, width = self.planes.shape
        self.rows = np.arange(margin, height - margin, stride)
        self.columns = np.arange(margin, width - margin, stride)
        self.shape = (channel_count, len(self.rows), len(self.columns), len(self.radii))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield ``(n, 128)`` chunks. All share one buffer, so each overwrites the previous."""
        return self._iter_chunks(self._compute_centers())

    def __array__(self, dtype: type | None = None, copy: bool | None = None) -> np.ndarray:
        # NumPy 2 warns if there is no ``copy`` parameter. The result is always a new array.
        return self._collect_chunks(self._compute_centers())

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return up to ``count`` descriptors from random grid points, without replacement."""
        centers = self._compute_centers()
        point_count = min(len(centers), -(-count // len(self.radii)))
        centers = rng.choice(centers, point_count, replace=False)
        return rng.permutation(self._collect_chunks(centers))[:count]

    def _compute_centers(self) -> np.ndarray:
        """Return the flat index in ``planes`` of each grid point."""
        channel_count, height, width = self.planes.shape
        rows = np.arange(channel_count)[:, None] * height + self.rows
        return (rows[..., None] * width + self.columns).ravel()

    def _collect_chunks(self, centers: np.ndarray) -> np.ndarray:
        descriptors, start = allocate_aligned(len(centers) * len(self.radii), BIN_COUNT), 0
        for chunk in self._iter_chunks(centers):
            descriptors[start : start + len(chunk)] = chunk
            start += len(chunk)
        return descriptors

    def _iter_chunks(self, centers: np.ndarray) -> Iterator[np.ndarray]:
        codes = compute_codes(self.planes, self.filters).ravel()
        dy, dx, disc_ends = _compute_disc_offsets(self.radii)
        offsets = dy * self.planes.shape[2] + dx
        batch_size = max(1, _CHUNK_SIZE // len(self.radii))
        chunk = allocate_aligned(batch_size * len(self.radii), BIN_COUNT, zeroed=False)
        for start in range(0, len(centers), batch_size):
            batch = centers[start : start + batch_size]
            _compute_histograms(codes, batch, offsets, disc_ends, chunk)
            yield chunk[: len(batch) * len(self.radii)]


def split_channels(image: np.ndarray, color_space: str) -> np.ndarray:
    """Convert an RGB uint8 image to ``color_space``, with shape ``(channels, height, width)``."""
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
        raise ValueError(
            f"image must be (height, width, 3) RGB uint8, got {image.shape} {image.dtype}."
        )
    _validate_color_space(color_space)
    match color_space.lower():
        case "grey":
            return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[None]
        case "hsv":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
        case "ycbcr":
            luma, cr, cb = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
            return np.array([luma, cb, cr])
    return np.array(cv2.split(image))


def _validate_color_space(color_space: str) -> None:
    if str(color_space).lower() not in COLOR_SPACES:
        raise ValueError(f"color_space must be one of {COLOR_SPACES}, got {color_space!r}.")


@cache
def _compute_disc_offsets(radii: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ``dy`` and ``dx`` of pixels sorted by distance, and the end index of each disc."""
    dy, dx = np.mgrid[-radii[-1] : radii[-1] + 1, -radii[-1] : radii[-1] + 1].reshape(2, -1)
    squared_distances = dy**2 + dx**2
    order = np.argsort(squared_distances, kind="stable")
    disc_ends = np.searchsorted(squared_distances[order], np.square(radii), side="right")
    return dy[order], dx[order], disc_ends


@kernel
def _compute_histograms(
    codes: np.ndarray,
    centers: np.ndarray,
    offsets: np.ndarray,
    disc_ends: np.ndarray,
    out: np.ndarray,
) -> None:
    # Eight points are interleaved. Adjacent pixels often increment the same bin, which would stall
    # on the store-to-load dependency.
    counts, group = simd.empty((8, BIN_COUNT), np.uint32), simd.empty(8, np.int64)
    for first in range(0, len(centers), 8):
        for slot in range(8):
            group[slot] = centers[min(first + slot, len(centers) - 1)]
        for index in range(0, 8 * BIN_COUNT, LANES):
            store(counts, index, splat(0.0))
        c0, c1, c2, c3, c4, c5, c6, c7 = group
        start = 0
        for disc in range(len(disc_ends)):
            # Each disc adds one ring to the counts of the previous disc.
            for index in range(start, disc_ends[disc]):
                offset = offsets[np.uint64(index)]
                for slot, center in enumerate((c0, c1, c2, c3, c4, c5, c6, c7)):
                    counts[slot, codes[np.uint64(center + offset)]] += 1
            start = disc_ends[disc]
            for slot in range(min(8, len(centers) - first)):
                out_row = (first + slot) * len(disc_ends) + disc
                _normalize_histogram(counts, slot * BIN_COUNT, out, out_row * BIN_COUNT)


@kernel
def _normalize_histogram(counts: np.ndarray, offset: int, out: np.ndarray, out_offset: int) -> None:
    squares = splat(0.0)
    for index in range(0, BIN_COUNT, LANES):
        squares = fma(load(counts, offset + index), load(counts, offset + index), squares)
    scale = splat(1 / np.sqrt(reduce_sum(squares)))
    for index in range(0, BIN_COUNT, LANES):
        store(out, out_offset + index, multiply(load(counts, offset + index), scale))
