"""Atomic writes, directory locks, and safe text for messages and CSV cells."""

import csv
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # It imports NumPy, which ``--help`` must not load.
    from ..types import PathLike

#: The creator tag of the images that this package writes. Only such images are overwritten.
CREATOR_TAG = "bob.pad.fvbsif"
#: The name prefix of a file that is still being written.
PARTIAL_PREFIX = ".partial-"


@contextmanager
def add_path_to_errors(path: "PathLike") -> Iterator[None]:
    """Add ``path`` to an OSError that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def resolve_output_path(path: "PathLike") -> Path:
    """Return the regular file that a write to ``path`` replaces or creates, following symlinks."""
    # The final rename would replace a pipe or a device such as /dev/null.
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"The output '{path}' is not a regular file. Choose another path.")
    return Path(os.path.realpath(path) if os.path.islink(path) else path)


@contextmanager
def write_atomically(path: "PathLike") -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to ``path`` on success.

    A symlink stays a symlink, and a replaced file keeps its permissions.
    """
    target = resolve_output_path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{Path(path).suffix}")
    try:
        if target.exists():
            temporary_path.touch(0o600)  # The target may be private.
        with add_path_to_errors(path):
            yield temporary_path
        with suppress(OSError):  # Some file systems have no permissions.
            shutil.copymode(target, temporary_path)
        os.replace(temporary_path, target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: "PathLike", content: bytes | str) -> None:
    """Write ``content`` atomically. Text is encoded as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_csv(path: "PathLike", rows: Iterable[Iterable[object]], line_end: str = "\r\n") -> None:
    """Write ``rows`` atomically as UTF-8."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file, lineterminator=line_end).writerows(rows)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Lock ``directory`` or raise OSError at once. The OS releases a killed process's lock."""
    from filelock import FileLock, Timeout  # It imports asyncio, which scoring does not need.

    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / ".lock", timeout=0))
        except Timeout:
            raise OSError(
                f"Another run is using the directory '{directory}'. Wait for it, or choose "
                "another with -o."
            ) from None
        yield


def validate_missing_count(
    missing: Sequence[object], total_count: int, description: str, remedy: str
) -> None:
    """Raise FileNotFoundError if most files are missing, which indicates a configuration error."""
    if 2 * len(missing) > total_count:
        raise FileNotFoundError(
            f"{len(missing)} of {total_count} {description} (first: {shorten_text(missing[0])}). "
            f"{remedy}"
        )


def escape_formula(text: str) -> str:
    """Return ``text`` as a CSV cell that a spreadsheet does not evaluate."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def escape_surrogates(text: str) -> str:
    """Return ``text`` encodable as UTF-8, which a file name need not be."""
    return text.encode(errors="backslashreplace").decode()


def replace_control_characters(text: str) -> str:
    """Replace line breaks and other control characters, such as terminal escapes, by spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def shorten_text(value: object) -> str:
    """Return one line of at most 160 characters. A supposed path can be megabytes of text."""
    text = str(value).replace("\n", " ")
    return text if len(text) <= 160 else f"{text[:60]}...{text[-90:]}"


def get_user_cache_directory() -> Path:
    """Return the package's cache directory. Without a home directory, the path may be relative."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache_home, "bob.pad.fvbsif")
