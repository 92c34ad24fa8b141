"""The base class of databases: a list of entries, and the protocols that apply to it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import partial
from itertools import product

from .._utils.sampling import FOLD_COUNT
from ..types import Entry
from . import protocols
from .protocols import ProtocolFunction


class DataSource(ABC):
    """The reader of one database. Its constructor opens no file."""

    name: str
    default_protocol = "official"
    #: False for eye images.
    contains_faces = True

    @abstractmethod
    def read_entries(self) -> list[Entry]:
        """Return all entries, in the groups of the default protocol."""

    def read_enrolment(self, subjects: Collection[str]) -> list[Entry]:
        """Return the dedicated enrolment samples of ``subjects``. Most databases have none."""
        return []

    def get_protocols(self, entries: Sequence[Entry]) -> dict[str, ProtocolFunction]:
        """Return the protocols that apply to ``entries``, by name."""
        by_name: dict[str, ProtocolFunction] = {self.default_protocol: list}
        for labelled_entries, hold_out in (
            (entries, protocols.hold_out_species),
            (protocols.apply_paper_species(entries), _hold_out_paper_species),
        ):
            if len(names := protocols.list_species(labelled_entries)) > 1:
                by_name |= {f"unknown-{name}": partial(hold_out, species=name) for name in names}
        for train_quality, eval_quality in product(protocols.list_qualities(entries), repeat=2):
            by_name[f"quality-{train_quality}-{eval_quality}"] = partial(
                protocols.select_qualities, train_quality=train_quality, eval_quality=eval_quality
            )
        if protocols.count_possible_folds(entries) >= FOLD_COUNT:
            for index in range(FOLD_COUNT):
                by_name[f"fold-{index + 1}"] = partial(protocols.fold, index=index)
        return by_name


def explain_missing_protocol(name: str, available_names: Collection[str]) -> str:
    """Return a clause on what the data lacks for the whole family of ``name``, or ``""``."""
    requirements = {
        "fold": f"{FOLD_COUNT} subjects in each class",
        "unknown": "two attack species",
        "quality": "samples with a quality",
    }
    family = name.partition("-")[0]
    is_missing = not any(other.startswith(family) for other in available_names)
    return f", which needs {requirements[family]}" if is_missing and family in requirements else ""


def _hold_out_paper_species(entries: Sequence[Entry], species: str) -> list[Entry]:
    return protocols.hold_out_species(protocols.apply_paper_species(entries), species)
