"""Keep each vector's strongest partners, and estimate beforehand how strong they will be."""

import threading
from typing import NamedTuple

import numpy as np
from numba import njit

from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import RESOLUTION, Pairs
from gpuscreen.engine.devices import Placement
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import AnyVectors
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import to_host
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.threads import for_each, single_threaded_blas

NONE = -1
"""In place of a partner, where a vector has too few."""
# Products formed at a time: a CPU's must stay in cache.
PRODUCTS_AT_ONCE = {"cpu": 1 << 18, "gpu": 1 << 26}
VALUES_AT_ONCE = 1 << 22
FEWEST_RUNS = 32
ROWS_PER_TASK = 1 << 11


class Partners(NamedTuple):
    """A row for each vector. Of two partners with equal |r|, the lower number is the stronger.

    A row is a heap, with its weakest partner first, until `sort` puts the strongest first.
    """

    numbers: np.ndarray
    r: np.ndarray
    floors: np.ndarray
    """A partner is kept only if its |r| reaches this, which rises once the row is full."""

    @classmethod
    def empty(cls, count: int, k: int) -> "Partners":
        numbers = memory.empty((count, k), np.int32)
        numbers.fill(NONE)
        return cls(numbers, memory.zeros((count, k)), np.ones(count))

    def restart(self, owners: np.ndarray, floors: np.ndarray) -> None:
        self.numbers[owners], self.r[owners], self.floors[owners] = NONE, 0, floors

    def lack_some(self, owners: np.ndarray) -> np.ndarray:
        """Which of these rows are not full. Ask before sorting."""
        return self.numbers[owners, 0] == NONE

    def sort(self, threads: int) -> None:
        def sort_from(top: int) -> None:
            _sort(self.numbers[top : top + ROWS_PER_TASK], self.r[top : top + ROWS_PER_TASK])

        for_each(sort_from, range(0, len(self.r), ROWS_PER_TASK), threads)

    def ranks(self, owners: np.ndarray, numbers: np.ndarray, r: np.ndarray) -> np.ndarray:
        """Of some partners in the sorted rows of their `owners`, from 1; 0 for one not there."""
        return _ranks(self.numbers, self.r, owners, numbers, r)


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
        own, other = (pairs.j, pairs.i) if self._to_columns else (pairs.i, pairs.j)
        with self._lock:
            _offer(*self._partners, self._owners, self._numbers, own, other, pairs.r)


@njit(inline="always")
def _weaker(r: float, number: int, other_r: float, other_number: int) -> bool:
    return (abs(r) < abs(other_r)) | ((abs(r) == abs(other_r)) & (number > other_number))


@njit(inline="always")
def _replace_weakest(
    numbers: np.ndarray, r: np.ndarray, row: int, size: int, number: int, value: float
) -> None:
    one, at = np.uint64(1), np.uint64(0)
    while at + at + one < np.uint64(size):
        left = at + at + one
        right = min(left + one, np.uint64(size - 1))
        child = left + np.uint64(
            _weaker(r[row, right], numbers[row, right], r[row, left], numbers[row, left])
        )
        if not _weaker(r[row, child], numbers[row, child], value, number):
            break
        numbers[row, at], r[row, at], at = numbers[row, child], r[row, child], child
    numbers[row, at], r[row, at] = number, value


@kernel()
def _offer(
    numbers: np.ndarray,
    r: np.ndarray,
    floors: np.ndarray,
    owners: np.ndarray,
    partners: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    values: np.ndarray,
) -> None:
    for k in range(len(values)):
        row, value = np.uint64(owners[np.uint64(own[k])]), values[k]
        if abs(value) < floors[row]:
            continue
        number = partners[np.uint64(other[k])]
        if _weaker(r[row, 0], numbers[row, 0], value, number):
            _replace_weakest(numbers, r, row, r.shape[1], number, value)
            floors[row] = max(floors[row], abs(r[row, 0]))


@kernel()
def _sort(numbers: np.ndarray, r: np.ndarray) -> None:
    for row in range(len(r)):
        for last in range(r.shape[1] - 1, 0, -1):
            number, value = numbers[row, last], r[row, last]
            numbers[row, last], r[row, last] = numbers[row, 0], r[row, 0]
            _replace_weakest(numbers, r, row, last, number, value)


@kernel()
def _ranks(
    numbers: np.ndarray, r: np.ndarray, owners: np.ndarray, partners: np.ndarray, values: np.ndarray
) -> np.ndarray:
    ranks, size = np.zeros(len(owners), np.int32), r.shape[1]
    for k in range(len(owners)):
        # The two ends of a pair may have met in different scans, and have rounded differently.
        row, margin = owners[k], 2 * RESOLUTION
        lowest, highest = abs(values[k]) - margin, abs(values[k]) + margin
        at, span = 0, size
        while span > 1:
            at += span // 2 * (abs(r[row, at + span // 2 - 1]) > highest)
            span -= span // 2
        while at < size and abs(r[row, at]) >= lowest and not ranks[k]:
            ranks[k] = (at + 1) * (numbers[row, at] == partners[k])
            at += 1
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
        found[top : top + step] = np.sort(to_host(largest).T)[:, -rank]

    with single_threaded_blas():
        tops = range(0, len(vectors), step)
        for_each(estimate_from, tops, 1 if placement.on_gpu else threads, memory.trim)
    return found
