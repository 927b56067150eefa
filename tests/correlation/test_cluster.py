"""Screens on a real cluster of separate processes give the local result."""

import multiprocessing.forkserver
import os
import re
import signal
import sys
from collections import Counter

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.engine import cluster, collectors
from gpuscreen.runtime import storage
from tests.support.modules import assert_recovered, planted_modules
from tests.support.screen_cases import CASES, THEORY, assert_same, gaussian

PRIVATE = {"host": "127.0.0.1", "dashboard_address": None}


@pytest.fixture(scope="module")
def processes():
    """They start with their imports done, which saves seconds for each worker that is killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["gpuscreen.engine.cluster", "gpuscreen.correlation.screens", "numba.np.arraymath"]
    )
    multiprocessing.forkserver.ensure_running()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield context


@pytest.fixture(scope="module")
def client(processes):
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **PRIVATE) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(cluster, "SMALLEST_TASK", {"cpu": 1e5, "gpu": 1e5})  # Three panels.


@pytest.fixture
def two_panels(monkeypatch):
    """Half of the tasks, for screens of twenty scans."""
    monkeypatch.setattr(cluster, "SMALLEST_TASK", {"cpu": 1.5e5, "gpu": 1.5e5})


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_cluster_gives_the_local_answer(client, case, request):
    if "permutations" in case.options:
        request.getfixturevalue("two_panels")
    assert_same(case.run(device="cpu", cluster=client), case.run(device="cpu"))


def test_modules_too(client):
    values, truth, _ = planted_modules(n=30, p=250)
    assert_recovered(gs.modules(values, device="cpu", cluster=client), truth)


def test_an_address_serves_too_and_edges_stream_to_a_file(client, tmp_path):
    values, address = gaussian(np.random.default_rng(0)), client.scheduler.address
    result = gs.auto(values, rho=0.3, cluster=address, edges_to=tmp_path / "all.parquet")
    streamed = pd.read_parquet(tmp_path / "all.parquet")
    assert sorted(streamed["r"]) == sorted(gs.auto(values, rho=0.3).edges["r"])
    assert result.run.options["cluster"] == address
    assert client.amm.running()


def test_sparse_scores_travel_sparse(client, two_panels, monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    values = gaussian(np.random.default_rng(0)).clip(0.2) - 0.2
    options = {"calibration": "permutation", "permutations": 19, "device": "cpu"}
    actual = gs.auto(sparse.csr_array(values), cluster=client, **options)
    assert_same(actual, gs.auto(values, **options))


def test_a_block_with_too_many_pairs_is_divided(client):
    def hold_at_most(count):
        from gpuscreen.engine import collectors

        collectors.MOST_IN_A_PART = count

    values, options = gaussian(np.random.default_rng(0)), {"rho": 0.1, "max_edges": None}
    client.run(hold_at_most, 400)
    try:
        assert_same(gs.auto(values, cluster=client, **options), gs.auto(values, **options))
    finally:
        client.run(hold_at_most, collectors.MOST_IN_A_PART)


@pytest.mark.parametrize("with_gpu", [0, 1])
def test_a_worker_that_falls_back_to_the_cpu_is_reported(client, with_gpu):
    def install(working):
        from tests.support import fake_cupy

        sys.modules["cupy"] = cupy = fake_cupy.build()
        if not working:
            del cupy.ones
        cluster.devices._forget_probes()

    def remove():
        del sys.modules["cupy"]
        cluster.devices._forget_probes()

    for k, worker in enumerate(sorted(client.nthreads())):
        client.run(install, k == with_gpu, workers=[worker])
    try:
        result = CASES[0].run(cluster=client, kernel="blas")
    finally:
        client.run(remove)
    assert set(result.run.hardware.split(" and ")) == {"Fake GPU", "BLAS"}
    notes = " ".join(result.notes)
    assert 0 < float(re.search(r"scanned (\S+)% of the pairs on the CPU", notes)[1]) < 100
    assert "CuPy cannot compute on the GPU" in notes
    pd.testing.assert_frame_equal(result.edges, CASES[0].run().edges)


def test_scores_reach_each_worker_once_for_all_permutations(client, two_panels, monkeypatch):
    def transfers(dask_worker):
        return [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]

    scattered, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda *own, **how: (scattered.append(1), scatter(*own, **how))[1]
    )
    values = gaussian(np.random.default_rng(0))
    gs.auto(values, calibration="permutation", permutations=19, cluster=client, device="cpu")
    assert len(scattered) == 2 * 2  # Each panel, to be shuffled and as they are.
    for keys in client.run(transfers).values():
        assert max(Counter(keys).values(), default=1) == 1


def test_progress_ends_at_the_total_and_raising_in_it_cancels(client):
    values, calls = gaussian(np.random.default_rng(0)), []
    gs.auto(values, **THEORY, cluster=client, progress=lambda *own: calls.append(own))
    assert calls[-1] == (120 * 119 // 2,) * 2
    assert len(set(calls)) > 2

    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gs.auto(values, calibration="permutation", cluster=client, progress=cancel)
    assert_same(CASES[0].run(cluster=client), CASES[0].run())


def test_a_panel_whose_worker_dies_while_receiving_it_is_sent_again(client, monkeypatch):
    failures, scatter = [distributed.comm.CommClosedError()], client.scatter

    def failing_once(*own, **how):
        if failures:
            raise failures.pop()
        return scatter(*own, **how)

    monkeypatch.setattr(client, "scatter", failing_once)
    assert_same(CASES[0].run(device="cpu", cluster=client), CASES[0].run(device="cpu"))
    assert not failures


@pytest.mark.parametrize("case", [CASES[4], CASES[24], CASES[-2]], ids=str)
def test_a_worker_that_is_killed_midway_changes_nothing(client, case, two_panels, monkeypatch):
    if "permutations" not in case.options:
        monkeypatch.setattr(cluster, "SMALLEST_TASK", {"cpu": 2e4})
    client.wait_for_workers(2)
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(done, total):
        if victims and total / 4 < done < total:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_same(case.run(device="cpu", cluster=client, progress=kill_one), case.run(device="cpu"))
    assert not victims


def serve(addresses):
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **PRIVATE
    ) as local:
        addresses.put(local.scheduler_address)
        signal.pause()


def test_a_scheduler_that_is_killed_midway_is_named(processes, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    addresses = processes.Queue()
    scheduler = processes.Process(target=serve, args=[addresses], daemon=True)
    scheduler.start()
    address = addresses.get(timeout=100)
    with pytest.raises(gs.DeviceError, match="The cluster has gone"):
        CASES[24].run(
            device="cpu", cluster=address, progress=lambda done, _: done and scheduler.kill()
        )


def test_what_is_no_cluster_is_refused():
    with pytest.raises(gs.InputError, match="cannot be reached"):
        gs.auto(np.eye(5), cluster=3.5)
