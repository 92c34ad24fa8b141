"""The base class of databases that are read from their directory tree, as distributed."""

import json
import logging
import os
import re
import shlex
import tomllib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

from ..types import Entry
from .media_files import list_media_files
from .protocols import add_warning
from .source import DataSource

logger = logging.getLogger(__name__)

#: The numbers of bona fide and attack files by group; under None if there are no official groups.
GroupCounts = Mapping[str | None, tuple[int, int]]

# The number of levels below a wrong root in which the correct one is searched.
_MAX_ROOT_SEARCH_DEPTH = 3


class Layout(DataSource):
    """A database whose labels are encoded in its paths."""

    #: The ``NAME`` of ``bob.db.NAME.directory``.
    setting_name: str
    #: A case-insensitive regular expression for a sample's path, relative to the root.
    pattern: str
    #: A path of the maximum depth, for messages and to bound the search.
    example_path: str
    #: The file counts of a complete copy of each release.
    release_counts: Sequence[GroupCounts]
    #: The total file counts of complete copies that add files to a release, in unknown groups.
    extended_totals: Sequence[int] = ()

    @abstractmethod
    def make_entry(self, root: Path, match: re.Match[str]) -> Entry:
        """Return the entry of the file whose relative path is ``match[0]``."""

    def read_entries(self) -> list[Entry]:
        root = self.read_root()
        entries = [
            replace(self.make_entry(root, match), allows_box_fallback=True)
            for match in self.match_files(root, self.pattern)
        ]
        if not entries:
            self._raise_wrong_root(root)
        key, copy_count = Counter(entry.key for entry in entries).most_common(1)[0]
        if copy_count > 1:
            raise ValueError(f"'{root}' contains {key} {copy_count} times. Keep one copy.")
        return self._validate_counts(root, entries)

    def match_files(self, root: Path, pattern: str) -> Iterator[re.Match[str]]:
        """Yield a match for each media file whose path relative to ``root`` matches ``pattern``."""
        paths = list_media_files(root, max_depth=len(Path(self.example_path).parts))
        return filter(None, map(re.compile(pattern, re.IGNORECASE).fullmatch, paths))

    def read_root(self) -> Path:
        """Return the database directory that Bob's settings name."""
        value = read_bob_setting(f"bob.db.{self.setting_name}.directory")
        if not value:
            remedy = format_directory_remedy(self.setting_name)
            raise ValueError(f"The directory of {self.name} is not set. {remedy}")
        root = Path(value).expanduser().absolute()
        if not root.is_dir():
            remedy = format_directory_remedy(self.setting_name)
            raise FileNotFoundError(f"There is no directory '{root}'. {remedy}")
        return root

    def _raise_wrong_root(self, root: Path) -> NoReturn:
        # If the pattern matches the end of an absolute path, the prefix is the correct root.
        suffix_pattern = re.compile(f"(?P<root>.*?)/(?:{self.pattern})", re.IGNORECASE)
        max_depth = len(Path(self.example_path).parts) + _MAX_ROOT_SEARCH_DEPTH
        for path in list_media_files(root, max_depth=max_depth):
            if match := suffix_pattern.fullmatch(f"{root.as_posix()}/{path}"):
                correct_root = Path(match["root"])
                direction = "high" if root in correct_root.parents else "low"
                raise ValueError(
                    f"'{root}' is too {direction} in the tree of {self.name}. "
                    + format_directory_remedy(self.setting_name, str(correct_root))
                )
        raise FileNotFoundError(
            f"There are no files of {self.name} under '{root}' (such as {self.example_path}). "
            + format_directory_remedy(self.setting_name)
        )

    def _validate_counts(self, root: Path, entries: list[Entry]) -> list[Entry]:
        """Return ``entries``, with a warning column if their counts differ and that is allowed."""
        actual = Counter((entry.group, entry.is_bonafide) for entry in entries)
        expected = min(
            map(_flatten_counts, self.release_counts),
            key=lambda counts: ((counts - actual) + (actual - counts)).total(),
        )
        if actual == expected or (actual >= expected and actual.total() in self.extended_totals):
            return entries
        differences = "; ".join(
            f"{group or 'all'} {'bona fide' if is_bonafide else 'attack'}: "
            f"expected {expected[group, is_bonafide]}, found {actual[group, is_bonafide]}"
            for group, is_bonafide in expected
            if actual[group, is_bonafide] != expected[group, is_bonafide]
        )
        state = "incomplete" if expected - actual else "enlarged"
        message = (
            f"The copy of {self.name} in '{root}' is {state}: expected {expected.total()} "
            f"files, found {actual.total()} ({differences})."
        )
        setting = f"bob.db.{self.setting_name}.allow_incomplete"
        if read_bob_setting(setting).lower() not in ("true", "yes", "1"):
            raise ValueError(
                f"{message} Restore the copy or, for metrics marked as unofficial, use: "
                + _format_setting_hint(setting, "true")
            )
        logger.warning("%s Its metrics are not those of the official protocol.", message)
        return add_warning(
            entries, f"{state} {self.name} ({actual.total()} of {expected.total()} files)"
        )


def format_directory_remedy(setting_name: str, directory: str = "DIR") -> str:
    """Return the sentence on how to set ``bob.db.SETTING_NAME.directory``."""
    hint = _format_setting_hint(f"bob.db.{setting_name}.directory", directory)
    return f"Set the database directory with: {hint}"


def read_bob_setting(key: str) -> str:
    """Return a value that ``bob config set`` wrote, as text; ``""`` if it is not set."""
    path = _get_settings_path()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    except ValueError as error:
        raise ValueError(f"'{path}' is not valid TOML: {error}") from error
    return str(dict(_flatten_tables(settings)).get(key, ""))


def _get_settings_path() -> Path:
    config_home = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    return (config_home if config_home.is_absolute() else Path.home() / ".config") / "bobrc.toml"


def _format_setting_hint(key: str, value: str) -> str:
    """Return the command that stores a setting or, if Bob is not installed, the line to add."""
    if find_spec("bob.pipelines"):
        return f"bob config set {key} {shlex.quote(value)}"
    line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return f"the line {line} at the top of '{_get_settings_path()}'"


def _flatten_tables(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield dotted keys and their values. Bob accepts nested tables and quoted keys alike."""
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_tables(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _flatten_counts(group_counts: GroupCounts) -> Counter[tuple[str | None, bool]]:
    counts: Counter[tuple[str | None, bool]] = Counter()
    for group, class_counts in group_counts.items():
        counts[group, True], counts[group, False] = class_counts
    return counts
