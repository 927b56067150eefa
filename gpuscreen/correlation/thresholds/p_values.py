"""Adjust p-values by the rule that set the threshold, so that none reported exceeds its rate."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.correlation.thresholds.permutation import Permuted
from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile

FEWEST_RANKED = 100_000
"""Under `fdr` this many of the strongest edges are ranked, however few are asked for."""
# Edges that are only streamed are ranked to within this much, in the log of their p-value.
_BIN, _BINS = 1e-3, 200_000
_ROUNDING = 1e-12  # exp(log(0.05)) exceeds 0.05.

Adjust = Callable[[Floats], Floats]
"""From the natural logs of pairs' p-values to those of adjusted ones."""


class PValues(NamedTuple):
    of_variables: Adjust
    of_edges: Adjust
    in_each: Adjust
    """Of the variables of a persistent screen, as `require="each"` gives them."""


class Ranked(NamedTuple):
    log_p: Floats
    """Rising."""
    ranks: np.ndarray
    """At least this many findings reach each of them."""


def familywise(family: poisson.Family, permuted: Permuted | None) -> PValues:
    if family.treatments > 1:
        edges = poisson.PersistentEdges(family.p, family.treatments)
        each = poisson.Persistent(family.p, 1)
        return PValues(family.adjusted_log_p, edges.adjusted_log_p, each.adjusted_log_p)
    adjust = (permuted or family).adjusted_log_p
    return PValues(adjust, adjust, adjust)


def benjamini_hochberg(fdr: float, tests: float, edges: Ranked) -> PValues:
    """Those of the edges, or upper bounds on them where not every edge was ranked."""
    step_up = stepped_up(lambda log_p: log_p + math.log(tests), edges)

    def adjust(log_p: Floats) -> Floats:
        return np.minimum(step_up(log_p), math.log(fdr) - _ROUNDING)

    return PValues(adjust, adjust, adjust)


def fdr_adjusted(log_p: Floats, tests: int | None = None) -> Floats:
    """Benjamini and Hochberg's p-values for a table, from logs. Tests not given have p = 1."""
    log_tests = math.log(tests or len(log_p) or 1)
    ranked = Ranked(np.sort(log_p), np.arange(1, len(log_p) + 1))
    return np.exp(stepped_up(lambda each: each + log_tests, ranked)(log_p))


def stepped_up(log_false: Adjust, known: Ranked) -> Adjust:
    """The least share of false findings at any threshold that a p-value passes."""
    ranks = np.log(np.append(1, np.maximum(known.ranks, 1)))
    least = np.minimum.accumulate(np.append(log_false(known.log_p) - ranks[1:], 0)[::-1])[::-1]

    def adjust(log_p: Floats) -> Floats:
        stronger = np.searchsorted(known.log_p, log_p)
        return np.minimum(least[stronger], log_false(log_p) - ranks[stronger])

    return adjust


class Ranks(Collector):
    """Counts edges by p-value, in memory that does not grow with their number."""

    def __init__(self, search: Search) -> None:
        self._search, self._lock = search, threading.Lock()
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, pairs: Pairs, tile: Tile) -> None:
        bins = np.minimum(self._log_p(pairs) / -_BIN, _BINS - 1).astype(np.intp)
        with self._lock:
            np.add.at(self._counts, bins, 1)

    def with_edges(self, kept: Pairs) -> Ranked:
        """What the counts, if any, and the edges at hand show together."""
        bins = np.flatnonzero(self._counts)[::-1]
        log_p = np.append(np.sort(self._log_p(kept)), bins * -_BIN)
        ranks = np.append(np.arange(1, len(kept.r) + 1), np.cumsum(self._counts[bins]))
        order = np.argsort(log_p, kind="stable")
        return Ranked(log_p[order], np.maximum.accumulate(ranks[order]))

    def _log_p(self, edges: Pairs) -> Floats:
        return self._search.log_p(self._search.edges_in_each(edges))
