"""The keys of ``run.json`` that are the same under Bob's runner and this package's."""

import platform
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.archive import hash_object
from ..evaluation.score_files import read_score_file
from ..evaluation.thresholds import resolve_threshold
from ..method import Method
from ..networks.runtime import Network
from ..training.checkpoints import get_library_versions, hash_code
from ..types import Entry


def make_run_fields(
    method: Method, entries: Iterable[Entry], score_path: Path, model_threshold: float | None
) -> dict[str, Any]:
    """Return the manifest keys of a finished run, with the threshold for ``score_path``."""
    file = read_score_file(score_path)
    threshold, source = resolve_threshold(file, model_threshold=model_threshold)
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": method.seed,
        "threshold": None if source == "none" else threshold,
        "threshold_from": source,
        "model_threshold": model_threshold,
        # Unlike the checkpoints' hashes, this one is equal for a copy of the data.
        "samples": hash_object([(e.key, e.group, e.attack_type, e.subject) for e in entries]),
        "code": hash_code(),
        "versions": {"python": platform.python_version(), **get_library_versions()},
        "parameters": flatten_parameters(method),
    }


def flatten_parameters(value: Any, path: str = "") -> dict[str, Any]:
    """Return the class of each step and all its parameters as JSON values, by dotted path.

    An array or a network is represented by its hash, and any other object by its name.
    """
    children: dict[str, Any] = {}
    if hasattr(value, "get_params") and not isinstance(value, type):
        children = {"class": type(value).__name__, **value.get_params(deep=False)}
        if isinstance(value, Method):
            del children["options"], children["name"]
    elif isinstance(value, list | tuple | Mapping):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        children = {str(key): item for key, item in items}
    elif isinstance(value, Network | np.ndarray):
        array = np.frombuffer(value.graph, np.uint8) if isinstance(value, Network) else value
        return {path: hash_object(array)}
    elif value is None or isinstance(value, str | Real | np.bool_):
        return {path: value.item() if isinstance(value, np.generic) else value}
    else:  # A repr may contain an address, or a path on the user's machine.
        return {path: getattr(value, "__qualname__", type(value).__name__)}
    return {
        key: item
        for name, child in children.items()
        for key, item in flatten_parameters(child, f"{path}.{name}".lstrip(".")).items()
    }
