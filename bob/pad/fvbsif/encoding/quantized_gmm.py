"""An 8-bit Gaussian mixture, which estimates a component's cost four times as fast as float32.

The cost is ``constant + sum(precision * (x - mean)**2)``. Each feature is quantised to two bytes,
its square and its value, and each component has a weight for both. The products are summed in 16
bits.

An estimate only selects the candidates for the exact computation, so it may be too low by any
amount, as it is when a feature is clipped or a sum wraps around. Rounding can make it too high, so
each component's error bound is subtracted. A mixture that quantises badly gets wide bounds, which
cost time but no accuracy.
"""

from typing import NamedTuple

import numpy as np

from .._utils.simd import INT16_LANES, allocate_aligned, pad_length
from .likelihood import MAX_PRECISION_EXCESS, QUANTIZATION_STEPS, SQUARE_UNIT

# The distances of the lower and the upper bound from the estimate, in standard errors.
_LOWER_BOUND_SIGMAS = 3.0
_UPPER_BOUND_SIGMAS = 1.5
# A 16-bit sum can hold this multiple of a component's mean distance from the data.
_SUM_RANGE = 5


class QuantizedGMM(NamedTuple):
    """The shortlist of each cell in the kernel's memory layout, with one component per slot."""

    #: The centre of each feature, and its steps per unit: ``(2, padded_feature_count)``.
    grid: np.ndarray
    #: Cell ``c`` has the slots from ``cell_starts[c]`` to ``cell_starts[c + 1]``.
    cell_starts: np.ndarray
    #: The component index of each slot.
    slot_components: np.ndarray
    #: The initial value of each sum, then the weight pairs:
    #: ``(slot_count / INT16_LANES, 1 + feature_count, INT16_LANES)``.
    weights: np.ndarray
    #: The cost per unit of a sum, and the offsets of its two bounds: ``(3, slot_count)``.
    dequantization: np.ndarray


def quantize_gmm(
    means: np.ndarray, variances: np.ndarray, constants: np.ndarray, shortlists: np.ndarray
) -> QuantizedGMM:
    """Quantise a mixture. ``shortlists`` is a ``(cell_count, component_count)`` mask."""
    grid = allocate_aligned(2, pad_length(means.shape[1]))
    center, scale = grid[:, : means.shape[1]]
    center[:] = means.mean(axis=0)
    means = (means - center).astype(np.float32)
    deviations = np.sqrt(variances).astype(np.float32)
    extent = np.maximum((abs(means) + 2 * deviations).max(axis=0), 7 * deviations.mean(axis=0))
    scale[:] = QUANTIZATION_STEPS / extent
    # The floor underestimates a very narrow component's cost, and prevents float32 overflow.
    precisions = np.maximum(deviations * scale, 1e-6) ** -2
    weights, dequantization = _quantize_components(means * scale, precisions)
    dequantization[1:] += constants

    # Each cell is padded to full vectors with the index -1, whose bounds are NaN.
    cells = [np.flatnonzero(shortlist) for shortlist in shortlists]
    cells = [np.r_[indices, np.full(-len(indices) % INT16_LANES, -1)] for indices in cells]
    slots = np.concatenate(cells)
    panel_count = len(slots) // INT16_LANES
    panels = allocate_aligned(panel_count, weights.shape[1], INT16_LANES, dtype=np.int16)
    panels[:] = weights[slots].reshape(panel_count, INT16_LANES, -1).swapaxes(1, 2)
    slot_dequantization = allocate_aligned(3, len(slots))
    slot_dequantization[:] = np.where(slots < 0, np.nan, dequantization[:, slots])
    starts = np.cumsum([0, *map(len, cells)])
    return QuantizedGMM(grid, starts, slots.clip(0).astype(np.uint32), panels, slot_dequantization)


def _quantize_components(
    means: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the dequantisation table of components that are given in steps."""
    squares = means**2
    second_moments = np.maximum((squares + 1 / precisions).mean(axis=0), SQUARE_UNIT)
    # A component's unit is the smallest for which the magnitudes of a weight pair sum to at most
    # 128, so that its products fit into 16 bits, and for which the sum has _SUM_RANGE.
    max_pair_sums = (precisions * (SQUARE_UNIT + 2 * abs(means))).max(axis=1)
    units = np.maximum(
        max_pair_sums * ((1 + MAX_PRECISION_EXCESS) / 127),
        (precisions * (squares + second_moments)).sum(axis=1) * (_SUM_RANGE / 2**16),
    )
    exact = precisions * (SQUARE_UNIT / units[:, None])
    square_weights = np.minimum(np.rint(exact), np.floor(exact * (1 + MAX_PRECISION_EXCESS)))
    value_weights = np.rint(square_weights * means * (-2 / SQUARE_UNIT))
    at_mean = square_weights * squares / SQUARE_UNIT + value_weights * (means + QUANTIZATION_STEPS)
    # Rounding can make the distance negative, and the sum must not wrap around there.
    headroom = (square_weights / 2 + np.minimum(square_weights, 2)).sum(axis=1) + 1
    initial_sums = np.rint(headroom - at_mean.sum(axis=1, dtype=float))
    weights = np.column_stack([initial_sums, square_weights + 256 * value_weights]).astype(np.int64)

    # The error variances from rounding the square, the value and the two weights.
    errors = square_weights**2 / 12 * units[:, None] ** 2 + precisions / 3
    errors += 2 * (square_weights / exact - 1).clip(-MAX_PRECISION_EXCESS) ** 2
    errors += (square_weights > 0) * units[:, None] ** 2 / (12 * precisions)
    sigmas = np.sqrt(errors.sum(axis=1)) + units
    offsets = -units * headroom - precisions.sum(axis=1) / 12
    bounds = offsets - _LOWER_BOUND_SIGMAS * sigmas, offsets + _UPPER_BOUND_SIGMAS * sigmas
    return weights.astype(np.int16), np.array([units, *bounds])
