"""Scan the pairs of a screen, and count the edges of each variable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple, Self

import numpy as np

from gpuscreen.correlation.nulls.base import Null
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.graph import Degrees

# Keeps a log p-value that a permuted screen reached on the failing side of its own threshold.
LOG_P_MARGIN = 1e-7


class VariableEdges(NamedTuple):
    """For each of some variables, its edges in one set of pairs."""

    degree: np.ndarray
    partner: np.ndarray
    """The other end of its strongest edge, as a position on the other side."""
    strength: np.ndarray
    log_p: np.ndarray
    """That of its most significant edge, which may be another; infinite without an edge."""

    @classmethod
    def none(cls, count: int) -> Self:
        degree, partner = np.zeros(count, np.int64), np.zeros(count, np.int32)
        return cls(degree, partner, np.zeros(count), np.full(count, np.inf))

    def placed(self, positions: np.ndarray, count: int) -> "VariableEdges":
        """From those found among the variables at `positions`, those of all `count`."""
        whole = self.none(count)
        for column, own in zip(whole, self._replace(partner=positions[self.partner]), strict=True):
            column[positions] = own
        return whole

    def take(self, positions: np.ndarray) -> "VariableEdges":
        return VariableEdges(*(column[positions] for column in self))


@dataclass(frozen=True, eq=False)
class Findings:
    """Variables are numbered as the first set's rows, followed by its columns if those differ."""

    thresholds: list[Threshold]
    """For each set of pairs."""
    by_set: list[VariableEdges]
    """Partners are numbered as in their own set."""
    log_p: np.ndarray
    """For each variable, the strictest at which it is a discovery; infinite if it is none."""
    edges: int
    """Over several treatments, they are counted only if there are collectors for them."""

    @property
    def discovered(self) -> np.ndarray:
        return np.flatnonzero(self.log_p < np.inf)


class Tally:
    """Counts each variable's edges in one set of pairs. Hand those to its `collectors`."""

    def __init__(self, pair_set: PairSet, collectors: Sequence[Collector]) -> None:
        self.pair_set = pair_set
        column_bounds = None if pair_set.within else pair_set.columns.class_bounds
        self._degrees = Degrees(pair_set.rows.class_bounds, column_bounds)
        self.collectors = [self._degrees, *collectors]

    def variable_edges(self) -> VariableEdges:
        pair_set, log_p = self.pair_set, self.pair_set.null.log_p
        rows = _over_classes(self._degrees.rows, pair_set.rows.class_bounds, log_p)
        if pair_set.within:
            return rows
        bounds = pair_set.columns.class_bounds
        columns = _over_classes(self._degrees.columns, bounds, lambda r, b, a: log_p(r, a, b))
        return VariableEdges(*map(np.concatenate, zip(rows, columns, strict=True)))

    def may_be_linked(self, threshold: Threshold) -> np.ndarray:
        """The rows of a set within one matrix that may keep an edge at a stricter threshold."""
        rows = self.pair_set.rows
        lowest = threshold.strength[:, rows.classes(np.arange(len(rows)))] - 2 * RESOLUTION
        return np.flatnonzero((np.abs(self._degrees.rows["r"]) > np.maximum(lowest, 0)).any(axis=0))

    def findings(self, thresholds: list[Threshold]) -> Findings:
        edges = self.variable_edges()
        return Findings(thresholds, [edges], edges.log_p, int(edges.degree.sum()) // 2)


@dataclass(frozen=True, eq=False)
class Search:
    """What makes a discovery. Here it is any variable with an edge."""

    pair_sets: list[PairSet]
    family: poisson.Family
    """The mean number of false findings at any p-value."""
    reports_every_edge: ClassVar[bool] = True

    @property
    def lead(self) -> PairSet:
        """The set whose positions number the variables and edges."""
        return self.pair_sets[0]

    @property
    def pairs(self) -> int:
        return sum(pair_set.count for pair_set in self.pair_sets)

    def thresholds(self, log_p: float | None = None, r: float = 0.0) -> list[Threshold]:
        return [pair_set.threshold(log_p, r) for pair_set in self.pair_sets]

    def thresholds_beyond(self, log_p: float, r: float) -> list[Threshold]:
        """Those that a pair with just that p-value fails."""
        at = self.thresholds(log_p - LOG_P_MARGIN)
        return [Threshold(threshold.strength + 2 * RESOLUTION, r) for threshold in at]

    def against(self, nulls: Sequence[Null]) -> Self:
        each = zip(self.pair_sets, nulls, strict=True)
        return replace(self, pair_sets=[replace(pair_set, null=null) for pair_set, null in each])

    def tally(self, collectors: Sequence[Collector]) -> Tally:
        return Tally(self.lead, collectors)

    def find(self, thresholds: list[Threshold], collectors: Sequence[Collector] = ()) -> Findings:
        """Scan at one threshold for each set. `collectors` get the edges of the result."""
        tally = self.tally(collectors)
        self.lead.scan(thresholds[0], tally.collectors)
        return tally.findings(thresholds)

    def variables_in_each(self, variables: np.ndarray) -> list[np.ndarray]:
        """Where each set has these variables of the first."""
        return [variables]

    def edges_in_each(self, edges: Pairs) -> list[Pairs]:
        """Edges of the result, as pairs of each set."""
        return [edges]

    def log_p(self, in_each: list[Pairs]) -> np.ndarray:
        """Of edges, in the set in which each is least significant."""
        return np.maximum.reduce(list(map(PairSet.log_p, self.pair_sets, in_each)))

    def ranks(self, edges: Pairs) -> tuple[np.ndarray, np.ndarray] | None:
        """Among the partners of their rows and of their columns, if each has a limited number."""
        return None

    def false_discoveries(self, variables: float, edges: float) -> float:
        """Their mean number, from those of the `variables` with a false edge and of such edges."""
        return variables


def _over_classes(
    tallies: np.ndarray,
    bounds: Sequence[int],
    log_p_of: Callable[[np.ndarray, int, int], np.ndarray],
) -> VariableEdges:
    """Combine what `Degrees` has for each class of partner."""
    edges = VariableEdges.none(tallies.shape[1])
    for partner_class, tally in enumerate(tallies):
        linked = np.flatnonzero(tally["degree"] > 0)
        if not len(linked):
            continue
        tally = tally[linked]
        size = np.abs(tally["r"])
        edges.degree[linked] += tally["degree"]
        stronger = size > np.abs(edges.strength[linked])
        edges.strength[linked[stronger]] = tally["r"][stronger]
        edges.partner[linked[stronger]] = tally["partner"][stronger]
        for variable_class, (start, stop) in enumerate(pairwise(np.searchsorted(linked, bounds))):
            if start < stop:
                members = linked[start:stop]
                log_p = log_p_of(size[start:stop], variable_class, partner_class)
                edges.log_p[members] = np.minimum(edges.log_p[members], log_p)
    return edges
