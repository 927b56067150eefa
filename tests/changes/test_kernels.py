"""Every kernel finds the pairs of brute force, and every device gives the same result."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen.changes.kernels import change, fused
from gpuscreen.changes.levels import permuting
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.engine import devices
from tests.changes.fused_check import assert_fused_filter_is_tight_and_loses_nothing
from tests.changes.support import assert_scans_are_exact, changed, prepared, related, with_missing
from tests.support.gpu import best_cupy

QUICK = {"permutations": 39, "modules": False}


@pytest.fixture(params=["auto", "blas", "gpu"])
def where(request, monkeypatch):
    monkeypatch.setattr(change, "LEAST_CUT", -np.inf)  # The fused filter, however loose.
    if request.param != "gpu":
        yield {"device": "cpu", "kernel": request.param}
        return
    with best_cupy():
        yield {"device": "gpu", "kernel": "blas"}


@pytest.mark.parametrize("n", [(5, 7), (41, 26), (12, 300)], ids=str)
def test_pairs_equal_brute_force(n, where):
    assert_scans_are_exact(related(n=n, p=270), **where)


def test_the_fused_filter_alone():
    assert_fused_filter_is_tight_and_loses_nothing()


def test_with_outliers_missing_values_or_named_variables(where):
    assert_scans_are_exact([x**3 for x in related()], **where)
    assert_scans_are_exact(with_missing(related(n=(20, 12))), **where)
    assert_scans_are_exact(with_missing(related()), variables=[4, 9, 77, 148], **where)


def test_the_fused_filter_resumes_across_tiles_and_batches(monkeypatch):
    assert_scans_are_exact(related(p=650), device="cpu")
    monkeypatch.setattr(fused.FusedFilter, "side", 2 * fused.GROUP)
    assert_scans_are_exact(related(p=450), device="cpu")


@pytest.mark.parametrize("method", ["pearson", "spearman", "rank-normal"])
def test_permuted_groups_are_scored_again(method):
    def scored(x):
        ranks = stats.rankdata(x, axis=0)
        normal = stats.norm.ppf((ranks - 0.375) / (len(x) + 0.25))
        return stats.zscore({"pearson": x, "spearman": ranks, "rank-normal": normal}[method])

    data = [np.exp(x / 9) for x in related(n=(14, 9), p=20)]
    groups, _ = prepared(data, method=method)
    places = np.random.default_rng(0).permutation(23)
    moved = np.vstack([*map(scored, data)])[np.argsort(places)]
    expected = np.vstack([scored(x) / len(x) ** 0.5 for x in np.split(moved, [14])])
    np.testing.assert_allclose(
        Relabelling(groups, 1).permuted(places, 1).values, expected.T, atol=1e-12
    )


def assert_same(result, expected):
    assert result.n_edges == expected.n_edges > 0
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(result.tables[name], table, rtol=1e-4, obj=name)


@pytest.mark.parametrize("rule", [{}, {"fdr": 0.1}, {"top": 30}], ids=str)
def test_threads_and_devices_change_nothing(rule, monkeypatch):
    data, options = with_missing(changed()), QUICK | rule
    expected = gs.differential(data, device="cpu", threads=1, **options)
    monkeypatch.setattr(permuting, "SEPARATE_WORK", (0, np.inf))
    assert_same(gs.differential(data, device="cpu", threads=3, **options), expected)
    monkeypatch.setattr(devices.Placement, "room", lambda _: 200_000)  # Two panels.
    with best_cupy():
        on_gpu = gs.differential(data, device="gpu", kernel="blas", **options)
    assert on_gpu.run.device == "gpu"
    assert_same(on_gpu, expected)


def test_a_cluster_gives_the_local_answer(monkeypatch):
    distributed = pytest.importorskip("distributed")  # `make gpu-check` does not ask for it.
    two_panels = {"cpu": 2e5, "gpu": 2e5}
    monkeypatch.setattr("gpuscreen.engine.cluster.SMALLEST_TASK", two_panels)
    data, options = changed(), {"permutations": 19, "modules": False, "method": "spearman"}
    private = {
        "host": "127.0.0.1",
        "protocol": "tcp://",
        "dashboard_address": None,
        "processes": False,
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **private) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        result = gs.differential(data, cluster=client, **options)
    assert_same(result, gs.differential(data, **options))
