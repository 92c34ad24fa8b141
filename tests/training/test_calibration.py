"""Threshold selection, and the error rates that are reported with it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from bob.pad.fvbsif import Detector, Prediction
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.calibration import calibrate_on_dev, calibrate_on_folds
from bob.pad.fvbsif.training.feature_table import ORIGINAL
from bob.pad.fvbsif.training.fitting import TrainingResult, ValidationScore
from bob.pad.fvbsif.training.labels import assign_folds
from bob.pad.fvbsif.types import REJECTED_SCORE, Entry
from helpers.simulated import make_entries, make_fit_arguments, make_samples


def make_labels(subjects, attack_types=(None, "print")):
    """Return entries whose files are never read."""
    pairs = [(attack_type, subject) for subject in subjects for attack_type in attack_types]
    return [Entry(f"{index} {pair}", "unread.png", *pair) for index, pair in enumerate(pairs)]


def make_separable_scores(entries):
    return np.array([3.0 if entry.is_bonafide else -1.0 for entry in entries])


def make_result(train, **parameters):
    method = make_method("lbp").set_params(**parameters).initialize_steps()
    scores = [ValidationScore(i, ORIGINAL, s) for i, s in enumerate(make_separable_scores(train))]
    folds = assign_folds(train, np.ones(len(train), bool), seed=0)
    return TrainingResult(method, scores, folds, [], {}, 0)


def calibrate_folds(train, apcer=None):
    return calibrate_on_folds(train, make_result(train), apcer)


def calibrate_dev(dev, scores=None, train=(), apcer=None, **parameters):
    scores = make_separable_scores(dev) if scores is None else scores
    score_by_key = {entry.key: score for entry, score in zip(dev, scores, strict=True)}
    trainer = SimpleNamespace(
        score=lambda method, entries, label: [Prediction(score_by_key[e.key]) for e in entries]
    )
    result, predictions = make_result(dev, **parameters), trainer.score(None, dev, "dev")
    return calibrate_on_dev(trainer, result, train, dev, predictions, apcer)


def test_folds_are_subject_disjoint():
    train = make_labels("abcdefg", (None, None, "print", "screen") * 3)
    result = make_result(train)
    assert len({(e.subject, fold) for e, fold in zip(train, result.folds, strict=True)}) == 7
    calibration = calibrate_on_folds(train, result)
    assert (calibration.threshold, calibration.apcer, calibration.bpcer) == (1, 0, 0)
    assert calibration.caveats == []
    assert "5 subject-disjoint folds" in calibration.basis


@pytest.mark.parametrize(
    "entries",
    [
        make_labels("abc" * 40),
        make_labels(map(str, range(29))),
        make_labels("abcde" * 9, [None]) + make_labels("a"),
    ],
    ids=["three subjects", "29 per class", "one attack"],
)
def test_small_data_keeps_the_default_threshold(entries):
    assert calibrate_folds(entries).threshold == calibrate_dev(entries).threshold == 0


@pytest.mark.parametrize(
    ("subject_count", "minimum", "expected"),
    [(40, 0.1, 1), (40, 2, 2), (4, 0.1, 0.1)],
)
def test_threshold_is_at_least_min_threshold(subject_count, minimum, expected):
    dev = make_labels(map(str, range(subject_count)))
    assert calibrate_dev(dev, min_threshold=minimum).threshold == expected


@pytest.mark.parametrize(("low_count", "expected"), [(0, 0.35), (3, 0.35), (4, 0.2)])
def test_min_threshold_is_raised_as_far_as_bonafide_scores_allow(low_count, expected):
    dev = make_labels(map(str, range(150)))
    is_bonafide = np.array([entry.is_bonafide for entry in dev])
    scores = np.where(is_bonafide, 1.0, -1.0)
    scores[np.flatnonzero(is_bonafide)[:low_count]] = 0.2
    calibration = calibrate_dev(dev, scores, min_threshold=0.1, threshold_margin=0.25)
    assert calibration.threshold == pytest.approx(expected)


def test_small_data_gets_half_of_the_threshold_margin():
    calibration = calibrate_dev(make_labels("ab"), min_threshold=0.1, threshold_margin=0.2)
    assert calibration.threshold == pytest.approx(0.2)


@pytest.mark.parametrize(("offset", "expected"), [(0, 1), (-2, 0)])
def test_apcer_on_small_data_can_only_raise_the_threshold(offset, expected):
    dev = make_labels("ab")
    assert calibrate_dev(dev, make_separable_scores(dev) + offset, apcer=0.01).threshold == expected


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (make_labels([None] * 4), "unknown"),
        (make_labels(["a", "b", "c", None]), "unknown"),
        (make_labels("aaaa"), "too few"),
        (make_labels("aaa", [None]) + make_labels("bbb", ["print"]), "too few"),
    ],
)
def test_subject_leakage_between_folds_is_a_warning(train, cause):
    calibration = calibrate_folds(train)
    (warning,) = calibration.caveats
    assert cause in warning
    assert "subject-disjoint" not in calibration.basis


@pytest.mark.parametrize(("subjects", "warning_count"), [("cd", 0), ("bc", 1)])
def test_subject_leakage_into_dev_is_a_warning(subjects, warning_count):
    assert (
        len(calibrate_dev(make_labels(subjects), train=make_labels("ab")).caveats) == warning_count
    )


def test_one_sample_per_class_gives_no_rates():
    calibration = calibrate_folds(make_labels("a"))
    assert (calibration.threshold, calibration.apcer) == (0, None)
    assert "%" not in str(calibration)
    with pytest.raises(ValueError, match=r"apcer=0\.01"):
        calibrate_folds(make_labels("a"), 0.01)


def test_apcer_bounds_the_worst_species():
    dev = make_labels(map(str, range(200)), (None, "print", "mask"))
    scores = np.random.default_rng(0).normal((2, -2, 1), size=(200, 3))
    calibration = calibrate_dev(dev, scores.ravel(), apcer=0.05)
    accepted = (scores >= calibration.threshold).mean(axis=0)
    assert calibration.apcer_by_species == {"print": accepted[1], "mask": 0.05}
    assert accepted[2] == 0.05
    assert (calibration.bpcer, calibration.caveats) == (pytest.approx(1 - accepted[0]), [])


def test_too_few_attacks_for_the_apcer_is_a_warning():
    (warning,) = calibrate_dev(make_labels(map(str, range(200))), apcer=0.001).caveats
    assert "1000" in warning
    assert "'print' has 200" in warning


@pytest.mark.parametrize("apcer", [None, 0.1])
def test_rejected_samples_are_counted_and_change_no_rate(apcer):
    dev = make_labels(map(str, range(40)))
    scores = make_separable_scores(dev) + np.random.default_rng(0).normal(0, 2, len(dev))
    expected = calibrate_dev(dev, scores, apcer=apcer)
    rejected = make_labels("x" * 20, (None, None, "print", "mask"))
    actual = calibrate_dev(dev + rejected, np.r_[scores, [REJECTED_SCORE] * 80], apcer=apcer)
    assert expected.apcer > 0
    assert replace(actual, caveats=[], altered=expected.altered) == expected
    (warning,) = actual.caveats
    assert "80 of 160" in warning
    assert "mask" in warning


def train_with_dev(dev_samples):
    train, dev = make_entries(make_samples(range(2))), make_entries(dev_samples)
    return Detector.from_entries(make_method("bsif-cepstrum"), train, dev).calibration_


def test_large_dev_group_sets_the_threshold():
    calibration = train_with_dev(make_samples(range(10, 25)))
    assert "dev" in calibration.basis
    assert calibration.threshold != 0
    assert calibration.held_out["bpcer"][:2] == [0, 30]
    # This method mostly measures sharpness, so the robustness samples must show errors.
    assert calibration.altered["bpcer"][0] >= 5
    assert calibration.altered["bpcer"][1] == 60


def test_small_dev_group_is_ignored_with_a_warning():
    calibration = train_with_dev(make_samples(range(10, 25))[1:])
    assert calibration.threshold == 0
    assert any("dev group" in warning for warning in calibration.caveats)


@pytest.mark.parametrize(("is_attack", "class_name"), [(False, "bona fide"), (True, "attack")])
def test_dev_class_without_usable_samples_is_an_error(is_attack, class_name):
    dev = [
        sample._replace(image=0 * sample.image) if bool(sample.attack_type) == is_attack else sample
        for sample in make_samples(range(15))
    ]
    with pytest.raises(ValueError, match=f"No {class_name}"):
        train_with_dev(dev)


def test_nan_in_groups_is_an_unknown_subject():
    images, labels, _, boxes = make_fit_arguments(make_samples(range(3)))
    detector = Detector("bsif-cepstrum").fit(images, labels, np.repeat([1, 2, np.nan], 4), boxes)
    assert detector.provenance_["subjects"] == 2
    assert "unknown" in detector.calibration_.caveats[0]


def test_expected_rates_are_from_held_out_samples():
    images, labels, subjects, boxes = make_fit_arguments(make_samples(range(6)))
    random_labels = np.random.default_rng(0).permutation(labels)
    detector = Detector("bsif-cepstrum").fit(images, random_labels, subjects, boxes)
    assert ((detector.decision_function(images, boxes) > 0) == random_labels).all()
    assert detector.calibration_.apcer + detector.calibration_.bpcer > 0.4
    strict = Detector("bsif-cepstrum", apcer=0).fit(images, random_labels, subjects, boxes)
    assert strict.threshold_ > detector.threshold_
    assert strict.calibration_.apcer == 0
