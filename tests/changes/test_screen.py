"""What a differential screen reports, against brute force and planted changes."""

import doctest

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from threadpoolctl import ThreadpoolController

import gpuscreen as gs
from gpuscreen.changes import cost, normality, screen
from gpuscreen.changes.levels import genes
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.changes.levels.modules import Modules
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.matrix import as_matrix
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.preprocess.preprocessed import Preprocessed
from tests.changes.support import brute_z, changed, prepared, related, with_missing

QUICK = {"permutations": 99, "modules": False}


def pairs_of(edges):
    return sorted(zip(edges["source"], edges["target"], strict=True))


def with_sheet(groups, **columns):
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], [*map(len, groups)]), **columns})
    return gs.Matrix(np.vstack(groups), sample_info=sheet)


def test_links_are_gained_lost_or_reversed():
    first, second = changed()
    result = gs.differential({"wt": first, "ko": second}, method="pearson", **QUICK)
    edges = result.edges.sort_values("source")
    assert pairs_of(edges) == [(0, 1), (2, 3), (4, 5)]
    assert edges["change"].tolist() == ["gained", "lost", "reversed"]
    for name, x in ("wt", first), ("ko", second):
        np.testing.assert_allclose(edges[f"r_{name}"], np.corrcoef(x.T)[[0, 2, 4], [1, 3, 5]])
    np.testing.assert_allclose(edges["difference"], edges["r_ko"] - edges["r_wt"])
    assert (edges["p_unadjusted"] < edges["p_value"]).all()
    assert (result.candidate_edges["p_value"] > 0.05).all()
    assert "3 pairs" in result.headline()
    assert result.to_networkx().edges[4, 5]["change"] == "reversed"


@pytest.mark.parametrize("rule", ["alpha", "fdr"])
def test_p_values_equal_those_of_whole_permuted_matrices(rule):
    """Here no threshold rises and no pair is left out."""
    data = related(p=60)
    data[1][:, :6] = np.random.default_rng(0).permuted(data[1][:, :6], axis=0)
    result = gs.differential(data, method="pearson", **{rule: 0.1}, **QUICK)
    groups, _ = prepared(data, method="pearson")
    pooled, upper = np.vstack([*map(stats.zscore, data)]), np.triu_indices(60, 1)
    orders = (groups.strata.permutation(np.random.default_rng([0, k])) for k in range(99))
    null = np.array(
        [np.abs(brute_z(*np.split(pooled[np.argsort(x)], [41]))[upper]) for x in orders]
    )
    z = np.sort(np.abs(brute_z(*data)[upper]))[::-1][:500] - 1e-8
    false = np.array([len(row) - np.searchsorted(np.sort(row), z) for row in null])
    reached = np.searchsorted(-z, -z + 1e-7, "right")
    expected = (1 + (false > 0).sum(axis=0)) / 100
    if rule == "fdr":
        true = np.maximum(reached - np.quantile(false, 0.9, axis=0, method="higher"), 0)
        rates = (1 + (false / np.maximum(false + true, 1)).sum(axis=0)) / 100
        expected = np.maximum(np.minimum.accumulate(rates[::-1])[::-1], expected[0])
    count = np.count_nonzero(expected <= 0.1)
    assert result.n_edges == result.levels["found"][0] == count > 10
    np.testing.assert_allclose(result.edges["z"].abs(), z[:count], atol=1e-7)
    np.testing.assert_allclose(result.edges["p_value"], expected[:count])
    unadjusted = (reached + false.sum(axis=0)) / (100 * null.shape[1])
    np.testing.assert_allclose(result.edges["p_unadjusted"], unadjusted[:count])
    assert (
        np.abs(
            np.arctanh(result.edges[["r_1", "r_2"]].clip(-0.9999, 0.9999)).diff(axis=1)["r_2"]
        ).min()
        > result.threshold
    )


@pytest.mark.parametrize("p", [15, 120], ids=["direct", "through the Gram matrix"])
def test_sums_over_genes_and_modules_equal_brute_force(p):
    data = related(p=p)
    groups, _ = prepared(data, method="pearson")
    filled, r = Filled(groups.vectors, groups), [np.corrcoef(x.T) for x in data]
    expected = ((r[1] - r[0]) ** 2).sum(axis=1)
    sums = genes.squared_products(
        filled.values, p, np.repeat([-1, 1], groups.n), genes.gram_of(filled.values)
    )
    np.testing.assert_allclose(sums, expected, rtol=1e-3)
    labels = np.arange(p) % 3
    means = [
        [x[labels == k][:, labels == k][np.triu_indices(p // 3, 1)].mean() for k in (1, 2)]
        for x in r
    ]
    np.testing.assert_allclose(Modules(labels, p).mean_r(filled), means, atol=1e-5)


@pytest.mark.parametrize("tested", [12, 4])
def test_genes_missing_in_the_same_samples_keep_their_correlations(tested):
    rng = np.random.default_rng(0)
    data = [rng.normal(size=(2_000, 12)) + rng.normal(size=(2_000, 1)) for _ in range(2)]
    data[1][:1_000, 2:9] = data[0][rng.random(2_000) < 0.3, 3] = np.nan
    groups, _ = prepared(data, method="pearson", variables=list(map(str, range(tested))))
    filled = Filled(groups.vectors, groups)
    r = [pd.DataFrame(x[:, groups.index]).corr().to_numpy() - np.eye(12) for x in data]
    expected = [(x**2).sum(axis=1)[:tested] / 11 for x in (*r, r[1] - r[0])]
    np.testing.assert_allclose(genes.mean_squares(filled, groups), expected, atol=0.01)
    means = Modules(np.ones(12, int), 12).mean_r(filled)
    np.testing.assert_allclose(means[:, 0], [x.sum() / 132 for x in r], atol=0.01)
    assert genes.gene_statistics(filled, groups).max() < 3


@pytest.mark.parametrize("n", [(60, 20), (20, 60), (500, 300)], ids=str)
def test_unrelated_genes_are_standard_normal_beside_a_module_in_one_group(n):
    rng, z = np.random.default_rng(0), []
    for _ in range(10):
        first, second = (rng.normal(size=(size, 300)) for size in n)
        second[:, :100] += 1.5 * rng.normal(size=(n[1], 1))
        groups, _ = prepared([first, second], method="pearson")
        z += [*genes.gene_statistics(Filled(groups.vectors, groups), groups)[100:]]
    np.testing.assert_allclose(np.quantile(z, [0.5, 0.9, 0.99]), [0, 1.28, 2.33], atol=0.25)


def with_modules(rng):
    """Genes 0 to 39 hold together in the first group only, and 40 to 89 in both, less 40."""
    groups = [rng.normal(size=(n, 200)) for n in (60, 50)]
    groups[0][:, :40] += 3 * rng.normal(size=(60, 1))
    for x, start in zip(groups, (40, 41), strict=True):
        x[:, start:90] += 1.5 * rng.normal(size=(len(x), 1))
    return groups


def test_genes_and_modules_that_come_loose_are_found():
    data = with_modules(np.random.default_rng(1))
    result = gs.differential(data, permutations=99)
    found, modules = result.discoveries, result.modules
    assert 40 in set(found["index"]) <= set(range(41))
    assert len(found) > 30
    assert set(found["change"]) == {"lost"}
    assert modules[["change", "significant"]].iloc[0].tolist() == ["lost", True]
    assert modules["significant"].tolist() == [True, False]
    members = result.module_genes.groupby("module")["index"].apply(set)
    assert len(members[modules["module"][0]] ^ set(range(40))) <= 2
    assert result.levels["found"].tolist() == [result.n_edges, len(found), 1]

    named = gs.differential(data, variables=[150, 40], permutations=99)
    assert named.levels["tested"].tolist() == [199 + 198, 2, 1]
    assert set(named.edges["source"]) == set(named.discoveries["index"]) == {40}


def test_means_spreads_and_the_order_of_variables_change_nothing():
    first, second = (np.exp(x / 3) for x in changed())
    rng = np.random.default_rng(0)
    order, moved = rng.permutation(80), second * rng.uniform(0.1, 9, 80) + rng.normal(0, 50, 80)
    frames = [pd.DataFrame(x).iloc[:, order] for x in (first, moved)]
    plain, other = (gs.differential(data, **QUICK) for data in ([first, second], frames))
    pd.testing.assert_frame_equal(other.levels, plain.levels, rtol=1e-4)
    np.testing.assert_allclose(other.edges["z"], plain.edges["z"])


def test_a_study_that_finds_nothing_says_so_and_stops_early():
    result = gs.differential(related(n=(30, 30), p=60), modules=False)
    assert (result.n_edges, len(result.discoveries), len(result.candidate_edges)) == (0, 0, 20)
    assert not result.candidate_genes["significant"].any()
    assert (result.levels["permutations"] < 999).all()
    assert result.headline().startswith("No correlation differs significantly")
    assert "NOT significant" in result.summary()
    plan = gs.theory.differential_plan(n=30, p=60)
    assert result.detectable_r == pytest.approx(plan.detectable_r, abs=0.04)


def test_top_and_max_edges():
    data = changed()
    top = gs.differential(data, top=700, **QUICK)
    assert (top.n_edges, top.edges["significant"].sum(), top.edges_truncated) == (700, 3, False)
    assert top.edges["z"].abs().is_monotonic_decreasing
    assert top.edges["p_value"].is_monotonic_increasing
    assert gs.differential(data, top=10**5, **QUICK).n_edges == 80 * 79 // 2
    cut = gs.differential(data, max_edges=1, **QUICK)
    assert (cut.n_edges, len(cut.edges), cut.edges_truncated) == (3, 1, True)


def test_thousands_of_changed_pairs_are_all_counted():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 60, 120))
    first[:, :70] += 3 * rng.normal(size=(60, 1))
    for rule in {}, {"fdr": 0.05}:
        result = gs.differential([first, second], **rule, **QUICK)
        assert (result.edges["target"] < 70).sum() > 0.99 * 70 * 69 / 2
        assert (result.edges["target"] >= 70).mean() <= 0.05
        assert result.edges["p_value"].max() <= 0.05
        assert (result.candidate_edges["p_value"] > 0.05).all()


def test_only_variables_that_do_not_look_normal_are_ranked():
    values = np.random.default_rng(0).normal(size=(30, 20_000))
    data = Preprocessed.of(as_matrix(values))
    p = normality.p_values(data, MEASURES["rank-normal"].apply(values, 1), 1)
    assert (p < normality.NOT_NORMAL).mean() == pytest.approx(normality.NOT_NORMAL, rel=0.3)

    data = changed()
    data[1][:, 1] = np.exp(data[1][:, 1])
    edges = gs.differential(data, **QUICK).edges.set_index("source")
    scores = stats.norm.ppf((stats.rankdata(data[1][:, 1]) - 0.375) / 40.25)
    assert edges["r_2"][0] == pytest.approx(stats.pearsonr(data[1][:, 0], scores)[0])
    assert edges["r_2"][4] == pytest.approx(stats.pearsonr(*data[1][:, 4:6].T)[0])


def test_more_zeros_in_one_group_are_no_finding():
    rng = np.random.default_rng(0)
    first, second = np.exp(rng.normal(size=(2, 300, 40)) + 3 * rng.normal(size=(2, 300, 1)))
    second[second < np.quantile(second, 0.7, axis=0)] = 0
    result = gs.differential([first, second], **QUICK)
    assert not result.levels["found"].any()
    as_sparse = gs.differential([*map(sparse.csr_array, (first, second))], **QUICK)
    pd.testing.assert_frame_equal(as_sparse.levels, result.levels, rtol=1e-4)


def test_variables_with_two_values_keep_them():
    result = gs.differential([x > 0 for x in changed(n=(150, 120))], **QUICK)
    assert result.p == 80
    assert pairs_of(result.edges) == [(0, 1), (2, 3), (4, 5)]


def test_undetected_genes_do_not_hide_a_change():
    """Scaling each sample gives the genes that it lacks the same value."""
    rng, data = np.random.default_rng(0), changed(n=(25, 20))
    for x in data:
        x[:, 20:] = np.where(rng.random(x[:, 20:].shape) < 0.9, -30, x[:, 20:])
        x += rng.normal(0, 0.1, (len(x), 1))
    result = gs.differential(data, **QUICK)
    assert pairs_of(result.edges) == [(0, 1), (2, 3), (4, 5)]
    assert result.dropped["index"].tolist() == [*range(20, 80)]


def test_counts_are_normalised_alike_and_missing_values_are_skipped():
    rng, data = np.random.default_rng(0), changed(n=(150, 150))
    drawn = [rng.poisson(2 * rng.lognormal(0, 0.5, (150, 1)) * 2 ** stats.zscore(x)) for x in data]
    counted = gs.differential(drawn, **QUICK)
    assert (counted.run.options["transform"], counted.run.options["method"]) == (
        "residuals",
        "pearson",
    )
    assert {(0, 1), (4, 5)} <= set(pairs_of(counted.edges)) <= {(0, 1), (2, 3), (4, 5)}
    edges = gs.differential(with_missing(data), **QUICK).edges.sort_values("source")
    assert pairs_of(edges) == [(0, 1), (2, 3), (4, 5)]
    assert (edges["n"] < 150).tolist() == [True, False, True]


def test_a_batch_is_regressed_out_and_permuted_within():
    rng, data = np.random.default_rng(0), changed()
    batch = np.r_[np.arange(50) < 25, np.arange(40) < 3]
    matrix = with_sheet(
        np.split(np.vstack(data) + np.outer(batch, rng.normal(0, 5, 80)), [50]), batch=batch
    )
    assert gs.differential(matrix, by="group", method="pearson", **QUICK).n_edges > 5
    result = gs.differential(matrix, by="group", covariates="batch", **QUICK)
    assert pairs_of(result.edges) == [(0, 1), (2, 3), (4, 5)]
    groups, _ = prepared(matrix, by="group", covariates="batch")
    relabelling = Relabelling(groups, 1)
    places = groups.strata.permutation(rng, relabelling.fixed)
    assert (batch[places] == batch).all()
    permuted = relabelling.permuted(places, 1).values
    np.testing.assert_allclose(permuted[:, :50] @ batch[:50], 0, atol=1e-12)
    unmoved = relabelling.permuted(np.arange(90), 1).values
    np.testing.assert_allclose(unmoved, groups.vectors.values, atol=1e-12)


@pytest.mark.parametrize("covariates", [["litter"], ["litter", "patient"], ["litter", "age"]])
def test_permuted_groups_differ_as_much_as_real_ones_in_small_batches(covariates):
    rng, patient = np.random.default_rng(0), np.tile(np.arange(40), 2)
    columns = {"litter": patient // 2, "patient": patient, "age": rng.normal(size=80)}
    matrix = with_sheet(rng.normal(size=(2, 40, 100)), **columns)
    groups, _ = prepared(matrix, by="group", covariates=covariates)
    relabelling = Relabelling(groups, 1)
    permuted = relabelling.permuted(groups.strata.permutation(rng, relabelling.fixed), 1)
    real, chance = (
        brute_z(*np.split(each.values.T, 2)).std() for each in (groups.vectors, permuted)
    )
    assert chance == pytest.approx(real, rel=0.05)


def test_paired_samples_are_swapped_within_their_pair():
    patient = np.tile(np.arange(40), 2)
    matrix = with_sheet(changed(n=(40, 40)), patient=patient)
    result = gs.differential(matrix, by="group", covariates="patient", **QUICK)
    assert pairs_of(result.edges) == [(0, 1), (2, 3), (4, 5)]
    groups, _ = prepared(matrix, by="group", covariates="patient")
    places = groups.strata.permutation(np.random.default_rng(0))
    assert (patient[places] == patient).all()
    assert 10 < (places[:40] >= 40).sum() < 30


def test_a_batch_does_not_part_the_pairs():
    patient = np.tile(np.arange(40), 2)
    matrix = with_sheet(changed(n=(40, 40)), patient=patient, batch=[0, 1] * 20 + [1, 0] * 20)
    groups, _ = prepared(matrix, by="group", covariates=["patient", "batch"])
    assert (patient[groups.strata.permutation(np.random.default_rng(0))] == patient).all()
    assert groups.effective_n == [39, 39]


@pytest.mark.parametrize(
    ("sizes", "words"), [((25, 25, 20, 20), "confounded with"), ((25, 35, 0, 30), "except for 55")]
)
def test_batches_that_lie_within_one_group_are_owned_up_to(sizes, words):
    matrix = with_sheet(changed(p=10), batch=np.repeat(list("wxyz"), sizes))
    result = gs.differential(matrix, by="group", covariates="batch", **QUICK)
    assert words in result.notes[-1]
    assert words in str(gs.plots.methods(result))


def test_patients_that_pair_no_samples_are_refused():
    matrix = with_sheet(changed(p=10), patient=[f"P{k}" for k in range(90)])
    with pytest.raises(gs.InputError, match="No two samples of different groups agree in"):
        gs.differential(matrix, by="group", covariates="patient")


@pytest.mark.parametrize("options", [{"remove_pcs": 1}, {"sample_weights": "auto"}], ids=str)
def test_other_adjustments(options):
    data = [
        x + 3 * np.random.default_rng(len(x)).normal(size=(len(x), 1)) * ("remove_pcs" in options)
        for x in changed()
    ]
    edges = gs.differential(data, alpha=0.01, **options, **QUICK).edges
    assert pairs_of(edges) == [(0, 1), (2, 3), (4, 5)]


def test_a_gene_can_be_a_covariate():
    frames = [pd.DataFrame(x).add_prefix("g") for x in changed()]
    frames[1][["g8", "g9"]] += 4 * frames[1][["g10"]].to_numpy()
    edges = gs.differential(frames, covariates="g10", alpha=0.01, **QUICK).edges
    assert pairs_of(edges) == [("g0", "g1"), ("g2", "g3"), ("g4", "g5")]


def test_random_splits_rarely_show_a_change():
    rng = np.random.default_rng(0)
    values = np.vstack(related(n=(30, 15), p=25)) ** 3
    splits = (np.split(rng.permutation(values), [30]) for _ in range(60))
    options = {"permutations": 19, "modules": False, "fdr": 0.05}
    found = [
        gs.differential(x, seed=k, **options).levels["found"] > 0 for k, x in enumerate(splits)
    ]
    assert np.sum(found, axis=0).max() <= 7


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        ((4, 30), {}, "'a' has 4 and 'b' has 30.*at least 5 samples in each group"),
        ((5, 5), {"alpha": 0.001}, "at least 7 samples in each group"),
        ((5, 5), {"covariates": "patient"}, "at least 6 pairs of samples"),
        ((9, 9), {"alpha": 0.01, "permutations": 50}, "at least 99"),
        ((9, 9), {"alpha": 0.1, "top": 5}, "only one"),
        ((9, 9), {"compare": "a"}, "compares two groups, and compare names 1"),
        ((9, 9), {"variables": "79"}, "79 could not be tested: constant"),
        ((9, 9), {"rho": 0.5}, "no option 'rho'"),
    ],
)
def test_refusals(n, options, message):
    data = changed(n=n)
    data[0][:, 79] = 1
    matrix = with_sheet(data, patient=np.r_[: n[0], : n[1]])
    with pytest.raises(gs.InputError, match=message):
        gs.differential(matrix, by="group", **options)


@pytest.mark.parametrize("p", [2, 3, 12])
def test_very_few_variables(p):
    result = gs.differential([x[:, :p] for x in changed()], permutations=99)
    assert (0, 1) in pairs_of(result.edges)
    assert "Modules: there were none to test." in result.summary()


def test_identical_groups_and_tiny_ones():
    first, _ = related(p=30)
    assert not gs.differential([first, first], **QUICK).levels["found"].any()
    tiny = gs.differential(related(n=(5, 5)), **QUICK)
    assert tiny.detectable_r is None
    assert "so few samples" in tiny.headline()
    assert "no change from r = 0 can reach" in tiny.summary()


def test_a_reference_group_that_was_not_chosen_is_named():
    matrix = with_sheet(changed(p=12)).take_samples(np.arange(90)[::-1])
    (note,) = gs.differential(matrix, by="group", **QUICK).notes
    assert note.startswith("'b' is the reference")
    assert not gs.differential(matrix, by="group", compare=["b", "a"], **QUICK).notes


def test_progress_cancelling_and_the_estimate():
    seen, data = [], changed()
    gs.differential(data, permutations=39, progress=lambda *at: seen.append(at))
    assert [done for done, _ in seen] == sorted(done for done, _ in seen)
    assert len(set(seen)) > 39
    assert seen[-1][0] == seen[-1][1]

    def cancel(done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gs.differential(data, progress=cancel, **QUICK)
    guess = gs.estimate("differential", data, top=50, variables=[0, 1], permutations=39)
    assert (guess.scans, guess.edges) == (43, 50)
    with pytest.raises(gs.InputError, match="too few samples to permute"):
        gs.estimate("differential", changed(n=(4, 9)))


def test_an_estimate_for_one_thread_times_blas_on_one(monkeypatch):
    seen = set()
    monkeypatch.setattr(
        cost, "gene_statistics", lambda *_: seen.update(each["num_threads"] for each in blas.info())
    )
    blas = ThreadpoolController().select(user_api="blas")
    gs.estimate("differential", changed(), threads=1)
    assert seen <= {1}


def test_the_planner_agrees_with_simulation():
    rng, plan = np.random.default_rng(0), gs.theory.differential_plan
    # Under no correlation, r is distributed as t / sqrt(t^2 + n - 2).
    a, b = (np.arcsinh(rng.standard_t(n - 2, 10**6) / (n - 2) ** 0.5) for n in (8, 20))
    expected = np.quantile(np.abs(a - b), 1 + np.log1p(-0.05) / 45)
    assert plan(n=[8, 20], p=10).threshold == pytest.approx(expected, rel=0.015)
    needed = plan(n=30, p=5_000, r_first=0.6, r_second=-0.2).samples_needed
    powers = [plan(n=n, p=5_000, r_first=0.6, r_second=-0.2).power for n in (needed - 1, needed)]
    assert powers[0] < 0.8 <= powers[1]
    figures = plan(n=60, p=100, tested=3)
    assert plan(n=60, p=100, tested=3, r_second=figures.detectable_r).power == pytest.approx(0.8)
    assert plan(n=30, p=100, r_second=0).samples_needed is None


def test_the_planner_counts_an_r_near_one_as_the_screen_does():
    first, second = np.random.default_rng(0).normal(size=(2, 15, 200))
    second[:, 100:130] += 30 * second[:, :30]
    for n in 8, 15:
        result = gs.differential([first[:n], second[:n]], **QUICK)
        plan = gs.theory.differential_plan(n=n, p=200, r_second=0.9995)
        assert plan.power == pytest.approx(result.n_edges / 30, abs=0.15)
        assert n == 15 or plan.detectable_r is result.detectable_r is None


def test_docstring_examples():
    for module in screen, gs.theory.changes:
        outcome = doctest.testmod(module, extraglobs={"np": np})
        assert (outcome.failed, outcome.attempted > 0) == (0, True)
