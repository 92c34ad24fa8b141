"""Fitting a method's blocks and classifier to cropped samples, with cross-validation."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from .._utils.files import add_path_to_errors
from .._utils.parallel import ParallelExecutor, limit_library_threads
from .._utils.samples import LazySequence
from ..algorithm.per_frame import make_estimator_input
from ..io.errors import ReadError
from ..types import REJECTED_SCORE, SIMULATED, CroppedSample, Entry, SampleFeatures, SampleMetadata
from .augmented_samples import (
    attach_photo_bboxes,
    make_robustness_samples,
    plan_augmentation,
    run_augmentation_task,
)
from .checkpoints import hash_pickled_state
from .feature_table import AUGMENTED, ORIGINAL, ROBUSTNESS, EncodedSample, FeatureTable
from .labels import NO_FOLD, assign_folds, get_bonafide_mask, validate_usable_samples

if TYPE_CHECKING:
    from ..block import Block
    from ..method import Method

logger = logging.getLogger(__name__)


class ValidationScore(NamedTuple):
    """A score from a classifier that was trained without the sample's fold."""

    #: The index of the training sample that was scored, or that this one is derived from.
    sample_index: int
    role: str
    score: float


class TrainingResult(NamedTuple):
    """A fitted method, and the results of its training that calibration reads."""

    method: "Method"
    #: Empty without cross-validation.
    validation_scores: list[ValidationScore]
    folds: np.ndarray
    #: The status of each training sample, including a rejection as a held-out sample.
    samples: list[SampleMetadata]
    #: The numbers of augmented samples and synthetic attacks, by role.
    augmented_counts: dict[str, int]
    #: The number of bona fide samples that the out-of-distribution check excluded from its fit.
    outlier_count: int


@dataclass(frozen=True)
class TrainingSet:
    """Training samples with their crops, which may be loaded lazily."""

    entries: Sequence[Entry]
    crops: Sequence[CroppedSample]
    #: None assigns the folds once feature extraction shows which samples are usable.
    folds: np.ndarray | None = None

    def select(self, mask: np.ndarray, folds: np.ndarray) -> Self:
        """Return the samples of ``mask``, with their items of ``folds``."""
        indices = np.flatnonzero(mask)
        entries = [self.entries[index] for index in indices]
        return type(self)(entries, LazySequence(self.crops.__getitem__, indices), folds[indices])


@dataclass(frozen=True)
class MethodFitter:
    """Fits methods whose steps are initialized, in place."""

    executor: ParallelExecutor
    #: For the training matrix, which need not fit in memory.
    scratch_directory: Path
    #: Whether cross-validation also scores robustness samples.
    test_robustness: bool = True

    def fit(self, method: "Method", data: TrainingSet, cross_validate: bool) -> TrainingResult:
        """Fit ``method``. With ``cross_validate``, also score each fold as held-out data."""
        validate_usable_samples(get_bonafide_mask(data.entries), data.crops)
        uses_labels = False
        for block in method.blocks_:
            uses_labels |= self._fit_block(block, data)
        with (
            add_path_to_errors(self.scratch_directory),
            tempfile.TemporaryFile(dir=self.scratch_directory) as file,
        ):
            result = self._fit_classifier(method, data, file, cross_validate and not uses_labels)
        if cross_validate and uses_labels:
            # A supervised block would leak the labels into the validation scores.
            for fold in np.unique(result.folds[result.folds != NO_FOLD]):
                logger.info("Fitting again without fold %d, as a block is supervised", fold + 1)
                result.validation_scores.extend(self._refit_fold(method, data, result.folds, fold))
        for index, role, score in result.validation_scores:
            sample = result.samples[index]
            if role == ORIGINAL and score == REJECTED_SCORE and not sample.is_rejected:
                status = "not-finite" if method.familiarity_ is None else "unfamiliar"
                result.samples[index] = replace(sample, status=status)
        return result

    def _fit_block(self, block: "Block", data: TrainingSet) -> bool:
        """Fit each step to the output of those before. Return whether any may be supervised."""
        uses_labels = False
        for step_index, step in enumerate(block.steps):
            if not _requires_fit(step):
                continue
            logger.info("Fitting the %s of %s", type(step).__name__, block.name)
            inputs = LazySequence(partial(_compute_step_input, block, step_index), data.crops)
            if hasattr(step, "fit_lazily"):
                step.fit_lazily(inputs, self.executor)
                continue
            samples = list(self.executor.map_local(inputs.__getitem__, range(len(inputs))))
            frame_counts = [len(sample.rows) for sample in samples]
            labels = np.repeat(get_bonafide_mask(data.entries), frame_counts).astype(int)
            initial_state = hash_pickled_state(step)
            with limit_library_threads():
                step.fit(make_estimator_input([row for s in samples for row in s.rows]), labels)
            uses_labels |= hash_pickled_state(step) != initial_state
        return uses_labels

    def _fit_classifier(
        self, method: "Method", data: TrainingSet, file: BinaryIO, cross_validate: bool
    ) -> TrainingResult:
        table = FeatureTable(method, file)
        for sample in self._encode_originals(method, data):
            table.append(sample)
        originals = [sample.features for sample in table.samples]
        validate_usable_samples(is_bonafide := get_bonafide_mask(data.entries), originals)
        is_usable = np.array([not features.is_rejected for features in originals])
        if (folds := data.folds) is None:
            folds = assign_folds(data.entries, is_usable, method.seed)
        entries = attach_photo_bboxes(data.entries, originals)
        derived = self._encode_augmented(method, entries, is_usable, folds)
        is_eligible = is_usable & (folds != NO_FOLD) & cross_validate
        for sample in chain(derived, self._encode_robustness(method, entries, is_eligible)):
            table.append(sample)

        scores, is_inlier, outlier_count = table.fit_classifier(is_bonafide, folds, cross_validate)
        validation_scores = [
            ValidationScore(sample.sample_index, sample.role, score)
            for sample, score in zip(
                table.samples, table.compute_sample_scores(scores, is_inlier), strict=True
            )
            if cross_validate and folds[sample.sample_index] != NO_FOLD
        ]
        roles = Counter(sample.role for sample in table.samples if not sample.features.is_rejected)
        augmented_counts = {role: roles[role] for role in (AUGMENTED, SIMULATED) if roles[role]}
        samples = [SampleMetadata(**features.get_metadata()) for features in originals]
        return TrainingResult(
            method, validation_scores, folds, samples, augmented_counts, outlier_count
        )

    def _refit_fold(
        self, method: "Method", data: TrainingSet, folds: np.ndarray, fold: int
    ) -> list[ValidationScore]:
        """Fit a copy of the whole method without ``fold``, and score that fold."""
        method = clone(method).initialize_steps()
        self.fit(method, data.select(folds != fold, folds), cross_validate=False)
        indices, held_out = np.flatnonzero(folds == fold), data.select(folds == fold, folds)

        def score_sample(sample: EncodedSample) -> ValidationScore:
            score = method.classify_features(sample.features).score
            return ValidationScore(int(indices[sample.sample_index]), sample.role, score)

        scores, is_usable = [], []
        for sample in self._encode_originals(method, held_out):
            scores.append(score_sample(sample))
            is_usable.append(not sample.features.is_rejected)
        transformed = self._encode_robustness(method, held_out.entries, np.array(is_usable))
        return scores + list(map(score_sample, transformed))

    def _encode_originals(self, method: "Method", data: TrainingSet) -> Iterator[EncodedSample]:
        results = self._map(method.extract_features, data.crops, "Encoding train")
        return (EncodedSample(index, ORIGINAL, result) for index, result in enumerate(results))

    def _encode_augmented(
        self, method: "Method", entries: Sequence[Entry], is_usable: np.ndarray, folds: np.ndarray
    ) -> Iterator[EncodedSample]:
        """Yield the augmented samples and the synthetic attacks."""
        tasks = plan_augmentation(method, entries, is_usable, folds)
        results = self._map(partial(run_augmentation_task, method), tasks, "Encoding augmented")
        for task, (augmented, attacks) in zip(tasks, results, strict=True):
            yield from (EncodedSample(task.sample_index, AUGMENTED, item) for item in augmented)
            yield from (EncodedSample(task.sample_index, SIMULATED, item) for item in attacks)

    def _encode_robustness(
        self, method: "Method", entries: Sequence[Entry], is_eligible: np.ndarray
    ) -> Iterator[EncodedSample]:
        if self.test_robustness and is_eligible.any():
            indices, samples = make_robustness_samples(method.cropper_, entries, is_eligible)
            results = self._map(partial(_encode_entry, method), samples, "Encoding transformed")
            for index, features in zip(indices, results, strict=True):
                yield EncodedSample(index, ROBUSTNESS, features)

    def _map(self, function: Any, items: Sequence[Any], label: str) -> Iterator[Any]:
        return self.executor.map(function, items, len(items), label)


def _requires_fit(step: Any) -> bool:
    from sklearn.preprocessing import FunctionTransformer  # Slow, and scoring does not need it.

    is_stateless = type(step) is FunctionTransformer or not getattr(step, "requires_fit", True)
    return hasattr(step, "fit") and not is_stateless


def _compute_step_input(block: "Block", step_index: int, crops: CroppedSample) -> SampleFeatures:
    rows = () if crops.is_rejected else block.run_steps(crops.frames, step_index)
    return SampleFeatures(rows, **crops.get_metadata())


def _encode_entry(method: "Method", entry: Entry) -> SampleFeatures:
    crops = method.crop_views(entry)
    if crops.note.startswith(ReadError.PREFIX):  # The model's checkpoint would keep the rejection.
        raise ReadError(crops.note)
    return method.extract_features(crops)
