"""Scores from a matrix: covariates, small groups and counts."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import InputError, mixture, plots

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def paired_study():
    """Four pairs, with variances that fall with the mean, and three gaps."""
    rng = np.random.default_rng(0)
    means = np.linspace(2, 12, 200)
    values = means + rng.normal(size=(8, 200)) * np.sqrt(6 / rng.chisquare(6, 200)) * 3 / means
    values += np.repeat(rng.normal(size=(4, 200)), 2, axis=0)
    values[1::2, ::10] += 2
    values[0, 1] = values[[2, 5], 2] = np.nan
    sheet = pd.DataFrame({"arm": [0, 1] * 4, "pair": np.repeat(list("abcd"), 2)})
    return gs.Matrix(values, sample_info=sheet)


# R, limma 3.54: arm = rep(0:1, 4); pair = factor(rep(1:4, each = 2)); k = c(1:4, 101, 200)
# f = eBayes(lmFit(t(values), model.matrix(~ arm)), trend = TRUE), and with ~ pair + arm
# f$df.prior; f$p.value[k, "arm"]; f$coef[k, "arm"]; sum(p.adjust(f$p.value[, "arm"], "BH") <= .05)
@pytest.mark.parametrize(
    ("covariates", "prior_df", "p_values", "effects", "hits"),
    [
        (
            None,
            7.13,
            [0.04337582023, 0.00827761761, 0.512822098, 0.732839437, 0.0454823969, 0.965288945],
            [2.269779782, -3.867295576, -1.288527657, 0.334695741, 2.332768025, -0.0322776687],
            1,
        ),
        (
            "pair",
            4.18,
            [0.0394665262, 0.0239289451, 0.0704354015, 0.657698139, 7.16009065e-06, 0.796857492],
            [2.269779782, -3.831643998, -3.165825256, 0.334695741, 2.332768025, -0.0322776687],
            18,
        ),
    ],
)
def test_small_groups_get_limmas_moderated_t(covariates, prior_df, p_values, effects, hits):
    found = mixture.discover(paired_study(), groups="arm", covariates=covariates)
    cases = found.cases.iloc[[0, 1, 2, 3, 100, 199]]
    np.testing.assert_allclose(cases["p_value"], p_values, rtol=1e-6)
    np.testing.assert_allclose(cases["effect"], effects, rtol=1e-7)
    assert (len(found.selected), found.rule) == (hits, "bh")
    assert any(f"worth {prior_df} degrees" in note for note in found.notes)
    methods = plots.methods(found).methods
    assert "moderated towards their trend" in methods
    assert ("adjusted for 'pair' (as 4 groups)" in methods) == bool(covariates)
    assert "permut" not in methods


def by_least_squares(y, labels, others):
    rows = ~np.isnan(y)
    x = np.column_stack([labels, np.ones(len(y)), others])[rows]
    inverse, df = np.linalg.pinv(x), rows.sum() - np.linalg.matrix_rank(x)
    beta = inverse @ y[rows]
    error = np.sqrt(((y[rows] - x @ beta) ** 2).sum() / df * (inverse[0] ** 2).sum())
    return beta[0], 2 * stats.t.sf(abs(beta[0] / error), df)


@pytest.mark.parametrize("option", ["groups", "outcome"])
def test_covariates_are_those_of_a_linear_model_on_each_genes_samples(option):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 2, 40) if option == "groups" else rng.normal(size=40)
    sheet = pd.DataFrame({"x": labels, "age": rng.normal(size=40), "batch": np.arange(40) % 13})
    sheet.loc[7, "age"] = np.nan
    values = rng.normal(size=(40, 30)) + sheet[["batch"]].to_numpy() % 3
    values[:, :20][rng.random((40, 20)) < 0.15] = np.nan
    found = mixture.detect(
        gs.Matrix(values, sample_info=sheet),
        covariates=["age", "batch"],
        factors="batch",
        moderated=False,
        permutations=0,
        **{option: "x"},
    )
    rows = sheet["age"].notna()
    others = np.column_stack([sheet["age"], pd.get_dummies(sheet["batch"])])[rows]
    expected = [by_least_squares(y, labels[rows], others) for y in values[rows].T]
    np.testing.assert_allclose(found.cases[["effect", "p_value"]], expected, rtol=1e-7)
    assert any("no 'age', and were left out" in note for note in found.notes)


def test_pairs_are_permuted_by_swapping_within_them():
    rng = np.random.default_rng(2)
    values = rng.normal(size=(14, 30)) + np.repeat(rng.normal(0, 5, (7, 30)), 2, axis=0)
    differences = values[1::2] - values[::2]
    flips = itertools.product([1, -1], repeat=7)
    largest = np.array([stats.ttest_1samp(differences.T * f, 0, axis=1)[0].max() for f in flips])
    pairs = np.repeat(list("abcdefg"), 2)
    options = {"groups": [0, 1] * 7, "covariates": pd.Series(pairs), "moderated": False}
    found = mixture.detect(values, test="max", **options)
    assert found.p_value == pytest.approx(np.mean(largest >= largest[0]))


def six_pairs(rng, genes=200):
    """Noise whose differences have tails too light for the t distribution."""
    differences = rng.choice([-1, 1], (6, genes)) + rng.normal(0, 0.1, (6, genes))
    values = np.vstack([np.zeros((6, genes)), differences]) + np.tile(
        rng.normal(size=(6, 1)), (2, 1)
    )
    return values, {"groups": np.arange(12) // 6, "covariates": pd.Series(list("abcdef") * 2)}


def test_six_pairs_keep_their_level_when_the_t_distribution_does_not():
    rng = np.random.default_rng(0)
    studies = [six_pairs(rng) for _ in range(20)]
    by_t = [mixture.discover(x, **labels, moderated=False, permutations=0) for x, labels in studies]
    checked = [mixture.discover(x, **labels, moderated=False) for x, labels in studies]
    assert sum(len(found.selected) > 0 for found in by_t) >= 15
    assert sum(len(found.selected) > 0 for found in checked) <= 2
    assert any("of the 64 ways to label" in note for note in checked[0].notes)


def test_six_pairs_with_clear_signals_keep_every_hit_and_small_q_values():
    values, labels = six_pairs(np.random.default_rng(1))
    values[6:, :30] += 10
    checked, by_t = (mixture.discover(values, **labels, permutations=k) for k in (999, 0))
    pd.testing.assert_frame_equal(checked.cases, by_t.cases)
    assert checked.cases["q_value"].min() < 1e-4


def test_an_outcome_gene_with_few_reads_is_counted_once():
    counts = np.random.default_rng(0).poisson(20, (12, 200))
    counts[:, 0] = np.arange(12) % 4 == 0
    assert not any("constant" in note for note in mixture.detect(counts, outcome=0).notes)


def test_an_unbalanced_batch_is_no_signal_once_it_is_a_covariate():
    rng = np.random.default_rng(3)
    batch, arm = np.repeat([0, 1], 20), np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    values = rng.normal(size=(40, 500)) + np.outer(batch, rng.normal(0, 3, 500))
    values[:, :10] += 3 * arm[:, None]
    assert len(mixture.discover(values, groups=arm, permutations=199).selected) > 100
    found = mixture.discover(values, groups=arm, covariates=batch, permutations=199)
    assert found.rule == "permutation-bh"
    assert set(range(10)) <= set(found.selected.tolist())
    assert len(found.selected) <= 12
    with pytest.raises(InputError, match="covariates fix the groups"):
        mixture.discover(values, groups=arm, covariates=1 - arm)
    with pytest.raises(InputError, match="goes with a matrix"):
        mixture.discover(values[0], covariates=batch)


def test_one_more_sample_never_costs_most_of_the_hits():
    """The statistic and the null both change with the size, and neither change may show."""
    rng = np.random.default_rng(4)
    values = rng.normal(size=(40, 1000)) * np.sqrt(4 / rng.chisquare(4, 1000))
    values[1::2, :100] += 2.5
    counts = [
        len(mixture.discover(values[:n], groups=np.arange(n) % 2, permutations=99).selected)
        for n in (8, 10, 11, 12, 13, 30, 31, 32, 33)
    ]
    assert counts[0] > 15
    assert (np.diff(np.log(counts)) > np.log(0.75)).all()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_moderated_t_has_no_units(scale):
    values, arm = paired_study().values, [0, 1] * 4
    plain, scaled = (mixture.detect(values * k, groups=arm).cases["z"] for k in (1, scale))
    np.testing.assert_allclose(scaled, plain, rtol=1e-7)


def test_covariates_that_use_up_the_samples_are_refused():
    with pytest.raises(InputError, match="Use fewer covariates"):
        mixture.discover(np.eye(4), groups=[0, 1, 0, 1], covariates=pd.Series(list("aabc")))


def test_an_outcome_of_words_is_sent_to_groups():
    with pytest.raises(InputError, match=r"'pair' holds groups .* \(--groups\)"):
        mixture.discover(paired_study(), outcome="pair")
    with pytest.raises(InputError, match="'TP53' is not among the variables"):
        mixture.discover(paired_study(), outcome="TP53")


def cells(seed, samples, depth_ratio, fold):
    """Counts with means near 1, in which the first 40 genes change."""
    rng, second = np.random.default_rng(seed), np.arange(samples) >= samples // 3
    depth = rng.lognormal(0, 0.4, samples) * np.where(second, depth_ratio, 1)
    means = np.outer(depth, rng.uniform(0.2, 1.5, 1200))
    means[np.ix_(second, range(40))] *= fold
    return rng.poisson(means * rng.gamma(5, 1 / 5, means.shape)), second


@pytest.mark.parametrize("samples", [30, 600])
def test_low_counts_are_tested_and_depth_is_no_signal(samples):
    values, second = cells(5, samples, depth_ratio=2, fold=5 if samples == 30 else 1.8)
    found = mixture.discover(values, groups=second, permutations=99)
    assert found.n > 1100
    assert (found.selected < 40).sum() >= 25
    assert (found.selected >= 40).sum() <= 6
    assert (found.cases["effect"][found.selected[:25]] > 0).all()
    assert "Pearson residuals" in plots.methods(found).methods


@pytest.mark.parametrize(("genes", "mean"), [(60, 40), (300, 40), (2000, 0.15)])
def test_depth_is_no_signal_in_few_genes_or_few_reads(genes, mean):
    deeper = np.arange(200) >= 100
    values = np.random.default_rng(7).poisson(mean * (1 + 2 * deeper[:, None]), (200, genes))
    assert len(mixture.discover(values, groups=deeper, permutations=99).selected) <= 1
    as_they_are = mixture.discover(values, groups=deeper, permutations=99, transform="none")
    assert len(as_they_are.selected) > genes / 2


def test_the_shallowest_counts_still_have_scores():
    values = np.random.default_rng(6).poisson(0.3 * np.array([[1, 2, 1, 2, 1, 2]]).T, (6, 2000))
    values[3:, 0] = 40
    found = mixture.discover(values, groups=list("aaabbb"))
    assert found.n > 1000
    assert found.selected[0] == 0
    assert len(found.filtered) > 10 * len(found.missing)


# R, limma 3.54 and edgeR 3.40: y = DGEList(counts); keep = filterByExpr(y, design)
# v = voom(calcNormFactors(y[keep, , keep.lib.sizes = FALSE]), design)
# sum(topTable(eBayes(lmFit(v, design)), coef = ncol(design), n = Inf)$adj.P.Val <= .05)
@pytest.mark.parametrize(("covariates", "by_voom"), [(None, 1878), ("cell", 5170)])
def test_airway_is_near_limma(shared, covariates, by_voom):
    matrix = gs.read(shared / "data/formats/airway.h5ad")
    found = mixture.discover(matrix, groups="dex", covariates=covariates)
    assert len(found.selected) == pytest.approx(by_voom, rel=0.1)


def test_pasilla_is_near_limma(shared):
    matrix = gs.read(shared / "data/formats/pasilla_gene_counts.tsv")
    found = mixture.discover(matrix, groups=[name[:-1] for name in matrix.samples])
    assert len(found.selected) == pytest.approx(670, rel=0.1)


def test_three_against_three_with_strong_differences(shared):
    matrix = gs.read(shared / "data/formats/GSE42872_series_matrix.txt.gz")
    assert len(mixture.discover(matrix, groups=list("aaabbb")).selected) > 8000


def real_matrix(shared, name):
    stem = shared / "data/matrices" / name
    return gs.read(f"{stem}.tsv.gz", sample_sheet=f"{stem}.samples.tsv")


@pytest.mark.parametrize(("left_out", "hits"), [(None, 681), ("S28", 638)])
def test_golub_with_and_without_one_sample(shared, left_out, hits):
    matrix = real_matrix(shared, "golub")
    matrix = matrix.take_samples([name != left_out for name in matrix.samples])
    is_aml = (matrix.sample_info["class"] == "AML").to_numpy()
    t = stats.ttest_ind(matrix.values[is_aml], matrix.values[~is_aml]).statistic
    assert len(mixture.discover(t, kind="t", df=matrix.n - 2).selected) == hits
    assert len(mixture.discover(matrix, groups="class").selected) == pytest.approx(hits, rel=0.04)


def test_the_strongest_lineage_gene_is_never_left_out(shared):
    matrix = real_matrix(shared, "all_leukaemia")
    z = mixture.detect(matrix, groups="lineage", compare=["T", "B"], permutations=0).cases["z"]
    assert z.min() == pytest.approx(-17.3, abs=0.05)
    for options in ({}, {"null": "empirical"}, {"independent": True}):
        for call in (mixture.discover, mixture.screen):
            strongest = call(z, **options).cases.loc[z.idxmin()]
            assert strongest["selected"]
            assert strongest["lfdr"] < 1e-4
