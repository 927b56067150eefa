"""The estimated tail curves: from a correlation to its log p-value, and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.runtime.compiled import kernel

Block = tuple[int, int]
"""The classes of the rows and of the columns."""
Points = tuple[Floats, Floats]
"""Increasing strengths, and the log tail probability at each."""

_ROUNDING = 1e-12


class Curve(NamedTuple):
    """The `Points` of one block's tail, and how they were found."""

    strengths: Floats
    log_tail: Floats
    methods: set[str]


@dataclass(frozen=True, eq=False)
class Tails:
    """For each pair of classes, the chance that a random shuffled pair exceeds a given strength.

    Strength is |r|, or sign * r for one-sided tails. With missing values, r is `equivalent_r`.
    """

    log_ps: Floats
    """The log p-values at the knots of the curves, decreasing from 0."""
    strengths: Floats
    """CLASSES x CLASSES x knots: the strength at each of `log_ps`; 2 where there is no pair."""
    methods: frozenset[str] = frozenset()
    """How they were found: any of "closed form", "sampling", "counting" and "saddlepoint"."""

    def thresholds(self, log_p: float) -> Floats:
        """The strength to exceed in each pair of classes; 1 or more where none can."""
        if log_p < self.log_ps[-1]:
            return np.full(self.strengths.shape[:2], 2.0)
        knot = max(int(np.count_nonzero(self.log_ps > log_p)) - 1, 0)
        above, below = self.log_ps[knot : knot + 2]
        low, high = self.strengths[..., knot], self.strengths[..., knot + 1]
        return low + max((log_p - above) / (below - above), 0) * (high - low) + _ROUNDING

    def raised(self, change: Callable[[Floats], Floats]) -> "Tails":
        """A copy with the increasing function `change` applied to each strength in (0, 1)."""
        strengths, reachable = self.strengths.copy(), (self.strengths > 0) & (self.strengths < 1)
        strengths[reachable] = change(strengths[reachable])
        return replace(self, strengths=strengths)

    def log_tail(self, strength: Floats, a: int, b: int) -> Floats:
        """The natural log of the tail at each strength, for row class `a` and column class `b`."""
        strength = np.asarray(strength, np.float64)
        logs = np.empty(strength.shape)
        _interpolate(strength.ravel(), self.strengths[a, b], self.log_ps, logs.ravel())
        return logs


@kernel(error_model="numpy")
def _interpolate(values: Floats, knots: Floats, log_ps: Floats, out: Floats) -> None:
    """Like `numpy.interp`, whose branching search is several times slower on unsorted values."""
    for i in range(len(values)):
        passed = 0
        for k in range(len(knots)):
            passed += knots[k] < values[i]
        if 0 < passed < len(knots):
            part = (values[i] - knots[passed - 1]) / (knots[passed] - knots[passed - 1])
            out[i] = log_ps[passed - 1] + part * (log_ps[passed] - log_ps[passed - 1])
        else:
            out[i] = log_ps[max(passed - 1, 0)]
