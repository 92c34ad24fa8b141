import os
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imsave
from PIL import Image

from bob.pad.fvbsif import load_filters
from bob.pad.fvbsif._utils.archive import write_archive
from bob.pad.fvbsif.evaluation.manifest import ExperimentManifest, write_run_manifest
from bob.pad.fvbsif.script.outputs import validate_output
from helpers.score_files import make_pad_scores, run_with_json, write_score_files


@pytest.fixture(autouse=True)
def write_user_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("captures/real").mkdir(parents=True)
    for name in "a.jpg", "a.png", "b.jpg", "captures/real/c.jpg":
        Image.new("RGB", (8, 8), "white").save(name)
    imsave("plot.png", np.eye(8))
    np.save("mine.npy", load_filters(5, 8))
    Path("list.csv").write_text("filename\na.jpg\n")
    Path("notes.txt").write_text("Monday\n")
    Path("link.csv").symlink_to("a.jpg")
    write_archive("other.model", {})
    ExperimentManifest("x").write(Path("run"))
    os.mkfifo("pipe.json")
    write_score_files(Path("run"), dev=make_pad_scores(count=60))
    write_run_manifest(Path("run"), {})


def read_all_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score model -o a.jpg b.jpg", "photo or video"),
        ("score model -o link.csv b.jpg", "photo or video"),
        ("score model -o list.csv b.jpg", "a list"),
        ("score model -o other.model b.jpg", "existing file"),
        ("score model -o mine.npy b.jpg", "existing file"),
        ("score model -o notes.txt b.jpg", "existing file"),
        ("score other.model -o other.model b.jpg", "also an input"),
        ("score model -o a.jpg list.csv", "also an input"),
        ("score model -o pipe.json b.jpg", "regular file"),
        ("score model -o - b.jpg", "'-'"),
        ("score model -o --check b.jpg", "'--check'"),
        ("train captures -o run/scores-dev.csv", "existing file"),
        ("train captures -o list.csv", "a list"),
        ("train captures -o new.MP4", "photo or video"),
        ("train captures -o notes.txt/model", "Cannot write"),
        ("train captures -s filters=mine.npy -o mine.npy", "also an input"),
        ("explain model -o a.jpg b.jpg", ".png or .pdf or .svg"),
        ("explain model -o a.png b.jpg", "photo or video"),
        ("explain model -o a.png a.png", "also an input"),
        ("filters draw 5x5_8 -o plot.png", "photo or video"),
        ("filters learn -o a.jpg b.jpg", "photo or video"),
        ("filters learn -o other.model b.jpg", "existing file"),
        ("report run --json run/experiment.json", "manifest"),
        ("report run --json run/run.json", "manifest"),
        ("report run --json pipe.json", "regular file"),
        ("report run --json a.jpg", ".json"),
        ("gate run run --json pipe.json", "regular file"),
        ("gate run run -o -", "'-'"),
    ],
)
def test_harmful_output_is_refused(command, message, get_error_line):
    expected_files = read_all_files()
    assert message in get_error_line(*command.split())
    assert read_all_files() == expected_files


@pytest.mark.parametrize("name", ["run/scores-dev.csv", "new.tsv", "empty.tmp"])
def test_earlier_result_or_unused_name_is_accepted(name):
    Path("empty.tmp").touch()
    validate_output(Path(name), ["list.csv", "missing"], replaceable_suffixes=(".csv",))


def test_earlier_figure_is_replaced(run_fvbsif):
    run_fvbsif("filters", "draw", "5x5_8", "-o", "set.png")
    first_content = Path("set.png").read_bytes()
    run_fvbsif("filters", "draw", "5x5_5", "-o", "set.png")
    assert Path("set.png").read_bytes() != first_content


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_file_keeps_symlink_and_mode(mode, run_fvbsif):
    Path("set.svg").touch()
    Path("set.svg").chmod(mode)
    Path("run/latest.svg").symlink_to("../set.svg")
    run_fvbsif("filters", "draw", "5x5_5", "-o", "run/latest.svg")
    assert Path("run/latest.svg").is_symlink()
    assert "<svg" in Path("set.svg").read_text()
    assert Path("set.svg").stat().st_mode & 0o777 == mode


def test_json_has_no_absolute_path(tmp_path):
    (record,), _ = run_with_json(tmp_path, "report", tmp_path / "run")
    assert record["file"] == "run/scores-dev.csv"
