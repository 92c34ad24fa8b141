"""The fusions with their real backbones, on simulated faces. This shows no accuracy."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from bob.pad.fvbsif import Backbone, Detector
from bob.pad.fvbsif.augmentation.synthetic_attacks import synthesize_attack
from bob.pad.fvbsif.augmentation.transforms import ROBUSTNESS_TRANSFORMS, add_gaussian_noise
from bob.pad.fvbsif.networks.weights import MOBILENET
from bob.pad.fvbsif.types import AnnotatedImage
from helpers.simulated import SMALL_CODEBOOK, make_face_sample, make_fit_arguments, make_samples

IMAGES, LABELS, _, BOXES = make_fit_arguments(make_samples([10, 11]))
BACKGROUND_BOXES = [(0, 0, 70, 70), (185, 10, 70, 70), (0, 160, 70, 70)]


def draw_face():
    image = Image.new("RGB", (260, 240), "lightblue")
    draw = ImageDraw.Draw(image)
    draw.ellipse((90, 70, 170, 170), "peachpuff")
    for corners in (105, 100, 122, 110), (138, 100, 155, 110), (115, 140, 145, 150):
        draw.ellipse(corners, "brown")
    return add_gaussian_noise(np.asarray(image), 5)


NON_FACES = {
    "drawing": draw_face,
    "coins": lambda: cv2.resize(data.coins(), (260, 240)),
    "cat": lambda: cv2.resize(data.chelsea(), (260, 240)),
    "noise": lambda: np.random.default_rng(0).integers(256, size=(240, 260, 3), dtype=np.uint8),
}


@pytest.fixture(scope="module")
def detector(dinov2_name):
    return Detector(**SMALL_CODEBOOK).fit(*make_fit_arguments(make_samples(range(4))))


def test_unseen_subjects_are_classified(detector):
    assert detector.predict(IMAGES).tolist() == LABELS.tolist()
    assert detector.provenance_["copies"].keys() == {"altered", "simulated"}


@pytest.mark.parametrize(
    "name", ["Unsharp mask", "Cartoon", "Noise of 16 levels", "Edge enhancement"]
)
def test_attack_with_added_detail_is_not_accepted(name, detector):
    samples = [sample for sample in make_samples(range(10, 14)) if sample.attack_type]
    attacks = [ROBUSTNESS_TRANSFORMS[name](AnnotatedImage(*sample[:2])) for sample in samples]
    assert not detector.predict(*zip(*attacks, strict=True)).any()


@pytest.mark.parametrize("name", NON_FACES)
def test_box_without_a_face_is_unfamiliar(name, detector):
    (prediction,) = detector.judge([NON_FACES[name]()], [(88, 78, 84, 84)])
    assert (prediction.status, prediction.score) == ("unfamiliar", -100)


def test_box_beside_a_face_is_unfamiliar(detector):
    predictions = detector.judge([make_face_sample(11).image] * 3, BACKGROUND_BOXES)
    assert {prediction.status for prediction in predictions} == {"unfamiliar"}


@pytest.mark.parametrize(("outlier_count", "expected"), [(1, "ok"), (2, "unfamiliar")])
def test_two_outliers_of_five_frames_reject_a_video(outlier_count, expected, detector):
    video = np.array([NON_FACES["cat"]()] * outlier_count + [IMAGES[0]] * (5 - outlier_count))
    assert detector.judge([video], [BOXES[0]])[0].status == expected


def test_explanation_includes_the_backbone(detector):
    explanation = detector.explain(IMAGES[2])
    total = sum(explanation.blocks.values())
    assert explanation.blocks["backbone"] < 0
    assert total + explanation.bias == pytest.approx(explanation.judged.score)
    assert sum(heat_map.sum() for heat_map in explanation.heat[0].values()) == pytest.approx(total)


def test_bonafide_only_training_detects_synthetic_attacks(dinov2_name):
    samples = [sample for sample in make_samples(range(4)) if not sample.attack_type]
    with pytest.warns(UserWarning, match="no real attack"):
        detector = Detector(**SMALL_CODEBOOK, require_attacks=False).fit(
            *make_fit_arguments(samples)
        )
    rng = np.random.default_rng(1)
    faces = [AnnotatedImage(*make_face_sample(subject)[:2]) for subject in (10, 11)]
    attacks = [synthesize_attack(faces[index % 2], faces[index // 5], rng) for index in range(10)]
    assert detector.predict(*zip(*faces, strict=True)).tolist() == [True, True]
    attack_scores = detector.decision_function(*zip(*attacks, strict=True))
    assert attack_scores.max() < detector.decision_function(*zip(*faces, strict=True)).min()
    assert (attack_scores >= detector.threshold_).sum() <= 2
    assert detector.threshold_ == pytest.approx(0.175)


def test_wrong_training_box_does_not_become_familiar(dinov2_name):
    images, labels, subjects, boxes = make_fit_arguments(make_samples(range(4)))
    detector = Detector(**SMALL_CODEBOOK, max_copies=100)
    detector.fit(images, labels, subjects, BACKGROUND_BOXES[:1] + boxes[1:])
    rejections, outliers = detector.calibration_.caveats
    assert "rejected" in rejections
    assert outliers.startswith("1 of")
    predictions = detector.judge([images[0]] * 3, BACKGROUND_BOXES)
    assert {prediction.status for prediction in predictions} == {"unfamiliar"}


@pytest.fixture(scope="module")
def mobile_detector():
    try:
        Backbone(MOBILENET, size=128).load_resources()
    except ConnectionError as error:
        pytest.skip(f"the model hub is unreachable: {error}")
    detector = Detector("fvbsif-mobile", **SMALL_CODEBOOK)
    return detector.fit(*make_fit_arguments(make_samples(range(4))))


def test_mobile_classifies_unseen_subjects(mobile_detector):
    assert mobile_detector.predict(IMAGES).tolist() == LABELS.tolist()


def test_mobile_rejects_a_drawing_as_unfamiliar(mobile_detector):
    assert mobile_detector.judge([draw_face()], [(88, 78, 84, 84)])[0].status == "unfamiliar"


def test_mobile_keeps_its_scores_in_a_model_file(mobile_detector, tmp_path):
    mobile_detector.save(tmp_path / "model")
    loaded = Detector.load(tmp_path / "model")
    assert loaded.method == "fvbsif-mobile"
    expected_scores = mobile_detector.decision_function(IMAGES, BOXES).tolist()
    assert loaded.decision_function(IMAGES, BOXES).tolist() == expected_scores
