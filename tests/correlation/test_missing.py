"""Pairwise missing values, against pandas."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen.correlation.nulls import same_tail
from gpuscreen.correlation.pairs import missing_kernel
from gpuscreen.correlation.theory import tail
from tests.support.brute_force import at_edges, degrees_of, edge_set, modular, pair_p, pairs_where


@pytest.fixture(params=["by bounds", "by sums over gaps"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(missing_kernel, "pays", lambda *_: request.param != "by bounds")


def pairwise(values):
    """r, shared samples and p-values, for pairs above the diagonal."""
    present = (~np.isnan(values)).astype(float)
    shared = present.T @ present
    r = np.triu(np.nan_to_num(pd.DataFrame(values).corr(min_periods=3).to_numpy()), 1)
    return r, shared, np.where(r != 0, pair_p(r, np.maximum(shared, 3)), 1)


def gapped(seed):
    rng = np.random.default_rng(seed)
    values = modular(rng, rng.choice([12, 40, 150]), 300, strength=2)
    values[:, ::3] = np.exp(values[:, ::3] * rng.choice([0.5, 2]))
    shares = rng.choice([0, 0.02, 0.1, 0.5], size=300, p=[0.4, 0.3, 0.25, 0.05])
    gaps = rng.random(values.shape) < shares
    gaps[:3] = False
    return np.where(gaps, np.nan, values)


@pytest.mark.parametrize("kernel", ["auto", "blas"])
@pytest.mark.parametrize("seed", range(6))
def test_each_pair_is_judged_on_its_own_samples(seed, kernel, either_way):
    values = gapped(seed)
    r, shared, p = pairwise(values)
    pairs = 300 * 299 / 2
    result = gs.auto(values, calibration="theory", kernel=kernel)
    assert edge_set(result) == pairs_where(p < -np.log(0.95) / pairs)
    assert np.allclose(result.edges["r"], at_edges(r, result), atol=1e-10)
    assert np.array_equal(result.edges["n"], at_edges(shared, result))
    assert np.allclose(
        result.edges["p_value"], -np.expm1(-pairs * at_edges(p, result)), rtol=1e-4, atol=1e-30
    )
    found = result.discoveries
    assert np.allclose(found["max_r"], (r + r.T)[found["index"], found["partner"]])


@pytest.mark.parametrize("seed", range(3))
def test_other_cuts(seed, either_way):
    values = gapped(seed)
    r, _, p = pairwise(values)
    passed = np.abs(r) > 0.6
    assert np.array_equal(degrees_of(gs.auto(values, rho=0.6)), (passed | passed.T).sum(axis=1))
    assert edge_set(
        gs.cross(values[:, :9], values[:, 9:], rho=0.4, sign="negative")
    ) == pairs_where(r[:9, 9:] < -0.4)
    assert edge_set(gs.auto(values, top=500, calibration="theory")) == pairs_where(
        p <= np.sort(p, None)[499]
    )
    upper = np.triu_indices(300, 1)
    cut = p[upper][stats.false_discovery_control(p[upper]) <= 0.05].max()
    assert edge_set(gs.auto(values, fdr=0.05, calibration="theory")) == pairs_where(p <= cut)
    both = gs.persistent(
        [values, np.where(np.isnan(values), 0, values)], rho=0.6, calibration="theory"
    )
    assert edge_set(both) == pairs_where(
        passed & (np.abs(pairwise(np.nan_to_num(values))[0]) > 0.6)
    )


def test_a_masked_outlier_does_not_hide_a_correlation(either_way):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 400))
    values[:, 1] = values[:, 0] + 0.1 * values[:, 1]
    values[7, :2] = 1e9, np.nan
    assert (0, 1) in edge_set(gs.auto(values, calibration="theory"))


def test_pairs_just_above_the_threshold_in_several_tiles(either_way):
    values = np.hstack([gapped(seed)[:12] for seed in range(4)])
    r = pairwise(values)[0]
    sizes = np.sort(np.abs(r), None)
    rho = sizes[-20_000] - 1e-9
    assert edge_set(gs.auto(values, rho=rho, calibration="theory")) == pairs_where(abs(r) > rho)


def test_a_pair_whose_scores_have_a_product_of_zero_can_pass(either_way):
    values = np.random.default_rng(0).normal(size=(20, 50))
    values[:, :2] = np.nan
    values[:6, 0] = values[:6, 1] = [1, -1, 1, -1, 1, -1]
    values[6:12, 0], values[12:18, 1] = [1, 3, 2, 2, 1, 3], [-1, -3, -2, -2, -3, -1]
    assert (0, 1) in edge_set(gs.auto(values, rho=0.9, calibration="theory"))


def test_the_scores_of_one_variable_against_many_are_not_copied_at_once(monkeypatch):
    copied, copy = [], missing_kernel._Run.of
    monkeypatch.setattr(missing_kernel, "pays", lambda *_: True)
    monkeypatch.setattr(
        missing_kernel._Run, "of", lambda *own: (copied.append(len(own[-1])), copy(*own))[1]
    )
    values = np.tile(gapped(0), 10)
    gs.cross(values[:, :1], values, rho=0.9, calibration="theory")
    assert 0 < max(copied) <= 512


def test_one_gap_and_too_few_shared_samples(either_way):
    nan = np.nan
    values = np.transpose(
        [[1, 2, 3, 4, 5], [1, nan, 3, 5, 4], [1, 2, 4, nan, nan], [nan, nan, nan, 1, 2]]
    )
    result = gs.auto(values[:, :2], rho=0.5, calibration="theory")
    assert result.edges[["r", "n"]].to_numpy().tolist() == [[pytest.approx(0.885714, abs=1e-6), 4]]
    assert result.edges["p_value"][0] == pytest.approx(-np.expm1(-(1 - 0.885714)), abs=1e-6)
    result = gs.auto(values, rho=0.1)
    assert edge_set(result) == {(0, 1), (0, 2)}
    assert result.dropped["reason"].tolist() == ["has fewer than 3 values"]


def test_other_ways_with_missing_values():
    values = gapped(0)
    complete = ~np.isnan(values).any(axis=0)
    result = gs.auto(values, missing="drop")
    assert np.array_equal(result.dropped["index"], np.flatnonzero(~complete))
    assert result.edges["r"].equals(gs.auto(values[:, complete]).edges["r"])
    for options in ({"missing": "error"}, {"remove_pcs": 1}, {"method": "bicor"}):
        with pytest.raises(gs.InputError, match=r"missing at variable \d+, sample \d+.*'drop'"):
            gs.auto(values, **options)


def test_pairs_on_a_few_samples_do_not_hide_the_rest():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 600))
    values[:, 1:20:2] = values[:, 0:20:2] + 0.1 * values[:, 1:20:2]
    values[:, 20:][rng.random((30, 580)) < rng.uniform(0, 0.7, 580)] = np.nan
    result = gs.auto(np.round(values, 1))
    assert edge_set(result) >= {(k, k + 1) for k in range(0, 20, 2)}
    assert "Pairs that share fewer than 10 samples were not tested." in result.notes


def test_gaps_in_variables_that_a_filter_removed_do_not_count():
    values = np.random.default_rng(0).normal(size=(20, 60)) + 5
    values[:, 0], values[3, 0] = 0, np.nan
    assert gs.auto(values, min_mean=1, method="bicor").notes == [
        "Variables left out: 1 mean below min_mean."
    ]


@pytest.mark.parametrize(
    ("shared", "n"), [(3, 4), (3, 250), (3, 900), (19, 20), (70, 128), (9_000, 10_000)]
)
def test_strength_is_the_correlation_with_the_same_tail_on_all_samples(shared, n):
    rng = np.random.default_rng(n)
    sizes = np.concatenate(
        [rng.random(200), rng.random(50) / 50, 1 - 10 ** -rng.uniform(1, 13, 50)]
    )
    expected = [tail.rho_at(tail.log_tail(size, shared), n) for size in sizes.tolist()]
    strengths = same_tail.on_all_samples(sizes, np.full(len(sizes), shared), n)
    assert np.abs(strengths - expected).max() < 2e-12
    ends = same_tail.on_all_samples(np.array([0, 1, 1.0]), np.array([shared, shared, n]), n)
    assert ends[0] == 0 < ends[1] < ends[2] == 1
