"""Resumable cropping, training and scoring, shared by Bob's runner, Detector and the commands."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.files import validate_missing_count
from .._utils.parallel import ParallelExecutor
from .._utils.samples import LazySequence, deserialize_sample, serialize_sample
from .._utils.sampling import sample_uniform_indices
from ..preprocessor.cropper import Cropper
from ..serialization import deserialize_estimator, get_serialization_error, serialize_estimator
from ..types import CroppedSample, Entry, Prediction, SampleMetadata
from .checkpoints import CheckpointStore, KeyedEntry, Stage
from .fitting import MethodFitter, TrainingResult, TrainingSet, ValidationScore
from .labels import get_bonafide_mask, validate_training_classes

if TYPE_CHECKING:
    from ..method import Method


class Trainer:
    """Runs methods on ``executor``, and resumes from the checkpoints in ``checkpoint_directory``.

    Without a directory it uses a temporary one, which is deleted with the trainer.
    """

    def __init__(
        self, executor: ParallelExecutor, checkpoint_directory: Path | None = None
    ) -> None:
        self.executor = executor
        self.store = CheckpointStore(checkpoint_directory)

    def crop(self, method: "Method", entries: Sequence[Entry], label: str) -> Stage:
        """Checkpoint the crops of ``entries``, for all methods that have the same cropper."""
        return self._run_cropper(method.resolve_resources().cropper, entries, label)

    def fit(
        self,
        method: "Method",
        train: Sequence[Entry],
        *,
        cross_validate: bool = False,
        test_robustness: bool = True,
    ) -> TrainingResult:
        """Fit a copy of ``method``. With ``cross_validate``, also score held-out folds."""
        validate_training_classes(method, get_bonafide_mask(train))  # Before any download.
        method = method.resolve_resources().initialize_steps()
        settings = (
            self.store.hash_entries(train),
            cross_validate,
            cross_validate and test_robustness,
        )
        # A finished run has deleted its crops, which a checkpointed model does not need.
        stage = self.store.open_stage("model", method, settings)
        items = [self.store.resolve_entry(entry) for entry in train]
        # Training reads the largest face only, so crops that no other run shares omit the rest.
        cropper, shared_stage = method.cropper_, self.store.open_stage("crops", method.cropper_)
        if not all(item.key in shared_stage for item in items):
            cropper = cropper.restrict_to_largest()
        crop_stage = self._run_cropper(cropper, [] if "model" in stage else train, "train")

        def load_crops(item: KeyedEntry) -> CroppedSample:
            if (crops := crop_stage.read_sample(item.key)) is None:  # The checkpoint is corrupt.
                crop_stage.write_sample(item.key, crops := cropper.crop(item.entry))
            return method.crop_views(select_training_crops(crops, method.cropper_.n_frames))

        data = TrainingSet([item.entry for item in items], LazySequence(load_crops, items))
        fitter = MethodFitter(self.executor, self.store.directory, test_robustness)
        if get_serialization_error(method):
            return fitter.fit(method, data, cross_validate)

        # A model that lacks an unreadable sample is not reused once that sample can be read.
        unreadable_keys = [item.key for item in items if item.key in crop_stage.transient_results]
        if unreadable_keys:
            stage = self.store.open_stage("model", method, settings, unreadable_keys)
        if (content := stage.read("model")) is None:
            result = fitter.fit(method, data, cross_validate)
            samples = list(map(serialize_sample, result.samples))
            serialized = {"method": serialize_estimator(method), "samples": samples}
            stage.write("model", result._asdict() | serialized)
            # Continue from the checkpoint, so that fresh and resumed runs give the same bytes.
            content = stage.read("model")
        content["method"] = deserialize_estimator(content["method"])
        content["samples"] = list(map(deserialize_sample, content["samples"]))
        content["validation_scores"] = [ValidationScore(*s) for s in content["validation_scores"]]
        self.store.open_stage("scores", content["method"])  # Protects them from prune().
        return TrainingResult(**content)

    def score(self, method: "Method", entries: Sequence[Entry], label: str) -> list[Prediction]:
        """Score ``entries`` with a fitted method, from checkpointed scores or crops if possible."""
        crop_stage = self.store.open_stage("crops", method.cropper_)
        stage = self.store.open_stage("scores", method)
        items = [self.store.resolve_entry(entry) for entry in entries]
        predictions = {item.key: stage.read_sample(item.key) for item in items}
        pending = [item for item in items if predictions[item.key] is None]

        def load_input(item: KeyedEntry) -> CroppedSample | Entry:
            return crop_stage.read_sample(item.key) or item.entry

        self._run_stage(stage, method.judge_entry, pending, load_input, f"Scoring {label}")
        return [predictions[item.key] or stage.read_sample(item.key) for item in items]

    def _run_cropper(self, cropper: Cropper, entries: Sequence[Entry], label: str) -> Stage:
        validate_entries_exist(entries, label)
        stage = self.store.open_stage("crops", cropper)
        pending = [item for item in map(self.store.resolve_entry, entries) if item.key not in stage]
        self._run_stage(stage, cropper.crop, pending, lambda item: item.entry, f"Cropping {label}")
        return stage

    def _run_stage(
        self,
        stage: Stage,
        function: Callable[[Any], SampleMetadata],
        items: Sequence[KeyedEntry],
        load_input: Callable[[KeyedEntry], Any],
        label: str,
    ) -> None:
        """Checkpoint ``function(load_input(item))`` for each distinct key of ``items``."""
        items = list({item.key: item for item in items}.values())
        results = self.executor.map(function, map(load_input, items), len(items), label)
        for (key, entry), result in zip(items, results, strict=True):
            if result.status == "missing" and entry.is_file and os.path.isfile(entry.path):
                raise FileNotFoundError(
                    f"A worker cannot access '{entry.path}'. Mount the data under the same "
                    "absolute path on every machine."
                )
            stage.write_sample(key, result)


def validate_entries_exist(
    entries: Sequence[Entry], label: str, remedy: str = "Check the paths."
) -> None:
    """Raise FileNotFoundError if most of ``entries`` are missing or failed to load."""
    failures = [
        entry.load_error or entry.source
        for entry in entries
        if entry.load_error or (entry.is_file and not os.path.isfile(entry.path))
    ]
    state = "cannot be loaded" if any(entry.load_error for entry in entries) else "are missing"
    validate_missing_count(failures, len(entries), f"{label} files {state}", remedy)


def select_training_crops(crops: CroppedSample, frame_count: int) -> CroppedSample:
    """Keep the largest face of up to ``frame_count`` frames. A label applies to that face only."""
    if crops.is_rejected:
        return crops
    counts = np.array(crops.face_counts)
    first_rows = (np.cumsum(counts) - counts)[counts > 0]
    rows = first_rows[sample_uniform_indices(len(first_rows), frame_count)]
    return replace(crops, frames=[crops.frames[row] for row in rows], face_counts=())
