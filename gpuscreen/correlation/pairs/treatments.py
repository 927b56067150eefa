"""The search for variables and pairs that pass in every treatment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings, Search, Tally
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import Collector, Count, Relay
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile


@dataclass(frozen=True, eq=False)
class PersistentSearch(Search):
    """A discovery has an edge in every treatment. An edge is a pair that passes in all of them."""

    positions: list[np.ndarray]
    """For each treatment, where it has each variable of the first."""
    reports_every_edge = False

    @classmethod
    def of(cls, pair_sets: list[PairSet], family: poisson.Family) -> Self:
        ranks = np.argsort(np.argsort(pair_sets[0].rows.index))
        positions = [np.argsort(each.rows.index).astype(np.int32)[ranks] for each in pair_sets]
        return cls(pair_sets, family, positions)

    def find(self, thresholds: list[Threshold], collectors: Sequence[Collector] = ()) -> Findings:
        tallies = TreatmentTallies(self, thresholds, collectors)
        for tally, threshold in zip(tallies.each, thresholds, strict=True):
            tally.pair_set.scan(threshold, tally.collectors)
        return tallies.findings()

    def variables_in_each(self, variables: np.ndarray) -> list[np.ndarray]:
        return [positions[variables] for positions in self.positions]

    def edges_in_each(self, edges: Pairs) -> list[Pairs]:
        return [
            pair_set.judge(positions[edges.i], positions[edges.j])
            for pair_set, positions in zip(self.pair_sets, self.positions, strict=True)
        ]


class TreatmentTallies:
    """A tally for `each` treatment. The pairs that pass in all of them go to the `collectors`."""

    def __init__(
        self, search: PersistentSearch, thresholds: list[Threshold], collectors: Sequence[Collector]
    ) -> None:
        pair_sets, positions = search.pair_sets, search.positions
        self._positions, self._thresholds, self._count = positions, thresholds, Count()
        # Only one treatment's edges need listing, and that of fewest samples tends to have fewest.
        listed = int(np.argmin([pair_set.rows.n for pair_set in pair_sets]))
        to_lead = np.argsort(positions[listed]).astype(np.int32)

        def passing_elsewhere(pairs: Pairs, _: Tile) -> Pairs:
            i, j = to_lead[pairs.i], to_lead[pairs.j]
            pairs = Pairs(np.minimum(i, j), np.maximum(i, j), pairs.r)
            for k, (pair_set, at) in enumerate(zip(pair_sets, positions, strict=True)):
                if k != listed:
                    other = pair_set.judge(at[pairs.i], at[pairs.j], thresholds[k]).r
                    weaker = np.where(np.abs(other) < np.abs(pairs.r), other, pairs.r)
                    pairs = pairs._replace(r=weaker).where(other != 0)
            return pairs

        relay = [Relay(passing_elsewhere, [self._count, *collectors])] if collectors else []
        self.each = [Tally(each, relay if k == listed else []) for k, each in enumerate(pair_sets)]

    def findings(self) -> Findings:
        each = zip(self.each, self._positions, strict=True)
        by_set = [tally.variable_edges().take(positions) for tally, positions in each]
        weakest = np.max([edges.log_p for edges in by_set], axis=0)
        return Findings(self._thresholds, by_set, weakest, self._count.total)
