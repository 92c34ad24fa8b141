"""The face cropper."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from .._utils.geometry import MIN_BBOX_SIZE, validate_bbox
from .._utils.validation import validate_subset, validate_type
from ..annotator.content import find_content_region
from ..annotator.face import detect_faces
from ..annotator.yunet import run_yunet
from ..networks.runtime import Network
from ..networks.weights import load_face_detector
from ..types import AnnotatedImage, BoundingBox, CroppedSample, FaceCrops, PathLike
from .cropper import Cropper, is_blank
from .network_view import parse_network_view
from .views import WIDE_VIEW_SCALE, View, compute_inner_bbox, compute_patch_bbox, compute_wide_bbox

# The long side of a close-up in face widths. A square crop with little context stays below it.
_CLOSE_UP_SIDE = 1.45


@dataclass(eq=False, repr=False)
class FaceCropper(Cropper):
    """Crop the given box, or else the largest detected face.

    Parameters
    ----------
    n_frames : int
        The number of frames to sample uniformly from a video.
    size : int or None
        The side of each crop in pixels. None keeps the native size, up to the area of a square of
        1600 px in a photo and 1024 px in a video.
    views : tuple of str
        ``"face"`` is the box. ``"wide"`` is a square of 2.7 face widths around it, shifted and
        reduced to fit the frame. ``"inner"`` is the square of two eye distances that Bob's
        baselines crop, assuming typical eye positions in the box. ``"patch"`` is the central 128 px
        of the face, so it keeps the native resolution; of a face over 427 px wide it is 30%.
    min_context : float
        With the wide view, a frame with less area around the face, in squared face widths, is
        rejected as ``tight-crop``.
    face_detector : str or path
        ``"cascade"`` is Viola-Jones, which needs no download. YuNet is faster and has a higher
        recall: pass its hub name, ``"opencv/face_detection_yunet"``, or its ONNX file.
    trust_boxes : bool
        If False, a given box that may be ``(left, top, right, bottom)``, or that covers over 30%
        of the frame, is replaced by detection if that finds a much smaller face inside it.
    all_faces : bool
        Without a box, also crop every other face that is at least 56 px wide and a twelfth of the
        frame's short side. A :class:`Method` gives a frame the lowest score of its faces.
    allow_close_ups : bool
        Exempt a frame from ``min_context`` if its long side is 1.45 face widths, as in a selfie.
    frames_per_second : float
        If not 0, divide a video into intervals at this rate, and sample a random frame of each.
        The seed is a checksum of the content. ``n_frames`` is then the minimum, and the number
        that training uses. A video of over 30 s gets as many frames as one of 30 s.
    """

    views: Sequence[str] = ("face",)
    min_context: float = 1.8
    face_detector: PathLike | Network = "cascade"
    trust_boxes: bool = True
    all_faces: bool = field(default=False, kw_only=True)
    allow_close_ups: bool = field(default=False, kw_only=True)

    VIEWS: ClassVar[Mapping[str, View]] = {
        "face": View(lambda face_bbox, _: face_bbox),
        "wide": View(compute_wide_bbox, includes_context=True),
        "inner": View(compute_inner_bbox),
        "patch": View(compute_patch_bbox),
    }

    @property
    def includes_context(self) -> bool:
        return any(self.VIEWS[name].includes_context for name in self.VIEWS.keys() & self.views)

    def has_view(self, name: str) -> bool:
        return super().has_view(name) or parse_network_view(name) is not None

    def restrict_to_largest(self) -> Self:
        return copy(self).set_params(all_faces=False)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        validate_subset("views", self.views, [*self.VIEWS, *filter(parse_network_view, self.views)])
        validate_type("min_context", self.min_context, float)
        validate_type("all_faces", self.all_faces, bool)
        validate_type("allow_close_ups", self.allow_close_ups, bool)
        if not isinstance(self.face_detector, str | os.PathLike | Network):
            raise ValueError(f"face_detector must be a name or a path, got {self.face_detector!r}.")

    def load_resources(self) -> None:
        self.face_detector = (yunet := self._load_yunet()) or "cascade"
        if yunet:  # Run it once, so that an invalid file raises here.
            run_yunet(yunet.graph, np.zeros((1, 1, 3), np.uint8), 1)

    def detect(self, annotated: AnnotatedImage, quick: bool = False) -> list[BoundingBox]:
        image, bbox = annotated
        if bbox:
            return [bbox]
        yunet = self._load_yunet()
        faces = detect_faces(
            image, yunet.graph if yunet else None, quick=quick, all_faces=self.all_faces
        )
        return [face for face in faces if validate_bbox(face, image.shape)]

    def crop_frame(self, annotated: AnnotatedImage, quick: bool = False) -> CroppedSample:
        image, bbox = annotated
        left = top = 0
        if self.includes_context:  # Bars would count as context, and resemble a screen's bezel.
            left, top, width, height = find_content_region(image)
            image = np.ascontiguousarray(image[top : top + height, left : left + width])
            if bbox and not validate_bbox(bbox := _shift_bbox(bbox, -left, -top), image.shape):
                return CroppedSample(status="tight-crop", box=annotated.bbox, n_faces=1)
        if not (faces := self.detect(AnnotatedImage(image, bbox), quick)):
            return CroppedSample(status=self.NOT_FOUND_STATUS)
        face_count, faces = len(faces), faces if self.all_faces else faces[:1]
        frame_bboxes = [_shift_bbox(face, left, top) for face in faces]
        metadata: Any = {"box": frame_bboxes[0], "n_faces": face_count}
        if self.includes_context and self._is_tight_crop(faces[0], image.shape):
            return CroppedSample(status="tight-crop", **metadata)
        crops = [
            FaceCrops(frame_bbox, *self._crop_views(image, face))
            for face, frame_bbox in zip(faces, frame_bboxes, strict=True)
        ]
        if any(is_blank(crop) for item in crops for crop in item.views.values()):
            return CroppedSample(status="blank", **metadata)
        return CroppedSample(crops, (len(crops),), **metadata)

    def _crop_views(
        self, image: np.ndarray, face_bbox: BoundingBox
    ) -> tuple[dict[str, np.ndarray], dict[str, BoundingBox]]:
        views, relative_bboxes = {}, {}
        for name in self.views:
            if network_view := parse_network_view(name):
                views[name] = network_view.crop_image(image, face_bbox)
                continue
            view_bbox = self.VIEWS[name].compute_bbox(face_bbox, image)
            views[name] = self._crop_view(image, view_bbox)
            if self.VIEWS[name].includes_context:
                relative_bboxes[name] = _compute_relative_bbox(face_bbox, view_bbox)
        return views, relative_bboxes

    def _load_yunet(self) -> Network | None:
        if isinstance(self.face_detector, Network):
            return self.face_detector
        return None if self.face_detector == "cascade" else load_face_detector(self.face_detector)

    def _is_bbox_plausible(self, bbox: BoundingBox, image: np.ndarray) -> bool:
        if self.trust_boxes:
            return True
        x, y, width, height = bbox
        may_be_corners = (
            min(width - x, height - y) >= MIN_BBOX_SIZE and 0.6 < (width - x) / (height - y) < 1.5
        )
        if may_be_corners or width * height > 0.3 * image.shape[0] * image.shape[1]:
            for face in self.detect(AnnotatedImage(image, None), quick=True):
                centre_x, centre_y = face[0] + face[2] / 2, face[1] + face[3] / 2
                if x < centre_x < x + width and y < centre_y < y + height:
                    # The boxes of other detectors are taller, but not much larger in area.
                    return width * height <= 1.6 * face[2] * face[3]
        return True

    def _is_tight_crop(self, face_bbox: BoundingBox, image_shape: tuple[int, ...]) -> bool:
        (image_height, image_width), (width, height) = image_shape[:2], face_bbox[2:]
        wide_side = WIDE_VIEW_SCALE * width
        context = min(image_height, wide_side) * min(image_width, wide_side) / width**2
        is_close_up = self.allow_close_ups and max(image_shape[:2]) >= _CLOSE_UP_SIDE * width
        lacks_context = context < self.min_context and not is_close_up
        # A tall box that fills a tall frame passes the first test, which uses only its width.
        return lacks_context or width * height > 0.7 * image_height * image_width


def _shift_bbox(bbox: BoundingBox, x_offset: int, y_offset: int) -> BoundingBox:
    return bbox[0] + x_offset, bbox[1] + y_offset, bbox[2], bbox[3]


def _compute_relative_bbox(bbox: BoundingBox, view_bbox: BoundingBox) -> BoundingBox:
    (x, y, width, height), (left, top, view_width, view_height) = bbox, view_bbox
    relative_x, relative_y = (x - left) / view_width, (y - top) / view_height
    return relative_x, relative_y, width / view_width, height / view_height
