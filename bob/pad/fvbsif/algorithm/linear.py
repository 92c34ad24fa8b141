"""The default classifier: a linear SVM on scaled blocks of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_array, check_is_fitted

from .._utils.estimator import hide_if_overridden
from .._utils.samples import score_samples
from .._utils.validation import (
    MAX_SEED,
    validate_both_classes,
    validate_integer,
    validate_positive,
    validate_shapes,
    validate_type,
)
from .base import (
    BinaryClassifier,
    convert_to_items,
    encode_bonafide_labels,
    flatten_samples,
    is_plain_array,
)
from .row_file import RowFile
from .scaling import BlockLayout, compute_block_scaling, split_vector
from .svm import compute_dot, compute_fold_scores, fit_svm

# The coefficients, the offset of each block, and the bias.
_Hyperplane = tuple[np.ndarray, np.ndarray, float]


class ScoreTerms(NamedTuple):
    """A linear score: its coefficients, the contribution of each block, and the bias."""

    coef: np.ndarray
    contributions: np.ndarray
    bias: float

    @property
    def score(self) -> float:
        return float(self.contributions.sum() + self.bias)


def compute_block_products(coef: np.ndarray, vector: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the dot product of ``coef`` and ``vector`` within each block."""
    return np.array(list(map(compute_dot, split_vector(coef, sizes), split_vector(vector, sizes))))


@dataclass(eq=False, repr=False)
class LinearClassifier(BinaryClassifier):
    """A linear SVM, with the solution of ``LinearSVC``. Bona fide is the positive class.

    Parameters
    ----------
    C
        The penalty on margin violations.
    block_weights
        If given, each block of features is centred, and scaled so that the blocks' variances on
        the training set have these proportions and sum to 1.
    seed
        Seeds the order of the rows. The solution depends on it only within the solver's tolerance.
    """

    C: float = 10.0
    block_weights: Sequence[float] | None = None
    seed: int = 0

    @property
    def n_features_in_(self) -> int:
        """The number of features. It is derived, because model files do not store it."""
        return len(self.coef_)

    def validate_parameters(self) -> None:
        validate_positive("C", self.C)
        if self.block_weights is not None:
            validate_type("block_weights", self.block_weights, Sequence[float])
            for weight in self.block_weights:
                validate_positive("block_weights", weight)
        validate_integer("seed", self.seed, 0, MAX_SEED)

    def validate_fitted_state(self) -> None:
        sizes = self.block_sizes_
        if sizes.ndim != 1 or sizes.dtype.kind not in "iu":
            raise ValueError("LinearClassifier.block_sizes_ must be a vector of integers.")
        for coef, offsets, bias in self._list_hyperplanes():
            validate_shapes(
                self,
                coef_=(coef, (int(sizes.sum()),)),
                offsets_=(offsets, sizes.shape),
                intercept_=(bias, ()),
            )

    def fit(self, X: Any, y: Any, block_sizes: Sequence[int] | None = None) -> Self:
        """Fit the SVM.

        Parameters
        ----------
        X
            A ``(sample_count, feature_count)`` matrix, which is not copied if it is C-contiguous
            float32, or an extractor's output for photos and videos, where each frame is a row.
        y
            ``(sample_count,)``: True or 1 for bona fide; False, 0 or -1 for an attack. With a
            matrix, the greater of two other numbers is bona fide, with a warning. Text is refused.
        block_sizes
            The number of columns of each block. By default there is one block.

        Returns
        -------
        LinearClassifier
            The fitted estimator.
        """
        items = convert_to_items(X)
        # Bob's batches read a checkpoint on every access.
        items = items if is_plain_array(items) else list(items)
        self.classes_, is_bonafide = encode_bonafide_labels(y, items)
        frames, sample_indices = flatten_samples(items)
        validate_both_classes(is_bonafide[sample_indices], "training frames")
        rows = check_array(frames, dtype=np.float32, order="C", input_name="X")
        layout = BlockLayout(rows.shape[1:] if block_sizes is None else block_sizes)
        self._fit_folds(rows, is_bonafide[sample_indices], layout, None, None)
        return self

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
        """Fit rows that may be on disk, and cross-validate. :class:`Method` calls this hook.

        A subclass that overrides :meth:`fit` or :meth:`decision_function` does not inherit it.

        Parameters
        ----------
        rows
            ``(row_count, feature_count)`` float32.
        is_bonafide
            ``(row_count,)`` booleans.
        layout
            The blocks of a row. ``block_weights`` overrides its weights.
        folds
            The fold of each row, or -1 for a row that is never held out.
        train_mask
            False for the rows that are only scored. By default, all rows are fitted.
        sample_indices
            The sample of each row, for classifiers with an inner cross-validation. Unused here.

        Returns
        -------
        numpy.ndarray
            The out-of-fold score of each row, or NaN if it has no fold.
        """
        validate_both_classes(is_bonafide, "training frames")
        return self._fit_folds(rows, is_bonafide, layout, folds, train_mask)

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

        def score_frames(frames: Sequence[np.ndarray]) -> list[float]:
            scores = self.score_rows(frames)
            if not np.isfinite(scores).all():
                raise ValueError("X must be finite, but it contains NaN or infinity.")
            return scores

        check_is_fitted(self)
        if is_plain_array(items := convert_to_items(X)):
            return np.array(self.score_rows(check_array(items, dtype=np.float32, input_name="X")))
        return score_samples(score_frames, items)

    def score_rows(self, matrix: Sequence[np.ndarray] | np.ndarray) -> list[float]:
        """Return the score of each row of a ``(row_count, feature_count)`` matrix."""
        return [self.decompose_score(row).score for row in matrix]

    def decompose_score(self, vector: np.ndarray) -> ScoreTerms:
        """Return the terms of the score of a ``(feature_count,)`` vector."""
        check_is_fitted(self)
        vector = np.ascontiguousarray(vector, np.float32)
        if vector.ndim != 1:
            raise ValueError(f"Each row of X must be a vector, got shape {vector.shape}.")
        self._validate_feature_count(len(vector))
        terms = [
            ScoreTerms(
                coef, compute_block_products(coef, vector, self.block_sizes_) - offsets, bias
            )
            for coef, offsets, bias in self._list_hyperplanes()
        ]
        return terms[np.argmin([item.score for item in terms])]

    def _fit_folds(
        self,
        rows: np.ndarray | RowFile,
        is_bonafide: np.ndarray,
        layout: BlockLayout,
        folds: np.ndarray | None,
        train_mask: np.ndarray | None,
    ) -> np.ndarray:
        self.validate_parameters()
        row_count, feature_count = rows.shape
        if self.block_weights is not None:
            layout = layout._replace(weights=self.block_weights)
        signs = np.where(is_bonafide, 1, -1) * (1 if train_mask is None else train_mask)
        mean, scale = compute_block_scaling(rows, np.flatnonzero(signs), layout)

        def read_rows(indices: np.ndarray) -> np.ndarray:
            batch = rows[indices]
            if layout.weights is not None:
                batch -= mean
                batch *= scale
            return batch

        rng = np.random.default_rng(self.seed)
        solution = fit_svm(read_rows, feature_count, signs, self.C, rng)
        self.block_sizes_ = np.array(layout.sizes)
        self.coef_, self.intercept_ = solution.coef * scale, float(solution.intercept)
        offset_terms = split_vector(self.coef_ * mean, layout.sizes)
        self.offsets_ = np.array([terms.sum() for terms in offset_terms])
        # Model files of format 1 have a second hyperplane, and the lower of the two scores counts.
        self.veto_: _Hyperplane | None = None
        if folds is None:
            return np.full(row_count, np.nan)
        return compute_fold_scores(read_rows, solution, signs, folds, self.C, rng)

    def _list_hyperplanes(self) -> list[_Hyperplane]:
        return list(filter(None, [(self.coef_, self.offsets_, self.intercept_), self.veto_]))
