"""The cells of a score file, shared by Bob's runner and the commands."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from .._utils.files import escape_formula, escape_surrogates
from ..types import Entry, Prediction


def make_bob_cells(entry: Entry, score: float) -> dict[str, Any]:
    """Return the leading columns, which Bob defines."""
    return {
        "claimed_id": entry.subject or "",
        "test_label": entry.key,
        "is_bonafide": entry.is_bonafide if entry.labelled else "",
        "attack_type": entry.attack_type or "",
        "score": score,
    }


def make_prediction_cells(prediction: Prediction) -> dict[str, Any]:
    """Return the columns that describe a prediction, other than its score."""
    return {
        "status": prediction.status,
        "faces": prediction.n_faces,
        "box": " ".join(str(round(value)) for value in prediction.box or ()),
        "frames": len(prediction.frame_scores),
        "note": prediction.note,
    }


def make_empty_cells(entries: Iterable[Entry]) -> dict[str, str]:
    """Return an empty cell for each additional column of any of ``entries``."""
    return {name: "" for entry in entries for name in entry.columns}


def escape_cells(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``cells`` with all text encodable as UTF-8 and inert in a spreadsheet."""
    return {
        name: escape_formula(escape_surrogates(value)) if isinstance(value, str) else value
        for name, value in cells.items()
    }


def normalize_key(key: str) -> str:
    """Return an entry's key as it is read back from the ``test_label`` of a score file."""
    return unicodedata.normalize("NFC", escape_surrogates(key)).strip()
