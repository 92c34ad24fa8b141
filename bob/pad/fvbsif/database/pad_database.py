"""A data source under a protocol. Only the methods that return Bob's samples import Bob."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ..bob_adapter import command_line
from ..evaluation.data_warnings import UNKNOWN_SUBJECTS_WARNING
from ..evaluation.score_rows import make_empty_cells
from ..script.console import use_console
from ..types import GROUPS, WARNING_COLUMN, Entry, PathLike
from .catalog import SOURCES, find_source
from .duplicates import validate_no_duplicates
from .protocols import cross_database
from .source import DataSource, explain_missing_protocol
from .user_data import get_dataset_name, read_entries
from .user_data.source import UserData

if TYPE_CHECKING:
    from bob.pipelines import DelayedSample

logger = logging.getLogger(__name__)

#: The protocol ``trained-on-A+B`` takes train and dev from the databases A and B.
CROSS_DATABASE_PREFIX = "trained-on-"


class PadDatabase:
    """A database under one protocol, with the interface of bob.pad.base's ``Database``.

    No file is read until entries or samples are requested.

    Parameters
    ----------
    source
        The reader of the database's files.
    protocol
        The protocol's name. If it is None, Bob's command line or a config file may select one.
    default_protocol
        The protocol if none is selected; by default, that of ``source``.
    """

    # Bob's baselines configure their face cropper from these two.
    annotation_type = "eyes-center"
    fixed_positions = None

    def __init__(
        self,
        source: DataSource,
        protocol: str | None = None,
        *,
        default_protocol: str | None = None,
    ) -> None:
        self._source = source
        self._selected_protocol = protocol
        self._default_protocol = default_protocol or source.default_protocol
        self._display_name = ""
        self._entries_by_protocol: dict[str, list[Entry]] = {}
        command_line.set_default_groups()

    @property
    def name(self) -> str:
        """The name of the database, directory or list. It prefixes each entry's key."""
        return self._source.name

    @property
    def title(self) -> str:
        """``NAME:PROTOCOL``, for tables and messages."""
        return f"{self._display_name or self.name}:{self.protocol}"

    @property
    def protocol(self) -> str:
        """The active protocol: set here, on Bob's command line or in a config file."""
        requested = command_line.get_requested_protocols(self)
        if self._selected_protocol is not None:
            requested.add(self._selected_protocol)
        if len(requested) > 1:
            with use_console():
                names = " and ".join(sorted(map(repr, requested)))
                raise ValueError(f"The protocols {names} are both set. Keep one.")
        self._selected_protocol = next(iter(requested), None)
        return next(iter(requested), self._default_protocol)

    @protocol.setter
    def protocol(self, name: str) -> None:
        self._selected_protocol = name

    def protocols(self) -> list[str]:
        """List the protocols.

        Returns
        -------
        list of str
            Their names, except for ``trained-on-DATABASE``.
        """
        return list(self._source.get_protocols(self._all_entries))

    def with_protocol(self, protocol: str) -> "PadDatabase":
        """Select another protocol, without reading the directory again.

        Parameters
        ----------
        protocol
            One of :meth:`protocols`, or ``trained-on-DATABASE``.

        Returns
        -------
        PadDatabase
            A new object; this one keeps its protocol.
        """
        database = PadDatabase(self._source, protocol)
        database._all_entries, database._display_name = self._all_entries, self._display_name
        return database

    def groups(self) -> list[str]:
        """List the protocol's groups.

        Returns
        -------
        list of str
            Those of ``train``, ``dev`` and ``eval`` that are not empty.
        """
        present_groups = {entry.group for entry in self.entries()}
        return [group for group in GROUPS if group in present_groups]

    def entries(self, group: str | None = None) -> list[Entry]:
        """List the protocol's files with their labels.

        Parameters
        ----------
        group
            ``train``, ``dev`` or ``eval``; by default, all groups.

        Returns
        -------
        list of Entry
            Empty if the protocol lacks ``group``.
        """
        if group is not None and group not in GROUPS:
            raise ValueError(f"group must be one of {GROUPS}, got {group!r}.")
        protocol = self.protocol
        if protocol not in self._entries_by_protocol:
            entries = self._apply_protocol(protocol)
            # A published database is used as its authors split it. cross_database validates too.
            if isinstance(self._source, UserData) and not protocol.startswith(
                CROSS_DATABASE_PREFIX
            ):
                validate_no_duplicates(entries)
            self._entries_by_protocol[protocol] = entries
        return [e for e in self._entries_by_protocol[protocol] if group in (None, e.group)]

    def enrolment(self, group: str) -> list[Entry]:
        """List the enrolment samples that the dataset's authors provide.

        Parameters
        ----------
        group
            The group whose subjects are enrolled.

        Returns
        -------
        list of Entry
            Empty for most databases. These entries are in no group of any protocol.
        """
        # Under trained-on-A, the subjects of dev belong to another database.
        known_subjects = {entry.subject for entry in self._all_entries if entry.subject}
        subjects = known_subjects.intersection(entry.subject for entry in self.entries(group))
        return self._prefix_keys(self._source.read_enrolment(subjects)) if subjects else []

    @use_console()
    def get_scored_groups(self) -> tuple[str, ...]:
        """List the groups that Bob's runner scores without ``-g``.

        Returns
        -------
        tuple of str
            ``dev``, ``eval`` or both.
        """
        if scored_groups := tuple(group for group in self.groups() if group != "train"):
            return scored_groups
        raise ValueError(f"{self.title} has nothing to score. Add files to dev or eval.")

    def fit_samples(self) -> "list[DelayedSample]":
        """Make the samples of the train group, for Bob.

        Returns
        -------
        list of bob.pipelines.DelayedSample
        """
        # Bob's baselines decode the samples later, and must show the warnings of that.
        command_line.enter_until_exit(use_console())
        with use_console():
            # This is the runner's first call, before it writes any file.
            command_line.lock_output_directory()
            command_line.validate_protocol()
            samples = self.predict_samples("train")
        if any(sample.subject is None for sample in samples):
            logger.warning("%s %s", self.name, UNKNOWN_SUBJECTS_WARNING)
        return samples

    @use_console()
    def predict_samples(self, group: str = "dev") -> "list[DelayedSample]":
        """Make the samples of one group, for Bob.

        Parameters
        ----------
        group
            One of :meth:`groups`.

        Returns
        -------
        list of bob.pipelines.DelayedSample
        """
        if not self.entries(group):
            raise ValueError(
                f"{self.title} has no {group} group. It has: {', '.join(self.groups())}."
            )
        return self.all_samples(group)

    @use_console()
    def all_samples(self, groups: str | Iterable[str] | None = None) -> "list[DelayedSample]":
        """Make the samples of several groups, for Bob.

        Parameters
        ----------
        groups
            A group or several; by default, all.

        Returns
        -------
        list of bob.pipelines.DelayedSample
            The data of each is a sequence of ``(3, height, width)`` RGB frames.
        """
        from ..bob_adapter.samples import make_sample

        groups = [groups] if isinstance(groups, str) else groups or GROUPS
        empty_cells = make_empty_cells(self.entries())
        return [
            make_sample(entry, empty_cells, contains_faces=self._source.contains_faces)
            for group in groups
            for entry in self.entries(group)
        ]

    def __repr__(self) -> str:
        try:
            warning = self.entries()[0].columns.get(WARNING_COLUMN)
        except (ValueError, OSError):
            warning = None  # repr must also work for a database that cannot be read.
        suffix = f", {WARNING_COLUMN}={warning!r}" if warning else ""
        return f"PadDatabase({self.name!r}, protocol={self.protocol!r}{suffix})"

    @cached_property
    def _all_entries(self) -> list[Entry]:
        return self._prefix_keys(self._source.read_entries())

    def _prefix_keys(self, entries: Iterable[Entry]) -> list[Entry]:
        return [replace(entry, key=f"{self.name}/{entry.key}") for entry in entries]

    def _apply_protocol(self, protocol: str) -> list[Entry]:
        if protocol.startswith(CROSS_DATABASE_PREFIX):
            names = protocol.removeprefix(CROSS_DATABASE_PREFIX).split("+")
            training_tables = [PadDatabase(find_source(name)).entries() for name in names]
            entries = cross_database(training_tables, self._all_entries)
        elif protocol == self._source.default_protocol:
            return self._all_entries
        else:
            protocols = self._source.get_protocols(self._all_entries)
            if protocol not in protocols:
                cause = explain_missing_protocol(protocol, protocols)
                raise ValueError(
                    f"{self.name} has no protocol '{protocol}'{cause}. Choose from: "
                    f"{', '.join(protocols)}, {CROSS_DATABASE_PREFIX}DATABASE[+DATABASE]."
                )
            entries = protocols[protocol](self._all_entries)
        for group in "train", "eval":
            if len({entry.is_bonafide for entry in entries if entry.group == group}) < 2:
                raise ValueError(
                    f"{self.title} leaves {group} without bona fide samples or without attacks. "
                    "Add such files to that group, or choose another protocol."
                )
        return entries


@use_console()
def open_database(spec: PathLike) -> PadDatabase:
    """Open a database, a labelled directory or a CSV list.

    Parameters
    ----------
    spec
        A database's name or a path, optionally followed by ``:PROTOCOL``. A name takes precedence
        over a directory of that name; write ``./nuaa`` for the directory.

    Returns
    -------
    PadDatabase
        It reads no file until its entries are requested.
    """
    text = os.fspath(spec)
    name, colon, protocol = text.rpartition(":")
    if not colon or os.path.exists(text):
        return PadDatabase(find_source(text))
    return PadDatabase(find_source(name), protocol)


def open_databases(specs: Sequence[str]) -> list[PadDatabase]:
    """Open each spec. Distinct paths with the same name are titled by the path as given."""
    databases = list(map(open_database, specs))
    locations = [
        spec.removesuffix(f":{database.protocol}")
        for spec, database in zip(specs, databases, strict=True)
    ]
    distinct_sources = {
        (database.name, path.resolve() if (path := Path(location).expanduser()).exists() else None)
        for database, location in zip(databases, locations, strict=True)
    }
    name_counts = Counter(name for name, _ in distinct_sources)
    for database, location in zip(databases, locations, strict=True):
        database._display_name = location if name_counts[database.name] > 1 else ""
    return databases


def read_dataset(spec: str, *, allow_duplicates: bool = False) -> tuple[str, list[Entry]]:
    """Return the title and the entries of a command's DATA argument.

    Unlike :func:`open_database`, this assigns no groups to a user's files unless ``spec`` has a
    protocol. Without one, ``allow_duplicates`` accepts copies of train files in dev and eval.
    """
    path = Path(spec).expanduser()
    if spec and spec not in SOURCES and path.exists():
        entries = read_entries(path)
        if not allow_duplicates:
            validate_no_duplicates(entries)
        return get_dataset_name(path), entries
    database = open_database(spec)
    entries = database.entries()
    warning = entries[0].columns.get(WARNING_COLUMN)
    return database.title + (f" ({warning})" if warning else ""), entries
