"""What ``compare``, ``study`` and ``repeat`` share: their options, and the call of the runner."""

import logging
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import show_progress
from .options import jobs_option, read_method_config, validate_finite

if TYPE_CHECKING:
    from ..experiments.methods import MethodConfig
    from ..experiments.runner import Run

logger = logging.getLogger(__name__)

fraction_option = click.option(
    "--fraction",
    default=1.0,
    type=click.FloatRange(0, 1, min_open=True),
    callback=validate_finite,
    help="Use this fraction of the files of each subject and species, and at least one.",
)


class RecordedCommand(click.Command):
    """Keeps its command line for the manifests."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["fvbsif.command"] = shlex.join(["fvbsif", str(self.name), *args])
        return super().parse_args(ctx, args)


@dataclass(frozen=True)
class RunnerOptions:
    """The values of :func:`add_runner_options`."""

    output_directory: Path
    jobs: int | None
    dask_client: str | None
    keep_checkpoints: bool

    def run(
        self, runs: "Sequence[Run]", plan: str, data: Sequence[str], fraction: float
    ) -> list[str]:
        """Call the runner, and lock the output directory until the command exits."""
        from .._utils.files import lock_directory
        from .._utils.parallel import ParallelExecutor
        from ..experiments.runner import run_experiments

        context = click.get_current_context()
        context.with_resource(lock_directory(self.output_directory))
        client = None
        if self.dask_client:
            from ..bob_adapter.dask_client import load_dask_client  # It imports clapper and dask.

            client = load_dask_client(self.dask_client)
        executor = ParallelExecutor(self.jobs, client, track_progress=show_progress)
        command = context.meta["fvbsif.command"]
        origin = {"command": command, "plan": plan, "data": data, "fraction": fraction}
        return run_experiments(runs, self.output_directory, executor, origin, self.keep_checkpoints)

    def write_results(
        self, name: str, sections: Mapping[str, Any], notes: list[str], failures: list[str]
    ) -> None:
        """Print and write the tables. Then exit with 1 if there are ``failures``."""
        from ..evaluation.tables import Table, format_tables
        from ..experiments.results import write_results

        tables = [
            s for stem, s in sections.items() if isinstance(s, Table) and stem != f"{name}-runs"
        ]
        click.echo(format_tables(tables, failures + notes))
        page_path = write_results(self.output_directory, name, failures + notes, sections)
        logger.info("\nWrote %s, with tables and score files beside it.", page_path)
        if failures:
            raise click.ClickException(
                "Some runs failed: see error.txt in their directories. The same command retries "
                "them; until then, checkpoints/ keeps the face crops."
            )


def add_runner_options(default_directory: str) -> Callable[[Any], Any]:
    """Return a decorator that adds the fields of :class:`RunnerOptions` to a command."""
    output_option = click.option(
        "-o",
        "--output",
        "output_directory",
        default=default_directory,
        show_default=True,
        type=click.Path(file_okay=False, path_type=Path),
        help="The directory for the results. Run again with it to resume.",
    )
    client_option = click.option(
        "-l",
        "--dask-client",
        help="Run on dask, as with Bob: local-parallel, sge, or a file that defines dask_client.",
    )
    keep_option = click.option(
        "--keep-checkpoints",
        is_flag=True,
        help="Keep the face crops for later commands. They are images of people.",
    )
    return lambda command: output_option(jobs_option(client_option(keep_option(command))))


def read_method_configs(specs: Sequence[str], settings: dict[str, Any]) -> "list[MethodConfig]":
    """Read each ``-m``, and apply ``-s``. Files with one stem are named by their paths."""
    from ..experiments.methods import apply_shared_settings

    configs = {spec: read_method_config(spec) for spec in specs}
    counts = Counter(config.name for config in configs.values())
    named = [replace(c, name=spec) if counts[c.name] > 1 else c for spec, c in configs.items()]
    return apply_shared_settings(named, settings)


def format_method_settings(
    configs: "Sequence[MethodConfig]", settings: dict[str, Any]
) -> list[str]:
    """Return each method's name, with those of the shared ``settings`` that apply to it."""
    descriptions = []
    for config in configs:
        assignments = [f"{n}={config.settings[n]}" for n in settings if n in config.settings]
        descriptions.append(" with ".join(filter(None, [config.name, ", ".join(assignments)])))
    return descriptions
