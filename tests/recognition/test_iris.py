from dataclasses import replace

import numpy as np
import pytest
from bob.bio.base.script.pipeline_simple import pipeline_simple

from bob.pad.fvbsif.augmentation.transforms import rotate_image
from bob.pad.fvbsif.config.iris_ma import pipeline
from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.database.simulate_eyes import make_eye
from bob.pad.fvbsif.evaluation.verification import VerificationDatabase
from bob.pad.fvbsif.recognition.iris import IrisStripExtractor, NearestCentre, extract_iris_strip
from bob.pad.fvbsif.types import AnnotatedImage, Entry
from helpers.runs import run_bob
from helpers.score_files import invoke_command, run_with_json
from helpers.simulated import save_image, write_invalid_files

IMAGE, (_, IRIS) = make_eye(0, np.random.default_rng(0))
NO_STRIPS = np.empty((0, 64, 512), np.float32)


def compute_scores(algorithm, references, probes):
    return algorithm.compare(
        algorithm.create_templates([[strips] for strips in references], enroll=True),
        algorithm.create_templates([[strips] for strips in probes], enroll=False),
    )


def extract_strips(degrees=0):
    return extract_iris_strip(rotate_image(AnnotatedImage(IMAGE, None), degrees))[None]


def test_rotated_eye_needs_rotated_templates(monkeypatch):
    references, probes = [extract_strips()], [extract_strips(-9), extract_strips(6)]
    assert compute_scores(NearestCentre(), references, probes).min() > 0.7
    monkeypatch.setattr("bob.pad.fvbsif.recognition.iris.ROTATIONS", (0,))
    assert compute_scores(NearestCentre(), references, probes).max() < 0.4


def test_bbox_locates_small_iris(tmp_path):
    x, y, radius = IRIS
    bbox = 600 + x - radius, 600 + y - radius, 2 * radius, 2 * radius
    padded_path = save_image(tmp_path / "padded.png", np.pad(IMAGE[..., 0], 600, "edge"))
    entries = [
        Entry("a", save_image(tmp_path / "a.png", IMAGE)),
        Entry("b", padded_path, boxes=bbox),
    ]
    reference, probe = IrisStripExtractor().transform(entries)
    assert compute_scores(NearestCentre(), [reference], [probe]).item() > 0.8


def test_invalid_files_give_no_strips(tmp_path):
    entries = [Entry(name, tmp_path / name) for name in [*write_invalid_files(tmp_path), "missing"]]
    shapes = [strips.shape for strips in IrisStripExtractor().transform(entries)]
    assert shapes == [NO_STRIPS.shape] * 4


def test_failure_to_enrol_scores_nan():
    scores = compute_scores(NearestCentre(), [extract_strips(), NO_STRIPS], [extract_strips()])
    assert np.isnan(scores).tolist() == [[False], [True]]


def test_empty_gallery_raises():
    with pytest.raises(ValueError, match="enrolment"):
        compute_scores(NearestCentre(), [NO_STRIPS] * 2, [extract_strips()])


@pytest.fixture
def score_probes(tmp_path):
    """Return a function that scores the demo's first probes, of which the first is blank."""
    database = VerificationDatabase(open_database("fvbsif-demo-iris"))
    probes = database.probes("dev")
    blank_path = save_image(tmp_path / "blank.png", np.zeros((99, 99), np.uint8))
    probes[0][0].data = replace(probes[0][0].data, source=blank_path)

    def score(probe_count):
        results = pipeline([], database.references("dev")[:2], probes[:probe_count])
        return np.array([[sample.data for sample in probe] for probe in results])

    return score


def test_probe_without_iris_scores_nan(score_probes):
    blank_scores, (genuine_score, impostor_score) = score_probes(2)
    assert np.isnan(blank_scores).all()
    assert genuine_score > 0.4 > impostor_score


def test_partition_without_any_iris_scores_nan(score_probes):
    assert np.isnan(score_probes(1)).tolist() == [[True, True]]


def test_demo_runs_through_pad_recogniser_and_gate(tmp_path):
    pad_directory, bio_directory = tmp_path / "pad", tmp_path / "bio"
    run_bob("bsif-cepstrum-iris", "fvbsif-demo-iris", "-o", pad_directory)
    configs = "fvbsif-demo-iris-verification", "iris-ma"
    assert invoke_command(*configs, "-o", bio_directory, command=pipeline_simple).exit_code == 0
    records, output = run_with_json(
        tmp_path, "gate", bio_directory, pad_directory, "-o", tmp_path / "gate"
    )
    assert "eval (simulated)" in output
    without_attacks, without_pad, with_pad = records[-3:]
    assert [with_pad[key] for key in ("n_genuine", "n_impostor", "n_attack")] == [24, 168, 16]
    assert without_attacks["eer"] < 0.05
    assert without_pad["iapmr"] > 0.5
    assert with_pad["iapmr"] < 0.1
