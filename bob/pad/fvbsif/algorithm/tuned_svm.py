"""The baselines' SVM, which selects its hyperparameters by cross-validation.

The SVMs, model selection and distances are imported late, so that loading a model file is fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.utils.validation import check_array, check_is_fitted

from .._utils.sampling import assign_group_folds
from .._utils.validation import MAX_SEED, validate_integer, validate_positive, validate_shapes
from ..evaluation.metrics import compute_eer
from .base import BinaryClassifier, encode_binary_labels

#: The search uses about this many rows at most, because its time is quadratic in them.
MAX_SEARCH_ROWS = 2000
# Up to this size the kernel matrix (288 MB) is precomputed, as BLAS is much faster than libsvm.
_MAX_PRECOMPUTED_ROWS = 6000

_C_GRIDS = {"rbf": 2.0 ** np.arange(-3, 14, 2), "linear": 2.0 ** np.arange(0, 17, 2)}
_GAMMA_GRID = 2.0 ** np.arange(-15, 0, 2)
_FOLD_COUNTS = {"rbf": 3, "linear": 4}
# A large C removes the last in-domain errors, and causes many more under a new illumination.
_ERROR_TOLERANCE = 0.01

# The training indices and the validation indices of each fold.
_Splits = list[tuple[np.ndarray, np.ndarray]]


@dataclass(eq=False, repr=False)
class TunedSVM(BinaryClassifier):
    """A scikit-learn SVM with the grid search of a baseline. The grids suit histograms.

    Ties go to the smallest C, then the smallest gamma; the result is stored as ``C_`` and
    ``gamma_``. If a class has only one sample, no fold is usable, and it takes the largest values.

    Parameters
    ----------
    kernel
        ``"rbf"`` searches as Bob's ``lbp-svm`` does: C from 2⁻³ to 2¹³ and gamma from 2⁻¹⁵ to
        2⁻¹, by the accuracy on three folds. ``"linear"`` searches as Boulkenafet et al. do: C from
        1 to 2¹⁶, on four folds. It takes the smallest C whose error is within 0.01 of the best.
    C
        A fixed penalty, instead of a search for it.
    random_state
        Seeds the folds. None is the same as 0.
    """

    kernel: str = "rbf"
    C: float | None = None
    random_state: int | None = None

    def validate_parameters(self) -> None:
        if str(self.kernel) not in _C_GRIDS:
            raise ValueError(f"kernel must be {' or '.join(_C_GRIDS)}, got {self.kernel!r}.")
        if self.C is not None:
            validate_positive("C", self.C)
        validate_integer("random_state", self.random_state or 0, 0, MAX_SEED)

    def validate_fitted_state(self) -> None:
        self.validate_parameters()
        validate_shapes(self, intercept_=(self.intercept_, ()))
        if self.kernel == "linear":
            validate_shapes(self, coef_=(self.coef_, (self.n_features_in_,)))
            return
        support_count = len(self.vectors_)
        validate_shapes(
            self,
            vectors_=(self.vectors_, (support_count, self.n_features_in_)),
            weights_=(self.weights_, (support_count,)),
            gamma_=(self.gamma_, ()),
        )

    def fit(self, X: Any, y: Any, groups: Sequence[Any] | None = None) -> Self:
        """Select the hyperparameters, then fit all rows.

        Parameters
        ----------
        X
            ``(row_count, feature_count)``.
        y
            ``(row_count,)`` labels of any two classes.
        groups
            ``(row_count,)``. The rows of a group, such as the frames of a video, share a fold.

        Returns
        -------
        TunedSVM
            The fitted estimator.
        """
        from sklearn.metrics import euclidean_distances
        from sklearn.svm import SVC, LinearSVC

        self.validate_parameters()
        X = check_array(X, dtype=[np.float32, np.float64], input_name="X")
        self.classes_, y = encode_binary_labels(y, len(X))
        self.n_features_in_ = X.shape[1]
        group_ids = np.arange(len(y)) if groups is None else np.asarray(groups)
        if group_ids.shape != y.shape:
            raise ValueError(f"groups must have shape {y.shape}, got {group_ids.shape}.")
        seed = self.random_state or 0
        indices, splits = make_search_splits(y, group_ids, _FOLD_COUNTS[self.kernel], seed)
        search_rows, search_labels = X[indices].astype(float), y[indices]
        c_grid = _C_GRIDS[self.kernel] if self.C is None else np.array([self.C])
        if self.kernel == "linear":
            # The dual solver has the same optimum, but does not converge when C is large.
            svm = LinearSVC(dual=False)
            self.C_ = _search_linear(svm, search_rows, search_labels, splits, c_grid)
            self.coef_ = svm.set_params(C=self.C_).fit(X, y).coef_[0]
        else:
            svm = SVC(kernel="precomputed")
            distances = euclidean_distances(search_rows, squared=True)
            self.C_, self.gamma_ = _search_rbf(svm, distances, search_labels, splits, c_grid)
            if len(X) <= _MAX_PRECOMPUTED_ROWS:
                kernel = np.exp(-self.gamma_ * euclidean_distances(X.astype(float), squared=True))
                svm.set_params(C=self.C_).fit(kernel, y)
            else:
                svm = SVC(C=self.C_, gamma=self.gamma_).fit(X, y)
            self.vectors_, self.weights_ = X[svm.support_], svm.dual_coef_[0]
        self.intercept_ = float(svm.intercept_[0])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the scores, which are positive for ``classes_[1]``.

        Parameters
        ----------
        X
            ``(row_count, feature_count)``.

        Returns
        -------
        numpy.ndarray
            ``(row_count,)``.
        """
        check_is_fitted(self)
        X = check_array(X, dtype=float, input_name="X")
        self._validate_feature_count(X.shape[1])
        if self.kernel == "linear":
            return (X * self.coef_).sum(axis=1) + self.intercept_
        from scipy.spatial.distance import cdist

        # Row by row, so that neither a score nor the memory use depends on the batch.
        distances = (cdist(row[None], self.vectors_, "sqeuclidean")[0] for row in X)
        sums = [(np.exp(-self.gamma_ * row) * self.weights_).sum() for row in distances]
        return np.array(sums) + self.intercept_


def make_search_splits(
    y: np.ndarray, groups: np.ndarray, fold_count: int, seed: int
) -> tuple[np.ndarray, _Splits]:
    """Return the indices of the rows to search on, and their splits with both classes per side."""
    # A large set is subsampled by assigning more folds, and keeping the first fold_count.
    total_fold_count = max(fold_count, round(fold_count * len(y) / MAX_SEARCH_ROWS))
    attack_types = [None if label else "attack" for label in y]
    group_names = list(map(str, groups))
    folds = np.array(assign_group_folds(group_names, attack_types, total_fold_count, seed))
    indices = np.flatnonzero(folds < fold_count)
    folds, y = folds[indices], y[indices]
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(fold_count)]
    return indices, [split for split in splits if all(len(set(y[side])) == 2 for side in split)]


def _search_linear(
    svm: Any, X: np.ndarray, y: np.ndarray, splits: _Splits, c_grid: np.ndarray
) -> float:
    def compute_errors(fitted_svm: Any, rows: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
        scores, is_positive = fitted_svm.decision_function(rows), labels == 1
        eer = compute_eer(scores[~is_positive], scores[is_positive])
        # The error at 0 counts too: a small C can rank well and still predict a single class.
        return {"eer": eer, "error": np.mean((scores > 0) != is_positive)}

    if not splits or len(c_grid) == 1:
        return float(c_grid[-1])
    results = _run_grid_search(svm, X, y, splits, c_grid, compute_errors)
    errors = np.maximum(results["mean_test_eer"], results["mean_test_error"])
    return float(c_grid[np.argmax(errors <= errors.min() + _ERROR_TOLERANCE)])


def _search_rbf(
    svm: Any, squared_distances: np.ndarray, y: np.ndarray, splits: _Splits, c_grid: np.ndarray
) -> tuple[float, float]:
    def compute_error(fitted_svm: Any, rows: np.ndarray, labels: np.ndarray) -> Any:
        return np.mean(fitted_svm.predict(rows) != labels)

    if not splits:
        return float(c_grid[-1]), float(_GAMMA_GRID[-1])
    errors = np.empty((len(c_grid), len(_GAMMA_GRID)))
    # One search per gamma, so that all candidates for C share its kernel matrix.
    for column, gamma in enumerate(_GAMMA_GRID):
        kernel = np.exp(-gamma * squared_distances)
        results = _run_grid_search(svm, kernel, y, splits, c_grid, compute_error)
        errors[:, column] = sum(results[f"split{k}_test_score"] for k in range(len(splits)))
    c_index, gamma_index = np.unravel_index(errors.argmin(), errors.shape)
    return float(c_grid[c_index]), float(_GAMMA_GRID[gamma_index])


def _run_grid_search(
    svm: Any, X: np.ndarray, y: np.ndarray, splits: _Splits, c_grid: np.ndarray, scorer: Any
) -> dict[str, np.ndarray]:
    """Return the ``cv_results_`` of a search over C. The caller selects the best candidate."""
    from sklearn.model_selection import GridSearchCV

    search = GridSearchCV(
        svm, {"C": c_grid}, scoring=scorer, refit=False, cv=splits, error_score="raise"
    )
    # The input is already validated, and repeating that for each candidate and fold is slow.
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return search.fit(X, y).cv_results_
