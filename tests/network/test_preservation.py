"""Preservation against NumPy, and its error rate."""

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from tests.support.modules import named, planted_modules


@pytest.fixture(scope="module")
def found_and_new():
    """The second module is lost in the new samples, whose genes have other ids and order."""
    values = planted_modules(n=120)[0]
    values[60:, 90:150] = np.random.default_rng(1).normal(size=(60, 60))
    symbols = [f"SYM{k}" for k in range(600)]
    found = gs.modules(named(values[:60], symbols=symbols))
    return found, gs.Matrix(values[60:, ::-1], [name.lower() for name in symbols[::-1]])


def test_a_lost_module_is_told_from_those_that_hold(found_and_new):
    found, new = found_and_new
    result = gs.preservation(found, new)
    assert result.modules["evidence"].tolist() == ["strong", "none", "strong"]
    assert "2 of 3 modules are preserved" in result.headline()
    r = np.corrcoef(new.values[:, ::-1], rowvar=False)
    for row in result.modules.itertuples():
        genes = found.genes.query("module == @row.module")
        within = r[np.ix_(genes["index"], genes["index"])]
        variances, loadings = np.linalg.eigh(within)
        assert row.mean_r == pytest.approx(within[np.triu_indices(row.size, 1)].mean(), abs=1e-5)
        assert row.random_mean_r == pytest.approx(r[np.triu_indices(600, 1)].mean(), abs=0.002)
        assert row.variance_explained == pytest.approx(variances[-1] / row.size)
        agreement = np.corrcoef(genes["membership"], loadings[:, -1])[0, 1]
        assert abs(row.membership_r) == pytest.approx(abs(agreement))


def test_a_table_from_wgcna_with_colours(found_and_new):
    found, new = found_and_new
    colours = np.array(["grey", "turquoise", "blue", "brown"])[found.genes["module"]]
    table = found.genes[["symbol"]].set_axis(["variable"], axis=1).assign(module=colours)
    scored = gs.preservation(table, new).modules
    assert scored["module"].tolist() == ["turquoise", "blue", "brown"]
    np.testing.assert_allclose(
        scored["z"], gs.preservation(found, new).modules["z"], rtol=0.2, atol=0.3
    )


def test_unsigned_modules_keep_their_signs():
    values = planted_modules(n=120, sizes=(80,))[0]
    values[:, :40] *= -1
    found = gs.modules(values[:60], signed=False)
    (row,) = gs.preservation(found, values[60:]).modules.itertuples()
    assert (row.evidence, row.mean_r > 0.5, row.membership_r > 0.4) == ("strong", True, True)


def test_random_modules_are_not_preserved_where_all_genes_correlate():
    values = planted_modules(p=2_000, sizes=(800, 500, 300))[0]
    groups = np.random.default_rng(0).permutation(2_000).reshape(200, 10)
    scored = gs.preservation(dict(enumerate(groups, 1)), values, permutations=199).modules
    assert 0.01 <= (scored["p_unadjusted"] <= 0.05).mean() <= 0.1
    assert set(scored["evidence"]) == {"none"}


def test_the_probes_of_one_gene_are_no_evidence():
    rng = np.random.default_rng(0)
    genes = rng.normal(size=(60, 1_000))
    probes = genes.repeat(2, axis=1) + 0.5 * rng.normal(size=(60, 2_000))
    matrix = named(probes, symbols=[f"SYM{k // 2}" for k in range(2_000)])
    lists = {k + 1: [f"SYM{10 * k + j}" for j in range(10)] for k in range(100)}
    result = gs.preservation(lists, matrix, permutations=199)
    assert (result.p, set(result.modules["matched"])) == (1_000, {10})
    assert (result.modules["p_unadjusted"] <= 0.05).mean() <= 0.12
    means = stats.zscore(probes[:, :20]).reshape(60, 10, 2).mean(axis=2)
    expected = np.corrcoef(means, rowvar=False)[np.triu_indices(10, 1)].mean()
    assert result.modules["mean_r"][0] == pytest.approx(expected, abs=1e-5)


def test_many_small_modules_can_each_be_significant():
    values = planted_modules(p=2_000, sizes=(20,))[0]
    scored = gs.preservation(dict(enumerate(np.arange(2_000).reshape(100, 20), 1)), values).modules
    assert scored["evidence"].tolist() == ["strong"] + ["none"] * 99


def test_the_same_samples_and_unmatched_modules_are_pointed_out(found_and_new):
    found = found_and_new[0]
    same = named(planted_modules(n=120)[0][:60, :150])
    notes = " ".join(gs.preservation(found, same).notes)
    assert "no test of replication" in notes
    assert "were not scored: 3" in notes


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        (
            {"m": ["TP53", "MYC", "EGFR"]},
            "like 'TP53', 'MYC', 'EGFR', and the matrix like 'sym599'",
        ),
        ({0: ["SYM1"]}, "no modules to score"),
        ([1, 2, 3], "modules must be"),
    ],
)
def test_bad_input(found_and_new, modules, message):
    with pytest.raises(gs.InputError, match=message):
        gs.preservation(modules, found_and_new[1])
