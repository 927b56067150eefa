"""Collectors that describe the graph of passing pairs in memory proportional to its nodes."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gpuscreen.engine.collectors import Collector, CountOnly
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Block, Tile, bounds_in, classes_of
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import inlined, kernel

LINK = np.dtype([("r", np.float64), ("partner", np.int32), ("degree", np.int32)])
"""A vector's degree and its strongest partner; among equals, the first."""


class Degrees(Collector):
    """For each vector, a `LINK` to each class of the other side.

    `rows[c, k]` describes the pairs of row k with the columns of class c. Without
    `column_bounds` the columns are the rows, and `columns` is `rows`.
    """

    def __init__(
        self, row_bounds: Sequence[int], column_bounds: Sequence[int] | None = None
    ) -> None:
        self._bounds = row_bounds, column_bounds or row_bounds
        self.rows = self.columns = np.zeros((len(self._bounds[1]) - 1, row_bounds[-1]), LINK)
        if column_bounds:
            self.columns = np.zeros((len(row_bounds) - 1, column_bounds[-1]), LINK)
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        row_class, column_class = classes_of(tile, *self._bounds)
        rows, columns = self.rows[column_class], self.columns[row_class]
        height, width = len(tile.rows), len(tile.columns)
        if self._lock.acquire(blocking=len(pairs.r) < height + width):
            try:
                _tally(*pairs, 0, rows, 0, columns)
            finally:
                self._lock.release()
            return
        # Rather than wait, count into private arrays, and hold the lock only to merge them.
        top, left = tile.rows.start, tile.columns.start
        tile_rows, tile_columns = np.zeros(height, LINK), np.zeros(width, LINK)
        _tally(*pairs, top, tile_rows, left, tile_columns)
        with self._lock:
            _merge(tile_rows, rows[top:])
            _merge(tile_columns, columns[left:])

    def count_only(self, tile: Tile) -> CountOnly:
        return CountOnly(up_to=lambda: 1.0, tally=partial(self._add_counts, tile))

    def _add_counts(self, tile: Tile, rows: np.ndarray, columns: np.ndarray) -> None:
        row_class, column_class = classes_of(tile, *self._bounds)
        with self._lock:
            self.rows[column_class, tile.rows.start : tile.rows.stop]["degree"] += rows
            self.columns[row_class, tile.columns.start : tile.columns.stop]["degree"] += columns

    def part(self, block: Block) -> Callable[[], Collector]:
        rows, columns = map(bounds_in, (block.rows, block.columns), self._bounds)
        return partial(Degrees, rows, None if block.upper_only else columns)

    def contents(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each distinct side: the class, position and `LINK` of every nonzero degree."""
        sides = [self.rows] if self.columns is self.rows else [self.rows, self.columns]
        return [(*(used := np.nonzero(side["degree"])), side[used]) for side in sides]  # type: ignore[misc]

    def merge(
        self, contents: list[tuple[np.ndarray, np.ndarray, np.ndarray]], block: Block
    ) -> None:
        top, left = block.corner
        sides = (self.rows, top, left), (self.columns, left, top)
        for (classes, places, links), (whole, start, other) in zip(contents, sides, strict=False):
            links = links.copy()
            links["partner"] += other
            merged = whole[classes, places + start]
            _merge(links, merged)
            whole[classes, places + start] = merged


@inlined
def _credit(link: np.void, degree: int, r: float, partner: int) -> None:
    link["degree"] += degree
    if abs(r) >= abs(link["r"]) and (abs(r) > abs(link["r"]) or partner < link["partner"]):
        link["r"], link["partner"] = r, partner


@kernel()
def _tally(
    i: np.ndarray,
    j: np.ndarray,
    r: np.ndarray,
    top: int,
    rows: np.ndarray,
    left: int,
    columns: np.ndarray,
) -> None:
    for k in range(len(r)):
        _credit(rows[np.uint64(i[k] - top)], 1, r[k], j[k])
        _credit(columns[np.uint64(j[k] - left)], 1, r[k], i[k])


@kernel()
def _merge(part: np.ndarray, whole: np.ndarray) -> None:
    for k in range(len(part)):
        if part[k]["degree"]:
            _credit(whole[k], part[k]["degree"], part[k]["r"], part[k]["partner"])


class Smallest(Collector):
    """For each of one set of vectors, the `rank`-th smallest value among its pairs, or infinity."""

    def __init__(self, count: int, rank: int) -> None:
        self._heaps = memory.zeros((count, rank))
        self._heaps.fill(np.inf)
        self._lock = threading.Lock()

    @property
    def values(self) -> np.ndarray:
        return self._heaps[:, 0]

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            _push(self._heaps, pairs.i, pairs.r)
            _push(self._heaps, pairs.j, pairs.r)


@kernel()
def _push(heaps: np.ndarray, owners: np.ndarray, values: np.ndarray) -> None:
    """Each row of `heaps` is a max-heap. A value below its top replaces the top."""
    one = np.uint64(1)
    last = np.uint64(heaps.shape[1]) - one
    for k in range(len(values)):
        owner, value = np.uint64(owners[k]), values[k]
        if value >= heaps[owner, 0]:
            continue
        at, child = np.uint64(0), one
        while child <= last:
            # A branch here would be mispredicted half of the time.
            child += np.uint64(heaps[owner, min(child + one, last)] > heaps[owner, child])
            if heaps[owner, child] <= value:
                break
            heaps[owner, at] = heaps[owner, child]
            at, child = child, child + child + one
        heaps[owner, at] = value


class Components(Collector):
    """Connected components, by union-find. Column j is node `column_offset` + j."""

    def __init__(self, nodes: int, column_offset: int) -> None:
        self._parents = np.arange(nodes, dtype=np.int32)
        self._column_offset = column_offset
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            _unite(self._parents, pairs.i, pairs.j + self._column_offset)

    def roots(self) -> np.ndarray:
        """For each node, the first node of its component."""
        roots = self._parents
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        return roots


@kernel()
def _unite(parents: np.ndarray, i: np.ndarray, j: np.ndarray) -> None:
    for k in range(len(i)):
        a, b = i[k], j[k]
        while parents[a] != parents[b]:  # Rem's algorithm, with splicing.
            if parents[a] < parents[b]:
                a, b = b, a
            above = parents[a]
            parents[a] = parents[b]
            a = above
