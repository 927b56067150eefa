"""The scan: filter each tile of pairs cheaply, confirm in float64, and feed the collectors."""

import math
import threading
from collections.abc import Callable, Sequence

from gpuscreen.engine.collectors import Collector, count_only, deliver
from gpuscreen.engine.kernels.base import CountingFilter, Kernel, MakeKernel, Problem
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import AnyVectors, round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.threads import for_each, single_threaded_blas

Progress = Callable[[int, int], object]
"""Called with the pairs done and their total, in the calling thread. It may raise to cancel."""

# Whole panels of every CPU kernel, and whole blocks of the GPU kernel.
TILE_MULTIPLE = 384
# Below this many multiplications, threads spend longer waiting for the GIL than they save.
SHARED_FROM = 10**8
# Rows of this many values meet every column in turn, so a scratch file is read once for them all.
BAND_VALUES = 1 << 25


def scan(
    rows: AnyVectors,
    columns: AnyVectors | None,
    thresholds: Thresholds | float,
    collectors: Sequence[Collector],
    *,
    kernel: MakeKernel,
    threads: int = 1,
    progress: Progress | None = None,
    corner: tuple[int, int] = (0, 0),
) -> None:
    """Hand `collectors` every pair whose product exceeds its threshold, in size or by sign.

    The pairs are rows x columns or, without `columns`, the rows with i < j. Memory use is the
    kernel's rounded copy of the vectors, and one batch of candidates for each thread. For a block
    of a larger scan, `corner` is the offset that is added to the rows and columns of its pairs.
    """
    upper_only = columns is None
    others = rows if columns is None else columns
    if not isinstance(thresholds, Thresholds):
        thresholds = Thresholds.uniform(thresholds, len(rows), len(others))
    total, done, lock = thresholds.pairs(upper_only), 0, threading.Lock()
    if not total:
        return
    if rows.on_gpu or total * rows.dimension < SHARED_FROM:
        threads = 1
    everything = Tile(range(len(rows)), range(len(others)), 0.0, upper_only).moved(*corner)
    wanted_above = counted.up_to() if (counted := count_only(collectors, everything)) else 0.0

    def raised(tile: Tile) -> Tile:
        floor = min(collector.floor for collector in collectors)
        return tile._replace(threshold=floor) if floor > tile.threshold else tile

    def scan_tile(tile: Tile) -> None:
        nonlocal done
        placed = instance.extent(tile).moved(*corner)
        if isinstance(instance, CountingFilter):
            batches = instance.pairs(tile, count_only(collectors, placed))
        else:
            batches = instance.pairs(tile)
        for pairs in batches:
            deliver(pairs.moved(*corner), placed, collectors)
        with lock:
            done += tile.pairs

    def report() -> None:
        memory.trim()
        if progress:
            progress(done, total)

    report()
    with single_threaded_blas():
        instance = kernel(Problem(rows, others, thresholds, upper_only, threads, wanted_above))
        height, width = _tile_shape(len(rows), len(others), total, instance, threads)
        band = max(BAND_VALUES // (height * rows.dimension), 1)
        tiles = map(raised, thresholds.tiles(height, width, upper_only, band))
        for_each(scan_tile, instance.prefetch(tiles), threads, report)
    report()


def _tile_shape(
    rows: int, columns: int, pairs: int, kernel: Kernel, threads: int
) -> tuple[int, int]:
    """The largest height and width that suit the kernel and leave each thread several tiles."""
    side = kernel.side
    if threads > 1:
        side = min(side, round_up(math.isqrt(pairs // (6 * threads)) + 1, TILE_MULTIPLE))
    if not kernel.stretches:
        return side, side
    # Where one side is short, the other makes up the area.
    return side * max(side // columns, 1), side * max(side // rows, 1)
