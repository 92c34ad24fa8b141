"""The settings of a run, read from the runner's options or from Bob's wrappers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import click
from click.core import ParameterSource

from .._utils.optional import require_bob
from .._utils.parallel import ParallelExecutor
from ..database.layout import format_directory_remedy
from ..database.pad_database import PadDatabase
from ..evaluation.manifest import CHECKPOINT_DIRECTORY_NAME
from ..script.console import show_progress
from .command_line import get_runner_context

NamedSteps = list[tuple[str, Any]]

_SERIAL_SCHEDULERS = ("single-threaded", "sync", "synchronous")
# The stock databases whose name differs from the NAME in bob.db.NAME.directory.
_SETTING_NAMES = {"casia-fsd": "casia_fasd", "oulunpu": "oulu_npu"}


@dataclass(frozen=True)
class RunSettings:
    """The arguments of Bob's ``execute_pipeline``, which it does not pass to the pipeline."""

    executor: ParallelExecutor
    output_directory: Path | None = None
    uses_checkpoints: bool = False
    #: This and the following fields are known only under the command.
    database: Any = None
    #: In the order of scoring, including repeats.
    groups: Sequence[str] = ()
    decision_function: str = "decision_function"

    @classmethod
    def read(cls, steps: NamedSteps) -> Self:
        """Read the command's options or, without a command, the wrappers around ``steps``."""
        with require_bob("PadPipeline.fit"):
            import distributed
            from bob.pipelines import CheckpointWrapper, ToDaskBag

        context = get_runner_context()
        if context and "decision_function" in context.params:
            return cls(
                _make_command_executor(context),
                Path(context.params["output"]),
                context.params["checkpoint"],
                context.params["database"],
                tuple(context.params["groups"]),
                context.params["decision_function"],
            )
        executor, output_directory = ParallelExecutor(), None
        for layer in (layer for _, step in steps for layer in _iter_layers(step)):
            if isinstance(layer, CheckpointWrapper) and layer.features_dir:
                output_directory = output_directory or Path(layer.features_dir).parent
            elif isinstance(layer, ToDaskBag):
                with suppress(ValueError):  # There is no client.
                    client = distributed.default_client()
                    executor = ParallelExecutor(client=client, partition_size=layer.partition_size)
        return cls(executor, output_directory, output_directory is not None)

    @property
    def checkpoint_directory(self) -> Path | None:
        if self.output_directory and self.uses_checkpoints:
            return self.output_directory / CHECKPOINT_DIRECTORY_NAME
        return None

    @property
    def data_name(self) -> str | None:
        """The description of the database in the model's provenance."""
        if isinstance(self.database, PadDatabase):
            return repr(self.database)
        return getattr(self.database, "name", None)

    @property
    def missing_files_remedy(self) -> str:
        name = getattr(self.database, "name", None)
        if name is None or isinstance(self.database, PadDatabase):
            return "Check the paths."
        return format_directory_remedy(_SETTING_NAMES.get(name, name.replace("-", "_")))

    def load_test_samples(self) -> dict[str, Sequence[Any]]:
        """Return the samples of dev and eval, even of a group that only a later run scores."""
        database_groups = self.database.groups() if hasattr(self.database, "groups") else ()
        groups = sorted({*self.groups, *database_groups} & {"dev", "eval"})
        return {group: self.database.predict_samples(group=group) for group in groups}


def unwrap_steps(steps: NamedSteps) -> NamedSteps:
    """Return ``steps`` as they were before ``bob.pipelines.wrap``."""
    from bob.pipelines import ToDaskBag

    return [
        (name, [*_iter_layers(step)][-1]) for name, step in steps if type(step) is not ToDaskBag
    ]


def _iter_layers(step: Any) -> Iterator[Any]:
    """Yield the wrappers around an estimator from the outermost, and then the estimator."""
    from bob.pipelines import CheckpointWrapper, DaskWrapper, SampleWrapper

    yield step
    if isinstance(step, CheckpointWrapper | DaskWrapper | SampleWrapper):
        yield from _iter_layers(step.estimator)


def _make_command_executor(context: click.Context) -> ParallelExecutor:
    options = context.params
    client = options["dask_client"]
    if options["no_dask"] or client is None:
        return ParallelExecutor(1, track_progress=show_progress)
    if not isinstance(client, str):  # Bob has already scaled it to --dask-n-workers.
        return ParallelExecutor(None, client, show_progress, options["dask_partition_size"])
    # The runner's default is also "single-threaded", yet with it Bob trains on all cores.
    is_explicit = context.get_parameter_source("dask_client") is ParameterSource.COMMANDLINE
    n_jobs = 1 if is_explicit and client in _SERIAL_SCHEDULERS else options["dask_n_workers"]
    return ParallelExecutor(n_jobs, track_progress=show_progress)
