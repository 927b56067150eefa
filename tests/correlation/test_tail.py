"""The per-pair tail and its inverse, against mpmath and scipy.stats."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gpuscreen.correlation.theory import tail

SIZES = [3, 4, 5, 20, 101, 202, 1000, 10**6, 10**9]
seeded = settings(derandomize=True, deadline=None, database=None)


def precise_log_tail(rho, n):
    """Integrate the density of r in 25 digits, substituting s = a log(x / (1 - r^2))."""
    with mpmath.workdps(25):
        rho, a = mpmath.mpf(rho), mpmath.mpf(n - 2) / 2
        log_x = mpmath.log1p(-rho) + mpmath.log1p(rho)
        integral = mpmath.quad(
            lambda s: mpmath.exp(-s) / mpmath.sqrt(-mpmath.expm1(log_x - s / a)), [0, 1, 10, 60]
        )
        return float(a * log_x + mpmath.log(integral / (a * mpmath.beta(a, 0.5))))


@pytest.mark.parametrize("n", SIZES)
def test_matches_mpmath_from_the_centre_to_the_far_tail(n):
    t = np.array([0.1, 1.5, 9.9, 10.1, 1e3, 1e7])
    rho = t / np.sqrt(t**2 + n - 2)
    expected = [precise_log_tail(value, n) for value in rho]
    np.testing.assert_allclose([tail.log_tail(value, n) for value in rho], expected, rtol=1e-12)
    np.testing.assert_allclose(tail.log_tail(rho, n), expected, rtol=1e-12)


def test_matches_pearsonr():
    x, y = np.random.default_rng(0).normal(size=(2, 200, 12))
    result = stats.pearsonr(x, x + y, axis=1)
    np.testing.assert_allclose(np.exp(tail.log_tail(abs(result.statistic), 12)), result.pvalue)


def test_stays_right_where_the_tail_underflows():
    assert tail.log_tail(0.95, 1000) / math.log(10) == pytest.approx(-506.06, abs=0.005)


@pytest.mark.parametrize("n", SIZES)
def test_arrays_agree_with_scalars_in_every_cell(n):
    spread = np.geomspace(1e-16, 1, 300)
    rho = np.concatenate([np.linspace(0, 1, 500), np.geomspace(1e-5, 1, 900), spread, 1 - spread])
    scalars = [tail.log_tail(value, n) for value in rho]
    np.testing.assert_allclose(tail.log_tail(rho, n), scalars, rtol=1e-12)


@pytest.mark.parametrize("n", SIZES)
def test_ends_of_the_range(n):
    rounded_past_one = 1 + 2**-52
    logs = tail.log_tail(np.array([0, 1, rounded_past_one]), n)
    assert logs.tolist() == [0, -math.inf, -math.inf]
    assert [tail.rho_at(log_p, n) for log_p in (1.0, 0.0, -math.inf)] == [0, 0, 1]
    assert [tail.one_minus_rho_at(log_p, n) for log_p in (0.0, -math.inf)] == [1, 0]


def test_a_value_does_not_depend_on_its_neighbours():
    rho = np.random.default_rng(1).random((150, 150))
    logs = tail.log_tail(rho, 30)
    assert np.array_equal(tail.log_tail(rho.T[::7], 30), logs.T[::7])
    assert tail.log_tail(rho[-1, -1:], 30) == logs[-1, -1]
    assert tail.log_tail(np.empty((0, 2)), 30).shape == (0, 2)


@seeded
@given(st.floats(1e-250, 1, exclude_max=True), st.integers(3, 10**9) | st.integers(3, 50))
def test_inverse_undoes_the_tail(rho, n):
    log_p = tail.log_tail(rho, n)
    assert tail.rho_at(log_p, n) == pytest.approx(rho, rel=1e-11, abs=0)
    assert tail.one_minus_rho_at(log_p, n) == pytest.approx(1 - rho, rel=1e-11, abs=0)
    assert tail.fisher_z_at(log_p, n) == pytest.approx(math.atanh(rho), rel=1e-11, abs=0)


def test_one_minus_rho_survives_a_threshold_that_rounds_to_one():
    assert tail.rho_at(-200.0, 4) == 1
    assert tail.one_minus_rho_at(-200.0, 4) == pytest.approx(math.exp(-200), rel=1e-12, abs=0)
