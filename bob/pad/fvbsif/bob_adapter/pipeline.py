"""A method as the ``pipeline`` of Bob's runner.

Bob's wrappers key their checkpoints by sample name alone, train in a single task, and crash on a
sample without a face. The pipeline therefore removes them and runs its steps through ``Trainer``,
on the runner's dask client and in the runner's output directory. Bob is imported only from
``fit`` on, so that a config also serves as a method file where Bob is not installed.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._utils.archive import hash_object
from .._utils.files import lock_directory
from .._utils.samples import format_status_counts
from ..block import Block
from ..database.pad_database import PadDatabase
from ..detector import Detector
from ..evaluation.data_warnings import DataWarnings
from ..evaluation.manifest import BOB_PLAN, ExperimentManifest, get_score_path, write_run_manifest
from ..evaluation.score_rows import escape_cells, make_prediction_cells
from ..io.bob_samples import convert_bob_samples
from ..method import Method
from ..presets import make_method
from ..script.console import use_console
from ..training.checkpoints import hash_code
from ..training.trainer import Trainer, validate_entries_exist
from ..types import GROUPS, WARNING_COLUMN, Entry, Prediction
from . import command_line
from .output_directory import claim_directory, is_score_file_complete, save_model
from .run_description import make_run_fields
from .settings import NamedSteps, RunSettings, unwrap_steps

if TYPE_CHECKING:
    from bob.pipelines import Sample

logger = logging.getLogger(__name__)


@use_console()
def make_pipeline(method: str | Method = "fvbsif", **options: Any) -> "PadPipeline":
    """Make the ``pipeline`` of a config for ``bob pad run-pipeline``.

    Parameters
    ----------
    method
        The name of a method, or a :class:`Method`.
    **options
        Fields of :class:`Options`.

    Returns
    -------
    sklearn.pipeline.Pipeline
        Its steps are the method's cropper, blocks and classifier, and it takes Bob's samples.
        After ``fit``, its ``detector_`` is the trained :class:`Detector`.
    """
    base_method = make_method(method, **options)
    copy = clone(base_method)
    blocks = [(block.name, block) for block in copy.blocks]
    steps = [("cropper", copy.cropper), *blocks, ("classifier", copy.classifier)]
    return PadPipeline(steps, base_method)


class PadPipeline(Pipeline):
    """A method's cropper, blocks and classifier, which train on and score Bob's samples.

    Parameters
    ----------
    steps
        The cropper, each :class:`Block` and the classifier, with their names. They stay unfitted.
    method
        The method that supplies all other settings.

    Attributes
    ----------
    detector_ : Detector
        The trained model.
    """

    def __init__(self, steps: NamedSteps, method: Method) -> None:
        super().__init__(steps)
        self.method = method

    @use_console()
    def fit(self, X: Sequence[Any], y: None = None) -> Self:
        """Train a detector, and write it to the run's output directory if there is one.

        Parameters
        ----------
        X
            Bob samples with ``attack_type`` or ``is_bonafide``.
        y
            Ignored.

        Returns
        -------
        self
        """
        self._settings = settings = RunSettings.read(self.steps)
        # Otherwise the next run would find this run's wrappers, and so its output directory.
        self.steps: NamedSteps = unwrap_steps(self.steps)
        command_line.validate_protocol()
        if settings.decision_function != "decision_function":
            raise ValueError(
                f"{self.method.name} has no {settings.decision_function}, only decision_function. "
                "Omit -f."
            )
        # Bob scores these groups in order, without passing their names.
        self._pending_groups = list(settings.groups)
        self._predictions_by_group: dict[str, list[Prediction]] = {}
        context = command_line.get_runner_context()
        # Before the training, during which a config file may be edited.
        self._command = command_line.make_command_fields(context) if context else {}
        with self._lock_output_directory():
            self._train_detector(X)
            self._model_error = self._try_save_model()
        if context and settings.output_directory:
            context.call_on_close(partial(self._finish, settings.output_directory))
        return self

    @use_console()
    def decision_function(self, X: Sequence[Any]) -> "list[Sample]":
        """Score samples.

        Parameters
        ----------
        X
            Bob samples.

        Returns
        -------
        list of bob.pipelines.Sample
            The data of each is its score. Its attributes are those of the input sample, and
            ``status``, ``faces``, ``box``, ``frames`` and ``note``.
        """
        check_is_fitted(self)
        group = self._pending_groups.pop(0) if self._pending_groups else "samples"
        with self._lock_output_directory():
            predictions = self._trainer.score(self.detector_.method_, convert_bob_samples(X), group)
            if self._settings.output_directory and len(X):
                self._record_row_count(self._settings.output_directory, X)
        self._predictions_by_group[group] = predictions
        warning_cells = (str(getattr(sample, WARNING_COLUMN, None) or "") for sample in X)
        self._data_warnings = DataWarnings.from_cells(warning_cells)
        return [_make_score_sample(*pair) for pair in zip(X, predictions, strict=True)]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "detector_")

    @contextmanager
    def _lock_output_directory(self) -> Iterator[None]:
        """Lock until the command exits or, without a command, for the duration of the block."""
        with ExitStack() as stack:
            if self._settings.groups:
                command_line.lock_output_directory()
            elif self._settings.output_directory:
                stack.enter_context(lock_directory(self._settings.output_directory))
            yield

    def _train_detector(self, train_samples: Sequence[Any]) -> None:
        settings = self._settings
        self._trainer = Trainer(settings.executor, settings.checkpoint_directory)
        self._method = method = self._build_method()
        samples_by_group = {**settings.load_test_samples(), "train": train_samples}
        entries = {group: convert_bob_samples(X) for group, X in samples_by_group.items()}
        for group in ("train", *settings.groups):
            validate_entries_exist(entries[group], group, settings.missing_files_remedy)
        if settings.output_directory:
            self._claim_directory(settings.output_directory, method, entries)
        self._entries = [replace(e, group=g) for g in GROUPS for e in entries.get(g, ())]
        self.detector_ = Detector.from_entries(
            method,
            entries["train"],
            entries.get("dev", ()),
            trainer=self._trainer,
            data_name=settings.data_name,
            test_robustness=False,  # No score file has those rates, and they can double the time.
        )
        self._trainer.store.prune()

    def _build_method(self) -> Method:
        """Return the method of ``steps``, which a config may have modified or replaced."""
        (_, cropper), *named_blocks, (_, classifier) = self.steps
        for name, step in named_blocks:
            if not isinstance(step, Block):
                raise ValueError(
                    f"The step {name!r} is not a Block. Pass a Method to make_pipeline instead."
                )
        blocks = [block for _, block in named_blocks]
        method = replace(self.method, cropper=cropper, blocks=blocks, classifier=classifier)
        method = method.resolve_resources()
        hash_estimator = self._trainer.store.hash_estimator
        if hash_estimator(method) != hash_estimator(self.method.resolve_resources()):
            method.set_params(options=None)  # They no longer describe the steps.
        return method

    def _claim_directory(
        self, directory: Path, method: Method, entries_by_group: Mapping[str, Sequence[Entry]]
    ) -> None:
        store = self._trainer.store
        data_hashes = {group: store.hash_entries(rows) for group, rows in entries_by_group.items()}
        self._experiment_hash = hash_object(
            [hash_code(), store.hash_estimator(method), data_hashes]
        )
        claim_directory(directory, self._experiment_hash, self._settings.groups)

    def _try_save_model(self) -> str | None:
        """Return why the model cannot be stored, as with a user's own step, or else None."""
        try:
            if self._settings.output_directory:
                save_model(self._settings.output_directory, self.detector_)
        except ValueError as error:
            logger.warning("There is no model file. %s", error)
            return str(error)
        return None

    def _record_row_count(self, directory: Path, samples: Sequence[Any]) -> None:
        manifest = ExperimentManifest.read(directory)
        if manifest.experiment_hash != self._experiment_hash:
            raise OSError(f"Another run has taken over the directory '{directory}'.")
        manifest.add_row_count(str(getattr(samples[0], "key", "")), len(samples))
        manifest.write(directory)

    def _write_manifest(self, directory: Path) -> None:
        # An earlier command may have scored another group of the same experiment.
        groups = [group for group in GROUPS if get_score_path(directory, group).is_file()]
        score_path, database = get_score_path(directory, groups[-1]), self._settings.database
        manifest = {"plan": BOB_PLAN, **self._command, "groups": groups, "fraction": 1.0}
        if isinstance(database, PadDatabase):  # Bob's databases name their protocols differently.
            manifest |= {"split": database.title, "protocol": database.protocol}
        manifest |= {"model_error": self._model_error, "experiment": self._experiment_hash}
        try:
            run = make_run_fields(
                self._method, self._entries, score_path, self.detector_.threshold_
            )
        except ValueError as error:  # Bob accepts score files that `report` refuses.
            logger.warning("There is no manifest. %s", error)
        else:
            write_run_manifest(directory, manifest | run)

    @use_console()
    def _finish(self, directory: Path) -> None:
        """Delete truncated score files, or else finish the run. It runs on every exit."""
        complete_groups = set()
        for group, predictions in self._predictions_by_group.items():
            path = get_score_path(directory, group)
            if is_score_file_complete(path, len(predictions)):
                complete_groups.add(group)
            elif path.is_file():
                path.unlink()
        if complete_groups != set(self._settings.groups):
            return
        self._trainer.store.delete_crops()
        self._write_manifest(directory)
        logger.info("train: %s", self.detector_.provenance_["rejected"])
        for group, predictions in self._predictions_by_group.items():
            logger.info("%s: %s", group, format_status_counts(predictions))
        for note in self._data_warnings.format_notes():
            logger.info(note)
        logger.info("Scores%s are in %s", "" if self._model_error else " and model", directory)


def _make_score_sample(sample: Any, prediction: Prediction) -> "Sample":
    """Bob writes each public attribute as a column. Data and annotations are not loaded."""
    from bob.pipelines import Sample

    names = [n for n in vars(sample) if not n.startswith("_") and n not in ("data", "annotations")]
    cells = {name: getattr(sample, name) for name in names} | make_prediction_cells(prediction)
    return Sample(prediction.score, **escape_cells(cells))
