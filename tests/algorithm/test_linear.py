import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.svm import LinearSVC

from bob.pad.fvbsif import LinearClassifier
from bob.pad.fvbsif.algorithm import row_file, svm
from bob.pad.fvbsif.algorithm.row_file import RowFile
from bob.pad.fvbsif.algorithm.scaling import BlockLayout, VectorPart


def make_dataset(row_count, feature_count):
    """Return overlapping, unbalanced classes of rows with unit norm."""
    rng = np.random.default_rng(row_count)
    y = rng.random(row_count) < 0.3
    x = rng.normal(size=(row_count, feature_count))
    x += np.outer(y, rng.normal(0, 0.5, feature_count)) + 0.2
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float32), y


def fit_reference(x, y, C=10):
    return LinearSVC(C=C, dual=False, tol=1e-10, max_iter=10_000).fit(x.astype(float), y)


def assert_scores_match_reference(classifier, x, y):
    expected = fit_reference(x, y, classifier.C).decision_function(x)
    assert_allclose(classifier.decision_function(x), expected, atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("C", [0.01, 1, 10, 100])
@pytest.mark.parametrize("shape", [(40, 501), (300, 11)])
def test_solution_matches_linear_svc(shape, C):
    x, y = make_dataset(*shape)
    classifier = LinearClassifier(C).fit(x, y)
    assert_allclose(classifier.coef_, fit_reference(x, y, C).coef_[0], atol=2e-3)
    assert_scores_match_reference(classifier, x, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("cached_row_count", [1, 20, 1000])
def test_rows_are_streamed_from_disk(tmp_path, monkeypatch, cached_row_count):
    x, y = make_dataset(150, 200)
    monkeypatch.setattr(row_file, "BATCH_BYTES", 7 * x[0].nbytes)
    monkeypatch.setattr(svm, "CACHE_BYTES", cached_row_count * x[0].nbytes)
    batch_sizes = []

    class RecordingRowFile(RowFile):
        def __getitem__(self, indices):
            batch_sizes.append(len(indices))
            return super().__getitem__(indices)

    with open(tmp_path / "rows", "w+b") as file:
        rows, classifier = RecordingRowFile(file), LinearClassifier()
        for row in x:
            rows.append(row)
        classifier.fit_rows(rows, y, BlockLayout(x.shape[1:]))
    assert max(batch_sizes) == 7
    assert_scores_match_reference(classifier, x, y)


def test_float32_matrix_is_not_copied(monkeypatch):
    x, y = make_dataset(400, 4000)
    monkeypatch.setattr(row_file, "BATCH_BYTES", x.nbytes // 20)
    monkeypatch.setattr(svm, "CACHE_BYTES", x.nbytes // 20)
    classifier = LinearClassifier(C=0.1).fit(x, y)  # Loading the kernels also allocates memory.
    tracemalloc.start()
    try:
        classifier.fit(x, y).decision_function(x)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error")
def test_contradictory_and_zero_rows_converge():
    x, y = make_dataset(30, 20)
    x, y = np.vstack([x, x[:5], 0 * x[:2]]), np.r_[y, ~y[:5], True, False]
    assert_scores_match_reference(LinearClassifier().fit(x, y), x, y)


@pytest.mark.filterwarnings("error")
def test_gram_matrix_saves_sweeps_on_correlated_rows(monkeypatch):
    x, y = make_dataset(30, 800)
    x, y = np.repeat(x + 0.1, 5, axis=0), np.repeat(y, 5)
    x += np.random.default_rng(0).normal(0, 0.002, x.shape).astype(np.float32)
    calls, run_sweep = [], svm._run_sweep
    monkeypatch.setattr(svm, "_run_sweep", lambda *values: calls.append(1) or run_sweep(*values))
    classifier = LinearClassifier().fit(x, y)
    sweep_count = len(calls)
    assert_scores_match_reference(classifier, x, y)
    monkeypatch.setattr(svm, "_MAX_GRAM_ROWS", 0)
    scores = LinearClassifier().fit(x, y).decision_function(x)
    assert_allclose(scores, classifier.decision_function(x), atol=1e-3)
    assert len(calls) > 10 * sweep_count


@pytest.mark.parametrize(("seed", "tolerance"), [(0, 0), (1, 2e-3)])
def test_seed_changes_solution_only_within_tolerance(seed, tolerance):
    x, y = make_dataset(80, 30)
    expected = LinearClassifier(seed=0).fit(x, y).coef_
    assert_allclose(LinearClassifier(seed=seed).fit(x, y).coef_, expected, rtol=0, atol=tolerance)


def test_non_convergence_warns(monkeypatch):
    monkeypatch.setattr(svm, "_MAX_PASSES", 1)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        LinearClassifier().fit(*make_dataset(80, 30))


# With 400 features, the folds share a Gram matrix, unless its sweeps do not converge.
@pytest.mark.parametrize(("feature_count", "max_sweeps"), [(40, 2000), (400, 2000), (400, 2)])
def test_fit_rows_returns_out_of_fold_scores(monkeypatch, feature_count, max_sweeps):
    monkeypatch.setattr(svm, "_MAX_SWEEPS", max_sweeps)
    x, y = make_dataset(90, feature_count)
    folds, classifier = np.arange(90) % 4 - 1, LinearClassifier()
    scores = classifier.fit_rows(x, y, BlockLayout([feature_count]), folds)
    assert np.isnan(scores[folds < 0]).all()
    for mask in (folds == fold for fold in range(3)):
        expected = fit_reference(x[~mask], y[~mask]).decision_function(x[mask])
        assert_allclose(scores[mask], expected, atol=2e-3)
    assert_array_equal(classifier.coef_, LinearClassifier().fit(x, y).coef_)


def test_fit_rows_ignores_rows_outside_train_mask():
    x, y = make_dataset(90, 40)
    train_mask, classifier = np.arange(90) < 60, LinearClassifier()
    classifier.fit_rows(x, y, BlockLayout([40]), train_mask=train_mask)
    assert_scores_match_reference(classifier, x[train_mask], y[train_mask])


def test_blocks_are_scaled_to_their_variance_fractions():
    x, y = make_dataset(120, 30)
    x[:, :10] = 0.5 * x[:, :10] + 300
    x[:, 10:] *= 1000
    first, second = np.split(x - x.mean(axis=0, dtype=float), [10], axis=1)
    first *= np.sqrt(0.75 / first.var(axis=0).sum())
    second *= np.sqrt(0.25 / second.var(axis=0).sum())
    scaled = np.hstack([first, second])
    reference = fit_reference(scaled, y)
    classifier = LinearClassifier(block_weights=(3, 1)).fit(x, y, block_sizes=(10, 20))
    assert_allclose(classifier.decision_function(x), reference.decision_function(scaled), atol=2e-3)
    terms = scaled[0] * reference.coef_[0]
    expected = [terms[:10].sum(), terms[10:].sum()]
    assert_allclose(classifier.decompose_score(x[0]).contributions, expected, atol=2e-3)


def test_scaling_does_not_modify_input():
    x, y = make_dataset(40, 6)
    original = x.copy()
    LinearClassifier(block_weights=(3, 1)).fit(x, y, block_sizes=(2, 4))
    assert_array_equal(x, original)


def test_list_of_rows_gives_same_coefficients():
    x, y = make_dataset(40, 6)
    classifier = LinearClassifier(block_weights=(3, 1)).fit(x, y, block_sizes=(2, 4))
    refitted = clone(classifier).fit(list(x), y, block_sizes=classifier.block_sizes_)
    assert_array_equal(refitted.coef_, classifier.coef_)


@pytest.mark.filterwarnings("error")
def test_constant_block_has_zero_coefficients():
    x, y = make_dataset(60, 12)
    x[:, :4] = 0.3
    classifier = LinearClassifier(block_weights=(1, 1)).fit(x, y, block_sizes=(4, 8))
    assert (classifier.coef_ != 0).tolist() == [False] * 4 + [True] * 8


def test_part_with_zero_weight_has_zero_coefficients():
    classifier = LinearClassifier()
    layout = BlockLayout([12], [1], [[VectorPart(8), VectorPart(4, weight=0)]])
    classifier.fit_rows(*make_dataset(60, 12), layout)
    assert (classifier.coef_ != 0).tolist() == [True] * 8 + [False] * 4


def test_lower_of_two_hyperplanes_gives_score():
    x, y = make_dataset(40, 6)
    classifier = LinearClassifier().fit(x, y)
    expected = np.minimum(classifier.decision_function(x), -0.5)
    classifier.veto_ = np.zeros(6), np.zeros(1), -0.5
    assert_array_equal(classifier.decision_function(x), expected)


def test_parameters_survive_clone_and_pickle():
    parameters = {"C": 0.5, "block_weights": (1, 2), "seed": 3}
    classifier = LinearClassifier().set_params(**parameters)
    for copy in clone(classifier), pickle.loads(pickle.dumps(classifier)):
        assert copy.get_params() == parameters


@pytest.mark.parametrize(
    ("name", "value"),
    [("C", 0), ("C", np.nan), ("C", "10"), ("block_weights", (1, 0)), ("block_weights", 1)],
)
def test_invalid_parameter_raises(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        LinearClassifier(**{name: value}).fit(np.eye(2), [0, 1])


@pytest.mark.parametrize(
    ("block_sizes", "message"),
    [((1, 1, 2), "block_weights has 2 values for 3"), ((1, 2), "block_sizes must sum to 4")],
)
def test_invalid_block_sizes_raise(block_sizes, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier(block_weights=(1, 1)).fit(np.eye(4), [0, 1, 0, 1], block_sizes)


@pytest.mark.parametrize(
    ("vector", "message"),
    [(np.zeros(5), "4 features"), (np.full(4, np.nan), "finite"), (np.eye(4), r"\(4, 4\)")],
)
def test_invalid_vector_raises(vector, message):
    with pytest.raises(ValueError, match=message):
        LinearClassifier().fit(np.eye(4), [0, 1, 0, 1]).decision_function([vector])
