"""Learn from a sample how strong the strongest pairs are, so that a scan holds few others."""

import math
from collections.abc import Callable

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.engine.collectors import Collector, Strongest
from gpuscreen.engine.confirm import RESOLUTION, Pairs

LARGEST_SAMPLE = 30_000_000
FLOOR_HITS = 16


def largest_sample(pair_set: PairSet, divisor: int) -> int:
    """So many pairs that neither drawing them nor holding them grows as fast as the scan."""
    return min(math.ceil(pair_set.count ** (2 / 3) / divisor), LARGEST_SAMPLE)


def sample(pair_set: PairSet, seed: int, count: int, threshold: Threshold | None = None) -> Pairs:
    return pair_set.judge(*pair_set.random_pairs(count, np.random.default_rng(seed)), threshold)


def likely_floor(
    search: Search, thresholds: list[Threshold], count: int, seed: int, draws: int
) -> float:
    """A strength that a little over `count` of the pairs that pass are all but sure to exceed.

    It is 0 if too few of the `draws` pass.
    """
    expected = draws * count / search.lead.count
    if (rank := math.ceil(expected + 4 * math.sqrt(expected) + 3)) > draws:
        return 0.0
    i, j = map(
        search.variables_in_each, search.lead.random_pairs(draws, np.random.default_rng(seed))
    )
    in_each = map(PairSet.judge, search.pair_sets, i, j, thresholds)
    sizes = np.min([np.abs(pairs.r) for pairs in in_each], axis=0)
    return max(float(np.partition(sizes, -rank)[-rank]) - RESOLUTION / 2, 0.0)


def floor_of_edges(search: Search, thresholds: list[Threshold], count: int, seed: int) -> float:
    """`likely_floor`, or 0 if a sample that could tell would cost more than it saves."""
    draws = math.ceil(FLOOR_HITS * search.lead.count / count)
    if draws > count or search.lead.count < 8 * count:
        return 0.0
    return likely_floor(search, thresholds, count, seed, max(draws, count // 32))


def at_least(wanted: int, kept: Strongest, scan: Callable[[list[Collector]], object]) -> Strongest:
    """What a scan `kept` above a likely floor or, if the sample misled, what one keeps without."""
    if len(kept) >= wanted:
        return kept
    scan([again := Strongest(kept.limit)])
    return again
