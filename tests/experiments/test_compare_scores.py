"""``fvbsif compare --scores``: the score directories of other runs."""

import os
import shutil
from pathlib import Path

import pytest

from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.database.catalog import SOURCES
from helpers import simulated

SUMMARY_PATH = "comparison/compare.csv"
COARSE_FVBSIF = "-m", "fvbsif:size=32,n_components=2,pca_size=1,max_descriptors=40"
RELEASED_DIRECTORY = Path(__file__).parents[1] / "data/format-2"


@pytest.fixture
def earlier_comparison(run_fvbsif, sample_list):
    run_fvbsif("compare", sample_list, *COARSE_FVBSIF, "--seeds", 2, "-o", "first")
    return Path("first")


def test_scores_join_the_protocol_of_their_samples(run_fvbsif, bob_run, read_csv):
    data = f"{bob_run.data}:fold-2", bob_run.data
    run_fvbsif("compare", *data, "--scores", f"<b>={bob_run.output_directory}")
    run_fvbsif("report", bob_run.output_directory)
    (row,), (_, expected) = read_csv(SUMMARY_PATH), read_csv("report-files/threshold.csv")
    assert (row["Protocol"], row["Method"]) == ("list.csv:default", "<b>")
    assert (row["Threshold"], row["ACER"]) == ("dev", expected["ACER"])
    assert "<b>" not in Path("comparison/compare.html").read_text()


def test_scores_of_another_protocol_are_refused(get_error_line, bob_run):
    line = get_error_line("compare", f"{bob_run.data}:fold-2", "--scores", bob_run.output_directory)
    assert "'default'" in line


def test_scores_of_another_database_are_refused(get_error_line, bob_run):
    line = get_error_line("compare", "fvbsif-demo", "--scores", bob_run.output_directory)
    assert "test_label" in line


def test_scores_of_another_fraction_are_refused(get_error_line, bob_run):
    arguments = bob_run.data, "--scores", bob_run.output_directory, "--fraction", 0.5
    assert "--fraction" in get_error_line("compare", *arguments)


def test_earlier_comparison_gives_the_same_table(
    run_fvbsif, sample_list, earlier_comparison, read_csv
):
    run_fvbsif("compare", sample_list, "--scores", earlier_comparison)
    assert read_csv(SUMMARY_PATH) == read_csv(earlier_comparison / "compare.csv")


def test_stale_seed_is_not_averaged(run_fvbsif, sample_list, earlier_comparison, read_csv):
    run_fvbsif("compare", sample_list, *COARSE_FVBSIF, "-s", "C=0.5", "-o", earlier_comparison)
    output = run_fvbsif("compare", sample_list, "--scores", f"mine={earlier_comparison}")
    rows = [(row["Method"], row["Runs"]) for row in read_csv(SUMMARY_PATH)]
    assert rows == [("mine #1", "1"), ("mine #2", "1")]
    assert "differ in classifier.C." in output


def test_released_seeds_are_averaged_only_if_named_singly(run_fvbsif, read_csv):
    for seed in "seed-0", "seed-1":
        source = RELEASED_DIRECTORY / "compare/fvbsif-demo-default/colour-lbp/seed-0"
        shutil.copytree(source, f"old/lbp/{seed}")
    run_fvbsif("compare", "fvbsif-demo", "--scores=old")
    assert [row["Runs"] for row in read_csv(SUMMARY_PATH)] == ["1", "1"]
    run_fvbsif("compare", "fvbsif-demo", "--scores=a=old/lbp/seed-0", "--scores=a=old/lbp/seed-1")
    assert [row["Runs"] for row in read_csv(SUMMARY_PATH)] == ["2"]


def test_dev_labels_identify_the_protocol_of_a_baseline(
    run_fvbsif, get_error_line, photos, read_csv
):
    Path("svm").mkdir()
    # Both lists have the same eval group, and `svm` has the keys without the list's name.
    for name, groups in ("a", "train train dev dev"), ("b", "dev dev train train"):
        simulated.write_list(Path(f"{name}.csv"), photos[1], [*groups.split(), "eval", "eval"])
    for group in "dev", "eval":
        entries = open_database("b.csv").entries(group)
        lines = [f"{e.key.partition('/')[2]},{e.is_bonafide},{e.is_bonafide:d}" for e in entries]
        text = "\n".join(["test_label,is_bonafide,score", *lines])
        Path(f"svm/scores-{group}.csv").write_text(text)
    assert "no file states" in run_fvbsif("compare", "a.csv", "b.csv", "--scores=svm")
    assert [row["Protocol"] for row in read_csv(SUMMARY_PATH)] == ["b.csv:default"]
    assert "none of these protocols" in get_error_line("compare", "a.csv", "--scores=svm")


def test_file_name_that_is_not_utf8_is_matched(run_fvbsif, photos, read_csv):
    shutil.copytree(photos[0], "data")
    for path in list(Path("data").rglob("*.png")):
        path.rename(path.with_name(os.fsdecode(b"\xe9") + path.name))
    run_fvbsif("compare", "data", *COARSE_FVBSIF, "-o", "first")
    run_fvbsif("compare", "data", "--scores", "first")
    assert read_csv(SUMMARY_PATH) == read_csv("first/compare.csv")


def test_two_directories_of_one_method_need_names(get_error_line, sample_list, earlier_comparison):
    shutil.copytree(earlier_comparison, "second")
    line = get_error_line("compare", sample_list, "--scores=first", "--scores=second")
    assert "NAME=DIRECTORY" in line


@pytest.mark.parametrize(
    "directories",
    [["."], [f"fvbsif-demo-default/{name}/seed-0" for name in ("bsif-cepstrum", "colour-lbp")]],
)
def test_released_comparison_gives_the_same_table(directories, run_fvbsif, read_csv):
    root = RELEASED_DIRECTORY / "compare"
    run_fvbsif("compare", "fvbsif-demo", *(f"--scores={root / name}" for name in directories))
    assert read_csv(SUMMARY_PATH) == read_csv(root / "compare.csv")


def test_released_model_file_states_its_protocol(get_error_line):
    line = get_error_line("compare", "fvbsif-demo:fold-1", "--scores", RELEASED_DIRECTORY / "run")
    assert "'default'" in line


def test_missing_rows_count_as_rejected(run_fvbsif, read_csv):
    entries = SOURCES["fvbsif-demo"].read_entries()[-15:]  # All of eval but one.
    lines = [f"{e.path.stem},{e.is_bonafide},{int(e.is_bonafide)}" for e in entries]
    Path("svm").mkdir()
    Path("svm/scores-eval.csv").write_text("\n".join(["test_label,is_bonafide,score", *lines]))
    assert "no row for 1 eval" in run_fvbsif("compare", "fvbsif-demo", "--scores", "svm")
    (row,) = read_csv(SUMMARY_PATH)
    assert (row["Method"], row["Rejected"]) == ("svm (simulated)", "1")
    assert (row["D-EER"], row["Threshold"]) == ("6.25", "itself")
    assert "optimistic" in Path("comparison/compare.html").read_text()
