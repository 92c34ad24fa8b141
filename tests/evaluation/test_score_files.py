import re

import numpy as np
import pytest

from bob.pad.fvbsif.evaluation import score_files
from bob.pad.fvbsif.evaluation.manifest import ExperimentManifest
from bob.pad.fvbsif.evaluation.score_files import read_score_file
from bob.pad.fvbsif.types import REJECTED_SCORE
from helpers.score_files import make_pad_scores, write_score_files

HEADER = "claimed_id,test_label,is_bonafide,attack_type,score"
CONTENT = f"{HEADER}\n001,é/a,True,,1.5\n002,b,False,print,-0.25\n"
SPREADSHEET_VARIANTS = {
    "original": CONTENT,
    "bom-crlf": "\ufeff" + CONTENT.replace("\n", "\r\n"),
    "decimal-commas": CONTENT.replace(",", ";").replace(".", ","),
    "tabs": CONTENT.replace(",", "\t"),
    "padding": CONTENT.replace(",", " , "),
    "unicode": CONTENT.replace("é", "e\N{COMBINING ACUTE ACCENT}").replace("-", "\N{MINUS SIGN}"),
    "title-and-empty-rows": "Results of Monday,,,,\n\n" + CONTENT + ",,,,\n\n  \n",
    "case": CONTENT.replace(HEADER, HEADER.title().replace("_", " ")).replace("True", "TRUE"),
    "empty-columns": CONTENT.replace("True", "1").replace("False", "0").replace("\n", ",,\n"),
}
#: The content, and what the error must name.
INVALID_FILES = {
    "empty": ("", "no header"),
    "four-column-format": ("1 1 a 0.5\n", "test_label, is_bonafide, score"),
    "header-only": (HEADER + "\n", "no scores"),
    "utf-16": (CONTENT.encode("utf-16"), "UTF-8"),
    "duplicate-column": (CONTENT.replace("claimed_id", "score"), "two columns for 'score'"),
    "unlabelled": (HEADER + "\n,a,,,1\n", "is_bonafide is empty"),
    "mixed-video": (f"{HEADER},video_key\n1,a,True,,1,v\n1,b,False,x,1,v\n", "'v'"),
    "species-limit": (HEADER + "".join(f"\n1,{i},False,{i},1" for i in range(201)), "limit of 200"),
}


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content):
        path = tmp_path / "scores.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_score_file(path)

    return write_and_read


def get_column_by_key(file, column):
    return file.samples.set_index("key")[column].to_dict()


@pytest.mark.parametrize("variant", SPREADSHEET_VARIANTS)
def test_spreadsheet_variants_are_equivalent(read_content, variant):
    file = read_content(SPREADSHEET_VARIANTS[variant])
    assert get_column_by_key(file, "subject") == {"é/a": "001", "b": "002"}
    assert file.class_scores == ({"print": [-0.25]}, [1.5])


def test_keys_and_scores_round_trip(tmp_path):
    rng, special_characters = np.random.default_rng(0), list("\",;\n\t'=é名 \\")
    table = make_pad_scores()
    table["test_label"] = [f"a{''.join(rng.choice(special_characters, 6))}{i}" for i in table.index]
    table["score"] *= 10.0 ** rng.integers(-30, 30, len(table))
    file = read_score_file(write_score_files(tmp_path, dev=table) / "scores-dev.csv")
    assert get_column_by_key(file, "score") == table.set_index("test_label").score.to_dict()


@pytest.mark.parametrize("cell", ["", "nan", "NaN", "None", "NA", "-inf", REJECTED_SCORE])
def test_missing_score_is_a_rejection(read_content, cell):
    file = read_content(f"{CONTENT}003,c,True,,{cell}\n")
    assert get_column_by_key(file, "score")["c"] == -np.inf
    assert get_column_by_key(file, "status") == {"é/a": "ok", "b": "ok", "c": "no-score"}


def test_status_gives_the_rejection_reason(read_content):
    file = read_content(f"{HEADER},status\n,a,True,,{REJECTED_SCORE},no-face\n")
    assert get_column_by_key(file, "status") == {"a": "no-face"}


def test_formula_escape_is_removed(read_content):
    assert read_content(f"{HEADER}\n,'=a,True,,1\n").samples.key.tolist() == ["=a"]


def test_unlabelled_rows_are_dropped_with_a_note(read_content):
    file = read_content(f"{CONTENT},c,,,1\n")
    assert len(file.samples) == 2
    assert "is_bonafide is empty: 1" in file.notes[0]


def test_video_score_is_the_mean_of_scored_frames(read_content):
    frames = ["1,a_0,True,,1,a", "1,a_1,True,,,a", "1,b_0,False,x,,b", "1,a_2,True,,4,a"]
    file = read_content("\n".join([f"{HEADER},video_key", *frames]))
    assert get_column_by_key(file, "score") == {"a": 2.5, "b": -np.inf}
    assert get_column_by_key(file, "status") == {"a": "ok", "b": "no-score"}


def test_duplicate_rows_count_again_with_a_note(read_content):
    file = read_content(CONTENT + "002,b,False,print,3\n")
    assert sorted(file.class_scores[0]["print"]) == [-0.25, 3]
    assert "test_label" in file.notes[0]


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_error_names_path_and_cause(read_content, case):
    content, cause = INVALID_FILES[case]
    with pytest.raises(ValueError, match=cause) as error:
        read_content(content)
    assert "scores.csv" in str(error.value)
    assert str(error.value).isprintable()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("003,c,True,,#DIV/0!", "score '#DIV/0!'"),
        ('003,c,True,," 1,234"', "score '1,234'"),
        ("003,c,True,,inf", "score 'inf' is infinite"),
        ("003,c,True,,1e999", "score '1e999' is infinite"),
        ("003,c,maybe,,1", "is_bonafide 'maybe'"),
        ("003,c,Tr", "3 cells"),
        ("003,c,d,True,,1", "6 cells"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_invalid_cell_error_names_its_line(read_content, row, cause, newline):
    content = f'Monday\n\n{CONTENT}\n,,\n004,"two\nlines",True,,1\n{row}\n005,e,True,,2\n{row}\n'
    with pytest.raises(ValueError, match=f"scores.csv', line 10: .*{re.escape(cause)}"):
        read_content(content.replace("\n", newline))


def test_oversized_file_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(score_files, "MAX_SCORE_FILE_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read_content(CONTENT)


def test_file_shorter_than_its_manifest_is_rejected(tmp_path):
    ExperimentManifest("hash", {"dev/0": [600]}).write(tmp_path)
    write_score_files(tmp_path, dev=make_pad_scores(count=500))
    with pytest.raises(ValueError, match="500 of 600"):
        read_score_file(tmp_path / "scores-dev.csv")
