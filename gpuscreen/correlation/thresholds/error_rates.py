"""How often a screen errs at the thresholds in force, going by its null."""

import math
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.pairs import missing
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Search

# Pairs drawn to see how many samples they share.
OVERLAPS_DRAWN = 20_000
_NEVER = -1e300


class ErrorRates(NamedTuple):
    false_positive_rate: float
    expected_false_discoveries: float
    expected_false_edges: float


def from_null(search: Search, thresholds: list[Threshold], seed: int) -> ErrorRates:
    family, chances = search.family, chances_by_class(search, thresholds, seed)
    means = map(mean_chance, search.pair_sets, chances)
    log_p = [math.log(mean) if mean else _NEVER for mean in means]
    if family.treatments == 1:  # A finding must pass in each set, so the loosest sets the rate.
        log_p = [max(log_p)]
    discoveries = family.expected_discoveries(log_p)
    if len(chances) == 1 and chances[0].size > 1:
        discoveries = _expected_linked(search.lead, chances[0])
    return ErrorRates(family.false_positive_rate(log_p), discoveries, family.expected_edges(log_p))


def chances_by_class(search: Search, thresholds: list[Threshold], seed: int) -> list[np.ndarray]:
    each = zip(search.pair_sets, thresholds, strict=True)
    return [_chances(pair_set, threshold, seed) for pair_set, threshold in each]


def mean_chance(pair_set: PairSet, chances: np.ndarray) -> float:
    return float((chances * pair_set.class_pairs).sum()) / pair_set.count


def _chances(pair_set: PairSet, threshold: Threshold, seed: int) -> np.ndarray:
    """For each pair of classes, the chance that a null pair passes."""
    strengths, weights = np.array([threshold.r]), np.ones(1)
    if pair_set.incomplete and threshold.r:
        drawn = pair_set.random_pairs(OVERLAPS_DRAWN, np.random.default_rng(seed))
        shared, counts = np.unique(
            missing.correlate(*pair_set.incomplete, *drawn)[1], return_counts=True
        )
        shared, weights = shared[shared >= 3], counts[shared >= 3] / OVERLAPS_DRAWN
        strengths = pair_set.null.equivalent(np.full(len(shared), threshold.r), shared)
    chances = np.zeros(threshold.strength.shape)
    pairs = pair_set.class_pairs
    for a, b in np.argwhere(
        (pairs + pairs.T if pair_set.within else pairs) * (threshold.strength < 1)
    ):
        log_p = pair_set.null.log_p(np.maximum(strengths, threshold.strength[a, b]), a, b)
        chances[a, b] = np.exp(log_p) @ weights
    return chances


def _expected_linked(pair_set: PairSet, chances: np.ndarray) -> float:
    """The mean number of variables with an edge, where the chance of one differs by class."""
    rows, columns = np.diff(pair_set.rows.class_bounds), np.diff(pair_set.columns.class_bounds)
    if pair_set.within:
        return float(rows @ chances_of_an_edge(pair_set, chances))
    log_misses = np.log1p(-np.minimum(chances, 1 - 1e-16))
    return float(rows @ -np.expm1(log_misses @ columns) + columns @ -np.expm1(rows @ log_misses))


def chances_of_an_edge(pair_set: PairSet, chances: np.ndarray) -> np.ndarray:
    """For an unrelated variable of each class, within one matrix."""
    log_misses = np.log1p(-np.minimum(chances, 1 - 1e-16))
    return -np.expm1(log_misses @ np.diff(pair_set.rows.class_bounds) - log_misses.diagonal())
