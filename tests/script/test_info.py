import json
from pathlib import Path

import pytest

from bob.pad.fvbsif import Detector

DATA_DIRECTORY = Path(__file__).parents[1] / "data"


def test_description_matches_the_model(run_fvbsif, model_file, train_detector):
    output, detector = run_fvbsif("info", model_file), train_detector()
    for text in "fvbsif-fusion", "8 bona fide", "260x240", "numpy", str(detector.calibration_):
        assert text in output
    description = json.loads(run_fvbsif("info", model_file, "--json"))
    assert description["calibration"]["threshold"] == detector.threshold_
    assert description["is_ready"] is False


@pytest.mark.parametrize("name", ["format-1.fvbsif", "format-2/run/model.fvbsif"])
def test_earlier_format_is_described(name, run_fvbsif):
    output = run_fvbsif("info", DATA_DIRECTORY / name)
    assert "Frame size unknown" in output
    assert "Not ready" in output


@pytest.mark.parametrize(("options", "text"), [(None, "unknown"), ({}, "none"), ({"C": 2}, "C=2")])
def test_unrecorded_options_differ_from_no_options(options, text, run_fvbsif, tmp_path):
    detector = Detector.load(DATA_DIRECTORY / "format-1.fvbsif")
    detector.method_.options = options
    detector.save(tmp_path / "model")
    assert f"Options    {text}\n" in run_fvbsif("info", tmp_path / "model")


def test_modified_provenance_is_safe_to_print(run_fvbsif, get_error_line, tmp_path):
    detector = Detector.load(DATA_DIRECTORY / "format-1.fvbsif")
    detector.provenance_ = {"data": "a\ab"}
    detector.save(tmp_path / "model")
    assert "a b" in run_fvbsif("info", tmp_path / "model")
    detector.provenance_ = {"samples": 3}
    detector.save(tmp_path / "model")
    assert "corrupt" in get_error_line("info", tmp_path / "model")
