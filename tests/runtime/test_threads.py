"""Ordered work on the shared pool stays within its threads, and leaves nothing running."""

import io
import os
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import gpuscreen as gs
from gpuscreen.runtime import memory
from gpuscreen.runtime.threads import _blas_libraries, default_threads, in_order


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


@pytest.fixture
def large_node(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 192)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(192), raising=False)


@pytest.mark.parametrize(("quota", "threads"), [("200000", 2), ("50000", 1), ("max", 192)])
def test_a_containers_cpu_quota_limits_the_threads(large_node, monkeypatch, quota, threads):
    file, exists, opened = "/sys/fs/cgroup/cpu.max", os.path.exists, open

    def read(path, *mode):
        return io.StringIO(f"{quota} 100000") if path == file else opened(path, *mode)

    monkeypatch.setattr(os.path, "exists", lambda path: path == file or exists(path))
    monkeypatch.setattr("builtins.open", read)
    with threadpool_limits(3):
        assert default_threads() == threads
        assert {blas["num_threads"] for blas in _blas_libraries().info()} == {min(threads, 3)}


def test_many_cores_and_little_memory_mean_fewer_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "192")
    values = np.random.default_rng(0).normal(size=(40, 4_000))
    result = gs.auto(values, rho=0.6, memory_limit="200MB")
    assert 1 < result.run.options["threads"] < 20
    assert result.edges.equals(gs.auto(values, rho=0.6, threads=1).edges)
    with pytest.raises(gs.InputError, match="fewer threads"):
        gs.auto(values, rho=0.6, memory_limit="200MB", threads=192)
