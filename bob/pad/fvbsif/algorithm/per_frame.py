"""An adapter that applies any scikit-learn estimator to the frames of photos and videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from .._utils.estimator import SupervisedStep, hide_if_overridden
from .._utils.samples import get_view, score_samples, transform_samples
from .._utils.validation import validate_both_classes, validate_shapes
from ..io.bob_samples import convert_bob_batch
from .base import convert_to_items, encode_bonafide_labels, flatten_samples, is_plain_array
from .linear import ScoreTerms, compute_block_products
from .row_file import RowFile
from .scaling import BlockLayout, compute_block_scaling

_SCORING_METHODS = ("decision_function", "predict_proba", "predict")


def is_binary_classifier(estimator: Any) -> bool:
    """Return whether ``estimator`` is an instance that is fitted with labels and gives scores."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        return False
    can_score = any(hasattr(estimator, name) for name in _SCORING_METHODS)
    return can_score and _get_estimator_type(estimator) not in ("clusterer", "outlier_detector")


def make_estimator_input(frames: Sequence[Any] | np.ndarray) -> Any:
    """Return vectors as a matrix, and crops as a list of copies, which a step may modify."""
    if all(isinstance(frame, np.ndarray) and frame.ndim == 1 for frame in frames):
        return np.array(frames)
    return [frame.copy() if isinstance(frame, np.ndarray) else frame for frame in frames]


def transform_frames(step: Any, frames: Sequence[Any]) -> list[Any]:
    """Return the output of the transformer ``step`` for each of ``frames``."""
    output = step.transform(make_estimator_input(frames))
    if hasattr(output, "toarray"):
        output = output.toarray()
    rows = list(np.asarray(output) if hasattr(output, "shape") else output)
    if len(rows) != len(frames):
        raise ValueError(
            f"{type(step).__name__}.transform must return one row per frame, got {len(rows)} rows "
            f"for {len(frames)} frames."
        )
    return rows


_if_transformer = available_if(lambda self: hasattr(self.estimator, "transform"))
_if_classifier = available_if(lambda self: is_binary_classifier(self.estimator))


@dataclass(eq=False, repr=False)
class PerFrame(MetaEstimatorMixin, SupervisedStep):
    """Applies an estimator that does not handle videos or rejected samples to each frame.

    The estimator gets a list of RGB crops, or a matrix of the previous step's vectors. The score of
    a frame is its ``decision_function`` or, without one, the probability of bona fide minus that of
    an attack.

    Parameters
    ----------
    estimator
        A transformer or classifier. A clone is fitted and stored as ``estimator_``. If its ``fit``
        takes ``groups``, it gets the sample index of each frame.
    view
        The cropper's view that it gets; by default the face or iris.
    """

    estimator: Any
    view: str | None = None

    @property
    def n_features_in_(self) -> int:
        """The number of features of ``estimator_``, if that has the attribute."""
        return self.estimator_.n_features_in_

    def validate_fitted_state(self) -> None:
        if hasattr(self, "block_sizes_"):  # Only a Method's classifier has the scaling.
            shape = (int(self.block_sizes_.sum()),)
            validate_shapes(self, mean_=(self.mean_, shape), scale_=(self.scale_, shape))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the estimator to all frames, each with the label of its sample.

        Parameters
        ----------
        X
            The output of a cropper or transformer, images, or a matrix with one row per sample.
        y
            ``(sample_count,)`` labels, as for :meth:`LinearClassifier.fit`. The estimator gets 1
            for bona fide and 0 for an attack.

        Returns
        -------
        PerFrame
            The fitted estimator.
        """
        items = _read_items(X)
        # Bob's batches read a checkpoint on every access.
        items = items if is_plain_array(items) else list(items)
        frames, sample_indices = flatten_samples(items)
        if y is not None:
            self.classes_, is_bonafide = encode_bonafide_labels(y, items)
            y = is_bonafide[sample_indices].astype(int)
            validate_both_classes(y, "training frames")
        inputs = make_estimator_input(self._select_views(frames))
        self.estimator_ = self._fit_clone(inputs, y, sample_indices)
        return self

    @_if_transformer
    def transform(self, X: Any) -> Any:
        """Transform each frame.

        Parameters
        ----------
        X
            As for :meth:`fit`.

        Returns
        -------
        list or numpy.ndarray
            The features of each photo or video, or a matrix if ``X`` holds single frames.
        """
        # Bob does not fit a step that it considers stateless, such as a FunctionTransformer.
        step = getattr(self, "estimator_", self.estimator)
        return transform_samples(
            lambda frames: transform_frames(step, self._select_views(frames)), _read_items(X)
        )

    @_if_transformer
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Return ``fit(X, y).transform(X)``."""
        return self.fit(X, y).transform(X)

    @_if_classifier
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores. Higher is more bona fide.

        Parameters
        ----------
        X
            As for :meth:`fit`.

        Returns
        -------
        numpy.ndarray
            ``(sample_count,)``: the mean over a sample's frames, or -100 if it is rejected.
        """

        def score_frames(frames: Sequence[Any]) -> list[float]:
            inputs = make_estimator_input(self._select_views(frames))
            return _compute_scores(self.estimator_, inputs)

        check_is_fitted(self)
        return score_samples(score_frames, _read_items(X))

    @_if_classifier
    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each sample of ``X``: bona fide if its score is above 0."""
        is_accepted = self.decision_function(X) > 0
        return self.classes_[is_accepted.astype(int)]

    @hide_if_overridden("fit", "decision_function")
    def fit_rows(
        self,
        rows: np.ndarray | RowFile,
        is_bonafide: np.ndarray,
        layout: BlockLayout,
        folds: np.ndarray | None = None,
        train_mask: np.ndarray | None = None,
        sample_indices: np.ndarray | None = None,
    ) -> np.ndarray:
        """Like :meth:`LinearClassifier.fit_rows`, but with all rows in memory."""
        all_indices, labels = np.arange(rows.shape[0]), is_bonafide.astype(int)
        train_mask = np.ones(len(labels), bool) if train_mask is None else train_mask
        groups = all_indices if sample_indices is None else sample_indices
        self.block_sizes_ = np.array(layout.sizes)
        self.mean_, self.scale_ = compute_block_scaling(rows, all_indices[train_mask], layout)
        matrix, scores = rows[all_indices], np.full(len(labels), np.nan)
        matrix -= self.mean_
        matrix *= self.scale_
        for fold in np.unique(folds[folds >= 0]) if folds is not None else ():
            validation_mask, fit_mask = folds == fold, train_mask & (folds != fold)
            estimator = self._fit_clone(matrix[fit_mask], labels[fit_mask], groups[fit_mask])
            scores[validation_mask] = _compute_scores(estimator, matrix[validation_mask])
        matrix = matrix if train_mask.all() else matrix[train_mask]
        self.estimator_ = self._fit_clone(matrix, labels[train_mask], groups[train_mask])
        return scores

    def score_rows(self, matrix: Sequence[np.ndarray] | np.ndarray) -> list[float]:
        """Like :meth:`LinearClassifier.score_rows`, after :meth:`fit_rows`."""
        return _compute_scores(self.estimator_, (np.asarray(matrix) - self.mean_) * self.scale_)

    def decompose_score(self, vector: np.ndarray) -> ScoreTerms:
        """Like :meth:`LinearClassifier.decompose_score`, if the estimator is linear."""
        if not all(hasattr(self.estimator_, name) for name in ("coef_", "decision_function")):
            raise ValueError(
                f"Only a linear score can be decomposed, and {type(self.estimator_).__name__} "
                "lacks coef_ or decision_function."
            )
        coef = _get_score_sign(self.estimator_) * np.ravel(self.estimator_.coef_) * self.scale_
        contributions = compute_block_products(coef, vector - self.mean_, self.block_sizes_)
        bias = self.score_rows([vector])[0] - float(contributions.sum())
        return ScoreTerms(coef, contributions, bias)

    def _fit_clone(self, X: Any, y: np.ndarray | None, groups: np.ndarray) -> Any:
        estimator = clone(self.estimator, safe=False)
        options = {"groups": groups} if has_fit_parameter(estimator, "groups") else {}
        estimator.fit(X, y, **options)
        return estimator

    def _select_views(self, frames: Sequence[Any]) -> list[Any]:
        return [get_view(frame, self.view) for frame in frames]

    @property
    def _estimator_type(self) -> str | None:
        return _get_estimator_type(self.estimator)

    def _more_tags(self) -> dict[str, Any]:
        return super()._more_tags() | {"binary_only": True}

    def __sklearn_tags__(self) -> Any:  # It replaces the two above from scikit-learn 1.6.
        from sklearn.utils import ClassifierTags, TransformerTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = self._estimator_type
        if hasattr(self, "transform"):
            tags.transformer_tags = TransformerTags()
        if hasattr(self, "predict"):
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


def _read_items(X: Any) -> Any:
    # A 2D array in one of Bob's samples is a matrix of features here, not a grey image.
    return convert_bob_batch(convert_to_items(X), min_ndim=3)


def _get_estimator_type(estimator: Any) -> str | None:
    if hasattr(BaseEstimator, "__sklearn_tags__") and isinstance(estimator, BaseEstimator):
        return estimator.__sklearn_tags__().estimator_type  # From scikit-learn 1.6.
    return getattr(estimator, "_estimator_type", None)


def _get_score_sign(estimator: Any) -> int:
    """Return 1 if the positive class, which is the last of ``classes_``, is bona fide, else -1."""
    classes = np.asarray(getattr(estimator, "classes_", (0, 1))).tolist()
    if classes not in ([0, 1], [-1, 1], [1, 0], [1, -1]):
        raise ValueError(
            f"{type(estimator).__name__}.classes_ must have the training labels, 0 for an attack "
            f"and 1 for bona fide, got {classes}."
        )
    return 1 if classes[1] == 1 else -1


def _compute_scores(estimator: Any, X: Any) -> list[float]:
    if hasattr(estimator, "decision_function"):
        scores = _get_score_sign(estimator) * np.asarray(estimator.decision_function(X))
    elif hasattr(estimator, "predict_proba"):
        scores = _get_score_sign(estimator) * np.diff(estimator.predict_proba(X), axis=1)
    else:
        scores = np.where(np.asarray(estimator.predict(X)) == 1, 1, -1)
    if np.size(scores) != len(X):
        raise ValueError(
            f"{type(estimator).__name__} must return one score per frame, got shape "
            f"{np.shape(scores)} for {len(X)} frames."
        )
    return np.ravel(scores).astype(float).tolist()
