"""Each variable's strongest partners, against brute force."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import gpuscreen as gs
from gpuscreen.correlation.pairs import neighbours
from gpuscreen.runtime import storage
from tests.support.brute_force import edge_set, modular, pair_p, units

THEORY = {"calibration": "theory"}


@pytest.fixture(autouse=True)
def many_classes(monkeypatch):
    monkeypatch.setattr(neighbours, "WORK_PER_TILE", 1e5)


def ranks_in_rows(r, k, sign="both"):
    """From 1, with 0 beyond k; among equals, the first column wins."""
    size = {"both": np.abs(r), "positive": r, "negative": -r}[sign].round(11)
    ranks = np.argsort(np.argsort(-size, axis=1, kind="stable"), axis=1) + 1
    return ranks * ((ranks <= k) & (size > 0))


def expected_ranks(r, k, sign="both", within=True):
    r = r - np.diag(r.diagonal()) if within else r
    of_rows, of_columns = ranks_in_rows(r, k, sign), ranks_in_rows(r.T, k, sign).T
    listed = of_rows + of_columns
    pairs = np.argwhere(np.triu(listed) if within else listed).tolist()
    return {(i, j): (of_rows[i, j], of_columns[i, j]) for i, j in pairs}


def ranks_of(result):
    table = result.edges[["source_index", "target_index", "source_rank", "target_rank"]].fillna(0)
    ranks = {(i, j): (a, b) for i, j, a, b in table.to_numpy(int).tolist()}
    assert len(ranks) == len(table) == result.n_edges
    return ranks


def correlations(a, b=None):
    return units(a) @ units(a if b is None else b).T


@pytest.mark.parametrize("seed", range(24))
def test_neighbours_and_their_ranks_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    n, p, k = (int(rng.choice(x)) for x in ([5, 17, 70], [2, 9, 150, 700], [1, 3, 20, 200]))
    sign, kernel = rng.choice(["both", "positive", "negative"]), rng.choice(["auto", "blas"])
    values = modular(rng, n, p)
    options = THEORY | {"neighbours": k, "sign": str(sign), "kernel": str(kernel), "seed": seed}
    assert ranks_of(gs.auto(values, **options)) == expected_ranks(correlations(values), k, sign)
    other = modular(rng, n, int(rng.choice([1, 12, 400])))
    expected = expected_ranks(correlations(values, other), k, sign, within=False)
    assert ranks_of(gs.cross(values, other, **options)) == expected


@pytest.mark.parametrize("calibration", ["theory", "adaptive"])
def test_among_equal_partners_the_first_in_the_input_wins(calibration):
    rng = np.random.default_rng(0)
    values = np.exp(modular(rng, 30, 40))[:, rng.integers(40, size=600)] * rng.choice([-1, 1], 600)
    result = gs.auto(values, neighbours=20, calibration=calibration)
    assert ranks_of(result) == expected_ranks(correlations(values), 20)


def test_ranks_of_few_samples_tie_often():
    values = np.random.default_rng(0).normal(size=(7, 500))
    result = gs.auto(values, neighbours=5, method="spearman", **THEORY)
    assert ranks_of(result) == expected_ranks(stats.spearmanr(values).statistic, 5)


def test_variables_whose_floors_were_too_high_are_scanned_again(monkeypatch):
    monkeypatch.setattr(neighbours, "MISSES", 1.1)
    values = modular(np.random.default_rng(0), 20, 900)
    result = gs.auto(values, neighbours=40, **THEORY)
    assert ranks_of(result) == expected_ranks(correlations(values), 40)


def test_covariates_are_regressed_out_first():
    rng = np.random.default_rng(0)
    age = rng.normal(size=40)
    values = modular(rng, 40, 300) + np.outer(age, rng.normal(size=300))
    design = np.column_stack([np.ones(40), age])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    result = gs.auto(values, neighbours=4, covariates=age)
    assert ranks_of(result) == expected_ranks(correlations(residuals), 4)


def test_with_missing_values_the_most_significant_partners_are_the_strongest():
    rng = np.random.default_rng(0)
    values = modular(rng, 40, 250)
    values[rng.random(values.shape) < rng.uniform(0, 0.3, 250)] = np.nan
    r, present = pd.DataFrame(values).corr().to_numpy(), ~np.isnan(values) * 1
    surprise = -np.log(pair_p(r - np.eye(250), present.T @ present))
    result = gs.auto(values, neighbours=6, **THEORY)
    assert ranks_of(result) == expected_ranks(surprise, 6)
    ends = result.edges["source_index"], result.edges["target_index"]
    np.testing.assert_allclose(result.edges["r"], r[ends], atol=1e-11)


@pytest.mark.parametrize("density", [0.02, 0.3])
def test_sparse_input(density, monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    values = sparse.random_array((400, 300), density=density, rng=0, format="csr")
    result = gs.auto(values, neighbours=5, sign="positive", **THEORY)
    assert ranks_of(result) == expected_ranks(correlations(values.toarray()), 5, "positive")


def test_named_variables_get_their_partners_and_the_rest_do_not():
    values = modular(np.random.default_rng(0), 30, 200)
    result = gs.cross(values, variables=[0, 1], neighbours=5)
    expected = np.argwhere(ranks_in_rows(correlations(values[:, :2], values[:, 2:]), 5))
    assert edge_set(result) == {(i, j + 2) for i, j in expected.tolist()}
    assert result.edges["target_rank"].isna().all()


@pytest.mark.parametrize("cut", [{"alpha": 0.05}, {"rho": 0.6}, {"alpha": 0.2, "min_abs_r": 0.8}])
def test_a_cut_keeps_the_neighbours_that_pass_it(cut):
    values = np.exp(modular(np.random.default_rng(0), 50, 500, strength=3) / 6)
    every, passing = ranks_of(gs.auto(values, neighbours=5)), edge_set(gs.auto(values, **cut))
    found = ranks_of(gs.auto(values, neighbours=5, **cut))
    assert found == {pair: ranks for pair, ranks in every.items() if pair in passing}
    assert 0 < len(found) < min(len(every), len(passing))


def test_fdr_is_benjamini_hochberg_with_only_neighbours_rejected():
    values = modular(np.random.default_rng(0), 40, 300)
    r, pairs = correlations(values), list(zip(*np.triu_indices(300, 1), strict=True))
    listed = expected_ranks(r, 5)
    p = np.where([pair in listed for pair in pairs], pair_p(r[np.triu_indices(300, 1)], 40), 1)
    adjusted = dict(zip(pairs, stats.false_discovery_control(p), strict=True))
    result = gs.auto(values, neighbours=5, fdr=0.1, **THEORY)
    assert edge_set(result) == {pair for pair, q in adjusted.items() if q <= 0.1}
    ends = zip(result.edges["source_index"], result.edges["target_index"], strict=True)
    np.testing.assert_allclose(result.edges["p_value"], [adjusted[end] for end in ends], rtol=1e-6)


def test_fdr_holds_among_neighbours_beside_a_large_module():
    rng, shares = np.random.default_rng(0), []
    for _ in range(10):
        values = rng.normal(size=(40, 800))
        values[:, :400] += 2 * rng.normal(size=(40, 1))
        edges = gs.auto(values, neighbours=5, fdr=0.05).edges
        assert len(edges) > 1_500
        shares.append((edges["target_index"] >= 400).mean())
    assert np.mean(shares) < 0.055


def test_no_neighbour_is_cut_off_unless_max_edges_is_given():
    values = np.random.default_rng(0).normal(size=(20, 50))
    assert gs.auto(values, neighbours=3).run.options["max_edges"] is None
    assert len(gs.auto(values, neighbours=3, max_edges=7).edges) == 7


def test_neighbours_are_saved_streamed_and_put_in_varp(tmp_path):
    values = modular(np.random.default_rng(0), 30, 100)
    data = anndata.AnnData(values)
    result = gs.auto(data, neighbours=3, edges_to=tmp_path / "edges.parquet")
    gs.io.add_to_anndata(result, data)
    r, listed = correlations(values), np.zeros((100, 100), bool)
    listed[tuple(np.transpose(list(expected_ranks(r, 3))))] = True
    np.testing.assert_allclose(data.varp["gpuscreen"].toarray(), r * (listed | listed.T))
    gs.save(result, tmp_path / "saved.zip")
    pd.testing.assert_frame_equal(gs.load(tmp_path / "saved.zip").edges, result.edges)
    streamed = pd.read_parquet(tmp_path / "edges.parquet")
    assert streamed["source_rank"].sum() == result.edges["source_rank"].sum()
    assert {row["source_rank"] for row in result.to_dict()["edges"]} == {1, 2, 3, None}
    assert type(result.to_dict()["edges"][0]["source_rank"]) is int


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbours": 1_001}, "at most 1,000"),
        ({"neighbours": 0}, "at least 1"),
        ({"neighbours": 3, "top": 3}, "only one of them"),
        ({"neighbours": 3, "hub_degree": 2}, "neighbours selects pairs"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.auto(np.eye(5), **options)
