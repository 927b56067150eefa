"""What makes a discovery in each kind of screen: one edge, several, or one in every treatment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from gpuscreen.correlation.nulls import Null
from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.correlation.theory import poisson
from gpuscreen.engine.collectors import EVERYTHING, Collector, Count, Relay, deliver
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.graph import Degrees, Smallest
from gpuscreen.engine.tiles import Tile

Feed = Callable[[Sequence[Collector]], None]
"""Hands the edges of a screen to collectors."""


class Links(NamedTuple):
    """For each of some variables, its edges in one pairing."""

    degree: np.ndarray
    partner: np.ndarray
    """The other end of its strongest edge, as a position on the other side."""
    strength: np.ndarray
    level: np.ndarray
    """That of its most significant edge, which may be another; infinite without an edge."""

    def take(self, positions: np.ndarray) -> "Links":
        return Links(*(column[positions] for column in self))


@dataclass(frozen=True, eq=False)
class Findings:
    """Variables are numbered as the first pairing's rows, followed by its columns if other."""

    links: list[Links]
    """For each pairing. Partners are numbered as in their own pairing."""
    levels: np.ndarray
    """For each variable, the lowest level at which it is a discovery; infinite if it is none."""
    edges: int
    """Counted only if collectors were given."""

    @property
    def discovered(self) -> np.ndarray:
        return np.flatnonzero(self.levels < np.inf)

    @property
    def candidate_pairs(self) -> int:
        """No fewer than pass in all treatments but one: each is in one of any two treatments."""
        return sum(sorted(int(own.degree.sum()) // 2 for own in self.links)[:2])


@dataclass(frozen=True, eq=False)
class Search:
    """An auto or cross screen: a discovery is a variable with an edge."""

    pairings: list[Pairing]
    family: poisson.Family
    """The Poisson rate of false findings at a level."""

    @property
    def lead(self) -> Pairing:
        """The pairing whose positions number variables and edges."""
        return self.pairings[0]

    @property
    def pairs(self) -> int:
        return sum(pairing.count for pairing in self.pairings)

    def cuts(self, level: float | None = None, r: float = 0.0) -> list[Cut]:
        return [pairing.cut(level, r) for pairing in self.pairings]

    def over(self, pairings: list[Pairing]) -> Self:
        return replace(self, pairings=pairings)

    def against(self, nulls: Sequence[Null]) -> Self:
        return self.over(
            [own.against(null) for own, null in zip(self.pairings, nulls, strict=True)]
        )

    def find(self, cuts: list[Cut], collectors: Sequence[Collector] | None = None) -> Findings:
        """Scan at one cut for each pairing. `collectors` get the edges of the result."""
        return self.find_in(partial(self.lead.scan, cuts[0]), collectors or ())

    def find_in(self, feed: Feed, collectors: Sequence[Collector]) -> Findings:
        links = _gather(self.lead, feed, collectors)
        return Findings([links], links.level, int(links.degree.sum()) // 2)

    def in_each(self, edges: Pairs) -> list[Pairs]:
        """Edges of the result, as pairs of each pairing."""
        return [edges]

    def levels(self, edges: Pairs) -> np.ndarray:
        """Of edges of the result, in the pairing in which each is least significant."""
        each = zip(self.pairings, self.in_each(edges), strict=True)
        return np.maximum.reduce([pairing.levels(own) for pairing, own in each])


@dataclass(frozen=True, eq=False)
class HubSearch(Search):
    """A discovery has `degree` edges or more. Only edges with a hub at an end are kept."""

    degree: int

    def find_in(self, feed: Feed, collectors: Sequence[Collector]) -> Findings:
        count = Count()
        hubs = _HubEdges(self.lead, self.degree, [count, *collectors])
        links = _gather(self.lead, feed, [hubs])
        hubs.finish()
        return Findings([links], hubs.levels.values, count.total)


class _HubEdges(Collector):
    """Hands on the edges at hubs. An edge waits while neither end has enough, so few ever wait."""

    floor = EVERYTHING

    def __init__(self, pairing: Pairing, degree: int, collectors: Sequence[Collector]) -> None:
        self._pairing, self._collectors = pairing, collectors
        self._waiting: list[Pairs] = []
        self.levels = Smallest(len(pairing.rows), degree)
        """Of each variable, the level at which it has `degree` edges."""

    def add(self, pairs: Pairs, tile: Tile) -> None:
        levels = self._pairing.null.levels(np.abs(pairs.r), *self._pairing.classes_of(tile))
        self.levels.add(pairs._replace(r=levels), tile)
        if not (at_hub := self._at_hub(pairs)).all():
            self._waiting.append(pairs.where(~at_hub))
            pairs = pairs.where(at_hub)
        deliver(pairs, tile, self._collectors)

    def finish(self) -> None:
        waiting = Pairs.joined(self._waiting)
        self._pairing.replay(waiting.where(self._at_hub(waiting)), self._collectors)

    def _at_hub(self, pairs: Pairs) -> np.ndarray:
        return np.minimum(self.levels.values[pairs.i], self.levels.values[pairs.j]) < np.inf


@dataclass(frozen=True, eq=False)
class PersistentSearch(Search):
    """A discovery has an edge in every treatment. An edge is a pair that passes in all of them."""

    positions: list[np.ndarray]
    """For each pairing, where it has each variable of the first."""

    def find(self, cuts: list[Cut], collectors: Sequence[Collector] | None = None) -> Findings:
        feeds = [partial(own.scan, cut) for own, cut in zip(self.pairings, cuts, strict=True)]
        return self.find_in_each(feeds, cuts, collectors)

    def find_in_each(
        self, feeds: Sequence[Feed], cuts: list[Cut], collectors: Sequence[Collector] | None
    ) -> Findings:
        """Each of `feeds` gives the pairs that pass one treatment's cut."""
        # Only one treatment's edges need listing, and that of fewest samples tends to have fewest.
        listed = int(np.argmin([pairing.rows.n for pairing in self.pairings]))
        to_lead, count = np.argsort(self.positions[listed]).astype(np.int32), Count()

        def passing_elsewhere(pairs: Pairs, _: Tile) -> Pairs:
            i, j = to_lead[pairs.i], to_lead[pairs.j]
            pairs = Pairs(np.minimum(i, j), np.maximum(i, j), pairs.r)
            for k, (pairing, at) in enumerate(zip(self.pairings, self.positions, strict=True)):
                if k != listed:
                    other = pairing.judge(at[pairs.i], at[pairs.j], cuts[k]).r
                    weaker = np.where(np.abs(other) < np.abs(pairs.r), other, pairs.r)
                    pairs = pairs._replace(r=weaker).where(other != 0)
            return pairs

        relays = [] if collectors is None else [Relay(passing_elsewhere, [count, *collectors])]
        links = [
            _gather(pairing, feeds[k], relays if k == listed else []).take(self.positions[k])
            for k, pairing in enumerate(self.pairings)
        ]
        return Findings(links, np.max([own.level for own in links], axis=0), count.total)

    def in_each(self, edges: Pairs) -> list[Pairs]:
        return [
            pairing.judge(at[edges.i], at[edges.j])
            for pairing, at in zip(self.pairings, self.positions, strict=True)
        ]


def _gather(pairing: Pairing, feed: Feed, others: Sequence[Collector]) -> Links:
    column_bounds = None if pairing.within else pairing.columns.class_bounds
    degrees = Degrees(pairing.rows.class_bounds, column_bounds)
    feed([degrees, *others])
    null = pairing.null
    rows = _links(degrees.rows, pairing.rows.class_bounds, null.levels)
    if column_bounds is None:
        return rows
    columns = _links(degrees.columns, column_bounds, lambda r, b, a: null.levels(r, a, b))
    return Links(*map(np.concatenate, zip(rows, columns, strict=True)))


def _links(
    tallies: np.ndarray,
    bounds: Sequence[int],
    levels_of: Callable[[np.ndarray, int, int], np.ndarray],
) -> Links:
    """Combine what `Degrees` has for each class of partner."""
    count = tallies.shape[1]
    links = Links(
        np.zeros(count, np.int64),
        np.zeros(count, np.int32),
        np.zeros(count),
        np.full(count, np.inf),
    )
    for partner_class, tally in enumerate(tallies):
        linked = np.flatnonzero(tally["degree"] > 0)
        if not len(linked):
            continue
        tally = tally[linked]
        size = np.abs(tally["r"])
        links.degree[linked] += tally["degree"]
        stronger = size > np.abs(links.strength[linked])
        links.strength[linked[stronger]] = tally["r"][stronger]
        links.partner[linked[stronger]] = tally["partner"][stronger]
        for own_class, (start, stop) in enumerate(pairwise(np.searchsorted(linked, bounds))):
            if start < stop:
                own = linked[start:stop]
                levels = levels_of(size[start:stop], own_class, partner_class)
                links.level[own] = np.minimum(links.level[own], levels)
    return links
