"""Each variable's k strongest partners, exactly, in little more than one scan.

A random sample of partners gives each variable a floor that somewhat more than k of all its
partners are likely to exceed. Variables with similar floors become a class, so that an ordinary
scan lists the pairs above the lower floor of their two ends. A variable that finds k partners above
its own floor has its strongest. The few that do not are scanned again, with lower floors.
"""

import math
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.engine.collectors import Collector, Sieve
from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.partners import Offer, OfferAboveFloors, Partners, nearly_largest
from gpuscreen.engine.tiles import Tile
from gpuscreen.preprocess.unit_vectors import UnitVectors

# Sampling the square root of this many times the partners balances the cost of the sample against
# that of the pairs which a looser floor lets through, which a GPU has to send to the host.
SAMPLE_FACTOR = {"cpu": 60, "gpu": 1_000}
SAMPLE_VALUES = 1 << 25
# The share of variables whose first floor may be too high, and how fast later ones fall.
MISSES = 0.04
LOWERING = 3
# Multiplications that are worth a tile of their own.
WORK_PER_TILE = 1.5e8
MOST_CLASSES = 48
MOST_CLASSES_WITH_MISSING = 6
# Each tile makes the host wait, and the fused kernel can use each variable's own floor.
MOST_CLASSES_ON_GPU = 3
FLOAT32_MARGIN = 1e-5


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The strongest partners in a set of pairs. Among equals, the first in the input wins."""

    pair_set: PairSet
    partners: list[Partners | None]
    """Of the rows and, between two matrices, of the columns if they were asked for.

    Partners are numbered by their `index` in the input, and carry signed strengths.
    """

    def pairs(self) -> Pairs:
        """Each pair once, if either end counts the other."""
        rows, columns = self.partners[0], self.partners[-1]
        of_rows = _listed(rows, self.pair_set.columns)
        if self.pair_set.within:
            i, j, r = of_rows
            once = (i < j) | (self._ranks(rows, j, self.pair_set.rows, i, r) == 0)
            return Pairs(np.minimum(i, j), np.maximum(i, j), r).where(once)
        j, i, r = _listed(columns, self.pair_set.rows)
        new = self._ranks(rows, i, self.pair_set.columns, j, r) == 0
        return Pairs.joined([of_rows, Pairs(i, j, r).where(new)])

    def ranks(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Of j among the partners of i, and of i among those of j: from 1, or 0 beyond k."""
        (i, j, r), pair_set = pairs, self.pair_set
        return (
            self._ranks(self.partners[0], i, pair_set.columns, j, r),
            self._ranks(self.partners[-1], j, pair_set.rows, i, r),
        )

    @staticmethod
    def _ranks(
        partners: Partners | None,
        owners: np.ndarray,
        other_side: UnitVectors,
        others: np.ndarray,
        r: np.ndarray,
    ) -> np.ndarray:
        if partners is None:
            return np.zeros(len(r), np.int32)
        return partners.ranks(owners, other_side.index[others], r)


def strongest_partners(
    pair_set: PairSet, k: int, lowest: float = 0.0, seed: int = 0, rows_only: bool = False
) -> Neighbours:
    """Up to `k` partners for each variable, among those whose strength exceeds `lowest`.

    The seed changes only the time that it takes. With `rows_only`, the columns of a cross screen
    get no partners of their own.
    """
    rng, rows, columns = np.random.default_rng(seed), pair_set.rows, pair_set.columns
    choosers = [_Chooser.of(pair_set, rows, columns, k, rng)]
    if not (pair_set.within or rows_only):
        choosers.append(_Chooser.of(pair_set, columns, rows, k, rng))
    for chooser in choosers:
        chooser.seed(np.arange(len(chooser.side)), chooser.rank, lowest)
    _scan(pair_set, pair_set.sides, choosers, lowest)
    for chooser in choosers:
        rank, short = chooser.rank, np.arange(len(chooser.side))
        while len(short := chooser.still_short(short, lowest)):
            chooser.seed(short, rank := rank * LOWERING, lowest)
            _scan(pair_set, [chooser.side.take(short), chooser.others], [chooser], lowest)
    found: list[Partners | None] = [chooser.partners for chooser in choosers]
    return Neighbours(pair_set, [*found, None] if rows_only and not pair_set.within else found)


class _Chooser(NamedTuple):
    """One side, whose variables choose partners among `others`."""

    pair_set: PairSet
    side: UnitVectors
    others: UnitVectors
    sample: np.ndarray
    rank: int
    """Few variables have this many of their k strongest partners in the sample."""
    partners: Partners

    @classmethod
    def of(
        cls,
        pair_set: PairSet,
        side: UnitVectors,
        others: UnitVectors,
        k: int,
        rng: np.random.Generator,
    ) -> "_Chooser":
        p, k = len(others), min(k, len(others) - (side is others))
        factor = SAMPLE_FACTOR[pair_set.scanner.placement.device]
        count = min(math.isqrt(factor * p), max(SAMPLE_VALUES // side.n, 1), p)
        sample = others.vectors.rows(rng.choice(p, count, replace=False))
        rank = 1 + int(np.argmax(special.bdtrc(np.arange(k + 1), k, count / p) < MISSES))
        return cls(pair_set, side, others, sample, rank, Partners.unset(len(side), k))

    def seed(self, owners: np.ndarray, rank: int, lowest: float) -> None:
        """Empty the rows of `owners`, and set their floors at that rank in the sample."""
        scanner, vectors = self.pair_set.scanner, self.side.vectors
        vectors = vectors if len(owners) == len(vectors) else vectors.take(owners)
        scale = self.side.scale
        direction = self.pair_set.direction if scale > 0 else -self.pair_set.direction
        floors = nearly_largest(
            vectors, self.sample, rank, direction, scanner.placement, scanner.threads
        )
        floors = np.minimum((floors - FLOAT32_MARGIN) * abs(scale), 1 - FLOAT32_MARGIN)
        self.partners.restart(owners, np.maximum(floors, lowest))

    def still_short(self, owners: np.ndarray, lowest: float) -> np.ndarray:
        """Those of `owners` that may have further partners below their floors."""
        return owners[self.partners.lack_some(owners) & (self.partners.floors[owners] > lowest)]


def _scan(
    pair_set: PairSet, sides: list[UnitVectors], choosers: list[_Chooser], lowest: float
) -> None:
    """Offer pairs to one chooser for each of the `sides`, or to one for the first side only."""
    work = math.prod(map(len, (sides[0], sides[-1]))) * (sides[0].vectors.dimension + 16)
    most = MOST_CLASSES_WITH_MISSING if pair_set.incomplete else MOST_CLASSES
    offer = Offer
    if pair_set.scanner.placement.on_gpu and pair_set.can_count:
        most, offer = MOST_CLASSES_ON_GPU, OfferAboveFloors
    tiles = work / WORK_PER_TILE
    count = int(min(math.sqrt(tiles) if len(choosers) == len(sides) else tiles, most)) + 1
    labels, floors = [np.zeros(len(side), np.uint8) for side in sides], [np.ones(1)] * len(sides)
    for k, chooser in enumerate(choosers):
        own = chooser.partners.floors[_positions(chooser.side, sides[k].index)]
        # A little lower, so that a pair that ties with a floor is listed.
        labels[k], floors[k] = _classes(np.maximum(own - RESOLUTION, lowest), count)
    arranged = PairSet.of(sides, labels, pair_set.null, pair_set.direction, pair_set.scanner)
    threshold = arranged.threshold().strength + 1
    threshold[: len(floors[0])] = floors[0][:, None]
    reached = threshold[:, : len(floors[-1])]
    np.minimum(reached, floors[-1], out=reached)

    ends, lock = (arranged.rows, arranged.columns), threading.Lock()
    offers: list[Collector] = [
        offer(each.partners, _positions(each.side, ends[k].index), ends[1 - k].index, bool(k), lock)
        for k, each in enumerate(choosers * 2 if arranged.within else choosers)
    ]

    def without_self(pairs: Pairs, _: Tile) -> Pairs:
        return pairs.where(ends[0].index[pairs.i] != ends[1].index[pairs.j])

    if pair_set.within and not arranged.within:
        offers = [Sieve(without_self, offers)]
    arranged.scan(Threshold(threshold), offers)


def _classes(floors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A class for each floor, and the lowest floor of each class.

    They are equally wide in Fisher's z, apart from one for the few lowest floors.
    """
    z = np.arctanh(np.minimum(floors, 1 - FLOAT32_MARGIN))
    low, high = np.quantile(z, [0.005, 0.99])
    edges = np.linspace(low, high, count)[:-1]
    labels = np.searchsorted(edges, z, side="right").astype(np.uint8)
    lowest = np.ones(int(labels.max()) + 1)
    np.minimum.at(lowest, labels, floors)
    return labels, lowest


def _positions(side: UnitVectors, index: np.ndarray) -> np.ndarray:
    """Where `side` has the variables with these places in the input."""
    positions = np.empty(side.data.matrix.p, np.int32)
    positions[side.index] = np.arange(len(side))
    return positions[index]


def _listed(partners: Partners | None, other_side: UnitVectors) -> Pairs:
    """With the position of the variable that chose as i, and that of its partner as j."""
    if partners is None:
        return Pairs.joined([])
    listed = partners.listed()
    return listed._replace(j=_positions(other_side, listed.j))
