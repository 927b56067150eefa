"""Shrinkage partial correlation, against corpcor and against the inverse of the whole matrix."""

import numpy as np
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.engine.kernels.cpu import cones, narrow, wide
from gpuscreen.engine.kernels.cpu.instructions import AVAILABLE
from gpuscreen.runtime import storage
from tests.correlation.test_neighbours import expected_ranks, ranks_of
from tests.support.brute_force import at_edges, edge_set, modular, pairs_where

PARTIAL = {"method": "partial"}


def by_inverse(values):
    """Schäfer and Strimmer (2005), target D, pair by pair."""
    n, p = values.shape
    scaled = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    products, off = scaled[:, :, None] * scaled[:, None, :], ~np.eye(p, dtype=bool)
    r, variances = products.sum(axis=0) / (n - 1), products.var(axis=0) * n**2 / (n - 1) ** 3
    shrinkage = variances[off].sum() / np.square(r[off]).sum()
    inverse = np.linalg.inv((1 - shrinkage) * r + shrinkage * np.eye(p))
    return -inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal())) * off


def shrinkage_of(result):
    return next(step for step in result.run.steps if step.name == "shrinkage").details["intensity"]


@pytest.mark.parametrize(
    ("p", "last", "expected"),
    [
        (10, 9, [0.4943640626735604, 0.1296143793248095, 0.2802369829808442, 0.0367147577720549]),
        (5, 3, [0.5730089145044505, 0.1696983434687511, 0.3360033364732083, 0.0405121888115562]),
    ],
)
def test_it_equals_corpcor(p, last, expected):
    # x <- outer(1:8, 1:p, function(i, j) sin(i * j * 0.7) + cos(i) * (j %% 3))
    # r <- corpcor::pcor.shrink(x); c(attr(r, "lambda"), r[1, 2], r[2, 5], r[3, last + 1])
    i, j = np.arange(1, 9)[:, None], np.arange(1, p + 1)
    result = gs.auto(np.sin(i * j * 0.7) + np.cos(i) * (j % 3), rho=0, **PARTIAL)
    r = result.adjacency().toarray()
    found = [shrinkage_of(result), r[0, 1], r[1, 4], r[2, last]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("shape", [(20, 300), (41, 40), (40, 40), (300, 30), (4, 25)])
@pytest.mark.parametrize("sign", ["both", "negative"])
def test_each_rule_equals_the_direct_inverse(shape, sign):
    values = modular(np.random.default_rng(0), *shape, strength=4)
    r = by_inverse(values)
    size, options = np.triu(np.abs(r) if sign == "both" else -r), PARTIAL | {"sign": sign}
    cut = np.sort(size, axis=None)[-31:-29].mean()
    for result in gs.auto(values, top=30, **options), gs.auto(values, rho=cut, **options):
        assert edge_set(result) == pairs_where(size > cut)
        np.testing.assert_allclose(result.edges["r"], at_edges(r, result), atol=1e-11)
    assert ranks_of(gs.auto(values, neighbours=3, **options)) == expected_ranks(r, 3, sign)


@pytest.mark.skipif(not AVAILABLE, reason="needs the fused kernels")
@pytest.mark.parametrize("kernel", [narrow.NarrowKernel, wide.WideKernel, cones.ConeKernel])
def test_every_kernel_takes_vectors_that_are_shorter_than_one(kernel, monkeypatch):
    values = modular(np.random.default_rng(1), 12, 900, strength=4)
    monkeypatch.setattr("gpuscreen.engine.kernels.cpu.choice.fused_cpu_kernel", kernel)
    size = np.triu(np.abs(by_inverse(values)))
    cut = np.sort(size, axis=None)[-201:-199].mean()
    assert edge_set(gs.auto(values, rho=cut, device="cpu", **PARTIAL)) == pairs_where(size > cut)


def test_a_cross_screen_is_given_the_variables_of_both_sides():
    values = modular(np.random.default_rng(0), 25, 200, strength=4)
    result = gs.cross(values[:, :30], values[:, 30:], neighbours=2, **PARTIAL)
    assert ranks_of(result) == expected_ranks(by_inverse(values)[:30, 30:], 2, within=False)


def test_sparse_input(monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    values = np.maximum(modular(np.random.default_rng(0), 60, 150, strength=4) - 0.5, 0)
    result = gs.auto(sparse.csr_array(values), top=50, **PARTIAL)
    np.testing.assert_allclose(result.edges["r"], at_edges(by_inverse(values), result), atol=1e-11)


def test_the_links_of_a_chain_come_before_its_indirect_pairs():
    values = np.random.default_rng(0).normal(size=(400, 30)).cumsum(axis=1)
    links = {(k, k + 1) for k in range(29)}
    assert edge_set(gs.auto(values, top=29, **PARTIAL)) == links
    assert edge_set(gs.auto(values, top=29)) != links


def test_a_lone_pair_is_found_when_the_shrinkage_is_complete():
    noise = np.random.default_rng(0).normal(size=(400, 75))
    values = np.linalg.qr(np.column_stack([np.ones(400), noise]))[0][:, 1:]
    values[:, 7] += 0.3 * values[:, 3]
    result = gs.auto(values, top=1, **PARTIAL)
    assert (edge_set(result), shrinkage_of(result)) == ({(3, 7)}, pytest.approx(1, abs=1e-5))
    assert "all but complete" in result.notes[0]


def test_complete_shrinkage_keeps_the_order_of_the_plain_correlations():
    values = np.random.default_rng(0).normal(size=(2_000, 60))
    direct, plain = gs.auto(values, top=50, **PARTIAL), gs.auto(values, top=50)
    assert shrinkage_of(direct) == pytest.approx(1, abs=1e-5)
    ends = ["source_index", "target_index"]
    assert direct.edges[ends].equals(plain.edges[ends])


def test_no_error_rate_is_claimed(tmp_path):
    result = gs.auto(modular(np.random.default_rng(0), 20, 100), **PARTIAL)
    fields = result.to_dict()
    assert len(result.edges) == 500
    assert {fields[name] for name in ("false_positive_rate", "expected_false_edges", "rho_c")} == {
        None
    }
    assert set(fields["poisson"].values()) == {None}
    assert result.edges[["p_value", "p_unadjusted"]].isna().all(axis=None)
    assert result.discoveries["p_value"].isna().all()
    assert "no error rate" in result.headline()
    gs.save(result, tmp_path / "saved.zip")
    assert repr(gs.load(tmp_path / "saved.zip")) == repr(result)


def test_refusals():
    values = modular(np.random.default_rng(0), 20, 30)
    for options in {"alpha": 0.05}, {"fdr": 0.1}, {"curve": True}:
        with pytest.raises(gs.InputError, match="top, neighbours or rho"):
            gs.auto(values, **options, **PARTIAL)
    with pytest.raises(gs.InputError, match="auto or a cross screen"):
        gs.persistent([values, values], rho=0.1, **PARTIAL)
    with pytest.raises(gs.InputError, match="auto or a cross screen"):
        gs.modules(values, **PARTIAL)
    values[9, 9] = np.nan
    with pytest.raises(gs.InputError, match="needs complete variables"):
        gs.auto(values, **PARTIAL)
    assert gs.auto(values, missing="drop", **PARTIAL).p == 29
