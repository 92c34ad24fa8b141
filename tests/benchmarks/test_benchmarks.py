"""Each benchmark runs on a tiny input and prints its table. No time or error rate is checked.

The rows of VLFeat run only if ``VLFEAT`` is set, and those of Bob's baseline in ``experiment.py``
only if bob.pad.face is installed.
"""

import ast
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bob.pad.fvbsif.database import demo
from bob.pad.fvbsif.database.simulate import write_video
from bob.pad.fvbsif.script.main import COMMANDS
from helpers import runs, simulated, trees
from helpers.simulated import make_face_sample

BENCHMARK_PATHS = sorted((Path(__file__).parents[2] / "benchmarks").glob("*.py"))
NUMBER_PATTERN = re.compile(r"-?\d+(\.\d+)?%?")
#: It has the interface of bob.pad.face's config: a feature step, then a grid search.
LBP_SVM_SUBSTITUTE = """
from bob.pipelines import wrap
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from bob.pad.fvbsif import GridLBP


def extract_histograms(videos):
    return GridLBP().transform([video[0].transpose(1, 2, 0) for video in videos])


pipeline = make_pipeline(
    wrap(["sample"], FunctionTransformer(extract_histograms)),
    wrap(
        ["sample"],
        GridSearchCV(SVC(), {"C": [1], "gamma": [0.01]}, cv=2),
        fit_extra_arguments=[("y", "is_bonafide")],
    ),
)
"""


def read_numbers(output, label):
    """Return the numbers that follow ``label`` in the first row that starts with it."""
    match = re.search(rf"^ *{re.escape(label)} (.*)", output, re.MULTILINE)
    assert match, f"No row starts with {label!r}:\n{output}"
    return [float(word.rstrip("%")) for word in match[1].split() if NUMBER_PATTERN.fullmatch(word)]


def assert_rows(output, labels, number_count):
    """Check that each label starts a row with at least ``number_count`` numbers."""
    for label in labels:
        assert len(read_numbers(output, label)) >= number_count, f"{label}:\n{output}"


def write_peer_network(path):
    """Write a linear classifier of the mean colour, with a MiniFASNet's input and output."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["image"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["colour"]),
        helper.make_node("MatMul", ["colour", "weights"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "peer",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 128, 128])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 2])],
        [numpy_helper.from_array(np.eye(3, 2, dtype=np.float32), "weights")],
    )
    opsets = [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def iter_syntax_nodes(path, node_type):
    return (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, node_type))


@pytest.fixture(scope="session")
def yunet_path(shared_directory):
    return shared_directory / "reference" / "face_detection_yunet_2023mar.onnx"


@pytest.fixture
def run_accuracy(run_benchmark, tmp_path_factory):
    """Run accuracy.py on checkpoints that the tests share."""
    directory = tmp_path_factory.getbasetemp() / "accuracy-checkpoints"
    return lambda *arguments: run_benchmark("accuracy.py", *arguments, "--checkpoints", directory)


@pytest.mark.parametrize("path", BENCHMARK_PATHS, ids=lambda path: path.name)
def test_file_is_covered(path):
    """A script must be run by a test of this file, and any other module imported by a benchmark."""
    if "__main__" in path.read_text():
        calls = iter_syntax_nodes(Path(__file__), ast.Call)
        scripts = [c.args[0].value for c in calls if ast.unparse(c.func) == "run_benchmark"]
        assert path.name in scripts
    else:
        pattern = re.compile(rf"^(from|import) {path.stem}\b", re.MULTILINE)
        assert any(pattern.search(other.read_text()) for other in BENCHMARK_PATHS)


@pytest.mark.parametrize(
    ("arguments", "labels", "number_count"),
    [
        ("fusion", ["A fifth of train", "No real attack"], 7),
        ("few --seeds 2", ["Mean", "Worst"], 3),
        ("ablation", ["All", "Without the backbone", "The face view alone"], 6),
        ("controls", ["Background of the other class", "Background alone, trained on it"], 5),
        ("pruning --dev-only", ["fvbsif", "fvbsif, prune=False"], 4),
        ("watching", ["Live", "Prints"], 3),
        ("scenes --dev-only", ["Blurred background", "Head scarf", "Headset"], 3),
    ],
    ids=["fusion", "few", "ablation", "controls", "pruning", "watching", "scenes"],
)
def test_accuracy(run_accuracy, arguments, labels, number_count):
    assert_rows(run_accuracy(*arguments.split()), labels, number_count)


def test_accuracy_on_unexpected_inputs(run_accuracy, london_checkout, tmp_path):
    write_video(tmp_path / "clip.mkv", [simulated.make_face_sample(0).image] * 2)
    output = run_accuracy("unexpected", "--london", london_checkout, "--clips", tmp_path)
    expected_counts = {"Live photos": 8, "Noise": 20, "London set, mixed": 1, "Webcam clips": 1}
    for label, expected_count in expected_counts.items():
        sample_count, *outcome_counts = read_numbers(output, label)
        assert sample_count == sum(outcome_counts) == expected_count


def test_accuracy_of_filters(run_accuracy, shared_directory):
    originals = shared_directory / "reference" / "filters"
    output = run_accuracy("filters", "--originals", originals, "--filter-set", 5, 8)
    assert_rows(output, ["5x5, 8 bits", "Mean"], 4)


def test_codebook(run_benchmark):
    pytest.importorskip("bob.learn.em")
    output = run_benchmark("codebook.py", "--components", 4, "--descriptors", 5000)
    assert_rows(output.partition("Training")[2], ["Ours", "scikit-learn", "bob.learn.em"], 4)


def test_detectors(run_benchmark, nuaa_directory, london_checkout, shared_directory, yunet_path):
    directories = nuaa_directory, london_checkout / "inst", shared_directory / "inputs" / "hard"
    output = run_benchmark("detectors.py", *directories, yunet_path, "--photos", 3)
    assert_rows(output, ["NUAA", "London", "Hard, with a face", "Hard, with none"], 5)


def test_encoding_by_size(run_benchmark):
    assert_rows(run_benchmark("encoding.py", 48, "--native-only"), ["48"], 3)


def test_encoding_by_method(run_benchmark):
    output = run_benchmark("encoding.py", "--methods")
    assert_rows(output, ["fvbsif", "fvbsif-fusion", "bsif-cepstrum"], 3)


def test_experiment(run_benchmark, tmp_path):
    pytest.importorskip("bob.pipelines")
    trees.make_tree("fapa", tmp_path / "fapa", count=4, frame_count=1)
    config = runs.write_config("small.py", "fvbsif")
    with trees.configure_database("fapa", tmp_path / "fapa", allow_incomplete=True):
        output = run_benchmark("experiment.py", "--stride", 1, "-m", config)
    assert_rows(output, ["small"], 5)


def test_eyes(run_benchmark, london_checkout):
    output = run_benchmark("eyes.py", london_checkout / "inst")
    assert_rows(output, ["Square", "3:4", "9:16", "All"], 6)


def test_filter_order(run_benchmark):
    assert_rows(run_benchmark("filter_order.py", "--setting", 5, 8, 4), ["5x5, 8 bits"], 7)


def test_interfaces(run_benchmark, monkeypatch):
    pytest.importorskip("bob.pipelines")
    # The commands on the demo databases take most of the time, so halve those.
    monkeypatch.setattr(demo, "_SUBJECT_GROUPS", runs.SUBJECT_GROUPS)
    commands, _, functions = run_benchmark("interfaces.py", "--tiny").partition("Functions")
    assert_rows(commands, [f"fvbsif {name}" for name in COMMANDS], 3)
    calls = ["load_filters", "Backbone of mobile", "Detector.transform,", "Detector.predict,"]
    assert_rows(functions, calls, 2)


def test_startup(run_benchmark, measure, monkeypatch, tmp_path):
    run_in_process, cache_settings = measure.run_command, []

    def run_without_variables(*command, **options):
        cache_settings.extend(word for word in command if str(word).startswith("NUMBA_CACHE_DIR="))
        cost = run_in_process(*map(str, command[command.index("fvbsif") :]), **options)
        return cost._replace(cpu_seconds=len(command))

    monkeypatch.setattr(measure, "run_command", run_without_variables)
    directory = tmp_path / "photos"
    for subject in range(2):
        simulated.save_image(directory / f"{subject}.png", make_face_sample(subject).image)
    output = run_benchmark("startup.py", "fvbsif", "--repeats", 1, "--files", directory)
    assert_rows(output, ["Cached", "Empty"], 4)
    assert_rows(output, ["photos"], 5)
    assert len(set(cache_settings)) == len(cache_settings) == 2


def test_iris(run_benchmark, london_checkout, infrared_checkout):
    output = run_benchmark("iris.py", london_checkout, infrared_checkout, "--tiny")
    assert_rows(output, ["Infrared, held out"], 7)
    assert_rows(output, ["London, tuned", "target", "find_iris, 12 MP"], 2)


def test_lbp_beside_bob(run_benchmark):
    Path("lbp-svm").write_text(LBP_SVM_SUBSTITUTE)  # A file takes precedence over an entry point.
    assert_rows(run_benchmark("lbp.py", "bob"), ["lbp-svm", "lbp, seed 4"], 6)


def test_lbp_kernels(run_benchmark):
    output = run_benchmark("lbp.py", "kernel", 1)
    assert_rows(output, ["Linear, as colour-lbp", "RBF, gamma 10 / variance"], 2)


def test_limits(run_benchmark, model_file):
    # Each row costs a process. These three rows call every writer of limits.py.
    output = run_benchmark("limits.py", model_file, "data", "four", "frames.webp", "--tiny")
    assert_rows(output, ["four photos", "four videos", "VGA 300 frames.webp"], 4)
    assert "undecodable" not in output


def test_peer(run_benchmark, yunet_path):
    network_path = write_peer_network("peer.onnx")
    output = run_benchmark("peer.py", "--minifasnet", network_path, "--yunet", yunet_path)
    assert_rows(output, ["Peer on OpenCV", "Peer on ONNX Runtime", "fvbsif-mobile, YuNet"], 8)


def test_report(run_benchmark):
    assert_rows(run_benchmark("report.py", 400), ["sample", "frame"], 2)


def test_scale(run_benchmark):
    assert_rows(run_benchmark("scale.py", "--copies", 2), ["48"], 3)


def test_svm(run_benchmark):
    assert_rows(run_benchmark("svm.py", "--vectors", 24), ["24"], 6)


def test_transfer(run_benchmark, model_file, london_checkout, tmp_path):
    trees.make_tree("fapa", tmp_path / "fapa", count=2, frame_count=1)
    write_video(tmp_path / "clip.mkv", [simulated.make_face_sample(0).image] * 2)
    with trees.configure_database("fapa", tmp_path / "fapa", allow_incomplete=True):
        assert_rows(run_benchmark("transfer.py", "model", model_file), ["FAPA", "NUAA"], 3)
        assert_rows(
            run_benchmark("transfer.py", "transforms", model_file), ["Unchanged", "Sepia"], 3
        )
        output = run_benchmark("transfer.py", "combined", london_checkout, tmp_path)
    assert_rows(output, ["FAPA", "NUAA"], 3)
    assert read_numbers(output, "Webcam clips accepted:")[1] == 1


def test_validation(run_benchmark):
    cases = "few", "live-only", "capture-1"
    output = run_benchmark("validation.py", *cases, "-s", "blocks=backbone", "--fraction", 1)
    assert_rows(output, cases, 6)


def test_command_cost_excludes_the_callers_memory(measure):
    cost = measure.run_command(sys.executable, "-S", "-c", "data = b'x' * 50_000_000")
    assert 0.05 < cost.peak_gb < 0.1


@pytest.mark.parametrize("command", [("sh", "-c", "exit 2"), ("./missing-program",)])
def test_failed_command_ends_the_benchmark(measure, command):
    with pytest.raises(SystemExit, match=command[0]):
        measure.run_command(*command, allowed_exit_codes=(0, 1))
