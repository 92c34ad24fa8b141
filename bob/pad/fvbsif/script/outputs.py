"""Validation of output paths, so that a mistyped ``-o`` cannot overwrite the user's data."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def validate_output(
    path: Path,
    inputs: Iterable[Path | str],
    suffixes: Sequence[str] = (),
    *,
    replaceable_suffixes: Sequence[str] = (),
) -> None:
    """Raise an error, before any work, if ``path`` is not writable or holds the user's data.

    An output never replaces one of ``inputs``, a photo, a video, a list or a run's manifest.

    Parameters
    ----------
    path
        The output file.
    inputs
        The files that the command reads. They need not exist.
    suffixes
        If given, ``path`` must have one of these suffixes.
    replaceable_suffixes
        If given, a new file may have any suffix, but an existing file must have one of these.
    """
    from .._utils.files import resolve_output_path

    if str(path).startswith("-"):
        raise ValueError(
            f"The output path must not start with '-', got '{path.parts[0]}'. "
            "It cannot be standard output."
        )
    target = resolve_output_path(path)
    input_paths = filter(os.path.exists, map(os.path.expanduser, inputs))
    if target.exists() and any(map(target.samefile, input_paths)):
        raise ValueError(f"The output '{path}' is also an input. Choose another path.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"The output '{path}' must end in {' or '.join(suffixes)}.")
    if description := _classify_protected_file(target, suffixes, replaceable_suffixes):
        raise ValueError(f"The output '{path}' names {description}. Choose another path.")
    directory = next(parent for parent in target.absolute().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        raise PermissionError(f"Cannot write '{path}': '{directory}' is not a writable directory.")


def _classify_protected_file(
    path: Path, suffixes: Sequence[str], replaceable_suffixes: Sequence[str]
) -> str | None:
    """Return what ``path`` is if it must not be written, and otherwise None."""
    from ..database.media_files import is_media_file
    from ..database.user_data import is_list
    from ..evaluation.manifest import MANIFEST_NAME, RUN_MANIFEST_NAME

    suffix, has_content = path.suffix.lower(), path.exists() and path.stat().st_size > 0
    if is_media_file(path):
        is_figure = suffix in suffixes and (not has_content or _has_creator_tag(path))
        return None if is_figure else "a photo or video"
    if not has_content:
        return None
    if is_list(path):
        return "a list of samples"
    if path.name in (MANIFEST_NAME, RUN_MANIFEST_NAME) and path.with_name(MANIFEST_NAME).exists():
        return "the manifest of a run"
    if replaceable_suffixes and suffix not in replaceable_suffixes:
        expected = " or ".join(filter(None, replaceable_suffixes))
        return f"an existing file that does not end in {expected}"
    return None


def _has_creator_tag(path: Path) -> bool:
    """Return whether this package wrote the image. A figure and a photo have the same suffix."""
    from PIL import Image

    from .._utils.files import CREATOR_TAG

    try:
        with Image.open(path) as image:
            return image.info.get("Creator") == CREATOR_TAG
    except (OSError, Image.DecompressionBombError):
        return False
