"""Detection: statistics against their definitions, and p-values against simulation."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from gpuscreen import InputError, mixture
from gpuscreen.mixture.models import TwoPoint
from gpuscreen.mixture.statistics import global_tests
from gpuscreen.mixture.statistics.global_tests import ORDER_TESTS

NAMED = [*ORDER_TESTS, "simes", "max", "mean"]


def by_definition(test, p):
    """Along the last axis, in plain doubles."""
    p, n = np.sort(p), p.shape[-1]
    x = np.arange(1, n + 1) / n
    criticism = math.sqrt(n) * (x - p) / np.sqrt(p * (1 - p))

    def divergence(x):
        return n * (special.rel_entr(x, p) + special.rel_entr(1 - x, 1 - p))

    too_small = np.where(p < x, divergence(x), 0)
    terms = {
        "hc": criticism,
        "hc-abs": np.abs(criticism),
        "hc-plus": np.where(p > 1 / n, criticism, -np.inf)[..., : n // 2],
        "berk-jones": too_small[..., : n // 2],
        "berk-jones-two-sided": np.maximum(too_small, (p > x - 1 / n) * divergence(x - x[0])),
    }
    return terms[test].max(axis=-1)


@pytest.mark.parametrize("test", ORDER_TESTS)
@pytest.mark.parametrize("direction", ["both", "up", "down"])
def test_statistics_match_their_definitions(test, direction):
    rng = np.random.default_rng(1)
    for n, scale, shift in [(11, 1, 0), (90, 0.8, 0), (700, 1, 0.1), (2500, 1.03, 0)]:
        z = rng.normal(shift, scale, n)
        p = {"both": 2 * stats.norm.sf(abs(z)), "up": stats.norm.sf(z), "down": stats.norm.cdf(z)}
        found = mixture.detect(z, test=test, direction=direction)
        assert found.statistic == pytest.approx(by_definition(test, p[direction]), rel=1e-7)


@pytest.mark.parametrize("test", ORDER_TESTS)
@pytest.mark.parametrize("n", [10, 37])
def test_tails_match_simulation(test, n):
    values = by_definition(test, np.random.default_rng(2).random((40_000, n)))
    for share in (0.4, 0.05):
        cut = np.quantile(values, 1 - share)
        found = mixture.tail_probability(test=test, n=n, statistic=cut)
        assert found == pytest.approx(share, abs=4 * math.sqrt(share / 40_000))


@pytest.mark.parametrize("test", ORDER_TESTS)
def test_extrapolation_joins_the_exact_tail_and_inverts(test):
    cut = mixture.critical_value(test=test, n=1000, alpha=0.01)
    assert mixture.tail_probability(test=test, n=1000, statistic=cut) == pytest.approx(0.01, 1e-5)
    exact, beyond, huge = (
        mixture.tail_probability(test=test, n=n, statistic=cut) for n in (10**4, 10**4 + 1, 10**8)
    )
    assert beyond == pytest.approx(exact, rel=0.005)
    assert exact * 0.999 < huge < 3 * exact


def test_simes_max_and_mean():
    z = np.random.default_rng(3).normal(0.05, 1, 5000)
    simes = stats.false_discovery_control(2 * stats.norm.sf(abs(z))).min()
    assert mixture.detect(z, test="simes").p_value == pytest.approx(simes)
    assert mixture.detect(z, test="max").p_value == pytest.approx(
        1 - stats.norm.cdf(z.max()) ** 5000
    )
    assert mixture.detect(z, test="mean").p_value == pytest.approx(
        stats.norm.sf(z.sum() / 5000**0.5)
    )


@pytest.mark.parametrize("test", [*NAMED, "auto"])
def test_a_huge_score_gives_a_finite_log(test):
    z = np.append(np.random.default_rng(4).normal(size=300), 300)
    found = mixture.detect(z, test=test)
    assert math.isfinite(found.log10_p)
    assert found.detected == (test != "hc-plus")


@pytest.mark.parametrize(
    ("n", "model"),
    [(10, TwoPoint(0.1, 3)), (40, TwoPoint(0.1, 0, 2)), (200, TwoPoint(0.02, 2, 0.5))],
)
def test_the_likelihood_ratio_has_its_simulated_law(n, model):
    z = np.random.default_rng(5).normal(size=(10_000, n))
    ratios = np.exp(z**2 / 2 - ((z - model.mean) / model.sd) ** 2 / 2) / model.sd
    logs = np.log1p(model.proportion * (ratios - 1)).sum(axis=1)
    row = np.argsort(logs)[9500]
    found = mixture.detect(
        z[row], test="lrt", proportion=model.proportion, signal_mean=model.mean, signal_sd=model.sd
    )
    assert found.statistic == pytest.approx(logs[row])
    assert found.p_value == pytest.approx(0.05, abs=0.008)


def test_the_likelihood_ratio_of_1e8_faint_signals_is_normal():
    n, model = 10**8, TwoPoint(0.025, 0.004)
    variance = n * model.proportion**2 * math.expm1(model.mean**2)
    tail = global_tests.likelihood_ratio_tail(
        model.mixture, n, 1.645 * variance**0.5 - variance / 2
    )
    assert math.exp(tail.log_p) == pytest.approx(0.05, abs=2e-4)


def test_a_wide_centre_is_named_by_the_default_and_by_a_named_test():
    z = np.random.default_rng(6).normal(0, 1.2, 10_000)
    default, named = mixture.detect(z), mixture.detect(z, test="berk-jones")
    assert (default.test, default.null) == ("simes", "theoretical")
    assert default.fitted_null_sd == pytest.approx(1.2, abs=0.02)
    assert "times as wide as the stated null" in default.headline()
    assert not mixture.detect(z, null="empirical").detected
    assert (named.detected, named.null) == (True, "theoretical")
    assert "centre of the scores is N(" in named.notes[0]
    assert mixture.detect(z, independent=True, null_sd=1.2).test == "berk-jones"
    assert not mixture.detect(z, independent=True, null_sd=1.2).detected
    assert mixture.detect(z, test="berk-jones", null="empirical").calibration == "approximate"


@pytest.mark.parametrize("test", ["hc-abs", "berk-jones-two-sided"])
def test_p_values_of_one_are_refused_where_they_are_infinite(test):
    with pytest.raises(InputError, match="p-value of 1"):
        mixture.detect([0.01, 0.3, 1, 1], kind="p", test=test)


@pytest.mark.parametrize("test", NAMED)
def test_permuting_matches_brute_force(test):
    values = np.random.default_rng(7).normal(size=(8, 40))
    if test == "max":  # SciPy is slow with gaps, so once will do.
        values[0, :5] = np.nan
    groups = np.arange(8) >= 3
    values[groups, :3] += 2

    def statistic(second):
        p = stats.ttest_ind(
            values[second], values[~second], alternative="greater", nan_policy="omit"
        ).pvalue
        if test == "simes":
            return -(np.sort(p) / np.arange(1, 41))[:20].min()
        z = stats.norm.isf(p)
        return z.max() if test == "max" else z.sum() if test == "mean" else by_definition(test, p)

    every = [np.isin(range(8), chosen) for chosen in itertools.combinations(range(8), 5)]
    expected = np.mean([statistic(second) >= statistic(groups) for second in every])
    found = mixture.detect(values, groups=groups, test=test, direction="up", moderated=False)
    assert (found.calibration, found.p_value) == ("permutation", pytest.approx(expected))


def test_permuting_is_seeded_and_can_be_cancelled():
    values, groups = np.random.default_rng(8).normal(size=(30, 50)), np.arange(30) % 2
    p = [mixture.detect(values, groups=groups, permutations=199, seed=s).p_value for s in (1, 1, 4)]
    assert p[0] == p[1] != p[2]

    def stop(done, total):
        raise TimeoutError

    with pytest.raises(TimeoutError):
        mixture.detect(values, groups=groups, progress=stop)
    with pytest.raises(InputError, match="at least 100"):
        mixture.detect(values, groups=groups, permutations=19, alpha=0.01)


def test_three_against_three_falls_back_on_the_scores():
    values = np.random.default_rng(9).normal(size=(6, 2000))
    values[3:, :100] += 30
    found = mixture.discover(values, groups=list("aaabbb"))
    assert (found.rule, found.null) == ("bh", "theoretical")
    assert set(range(100)) <= set(found.selected)
    named = mixture.detect(values, groups=list("aaabbb"), test="hc", direction="both")
    assert any("below 0.1" in note for note in named.notes)


@pytest.mark.parametrize(("beta", "sigma"), [(0.6, 1), (0.75, 1), (0.55, 0.4)])
def test_normal_limit_laws(beta, sigma):
    law = mixture.limit_law(beta=beta, sigma=sigma)
    variance = 1 / (sigma * math.sqrt(2 - sigma**2)) / (2 if beta == 0.75 else 1)
    error = stats.norm.sf(math.sqrt(variance) / 2)
    assert (law.type_1_error, law.type_2_error) == pytest.approx((error, error))
    expected = stats.norm.pdf(law.densities["log_ratio"], variance / 2, math.sqrt(variance))
    np.testing.assert_allclose(law.densities["alternative"], expected, atol=1e-9)


def test_the_other_limit_law_is_its_integral():
    law = mixture.limit_law(beta=0.9)
    y = np.arange(-14, 70, 0.01)
    levy = np.expm1(0.7j * np.log1p(np.exp(y))) - 0.7j * np.exp(y)
    integral = law.scale * np.trapezoid(levy * np.exp(-law.index * y), y)
    assert law.exponent(0.7) == pytest.approx(integral, rel=1e-3)
    assert law.exponent(0.0, alternative=True) == 0
    with pytest.raises(InputError, match="larger beta"):
        mixture.limit_law(beta=0.6, sigma=2)
