"""What a threshold rule is given, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from gpuscreen.correlation.nulls.base import Null
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.pair_set import Threshold
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.thresholds import error_rates, p_values
from gpuscreen.correlation.thresholds.error_rates import ErrorRates
from gpuscreen.correlation.thresholds.p_values import PValues, Ranked
from gpuscreen.correlation.thresholds.permutation import Permuted, at_thresholds
from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import Pairs
from gpuscreen.results import Step

HIGHEST_THRESHOLD = 0.999

Controlled = Literal["familywise", "fdr"] | None


@dataclass(frozen=True, eq=False)
class Calibration:
    """A screen's pairs, with what they are judged against."""

    search: Search
    log_p: float
    """The threshold on a pair's p-value at which the null gives the familywise error rate."""
    permutations: int = 0
    """How many permuted screens settle the error rates; 0 where the null alone does."""
    shuffled_nulls: Sequence[Null] = ()
    """What those are judged against: shuffling gives all samples the same spread."""
    effective_samples: list[float] | None = None
    """For each set of pairs, if the samples of any have unequal spread."""
    enough_samples: bool = True
    """False if not even Gaussian variables could reach the error rate."""
    steps: list[Step] = field(default_factory=list)

    def shuffled_search(self) -> Search:
        """For any edge at all, since no discovery of any kind is false without a false edge."""
        return Search(self.search.pair_sets, self.search.family).against(self.shuffled_nulls)

    def permuted_at(self, thresholds: list[Threshold], seed: int) -> Permuted | None:
        """What the permuted screens, if there are to be any, find at thresholds already set."""
        if not self.permutations:
            return None
        return at_thresholds(self.shuffled_search(), thresholds, self.permutations, seed)


@dataclass(frozen=True, eq=False)
class Selection:
    """How a screen's edges are found. Here they are the pairs above thresholds known beforehand."""

    search: Search
    thresholds: list[Threshold]
    permuted: Permuted | None = None
    share_of_fdr: float = 1.0
    """Under `fdr`, the rule runs at this share of it."""
    attainable: ClassVar[bool] = True

    def scan(self, collectors: Sequence[Collector]) -> Findings:
        """Hand `collectors` the edges. Calling it again gives the same ones."""
        return self.search.find(self.thresholds, collectors)

    def familywise_p_values(self) -> PValues:
        return p_values.familywise(self.search.family, self.permuted)

    def fdr_p_values(self, fdr: float, findings: Findings, edges: Ranked) -> PValues:
        return p_values.benjamini_hochberg(fdr, self.search.pairs / self.share_of_fdr, edges)

    def error_rates(self, findings: Findings, seed: int) -> ErrorRates:
        if permuted := self.permuted:
            return ErrorRates(permuted.false_positive_rate, permuted.discoveries, permuted.edges)
        return error_rates.from_null(self.search, findings.thresholds, seed)


@dataclass(frozen=True, eq=False, kw_only=True)
class AlreadyFound(Selection):
    """For a rule that has to find its edges in order to know its thresholds."""

    pairs: Pairs

    def scan(self, collectors: Sequence[Collector]) -> Findings:
        tally = self.search.tally(collectors)
        self.search.lead.replay(self.pairs, tally.collectors)
        return tally.findings(self.thresholds)


class Unattainable(Selection):
    """Finds nothing, because no correlation that could be trusted reaches the thresholds."""

    attainable = False

    def scan(self, collectors: Sequence[Collector]) -> Findings:
        findings = self.search.find(self.search.thresholds(r=1.0), collectors)
        return replace(findings, thresholds=self.thresholds)

    def error_rates(self, findings: Findings, seed: int) -> ErrorRates:
        return ErrorRates(0.0, 0.0, 0.0)


def out_of_reach(thresholds: list[Threshold]) -> bool:
    return any(threshold.strength.min() > HIGHEST_THRESHOLD for threshold in thresholds)


@dataclass(frozen=True)
class Rule(ABC):
    value: float
    """That of the option which chose the rule."""

    @property
    def controls(self) -> Controlled:
        """The error rate that it holds, if any."""
        return None

    @abstractmethod
    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection: ...

    @abstractmethod
    def description(self, over_treatments: bool) -> str:
        """The start of a sentence for the methods text."""
