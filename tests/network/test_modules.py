"""Modules against planted truth, and their numbers against NumPy."""

import doctest
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.network import enrichment, finding, modules, preservation
from gpuscreen.runtime import storage
from tests.support.modules import assert_recovered, named, planted_modules


@pytest.fixture(scope="module")
def planted():
    values, truth, _ = planted_modules()
    symbols = [f"SYM{k}" if k % 7 else "" for k in range(len(truth))]
    return values, truth, gs.modules(named(values, symbols=symbols))


def test_planted_modules_are_found_largest_first(planted):
    values, truth, result = planted
    assert_recovered(result, truth, 0.98)
    assert result.genes["module"][[0, 100, 160]].tolist() == [1, 2, 3]
    assert result.modules["size"].tolist() == np.bincount(result.genes["module"])[1:].tolist()
    assert finding.module_labels(values).tolist() == result.genes["module"].tolist()
    assert f"3 modules hold {result.modules['size'].sum()} of the 600" in result.headline()
    json.dumps(result.to_dict(), allow_nan=False)


def test_eigengenes_are_first_components(planted):
    values, _, result = planted
    scores = (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)
    eigengenes, genes = result.eigengenes.drop(columns="sample").to_numpy(), result.genes
    r = scores.T @ eigengenes / (len(values) - 1)
    for row in result.modules.itertuples():
        members = genes[genes["module"] == row.module]
        components, sizes, _ = np.linalg.svd(scores[:, members["index"]], full_matrices=False)
        first = components[:, 0] * np.sign(components[:, 0] @ scores[:, members["index"]].sum(1))
        np.testing.assert_allclose(eigengenes[:, row.module - 1], first * 59**0.5, atol=1e-7)
        assert row.variance_explained == pytest.approx(sizes[0] ** 2 / (sizes**2).sum())
        hubs = members.nlargest(5, "membership")
        assert row.hubs == ", ".join(hubs["symbol"].replace("", None).fillna(hubs["variable"]))
    np.testing.assert_allclose(genes["membership"], r[genes["index"], genes["nearest_module"] - 1])
    assert (genes["nearest_module"] == r.argmax(axis=1) + 1).all()
    shown = result.expression
    assert shown.groupby("module").size().tolist() == [20] * 3
    np.testing.assert_allclose(shown.filter(like="sample_"), scores.T[shown["index"]], atol=6e-4)


def test_edges_are_neighbours(planted):
    values, _, result = planted
    r = np.corrcoef(values, rowvar=False) - np.eye(600)
    i, j, edges = result.edges["source_index"], result.edges["target_index"], result.edges
    least = np.sort(r, axis=1)[:, -finding.NEIGHBOURS]
    np.testing.assert_allclose(edges["r"], r[i, j])
    assert (r[i, j] >= np.minimum(least[i], least[j]) - 1e-12).all()
    assert np.bincount(np.r_[i, j])[:180].min() >= finding.NEIGHBOURS


def test_the_network_holds_each_modules_hubs(planted, monkeypatch):
    result = planted[2]
    graph = result.to_networkx(genes_per_module=5)
    best = result.genes.query("module > 0").sort_values("membership").groupby("module").tail(5)
    assert dict(graph.nodes(data="module")) == dict(best[["variable", "module"]].to_numpy())
    assert graph.number_of_edges() > 15
    monkeypatch.setattr("gpuscreen.network.result.NODES_IN_NETWORK", 110)
    sizes = result.to_network_tables()[0].groupby("module").size().tolist()
    assert sizes[0] == sizes[1] > sizes[2] == result.modules["size"][2]
    assert 108 <= sum(sizes) <= 110


def test_the_order_of_genes_and_the_threads_change_nothing():
    values = planted_modules(n=25, loadings=(0.4, 0.9))[0]
    order = np.random.default_rng(0).permutation(600)
    labels = finding.module_labels(values, threads=1)
    assert labels.max() > 0
    assert (finding.module_labels(values[:, order], threads=3) == labels[order]).all()


def test_genes_that_fall_join_only_an_unsigned_module():
    values, truth, _ = planted_modules(sizes=(100,))
    values[:, 60:100] *= -1
    unsigned = gs.modules(values, signed=False)
    assert_recovered(unsigned, truth)
    assert np.sign(unsigned.genes["membership"][:100]).tolist() == [1] * 60 + [-1] * 40
    truth[60:100] = 2
    assert_recovered(gs.modules(values), truth)


def test_resolution_joins_or_parts_related_modules():
    values, truth, _ = planted_modules(n=200, sizes=(60, 60))
    values[:, :120] += 1.2 * np.random.default_rng(1).normal(size=(200, 1))
    assert_recovered(gs.modules(values), truth)
    assert_recovered(gs.modules(values, resolution=0.4), np.minimum(truth, 1))


@pytest.mark.parametrize(
    "shape",
    [
        {"n": 100, "p": 2_000, "sizes": (300,), "loadings": (0.38, 0.45)},
        {"n": 12, "p": 1_500, "sizes": (200, 200), "loadings": (0.9, 0.97)},
        {"n": 80, "p": 3_000, "sizes": (25,) * 100},
        {"n": 50, "p": 40, "sizes": (15, 10)},
    ],
    ids=["weak", "few samples", "many", "few genes"],
)
def test_modules_are_neither_split_nor_joined(shape):
    values, truth, _ = planted_modules(**shape)
    assert_recovered(gs.modules(values), truth, 0.8)


@pytest.mark.parametrize("n", [8, 20, 70])
@pytest.mark.parametrize("family", ["normal", "lognormal"])
def test_noise_gives_no_module(family, n):
    values = getattr(np.random.default_rng(n), family)(0, 1.5, size=(n, 1_500))
    sheet = pd.DataFrame({"age": np.arange(n) / 3})
    result = gs.modules(named(values, sheet), gene_sets={"set": ["G1", "G2", "G3"]})
    assert not result.genes["module"].any()
    assert [len(result.tables[name]) for name in ("modules", "traits", "enrichment")] == [0] * 3
    assert result.headline().startswith("No module")
    assert not len(result.to_networkx())
    assert "most_variable" in result.summary()


def test_a_few_genes_among_many_are_not_swamped_by_chance_members():
    values, _, _ = planted_modules(n=25, p=8_000, sizes=(40,), loadings=(0.85, 0.95))
    module = finding.module_labels(values)
    assert module[:40].mean() > 0.9
    assert module[40:].sum() <= 6


def test_missing_values():
    values, truth, _ = planted_modules(n=80)
    rng = np.random.default_rng(1)
    values[rng.random(values.shape) < 0.1] = np.nan
    values[:50, 300:] = np.nan  # Unrelated genes that lack the same samples.
    result = gs.modules(values)
    assert_recovered(result, truth)
    frame, genes = pd.DataFrame(values), result.genes
    for row in genes.iloc[[0, 100, 200, 400]].itertuples():
        eigengene = result.eigengenes[f"module_{row.nearest_module}"]
        assert row.membership == pytest.approx(frame[row.index].corr(eigengene))
    shown = frame[result.expression["index"]]
    expected = ((shown - shown.mean()) / shown.std()).T
    np.testing.assert_allclose(result.expression.filter(like="sample_"), expected, atol=6e-4)


@pytest.mark.parametrize("covariate", ["batch", "depth"])
def test_a_batch_is_a_module_until_it_is_regressed_out(covariate):
    values, truth, _ = planted_modules()
    sheet = pd.DataFrame({"batch": list("ab") * 30, "depth": np.linspace(0, 1.1, 60) ** 2})
    effect = sheet["depth"] * 2 if covariate == "depth" else sheet["batch"] == "a"
    values[:, 400:] += 3 * effect.to_numpy()[:, None]
    matrix = named(values, sheet)
    assert gs.modules(matrix).modules["trait"].tolist() == [covariate, "", "", ""]
    adjusted = gs.modules(matrix, covariates=covariate)
    assert_recovered(adjusted, truth)
    assert covariate not in set(adjusted.traits["trait"])


@pytest.mark.parametrize(
    "options", [{"method": "spearman"}, {"method": "bicor"}, {"sample_weights": "auto"}], ids=str
)
def test_other_preparations(planted, options):
    assert_recovered(gs.modules(planted[0], **options), planted[1])


def test_sparse_counts_of_unequal_depth(monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    latent, truth, _ = planted_modules(n=400, p=1_200, sizes=(40, 30))
    rng = np.random.default_rng(1)
    counts = rng.poisson(0.4 * np.exp(0.8 * latent + rng.normal(0, 0.6, (400, 1))))
    assert_recovered(gs.modules(sparse.csr_array(counts)), truth)


def test_sparse_values_give_the_same(monkeypatch):
    values = planted_modules(p=300)[0].clip(0)
    expected = gs.modules(values, device="cpu").genes
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    pd.testing.assert_frame_equal(
        gs.modules(sparse.csr_array(values), device="cpu").genes, expected
    )


def test_a_refusal_advises_only_what_modules_take():
    rng = np.random.default_rng(0)
    with pytest.raises(gs.InputError, match=r"covariates that are groups, or more samples\.$"):
        gs.modules(rng.poisson(0.3, (20, 900)) * 0.7, covariates=rng.normal(size=20))


def test_a_linear_scale_is_pointed_out(planted):
    linear = np.exp(planted[0] + np.random.default_rng(0).normal(3, 2, 600))
    assert "linear scale" in " ".join(gs.modules(linear).notes)
    assert "linear scale" not in " ".join(gs.modules(linear, transform="log2").notes)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (7, {}, "at least 8 samples, and the matrix has 7"),
        (9, {"remove_pcs": 2}, "less 2 for what was regressed out"),
        (20, {"resolution": 0}, "resolution must be a number at least 0.1"),
        (20, {"alpha": 0.05}, "no option 'alpha'"),
        (20, {"method": "partial"}, "partial"),
    ],
)
def test_bad_input(n, options, message):
    with pytest.raises(gs.InputError, match=message):
        gs.modules(planted_modules(n=n)[0], **options)


@pytest.mark.parametrize("source", [modules, enrichment, preservation])
def test_docstring_examples(source):
    outcome = doctest.testmod(source)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_real_structure(shared):
    data = shared / "data"
    matrix = gs.read(
        data / "matrices/all_leukaemia.tsv.gz",
        sample_sheet=data / "matrices/all_leukaemia.samples.tsv",
        annotation=data / "annotation/HG_U95.chip.gz",
    )
    result = gs.modules(matrix, gene_sets=data / "annotation/h.all.v7.0.symbols.gmt")
    assert result.enrichment.query("p_value <= 0.05")["gene_set"].nunique() >= 30
    assert result.traits.query("trait == 'lineage'")["r"].abs().max() > 0.945
    values = matrix.values[:30, :6_000].copy()
    values[:, ::2] = np.random.default_rng(0).permuted(values[:, ::2], axis=0)
    placed = finding.module_labels(values) > 0
    assert placed[::2].mean() <= 0.02 < 0.5 < placed[1::2].mean()
