"""The fused GPU kernel: float16 products on tensor cores, tested in registers.

A tile is cut into cells of 128 x 128 pairs. The first pass flags the cells in which some pair may
pass. The second recomputes only those, and stores a bit for each pair; no product is written to
memory. In a dense graph it counts most edges itself, since listing them would cost far more.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import triton

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels import base, gpu_programs
from gpuscreen.engine.kernels.gpu_programs import flag_cells, mask_hits, record_best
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
WARPS = {"flag_cells": 8, "record_best": 4, "mask_hits": 4}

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
        xp, vectors, diagonal = namespace(flagged), self._vectors(tile), _diagonal(tile)
        top, left = tile.rows.start, tile.columns.start
        height, width, (down, across) = len(tile.rows), len(tile.columns), _cells(tile)
        # Cells on the diagonal are always flagged.
        active = counting if len(flagged) >= self.count_from + diagonal * down else None
        row_residuals, column_residuals, margin = (
            self._residuals if active else (self.rows, self.columns, self.margin)
        )
        layout = *vectors, self.stride // SHALLOW, diagonal, across, height, width, tile.sign
        best = counts = flagged  # Never read, unless pairs are counted.
        if active:
            best, counts = (xp.zeros((down + across) * BLOCK, np.int32) for _ in range(2))
            launch(record_best, len(flagged), *layout, flagged, best, SHALLOW)
        cut = base.float32_below(tile.threshold - margin)
        sure = float(max(tile.threshold, active.above if active else 0) + margin)
        residuals = row_residuals.values[top:], column_residuals.values[left:]
        # While the collectors' floor is below the threshold, every pair must be listed.
        rising = active and (
            active.up_to() <= tile.threshold or active.lacks_ceilings(tile.threshold)
        )
        start, count = 0, min(FIRST_LAUNCH, CELLS_PER_LAUNCH) if rising else CELLS_PER_LAUNCH
        while start < len(flagged):
            cells = flagged[start : start + count]
            start, count = start + count, min(2 * count, CELLS_PER_LAUNCH)
            masks = xp.empty((len(cells), BLOCK, BLOCK // WORD), np.int32)
            wanted = float(active.up_to() - margin) if active else 0.0
            limits = self._capped(best, active, down) if active and active.ceilings else best
            test = *residuals, sure, wanted, margin + self.margin, limits, counts
            launch(mask_hits, len(cells), *layout, cells, masks, cut, *test, SHALLOW, bool(active))
            for slot, i, j in _set_bits(masks):
                cell = cells[slot]
                i += cell // across * BLOCK + top
                j += cell % across * BLOCK + left
                yield i.astype(np.int32), j.astype(np.int32)
        if active:
            counts = to_host(counts)
            active.tally(counts[:height], counts[down * BLOCK :][:width])

    def _capped(self, best: Array, counting: CountOnly, down: int) -> Array:
        """`best`, lowered so that no pair above a ceiling is counted. Both are float32 bits."""
        rows, columns = counting.lowest_ceilings()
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
            launch(flag_cells, programs, *self._vectors(tile), chunks, *test, flags[start:], *form)
        found = xp.flatnonzero(flags)
        spans = [(at, at + math.prod(shape)) for at, shape in zip(starts, shapes, strict=True)]
        places = to_host(xp.searchsorted(found, xp.asarray(np.ravel(spans)))).reshape(-1, 2)
        for tile, start, (first, last) in zip(tiles, starts, places.tolist(), strict=True):
            self._flagged[tile] = (found[first:last] - start).astype(np.int32)

    def _vectors(self, tile: Tile) -> tuple[Array, Array]:
        return self.rows.values[tile.rows.start :], self.columns.values[tile.columns.start :]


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
