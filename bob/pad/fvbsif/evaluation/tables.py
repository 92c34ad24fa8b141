"""Result tables, written as text, CSV, LaTeX and HTML with users' text escaped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from .._utils.files import escape_formula, replace_control_characters, write_atomically, write_file
from ..types import PathLike
from .latex import format_latex_table

#: A column ``X SD`` has the standard deviation of ``X``. Only CSV files keep the two apart.
DEVIATION_SUFFIX = " SD"


class FormattedNumber(str):
    """A numeric cell: it is right-aligned, and its minus sign is not escaped in a CSV file."""


def format_number(value: float | None, spec: str = ".2f") -> FormattedNumber:
    """Format ``value`` with the format specification ``spec``. None and NaN give an empty cell."""
    return FormattedNumber("" if pd.isna(value) else format(value, spec))


def format_percent(rate: float | None) -> FormattedNumber:
    """Format a fraction as a percentage, without the percent sign."""
    return format_number(None if rate is None else 100 * rate)


@dataclass(frozen=True, eq=False)
class Table:
    """A DataFrame with a title and a footnote. ``str(table)`` is its text for a terminal.

    A cell is text, an integer, a float (shown to two decimals), a ``FormattedNumber`` or None.
    """

    title: str
    data: pd.DataFrame
    note: str = ""
    #: The number of leading columns that identify a row; by default, those that contain text.
    key_count: int | None = None

    @classmethod
    def from_rows(
        cls, title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]], note: str = ""
    ) -> Self:
        """Build a table without type inference, which makes integers beside None floats."""
        return cls(title, pd.DataFrame(list(rows), columns=list(columns), dtype=object), note)

    @property
    def alignments(self) -> list[str]:
        """For each displayed column, ``right`` if it is numeric, and otherwise ``left``."""
        has_text = self.data.drop(columns=self._deviation_columns).map(_is_text).any()
        return ["left" if flag else "right" for flag in has_text]

    @property
    def _deviation_columns(self) -> list[str]:
        return [name for c in self.data if (name := c + DEVIATION_SUFFIX) in self.data]

    def format_cells(self, missing: str = "") -> pd.DataFrame:
        """Return the data as text for display, with each deviation in the cell of its mean."""
        cells = self._convert_to_text(str)
        for name in map(replace_control_characters, self._deviation_columns):
            deviations = cells.pop(name)
            cells[name.removesuffix(DEVIATION_SUFFIX)] += [d and f" ± {d}" for d in deviations]
        return cells.map(lambda cell: cell or missing)

    def _convert_to_text(self, escape: Callable[[str], str]) -> pd.DataFrame:
        def format_cell(cell: Any) -> str:
            if _is_text(cell):
                return escape(replace_control_characters(cell))
            return str(format_number(cell) if pd.isna(cell) or isinstance(cell, float) else cell)

        return self.data.astype(object).map(format_cell).rename(columns=format_cell)

    def __str__(self) -> str:
        body = self.format_cells(missing="-").to_markdown(
            index=False,
            tablefmt="simple",
            disable_numparse=not self.data.empty,
            colalign=None if self.data.empty else self.alignments,
        )
        title, note = map(replace_control_characters, (self.title, self.note))
        return "\n".join(filter(None, [title, body, note]))

    def to_html(self) -> str:
        """Return a ``table`` element, without the title and the note."""
        return self.format_cells(missing="\N{EN DASH}").to_html(index=False, border=0, escape=True)

    def to_latex(self, label: str) -> str:
        """Return ``table`` environments, which need the packages booktabs and graphicx."""
        alignments = self.alignments
        return format_latex_table(
            self.format_cells(missing="--"),
            [alignment[0] for alignment in alignments],
            self.key_count or max(1, [*alignments, "right"].index("right")),
            replace_control_characters(f"{self.title}. {self.note}".strip()),
            label,
        )

    def write(self, stem: PathLike, label: str = "") -> None:
        """Write ``STEM.csv`` and ``STEM.tex``. The default LaTeX label is the file name."""
        write_file(f"{Path(stem)}.tex", self.to_latex(label or Path(stem).name))
        with write_atomically(f"{Path(stem)}.csv") as path:
            self._convert_to_text(escape_formula).to_csv(path, index=False, lineterminator="\r\n")


def format_tables(tables: Iterable[Table], notes: Iterable[str] = ()) -> str:
    """Return the non-empty tables and then the notes, as text for a terminal."""
    sections = [str(table) for table in tables if not table.data.empty]
    sections.append("\n".join(f"Note: {replace_control_characters(note)}" for note in notes))
    return "\n\n".join(filter(None, sections))


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and not isinstance(cell, FormattedNumber)
