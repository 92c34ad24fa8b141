"""``fvbsif study``"""

from pathlib import Path
from typing import Any

import click

from .filters import parse_filter_set
from .options import settings_option
from .outputs import validate_output
from .report import species_option
from .runs import (
    RecordedCommand,
    RunnerOptions,
    add_runner_options,
    format_method_settings,
    fraction_option,
    read_method_configs,
)

#: The default method of each study.
_DEFAULT_METHODS = {
    "filters": "fvbsif",
    "colour": "fvbsif",
    "species": "fvbsif",
    "cross": "fvbsif",
    "leave-one-out": "fvbsif-fusion",
    "quality": "bsif-cepstrum",
    "overall": "bsif-cepstrum",
    "robustness": "fvbsif-fusion",
}


@click.command(cls=RecordedCommand)
@click.argument("name", type=click.Choice(list(_DEFAULT_METHODS)))
@click.argument("database_specs", metavar="DATABASES...", nargs=-1, required=True)
@click.option(
    "-m",
    "--method",
    "method_specs",
    metavar="METHOD[:SETTINGS]",
    multiple=True,
    help="A name, or a .py file that sets `method`. Repeatable.  [default: fvbsif; for quality and "
    "overall, bsif-cepstrum; for robustness and leave-one-out, fvbsif-fusion]",
)
@click.option(
    "--sets",
    "set_names",
    help="The filter sets of filters, colour, species or cross: all, or names such as "
    "5x5_8,9x9_10.  [default: all for filters and colour, else the method's own]",
)
@settings_option
@species_option
@fraction_option
@add_runner_options("study")
def study(
    name: str,
    database_specs: tuple[str, ...],
    method_specs: tuple[str, ...],
    set_names: str | None,
    settings: dict[str, Any],
    by_species: bool,
    fraction: float,
    **options: Any,
) -> None:
    """Run an experiment and print its tables.

    \b
    filters        the 60 filter sets, for K = 256, 512 and 1024
    colour         RGB, HSV and YCbCr, with Mann-Whitney tests
    species        each attack species held out of training
    cross          train on each database, test on each other
    leave-one-out  train on all databases but one, test on that one
    quality        train on one of CASIA's qualities, test on another
    overall        the ACER under each database's own protocol
    robustness     test under photo filters, noise, blur and other transforms
    """
    from ..evaluation.data_warnings import DataWarnings
    from ..experiments.results import collect_notes, make_result_frame, read_results
    from ..experiments.runner import Run
    from ..experiments.splits import make_splits
    from ..experiments.studies import expand_variants, make_study_sections

    runner = RunnerOptions(**options)
    for suffix in "runs", 1, 2:
        validate_output(runner.output_directory / f"{name}-{suffix}.csv", database_specs)
    set_names = set_names or "all" * (name in ("filters", "colour"))
    configs = read_method_configs(method_specs or [_DEFAULT_METHODS[name]], settings)
    variants = [
        variant
        for config in configs
        for variant in expand_variants(name, config, _parse_filter_sets(set_names, config.settings))
    ]
    splits, subsampling = make_splits(name, database_specs, fraction)
    runs = [Run(variant, split) for split in splits for variant in variants]
    failures = runner.run(runs, name, database_specs, fraction)
    results = make_result_frame(read_results(runs, runner.output_directory))
    warnings = DataWarnings.from_cells(results.warnings).texts
    remarks = ["; ".join(format_method_settings(configs, settings)), subsampling, *warnings]
    note = f"Ours: {', '.join(filter(None, remarks))}."
    sections = make_study_sections(name, results, note, by_species)
    runner.write_results(name, sections, collect_notes(results), failures)


def _parse_filter_sets(text: str, settings: dict[str, Any]) -> list[tuple[int, int]]:
    """Return the distinct ``(size, bit_count)`` pairs that ``--sets`` names."""
    from ..extractor.filters import FILTER_SETS

    if not text:
        return []
    if {"filter_size", "n_bits"} & settings.keys() or Path(settings.get("filters", "")).is_file():
        raise ValueError("This study varies the filter set; choose the sets with --sets.")
    if text == "all":
        return list(FILTER_SETS)
    filter_sets = list(dict.fromkeys(map(parse_filter_set, text.split(","))))
    if not set(filter_sets) <= set(FILTER_SETS):
        raise ValueError(f"--sets takes all, or standard sets such as 5x5_8,9x9_10; got '{text}'.")
    return list(filter(None, filter_sets))
