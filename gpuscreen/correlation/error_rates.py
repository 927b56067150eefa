"""How often a screen errs when nothing is correlated, and the p-values that follow."""

import math
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation import overlap, rates
from gpuscreen.correlation.calibration import Calibrated, Design
from gpuscreen.correlation.pairing import Cut, Pairing
from gpuscreen.correlation.permutation import Adjust, Permuted

# Pairs drawn to see how many samples they share.
OVERLAPS_DRAWN = 20_000
_NEVER = -1e300


@dataclass(frozen=True, eq=False)
class ErrorRates:
    false_positive_rate: float
    expected_false_discoveries: float
    expected_false_edges: float
    of_variables: Adjust
    of_edges: Adjust
    of_single_edges: Adjust
    """For the claim that a variable has an edge in one given pairing."""


def error_rates(
    design: Design, calibrated: Calibrated, cuts: list[Cut], permuted: Permuted | None
) -> ErrorRates:
    family, jointly = design.family, design.family.treatments > 1
    single: Adjust = design.pair_family.adjusted_log_p
    if permuted is None:
        edges = (
            rates.PersistentEdges(family.p, family.treatments).adjusted_log_p if jointly else single
        )
        rate, discoveries, false_edges = _from_null(design, calibrated.search.pairings, cuts)
        return ErrorRates(rate, discoveries, false_edges, family.adjusted_log_p, edges, single)
    if permuted.of_single_edges and not calibrated.pairs_trusted:
        single = permuted.of_single_edges
    variables = single if design.in_each else permuted.of_variables
    # An edge in every treatment makes its ends discoveries, so their p-value bounds its own.
    edges = variables if jointly else single
    return ErrorRates(
        permuted.false_positive_rate, permuted.discoveries, permuted.edges, variables, edges, single
    )


def _from_null(
    design: Design, pairings: list[Pairing], cuts: list[Cut]
) -> tuple[float, float, float]:
    family = design.family
    chances = [
        _chances(pairing, cut, design.options.seed)
        for pairing, cut in zip(pairings, cuts, strict=True)
    ]
    means = [
        float((own * pairing.class_pairs).sum()) / pairing.count
        for own, pairing in zip(chances, pairings, strict=True)
    ]
    levels = [math.log(mean) if mean else _NEVER for mean in means]
    if design.in_each:
        levels = [max(levels)]
    discoveries = family.expected_discoveries(levels)
    if len(pairings) == 1 and chances[0].size > 1:
        discoveries = _expected_linked(pairings[0], chances[0])
    rate = min(family.false_positive_rate(levels), design.options.alpha or 1)
    return rate, discoveries, family.expected_edges(levels)


def _chances(pairing: Pairing, cut: Cut, seed: int) -> np.ndarray:
    """For each pair of classes, the chance that a null pair passes."""
    strengths, weights = np.array([cut.r]), np.ones(1)
    if pairing.gaps and cut.r:
        drawn = pairing.random_pairs(OVERLAPS_DRAWN, np.random.default_rng(seed))
        shared, counts = np.unique(overlap.correlate(*pairing.gaps, *drawn)[1], return_counts=True)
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
    log_misses = np.log1p(-np.minimum(chances, 1 - 1e-16))
    if pairing.within:
        return float(rows @ -np.expm1(log_misses @ rows - log_misses.diagonal()))
    return float(rows @ -np.expm1(log_misses @ columns) + columns @ -np.expm1(rows @ log_misses))
