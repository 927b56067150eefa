"""Benjamini and Hochberg's step-up rule on all pairs, in one scan.

A random sample of pairs brackets the p-value at which the rule stops, so that the scan holds only
the pairs inside the bracket. The result is exact unless that is wrong: a chance below 1e-9.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings
from gpuscreen.correlation.thresholds import permutation
from gpuscreen.correlation.thresholds.base import (
    Calibration,
    Rule,
    Selection,
)
from gpuscreen.engine.collectors import (
    EVERYTHING,
    Collector,
    Count,
    CountOnly,
    Relay,
    count_only,
    deliver,
)
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile
from gpuscreen.errors import percent

# Each Chernoff bound fails with a chance of exp(-SURETY) at most.
SURETY = 40
# Listing about this share of the pairs takes as long as a scan that only counts them.
WORTH_A_SCAN = {"cpu": 0.03, "gpu": 0.001}


class FalseDiscoveryRate(Rule):
    controls = "fdr"

    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        share = share_of_rate(calibration, options)
        return _StepUp(calibration.search, [], share_of_fdr=share, options=options)

    def description(self, over_treatments: bool) -> str:
        among = "variables, and among pairs," if over_treatments else "pairs"
        return f"The false discovery rate among {among} was held to {percent(self.value)}"


def share_of_rate(calibration: Calibration, options: ScreenOptions) -> float:
    """Where the null's far tail is in doubt, permutations show how far to lower the rate."""
    if not (count := calibration.permutations):
        return 1.0
    permuted = permutation.at_alpha(calibration.shuffled_search(), count, options)
    return math.exp(min(permuted.log_p - calibration.log_p, 0))


@dataclass(frozen=True, eq=False, kw_only=True)
class _StepUp(Selection):
    """Its threshold is known only after the scan."""

    options: ScreenOptions

    def scan(self, collectors: Sequence[Collector]) -> Findings:
        pair_set, options, tally = self.search.lead, self.options, self.search.tally(collectors)
        rate = options.error_rate * self.share_of_fdr
        log_p = _hand_over_rejected(pair_set, rate, options.min_r, options.seed, tally.collectors)
        return tally.findings(self.search.thresholds(log_p, options.min_r))


def _share_at_least(hits: np.ndarray, draws: int) -> np.ndarray:
    return (hits - np.sqrt(2 * SURETY * hits) - 2 * SURETY / 3) / draws


def _share_at_most(hits: np.ndarray, draws: int) -> np.ndarray:
    return np.minimum((hits + SURETY + np.sqrt(SURETY**2 + 2 * SURETY * hits)) / draws, 1)


def _bracket(pair_set: PairSet, fdr: float, sample: Pairs) -> tuple[float, float]:
    """P-values between which the step-up rule must stop."""
    sampled = np.exp(pair_set.log_p(sample))
    draws, sampled = len(sampled), np.append(0, np.sort(sampled[sampled <= fdr]))
    hits = np.arange(len(sampled))
    highest = fdr * _share_at_most(hits, draws)
    certain = sampled[sampled <= fdr * _share_at_least(hits, draws)].max(initial=0)
    return certain, highest[sampled <= highest].max()


class _Bracket(Collector):
    """Counts and hands on the pairs that are surely rejected, and holds the others."""

    floor = EVERYTHING

    def __init__(
        self, pair_set: PairSet, sure_above: np.ndarray, collectors: Sequence[Collector]
    ) -> None:
        self._pair_set, self._sure_above, self._collectors = pair_set, sure_above, collectors
        self.undecided: list[Pairs] = []
        self.sure_counts: list[int] = []

    def add(self, pairs: Pairs, tile: Tile) -> None:
        sure = np.abs(pairs.r) > self._sure_above[self._pair_set.classes_of(tile)]
        self.undecided.append(pairs.where(~sure))
        self.sure_counts.append(int(np.count_nonzero(sure)))
        deliver(pairs.where(sure), tile, self._collectors)

    def count_only(self, tile: Tile) -> CountOnly | None:
        if not (theirs := count_only(self._collectors, tile)):
            return None

        def tally(rows: np.ndarray, columns: np.ndarray) -> None:
            self.sure_counts.append(int(rows.sum()))
            theirs.tally(rows, columns)

        return theirs._replace(tally=tally, above=self._sure_above[self._pair_set.classes_of(tile)])


def _hand_over_rejected(
    pair_set: PairSet, fdr: float, min_r: float, seed: int, collectors: Sequence[Collector]
) -> float:
    """Hand `collectors` the rejected pairs above `min_r`, and return the rule's log p-value."""
    largest = strongest.largest_sample(pair_set, divisor=4)
    # In a sparse graph the bracket holds about 4 / draws of the pairs, so far fewer draws do.
    draws = min(math.ceil(2 * math.sqrt(pair_set.count)), largest)
    certain, highest = _bracket(pair_set, fdr, strongest.sample(pair_set, seed, draws))
    if draws < largest and highest > 2 * fdr * _share_at_most(np.zeros(1), draws)[0]:
        certain, highest = _bracket(pair_set, fdr, strongest.sample(pair_set, seed, largest))
    high = math.log(highest)
    low = math.log(certain) if certain else -math.inf
    sure_above = pair_set.threshold(low).strength if certain else pair_set.threshold().strength + 2

    def above_min_r(pairs: Pairs, _: Tile) -> Pairs:
        return pairs.where(np.abs(pair_set.r_of(pairs)[0]) > min_r)

    takers = [Relay(above_min_r, collectors)] if min_r else collectors
    # The rule counts pairs that `min_r` leaves out, and one scan cannot keep both counts.
    dense = certain / fdr > WORTH_A_SCAN[pair_set.scanner.placement.device]
    twice = min_r and dense and pair_set.can_count
    bracket = _Bracket(pair_set, sure_above, [Count()] if twice else takers)
    pair_set.scan(pair_set.threshold(high), [bracket])
    if twice:
        pair_set.scan(Threshold(sure_above, min_r), collectors)
    held = Pairs.joined(bracket.undecided)
    rejected = sum(bracket.sure_counts)
    passed = step_up(pair_set.log_p(held), fdr, pair_set.count, rejected)
    pair_set.replay(held.where(passed), takers)
    return math.log(fdr * max(rejected + int(passed.sum()), 1) / pair_set.count)


def step_up(log_p: np.ndarray, fdr: float, tests: int, rejected: int = 0) -> np.ndarray:
    """Which p-values Benjamini-Hochberg rejects, beside a number of stronger ones `rejected`."""
    ordered = np.sort(log_p)
    lines = np.log(fdr * (rejected + np.arange(1, len(log_p) + 1)) / max(tests, 1))
    return log_p <= ordered[ordered <= lines].max(initial=-np.inf)
