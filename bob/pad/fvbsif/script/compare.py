"""``fvbsif compare``"""

from typing import Any

import click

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

MAX_SEED_COUNT = 100


@click.command(cls=RecordedCommand)
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-m",
    "--method",
    "method_specs",
    multiple=True,
    metavar="METHOD[:SETTINGS]",
    help="A name, or a .py file that sets `method`, as in fvbsif:n_components=256,C=2. Repeatable.",
)
@click.option(
    "--seeds",
    "seed_count",
    default=1,
    show_default=True,
    type=click.IntRange(1, MAX_SEED_COUNT),
    help="Train each method with this many seeds.",
)
@click.option(
    "--scores",
    "score_specs",
    metavar="[NAME=]DIRECTORY",
    multiple=True,
    help="Add the scores of a finished run on one of these protocols. Repeatable.",
)
@settings_option
@species_option
@fraction_option
@add_runner_options("comparison")
def compare(
    data: tuple[str, ...],
    method_specs: tuple[str, ...],
    seed_count: int,
    score_specs: tuple[str, ...],
    settings: dict[str, Any],
    by_species: bool,
    fraction: float,
    **options: Any,
) -> None:
    """Run every method on every database, and write one table.

    DATA is a database, a directory or a list, with or without :PROTOCOL. A protocol such as p3
    selects all its folds: p3-1, p3-2 and so on. The protocol unknown holds out each species in
    turn. The exit code is 1 if a run failed.

    \b
    Example:
      fvbsif compare nuaa nuaa:official -m fvbsif-fusion -m mine.py --seeds 3 -o results
    """
    if not (method_specs or score_specs):
        raise click.UsageError("Name a method with -m, or a score directory with --scores.")

    from ..evaluation.data_warnings import UNKNOWN_SUBJECTS_WARNING
    from ..experiments.comparison import make_comparison_sections
    from ..experiments.external_scores import read_external_results
    from ..experiments.results import collect_notes, make_result_frame, read_results
    from ..experiments.runner import Run
    from ..experiments.splits import make_splits

    runner = RunnerOptions(**options)
    for stem in "compare", "compare-runs":
        validate_output(runner.output_directory / f"{stem}.csv", data)
    configs = read_method_configs(method_specs, settings)
    seeded_configs = [item for config in configs for item in config.expand_seeds(seed_count)]
    splits, subsampling = make_splits("compare", data, fraction)
    external_records = read_external_results(score_specs, splits)
    external_names = {record["name"] for record in external_records}
    if duplicates := [config.name for config in configs if config.name in external_names]:
        raise ValueError(
            f"{duplicates[0]} is both a method and a score directory. Use --scores NAME=DIRECTORY."
        )

    runs = [Run(config, split) for split in splits for config in seeded_configs]
    failures = runner.run(runs, "compare", data, fraction)
    results = make_result_frame(read_results(runs, runner.output_directory) + external_records)
    notes = collect_notes(results) + [
        f"{title} {UNKNOWN_SUBJECTS_WARNING}"
        for title, split in {split.labels["Database"]: split for split in splits}.items()
        if any(entry.subject is None for entry in split.select_group("train"))
    ]
    remarks = "; ".join(
        filter(None, [subsampling, *format_method_settings(configs, settings) * bool(settings)])
    )
    sections = make_comparison_sections(results, splits, remarks and f"{remarks}.", by_species)
    runner.write_results("compare", sections, notes, failures)
