"""Conversion of Bob's samples, including those of its stock databases, without importing Bob.

This is the only module that reads Bob's private attributes ``_load`` and ``_delayed_attributes``,
and only for speed. The public ``data`` decodes a stock video in full, and ``annotations`` scans a
whole archive for each sample; the private attributes name the files. A sample that lacks them is
read through the public ones.
"""

import json
import os
import tarfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from .._utils.archive import hash_object
from .._utils.samples import LazySequence
from ..types import DEFAULT_SPECIES, BoundingBox, Boxes, Entry, SampleFeatures
from .errors import ReadError, find_os_error


def is_bob_batch(X: Any) -> bool:
    """Return whether ``X`` is the ``SampleBatch`` that Bob's sample wrapper passes to a step."""
    return hasattr(X, "samples") and hasattr(X, "sample_attribute")


def convert_bob_batch(X: Sequence[Any], min_ndim: int = 2) -> Sequence[Any]:
    """Lazily convert Bob's images to RGB arrays, and its videos to ``SampleFeatures`` of those.

    Any other ``X`` is returned unchanged, as is an array of fewer than ``min_ndim`` dimensions.
    """
    return LazySequence(partial(_convert_data, min_ndim), X) if is_bob_batch(X) else X


def convert_bob_samples(samples: Sequence[Any]) -> list[Entry]:
    """Return an entry for each sample, without decoding any stock video."""
    archived_boxes = _read_archived_boxes(samples)
    return [_convert_sample(sample, archived_boxes) for sample in samples]


def _convert_data(min_ndim: int, data: Any) -> Any:
    if not hasattr(data, "indices") and getattr(data, "ndim", 0) < min_ndim:
        return data
    array = _move_channels_last(data)
    if not array.size:
        return SampleFeatures(status="no-face")
    return SampleFeatures(list(array)) if array.ndim == 4 else array


def _convert_sample(sample: Any, archived_boxes: Mapping[str, Boxes]) -> Entry:
    if entry := getattr(sample, "_entry", None):
        # Dask's workers may have another working directory.
        return replace(entry, source=entry.path.absolute())
    key = str(getattr(sample, "key", ""))
    make_entry = partial(Entry, key=key, allows_box_fallback=True, **_get_labels(sample))
    member_name = _get_archive_member(sample)
    try:
        boxes = archived_boxes.get(member_name) if member_name else _read_boxes(sample)
    except ReadError as error:
        return make_entry(source=key, load_error=str(error))

    # A stock video is a deferred constructor call. Making the call would decode the file twice.
    loader = getattr(sample, "_load", None)
    if isinstance(loader, partial) and getattr(loader.func, "__name__", "") == "VideoAsArray":
        transform_video = loader.keywords.get("transform")
        transform = transform_video and _FrameTransform(transform_video)
        path = os.path.abspath(loader.keywords["path"])
        return make_entry(source=path, boxes=boxes, transform=transform)

    try:
        data = sample.data
        if data is None:
            raise ValueError("its data is None")
    except MemoryError:
        raise
    except Exception as error:  # A database's loader may raise anything for a corrupt file.
        first_line = str(error).partition("\n")[0]
        return make_entry(source=key, load_error=f"{key}, {first_line}")
    if isinstance(data, str | os.PathLike):
        return make_entry(source=os.path.abspath(data), boxes=boxes)
    if isinstance(boxes, Mapping) and hasattr(data, "indices"):
        # The annotations index the file's frames, and the data is a subset of those.
        boxes = {row: boxes[index] for row, index in enumerate(data.indices) if index in boxes}
    return make_entry(source=_LazySampleArray(sample), boxes=boxes)  # type: ignore[arg-type]


def _get_labels(sample: Any) -> dict[str, Any]:
    attack_type = getattr(sample, "attack_type", None) or None
    if hasattr(sample, "is_bonafide"):
        attack_type = None if sample.is_bonafide else attack_type or DEFAULT_SPECIES
    subject = getattr(sample, "subject", None)
    return {"attack_type": attack_type, "subject": None if subject in (None, "") else str(subject)}


@dataclass(frozen=True, eq=False)
class _LazySampleArray:
    """A sample's image or video with the channels last, loaded on each conversion to an array."""

    sample: Any

    def __array__(self, dtype: type | None = None) -> np.ndarray:
        return _move_channels_last(self.sample.data)


def _move_channels_last(data: Any) -> np.ndarray:
    if not isinstance(data, np.ndarray):
        # Bob's croppers yield None for a frame without a face.
        data = np.array([frame for frame in data if frame is not None])
    if data.dtype.kind == "f" and data.size and data.max() > 1:
        data = np.rint(data).clip(0, 255).astype(np.uint8)  # Bob's floats range from 0 to 255.
    if data.ndim >= 3 and data.shape[-3] in (1, 3):
        return np.moveaxis(data, -3, -1)
    is_grey_video = data.ndim == 3 and data.shape[-1] > 4
    return data[..., None] if is_grey_video else data


class _FrameTransform:
    """Applies a transform of Bob's ``(frames, 3, height, width)`` videos to one RGB frame."""

    def __init__(self, transform_video: Callable[[np.ndarray], np.ndarray]) -> None:
        self._transform_video = transform_video
        # bob.pad.face only flips and transposes, so one asymmetric image identifies its transform.
        # A user's function may depend on anything, and gets no key.
        if str(getattr(transform_video, "__module__", "")).startswith("bob.pad.face."):
            self.cache_key = hash_object(self(np.arange(72, dtype=np.uint8).reshape(4, 6, 3)))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return np.moveaxis(self._transform_video(np.moveaxis(image, 2, 0)[None])[0], 0, 2)


def _read_boxes(sample: Any) -> Boxes:
    try:
        annotations = getattr(sample, "annotations", None)
    except (OSError, ValueError) as error:
        if (os_error := find_os_error(error)) and not isinstance(os_error, FileNotFoundError):
            raise ReadError.from_os_error(os_error, "the box file") from None
        return None  # A missing or corrupt annotation file falls back to detection.
    return _convert_annotations(annotations)


def _get_archive_member(sample: Any) -> str | None:
    """Return ``ARCHIVE:MEMBER`` if the sample's annotations are in a tar file."""
    reader = (getattr(sample, "_delayed_attributes", None) or {}).get("annotations")
    name = str(getattr(reader, "keywords", {}).get("file_name", ""))
    return name if ".tar" in name.rpartition(":")[0] else None


def _read_archived_boxes(samples: Sequence[Any]) -> dict[str, Boxes]:
    """Return the boxes by ``ARCHIVE:MEMBER``, in a single pass over each archive."""
    required_names = set(filter(None, map(_get_archive_member, samples)))
    boxes_by_name = {}
    for path in {name.rpartition(":")[0] for name in required_names}:
        with tarfile.open(path, "r|*") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                # The members may be nested in additional top-level directories.
                parts = PurePosixPath(member.name).parts
                names = {f"{path}:{'/'.join(parts[depth:])}" for depth in range(len(parts))}
                if matches := names & required_names:
                    with suppress(ValueError):  # A corrupt member falls back to detection.
                        annotations = json.load(archive.extractfile(member))  # type: ignore[arg-type]
                        boxes_by_name[max(matches, key=len)] = _convert_annotations(annotations)
    return boxes_by_name


def _convert_annotations(annotations: Any) -> Boxes:
    """Convert Bob's annotations of an image, or of each frame of a video."""
    if not isinstance(annotations, Mapping):
        return None
    bbox_by_index = {
        int(key): bbox
        for key, points in annotations.items()
        if str(key).isdigit() and (bbox := _convert_points(points))
    }
    return bbox_by_index or _convert_points(annotations)


def _convert_points(points: Any) -> BoundingBox | None:
    """Convert two corners, or the circle of an iris. Bob's points are ``(y, x)``."""
    if not isinstance(points, Mapping):
        return None
    if "topleft" in points and "bottomright" in points:
        (top, left), (bottom, right) = points["topleft"], points["bottomright"]
        return left, top, right - left, bottom - top
    if "center" in points and "radius" in points:
        (y, x), radius = points["center"], points["radius"]
        return x - radius, y - radius, 2 * radius, 2 * radius
    return None
