"""The names of a run's files, and those that identify it: ``experiment.json`` and ``run.json``."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._utils.archive import hash_object
from .._utils.files import write_file
from .score_rows import normalize_key

MODEL_NAME = "model.fvbsif"
CHECKPOINT_DIRECTORY_NAME = "checkpoints"
BACKUP_DIRECTORY_NAME = "superseded"
MANIFEST_NAME = "experiment.json"
#: Written last, with a hash of the score files, so it also marks a run as finished.
RUN_MANIFEST_NAME = "run.json"
RUN_MANIFEST_VERSION = 3
#: The ``plan`` in the manifest of a run under ``bob pad run-pipeline``.
BOB_PLAN = "run-pipeline"


def get_score_path(directory: Path, group: str) -> Path:
    """Return the path at which Bob writes the scores of ``group``."""
    return directory / f"scores-{group}.csv"


@dataclass
class ExperimentManifest:
    """The content of ``experiment.json``."""

    #: A hash of the settings, the samples and the code.
    experiment_hash: str = ""
    #: The row counts of complete score files, by their first ``test_label``. Bob writes score
    #: files in place, so a kill or a full disk leaves a truncated file that still parses.
    row_counts: dict[str, list[int]] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the manifest of ``directory``, or an empty one if it is missing or foreign."""
        try:
            content = json.loads((directory / MANIFEST_NAME).read_bytes())
            rows = content.get("rows", {})  # Format 1 has none.
            return cls(content["experiment"], {key: list(map(int, rows[key])) for key in rows})
        except (FileNotFoundError, ValueError, LookupError, AttributeError, TypeError):
            return cls()

    def write(self, directory: Path) -> None:
        """Write the manifest atomically."""
        content = {"format_version": 2, "experiment": self.experiment_hash, "rows": self.row_counts}
        write_file(directory / MANIFEST_NAME, json.dumps(content) + "\n")

    def add_row_count(self, first_key: str, row_count: int) -> None:
        """Record the size of a complete score file."""
        key = normalize_key(first_key)
        self.row_counts[key] = sorted({row_count, *self.row_counts.get(key, ())})


def read_run_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest of a finished run whose score files are unmodified; otherwise ``{}``.

    Format 2 has only ``experiment``, ``protocol``, ``threshold`` and ``scores``.
    """
    try:
        manifest = json.loads((directory / RUN_MANIFEST_NAME).read_bytes())
        return manifest if manifest["scores"] == _hash_score_files(directory) else {}
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}


def write_run_manifest(directory: Path, content: dict[str, Any]) -> None:
    """Write the manifest of a run whose score files are complete."""
    manifest = {"format_version": RUN_MANIFEST_VERSION, **content}
    manifest["scores"] = _hash_score_files(directory)
    write_file(directory / RUN_MANIFEST_NAME, json.dumps(manifest, indent=1, default=repr) + "\n")


def _hash_score_files(directory: Path) -> str:
    paths = (get_score_path(directory, group) for group in ("dev", "eval"))
    return hash_object([np.fromfile(path, np.uint8) if path.is_file() else None for path in paths])


def validate_row_count(path: Path, first_label: str, row_count: int) -> None:
    """Raise ValueError if the score file at ``path`` has fewer rows than its manifest records."""
    if path.match("scores-*.csv"):
        expected = ExperimentManifest.read(path.parent).row_counts.get(first_label, [row_count])
        if row_count not in expected and row_count < max(expected, default=0):
            raise ValueError(
                f"'{path}' is truncated: it has {row_count:,} of {max(expected):,} rows. Run the "
                "experiment again. If you removed rows, move the file to another directory."
            )
