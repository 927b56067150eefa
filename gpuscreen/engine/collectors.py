"""Collectors receive the pairs that pass a scan, and keep or count them. Threads share them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.tiles import Block, Tile

MOST_IN_A_PART = 1 << 22
"""Pairs that a worker may hold for one collector."""
EVERYTHING = -1.0
"""The floor of a collector that wants every pair, even one whose product is 0."""


class CountOnly(NamedTuple):
    """Lets a kernel count the pairs with |r| between `above` and `up_to()`, and not list them.

    Each vector's strongest pair in each class is still listed.
    """

    up_to: Callable[[], float]
    """It may rise during a scan."""
    tally: Callable[[np.ndarray, np.ndarray], None]
    """Takes the number of counted pairs for each row of the tile, and for each column."""
    above: float = 0.0
    ceilings: tuple[Callable[[], tuple[np.ndarray, np.ndarray]], ...] = ()
    """Each gives an `up_to` of its own to every row, and to every column. They may rise too."""

    def lowest_ceilings(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = zip(*(ceilings() for ceilings in self.ceilings), strict=True)
        return reduce(np.minimum, rows), reduce(np.minimum, columns)

    def lacks_ceilings(self, threshold: float) -> bool:
        """Whether most columns still need all their pairs listed, so that small steps pay."""
        return bool(self.ceilings and np.mean(self.lowest_ceilings()[1] <= threshold) > 0.5)


def count_only(collectors: Sequence["Collector"], tile: Tile) -> CountOnly | None:
    """The range of |r| in which every collector either needs only a count or ignores the pair."""
    ranges = [(collector, collector.count_only(tile)) for collector in collectors]
    counting = [limits for _, limits in ranges if limits]
    listing = [collector for collector, limits in ranges if not limits]

    def up_to() -> float:
        return min([*(each.up_to() for each in counting), *(each.floor for each in listing)])

    def tally(rows: np.ndarray, columns: np.ndarray) -> None:
        for each in counting:
            each.tally(rows, columns)

    if not counting or up_to() == EVERYTHING:
        return None
    ceilings = tuple(ceilings for each in counting for ceilings in each.ceilings)
    return CountOnly(up_to, tally, max(each.above for each in counting), ceilings)


class Collector(ABC):
    floor: float = 0.0
    """The collector ignores pairs with |r| up to this. It may rise during a scan, and the
    scan's threshold rises with the lowest floor among its collectors."""

    @abstractmethod
    def add(self, pairs: Pairs, tile: Tile) -> None:
        """Take in some pairs of `tile`, copying whatever is to be kept."""

    def count_only(self, tile: Tile) -> CountOnly | None:
        """Which pairs of `tile` need only be counted. None if all must be listed."""
        return None

    def part(self, block: Block) -> Callable[[], "Collector"]:
        """A factory for the collector that a cluster's worker uses for one block.

        By default that keeps all the pairs, and `merge` adds them to this one.
        """
        return partial(_Kept, self.floor)

    def contents(self) -> Any:
        """What a worker's collector sends back, for `merge`."""
        raise TypeError(f"{type(self).__name__} cannot collect on a worker.")

    def merge(self, contents: Any, block: Block) -> None:
        for pairs, tile in contents:
            deliver(pairs.moved(*block.corner), tile.moved(*block.corner), [self])


class Overflow(Exception):
    """A block has too many pairs to send back, and must be divided."""


class _Kept(Collector):
    def __init__(self, floor: float) -> None:
        self.floor = floor
        self._batches: list[tuple[Pairs, Tile]] = []
        self._held = 0

    def add(self, pairs: Pairs, tile: Tile) -> None:
        self._batches.append((pairs.where(np.abs(pairs.r) > self.floor), tile))
        self._held += len(self._batches[-1][0].r)
        if self._held > MOST_IN_A_PART:
            raise Overflow

    def contents(self) -> list[tuple[Pairs, Tile]]:
        return self._batches


class Relay(Collector):
    """Applies `change` to each batch of pairs, and passes the result to other collectors."""

    floor = EVERYTHING

    def __init__(
        self, change: Callable[[Pairs, Tile], Pairs], collectors: Sequence[Collector]
    ) -> None:
        self._change, self._collectors = change, collectors

    def add(self, pairs: Pairs, tile: Tile) -> None:
        deliver(self._change(pairs, tile), tile, self._collectors)


def deliver(pairs: Pairs, tile: Tile, collectors: Sequence[Collector]) -> None:
    for collector in collectors:
        if len(pairs.r) and collector.floor < 1:
            collector.add(pairs, tile)


class Sieve(Relay):
    """A relay for scans in which `change` would pass on every pair that the kernel only counts."""

    def count_only(self, tile: Tile) -> CountOnly | None:
        return count_only(self._collectors, tile)


class Count(Collector):
    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        self._increase(len(pairs.r))

    def count_only(self, tile: Tile) -> CountOnly:
        return CountOnly(up_to=lambda: 1.0, tally=lambda rows, _: self._increase(int(rows.sum())))

    def _increase(self, count: int) -> None:
        with self._lock:
            self.total += count


class Strongest(Collector):
    """The `limit` pairs of largest |r|, or all of them for None; among equals, the first."""

    def __init__(
        self,
        limit: int | None,
        floor: float = 0.0,
        check_count: Callable[[int], None] = lambda _: None,
    ) -> None:
        """`check_count` is told how many pairs the result would have so far, and may raise."""
        self._check_count = check_count
        self.limit, self.floor = limit, 1.0 if limit == 0 else floor
        self._last = (0.0, 0)  # |r| and `_place` of the last pair kept, once `limit` are held.
        self._batches: list[Pairs] = []
        self._held = 0
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        wanted = pairs.where(np.abs(pairs.r) > self.floor)
        strength, place = self._last
        if (tied := np.abs(wanted.r) == strength).any():
            wanted = wanted.where(~tied | (_place(wanted) < place))
        with self._lock:
            self._batches.append(wanted)
            self._held += len(wanted.r)
            self._check_count(min(self._held, self.limit or self._held))
            if self.limit is not None and self._held > 2 * self.limit:
                self.held()

    def part(self, block: Block) -> Callable[[], Collector]:
        if self.limit is None or self.limit > MOST_IN_A_PART:
            return super().part(block)
        return partial(Strongest, self.limit, self.floor)

    def contents(self) -> list[tuple[Pairs, Tile]]:
        return [(self.held(), Tile(range(0), range(0), self.floor, upper_only=False))]

    def __len__(self) -> int:
        """The pairs held, which may be up to twice the limit."""
        return self._held

    def ranked(self) -> tuple[Pairs, np.ndarray]:
        """All the pairs held, and the positions among them of the strongest `limit`, in order."""
        held = Pairs.joined(self._batches)
        self._batches = [held]
        return held, _strongest_first(held)[: self.limit]

    def pairs(self) -> Pairs:
        """What was kept, strongest first."""
        return Pairs.take(*self.ranked())

    def held(self) -> Pairs:
        """Drop all but the strongest `limit`, and return those in no set order."""
        held = Pairs.joined(self._batches)
        if self.limit is not None and self._held > self.limit:
            strength = np.abs(held.r)
            weakest = np.partition(strength, -self.limit)[-self.limit]
            stronger, tied = np.flatnonzero(strength > weakest), np.flatnonzero(strength == weakest)
            room = self.limit - len(stronger)
            tied = tied[np.argpartition(_place(held.take(tied)), room - 1)[:room]]
            self._last = float(weakest), int(_place(held.take(tied)).max())
            held = held.take(np.concatenate([stronger, tied]))
            # A pair that ties with the weakest may yet come, and be the earlier of the two.
            self.floor = max(float(weakest) - RESOLUTION / 2, 0.0)
        self._batches, self._held = [held], len(held.r)
        return held


def _place(pairs: Pairs) -> np.ndarray:
    return pairs.i.astype(np.int64) << 32 | pairs.j


def _strongest_first(pairs: Pairs) -> np.ndarray:
    # Sorting plain integers is several times faster than argsort. So a key has the leading bits of
    # 1 - |r|, then the pair's position. Pairs that tie on those bits are sorted exactly afterwards.
    bits = max(len(pairs.r).bit_length(), 10)
    keys = ((1 - np.abs(pairs.r)) * 2.0 ** (62 - bits)).astype(np.int64)
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    tied = np.zeros(len(order), bool)
    tied[1:] = keys[1:] == keys[:-1]
    tied[:-1] |= tied[1:]
    ties = pairs.take(order[tied])
    order[tied] = order[tied][np.lexsort((_place(ties), -np.abs(ties.r)))]
    return order
