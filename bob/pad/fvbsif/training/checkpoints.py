"""Results on disk, each keyed by a hash of all its inputs, so that none is ever stale."""

import hashlib
import os
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from .._utils.archive import hash_object, read_archive, write_archive
from .._utils.files import PARTIAL_PREFIX
from .._utils.samples import deserialize_sample, serialize_sample
from ..io.errors import ReadError
from ..io.image import convert_to_array
from ..serialization import SerializationError, get_serialization_error, serialize_estimator
from ..types import Entry, SampleMetadata

_LIBRARIES = (
    *("bob.pad.fvbsif", "numba", "numpy", "onnxruntime", "scikit-learn", "scipy"),
    *("av", "pillow"),
)
_STAGE_DIRECTORY_PATTERN = re.compile(r"(crops|model|scores)-[0-9a-f]{24}")
# These can result from an I/O error or from a lack of memory, so the next run tries again.
_RETRIED_STATUSES = ("missing", "undecodable", "too-large")


class Stage:
    """The checkpoints of one stage under one configuration, one file per key."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        #: The rejections that are remembered for this run only.
        self.transient_results: dict[str, SampleMetadata] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.transient_results or self._get_path(key).is_file()

    def read(self, key: str) -> Any:
        """Return a checkpoint's content, or None if it is missing or corrupt."""
        try:
            return read_archive(self._get_path(key))
        except (FileNotFoundError, ValueError):
            return None

    def write(self, key: str, content: Any) -> None:
        write_archive(self._get_path(key), content)

    def read_sample(self, key: str) -> Any:
        """Return the record that :meth:`write_sample` stored, or None."""
        if key in self.transient_results:
            return self.transient_results[key]
        content = self.read(key)
        return content and deserialize_sample(content)

    def write_sample(self, key: str, sample: SampleMetadata) -> None:
        if sample.status in _RETRIED_STATUSES:
            self.transient_results[key] = sample
        else:
            self.write(key, serialize_sample(sample))

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}.npz"


class KeyedEntry(NamedTuple):
    """An entry with an absolute path and loaded boxes, and the hash of its pixels and boxes."""

    key: str
    entry: Entry


class CheckpointStore:
    """The checkpoints in ``directory``, or in a temporary one that lives as long as the store.

    A user's own code may read any module or file, which no hash can cover. Its results are
    therefore keyed by a random run ID, and are computed again on each run.
    """

    def __init__(self, directory: Path | None = None) -> None:
        if directory is None:
            directory = Path(tempfile.mkdtemp(prefix="fvbsif-"))
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self._run_id = uuid.uuid4().hex
        self._stages: dict[Path, Stage] = {}
        # By id(). The entry is referenced too, so that its id cannot be reused.
        self._keyed_entries: dict[int, tuple[Entry, KeyedEntry]] = {}

    def open_stage(self, name: str, estimator: Any, *settings: Any) -> Stage:
        """Return the checkpoints of the stage ``name``, for this estimator and these settings."""
        digest = hash_object([hash_code(), self.hash_estimator(estimator), settings])
        directory = self.directory / f"{name}-{digest}"
        if directory not in self._stages:
            self._stages[directory] = Stage(directory)
            if get_serialization_error(estimator):  # No later run can use these.
                weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        return self._stages[directory]

    def resolve_entry(self, entry: Entry) -> KeyedEntry:
        """Return ``entry`` with its key, as it was when this store first received it."""
        if id(entry) not in self._keyed_entries:
            source = entry.path.absolute() if entry.is_file else entry.source
            try:
                resolved = replace(entry, source=source, boxes=entry.read_boxes())
            except ReadError as error:
                resolved = replace(entry, source=source, boxes=None, load_error=str(error))
            self._keyed_entries[id(entry)] = entry, KeyedEntry(self._hash_entry(resolved), resolved)
        return self._keyed_entries[id(entry)][1]

    def hash_entries(self, entries: Sequence[Entry]) -> str:
        """Return a hash of all that training reads of ``entries``: pixels, boxes and labels."""
        return hash_object([(self.resolve_entry(e).key, e.attack_type, e.subject) for e in entries])

    def hash_estimator(self, estimator: Any) -> str:
        """Return a hash of an estimator's parameters and fitted attributes."""
        try:
            return hash_object(serialize_estimator(estimator))
        except SerializationError:
            return hash_object([self._run_id, hash_pickled_state(estimator)])

    def prune(self) -> None:
        """Delete the stages that this store has not opened, and partial files of killed runs."""
        for path in self._list_stage_directories():
            if path not in self._stages:
                shutil.rmtree(path)
        for path in self.directory.glob(f"*/{PARTIAL_PREFIX}*"):
            path.unlink()

    def delete_crops(self) -> None:
        """Delete the crops, which are images of people. Models and scores stay checkpointed."""
        for path in self._list_stage_directories():
            if path.name.startswith("crops-"):
                shutil.rmtree(path)

    def _list_stage_directories(self) -> list[Path]:
        return [p for p in self.directory.glob("*") if _STAGE_DIRECTORY_PATTERN.fullmatch(p.name)]

    def _hash_entry(self, entry: Entry) -> str:
        content: Any
        if entry.load_error is not None:
            content = ["error", entry.load_error]
        elif entry.is_file:
            content = [entry.source, get_file_signature(entry.path)]
        elif isinstance(entry.source, bytes):
            content = ["bytes", np.frombuffer(entry.source, np.uint8)]
        else:
            content = convert_to_array(entry.source)
        boxes = sorted(entry.boxes.items()) if isinstance(entry.boxes, Mapping) else entry.boxes
        functions = [
            function and getattr(function, "cache_key", [self._run_id, id(function)])
            for function in (entry.transform, entry.augmentation)
        ]
        return hash_object(
            [content, entry.first_frames, boxes, entry.allows_box_fallback, functions]
        )


def get_file_signature(path: Path) -> list[int] | None:
    """Return metadata that changes with a file's content, or None if there is no such file."""
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return None
    # ctime detects a replacement that preserves the size and mtime.
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def hash_pickled_state(value: Any) -> str:
    """Return a hash of an object's state, or a random value if it cannot be pickled."""
    import cloudpickle

    try:
        return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
    except Exception:  # An object's __reduce__ may raise anything.
        return uuid.uuid4().hex


def get_library_versions() -> dict[str, str]:
    """Return the versions of the libraries that can affect a score."""
    return {name: version(name) for name in _LIBRARIES} | {"opencv": cv2.__version__}


@cache
def hash_code() -> str:
    """Return a hash of the library versions and the source, as commits can share a version."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hash_object([get_library_versions(), [np.fromfile(path, np.uint8) for path in paths]])
