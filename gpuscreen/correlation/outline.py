"""What a screen's kind, options and sizes settle before any data is seen.

The service judges jobs by this, so it must not load Numba.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from gpuscreen.correlation import rates
from gpuscreen.correlation.options import DEFAULT_ALPHA, ScreenOptions

# Class tails are relied on while the level spans this many orderings, which leaves room for ties.
SPARE_ORDERINGS = 64
# By default there are enough permuted screens that this many pass the cut, within these bounds.
ERRORS_SEEN = 10
ERRORS_SEEN_WITH_FEW_SAMPLES = 50
DEFAULT_PERMUTATIONS = (199, 1_999)
SHORT_SCAN = 5_000**2
# The same for the combinations of screens that are pooled.
POOLED_ERRORS_SEEN = 30
POOLED_PERMUTATIONS = (24, 1_999)
# With fewer variables, the luck of one of them would decide the pooled rate.
FEWEST_POOLED_VARIABLES = 200
# The edges that pooling holds for hubs grow about as the variables times the squared degree.
MOST_POOLED_FOR_HUBS = 1e7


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
        return self.options.alpha or getattr(self.options, "fdr", None) or DEFAULT_ALPHA

    @property
    def paper_family(self) -> rates.Auto | rates.Cross | rates.Hub | rates.Persistent:
        p = self.sizes[0]
        if self.kind == "cross":
            return rates.Cross(p, self.sizes[1])
        if self.kind == "persistent":
            return rates.Persistent(p, len(self.sizes))
        return rates.Hub(p, self.hub_degree) if self.hub_degree > 1 else rates.Auto(p)

    @property
    def pair_family(self) -> rates.Family:
        """The family in which a single edge makes a finding."""
        if self.kind == "persistent":
            return rates.Persistent(self.sizes[0], 1)
        return self.paper_family if self.kind == "cross" else rates.Auto(self.sizes[0])

    @property
    def family(self) -> rates.Family:
        return self.pair_family if self.in_each else self.paper_family

    @cached_property
    def level(self) -> float:
        return self.family.pair_level(self.alpha)

    @cached_property
    def pair_level(self) -> float:
        return self.pair_family.pair_level(self.alpha)

    @property
    def edges_needed(self) -> int:
        """To make a finding: one, those of a hub, or one in each treatment."""
        return self.hub_degree * self.family.treatments

    def permutations(self, log_orderings: float) -> int:
        """How many permuted screens are run; 0 where the null alone settles the error rates.

        `log_orderings` is that of the samples of the smallest treatment: log n!, unless strata or
        ties leave fewer.
        """
        options = self.options
        if options.calibration == "theory":
            return 0
        errors = ERRORS_SEEN
        # A finding of several edges multiplies tails, which magnifies differences within a class.
        if options.calibration == "adaptive" and self.edges_needed == 1:
            if tails_reach(self.level, log_orderings):
                return 0
            # Its power hangs steeply on the cut, which is worth more scans if they are short.
            if options.alpha and self.sizes[0] * self.sizes[-1] <= SHORT_SCAN:
                errors = ERRORS_SEEN_WITH_FEW_SAMPLES
        wanted, (fewest, most) = round(errors / self.alpha, 6) - 1, DEFAULT_PERMUTATIONS
        if self._may_pool(log_orderings):
            wanted = (POOLED_ERRORS_SEEN / self.alpha) ** (1 / self.edges_needed)
            fewest, most = POOLED_PERMUTATIONS
        return options.permutations or int(max(min(wanted, most), fewest))

    def pools(self, permutations: int, log_orderings: float) -> bool:
        """Whether permuted screens are pooled, being too few to be judged one at a time."""
        return self._may_pool(log_orderings) and rank_at(self.alpha, permutations) < ERRORS_SEEN

    def _may_pool(self, log_orderings: float) -> bool:
        options, p = self.options, self.sizes[0]
        # Pooling says nothing of single edges, so their p-values must come from the class tails.
        judges_edges = self.hub_degree > 1 or getattr(options, "subsets", False)
        return (
            options.calibration == "adaptive"
            and options.alpha is not None
            and self.edges_needed > 1
            and p >= FEWEST_POOLED_VARIABLES
            and (self.hub_degree == 1 or p * self.hub_degree**2 <= MOST_POOLED_FOR_HUBS)
            and (not judges_edges or tails_reach(self.pair_level, log_orderings))
        )


def tails_reach(level: float, log_orderings: float) -> bool:
    """Whether samples with so many orderings are enough for class tails to be relied on."""
    return log_orderings - math.log(SPARE_ORDERINGS) >= -level


def rank_at(alpha: float, count: int) -> int:
    """A finding must beat all but this many, less one, of `count` permuted screens."""
    return math.floor(alpha * (count + 1) + 1e-9)
