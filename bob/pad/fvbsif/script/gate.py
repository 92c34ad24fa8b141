"""``fvbsif gate``."""

from pathlib import Path

import click

from .options import validate_finite
from .outputs import validate_output
from .report import CRITERION, SCORE_PATH, json_option


@click.command()
@click.argument("recogniser", type=SCORE_PATH)
@click.argument("pad", type=SCORE_PATH)
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="gate",
    show_default=True,
    help="The directory for the page, the plots and the score files for `bob vuln`.",
)
@json_option
@click.option(
    "-t", "--threshold", type=float, callback=validate_finite, help="The recogniser's threshold."
)
@click.option(
    "--fmr",
    type=click.FloatRange(0, 1, max_open=True),
    callback=validate_finite,
    help="Select the recogniser's threshold at this FMR, a fraction.  [default: at the EER]",
)
@click.option("--pad-threshold", type=float, callback=validate_finite, help="The PAD threshold.")
@click.option(
    "--pad-group",
    type=click.Choice(["train", "dev", "eval"]),
    help="The group on which the PAD threshold is selected.  [default: dev, or else the "
    "model's own threshold]",
)
@click.option(
    "--pad-criterion", type=CRITERION, help="The criterion that selects it.  [default: eer]"
)
@click.option(
    "--key", "key_column", metavar="COLUMN", help="The recogniser's column that equals test_label."
)
def gate(
    recogniser: Path,
    pad: Path,
    output_directory: Path,
    json_path: Path | None,
    threshold: float | None,
    fmr: float | None,
    pad_threshold: float | None,
    pad_group: str | None,
    pad_criterion: str | None,
    key_column: str | None,
) -> None:
    """Evaluate a recogniser under attack, with and without PAD.

    RECOGNISER is an output directory or score file of `bob bio pipeline simple`. PAD is one of
    `bob pad run-pipeline` on the same data, with a score for every probe.

    \b
    Example:
      bob bio pipeline simple nuaa-verification sparse-representation -o recogniser
      fvbsif gate recogniser results/fvbsif-fusion -o gate

    For eyes, the recogniser is iris-ma.
    """
    from ..evaluation.page import write_json
    from ..evaluation.systems import ALL_GROUPS, find_single_system
    from ..evaluation.tables import format_tables
    from ..evaluation.vulnerability.analysis import (
        PAGE_NAME,
        SPECIES_TABLE_STEM,
        TABLE_STEM,
        analyze_vulnerability,
        get_score_paths,
    )

    if threshold is not None and fmr is not None:
        raise click.UsageError("Pass --fmr or --threshold, not both.")
    if pad_threshold is not None and (pad_group or pad_criterion):
        raise click.UsageError("With --pad-threshold, omit --pad-group and --pad-criterion.")
    systems = find_single_system(recogniser), find_single_system(pad)
    input_paths = [path for system in systems for path in system.files.values()]
    page_path = output_directory / PAGE_NAME
    score_paths = [
        path for group in ALL_GROUPS for path in get_score_paths(output_directory, group)
    ]
    table_paths = [output_directory / f"{stem}.csv" for stem in (TABLE_STEM, SPECIES_TABLE_STEM)]
    for path in page_path, *table_paths, *score_paths:
        validate_output(path, input_paths)
    if json_path:
        validate_output(json_path, input_paths, (".json",))

    analysis = analyze_vulnerability(
        *systems,
        threshold=threshold,
        fmr=fmr,
        pad_threshold=pad_threshold,
        pad_group=pad_group,
        pad_criterion=pad_criterion or "eer",
        key_column=key_column,
    )
    click.echo(
        format_tables([analysis.make_table(), analysis.make_species_table()], analysis.notes)
    )
    if json_path:
        write_json(json_path, analysis.compute_metrics())
    analysis.write(output_directory)
    click.echo(f"\nWrote {page_path}, with its tables, plots and scores.", err=True)
