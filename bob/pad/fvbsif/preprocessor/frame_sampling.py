"""Sampling the frames of a photo or video, and merging their crops and statuses into one sample."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import ceil

from .._utils.parallel import map_frames
from .._utils.sampling import sample_stratified_indices, sample_uniform_indices
from ..annotator.content import is_unlit, measure_brightness
from ..annotator.quality import pool_quality_issues
from ..io.decode_pass import Timeline
from ..io.reader import RETRY_FACTOR, FrameReader
from ..types import CroppedSample, Frame

#: Returns the crops of each face in one frame, or the frame's rejection.
FrameCropper = Callable[[Frame], CroppedSample]

# A longer video gets as many samples as one of this duration.
_MAX_DENSE_SECONDS = 30
# A frame may be unlit if it is much darker than this mean level, or than another sampled frame.
_TYPICAL_BRIGHTNESS = 64
_CORRUPT_FRAME = CroppedSample(status="undecodable", note="sampled frames cannot be decoded")


def crop_uniformly(reader: FrameReader, crop_frame: FrameCropper, n_frames: int) -> CroppedSample:
    """Crop ``n_frames`` uniformly spaced frames, with a denser retry if too few are valid."""
    # The second pass includes the frames of the first, which are not cropped again.
    results_by_index: dict[int, CroppedSample] = {}

    def crop_once(frame: Frame) -> CroppedSample:
        if frame.index not in results_by_index:
            results_by_index[frame.index] = crop_frame(frame)
        return results_by_index[frame.index]

    for frame_count in n_frames, RETRY_FACTOR * n_frames:
        results = list(map_frames(crop_once, reader.iter_frames(frame_count)))
        rejection = _find_rejection(results, reader.sampled_count, reader.note)
        if not (rejection and reader.can_retry):
            break
    valid_results = [result for result in results if not result.is_rejected]
    indices = sample_uniform_indices(len(valid_results), n_frames)
    selected_results = [valid_results[index] for index in indices]
    return rejection or _merge_frames(selected_results, results, reader.note)


def crop_densely(
    reader: FrameReader, crop_frame: FrameCropper, n_frames: int, frames_per_second: float
) -> CroppedSample:
    """Crop a random frame of each interval, and keep the gaps that rejected frames leave."""
    results_by_index: dict[int, CroppedSample] = {}
    brightness: dict[int, float] = {}

    def crop_and_measure(frame: Frame) -> tuple[int, CroppedSample, float]:
        return frame.index, crop_frame(frame), measure_brightness(frame.image)

    def crop_frames(frames: Iterator[Frame]) -> None:
        for index, result, level in map_frames(crop_and_measure, frames):
            results_by_index[index], brightness[index] = result, level

    selector = partial(_select_dense_indices, n_frames, frames_per_second)
    crop_frames(reader.iter_frames(n_frames, selector))
    indices, note = reader.selected_indices, reader.note
    # Under a strobe, the adjacent lit frame replaces an unlit one.
    neighbours = {
        index: index - 1 if index else 1
        for index, level in brightness.items()
        if reader.frame_count > 1
        and is_unlit(level, max(_TYPICAL_BRIGHTNESS, *brightness.values()))
    }
    if neighbours:
        crop_frames(reader.iter_frames(n_frames, lambda _: sorted(neighbours.values())))
    lit_indices = {
        index: neighbour
        for index, neighbour in neighbours.items()
        if is_unlit(brightness[index], brightness.get(neighbour, 0))
    }
    results = [results_by_index.get(lit_indices.get(i, i), _CORRUPT_FRAME) for i in indices]
    rejection = _find_rejection(results, len(results), note)
    # A face that is visible and cannot be scored, such as a print close to the lens, fails.
    for pair in pairwise(results):
        if all(result.is_rejected and result.box for result in pair):
            rejection = rejection or replace(pair[0], note="in two consecutive sampled frames")
    return rejection or _merge_frames(results, results, note)


def _select_dense_indices(n_frames: int, frames_per_second: float, timeline: Timeline) -> list[int]:
    seconds = min(round(timeline.durations.sum(), 6), _MAX_DENSE_SECONDS)
    min_count = min(n_frames, len(timeline.durations))
    count = max(ceil(seconds * frames_per_second), min_count)
    return sample_stratified_indices(timeline.durations, count, timeline.checksum)


def _merge_frames(
    selected_results: list[CroppedSample], results: list[CroppedSample], note: str
) -> CroppedSample:
    """Join the crops of ``selected_results``, with the metadata of all ``results``."""
    frames = [crops for result in selected_results for crops in result.frames]
    is_box_replaced = any(result.is_box_replaced for result in results)
    notes = [note, "detection replaced the given box" * is_box_replaced]
    valid_results = [result for result in results if not result.is_rejected]
    return CroppedSample(
        frames,
        tuple(len(result.frames) for result in selected_results),
        box=valid_results[0].box,
        frame_size=valid_results[0].frame_size,
        quality_issues=pool_quality_issues([item.quality_issues for item in valid_results]),
        n_faces=max(result.n_faces for result in results),
        is_box_replaced=is_box_replaced,
        note="; ".join(filter(None, notes)),
    )


def _find_rejection(
    results: list[CroppedSample], sampled_count: int, note: str
) -> CroppedSample | None:
    """Return None if most sampled frames are valid, else a rejected one, preferably with a box."""
    rejections = [result for result in results if result.is_rejected]
    if 2 * (valid_count := len(results) - len(rejections)) > sampled_count:
        return None
    # If no frame was rejected, the majority is missing because frames failed to decode.
    fallback = rejections[0] if rejections else _CORRUPT_FRAME
    rejection = next((result for result in rejections if result.box), fallback)
    notes = [
        rejection.note,
        note,
        f"only {valid_count} of {sampled_count} frames can be scored" * bool(valid_count),
    ]
    issues_by_frame = [
        item.quality_issues for item in rejections if item.status == rejection.status
    ]
    return replace(
        rejection,
        note="; ".join(filter(None, notes)),
        n_faces=max(result.n_faces for result in results),
        quality_issues=pool_quality_issues(issues_by_frame),
    )
