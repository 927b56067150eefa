"""Error rates on data that is not Gaussian: a quick slice of studies/error_rates.py."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.nulls.shuffling import Shuffle
from studies import findings
from studies.error_rates import SCREENS, familywise_error
from studies.null_data import FAMILIES, shuffled
from tests.support.brute_force import correlations, edge_set, pairs_where


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("screen", SCREENS)
def test_the_default_holds_its_level_where_theory_does_not(screen):
    shuffles = 60 if screen.startswith("persistent") else 250  # Slower, and far below the level.
    rates = [
        familywise_error(FAMILIES[name], screen, 20, 300, 2, shuffles)
        for name in ("log-normal", "zero-inflated")
    ]
    # Adaptive filtering spends its rate on variables that are real in some treatments.
    lowest = {"theory": 0.9, "persistent": 0, "persistent-4": 0}.get(screen, 0.015)
    assert lowest <= np.mean(rates) <= (1 if screen == "theory" else 0.08)


@pytest.mark.parametrize("n", [6, 9])
def test_the_level_holds_with_few_samples(n):
    assert 0.01 < familywise_error(FAMILIES["t3"], "auto", n, 30 if n == 6 else 300, 4, 200) < 0.08


@pytest.mark.parametrize("matrix_file", ["simulated", "golub"], indirect=True)
def test_a_shuffled_expression_matrix(matrix_file):
    source, n = shuffled(matrix_file)
    assert familywise_error(source, "auto", n, 1_000, 2, 400) < 0.075


@pytest.mark.parametrize("calibration", ["adaptive", "permutation"])
def test_whole_calls_on_fresh_skewed_data_with_a_batch(rng, calibration):
    batch, options = (
        np.repeat(["a", "b"], 12),
        {"permutations": 19} if calibration != "adaptive" else {},
    )
    errors = 0
    for seed in range(150):
        values = rng.lognormal(size=(24, 60)) * np.where(batch == "a", 1, 4)[:, None]
        errors += (
            gs.auto(
                values, alpha=0.2, covariates=batch, calibration=calibration, seed=seed, **options
            ).n_edges
            > 0
        )
    assert 12 <= errors <= 44


def test_continuous_covariates_hold_or_are_refused(rng):
    errors = 0
    for seed in range(150):
        age = rng.normal(size=60)
        values = rng.lognormal(size=(60, 80)) + np.outer(age, rng.normal(size=80))
        errors += gs.auto(values, alpha=0.2, covariates=age, seed=seed).n_edges > 0
    assert errors <= 44
    with pytest.raises(gs.InputError, match="No error rate can be promised after covariates"):
        gs.auto(FAMILIES["zero-inflated"](rng, 20, 900), covariates=rng.normal(size=20))


def test_shuffles_are_uniform_within_strata():
    source, target = np.tile(np.arange(5.0), (24_000, 1)), np.zeros((24_000, 5))
    Shuffle.within(np.arange(5) % 2, np.arange(24_000)).of_rows(source, target, 0, threads=2)
    orders, counts = np.unique(target, axis=0, return_counts=True)
    assert len(orders) == 12
    assert (orders % 2 == source[0] % 2).all()
    assert stats.chisquare(counts).pvalue > 0.001


def test_permutation_p_values_are_those_of_all_orderings(rng):
    values = rng.lognormal(size=(7, 2))
    result = gs.auto(values, rho=0.0, calibration="permutation", permutations=3_999)
    orderings = np.array(list(itertools.permutations(values[:, 1]))).T
    exact = np.mean(
        np.abs(correlations(values[:, :1], orderings)) >= abs(result.edges["r"][0]) - 1e-12
    )
    assert result.edges["p_value"][0] == pytest.approx(exact, abs=0.025)


def test_a_fixed_cut_gets_its_calibrated_error_rate(rng):
    values = rng.standard_t(3, size=(25, 200))
    counts = np.array(
        [(np.abs(correlations(rng.permuted(values, axis=0))) > 0.84).sum() for _ in range(1_500)]
    )
    for calibration in ("adaptive", "permutation"):
        results = [
            gs.auto(values, rho=0.84, calibration=calibration, permutations=199, seed=seed)
            for seed in range(5)
        ]
        edges = np.median([own.expected_false_edges for own in results])
        rate = np.median([own.false_positive_rate for own in results])
        assert 0.7 < edges / counts.mean() < 1.8
        assert 0.7 < rate / (counts > 0).mean() < 1.8
        assert results[0].poisson.false_positive_rate < rate / 5


def test_untestable_variables_are_reported_unless_the_cut_is_fixed(rng):
    values = rng.normal(size=(30, 200))
    values[:, :4] = (np.arange(30) == 3)[:, None]
    result = gs.auto(values)
    assert (result.p, result.n_edges, result.dropped["index"].tolist()) == (196, 0, [0, 1, 2, 3])
    assert "so many equal values" in result.notes[0]
    fixed = gs.auto(values, rho=0.9)
    assert edge_set(fixed) == pairs_where(np.abs(correlations(values)) > 0.9)
    assert fixed.false_positive_rate > 0.1


def test_ranks_of_few_samples_cannot_reach_alpha(rng):
    result = gs.auto(rng.normal(size=(8, 300)), method="spearman")
    assert (result.attainable, result.samples_needed) == (False, 10)


@pytest.mark.parametrize("cut", [{}, {"hub_degree": 2}, {"calibration": "permutation"}])
def test_discoveries_have_p_values_within_alpha_and_depend_on_the_seed_alone(rng, cut):
    values = np.exp(
        rng.normal(size=(40, 300)) / 2 + rng.normal(size=(40, 1)) * (np.arange(300) < 60) / 1.5
    )
    result = gs.auto(values, threads=1, **cut)
    assert len(result.discoveries) > 3
    assert result.discoveries["p_value"].max() <= 0.05 + 1e-9
    assert result.false_positive_rate <= 0.05
    assert result.discoveries.equals(gs.auto(values, threads=3, **cut).discoveries)
    assert result.rho != gs.auto(values, seed=1, **cut).rho


def test_honesty_costs_little_power():
    theory, default = findings.power(FAMILIES["2% heavy"], 100, screens=10)
    assert theory - default < 0.03


def test_the_false_discovery_rate_holds_on_skewed_data():
    rate, power = findings.false_discovery_rate(FAMILIES["t3"], 40, 8, "adaptive")
    assert rate < 0.08
    assert power > 0.3


def test_strong_pairs_get_small_p_values_in_order(rng):
    values = rng.standard_t(5, size=(80, 500))
    values[:, :3] += values[:, 3:6] * [10, 4, 2]
    found = gs.auto(values).discoveries
    assert found["index"].tolist() == [0, 3, 1, 4, 2, 5]
    assert found["log10_p"][0] < -15


def test_permuted_error_rates_follow_the_whole_cut(rng):
    a, b = rng.normal(size=(2, 20, 100))
    assert gs.auto(a, min_abs_r=0.99, calibration="permutation").false_positive_rate == 1 / 200
    each = gs.persistent([a, b], rho=0.75, require="each", calibration="permutation")
    assert each.false_positive_rate > 0.5


@pytest.mark.parametrize(
    ("kind", "n", "p", "options"),
    [
        ("auto", 8, 250, {"alpha": 0.2}),
        ("auto", 30, 250, {}),
        ("auto", 30, 50, {"hub_degree": 2}),
        ("auto", 30, 250, {"hub_degree": 2, "alpha": 0.01}),
        ("persistent", 8, 250, {}),
        ("persistent", 8, 250, {"subsets": True}),
        ("persistent", 30, 250, {"require": "each"}),
    ],
)
def test_the_outline_foresees_the_permutations(rng, kind, n, p, options):
    values = rng.normal(size=(2, n, p))
    result = (
        gs.auto(values[0], **options) if kind == "auto" else gs.persistent([*values], **options)
    )
    declared = KINDS[kind].option_class(**options)
    planned = KINDS[kind](declared, [p] * (1 if kind == "auto" else 2))
    assert planned.permutations(math.lgamma(n + 1)) == (result.run.options["permutations"] or 0)


def test_variables_that_are_spiky_in_every_treatment_are_not_persistent():
    def spiky(rng, n, p):
        seen = rng.random((n, p)) < rng.uniform(0.02, 1, p) ** 2 + 0.02
        return seen * rng.lognormal(0, rng.uniform(0.5, 3, p), (n, p))

    assert familywise_error(spiky, "persistent", 200, 400, 2, 100) < 0.075


def test_a_p_value_of_light_tailed_data_hardly_depends_on_alpha(rng):
    values = rng.normal(size=(30, 200))
    values[:, 1] = values[:, 0] + 0.45 * rng.normal(size=30)
    usual, strict = (gs.auto(values, alpha=a).edges["p_value"].iloc[0] for a in (0.05, 0.001))
    assert strict < 1e-4
    assert usual == pytest.approx(strict, rel=0.5)
