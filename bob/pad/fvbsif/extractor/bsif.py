"""Binarised statistical image features (BSIF; Kannala and Rahtu, ICPR 2012)."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from .._utils import simd
from .._utils.simd import (
    LANES,
    PAD,
    broadcast,
    fma,
    kernel,
    less,
    load,
    splat,
    store,
    subtract,
)
from .base import FilterExtractor
from .filters import validate_filters

_BORDER_TYPES = {"reflect": cv2.BORDER_REFLECT, "wrap": cv2.BORDER_WRAP}
# The number of filters per kernel call, each with an accumulator in a register.
_GROUP_SIZE = 8


@dataclass(eq=False, repr=False)
class BSIFHistogram(FilterExtractor):
    """The square root of the normalized histogram of the grey image's BSIF codes.

    Parameters
    ----------
    filter_size, n_bits, filters, view, size
        As for :class:`DenseBSIF`.
    """

    def extract_frame(self, frame: Any) -> np.ndarray:
        codes, counts = self._count_codes(frame)
        return np.sqrt(counts / codes.size).astype(np.float32)

    def trace(self, crop: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return each pixel's contribution to ``coef @ features``."""
        codes, counts = self._count_codes(crop)
        # A bin contributes coef * sqrt(count / size), divided equally among its pixels.
        return coef[codes] / np.sqrt(counts[codes] * codes.size)

    def _count_codes(self, frame: Any) -> tuple[np.ndarray, np.ndarray]:
        filters = self.resolve_filters()
        (codes,) = compute_codes(self._prepare_grey(frame)[None], filters)
        return codes, np.bincount(codes.ravel(), minlength=2 ** len(filters))


def bsif_codes(plane: np.ndarray, filters: np.ndarray, border: str = "reflect") -> np.ndarray:
    """Compute the BSIF code of every pixel.

    A bit is set where the correlation with its filter is positive. The first filter gives the
    most significant bit. A constant patch has code 0.

    Parameters
    ----------
    plane
        One channel, ``(height, width)``.
    filters
        ``(bits, size, size)``, as from :func:`load_filters`.
    border
        ``"reflect"``, or ``"wrap"`` as in the reference implementation.

    Returns
    -------
    numpy.ndarray
        ``(height, width)`` uint16, from 0 to ``2**bits - 1``.
    """
    filters = validate_filters(filters)
    plane = np.asarray(plane)
    if plane.ndim != 2 or not plane.size:
        raise ValueError(f"plane must be one channel, (height, width), got shape {plane.shape}.")
    if plane.dtype.kind == "f" and not np.isfinite(plane).all():
        raise ValueError("plane must be finite.")
    if border not in _BORDER_TYPES:
        raise ValueError(f"border must be 'reflect' or 'wrap', got {border!r}.")
    return compute_codes(plane.astype(np.float32)[None], filters, border)[0].astype(np.uint16)


def compute_codes(planes: np.ndarray, filters: np.ndarray, border: str = "reflect") -> np.ndarray:
    """Apply :func:`bsif_codes` to ``(channels, height, width)`` uint8 or float32 ``planes``.

    The arguments are not validated. The codes are uint8 for up to 8 filters.
    """
    bits, size, _ = filters.shape
    _, height, width = planes.shape
    radius = size // 2
    # The extra PAD columns keep the last vector of each row in bounds.
    margins = radius, radius, radius, radius + PAD
    weights = np.zeros((size * size, -(-bits // _GROUP_SIZE) * _GROUP_SIZE), np.float32)
    # Leading filters of zeros give leading bits of 0.
    weights[:, -bits:] = filters.reshape(bits, -1).T
    codes = np.empty(planes.shape, np.uint8 if bits <= 8 else np.uint16)
    for plane, plane_codes in zip(planes, codes, strict=True):
        source = cv2.copyMakeBorder(plane, *margins, _BORDER_TYPES[border]).astype(np.float32)
        padded_codes = np.zeros((height, width + PAD), np.float32)
        for start in range(0, bits, _GROUP_SIZE):
            _append_bits(source, weights[:, start : start + _GROUP_SIZE].copy(), size, padded_codes)
        plane_codes[:] = padded_codes[:, :width]
    return codes


@kernel
def _append_bits(source: np.ndarray, weights: np.ndarray, size: int, codes: np.ndarray) -> None:
    """Shift the bits of eight filters into ``codes``."""
    row_stride = source.shape[1]
    two = splat(2.0)
    offsets = simd.empty(size * size, np.int64)
    for tap in range(size * size):
        offsets[tap] = tap // size * row_stride + tap % size
    for y in range(codes.shape[0]):
        for x in range(0, codes.shape[1] - PAD, LANES):
            # Filters sum to zero only up to rounding. Subtracting the centre pixel makes the
            # response to a constant patch exactly 0.
            centre = load(source, (y + size // 2) * row_stride + x + size // 2)
            r0 = r1 = r2 = r3 = r4 = r5 = r6 = r7 = splat(0.0)
            for tap in range(len(offsets)):
                values = subtract(load(source, y * row_stride + x + offsets[tap]), centre)
                first = tap * _GROUP_SIZE
                r0 = fma(values, broadcast(weights, first), r0)
                r1 = fma(values, broadcast(weights, first + 1), r1)
                r2 = fma(values, broadcast(weights, first + 2), r2)
                r3 = fma(values, broadcast(weights, first + 3), r3)
                r4 = fma(values, broadcast(weights, first + 4), r4)
                r5 = fma(values, broadcast(weights, first + 5), r5)
                r6 = fma(values, broadcast(weights, first + 6), r6)
                r7 = fma(values, broadcast(weights, first + 7), r7)
            code = load(codes, y * codes.shape[1] + x)
            for response in (r0, r1, r2, r3, r4, r5, r6, r7):
                code = fma(code, two, less(splat(0.0), response))
            store(codes, y * codes.shape[1] + x, code)
