"""Selecting the decision threshold, and estimating its error rates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from math import ceil
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils.sampling import get_cluster_id
from .._utils.validation import validate_type
from ..evaluation.metrics import compute_auc, is_scored, select_threshold, split_by_class
from ..types import STATUS_OK, Entry, Prediction
from .augmented_samples import make_robustness_samples
from .error_rates import format_error_rates, measure_error_rates
from .feature_table import ORIGINAL, ROBUSTNESS
from .fitting import TrainingResult
from .labels import NO_FOLD, get_bonafide_mask
from .trainer import Trainer

if TYPE_CHECKING:
    from ..method import Method

#: With fewer samples per class or fewer subjects, the method's default threshold is more reliable.
MIN_SAMPLE_COUNT, MIN_SUBJECT_COUNT = 30, 5
# The fraction of held-out bona fide samples that a method's ``threshold_margin`` may cost.
_MARGIN_BPCER = 0.025
#: The start of the warning that subjects may be on both sides of a split.
LEAKAGE_PREFIX = "These rates are optimistic"
NO_ATTACKS_WARNING = (
    "The training data has no real attack, so the APCER is unknown. Expect this model to accept "
    "most screen replays, and do not deploy it."
)


@dataclass(frozen=True)
class Calibration:
    """A threshold and its error rates on held-out samples. The fields are model file keys."""

    threshold: float = 0.0
    #: How the threshold was selected.
    basis: str = "the method's default, as there are too few samples for cross-validation"
    #: Fractions: of all attacks, of each species, and of bona fide samples. None if unknown.
    apcer: float | None = None
    apcer_by_species: dict[str, float] = field(default_factory=dict)
    bpcer: float | None = None
    #: Warnings: reasons to expect higher error rates in use.
    caveats: list[str] = field(default_factory=list)
    #: The result of ``measure_error_rates`` on held-out samples, and on robustness samples.
    held_out: dict[str, Any] | None = None
    altered: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        validate_type("threshold", self.threshold, float)
        if not np.isfinite(self.threshold):
            raise ValueError(f"threshold must be finite, got {self.threshold}.")

    def __str__(self) -> str:
        lines = [f"Threshold {self.threshold:.4f}: {self.basis}"]
        if self.held_out:
            lines.append(f"Expected {format_error_rates(self.held_out)}")
        elif self.apcer is not None and self.bpcer is not None:  # Format 1 has no counts.
            lines.append(f"Expected APCER {self.apcer:.2%}, BPCER {self.bpcer:.2%}, bounds unknown")
        if self.altered:
            lines.append(f"If altered, {format_error_rates(self.altered, by_species=False)}")
        if self.held_out:
            lines.append(
                "The bounds are at 95%, for the training data's cameras, light and species only."
            )
        return "\n".join(lines + [f"Note: {warning}" for warning in self.caveats])


class _ScoreSet(NamedTuple):
    entries: Sequence[Entry]
    scores: np.ndarray

    def drop_rejected(self) -> "_ScoreSet":
        mask = is_scored(self.scores)
        return _ScoreSet(list(compress(self.entries, mask)), self.scores[mask])


def validate_apcer(apcer: float | None) -> None:
    if apcer is not None and not (isinstance(apcer, Real) and 0 <= apcer < 1):
        raise ValueError(f"apcer must be a fraction, such as 0.01 for 1%, got {apcer!r}.")


def has_enough_samples(entries: Sequence[Entry]) -> bool:
    """Return whether a threshold can be selected on ``entries``."""
    bonafide_count = int(get_bonafide_mask(entries).sum())
    subjects = {get_cluster_id(entry.subject, index) for index, entry in enumerate(entries)}
    return (
        min(bonafide_count, len(entries) - bonafide_count) >= MIN_SAMPLE_COUNT
        and len(subjects) >= MIN_SUBJECT_COUNT
    )


def calibrate_on_folds(
    train: Sequence[Entry],
    result: TrainingResult,
    apcer: float | None = None,
    *,
    has_unused_dev: bool = False,
) -> Calibration:
    """Calibrate on the validation scores of a cross-validated training."""

    def select_scores(role: str) -> _ScoreSet:
        items = [item for item in result.validation_scores if item.role == role]
        entries = [train[item.sample_index] for item in items]
        return _ScoreSet(entries, np.array([item.score for item in items]))

    samples, warnings = select_scores(ORIGINAL), []
    if get_bonafide_mask(train).all():
        if apcer is not None:
            raise ValueError(f"apcer={apcer} needs real attacks, and the training data has none.")
        warnings.append(NO_ATTACKS_WARNING)
    if has_unused_dev:
        warnings.append(
            f"The dev group was not used: it has under {MIN_SAMPLE_COUNT} samples of a class, or "
            f"under {MIN_SUBJECT_COUNT} subjects."
        )
    if not (fold_count := len(set(result.folds) - {NO_FOLD})):
        if apcer is not None:
            raise ValueError(f"apcer={apcer} needs at least two samples of each class.")
        return Calibration(_compute_threshold_floor(result.method), caveats=warnings)

    subjects = [entry.subject for entry in train]
    has_overlap = len(set(zip(subjects, result.folds, strict=True))) > len(set(subjects))
    leakage = _format_leakage_warnings(
        train, has_overlap, "too few subjects for subject-disjoint folds"
    )
    rejected_count = sum(sample.is_rejected for sample in result.samples)
    exclusions = _format_exclusion_warnings("train", train, samples, rejected_count)
    return _calibrate(
        result,
        samples,
        select_scores(ROBUSTNESS),
        apcer,
        source=f"{fold_count} {'' if leakage else 'subject-disjoint '}folds of train",
        warnings=warnings + leakage + exclusions,
    )


def calibrate_on_dev(
    trainer: Trainer,
    result: TrainingResult,
    train: Sequence[Entry],
    dev: Sequence[Entry],
    predictions: Sequence[Prediction],
    apcer: float | None = None,
    test_robustness: bool = True,
) -> Calibration:
    """Calibrate on the dev group's ``predictions``, and optionally score its robustness samples."""
    method, is_bonafide = result.method, get_bonafide_mask(dev)
    # An out-of-distribution attack is a valid result. A class without any crop is a data error.
    is_cropped = np.array([item.status in (STATUS_OK, "unfamiliar") for item in predictions])
    for class_name, class_mask in ("bona fide sample", is_bonafide), ("attack", ~is_bonafide):
        if not is_cropped[class_mask].any():
            raise ValueError(
                f"No {class_name} of the dev group could be scored, so no threshold can be set. "
                "Check that those files open and show a face or an iris."
            )
    samples = _ScoreSet(dev, np.array([item.score for item in predictions]))
    _, transformed = make_robustness_samples(method.cropper_, dev, is_cropped & test_robustness)
    robustness_scores = [
        item.score for item in trainer.score(method, transformed, "transformed dev")
    ]
    has_overlap = not {entry.subject for entry in train}.isdisjoint(entry.subject for entry in dev)
    leakage = _format_leakage_warnings(
        [*train, *dev], has_overlap, "dev shares subjects with train"
    )
    rejected_count = int((~is_scored(samples.scores)).sum())
    return _calibrate(
        result,
        samples,
        _ScoreSet(transformed, np.array(robustness_scores)),
        apcer,
        source="the dev group",
        warnings=leakage + _format_exclusion_warnings("dev", dev, samples, rejected_count),
    )


def _format_leakage_warnings(entries: Sequence[Entry], has_overlap: bool, reason: str) -> list[str]:
    if any(entry.subject is None for entry in entries):
        return [f"{LEAKAGE_PREFIX}: the subjects are unknown, so splits may share them."]
    return [f"{LEAKAGE_PREFIX}: {reason}."] if has_overlap else []


def _calibrate(
    result: TrainingResult,
    samples: _ScoreSet,
    robustness_samples: _ScoreSet,
    apcer: float | None,
    *,
    source: str,
    warnings: list[str],
) -> Calibration:
    # Counting rejected bona fide samples would lower the threshold, and so accept more attacks.
    scored = samples.drop_rejected()
    is_reliable = has_enough_samples(scored.entries)
    attacks, bonafide = split_by_class(scored.scores, [e.attack_type for e in scored.entries])
    _validate_score_direction(scored, source)
    threshold = select_threshold(attacks, bonafide, apcer)
    floor = _compute_threshold_floor(result.method, bonafide if is_reliable else None)
    basis = f"the D-EER on {source}"
    if apcer is not None:
        basis = f"an APCER of at most {100 * apcer:g}% for each species on {source}"
    if np.isnan(threshold) or (apcer is None and not is_reliable):
        threshold = floor
        basis = (
            f"the method's default. Calibration needs {MIN_SAMPLE_COUNT} real samples of each "
            f"class, from {MIN_SUBJECT_COUNT} subjects. The rates are from {source}"
        )
    elif threshold < floor and (result.method.min_threshold is not None or not is_reliable):
        threshold, basis = floor, f"the method's default, which is stricter than {basis}"
    warnings = list(warnings)
    rarest = min(attacks, key=lambda name: len(attacks[name]), default=None)
    if apcer is not None and rarest is not None and len(attacks[rarest]) * apcer < 1:
        needed = f"at least {ceil(1 / apcer)}" if apcer else "more"
        warnings.append(
            f"apcer={apcer:g} needs {needed} attacks per species; {rarest!r} has "
            f"{len(attacks[rarest])}."
        )
    if result.outlier_count:
        warnings.append(
            f"{result.outlier_count} of the bona fide training samples are outliers. Check their "
            "files and boxes: `fvbsif score` reports them as unfamiliar."
        )
    rates = measure_error_rates(*scored, threshold)

    def get_fraction(rate: Any) -> Any:
        return rate and rate[0] / rate[1]

    return Calibration(
        threshold,
        basis,
        get_fraction(rates.get("apcer")),
        {name: get_fraction(rate) for name, rate in rates["species"].items()},
        get_fraction(rates.get("bpcer")),
        warnings,
        rates if scored.entries else None,
        measure_error_rates(*robustness_samples, threshold) if robustness_samples.entries else None,
    )


def _validate_score_direction(samples: _ScoreSet, source: str) -> None:
    """Raise ValueError if attacks outscore bona fide samples by more than sampling noise."""
    is_bonafide = get_bonafide_mask(samples.entries)
    bonafide, attacks = samples.scores[is_bonafide], samples.scores[~is_bonafide]
    if min(len(bonafide), len(attacks)) < 2:
        return
    auc = compute_auc(attacks, bonafide)
    # The standard error of the AUC under random scores (Mann and Whitney); 1.645 is 95% one-sided.
    standard_error = np.sqrt((len(is_bonafide) + 1) / (12 * len(bonafide) * len(attacks)))
    if auc < 0.5 - 1.645 * standard_error:
        raise ValueError(
            f"The model is worse than chance on {source}: its AUC is {auc:.2f}. Check the labels, "
            "and that the classifier gives bona fide samples (class 1) the higher score."
        )


def _format_exclusion_warnings(
    group_name: str, entries: Sequence[Entry], held_out: _ScoreSet, rejected_count: int
) -> list[str]:
    """Account for each of ``entries`` that the rates do not count, if any is rejected."""
    if not rejected_count:
        return []
    scored_entries = held_out.drop_rejected().entries
    without_fold_count = len(entries) - len(scored_entries) - rejected_count
    suffix = f", and {without_fold_count} that no fold holds out" if without_fold_count else ""
    all_types, scored_types = (
        {entry.attack_type or "bona fide sample" for entry in group}
        for group in (entries, scored_entries)
    )
    return [
        f"The rates exclude the {rejected_count} of {len(entries)} {group_name} samples that were "
        f"rejected{suffix}."
        + "".join(f" No {name} was scored." for name in sorted(all_types - scored_types))
    ]


def _compute_threshold_floor(method: "Method", bonafide_scores: np.ndarray | None = None) -> float:
    """Add to ``min_threshold`` the margin that ``bonafide_scores`` allow, or else half of it."""
    minimum = method.min_threshold or 0.0
    if bonafide_scores is None:
        return minimum + method.threshold_margin / 2
    quantile = np.quantile(bonafide_scores, _MARGIN_BPCER, method="lower")
    return float(np.clip(quantile, minimum, minimum + method.threshold_margin))
