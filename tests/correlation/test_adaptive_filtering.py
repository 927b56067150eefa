"""Adaptive filtering against its definition, worked by brute force."""

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen.correlation.thresholds import adaptive_filtering
from tests.support.brute_force import correlations, edge_set, modular, pair_p, pairs_where


def treatments(rng, sizes, p, strength=2):
    """A third of the variables have their partners in all treatments but the last."""
    data = np.split(modular(rng, sum(sizes), p, strength=strength), np.cumsum(sizes)[:-1])
    data[-1][:, ::3] = rng.permuted(data[-1][:, ::3], axis=0)
    return data


def filtered(p_values, fdr):
    """Wang et al.'s rule for treatments x units: which are reported, and the largest level."""
    *_, elsewhere, everywhere = np.sort(p_values, axis=0)
    grid = np.geomspace(1e-9, fdr, 40_000)
    passing, reported = (np.searchsorted(np.sort(own), grid) for own in (elsewhere, everywhere))
    level = grid[grid * passing <= fdr * np.maximum(reported, 1)].max()
    return everywhere <= level, level


@pytest.mark.parametrize("held", [0, 1_000])
@pytest.mark.parametrize("seed", range(8))
def test_under_fdr_the_findings_are_those_of_the_definition(seed, held, monkeypatch):
    monkeypatch.setattr(adaptive_filtering, "EDGES_HELD", held)
    rng, p = np.random.default_rng(seed), 150
    sizes = rng.integers(15, 50, rng.integers(2, 5)).tolist()
    data = treatments(rng, sizes, p, strength=rng.choice([1, 3]))
    result = gs.persistent(data, fdr=0.1, calibration="theory")

    each = [pair_p(correlations(own), len(own)) for own in data]
    pairs = np.minimum(each, np.transpose(each, (0, 2, 1)))
    genes = -np.expm1((p - 1) * np.log1p(-pairs.min(axis=2)))
    reported, level = filtered(genes, 0.1)
    assert set(result.discoveries["index"]) == set(np.flatnonzero(reported))
    alone = stats.false_discovery_control(genes.max(axis=0)) <= 0.1
    assert result.discoveries["significant_in_each"].sum() == alone.sum()

    passed = np.triu(pairs < -np.expm1(np.log1p(-level) / (p - 1)), 1)
    candidates, everywhere = np.sort(passed.sum(axis=(1, 2)))[:2].sum(), passed.all(axis=0)
    weakest = pairs.max(axis=0)[everywhere]
    adjusted = stats.false_discovery_control(np.append(weakest, np.ones(candidates - len(weakest))))
    everywhere[everywhere] = adjusted[: len(weakest)] <= 0.1
    assert edge_set(result) == pairs_where(everywhere)
    assert result.n_edges == len(result.edges)
    assert (result.discoveries["p_value"] <= 0.1).all()
    assert (result.edges["p_value"] <= 0.1).all()


def test_the_familywise_cut_pays_for_the_variables_that_pass_elsewhere():
    data, p = treatments(np.random.default_rng(0), [300, 200, 250], 400, strength=0.4), 400
    result = gs.persistent(data, subsets=True)
    table = result.thresholds
    rho = table.loc[table.query("treatment == '2'")["pairs"].idxmax(), "rho"]
    passing = (result.subsets.filter(like="in_").sum(axis=1) >= 2).sum()
    assert 20 < passing < 300
    assert pair_p(rho, 200) * (p - 1) * passing == pytest.approx(0.048, rel=0.12)
    assert 0.045 < result.false_positive_rate <= 0.05
    assert (result.run.options["permutations"], result.lowered_threshold) == (None, False)
    assert "adaptive filtering (Wang," in gs.plots.methods(result).methods


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ([40, 25], {}),
        ([40, 25, 30], {"fdr": 0.01}),
        ([10, 10], {"alpha": 0.2, "permutations": 49}),
        ([40, 25], {"calibration": "permutation", "permutations": 39}),
        ([40, 25], {"calibration": "theory"}),
    ],
)
def test_significant_in_each_is_what_require_each_reports(sizes, options):
    rng = np.random.default_rng(1)
    data = [np.exp(own / 8) for own in treatments(rng, sizes, 400, 3 if sizes[0] > 10 else 15)]
    jointly, each = (gs.persistent(data, require=how, **options) for how in ("jointly", "each"))
    found = jointly.discoveries
    assert set(found["index"][found["significant_in_each"]]) == set(each.discoveries["index"])
    assert each.discoveries["significant_in_each"].all()
    assert len(found) >= len(each.discoveries) > 0
    rate = options.get("alpha", options.get("fdr", 0.05))
    assert max(found["p_value"].max(), jointly.edges["p_value"].max()) <= rate + 1e-12


@pytest.mark.parametrize("cut", [{"alpha": 0.1}, {"fdr": 0.1}])
def test_a_pair_must_persist_even_where_both_of_its_ends_do(cut):
    rng, errors = np.random.default_rng(0), 0
    for _ in range(40):
        module, twins = rng.normal(size=(2, 30, 200))
        module += 5 * rng.normal(size=(30, 1))
        twins[:, 100:] = twins[:, :100] + 0.2 * twins[:, 100:]
        result = gs.persistent([module, twins], **cut)
        false = result.edges["target"] != result.edges["source"] + 100
        assert (~false).sum() >= 60
        errors += false.mean() if "fdr" in cut else false.any()
    assert errors / 40 <= 0.2


def test_few_samples_hold_their_level_by_permutation():
    rng, errors, found = np.random.default_rng(0), 0, 0
    for seed in range(30):
        a, b = rng.normal(size=(2, 7, 60))
        a[:, 30:] = a[:, :30] + 0.01 * a[:, 30:]
        b[:, 30:35] = b[:, :5] + 0.01 * b[:, 30:35]
        result = gs.persistent([a, b], alpha=0.2, permutations=49, seed=seed)
        real = result.discoveries["index"] % 30 < 5
        errors, found = errors + (~real).any(), found + real.sum()
    assert result.run.options["permutations"] == 49
    assert errors <= 10
    assert found > 250


def test_theory_keeps_the_paper_s_threshold_and_states_what_it_assumes():
    data = treatments(np.random.default_rng(0), [30, 30], 300)
    paper, default = gs.persistent(data, calibration="theory"), gs.persistent(data)
    assert paper.rho == pytest.approx(gs.theory.threshold(n=30, p=300, kind="persistent"))
    for text in (paper.summary(), paper.headline(), gs.plots.methods(paper).methods):
        assert "no two variables are really correlated" in text
    assert "really correlated" not in default.summary() + default.headline()
