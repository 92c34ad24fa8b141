"""Face or eye crops of the samples with the worst errors."""

import io
from collections.abc import Sequence

from PIL import Image

from ...database.pad_database import read_dataset
from ...preprocessor.face import FaceCropper
from ...preprocessor.iris import IrisCropper
from ...types import FULL_FRAME_BBOX, Entry
from ..page import Thumbnail
from ..score_rows import normalize_key
from .results import FileResult
from .sections import find_worst_errors

_THUMBNAIL_SIDE = 160
_SAMPLED_FRAME_COUNT = 3


def make_error_thumbnails(
    results: Sequence[FileResult], dataset: str
) -> tuple[list[Thumbnail], list[str]]:
    """Return the thumbnails of the worst errors, and a note if some are unavailable.

    Only files of the database, directory or list ``dataset`` are read, never a path from a score
    file.
    """
    errors = [(result, row) for result in results for row in find_worst_errors(result).itertuples()]
    entries = _find_entries({row.key for _, row in errors}, dataset)
    if errors and not entries:
        raise ValueError(
            f"'{dataset}' contains none of the worst errors, such as {errors[0][1].key!r}. "
            "Pass --faces the database, directory or list that was scored."
        )
    jpegs = {key: _encode_crop(entry) for key, entry in entries.items()}
    thumbnails = [
        Thumbnail(jpeg, [f"{result.display_name}, {result.group}", row.error, row.key])
        for result, row in errors
        if (jpeg := jpegs.get(row.key))
    ]
    if missing_count := len(errors) - len(thumbnails):
        return thumbnails, [f"Errors whose file, face or eye was not found: {missing_count}."]
    return thumbnails, []


def _find_entries(keys: set[str], dataset: str) -> dict[str, Entry]:
    _, entries = read_dataset(dataset, allow_duplicates=True)
    # `fvbsif score` may use the path as the key, and a database prefixes keys with its name.
    entries_by_name = {
        normalize_key(name): entry
        for entry in entries
        for name in (entry.path.as_posix(), entry.key)
    }
    return {
        key: entry
        for key in keys
        if (entry := entries_by_name.get(key) or entries_by_name.get(key.partition("/")[2]))
    }


def _encode_crop(entry: Entry) -> bytes | None:
    """Return a JPEG of the face or else the iris, since a score file does not name the modality."""
    # Faces are tried first, so that a false iris detection never exposes a whole photo.
    cropper_types = [IrisCropper] if entry.boxes == FULL_FRAME_BBOX else [FaceCropper, IrisCropper]
    for cropper_type in cropper_types:
        if frames := cropper_type(_SAMPLED_FRAME_COUNT, _THUMBNAIL_SIDE).crop(entry).frames:
            buffer = io.BytesIO()
            Image.fromarray(frames[0].get_view()).save(buffer, "JPEG", quality=90)
            return buffer.getvalue()
    return None
