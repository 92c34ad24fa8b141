import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, islice

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bob.pad.fvbsif._utils.parallel import (
    ParallelExecutor,
    limit_library_threads,
    make_reference_counted,
    map_frames,
)
from bob.pad.fvbsif._utils.samples import score_samples, transform_samples


@pytest.mark.parametrize("n_jobs", [1, 3, -1])
def test_results_keep_their_order(n_jobs):
    assert list(ParallelExecutor(n_jobs).map(str, range(50), 50, "")) == list(map(str, range(50)))


def test_slow_consumer_limits_the_read_ahead():
    items = count()
    results = ParallelExecutor(2).map_local(abs, items)
    assert list(islice(results, 3)) == [0, 1, 2]
    results.close()
    assert next(items) <= 3 + 4 * 2


def list_frame_threads(frame_count):
    pairs = list(map_frames(lambda index: (index, threading.get_ident()), iter(range(frame_count))))
    assert [index for index, _ in pairs] == list(range(frame_count))
    return {thread for _, thread in pairs} - {threading.get_ident()}


@pytest.mark.parametrize(
    ("n_jobs", "frame_counts", "uses_other_threads"),
    [(2, [20], True), (2, [1], False), (1, [20], False), (2, [20, 20], False)],
)
def test_only_a_sole_video_maps_its_frames_on_threads(n_jobs, frame_counts, uses_other_threads):
    results = ParallelExecutor(n_jobs).map_local(list_frame_threads, frame_counts)
    assert any(list(results)) == uses_other_threads


def test_frames_are_decoded_only_a_few_ahead():
    frames = count()

    def take_frames(_):
        return list(islice(map_frames(abs, frames), 3))

    assert list(ParallelExecutor(64).map_local(take_frames, [None])) == [[0, 1, 2]]
    assert next(frames) <= 3 + 4


def test_shared_context_exits_with_its_last_user():
    events = []

    @make_reference_counted
    @contextmanager
    def record_events():
        events.append("enter")
        yield
        events.append("exit")

    first, second = record_events(), record_events()
    first.__enter__()
    thread = threading.Thread(target=second.__enter__)
    thread.start()
    thread.join()
    first.__exit__(None, None, None)
    assert events == ["enter"]
    second.__exit__(None, None, None)
    assert events == ["enter", "exit"]


def test_thread_limits_are_restored_if_the_first_thread_exits_first():
    def get_thread_counts():
        return [pool["num_threads"] for pool in threadpool_info()]

    expected_counts, first = get_thread_counts(), limit_library_threads()
    with ThreadPoolExecutor(1) as pool:
        expected_worker_counts = pool.submit(get_thread_counts).result()
        pool.submit(first.__enter__).result()
        with limit_library_threads():
            pool.submit(first.__exit__, None, None, None).result()
            assert min(get_thread_counts()) == 1
        assert get_thread_counts() == expected_counts
        assert pool.submit(get_thread_counts).result() == expected_worker_counts


@pytest.mark.parametrize("map_samples", [transform_samples, score_samples])
def test_step_outside_a_method_uses_one_blas_thread(map_samples):
    """With more, Bob's video reader can deadlock a pipeline of wrapped steps when it forks."""

    def count_blas_threads(_frames):
        return [max(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")]

    with threadpool_limits(2, "blas"):
        assert list(map_samples(count_blas_threads, ["frame"])) == [1]
        assert count_blas_threads([]) == [2]
