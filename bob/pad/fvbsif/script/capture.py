"""``fvbsif capture``"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .models import print_lines
from .options import read_method
from .sources import parse_size

if TYPE_CHECKING:
    import numpy as np

    from ..types import Entry

_DEFAULT_CAMERA_SIZE = 640, 480


def _validate_name(name: str) -> None:
    """Raise BadParameter unless ``train`` reads this subject or species back from a directory."""
    from ..database.user_data import labels

    word = labels.normalize_word(name)
    reserved_words = {*labels.ATTACK_WORDS, *labels.BONAFIDE_WORDS, *labels.GROUPS_BY_WORD}
    if not re.fullmatch(r"[^\W_][\w-]{0,63}", name):
        raise click.BadParameter(f"a name must have only letters, digits, - and _, got {name!r}.")
    if not reserved_words.isdisjoint([word, word.removesuffix("s")]):
        raise click.BadParameter(f"{name!r} is the name of a class or a group. Choose another.")


@click.command()
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.argument("source", default="0")
@click.option(
    "--size",
    metavar="WxH",
    callback=parse_size,
    help="The frame size.  [default: that of DIRECTORY's clips, or else of the source; a camera is "
    "asked for 640x480]",
)
@click.option(
    "--subject",
    metavar="NAME",
    help="Record this person only, who may already have clips.  [default: new numbered people]",
)
@click.option(
    "--species",
    metavar="NAME",
    multiple=True,
    default=["replay"],
    show_default=True,
    help="The attack to record after the live clips, such as replay or print. Repeatable.",
)
@click.option(
    "--clips",
    "clip_count",
    type=click.IntRange(1, 1000),
    default=6,
    show_default=True,
    help="Clips per person and class.",
)
@click.option(
    "--frames",
    "frame_count",
    type=click.IntRange(5, 1800),
    default=60,
    show_default=True,
    help="Frames per clip.",
)
@click.option(
    "--delay",
    "delay_seconds",
    type=click.IntRange(0, 600),
    help="Seconds of preview before each class.  [default: 3, and 0 for a file]",
)
@click.option(
    "-m",
    "--method",
    "method_name",
    default="fvbsif-fusion",
    show_default=True,
    help="The method whose face or iris detector checks the frames.",
)
@click.option("-y", "--yes", is_flag=True, help="Record one person without waiting for Enter.")
@click.option("--no-window", is_flag=True, help="Show the preview in the terminal only.")
def capture(
    directory: Path,
    source: str,
    size: tuple[int, int] | None,
    subject: str | None,
    species: tuple[str, ...],
    clip_count: int,
    frame_count: int,
    delay_seconds: int | None,
    method_name: str,
    yes: bool,
    no_window: bool,
) -> None:
    """Record a training set: each person live, and then a replay of that recording.

    SOURCE is a camera index, by default 0, an http(s) or rtsp(s) URL, or a file. Clips are added
    to DIRECTORY, and none is replaced. Stop with Ctrl-C.
    """
    from .._utils.files import lock_directory
    from ..database.user_data.labels import has_bonafide_word
    from ..io.camera import CLIP_FRAME_RATE, is_live_source, iter_source_images, resize_images
    from ..presets import make_method
    from .preview import Preview
    from .recorder import ClipRecorder

    for name in species if subject is None else (*species, subject):
        _validate_name(name)
    if any(not name[0].isalpha() or has_bonafide_word(name) for name in species):
        raise click.BadParameter("--species must start with a letter, and name an attack.")
    if subject and subject.casefold() in map(str.casefold, species):
        raise click.BadParameter("--subject must differ from --species.")
    if size and (size[0] % 2 or size[1] % 2):
        raise click.BadParameter("--size must have even sides, as H.264 requires.")
    directory, is_live = directory.expanduser(), is_live_source(source)
    cropper = make_method(read_method(method_name)).cropper.restrict_to_largest()
    cropper.load_resources()
    delay_frame_count = CLIP_FRAME_RATE * (3 * is_live if delay_seconds is None else delay_seconds)
    recorder = ClipRecorder(cropper, Preview(not no_window), frame_count, delay_frame_count)

    existing_clips = _read_clips(directory)
    size = size or _read_clip_size(existing_clips)
    # The source is tried first, so that a wrong one fails before a directory or a prompt appears.
    with closing(iter_source_images(source, size or _DEFAULT_CAMERA_SIZE)) as images:
        source_size = _get_even_size(next(images))
    size = size or source_size
    click.echo(f"Recording at {size[0]}x{size[1]}. Each person must agree to be recorded.")

    with lock_directory(directory), ExitStack() as stack:
        stack.callback(_print_progress, directory)
        images = stack.enter_context(closing(iter_source_images(source, size)))
        resized_images = resize_images(images, size)
        while True:
            name = subject or _select_new_subject(_read_clips(directory))
            for attack_type, clip_directory, text in _list_recordings(directory, name, species):
                click.echo(f"\n{text}")
                if not yes:
                    click.prompt("Press Enter to record", "", show_default=False)
                recorder.record_clips(resized_images, clip_directory, clip_count, not attack_type)
                if is_live:  # Left open, it would queue stale frames during the next prompt.
                    images.close()
                    images = stack.enter_context(closing(iter_source_images(source, size)))
                    resized_images = resize_images(images, size)
            if yes or subject:
                return
            missing = _format_missing_clips(_read_clips(directory))
            question = f"A threshold needs {missing}. " * bool(missing) + "Record another person?"
            if not click.confirm(f"\n{question}", default=bool(missing)):
                return


def _list_recordings(
    directory: Path, subject: str, species: tuple[str, ...]
) -> Iterator[tuple[str | None, Path, str]]:
    """Yield the attack type, the directory and the instructions of each recording of a person."""
    bonafide_directory = directory / "bonafide" / subject
    yield None, bonafide_directory, f"Person {subject}, live: sit or stand as a user would."
    for name in dict.fromkeys(species):
        if name == "replay":
            text = (
                f"play the clips in {bonafide_directory} in a loop on a phone or tablet, at full "
                "screen, and hold it in front of the camera"
            )
        else:
            text = f"hold this person's {name} in front of the camera"
        text = f"Person {subject}, {name}: {text}. No live face may be in view."
        yield name, directory / "attack" / name / subject, text


def _read_clips(directory: Path) -> "list[Entry]":
    from ..database.media_files import list_media_files
    from ..database.user_data.directory import read_directory

    if not (directory.is_dir() and any(list_media_files(directory))):
        return []
    entries = read_directory(directory, labelled=True)
    for entry in entries:
        if not entry.key.startswith(("bonafide/", "attack/")) or entry.group:
            raise ValueError(
                f"'{directory}' has another layout than bonafide/SUBJECT/ and "
                f"attack/SPECIES/SUBJECT/, as in {entry.key!r}. Choose a new directory."
            )
    return entries


def _read_clip_size(entries: "list[Entry]") -> tuple[int, int] | None:
    """Return the even frame size of the first file that can be decoded."""
    from ..io.errors import DecodeError
    from ..io.reader import read_frames

    for entry in entries:
        with suppress(DecodeError):
            return _get_even_size(read_frames(entry.path, 1)[0].image)
    return None


def _get_even_size(image: "np.ndarray") -> tuple[int, int]:
    height, width = image.shape[:2]
    return width - width % 2, height - height % 2


def _select_new_subject(entries: "list[Entry]") -> str:
    subjects = {entry.subject for entry in entries}
    return next(name for number in count(1) if (name := f"{number:03d}") not in subjects)


def _format_missing_clips(entries: "list[Entry]") -> str:
    from ..training.verdict import format_missing_data

    bonafide_count = sum(entry.is_bonafide for entry in entries)
    subject_count = len({entry.subject for entry in entries} - {None})
    return format_missing_data(subject_count, bonafide_count, len(entries) - bonafide_count)


def _print_progress(directory: Path) -> None:
    from ..training.provenance import count_labels

    entries = _read_clips(directory)
    counts = ", ".join(f"{total} {label}" for label, total in count_labels(entries).items())
    print_lines(f"\nClips in {directory}: {counts or 'none'}.")
    bonafide_subjects = {entry.subject for entry in entries if entry.is_bonafide and entry.subject}
    for subject in sorted(bonafide_subjects - {e.subject for e in entries if not e.is_bonafide}):
        print_lines(f"Person {subject} has no attack. Record one with --subject {subject}.")
    if missing := _format_missing_clips(entries):
        click.echo(f"A threshold needs {missing}.")
    else:
        path = shlex.quote(os.path.join(".", directory))
        print_lines(f"That is enough for a threshold. Next: fvbsif train {path} -o camera.model")
