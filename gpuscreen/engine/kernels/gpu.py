"""The fused GPU kernel: float16 products on tensor cores, tested in registers.

A tile is cut into cells of 128 x 128 pairs. The first pass flags the cells in which some pair may
pass. The second recomputes only those, and stores a bit for each pair; no product is written to
memory. In a dense graph it counts most edges itself, since listing them would cost far more.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import triton

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels import base, gpu_programs
from gpuscreen.engine.kernels.gpu_programs import (
    flag_cells,
    mask_hits,
    mask_joint_hits,
    record_best,
)
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors, round_up
from gpuscreen.runtime.arrays import Array, namespace, on_gpu, to_host

BLOCK: int = gpu_programs.BLOCK.value
WORD: int = gpu_programs.WORD.value
# Coordinates multiplied at a time. Vectors no longer than this are loaded only once a program.
SHALLOW, DEEP = 32, 64
# Nothing here can be fused, but Triton 3.9 warns unless it is told.
COMPILER_OPTIONS = {"num_stages": 3, "enable_fp_fusion": False}
# A one-cell program can overlap its loads only with other programs, so it gets fewer warps.
WARPS = {"flag_cells": 8, "record_best": 4, "mask_hits": 4, "mask_joint_hits": 8}

# These bound the temporary arrays: 128 MB of float64, 64 MB of masks, and 8 million candidates.
VALUES_PER_ROUNDING = 1 << 24
CELLS_PER_LAUNCH = 1 << 15
WORDS_PER_BATCH = 1 << 18
# These bound the time between two reports of progress, and the flags held.
PRODUCTS_PER_WAIT, TILES_PER_WAIT = 2 * 10**13, 16
# Launches start small and double, so that the collectors' floors rise before most of the work.
FIRST_LAUNCH = 1 << 9
# What one float16 addition can lose, if it truncates, in a sum below 2.
HALF_ERROR = 2.0**-10
# Covers the float32 arithmetic of the comparisons that decide to count a pair.
COMPARING_ERROR = 1e-6


SecondPass = Callable[[Array, Array], None]
"""Given some flagged cells of a tile, queues the program that fills their masks."""


class Rounded(NamedTuple):
    values: Array
    """Float16, padded with zeros to whole chunks and by two blocks of rows."""
    error: float
    """The farthest that rounding moved a vector."""


class FusedGpuKernel(base.CountingFilter):
    # A tile must be worth milliseconds, to hide its launches.
    side = 768 * BLOCK
    count_from = 256
    """Counting pairs pays in a tile with at least this many flagged cells."""
    CHECKED_DIMENSIONS = (SHALLOW - 1, DEEP - 1, 2 * DEEP + 1)
    """Between them, these use every compiled form of the programs."""

    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        rows = problem.rows
        self.depth = SHALLOW if rows.dimension <= SHALLOW else DEEP
        self.stride = round_up(rows.dimension, self.depth)
        self.rows, self.columns = problem.prepared(self._round)
        # Two lines at a time load a quarter less, but need the shared memory of a Hopper card.
        self.lines = 2 if self.stride > DEEP and _capability(rows.padded) == 90 else 1
        summing_error = base.summing_error(self.stride, gpu=True)
        self.margin = base.margin(self.rows.error, self.columns.error, summing_error)
        self._flagged: dict[Tile, Array] = {}

    def _round(self, vectors: Vectors, first: Rounded | None = None) -> Rounded:
        """The vectors in float16. Given their `first` rounding, its residuals in float16."""
        xp = namespace(vectors.padded)
        values = xp.zeros((len(vectors) + 2 * BLOCK, self.stride), np.float16)
        step, error = max(VALUES_PER_ROUNDING // self.stride, 1), 0.0
        for start in range(0, len(vectors), step):
            exact = vectors.values[start : start + step]
            place = slice(start, start + len(exact)), slice(vectors.dimension)
            if first:
                exact = exact - first.values[place]
            values[place] = exact
            # Measured, because no relative bound holds for float16's subnormal numbers.
            moved = exact - values[place]
            moved *= moved
            error = max(error, float(moved.sum(axis=1).max()) ** 0.5)
        return Rounded(values, error)

    @cached_property
    def _residuals(self) -> tuple[Rounded, Rounded, float]:
        """The rounding residuals of the rows and columns, and the margin when they are used."""
        rows = columns = self._round(self.problem.rows, self.rows)
        if self.columns is not self.rows:
            columns = self._round(self.problem.columns, self.columns)
        # Residual times residual is left out. The factor covers summing the other small terms.
        left_out = (self.rows.error + rows.error) * (self.columns.error + columns.error)
        summing_error = 1.01 * base.summing_error(self.stride, gpu=True)
        margin = base.margin(rows.error, columns.error, summing_error) + left_out
        return rows, columns, margin + COMPARING_ERROR

    def prefetch(self, tiles: Iterable[Tile]) -> Iterator[Tile]:
        """Run the first pass on batches of tiles, so that the host waits only once a batch.

        Batches start small and double, so that the collectors' floors rise before most of the work.
        """
        most = min(max(PRODUCTS_PER_WAIT // (self.side**2 * self.stride), 1), TILES_PER_WAIT)
        remaining, count = iter(tiles), 1
        while batch := [*islice(remaining, count)]:
            self._flag(batch)
            yield from batch
            count = min(2 * count, most)

    def candidates(
        self, tile: Tile, counting: CountOnly | None = None
    ) -> Iterator[tuple[Array, Array]]:
        if tile not in self._flagged:
            self._flag([tile])
        if not len(flagged := self._flagged.pop(tile)):
            return
        xp, (down, across) = namespace(flagged), _cells(tile)
        # Cells on the diagonal are always flagged.
        active = counting if len(flagged) >= self.count_from + _diagonal(tile) * down else None
        counts = xp.zeros((down + across) * BLOCK, np.int32) if active else flagged  # Not read.
        second_pass = self._second_pass(tile, flagged, active, counts)
        # While the collectors' floors are below the threshold, every pair must be listed.
        rising = active and (
            active.up_to() <= tile.threshold or active.lacks_ceilings(tile.threshold)
        )
        start, count = 0, min(FIRST_LAUNCH, CELLS_PER_LAUNCH) if rising else CELLS_PER_LAUNCH
        while start < len(flagged):
            cells = flagged[start : start + count]
            start, count = start + count, min(2 * count, CELLS_PER_LAUNCH)
            masks = xp.empty((len(cells), BLOCK, BLOCK // WORD), np.int32)
            second_pass(cells, masks)
            for slot, i, j in _set_bits(masks):
                cell = cells[slot]
                i += cell // across * BLOCK + tile.rows.start
                j += cell % across * BLOCK + tile.columns.start
                yield i.astype(np.int32), j.astype(np.int32)
        if active:
            counts = to_host(counts)
            active.tally(counts[: len(tile.rows)], counts[down * BLOCK :][: len(tile.columns)])

    def _second_pass(
        self, tile: Tile, flagged: Array, counting: CountOnly | None, counts: Array
    ) -> SecondPass:
        row_residuals, column_residuals, margin = (
            self._residuals if counting else (self.rows, self.columns, self.margin)
        )
        layout, best = _layout(self.rows.values, self.columns.values, tile), counts
        if counting:
            best = namespace(counts).zeros(len(counts), np.int32)
            launch(record_best, len(flagged), *layout, flagged, best, SHALLOW)
        cut = base.float32_below(tile.threshold - margin)
        sure = float(max(tile.threshold, counting.above if counting else 0) + margin)
        residuals = _from_corner(row_residuals.values, column_residuals.values, tile)

        def run(cells: Array, masks: Array) -> None:
            wanted = float(counting.up_to() - margin) if counting else 0.0
            limits = self._capped(best, counting, tile) if counting and counting.ceilings else best
            test = cut, *residuals, sure, wanted, margin + self.margin, limits, counts
            launch(mask_hits, len(cells), *layout, cells, masks, *test, SHALLOW, bool(counting))

        return run

    def _capped(self, best: Array, counting: CountOnly, tile: Tile) -> Array:
        """`best`, lowered so that no pair above a ceiling is counted. Both are float32 bits."""
        (rows, columns), (down, _) = counting.lowest_ceilings(), _cells(tile)
        ceilings = np.zeros(len(best), np.float32)
        ceilings[: len(rows)], ceilings[down * BLOCK :][: len(columns)] = rows, columns
        # The tolerance includes this margin, which only a rounded `best` needs.
        ceilings += self.margin
        xp = namespace(best)
        return xp.minimum(best, xp.asarray(ceilings.view(np.int32)))

    def _flag(self, tiles: list[Tile]) -> None:
        """Find the cells of each tile, numbered line by line, in which some pair may pass."""
        xp, chunks = namespace(self.rows.values), self.stride // self.depth
        form, shapes = (self.depth, chunks == 1, self.lines), [*map(_cells, tiles)]
        # Each tile's flags start on a multiple of 16 bytes, as the programs assume.
        sizes = [round_up(round_up(down, self.lines) * across, 16) for down, across in shapes]
        # Zeros, since CuPy would add up whatever bytes lay between the tiles.
        flags, starts = xp.zeros(sum(sizes), np.bool_), [*accumulate(sizes[:-1], initial=0)]
        for tile, (down, across), start in zip(tiles, shapes, starts, strict=True):
            cut = base.float32_below(tile.threshold - self.margin)
            test = cut, _diagonal(tile), across, cut - (self.stride + 1) * HALF_ERROR
            programs = -(-down // self.lines) * -(-across // WORD)
            vectors = _from_corner(self.rows.values, self.columns.values, tile)
            launch(flag_cells, programs, *vectors, chunks, *test, flags[start:], *form)
        found = xp.flatnonzero(flags)
        spans = [(at, at + math.prod(shape)) for at, shape in zip(starts, shapes, strict=True)]
        places = to_host(xp.searchsorted(found, xp.asarray(np.ravel(spans)))).reshape(-1, 2)
        for tile, start, (first, last) in zip(tiles, starts, places.tolist(), strict=True):
            self._flagged[tile] = (found[first:last] - start).astype(np.int32)

    @staticmethod
    def jointly(conditions: Sequence[base.Condition]) -> base.MakeKernel:
        return partial(JointGpuKernel, conditions=conditions)


class JointGpuKernel(FusedGpuKernel):
    """Leaves out the pairs of one set of vectors that surely fail one of some `conditions`.

    It counts only pairs that surely meet them all, by the weakest of their products, and does not
    list each vector's strongest.
    """

    def __init__(self, problem: base.Problem, conditions: Sequence[base.Condition]) -> None:
        super().__init__(problem)
        xp = namespace(self.rows.values)
        each = [FusedGpuKernel(base.Problem.uniform(v, v, 1)) for v, _, _ in conditions]
        self._values = xp.concatenate([part.rows.values for part in each], axis=1)
        self._rest = xp.concatenate([part._residuals[0].values for part in each], axis=1)
        self._joint_margin = max(part._residuals[2] for part in each)
        bounds = accumulate((part.stride // SHALLOW for part in each), initial=0)
        self._bounds = xp.asarray(np.array([*bounds], np.int32))
        most = max(len(condition.thresholds) for condition in conditions)
        classes = np.zeros((len(self._values), len(each)), np.int32)
        thresholds = np.zeros((len(each), most, most), np.float32)
        for part, (_, labels, table) in enumerate(conditions):
            classes[: len(labels), part] = labels
            thresholds[part, : len(table), : len(table)] = table
        self._classes, self._thresholds = xp.asarray(classes), xp.asarray(thresholds)

    def _second_pass(
        self, tile: Tile, flagged: Array, counting: CountOnly | None, counts: Array
    ) -> SecondPass:
        layout, margin = _layout(self._values, self._values, tile), self._joint_margin
        parts, most, _ = self._thresholds.shape
        residuals, classes = (_from_corner(x, x, tile) for x in (self._rest, self._classes))
        test = *residuals, parts, self._bounds, *classes, most, self._thresholds, margin
        if not counting:  # The program adds zeros to these.
            counts = namespace(flagged).zeros(sum(_cells(tile)) * BLOCK, np.int32)

        def run(cells: Array, masks: Array) -> None:
            limit = float(counting.up_to() - margin) if counting else -2.0
            launch(
                mask_joint_hits, len(cells), *layout, cells, masks, *test, limit, counts, SHALLOW
            )

        return run


def _from_corner(rows: Array, columns: Array, tile: Tile) -> tuple[Array, Array]:
    return rows[tile.rows.start :], columns[tile.columns.start :]


def _layout(rows: Array, columns: Array, tile: Tile) -> tuple[Any, ...]:
    """The first arguments of the programs that take a list of cells."""
    shape = _diagonal(tile), _cells(tile)[1], len(tile.rows), len(tile.columns)
    return *_from_corner(rows, columns, tile), rows.shape[1] // SHALLOW, *shape, tile.sign


def _cells(tile: Tile) -> tuple[int, int]:
    return -(-len(tile.rows) // BLOCK), -(-len(tile.columns) // BLOCK)


def _diagonal(tile: Tile) -> int:
    return int(tile.upper_only and tile.rows.start == tile.columns.start)


def _capability(array: Array) -> int:
    if not on_gpu(array):
        return 0
    return int(namespace(array).cuda.Device(array.device.id).compute_capability)


def _set_bits(masks: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of the cell, the row in it and the column in it, of each bit that is set."""
    xp, words = namespace(masks), masks.reshape(-1)
    occupied = xp.flatnonzero(words)
    for start in range(0, len(occupied), WORDS_PER_BATCH):
        batch = occupied[start : start + WORDS_PER_BATCH]
        word, bit = xp.nonzero((words[batch][:, None] >> xp.arange(WORD, dtype=np.int32)) & 1)
        pair = batch[word] * WORD + bit
        yield pair // BLOCK**2, pair // BLOCK % BLOCK, pair % BLOCK


def launch(program: Any, count: int, *arguments: Any) -> None:
    """Queue `count` instances of `program` on CuPy's current stream."""
    xp, grid = namespace(arguments[0]), (count, 1, 1)
    values = [_address(value) if isinstance(value, xp.ndarray) else value for value in arguments]
    if isinstance(program, triton.JITFunction):
        # An ordinary launch would take PyTorch's stream or the default one, not CuPy's.
        compiled = program.warmup(
            *values, grid=grid, num_warps=WARPS[program.__name__], **COMPILER_OPTIONS
        )
        compiled[grid](*values, stream=xp.cuda.get_current_stream().ptr)
    else:  # TRITON_INTERPRET=1
        program[grid](*values)


def _address(array: Array) -> int:
    return array.data.ptr if on_gpu(array) else array.ctypes.data
