"""Area interpolation with the results of OpenCV's, and a pixel's channels in SIMD lanes."""

from functools import lru_cache
from math import ceil

import cv2
import numpy as np

from . import simd
from .simd import LANES, kernel

# OpenCV ignores a source pixel that overlaps an output pixel by at most this fraction.
_MIN_OVERLAP = 1e-3


def resize_image(image: np.ndarray, x_scale: float, y_scale: float | None = None) -> np.ndarray:
    """Like ``cv2.resize`` with ``INTER_AREA``. ``y_scale`` defaults to ``x_scale``."""
    y_scale = y_scale or x_scale
    source_height, source_width = image.shape[:2]
    height, width = round(source_height * y_scale), round(source_width * x_scale)
    is_downscaled = 0 < height < source_height and 0 < width < source_width
    # For integer factors OpenCV has a fast path, which rounds differently.
    has_integer_factors = (1 / x_scale).is_integer() and (1 / y_scale).is_integer()
    if image.dtype != np.uint8 or not is_downscaled or has_integer_factors:
        return cv2.resize(image, None, fx=x_scale, fy=y_scale, interpolation=cv2.INTER_AREA)
    output = np.empty((height, width, *image.shape[2:]), np.uint8)
    _average_areas(
        np.require(image, requirements=["C", "W"]).reshape(source_height, -1),
        *_compute_taps(source_height, height, 1 / y_scale),
        *_compute_taps(source_width, width, 1 / x_scale),
        output.reshape(height, -1),
    )
    return output


@lru_cache(maxsize=256)
def _compute_taps(source_length: int, length: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the first source index of each output pixel, and the weights from that index on."""
    starts = np.arange(length)[:, None] * step
    indices = starts.astype(int) + np.arange(ceil(step) + 1)
    overlaps = np.minimum(starts + step, indices + 1) - np.maximum(starts, indices)
    overlaps[(overlaps <= _MIN_OVERLAP) | (indices >= source_length)] = 0
    weights = overlaps / np.minimum(step, source_length - starts)
    return indices[:, 0].copy(), weights.astype(np.float32)


@kernel
def _average_areas(
    image: np.ndarray,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_columns: np.ndarray,
    column_weights: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill ``output``, in OpenCV's order of operations. Both images have interleaved channels."""
    tap_count, channel_count = column_weights.shape[1], output.shape[1] // len(first_columns)
    source = simd.empty(image.shape[1] + tap_count * channel_count + LANES, np.float32)
    resized = simd.empty(output.shape[1] + LANES, np.float32)
    sums = simd.empty(output.shape[1], np.float32)
    for x in range(len(source)):
        source[x] = 0
    resized_row = -1
    for y in range(len(output)):
        for x in range(len(sums)):
            sums[x] = 0
        for row_tap in range(row_weights.shape[1]):
            row, row_weight = first_rows[y] + row_tap, row_weights[y, row_tap]
            if not row_weight:
                continue
            if row != resized_row:
                resized_row = row
                for x in range(image.shape[1]):
                    source[x] = image[row, x]
                for x in range(len(first_columns)):
                    total = simd.splat(0.0)
                    for tap in range(tap_count):
                        pixel = simd.load(source, (first_columns[x] + tap) * channel_count)
                        weight = simd.broadcast(column_weights, x * tap_count + tap)
                        total = simd.add(total, simd.multiply(pixel, weight))
                    # The next pixel overwrites the lanes beyond channel_count.
                    simd.store(resized, x * channel_count, total)
            for x in range(len(sums)):
                sums[x] += row_weight * resized[x]
        for x in range(len(sums)):
            output[y, x] = np.int32(np.rint(sums[x]))
