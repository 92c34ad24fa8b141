import json
import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bob.pad.fvbsif import Detector, load_filters
from bob.pad.fvbsif.presets import OPTIONS
from helpers.simulated import (
    QUICK_OPTIONS,
    format_set_options,
    make_fit_arguments,
    make_samples,
    save_image,
    write_directory,
    write_invalid_files,
    write_list,
)

FUSION_OPTIONS = QUICK_OPTIONS["fvbsif-fusion"]
FUSION_ARGUMENTS = format_set_options(FUSION_OPTIONS)
CEPSTRUM_ARGUMENTS = ("-m", "bsif-cepstrum")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def fusion_run(run_fvbsif, photos, tmp_path_factory):
    """The output and the model file of training on the directory of photos."""
    path = tmp_path_factory.mktemp("train") / "new" / "model"
    return run_fvbsif("train", photos[0], "-o", path, *FUSION_ARGUMENTS), path


@pytest.fixture(scope="module")
def grouped_run(run_fvbsif, photos, tmp_path_factory):
    """The output and the model file of training on a list with a small dev group."""
    root = tmp_path_factory.mktemp("grouped")
    path = write_list(root / "list.csv", photos[1], ["train"] * 3 + ["dev"] * 2 + ["eval"])
    output = run_fvbsif("train", path, "-o", root / "model", "--apcer", "1%", *CEPSTRUM_ARGUMENTS)
    return output, root / "model"


def test_model_matches_detector_fit(fusion_run, photos):
    paths = sorted(photos[1])
    _, labels, subjects, _ = make_fit_arguments(map(photos[1].get, paths))
    expected = Detector(**FUSION_OPTIONS).fit(paths, labels, subjects).decision_function(paths)
    assert Detector.load(fusion_run[1]).decision_function(paths).tolist() == expected.tolist()


def test_cross_validated_rates_are_printed(fusion_run):
    output, path = fusion_run
    assert "Trained fvbsif-fusion" in output
    assert str(Detector.load(path).calibration_) in output
    assert "5 subject-disjoint folds" in output
    assert re.search(r"APCER \S+% \(\d+ of 12, at most \S+%\), BPCER .*\n  print", output)
    assert re.search(r"APCER \S+% \(\d+ of 24, at most", output)
    assert "optimistic" not in output


def test_label_counts_are_printed(grouped_run):
    assert "12 bona fide, 6 print, 6 screen; 6 subjects (000, 001, " in grouped_run[0]


def test_label_counts_have_no_control_characters(run_fvbsif):
    save_image(Path("captures/bonafide/a\ab/0.png"), np.zeros((8, 8, 3), np.uint8))
    output = run_fvbsif("train", "captures", "-o", "model", *CEPSTRUM_ARGUMENTS, exit_code=1)
    assert "subjects (a b)" in output


def test_small_dev_group_is_replaced_by_folds(grouped_run):
    output, path = grouped_run
    assert re.search("1% .* 3 subject-disjoint folds", output)
    assert "dev group was not used" in output
    assert Detector.load(path).provenance_["subjects"] == 3


def test_apcer_with_too_few_attacks_is_flagged(grouped_run):
    assert "apcer=0.01 needs" in grouped_run[0]


def test_eval_group_is_scored(grouped_run):
    assert "eval group, 0 of 4 rejected: APCER 0.00% (0 of 2, at most 80.7%)" in grouped_run[0]


def test_rejections_and_unknown_subjects_are_reported(run_fvbsif):
    for index, sample in enumerate(make_samples(range(2))):
        label = "spoof" if sample.attack_type else "live"
        save_image(Path("captures", label, f"{index}.png"), sample.image)
    write_invalid_files(Path("captures/live"))
    output = run_fvbsif("train", "captures", "-o", "model", *CEPSTRUM_ARGUMENTS)
    assert "3 of 11 rejected (1 empty, 1 no-face, 1 undecodable)" in output
    assert "optimistic" in output


def test_rejected_files_are_named_and_counted_once(run_fvbsif, tmp_path):
    write_directory(Path("captures"), range(3))
    Path("captures/bonafide/000/empty.png").touch()
    # A limit this low makes held-out samples unfamiliar, although each has a face.
    Path("mine.py").write_text(
        "from bob.pad.fvbsif import *\n"
        "method = Method(FaceCropper(), [Block('c', Cepstrum())], "
        "familiarity=Familiarity('c', 1e-6))\n"
    )
    output = run_fvbsif("train", tmp_path / "captures", "-o", "model", "-m", "mine.py")
    statuses = re.findall(rf"^  {re.escape(str(tmp_path))}/\S+png: (\S+)$", output, re.MULTILINE)
    assert set(statuses) == {"empty", "unfamiliar"}
    assert re.findall(r"(\d+) of 13", output) == [str(len(statuses))] * 2
    assert re.search(r"Not ready.\n  Record \d more people", output)
    header = zipfile.ZipFile("model").read("header.json").decode()
    assert '"empty.png"' in header
    assert tmp_path.name not in header
    assert "bonafide/" not in header


def test_info_repeats_the_verdict(grouped_run, run_fvbsif):
    output, path = grouped_run
    assert json.loads(run_fvbsif("info", path, "--json"))["verdict"] in output
    assert "On the eval group" in run_fvbsif("info", path)


def test_misspelt_bonafide_gives_warning(run_fvbsif, photos):
    path = write_list(Path("list.csv"), dict(list(photos[1].items())[:8]))
    path.write_text(path.read_text().replace(".png,,", ".png,bonafid,", 1))
    output = run_fvbsif("train", path, "-o", "model", *CEPSTRUM_ARGUMENTS)
    assert re.match("Warning: .*'bonafid'", output)


def test_database_name_has_priority_over_directory(run_fvbsif):
    Path("fvbsif-demo").mkdir()
    arguments = "-o", "model", "-s", "n_frames=1", *CEPSTRUM_ARGUMENTS
    output = run_fvbsif("train", "fvbsif-demo", *arguments)
    assert "on fvbsif-demo:default (simulated)" in output
    assert Detector.load("model").threshold_ == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m hog", "fvbsif-fusion"),
        ("-m missing.py", "'missing.py'"),
        ("-s C=abc", "C must be a number.*'abc'"),
        ("-s C=-1", "C must be .*-1"),
        ("-s C={[]}", "C must be a number"),
        ("-s color_space=3", "color_space must be .*3"),
        ("-s color_space=lab", "color_space must be .*'lab'"),
        ("-s prune=no", "prune must be True or False"),
        ("-s n_frames=true", "n_frames must be an integer"),
        ("-s radii=4,x", "radii must be an integer.*'x'"),
        ("-s views=side", "views must be"),
        ("-s block_weights=1,2", "face_fisher, face_tapered, patch_tapered, backbone"),
        ("-s filter_size=4", "8 filters of size 4"),
        ("-s filters=missing.npy", "'missing.npy'"),
        ("-s noise=10", "'noise'"),
        ("-s network=missing.onnx", "'missing.onnx'"),
        ("-s name=x", "'name'"),
        ("-s stride=2 -m bsif-cepstrum", "stride.* not apply"),
    ],
)
def test_invalid_setting_fails_before_training(arguments, message, get_error_line, photos):
    assert re.search(message, get_error_line("train", photos[0], "-o", "model", *arguments.split()))


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_validates_its_value(name, get_error_line, photos):
    for value in "abc", "-1.5", "":
        get_error_line("train", photos[0], "-o", "model", f"--set={name}={value}")


@pytest.mark.parametrize("arguments", ["--apcer 1", "--apcer 100%", "--apcer x", "-s C", "-j 0"])
def test_usage_error_exits_with_2(arguments, run_fvbsif, photos):
    run_fvbsif("train", photos[0], "-o", "model", *arguments.split(), exit_code=2)


def test_output_is_required(run_fvbsif, photos):
    assert "--output" in run_fvbsif("train", photos[0], *CEPSTRUM_ARGUMENTS, exit_code=2)


def test_method_file_must_define_method(get_error_line, photos):
    Path("mine.py").write_text("pipeline = None\n")
    assert "'mine.py'" in get_error_line("train", photos[0], "-o", "model", "-m", "mine.py")


def test_filter_size_conflicts_with_filter_file(get_error_line, photos):
    np.save("mine.npy", load_filters(5, 8))
    arguments = format_set_options({"filters": "mine.npy", "filter_size": 7})
    assert "filter_size" in get_error_line("train", photos[0], "-o", "model", *arguments)


def test_bonafide_alone_is_refused_or_not_ready(run_fvbsif, photos):
    arguments = "train", photos[0] / "bonafide", "-o", "model", *FUSION_ARGUMENTS
    assert "require_attacks" in run_fvbsif(*arguments, exit_code=1)
    output = run_fvbsif(*arguments, "-s", "require_attacks=false")
    assert "Not ready.\n  Record real attacks" in output
    assert Detector.load("model").calibration_.apcer is None


@pytest.mark.parametrize(
    ("data", "message"), [("missing", "'missing'"), ("nuaa", "bob.db.nuaa.directory")]
)
def test_unavailable_data_is_an_error(data, message, get_error_line):
    assert message in get_error_line("train", data, "-o", "model")
    assert not os.listdir()


def test_attacks_alone_are_an_error(run_fvbsif, photos):
    attacks = {path: sample for path, sample in photos[1].items() if sample.attack_type}
    write_list(Path("list.csv"), attacks)
    output = run_fvbsif("train", "list.csv", "-o", "model", *CEPSTRUM_ARGUMENTS, exit_code=1)
    assert "0 bona fide" in output.splitlines()[-1]
    assert os.listdir() == ["list.csv"]


def test_failed_fit_leaves_no_model(run_fvbsif, photos):
    arguments = format_set_options(FUSION_OPTIONS | {"n_components": 500, "max_descriptors": 100})
    output = run_fvbsif("train", photos[0], "-o", "model", *arguments, exit_code=1)
    assert re.match("Error: .*descriptors", output.splitlines()[-1])
    assert not os.listdir()


def test_relative_path_selects_directory_over_database(run_fvbsif, get_error_line):
    write_directory(Path("nuaa"), [0])
    assert "bob.db.nuaa.directory" in get_error_line("train", "nuaa", "-o", "model")
    assert "0 of 4 rejected" in run_fvbsif("train", "./nuaa", "-o", "model", *CEPSTRUM_ARGUMENTS)
