"""The one schema in which scores are held: a DataFrame with one row per photo or video.

=============== ===== ===========================================================================
Column          Type  Content
=============== ===== ===========================================================================
``key``         str   The ``test_label``, or the ``video_key`` of pooled frames
``subject``     str   Empty if unknown
``is_bonafide`` bool
``species``     str   Empty for bona fide; ``attack`` if the attack type is unknown
``score``       float Higher is more bona fide; minus infinity if the sample is unscored
``status``      str   ``ok`` if the sample is scored; otherwise the reason, by default ``no-score``
=============== ===== ===========================================================================

A table of verification attempts has one row per comparison, in which these columns describe the
probe, and two more: ``reference_subject`` (str) and ``recogniser_score`` (float, like ``score``).
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..types import DEFAULT_SPECIES, STATUS_OK, Entry
from .metrics import ErrorCurve, compute_error_curve, is_scored, pool_species, split_by_class


def make_score_table(entries: Sequence[Entry], scores: Iterable[float]) -> pd.DataFrame:
    """Return the score table of ``entries``, in their order."""
    table = pd.DataFrame(
        {
            "key": [entry.key for entry in entries],
            "subject": [entry.subject or "" for entry in entries],
            "is_bonafide": np.array([entry.is_bonafide for entry in entries], bool),
            "species": [entry.attack_type or "" for entry in entries],
            "score": np.fromiter(scores, float),
            "status": "",
        }
    )
    return normalize_score_table(table)


def normalize_score_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return ``table`` with ``species``, ``score`` and ``status`` made to follow the schema."""
    scored_mask = is_scored(table.score)
    return table.assign(
        species=table.species.replace("", DEFAULT_SPECIES).mask(table.is_bonafide, ""),
        score=table.score.where(scored_mask, -np.inf),
        status=table.status.replace(["", STATUS_OK], "no-score").mask(scored_mask, STATUS_OK),
    )


def split_score_table(table: pd.DataFrame) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the arguments ``attack`` (by species) and ``bonafide`` of the metrics."""
    return split_by_class(table.score, table.species.tolist())


def compute_pooled_curves(
    name: str, tables: Sequence[pd.DataFrame], by_species: bool = False
) -> dict[str, ErrorCurve]:
    """Return the curve of the concatenated ``tables``, or one per species, by legend label.

    The curve of a species has the bona fide scores of those tables that contain the species.
    """
    attacks: dict[str, list[np.ndarray]] = {}
    bonafides: dict[str, list[np.ndarray]] = {}
    for attack, bonafide in map(split_score_table, tables):
        by_label = {f"{species}: {name}": scores for species, scores in attack.items()}
        for label, scores in (by_label if by_species else {name: pool_species(attack)}).items():
            attacks.setdefault(label, []).append(scores)
            bonafides.setdefault(label, []).append(bonafide)
    return {
        label: compute_error_curve(np.concatenate(attacks[label]), np.concatenate(bonafides[label]))
        for label in attacks
    }
