"""Parsing of score files, as Bob writes them or as a spreadsheet saves them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..io.table import read_table
from ..types import WARNING_COLUMN
from .data_warnings import DataWarnings
from .manifest import validate_row_count
from .metrics import is_scored
from .scores import normalize_score_table, split_score_table

#: More distinct values indicate that ``attack_type`` contains something other than species.
MAX_SPECIES_COUNT = 200
#: About ten million rows.
MAX_SCORE_FILE_BYTES = 2 << 30

_BOOLEANS = {
    **dict.fromkeys(["true", "1", "1.0", "yes"], True),
    **dict.fromkeys(["false", "0", "0.0", "no"], False),
}
_MISSING_SCORE_TEXTS = {"", "none", "na", "n/a", "#n/a", "null"}
_FORMULA_ESCAPE = re.compile(r"^'(?=[=+\-@\t\r])")


@dataclass(frozen=True, eq=False)
class ScoreFile:
    """A parsed score file."""

    path: Path
    #: In the schema of ``evaluation.scores``.
    samples: pd.DataFrame
    warnings: DataWarnings
    #: Sentences on rows that were dropped, pooled or repeated.
    notes: tuple[str, ...] = ()

    @cached_property
    def class_scores(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The attack scores by species, and the bona fide scores."""
        return split_score_table(self.samples)


def read_score_file(path: Path) -> ScoreFile:
    """Read the labelled rows of a PAD score file, averaging those that share a ``video_key``.

    The samples are indexed and sorted by a hash of key and class, so two files with equal indices
    have the same samples in the same order.
    """
    rows = read_score_columns(
        path,
        required=["test_label", "is_bonafide"],
        optional=["claimed_id", "attack_type", "status", "video_key", WARNING_COLUMN],
    )
    validate_row_count(path, rows.test_label.iloc[0], len(rows))
    notes = []
    if unlabelled_count := (rows.is_bonafide == "").sum():
        if unlabelled_count == len(rows):
            raise ValueError(
                f"is_bonafide is empty in every row of '{path}', so no error rate is defined. "
                "Score a labelled directory or list."
            )
        notes.append(f"Rows dropped because is_bonafide is empty: {unlabelled_count}.")
        rows = rows[rows.is_bonafide != ""]
    has_video_key = rows.video_key != ""
    samples = normalize_score_table(
        pd.DataFrame(
            {
                "key": rows.video_key.where(has_video_key, rows.test_label),
                "subject": rows.claimed_id,
                "is_bonafide": _parse_booleans(rows.is_bonafide, path),
                "species": rows.attack_type,
                "score": rows.score,
                "status": rows.status,
            }
        )
    )
    if duplicate_count := samples.key.duplicated().sum():
        if has_video_key.any():
            samples = _pool_frames(samples, path)
            notes.append(f"{len(rows)} frames were averaged into {len(samples)} videos.")
        else:
            notes.append(f"Rows that repeat a test_label and count again: {duplicate_count}.")
    if (species_count := samples.species[~samples.is_bonafide].nunique()) > MAX_SPECIES_COUNT:
        raise ValueError(
            f"'{path}' has {species_count} distinct values in attack_type, over the limit of "
            f"{MAX_SPECIES_COUNT}. That column must contain the species, such as 'print'."
        )
    samples.index = pd.util.hash_pandas_object(
        samples[["key", "is_bonafide"]], index=False, categorize=False
    )
    warnings = DataWarnings.from_cells(rows[WARNING_COLUMN].unique())
    return ScoreFile(path, samples.sort_index(kind="stable"), warnings, tuple(notes))


def read_score_columns(
    path: Path, required: Sequence[str], optional: Sequence[str]
) -> pd.DataFrame:
    """Return ``score`` as floats (NaN if missing) and the named columns as text, by line number.

    An optional column that the file lacks is empty.
    """
    mandatory = [*required, "score"]
    table = read_table(
        path,
        lambda cells: set(mandatory) <= set(map(normalize_column_name, cells)),
        f"the columns {', '.join(mandatory)}. `fvbsif report` reads PAD score files; "
        "`fvbsif gate` takes a recogniser's first and a PAD system's second.",
        MAX_SCORE_FILE_BYTES,
    )
    table.columns = table.columns.map(normalize_column_name)
    for name in (*mandatory, *optional):
        if (table.columns == name).sum() > 1:
            raise ValueError(f"'{path}' has two columns for '{name}'. Remove or rename one.")
    table = table[(table[mandatory].to_numpy() != "").any(axis=1)]
    if table.empty:
        raise ValueError(f"'{path}' has a header but no scores. Check that its run finished.")
    columns = {
        name: _normalize_text(table[name]) if name in table else ""
        for name in (*required, *optional)
    }
    return pd.DataFrame({**columns, "score": _parse_scores(table.score, path)})


def normalize_column_name(cell: str) -> str:
    """Return the column name for a header cell, such as ``test_label`` for ``Test Label``."""
    return cell.strip().lower().replace(" ", "_")


def _normalize_text(cells: pd.Series) -> pd.Series:
    """Give a sample one name in all files: macOS decomposes accents, and we escape formulas."""
    all_text = "".join(cells.to_numpy())
    if all_text.isascii() and "'" not in all_text:
        return cells
    return cells.str.normalize("NFC").str.replace(_FORMULA_ESCAPE, "", regex=True)


def _parse_booleans(cells: pd.Series, path: Path) -> pd.Series:
    values = cells.map({text: _BOOLEANS.get(text.lower()) for text in cells.unique()})
    _validate_cells(cells, values.isna(), path, "is not a boolean. Write True or False.")
    return values.astype(bool)


def _parse_scores(cells: pd.Series, path: Path) -> pd.Series:
    # In a file with decimal points a comma is a thousands separator, which is rejected.
    has_decimal_points = "." in "".join(cells.to_numpy())

    def parse_score(text: str) -> float | None:
        if text.lower() in _MISSING_SCORE_TEXTS:
            return np.nan
        text = text.replace("\N{MINUS SIGN}", "-")
        try:
            return float(text if has_decimal_points else text.replace(",", "."))
        except ValueError:
            return None

    # pandas.to_numeric does not round-trip the last digit.
    values = [parse_score(text) for text in cells.to_numpy()]
    _validate_cells(
        cells,
        [value is None for value in values],
        path,
        "is not a number. Write it like -0.25, or leave the cell empty if there is no score.",
    )
    scores = pd.Series(values, cells.index, float)
    _validate_cells(
        cells, scores == np.inf, path, "is infinite, so no threshold rejects it. Clip it."
    )
    return scores


def _validate_cells(cells: pd.Series, invalid_mask: ArrayLike, path: Path, problem: str) -> None:
    """Raise ValueError with the line, column and value of the first invalid cell."""
    invalid_cells = cells[np.asarray(invalid_mask)]
    if not invalid_cells.empty:
        line_number, text = invalid_cells.index[0], invalid_cells.iloc[0]
        raise ValueError(f"'{path}', line {line_number}: {cells.name} {text[:40]!r} {problem}")


def _pool_frames(frames: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return one row per key, with the mean score of its scored frames."""
    videos = frames.assign(score=frames.score.where(is_scored(frames.score))).groupby(
        "key", sort=False
    )
    has_both_classes = videos.is_bonafide.nunique() > 1
    if has_both_classes.any():
        raise ValueError(
            f"In '{path}', the video {has_both_classes.idxmax()!r} has frames of both classes. "
            "Give each video its own video_key."
        )
    return normalize_score_table(videos.first().assign(score=videos.score.mean()).reset_index())
