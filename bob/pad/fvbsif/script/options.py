"""Options and inputs that several commands share.

Modules of script/ import the library inside functions, so that ``--help`` loads no NumPy.
"""

import ast
import gc
import hashlib
import math
import os
import re
import runpy
import sys
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..experiments.methods import MethodConfig
    from ..method import Method
    from ..types import Entry

STANDARD_INPUT = Path("-")

_TUPLE_OPTIONS = ("views", "blocks", "radii", "block_weights")
# A setting starts at NAME=, so a value may contain commas and a path may contain colons.
_SETTING_START = r"(?=\s*[\w.-]+\s*=)"


def validate_finite(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    """Refuse NaN, which passes ``click.FloatRange``, and infinity."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


def _parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in assignments:
        name, equals_sign, text = (part.strip() for part in assignment.partition("="))
        if not equals_sign:
            raise click.BadParameter(f"expected NAME=VALUE, got '{assignment}'.")
        settings[name] = _parse_setting(name, text)
    return settings


def _parse_setting(name: str, text: str) -> Any:
    from .._utils.estimator import RESOURCE_PARAMETERS

    if name in _TUPLE_OPTIONS:
        return tuple(_parse_literal(item.strip()) for item in text.strip("()[],").split(","))
    return text if name in RESOURCE_PARAMETERS else _parse_literal(text)


def _parse_literal(text: str) -> Any:
    """Return the value of a Python literal, or else ``text`` itself."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
    except (ValueError, TypeError, SyntaxError):
        return text


settings_option = click.option(
    "-s",
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=lambda _context, _option, assignments: _parse_settings(assignments),
    help="Set an option of the method, as in views=face, n_components=256 or filters=mine.npy. "
    "Repeatable.",
)

jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), help="Number of threads.  [default: all cores]"
)


def read_method(text: str) -> "str | Method":
    """Return the method of ``NAME[:SETTINGS]`` or ``FILE.py[:SETTINGS]``; a bare name as it is."""
    config = read_method_config(text)
    return config.method if config.settings else config.base


def read_method_config(text: str) -> "MethodConfig":
    """Parse ``NAME[:SETTINGS]`` or ``FILE.py[:SETTINGS]``, where commas separate the settings."""
    from ..experiments.methods import MethodConfig

    source, *rest = (
        [text] if os.path.isfile(text) else re.split(f":{_SETTING_START}", text, maxsplit=1)
    )
    settings = _parse_settings(re.split(f",{_SETTING_START}", rest[0]) if rest else ())
    if not source.lower().endswith(".py"):
        return MethodConfig(text, source, source, settings)
    path = Path(source).expanduser()
    method, paths = _run_method_file(path)
    hashes = {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in paths.items()}
    return MethodConfig(":".join([path.stem, *rest]), source, method, settings, hashes)


def _run_method_file(path: Path) -> "tuple[Method, dict[str, Path]]":
    """Return a file's ``method``, and the file and the modules beside it that it imports."""
    from ..method import Method

    if not path.is_file():
        raise FileNotFoundError(f"There is no file '{path}'.")
    resolved_path = path.resolve()
    directory, loaded_names = resolved_path.parent, set(sys.modules)
    paths = {path.name: path}
    sys.path.insert(0, str(directory))
    try:
        method = runpy.run_path(str(resolved_path), run_name="user_config").get("method")
    except Exception as error:  # A user's code may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [
            f", line {frame.lineno}" for frame in frames if frame.filename == str(resolved_path)
        ]
        raise ValueError(
            f"'{path}'{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(str(directory))
        # Unregistered modules are pickled by value, so a dask worker need not find them. It also
        # lets another method file have a different module of the same name.
        new_modules = {n: m for n, m in sys.modules.items() if n.split(".")[0] not in loaded_names}
        for name, module in new_modules.items():
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            prefix = directory / name.split(".")[0]
            is_beside = file == prefix.with_suffix(".py") or file.is_relative_to(prefix)
            if is_beside or (not file.name and prefix.is_dir()):  # A namespace package has no file.
                del sys.modules[name]
                paths |= {name: file} if is_beside else {}
    if not isinstance(method, Method):
        raise ValueError(f"'{path}' must set method = Method(...), from bob.pad.fvbsif.")
    return (method.set_params(name=path.stem) if method.name == Method.name else method), paths


@contextmanager
def optimize_imports() -> Iterator[None]:
    """Speed up the library imports, which are most of the time of scoring one photo.

    Enter it before the first import of NumPy, and only in commands that do not train.
    """
    # Three libraries would each start spinning BLAS threads, and scoring uses none of them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imported objects live as long as the process, so collecting among them is wasted time.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def read_inputs(paths: Iterable[Path]) -> "list[Entry]":
    """Return the photos and videos of files, directories and lists, with unique keys."""
    entries = [entry for path in paths for entry in _read_input(path)]
    # Two directories of the same name would give different files the same key.
    path_counts = Counter(key for key, _ in {(entry.key, entry.path) for entry in entries})
    return [
        replace(entry, key=str(entry.path)) if path_counts[entry.key] > 1 else entry
        for entry in entries
    ]


def _read_input(path: Path) -> "list[Entry]":
    from .._utils.files import shorten_text
    from ..database.user_data import get_dataset_name, read_entries
    from ..types import Entry

    # A missing path is an error of the command, but a broken symlink or text that is too long for
    # a file name is one rejected sample.
    is_invalid_sample = not os.path.exists(path) and (
        os.path.islink(path) or len(os.fsencode(path)) > 255
    )
    if path == STANDARD_INPUT or is_invalid_sample:
        return [Entry(shorten_text(path), path, labelled=False)]
    entries = read_entries(path, labelled=False)
    if entries[0].path == path.expanduser():
        return entries
    dataset_name = get_dataset_name(path)
    return [replace(entry, key=f"{dataset_name}/{entry.key}") for entry in entries]
