"""Keep each vector's strongest partners, and estimate beforehand how strong they will be."""

import threading
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.engine.collectors import Collector, CountOnly
from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.devices import Placement
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import LANES, AnyVectors, round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import to_host
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I32, I64, Code, Value, address
from gpuscreen.runtime.threads import for_each, single_threaded_blas

NONE = -1
"""In place of a partner, where a vector has too few."""
# Products formed at a time: a CPU's must stay in cache.
PRODUCTS_AT_ONCE = {"cpu": 1 << 18, "gpu": 1 << 26}
VALUES_AT_ONCE = 1 << 22
FEWEST_RUNS = 32
_UNBEATEN = 2.0
_NUMBERS = ir.VectorType(I32, LANES)


class Partners(NamedTuple):
    """A row for each vector, with its `k` strongest partners from the weakest up.

    Of two with equal |r|, the lower number is the stronger. Rows are padded with `_UNBEATEN` to
    whole cache lines, and there is a spare row, so that inserting needs no branch.
    """

    k: int
    numbers: np.ndarray
    r: np.ndarray
    floors: np.ndarray
    """A partner is kept only if its |r| reaches this, which rises once the row is full."""

    @classmethod
    def unset(cls, count: int, k: int) -> "Partners":
        """Every row needs a `restart`."""
        shape = count + 1, round_up(k + 1, LANES)
        return cls(k, memory.zeros(shape, np.int32), memory.zeros(shape), np.ones(count))

    def restart(self, owners: np.ndarray, floors: np.ndarray) -> None:
        self.numbers[owners], self.floors[owners] = NONE, floors
        self.r[owners] = _UNBEATEN * (np.arange(self.r.shape[1]) >= self.k)

    def lack_some(self, owners: np.ndarray) -> np.ndarray:
        return self.numbers[owners, 0] == NONE

    def listed(self) -> Pairs:
        """With the row as i, and the number of the partner as j."""
        owners = np.repeat(np.arange(len(self.floors), dtype=np.int32), self.k)
        numbers, r = (table[:-1, : self.k].ravel() for table in (self.numbers, self.r))
        return Pairs(owners, numbers, r).where(numbers != NONE)

    def ranks(self, owners: np.ndarray, numbers: np.ndarray, r: np.ndarray) -> np.ndarray:
        """Of some partners in the rows of their `owners`: 1 for the strongest, 0 if not there."""
        return _ranks(self, owners, numbers, r)


class Offer(Collector):
    """Offers each pair to the `Partners` of one of its ends."""

    def __init__(
        self,
        partners: Partners,
        owners: np.ndarray,
        numbers: np.ndarray,
        to_columns: bool,
        lock: threading.Lock,
    ) -> None:
        """`owners` has the row of `partners` for each position on the side that is offered pairs,
        and `numbers` the number of each position on the other side."""
        self._partners, self._owners, self._numbers = partners, owners, numbers
        self._to_columns, self._lock = to_columns, lock

    def add(self, pairs: Pairs, tile: Tile) -> None:
        pairs = Pairs(pairs.j, pairs.i, pairs.r) if self._to_columns else pairs
        with self._lock:
            _offer(self._partners, self._owners, self._numbers, pairs)


class OfferAboveFloors(Offer):
    """Lets a counting kernel leave out the pairs below each vector's own floor.

    That is slower than a threshold, and pays where listing a pair means sending it from a GPU.
    """

    def count_only(self, tile: Tile) -> CountOnly:
        own, other = (tile.columns, tile.rows) if self._to_columns else (tile.rows, tile.columns)

        def ceilings() -> tuple[np.ndarray, np.ndarray]:
            floors = self._partners.floors[self._owners[own.start : own.stop]]
            ones = np.ones(len(other))
            return (ones, floors) if self._to_columns else (floors, ones)

        return CountOnly(up_to=lambda: 1.0, tally=lambda *_: None, ceilings=(ceilings,))


@Code.inline
def _insert(
    code: Code, numbers: Value, r: Value, lines: Value, number: Value, value: Value
) -> None:
    """Every weaker entry of a row moves down a place, and the first drops out."""
    builder = code.builder
    new = code.splat(number, _NUMBERS), code.splat(value)

    def size(vector: Value) -> Value:
        return code.call(f"fabs.v{LANES}f64", code.vector, vector)

    def weaker(entries: tuple[Value, Value]) -> Value:
        less, equal = (
            builder.fcmp_ordered(op, size(entries[1]), size(new[1])) for op in ("<", "==")
        )
        return builder.or_(less, builder.and_(equal, builder.icmp_signed(">", entries[0], new[0])))

    with code.loop(lines) as line:
        places = code.at(numbers, line, LANES), code.at(r, line, LANES)
        here, above = (
            (code.load(code.at(places[0], k), _NUMBERS), code.load(code.at(places[1], k)))
            for k in (0, 1)
        )
        for k, place in enumerate(places):
            moved = builder.select(weaker(above), above[k], new[k])
            code.store(builder.select(weaker(here), moved, here[k]), place)


@Code.inline
def _rank(code: Code, numbers: Value, lines: Value, number: Value, k: Value) -> Value:
    builder, found = code.builder, [_NUMBERS(0)]
    with code.loop(lines, found) as line:
        first = code.splat(builder.sub(k, builder.mul(line, I64(LANES))), _NUMBERS)
        entries = code.load(code.at(numbers, line, LANES), _NUMBERS)
        matches = builder.icmp_signed("==", entries, code.splat(number, _NUMBERS))
        found[0] = builder.select(matches, builder.sub(first, _NUMBERS([*range(LANES)])), found[0])
    return code.largest_lane(found[0])


@kernel()
def _offer(partners: Partners, owners: np.ndarray, others: np.ndarray, pairs: Pairs) -> None:
    _, numbers, r, floors = partners
    (own, other, values), width = pairs, r.shape[1]
    # Testing and inserting in one loop would mispredict a branch for every other pair.
    reaching, count = np.empty(len(values) + 1, np.uint32), np.uint64(0)
    for k in range(len(values)):
        reaching[count] = k
        count += np.uint64(abs(values[k]) >= floors[np.uint64(owners[np.uint64(own[k])])])
    for k in reaching[:count]:
        row, number = owners[np.uint64(own[k])], others[np.uint64(other[k])]
        at = row * width
        _insert(address(numbers, at), address(r, at), width // LANES, number, values[k])
        floors[np.uint64(row)] = max(floors[np.uint64(row)], abs(r[np.uint64(row), 0]))


@kernel()
def _ranks(partners: Partners, owners: np.ndarray, wanted: np.ndarray, r: np.ndarray) -> np.ndarray:
    k, numbers, _, floors = partners
    ranks, width = np.zeros(len(owners), np.int32), numbers.shape[1]
    for at, row in enumerate(owners):
        # The two ends of a pair may have met in different scans, and have rounded differently.
        if abs(r[at]) + 2 * RESOLUTION >= floors[row]:
            ranks[at] = _rank(address(numbers, row * width), width // LANES, wanted[at], k)
    return ranks


def nearly_largest(
    vectors: AnyVectors,
    sample: np.ndarray,
    rank: int,
    direction: int,
    placement: Placement,
    threads: int,
) -> np.ndarray:
    """For each vector, about the `rank`-th largest of its products with `sample`, or a little less.

    Products count with the sign of `direction`, or by size for 0. The sample is cut into runs, and
    only the largest product of each run is ranked, which costs far less than ranking them all.
    """
    runs = min(max(4 * rank, FEWEST_RUNS), len(sample))
    found = np.zeros(len(vectors))
    if rank > runs:
        return found
    sample = sample[: len(sample) // runs * runs].astype(np.float32) * (direction or 1)
    on_device = placement.put(sample)
    step = min(PRODUCTS_AT_ONCE[placement.device] // len(sample), VALUES_AT_ONCE // sample.shape[1])
    step = max(step, 64)

    def estimate_from(top: int) -> None:
        block = vectors.part(range(top, min(top + step, len(vectors)))).dense(placement.put)
        products = (on_device @ block.values.astype(np.float32).T).reshape(-1, runs, len(block))
        largest = products.max(axis=0)
        if not direction:
            largest = placement.xp.maximum(largest, -products.min(axis=0))
        found[top : top + step] = to_host(placement.xp.sort(largest.T)[:, -rank])

    with single_threaded_blas():
        tops = range(0, len(vectors), step)
        for_each(estimate_from, tops, 1 if placement.on_gpu else threads, memory.trim)
    return found
