"""Ordered parallel maps on local threads or a dask cluster."""

import atexit
import gc
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache, partial, wraps
from itertools import batched, chain, islice
from typing import Any

import cv2
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from .validation import validate_integer

# Items per dask task: enough to amortise the scheduling overhead.
_MAX_PARTITION_SIZE = 16
# More threads would only hold more decoded frames, as decoding is then the bottleneck.
_MAX_FRAME_THREADS = 4
#: The threads that one item may use. It is 1 unless the item is the only one of its map.
item_thread_count = ContextVar("item_thread_count", default=1)

_get_threadpool_controller = cache(ThreadpoolController)


class ClusterError(ConnectionError):
    """The dask cluster cannot finish a task. The checkpoints remain valid."""


def make_reference_counted(
    make_context: Callable[[], AbstractContextManager[Any]],
) -> Callable[[], AbstractContextManager[None]]:
    """Reference-count a context manager that overrides a process-wide setting.

    The first caller enters it and the last one exits it, so overlapping threads cannot restore
    each other's override.
    """
    lock, stack, user_count = threading.Lock(), ExitStack(), 0

    @contextmanager
    @wraps(make_context)
    def enter_shared_context() -> Iterator[None]:
        nonlocal user_count
        with lock:
            if not user_count:
                stack.enter_context(make_context())
            user_count += 1
        try:
            yield
        finally:
            with lock:
                user_count -= 1
                if not user_count:
                    stack.close()

    return enter_shared_context


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP and OpenCV to one thread, so that the core count changes no result."""
    with limit_shared_threads(), _limit_pools("openmp"):  # OpenMP's limit is per thread.
        yield


@make_reference_counted
@contextmanager
def limit_shared_threads() -> Iterator[None]:
    """Limit the process-wide pools, of BLAS and OpenCV, to one thread. A nested call is cheap.

    OpenBLAS's pool deadlocks if another thread forks while it works, as Bob's video reader does.
    """
    previous_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _limit_pools("blas"):
            yield
    finally:
        cv2.setNumThreads(previous_count)


@contextmanager
def _limit_pools(user_api: str) -> Iterator[None]:
    """Like ``threadpool_limits(1, user_api)``, but another thread may exit the context."""
    controller = _get_threadpool_controller().select(user_api=user_api)

    def release_ownership() -> None:
        # threadpoolctl ignores other threads until the one that set a limit leaves such a block.
        with controller.limit():
            pass

    limiter = controller.limit(limits=1)
    release_ownership()
    try:
        yield
    finally:
        limiter.restore_original_limits()
        release_ownership()


@dataclass(frozen=True)
class ParallelExecutor:
    """Ordered, lazy maps with a bounded number of pending results."""

    #: Local threads. None or -1 is all cores, -2 all but one.
    n_jobs: int | None = None
    #: A ``distributed.Client``. Its workers read the input files, and write nothing.
    client: Any = None
    #: Wraps the results of :meth:`map`; it is called as ``(results, label, total)``.
    track_progress: Callable[[Iterator[Any], str, int], Iterable[Any]] | None = None
    #: Items per dask task. The default is at most 16, and less for short inputs.
    partition_size: int | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None:
            validate_integer("n_jobs", self.n_jobs, -1024, 1024)
        if self.partition_size is not None:
            validate_integer("partition_size", self.partition_size, 1, 2**31)

    @property
    def thread_count(self) -> int:
        n_jobs = self.n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, cpu_count() + 1 + n_jobs)

    def map_local(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """Map on local threads, under :func:`limit_library_threads`."""
        thread_count = self.thread_count
        with limit_library_threads():
            if thread_count == 1 or (isinstance(items, Sized) and len(items) == 1):
                context = copy_context()
                context.run(item_thread_count.set, thread_count)
                yield from (context.run(function, item) for item in items)
                return
            # joblib.Parallel has no backpressure: it would buffer all results for a slow consumer.
            with ThreadPoolExecutor(thread_count) as pool:
                yield from _iter_results(
                    lambda item: pool.submit(function, item), items, lambda: 4 * thread_count
                )

    def map(
        self, function: Callable[[Any], Any], items: Iterable[Any], total: int, label: str
    ) -> Iterator[Any]:
        """Map ``total`` items, on the cluster if there is one, and report the progress."""
        if not total:
            return iter(())
        if self.client:
            results = self._map_remote(function, items, total)
        else:
            results = self.map_local(function, list(items) if total == 1 else items)
        return iter(self.track_progress(results, label, total)) if self.track_progress else results

    def _map_remote(
        self, function: Callable[[Any], Any], items: Iterable[Any], total: int
    ) -> Iterator[Any]:
        from .cluster import ClusterSession  # It imports dask.

        session = ClusterSession(self.client)

        def get_window_size() -> int:
            return 4 + 3 * len(session.wait_for_threads())

        # The model is uploaded once, and the workers copy it from each other.
        function_future = session.submit(_Opaque(function))
        size = self.partition_size or min(_MAX_PARTITION_SIZE, 1 + total // get_window_size())
        partitions = map(_Opaque, batched(items, size))
        submit = partial(session.submit_dependent, _run_partition, function_future)
        results = _iter_results(submit, partitions, get_window_size, session.wait_for_result)
        return chain.from_iterable(results)


def map_frames(function: Callable[[Any], Any], frames: Iterator[Any]) -> Iterator[Any]:
    """Map the frames of one item in order, on its threads, while the next ones are decoded."""
    thread_count = min(item_thread_count.get(), _MAX_FRAME_THREADS)
    # The first frame runs on this thread, so that a photo starts no other.
    yield from map(function, frames if thread_count == 1 else islice(frames, 1))
    with ThreadPoolExecutor(thread_count) as pool:
        yield from _iter_results(
            lambda frame: pool.submit(function, frame), frames, lambda: thread_count + 1
        )


@dataclass(eq=False, repr=False)
class _Opaque:
    """Stops dask from traversing ``value`` for futures. As a task, it returns itself."""

    value: Any

    def __call__(self) -> "_Opaque":
        return self


def _run_partition(function: _Opaque, items: _Opaque) -> list[Any]:
    _skip_collection_at_exit()
    return list(ParallelExecutor(1).map_local(function.value, items.value))


@cache
def _skip_collection_at_exit() -> None:
    """Skip a worker's final garbage collections, which can exceed dask's shutdown timeout."""
    atexit.register(gc.freeze)


def _iter_results(
    submit: Callable[[Any], Any],
    items: Iterable[Any],
    get_window_size: Callable[[], int],
    wait_for_result: Callable[[Any], Any] = Future.result,
) -> Iterator[Any]:
    futures: deque[Any] = deque()
    try:
        for item in items:
            futures.append(submit(item))
            if len(futures) >= get_window_size():
                yield wait_for_result(futures.popleft())
        while futures:
            yield wait_for_result(futures.popleft())
    finally:
        with suppress(Exception):  # A closed dask client raises, which would hide the first error.
            for future in futures:
                future.cancel()
