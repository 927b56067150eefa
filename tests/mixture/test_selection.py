"""Fits, discovery, screening, stages and design."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpuscreen as gs
from gpuscreen import InputError, mixture
from gpuscreen.declare import parameters
from gpuscreen.mixture.models import STANDARD, TwoPoint, grid
from gpuscreen.mixture.statistics import rules

KNOWN = {"proportion": 0.1, "signal_mean": 3}


def sample(seed, n=2000, signals=200, mean=3.0, sd=1.0):
    """The signals come first."""
    z = np.random.default_rng(seed).normal(size=n)
    z[:signals] = mean + sd * z[:signals]
    return z


def local_rate(z, proportion, mean, sd=1):
    null = (1 - proportion) * stats.norm.pdf(z)
    return null / (null + proportion * stats.norm.pdf(z, mean, sd))


@pytest.mark.parametrize("seed", range(20))
def test_the_rules_match_brute_force_with_ties(seed):
    rng = np.random.default_rng(seed)
    log_odds = rng.integers(-8, 4, rng.integers(1, 40)).astype(float)
    rate, level = special.expit(log_odds), rng.uniform(0.01, 0.6)
    sets = [log_odds <= cut for cut in [-np.inf, *np.unique(log_odds)]]
    claimed = [s for s in sets if rate[s].sum() <= level * s.sum()][-1]
    kept = next(s for s in sets if (1 - rate[~s]).sum() <= level * (1 - rate).sum())
    assert (rules.by_local_rate(log_odds).select(level) == claimed).all()
    assert ((rules.by_local_rate(log_odds).q_values() <= level) == claimed).all()
    assert (rules.keep_all_but(log_odds, level) == kept).all()

    w = -log_odds
    cuts = [t for t in np.unique(w[w > 0]) if 1 + (w <= -t).sum() <= level * (w >= t).sum()]
    assert (rules.by_sign(w).select(level) == (w >= min(cuts, default=np.inf))).all()


def test_benjamini_hochberg_matches_scipy():
    p = 2 * stats.norm.sf(np.abs(sample(0).round(1)))
    found, expected = mixture.discover(p, kind="p", rule="bh"), stats.false_discovery_control(p)
    np.testing.assert_allclose(found.cases["q_value"], expected, rtol=1e-9)
    assert found.selected.tolist() == np.flatnonzero(expected <= 0.05).tolist()


@pytest.mark.parametrize("narrow", [False, True])
def test_the_grid_fit_is_a_maximum(narrow):
    """No component, in the fit or out of it, may have a gradient above the total count."""
    histogram = grid.Histogram(np.sort(sample(1, sd=0.5)), STANDARD)
    found = grid.GridFit(histogram, STANDARD, min_effect=1, narrow=narrow)
    fit = found.mixture

    def density(means, sds):
        return stats.norm.pdf(histogram.centres[:, None], means, np.sqrt(sds**2 + 0.01 / 12))

    total = density(fit.means, fit.sds) @ fit.weights + (1 - fit.proportion) * density(0, 1)[:, 0]
    gradient = (histogram.counts / total) @ density(found.means, found.sds)
    gradient[0] += found.null_penalty / (1 - fit.proportion)
    assert gradient.max() / (2000 + found.null_penalty) == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(("mean", "sd"), [(0.257, 0.76), (-0.3, 1.4), (100, 15), (0, 0.01)])
def test_an_empirical_null_is_found_on_any_scale(mean, sd):
    found = mixture.fit(mean + sd * sample(2, 20_000, 1000), null="empirical")
    assert found.null_mean == pytest.approx(mean, abs=0.04 * sd)
    assert found.null_sd == pytest.approx(sd, rel=0.03)
    assert found.proportion == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("options", [{}, {"estimator": "kernel"}, {"direction": "up"}])
def test_fitted_local_rates_are_near_the_true_ones(options):
    z = sample(3, 20_000, 2000)
    found = mixture.fit(z, **options)
    assert np.abs(found.lfdr - local_rate(z, 0.1, 3)).mean() < 0.03
    assert found.proportion == pytest.approx(0.1, abs=0.02)


def test_many_scores_are_read_from_a_table_that_is_as_good():
    z = np.append(sample(4, 60_000, 6000), [-30, 12, 30])
    found = mixture.fit(z, **KNOWN, signal_sd=0.5)
    np.testing.assert_allclose(found.lfdr, local_rate(z, 0.1, 3, 0.5), rtol=1e-5)


def test_order_and_sign_do_not_matter():
    z = sample(5)
    order = np.random.default_rng(5).permutation(len(z))
    for call in (mixture.discover, mixture.screen):
        expected = call(z, direction="up").selected
        assert sorted(order[call(-z[order], direction="down").selected]) == expected.tolist()


def test_two_sided_p_values_lose_little_when_signals_lie_both_ways():
    z = sample(6, 10_000, 1000) * np.resize([1, -1], 10_000)
    signed = set(mixture.discover(z).selected)
    unsigned = set(mixture.discover(2 * stats.norm.sf(abs(z)), kind="p").selected)
    assert len(signed ^ unsigned) < 0.05 * len(signed)


@pytest.mark.parametrize(("mean", "sd"), [(3, 1), (-3, 1), (3, 0.5), (2, 2)])
def test_oracle_and_bayes_rules(mean, sd):
    z = sample(7, 200_000, 20_000, mean, sd)
    known = {"proportion": 0.1, "signal_mean": mean, "signal_sd": sd}
    claimed = mixture.discover(z, rule="oracle", **known).selected
    assert (claimed >= 20_000).mean() == pytest.approx(0.05, abs=0.008)
    kept = mixture.screen(z, rule="oracle", **known).selected
    assert (kept < 20_000).sum() / 20_000 == pytest.approx(0.95, abs=0.006)
    bayes = mixture.discover(z[::20], rule="bayes", false_positive_cost=3, **known)
    assert (
        bayes.selected.tolist()
        == np.flatnonzero(local_rate(z[::20], 0.1, mean, sd) < 0.25).tolist()
    )
    region = TwoPoint(0.1, mean, sd).region(-np.log(3))
    assert sum((low < z[::20]) & (z[::20] < high) for low, high in region).sum() == len(
        bayes.selected
    )


def test_the_smallest_local_rate_finds_a_narrow_signal_that_the_smallest_p_misses():
    z = np.append(sample(8, 10_000, 600, 2.7, 0.3), 4.2)
    assert mixture.discover(z, rule="min-p").selected.tolist() == [10_000]
    assert mixture.discover(z, rule="min-l").selected[0] < 600


@pytest.mark.parametrize("null", [{"null_df": 6}, {"null": stats.t(6)}])
def test_a_given_null_cures_heavy_tails(null):
    z = np.append(25, np.random.default_rng(9).standard_t(6, 5000))
    assert len(mixture.discover(z).selected) > 20
    found = mixture.discover(z, **null)
    assert (found.selected.tolist(), found.null) == ([0], "given")
    assert found.cases["p_value"][0] == pytest.approx(2 * stats.t.sf(25, 6))


def test_a_direction_or_duplicates_guard_plates_against_heavy_tails():
    noise = np.random.default_rng(10).standard_t(4, (2, 5000))
    means = np.where(np.arange(5000) < 250, 8, 0)
    wells = pd.DataFrame({"z1": means + noise[0], "z2": means + noise[1], "plate": 1})
    for options in ({"column": "z1", "plate": "plate", "direction": "up"}, {}):
        found = mixture.discover(wells, **options)
        assert (found.rule, found.null) == ("bh-and-sign", "empirical")
        assert f"the sign rule keeps {len(found.selected)} of" in found.headline()
        assert "both the Benjamini-Hochberg procedure" in gs.plots.methods(found).methods
        assert len(found.selected) > 200
        assert (found.selected >= 250).mean() < 0.09
        assert mixture.detect(wells, **options).test == "simes-and-sign"


def test_an_artefact_that_duplicates_share_is_no_signal():
    rng = np.random.default_rng(11)
    values = rng.normal(size=(5000, 1)) + 0.3 * rng.standard_t(5, (5000, 2))
    table = pd.DataFrame(values, columns=["z1", "z2"])
    assert len(mixture.discover(table, rule="sign").selected) > 1000
    assert not len(mixture.discover(table).selected)


def test_pooled_permutation_p_values_are_near_those_of_t():
    values = np.random.default_rng(12).normal(size=(16, 500))
    values[8:, :40] += 3
    found = mixture.discover(values, groups=np.arange(16) >= 8, permutations=199, moderated=False)
    expected = stats.ttest_ind(values[8:], values[:8]).pvalue
    np.testing.assert_allclose(found.cases["p_value"], expected, atol=0.01)
    assert found.rule == "permutation-bh"
    assert 36 <= len(found.selected) <= 46


def test_with_no_signal_the_screen_is_the_guaranteed_cut():
    z = sample(13, signals=0)
    found = mixture.screen(z, direction="up", min_effect=2)
    assert (found.rule, found.estimated_mdr) == ("guaranteed", pytest.approx(0.05))
    assert found.selected.tolist() == np.flatnonzero(z >= 2 - 1.6448536).tolist()
    assert mixture.screen(z, rule="distilled").selected.tolist() == np.flatnonzero(z > 0).tolist()


def test_a_capacity_is_never_met_silently():
    z = sample(14, 20_000, 400, mean=2)
    options = {"direction": "up", "min_effect": 2, "capacity": 1000}
    cut = mixture.screen(z, **options)
    assert (len(cut.selected), cut.attainable) == (1000, False)
    assert "unattainable" in cut.summary()
    assert cut.estimated_mdr == pytest.approx(1 - (cut.selected < 400).sum() / 400, abs=0.08)
    assert cut.cases_needed > 1000
    again = mixture.screen(
        sample(15, 20_000, 400, 2 * (cut.replicates_needed + 1) ** 0.5), **options
    )
    assert (again.selected < 400).sum() > 0.95 * 400
    assert mixture.screen(z, **options | {"capacity": 20_000}).attainable
    assert len(mixture.screen(z.round(), **options).selected) == 1000


def stages(count=3):
    ids = [f"c{k}" for k in range(2000)]
    return [pd.Series(sample(20 + k), ids) for k in range(count)]


def test_stages_agree_in_one_call_one_by_one_and_by_function():
    first, second, third = stages()
    whole = mixture.multistage([first, second, third])
    assert whole.finished
    assert whole.stages["purpose"].tolist() == ["screen", "screen", "discover"]
    assert (whole.selected < 200).mean() > 0.9
    assert len(whole.selected) > 120

    given = [first]
    for fresh in (second, third):
        so_far = mixture.multistage(given, planned_stages=3)
        assert not so_far.finished
        given.append(fresh[so_far.selected_ids].sample(frac=1, random_state=0))
    assert mixture.multistage(given, planned_stages=3).selected_ids == whole.selected_ids
    asked = mixture.multistage([first, lambda ids: second[ids].to_numpy(), lambda ids: third[ids]])
    assert asked.selected_ids == whole.selected_ids
    unnamed = mixture.multistage([stage.to_numpy() for stage in (first, second, third)])
    assert unnamed.selected.tolist() == whole.selected.tolist()
    pd.testing.assert_series_equal(whole.cases["z_1"], pd.Series(first.to_numpy(), name="z_1"))


def test_a_survivor_that_was_not_measured_is_reported():
    first, second = stages(2)
    found = mixture.multistage([first, second.drop("c1")], capacity=300)
    assert found.cases["fate"][1] == "not measured"
    assert any(note.startswith("Stage 2") and "'c1'" in note for note in found.notes)
    assert found.stages["selected"][0] <= 300


def test_known_parameters_are_carried_through_stages():
    found = mixture.multistage(stages(), **KNOWN)
    assert (found.selected >= 200).mean() < 0.08
    assert len(found.selected) > 165


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda a, b: a, "fresh"),
        (lambda a, b: b.rename(str.upper), "none of the survivors"),
        (lambda a, b: b.rename({"c1": "c0"}), "repeats the ids 'c0'"),
        (lambda a, b: b.to_numpy()[:7], "no ids"),
    ],
)
def test_stages_that_cannot_be_matched(second, message):
    a, b = stages(2)
    with pytest.raises(InputError, match=message):
        mixture.multistage([a, second(a, b)])


@pytest.mark.parametrize("two_sided", [False, True])
def test_a_design_delivers_in_simulation(two_sided):
    n, signals, capacity = 400_000, 8000, 40_000
    plan = mixture.design(n=n, signals=signals, effect=1, capacity=capacity, two_sided=two_sided)
    rng, fold = np.random.default_rng(30), np.abs if two_sided else np.asarray
    real = np.arange(n) < signals
    first = fold(rng.normal(real * plan.screening_replicates**0.5))
    capacity = plan.capacity
    real = real[np.argsort(-first)[:capacity]]
    assert real.sum() / signals == pytest.approx(plan.retention, abs=0.008)
    real = real[np.argsort(-fold(rng.normal(real * plan.discovery_replicates**0.5)))]
    claimed = np.flatnonzero(real.cumsum() >= 0.95 * np.arange(1, capacity + 1))[-1]
    assert real[:claimed].sum() / signals == pytest.approx(plan.power, abs=0.012)
    assert plan.power > 0.95**2


def test_a_budget_is_kept_and_more_buys_more():
    problem = {"n": 51_840, "signals": 451, "effect": 1, "discovery_cost": 5}
    best = mixture.design(**problem)
    assert best.attainable
    assert best.cost == best.plans["cost"].min()
    poor, fair = (mixture.design(**problem, budget=best.cost * share) for share in (0.3, 0.7))
    assert (poor.attainable, fair.attainable) == (False, False)
    assert poor.cost <= 0.3 * best.cost
    assert poor.power < fair.power < best.power
    with pytest.raises(InputError, match="does not cover one replicate"):
        mixture.design(**problem, budget=1000)
    with pytest.raises(InputError, match="below capacity"):
        mixture.design(**problem, capacity=400)


@pytest.mark.parametrize(
    ("problem", "region"),
    [
        ({"beta": 0.6, "r": 0.09}, "undetectable"),
        ({"beta": 0.6, "r": 0.11}, "detectable"),
        ({"beta": 0.6, "r": 0.14}, "discoverable"),
        ({"beta": 0.6, "r": 0.61}, "classifiable"),
        ({"beta": 0.6, "r": 0, "sigma": 2}, "discoverable"),
        ({"n": 10**6, "signals": 10**5, "signal_mean": 0.001}, "undetectable"),
        ({"n": 10**6, "signals": 10**5, "signal_mean": 0.1}, "detectable"),
        ({"n": 10**6, "signals": 10**5, "signal_mean": 0.001, "sigma": 0.5}, "detectable"),
        ({"n": 10**6, "signals": 63, "signal_mean": 2.63}, "discoverable"),
    ],
)
def test_regions(problem, region):
    assert mixture.boundaries(**problem).region == region


def test_results_are_declared_and_survive_json_pickling_and_saving(tmp_path):
    z = stages(1)[0].mask(lambda z: z < -2.5)
    results = [call(z) for call in (mixture.detect, mixture.fit, mixture.discover, mixture.screen)]
    results += [mixture.multistage(stages(2)), mixture.design(n=1000, signals=10, effect=1)]
    results += [mixture.boundaries(beta=0.7, r=0.3, kappa=0.2), mixture.limit_law(beta=0.8)]
    for k, result in enumerate(results):
        copy = pickle.loads(pickle.dumps(result))
        fields = json.loads(json.dumps(result.to_dict(), allow_nan=False))
        assert copy.to_dict() == fields == gs.load(gs.save(result, tmp_path / str(k))).to_dict()
        declared = parameters(type(result))
        assert fields.keys() == declared.keys()
        for name, table in result.tables.items():
            assert set(table) - {"z_1", "z_2"} <= parameters(declared[name].about.row).keys()
        assert repr(result).startswith(result.summary())
