"""The output directory of a run, which never mixes the results of two experiments."""

import csv
import io
import logging
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

from .._utils.files import PARTIAL_PREFIX, write_atomically
from ..detector import Detector
from ..evaluation.manifest import (
    BACKUP_DIRECTORY_NAME,
    MANIFEST_NAME,
    MODEL_NAME,
    RUN_MANIFEST_NAME,
    ExperimentManifest,
    get_score_path,
)
from ..training.checkpoints import CheckpointStore

logger = logging.getLogger(__name__)


def claim_directory(directory: Path, experiment_hash: str, groups: Collection[str]) -> None:
    """Assign ``directory`` to an experiment. Another experiment's results are backed up.

    The experiment's own score files of ``groups``, which the run rewrites, are deleted, so that an
    interrupted run leaves none that could be taken for its output.
    """
    for path in directory.glob(f"{PARTIAL_PREFIX}*"):
        path.unlink()
    if ExperimentManifest.read(directory).experiment_hash == experiment_hash:
        for group in groups:
            get_score_path(directory, group).unlink(missing_ok=True)
        return
    if results := [*directory.glob("scores-*.csv"), *directory.glob(MODEL_NAME)]:
        manifests = [*directory.glob(MANIFEST_NAME), *directory.glob(RUN_MANIFEST_NAME)]
        backup_directory = move_to_backup(directory, results + manifests)
        logger.info("Moved the results of another experiment to %s", backup_directory)
    ExperimentManifest(experiment_hash).write(directory)


def save_model(directory: Path, detector: Detector) -> None:
    """Write the model file, after backing up one that the user has modified since the last run."""
    path = directory / MODEL_NAME
    with write_atomically(path) as temporary_path:
        detector.save(temporary_path)
        if path.is_file() and path.read_bytes() != temporary_path.read_bytes():
            move_to_backup(directory, [path])


def is_score_file_complete(path: Path, row_count: int) -> bool:
    """Return whether the file exists and has a header and ``row_count`` complete rows."""
    if not path.is_file():
        return False
    text = path.read_bytes().decode(errors="replace")
    return text.endswith("\n") and sum(1 for _ in csv.reader(io.StringIO(text, ""))) > row_count


def delete_checkpoints(checkpoint_directory: Path) -> None:
    """Delete every checkpoint, as crops are images of people. Other files stay."""
    CheckpointStore(checkpoint_directory).prune()
    with suppress(OSError):
        checkpoint_directory.rmdir()


def move_to_backup(directory: Path, paths: Collection[Path]) -> Path:
    """Move ``paths`` into the first unused ``superseded/N``, and return that."""
    candidates = (directory / BACKUP_DIRECTORY_NAME / str(number) for number in count(1))
    backup_directory = next(path for path in candidates if not path.exists())
    backup_directory.mkdir(parents=True)
    for path in paths:
        path.rename(backup_directory / path.name)
    return backup_directory
