"""The estimated tails, read in either direction."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.runtime.compiled import kernel

Block = tuple[int, int]
"""The classes of the rows and of the columns."""
Points = tuple[Floats, Floats]
"""Rising strengths, and the log of a tail at each."""

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Tails:
    """For each pair of classes, the chance that a random pair of theirs, shuffled, is this strong.

    Strength is |r|, or sign * r for one-sided tails; with gaps, r is the equivalent correlation.
    """

    log_levels: Floats
    """Falling from 0."""
    strengths: Floats
    """CLASSES x CLASSES x levels: where each tail reaches each level. 2 where there is no pair."""
    methods: frozenset[str] = frozenset()
    """How they were found: any of "closed form", "sampling" and "saddlepoint"."""

    def thresholds(self, log_level: float) -> Floats:
        """The strength to exceed in each pair of classes; 1 or more where none can."""
        if log_level < self.log_levels[-1]:
            return np.full(self.strengths.shape[:2], 2.0)
        knot = max(int(np.count_nonzero(self.log_levels > log_level)) - 1, 0)
        above, below = self.log_levels[knot : knot + 2]
        low, high = self.strengths[..., knot], self.strengths[..., knot + 1]
        return low + max((log_level - above) / (below - above), 0) * (high - low) + _ROUNDING

    def raised(self, change: Callable[[Floats], Floats]) -> "Tails":
        """With a rising function applied to every strength that can be exceeded."""
        strengths, reachable = self.strengths.copy(), (self.strengths > 0) & (self.strengths < 1)
        strengths[reachable] = change(strengths[reachable])
        return replace(self, strengths=strengths)

    def log_tail(self, strength: Floats, a: int, b: int) -> Floats:
        """The natural log of the tail at each strength, for row class `a` and column class `b`."""
        strength = np.asarray(strength, np.float64)
        logs = np.empty(strength.shape)
        _interpolate(strength.ravel(), self.strengths[a, b], self.log_levels, logs.ravel())
        return logs


@kernel(error_model="numpy")
def _interpolate(values: Floats, knots: Floats, levels: Floats, out: Floats) -> None:
    """Like `numpy.interp`, whose branching search is several times slower on unsorted values."""
    for i in range(len(values)):
        passed = 0
        for k in range(len(knots)):
            passed += knots[k] < values[i]
        if 0 < passed < len(knots):
            part = (values[i] - knots[passed - 1]) / (knots[passed] - knots[passed - 1])
            out[i] = levels[passed - 1] + part * (levels[passed] - levels[passed - 1])
        else:
            out[i] = levels[max(passed - 1, 0)]
