"""Small simulated databases of faces and of eyes, generated on first use."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from .._utils.files import get_user_cache_directory, write_atomically
from ..types import EYE_COLUMN, FULL_FRAME_BBOX, SIMULATED, WARNING_COLUMN, Entry
from .simulate import make_scene, simulate_frames, simulate_print, simulate_screen, write_video
from .simulate_eyes import make_eye
from .source import DataSource

# Increment a version when its files change, to invalidate cached copies.
_FACE_CACHE_NAME = "simulated-demo-2"
_IRIS_CACHE_NAME = "simulated-demo-iris-1"

_SUBJECT_GROUPS = ("train",) * 4 + ("dev",) * 4 + ("eval",) * 4
_ATTACK_SIMULATORS = {"print": simulate_print, "screen": simulate_screen}
_FRAME_COUNT = 6


class FaceDemo(DataSource):
    """Videos. A subject is a set of captures of one of two portraits."""

    name = "fvbsif-demo"
    default_protocol = "default"

    def read_entries(self) -> list[Entry]:
        entries = []
        for (subject, group), (capture, species) in product(
            enumerate(_SUBJECT_GROUPS, start=1), enumerate((None, None, "print", "screen"), start=1)
        ):
            key = f"simulated_{subject:02d}_{capture}_{species or 'bonafide'}.mp4"
            path = _cache_file(_FACE_CACHE_NAME, key, _write_face, subject, capture, species)
            columns = {WARNING_COLUMN: SIMULATED}
            entries.append(Entry(key, path, species, f"{subject:02d}", group, columns=columns))
        return entries


class IrisDemo(DataSource):
    """Grey images of both eyes of each subject."""

    name = "fvbsif-demo-iris"
    default_protocol = "default"
    contains_faces = False

    def read_entries(self) -> list[Entry]:
        entries = []
        for (subject, group), (eye_index, eye), (capture, species) in product(
            enumerate(_SUBJECT_GROUPS, start=1),
            enumerate(("left", "right")),
            enumerate((None,) * 4 + ("print",) * 2, start=1),
        ):
            key = f"simulated_{subject:02d}_{eye}_{capture}_{species or 'bonafide'}.png"
            identity = 2 * subject + eye_index
            path = _cache_file(_IRIS_CACHE_NAME, key, _write_eye, identity, capture, species)
            columns = {WARNING_COLUMN: SIMULATED, EYE_COLUMN: eye}
            entries.append(
                Entry(key, path, species, f"{subject:02d}", group, FULL_FRAME_BBOX, columns)
            )
        return entries


def _cache_file(cache_name: str, key: str, write: Callable[..., None], *arguments: object) -> Path:
    """Return the path of a cached file, after ``write(path, *arguments)`` if it is missing."""
    path = get_user_cache_directory().expanduser().absolute() / cache_name / key
    try:
        if not path.exists():
            write(path, *arguments)
    except OSError as error:
        raise OSError(
            f"Cannot write the demo files to '{path.parent}' ({error.strerror}). "
            "Set XDG_CACHE_HOME to a writable directory."
        ) from error
    return path


def _write_face(path: Path, subject: int, capture: int, species: str | None) -> None:
    rng = np.random.default_rng([subject, capture])
    image, _ = make_scene(subject, rng)
    if species:
        image = _ATTACK_SIMULATORS[species](image, rng)
    write_video(path, simulate_frames(image, rng, _FRAME_COUNT))


def _write_eye(path: Path, identity: int, capture: int, species: str | None) -> None:
    rng = np.random.default_rng([identity, capture])
    image, _ = make_eye(identity, rng)
    if species:
        image = _ATTACK_SIMULATORS[species](image, rng)
    with write_atomically(path) as temporary_path:
        Image.fromarray(image[..., 0]).save(temporary_path, "PNG", compress_level=1)
