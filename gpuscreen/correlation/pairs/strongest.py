"""Learn from a sample how strong the strongest pairs are, so that a scan holds few others."""

import math

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.engine.collectors import Strongest
from gpuscreen.engine.confirm import RESOLUTION, Pairs

LARGEST_SAMPLE = 30_000_000
FLOOR_HITS = 16


def largest_sample(pair_set: PairSet, divisor: int) -> int:
    """So many pairs that neither drawing them nor holding them grows as fast as the scan."""
    return min(math.ceil(pair_set.count ** (2 / 3) / divisor), LARGEST_SAMPLE)


def sample(pair_set: PairSet, seed: int, count: int, threshold: Threshold | None = None) -> Pairs:
    return pair_set.judge(*pair_set.random_pairs(count, np.random.default_rng(seed)), threshold)


def likely_floor(
    pair_set: PairSet, threshold: Threshold, count: int, seed: int, draws: int
) -> float:
    """A strength that a little over `count` of the pairs that pass are all but sure to exceed.

    It is 0 if too few of the `draws` pass.
    """
    expected = draws * count / pair_set.count
    if (rank := math.ceil(expected + 4 * math.sqrt(expected) + 3)) > draws:
        return 0.0
    sizes = np.abs(sample(pair_set, seed, draws, threshold).r)
    return max(float(np.partition(sizes, -rank)[-rank]) - RESOLUTION / 2, 0.0)


def floor_of_edges(pair_set: PairSet, threshold: Threshold, count: int, seed: int) -> float:
    """`likely_floor`, or 0 if a sample that could tell would cost more than it saves."""
    draws = math.ceil(FLOOR_HITS * pair_set.count / count)
    if draws > count or pair_set.count < 8 * count:
        return 0.0
    return likely_floor(pair_set, threshold, count, seed, max(draws, count // 32))


def at_least(wanted: int, kept: Strongest, pair_set: PairSet, threshold: Threshold) -> Strongest:
    """What a scan `kept` above a likely floor or, if the sample misled, what one keeps without."""
    if len(kept) >= wanted:
        return kept
    pair_set.scan(threshold, [again := Strongest(kept.limit)])
    return again
