"""Statistics of ordered p-values: Simes, Higher Criticism and Berk-Jones.

Each is the largest over i of a term that rises with x = i/n and falls with p_(i). The terms work
on log p and log(1 - p), which stay finite where p underflows or rounds to 1.
"""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

Term = Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]
"""A function of x, log p, log(1 - p) and n."""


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


def log_simes(p: OrderedP, last: int | None = None) -> float:
    """The log of min n p_(i) / i, a p-value that tolerates positive dependence."""
    return min(0.0, -p.largest(lambda x, log_p, _, n: np.log(x) - log_p, last=last))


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


ORDER_TESTS = {
    "hc": OrderTest(criticism=True),
    "hc-abs": OrderTest(criticism=True, mirror_lag=1),
    "hc-plus": OrderTest(criticism=True, lower_half=True, skips_smallest=True),
    "berk-jones": OrderTest(criticism=False, lower_half=True),
    "berk-jones-two-sided": OrderTest(criticism=False, mirror_lag=0),
}
