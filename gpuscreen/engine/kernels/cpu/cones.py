"""The kernel for few samples and a high threshold, which multiplies only a small share of pairs.

Columns are gathered into cones, each within an angle w of one line, its axis. If an edge spans at
most the angle t, a row farther than w + t from the axis has no edge into the cone. So one product,
with the axis, can rule out all of the cone's members.

Cones are ordered from the widest to the narrowest. Within one matrix, each pair is then looked for
from the narrower of its two cones, and the wide ones, which rule out little, meet few rows.
"""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu.clustering import FORM, Clusters, Reorderable, clusters
from gpuscreen.engine.kernels.cpu.instructions import ISA, OVERRUN, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.listing import BATCH, DONE, Batches, Span, list_marks, repeat
from gpuscreen.engine.kernels.cpu.narrow import start_at
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I8, I64, Value, address, byte_address
from gpuscreen.runtime.threads import for_each

LEVELS = FORM.levels
BAND = 6_144
"""Rows that stay in cache while all of a tile's cones go by; whole panels for every processor."""


class _Rows(NamedTuple):
    """The rounded rows with the instruction's offset added, in the kernel's order."""

    words: np.ndarray
    panels: np.ndarray

    @classmethod
    def of(cls, rows: Reorderable, order: np.ndarray | None) -> "_Rows":
        positions = np.arange(rows.count, dtype=np.int32)
        if order is not None:
            positions[: len(order)] = order
            rows.interleave(rows.words, positions, rows.panels, offset=True)
        words = memory.empty(rows.words.shape, np.int32)
        _take_with_offset(rows.words.view(np.uint64), positions, words.view(np.uint64))
        return cls(words, rows.panels)


@Code.inline
def _copy_with_offset(code: Code, source: Value, out: Value) -> None:
    kind = ir.VectorType(I8, 8)
    code.store(code.builder.add(code.load(source, kind), kind(ISA.offset)), out)


@kernel()
def _take_with_offset(rows: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    width = rows.shape[1]
    for v in range(len(positions)):
        for k in range(width):
            _copy_with_offset(address(rows, positions[v] * width + k), address(out, v * width + k))


class _Cones(NamedTuple):
    bounds: np.ndarray
    panel_bounds: np.ndarray
    panels: np.ndarray
    starts: np.ndarray
    """For each member, what cancels the offset of the rows."""
    axes: np.ndarray
    """In strips. This field and those below are padded to a whole strip."""
    axis_starts: np.ndarray
    axis_lengths: np.ndarray
    cosines: np.ndarray
    """A lower bound on the absolute cosine between each cone's axis and its members."""

    @classmethod
    def of(cls, columns: Reorderable, found: Clusters) -> "_Cones":
        filled = np.arange(round_up(len(found.axes), STRIP))
        axes, products = (x.take(filled, mode="clip") for x in (found.axes, found.products))
        # The axis is the rounded vector itself, so only the members have a rounding error.
        whole = columns.words[axes].view(np.int8).astype(np.float64)
        lengths = np.sqrt(np.einsum("ij,ij->i", whole, whole))
        cosines = products / (LEVELS * np.maximum(lengths, 1)) - (columns.error + base.SLACK)
        blocks = *columns.gathered(found.members, PANEL), *columns.gathered(axes, STRIP)
        return cls(found.bounds, found.panel_bounds, *blocks, lengths, np.maximum(cosines, 0))


class ConeKernel(base.Filter):
    side = 3 * BAND

    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        rows, columns = problem.prepared(lambda side: Reorderable(side, problem.threads))
        self._row_error, self.margin = rows.error, base.margin(rows.error, columns.error)
        classes = problem.thresholds.column_bounds
        found = clusters(columns, classes, len(problem.rows), problem.threads)
        self._order = found.order
        self._batches = Batches(BAND * int(np.diff(found.bounds).max()), PANEL)

        def make_rows() -> None:
            self._rows = _Rows.of(rows, found.order if problem.upper_only else None)

        def make_cones() -> None:
            self._cones = _Cones.of(columns, found)

        for_each(operator.call, (make_rows, make_cones), min(problem.threads, 2))

    def extent(self, tile: Tile) -> Tile:
        return self.problem.thresholds.classes_around(tile)

    def candidates(self, tile: Tile) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        span, limit = Span.of(tile), math.floor((tile.threshold - self.margin) * LEVELS**2)
        first, last = self._cones.bounds.searchsorted((span.left + 1, span.right)).tolist()
        test = max(tile.threshold - base.SLACK, 0.0), self._row_error, limit
        fill = partial(_filter, self._rows, self._cones, first - 1, last, *test, span)
        for i, j in self._batches.of(fill):
            if tile.upper_only:
                i, j = self._order[i], self._order[j]
                yield np.minimum(i, j), np.maximum(i, j)
            else:
                yield i, self._order[j]


@Code.inline
def _list_near(
    code: Code,
    axes: Value,
    starts: Value,
    limits: Value,
    panels: Value,
    depth: Value,
    stride: Value,
    count: Value,
    near: Value,
    ends: Value,
) -> None:
    """For each axis of a strip, append to `near` the word offsets of the rows that are near it.

    The rows are `count` panels. `ends` holds the end of each axis's list in `near`.
    """
    builder, strides = code.builder, code.splat(stride)
    reached = [code.at(near, builder.load(end)) for end in code.strip_at(ends)]
    places = [builder.mul(code.vector([*range(code.lanes)]), strides)]
    with code.loop(count, reached, places) as panel:
        rows = code.at(panels, panel, builder.mul(depth, I64(PANEL)))
        for totals in zip(*code.products(code.starts(starts), axes, rows, depth), strict=True):
            for axis, total in enumerate(totals):
                over = builder.icmp_unsigned(">", total, code.splat(code.at(limits, axis)))
                listed = code.list_lanes(code.bits(over), places[0], reached[axis])
                reached[axis] = code.at(reached[axis], listed)
            places[0] = builder.add(places[0], builder.mul(strides, code.vector(code.lanes)))
    for end, pointer in zip(code.strip_at(ends), reached, strict=True):
        size = builder.sub(*(builder.ptrtoint(x, I64) for x in (pointer, near)))
        code.store(builder.lshr(size, I64(2)), end)


@Code.inline
def _mark_rows(
    code: Code,
    places: Value,
    words: Value,
    start: Value,
    starts: Value,
    panel: Value,
    depth: Value,
    *test: Value,
) -> Value:
    builder = code.builder
    rows = [code.at(words, builder.zext(builder.load(at), I64)) for at in code.strip_at(places)]
    totals = [builder.add(each, code.splat(start)) for each in code.load_panel(starts)]
    return code.mark_over(code.products([totals.copy() for _ in rows], rows, panel, depth), *test)


@kernel(error_model="numpy")
def _filter(
    rows: _Rows,
    cones: _Cones,
    first: int,
    last: int,
    threshold: float,
    row_error: float,
    limit: int,
    span: Span,
    cursor: int,
    i: np.ndarray,
    j: np.ndarray,
    marks: np.ndarray,
) -> tuple[int, int]:
    """List the candidates of a tile, whose columns are in the cones from `first` up to `last`."""
    words, row_panels = rows
    bounds, panel_bounds, panels, member_starts, axes, axis_starts, lengths, cosines = cones
    depth, stride, room = panels.shape[1], words.shape[1], BAND + OVERRUN
    near, ends = np.empty(STRIP * room, np.int32), np.empty(STRIP, np.int64)
    starts, limits = np.empty(STRIP, np.int32), np.empty(STRIP, np.int32)
    count, sine = 0, math.sqrt(1 - threshold**2)
    first_row = span.top // PANEL * PANEL
    for band in range(cursor // last, (span.bottom - 1 - first_row) // BAND + 1):
        top, resumed = first_row + band * BAND, max(cursor - band * last, first)
        for strip in range(resumed // STRIP * STRIP, last, STRIP):
            stop, bottom = min(strip + STRIP, last), min(top + BAND, span.bottom)
            if span.upper_only:
                bottom = min(bottom, bounds[stop])
            if bottom <= top:
                continue
            for k in range(STRIP):
                cosine = cosines[strip + k]
                farthest = cosine * threshold - math.sqrt(1 - cosine**2) * sine
                bound = math.floor((farthest - row_error) * LEVELS * lengths[strip + k]) - 1
                starts[k], limits[k] = axis_starts[strip + k] + start_at(bound), 2 * max(bound, 0)
                ends[k] = k * room
            _list_near(
                address(axes, strip * depth),
                address(starts, 0),
                address(limits, 0),
                address(row_panels, top * depth),
                depth,
                stride,
                (bottom - 1 - top) // PANEL + 1,
                address(near, 0),
                address(ends, 0),
            )
            for cone in range(max(strip, resumed), stop):
                if count >= BATCH:
                    return count, band * last + cone
                end = ends[cone - strip]
                repeat(0, address(near, end))
                for panel in range(panel_bounds[cone], panel_bounds[cone + 1]):
                    left = bounds[cone] + (panel - panel_bounds[cone]) * PANEL
                    right = min(span.right, bounds[cone + 1])
                    within = Span(
                        span.top, span.bottom, max(span.left, left), right, span.upper_only
                    )
                    for at in range((cone - strip) * room, end, STRIP):
                        fired = _mark_rows(
                            address(near, at),
                            address(words, top * stride),
                            start_at(limit),
                            address(member_starts, panel * PANEL),
                            address(panels, panel * PANEL * depth),
                            depth,
                            2 * max(limit, 0),
                            byte_address(marks, 0),
                            marks.strides[0],
                        )
                        for line in range(min(STRIP, end - at) if fired else 0):
                            row = top + near[at + line] // stride
                            count = list_marks(marks, line, row, left, within, i, j, count)
    return count, DONE
