"""Cuts that depend on all pairs at once, each made in one scan: the strongest k, and FDR.

A random sample of pairs says beforehand about where the cut lies, so that the scan holds few pairs.
If it misled about the strongest k, the scan is repeated. The FDR cut is exact unless its bracket is
wrong: a chance below 1e-9.
"""

import math
from collections.abc import Sequence

import numpy as np

from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.engine.collectors import EVERYTHING, Collector, Sparing, Strongest, deliver, sparing
from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.tiles import Tile

# Each Chernoff bound fails with a chance of exp(-SURETY) at most.
SURETY = 40
LARGEST_SAMPLE = 30_000_000
FLOOR_HITS = 16


def _largest_sample(pairing: Pairing, divisor: int) -> int:
    """So many that neither drawing them nor holding the bracket grows as fast as the scan."""
    return min(math.ceil(pairing.count ** (2 / 3) / divisor), LARGEST_SAMPLE)


def _sample(pairing: Pairing, seed: int, count: int, cut: Cut | None = None) -> Pairs:
    return pairing.judge(*pairing.random_pairs(count, np.random.default_rng(seed)), cut)


def _share_at_least(hits: np.ndarray, draws: int) -> np.ndarray:
    return (hits - np.sqrt(2 * SURETY * hits) - 2 * SURETY / 3) / draws


def _share_at_most(hits: np.ndarray, draws: int) -> np.ndarray:
    return np.minimum((hits + SURETY + np.sqrt(SURETY**2 + 2 * SURETY * hits)) / draws, 1)


def strongest(pairing: Pairing, count: int, least_r: float, seed: int) -> Pairs:
    """The `count` strongest pairs among those with |r| above `least_r`."""
    cut = pairing.cut(r=least_r)
    floor = _floor(pairing, cut, count, seed, _largest_sample(pairing, divisor=16))
    pairing.scan(Cut(cut.strength + floor, least_r), [kept := Strongest(count)])
    if floor and len(kept) < count:
        pairing.scan(cut, [kept := Strongest(count)])
    return kept.pairs()


def likely_floor(pairing: Pairing, cut: Cut, count: int, seed: int) -> float:
    """A strength that a little over `count` of the pairs that pass are all but sure to exceed.

    It is 0 if too few pass, or if a sample that could tell would cost more than it saves.
    """
    draws = math.ceil(FLOOR_HITS * pairing.count / count)
    if draws > count or pairing.count < 8 * count:
        return 0.0
    return _floor(pairing, cut, count, seed, max(draws, count // 32))


def _floor(pairing: Pairing, cut: Cut, count: int, seed: int, draws: int) -> float:
    expected = draws * count / pairing.count
    if (rank := math.ceil(expected + 4 * math.sqrt(expected) + 3)) > draws:
        return 0.0
    sizes = np.abs(_sample(pairing, seed, draws, cut).r)
    return max(float(np.partition(sizes, -rank)[-rank]) - RESOLUTION / 2, 0.0)


def _bracket(pairing: Pairing, fdr: float, sample: Pairs) -> tuple[float, float]:
    """P-values between which the step-up rule must stop."""
    sampled = np.exp(pairing.levels(sample))
    draws, sampled = len(sampled), np.append(0, np.sort(sampled[sampled <= fdr]))
    hits = np.arange(len(sampled))
    highest = fdr * _share_at_most(hits, draws)
    certain = sampled[sampled <= fdr * _share_at_least(hits, draws)].max(initial=0)
    return certain, highest[sampled <= highest].max()


class _Bracket(Collector):
    """Counts and hands on the pairs that are surely rejected, and holds the others."""

    floor = EVERYTHING

    def __init__(
        self, pairing: Pairing, sure_above: np.ndarray, collectors: Sequence[Collector]
    ) -> None:
        self._pairing, self._sure_above, self._collectors = pairing, sure_above, collectors
        self.undecided: list[Pairs] = []
        self.sure_counts: list[int] = []

    def add(self, pairs: Pairs, tile: Tile) -> None:
        sure = np.abs(pairs.r) > self._sure_above[self._pairing.classes_of(tile)]
        self.undecided.append(pairs.where(~sure))
        self.sure_counts.append(int(np.count_nonzero(sure)))
        deliver(pairs.where(sure), tile, self._collectors)

    def sparing(self, tile: Tile) -> Sparing | None:
        if not (theirs := sparing(self._collectors, tile)):
            return None

        def tally(rows: np.ndarray, columns: np.ndarray) -> None:
            self.sure_counts.append(int(rows.sum()))
            theirs.tally(rows, columns)

        return Sparing(theirs.up_to, tally, self._sure_above[self._pairing.classes_of(tile)])


def benjamini_hochberg(
    pairing: Pairing, fdr: float, seed: int, collectors: Sequence[Collector]
) -> float:
    """Hand `collectors` the pairs that the step-up rule rejects, and return its level."""
    largest = _largest_sample(pairing, divisor=4)
    # In a sparse graph the bracket holds about 4 / draws of the pairs, so far fewer draws do.
    draws = min(math.ceil(2 * math.sqrt(pairing.count)), largest)
    certain, highest = _bracket(pairing, fdr, _sample(pairing, seed, draws))
    if draws < largest and highest > 2 * fdr * _share_at_most(np.zeros(1), draws)[0]:
        certain, highest = _bracket(pairing, fdr, _sample(pairing, seed, largest))
    high = math.log(highest)
    low = math.log(certain) if certain else -math.inf
    sure_above = pairing.cut(low).strength if certain else pairing.cut().strength + 2
    bracket = _Bracket(pairing, sure_above, collectors)
    pairing.scan(pairing.cut(high), [bracket])
    held = Pairs.joined(bracket.undecided)
    rejected = sum(bracket.sure_counts)
    passed = step_up(pairing.levels(held), fdr, pairing.count, rejected)
    pairing.replay(held.where(passed), collectors)
    return math.log(fdr * max(rejected + int(passed.sum()), 1) / pairing.count)


def step_up(levels: np.ndarray, fdr: float, tests: int, rejected: int = 0) -> np.ndarray:
    """Which levels Benjamini-Hochberg rejects, beside a number of stronger ones `rejected`."""
    ordered = np.sort(levels)
    lines = np.log(fdr * (rejected + np.arange(1, len(levels) + 1)) / max(tests, 1))
    return levels <= ordered[ordered <= lines].max(initial=-np.inf)
