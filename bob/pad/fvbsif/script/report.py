"""``fvbsif report``."""

from pathlib import Path

import click

from .options import validate_finite
from .outputs import OUTPUT_FILE, validate_output

SCORE_PATH = click.Path(exists=True, path_type=Path)
CRITERION = click.Choice(["eer", "bpcer10", "bpcer20", "bpcer100"])


json_option = click.option(
    "--json", "json_path", type=OUTPUT_FILE, help="Also write the metrics to this JSON file."
)

species_option = click.option(
    "--by-species", is_flag=True, help="Plot one curve for each attack species."
)


@click.command()
@click.argument("results", nargs=-1, required=True, type=SCORE_PATH)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=OUTPUT_FILE,
    default="report.html",
    show_default=True,
    help="The HTML page. CSV, LaTeX and PDF files go to a directory beside it.",
)
@json_option
@click.option("-n", "--name", "names", multiple=True, help="A system's name. Repeat for each.")
@click.option(
    "-c",
    "--criterion",
    type=CRITERION,
    help="The criterion that selects the threshold on the dev scores.  [default: eer]",
)
@click.option(
    "-t",
    "--threshold",
    type=float,
    callback=validate_finite,
    help="Use this threshold for every file.",
)
@click.option(
    "--common", "common_only", is_flag=True, help="Keep only the samples that every system scored."
)
@click.option(
    "--faces",
    "dataset",
    metavar="DATA",
    help="Show the faces or eyes of the worst errors, from this database, directory or list.",
)
@species_option
def report(
    results: tuple[Path, ...],
    output_path: Path,
    json_path: Path | None,
    names: tuple[str, ...],
    criterion: str | None,
    threshold: float | None,
    common_only: bool,
    dataset: str | None,
    by_species: bool,
) -> None:
    """Turn score files into ISO/IEC 30107-3 metrics, tables and plots.

    RESULTS are score files, output directories, or directories of output directories.

    \b
    Example:
      fvbsif report results/fvbsif results/lbp-svm -o report.html
    """
    from ..evaluation.page import Thumbnail, write_json
    from ..evaluation.report.results import evaluate_systems
    from ..evaluation.report.sections import make_report_tables, write_report
    from ..evaluation.systems import find_systems
    from ..evaluation.tables import format_tables

    if criterion and threshold is not None:
        raise click.UsageError("Pass --criterion or --threshold, not both.")
    systems = find_systems(results, names)
    input_paths = [path for system in systems for path in system.files.values()]
    validate_output(output_path, input_paths, (".html", ".htm"))
    if json_path:
        validate_output(json_path, input_paths, (".json",))

    evaluation = evaluate_systems(
        systems, criterion=criterion or "eer", threshold=threshold, common_only=common_only
    )
    thumbnails: list[Thumbnail] = []
    if dataset:
        from ..evaluation.report.thumbnails import make_error_thumbnails

        thumbnails, notes = make_error_thumbnails(evaluation.results, dataset)
        evaluation.notes.extend(notes)
    tables = make_report_tables(evaluation)
    printed_tables = [table for stem, table in tables.items() if stem != "errors"]
    click.echo(format_tables(printed_tables, evaluation.notes))
    if json_path:
        write_json(json_path, [result.metrics for result in evaluation.results])
    directory = write_report(output_path, evaluation, tables, thumbnails, by_species)
    click.echo(f"\nWrote {output_path}, with tables and plots in {directory}.", err=True)
