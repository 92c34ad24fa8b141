"""A baseline iris recogniser for vulnerability analysis, after Ma, Tan, Wang and Zhang (2003)."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._utils.estimator import StatelessStep
from .._utils.optional import require_bob
from ..annotator.iris import compute_max_channel, find_iris
from ..augmentation.transforms import crop_around_bbox, scale_image
from ..io.errors import DecodeError
from ..preprocessor.iris import IrisCropper
from ..types import AnnotatedImage, Entry
from . import iris_texture
from .pipeline import StatelessPipeline

with require_bob("A recogniser"):
    from bob.bio.base.pipelines import BioAlgorithm

#: The rotations of an enrolled eye, in degrees, that a probe is compared with.
ROTATIONS = -9, -6, -3, 0, 3, 6, 9

# At this iris radius in pixels, the strip has about one sample per pixel. Larger ones would alias.
_MAX_IRIS_RADIUS = 128


class IrisRecogniser(StatelessPipeline):
    """The ``iris-ma`` pipeline."""

    def __init__(self) -> None:
        super().__init__(IrisStripExtractor(), NearestCentre())


class IrisStripExtractor(StatelessStep):
    """Maps each ``Entry`` to one unwrapped, normalized iris per frame.

    An entry without a detected pupil has no frames, which Bob scores as NaN.
    """

    def transform(self, X: Iterable[Entry]) -> list[np.ndarray]:
        shape = -1, *iris_texture.STRIP_SHAPE
        return [np.array(self._extract_strips(entry), np.float32).reshape(shape) for entry in X]

    def _extract_strips(self, entry: Entry) -> list[np.ndarray]:
        cropper = IrisCropper()
        try:
            frames = cropper.iter_annotated_frames(entry, cropper.n_frames)
            return [strip for strip in map(extract_iris_strip, frames) if strip is not None]
        except DecodeError:
            return []


def extract_iris_strip(annotated: AnnotatedImage) -> np.ndarray | None:
    """Segment the iris, near the box if there is one, and unwrap it. None if there is no pupil."""
    image = crop_around_bbox(annotated, 1).image if annotated.bbox else annotated.image
    eye = find_iris(image)
    if not (eye and eye.pupil):
        return None
    factor = min(1, _MAX_IRIS_RADIUS / eye.iris.radius)
    grey = scale_image(AnnotatedImage(compute_max_channel(image), None), factor).image
    strip = iris_texture.unwrap_iris(grey, eye.pupil.scale(factor), eye.iris.scale(factor))
    return iris_texture.normalize_illumination(strip)


class NearestCentre(BioAlgorithm):
    """Scores the cosine similarity of mean feature vectors, maximized over ``ROTATIONS``."""

    def create_templates(self, list_of_feature_sets: list[Any], enroll: bool) -> list[np.ndarray]:
        rotations = ROTATIONS if enroll else (0,)
        return [_compute_template(np.vstack(strips), rotations) for strips in list_of_feature_sets]

    def compare(
        self, enroll_templates: Sequence[np.ndarray], probe_templates: Sequence[np.ndarray]
    ) -> np.ndarray:
        references, probes = list(enroll_templates), list(probe_templates)
        if not any(map(len, references)):
            raise ValueError("No enrolment sample shows an iris and its pupil. Check those files.")
        # A failure to enrol has no score, like a probe without an iris.
        scores = np.full((len(references), len(probes)), np.nan)
        if probes:  # Bob passes an empty list if no probe of a partition shows an iris.
            vectors = np.vstack(probes).T
            for row, reference in zip(scores, references, strict=True):
                if len(reference):
                    row[:] = (reference @ vectors).max(axis=0)
        return scores


def _compute_template(strips: np.ndarray, rotations: Sequence[float]) -> np.ndarray:
    """Return the strips' mean features as one unit vector per rotation."""
    if not len(strips):
        return np.empty((0, 0), np.float32)
    features_by_strip = [
        [iris_texture.compute_block_features(responses, degrees) for degrees in rotations]
        for responses in map(iris_texture.compute_responses, strips)
    ]
    features = np.mean(features_by_strip, axis=0)
    # A ring's mean and variance are similar in all irises, and would push every cosine towards 1.
    features -= features.mean(axis=-1, keepdims=True)
    features /= np.linalg.norm(features, axis=-1, keepdims=True) + 1e-12
    vectors = features.reshape(len(rotations), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
