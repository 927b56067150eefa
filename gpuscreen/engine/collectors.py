"""What a scan keeps of the pairs that pass. Collectors are shared by the scan's threads."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.tiles import Block, Tile

MOST_IN_A_PART = 1 << 22
"""Pairs that a worker may hold for one collector."""
EVERYTHING = -1.0
"""The floor of a collector that wants every pair, even one whose product is 0."""


class Sparing(NamedTuple):
    """Leave for a kernel to count, and not to list, pairs whose |r| is between `above` and `up_to`.

    The strongest pair that a vector has with any one class is listed regardless.
    """

    up_to: Callable[[], float]
    """It may rise during a scan."""
    tally: Callable[[np.ndarray, np.ndarray], None]
    """Takes the number of spared pairs for each row of the tile, and for each column."""
    above: float = 0.0


def sparing(collectors: Sequence["Collector"], tile: Tile) -> Sparing | None:
    """What `collectors` can do without: pairs that each either counts or has no use for."""
    offers = [(collector, collector.sparing(tile)) for collector in collectors]
    counting = [offer for _, offer in offers if offer]
    others = [collector for collector, offer in offers if not offer]

    def up_to() -> float:
        return min([*(own.up_to() for own in counting), *(own.floor for own in others)])

    def tally(rows: np.ndarray, columns: np.ndarray) -> None:
        for own in counting:
            own.tally(rows, columns)

    if not counting or up_to() == EVERYTHING:
        return None
    return Sparing(up_to, tally, max(own.above for own in counting))


class Collector(ABC):
    floor: float = 0.0
    """Pairs no stronger than this are of no more use here. It may rise during a scan, and the
    scan's threshold rises with the lowest floor among its collectors."""

    @abstractmethod
    def add(self, pairs: Pairs, tile: Tile) -> None:
        """Take in some pairs of `tile`, copying whatever is to be kept."""

    def sparing(self, tile: Tile) -> Sparing | None:
        """From a collector that needs only a count of some pairs."""
        return None

    def part(self, block: Block) -> Callable[[], "Collector"]:
        """What makes a stand-in that collects one block in another process.

        Unless a collector knows better, that keeps the pairs, and `merge` takes them in here.
        """
        return partial(_Kept, self.floor)

    def contents(self) -> Any:
        """Of a stand-in, what is sent back."""
        raise TypeError(f"{type(self).__name__} is no stand-in.")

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
    """Hands on what `change` makes of each batch of pairs."""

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


class Count(Collector):
    def __init__(self) -> None:
        self.total = 0
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            self.total += len(pairs.r)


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
        self._last = (0.0, 0)  # The strength and the place of the last pair kept, once it is full.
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
                self._prune()

    def part(self, block: Block) -> Callable[[], Collector]:
        if self.limit is None or self.limit > MOST_IN_A_PART:
            return super().part(block)
        return partial(Strongest, self.limit, self.floor)

    def contents(self) -> list[tuple[Pairs, Tile]]:
        return [(self._prune(), Tile(range(0), range(0), self.floor, upper_only=False))]

    def __len__(self) -> int:
        """The pairs held, which may be up to twice the limit."""
        return self._held

    def held(self) -> Pairs:
        """What is kept, in no set order."""
        return self._prune()

    def ranked(self) -> tuple[Pairs, np.ndarray]:
        """What is held, and the positions in it of what is kept, strongest first."""
        held = Pairs.joined(self._batches)
        self._batches = [held]
        return held, _strongest_first(held)[: self.limit]

    def pairs(self) -> Pairs:
        """What was kept, strongest first."""
        return Pairs.take(*self.ranked())

    def _prune(self) -> Pairs:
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
    # Sorting plain integers is several times faster than argsort. So each key holds as much of the
    # strength as leaves room for the pair's position, and those that tie on it are put right after.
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
