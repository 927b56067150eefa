"""How work shares the devices and the helpers, mostly with stand-ins for them."""

import sys
import threading
from types import SimpleNamespace

import anyio
import pytest

from gpuscreen.errors import InputError
from gpuscreen_api.calls import JOBS
from gpuscreen_api.failures import Failure
from gpuscreen_api.jobs.admission import _estimate
from gpuscreen_api.jobs.lifecycle import Jobs
from gpuscreen_api.processes.child import Child, TimeLimit
from gpuscreen_api.processes.devices import Devices
from gpuscreen_api.processes.pool import Pool

FAKE_CUPY = """
import types, weakref
from gpuscreen.errors import InputError

arrays, held_when_freed = weakref.WeakSet(), []

def refuse():
    arrays.add(array := type("Array", (), {})())
    error = InputError("refused")
    raise error

def get_default_memory_pool():
    return types.SimpleNamespace(free_all_blocks=lambda: held_when_freed.append(bool(arrays)))
"""


def test_a_broken_device_takes_no_job_while_another_works():
    broken, working = (
        SimpleNamespace(ready=ready, broken=not ready, in_use=threading.Lock())
        for ready in (False, True)
    )
    devices, checks = Devices([broken, working]), []

    def free_it_at_the_third_check():
        checks.append(None)
        if len(checks) == 3:
            working.in_use.release()

    working.in_use.acquire()
    with devices.take(free_it_at_the_third_check) as device:
        assert (device, len(checks)) == (working, 3)
    working.ready, working.broken = False, True
    with devices.take(lambda: None) as device:
        assert device is broken


def test_callers_who_wait_for_each_job_do_not_shut_out_one_who_queued_many():
    queue, served = [], []

    def submit(user):
        turn = Jobs._next_turn(SimpleNamespace(unfinished=lambda lane: queue), user, "main")
        queue.append(SimpleNamespace(user=user, record=SimpleNamespace(lane="main", turn=turn)))

    for user in "a" * 30 + "bcd":
        submit(user)
    for _ in range(40):
        served.append(queue.pop(min(range(len(queue)), key=lambda k: queue[k].record.turn)).user)
        if served[-1] != "a":
            submit(served[-1])
    assert all(served.count(user) >= 5 for user in "abcd")


def test_a_call_that_is_refused_gives_back_its_gpu_memory(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(FAKE_CUPY)
    monkeypatch.syspath_prepend(tmp_path)
    child, limit = Child(tmp_path, sys.maxsize, {}), TimeLimit(100, "", "")
    try:
        with pytest.raises(Failure, match="refused"):
            child.call(exec, "import cupy; cupy.refuse()", {}, limit=limit)
        assert child.call(eval, "__import__('cupy').held_when_freed", {}, limit=limit) == [False]
    finally:
        child.close()


def test_large_work_leaves_a_helper_for_small_work():
    def call(function, *given, limit):
        return function(*given)

    child = SimpleNamespace(pid=1, call=call)
    helpers, small_done, waits = Pool([child, child], []), threading.Event(), []

    async def large():
        waits.append(await helpers.call(small_done.wait, 20, limit=None, size=1 << 30))

    async def crowd():
        async with anyio.create_task_group() as group:
            for _ in range(4):
                group.start_soon(large)
            await anyio.wait_all_tasks_blocked()
            await helpers.call(small_done.set, limit=None, size=1000)

    anyio.run(crowd)
    assert waits == [True] * 4


def work(kind, n=40, p=5_000, levels=None, **options):
    dataset = SimpleNamespace(n=n, p=p, holds="matrix", sample_info=levels and {"arm": levels})
    return _estimate(JOBS[kind], [dataset], options).work


def test_admission_counts_the_permutations_that_the_library_would_run():
    one_scan = work("auto", calibration="theory")
    assert work("auto") == one_scan
    assert work("auto", n=6) > 10 * one_scan
    assert work("auto", calibration="permutation", permutations=999) > 100 * one_scan
    each = {"by": "arm", "require": "each"}
    assert work("persistent", levels={"a": 20, "b": 20}, **each) == one_scan
    assert work("persistent", levels={"a": 34, "b": 6}, **each) > 10 * one_scan


@pytest.mark.parametrize(("n", "p"), [(1, 1), (1, 2), (3, 3), (10**6, 10**9)])
def test_admission_judges_odd_sizes_or_says_what_is_wrong(n, p):
    if p == 2:
        with pytest.raises(InputError, match="Lower hub_degree"):
            work("auto", n, p, hub_degree=2)
    else:
        assert work("auto", n, p, hub_degree=2, alpha=1e-12) > 0
    assert work("auto", n, p, top=5) > 0
    assert work("cross", n, p, variables="a", fdr=0.999) > 0
    assert work("persistent", n, p, rho=0.5) > 0
    assert work("persistent", n, p, by="absent", alpha=0.999) > 0
