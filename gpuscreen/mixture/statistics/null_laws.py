"""Finite-n p-values of the named detection tests, for independent scores with a known null."""

import math
from typing import Annotated, Literal, NamedTuple

import numpy as np
import scipy
from scipy import special

from gpuscreen.declare import About, check_keywords
from gpuscreen.mixture.models import NormalMixture
from gpuscreen.mixture.options import Alpha, OrderTestName
from gpuscreen.mixture.statistics.ordered import ORDER_TESTS, OrderTest, divergence_term

MOST_EXACT = 10_000
_ANCHORS = (1000, 4000)  # The sizes from which larger ones are extrapolated.
_DEEPEST = 90.0  # Beyond p = exp(-90) a bound is as useful, and far cheaper.
_HUGE_CRITICISM = 1e6
_LEAST_CRITICISM = -1e4  # Further down, the bounds round to 1, where nothing could cross them.
_LRT_RESOLUTION = 1e-6

TabledTest = Annotated[OrderTestName, About("The test.")]
Calibration = Literal["exact", "extrapolated", "bound", "approximate", "permutation"]
Count = Annotated[int, About("The number of scores.", at_least=2, at_most=10**12)]


class Tail(NamedTuple):
    log_p: float
    method: Calibration


def tail_probability(
    *, test: TabledTest, n: Count, statistic: Annotated[float, About("The observed value.")]
) -> float:
    """The chance that the statistic of n independent null scores is at least this large.

    It is exact up to n = 10,000 and extrapolated above, to within 1%.

    Examples
    --------
    >>> round(tail_probability(test="hc-plus", n=1000, statistic=3), 4)
    0.0666
    """
    given = check_keywords(tail_probability, locals())
    order, c = ORDER_TESTS[test], given["statistic"]
    return math.exp(order_tail(order, given["n"], math.asinh(c) if order.criticism else c).log_p)


def critical_value(*, test: TabledTest, n: Count, alpha: Alpha = 0.05) -> float:
    """The value that the statistic of n independent null scores reaches with probability alpha.

    Examples
    --------
    >>> round(critical_value(test="berk-jones", n=1000), 3)
    4.303
    """
    given = check_keywords(critical_value, locals())
    order = ORDER_TESTS[test]

    def excess(score: float) -> float:
        return max(order_tail(order, given["n"], score).log_p, -1e4) - math.log(alpha)

    low, high = (-20.0 if order.skips_smallest else 1e-9), 3.0
    if excess(low) <= 0:  # With very few scores, the statistic is often at its least.
        return order.statistic(low)
    while excess(high) > 0:
        low, high = high, 2 * high
    return order.statistic(scipy.optimize.brentq(excess, low, high, xtol=1e-7))


def order_tail(test: OrderTest, n: int, score: float) -> Tail:
    """The tail of an order test at `score`, as `OrderTest.score` gives it."""
    c = test.statistic(score)
    if c < _LEAST_CRITICISM or (c <= 0 and not test.skips_smallest):
        return Tail(0.0, "exact")
    if not test.criticism and c > _DEEPEST:
        sides = 1 if test.mirror_lag is None else 2
        return Tail(math.log(sides * test.last(n)) - c, "bound")
    if test.criticism and not test.skips_smallest and c > _HUGE_CRITICISM:
        return Tail(-2 * (score - math.log(2)), "exact")  # 1/c^2: only p_(1) can do this.
    depth = _depth(test, n, c)
    if depth > _DEEPEST + 1:
        return Tail(math.log(n) - depth, "bound")
    p = _exact(test, n, c) if n <= MOST_EXACT else _extrapolated(test, n, c)
    return Tail(math.log(p) if p > 0 else -math.inf, "exact" if n <= MOST_EXACT else "extrapolated")


def _ranks(last: int) -> np.ndarray:
    """Every rank up to 2,000, and then a grid that is even in the log."""
    grid = np.geomspace(min(2000, last), last, 600).round()
    return np.unique(np.concatenate([np.arange(1, min(2000, last) + 1), grid]))


def _depth(test: OrderTest, n: int, c: float) -> float:
    """Minus the log of Chernoff's bound for the single rank that crosses most easily."""
    x = _ranks(test.last(n)) / n
    bound = np.clip(test.bound(x, min(c, 1e100), n), 1e-300, 1 - 1e-16)
    if test.skips_smallest:
        x, bound = x[bound > 1 / n], bound[bound > 1 / n]
    return float(divergence_term(x, np.log(bound), np.log1p(-bound), n).min(initial=math.inf))


def _exact(test: OrderTest, n: int, c: float) -> float:
    from gpuscreen.mixture.statistics.crossing import crossing_probability  # Loads Numba.

    depth = min(_depth(test, n, c), 2 * _DEEPEST)
    negligible, none = 1e-15 * math.exp(-depth), np.empty(0)
    ranks = np.arange(1, test.last(n) + 1)
    lower = test.bound(ranks / n, c, n)
    if test.mirror_lag is None:
        return crossing_probability(n, lower, none, negligible, test.skips_smallest / n)
    mirrored = test.bound((ranks - test.mirror_lag) / n, c, n)
    if depth > 20:  # 1 - mirrored would round, and crossing both ways is too rare to matter.
        return sum(crossing_probability(n, side, none, negligible) for side in (lower, mirrored))
    return crossing_probability(n, lower, 1 - mirrored[::-1], negligible)


def _extrapolated(test: OrderTest, n: int, c: float) -> float:
    """-log(1 - p) is close to linear in the mean number of first crossings."""
    small, large = (-math.log1p(-min(_exact(test, size, c), 1 - 1e-15)) for size in _ANCHORS)
    at_small, at_large, at_n = (_first_crossings(test, size, c) for size in (*_ANCHORS, n))
    if large < 1e-9 and at_large > 0:  # The two are then proportional.
        return large * at_n / at_large
    slope = (large - small) / (at_large - at_small) if at_large != at_small else 1.0
    return -math.expm1(-large - min(max(slope, 0.0), 3.0) * (at_n - at_large))


def _first_crossings(test: OrderTest, n: int, c: float) -> float:
    """Durbin's tangent approximation to the mean number of first crossings of the boundary."""
    ranks = _ranks(n // 2)
    x = ranks / n
    bound = test.bound(x, c, n)
    slope = (test.bound(x * (1 + 1e-4), c, n) - test.bound(x * (1 - 1e-4), c, n)) / (2e-4 * x)
    binomial = scipy.stats.binom.pmf
    terms = binomial(ranks, n, bound) * np.abs(1 - (1 - x) * slope / (1 - bound))
    if test.skips_smallest:
        terms[bound <= 1 / n] = 0
    if test.mirror_lag is not None:
        bound = 1 - test.bound(1 - x, c, n)
        slope = (test.bound(1 - x * (1 - 1e-3), c, n) - (1 - bound)) / (1e-3 * x)
        terms += binomial(ranks, n, bound) * np.abs(1 - (1 - x) * slope / (1 - bound + 1e-300))
    return float(np.trapezoid(terms, ranks) + terms[0] / 2)


def maximum_tail(log_smallest_p: float, n: int) -> Tail:
    """1 - (1 - p)^n for the smallest p-value."""
    if log_smallest_p < -60:
        return Tail(log_smallest_p + math.log(n), "exact")
    log_none = n * special.log1p(-math.exp(log_smallest_p))
    return Tail(math.log(-math.expm1(log_none)), "exact")


def likelihood_ratio_tail(model: NormalMixture, n: int, log_ratio: float) -> Tail:
    """The null tail of a sum of n log likelihood ratios, by inverting its Laplace transform.

    Each term is log(1 - eps) plus a gain that is never negative. The method is Abate and Whitt's
    Fourier series with Euler summation, whose cost does not depend on n.
    """
    z = np.arange(-10, 10, 0.004)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    total = log_ratio - n * math.log1p(-model.proportion)
    gains = np.minimum(np.logaddexp(0, -model.log_odds(z)), 2 * total)  # Larger ones act alike.
    mean = float(weights @ gains)
    spread = math.sqrt(n * (weights @ (gains - mean) ** 2))
    # Counting from just below where the sum can fall keeps the series short when n is large.
    origin = max(n * gains.min(), n * mean - 15 * spread)
    span = total - origin
    if span <= 1e-250:
        return Tail(0.0, "exact")

    damping, terms, averaged = 20.0, 300, 20
    k = np.arange(terms + averaged + 1)
    s = (damping + 2j * math.pi * k) / (2 * span)
    centre = min(mean, total / n)
    one = special.log1p(special.expm1(-np.outer(s, gains - centre)) @ weights)
    transform = np.exp(n * one - s * (n * centre - origin)) / s
    series = (-1.0) ** k * transform.real * np.where(k == 0, 0.5, 1)
    euler = special.binom(averaged, np.arange(averaged + 1)) / 2**averaged
    p = 1 - math.exp(damping / 2) / span * (euler @ series.cumsum()[terms:])
    if p < _LRT_RESOLUTION:  # By Markov's inequality p is at most the reciprocal of the ratio.
        return Tail(min(math.log(_LRT_RESOLUTION), -log_ratio), "bound")
    return Tail(min(0.0, math.log(p)), "exact")
