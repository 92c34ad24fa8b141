"""Planning of augmented samples, and their role in training."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bob.pad.fvbsif import Detector, FaceCropper
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif.augmentation.synthetic_attacks import synthesize_attack
from bob.pad.fvbsif.database.simulate import make_scene
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training import augmented_samples
from bob.pad.fvbsif.training.augmented_samples import (
    AugmentationTask,
    make_robustness_samples,
    plan_augmentation,
    run_augmentation_task,
)
from bob.pad.fvbsif.training.feature_table import ORIGINAL
from bob.pad.fvbsif.training.fitting import MethodFitter, TrainingSet
from bob.pad.fvbsif.types import Entry, SampleFeatures
from helpers.simulated import make_entries, make_face_sample, make_fit_arguments, make_samples


@pytest.mark.parametrize("sample_count", [4, 40, 4000])
@pytest.mark.parametrize("max_copies", [10, 300])
def test_plan_respects_the_budget_classes_and_folds(sample_count, max_copies):
    train = [Entry(str(i), "unread.png", "print" if i % 4 else None) for i in range(sample_count)]
    is_usable = np.arange(sample_count) != 1
    folds = np.random.default_rng(0).integers(3, size=sample_count)
    method = make_method("fvbsif-fusion", max_copies=max_copies)
    tasks = plan_augmentation(method, train, is_usable, folds)
    total_count = sum(task.augmented_count + task.attack_count for task in tasks)
    assert min(max_copies, 8 * sample_count) / 2 < total_count <= max_copies
    assert {task.entry.attack_type for task in tasks} == {None, "print"}
    bonafide_count = sum(task.augmented_count for task in tasks if task.entry.is_bonafide)
    expected_ratio = {4: 1.5 / 1.05, 40: 1.5 / 1.725, 4000: 0.25}[sample_count]
    assert sum(task.attack_count for task in tasks) == int(bonafide_count * expected_ratio)
    for task in tasks:
        assert is_usable[task.sample_index]
        assert bool(task.background) == bool(task.attack_count) <= task.entry.is_bonafide
        if task.background:
            assert task.background.is_bonafide
            assert folds[int(task.background.key)] == folds[task.sample_index]


def test_augmented_samples_stay_in_their_sources_fold(tmp_path, monkeypatch):
    # Both trainings then derive the same samples, although their numbers of attacks differ.
    monkeypatch.setattr(augmented_samples, "_HALVING_ATTACK_COUNT", np.inf)
    entries = make_entries(make_samples(range(3)))
    method = make_method("bsif-cepstrum", blocks=("bsif",), altered=True, simulated=True)
    method.blocks[0].weight = None  # Without scaling, the folds share no statistics.
    crops = list(map(method.initialize_steps().crop_views, entries))
    folds, fitter = np.where(np.arange(12) < 8, -1, 0), MethodFitter(ParallelExecutor(), tmp_path)
    data = TrainingSet(entries, crops, folds)
    validation_scores = fitter.fit(method, data, cross_validate=True).validation_scores
    fitter.fit(method, data.select(folds != 0, folds), cross_validate=False)
    expected_scores = [method.judge_entry(sample).score for sample in crops[8:]]
    scores = [item.score for item in validation_scores if item.role == ORIGINAL]
    assert scores == pytest.approx(expected_scores, abs=2e-3)


def test_augmentation_depends_on_the_seed_and_not_on_threads():
    images, labels, _, boxes = make_fit_arguments(make_samples([0]))
    serial, threaded, reseeded = (
        Detector("bsif-cepstrum", n_jobs=n_jobs, altered=True, seed=seed)
        .fit(images, labels, None, boxes)
        .decision_function(images, boxes)
        for seed, n_jobs in ((0, 1), (0, 3), (1, 1))
    )
    assert_array_equal(serial, threaded)
    assert abs(serial - reseeded).max() > 0.02


def test_robustness_samples_do_not_change_the_model(tmp_path):
    entries, coefs = make_entries(make_samples(range(2))), []
    for cross_validate in False, True:
        method = make_method("bsif-cepstrum").initialize_steps()
        data = TrainingSet(entries, list(map(method.crop_views, entries)), np.arange(8) // 4)
        MethodFitter(ParallelExecutor(), tmp_path).fit(method, data, cross_validate)
        coefs.append(method.classifier_.coef_)
    assert_array_equal(*coefs)


@pytest.mark.parametrize("altered", [False, True])
def test_synthetic_attacks_are_augmented_only_if_originals_are(altered, monkeypatch):
    calls = []
    monkeypatch.setattr(
        augmented_samples, "apply_random_augmentation", lambda item, _: calls.append(None) or item
    )
    detector = Detector("bsif-cepstrum", simulated=True, altered=altered)
    detector.fit(*make_fit_arguments(make_samples([0])))
    assert len(calls) == altered * sum(detector.provenance_["copies"].values())


@pytest.mark.parametrize(
    ("frame_side", "has_real_attacks", "expected_probabilities"),
    [(160, True, []), (170, True, [0, 0]), (160, False, [0.1, 0.1])],
)
def test_synthetic_attack_beside_real_ones_must_show_edges(
    frame_side, has_real_attacks, expected_probabilities, train_detector, monkeypatch
):
    def record_probability(annotated, background, rng, full_frame_probability):
        probabilities.append(full_frame_probability)
        return synthesize_attack(annotated, background, rng, full_frame_probability)

    method, probabilities = train_detector().method_, []
    monkeypatch.setattr(augmented_samples, "synthesize_attack", record_probability)
    image, bbox = make_scene(0, np.random.default_rng(0), size=(260, frame_side), face_width=82)
    entry = Entry("bonafide", image, boxes=tuple(map(round, bbox)))
    task = AugmentationTask(0, entry, 1, 2, entry, has_real_attacks)
    augmented, attacks = run_augmentation_task(method, task)
    assert probabilities == expected_probabilities
    assert (len(augmented), len(attacks)) == (1, len(expected_probabilities))


@pytest.mark.parametrize(("size", "expected_width"), [(None, 336), (300, 300)])
def test_robustness_samples_keep_the_crops_resolution(size, expected_width):
    image, cropper = cv2.resize(make_face_sample(0).image, None, fx=4, fy=4), FaceCropper(size=size)
    entry = Entry("large", image, boxes=(300, 280, 336, 336))
    _, (sample, _) = make_robustness_samples(cropper, [entry], np.ones(1, bool))
    assert next(cropper.iter_annotated_frames(sample, 1)).bbox[2] == pytest.approx(expected_width)


@pytest.mark.parametrize(("suffix", "expected_count"), [(".jpg", 200), (".mp4", 46)])
def test_robustness_samples_are_limited_by_their_frames(suffix, expected_count):
    entries = [Entry(str(i), f"{i}{suffix}", "print" if i % 2 else None) for i in range(400)]
    cropper = make_method("fvbsif").cropper
    indices, _ = augmented_samples.make_robustness_samples(cropper, entries, np.ones(400, bool))
    assert (len(indices), sum(index % 2 for index in indices)) == (
        expected_count,
        expected_count / 2,
    )


def test_only_a_photo_without_a_box_gets_that_of_its_sample():
    entries = [Entry("0", "0.jpg"), Entry("1", "1.mp4"), Entry("2", "2.jpg", boxes=(0, 0, 50, 60))]
    samples = [SampleFeatures(box=(1, 2, 40, 40))] * 3
    boxes = [entry.boxes for entry in augmented_samples.attach_photo_bboxes(entries, samples)]
    assert boxes == [(1, 2, 40, 40), None, (0, 0, 50, 60)]


def test_box_that_is_an_array_is_kept():
    entry = Entry("0", "0.jpg", boxes=np.array([0, 0, 50, 60]))
    (result,) = augmented_samples.attach_photo_bboxes([entry], [SampleFeatures(box=(1, 2, 40, 40))])
    assert result is entry
