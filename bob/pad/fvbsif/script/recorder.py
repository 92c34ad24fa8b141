"""Recording the clips of ``fvbsif capture``, and discarding those that training would reject."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import click
import numpy as np

from ..annotator.quality import format_quality_advice, pool_quality_issues
from ..io.camera import CLIP_FRAME_RATE, write_clip
from ..preprocessor.cropper import Cropper
from ..training.watching import FRAME_STRIDE
from ..types import AnnotatedImage, CroppedSample
from .preview import Preview
from .sources import print_status_line

#: Recording fails after this many frames without a usable one: a minute.
MAX_WAIT_FRAMES = 60 * CLIP_FRAME_RATE
#: It also fails after this many consecutive discarded clips.
MAX_ATTEMPTS = 5
_BONAFIDE_INSTRUCTIONS = (
    "look at the camera",
    "come a little closer",
    "go a little further back",
    "move a little to the left",
    "move a little to the right",
    "talk, or smile",
)
_ATTACK_INSTRUCTIONS = ("fill the view", "show the edges", "tilt it a little")


class _DiscardedClipError(Exception):
    """Raised inside the atomic write of a clip, so that no file remains."""


@dataclass
class ClipRecorder:
    """Writes clips of ``frame_count`` frames in which ``cropper`` finds a face or an iris."""

    cropper: Cropper
    preview: Preview
    frame_count: int
    #: The number of frames to skip first, while the person and the camera's exposure settle.
    delay_frame_count: int

    def record_clips(
        self, images: Iterator[np.ndarray], directory: Path, clip_count: int, is_bonafide: bool
    ) -> None:
        """Add ``clip_count`` clips to ``directory``, under unused names."""
        instructions = _BONAFIDE_INSTRUCTIONS if is_bonafide else _ATTACK_INSTRUCTIONS
        paths = (directory / f"{number:03d}.mp4" for number in count(1))
        with closing(self.preview), closing(self._inspect_frames(images)) as frames:
            for index, frame in enumerate(islice(frames, self.delay_frame_count)):
                seconds = (self.delay_frame_count - index) / CLIP_FRAME_RATE
                self.preview.show_frame(*frame, f"Recording in {seconds:.0f} s")
            for index in range(clip_count):
                advice = instructions[index % len(instructions)]
                path = next(path for path in paths if not (path.exists() or path.is_symlink()))
                self._record_clip(frames, path, f"Clip {index + 1} of {clip_count}: {advice}")

    def _inspect_frames(
        self, images: Iterator[np.ndarray]
    ) -> Generator[tuple[np.ndarray, CroppedSample]]:
        """Yield each frame with the latest detection. Raise OSError when the source ends."""
        for index, image in enumerate(images):
            if index % FRAME_STRIDE == 0:
                result = self.cropper.crop_and_assess_frame(AnnotatedImage(image, None))
            yield image, result
        raise OSError("The source ended before the last clip. The complete clips are kept.")

    def _record_clip(
        self, frames: Iterator[tuple[np.ndarray, CroppedSample]], path: Path, instruction: str
    ) -> None:
        _print_message(instruction)
        for _ in range(MAX_ATTEMPTS):
            self._wait_for_detection(frames, instruction)
            try:
                write_clip(path, self._iter_clip_images(frames, instruction))
            except _DiscardedClipError as error:
                _print_message(f"  Discarded, and recording again: {error}")
            else:
                _print_message(f"  Wrote {path}")
                return
        raise ValueError(f"{MAX_ATTEMPTS} consecutive clips were discarded. The others are kept.")

    def _wait_for_detection(
        self, frames: Iterator[tuple[np.ndarray, CroppedSample]], instruction: str
    ) -> None:
        for index, (image, result) in enumerate(islice(frames, MAX_WAIT_FRAMES)):
            if not result.is_rejected:
                return
            if index == 0:
                _print_message(f"  Waiting: {result.note}")
            self.preview.show_frame(image, result, f"{instruction} (waiting)")
        raise ValueError(f"None of {MAX_WAIT_FRAMES} frames is usable: {result.note}.")

    def _iter_clip_images(
        self, frames: Iterator[tuple[np.ndarray, CroppedSample]], instruction: str
    ) -> Iterator[np.ndarray]:
        rejection_notes, issues_by_frame = [], []
        for image, result in islice(frames, self.frame_count):
            self.preview.show_frame(image, result, instruction)
            rejection_notes += [result.note] * result.is_rejected
            issues_by_frame.append(result.quality_issues)
            yield image
        # Training needs over half of the frames that it samples; the rest is a margin for that.
        if 4 * len(rejection_notes) > self.frame_count:
            raise _DiscardedClipError(rejection_notes[-1])
        if issues := pool_quality_issues(issues_by_frame):
            _print_message(f"  Quality: {format_quality_advice(issues)}")


def _print_message(text: str) -> None:
    print_status_line("")
    click.echo(text)
