"""Entries from a CSV list, as people and spreadsheets write it."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._utils.files import shorten_text, validate_missing_count
from ...io.table import find_header, read_table
from ...types import EYE_COLUMN, BoundingBox, Entry
from ..media_files import is_media_file
from .class_columns import CLASS_COLUMNS, ClassColumnValidator
from .labels import GROUPS_BY_WORD, NULL_WORDS, normalize_text, normalize_word, parse_attack_type

LIST_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
#: About two million rows.
MAX_LIST_BYTES = 256 * 2**20

_COLUMNS = ("filename", "attack_type", "subject", "group", "quality", EYE_COLUMN, *"xywh")
_COLUMNS_BY_WORD = {
    **{normalize_word(name): name for name in (*_COLUMNS, "width", "height", *CLASS_COLUMNS)},
    "subjectid": "subject",
    "split": "group",
}
_EYES_BY_WORD = {"left": "left", "l": "left", "right": "right", "r": "right"}
_SPREADSHEET_ERROR = re.compile(r"#+|#N/A|#[\w/]+[!?]|Err:\d+", re.IGNORECASE)

#: The cells of the known columns. A short row lacks its last columns.
Row = dict[str, str]


def read_list(path: Path, *, labelled: bool) -> list[Entry]:
    """Read a list whose file names are absolute or relative to the list's directory."""
    entries: list[Entry] = []
    line_numbers_by_key: dict[str, int] = {}
    class_validator = ClassColumnValidator()
    for line_number, row, separator in _iter_rows(path, labelled):
        try:
            entry = _parse_entry(row, path.parent, separator)
            if entry.labelled:
                class_validator.validate_row(row, entry.is_bonafide)
            _validate_entry(entry, entries[0] if entries else entry, labelled)
            if entry.key in line_numbers_by_key:
                raise ValueError(
                    f"'{shorten_text(row['filename'])}' is already on line "
                    f"{line_numbers_by_key[entry.key]}. Keep one row."
                )
        except ValueError as error:
            raise ValueError(f"'{path}', line {line_number}: {error}") from None
        line_numbers_by_key[entry.key] = line_number
        entries.append(entry)
    if not entries:
        raise ValueError(f"'{path}' lists no files below its header.")
    validate_missing_count(
        [f"'{entry.path}'" for entry in entries if not os.path.exists(entry.path)],
        len(entries),
        f"files of '{path}' are missing",
        "File names are absolute, or relative to the list's directory.",
    )
    return entries


def is_list(path: Path) -> bool:
    """Return whether ``path`` is a file with the suffix and the header of a list."""
    if path.suffix.lower() not in LIST_SUFFIXES or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return find_header(stream, _is_header) is not None


def _is_header(cells: Sequence[str]) -> bool:
    return "filename" in map(normalize_word, cells)


def _iter_rows(path: Path, labelled: bool) -> Iterator[tuple[int, Row, str]]:
    """Yield the line number, the cells and the separator of each row."""
    description = "a column 'filename'. Start it with a line such as: filename,attack_type,subject"
    table = read_table(path, _is_header, description, MAX_LIST_BYTES, allow_short_rows=True)
    columns = [_COLUMNS_BY_WORD.get(normalize_word(cell), "") for cell in table.columns]
    _validate_columns(columns, path, labelled)
    separator = table.attrs["separator"]
    for line_number, *cells in table.itertuples(name=None):
        if any(cell and _contains_row(cell, separator) for cell in cells):
            raise ValueError(
                f"'{path}', line {line_number}: a quoted cell contains a line break and another "
                "row's filename. Close every quote."
            )
        row = {
            column: cell if column == "filename" else normalize_text(cell)
            for column, cell in zip(columns, cells, strict=True)
            if column and cell is not None
        }
        # Concatenated lists repeat their header.
        if any(row.values()) and not _is_header([row.setdefault("filename", "")]):
            yield line_number, row, separator


def _validate_columns(columns: list[str], path: Path, labelled: bool) -> None:
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise ValueError(f"'{path}' has two columns for '{column}'. Remove or rename one.")
    if labelled and "attack_type" not in columns:
        raise ValueError(
            f"'{path}' has no column 'attack_type'. Add one: empty or 'bonafide' for bona fide "
            "samples, a species such as 'print' for attacks."
        )


def _contains_row(cell: str, separator: str) -> bool:
    """Return whether a stray quote has merged the following rows into ``cell``."""
    lines = cell.split("\n")[1:]
    return any(
        is_media_file(part.strip())
        for line in lines
        if separator in line
        for part in line.split(separator)
    )


def _validate_entry(entry: Entry, first_entry: Entry, labelled: bool) -> None:
    """Raise ValueError if ``entry`` lacks a label that is required or that other rows have."""
    if labelled and not entry.labelled:
        raise ValueError(
            "the row ends before its attack_type, so a cell may be missing or misplaced. "
            "Write 'bonafide' or a species in that column."
        )
    if labelled and (entry.group is None) != (first_entry.group is None):
        raise ValueError("some rows have a group and others none. Fill in all, or none.")
    if (EYE_COLUMN in entry.columns) != (EYE_COLUMN in first_entry.columns):
        raise ValueError("some rows have an eye and others none. Fill in all, or none.")


def _parse_entry(row: Row, directory: Path, separator: str) -> Entry:
    path = directory / _parse_filename(row["filename"], directory)
    for column in "attack_type", "subject":
        if _SPREADSHEET_ERROR.fullmatch(row.get(column, "")):
            raise ValueError(f"{column} '{row[column]}' is a spreadsheet error. Fix its formula.")
    columns = {"quality": row["quality"]} if "quality" in row else {}
    if eye := _parse_choice(row, EYE_COLUMN, _EYES_BY_WORD):
        columns[EYE_COLUMN] = eye
    # Bob's stock pipelines use the key as a checkpoint path, so it must be relative, without `..`.
    key = os.path.abspath(path).removeprefix(os.path.abspath(directory) + "/").lstrip("/")
    return Entry(
        key=key,
        source=path,
        attack_type=parse_attack_type(row.get("attack_type", "")),
        subject=_parse_subject(row.get("subject", "")),
        group=_parse_choice(row, "group", GROUPS_BY_WORD),
        boxes=_parse_bbox(row, separator),
        columns=columns,
        labelled="attack_type" in row,
    )


def _parse_choice(row: Row, column: str, choices_by_word: dict[str, str]) -> str | None:
    if not (text := row.get(column)):
        return None
    if normalize_word(text) not in choices_by_word:
        raise ValueError(
            f"{column} '{shorten_text(text)}' is unknown. Write "
            f"{' or '.join(dict.fromkeys(choices_by_word.values()))}, or rename that column."
        )
    return choices_by_word[normalize_word(text)]


def _parse_subject(text: str) -> str | None:
    # 'NA', 'Nan' and 'Nil' may be initials or names, unlike 'N/A' and 'NaN'.
    is_name = text in ("NA", "Na", "Nan", "Nil")
    return None if normalize_word(text) in {"", "unknown", *NULL_WORDS} and not is_name else text


def _parse_filename(text: str, directory: Path) -> str:
    if not text:
        raise ValueError("the filename is empty.")
    if "\n" in text:
        raise ValueError("the filename contains a line break. Remove it, and close every quote.")
    name = os.path.normpath(os.path.expanduser(text.replace("\\", "/")))
    # Text that is too long for a file name, such as a pasted image, is one rejected sample.
    if not (is_media_file(name) or os.path.isfile(directory / name) or len(name) > 255):
        raise ValueError(f"'{text}' is not the name of a photo or video, with its extension.")
    if name.isascii():
        return name
    # macOS stores names in NFD, and keyboards type NFC.
    forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((form for form in forms if os.path.exists(directory / form)), name)


def _parse_bbox(row: Row, separator: str) -> BoundingBox | None:
    # Without x and y, width and height are more likely those of the image.
    if not (row.get("x") or row.get("y")):
        return None
    row = {"w": row.get("width", ""), "h": row.get("height", ""), **row}
    if not all(row.get(column) for column in "xywh"):
        raise ValueError("a box needs all of x, y, w and h. Fill in all four, or none.")
    x, y, width, height = (_parse_coordinate(row[column], separator) for column in "xywh")
    if 0 < max(width, height) <= 1:
        raise ValueError(f"the box is {width:g} by {height:g}. Give it in pixels, not fractions.")
    return x, y, width, height


def _parse_coordinate(text: str, separator: str) -> float:
    # In locales that separate cells with semicolons, a point is the thousands separator.
    has_thousands_point = separator == ";" and re.fullmatch(r"[1-9]\.\d{3}", text)
    if has_thousands_point or re.fullmatch(r"[1-9]\d?,\d{3}", text):
        raise ValueError(f"box value '{text}' is ambiguous. Write an integer, in digits only.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"box value '{text}' is not a number of pixels.")
    return value
