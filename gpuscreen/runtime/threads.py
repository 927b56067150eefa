"""Run work that releases the GIL on several threads."""

import contextvars
import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Done = TypeVar("Done")

MOST_THREADS = 1_024
# One thread hands out the tasks and takes back their results, and cannot feed more.
MOST_IN_ORDER = 4
_CHUNK = 1 << 15  # Temporaries of this length stay in cache.
_SPAN = 8 * _CHUNK  # What a thread takes at a time.


def default_threads() -> int:
    """NUMBA_NUM_THREADS, or the cores that this process's affinity and CPU quota allow.

    BLAS sees no quota and counts every core of the node, so this lowers its threads to the same.
    """
    if given := os.environ.get("NUMBA_NUM_THREADS"):
        return int(given)
    import joblib

    cores = joblib.cpu_count()
    if cores < (os.cpu_count() or 1):
        for library in _blas_libraries().lib_controllers:
            if library.num_threads > cores:
                library.set_num_threads(cores)
    return cores


def for_each(
    work: Callable[[Task], object],
    tasks: Iterable[Task],
    threads: int,
    between_tasks: Callable[[], object] = lambda: None,
) -> None:
    """Call `work` on every task, drawing tasks as they are needed.

    The calling thread is one of the workers, and the only one to call `between_tasks`. An
    exception in any thread, Ctrl-C included, stops the others after the task they are on.
    """
    remaining = iter(tasks)
    lock = threading.Lock()
    stopped = threading.Event()

    def drain(after_each: Callable[[], object]) -> None:
        try:
            while not stopped.is_set():
                with lock:
                    task = next(remaining, None)
                if task is None:
                    return
                work(task)
                after_each()
        finally:
            stopped.set()

    helpers = []
    try:
        for _ in range(threads - 1):
            helpers.append(_submit(drain, lambda: None))
        drain(between_tasks)
    finally:
        stopped.set()
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()


def in_order(work: Callable[[Task], Done], tasks: Iterable[Task]) -> Iterator[Done]:
    """Yield `work(task)` for each task, in order. Unlike `Executor.map`, it holds only a few."""
    remaining, threads = iter(tasks), min(default_threads(), MOST_IN_ORDER)
    pending: deque[Future[Done]] = deque()
    try:
        pending.extend(_submit(work, task) for task in islice(remaining, threads))
        for task in remaining:
            done = pending.popleft().result()
            pending.append(_submit(work, task))
            yield done
        yield from map(Future.result, pending)
    finally:
        wait(pending)


def by_chunks(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """Apply an elementwise function without temporaries as long as x; on threads, if x is long."""
    result = np.empty(len(x))

    def fill(first: int) -> None:
        for start in range(first, min(first + _SPAN, len(x)), _CHUNK):
            result[start : start + _CHUNK] = function(x[start : start + _CHUNK])

    list((in_order if len(x) > _SPAN else map)(fill, range(0, len(x), _SPAN)))
    return result


def _submit(work: Callable[[Task], Done], task: Task) -> Future[Done]:
    """Start a task in the caller's context, which holds the memory budget."""
    return _pool(os.getpid()).submit(contextvars.copy_context().run, work, task)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads start as needed and are kept. A forked process has none, so gets a new pool."""
    return ThreadPoolExecutor(MOST_THREADS, "gpuscreen")


@functools.cache
def _blas_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_limiting = threading.Lock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from starting more threads under each of ours.

    It has one thread count for the whole process, which only the thread that set it can restore.
    So the first caller holds the limit, and any that overlap with it leave it alone.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas_libraries().limit(limits=1):
            yield
    finally:
        _limiting.release()
