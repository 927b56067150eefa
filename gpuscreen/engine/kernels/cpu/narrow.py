"""The 8-bit kernel, for sparse graphs. It stores no product, only a bit for each candidate."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu.instructions import ISA, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.listing import BATCH, DONE, Batches, Span, list_marks
from gpuscreen.engine.kernels.cpu.rounding import Form, Packed, Rounded, pack
from gpuscreen.engine.tiles import Tile
from gpuscreen.runtime.compiled import inlined, kernel
from gpuscreen.runtime.simd import Value, address, byte_address

PLAIN = Form(np.int8, ISA.levels, fitted=True, in_blocks=ISA.in_halves is not None)
PAIRED = Form(np.int8, ISA.levels // 2, fitted=True, paired=True)
"""Quicker, with twice the margin, since the sum of two coordinates must fit 8 bits."""
GROUPS_PER_SIDE = 24
LONGEST_SIDE = 16_384


class NarrowKernel(base.Filter):
    def __init__(self, problem: base.Problem, form: Form = PLAIN) -> None:
        super().__init__(problem)
        self.rows, self.columns = problem.prepared(lambda side: pack(side, form, problem.threads))
        group = self.rows.rounded.group
        self.side = min(GROUPS_PER_SIDE * group, LONGEST_SIDE)
        self._batches = Batches(STRIP * group, group)

    def candidates(self, tile: Tile) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # The threshold less the margin, in integer units, for each pair of groups in the tile.
        rows, columns = self.rows.rounded, self.columns.rounded
        g, h = _groups(rows, tile.rows), _groups(columns, tile.columns)
        margins = base.margin(rows.errors[g, None], columns.errors[h])
        steps = rows.steps[g, None] * columns.steps[h]
        limits = np.floor((tile.threshold - margins) / steps).astype(np.int64)
        return self._batches.of(partial(_filter, self.rows, self.columns, limits, Span.of(tile)))


def _groups(vectors: Rounded, positions: range) -> slice:
    return slice(positions[0] // vectors.group, positions[-1] // vectors.group + 1)


@inlined
def start_at(limit: int) -> int:
    """The value at which to start a sum so that, as unsigned, it exceeds 2 * limit exactly when
    |product| > limit. One comparison then tests both signs. A negative limit passes every pair."""
    return limit if limit >= 0 else 1 << 30


@Code.inline
def _mark_panel(
    code: Code,
    strip: Value,
    row_starts: Value,
    block_starts: Value,
    panel: Value,
    column_starts: Value,
    depth: Value,
    triples: Value,
    *test: Value,
) -> Value:
    totals = code.starts(row_starts, column_starts)
    if code.isa.in_halves:
        totals = code.products_in_blocks(totals, strip, block_starts, panel, depth)
    else:
        totals = code.products(totals, strip, panel, depth, triples)
    return code.mark_over(totals, *test)


@kernel(error_model="numpy")
def _filter(
    rows: Packed,
    columns: Packed,
    limits: np.ndarray,
    span: Span,
    cursor: int,
    i: np.ndarray,
    j: np.ndarray,
    marks: np.ndarray,
) -> tuple[int, int]:
    """List the pairs whose absolute integer product exceeds the limit for their groups."""
    words, row_starts, group = rows.strips, rows.rounded.row_starts, rows.rounded.group
    panels, column_starts = columns.panels, columns.rounded.column_starts
    block_starts = rows.rounded.block_starts
    depth, first_strip = panels.shape[1], span.top // STRIP
    strips = (span.bottom - 1) // STRIP + 1 - first_strip
    starts, count = np.empty(STRIP, np.int32), 0
    # A group of columns stays in cache, here and when confirming, while the rows stream past.
    for h in range(cursor // strips, limits.shape[1]):
        origin = (span.left // group + h) * group
        low, high = max(origin, span.left), min(origin + group, span.right)
        for s in range(max(cursor - h * strips, 0), strips):
            top = (first_strip + s) * STRIP
            if span.upper_only and top >= high:
                break
            if count >= BATCH:
                return count, h * strips + s
            limit, fired = limits[top // group - span.top // group, h], 0
            for k in range(STRIP):
                starts[k] = row_starts[top + k] + start_at(limit)
            lowest = max(low, top) if span.upper_only else low
            for left in range(lowest // PANEL * PANEL, high, PANEL):
                fired |= _mark_panel(
                    address(words, top * depth),
                    address(starts, 0),
                    address(block_starts, top * block_starts.shape[1]),
                    address(panels, left * depth),
                    address(column_starts, left),
                    depth,
                    rows.rounded.triples,
                    2 * max(limit, 0),
                    byte_address(marks, (left - origin) // 8),
                    marks.strides[0],
                )
            for k in range(STRIP if fired else 0):
                count = list_marks(marks, k, top + k, origin, span, i, j, count)
    return count, DONE
