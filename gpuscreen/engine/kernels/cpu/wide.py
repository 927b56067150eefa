"""The 16-bit kernel, for dense graphs and for very many samples.

Its margin is a thirtieth of the 8-bit kernel's, so the integer product decides nearly every pair.
A pair that surely passes is only counted, unless a collector wants it or it may be the strongest
of one of its vectors. The rest are listed, and confirmed in float64. A size is a product's
absolute value, in multiples of `UNIT`, or 0 if it has the wrong sign.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu.instructions import ISA, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.listing import BATCH, DONE, Batches, Span, columns_of, list_marks
from gpuscreen.engine.kernels.cpu.rounding import LARGEST_SCALE, Form, Packed, pack
from gpuscreen.engine.tiles import Tile, classes_of
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I16, I32, I64, Value, address, byte_address

WIDE = Form(np.int16, LARGEST_SCALE, fitted=False, paired=ISA.pairing)
GROUPS_PER_SIDE = 12
# While columns lack ceilings, a tile's rows are taken in runs that double from this length.
FIRST_ROWS = 192
UNIT = 2**16 / LARGEST_SCALE**2
"""Products are cut to their upper 16 bits, so that twice as many are tested at a time."""
_SIZES = ir.VectorType(I16, PANEL)
NO_PAIR = -2
"""A size that is below every limit."""
_LARGEST = np.iinfo(np.int16).max


class _Limits(NamedTuple):
    """Limits on the size of a product."""

    possible: int
    """A pair above this may pass."""
    sure: int
    wanted: int
    """A pair between `sure` and this need only be counted."""
    tolerance: int
    """A pair is surely weaker than one that exceeds it by more than this."""


class _Tallies(NamedTuple):
    """For the vectors of one side, from the first of the tile's first panel on."""

    best: np.ndarray
    """The largest size so far among the partners of the tile's class."""
    counted: np.ndarray
    ceilings: np.ndarray
    """Only a pair below the ceilings of both its ends may be counted."""


class WideKernel(base.CountingFilter):
    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        self.rows, self.columns = problem.prepared(lambda side: pack(side, WIDE, problem.threads))
        rows, columns = self.rows.rounded, self.columns.rounded
        self.margin = base.margin(rows.errors.max(), columns.errors.max(), UNIT)
        self.side = GROUPS_PER_SIDE * rows.group
        self._batches = Batches(STRIP * rows.group, rows.group)
        # Threads share these without a lock. An update that is lost only has more pairs listed.
        row_classes, column_classes = problem.thresholds.values.shape
        self._row_best = self._column_best = np.zeros(
            (column_classes, len(rows.row_starts)), np.int16
        )
        if not problem.upper_only:
            self._column_best = np.zeros((row_classes, len(columns.row_starts)), np.int16)

    def candidates(
        self, tile: Tile, counting: CountOnly | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        thresholds = self.problem.thresholds
        row_class, column_class = classes_of(tile, thresholds.row_bounds, thresholds.column_bounds)
        rows = _tallies(self._row_best[column_class], tile.rows)
        columns = _tallies(self._column_best[row_class], tile.columns)
        sides = (rows, _inside(tile.rows)), (columns, _inside(tile.columns))

        def fill(span: Span, *at: object) -> tuple[int, int]:
            if counting and counting.ceilings:
                for (side, inside), ceilings in zip(sides, counting.lowest_ceilings(), strict=True):
                    side.ceilings[inside] = np.clip((ceilings - self.margin) / UNIT, 0, _LARGEST)
            skipped = (span.top // PANEL - tile.rows.start // PANEL) * PANEL
            of_rows = _Tallies(*(each[skipped:] for each in rows))
            limits = self._limits(tile, counting)
            return _filter(self.rows, self.columns, of_rows, columns, span, limits, tile.sign, *at)

        top, bottom = tile.rows.start, tile.rows.stop
        height = FIRST_ROWS if counting and counting.lacks_ceilings(tile.threshold) else bottom
        while top < bottom:
            span = Span.of(tile)._replace(top=top, bottom=min(top + height, bottom))
            yield from self._batches.of(partial(fill, span))
            top, height = span.bottom, 2 * height
        if counting:
            counting.tally(*(side.counted[inside] for side, inside in sides))

    def _limits(self, tile: Tile, counting: CountOnly | None) -> _Limits:
        def whole(r: float) -> int:
            return max(math.floor(min(r, 2) / UNIT), NO_PAIR + 1)

        above, up_to = (counting.above, counting.up_to()) if counting else (0, 0)
        return _Limits(
            possible=whole(tile.threshold - self.margin),
            sure=whole(max(tile.threshold, above) + self.margin),
            wanted=whole(up_to - self.margin),
            tolerance=whole(2 * self.margin) + 1,
        )


def _tallies(best: np.ndarray, positions: range) -> _Tallies:
    first, length = positions.start // PANEL * PANEL, len(positions) + 2 * PANEL
    return _Tallies(best[first:], np.zeros(length, np.int32), np.full(length, _LARGEST, np.int16))


def _inside(positions: range) -> slice:
    """Where the `_Tallies` of `positions` have them."""
    return slice(positions.start % PANEL, positions.start % PANEL + len(positions))


@Code.inline
def _store_sizes(
    code: Code,
    strip: Value,
    row_starts: Value,
    panel: Value,
    column_starts: Value,
    depth: Value,
    triples: Value,
    sign: Value,
    sizes: Value,
) -> None:
    totals = code.products(
        code.starts(row_starts, column_starts), strip, panel, depth, triples, I16
    )
    builder, places = code.builder, code.strip_at(sizes, PANEL)
    halves = (code.joined([code.split(total, I16) for total in line]) for line in totals)
    lines = [code.shuffle(both, both, range(1, 2 * PANEL, 2)) for both in halves]
    with builder.if_else(builder.icmp_signed("==", sign, I64(0))) as (either, one_sided):
        with either:
            for line, out in zip(lines, places, strict=True):
                code.store(code.abs(line), out)
        with one_sided:
            for line, out in zip(lines, places, strict=True):
                signed = builder.mul(line, code.splat(sign, _SIZES))
                code.store(code.fold("smax", [signed, _SIZES(0)]), out)


@Code.inline
def _blank_outside(code: Code, sizes: Value, panels: Value, start: Value, stop: Value) -> None:
    """Set one row's sizes to `NO_PAIR` outside the columns from `start` to `stop`."""
    builder, kind = code.builder, ir.VectorType(I32, PANEL)
    with code.loop(panels) as panel:
        left = code.splat(builder.mul(panel, I64(PANEL)), kind)
        columns, at = builder.add(left, kind([*range(PANEL)])), code.at(sizes, panel, STRIP * PANEL)
        inside = builder.and_(
            builder.icmp_signed(">=", columns, code.splat(start, kind)),
            builder.icmp_signed("<", columns, code.splat(stop, kind)),
        )
        code.store(builder.select(inside, code.load(at, _SIZES), _SIZES(NO_PAIR)), at)


def _sizes_at(code: Code, sizes: Value, panel: Value) -> list[Value]:
    rows = code.strip_at(code.at(sizes, panel, STRIP * PANEL), PANEL)
    return [code.load(row, _SIZES) for row in rows]


@Code.inline
def _raise_best(code: Code, sizes: Value, panels: Value, rows: Value, columns: Value) -> None:
    of_rows = [code.splat(row, _SIZES) for row in code.strip_at(rows)]
    with code.loop(panels, of_rows) as panel:
        lines, at = _sizes_at(code, sizes, panel), code.at(columns, panel, PANEL)
        of_rows[:] = (code.fold("smax", both) for both in zip(of_rows, lines, strict=True))
        code.store(code.fold("smax", [code.load(at, _SIZES), *lines]), at)
    for best, row in zip(of_rows, code.strip_at(rows), strict=True):
        code.store(code.largest_lane(best), row)


@Code.inline
def _count_and_mark(
    code: Code,
    sizes: Value,
    panels: Value,
    row_best: Value,
    row_counted: Value,
    row_ceiling: Value,
    column_best: Value,
    column_counted: Value,
    column_ceiling: Value,
    limits: Value,
    marks: Value,
    row_bytes: Value,
) -> None:
    builder = code.builder
    possible, sure, wanted, tolerance = (
        code.splat(limit, _SIZES) for limit in code.unpacked(limits)
    )

    def ceiling_of(best: Value, own: Value) -> Value:
        return code.fold("smin", [builder.sub(best, tolerance), own])

    row_ceilings = [
        code.fold("smin", [ceiling_of(*(code.splat(at, _SIZES) for at in row)), wanted])
        for row in zip(code.strip_at(row_best), code.strip_at(row_ceiling), strict=True)
    ]
    row_counts = [builder.load(row) for row in code.strip_at(row_counted)]
    with code.loop(panels, row_counts) as panel:
        best, own, counts_at = (
            code.at(x, panel, PANEL) for x in (column_best, column_ceiling, column_counted)
        )
        ceilings, counts = ceiling_of(code.load(best, _SIZES), code.load(own, _SIZES)), _SIZES(0)
        for row, size in enumerate(_sizes_at(code, sizes, panel)):
            ceiling = code.fold("smin", [row_ceilings[row], ceilings])
            counted = builder.and_(
                builder.icmp_signed(">", size, sure), builder.icmp_signed("<", size, ceiling)
            )
            counts = builder.add(counts, builder.zext(counted, _SIZES))
            row_count = builder.ctpop(builder.zext(code.bits(counted), I32))
            row_counts[row] = builder.add(row_counts[row], row_count)
            listed = builder.xor(builder.icmp_signed(">", size, possible), counted)
            code.store(
                code.bits(listed), code.at(code.at(marks, row, row_bytes), panel, PANEL // 8)
            )
        kind = ir.VectorType(I32, PANEL)
        code.store(builder.add(code.load(counts_at, kind), builder.zext(counts, kind)), counts_at)
    for count, row in zip(row_counts, code.strip_at(row_counted), strict=True):
        code.store(count, row)


@kernel(error_model="numpy")
def _filter(
    rows: Packed,
    columns: Packed,
    of_rows: _Tallies,
    of_columns: _Tallies,
    span: Span,
    limits: _Limits,
    sign: int,
    cursor: int,
    i: np.ndarray,
    j: np.ndarray,
    marks: np.ndarray,
) -> tuple[int, int]:
    words, row_starts, group = rows.strips, rows.rounded.row_starts, rows.rounded.group
    panels, column_starts = columns.panels, columns.rounded.column_starts
    row_best, row_counted, row_ceilings = of_rows
    column_best, column_counted, column_ceilings = of_columns
    depth, first_strip = panels.shape[1], span.top // STRIP
    strips = (span.bottom - 1) // STRIP + 1 - first_strip
    first_row, first_column = span.top // PANEL * PANEL, span.left // PANEL * PANEL
    sizes, count = np.empty(STRIP * group, np.int16), 0
    for h in range(cursor // strips, (span.right - 1 - first_column) // group + 1):
        low = first_column + h * group
        high = min(low + group, span.right)
        for s in range(max(cursor - h * strips, 0), strips):
            top = (first_strip + s) * STRIP
            if span.upper_only and top >= high:
                break
            if count >= BATCH:
                return count, h * strips + s
            origin = max(low, top // PANEL * PANEL) if span.upper_only else low
            used = (high - 1 - origin) // PANEL + 1
            for panel in range(used):
                left = origin + panel * PANEL
                _store_sizes(
                    address(words, top * depth),
                    address(row_starts, top),
                    address(panels, left * depth),
                    address(column_starts, left),
                    depth,
                    rows.rounded.triples,
                    sign,
                    address(sizes, panel * STRIP * PANEL),
                )
            for k in range(STRIP):
                start, stop = columns_of(top + k, span)
                if start > origin or stop < origin + used * PANEL:
                    _blank_outside(address(sizes, k * PANEL), used, start - origin, stop - origin)
            row, column = top - first_row, origin - first_column
            bests = address(row_best, row), address(column_best, column)
            _raise_best(address(sizes, 0), used, *bests)
            _count_and_mark(
                address(sizes, 0),
                used,
                bests[0],
                address(row_counted, row),
                address(row_ceilings, row),
                bests[1],
                address(column_counted, column),
                address(column_ceilings, column),
                limits,
                byte_address(marks, 0),
                marks.strides[0],
            )
            for k in range(STRIP):
                count = list_marks(marks, k, top + k, origin, span, i, j, count)
    return count, DONE
