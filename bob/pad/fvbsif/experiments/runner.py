"""The one runner: it trains and scores a list of runs, and writes a directory for each."""

import logging
import os
import re
import shutil
import traceback
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from .._utils.archive import hash_object
from .._utils.files import escape_surrogates, shorten_text, write_atomically, write_csv, write_file
from .._utils.parallel import ParallelExecutor
from ..bob_adapter import output_directory as outputs
from ..bob_adapter.run_description import make_run_fields
from ..detector import Detector
from ..evaluation import score_rows
from ..evaluation.manifest import (
    CHECKPOINT_DIRECTORY_NAME,
    MODEL_NAME,
    RUN_MANIFEST_NAME,
    ExperimentManifest,
    get_score_path,
    read_run_manifest,
    write_run_manifest,
)
from ..io.batch import estimate_frame_count
from ..method import Method
from ..serialization import get_serialization_error
from ..training.calibration import has_enough_samples
from ..training.checkpoints import CheckpointStore, hash_code
from ..training.fitting import TrainingResult
from ..training.trainer import Trainer
from ..types import GROUPS
from .methods import MethodConfig
from .splits import DataSplit

logger = logging.getLogger(__name__)

ERROR_NAME = "error.txt"
_MAX_NAME_BYTES = 200
# A small training holds the GIL most of the time, so such trainings run in several processes. With
# fewer trainings than this, starting the processes takes longer than it saves.
_MIN_PARALLEL_TRAININGS = 5
# These bound the memory: 2,000 Fisher vectors take 1 GB in each process.
_MAX_PARALLEL_FRAMES, _MAX_PROCESSES = 2000, 4


@dataclass(frozen=True, eq=False)
class Run:
    """One method with one seed on one split."""

    config: MethodConfig
    split: DataSplit

    @property
    def method_title(self) -> str:
        return " ".join([self.config.name, *(f"{k}={v}" for k, v in self.config.variant.items())])

    def get_directory(self, output_directory: Path) -> Path:
        names = map(_make_directory_name, (self.split.title, self.method_title))
        return output_directory.joinpath(*names, f"seed-{self.config.method.seed}")


def run_experiments(
    runs: Sequence[Run],
    output_directory: Path,
    executor: ParallelExecutor,
    origin: Mapping[str, Any],
    keep_checkpoints: bool = False,
) -> list[str]:
    """Complete the unfinished ``runs``, and return a sentence for each training that failed.

    ``origin`` has the manifest's keys that describe the command. The checkpoints are deleted
    unless a run fails or ``keep_checkpoints`` is set.
    """
    _validate_directories(runs)
    runner = _BatchRunner(Trainer(executor, output_directory / CHECKPOINT_DIRECTORY_NAME), origin)
    batches = _make_batches(runs, output_directory, runner.trainer.store)
    failures = []
    for failure in filter(None, _run_batches(runner, batches)):
        logger.warning("%s", failure)
        failures.append(failure)
    if not (failures or keep_checkpoints):
        outputs.delete_checkpoints(runner.trainer.store.directory)
    return failures


class _PendingRun(NamedTuple):
    run: Run
    directory: Path
    #: Covers the method, the samples and the code. With a user's own step, no hash recurs.
    experiment_hash: str


#: The runs of one method on one training set, which share the fitted model.
_Batch = list[_PendingRun]


def _make_batches(
    runs: Sequence[Run], output_directory: Path, store: CheckpointStore
) -> list[_Batch]:
    """Return the unfinished runs, in batches."""
    hash_group = cache(lambda split, group: store.hash_entries(split.select_group(group)))
    hash_method = cache(lambda config: store.hash_estimator(config.method.resolve_resources()))
    directories = {run.get_directory(output_directory): run for run in runs}
    batches: dict[tuple[MethodConfig, str], _Batch] = {}
    for directory, run in directories.items():
        groups = [hash_group(run.split, group) for group in GROUPS]
        cells = [(entry.key, dict(entry.columns)) for entry in run.split.entries]
        experiment_hash = hash_object([hash_code(), hash_method(run.config), groups, cells])
        if read_run_manifest(directory).get("experiment") != experiment_hash:
            key = run.config, hash_group(run.split, "train")
            batches.setdefault(key, []).append(_PendingRun(run, directory, experiment_hash))
    if finished_count := len(directories) - sum(map(len, batches.values())):
        logger.info("%d of %d runs are already finished", finished_count, len(directories))
    return list(batches.values())


def _run_batches(runner: "_BatchRunner", batches: list[_Batch]) -> Iterator[str | None]:
    """Yield the failure of each batch, or None. Many small batches run in worker processes."""
    executor = runner.trainer.executor
    thread_count = executor.thread_count
    process_count = 1 if executor.client else min(thread_count, _MAX_PROCESSES)
    is_parallel = process_count > 1 and len(batches) >= _MIN_PARALLEL_TRAININGS
    if not (is_parallel and all(map(_can_run_in_worker, batches))):
        for number, batch in enumerate(batches, start=1):
            logger.info("Training %d of %d: %s", number, len(batches), _format_batch_title(batch))
            yield runner.run_batch(batch)
        return
    for batch in batches:  # Otherwise, several workers would crop the same samples.
        with suppress(ValueError, OSError):  # It is raised again in the batch's worker.
            runner.crop_entries(batch)
    logger.info("Training %d models in %d processes", len(batches), process_count)
    arguments = Path.cwd(), runner.trainer.store.directory, runner.origin
    failures = joblib.Parallel(process_count, "loky", return_as="generator", batch_size=1)(
        joblib.delayed(_run_in_worker)(batch, thread_count // process_count, *arguments)
        for batch in batches
    )
    try:
        with warnings.catch_warnings():
            # joblib replaces a worker whose memory has grown by 300 MB, between two batches.
            warnings.filterwarnings("ignore", "A worker stopped while")
            for number, (batch, failure) in enumerate(zip(batches, failures, strict=True), start=1):
                title = _format_batch_title(batch)
                logger.info("Finished %d of %d: %s", number, len(batches), title)
                yield failure
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process was killed, probably for lack of memory. Resume with -j 1."
        ) from error


def _can_run_in_worker(batch: _Batch) -> bool:
    """Return whether the training set is small, and a worker can use the method and its crops."""
    method, split = batch[0].run.config.method, batch[0].run.split
    frame_count = estimate_frame_count(split.select_group("train"), method.cropper.n_frames)
    # The crops of a user's own cropper are valid in one process only.
    error = get_serialization_error(method.cropper) or _get_pickling_error(method)
    return frame_count <= _MAX_PARALLEL_FRAMES and not error


def _run_in_worker(
    batch: _Batch,
    thread_count: int,
    working_directory: Path,
    checkpoint_directory: Path,
    origin: Mapping[str, Any],
) -> str | None:
    with chdir(working_directory):  # joblib may reuse the worker of an earlier call.
        trainer = Trainer(ParallelExecutor(thread_count), checkpoint_directory)
        return _BatchRunner(trainer, origin).run_batch(batch)


def _format_batch_title(batch: _Batch) -> str:
    run, other_count = batch[0].run, len(batch) - 1
    title = f"{run.method_title}, seed {run.config.method.seed}, on {run.split.title}"
    return title + f" and {other_count} more" * bool(other_count)


@dataclass(frozen=True)
class _BatchRunner:
    trainer: Trainer
    origin: Mapping[str, Any]

    def crop_entries(self, batch: _Batch) -> None:
        """Checkpoint the crops of every group: scoring stores none, and other runs need them."""
        entries = {id(e): e for item in batch for e in item.run.split.entries if not e.augmentation}
        self.trainer.crop(batch[0].run.config.method, list(entries.values()), "all")

    def run_batch(self, batch: _Batch) -> str | None:
        """Train once, and complete each run of ``batch``. Return a sentence if that fails."""
        for item in batch:
            _clear_directory(item.directory)
        try:
            self._complete_runs(batch)
        except Exception as error:  # A user's own step may raise anything.
            for item in batch:
                if not read_run_manifest(item.directory):
                    text = escape_surrogates("".join(traceback.format_exception(error)))
                    write_file(item.directory / ERROR_NAME, text)
            prefix = "" if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: "
            return f"{_format_batch_title(batch)} failed: {prefix}{shorten_text(error)}"
        return None

    def _complete_runs(self, batch: _Batch) -> None:
        runs, trainer = [item.run for item in batch], self.trainer
        method = runs[0].config.method.resolve_resources()
        # Otherwise, dask would log a traceback for each attempt.
        if trainer.executor.client and (error := _get_pickling_error(method)):
            raise ValueError(f"dask cannot serialise the method: {error}. Omit -l.") from error
        self.crop_entries(batch)
        needs_folds = not all(has_enough_samples(run.split.select_group("dev")) for run in runs)
        train = runs[0].split.select_group("train")
        result = trainer.fit(method, train, cross_validate=needs_folds, test_robustness=False)
        models: dict[str, tuple[Path, dict[str, Any]]] = {}
        for item in batch:
            run, directory, experiment_hash = item
            ExperimentManifest(experiment_hash).write(directory)
            self._write_scores(directory, run.split, result)
            title = run.split.training_title or run.split.title
            if title not in models:
                models[title] = directory, self._write_model(directory, title, run.split, result)
            _link_model(models[title][0], directory)
            self._write_manifest(item, method, models[title][1])

    def _write_scores(self, directory: Path, split: DataSplit, result: TrainingResult) -> None:
        manifest = ExperimentManifest.read(directory)
        empty_cells = score_rows.make_empty_cells(split.entries)
        for group in filter(split.select_group, ("dev", "eval")):
            entries = split.select_group(group)
            predictions = self.trainer.score(result.method, entries, f"{group} of {split.title}")
            rows = [
                score_rows.escape_cells(
                    score_rows.make_bob_cells(entry, prediction.score)
                    | {**empty_cells, **entry.columns}
                    | score_rows.make_prediction_cells(prediction)
                )
                for entry, prediction in zip(entries, predictions, strict=True)
            ]
            path = get_score_path(directory, group)
            write_csv(path, [rows[0], *map(dict.values, rows)], "\n")  # Bob ends lines with LF.
            manifest.add_row_count(entries[0].key, len(rows))
        manifest.write(directory)

    def _write_model(
        self, directory: Path, title: str, split: DataSplit, result: TrainingResult
    ) -> dict[str, Any]:
        """Return the manifest's keys on the model. The scores remain valid without one."""
        train, dev = split.select_group("train"), split.select_group("dev")
        try:
            detector = Detector.from_entries(
                result.method,
                train,
                dev,
                trainer=self.trainer,
                data_name=title,
                result=result,
                test_robustness=False,
            )
        except ValueError as error:
            return {"model_threshold": None, "model_error": str(error)}
        if not (reason := get_serialization_error(detector.method_)):
            detector.save(directory / MODEL_NAME)
        return {"model_threshold": detector.threshold_, "model_error": reason}

    def _write_manifest(self, item: _PendingRun, method: Method, model: dict[str, Any]) -> None:
        run, directory, experiment_hash = item
        config, split, eval_path = run.config, run.split, get_score_path(directory, "eval")
        manifest = {
            **self.origin,
            "split": split.title,
            "protocol": split.protocol,
            "name": config.name,
            "method": config.source,
            "settings": config.settings,
            "variant": config.variant,
            "method_files": config.file_hashes,
            **model,
            **make_run_fields(method, split.entries, eval_path, model["model_threshold"]),
            "experiment": experiment_hash,
        }
        write_run_manifest(directory, manifest)


def _clear_directory(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    outputs.claim_directory(directory, uuid.uuid4().hex, ())
    for name in RUN_MANIFEST_NAME, ERROR_NAME:
        (directory / name).unlink(missing_ok=True)


def _link_model(source_directory: Path, directory: Path) -> None:
    source, target = source_directory / MODEL_NAME, directory / MODEL_NAME
    if source.is_file() and source != target:
        try:
            os.link(source, target)
        except OSError:  # Some file systems have no hard links.
            with write_atomically(target) as temporary_path:
                shutil.copyfile(source, temporary_path)


def _get_pickling_error(method: Any) -> Exception | None:
    import cloudpickle

    try:
        cloudpickle.dumps(method)
    except Exception as error:  # An object's __reduce__ may raise anything.
        return error
    return None


def _make_directory_name(title: str) -> str:
    name = re.sub(r"[^\w.+]+", "-", title).strip("-.") or "unnamed"
    return name if len(name.encode()) <= _MAX_NAME_BYTES else f"{name[:40]}-{hash_object(title)}"


def _validate_directories(runs: Sequence[Run]) -> None:
    for titles in [run.split.title for run in runs], [run.method_title for run in runs]:
        by_name = {_make_directory_name(title).casefold(): title for title in titles}
        for title in titles:
            if (other := by_name[_make_directory_name(title).casefold()]) != title:
                raise ValueError(f"'{title}' and '{other}' would share a directory. Rename one.")
