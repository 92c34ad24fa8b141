"""A linear SVM solver for rows that do not fit in memory.

It solves the problem of scikit-learn's ``LinearSVC`` (squared hinge, L2 penalty, penalised bias)
by dual coordinate descent. Each pass streams all rows once. Between passes, the rows near the
margin are cached and solved to convergence (Chang and Roth, KDD 2011). Correlated rows, such as
the frames of a video, need many sweeps, which then run on their Gram matrix.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from .._utils.parallel import limit_library_threads
from .._utils.simd import kernel
from .row_file import split_row_indices

CACHE_BYTES = 3 << 30
_TOLERANCE = 1e-4
_MAX_PASSES = 200
_MAX_SWEEPS = 2000
# Rows within this distance of the margin may still become support vectors, and are cached.
_CACHE_MARGIN = 0.1
# The Gram matrix of this many rows costs as much as one sweep over them.
_GRAM_ROWS_PER_SWEEP = 128
# The Gram matrix then takes 256 MB.
_MAX_GRAM_ROWS = 8192
# Up to this size of the rows, one Gram matrix for all folds is faster than streaming for each.
_MAX_SHARED_GRAM_BYTES = 512 << 20


class SVMSolution(NamedTuple):
    coef: np.ndarray
    intercept: float
    #: The dual variable of each row, which is positive for the support vectors.
    dual: np.ndarray


def fit_svm(
    read_rows: Callable[[np.ndarray], np.ndarray],
    feature_count: int,
    signs: np.ndarray,
    C: float,
    rng: np.random.Generator,
    initial_dual: np.ndarray | None = None,
) -> SVMSolution:
    """Fit the rows whose ``signs`` are +1 or -1, and ignore those with 0.

    ``read_rows`` maps indices to a float32 matrix. ``initial_dual`` is a warm start from a similar
    problem, which saves time and does not change the optimum.
    """
    signs, ridge = np.asarray(signs, float), 0.5 / C
    train_indices = np.flatnonzero(signs)
    dual = np.zeros(len(signs)) if initial_dual is None else initial_dual * abs(signs)
    weights = np.zeros(feature_count + 1)  # The last item is the bias.
    for batch in split_row_indices(np.flatnonzero(dual), feature_count):
        for row, step in zip(read_rows(batch), (dual * signs)[batch], strict=True):
            _add_row(weights, row, step)
    margins = np.zeros(len(signs))
    capacity = min(len(train_indices), max(1, CACHE_BYTES // (4 * feature_count)))
    cache = np.empty((capacity, feature_count), np.float32)  # Pages are committed on first write.

    def run_sweep(rows: np.ndarray, indices: np.ndarray, order: np.ndarray) -> float:
        return _run_sweep(rows, indices, order, signs, ridge, dual, weights, margins)

    def solve_with_gram_matrix(rows: np.ndarray, indices: np.ndarray) -> None:
        # The next pass corrects the float32 rounding of the Gram matrix.
        gram, row_signs, row_dual = _compute_gram_matrix(rows), signs[indices], dual[indices]
        scores = np.array([compute_dot(weights, row) for row in rows]) + weights[-1]
        _solve_gram_problem(gram, row_signs, ridge, row_dual, scores, rng)
        for row, step in zip(rows, (row_dual - dual[indices]) * row_signs, strict=True):
            _add_row(weights, row, step)
        dual[indices] = row_dual

    def solve_cached_rows(indices: np.ndarray, tolerance: float) -> None:
        active = np.arange(len(indices))
        for sweep_count in range(1, _MAX_SWEEPS):
            violation = run_sweep(cache, indices, rng.permutation(active))
            if violation < tolerance:
                return
            active = active[(dual[indices[active]] > 0) | (margins[indices[active]] < violation)]
            max_rows = min(sweep_count * _GRAM_ROWS_PER_SWEEP, feature_count // 4, _MAX_GRAM_ROWS)
            if len(active) <= max_rows:
                # Compact the cache in place, because a copy may take gigabytes.
                for target, source in enumerate(active):
                    cache[target] = cache[source]
                solve_with_gram_matrix(cache[: len(active)], indices[active])
                return

    for _ in range(_MAX_PASSES):
        max_violation, cached_indices = 0.0, np.empty(0, int)
        for batch in split_row_indices(rng.permutation(train_indices), feature_count):
            rows, start = read_rows(batch), len(cached_indices)
            max_violation = max(max_violation, run_sweep(rows, batch, np.arange(len(batch))))
            is_candidate = (dual[batch] > 0) | (margins[batch] < _CACHE_MARGIN)
            selected = np.flatnonzero(is_candidate)[: capacity - start]
            cache[start : start + len(selected)] = rows[selected]
            cached_indices = np.append(cached_indices, batch[selected])
        if max_violation < _TOLERANCE:
            break
        # A tighter tolerance is wasted while the other rows are far from optimal.
        solve_cached_rows(cached_indices, max(max_violation / 100, _TOLERANCE / 4))
    else:
        message = f"The SVM did not converge with C={C} (gradient {max_violation:.1g}). Lower C."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return SVMSolution(weights[:-1], weights[-1], dual)


def compute_fold_scores(
    read_rows: Callable[[np.ndarray], np.ndarray],
    solution: SVMSolution,
    signs: np.ndarray,
    folds: np.ndarray,
    C: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return each row's score from a fit without its fold, or NaN if its fold is negative.

    Each fit starts from ``solution``, the result of :func:`fit_svm` for all folds.
    """
    feature_count, scores, gram = len(solution.coef), np.full(len(signs), np.nan), None
    if len(signs) <= min(feature_count // 4, _MAX_SHARED_GRAM_BYTES // (4 * feature_count)):
        gram = _compute_gram_matrix(read_rows(np.arange(len(signs))))
    for fold in np.unique(folds[folds >= 0]):
        fold_signs, indices = signs * (folds != fold).astype(float), np.flatnonzero(folds == fold)
        dual = solution.dual * abs(fold_signs)
        if gram is not None:
            steps = dual * fold_signs
            fold_scores = np.array([compute_dot(steps, row) for row in gram]) + steps.sum()
            if _solve_gram_problem(gram, fold_signs, 0.5 / C, dual, fold_scores, rng):
                scores[indices] = fold_scores[indices]
                continue
        coef, intercept, _ = fit_svm(read_rows, feature_count, fold_signs, C, rng, solution.dual)
        for batch in split_row_indices(indices, feature_count):
            scores[batch] = [compute_dot(coef, row) + intercept for row in read_rows(batch)]
    return scores


def _compute_gram_matrix(rows: np.ndarray) -> np.ndarray:
    with limit_library_threads():
        return rows @ rows.T


def _solve_gram_problem(
    gram: np.ndarray,
    signs: np.ndarray,
    ridge: float,
    dual: np.ndarray,
    scores: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Update ``dual`` and the ``scores`` of all rows in place. Return whether they converged."""
    orders = (rng.permutation(np.flatnonzero(signs)) for _ in range(_MAX_SWEEPS))
    return any(
        _run_gram_sweep(gram, order, signs, ridge, dual, scores) < _TOLERANCE / 4
        for order in orders
    )


@kernel
def _run_sweep(
    rows: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    ridge: float,
    dual: np.ndarray,
    weights: np.ndarray,
    margins: np.ndarray,
) -> float:
    """Take an exact coordinate step for each row in ``order``; return the largest KKT violation."""
    max_violation = 0.0
    for position in order:
        row, index = rows[position], indices[position]
        margins[index] = signs[index] * (compute_dot(weights, row) + weights[-1]) - 1
        gradient = margins[index] + ridge * dual[index]
        if dual[index] > 0 or gradient < 0:
            max_violation = max(max_violation, abs(gradient))
            step = max(-dual[index], -gradient / (compute_dot(row, row) + 1 + ridge))
            dual[index] += step
            _add_row(weights, row, step * signs[index])
    return max_violation


@kernel
def _run_gram_sweep(
    gram: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    ridge: float,
    dual: np.ndarray,
    scores: np.ndarray,
) -> float:
    """Like :func:`_run_sweep`, but update the rows' ``scores`` instead of the weights."""
    max_violation = 0.0
    for index in order:
        gradient = signs[index] * scores[index] - 1 + ridge * dual[index]
        if dual[index] > 0 or gradient < 0:
            max_violation = max(max_violation, abs(gradient))
            step = max(-dual[index], -gradient / (gram[index, index] + 1 + ridge))
            dual[index] += step
            row, signed_step = gram[index], step * signs[index]
            for column in range(len(scores)):
                scores[column] += signed_step * (np.float64(row[column]) + 1)
    return max_violation


@kernel
def _add_row(weights: np.ndarray, row: np.ndarray, step: float) -> None:
    for index in range(len(row)):
        weights[index] += step * row[index]
    weights[-1] += step


@numba.njit(fastmath={"reassoc", "contract"})
def _compute_reassociated_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for index in range(len(b)):
        total += np.float64(a[index]) * b[index]
    return total


@kernel
def compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    """Return ``a[: len(b)] @ b`` in float64. Unlike BLAS, it is independent of the thread count."""
    return _compute_reassociated_dot(a, b)
