"""Error rates of one level, from how many of its statistics each permutation has above each cut.

Familywise rates come from each permutation's largest statistic (Westfall and Young). The false
discovery rate is estimated as by Yekutieli and Benjamini, and only once that test has rejected.
"""

import math
from typing import NamedTuple

import numpy as np

EXACT_CUTS = 512
"""So many of the largest observed statistics are cuts. Below them the cuts are evenly spaced."""


def cuts_for(largest: np.ndarray, lowest: float) -> np.ndarray:
    exact = np.sort(largest)[-EXACT_CUTS:]
    return np.union1d(np.linspace(lowest, exact[0] if len(exact) else lowest, EXACT_CUTS), exact)


def reaching(statistics: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """How many of the statistics are at least each cut."""
    return len(statistics) - np.searchsorted(np.sort(statistics), cuts)


class Counted(NamedTuple):
    """One permutation. Its statistics below `floor` were not looked for."""

    counts: np.ndarray
    largest: float
    floor: float = -math.inf


def allowed(error_rate: float, permutations: int) -> int:
    """A statistic is significant if fewer permutations than this reach it."""
    return math.floor(round(error_rate * (permutations + 1), 6))


class PermutationNull:
    def __init__(
        self, cuts: np.ndarray, observed: np.ndarray, tests: int, error_rate: float, fdr: bool
    ) -> None:
        """`observed` has the counts at the `cuts`, of which the last is the largest statistic."""
        self.cuts, self.observed, self.tests = cuts, observed, tests
        self.error_rate, self.fdr = error_rate, fdr
        self.permuted: list[Counted] = []
        """Their floors never fall."""

    @property
    def _maxima(self) -> np.ndarray:
        """In order. One that was not seen is just below its floor."""
        return np.sort([max(p.largest, np.nextafter(p.floor, -np.inf)) for p in self.permuted])

    def _seeing(self, statistics: np.ndarray) -> np.ndarray:
        """For each, the permutations in which it would have been seen. They are the first."""
        return np.searchsorted([each.floor for each in self.permuted], statistics, "right")

    def hopeless(self, planned: int) -> bool:
        """Whether nothing can be significant, whatever the remaining permutations give."""
        return int((self._maxima >= self.cuts[-1]).sum()) >= allowed(self.error_rate, planned)

    def floor(self, planned: int) -> float:
        """No statistic below this can be significant, whatever the remaining permutations give."""
        rank, lowest = allowed(self.error_rate, planned), float(self.cuts[0])
        if len(self.permuted) < rank:
            return lowest
        floor = float(self._maxima[-rank])
        if self.fdr:
            counts = np.stack([each.counts for each in self.permuted])
            least = (1 + _false_shares(counts, self.observed).sum(axis=0)) / (planned + 1)
            floor = float(self.cuts[least <= self.error_rate].min(initial=floor))
        return max(floor, self.permuted[-1].floor, lowest)

    def threshold(self) -> float:
        """A statistic is significant exactly when it is above this."""
        familywise = float(self._maxima[-allowed(self.error_rate, len(self.permuted))])
        if not self.fdr:
            return familywise
        passing = self.cuts[self._false_discovery_rates() <= self.error_rate]
        return float(np.nextafter(passing, -np.inf).min(initial=familywise))

    def familywise(self, statistics: np.ndarray) -> np.ndarray:
        seeing = self._seeing(statistics)
        return (1 + seeing - np.searchsorted(self._maxima, statistics)) / (1 + seeing)

    def adjusted(self, statistics: np.ndarray) -> np.ndarray:
        """By the rule in force, for statistics in descending order."""
        p = self.familywise(statistics)
        if self.fdr:
            p = np.minimum(p, self._at_cuts(self._false_discovery_rates(), statistics))
        return np.maximum.accumulate(p)

    def unadjusted(self, statistics: np.ndarray) -> np.ndarray:
        """The share of all permuted statistics that reach each of these, in descending order."""
        reached = sum(each.counts * (self.cuts >= each.floor) for each in self.permuted)
        p = (np.maximum(self.observed, 1) + reached) / ((1 + self._seeing(self.cuts)) * self.tests)
        p = np.maximum.accumulate(self._at_cuts(p, statistics))
        return np.minimum(p, self.adjusted(statistics))

    def _at_cuts(self, values: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        return np.append(1.0, values)[np.searchsorted(self.cuts, statistics, "right")]

    def _false_discovery_rates(self) -> np.ndarray:
        """For each cut, the lowest rate at which it would be taken.

        Correlated statistics rise and fall together, so only those beyond an upper quantile of the
        permuted counts are taken to be true.
        """
        counts = np.stack([each.counts for each in self.permuted])
        rates, seeing = np.ones(len(self.cuts)), self._seeing(self.cuts)
        for seen in np.unique(seeing[seeing > 0]):
            false = counts[:seen, seeing == seen]
            many = np.quantile(false, 1 - self.error_rate, axis=0, method="higher")
            true = np.maximum(self.observed[seeing == seen] - many, 0)
            rates[seeing == seen] = (1 + _false_shares(false, true).sum(axis=0)) / (1 + seen)
        return np.maximum(np.minimum.accumulate(rates), self.familywise(self.cuts[-1:]))


def _false_shares(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    return false / np.maximum(false + true, 1)
