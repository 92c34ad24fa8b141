"""The kernels of k-means, EM and Fisher vectors: posteriors, and posterior-weighted sums.

The cost of a component is -2 times its log-likelihood. The quantised mixture estimates every cost
in 8-bit arithmetic, and only the candidates that may be near the minimum get their exact cost.

Exact costs and sums use the standardised descriptor ``z = x * scale + shift``. This avoids the
float32 cancellation of the usual matrix product with ``[x, x**2]``.
"""

from typing import Any

import numpy as np

from .._utils import simd
from .._utils.simd import (
    INT16_LANES,
    LANES,
    PAD,
    fma,
    kernel,
    load,
    multiply,
    splat,
    store,
    subtract,
)

#: The number of descriptors whose estimates are accumulated at once, in 12 of AVX2's 16 registers.
TILE_SIZE = 6
#: The number of entries past the last component that the kernel may overwrite.
OVERRUN_SIZE = 64
#: A feature is quantised to this many steps on each side of zero.
QUANTIZATION_STEPS = 80
#: One unit of the byte for a square, in squared steps.
SQUARE_UNIT = QUANTIZATION_STEPS**2 / 255
#: The maximum relative amount by which a quantised precision exceeds the exact one.
MAX_PRECISION_EXCESS = 0.1


@kernel
def compute_posteriors(
    x: np.ndarray,
    cells: np.ndarray,
    order: np.ndarray,
    transforms: np.ndarray,
    constants: np.ndarray,
    quantized_gmm: tuple[np.ndarray, ...],
    cutoff: float,
    rows: np.ndarray,
    components: np.ndarray,
    posteriors: np.ndarray,
) -> tuple[int, int, float]:
    """Fill ``rows``, ``components`` and ``posteriors``, a COO matrix, until they are full.

    ``order`` sorts the rows of ``x`` by cell. Columns beyond the mixture's are ignored. Return the
    number of processed rows, the number of their posteriors, and the sum of their log-likelihoods.
    """
    grid, cell_starts, slot_components, weights, dequantization = quantized_gmm
    (component_count, _, width), pitch = transforms.shape, x.shape[1]
    quantized = simd.empty((TILE_SIZE, width), np.float32)
    for offset in range(0, quantized.size, LANES):
        store(quantized, offset, splat(0.0))
    sums = simd.empty((TILE_SIZE, component_count + INT16_LANES), np.uint16)
    # These have one row or item for each descriptor of the tile; t is its index.
    capacity = component_count + OVERRUN_SIZE
    lower_bounds = simd.empty((TILE_SIZE, capacity), np.float32)
    costs = simd.empty((TILE_SIZE, capacity), np.float32)
    slots = simd.empty((TILE_SIZE, capacity), np.uint32)
    candidates = simd.empty((TILE_SIZE, capacity), np.uint32)
    candidate_counts = simd.empty(TILE_SIZE, np.int64)
    min_costs, limits = simd.empty(TILE_SIZE, np.float32), simd.empty(TILE_SIZE, np.float32)
    total_likelihoods = simd.empty(TILE_SIZE, np.float32)
    margin, typical_distance = np.float32(2 * cutoff), np.float32(2 * weights.shape[1])
    start = count = 0
    log_likelihood = 0.0
    while start < len(order) and count + TILE_SIZE * capacity <= len(rows):
        cell = cells[order[start]]
        size = 1
        while size < TILE_SIZE and start + size < len(order) and cells[order[start + size]] == cell:
            size += 1
        for t in range(size):
            row, next_row = order[start + t], order[min(start + size + t, len(order) - 1)]
            for d in range(0, width, LANES):
                simd.prefetch(x, next_row * pitch + d)
                store(quantized, t * width + d, _quantize(load(x, row * pitch + d), grid, d))
        first_slot, slot_count = cell_starts[cell], cell_starts[cell + 1] - cell_starts[cell]
        _estimate_tile(quantized, weights, first_slot, slot_count, sums)
        _dequantize_tile(sums, dequantization, first_slot, slot_count, lower_bounds, limits)
        # Each stage loops over the tile, so that no iteration waits for the previous result.
        for t in range(size):
            limits[t] += margin
            candidate_counts[t] = _select_slots(lower_bounds, slot_count, limits[t], slots, t, 0)
        for t in range(size):
            row, first, end = order[start + t], 0, candidate_counts[t]
            min_cost, best_constant = np.float32(np.inf), np.float32(0)
            while True:
                for index in range(np.uint64(first), np.uint64(end)):
                    slot = slots[t, index]
                    component = slot_components[np.uint64(first_slot + slot)]
                    constant = constants[component]
                    cost = constant + _compute_distance(x, row, transforms, component)
                    candidates[t, index], costs[t, index] = component, cost
                    lower_bounds[t, slot] = np.nan  # A second selection must not repeat it.
                    best_constant = constant if cost < min_cost else best_constant
                    min_cost = cost if cost < min_cost else min_cost
                # The quantisation error grows with the distance; the bounds cover typical ones.
                excess_distance = max(min_cost - best_constant - typical_distance, np.float32(0))
                limit = min_cost + margin + np.float32(MAX_PRECISION_EXCESS) * excess_distance
                if not limit > limits[t]:
                    break
                limits[t] = limit
                first, end = end, _select_slots(lower_bounds, slot_count, limit, slots, t, end)
            candidate_counts[t], min_costs[t] = end, min_cost
            store(costs, t * capacity + end, splat(np.inf))
        likelihoods = lower_bounds  # The buffer is reused, for likelihoods relative to the best.
        for t in range(size):
            totals = splat(0.0)
            for offset in range(t * capacity, t * capacity + candidate_counts[t], LANES):
                gap = subtract(load(costs, offset), splat(min_costs[t]))
                values = simd.exp2(multiply(gap, splat(-0.5 / np.log(2))))
                excluded = multiply(values, simd.less(splat(margin), gap))
                store(likelihoods, offset, subtract(values, excluded))
                totals = simd.add(totals, subtract(values, excluded))
            total_likelihoods[t] = simd.reduce_sum(totals)
        product = np.float64(1)
        for t in range(size):
            row, scale = order[start + t], np.float32(1) / total_likelihoods[t]
            for index in range(np.uint64(candidate_counts[t])):
                entry, likelihood = np.uint64(count), likelihoods[t, index]
                rows[entry], components[entry] = row, candidates[t, index]
                posteriors[entry] = likelihood * scale
                count += likelihood > 0
            product *= np.float64(total_likelihoods[t])
            log_likelihood -= 0.5 * min_costs[t]
        log_likelihood += np.log(product)
        start += size
    return start, count, log_likelihood


@kernel
def _quantize(values: Any, grid: np.ndarray, d: int) -> Any:
    """Return a byte pair for each of the features from ``d``: its square and its value."""
    steps = multiply(subtract(values, load(grid, d)), load(grid, grid.shape[1] + d))
    steps = simd.minimum(simd.maximum(steps, splat(-QUANTIZATION_STEPS)), splat(QUANTIZATION_STEPS))
    steps = simd.truncate(simd.add(steps, splat(QUANTIZATION_STEPS + 0.5)))
    centered = subtract(steps, splat(QUANTIZATION_STEPS))
    squares = fma(multiply(centered, centered), splat(1 / SQUARE_UNIT), splat(0.5))
    return simd.pack_byte_pairs(squares, steps)


@kernel
def _estimate_tile(
    quantized: np.ndarray, weights: np.ndarray, first_slot: int, slot_count: int, sums: np.ndarray
) -> None:
    """Write the 16-bit cost estimate of each descriptor and slot to ``sums``."""
    feature_count, width = weights.shape[1] - 1, quantized.shape[1]
    for slot in range(0, slot_count, INT16_LANES):
        offset = (first_slot + slot) * (feature_count + 1)
        s0 = s1 = s2 = s3 = s4 = s5 = simd.load_int16(weights, offset)
        for d in range(feature_count):
            pairs = simd.load_int16(weights, offset + (d + 1) * INT16_LANES)
            s0 = simd.add_byte_products(quantized, d, pairs, s0)
            s1 = simd.add_byte_products(quantized, d + width, pairs, s1)
            s2 = simd.add_byte_products(quantized, d + 2 * width, pairs, s2)
            s3 = simd.add_byte_products(quantized, d + 3 * width, pairs, s3)
            s4 = simd.add_byte_products(quantized, d + 4 * width, pairs, s4)
            s5 = simd.add_byte_products(quantized, d + 5 * width, pairs, s5)
        for t, total in enumerate((s0, s1, s2, s3, s4, s5)):
            store(sums, t * sums.shape[1] + slot, total)


@kernel
def _dequantize_tile(
    sums: np.ndarray,
    dequantization: np.ndarray,
    first_slot: int,
    slot_count: int,
    lower_bounds: np.ndarray,
    min_bounds: np.ndarray,
) -> None:
    """Write the lower bound of each cost, and a likely upper bound of each descriptor's minimum."""
    pitch = dequantization.shape[1]
    m0 = m1 = m2 = m3 = m4 = m5 = splat(np.inf)
    for slot in range(0, slot_count, LANES):
        offset = first_slot + slot
        unit, lower = load(dequantization, offset), load(dequantization, pitch + offset)
        upper = load(dequantization, 2 * pitch + offset)
        for t in range(TILE_SIZE):
            total = load(sums, t * sums.shape[1] + slot)
            store(lower_bounds, t * lower_bounds.shape[1] + slot, fma(total, unit, lower))
            # The rotation costs nothing, because this loop is unrolled.
            m0, m1, m2, m3, m4, m5 = m1, m2, m3, m4, m5, simd.minimum(fma(total, unit, upper), m0)
    for t, minima in enumerate((m0, m1, m2, m3, m4, m5)):
        min_bounds[t] = simd.reduce_min(minima)


@kernel
def _select_slots(
    lower_bounds: np.ndarray, slot_count: int, limit: float, slots: np.ndarray, t: int, count: int
) -> int:
    """Append those with ``lower_bounds[t] <= limit`` to ``slots[t, :count]``; return the count."""
    for start in range(0, slot_count, 64):
        mask = 0
        for lane in range(0, 64, LANES):
            bounds = load(lower_bounds, t * lower_bounds.shape[1] + start + lane)
            mask |= simd.greater_equal(splat(limit), bounds) << lane
        if slot_count - start < 64:
            mask &= (1 << (slot_count - start)) - 1
        end = count + simd.count_bits(mask)
        while True:
            # Writing a few surplus entries costs less than an unpredictable branch.
            for index in range(4):
                slots[t, np.uint64(count + index)] = start + simd.count_trailing_zeros(mask)
                mask &= mask - 1
            count += 4
            if not mask:
                break
        count = end
    return count


@kernel
def _compute_distance(x: np.ndarray, row: int, transforms: np.ndarray, component: int) -> float:
    """Return the squared Mahalanobis distance of ``x[row]`` from a component."""
    width = transforms.shape[2]
    offset, first, second = component * 2 * width, splat(0.0), splat(0.0)
    for start in range(0, width, PAD):
        for lane in range(0, PAD, LANES):
            d = start + lane
            scale, shift = load(transforms, offset + d), load(transforms, offset + width + d)
            z = fma(load(x, row * x.shape[1] + d), scale, shift)
            first, second = second, fma(z, z, first)
    return simd.reduce_sum(simd.add(first, second))


@kernel
def accumulate_statistics(
    x: np.ndarray,
    rows: np.ndarray,
    components: np.ndarray,
    posteriors: np.ndarray,
    means: np.ndarray,
    mass: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the posteriors to ``mass``, and the weighted two moments of ``x - mean`` to ``sums``."""
    width = means.shape[1]
    for index in range(len(rows)):
        component = np.uint64(components[index])
        mass[component] += posteriors[index]
        posterior = simd.broadcast(posteriors, index)
        row_offset, offset = rows[index] * x.shape[1], components[index] * width
        for start in range(0, width, PAD):
            for lane in range(0, PAD, LANES):
                d = start + lane
                first, second = 2 * offset + d, 2 * offset + width + d
                centered = subtract(load(x, row_offset + d), load(means, offset + d))
                weighted = multiply(posterior, centered)
                store(sums, first, simd.add(weighted, load(sums, first)))
                store(sums, second, fma(weighted, centered, load(sums, second)))
