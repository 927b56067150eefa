"""The ways to cut a screen, and the networks that come of it, against brute force."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.sparse.csgraph import connected_components

import gpuscreen as gs
from gpuscreen.correlation.pairs import strongest
from tests.support.brute_force import (
    at_edges,
    correlations,
    degrees_of,
    edge_set,
    modular,
    pair_p,
    pairs_where,
)

auto, cross = (partial(f, calibration="theory", max_edges=None) for f in (gs.auto, gs.cross))
SIGNS = {"both": 0, "positive": 1, "negative": -1}


@pytest.fixture
def values():
    return modular(np.random.default_rng(0), 30, 500)


def one_sided_p(r, n, sign):
    return np.where(r * sign > 0, pair_p(r, n) / 2, 1) if sign else pair_p(r, n)


@pytest.mark.parametrize("seed", range(12))
def test_fdr_is_benjamini_hochberg_on_all_pairs(seed):
    rng = np.random.default_rng(seed)
    n, p, sign = rng.choice([6, 25, 80]), rng.choice([5, 90, 1_200]), str(rng.choice(list(SIGNS)))
    values, fdr = (
        modular(rng, n, p, strength=rng.choice([0, 1, 6]), modules=2),
        rng.choice([0.01, 0.2]),
    )
    upper = np.triu_indices(p, 1)
    unadjusted, adjusted = np.ones((2, p, p))
    unadjusted[upper] = one_sided_p(correlations(values)[upper], n, SIGNS[sign])
    adjusted[upper] = stats.false_discovery_control(unadjusted[upper])
    rejected = adjusted[upper] <= fdr
    result = auto(values, fdr=fdr, sign=sign)
    assert np.allclose(result.edges["p_value"], at_edges(adjusted, result), rtol=1e-6, atol=0)
    assert np.allclose(result.edges["p_unadjusted"], at_edges(unadjusted, result), 1e-6, atol=0)
    best = np.minimum(adjusted, adjusted.T).min(axis=1)[result.discoveries["index"]]
    assert np.allclose(result.discoveries["p_value"], best, rtol=1e-6, atol=0)
    assert edge_set(result) == set(map(tuple, np.transpose(upper)[rejected].tolist()))
    assert degrees_of(result).sum() == 2 * rejected.sum() == 2 * result.n_edges
    assert (result.edges["r"].abs() >= result.rho).all()

    r = correlations(values[:, :2], values[:, 2:])
    rejected = stats.false_discovery_control(pair_p(r, n), axis=None).reshape(r.shape) <= fdr
    assert edge_set(cross(values[:, :2], values[:, 2:], fdr=fdr)) == pairs_where(rejected)


@pytest.mark.parametrize("calibration", ["theory", "adaptive"])
@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("top", [1, 300, 40_000, 10**9])
def test_top_keeps_the_strongest_pairs(values, top, sign, calibration):
    values = np.exp(values)
    r = correlations(values)
    size = np.maximum(r * SIGNS[sign], 0) if SIGNS[sign] else np.abs(r)
    weakest = np.sort(size[size > 0])[::-1][:top][-1]
    result = gs.auto(values, top=top, sign=sign, calibration=calibration)
    assert edge_set(result) == pairs_where(size >= weakest)
    assert np.array_equal(degrees_of(result), ((size + size.T) >= weakest).sum(axis=1))
    assert result.rho == pytest.approx(weakest if result.n_edges == top else 0)


@pytest.mark.parametrize("cut", [{}, {"rho": 0.3}, {"fdr": 0.05}, {"top": 2_000}])
def test_min_abs_r_only_removes_the_weaker_edges(values, cut):
    whole = auto(values, **cut).edges
    least = whole["r"].abs().iloc[len(whole) // 2]
    result = auto(values, min_abs_r=least, **cut)
    expected = whole[whole["r"].abs() >= least]
    assert result.edges.drop(columns="p_value").equals(expected.drop(columns="p_value"))
    # The weaker edges would lower a few of the p-values of Benjamini-Hochberg.
    excess = result.edges["p_value"] / expected["p_value"]
    assert excess.between(1, 1.05 if "fdr" in cut else 1).all()
    assert result.rho == pytest.approx(least)


def test_one_sign_is_a_one_sided_test(values):
    result = auto(values, sign="negative")
    level = -np.log(0.95) / (500 * 499 / 2)
    assert edge_set(result) == pairs_where(one_sided_p(correlations(values), 30, -1) < level)


@pytest.mark.parametrize("degree", [2, 30])
def test_hubs_keep_only_their_own_edges(values, degree):
    result, upper = auto(values, hub_degree=degree), correlations(values)
    size = np.abs(upper + upper.T)
    passed = size > gs.theory.threshold(n=30, p=500, hub_degree=degree)
    hubs = passed.sum(axis=1) >= degree
    assert np.array_equal(degrees_of(result), passed.sum(axis=1) * hubs)
    assert edge_set(result) == pairs_where(np.triu(passed & (hubs | hubs[:, None])))
    assert result.n_edges == len(result.edges)
    tails = stats.binom.sf(
        degree - 1, 499, pair_p(np.sort(size)[result.discoveries["index"], -degree], 30)
    )
    assert np.allclose(result.discoveries["p_value"], -np.expm1(-500 * tails), rtol=1e-7, atol=0)
    assert result.to_networkx().number_of_edges() == result.n_edges


@pytest.mark.parametrize("cut", [{}, {"fdr": 0.05}, {"calibration": "permutation"}])
@pytest.mark.parametrize("degree", [2, 10])
def test_by_default_a_hub_has_that_many_significant_edges(values, degree, cut):
    whole, result = gs.auto(values, **cut), gs.auto(values, hub_degree=degree, **cut)
    hubs = degrees_of(whole) >= degree
    assert 0 < hubs.sum() < len(whole.discoveries)
    assert np.array_equal(degrees_of(result), degrees_of(whole) * hubs)
    assert edge_set(result) == {(i, j) for i, j in edge_set(whole) if hubs[i] or hubs[j]}
    assert result.n_edges == len(result.edges)
    assert result.run.options["permutations"] == whole.run.options["permutations"]
    assert max(result.discoveries["p_value"].max(), result.edges["p_value"].max()) <= 0.05 + 1e-12
    assert "really correlated" not in result.summary()
    assert "no two variables are really correlated" in auto(values, hub_degree=degree).summary()


def test_p_values_under_fdr_hardly_depend_on_the_edges_kept(values, tmp_path, monkeypatch):
    whole, ends = gs.auto(values, fdr=0.05), ["source_index", "target_index"]
    assert whole.edges["p_value"].max() <= 0.05
    few = gs.auto(values, fdr=0.05, max_edges=10)
    assert few.edges.equals(whole.edges[:10])
    assert few.discoveries.equals(whole.discoveries)

    monkeypatch.setattr("gpuscreen.correlation.edges.FEWEST_RANKED", 100)
    assert gs.auto(values, fdr=0.05, max_edges=0).discoveries["p_value"].max() <= 0.05
    gs.auto(values, fdr=0.05, max_edges=0, edges_to=tmp_path / "edges.parquet")
    both = pd.read_parquet(tmp_path / "edges.parquet").merge(whole.edges, on=ends)
    assert len(both) == whole.n_edges > 500
    assert (both["p_value_x"] / both["p_value_y"]).between(1 - 1e-9, 1.002).all()


def test_components_cover_edges_that_the_result_does_not_keep(values):
    found = gs.auto(values, rho=0.6, components=True, max_edges=0).discoveries
    labels = connected_components(np.abs(correlations(values)) > 0.6, directed=False)[1][
        found["index"]
    ]
    assert np.array_equal(pd.factorize(found["component"])[0], pd.factorize(labels)[0])
    assert found["component"].value_counts().sort_index().is_monotonic_decreasing
    assert found["component"].nunique() > 5


def test_adjacency_and_graph(values):
    frame = pd.DataFrame(values).add_prefix("G")
    result, upper = auto(frame), correlations(values)
    assert np.allclose(
        result.adjacency().toarray(), (upper + upper.T) * (np.abs(upper + upper.T) > result.rho)
    )
    graph, best = result.to_networkx(), result.edges.iloc[0]
    assert dict(graph.degree) == dict(result.discoveries[["variable", "degree"]].to_numpy())
    assert graph.edges[best["source"], best["target"]]["r"] == best["r"]

    across = cross(values[:, :50], values[:, 50:], rho=0.7, components=True)
    assert across.adjacency().shape == (50, 450)
    assert across.to_networkx().number_of_nodes() == len(across.discoveries)
    with pytest.raises(gs.InputError, match="max_edges=None"):
        gs.auto(values, max_edges=3).adjacency()


def test_the_curve_counts_discoveries_beside_the_prediction():
    values = np.random.default_rng(1).normal(size=(20, 2_000))
    curve, upper = gs.auto(values, curve=True).curve, np.abs(correlations(values))
    strongest = (upper + upper.T).max(axis=1)
    assert curve["observed"].tolist() == [(strongest > rho).sum() for rho in curve["rho"]]
    assert curve["predicted"].iloc[0] > 1_900
    assert (abs(curve["observed"] - curve["predicted"]) < 6 * np.sqrt(curve["predicted"] + 1)).all()


@pytest.mark.parametrize("cut", [{"rho": 0.3}, {"fdr": 0.05}, {"hub_degree": 3}, {"rho": 0.9999}])
def test_edges_to_streams_every_edge(values, tmp_path, cut):
    frame, file = pd.DataFrame(values).add_prefix("G"), tmp_path / "edges.parquet"
    result = gs.auto(frame, edges_to=file, max_edges=None, **cut)
    ends = ["source_index", "target_index"]
    assert pd.read_parquet(file).sort_values(ends).to_dict("list") == result.edges.sort_values(
        ends
    ).to_dict("list")


def test_a_cancelled_screen_leaves_an_earlier_file_as_it_was(values, tmp_path):
    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    file = tmp_path / "edges.parquet"
    file.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        auto(values, edges_to=file, progress=cancel)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("unlucky", [False, True])
def test_a_sampled_floor_leaves_the_strongest_edges_as_they_are(monkeypatch, unlucky):
    random, floors, sampled = np.random.default_rng(0), [], strongest.floor_of_edges
    values = random.standard_normal((40, 500)) + random.standard_normal((40, 1))
    everything = gs.auto(values, rho=0.3, max_edges=None).edges

    def likely_floor(*arguments):
        floors.append(0.8 if unlucky else sampled(*arguments))
        return floors[-1]

    monkeypatch.setattr(strongest, "floor_of_edges", likely_floor)
    assert gs.auto(values, rho=0.3, max_edges=5_000).edges.equals(everything[:5_000])
    assert (5_000 < (everything["r"].abs() > floors[0]).sum() < 15_000) != unlucky


def test_the_strongest_pairs_are_found_though_the_sample_misleads(monkeypatch):
    values = np.random.default_rng(0).standard_normal((40, 300))
    sizes = np.sort(np.abs(np.triu(np.corrcoef(values.T), 1)), None)[::-1]
    monkeypatch.setattr(strongest, "likely_floor", lambda *_: sizes[10])
    assert gs.auto(values, top=200).edges["r"].abs().to_numpy() == pytest.approx(sizes[:200])
