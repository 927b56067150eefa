"""Two-group models of scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from gpuscreen.runtime.threads import by_chunks

_LEAST_SD = 1e-30  # Its square, and those of scores in its units, must stay in range.
_TABLE_REACH = 12.0
_TABLE_POINTS = 2401


class Normal(NamedTuple):
    """A normal null."""

    mean: float
    sd: float

    def standardise(self, z: np.ndarray) -> np.ndarray:
        return z if self == STANDARD else (z - self.mean) / self.sd

    def __str__(self) -> str:
        if self == STANDARD:
            return "N(0, 1)"
        return f"N({round(self.mean / self.sd, 3) * self.sd + 0.0:.3g}, {self.sd:.3g}^2)"


STANDARD = Normal(0.0, 1.0)


def extremity(u: np.ndarray, side: int) -> np.ndarray:
    """How far standard scores lie towards the signals: up (1), down (-1) or either way (0)."""
    return side * u if side else np.abs(u)


def robust_normal(ordered: np.ndarray) -> Normal:
    """The median and scaled interquartile range of sorted values, without a pass over them."""
    ranks = np.array([0.25, 0.5, 0.75]) * (len(ordered) - 1)
    below, above = ordered[ranks.astype(int)], ordered[np.ceil(ranks).astype(int)]
    low, median, high = (below + ranks % 1 * (above - below)).tolist()
    return Normal(median, max((high - low) / 1.349 or float(ordered.std()) or 1.0, _LEAST_SD))


class Tabulated:
    """A function known on an even grid, read off by linear interpolation with no search."""

    def __init__(self, low: float, high: float, values: np.ndarray) -> None:
        self._low, self._values = low, values
        self._density = (len(values) - 1) / (high - low)
        self._rises = np.append(np.diff(values), 0.0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The function at x; beyond the grid, its value at the nearer end."""
        place = np.clip((x - self._low) * self._density, 0, len(self._values) - 1)
        cell = place.astype(np.intp)
        return (place - cell) * self._rises[cell] + self._values[cell]


class Model(NamedTuple):
    """A null, the share of signals, and how likely each score is to be null."""

    null: Normal
    proportion: float
    standard_log_odds: Callable[[np.ndarray], np.ndarray]

    def log_odds(self, z: np.ndarray) -> np.ndarray:
        """The logit of the local FDR, which still ranks cases where that rate rounds to 0 or 1."""
        return by_chunks(lambda chunk: self.standard_log_odds(self.null.standardise(chunk)), z)


class NormalMixture(NamedTuple):
    """Normal components of signals, beside a null that is N(0, 1)."""

    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray

    @property
    def proportion(self) -> float:
        return float(self.weights.sum())

    def log_odds(self, u: np.ndarray) -> np.ndarray:
        distances = (u - self.means[:, None]) / self.sds[:, None]
        terms = np.log(self.weights / self.sds)[:, None] + (u - distances) * (u + distances) / 2
        log_signal = terms.max(axis=0)
        if len(terms) > 1:
            log_signal += np.log(np.exp(terms - log_signal).sum(axis=0))
        return math.log(max(1 - self.proportion, 1e-300)) - log_signal

    def tabulated(self, side: int, monotone: bool) -> Callable[[np.ndarray], np.ndarray]:
        """`log_odds`, with the many components of a fit evaluated once, on a grid.

        If it is `monotone`, a score further into a tail is never the likelier to be null. Where the
        local FDR would rise again, as beyond a narrow component, isotonic regression pools it.
        """
        u = np.linspace(-_TABLE_REACH, _TABLE_REACH, _TABLE_POINTS)
        lfdr = np.clip(special.expit(self.log_odds(u)), 1e-200, 1 - 1e-12)
        density, centre = np.exp(-u * u / 2) / lfdr, len(u) // 2
        if monotone:
            isotonic = scipy.optimize.isotonic_regression
            for tail in [np.s_[::side]] if side else [np.s_[centre:], np.s_[centre - 1 :: -1]]:
                lfdr[tail] = isotonic(lfdr[tail], weights=density[tail], increasing=False).x
            if not side:  # Both tails are interpolated from this point.
                lfdr[centre] = max(lfdr[centre - 1], lfdr[centre])
        table = Tabulated(u[0], u[-1], special.logit(lfdr))

        def log_odds(u: np.ndarray) -> np.ndarray:
            extreme = extremity(u, side)
            # A slight slope ranks pooled cases. Past the grid, odds fall as for signals at its end.
            return table(u) - np.maximum(1e-9 * extreme, _TABLE_REACH * (extreme - _TABLE_REACH))

        return log_odds


@dataclass(frozen=True)
class TwoPoint:
    """The papers' working model: (1 - proportion) N(0, 1) + proportion N(mean, sd^2)."""

    proportion: float
    mean: float
    sd: float = 1.0

    @property
    def mixture(self) -> NormalMixture:
        return NormalMixture(*np.array([[self.proportion], [self.mean], [self.sd]]))

    def region(self, log_odds: float) -> list[tuple[float, float]]:
        """The intervals of z in which the log odds of being null are below `log_odds`.

        At minus the log of a false positive's cost, this is the Bayes rule (Cai and Sun, Lemma 2).
        """
        mean, sd, inf = self.mean, self.sd, math.inf
        k = math.log(sd) - float(special.logit(self.proportion)) - log_odds
        if sd == 1:
            cut = mean / 2 + k / mean
            return [(cut, inf)] if mean > 0 else [(-inf, cut)]
        discriminant = mean**2 + 2 * (sd**2 - 1) * k
        if discriminant <= 0:
            return [] if sd < 1 else [(-inf, inf)]
        half_width = sd * math.sqrt(discriminant)
        low, high = sorted((mean + sign * half_width) / (1 - sd**2) for sign in (-1, 1))
        return [(low, high)] if sd < 1 else [(-inf, low), (high, inf)]

    def share_within(self, log_odds: float, mean: float = 0, sd: float = 1) -> float:
        """The share of N(mean, sd^2) that falls in `region`."""
        low, high = (np.reshape(self.region(log_odds), (-1, 2)).T - mean) / sd
        # Each interval from its nearer tail, where the difference keeps its digits.
        low, high = np.where(low > 0, [-high, -low], [low, high])
        return float((special.ndtr(high) - special.ndtr(low)).sum())

    def discovery_threshold(self, fdr: float) -> float:
        """The oracle's log odds (Cai and Sun, Theorem 1): below it, `fdr` of cases are null."""

        def within(log_odds: float) -> bool:
            nulls = self.share_within(log_odds)
            signals = self.share_within(log_odds, self.mean, self.sd)
            return (1 - fdr) * (1 - self.proportion) * nulls <= fdr * self.proportion * signals

        return _last_true(within)

    def screening_threshold(self, mdr: float) -> float:
        """The oracle's log odds, above which `mdr` of the signals lie."""
        return _last_true(lambda odds: self.share_within(odds, self.mean, self.sd) < 1 - mdr)


def _last_true(holds: Callable[[float], bool]) -> float:
    low, high = -1e9, 1e9
    for _ in range(75):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
