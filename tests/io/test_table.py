import csv
import random

import pytest

from bob.pad.fvbsif.io.table import read_table

CLEAN_TEXT = "Name,score,note\n001,1.50,\nNA,,é\n"


@pytest.fixture
def read_text(tmp_path):
    def read(content, max_bytes=2**30, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, lambda cells: "score" in cells, "a score.", max_bytes, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_TEXT,
        CLEAN_TEXT.rstrip(),
        "\ufeff" + CLEAN_TEXT.replace("\n", "\r\n"),
        CLEAN_TEXT.replace("\n", "\r"),
        CLEAN_TEXT.replace(",", " ,\N{NO-BREAK SPACE}"),
        CLEAN_TEXT.replace("1.50", ' "1.50"'),
        CLEAN_TEXT.replace("é", "é,,"),
        CLEAN_TEXT.replace("\n", "\n" * 40),
        f"Results; Monday,,\n\n{CLEAN_TEXT},,\n  \n,\n",
    ],
)
def test_cells_are_stripped_text(text, read_text):
    table = read_text(text)
    assert list(table.columns) == ["Name", "score", "note"]
    assert table.to_numpy().tolist() == [["001", "1.50", ""], ["NA", "", "é"]]


@pytest.mark.parametrize("separator", ",;\t|")
def test_any_text_survives_round_trip(separator, tmp_path):
    rng = random.Random(0)
    cells = ["a" + "".join(rng.choices("a,;|\t\"'\n é名", k=6)) + "z" for _ in range(200)]
    rows = [cells[index : index + 2] for index in range(0, 200, 2)]
    with open(tmp_path / "table.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["name", "score"], *rows])
    table = read_table(tmp_path / "table.csv", lambda cells: "score" in cells, "a score.", 2**30)
    assert table.to_numpy().tolist() == rows
    assert table.attrs["separator"] == separator


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_index_is_first_line_of_row(line_end, read_text):
    text = 'Monday\n\nname,score\na,1\n\n,\n"two\nlines",2\nc,3\n'
    assert list(read_text(text.replace("\n", line_end)).index) == [4, 7, 9]


def test_header_alone_gives_empty_table(read_text):
    assert read_text("name,score\n").shape == (0, 2)


def test_header_may_have_repeated_and_empty_cells(read_text):
    assert list(read_text("score,,score\n1,2,3").columns) == ["score", "", "score"]


def test_missing_cells_differ_from_empty_cells(read_text):
    table = read_text("name,score\na\nb,\n", allow_short_rows=True)
    assert list(table["score"]) == [None, ""]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c,3", "2 cells"),
        ("c,3,,x", "4 cells"),
        ('c,3,"x\nd,4,', "quote is never closed"),
        pytest.param("c,3," + "x" * 200_000, "limit", id="long-cell"),
    ],
)
def test_malformed_row_is_reported_with_its_line(row, cause, read_text):
    with pytest.raises(ValueError, match=f"table.csv', line 4: .*{cause}"):
        read_text(f"{CLEAN_TEXT}{row}\n")


@pytest.mark.parametrize("text", ["", "a,1\n", "title\n" * 50 + CLEAN_TEXT], ids=range(3))
def test_missing_header_raises(text, read_text):
    with pytest.raises(ValueError, match=r"table\.csv' has no header with a score"):
        read_text(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encoding_raises(encoding, read_text):
    with pytest.raises(ValueError, match=r"table\.csv.*UTF-8"):
        read_text(CLEAN_TEXT.encode(encoding))


def test_oversized_file_raises(read_text):
    with pytest.raises(ValueError, match="limit"):
        read_text(CLEAN_TEXT, max_bytes=10)
