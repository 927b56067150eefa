"""What a screen's kind, options and sizes settle before any data is seen.

The service judges jobs by this, so it must not load Numba.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from gpuscreen.correlation.options import DEFAULT_ALPHA, ScreenOptions
from gpuscreen.correlation.theory import poisson

# Class tails are relied on while the level spans this many orderings, which leaves room for ties.
SPARE_ORDERINGS = 64
# By default there are enough permuted screens that this many pass the cut, within these bounds.
ERRORS_SEEN = 10
ERRORS_SEEN_WITH_FEW_SAMPLES = 50
DEFAULT_PERMUTATIONS = (199, 1_999)
SHORT_SCAN = 5_000**2


@dataclass(frozen=True, eq=False)
class Outline:
    kind: str
    options: ScreenOptions
    sizes: list[int]
    """The variables on each side: one, two, or one for each treatment."""

    @property
    def hub_degree(self) -> int:
        return getattr(self.options, "hub_degree", 1)

    @property
    def in_each(self) -> bool:
        return getattr(self.options, "require", None) == "each"

    @property
    def alpha(self) -> float:
        """The level that was asked for or, with a fixed cut, the customary one."""
        return self.options.alpha or self.options.fdr or DEFAULT_ALPHA

    @property
    def paper_family(self) -> poisson.Auto | poisson.Cross | poisson.Hub | poisson.Persistent:
        p = self.sizes[0]
        if self.kind == "cross":
            return poisson.Cross(p, self.sizes[1])
        if self.kind == "persistent":
            return poisson.Persistent(p, len(self.sizes))
        return poisson.Hub(p, self.hub_degree) if self.hub_degree > 1 else poisson.Auto(p)

    @property
    def pair_family(self) -> poisson.Family:
        """The family in which a single false edge is an error."""
        if self.kind == "persistent":
            return poisson.Persistent(self.sizes[0], 1)
        return self.paper_family if self.kind == "cross" else poisson.Auto(self.sizes[0])

    @property
    def jointly(self) -> bool:
        return self.kind == "persistent" and not self.in_each

    @property
    def lowers_threshold(self) -> bool:
        """Whether a finding counts as unlikely because it takes several edges, as in the paper.

        That holds only if no edge at all is real, so it is never the default.
        """
        several_edges = self.jointly or self.hub_degree > 1
        return several_edges and self.options.calibration == "theory" and not self.options.fdr

    @property
    def family(self) -> poisson.Family:
        return self.paper_family if self.lowers_threshold else self.pair_family

    @cached_property
    def level(self) -> float:
        """That of the familywise cut. Adaptive filtering and `fdr` cut at this or above."""
        return self.family.pair_level(self.alpha)

    @property
    def level_to_reach(self) -> float:
        """The samples are too few to find anything if no correlation can reach this."""
        return self.paper_family.pair_level(self.alpha) if self.jointly else self.level

    def permutations(self, log_orderings: float) -> int:
        """How many permuted screens are run; 0 where the null alone settles the error rates.

        `log_orderings` is that of the samples of the smallest treatment: log n!, unless strata or
        ties leave fewer.
        """
        options = self.options
        if options.calibration == "theory":
            return 0
        errors = ERRORS_SEEN
        if options.calibration == "adaptive":
            if tails_reach(self.level, log_orderings):
                return 0
            # Its power hangs steeply on the cut, which is worth more scans if they are short.
            pairs = self.sizes[0] * self.sizes[-1]
            if options.alpha and self.kind != "persistent" and pairs <= SHORT_SCAN:
                errors = ERRORS_SEEN_WITH_FEW_SAMPLES
        wanted, (fewest, most) = round(errors / self.alpha, 6) - 1, DEFAULT_PERMUTATIONS
        return options.permutations or int(max(min(wanted, most), fewest))


def tails_reach(level: float, log_orderings: float) -> bool:
    """Whether samples with so many orderings are enough for class tails to be relied on."""
    return log_orderings - math.log(SPARE_ORDERINGS) >= -level


def rank_at(alpha: float, count: int) -> int:
    """A finding must beat all but this many, less one, of `count` permuted screens."""
    return math.floor(alpha * (count + 1) + 1e-9)
