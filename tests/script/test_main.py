import os
import re
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import bob.pad.fvbsif
from bob.pad.fvbsif.script.main import COMMANDS
from helpers.simulated import make_face_sample, save_image

RUN_AND_LIST_MODULES = """
import sys
from bob.pad.fvbsif.script.main import main

for command_line in sys.argv[1:]:
    main(command_line.split("|"), standalone_mode=False)
print(*sys.modules)
"""

TERMINATE_DURING_TRAINING = """
import os, signal
from bob.pad.fvbsif import LinearClassifier
from bob.pad.fvbsif.script.main import main

LinearClassifier.fit_rows = lambda *_, **__: os.kill(os.getpid(), signal.SIGTERM)
main()
"""

PRINT_BLAS_THREAD_COUNTS = """
import sys
from threadpoolctl import threadpool_info
from bob.pad.fvbsif.script.main import main

main(sys.argv[1:], standalone_mode=False)
print(*{pool["num_threads"] for pool in threadpool_info() if pool["internal_api"] == "openblas"})
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def photo(tmp_path):
    return save_image(tmp_path / "a.png", make_face_sample(10).image)


def run_python(code, *arguments, exit_code=0, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == exit_code, result.stderr
    return result.stdout


def test_bob_pad_lists_commands():
    from bob.pad.base.script.pad import pad

    output = CliRunner().invoke(pad, ["fvbsif", "--help"]).output
    assert re.findall(r"^  (\w+)", output.partition("Commands:")[2], re.MULTILINE) == [*COMMANDS]


def test_bob_pad_reports_error_without_traceback():
    from bob.pad.base.script.pad import pad

    result = CliRunner().invoke(pad, ["fvbsif", "filters", "draw", "4x4_8", "-o", "a.png"])
    assert (result.exit_code, result.output[:7]) == (1, "Error: ")


def test_help_imports_no_numpy():
    output = run_python(RUN_AND_LIST_MODULES, "--help", *(f"{name}|--help" for name in COMMANDS))
    assert output.count("Usage:") == 1 + len(COMMANDS)
    assert "numpy" not in output.splitlines()[-1].split()


def test_scoring_a_photo_imports_no_unused_library(model_file, photo):
    output = run_python(RUN_AND_LIST_MODULES, f"score|{model_file}|{photo}")
    modules = set(output.splitlines()[-1].split())
    assert not {"bob.pad.base", "bob.pipelines", "dask", "av", "matplotlib"} & modules
    assert not {"huggingface_hub", "onnx", "safetensors"} & modules
    assert not {"sklearn.pipeline", "sklearn.preprocessing"} & modules


def test_scoring_starts_no_blas_threads(model_file, photo, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    output = run_python(PRINT_BLAS_THREAD_COUNTS, "score", model_file, photo)
    assert set(output.splitlines()[-1].split()) <= {"1"}


def test_read_only_installation_gives_same_score(model_file, train_detector, photo, tmp_path):
    # A file at the path of each cache directory blocks even root, which permissions do not.
    package = tmp_path / "site/readonly"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(bob.pad.fvbsif.__path__[0], package, ignore=ignore)
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    blocked_path = str(package / "__pycache__" / "cache")
    run_python(
        "from readonly.script.main import main; main()",
        *("score", model_file, photo, "-o", "out.csv"),
        **dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked_path),
        PYTHONPATH=str(package.parent),
    )
    scores = pd.read_csv("out.csv", converters={"score": float})["score"]
    assert scores.tolist() == train_detector().decision_function([photo]).tolist()


def test_sigterm_deletes_temporary_crops(photos, tmp_path):
    run_python(
        TERMINATE_DURING_TRAINING,
        *("train", photos[0], "-o", "model", "-m", "bsif-cepstrum"),
        exit_code=128 + signal.SIGTERM,
        TMPDIR=str(tmp_path),
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments", [("watch", "--timeout"), ("compare", "--fraction"), ("gate", "--fmr")]
)
def test_number_range_refuses_nan(run_fvbsif, arguments):
    assert "nan is not a finite number" in run_fvbsif(*arguments, "nan", exit_code=2)
