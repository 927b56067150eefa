"""The search for variables and pairs that pass in every treatment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings, Search, Tally
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import Collector, Count, Relay, Sieve
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.kernels.base import Condition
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
        self,
        search: PersistentSearch,
        thresholds: list[Threshold],
        collectors: Sequence[Collector],
        linked: Sequence[np.ndarray | None] = (),
    ) -> None:
        """`linked` has, for any treatment, the only variables that can have an edge in it."""
        self._search, self._thresholds, self._count = search, thresholds, Count()
        self._collectors = [self._count, *collectors] if collectors else []
        pair_sets, everyone = search.pair_sets, np.arange(len(search.lead.rows))
        self._scanned = [
            everyone if some is None else some for some in linked or [None] * len(pair_sets)
        ]
        # Only one treatment's edges need listing, and that of fewest samples tends to have fewest.
        self._listed = int(np.argmin([pair_set.rows.n for pair_set in pair_sets]))
        self._on_device = all(each.can_count and each.rows.vectors.on_gpu for each in pair_sets)
        self.each = [
            Tally(each.among(some), []) for each, some in zip(pair_sets, self._scanned, strict=True)
        ]
        if collectors and not self._on_device:
            relay = Relay(self._passing_elsewhere(self._scanned[self._listed]), self._collectors)
            self.each[self._listed].collectors.append(relay)

    def findings(self) -> Findings:
        """Call it once, when each tally has had its pairs."""
        each = zip(self.each, self._scanned, self._search.positions, strict=True)
        by_set = [
            tally.variable_edges().placed(scanned, len(positions)).take(positions)
            for tally, scanned, positions in each
        ]
        weakest = np.max([edges.log_p for edges in by_set], axis=0)
        if self._collectors and self._on_device:
            self._scan_jointly(np.flatnonzero(weakest < np.inf))
        return Findings(self._thresholds, by_set, weakest, self._count.total)

    def _scan_jointly(self, discovered: np.ndarray) -> None:
        """One more scan, of all treatments at once, so that a GPU need send few of the pairs."""
        if len(discovered) < 2:
            return
        search, listed = self._search, self._listed
        places = search.variables_in_each(
            discovered[np.argsort(search.positions[listed][discovered])]
        )
        conditions = [
            Condition(
                each.rows.vectors.take(at).dense(each.scanner.placement.put),
                each.rows.classes(at),
                np.maximum(*threshold),
            )
            for each, at, threshold in zip(search.pair_sets, places, self._thresholds, strict=True)
        ]
        from gpuscreen.engine.kernels.gpu import FusedGpuKernel  # It imports Triton.

        sieve = Sieve(self._passing_elsewhere(places[listed]), self._collectors)
        pair_set = search.pair_sets[listed].among(places[listed])
        pair_set.scan(self._thresholds[listed], [sieve], FusedGpuKernel.jointly(conditions))

    def _passing_elsewhere(self, scanned: np.ndarray) -> Callable[[Pairs, Tile], Pairs]:
        """Turns edges among the `scanned` variables of the listed treatment into the result's."""
        pair_sets, positions = self._search.pair_sets, self._search.positions
        to_lead = np.argsort(positions[self._listed]).astype(np.int32)[scanned]

        def passing_elsewhere(pairs: Pairs, _: Tile) -> Pairs:
            i, j = to_lead[pairs.i], to_lead[pairs.j]
            pairs = Pairs(np.minimum(i, j), np.maximum(i, j), pairs.r)
            for k, (pair_set, at) in enumerate(zip(pair_sets, positions, strict=True)):
                if k != self._listed:
                    other = pair_set.judge(at[pairs.i], at[pairs.j], self._thresholds[k]).r
                    weaker = np.where(np.abs(other) < np.abs(pairs.r), other, pairs.r)
                    pairs = pairs._replace(r=weaker).where(other != 0)
            return pairs

        return passing_elsewhere
