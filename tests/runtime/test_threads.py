"""Ordered work on the shared pool stays within its threads, and leaves nothing running."""

import time

import pytest

from gpuscreen.runtime import memory
from gpuscreen.runtime.threads import in_order


@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_results_come_in_order_from_no_more_threads_than_allowed(count, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    running = set()

    def work(task):
        running.add(task)
        time.sleep(0.002 * (-task % 3))
        assert len(running) <= 3
        running.remove(task)
        return task, memory.budget().given

    with memory.limited("5MB"):
        assert list(in_order(work, range(count))) == [(task, 5e6) for task in range(count)]


def test_an_error_waits_for_the_tasks_under_way_and_starts_no_more(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    finished = []

    def work(task):
        if task == 0:
            raise ValueError("first")
        time.sleep(0.02)
        finished.append(task)

    with pytest.raises(ValueError, match="first"):
        list(in_order(work, range(100)))
    assert sorted(finished) == [1, 2]
