"""Decision thresholds and the metrics of ISO/IEC 30107-3, from arrays of scores.

A sample is accepted if ``score >= threshold``. An unscored sample (``REJECTED_SCORE``, NaN or
minus infinity) is rejected at every threshold, and is never a candidate threshold. Without such
samples, the error rates equal those of ``bob.measure``.

Rates are fractions. An undefined metric, such as the D-EER of one class, is NaN.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..types import DEFAULT_SPECIES, REJECTED_SCORE

#: The scores of all attacks, or those of each species by its name.
AttackScores = ArrayLike | Mapping[str, ArrayLike]

#: The APCER at which each of these metrics measures the BPCER.
OPERATING_POINTS = {"bpcer10": 0.1, "bpcer20": 0.05, "bpcer100": 0.01}
#: The ``apcer`` of :func:`select_threshold`, by the name of the criterion.
APCER_BY_CRITERION: dict[str, float | None] = {"eer": None, **OPERATING_POINTS}

# One subject's errors are correlated. This is assumed where there are too few to estimate it.
_MIN_INTRACLUSTER_CORRELATION = 0.1


class ErrorCurve(NamedTuple):
    """Error rates at increasing thresholds, one threshold per partition of the scored samples."""

    thresholds: np.ndarray
    apcer: np.ndarray
    bpcer: np.ndarray


def is_scored(scores: ArrayLike) -> np.ndarray:
    """Return a mask of the scores that some threshold accepts."""
    scores = np.asarray(scores, dtype=float)
    return (scores > -np.inf) & (scores != REJECTED_SCORE)


def is_accepted(scores: ArrayLike, threshold: float) -> np.ndarray:
    """Return a mask of the scores that ``threshold`` accepts."""
    return is_scored(scores) & (np.asarray(scores, dtype=float) >= threshold)


def split_by_class(
    scores: ArrayLike, attack_types: Iterable[str | None]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the attack scores by species, and the scores whose attack type is None or empty."""
    scores = np.asarray(scores, dtype=float)
    species = [attack_type or "" for attack_type in attack_types]
    # Integer codes are compared much faster than a million strings.
    code_by_name = {name: code for code, name in enumerate(sorted({"", *species}))}
    codes = np.fromiter(map(code_by_name.__getitem__, species), int, len(species))
    attack = {str(name): scores[codes == code] for name, code in code_by_name.items() if name}
    return attack, scores[codes == code_by_name[""]]


def pool_species(attack: AttackScores) -> np.ndarray:
    """Return the scores of all species as one array."""
    return np.concatenate([np.empty(0), *_group_by_species(attack).values()])


def compute_acceptance_rate(scores: ArrayLike, threshold: float) -> float:
    """Return the fraction of ``scores`` that ``threshold`` accepts; NaN if either is missing."""
    if not np.size(scores) or np.isnan(threshold):
        return np.nan
    return float(_compute_acceptance_rates(scores, threshold))


def compute_error_rates(
    attack: AttackScores, bonafide: ArrayLike, threshold: float
) -> tuple[float, float]:
    """Return the pooled APCER and the BPCER. The rate of an empty class is NaN."""
    apcer = compute_acceptance_rate(pool_species(attack), threshold)
    return apcer, 1 - compute_acceptance_rate(bonafide, threshold)


def can_select_threshold(attack: AttackScores, bonafide: ArrayLike) -> bool:
    """Return whether both classes have samples, and at least one sample is scored."""
    classes = pool_species(attack), np.asarray(bonafide)
    return all(scores.size for scores in classes) and any(
        is_scored(scores).any() for scores in classes
    )


def compute_error_curve(attack: AttackScores, bonafide: ArrayLike) -> ErrorCurve:
    """Return the rates at the lowest score, midway between scores, and above the highest.

    If ``attack`` is a mapping, the APCER at each threshold is that of the worst species. The curve
    is empty unless :func:`can_select_threshold` holds.
    """
    if not can_select_threshold(attack, bonafide):
        return ErrorCurve(np.empty(0), np.empty(0), np.empty(0))
    levels = np.union1d(_sort_scored(pool_species(attack)), _sort_scored(bonafide))
    # The midpoint of adjacent floats can round down, and would then accept the lower one.
    successors = np.nextafter(levels, np.inf)
    midpoints = np.maximum(levels[:-1] / 2 + levels[1:] / 2, successors[:-1])
    thresholds = np.concatenate([levels[:1], midpoints, successors[-1:]])
    species_apcers = [
        _compute_acceptance_rates(scores, thresholds)
        for scores in _group_by_species(attack).values()
    ]
    bpcer = 1 - _compute_acceptance_rates(bonafide, thresholds)
    return ErrorCurve(thresholds, np.max(species_apcers, axis=0), bpcer)


def select_threshold(
    attack: AttackScores, bonafide: ArrayLike, apcer: float | None = None
) -> float:
    """Return the threshold of the pooled D-EER, or of at most ``apcer`` on the worst species.

    If a gap separates the classes, it is the midpoint of the gap. It is NaN unless
    :func:`can_select_threshold` holds.
    """
    if apcer is not None and not 0 <= apcer <= 1:
        raise ValueError(f"apcer must be a fraction in [0, 1], got {apcer}.")
    if not can_select_threshold(attack, bonafide):
        return np.nan
    if apcer is None:
        pooled = pool_species(attack)
        midpoint = _find_gap_midpoint(_sort_scored(pooled), _sort_scored(bonafide))
        return _find_eer_threshold(pooled, bonafide) if midpoint is None else midpoint
    return max(
        _find_apcer_threshold(scores, bonafide, apcer)
        for scores in _group_by_species(attack).values()
        if can_select_threshold(scores, bonafide)
    )


def compute_eer(attack: AttackScores, bonafide: ArrayLike) -> float:
    """Return the D-EER: the mean of the pooled APCER and the BPCER where they are closest."""
    if not can_select_threshold(attack, bonafide):
        return np.nan
    pooled = pool_species(attack)
    return sum(compute_error_rates(pooled, bonafide, _find_eer_threshold(pooled, bonafide))) / 2


def compute_auc(attack: AttackScores, bonafide: ArrayLike) -> float:
    """Return the probability that a bona fide sample outscores an attack; a tie counts half."""
    if not can_select_threshold(attack, bonafide):
        return np.nan
    negatives, positives = (
        np.sort(np.where(is_scored(scores), scores, -np.inf))
        for scores in (pool_species(attack), bonafide)
    )
    lower_counts = np.searchsorted(negatives, positives)
    lower_or_equal_counts = np.searchsorted(negatives, positives, "right")
    return float((lower_counts + lower_or_equal_counts).mean() / 2 / negatives.size)


def compute_tpr_at_fpr(attack: AttackScores, bonafide: ArrayLike, fpr: float) -> float:
    """Return the highest bona fide acceptance rate at a pooled APCER of at most ``fpr``.

    It is a point of the ROC curve that some threshold attains, without interpolation.
    """
    if not 0 <= fpr <= 1:
        raise ValueError(f"fpr must be a fraction in [0, 1], got {fpr}.")
    if not can_select_threshold(attack, bonafide):
        return np.nan
    curve = compute_error_curve(pool_species(attack), bonafide)
    return float(1 - curve.bpcer[curve.apcer <= fpr].min())


def compute_non_response_rates(attack: AttackScores, bonafide: ArrayLike) -> dict[str, Any]:
    """Return the unscored fractions: ``apnrr_by_species``, its maximum ``apnrr``, and ``bpnrr``."""

    def compute_unscored_fraction(scores: ArrayLike) -> float:
        return float(np.mean(~is_scored(scores))) if np.size(scores) else np.nan

    apnrr_by_species = {
        name: compute_unscored_fraction(scores)
        for name, scores in _group_by_species(attack).items()
    }
    return {
        "apnrr_by_species": apnrr_by_species,
        "apnrr": max(apnrr_by_species.values(), default=np.nan),
        "bpnrr": compute_unscored_fraction(bonafide),
    }


def compute_upper_bound(errors: ArrayLike, cluster_ids: ArrayLike) -> float:
    """Return the one-sided 95% Clopper-Pearson bound on the mean of the flags ``errors``.

    The sample size is divided by the design effect of the clusters, which are usually subjects.
    """
    from scipy.special import betaincinv

    errors = np.asarray(errors)
    _, cluster_indices, sizes = np.unique(cluster_ids, return_inverse=True, return_counts=True)
    sample_count, rate = len(errors), float(np.mean(errors))
    if rate == 1:
        return 1.0
    design_effect = 1 + ((sizes**2).sum() / sample_count - 1) * _MIN_INTRACLUSTER_CORRELATION
    if rate:
        squared_residuals = ((np.bincount(cluster_indices, errors) - rate * sizes) ** 2).sum()
        design_effect = max(design_effect, squared_residuals / (sample_count * rate * (1 - rate)))
    effective_count = sample_count / design_effect
    return float(betaincinv(rate * effective_count + 1, (1 - rate) * effective_count, 0.95))


def rates_at(attack: AttackScores, bonafide: ArrayLike, threshold: float) -> dict[str, Any]:
    """Compute the error rates at a threshold.

    Parameters
    ----------
    attack
        The ``(attack_count,)`` scores, or a mapping from each species to its scores.
    bonafide
        The ``(bonafide_count,)`` scores. Higher is more bona fide.
    threshold
        The minimum score that is accepted.

    Returns
    -------
    dict
        Fractions, NaN where undefined: ``apcer_by_species`` (a dict); ``apcer`` and ``acer``, on
        the worst species; ``apcer_pooled`` and ``hter``, on pooled attacks; and ``bpcer``.
    """
    apcer_by_species = {
        name: compute_acceptance_rate(scores, threshold)
        for name, scores in _group_by_species(attack).items()
    }
    apcer = max(apcer_by_species.values(), default=np.nan)
    apcer_pooled, bpcer = compute_error_rates(attack, bonafide, threshold)
    return {
        "apcer_by_species": apcer_by_species,
        "apcer": apcer,
        "apcer_pooled": apcer_pooled,
        "bpcer": bpcer,
        "acer": (apcer + bpcer) / 2,
        "hter": (apcer_pooled + bpcer) / 2,
    }


def summary(attack: AttackScores, bonafide: ArrayLike) -> dict[str, float]:
    """Compute the metrics that do not depend on a given threshold.

    Parameters
    ----------
    attack
        The ``(attack_count,)`` scores, or a mapping from each species to its scores.
    bonafide
        The ``(bonafide_count,)`` scores. Higher is more bona fide.

    Returns
    -------
    dict
        Fractions, NaN where undefined: ``d_eer``, ``auc`` and ``tpr_at_1_fpr``, on pooled attacks;
        ``bpcer10``, ``bpcer20`` and ``bpcer100``, on the worst species; and those three on pooled
        attacks, with the suffix ``_pooled``.
    """
    pooled = pool_species(attack)
    metrics = {
        "d_eer": compute_eer(pooled, bonafide),
        "auc": compute_auc(pooled, bonafide),
        "tpr_at_1_fpr": compute_tpr_at_fpr(pooled, bonafide, 0.01),
    }
    for name, apcer in OPERATING_POINTS.items():
        for key, scores in ((name, attack), (f"{name}_pooled", pooled)):
            threshold = select_threshold(scores, bonafide, apcer)
            metrics[key] = 1 - compute_acceptance_rate(bonafide, threshold)
    return metrics


def _group_by_species(attack: AttackScores) -> dict[str, np.ndarray]:
    """Return the scores of each non-empty species. An array is the one species ``attack``."""
    species = attack if isinstance(attack, Mapping) else {DEFAULT_SPECIES: attack}
    return {name: np.asarray(scores, float) for name, scores in species.items() if np.size(scores)}


def _sort_scored(scores: ArrayLike) -> np.ndarray:
    scores = np.asarray(scores, dtype=float)
    return np.sort(scores[is_scored(scores)])


def _compute_acceptance_rates(scores: ArrayLike, thresholds: ArrayLike) -> np.ndarray:
    sorted_scores = _sort_scored(scores)
    return (sorted_scores.size - np.searchsorted(sorted_scores, thresholds)) / np.size(scores)


def _find_gap_midpoint(sorted_attack: np.ndarray, sorted_bonafide: np.ndarray) -> float | None:
    """Return the threshold midway between separated classes, or None if they overlap."""
    if sorted_attack.size and sorted_bonafide.size and sorted_attack[-1] < sorted_bonafide[0]:
        return float(compute_error_curve(sorted_attack[-1:], sorted_bonafide[:1]).thresholds[1])
    return None


def _find_apcer_threshold(attack: np.ndarray, bonafide: ArrayLike, apcer: float) -> float:
    """Return, as Bob does, the lowest attack score that ``apcer`` allows, or one above them all."""
    sorted_attack, sorted_bonafide = _sort_scored(attack), _sort_scored(bonafide)
    if (midpoint := _find_gap_midpoint(sorted_attack, sorted_bonafide)) is not None:
        return midpoint
    if not sorted_attack.size:
        return float(sorted_bonafide[0])
    candidates = sorted_attack[_compute_acceptance_rates(attack, sorted_attack) <= apcer]
    return float(candidates[0] if candidates.size else np.nextafter(sorted_attack[-1], np.inf))


def _find_eer_threshold(attack: np.ndarray, bonafide: ArrayLike) -> float:
    thresholds, apcer, bpcer = compute_error_curve(attack, bonafide)
    # Two thresholds often tie. Bob's choice depends on the rounding errors of rates that are
    # accumulated sample by sample, so accumulate them likewise.
    distances = np.abs(
        _accumulate_rates(1 - apcer, attack.size, start=1, sign=-1)
        - _accumulate_rates(bpcer, np.size(bonafide), start=0, sign=1)
    )
    tied_indices = np.flatnonzero(distances == distances.min())
    interior_indices = tied_indices[(apcer[tied_indices] > 0) & (bpcer[tied_indices] < 1)]
    return float(thresholds[interior_indices[-1] if interior_indices.size else tied_indices[0]])


def _accumulate_rates(rates: np.ndarray, sample_count: int, start: float, sign: int) -> np.ndarray:
    """Return ``start + sign * rates``, accumulated in steps of ``1 / sample_count``."""
    partial_sums = np.cumsum(np.r_[start, np.full(sample_count, sign / sample_count)])
    return partial_sums[np.rint(rates * sample_count).astype(int)]
