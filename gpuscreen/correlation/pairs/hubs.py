"""The search for hubs: variables with at least so many edges."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings, Search, Tally
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import EVERYTHING, Collector, Count, deliver
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.graph import Smallest
from gpuscreen.engine.tiles import Tile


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
    """Hands on the edges at hubs. An edge waits while neither end has enough, so few ever wait."""

    floor = EVERYTHING

    def __init__(self, pair_set: PairSet, degree: int, collectors: Sequence[Collector]) -> None:
        self._pair_set, self._collectors = pair_set, collectors
        self._waiting: list[Pairs] = []
        self.log_p = Smallest(len(pair_set.rows), degree)
        """For each variable, the strictest at which it has `degree` edges."""

    def add(self, pairs: Pairs, tile: Tile) -> None:
        log_p = self._pair_set.null.log_p(np.abs(pairs.r), *self._pair_set.classes_of(tile))
        self.log_p.add(pairs._replace(r=log_p), tile)
        if not (at_hub := self._at_hub(pairs)).all():
            self._waiting.append(pairs.where(~at_hub))
            pairs = pairs.where(at_hub)
        deliver(pairs, tile, self._collectors)

    def finish(self) -> None:
        waiting = Pairs.joined(self._waiting)
        self._pair_set.replay(waiting.where(self._at_hub(waiting)), self._collectors)

    def _at_hub(self, pairs: Pairs) -> np.ndarray:
        return np.minimum(self.log_p.values[pairs.i], self.log_p.values[pairs.j]) < np.inf
