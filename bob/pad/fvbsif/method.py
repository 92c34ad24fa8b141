"""A PAD method: a cropper, blocks of features, and one classifier."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from ._utils.estimator import RESOURCE_PARAMETERS, Step, iter_estimators
from ._utils.parallel import ParallelExecutor
from ._utils.validation import MAX_SEED, validate_integer, validate_positive, validate_type
from .algorithm.linear import LinearClassifier
from .algorithm.out_of_distribution import Familiarity
from .algorithm.per_frame import PerFrame, is_binary_classifier
from .algorithm.pooling import POOLINGS, pool_scores
from .block import Block
from .evaluation.metrics import is_accepted
from .io.batch import make_entries
from .preprocessor.cropper import Cropper
from .serialization import FITTED_METHOD_PARAMETERS
from .training.labels import make_labelled_entries
from .training.trainer import Trainer, select_training_crops
from .types import (
    Boxes,
    CroppedSample,
    Entry,
    Prediction,
    SampleFeatures,
    Source,
)


@dataclass(eq=False, repr=False)
class Method(ClassifierMixin, Step):
    """A scikit-learn classifier of photos and videos, whose positive class is bona fide.

    :class:`Detector` adds a calibrated threshold and the model file, and :func:`make_pipeline`
    adapts it to Bob's runner. Both train a copy.

    Parameters
    ----------
    cropper
        A :class:`FaceCropper` or :class:`IrisCropper`. It crops the views that the blocks name.
    blocks
        Their feature vectors are concatenated, for each frame.
    classifier
        Any scikit-learn classifier, scored as under :class:`PerFrame`. The default is a
        :class:`LinearClassifier`.
    altered
        Train also on augmented samples of both classes: flipped, rotated, blurred, and so on.
    simulated
        Train also on attacks that are synthesized from the bona fide samples.
    max_copies
        The maximum number of augmented samples and synthetic attacks together.
    familiarity
        A :class:`Familiarity`, the out-of-distribution check.
    pooling
        A video's score is the ``"mean"`` of its frame scores, or with ``"low"`` the second lowest
        of five. With ``"sustained"``, it is also at most the higher of any two consecutive ones.
    require_attacks
        False allows training on bona fide samples and synthetic attacks alone, for research. Such
        a model accepts most real screen replays.
    min_threshold
        The threshold of :meth:`predict`, by default 0. Calibration sets no lower one, and falls
        back to it if there are too few samples.
    threshold_margin
        Calibration raises ``min_threshold`` by up to this, as far as 2.5% of held-out bona fide
        samples fall below. With too few samples, it adds half of this.
    name
        For messages and the model file.
    seed
        Seeds the folds, the augmentation, and each step whose ``random_state`` is None.
    options
        For a named method, the :class:`Options` that it was built with. They are only recorded.

    Attributes
    ----------
    cropper_, blocks_, classifier_, familiarity_
        The fitted copies of those parameters.
    classes_ : ndarray of shape (2,)
        The labels of attacks and of bona fide samples.
    """

    cropper: Cropper
    blocks: Sequence[Block]
    classifier: Any = None
    _: KW_ONLY
    altered: bool = False
    simulated: bool = False
    max_copies: int = 3000
    familiarity: Familiarity | None = None
    pooling: str = "mean"
    min_threshold: float | None = None
    threshold_margin: float = 0.0
    require_attacks: bool = True
    name: str = "custom"
    seed: int = 0
    options: dict[str, Any] | None = None

    def fit(
        self,
        X: Sequence[Source],
        y: Any,
        groups: Sequence[Any] | None = None,
        boxes: Sequence[Boxes] | None = None,
        attack_types: Sequence[str | None] | None = None,
    ) -> Self:
        """Fit the blocks and the classifier. Rejected samples are left out.

        Parameters
        ----------
        X, y, groups, boxes, attack_types
            As for :meth:`Detector.fit`.

        Returns
        -------
        Method
            This estimator.
        """
        entries, classes = make_labelled_entries(X, y, groups, boxes, attack_types)
        fitted = Trainer(ParallelExecutor()).fit(self, entries).method
        for name in FITTED_METHOD_PARAMETERS:
            setattr(self, f"{name}_", getattr(fitted, f"{name}_"))
        self.classes_ = classes
        return self

    def decision_function(
        self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None
    ) -> np.ndarray:
        """Score samples.

        Parameters
        ----------
        X, boxes
            As for :meth:`Detector.judge`.

        Returns
        -------
        ndarray of shape (sample_count,)
            Higher is more bona fide, and -100 is a rejected sample.
        """
        check_is_fitted(self)
        predictions = ParallelExecutor().map_local(self.judge_entry, make_entries(X, boxes))
        return np.array([prediction.score for prediction in predictions])

    def predict(self, X: Sequence[Source], boxes: Sequence[Boxes] | None = None) -> np.ndarray:
        """Classify samples at ``min_threshold``.

        Parameters
        ----------
        X, boxes
            As for :meth:`Detector.judge`.

        Returns
        -------
        ndarray of shape (sample_count,)
            Values of ``classes_``. A rejected sample is an attack.
        """
        scores = self.decision_function(X, boxes)
        return self.classes_[is_accepted(scores, self.min_threshold or 0.0).astype(int)]

    def judge_entry(self, sample: Entry | CroppedSample) -> Prediction:
        """Run the whole inference on one sample, or on its cached crops."""
        try:
            crops = self.crop_views(sample)  # Entry -> Frame -> FaceCrops
            features = self.extract_features(crops)  # -> a matrix with one row per face and frame
            return self.classify_features(features)  # -> Prediction
        except (MemoryError, cv2.error) as error:
            if getattr(error, "code", cv2.Error.StsNoMem) != cv2.Error.StsNoMem:
                raise
            return Prediction(status="too-large", note="out of memory")

    def crop_views(self, sample: Entry | CroppedSample) -> CroppedSample:
        """Decode and crop a sample, and keep the frames that are large enough for every block."""
        crops = self.cropper_.crop(sample) if isinstance(sample, Entry) else sample
        frames = [f for f in crops.frames if all(block.accepts(f) for block in self.blocks_)]
        if len(frames) == len(crops.frames):
            return crops
        if frames and set(crops.face_counts) <= {1}:
            return replace(crops, frames=frames, face_counts=())
        return CroppedSample(**crops.get_metadata(status="too-small"))

    def extract_features(self, crops: CroppedSample) -> SampleFeatures:
        """Return the concatenated features of all blocks."""
        if crops.is_rejected:
            return SampleFeatures(**crops.get_metadata())
        matrices = [block.extract_features(crops.frames) for block in self.blocks_]
        if not np.isfinite(rows := np.hstack(matrices)).all():
            return SampleFeatures(**crops.get_metadata(status="not-finite"))
        block_sizes = tuple(matrix.shape[1] for matrix in matrices)
        bboxes = tuple(frame.bbox for frame in crops.frames)
        return SampleFeatures(rows, block_sizes, bboxes, crops.face_counts, **crops.get_metadata())

    def extract_mean_features(self, entry: Entry) -> SampleFeatures:
        """Return one row: the mean over the frames of the features of each frame's largest face."""
        crops = self.cropper_.crop(entry)
        crops = self.crop_views(select_training_crops(crops, len(crops.frames)))
        if (features := self.extract_features(crops)).is_rejected:
            return features
        self.validate_block_sizes(features.block_sizes, self.classifier_.block_sizes_)
        rows = np.mean(features.rows, axis=0, keepdims=True)
        return SampleFeatures(rows, features.block_sizes, **features.get_metadata())

    def classify_features(self, features: SampleFeatures) -> Prediction:
        """Score each face in each frame, and pool the scores of those in distribution."""
        if features.is_rejected:
            return Prediction(**features.get_metadata())
        self.validate_block_sizes(features.block_sizes, self.classifier_.block_sizes_)
        row_scores = np.array(self.classifier_.score_rows(features.rows))
        prediction = pool_scores(row_scores, self.find_inliers(features), features, self.pooling)
        return replace(prediction, threshold=self.min_threshold or 0.0)

    def find_inliers(self, features: SampleFeatures) -> np.ndarray:
        """Return the mask of the rows that pass the out-of-distribution check."""
        if (check := self.familiarity_) is None:
            return np.ones(len(features.rows), bool)
        return np.array([check.compute_distance(row) <= check.limit_ for row in features.rows])

    def validate_block_sizes(self, sizes: Sequence[int], expected_sizes: Sequence[int]) -> None:
        """Raise ValueError if a block's feature count differs from that in training."""
        if len(sizes) != len(expected_sizes):
            raise ValueError(
                f"The classifier takes {len(expected_sizes)} blocks, got {len(sizes)}."
            )
        for block, size, expected_size in zip(self.blocks_, sizes, expected_sizes, strict=True):
            if size != expected_size:
                raise ValueError(
                    f"The block {block.name} returned {size} features, and {expected_size} in "
                    "training. For crops of a fixed size, set the cropper's size."
                )

    def resolve_defaults(self) -> Self:
        """Return an unfitted copy with explicit views and an explicit classifier."""
        self.validate_parameters()
        method = clone(self)
        for block in method.blocks:
            block.view = block.resolve_view(method.cropper)
        if hasattr(method.cropper, "views"):
            method.cropper.views = tuple(dict.fromkeys(block.view for block in method.blocks))
        if method.classifier is None:
            method.classifier = LinearClassifier(seed=self.seed)
        elif not hasattr(method.classifier, "fit_rows"):
            method.classifier = PerFrame(method.classifier)
        return method

    def resolve_resources(self) -> Self:
        """Like :meth:`resolve_defaults`, and the copy is also seeded and depends on no file."""
        method = self.resolve_defaults()
        for step in iter_estimators(method):
            if isinstance(step, Step):
                step.load_resources()
            if step.get_params(deep=False).get("random_state", 0) is None:
                step.set_params(random_state=self.seed)
        # The options are stored in the model file, which must not contain the user's paths.
        options = method.options or {}
        for name in options.keys() & RESOURCE_PARAMETERS:
            step = next(step for step in iter_estimators(method) if hasattr(step, name))
            options[name] = getattr(step, name)
        if "filters" in options:  # The loaded filter set determines its own shape.
            options.pop("filter_size", None)
            options.pop("n_bits", None)
        return method

    def initialize_steps(self) -> Self:
        """Set the fitted attributes to unfitted copies of the steps, which training then fits."""
        method = self.resolve_resources()
        self.cropper_: Cropper = method.cropper
        self.blocks_: Sequence[Block] = method.blocks
        self.classifier_: Any = method.classifier
        self.familiarity_: Familiarity | None = method.familiarity
        return self

    def validate_parameters(self) -> None:
        if not isinstance(self.cropper, Cropper):
            raise ValueError(f"cropper must be a FaceCropper or IrisCropper, got {self.cropper!r}.")
        is_sequence = isinstance(self.blocks, list | tuple) and self.blocks
        if not (is_sequence and all(isinstance(block, Block) for block in self.blocks)):
            raise ValueError("blocks must list at least one Block, as in [Block('hog', HOG())].")
        if not (self.classifier is None or is_binary_classifier(self.classifier)):
            raise ValueError(f"classifier must be a binary classifier, got {self.classifier!r}.")
        validate_type("name", self.name, str)
        validate_integer("seed", self.seed, 0, MAX_SEED)
        validate_type("min_threshold", self.min_threshold or 0.0, float)
        if self.threshold_margin != 0:
            validate_positive("threshold_margin", self.threshold_margin)
        validate_type("altered", self.altered, bool)
        validate_type("simulated", self.simulated, bool)
        validate_type("require_attacks", self.require_attacks, bool)
        validate_integer("max_copies", self.max_copies, 10, 1_000_000)
        if str(self.pooling) not in POOLINGS:
            raise ValueError(f"pooling must be in {POOLINGS}, got {self.pooling!r}.")
        for step in iter_estimators([self.cropper, self.blocks, self.classifier, self.familiarity]):
            if isinstance(step, Step):
                step.validate_parameters()
        self._validate_blocks()

    def validate_block_weights(self, weights: Sequence[float]) -> None:
        """Raise ValueError unless there is one weight per block."""
        if len(weights) != len(self.blocks):
            names = ", ".join(block.name for block in self.blocks)
            raise ValueError(f"block_weights needs one value for each of: {names}.")

    def _validate_blocks(self) -> None:
        names = [block.name for block in self.blocks]
        if len(set(names)) < len(names):
            raise ValueError(f"Block names must be unique, got: {', '.join(names)}.")
        for block in self.blocks:
            if not self.cropper.has_view(view := block.resolve_view(self.cropper)):
                raise ValueError(
                    f"The view of block {block.name} must be in {tuple(self.cropper.VIEWS)}, got "
                    f"{view!r}."
                )
        if self.familiarity is not None and getattr(self.familiarity, "block", None) not in names:
            raise ValueError(f"familiarity must be a Familiarity of one of: {', '.join(names)}.")
        if (weights := getattr(self.classifier, "block_weights", None)) is not None:
            if any(block.weight for block in self.blocks):
                raise ValueError("Set Block.weight or the classifier's block_weights, not both.")
            self.validate_block_weights(weights)
