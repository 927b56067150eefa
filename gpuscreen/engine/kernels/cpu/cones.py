"""The kernel for few samples and a high threshold, which multiplies only a small share of pairs.

Columns are gathered into cones, each a panel of vectors within an angle θ of one line, its axis. If
an edge spans at most the angle t, a row farther than θ + t from the axis has no edge into the cone.
So one product, with the axis, stands in for a panel of them.

Cones are ordered from the widest to the narrowest. Within one matrix, each pair is then looked for
from the narrower of its two cones, and the wide ones, which rule out little, meet few rows.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuscreen import memory
from gpuscreen.compiled import kernel
from gpuscreen.engine.collectors import Sparing
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu.instructions import ISA, PANEL, SPARE, STRIP, Code
from gpuscreen.engine.kernels.cpu.listing import BATCH, DONE, Batches, Span, list_marks, repeat
from gpuscreen.engine.kernels.cpu.narrow import start_at
from gpuscreen.engine.kernels.cpu.rounding import Form, Rounder
from gpuscreen.engine.threads import for_each
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors, round_up
from gpuscreen.simd import I64, Value, address

# Vectors change places after rounding, so all must have the same step.
FORM = Form(np.int8, ISA.levels, fitted=False)
LEVELS = FORM.levels
CONES_PER_AXIS = 3
AXIS_BITS = 15
"""An axis and a whole-number product share 31 bits."""
ARRANGING_CYCLES = 150
"""About what it costs to put a column in its place, once its axis is known."""
COLUMNS_PER_TASK = 4_096
ROWS_AT_ONCE = 4_096


def axis_count(columns: int, rows: int) -> int:
    """More axes make narrower cones, but each costs as much as a row does."""
    most = min(columns / (CONES_PER_AXIS * PANEL), 3 * math.sqrt(rows), 2**AXIS_BITS)
    return round_up(max(int(most), 1), STRIP)


class Rows(NamedTuple):
    """With the instruction's offset, in the kernel's order."""

    words: np.ndarray
    panels: np.ndarray


class Cones(NamedTuple):
    bounds: np.ndarray
    """Where each starts in the kernel's order of columns, then where the last one ends."""
    panels: np.ndarray
    starts: np.ndarray
    """For each member, what cancels the offset of the rows."""
    axes: np.ndarray
    """In strips."""
    axis_starts: np.ndarray
    axis_lengths: np.ndarray
    cosines: np.ndarray
    """A lower bound on the size of the cosine between each one's axis and its members."""


class _Side(Rounder):
    """Rounded vectors in the order that they came in: one a row, and in panels."""

    def __init__(self, vectors: Vectors, threads: int) -> None:
        super().__init__(vectors, FORM)
        self.words = memory.zeros((self.count, vectors.padded.shape[1] // FORM.per_word), np.int32)
        self.panels = self.blocks(self.count, PANEL)
        self.run(self._place, threads)
        self.starts, self.error = self.rounded.row_starts, self.rounded.errors.max()

    def _place(self, top: int, words: np.ndarray) -> None:
        self.words[top : top + len(words)] = words
        positions = np.arange(len(words), dtype=np.int32)
        self.interleave(words, positions, self.panels[top // PANEL :], offset=True)

    def gathered(self, positions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Some vectors, without the offset, and their starts."""
        blocks = self.blocks(len(positions), width)
        return self.interleave(self.words, positions, blocks), self.starts.take(positions)

    def as_rows(self, order: np.ndarray | None) -> Rows:
        if order is not None:
            self.interleave(self.words, order, self.panels, offset=True)
        words = self.words.copy() if order is None else self.words.take(order, axis=0)
        words.view(np.uint8)[...] += np.uint8(ISA.offset)
        return Rows(words, self.panels)


class ConeKernel(base.Filter):
    side = 12_288

    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        rows, columns = problem.prepared(lambda own: _Side(own, problem.threads))
        self._row_error, self.margin = rows.error, base.margin(rows.error, columns.error)
        bounds = problem.thresholds.column_bounds
        keys, axes = _nearest_axes(columns, bounds, len(problem.rows), problem.threads)
        self._order, members, cone_bounds, axes, products = _cut(keys, axes, np.array(bounds))

        def make_rows() -> None:
            self._rows = rows.as_rows(self._order if problem.upper_only else None)

        def make_cones() -> None:
            lengths = np.linalg.norm(columns.words[axes].view(np.int8).astype(float), axis=1)
            cosines = products / (LEVELS * np.maximum(lengths, 1)) - columns.error
            own = *columns.gathered(members, PANEL), *columns.gathered(axes, STRIP)
            self._cones = Cones(cone_bounds, *own, lengths, cosines)

        for_each(operator.call, (make_rows, make_cones), min(problem.threads, 2))
        self._batches = Batches(ROWS_AT_ONCE * PANEL)

    def extent(self, tile: Tile) -> Tile:
        return self.problem.thresholds.classes_around(tile)

    def candidates(
        self, tile: Tile, sparing: Sparing | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        limit = math.floor((tile.threshold - self.margin) * LEVELS**2)
        test = tile.threshold - base.SLACK, self._row_error + base.SLACK, limit
        for i, j in self._batches.of(
            partial(_filter, self._rows, self._cones, *test, Span.of(tile))
        ):
            if tile.upper_only:
                i, j = self._order[i], self._order[j]
                yield np.minimum(i, j), np.maximum(i, j)
            else:
                yield i, self._order[j]


def _nearest_axes(
    columns: _Side, bounds: Sequence[int], rows: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Keys that put each class in order of nearest axis, then of angle; and the axes' positions.

    Axes are evenly spaced members of the class, so they lie thick where the data does.
    """
    keys, axes, tasks = np.empty(bounds[-1], np.int64), [], []
    first = 0
    for start, stop in pairwise(bounds):
        if start < stop:
            count = axis_count(stop - start, rows)
            axes.append(np.linspace(start, stop - 1, count, dtype=np.int32))
            own = *columns.gathered(axes[-1], STRIP), first
            lefts = range(start, stop, COLUMNS_PER_TASK)
            tasks += [(*own, left, min(left + COLUMNS_PER_TASK, stop)) for left in lefts]
            first += count
    for_each(lambda task: _assign(*task, columns.panels, keys), tasks, threads)
    keys.sort()
    return keys, np.concatenate(axes)


POSITION_BITS, PRODUCT_BITS = 31, 15
"""A key is an axis, then a product with it turned upside down, then the column's position."""


@Code.inline
def _best_axes(
    code: Code,
    axes: Value,
    starts: Value,
    strips: Value,
    panel: Value,
    depth: Value,
    out: Value,
) -> None:
    """Store for each column of a panel the largest size of a product, with the axis below it."""
    builder, best = code.builder, [code.vector(0)] * ISA.registers
    with code.loop(strips, best) as strip:
        first = builder.mul(strip, I64(STRIP))
        totals = code.starts(code.at(starts, first))
        code.products(totals, code.at(axes, first, depth), panel, depth)
        for row, own in enumerate(totals):
            axis = builder.add(code.spread(first), code.vector(row))
            tagged = (
                builder.or_(builder.shl(code.size(total), code.vector(AXIS_BITS)), axis)
                for total in own
            )
            best[:] = (code.fold("smax", both) for both in zip(best, tagged, strict=True))
    code.store(code.joined(best), out)


@kernel()
def _assign(
    axes: np.ndarray,
    starts: np.ndarray,
    first_axis: int,
    start: int,
    stop: int,
    panels: np.ndarray,
    keys: np.ndarray,
) -> None:
    depth, best = panels.shape[1], np.empty(PANEL, np.int32)
    for left in range(start // PANEL * PANEL, stop, PANEL):
        _best_axes(
            address(axes, 0),
            address(starts, 0),
            len(axes),
            address(panels, left * depth),
            depth,
            address(best, 0),
        )
        for column in range(max(left, start), min(left + PANEL, stop)):
            product, axis = divmod(best[np.uint64(column - left)], 1 << AXIS_BITS)
            key = (first_axis + axis + 1 << PRODUCT_BITS) - 1 - product
            keys[np.uint64(column)] = key << POSITION_BITS | column


@kernel()
def _cut(keys: np.ndarray, axes: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Cut the columns of each axis into cones, from the inside out, and put those in order.

    Returns the columns in that order; the same with each cone filled up to a panel; and the cones'
    bounds, axes and least products.
    """
    most = len(keys) // PANEL + len(axes) + 1
    firsts, ranks, count = np.empty(most, np.int64), np.empty(most, np.int64), 0
    label = 0
    for k in range(len(keys)):
        axis = keys[k] >> POSITION_BITS + PRODUCT_BITS
        if (
            not k
            or k - firsts[count - 1] == PANEL
            or axis != keys[k - 1] >> POSITION_BITS + PRODUCT_BITS
        ):
            firsts[count], count = k, count + 1
            while k >= bounds[label + 1]:
                label += 1
        ranks[count - 1] = (
            label << PRODUCT_BITS | ~keys[k] >> POSITION_BITS & (1 << PRODUCT_BITS) - 1
        )
    firsts[count] = len(keys)
    order = np.zeros((len(keys) + PANEL - 1) // PANEL * PANEL, np.int32)
    members = np.zeros(count * PANEL, np.int32)
    cone_bounds, cone_axes = (
        np.zeros(count + 1, np.int64),
        np.zeros(-(-count // STRIP) * STRIP, np.int32),
    )
    products = np.zeros(len(cone_axes), np.int64)
    for cone, own in enumerate(np.argsort(ranks[:count])):
        start, size = cone_bounds[cone], firsts[own + 1] - firsts[own]
        for k in range(PANEL):
            column = keys[firsts[own] + min(k, size - 1)] & (1 << POSITION_BITS) - 1
            members[cone * PANEL + k] = order[start + min(k, size - 1)] = column
        cone_bounds[cone + 1] = start + size
        cone_axes[cone] = axes[keys[firsts[own]] >> POSITION_BITS + PRODUCT_BITS]
        products[cone] = ranks[own] & (1 << PRODUCT_BITS) - 1
    return order, members, cone_bounds, cone_axes, products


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
    """List where the words are of those rows in `count` panels that are near each of some axes.

    `ends` says where in `near` each list has got to.
    """
    builder, strides = code.builder, code.spread(stride)
    reached = [code.at(near, builder.load(end)) for end in code.strip_at(ends)]
    places = [builder.mul(code.vector([*range(code.lanes)]), strides)]
    with code.loop(count, reached, places) as panel:
        own = code.at(panels, panel, builder.mul(depth, I64(PANEL)))
        for totals in zip(*code.products(code.starts(starts), axes, own, depth), strict=True):
            for axis, total in enumerate(totals):
                over = builder.icmp_unsigned(">", total, code.spread(code.at(limits, axis)))
                listed = code.list_lanes(code.bits(over), places[0], reached[axis])
                reached[axis] = code.at(reached[axis], listed)
            places[0] = builder.add(places[0], builder.mul(strides, code.vector(code.lanes)))
    for end, pointer in zip(code.strip_at(ends), reached, strict=True):
        size = builder.sub(*(builder.ptrtoint(own, I64) for own in (pointer, near)))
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
    rows = [code.at(words, builder.zext(builder.load(own), I64)) for own in code.strip_at(places)]
    own = [builder.add(each, code.spread(start)) for each in code.load_panel(starts)]
    return code.mark_over(code.products([own.copy() for _ in rows], rows, panel, depth), *test)


@kernel(error_model="numpy")
def _filter(
    rows: Rows,
    cones: Cones,
    threshold: float,
    row_error: float,
    limit: int,
    span: Span,
    cursor: int,
    i: np.ndarray,
    j: np.ndarray,
) -> tuple[int, int]:
    (words, row_panels), (bounds, panels, member_starts, axes, axis_starts, lengths, cosines) = (
        rows,
        cones,
    )
    depth, stride, room = panels.shape[1], words.shape[1], ROWS_AT_ONCE + PANEL + SPARE
    first = np.searchsorted(bounds, span.left, "right") - 1
    last = np.searchsorted(bounds, span.right)
    near, ends = np.empty(STRIP * room, np.int32), np.empty(STRIP, np.int64)
    starts, limits = np.empty((2, STRIP), np.int32)
    marks = np.zeros((STRIP, 1), np.uint64)
    mark_bytes, count, sine = marks.view(np.uint8), 0, math.sqrt(1 - threshold**2)
    band_rows, first_row = ROWS_AT_ONCE // PANEL * PANEL, span.top // PANEL * PANEL
    for band in range(cursor // last, (span.bottom - 1 - first_row) // band_rows + 1):
        top, resumed = first_row + band * band_rows, max(cursor - band * last, first)
        for strip in range(resumed // STRIP * STRIP, last, STRIP):
            stop, bottom = min(strip + STRIP, last), min(top + band_rows, span.bottom)
            if span.upper_only:
                bottom = min(bottom, bounds[stop])
            if bottom <= top:
                continue
            for k in range(STRIP):
                cosine = min(max(cosines[strip + k] - base.SLACK, 0.0), 1.0)
                widest = cosine * threshold - math.sqrt(1 - cosine**2) * sine
                own = math.floor((widest - row_error) * LEVELS * lengths[strip + k]) - 1
                starts[k], limits[k] = axis_starts[strip + k] + start_at(own), 2 * max(own, 0)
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
                left, end = bounds[cone], ends[cone - strip]
                repeat(0, address(near, end))
                for at in range((cone - strip) * room, end, STRIP):
                    if _mark_rows(
                        address(near, at),
                        address(words, top * stride),
                        start_at(limit),
                        address(member_starts, cone * PANEL),
                        address(panels, cone * PANEL * depth),
                        depth,
                        2 * max(limit, 0),
                        address(mark_bytes, 0),
                        mark_bytes.shape[1],
                    ):
                        columns = max(span.left, left), min(span.right, bounds[cone + 1])
                        within = Span(span.top, span.bottom, *columns, span.upper_only)
                        for line in range(min(STRIP, end - at)):
                            row = top + near[at + line] // stride
                            count = list_marks(marks, line, row, left, within, i, j, count)
    return count, DONE
