"""A Gaussian mixture model with diagonal covariances."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.simd import allocate_aligned, pad_length, pad_rows
from .likelihood import OVERRUN_SIZE, TILE_SIZE, accumulate_statistics, compute_posteriors
from .quantized_gmm import quantize_gmm

#: A component whose log-likelihood is this far below the best has a posterior of 0 (under 1e-6).
EXACT_CUTOFF = 14.0
#: The cutoff for training and scoring (under 1e-4), which halves the number of posteriors.
FAST_CUTOFF = 9.0
#: The number of descriptors that are summed in float32. Batches are summed in float64.
BATCH_SIZE = 1 << 15
# Posteriors are accumulated in chunks of this size, while their descriptors are in the CPU cache.
_CHUNK_SIZE = 4096


class SparsePosteriors(NamedTuple):
    """Descriptor ``rows[i]`` has the posterior ``values[i]`` for ``components[i]``."""

    rows: np.ndarray
    components: np.ndarray
    values: np.ndarray
    log_likelihood: float


@dataclass
class SufficientStatistics:
    """Posterior-weighted sums over descriptors, with ``z = (x - mean) / deviation``."""

    descriptor_count: int
    log_likelihood: float
    #: The sums of the posteriors: ``(component_count,)``.
    mass: np.ndarray
    #: The sums of ``z`` and ``z**2``: ``(component_count, 2, feature_count)``.
    sums: np.ndarray

    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        return SufficientStatistics(
            self.descriptor_count + other.descriptor_count,
            self.log_likelihood + other.log_likelihood,
            self.mass + other.mass,
            np.add(self.sums, other.sums, dtype=float),
        )


class DiagonalGMM:
    """A mixture and its tables for the kernels.

    ``router`` is a smaller mixture, whose most likely component is the cell of a descriptor. The
    descriptor is then compared only with the components in that cell's row of ``shortlists``. The
    router may have fewer features than the mixture, and then reads the leading ones.
    """

    def __init__(
        self,
        weights: np.ndarray,
        means: np.ndarray,
        variances: np.ndarray,
        router: "DiagonalGMM | None" = None,
        shortlists: np.ndarray | None = None,
    ) -> None:
        weights, means, variances = (np.asarray(a, float) for a in (weights, means, variances))
        _validate_gmm_parameters(weights, means, variances)
        self.weights, self.means, self.variances, self.router = weights, means, variances, router
        component_count, self.feature_count = means.shape
        shape = (len(router.weights) if router else 1, component_count)
        self.shortlists = np.ones(shape, bool) if shortlists is None else shortlists
        if self.shortlists.shape != shape or not self.shortlists.any(axis=1).all():
            raise ValueError(
                f"shortlists must have shape {shape} and no empty row, got shape "
                f"{self.shortlists.shape}."
            )
        if router and router.feature_count > self.feature_count:
            raise ValueError(
                f"router_ must have at most {self.feature_count} features, got "
                f"{router.feature_count}."
            )
        # The scale and the shift that standardise a descriptor, for each component.
        self._transforms = allocate_aligned(component_count, 2, pad_length(self.feature_count))
        scales = 1 / np.sqrt(variances)
        self._transforms[:, 0, : self.feature_count] = scales
        self._transforms[:, 1, : self.feature_count] = -means * scales
        self._padded_means = allocate_aligned(component_count, pad_length(self.feature_count))
        self._padded_means[:, : self.feature_count] = means
        constants = np.log(2 * np.pi * variances).sum(axis=1) - 2 * np.log(weights.clip(1e-300))
        self._constants = constants.astype(np.float32)
        self._quantized = tuple(quantize_gmm(means, variances, constants, self.shortlists))

    @property
    def parameters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.weights, self.means, self.variances

    def standardize_rows(self, x: np.ndarray, posteriors: SparsePosteriors) -> np.ndarray:
        """Return ``z`` for each pair of a row and a component in ``posteriors``."""
        transforms = self._transforms[posteriors.components, :, : self.feature_count]
        return x[posteriors.rows, : self.feature_count] * transforms[:, 0] + transforms[:, 1]

    def iter_posteriors(self, x: np.ndarray, cutoff: float) -> Iterator[SparsePosteriors]:
        """Yield the posteriors in chunks of about ``BATCH_SIZE``, which reuse one buffer."""
        return self._iter_posteriors(self._prepare_rows(x), cutoff, BATCH_SIZE)

    def _iter_posteriors(
        self, x: np.ndarray, cutoff: float, chunk_size: int
    ) -> Iterator[SparsePosteriors]:
        cells = self.router._assign_components(x) if self.router else np.zeros(len(x), np.int16)
        order = np.argsort(cells, kind="stable") if self.router else np.arange(len(x))
        capacity = chunk_size + TILE_SIZE * (len(self.weights) + OVERRUN_SIZE)
        rows, components = np.empty((2, capacity), np.int32)
        values = np.empty(capacity, np.float32)
        tables = self._transforms, self._constants, self._quantized
        while len(order):
            row_count, count, log_likelihood = compute_posteriors(
                x, cells, order, *tables, float(cutoff), rows, components, values
            )
            yield SparsePosteriors(rows[:count], components[:count], values[:count], log_likelihood)
            order = order[row_count:]

    def assign_components(self, x: np.ndarray) -> np.ndarray:
        """Return the index of the most likely component of each row."""
        return self._assign_components(self._prepare_rows(x))

    def _assign_components(self, x: np.ndarray) -> np.ndarray:
        assignments = np.zeros(len(x), np.int16)
        for chunk in self._iter_posteriors(x, 0, BATCH_SIZE):
            assignments[chunk.rows] = chunk.components
        return assignments

    def compute_statistics(self, x: np.ndarray, cutoff: float) -> SufficientStatistics:
        """Return the statistics of one batch. Those of several batches can be added."""
        x = self._prepare_rows(x)
        mass, sums = np.zeros(len(self.weights)), allocate_aligned(*self._transforms.shape)
        log_likelihood = 0.0
        for chunk in self._iter_posteriors(x, cutoff, _CHUNK_SIZE):
            accumulate_statistics(
                x, chunk.rows, chunk.components, chunk.values, self._padded_means, mass, sums
            )
            log_likelihood += chunk.log_likelihood
        scales = self._transforms[:, :1]
        sums *= scales
        sums[:, 1:] *= scales
        return SufficientStatistics(len(x), log_likelihood, mass, sums[..., : self.feature_count])

    def _prepare_rows(self, x: np.ndarray) -> np.ndarray:
        """Validate and pad ``x``, because the kernels do not check bounds."""
        if x.ndim != 2 or x.shape[1] not in (self.feature_count, pad_length(self.feature_count)):
            raise ValueError(f"Rows must have {self.feature_count} features, got shape {x.shape}.")
        return pad_rows(x)


def split_batches(x: np.ndarray) -> list[np.ndarray]:
    return [x[start : start + BATCH_SIZE] for start in range(0, len(x), BATCH_SIZE)]


def _validate_gmm_parameters(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
    if means.ndim != 2 or variances.shape != means.shape or weights.shape != means.shape[:1]:
        raise ValueError(
            "weights, means and variances must have the shapes (K,), (K, d) and (K, d), got "
            f"{weights.shape}, {means.shape} and {variances.shape}."
        )
    is_finite = all(np.isfinite(values).all() for values in (weights, means, variances))
    if not (is_finite and means.size and (variances > 0).all() and (weights >= 0).all()):
        raise ValueError(
            "weights, means and variances must be finite and non-empty, with weights >= 0 and "
            "variances > 0."
        )
