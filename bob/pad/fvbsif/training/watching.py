"""Tracking a face in a camera stream, and accumulating one decision over its frames."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np

from .._utils.geometry import clip_bbox
from .._utils.parallel import limit_library_threads
from ..annotator.content import is_unlit, measure_brightness
from ..annotator.search import compute_centre
from ..io.image import convert_to_rgb
from ..types import REJECTED_SCORE, REJECTION_NOTES, AnnotatedImage, BoundingBox

if TYPE_CHECKING:
    from ..method import Method

#: One frame in this many is scored.
FRAME_STRIDE = 3
#: Consecutive scored frames that must pass before a face is accepted.
FRAMES_TO_ACCEPT = 8
#: The same after an attack decision: hysteresis for an attack that scores near the threshold.
FRAMES_TO_CLEAR_ATTACK = 30
#: An attack decision expires after this many consecutive frames without a face: 3 s.
ATTACK_TIMEOUT_FRAMES = 90
#: This many consecutive repeated frames are a frozen stream: 1 s.
FROZEN_STREAM_FRAMES = 30
# A frame repeats one of the last scored ones if their faces differ by less than this mean level.
_REPEAT_HISTORY_LENGTH, _MAX_REPEAT_DIFFERENCE = 32, 0.5
# A full search of a frame without a face is slow, so only one search in this many is full.
_FULL_SEARCH_INTERVAL = 10
# Below this correlation, two templates show different faces.
_MIN_SAME_FACE_CORRELATION = 0.6
# Below this, an accepted face may have been replaced, and is scored again at once.
_MIN_STATIC_CORRELATION = 0.8


@dataclass(frozen=True)
class State:
    """The tracker's state after one frame."""

    #: ``"pending"``, ``"bonafide"``, ``"attack"``, or ``"rejected"`` if nothing can be scored.
    decision: str
    #: The status of the last scored frame, or ``"frozen"`` if the stream repeats its frames.
    status: str
    #: The score of that frame.
    score: float
    #: The box of its largest face, ``(x, y, width, height)`` in pixels.
    box: BoundingBox | None
    #: The number of frames scored since this face appeared.
    n_judged: int
    #: The number of faces in the last scored frame.
    n_faces: int = 0
    #: The capture problems of that frame, as in :class:`~bob.pad.fvbsif.Prediction`.
    quality_issues: tuple[str, ...] = ()

    @property
    def note(self) -> str:
        """The cause of a rejection. It is not empty if the decision is ``"rejected"``."""
        fallback = "recent frames could not be scored" if self.decision == "rejected" else ""
        return REJECTION_NOTES.get(self.status, fallback)


def watch_frames(method: "Method", threshold: float, frames: Iterable[Any]) -> Iterator[State]:
    """Yield a state for each RGB frame, before the next frame is requested."""
    tracker = _FaceTracker(method, threshold)
    for frame in frames:
        if isinstance(frame, str | bytes | os.PathLike):
            raise ValueError(f"frames must be decoded RGB images, got {type(frame).__name__}.")
        with limit_library_threads():
            tracker.update(np.ascontiguousarray(convert_to_rgb(frame)))
        yield tracker.state


class _Track(NamedTuple):
    """A face in the last scored frame."""

    bbox: BoundingBox
    template: np.ndarray

    def correlate(self, image: np.ndarray, bbox: BoundingBox) -> float:
        if min(clip_bbox(bbox, image.shape)[2:]) <= 0:
            return 0.0
        return float(_make_template(image, bbox) @ self.template)

    def matches(self, image: np.ndarray, bbox: BoundingBox) -> bool:
        previous = self.bbox
        shift = np.abs(compute_centre(bbox) - compute_centre(previous)).max()
        return bool(
            shift < previous[2] / 2
            and 1 / 1.3 < bbox[2] / previous[2] < 1.3
            # The previous box is compared too, as the detections of a static face jitter.
            and max(self.correlate(image, bbox), self.correlate(image, previous))
            >= _MIN_SAME_FACE_CORRELATION
        )


class _FaceTracker:
    def __init__(self, method: "Method", threshold: float) -> None:
        self.method, self.threshold = method, threshold
        self.state = State("pending", method.cropper_.NOT_FOUND_STATUS, REJECTED_SCORE, None, 0)
        self.recent_decisions: deque[str] = deque(maxlen=FRAMES_TO_ACCEPT)
        self.pass_count = self.search_count = self.frames_until_scoring = 0
        # The faces that were in every scored frame since the count restarted, largest first. Those
        # of similar size alternate as the largest, which must not restart it.
        self.tracks: list[_Track] = []
        self.previous_image: np.ndarray | None = None
        self.scored_faces: deque[tuple[BoundingBox, np.ndarray]] = deque(
            maxlen=_REPEAT_HISTORY_LENGTH
        )
        self.repeat_count = self.absence_count = 0
        # Outlives the track, so that hiding or moving an attack does not clear it.
        self.has_attack = False

    def update(self, image: np.ndarray) -> None:
        self.frames_until_scoring -= 1
        self.absence_count = 0 if self.state.box else self.absence_count + 1
        self.has_attack &= self.absence_count < ATTACK_TIMEOUT_FRAMES
        is_unlit_frame, self.previous_image = self._is_unlit(image), image.copy()
        is_accepted = self.state.decision == "bonafide"
        is_due = self.frames_until_scoring <= 0 or (is_accepted and self._has_changed(image))
        if is_unlit_frame or not is_due:
            return
        self.repeat_count = self.repeat_count + 1 if self._is_repeated(image) else 0
        if not self.repeat_count:
            self._score_frame(image)
        elif self.repeat_count >= FROZEN_STREAM_FRAMES:
            self.pass_count = 0
            self.state = replace(
                self.state, decision="rejected", status="frozen", score=REJECTED_SCORE
            )
        elif self.repeat_count >= FRAME_STRIDE and is_accepted and not self.pass_count:
            # The last scored frame failed, and no new frame has shown that to be noise.
            self.state = replace(self.state, decision="pending")

    def _score_frame(self, image: np.ndarray) -> None:
        previous = self.state
        quick = previous.box is None and self.search_count % _FULL_SEARCH_INTERVAL > 0
        crops = self.method.cropper_.crop_and_assess_frame(AnnotatedImage(image, None), quick)
        self.search_count += 1
        self.frames_until_scoring = FRAME_STRIDE
        if (bbox := crops.box) is None:
            self.tracks = []
            self.state = State(
                "rejected", crops.status, REJECTED_SCORE, None, 0, 0, crops.quality_issues
            )
            return
        bboxes = [bbox, *(face.bbox for face in crops.frames[1:] if face.bbox)]
        tracked = [box for box in bboxes if any(t.matches(image, box) for t in self.tracks)]
        if bbox not in tracked:
            tracked = bboxes
            self.recent_decisions.clear()
            self.pass_count, previous = 0, replace(previous, decision="pending", n_judged=0)
        self.tracks = [_Track(box, _make_template(image, box)) for box in tracked]
        self.scored_faces.append((bbox, _subsample_face(image, bbox)))
        prediction = replace(self.method.judge_entry(crops), threshold=self.threshold)
        decision = self._accumulate_decision(previous.decision, prediction.decision)
        if decision == "bonafide" and prediction.decision != "bonafide":
            self.frames_until_scoring = 1  # The next frame shows whether this one was noise.
        self.state = State(
            decision,
            prediction.status,
            prediction.score,
            bbox,
            previous.n_judged + 1,
            crops.n_faces,
            crops.quality_issues,
        )

    def _accumulate_decision(self, decision: str, frame_decision: str) -> str:
        recent = self.recent_decisions
        recent.append(frame_decision)
        self.pass_count = self.pass_count + 1 if frame_decision == "bonafide" else 0
        if len(recent) - recent.count("bonafide") >= 2:
            self.has_attack |= "attack" in recent
            decision = "rejected"
        elif self.pass_count >= (FRAMES_TO_CLEAR_ATTACK if self.has_attack else FRAMES_TO_ACCEPT):
            self.has_attack, decision = False, "bonafide"
        return "attack" if self.has_attack else decision

    def _is_unlit(self, image: np.ndarray) -> bool:
        """Compare with the previous frame, at the face if there is one: an emitter lights that."""
        if self.previous_image is None or self.previous_image.shape != image.shape:
            return False
        bbox = self.state.box or (0, 0, image.shape[1], image.shape[0])
        faces = [_subsample_face(frame, bbox) for frame in (image, self.previous_image)]
        return bool(faces[0].size) and is_unlit(*map(measure_brightness, faces))

    def _is_repeated(self, image: np.ndarray) -> bool:
        """Compare faces only, so that a clock that is drawn on a frozen frame has no effect."""
        for bbox, scored_face in self.scored_faces:
            face = _subsample_face(image, bbox)
            if face.shape == scored_face.shape and (
                cv2.absdiff(face, scored_face).mean() < _MAX_REPEAT_DIFFERENCE
            ):
                return True
        return False

    def _has_changed(self, image: np.ndarray) -> bool:
        largest = self.tracks[0]
        return largest.correlate(image, largest.bbox) < _MIN_STATIC_CORRELATION


def _subsample_face(image: np.ndarray, bbox: BoundingBox, grid_size: int = 32) -> np.ndarray:
    """Return a copy of the green channel in ``bbox``, at about ``grid_size`` points per side."""
    left, top, width, height = clip_bbox(bbox, image.shape)
    step = max(1, min(width, height) // grid_size)
    return image[top : top + height : step, left : left + width : step, 1].copy()


def _make_template(image: np.ndarray, bbox: BoundingBox) -> np.ndarray:
    """Return a face's band-pass filtered log intensity at 24x24 pixels, as a unit vector."""
    face = _subsample_face(image, bbox, 72).astype(np.float32)
    face = np.log(cv2.resize(face, (24, 24), interpolation=cv2.INTER_AREA) + 8)
    detail = (cv2.GaussianBlur(face, (0, 0), 0.7) - cv2.GaussianBlur(face, (0, 0), 3)).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1e-6)
