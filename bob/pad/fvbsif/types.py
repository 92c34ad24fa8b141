"""The records of the data path.

``Entry`` -> ``Frame`` -> ``FaceCrops`` (in a ``CroppedSample``) -> ``SampleFeatures`` ->
``Prediction``.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

PathLike = str | os.PathLike[str]
#: A file, its content, a ``(height, width, 3)`` RGB image, or an array of such frames.
Source = PathLike | bytes | np.ndarray
#: ``(x, y, width, height)`` in pixels of the upright frame.
BoundingBox = tuple[float, float, float, float]
#: One box for all frames, a box per frame index, or None to run detection.
Boxes = BoundingBox | Mapping[int, BoundingBox] | None
Decision = Literal["bonafide", "attack", "rejected"]

#: The box of a database's eye image, which is known to show an iris and is not cropped.
FULL_FRAME_BBOX: BoundingBox = (0, 0, math.inf, math.inf)
#: The score of a rejected sample. Every other score is higher.
REJECTED_SCORE = -100.0
MIN_SCORE = REJECTED_SCORE + 1
#: The status of a sample that is not rejected. Any other status is the reason for a rejection.
STATUS_OK = "ok"
#: The start of the note of each status whose cause is always the same.
REJECTION_NOTES = {
    "no-face": "no face was found: face the camera, with the whole face in view",
    "no-iris": "no iris was found: hold one open eye close to the camera",
    "unfamiliar": "unlike the bona fide training samples: show an uncovered face in even light",
    "tight-crop": "the face fills the frame: move back, or send the uncropped photo",
    "blank": "the image has no texture: uncover the lens, and check the light",
    "too-small": "the face or eye has too few pixels: move closer",
    "not-finite": "the model computed NaN or infinity: check its blocks and classifier",
    "frozen": "the stream repeats its frames: check the camera",
}
GROUPS = ("train", "dev", "eval")
#: The species of an attack whose species is not stated.
DEFAULT_SPECIES = "attack"
#: The score file column that flags simulated or incomplete data.
WARNING_COLUMN = "caveat"
#: The value of that column for simulated data, and the role of synthetic attacks in training.
SIMULATED = "simulated"
#: The score file column that identifies the eye: ``left`` or ``right``.
EYE_COLUMN = "eye"


class Frame(NamedTuple):
    """A decoded frame: its index in the video, and upright ``(height, width, 3)`` RGB uint8."""

    index: int  # type: ignore[assignment]
    image: np.ndarray


class AnnotatedImage(NamedTuple):
    """An RGB uint8 image, and the box of its face or iris if that is known."""

    image: np.ndarray
    bbox: BoundingBox | None


@dataclass(frozen=True)
class Entry:
    """A photo or video and its labels: one row of a database."""

    #: Unique in its database. It is the ``test_label`` of a score file.
    key: str
    source: Source
    #: The attack species, or None for bona fide.
    attack_type: str | None = None
    #: None if the subject is unknown.
    subject: str | None = None
    #: ``train``, ``dev`` or ``eval``; None until a protocol assigns one.
    group: str | None = None
    #: The boxes, or a picklable function that reads them.
    boxes: Boxes | Callable[[], Boxes] = None
    #: Additional score file columns, such as ``quality``.
    columns: Mapping[str, str] = field(default_factory=dict)
    #: False if the class is unknown, so that the file can only be scored.
    labelled: bool = True
    #: If set, a video is truncated to this number of frames.
    first_frames: int | None = None
    #: A database's transform of each upright frame, such as a flip. Boxes refer to its output.
    transform: Callable[[np.ndarray], np.ndarray] | None = None
    #: Applied after ``transform`` to each frame and its box, for robustness tests.
    augmentation: Callable[[AnnotatedImage], AnnotatedImage] | None = None
    #: The error message if a database's loader failed. The sample is then ``undecodable``.
    load_error: str | None = None
    #: True for a database's annotations: detection replaces an invalid box. A caller's invalid box
    #: rejects the sample, as detection might select another face.
    allows_box_fallback: bool = False

    @property
    def is_bonafide(self) -> bool:
        return self.attack_type is None

    @property
    def is_file(self) -> bool:
        return isinstance(self.source, str | os.PathLike)

    @property
    def path(self) -> Path:
        """The source as a path. Raises TypeError if the source is in memory."""
        return Path(self.source)  # type: ignore[arg-type]

    def read_boxes(self) -> Boxes:
        """Return ``boxes``, reading them from the annotation file if necessary."""
        return self.boxes() if callable(self.boxes) else self.boxes


@dataclass(frozen=True, eq=False)
class FaceCrops:
    """The crops of one face or iris in one frame."""

    bbox: BoundingBox | None
    #: ``(height, width, 3)`` RGB uint8 by view name.
    views: Mapping[str, np.ndarray]
    #: For each view that shows context, the face's box in fractions of the view's side.
    relative_bboxes: Mapping[str, BoundingBox] = field(default_factory=dict)

    def get_view(self, view: str | None = None) -> np.ndarray:
        """Return the crop of ``view``; by default the face, or else the first view."""
        if (name := self._resolve_name(view)) not in self.views:
            raise ValueError(f"view must be one of {tuple(self.views)}, got {name!r}.")
        return self.views[name]

    def get_relative_bbox(self, view: str | None = None) -> BoundingBox:
        """Return the face's box in ``view``, in fractions of its side."""
        return self.relative_bboxes.get(self._resolve_name(view), (0, 0, 1, 1))

    def _resolve_name(self, view: str | None) -> str:
        return view or ("face" if "face" in self.views else next(iter(self.views)))


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleMetadata:
    """The fields that each stage passes to the next."""

    #: ``"ok"``, or the reason for the rejection.
    status: str = STATUS_OK
    #: Details of the rejection, or a warning about the input.
    note: str = ""
    #: The box in the first frame that was cropped.
    box: BoundingBox | None = None
    #: The maximum number of faces detected in one frame.
    n_faces: int = 0
    #: True if detection replaced a box that was given.
    is_box_replaced: bool = False
    #: Names of capture problems, such as ``"dark"``. They do not affect the score.
    quality_issues: tuple[str, ...] = ()
    #: ``(width, height)`` in pixels of the first upright frame that was cropped.
    frame_size: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        reason = REJECTION_NOTES.get(self.status, "")
        if not self.note.startswith(reason):
            object.__setattr__(self, "note", "; ".join(filter(None, [reason, self.note])))

    @property
    def is_rejected(self) -> bool:
        return self.status != STATUS_OK

    def get_metadata(self, **overrides: Any) -> dict[str, Any]:
        """Return these fields as keyword arguments for the record of the next stage."""
        return {item.name: getattr(self, item.name) for item in fields(SampleMetadata)} | overrides


@dataclass(frozen=True, eq=False)
class CroppedSample(SampleMetadata):
    """A cropper's output for one photo or video."""

    #: One item per face and frame, in temporal order; empty if the sample is rejected.
    frames: Sequence[FaceCrops] = ()
    #: For each sampled frame, its number of items, largest face first. Empty means one each.
    face_counts: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class SampleFeatures(SampleMetadata):
    """A transformer's output for one photo or video."""

    #: The ``(frame_count, feature_count)`` matrix; empty if the sample is rejected. An
    #: intermediate step, such as ``DenseBSIF``, yields a list with any one object per frame.
    rows: np.ndarray | Sequence[Any] = ()
    #: In a ``Method``, the number of columns of each block.
    block_sizes: tuple[int, ...] = ()
    #: In a ``Method``, the box of each row, and ``CroppedSample.face_counts``.
    bboxes: tuple[BoundingBox | None, ...] = ()
    face_counts: tuple[int, ...] = ()


class FacePrediction(NamedTuple):
    """The result for one face in one frame."""

    #: ``(x, y, width, height)`` in pixels of the upright frame.
    box: BoundingBox
    #: Higher is more bona fide. It is -100 if the face is out of distribution.
    score: float
    #: ``"bonafide"``, ``"attack"`` or ``"rejected"``.
    decision: Decision


@dataclass(frozen=True, eq=False)
class Prediction(SampleMetadata):
    """The result for one photo or video.

    Attributes
    ----------
    score : float
        Higher is more bona fide. It is -100 if the sample is rejected.
    frame_scores : tuple of float
        The score of each frame that was pooled into ``score``, in temporal order. A frame has the
        lowest score of its faces.
    threshold : float
        The minimum score of a bona fide decision.
    status : str
        ``"ok"``, or the reason for the rejection, such as ``"no-face"``.
    note : str
        The cause of the rejection, which is never empty, or a warning about the input.
    quality_issues : tuple of str
        What the subject could improve: any of ``"dark"``, ``"glare"``, ``"blur"``, ``"too-far"``,
        ``"too-close"``, ``"frame-edge"`` and ``"pose"``. They do not affect the score.
    box : tuple or None
        ``(x, y, width, height)`` of the face or iris, in pixels of the first upright frame that
        was cropped.
    n_faces : int
        The maximum number of faces detected in one frame.
    """

    score: float = REJECTED_SCORE
    frame_scores: tuple[float, ...] = ()
    threshold: float = 0.0
    _face_scores: Sequence[tuple[BoundingBox, float]] = field(default=(), repr=False)

    @property
    def decision(self) -> Decision:
        """``"bonafide"``, ``"attack"``, or ``"rejected"`` if the sample has no score."""
        return "rejected" if self.is_rejected else self._classify_score(self.score)

    @property
    def faces(self) -> list[FacePrediction]:
        """Each scored face, largest first. For a video, those of the lowest-scoring frame."""
        return [
            FacePrediction(tuple(box), score, self._classify_score(score))  # type: ignore[arg-type]
            for box, score in self._face_scores
        ]

    def _classify_score(self, score: float) -> Decision:
        if score == REJECTED_SCORE:
            return "rejected"
        return "bonafide" if score >= self.threshold else "attack"
