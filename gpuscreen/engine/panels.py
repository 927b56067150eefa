"""Scan a large matrix in panels: runs of consecutive vectors, loaded one after another.

This serves host vectors that do not fit on the GPU, and sparse vectors for a dense kernel.
"""

import contextvars
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import cast

from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.devices import Placement
from gpuscreen.engine.kernels import sparse
from gpuscreen.engine.scan import TILE_MULTIPLE, Progress, scan
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.engine.vectors import AnyVectors, SparseVectors, Vectors

# Three panels are held, two of them also in the kernel's form, and the rest is its work space.
PANELS_IN_MEMORY = 6
# Larger panels would only put off the start of the work.
LARGEST_PANEL_BYTES = 1 << 30


def scan_on(
    placement: Placement,
    rows: AnyVectors,
    columns: AnyVectors | None,
    thresholds: Thresholds,
    collectors: Sequence[Collector],
    threads: int,
    progress: Progress,
) -> None:
    """`scan`, for vectors of any size and form."""
    others, gpu, kernel = rows if columns is None else columns, placement.on_gpu, placement.kernel
    ready = all(isinstance(side, Vectors) and side.on_gpu == gpu for side in (rows, others))
    if (
        isinstance(rows, SparseVectors)
        and not gpu
        and sparse.suits(rows, cast(SparseVectors, others))
    ):
        ready, kernel = True, sparse.SparseKernel
    if ready:
        scan(
            rows, columns, thresholds, collectors, kernel=kernel, threads=threads, progress=progress
        )
        return

    def load(vectors: AnyVectors, span: range) -> Vectors:
        return vectors.part(span).dense(placement.put)

    done, total = 0, thresholds.pairs(columns is None)
    blocks = thresholds.blocks(_panel_length(placement, rows), columns is None)
    # A panel of rows is loaded once for its whole band, and is also the diagonal block's columns.
    bands = [list(band) for _, band in groupby(blocks, lambda block: block.rows)]
    wanted: list[tuple[AnyVectors, range]] = []
    for band in bands:
        wanted.append((rows, band[0].rows))
        wanted += [(others, block.columns) for block in band if not block.upper_only]
    with ThreadPoolExecutor(1) as loader:
        panels = _one_ahead(loader, placement.on_new_stream(load), wanted)
        for band in bands:
            row_panel = next(panels)
            for block in band:
                scan(
                    row_panel,
                    None if block.upper_only else next(panels),
                    block.thresholds,
                    collectors,
                    kernel=kernel,
                    threads=threads,
                    progress=lambda underway, _: progress(done + underway, total),  # noqa: B023
                    corner=block.corner,
                )
                done += block.pairs


def _panel_length(placement: Placement, vectors: AnyVectors) -> int:
    room = placement.room()
    length = int(min(room / PANELS_IN_MEMORY, LARGEST_PANEL_BYTES) / (8 * vectors.dimension))
    return length // TILE_MULTIPLE * TILE_MULTIPLE or max(length, 1)


def _one_ahead(
    loader: ThreadPoolExecutor,
    load: Callable[[AnyVectors, range], Vectors],
    wanted: list[tuple[AnyVectors, range]],
) -> Iterator[Vectors]:
    """Each panel is loaded while the one before it is scanned."""
    underway: list[Future[Vectors]] = []
    for arguments in wanted:
        underway.append(loader.submit(contextvars.copy_context().run, partial(load, *arguments)))
        if len(underway) > 1:
            yield underway.pop(0).result()
    while underway:
        yield underway.pop().result()
