"""Tests of the global null, with p-values that are right at finite n for independent scores.

Simes, Higher Criticism and Berk-Jones are each the largest over i of a term that rises with x = i/n
and falls with p_(i). Terms take log p and log(1 - p), which stay finite where p rounds to 0 or 1.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import scipy
from scipy import special

from gpuscreen.declare import About, check_keywords
from gpuscreen.mixture.models import NormalMixture
from gpuscreen.mixture.options import Alpha, OrderTestName

MOST_EXACT = 10_000
_ANCHORS = (1000, 4000)  # The sizes from which larger ones are extrapolated.
_DEEPEST = 90.0  # Beyond p = exp(-90) a bound is as useful, and far cheaper.
_HUGE_CRITICISM = 1e6
_LEAST_CRITICISM = -1e4  # Further down, the bounds round to 1, where nothing could cross them.
_LRT_RESOLUTION = 1e-6

TabledTest = Annotated[OrderTestName, About("The test.")]
Calibration = Literal["exact", "extrapolated", "bound", "approximate", "permutation"]
Count = Annotated[int, About("The number of scores.", at_least=2, at_most=10**12)]
Term = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
"""A function of x, log p, log(1 - p) and n."""


class Tail(NamedTuple):
    log_p: float
    method: Calibration


def log_p_value(extreme: np.ndarray | float, side: int) -> np.ndarray:
    """The log of the normal p-value of an `extremity`."""
    return special.log_ndtr(-extreme) + (0.0 if side else math.log(2))


@dataclass(frozen=True)
class OrderedP:
    """Rising p-values, held as falling extremities and converted only where they are needed."""

    falling: np.ndarray
    side: int
    mirrored: bool = False
    """Whether this stands for the values 1 - p, also rising."""

    @classmethod
    def of(cls, extreme: np.ndarray, side: int) -> Self:
        return cls(np.sort(extreme)[::-1], side)

    def logs(self, index: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """log p and log(1 - p) at these ranks, counted from 0."""
        extreme = self.falling[index]
        if self.side:
            log_rest = special.log_ndtr(extreme)
        else:
            log_rest = np.log(np.maximum(special.erf(extreme / math.sqrt(2)), 1e-300))
        log_p = log_p_value(extreme, self.side)
        return (log_rest, log_p) if self.mirrored else (log_p, log_rest)

    def largest(self, term: Term, first: int = 0, last: int | None = None, lag: int = 0) -> float:
        """The largest term over ranks first..last-1, with x = (i - lag)/n.

        Within a block of ranks no term exceeds the one made from its smallest p and its largest x,
        so all but a few blocks are dismissed without converting their scores.
        """
        n = len(self.falling)
        last = n if last is None else last
        if first >= last:
            return -math.inf
        block = max(8, math.isqrt(n) // 8)
        starts = np.arange(first, last, block)
        logs = self.logs(starts)
        best = term((starts + 1 - lag) / n, *logs, n).max()
        bounds = term((np.minimum(starts + block, last) - lag) / n, *logs, n)
        index = (starts[bounds > best, None] + np.arange(block)).ravel()
        index = index[index < last]
        return float(term((index + 1 - lag) / n, *self.logs(index), n).max(initial=best))

    def log_simes(self, last: int | None = None) -> float:
        """The log of min n p_(i) / i, a p-value that tolerates positive dependence."""
        return min(0.0, -self.largest(lambda x, log_p, _, n: np.log(x) - log_p, last=last))


def divergence_term(x: np.ndarray, log_p: np.ndarray, log_rest: np.ndarray, n: int) -> np.ndarray:
    """n KL(x, p) where p < x, and 0 elsewhere."""
    entropy = special.xlogy(x, x) + special.xlog1py(1 - x, -x)
    return np.where(np.exp(log_p) < x, n * (entropy - x * log_p - (1 - x) * log_rest), 0.0)


def criticism_term(x: np.ndarray, log_p: np.ndarray, log_rest: np.ndarray, n: int) -> np.ndarray:
    """asinh of sqrt(n) (x - p) / sqrt(p (1 - p)); the term itself overflows beyond z = 53."""
    excess = np.where(x < 0.5, x - np.exp(log_p), np.exp(log_rest) - (1 - x))
    with np.errstate(divide="ignore"):
        log_size = np.log(np.abs(excess)) + (math.log(n) - log_p - log_rest) / 2
    return np.sign(excess) * np.logaddexp(log_size, np.logaddexp(0, 2 * log_size) / 2)


@dataclass(frozen=True)
class OrderTest:
    """One of the family, described so that its value and its null law share a definition."""

    criticism: bool
    """Higher Criticism, or else Berk-Jones."""
    lower_half: bool = False
    """Whether only i <= n/2 counts."""
    skips_smallest: bool = False
    """Whether only p_(i) > 1/n counts."""
    mirror_lag: int | None = None
    """If too few small p-values count too: the lag at which the values 1 - p are judged."""

    def last(self, n: int) -> int:
        return n // 2 if self.lower_half else n

    def score(self, p: OrderedP) -> float:
        """The statistic, on a scale that cannot overflow; see `statistic`."""
        n, first = len(p.falling), 0
        term = criticism_term if self.criticism else divergence_term
        if self.skips_smallest:
            first = bisect.bisect(range(n), -math.log(n), key=lambda i: float(p.logs(i)[0]))
        best = p.largest(term, first, self.last(n))
        if self.mirror_lag is not None:
            mirror = OrderedP(p.falling[::-1], p.side, mirrored=True)
            best = max(best, mirror.largest(term, lag=self.mirror_lag))
        return best

    def statistic(self, score: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.sinh(score)) if self.criticism else score

    def bound(self, x: np.ndarray, c: float, n: int) -> np.ndarray:
        """The p-value at or below which the term at x reaches c."""
        if self.criticism and c < 0:
            return 1 - self.bound(1 - x, -c, n)
        if self.criticism:
            g = max(c * c / n, 1e-300)
            return 2 * x * x / (2 * x + g + np.sqrt(g * g + 4 * g * x * (1 - x)))
        low, high = np.log(x) - 1 - c / (n * x), np.log(x)
        for _ in range(62):  # Bisection in log p.
            middle = np.minimum((low + high) / 2, -1e-300)
            beyond = divergence_term(x, middle, np.log(-np.expm1(middle)), n) > c
            low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
        return np.exp(low)

    def tail(self, n: int, score: float) -> Tail:
        """The chance that n independent null scores reach `score`."""
        c = self.statistic(score)
        if c < _LEAST_CRITICISM or (c <= 0 and not self.skips_smallest):
            return Tail(0.0, "exact")
        if not self.criticism and c > _DEEPEST:
            sides = 1 if self.mirror_lag is None else 2
            return Tail(math.log(sides * self.last(n)) - c, "bound")
        if self.criticism and not self.skips_smallest and c > _HUGE_CRITICISM:
            return Tail(-2 * (score - math.log(2)), "exact")  # 1/c^2: only p_(1) can do this.
        depth = self._depth(n, c)
        if depth > _DEEPEST + 1:
            return Tail(math.log(n) - depth, "bound")
        exact = n <= MOST_EXACT
        p = self._exact(n, c) if exact else self._extrapolated(n, c)
        return Tail(math.log(p) if p > 0 else -math.inf, "exact" if exact else "extrapolated")

    def _depth(self, n: int, c: float) -> float:
        """Minus the log of Chernoff's bound for the single rank that crosses most easily."""
        x = _ranks(self.last(n)) / n
        bound = np.clip(self.bound(x, min(c, 1e100), n), 1e-300, 1 - 1e-16)
        if self.skips_smallest:
            x, bound = x[bound > 1 / n], bound[bound > 1 / n]
        return float(divergence_term(x, np.log(bound), np.log1p(-bound), n).min(initial=math.inf))

    def _exact(self, n: int, c: float) -> float:
        from gpuscreen.mixture.statistics.crossing import crossing_probability  # Loads Numba.

        depth = min(self._depth(n, c), 2 * _DEEPEST)
        negligible, none = 1e-15 * math.exp(-depth), np.empty(0)
        ranks = np.arange(1, self.last(n) + 1)
        lower = self.bound(ranks / n, c, n)
        if self.mirror_lag is None:
            return crossing_probability(n, lower, none, negligible, self.skips_smallest / n)
        mirrored = self.bound((ranks - self.mirror_lag) / n, c, n)
        if depth > 20:  # 1 - mirrored would round, and crossing both ways is negligible.
            return sum(crossing_probability(n, one, none, negligible) for one in (lower, mirrored))
        return crossing_probability(n, lower, 1 - mirrored[::-1], negligible)

    def _extrapolated(self, n: int, c: float) -> float:
        """-log(1 - p) is close to linear in the mean number of first crossings."""
        small, large = (-math.log1p(-min(self._exact(size, c), 1 - 1e-15)) for size in _ANCHORS)
        at_small, at_large, at_n = (self._first_crossings(size, c) for size in (*_ANCHORS, n))
        if large < 1e-9 and at_large > 0:  # The two are then proportional.
            return large * at_n / at_large
        slope = (large - small) / (at_large - at_small) if at_large != at_small else 1.0
        return -math.expm1(-large - min(max(slope, 0.0), 3.0) * (at_n - at_large))

    def _first_crossings(self, n: int, c: float) -> float:
        """Durbin's tangent approximation to the mean number of first crossings of the boundary."""
        ranks = _ranks(n // 2)
        x = ranks / n
        bound = self.bound(x, c, n)
        slope = (self.bound(x * (1 + 1e-4), c, n) - self.bound(x * (1 - 1e-4), c, n)) / (2e-4 * x)
        pmf = scipy.stats.binom.pmf
        terms = pmf(ranks, n, bound) * np.abs(1 - (1 - x) * slope / (1 - bound))
        if self.skips_smallest:
            terms[bound <= 1 / n] = 0
        if self.mirror_lag is not None:
            bound = 1 - self.bound(1 - x, c, n)
            slope = (self.bound(1 - x * (1 - 1e-3), c, n) - (1 - bound)) / (1e-3 * x)
            terms += pmf(ranks, n, bound) * np.abs(1 - (1 - x) * slope / (1 - bound + 1e-300))
        return float(np.trapezoid(terms, ranks) + terms[0] / 2)


def _ranks(last: int) -> np.ndarray:
    """Every rank up to 2,000, and then a grid that is even in the log."""
    grid = np.geomspace(min(2000, last), last, 600).round()
    return np.unique(np.concatenate([np.arange(1, min(2000, last) + 1), grid]))


ORDER_TESTS = {
    "hc": OrderTest(criticism=True),
    "hc-abs": OrderTest(criticism=True, mirror_lag=1),
    "hc-plus": OrderTest(criticism=True, lower_half=True, skips_smallest=True),
    "berk-jones": OrderTest(criticism=False, lower_half=True),
    "berk-jones-two-sided": OrderTest(criticism=False, mirror_lag=0),
}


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
    return math.exp(order.tail(given["n"], math.asinh(c) if order.criticism else c).log_p)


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
        return max(order.tail(given["n"], score).log_p, -1e4) - math.log(alpha)

    low, high = (-20.0 if order.skips_smallest else 1e-9), 3.0
    if excess(low) <= 0:  # With very few scores, the statistic is often at its least.
        return order.statistic(low)
    while excess(high) > 0:
        low, high = high, 2 * high
    return order.statistic(scipy.optimize.brentq(excess, low, high, xtol=1e-7))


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
