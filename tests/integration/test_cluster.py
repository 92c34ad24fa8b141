"""Runs on a real dask.distributed scheduler with two worker processes, all on loopback."""

import os
import runpy
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from bob.pad.base.script.run_pipeline import execute_pipeline

from bob.pad.fvbsif import make_pipeline
from bob.pad.fvbsif._utils.parallel import ParallelExecutor
from bob.pad.fvbsif.database import open_database
from bob.pad.fvbsif.presets import make_method
from bob.pad.fvbsif.training.trainer import Trainer
from bob.pad.fvbsif.types import Entry
from helpers import trees
from helpers.runs import (
    CUSTOM_METHOD_SOURCE,
    WRAPPED_STEPS_SOURCE,
    find_unexpected_lines,
    run_bob,
    run_bob_subprocess,
)
from helpers.simulated import QUICK_OPTIONS

LOOPBACK_CONFIG = Path(__file__).parents[1] / "helpers" / "loopback.py"


@pytest.fixture(scope="module")
def client():
    client = runpy.run_path(str(LOOPBACK_CONFIG))["dask_client"]
    with client.cluster, client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def client_config(client, tmp_path):
    path = tmp_path / "cluster.py"
    path.write_text("import distributed\ndask_client = distributed.default_client()\n")
    return path


@pytest.fixture
def entries(photos):
    return [
        Entry(path.name, path, sample.attack_type, boxes=sample.bbox)
        for path, sample in photos[1].items()
    ]


def scale_cluster(client, worker_count):
    client.cluster.scale(worker_count)
    client.sync(lambda: client.cluster)  # Awaiting the cluster completes the scaling.
    if worker_count:
        client.wait_for_workers(worker_count)


def assert_same_scores(directory, expected_directory):
    actual, expected = trees.read_scores(directory), trees.read_scores(expected_directory)
    assert list(actual) == list(expected) == ["dev", "eval"]
    for group in expected:
        for row, expected_row in zip(actual[group], expected[group], strict=True):
            expected_score = float(expected_row.pop("score"))
            assert float(row.pop("score")) == pytest.approx(expected_score, abs=1e-6)
            assert row == expected_row


def test_command_matches_local_scores(bob_run, tmp_path):
    client_spec = f"{LOOPBACK_CONFIG}:dask_client"
    process = run_bob_subprocess(*bob_run.arguments, "-l", client_spec, "-o", tmp_path)
    assert process.returncode == 0, process.stdout
    # Dask's log reports a busy machine, on which the test must not depend.
    lines = [
        line for line in find_unexpected_lines(process.stdout) if " - distributed." not in line
    ]
    assert lines == []
    assert_same_scores(tmp_path, bob_run.output_directory)


def test_only_workers_decode(client, bob_run, decoded_sources, tmp_path):
    pipeline = make_pipeline("fvbsif-fusion", **QUICK_OPTIONS["fvbsif-fusion"])
    database = open_database(bob_run.data)
    execute_pipeline(pipeline, database, output=tmp_path, checkpoint=True, dask_client=client)
    assert decoded_sources == []
    assert_same_scores(tmp_path, bob_run.output_directory)


@pytest.mark.parametrize(("size", "task_count"), [(1, 32 + 4), (3, 12 + 4), (100, 4 + 4)])
def test_partition_size_sets_task_count(size, task_count, client, client_config, bob_run, tmp_path):
    # There are four maps: 8 samples each to crop and encode for train and to score for dev and
    # eval. Each map has one more task that holds the model.
    # A task stream between two times would miss tasks when the clocks drift.
    # Keys are counted, because a task that is stolen from a busy worker can run twice.
    initial_keys = {task["key"] for task in client.get_task_stream()}
    options = "-l", client_config, "--dask-partition-size", size, "-o", tmp_path
    run_bob("bsif-cepstrum", f"fvbsif-data:{bob_run.data}", *options)
    assert len({task["key"] for task in client.get_task_stream()} - initial_keys) == task_count


def test_n_workers_scales_the_cluster(client, client_config, bob_run, tmp_path):
    try:
        run_bob(*bob_run.arguments, "-l", client_config, "--dask-n-workers", 1, "-o", tmp_path)
        client.sync(lambda: client.cluster)  # The run may end before the other worker has closed.
        assert len(client.cluster.workers) == 1
    finally:
        scale_cluster(client, 2)
    assert_same_scores(tmp_path, bob_run.output_directory)


@pytest.mark.parametrize(
    "source", [CUSTOM_METHOD_SOURCE, WRAPPED_STEPS_SOURCE], ids=["custom", "wrapped"]
)
def test_user_config_matches_local_scores(source, client_config, bob_run, tmp_path):
    (tmp_path / "config.py").write_text(source)
    arguments = tmp_path / "config.py", f"fvbsif-data:{bob_run.data}"
    run_bob(*arguments, "-o", tmp_path / "remote", "-l", client_config)
    run_bob(*arguments, "-o", tmp_path / "local", "--no-dask")
    assert_same_scores(tmp_path / "remote", tmp_path / "local")


def test_study_matches_local_tables(client_config, run_fvbsif, bob_run, decoded_sources, tmp_path):
    command = "study", "species", bob_run.data, "-m", "bsif-cepstrum"
    run_fvbsif(*command, "-o", tmp_path / "remote", "-l", client_config)
    assert decoded_sources == []
    run_fvbsif(*command, "-o", tmp_path / "local")
    for name in "species-1.csv", "species-runs.csv":
        assert (tmp_path / "remote" / name).read_text() == (tmp_path / "local" / name).read_text()


def test_compare_matches_local_scores(
    client_config, run_fvbsif, bob_run, decoded_sources, tmp_path
):
    (tmp_path / "custom.py").write_text(CUSTOM_METHOD_SOURCE)
    methods = "-m", "bsif-cepstrum", "-m", tmp_path / "custom.py"
    command = "compare", bob_run.data, *methods, "--seeds=2"
    run_fvbsif(*command, "-o", tmp_path / "remote", "-l", client_config)
    assert decoded_sources == []
    # Only the runs of the named method are reused.
    assert "2 of 4 runs" in run_fvbsif(*command, "-o", tmp_path / "remote", "-l", client_config)
    run_fvbsif(*command, "-o", tmp_path / "local")
    for name in "bsif-cepstrum", "custom":
        run_path = f"list.csv-default/{name}/seed-1"
        assert_same_scores(tmp_path / "remote" / run_path, tmp_path / "local" / run_path)


def test_run_fails_if_workers_cannot_access_the_data(client, photos, entries, monkeypatch):
    # The path resolves against each process's working directory, and the workers keep theirs.
    if not (working_directory := Path("/proc/self/cwd")).exists():
        pytest.skip("needs /proc")
    monkeypatch.chdir(photos[0])
    train = [replace(e, source=working_directory / e.path.relative_to(photos[0])) for e in entries]
    with pytest.raises(FileNotFoundError, match="worker"):
        Trainer(ParallelExecutor(client=client)).fit(make_method("bsif-cepstrum"), train)


def test_scoring_survives_a_killed_worker(client, entries, tmp_path):
    def kill_worker_once(marker_path, main_pid, image):
        if os.getpid() != main_pid and not os.path.exists(marker_path):
            Path(marker_path).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return image

    def train_and_score(executor):
        method = Trainer(executor).fit(make_method("bsif-cepstrum"), entries[:12]).method
        return [prediction.score for prediction in Trainer(executor).score(method, entries, "eval")]

    transform = partial(kill_worker_once, tmp_path / "killed", os.getpid())
    entries[17] = replace(entries[17], transform=transform)
    remote_scores = train_and_score(ParallelExecutor(client=client))
    client.wait_for_workers(2)  # The next test must not scale the cluster during the restart.
    assert (tmp_path / "killed").exists()
    np.testing.assert_allclose(remote_scores, train_and_score(ParallelExecutor()), atol=1e-6)


def test_run_survives_the_last_worker_or_ends(
    client, client_config, bob_run, tmp_path, monkeypatch
):
    from distributed import WorkerPlugin

    def kill_worker_once():
        if not marker_path.exists():
            marker_path.touch()
            time.sleep(1)  # Meanwhile, the scheduler receives more tasks than the worker accepts.
            os.kill(os.getpid(), signal.SIGKILL)

    class KillingPlugin(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and key.startswith("_run_partition"):
                kill_worker_once()

    marker_path = tmp_path / "killed"
    arguments = *bob_run.arguments, "-l", client_config, "--dask-partition-size", 1
    try:
        scale_cluster(client, 1)
        client.register_plugin(KillingPlugin(), "killing")
        run_bob(*arguments, "--dask-n-workers", 1, "-o", tmp_path / "resumed")
        scale_cluster(client, 0)
        monkeypatch.setenv("FVBSIF_WORKER_TIMEOUT_SECONDS", "1")
        output = run_bob(*arguments, "-o", tmp_path / "ended", exit_code=1)
    finally:
        client.unregister_worker_plugin("killing")
        scale_cluster(client, 2)
    assert marker_path.exists()
    assert_same_scores(tmp_path / "resumed", bob_run.output_directory)
    assert output.splitlines()[-1].startswith("Error: The last dask worker is gone")
