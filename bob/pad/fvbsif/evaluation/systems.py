"""Discovery of score files, and their grouping into systems."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..types import GROUPS
from .manifest import BACKUP_DIRECTORY_NAME, CHECKPOINT_DIRECTORY_NAME, get_score_path

#: The group of a file whose name has no group suffix.
DEFAULT_GROUP = "all"
ALL_GROUPS = (*GROUPS, DEFAULT_GROUP)
#: The number of paired comparisons is quadratic in the number of systems.
MAX_SYSTEM_COUNT = 100

_STEM_PATTERN = re.compile(rf"(?:(.*)[-_.])?({'|'.join(GROUPS)})", re.IGNORECASE)
_EXCLUDED_DIRECTORY_NAMES = (BACKUP_DIRECTORY_NAME, CHECKPOINT_DIRECTORY_NAME)
_MAX_SEARCH_DEPTH = 3


@dataclass(frozen=True)
class System:
    """A PAD system or a recogniser under evaluation."""

    name: str
    #: The score file of each group, in the order of ``ALL_GROUPS``.
    files: dict[str, Path]


def find_systems(paths: Sequence[Path], names: Sequence[str] = ()) -> list[System]:
    """Return the systems in score files, output directories and their parent directories.

    Files in one directory whose stems differ only in a final ``-train``, ``-dev`` or ``-eval`` are
    one system. ``names`` replaces the default names.
    """
    files_by_system: dict[Path, dict[str, Path]] = {}
    for root in paths:
        score_paths = list(_iter_score_paths(root, _MAX_SEARCH_DEPTH)) if root.is_dir() else [root]
        if not score_paths:
            raise ValueError(
                f"'{root}' contains no scores-dev.csv or scores-eval.csv. "
                "Pass the output directory of a finished run, or a score file."
            )
        for path in score_paths:
            system_path, group = _parse_score_path(path)
            first_path = files_by_system.setdefault(system_path, {}).setdefault(group, path)
            if not first_path.samefile(path):
                raise ValueError(
                    f"'{path}' and '{first_path}' have the same system and group. Rename one."
                )
    if len(files_by_system) > MAX_SYSTEM_COUNT:
        raise ValueError(
            f"{len(files_by_system)} systems exceed the limit of {MAX_SYSTEM_COUNT}. Pass fewer."
        )
    default_names = _find_unique_suffixes(list(files_by_system))
    if names and not len(names) == len(set(names)) == len(default_names):
        raise ValueError(
            f"Pass one distinct --name for each system, or none: {', '.join(default_names)}."
        )
    return [
        System(name, {group: files[group] for group in ALL_GROUPS if group in files})
        for name, files in zip(names or default_names, files_by_system.values(), strict=True)
    ]


def find_single_system(path: Path) -> System:
    """Return the system in a file or directory, or raise ValueError if there are several."""
    systems = find_systems([path])
    if len(systems) > 1:
        raise ValueError(f"'{path}' contains {len(systems)} systems. Pass the directory of one.")
    return systems[0]


def _iter_score_paths(directory: Path, max_depth: int) -> Iterator[Path]:
    paths = [path for group in GROUPS if (path := get_score_path(directory, group)).is_file()]
    yield from paths
    if max_depth and not paths:
        for child in sorted(directory.iterdir()):
            is_excluded = child.name in _EXCLUDED_DIRECTORY_NAMES or child.name.startswith(".")
            if child.is_dir() and not is_excluded:
                yield from _iter_score_paths(child, max_depth - 1)


def _parse_score_path(path: Path) -> tuple[Path, str]:
    """Return an absolute path that identifies the file's system, and the file's group."""
    match = _STEM_PATTERN.fullmatch(path.stem)
    stem, group = (match[1] or "", match[2].lower()) if match else (path.stem, DEFAULT_GROUP)
    return Path(os.path.abspath(path)).parent / ("" if stem == "scores" else stem), group


def _find_unique_suffixes(paths: list[Path]) -> list[str]:
    """Return the fewest trailing components of each path that distinguish it from the others."""
    suffixes_by_path = [
        ["/".join(path.parts[-length:]) for length in range(1, len(path.parts) + 1)]
        for path in paths
    ]
    counts = Counter(suffix for suffixes in suffixes_by_path for suffix in suffixes)
    return [min(suffixes, key=counts.__getitem__) for suffixes in suffixes_by_path]
