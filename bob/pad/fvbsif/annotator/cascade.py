"""The Viola-Jones cascade (doi:10.1109/CVPR.2001.990517), with one window per SIMD lane.

The detections equal those of OpenCV's scalar ``detectMultiScale2``. Stored models were trained on
its boxes, so every rule that affects them must remain OpenCV's.
"""

from functools import lru_cache
from itertools import accumulate, repeat, takewhile
from math import ceil
from operator import mul
from typing import Any, NamedTuple

import cv2
import numpy as np

from .._utils import simd
from .._utils.simd import (
    TILE_LANES,
    add,
    broadcast_tile,
    fma,
    kernel,
    multiply,
    splat_tile,
    subtract_boxes,
)

#: The side of a window, in pixels.
WINDOW_SIZE = 20
#: The side of a window in the integral image.
INTEGRAL_SIZE = WINDOW_SIZE + 1
#: The ratio between consecutive scales of the image pyramid.
SCALE_STEP = 1.1

# The variance of a window excludes its border.
_VARIANCE_AREA = (WINDOW_SIZE - 2) ** 2
# Adjacent windows share a vector until the first of these stages. So few then remain that it is
# faster to gather them into full vectors, which is repeated at each of the other stages.
_PACKING_STAGES = (4, 7, 11)
# The corners of a node: two parts of two boxes.
_NODE_CORNERS = 16
# The first columns of the two vectors that cover a row of a window.
_BLOCK_COLUMNS = (0, INTEGRAL_SIZE - TILE_LANES)


class Cascade(NamedTuple):
    """Stages of two-node trees. A node compares a weighted sum of boxes with a threshold.

    The fields after the first are the leading arguments of ``_filter_windows``.
    """

    #: ``(node_count * 2 parts * 2 boxes * 4 corners,)``, as flat indices into a window's integral
    #: image. A part is a weighted inner box minus an outer box.
    corners: np.ndarray
    #: One row with the corners as flat offsets into ``TILE_LANES`` interleaved windows.
    packed_offsets: np.ndarray
    #: ``(node_count * 2,)``: the weight of each part's inner box, or 0 if the part is unused.
    weights: np.ndarray
    thresholds: np.ndarray
    #: ``(tree_count, 2, 2)``: what a tree adds if its first node is below, and if both are.
    tree_terms: np.ndarray
    #: ``(stage_count, 2)``: the initial sum of a stage. A window passes with a final sum >= 0.
    stage_biases: np.ndarray
    #: The index of the first tree of each stage, followed by the tree count.
    stage_starts: np.ndarray


def detect_multiscale(
    cascade: Cascade,
    grey: np.ndarray,
    min_size: int = 0,
    min_neighbours: int = 3,
    level_step: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(n, 4)`` boxes, and the number of windows (votes) that each one merges.

    Windows are at least ``min_size`` pixels wide. A detection needs more than ``min_neighbours``
    windows; with 0, they are not merged. Only one pyramid level in ``level_step`` is scanned.
    """
    pyramid = _compute_pyramid(grey.shape, min_size, level_step)
    # The additional row keeps the last window's vector in bounds.
    integrals = np.empty((pyramid.first_rows[-1] + 1, pyramid.pitch), np.int16)
    norms, origins = (np.empty(pyramid.capacity, dtype) for dtype in (np.float32, np.int32))
    windows = integrals, norms, origins
    counts = _prepare_windows(np.ascontiguousarray(grey), pyramid.levels, *windows)
    early_node_count = 2 * cascade.stage_starts[_PACKING_STAGES[0]]
    offsets = pyramid.point_offsets.take(cascade.corners[: early_node_count * _NODE_CORNERS], 1)
    if not (count := _filter_windows(*cascade[1:], offsets, *windows, *counts)):
        return np.empty((0, 4), int), np.empty(0, int)
    rows, columns = np.divmod(origins[:count], pyramid.pitch)
    level_indices = pyramid.first_rows.searchsorted(rows, "right") - 1
    rows, widths = rows - pyramid.first_rows[level_indices], np.full(count, WINDOW_SIZE)
    bboxes = np.array([columns, rows, widths, widths], np.float32) * pyramid.scales[level_indices]
    merged, votes = cv2.groupRectangles(np.rint(bboxes.T).astype(int), min_neighbours, 0.2)
    boxes = np.array(merged, int).reshape(-1, 4)
    boxes[:, 2:] = np.minimum(boxes[:, 2:], grey.shape[::-1] - boxes[:, :2])
    return boxes, np.array(votes, int).ravel()


class _Pyramid(NamedTuple):
    """The layout of the levels' integral images, which are stacked in one array.

    The first half of a row is a row of an integral image. The second half repeats its even
    columns and then its odd columns, so that consecutive windows at stride 2 are contiguous too.
    """

    scales: np.ndarray
    #: ``(level_count, 4)``: the width, the height, the stride and the number of rows of windows.
    levels: np.ndarray
    #: The first row of each level, followed by the row count.
    first_rows: np.ndarray
    #: The length of a row, which is a multiple of 4.
    pitch: int
    #: An upper bound of the window count, with padding.
    capacity: int
    #: At stride 1 and 2, the offset of each point of a window's integral image from the first.
    point_offsets: np.ndarray


@lru_cache(maxsize=256)
def _compute_pyramid(shape: tuple[int, int], min_size: int, level_step: int) -> _Pyramid:
    """Return the levels to scan. The coarsest is eligible regardless of ``min_size``."""
    factors = accumulate(repeat(SCALE_STEP), mul, initial=1.0)
    factors_in_image = takewhile(lambda factor: round(WINDOW_SIZE * factor) <= min(shape), factors)
    scales = np.array(list(factors_in_image), np.float32)
    window_widths = np.rint(WINDOW_SIZE * scales)
    scales = scales[window_widths >= min(min_size, window_widths.max(initial=0))][::level_step]
    widths, heights = np.rint(np.array(shape[::-1], np.float32)[:, None] / scales).astype(int)
    strides = np.where(scales < 2, 2, 1)
    # OpenCV partitions the rows into stripes, which can omit the last row.
    max_width = widths.max(initial=WINDOW_SIZE)
    stripe_count = ceil((max_width + 1 - WINDOW_SIZE) / 32)
    stripe_heights = np.ceil((heights + 1 - WINDOW_SIZE) // strides / stripe_count).astype(int)
    row_counts = np.minimum(
        stripe_count * stripe_heights.clip(1), (heights - WINDOW_SIZE) // strides + 1
    )
    pitch = 4 * int(max_width // 2 + 1)
    y, x = np.divmod(np.arange(INTEGRAL_SIZE**2), INTEGRAL_SIZE)
    return _Pyramid(
        scales,
        np.column_stack([widths, heights, strides, row_counts]),
        np.cumsum([0, *heights + 1]),
        pitch,
        int(row_counts @ ((widths - WINDOW_SIZE) // strides + 1 + TILE_LANES)) + TILE_LANES,
        np.array([y * pitch + x, y * pitch + (2 + x % 2) * pitch // 4 + x // 2], np.int32),
    )


@kernel
def _prepare_windows(
    grey: np.ndarray,
    levels: np.ndarray,
    integrals: np.ndarray,
    norms: np.ndarray,
    origins: np.ndarray,
) -> tuple[int, int]:
    """Fill ``integrals``, and return the window count and that of the levels at stride 2.

    The integrals wrap around at 16 bits. The resizing is OpenCV's ``INTER_LINEAR_EXACT``. For each
    window, ``origins`` gets its flat offset in ``integrals``, and ``norms`` its variance
    normalisation factor. That is 0 for low contrast, and in the padding that separates the rows of
    windows and aligns them to vectors.
    """
    (grey_height, grey_width), pitch, one = grey.shape, integrals.shape[1], np.uint64(1)
    # One level's integral image of the pixels (low 32 bits) and of their squares (high 32 bits).
    moments = simd.empty((grey_height + 1, pitch // 2), np.int64)
    blended_row = simd.empty(grey_width + 1, np.uint16)
    # For each column: locate_source's result, and its index in the second half of a row.
    taps = simd.empty((grey_width, 3), np.int32)
    variances = simd.empty(len(norms), np.float64)
    first_row = window_count = strided_count = 0

    def locate_source(index: int, length: int, source_length: int) -> tuple[int, int]:
        """Return the first of two source pixels, and the second one's weight out of 256."""
        position = 1 / (length / source_length) * (index + 0.5) - 0.5
        return int(position), int(np.rint(256 * (position - int(position))))

    for level in range(len(levels)):
        width, height, stride = levels[level, 0], levels[level, 1], levels[level, 2]
        for x in range(width):
            taps[x, 0], taps[x, 1] = locate_source(x, width, grey_width)
            taps[x, 2] = (3 - x % 2) * pitch // 4 + (x + 1) // 2
        for x in range(pitch):
            integrals[first_row, x] = moments[0, x // 2] = 0
        for y in range(height):
            top, weight = locate_source(y, height, grey_height)
            top_row, bottom_row = np.uint64(top), np.uint64(top + (weight > 0))
            for x in range(grey_width):
                blended_row[x] = (256 - weight) * grey[top_row, x] + weight * grey[bottom_row, x]
            row, row_sum = first_row + y + 1, 0
            integrals[row, 0] = integrals[row, pitch // 2] = moments[y + 1, 0] = 0
            for x in range(width):
                source = np.uint64(taps[x, 0])
                left, right = blended_row[source], blended_row[source + one]
                pixel = (256 * left + taps[x, 1] * (np.int64(right) - left) + (1 << 15)) >> 16
                row_sum += pixel + (pixel * pixel << 32)
                # An overflow cancels in the difference of a box's corners.
                moments[y + 1, x + 1] = moment = moments[y, x + 1] + row_sum
                integrals[row, x + 1] = integrals[row, np.uint64(taps[x, 2])] = moment

        column_count = (width - WINDOW_SIZE) // stride + 1
        for window_row in range(levels[level, 3]):
            y = window_row * stride
            y0, y1 = np.uint64(y + 1), np.uint64(y + WINDOW_SIZE - 1)
            for column in range(column_count):
                x, window = column * stride, np.uint64(window_count + column)
                x0, x1 = np.uint64(x + 1), np.uint64(x + WINDOW_SIZE - 1)
                moment = moments[y0, x0] - moments[y0, x1] - moments[y1, x0] + moments[y1, x1]
                total, energy = moment & 0xFFFFFFFF, moment >> 32
                variances[window] = _VARIANCE_AREA * energy - total * total
                origins[window] = (first_row + y) * pitch + x
            for lane in range(TILE_LANES):
                variances[np.uint64(window_count + column_count + lane)] = 0
            window_count += (column_count // TILE_LANES + 1) * TILE_LANES
        first_row += height + 1
        strided_count = window_count if stride == 2 else strided_count

    for index in range(window_count):
        norm = np.float32(1 / np.sqrt(variances[index]))
        norms[index] = norm if _VARIANCE_AREA * np.float64(norm) < 0.1 else np.float32(0)
    return window_count, strided_count


@kernel
def _filter_windows(
    packed_offsets: np.ndarray,
    weights: np.ndarray,
    thresholds: np.ndarray,
    tree_terms: np.ndarray,
    stage_biases: np.ndarray,
    stage_starts: np.ndarray,
    early_offsets: np.ndarray,
    integrals: np.ndarray,
    norms: np.ndarray,
    origins: np.ndarray,
    window_count: int,
    strided_count: int,
) -> int:
    """Compact ``origins`` and ``norms`` to the windows that pass every stage; return the count.

    The first pass reads adjacent windows in place; the others gather them into ``packed``.
    One loop serves both, because Numba compiles a called kernel again at each call site.
    """
    packed = simd.empty((INTEGRAL_SIZE**2, TILE_LANES), np.int16)
    source, offsets, pitch, zero = integrals, early_offsets, integrals.shape[1], splat_tile(0.0)
    first_stage = first_offset = skips_next = 0

    def is_below(node: int, base: int, norm: Any) -> Any:
        corner = first_offset + _NODE_CORNERS * node
        weight, second_weight = weights[np.uint64(2 * node)], weights[np.uint64(2 * node + 1)]
        value = subtract_boxes(source, base, offsets, corner, weight)
        if second_weight:
            value = add(value, subtract_boxes(source, base, offsets, corner + 8, second_weight))
        return simd.less(multiply(value, norm), broadcast_tile(thresholds, node))

    def add_tree(total: Any, offset: int, first: Any, second: Any) -> Any:
        terms = broadcast_tile(tree_terms, offset + 2), broadcast_tile(tree_terms, offset)
        return fma(first, fma(second, terms[0], terms[1]), total)

    for end_stage in (*_PACKING_STAGES, len(stage_biases)):
        count = 0
        for start in range(0, window_count, TILE_LANES):
            norm = simd.load_tile(norms, start)
            mask = simd.not_equal(norm, zero)
            if window_count - start < TILE_LANES:
                mask &= (1 << (window_count - start)) - 1
            if not mask:
                skips_next = 0
                continue
            base = first_offset = 0
            if first_stage:
                for lane in range(window_count - start, TILE_LANES):  # Unused lanes are read too.
                    origins[start + lane] = 0
                for y in range(INTEGRAL_SIZE):
                    for x in _BLOCK_COLUMNS:
                        point, offset = y * INTEGRAL_SIZE + x, y * pitch + x
                        simd.transpose(
                            integrals, offset, origins, start, packed, point * TILE_LANES
                        )
            else:
                base = origins[start]
                if start < strided_count:  # Halve the column, and use the offsets of stride 2.
                    base, first_offset = base - base % pitch // 2, early_offsets.shape[1]
            for stage in range(first_stage, end_stage):
                if not mask:
                    break
                high = broadcast_tile(stage_biases, 2 * stage)
                low = broadcast_tile(stage_biases, 2 * stage + 1)
                for tree in range(stage_starts[stage], stage_starts[stage + 1]):
                    first = is_below(2 * tree, base, norm)
                    second = is_below(2 * tree + 1, base, norm)
                    high = add_tree(high, 4 * tree, first, second)
                    low = add_tree(low, 4 * tree + 1, first, second)
                failed_mask = mask & ~simd.greater_equal(add(high, low), zero)
                mask ^= failed_mask
                if not stage:  # OpenCV skips the window after one that fails the first stage.
                    for lane in range(TILE_LANES):
                        mask &= ~(skips_next << lane)
                        skips_next = (failed_mask >> lane) & (skips_next ^ 1)
            while mask:
                survivor, target = (
                    np.uint64(start + simd.count_trailing_zeros(mask)),
                    np.uint64(count),
                )
                origins[target], norms[target] = origins[survivor], norms[survivor]
                count += 1
                mask &= mask - 1
        source, offsets, window_count, first_stage = packed, packed_offsets, count, end_stage
    return window_count
