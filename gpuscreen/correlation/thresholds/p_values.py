"""Adjust p-values by the rule that made the cut, so that none that is reported exceeds its rate."""

import math
import threading
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.calibration import Design
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.correlation.thresholds.adaptive_filtering import FalseVariables
from gpuscreen.correlation.thresholds.base import Cutting
from gpuscreen.correlation.thresholds.permutation import Adjust
from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile

FEWEST_RANKED = 100_000
"""Under `fdr` this many of the strongest edges are ranked, however few are asked for."""
# Edges that are only streamed are ranked to within this much, in the log of their p-value.
_BIN, _BINS = 1e-3, 200_000
_ROUNDING = 1e-12  # exp(log(0.05)) exceeds 0.05.


class PValues(NamedTuple):
    of_variables: Adjust
    of_edges: Adjust
    in_each: Adjust
    """Of the variables of a persistent screen, as `require="each"` gives them."""


class Ranked(NamedTuple):
    levels: Floats
    """Rising."""
    ranks: np.ndarray
    """At least this many findings reach each of them."""


def familywise(design: Design, cutting: Cutting) -> PValues:
    if (joint := cutting.false_variables) is not None:
        # An edge in every treatment makes its ends discoveries, so their p-value bounds its own.
        adjust, in_each = (
            partial(_any_false, own) for own in (joint, replace(joint, jointly=False))
        )
        return PValues(adjust, adjust, in_each)
    family = design.family
    variables = edges = cutting.permuted.adjust if cutting.permuted else family.adjusted_log_p
    if family.treatments > 1:
        edges = poisson.PersistentEdges(family.p, family.treatments).adjusted_log_p
    return PValues(variables, edges, design.pair_family.adjusted_log_p)


def _any_false(false_variables: FalseVariables, levels: Floats) -> Floats:
    return poisson.log_at_least_one(false_variables.log_count(levels))


def under_fdr(
    design: Design, search: Search, cutting: Cutting, findings: Findings, edges: Ranked
) -> PValues:
    """Benjamini and Hochberg's, or upper bounds on them where not every edge was ranked."""
    joint = cutting.false_variables
    tests = max(findings.candidate_pairs, 1) if joint else search.pairs / cutting.fdr_scale
    step_up = _stepped_up(lambda levels: levels + math.log(tests), edges)

    def of_edges(levels: Floats) -> Floats:
        return np.minimum(step_up(levels), math.log(design.alpha) - _ROUNDING)

    if joint is None:
        return PValues(of_edges, of_edges, of_edges)
    variables = Ranked(joint.candidates, np.arange(1, len(joint.candidates) + 1))
    adjust, in_each = (
        _stepped_up(own.log_count, variables) for own in (joint, replace(joint, jointly=False))
    )
    return PValues(adjust, of_edges, in_each)


def _stepped_up(log_false: Adjust, known: Ranked) -> Adjust:
    """The least share of false findings at any cut that a level passes."""
    ranks = np.log(np.append(1, np.maximum(known.ranks, 1)))
    least = np.minimum.accumulate(np.append(log_false(known.levels) - ranks[1:], 0)[::-1])[::-1]

    def adjust(levels: Floats) -> Floats:
        stronger = np.searchsorted(known.levels, levels)
        return np.minimum(least[stronger], log_false(levels) - ranks[stronger])

    return adjust


class Ranks(Collector):
    """Counts edges by level, in memory that does not grow with their number."""

    def __init__(self, search: Search) -> None:
        self._search, self._lock = search, threading.Lock()
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, pairs: Pairs, tile: Tile) -> None:
        bins = np.minimum(self._search.levels(pairs) / -_BIN, _BINS - 1).astype(np.intp)
        with self._lock:
            np.add.at(self._counts, bins, 1)

    def with_edges(self, kept: Pairs) -> Ranked:
        """What the counts, if any, and the edges at hand show together."""
        bins = np.flatnonzero(self._counts)[::-1]
        levels = np.append(np.sort(self._search.levels(kept)), bins * -_BIN)
        ranks = np.append(np.arange(1, len(kept.r) + 1), np.cumsum(self._counts[bins]))
        order = np.argsort(levels, kind="stable")
        return Ranked(levels[order], np.maximum.accumulate(ranks[order]))
