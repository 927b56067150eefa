"""How often a screen errs at the thresholds in force."""

import math
from typing import NamedTuple, cast

import numpy as np

from gpuscreen.correlation.calibration import Design
from gpuscreen.correlation.pairs import missing
from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.correlation.pairs.search import Findings, PersistentSearch, Search
from gpuscreen.correlation.thresholds.adaptive_filtering import FalseVariables
from gpuscreen.correlation.thresholds.base import Cutting

# Pairs drawn to see how many samples they share.
OVERLAPS_DRAWN = 20_000
_NEVER = -1e300


class ErrorRates(NamedTuple):
    false_positive_rate: float
    expected_false_discoveries: float
    expected_false_edges: float


def error_rates(design: Design, search: Search, cutting: Cutting, findings: Findings) -> ErrorRates:
    if not cutting.attainable:
        return ErrorRates(0.0, 0.0, 0.0)
    if permuted := cutting.permuted:
        rates = ErrorRates(permuted.false_positive_rate, permuted.discoveries, permuted.edges)
    else:
        cuts = zip(search.pairings, cutting.cuts, strict=True)
        chances = [_chances(pairing, cut, design.options.seed) for pairing, cut in cuts]
        if cutting.false_variables:
            persistent = cast(PersistentSearch, search)
            rates = _over_treatments(persistent, chances, cutting, findings)
        else:
            rates = _from_null(design, search.pairings, chances)
    chance, discoveries, edges = rates
    if design.hub_degree > 1 and not design.lowers_threshold:
        # False edges come in bunches where their other ends are related, so only their sum tells.
        discoveries = min(discoveries, 2 * edges / design.hub_degree)
    return ErrorRates(min(chance, design.options.alpha or 1), discoveries, edges)


def _from_null(design: Design, pairings: list[Pairing], chances: list[np.ndarray]) -> ErrorRates:
    family, means = design.family, list(map(_mean_chance, pairings, chances))
    levels = [math.log(mean) if mean else _NEVER for mean in means]
    if design.in_each:
        levels = [max(levels)]
    discoveries = family.expected_discoveries(levels)
    if len(pairings) == 1 and chances[0].size > 1:
        discoveries = _expected_linked(pairings[0], chances[0])
    return ErrorRates(
        family.false_positive_rate(levels), discoveries, family.expected_edges(levels)
    )


def _over_treatments(
    search: PersistentSearch,
    chances: list[np.ndarray],
    cutting: Cutting,
    findings: Findings,
) -> ErrorRates:
    """Were each variable and pair unrelated in the treatment in which it is weakest."""
    by_variable = [
        _chances_of_an_edge(pairing, own)[pairing.rows.classes(at)]
        for pairing, own, at in zip(search.pairings, chances, search.positions, strict=True)
    ]
    false_variables = cast(FalseVariables, cutting.false_variables)
    discoveries = false_variables.at_cut(cutting.level, findings, np.array(by_variable))
    edges = max(map(_mean_chance, search.pairings, chances)) * findings.candidate_pairs
    return ErrorRates(-math.expm1(-discoveries), discoveries, edges)


def _mean_chance(pairing: Pairing, chances: np.ndarray) -> float:
    return float((chances * pairing.class_pairs).sum()) / pairing.count


def _chances(pairing: Pairing, cut: Cut, seed: int) -> np.ndarray:
    """For each pair of classes, the chance that a null pair passes."""
    strengths, weights = np.array([cut.r]), np.ones(1)
    if pairing.gaps and cut.r:
        drawn = pairing.random_pairs(OVERLAPS_DRAWN, np.random.default_rng(seed))
        shared, counts = np.unique(missing.correlate(*pairing.gaps, *drawn)[1], return_counts=True)
        shared, weights = shared[shared >= 3], counts[shared >= 3] / OVERLAPS_DRAWN
        strengths = pairing.null.equivalent(np.full(len(shared), cut.r), shared)
    chances = np.zeros(cut.strength.shape)
    pairs = pairing.class_pairs
    for a, b in np.argwhere((pairs + pairs.T if pairing.within else pairs) * (cut.strength < 1)):
        levels = pairing.null.levels(np.maximum(strengths, cut.strength[a, b]), a, b)
        chances[a, b] = np.exp(levels) @ weights
    return chances


def _expected_linked(pairing: Pairing, chances: np.ndarray) -> float:
    """The mean number of variables with an edge, where the chance of one differs by class."""
    rows, columns = np.diff(pairing.rows.class_bounds), np.diff(pairing.columns.class_bounds)
    if pairing.within:
        return float(rows @ _chances_of_an_edge(pairing, chances))
    log_misses = np.log1p(-np.minimum(chances, 1 - 1e-16))
    return float(rows @ -np.expm1(log_misses @ columns) + columns @ -np.expm1(rows @ log_misses))


def _chances_of_an_edge(pairing: Pairing, chances: np.ndarray) -> np.ndarray:
    """For an unrelated variable of each class, within one matrix."""
    log_misses = np.log1p(-np.minimum(chances, 1 - 1e-16))
    return -np.expm1(log_misses @ np.diff(pairing.rows.class_bounds) - log_misses.diagonal())
