"""The search for hubs: variables with at least so many edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings, Search, Tally
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import EVERYTHING, Collector, Count, CountOnly, count_only, deliver
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.graph import Smallest
from gpuscreen.engine.tiles import Tile

# The strength that goes with a log p-value is looked up by sqrt(-log p), in steps of this size.
_STEP, _STEPS = 1 / 32, 2_048
_STRENGTHS = np.linspace(0, 1, 512, endpoint=False)


@dataclass(frozen=True, eq=False)
class HubSearch(Search):
    """A discovery has `degree` edges or more. Only edges with a hub at an end are reported."""

    degree: int
    reports_every_edge = False

    def tally(self, collectors: Sequence[Collector]) -> Tally:
        return _HubTally(self.lead, self.degree, collectors)

    def false_discoveries(self, variables: float, edges: float) -> float:
        if isinstance(self.family, poisson.Hub):
            return variables
        # False edges come in bunches where their other ends are related, so only their sum tells.
        return min(variables, 2 * edges / self.degree)


class _HubTally(Tally):
    def __init__(self, pair_set: PairSet, degree: int, collectors: Sequence[Collector]) -> None:
        self._count = Count()
        self._hubs = _EdgesAtHubs(pair_set, degree, [self._count, *collectors])
        super().__init__(pair_set, [self._hubs])

    def findings(self, thresholds: list[Threshold]) -> Findings:
        self._hubs.finish()
        log_p = self._hubs.log_p.values
        return Findings(thresholds, [self.variable_edges()], log_p, self._count.total)


class _EdgesAtHubs(Collector):
    """Hands on the edges at hubs. An edge waits while neither end has enough, so few ever wait.

    An edge need only be counted once both of its ends have enough that are more significant.
    """

    floor = EVERYTHING

    def __init__(self, pair_set: PairSet, degree: int, collectors: Sequence[Collector]) -> None:
        self._pair_set, self._collectors = pair_set, collectors
        self._waiting: list[Pairs] = []
        self._tables: dict[tuple[int, int], np.ndarray] = {}
        self.log_p = Smallest(len(pair_set.rows), degree)
        """For each variable, the strictest at which it has `degree` edges."""

    def add(self, pairs: Pairs, tile: Tile) -> None:
        log_p = self._pair_set.null.log_p(np.abs(pairs.r), *self._pair_set.classes_of(tile))
        self.log_p.add(pairs._replace(r=log_p), tile)
        if not (at_hub := self._at_hub(pairs)).all():
            self._waiting.append(pairs.where(~at_hub))
            pairs = pairs.where(at_hub)
        deliver(pairs, tile, self._collectors)

    def count_only(self, tile: Tile) -> CountOnly | None:
        def ceilings() -> tuple[np.ndarray, np.ndarray]:
            table = self._strengths(self._pair_set.classes_of(tile))
            return self._ceilings(tile.rows, table), self._ceilings(tile.columns, table)

        theirs = count_only(self._collectors, tile)
        return theirs and theirs._replace(ceilings=(*theirs.ceilings, ceilings))

    def _ceilings(self, variables: range, table: np.ndarray) -> np.ndarray:
        depths = np.sqrt(np.maximum(-self.log_p.values[variables.start : variables.stop], 0))
        return table[np.minimum(depths / _STEP, _STEPS - 1).astype(np.intp)]

    def _strengths(self, classes: tuple[int, int]) -> np.ndarray:
        """For each step, a strength below which no pair is more significant than that step."""
        if classes not in self._tables:
            reached = np.maximum.accumulate(-self._pair_set.null.log_p(_STRENGTHS, *classes))
            short = np.searchsorted(reached, (np.arange(_STEPS) * _STEP) ** 2)
            short[0] = 0  # That of variables which are not yet hubs.
            self._tables[classes] = _STRENGTHS[np.maximum(short - 1, 0)]
        return self._tables[classes]

    def finish(self) -> None:
        waiting = Pairs.joined(self._waiting)
        self._pair_set.replay(waiting.where(self._at_hub(waiting)), self._collectors)

    def _at_hub(self, pairs: Pairs) -> np.ndarray:
        return np.minimum(self.log_p.values[pairs.i], self.log_p.values[pairs.j]) < np.inf
