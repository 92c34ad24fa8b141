"""The reader of users' CSV files: lists of samples, and score files."""

import csv
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

if TYPE_CHECKING:
    import pandas as pd

MAX_TITLE_LINES = 50
_MAX_HEADER_LENGTH = 2**16
_SEPARATORS = ",;\t|"

HeaderPredicate = Callable[[Sequence[str]], bool]


class TableHeader(NamedTuple):
    #: 1-based.
    line_number: int
    separator: str
    cells: list[str]


def read_table(
    path: Path,
    is_header: HeaderPredicate,
    header_description: str,
    max_bytes: int,
    *,
    allow_short_rows: bool = False,
) -> "pd.DataFrame":
    """Read a UTF-8 table with any common separator, skipping title rows and empty rows.

    Parameters
    ----------
    path
        The file.
    is_header
        Receives the cells of a row. The first row for which it is true is the header.
    header_description
        The required columns. It follows "has no header with" in the error for a missing header.
    max_bytes
        The limit on the file's size.
    allow_short_rows
        If true, the missing cells of a row that is shorter than the header are None. By default
        such a row is an error, as it indicates a truncated file.

    Returns
    -------
    pandas.DataFrame
        The cells as ``str``, without surrounding whitespace. The columns are the header's cells,
        which may be empty or repeated. The index is the 1-based line on which each row starts,
        and ``attrs["separator"]`` is the separator.
    """
    if path.stat().st_size > max_bytes:
        raise ValueError(f"'{path}' is over the limit of {max_bytes >> 20:,} MB. Split it.")
    try:
        with path.open(encoding="utf-8-sig") as stream:
            header = find_header(stream, is_header)
            if header is None:
                raise ValueError(f"'{path}' has no header with {header_description}")
            line_numbers, cells = _read_cells(stream, header, path, allow_short_rows)
    except UnicodeDecodeError:
        raise ValueError(f"'{path}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from None

    import numpy as np
    import pandas as pd

    matrix = np.array(cells, object).reshape(-1, len(header.cells))
    table = pd.DataFrame(matrix, np.array(line_numbers, int), header.cells, dtype=object)
    table.attrs["separator"] = header.separator
    return table


def find_header(stream: TextIO, is_header: HeaderPredicate) -> TableHeader | None:
    """Consume ``stream`` up to and including the header. Return None if there is no header."""
    for line_number in range(1, MAX_TITLE_LINES + 1):
        line = stream.readline(_MAX_HEADER_LENGTH)
        candidates = []
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(cells := [cell.strip() for cell in cells]):
                candidates.append(TableHeader(line_number, separator, cells))
        if candidates:
            return max(candidates, key=lambda header: len(header.cells))
    return None


def _read_cells(
    stream: TextIO, header: TableHeader, path: Path, allow_short_rows: bool
) -> tuple[list[int], list[str | None]]:
    """Return the line number of each non-empty row, and all their cells in row-major order."""
    # pandas.read_csv has no line numbers, reads a missing cell as an empty one, and fails
    # on some runs of empty rows. The appended empty row is lost only if a quote is never closed.
    reader = csv.reader(chain(stream, ["\n"]), delimiter=header.separator, skipinitialspace=True)
    column_count, line_number = len(header.cells), header.line_number + 1
    line_numbers: list[int] = []
    cells: list[str | None] = []
    try:
        for raw_row in reader:
            row: list[str | None] = list(map(str.strip, raw_row))
            if any(row):
                if len(row) != column_count:
                    row = _resize_row(row, header, allow_short_rows)
                line_numbers.append(line_number)
                cells += row
            start_line_number, line_number = line_number, header.line_number + reader.line_num + 1
        if raw_row:
            line_number = start_line_number
            raise csv.Error("a quote is never closed")
    except csv.Error as error:
        raise ValueError(
            f"'{path}', line {line_number}: {error}. Put a cell that contains "
            f"{header.separator!r} in double quotes, close every quote, and check that the file "
            "is complete."
        ) from None
    return line_numbers, cells


def _resize_row(
    row: list[str | None], header: TableHeader, allow_short_rows: bool
) -> list[str | None]:
    """Pad ``row`` with None or drop its trailing empty cells, to match the header."""
    column_count = len(header.cells)
    if any(row[column_count:]) or (len(row) < column_count and not allow_short_rows):
        raise csv.Error(f"the row has {len(row)} cells, but the header has {column_count}")
    return (row + [None] * column_count)[:column_count]
