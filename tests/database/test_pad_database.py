import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.database.pad_database import open_databases, read_dataset
from helpers import trees

pytestmark = pytest.mark.usefixtures("working_directory")


def touch_dataset(name):
    """Create an unsplit directory of ten subjects, each with three files."""
    paths = [
        f"{directory}/{subject:03d}/a.jpg"
        for subject in range(10)
        for directory in ("real", "fake/print", "fake/mask")
    ]
    return trees.touch_tree(Path(name), list(map(trees.Row, paths)))


WITHOUT_BOB_SCRIPT = """
import sys

from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.database.pad_database import read_dataset

database = open_database("replay-attack-local")
assert len(database.entries()) == 1200
assert "unknown-print" in database.protocols()
assert database.with_protocol("unknown-print").entries("eval")
assert database.enrolment("dev")
assert read_dataset("data")[1] and read_dataset("data:fold-1")[1] and read_dataset("fvbsif-demo")[1]
print(*sys.modules)
"""


def test_entries_are_read_without_importing_bob(tmp_path):
    name = "replay-attack-local"
    root = trees.touch_tree(
        tmp_path / name, trees.list_rows(name) + trees.list_enrolment_rows(name)
    )
    touch_dataset("data")
    with trees.configure_database(name, root):
        output = subprocess.check_output([sys.executable, "-c", WITHOUT_BOB_SCRIPT], text=True)
    prefixes = "bob.pipelines", "bob.bio", "bob.pad.base", "bob.measure", "bob.io", "dask"
    assert [module for module in output.split() if module.startswith(prefixes)] == []


def test_keys_are_prefixed_with_the_name():
    assert "data/real/000/a.jpg" in {e.key for e in open_database(touch_dataset("data")).entries()}


def test_with_protocol_reuses_the_entries_and_keeps_the_original():
    database = open_database(touch_dataset("data"))
    database.entries()
    Path("data").rename("moved")
    other = database.with_protocol("unknown-mask")
    assert {entry.attack_type for entry in other.entries("eval")} == {None, "mask"}
    assert (database.title, other.title) == ("data:default", "data:unknown-mask")


def test_unknown_group_is_refused():
    with pytest.raises(ValueError, match="'test'"):
        open_database("nuaa").entries("test")


def test_unknown_protocol_lists_the_choices():
    touch_dataset("data")
    with pytest.raises(ValueError, match=r"'oficial'.*default, unknown-mask"):
        open_database("data:oficial").entries()


def test_repr_works_without_a_directory():
    assert repr(open_database("nuaa:official")) == "PadDatabase('nuaa', protocol='official')"


def test_repr_shows_the_data_warning():
    assert "caveat='simulated'" in repr(open_database("fvbsif-demo"))


def test_stock_name_opens_the_local_reader():
    assert open_database("replay-attack").name == "replay-attack-local"


def test_existing_path_with_a_colon_has_no_protocol():
    assert open_database(touch_dataset("data:2024")).title == "data:2024:default"


@pytest.mark.parametrize(("groups", "expected"), [(None, 30), ("dev", 6), (["dev", "eval"], 12)])
def test_all_samples_selects_groups(groups, expected):
    assert len(open_database(touch_dataset("data")).all_samples(groups)) == expected


def test_database_with_only_train_has_nothing_to_score():
    trees.touch_tree(Path("data"), [trees.Row("train/real/a.jpg"), trees.Row("train/fake/b.jpg")])
    with pytest.raises(ValueError, match="dev or eval"):
        open_database("data").get_scored_groups()


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        (["a/data", "b/data:fold-1"], ["a/data:default", "b/data:fold-1"]),
        (["a/data", "./a/data:fold-1"], ["data:default", "data:fold-1"]),
    ],
)
def test_only_ambiguous_names_are_titled_by_path(specs, expected):
    touch_dataset("a/data")
    touch_dataset("b/data")
    assert [database.title for database in open_databases(specs)] == expected


def test_read_dataset_assigns_groups_only_under_a_protocol():
    touch_dataset("data")
    title, entries = read_dataset("data")
    assert (title, {entry.group for entry in entries}) == ("data", {None})
    title, entries = read_dataset("data:default")
    group_sizes = Counter(entry.group for entry in entries)
    assert (title, group_sizes) == ("data:default", {"train": 18, "dev": 6, "eval": 6})


def test_read_dataset_title_shows_the_data_warning():
    assert read_dataset("fvbsif-demo")[0].endswith(" (simulated)")


def test_database_name_takes_precedence_over_a_directory():
    touch_dataset("nuaa")
    assert len(read_dataset("./nuaa")[1]) == 30
    with pytest.raises(ValueError, match=r"bob\.db\.nuaa\.directory"):
        read_dataset("nuaa")


@pytest.mark.parametrize(
    ("subject_count", "protocol", "expected"),
    [
        (4, "fold-1", "'fold-1', which needs 5 subjects in each class"),
        (4, "unknown-print", "'unknown-print', which needs two attack species"),
        (4, "quality-low-high", "'quality-low-high', which needs samples with a quality"),
        (5, "fold-6", r"'fold-6'\. Choose from: .*fold-5"),
    ],
)
def test_missing_protocol_names_its_requirement(subject_count, protocol, expected):
    paths = [f"{name}/{i}/a.jpg" for i in range(subject_count) for name in ("real", "fake/print")]
    trees.touch_tree(Path("data"), list(map(trees.Row, paths)))
    with pytest.raises(ValueError, match=expected):
        open_database(f"data:{protocol}").entries()
