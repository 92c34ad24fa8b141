"""The scikit-learn conventions that the classifiers have in common."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._utils.estimator import SupervisedStep
from .._utils.samples import get_frames
from .._utils.validation import encode_labels
from ..types import SampleMetadata


class BinaryClassifier(ClassifierMixin, SupervisedStep):
    """A classifier whose ``decision_function`` is positive for ``classes_[1]``."""

    def predict(self, X: Any) -> np.ndarray:
        """Classify at the threshold 0.

        Parameters
        ----------
        X
            As for :meth:`decision_function`.

        Returns
        -------
        numpy.ndarray
            ``(sample_count,)`` items of ``classes_``.
        """
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def _validate_feature_count(self, feature_count: int) -> None:
        if feature_count != self.n_features_in_:
            raise ValueError(
                f"X has {feature_count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _more_tags(self) -> dict[str, Any]:
        # ClassifierMixin comes first in the MRO, and does not call super().
        return SupervisedStep._more_tags(self) | {"requires_y": True, "binary_only": True}

    def __sklearn_tags__(self) -> Any:  # It replaces _more_tags from scikit-learn 1.6.
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def convert_to_items(X: Any) -> Any:
    """Return an array-like, such as a DataFrame, as an array, and a sequence unchanged."""
    if issparse(X):
        raise TypeError("X must be dense, got a sparse matrix. Pass X.toarray().")
    return np.asarray(X) if hasattr(X, "__array__") and not isinstance(X, Sequence) else X


def is_plain_array(items: Any) -> bool:
    """Return whether ``items`` is an array of numbers, as opposed to a sequence of objects."""
    return isinstance(items, np.ndarray) and not (items.dtype == object and items.ndim == 1)


def flatten_samples(items: Any) -> tuple[Any, np.ndarray]:
    """Return the frames of all items, and the item index of each. An array is not copied."""
    if is_plain_array(items):
        return items, np.arange(len(items))
    frames_by_item = list(map(get_frames, items))
    sample_indices = np.repeat(np.arange(len(items)), list(map(len, frames_by_item)))
    return [frame for frames in frames_by_item for frame in frames], sample_indices


def encode_binary_labels(y: Any, sample_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sorted classes of ``y``, and the class index of each sample."""
    y = column_or_1d(y, warn=True)
    if y.dtype == object:  # Such as a pandas column of booleans.
        y = np.array(y.tolist())
    if len(y) != sample_count:
        raise ValueError(f"y must have shape ({sample_count},), got {y.shape}.")
    check_classification_targets(y)
    classes, class_indices = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} class(es): "
            f"{classes[:5].tolist()}."
        )
    return classes, class_indices


def encode_bonafide_labels(y: Any, items: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return ``classes_`` (attack first) and the bona fide mask of ``items``.

    Only booleans, 0/1 and -1/1 identify the bona fide class. Other numbers get scikit-learn's
    order and a warning, unless ``items`` holds samples: a rejected one is predicted as
    ``classes_[0]``, which must be the attack. Text is refused, as "live" sorts before "spoof".
    """
    classes, class_indices = encode_binary_labels(y, len(items))
    is_numeric = classes.dtype.kind in "iuf"
    is_ambiguous = is_numeric and classes.tolist() not in ([0, 1], [-1, 1])
    if is_ambiguous and not any(isinstance(item, SampleMetadata) for item in items):
        message = f"y has the classes {classes.tolist()}; {classes[1]} is taken as bona fide."
        warnings.warn(message, UserWarning, stacklevel=3)
        return classes, class_indices == 1
    return encode_labels(classes[class_indices], len(items))
