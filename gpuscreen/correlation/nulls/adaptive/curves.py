"""The estimated tail curves: from a correlation to its log p-value, and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.nulls.base import Classes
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

    def log_tail(self, strength: Floats, a: Classes, b: Classes) -> Floats:
        """The natural log of the tail at each strength, for row class `a` and column class `b`."""
        strength, (classes, _, knots) = np.asarray(strength, np.float64), self.strengths.shape
        blocks, logs = np.empty(strength.shape, np.uint8), np.empty(strength.shape)
        blocks[...] = a * classes + b
        curves = self.strengths.reshape(-1, knots)
        _interpolate(strength.ravel(), blocks.ravel(), curves, self.log_ps, logs.ravel())
        return logs


@kernel(error_model="numpy")
def _interpolate(
    values: Floats, blocks: np.ndarray, curves: Floats, log_ps: Floats, out: Floats
) -> None:
    """Like `numpy.interp`, whose branching search is several times slower on unsorted values."""
    knots, one = np.uint64(curves.shape[1]), np.uint64(1)
    for i in range(len(values)):
        block, value, below, span = blocks[i], values[i], np.uint64(0), knots - one
        while span > one:
            half = span >> one
            below += half * np.uint64(curves[block, below + half] < value)
            span -= half
        low, high = curves[block, below], curves[block, below + one]
        part = min((value - low) / (high - low), 1.0) if value > low else 0.0
        out[i] = log_ps[below] + part * (log_ps[below + one] - log_ps[below])
