"""Per-frame operations on the records of the data path, and their serialization."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..types import (
    MIN_SCORE,
    REJECTED_SCORE,
    CroppedSample,
    FaceCrops,
    Prediction,
    SampleFeatures,
    SampleMetadata,
)
from .parallel import limit_shared_threads

_RECORD_TYPES = {
    cls.__name__: cls for cls in (SampleMetadata, CroppedSample, SampleFeatures, Prediction)
}


class LazySequence(Sequence[Any]):
    """Applies ``function`` to an item of ``items`` on every access, and caches nothing."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any] | np.ndarray) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return self._function(self._items[index])

    def __iter__(self) -> Iterator[Any]:
        return map(self._function, self._items)


def get_frames(item: Any) -> Sequence[Any]:
    """Return the per-frame values of a sample. Any other item is a single frame."""
    if isinstance(item, SampleFeatures):
        return list(item.rows)
    return item.frames if isinstance(item, CroppedSample) else [item]


def get_view(frame: Any, view: str | None) -> Any:
    """Return a view of ``FaceCrops``, or any other frame unchanged."""
    return frame.get_view(view) if isinstance(frame, FaceCrops) else frame


def transform_samples(transform: Callable[[Sequence[Any]], Any], items: Iterable[Any]) -> Any:
    """Apply ``transform``, which maps a list of frames to one output each, to every item.

    A sample becomes ``SampleFeatures``, and stays rejected if it was. Any other item is a single
    frame and becomes its output. If all results are arrays, they are stacked.
    """

    def transform_item(item: Any) -> Any:
        if not isinstance(item, SampleMetadata):
            return transform([item])[0]
        rows = () if item.is_rejected else _stack_arrays(list(transform(get_frames(item))), ndim=1)
        return SampleFeatures(rows, **item.get_metadata())

    with limit_shared_threads():
        return _stack_arrays(list(map(transform_item, items)))


def score_samples(score: Callable[[Sequence[Any]], Any], items: Iterable[Any]) -> np.ndarray:
    """Return each item's mean frame score. ``score`` maps a list of frames to their scores."""

    def score_item(item: Any) -> float:
        if not isinstance(item, SampleMetadata):
            return score([item])[0]
        if item.is_rejected:
            return REJECTED_SCORE
        return max(float(np.mean(score(get_frames(item)))), MIN_SCORE)

    with limit_shared_threads():
        return np.array(list(map(score_item, items)))


def format_status_counts(samples: Iterable[SampleMetadata]) -> str:
    """Return, for example, ``3 of 120 rejected (1 empty, 2 no-face)``."""
    samples = list(samples)
    counts = Counter(sample.status for sample in samples if sample.is_rejected)
    text = f"{counts.total()} of {len(samples)} rejected"
    if counts:
        text += f" ({', '.join(f'{count} {status}' for status, count in sorted(counts.items()))})"
    if replaced_count := sum(sample.is_box_replaced for sample in samples):
        text += f"; detection replaced the box of {replaced_count}"
    return text


def serialize_sample(sample: SampleMetadata) -> dict[str, Any]:
    """Return a record of the data path as the content of an archive."""
    content = {"type": type(sample).__name__, **vars(sample)}
    if isinstance(sample, CroppedSample):
        content["frames"] = [vars(frame) for frame in sample.frames]
    return content


def deserialize_sample(content: dict[str, Any]) -> Any:
    """Invert :func:`serialize_sample`."""
    values = _convert_lists(content)
    if "frames" in values:
        values["frames"] = [FaceCrops(**_convert_lists(frame)) for frame in values["frames"]]
    return _RECORD_TYPES[values.pop("type")](**values)


def _convert_lists(content: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if type(value) is list else value for key, value in content.items()}


def _stack_arrays(values: list[Any], ndim: int | None = None) -> Any:
    are_arrays = all(isinstance(v, np.ndarray) and ndim in (None, v.ndim) for v in values)
    return np.array(values) if are_arrays and len({v.shape for v in values}) <= 1 else values
