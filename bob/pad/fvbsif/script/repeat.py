"""``fvbsif repeat``"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from .options import read_method_config
from .runs import RecordedCommand, RunnerOptions, add_runner_options

#: The keys of a manifest that can explain a difference in the scores.
_COMPARED_KEYS = ("parameters", "method_files", "config_files", "versions", "code", "samples")
_COMMON_KEY_TYPES = {
    **dict.fromkeys(("date", "scores", "code", "samples"), str),
    **dict.fromkeys(("parameters", "versions"), dict),
}
_BOB_KEY_TYPES = {"arguments": list, "groups": list, "config_files": dict}
_RUNNER_KEY_TYPES = {
    **dict.fromkeys(("method", "name", "plan", "split"), str),
    **dict.fromkeys(("settings", "variant", "method_files"), dict),
    "data": list,
    "fraction": float,
}


@click.command(cls=RecordedCommand)
@click.argument("run_path", metavar="RUN", type=click.Path(exists=True, path_type=Path))
@add_runner_options("repeated")
def repeat(run_path: Path, **options: Any) -> None:
    """Train and score a run again from its manifest, and check that the scores are equal.

    RUN is a run's directory, from compare, study or `bob pad run-pipeline`, or its run.json. The
    paths in it are relative to the working directory, and the method and config files that it
    names are executed. The exit code is 1 if the scores differ.

    \b
    Example:
      fvbsif repeat comparison/nuaa-default/fvbsif/seed-0
    """
    from ..evaluation.manifest import BOB_PLAN, read_run_manifest

    manifest, runner = _read_manifest(run_path), RunnerOptions(**options)
    repeat_run = _repeat_bob_run if manifest["plan"] == BOB_PLAN else _repeat_experiment_run
    directory = repeat_run(manifest, runner)

    repeated = read_run_manifest(directory)
    changes = []
    for key in _COMPARED_KEYS:
        old, new = manifest.get(key), repeated.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            names = [name for name in old | new if old.get(name) != new.get(name)]
            changes += [f"{name} ({old.get(name)} to {new.get(name)})" for name in names]
        elif old != new:
            changes.append(key)
    if changes:
        click.echo(f"Changed since {manifest['date']}: {', '.join(changes)}.")
    if repeated["scores"] != manifest["scores"]:
        raise click.ClickException(f"The scores in '{directory}' differ from those of the run.")
    click.echo(f"The score files in '{directory}' equal those of the run, byte for byte.")


def _repeat_experiment_run(manifest: dict[str, Any], runner: RunnerOptions) -> Path:
    """Repeat a run of ``compare`` or ``study``, and return its new directory."""
    from ..experiments.runner import ERROR_NAME, Run
    from ..experiments.splits import make_splits

    config = replace(
        read_method_config(manifest["method"]),
        name=manifest["name"],
        variant=manifest["variant"],
        # JSON has no tuples.
        settings={k: tuple(v) if type(v) is list else v for k, v in manifest["settings"].items()},
    )
    plan = manifest["plan"], manifest["data"], manifest["fraction"]
    if not (splits := [s for s in make_splits(*plan)[0] if s.title == manifest["split"]]):
        raise ValueError(f"The data no longer has the split {manifest['split']}.")
    run = Run(config, splits[0])
    directory = run.get_directory(runner.output_directory)
    _validate_no_finished_run(directory)
    if runner.run([run], *plan):
        raise click.ClickException(f"The run failed: see '{directory / ERROR_NAME}'.")
    return directory


def _repeat_bob_run(manifest: dict[str, Any], runner: RunnerOptions) -> Path:
    """Run Bob's command again, in a subprocess because the adapter reads ``sys.argv``."""
    import subprocess
    import sys
    from importlib.metadata import distribution

    from .._utils.optional import require_bob
    from ..evaluation.manifest import read_run_manifest

    directory = runner.output_directory
    _validate_no_finished_run(directory)
    # Of a repeated option the last one counts, except that each -g adds a group.
    options = {"-o": directory, "-n": runner.jobs, "-l": runner.dask_client}
    pairs = [*options.items(), *(("-g", group) for group in manifest["groups"])]
    arguments = [*manifest["arguments"], *(item for pair in pairs if pair[1] for item in pair)]
    with require_bob("Repeating a run of `bob pad run-pipeline`"):
        (script,) = distribution("bob").entry_points.select(group="console_scripts", name="bob")
    # This interpreter's own Bob, which need not be on PATH.
    code = f"from {script.module} import {script.attr} as main; main(prog_name='bob')"
    command = [sys.executable, "-P", "-c", code, "pad", "run-pipeline"]
    if subprocess.call([*command, *map(str, arguments)]) or not read_run_manifest(directory):
        raise click.ClickException(f"Bob's run in '{directory}' did not finish.")
    return directory


def _validate_no_finished_run(directory: Path) -> None:
    """A runner would resume from that run instead of repeating it, or else supersede it."""
    from ..evaluation.manifest import read_run_manifest

    if read_run_manifest(directory):
        raise ValueError(f"'{directory}' already has a finished run. Choose another -o.")


def _read_manifest(path: Path) -> dict[str, Any]:
    import json

    from ..evaluation.manifest import BOB_PLAN, RUN_MANIFEST_NAME

    path = path / RUN_MANIFEST_NAME if path.is_dir() else path
    try:
        manifest = json.loads(path.read_bytes())
        key_types = _BOB_KEY_TYPES if manifest["plan"] == BOB_PLAN else _RUNNER_KEY_TYPES
        if all(isinstance(manifest[key], t) for key, t in (_COMMON_KEY_TYPES | key_types).items()):
            return manifest
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        pass
    raise ValueError(
        f"'{path}' is missing, or records no settings. Pass a run's directory from this release, "
        "such as comparison/PROTOCOL/METHOD/seed-0 or the -o of `bob pad run-pipeline`."
    )
