"""The base class of the croppers: from an entry and its boxes to the crops of its frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import cv2
import numpy as np

from .._utils.estimator import StatelessStep
from .._utils.geometry import (
    MAX_CROP_SIZE,
    MIN_BBOX_SIZE,
    clip_bbox,
    resize_to_square,
    validate_bbox,
)
from .._utils.resize import resize_image
from .._utils.validation import validate_integer, validate_type
from ..annotator.quality import find_quality_issues
from ..io.batch import make_entries
from ..io.errors import DecodeError
from ..io.reader import FrameReader
from ..types import AnnotatedImage, BoundingBox, Boxes, CroppedSample, Entry, FaceCrops, Frame
from .frame_sampling import crop_densely, crop_uniformly

# A crop of native size is limited to the area of these squares, which bounds the time per input.
_MAX_PHOTO_CROP_SIDE, _MAX_VIDEO_CROP_SIDE = 1600, 1024


@dataclass(eq=False, repr=False)
class Cropper(StatelessStep):
    """Samples frames and crops each. A subclass implements ``detect`` and ``crop_frame``."""

    n_frames: int = 5
    size: int | None = None
    _: KW_ONLY
    frames_per_second: float = 0

    #: The available views by name. The first is the default.
    VIEWS: ClassVar[Mapping[str, Any]]
    #: The status of a frame without a detection.
    NOT_FOUND_STATUS: ClassVar[str] = "no-face"

    @property
    def includes_context(self) -> bool:
        """Whether a view includes the background around the box."""
        return False

    def has_view(self, name: str) -> bool:
        """Return whether the view ``name`` is available."""
        return name in self.VIEWS

    def restrict_to_largest(self) -> Self:
        """Return a cropper that skips the search for further faces, which training ignores."""
        return self

    def validate_parameters(self) -> None:
        validate_integer("n_frames", self.n_frames, 1, 1000)
        validate_type("frames_per_second", self.frames_per_second, float)
        if not 0 <= self.frames_per_second <= 30:
            raise ValueError(
                f"frames_per_second must be from 0 to 30, got {self.frames_per_second}."
            )
        if self.size is not None:
            validate_integer("size", self.size, MIN_BBOX_SIZE, MAX_CROP_SIZE)

    def transform(
        self, X: Sequence[Any], boxes: Sequence[Boxes] | None = None
    ) -> list[CroppedSample]:
        """Crop a batch of photos or videos.

        Parameters
        ----------
        X : sequence
            Paths, file contents, or RGB uint8 arrays of shape ``(height, width, 3)`` or
            ``(frame_count, height, width, 3)``.
        boxes : sequence, optional
            For each item: ``(x, y, width, height)`` in pixels, a dict of such boxes by frame
            index, or None to run detection.

        Returns
        -------
        list of CroppedSample
            For each item, the crops in ``frames``, or the reason for its rejection in ``status``.
        """
        self.validate_parameters()
        return [self.crop(entry) for entry in make_entries(X, boxes)]

    def detect(self, annotated: AnnotatedImage, quick: bool = False) -> list[BoundingBox]:
        """Return the boxes in a frame, the one to crop first. ``quick`` trades recall for time."""
        raise NotImplementedError

    def crop_frame(self, annotated: AnnotatedImage, quick: bool = False) -> CroppedSample:
        """Return the crops of each face in one frame, or the frame's rejection."""
        raise NotImplementedError

    def crop_and_assess_frame(
        self, annotated: AnnotatedImage, quick: bool = False
    ) -> CroppedSample:
        """Like :meth:`crop_frame`, with the frame's size and quality issues."""
        result, image = self.crop_frame(annotated, quick), annotated.image
        # The limits of all measures but the exposure are for faces, not for eye images.
        issues = find_quality_issues(image, result.box if result.n_faces else None)
        return replace(result, quality_issues=issues, frame_size=(image.shape[1], image.shape[0]))

    def iter_annotated_frames(self, entry: Entry, frame_count: int) -> Iterator[AnnotatedImage]:
        """Yield uniformly sampled frames, each with the entry's box if that is valid."""
        boxes = entry.read_boxes()
        for frame in _open_reader(entry).iter_frames(frame_count):
            yield self._annotate_frame(frame, entry, boxes)[0]

    def crop(self, entry: Entry) -> CroppedSample:
        """Crop one photo or video.

        Parameters
        ----------
        entry : Entry
            The source and its boxes.

        Returns
        -------
        CroppedSample
            The crops of the sampled frames. A video is rejected unless over half of those are
            valid, so that a few frames cannot determine its score.
        """
        try:
            reader = _open_reader(entry)
            crop_frame = partial(self._crop_entry_frame, entry=entry, boxes=entry.read_boxes())
            if self.frames_per_second:
                sample = crop_densely(reader, crop_frame, self.n_frames, self.frames_per_second)
            else:
                sample = crop_uniformly(reader, crop_frame, self.n_frames)
        except DecodeError as error:
            # An invalid array is the caller's error, whereas an invalid file or box is a result.
            is_encoded = entry.is_file or isinstance(entry.source, bytes) or entry.load_error
            if not (is_encoded or error.status == "invalid-box"):
                raise
            return CroppedSample(status=error.status, note=str(error))
        if self.size or reader.frame_count == 1 or sample.is_rejected:
            return sample
        return replace(sample, frames=list(map(_limit_video_crops, sample.frames)))

    def _crop_entry_frame(self, frame: Frame, entry: Entry, boxes: Boxes) -> CroppedSample:
        annotated, is_box_replaced = self._annotate_frame(frame, entry, boxes)
        return replace(self.crop_and_assess_frame(annotated), is_box_replaced=is_box_replaced)

    def _annotate_frame(
        self, frame: Frame, entry: Entry, boxes: Boxes
    ) -> tuple[AnnotatedImage, bool]:
        """Apply the entry's transform, box and augmentation. Also return if the box is replaced."""
        image = entry.transform(frame.image) if entry.transform else frame.image
        image = np.ascontiguousarray(image)
        given_bbox = boxes.get(frame.index) if isinstance(boxes, Mapping) else boxes
        bbox = self._validate_bbox(given_bbox, image)
        if given_bbox is not None and bbox is None and not entry.allows_box_fallback:
            raise DecodeError(
                f"a box must be finite, at least {MIN_BBOX_SIZE} px each way, and mostly inside "
                f"the {image.shape[1]}x{image.shape[0]} frame",
                "invalid-box",
            )
        if bbox and not self._is_bbox_plausible(bbox, image):
            bbox = None
        is_box_replaced = given_bbox is not None and bbox is None
        if entry.augmentation:
            image, bbox = entry.augmentation(AnnotatedImage(image, bbox))
            bbox = validate_bbox(bbox, image.shape)
        return AnnotatedImage(image, bbox), is_box_replaced

    def _is_bbox_plausible(self, bbox: BoundingBox, image: np.ndarray) -> bool:
        """Return False to run detection although ``bbox`` is valid."""
        return True

    def _validate_bbox(self, bbox: BoundingBox | None, image: np.ndarray) -> BoundingBox | None:
        return validate_bbox(bbox, image.shape)

    def _crop_view(self, image: np.ndarray, bbox: BoundingBox) -> np.ndarray:
        left, top, width, height = clip_bbox(bbox, image.shape)
        crop = resize_to_square(image[top : top + height, left : left + width], self.size)
        # Copy, because a slice would keep the entire frame in memory.
        return (crop if self.size else _limit_image_area(crop, _MAX_PHOTO_CROP_SIDE)).copy()


def is_blank(crop: np.ndarray) -> bool:
    """Return whether ``crop`` has no texture, as with a covered or saturated camera."""
    return bool(cv2.meanStdDev(crop)[1].max() < 1)


def _open_reader(entry: Entry) -> FrameReader:
    if entry.load_error:
        raise DecodeError(entry.load_error)
    return FrameReader(entry.source, entry.first_frames)


def _limit_video_crops(crops: FaceCrops) -> FaceCrops:
    views = {
        name: _limit_image_area(crop, _MAX_VIDEO_CROP_SIDE) for name, crop in crops.views.items()
    }
    return replace(crops, views=views)


def _limit_image_area(image: np.ndarray, side: int) -> np.ndarray:
    """Downscale ``image`` to at most ``side ** 2`` pixels."""
    if (factor := side / np.sqrt(image.shape[0] * image.shape[1])) >= 1:
        return image
    return resize_image(image, factor)
