import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from bob.pad.fvbsif.database import open_database
from helpers.score_files import write_score_files


@pytest.fixture
def report_errors(tmp_path, monkeypatch, run_fvbsif):
    """Report each key as an error, with ``--faces dataset``, and return the output."""
    monkeypatch.chdir(tmp_path)

    def run_report(keys, dataset, exit_code=0):
        scores = pd.DataFrame({"test_label": keys, "is_bonafide": True, "score": -1})
        system = write_score_files(Path("a"), eval=scores)
        return run_fvbsif("report", system, "-t", 0, "--faces", dataset, exit_code=exit_code)

    return run_report


def count_thumbnails():
    return Path("report.html").read_text().count("data:image/jpeg")


def write_list(entries):
    rows = [{"filename": entry.path, "attack_type": entry.attack_type} for entry in entries]
    pd.DataFrame(rows).to_csv("list.csv", index=False)
    return "list.csv"


@pytest.mark.parametrize("name", ["fvbsif-demo", "fvbsif-demo-iris"])
def test_each_error_has_a_thumbnail(report_errors, name):
    report_errors([entry.key for entry in open_database(name).entries("eval")[:3]], name)
    assert count_thumbnails() == 3


@pytest.mark.parametrize("name", ["fvbsif-demo", "fvbsif-demo-iris"])
def test_only_listed_files_are_read(report_errors, name):
    entries = open_database(name).entries("eval")[:3]
    output = report_errors([entry.path for entry in entries], write_list(entries[:2]))
    assert count_thumbnails() == 2
    assert "not found: 1" in output


def test_file_name_that_is_not_utf8_has_a_thumbnail(report_errors):
    Path("data/bonafide").mkdir(parents=True)
    entry = open_database("fvbsif-demo").entries("eval")[0]
    shutil.copyfile(entry.path, os.fsdecode(b"data/bonafide/\xe9.mp4"))
    report_errors(["data/bonafide/\\udce9.mp4"], "data")
    assert count_thumbnails() == 1


def test_unrelated_dataset_is_rejected(report_errors):
    assert "'other.png'" in report_errors(["other.png"], "fvbsif-demo", exit_code=1)
