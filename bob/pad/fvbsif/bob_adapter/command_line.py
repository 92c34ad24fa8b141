"""The arguments of ``bob pad run-pipeline`` that Bob passes to neither pipeline nor database.

The runner silently drops the ``:PROTOCOL`` of ``NAME:PROTOCOL`` and the ``protocol`` of a config
file, and scores dev and eval whether or not they exist. This module does not import Bob.
"""

import hashlib
import os
import shlex
import sys
from contextlib import AbstractContextManager, ExitStack
from importlib.metadata import entry_points
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from .._utils.files import lock_directory

#: The config whose suffix is a directory or list. Any other config's suffix is a protocol.
DATA_CONFIG = "fvbsif-data"


def get_runner_context() -> click.Context | None:
    """Return the context of Bob's PAD or recognition runner, or None if neither is running."""
    context = click.get_current_context(silent=True)
    names = {parameter.name for parameter in context.command.params} if context else set()
    return context if {"config", "database", "groups"} <= names else None


def enter_until_exit(manager: AbstractContextManager[Any]) -> None:
    """Enter ``manager`` until the runner exits. It does not see the runner's exceptions."""
    if context := get_runner_context():
        stack = ExitStack()
        stack.enter_context(manager)
        context.call_on_close(stack.close)


def lock_output_directory() -> None:
    """Lock the runner's output directory until it exits. A repeated call does nothing."""
    context = get_runner_context()
    if context and __name__ not in context.meta:
        enter_until_exit(lock_directory(Path(context.params["output"])))
        context.meta[__name__] = True


def set_default_groups() -> None:
    """Make ``-g`` default to the result of the database's ``get_scored_groups``, if it has one."""
    if not (context := get_runner_context()):
        return

    # click calls this after it has loaded the configs, when database and protocol are final.
    def get_groups() -> tuple[str, ...]:
        database: Any = context.params.get("database")
        has_groups = hasattr(database, "get_scored_groups")
        return database.get_scored_groups() if has_groups else ("dev", "eval")

    context.default_map = {"groups": get_groups, **(context.default_map or {})}


def get_requested_protocols(database: object) -> set[str]:
    """Return the protocols that the runner's arguments and configs request of ``database``."""
    context = get_runner_context()
    if context is None or context.params.get("database") is not database:
        return set()
    protocols = {suffix for name, suffix in _list_suffixes(context) if name != DATA_CONFIG}
    configured = _get_config_variable(context, "protocol")
    return protocols if configured is None else protocols | {str(configured)}


def get_data_path() -> Path:
    """Return the PATH of ``fvbsif-data:PATH``."""
    context = get_runner_context()
    path = dict(_list_suffixes(context)).get(DATA_CONFIG) if context else None
    if not path:
        hint = ", and without -d, which drops it" if context and _find_database_option() else ""
        raise ValueError(f"Give the directory or list after a colon{hint}: {DATA_CONFIG}:PATH")
    return Path(path).expanduser()


def validate_protocol() -> None:
    """Raise ValueError if the runner would ignore a requested protocol."""
    if not (context := get_runner_context()):
        return
    database = context.params.get("database")
    active_protocol = getattr(database, "protocol", None)
    if ignored := get_requested_protocols(database) - {active_protocol}:
        raise ValueError(
            f"This database ignores the protocol setting '{min(ignored)}' and would run "
            f"'{active_protocol}'. Pass the protocol to its constructor in a config file, or use "
            "a database of bob.pad.fvbsif, such as replay-attack-local."
        )
    spec = _find_database_option()
    if _is_entry_point_with_suffix(spec) and spec.rpartition(":")[2] != active_protocol:
        raise ValueError(f"Bob drops the protocol of -d. Write {spec} without -d.")


def make_command_fields(context: click.Context) -> dict[str, Any]:
    """Return the manifest's keys on the runner's arguments, or none if a program passed those."""
    if context.info_name not in sys.argv:
        return {}
    arguments = sys.argv[sys.argv.index(context.info_name) + 1 :]
    paths = [path for path in arguments if path.endswith(".py") and os.path.isfile(path)]
    return {
        "command": shlex.join(["bob", "pad", "run-pipeline", *arguments]),
        "arguments": arguments,
        "config_files": {p: hashlib.sha256(Path(p).read_bytes()).hexdigest() for p in paths},
    }


def _find_database_option() -> str:
    """Return the text of ``-d``, or "". click's context holds only the loaded database."""
    for previous, argument in reversed(list(pairwise(sys.argv))):  # The last one wins.
        if previous in ("-d", "--database"):
            return argument
        if argument.startswith(("-d", "--database=")):
            return argument.removeprefix("-d").removeprefix("--database=")
    return ""


def _is_entry_point_with_suffix(spec: str) -> bool:
    """After a file or module name, the suffix names a variable instead, which clapper honours."""
    name = spec.rpartition(":")[0]
    return bool(name and entry_points(group="bob.pad.database", name=name))


def _get_config_variable(context: click.Context, name: str) -> Any:
    return getattr(context, "config_context", {}).get(name)


def _list_suffixes(context: click.Context) -> list[tuple[str, str]]:
    """Return the two parts of each ``NAME:SUFFIX`` that clapper has loaded as ``NAME``."""
    specs = list(context.params.get("config") or ())
    spec = _get_config_variable(context, "database")
    if isinstance(spec, str) and _is_entry_point_with_suffix(spec) and not _find_database_option():
        specs.append(spec)
    partitions = (spec.rpartition(":") for spec in specs)
    return [(name, suffix) for name, colon, suffix in partitions if colon]
