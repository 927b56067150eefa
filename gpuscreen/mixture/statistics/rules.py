"""Selection rules on arrays. Cases with equal keys are always taken or left together."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from gpuscreen.mixture.models import robust_normal
from gpuscreen.mixture.statistics.global_tests import OrderedP, log_p_value
from gpuscreen.runtime.threads import by_chunks

_OUTLIER_LEVEL = 0.05


@dataclass(frozen=True)
class Ranking:
    """Cases ranked by a key, smallest first, and the false discovery rate of stopping at each."""

    keys: np.ndarray
    rates: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """From the smallest keys, sorted, and their ranks."""
    horizon: Callable[[float], float]
    """For a level, a key such that if the rule stops before it, no later key can pass."""

    def select(self, level: float) -> np.ndarray:
        """Take the most cases whose rate is at most `level`."""
        # Indexing by a mask is several times slower where about half of it is true.
        ordered = self.keys.compress(self.keys <= self.horizon(level))
        ordered.sort()
        passing = np.flatnonzero(self._rates_between_ties(ordered) <= level)
        if len(passing) and passing[-1] == len(ordered) - 1:
            ordered = np.sort(self.keys)
            passing = np.flatnonzero(self._rates_between_ties(ordered) <= level)
        return self.keys <= ordered[passing[-1]] if len(passing) else np.zeros(len(self.keys), bool)

    def q_values(self) -> np.ndarray:
        """The lowest level at which each case is selected."""
        order = np.argsort(self.keys)
        rates = self._rates_between_ties(self.keys[order])
        np.minimum.accumulate(rates[::-1], out=rates[::-1])
        q = np.empty(len(order))
        q[order] = np.minimum(rates, 1, out=rates)
        return q

    def _rates_between_ties(self, ordered: np.ndarray) -> np.ndarray:
        rates = self.rates(ordered, np.arange(1, len(ordered) + 1))
        rates[:-1][ordered[:-1] == ordered[1:]] = math.inf
        return rates


def by_local_rate(log_odds: np.ndarray) -> Ranking:
    """Cai and Sun's Procedure 1: the rate is the mean local false discovery rate so far."""
    return Ranking(
        log_odds,
        lambda ordered, ranks: by_chunks(special.expit, ordered).cumsum() / ranks,
        lambda level: max(1.0, special.logit(level)),
    )


def by_p_value(p: np.ndarray) -> Ranking:
    """Benjamini and Hochberg's rule."""
    return Ranking(p, lambda ordered, ranks: ordered * len(p) / ranks, lambda level: level)


def by_extremity(extreme: np.ndarray, side: int, tests: int | None = None) -> Ranking:
    """Benjamini and Hochberg's rule, converting to p-values only the scores that might pass.

    Args:
        tests: How many scores there are, if these are only the strongest.
    """
    # A p-value that lies exactly on the line must still pass after its round trip through z.
    count = (tests or len(extreme)) * (1 - 1e-12)

    def rates(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        p = by_chunks(lambda keys: np.exp(log_p_value(-keys, side)), ordered)
        return p * count / ranks

    tails = 1 if side else 2
    return Ranking(-extreme, rates, lambda level: special.ndtri(level / tails) + 1e-9)


def by_sign(evidence: np.ndarray) -> Ranking:
    """Barber and Candès's rule, for evidence whose sign is a coin toss under the null.

    The count of equally strong negative values estimates the false discoveries.
    """
    negative = np.sort(-evidence[evidence < 0])

    def rates(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        against = len(negative) - np.searchsorted(negative, -ordered)
        return np.where(ordered < 0, (1 + against) / ranks, math.inf)

    return Ranking(-evidence, rates, lambda level: 0.0)


def agreement(halves: np.ndarray, side: int = 0) -> np.ndarray:
    """The weaker half's size, positive if the halves agree in sign.

    Args:
        halves: Two independent, centred scores of each case, as 2 x cases.
    """
    values = np.sign(halves[0] * halves[1]) * np.abs(halves).min(axis=0)
    if side:  # The stronger half gives the side, which leaves the weaker's sign free.
        values[side * halves.sum(axis=0) <= 0] = 0
    return np.nan_to_num(values)


def replicates_have_outliers(halves: np.ndarray) -> bool:
    """Plain hits do not count: their size varies between replicates whatever the noise is."""
    pairs = halves[:, ~np.isnan(halves).any(axis=0)]
    differences = pairs[0] - pairs[1]
    plain_hit = agreement(pairs) > 3 * robust_normal(np.sort(differences)).sd
    noise = differences[~plain_hit] if plain_hit.mean() < 0.5 else differences
    return has_outliers(np.sort(noise))


def has_outliers(ordered: np.ndarray, ignored_side: int = 0) -> bool:
    """Whether sorted values reach further than a normal with their median and quartiles."""
    standard = robust_normal(ordered).standardise(ordered)
    extreme = np.where(ignored_side * standard > 0, 0, np.abs(standard))
    return OrderedP.of(extreme, 0).log_simes() <= math.log(_OUTLIER_LEVEL)


def signal_chances(log_odds: np.ndarray) -> np.ndarray:
    return by_chunks(lambda odds: special.expit(-odds), log_odds)


def keep_all_but(log_odds: np.ndarray, mdr: float, signals: float | None = None) -> np.ndarray:
    """Cai and Sun's Procedure 2: keep the fewest cases that leave out `mdr` of the signals.

    Args:
        signals: How many there are; by default the sum of their posterior probabilities.
    """
    weakest_first = np.sort(log_odds)[::-1]
    lost = signal_chances(weakest_first).cumsum()
    dropped = np.searchsorted(lost, mdr * (lost[-1] if signals is None else signals), side="right")
    if dropped == len(lost):
        return np.zeros(len(lost), bool)
    return log_odds <= weakest_first[dropped]


def chance_below(cut: float, effect: float, side: int) -> float:
    """The chance that a unit-variance signal of size `effect` has an extremity below `cut`."""
    return float(special.ndtr(cut - effect) - (0 if side else special.ndtr(-cut - effect)))


def guaranteed_cut(effect: float, mdr: float, side: int) -> float:
    """The extremity that a signal of at least `effect` misses with probability at most `mdr`."""
    from scipy.optimize import brentq  # Slow to import.

    if side:
        return effect + float(special.ndtri(mdr))
    return brentq(lambda cut: chance_below(cut, effect, 0) - mdr, 0, effect + 10, xtol=1e-13)
