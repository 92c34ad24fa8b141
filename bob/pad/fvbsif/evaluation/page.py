"""Output files of an evaluation: a self-contained HTML page, its tables and plots, and JSON."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from .._utils.files import replace_control_characters, write_file
from .plots import Plot
from .tables import Table


class Thumbnail(NamedTuple):
    jpeg: bytes
    caption_lines: Sequence[str]


def write_page(
    path: Path,
    title: str,
    notes: Sequence[str],
    sections: Mapping[str, Table | Plot],
    asset_directory: Path,
    thumbnails: Sequence[Thumbnail] = (),
) -> None:
    """Write the page to ``path``, and each section to ``asset_directory`` with its key as the stem.

    LaTeX labels start with the page's stem, so that one paper can include tables of several pages.
    """
    for stem, section in sections.items():
        if isinstance(section, Table):
            # An empty table is written too, to replace the file of an earlier report.
            label = stem if stem == path.stem else f"{path.stem}-{stem}"
            section.write(asset_directory / stem, label)
        else:
            write_file(asset_directory / f"{stem}.pdf", section.pdf)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    environment.filters["sanitize"] = replace_control_characters
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=title, notes=notes, sections=sections, thumbnails=thumbnails
    )
    write_file(path, page)


def write_json(path: Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Write strict JSON, with null for NaN."""
    strict_records = json.loads(json.dumps(records), parse_constant=lambda _: None)
    write_file(path, json.dumps(strict_records, indent=2) + "\n")
