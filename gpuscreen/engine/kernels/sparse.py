"""The kernel for sparse vectors on the CPU. It works in float64, so nothing needs confirming."""

import threading
from collections.abc import Iterator

import numpy as np

from gpuscreen.engine.confirm import Pairs, keep_above, round_products
from gpuscreen.engine.kernels import base
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import SparseVectors
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.compiled import kernel

# The share of coordinates that two vectors both store, up to which this beats a dense kernel.
# With many samples a dense kernel's margin lets most pairs through, so it is several times slower.
WORTHWHILE, WORTHWHILE_IF_LONG, LONG = 0.0025, 0.04, 10_000
# Coordinates whose entries are rearranged together.
BAND = 1_024

Run = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Consecutive vectors in CSR form by coordinate: pointers, vector indices and values."""


def suits(rows: SparseVectors, columns: SparseVectors) -> bool:
    limit = WORTHWHILE_IF_LONG if rows.dimension >= LONG else WORTHWHILE
    return rows.density * columns.density <= limit


class SparseKernel(base.Kernel):
    side = 768

    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        self.rows, self.columns = problem.rows, problem.columns
        self._row_runs, self._column_runs = problem.prepared(_Runs)

    def pairs(self, tile: Tile) -> Iterator[Pairs]:
        diagonal = tile.upper_only and tile.rows == tile.columns
        sums = np.zeros((len(tile.rows), len(tile.columns)))
        _add_products(*self._row_runs[tile.rows], *self._column_runs[tile.columns], diagonal, sums)
        top, left = tile.rows.start, tile.columns.start
        means = self.rows.means[top:] * self.rows.dimension, self.columns.means[left:]
        found = _near(sums, *means, diagonal, tile.threshold - base.SLACK)
        round_products(found[2])
        yield keep_above(Pairs(*found), tile.threshold, tile.sign).moved(top, left)


class _Runs:
    """The `Run` of each span of vectors, made on first use. Distinct spans must not overlap.

    Runs are slices of a few large arrays, since the memory limit does not count small ones.
    """

    def __init__(self, vectors: SparseVectors) -> None:
        self._vectors = vectors
        self._owners = memory.zeros(vectors.stored.data.shape, np.uint32)
        self._values = memory.zeros(vectors.stored.data.shape)
        self._unused_starts: list[np.ndarray] = []
        self._made: dict[range, Run] = {}
        self._lock = threading.Lock()

    def __getitem__(self, span: range) -> Run:
        with self._lock:
            if span not in self._made:
                entries = storage.entries_of(self._vectors.stored, slice(span.start, span.stop))
                run = self._new_starts(), self._owners[entries], self._values[entries]
                stored = self._vectors.part(span).stored
                _by_coordinate(stored.indptr, stored.indices, stored.data, *run)
                self._made[span] = run
            return self._made[span]

    def _new_starts(self) -> np.ndarray:
        if not self._unused_starts:
            shape = len(self._made) + 1, self._vectors.dimension + 2
            self._unused_starts += list(memory.zeros(shape, np.int64))
        return self._unused_starts.pop()


@kernel()
def _by_coordinate(
    pointers: np.ndarray,
    coordinates: np.ndarray,
    data: np.ndarray,
    starts: np.ndarray,
    vectors: np.ndarray,
    values: np.ndarray,
) -> None:
    for k in coordinates:
        starts[k + 2] += 1
    for k in range(2, len(starts)):
        starts[k] += starts[k - 1]
    # Writes all over a scratch file would send each of its pages to the disk again and again.
    cursors = pointers[:-1].copy()
    for stop in range(BAND, len(starts) + BAND, BAND):
        for vector in range(len(cursors)):
            entry = cursors[vector]
            while entry < pointers[vector + 1] and coordinates[entry] < stop:
                k = coordinates[entry] + 1
                vectors[starts[k]], values[starts[k]] = vector, data[entry]
                starts[k] += 1
                entry += 1
            cursors[vector] = entry


@kernel()
def _add_products(
    row_starts: np.ndarray,
    rows: np.ndarray,
    row_values: np.ndarray,
    column_starts: np.ndarray,
    columns: np.ndarray,
    column_values: np.ndarray,
    diagonal: bool,
    sums: np.ndarray,
) -> None:
    """One outer product for each coordinate, so that the vectors are read once and in order."""
    for k in range(len(row_starts) - 2):
        for a in range(row_starts[k], row_starts[k + 1]):
            row, x = rows[a], row_values[a]
            first = np.uint64(a + 1 if diagonal else column_starts[k])
            for b in range(first, np.uint64(column_starts[k + 1])):
                sums[row, columns[b]] += x * column_values[b]


@kernel()
def _near(
    sums: np.ndarray, row_sums: np.ndarray, column_means: np.ndarray, diagonal: bool, cut: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs whose product, once the means are taken away, is above `cut` in absolute value."""
    i, j, r = np.empty(sums.size, np.int32), np.empty(sums.size, np.int32), np.empty(sums.size)
    count = 0
    for row in range(len(sums)):
        for column in range(row + 1 if diagonal else 0, sums.shape[1]):
            product = sums[row, column] - row_sums[row] * column_means[column]
            if abs(product) > cut:
                i[count], j[count], r[count] = row, column, product
                count += 1
    return i[:count], j[:count], r[:count]
