"""``fvbsif score``"""

import json
import os
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._utils.files import replace_control_characters, shorten_text, write_csv
from .console import show_progress
from .models import MODEL_PATH, PathWithModelHint, load_detector, print_lines
from .options import STANDARD_INPUT, jobs_option, optimize_imports, read_inputs
from .outputs import OUTPUT_FILE, validate_output

if TYPE_CHECKING:
    from ..types import Entry, Prediction

EXIT_REJECTED = 3
EXIT_ATTACK = 4


@click.command()
@click.argument("model", type=MODEL_PATH)
@click.argument(
    "inputs",
    nargs=-1,
    required=True,
    type=PathWithModelHint(readable=False, allow_dash=True, path_type=Path),
)
@click.option("-o", "--output", type=OUTPUT_FILE, help="Write a CSV score file, not a table.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sample.")
@click.option("--check", is_flag=True, help="Exit with 4 if any input is classified as an attack.")
@click.option("--threshold", type=float, help="The lowest bona fide score.  [default: the model's]")
@jobs_option
def score(
    model: Path,
    inputs: tuple[Path, ...],
    output: Path | None,
    as_json: bool,
    check: bool,
    threshold: float | None,
    jobs: int | None,
) -> None:
    """Score photos, videos, directories or CSV lists. The input - is standard input.

    Higher scores are more bona fide. An input that cannot be scored is rejected, with its status.
    For labelled inputs, the APCER and BPCER follow on standard error.

    \b
    Exit codes:
      0  every input was scored
      1  an error; nothing was scored
      2  a usage error
      3  some inputs were rejected; the rest were scored
      4  with --check: all were scored, and some are attacks
    """
    if inputs.count(STANDARD_INPUT) > 1:
        raise click.UsageError("Standard input can be read only once.")
    with optimize_imports():
        entries = read_inputs(inputs)
        if output:
            input_paths = [model, *inputs, *(entry.path for entry in entries)]
            validate_output(output, input_paths, replaceable_suffixes=(".csv",))

        from .._utils.parallel import ParallelExecutor
        from .._utils.samples import format_status_counts
        from ..evaluation.score_rows import escape_cells

        detector = load_detector(model)

    if threshold is not None:
        detector.threshold_ = threshold
    executor = ParallelExecutor(jobs, track_progress=show_progress)
    predictions = detector.judge_entries(list(map(_resolve_standard_input, entries)), executor)
    rows = _make_rows(entries, predictions)
    if output:
        write_csv(output, [rows[0], *(escape_cells(row).values() for row in rows)])
    if as_json:
        for row, prediction in zip(rows, predictions, strict=True):
            click.echo(_format_json(row, prediction))
    elif not output:
        click.echo(_format_table(rows))
    decision_counts = Counter(prediction.decision for prediction in predictions)
    click.echo(
        f"{decision_counts['bonafide']} bona fide, {decision_counts['attack']} attack, "
        f"{format_status_counts(predictions)}; threshold {detector.threshold_:.4f}",
        err=True,
    )
    if any(entry.labelled for entry in entries):
        print_lines(_format_rates(entries, predictions, detector.threshold_), err=True)
    if decision_counts["rejected"]:
        raise SystemExit(EXIT_REJECTED)
    if check and decision_counts["attack"]:
        raise SystemExit(EXIT_ATTACK)


def _format_rates(entries: "list[Entry]", predictions: "list[Prediction]", threshold: float) -> str:
    from ..training.error_rates import format_error_rates, measure_error_rates

    pairs = zip(entries, predictions, strict=True)
    scores = [prediction.score for entry, prediction in pairs if entry.labelled]
    rates = measure_error_rates([entry for entry in entries if entry.labelled], scores, threshold)
    return f"{len(scores)} labelled, with rejections as attacks: {format_error_rates(rates)}"


def _resolve_standard_input(entry: "Entry") -> "Entry":
    from ..io.reader import convert_to_source

    return replace(entry, source=convert_to_source(sys.stdin.buffer)) if entry.key == "-" else entry


def _make_rows(entries: "list[Entry]", predictions: "list[Prediction]") -> list[dict[str, Any]]:
    """Return the unescaped rows of the score file."""
    from ..evaluation.score_rows import make_bob_cells, make_empty_cells, make_prediction_cells

    empty_cells = make_empty_cells(entries)
    return [
        {
            **make_bob_cells(entry, prediction.score),
            "decision": prediction.decision,
            **make_prediction_cells(prediction),
            "path": str(entry.path) if os.path.lexists(entry.path) else shorten_text(entry.path),
            **empty_cells,
            **entry.columns,
            "quality_issues": " ".join(prediction.quality_issues),
        }
        for entry, prediction in zip(entries, predictions, strict=True)
    ]


def _format_json(row: dict[str, Any], prediction: "Prediction") -> str:
    """Return ``row`` with null for an empty cell, a list as the box, and the detailed scores."""
    values = {name: None if value == "" else value for name, value in row.items()}
    values["box"] = prediction.box and list(map(round, prediction.box))
    values["quality_issues"] = prediction.quality_issues
    values["frame_scores"] = prediction.frame_scores
    values["face_results"] = [
        face._asdict() | {"box": list(map(round, face.box))} for face in prediction.faces
    ]
    return json.dumps(values)


def _format_table(rows: list[dict[str, Any]]) -> str:
    from tabulate import tabulate

    def format_cell(value: object) -> str:
        return replace_control_characters(str(value)) or "-"

    columns = ["decision", "status", "faces", "box", "frames"]
    columns += [name for name in ("quality_issues", "note") if any(row[name] for row in rows)]
    cells = [
        [format_cell(row["path"]), f"{row['score']:.4f}", *(format_cell(row[c]) for c in columns)]
        for row in rows
    ]
    headers = ["file", "score", *columns]
    alignments = ["right" if name in ("score", "faces", "frames") else "left" for name in headers]
    return tabulate(cells, headers, disable_numparse=True, colalign=alignments)
