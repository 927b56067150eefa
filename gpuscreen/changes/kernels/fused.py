"""The fused CPU filter: an 8-bit product for each group, and the test of `blas` in registers."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.changes.kernels.blas import slack
from gpuscreen.changes.kernels.statistic import Sizes
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu.instructions import ISA, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.listing import BATCH, DONE, Batches, Span, list_marks
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors, round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I32, Value, address, byte_address

GROUP = 192
"""Columns that stay in the first cache while the rows pass by: whole panels, and whole marks."""
LEVELS, OFFSET, WORD = ISA.levels, ISA.offset, 4
# Added to both sides of the test. Positive floats are ordered as their bits are.
SHIFT = 4.0
_FLOATS = ir.VectorType(ir.FloatType(), ISA.lanes)


class _Packed(NamedTuple):
    strips: np.ndarray
    """Strips x words x rows. The second group starts on a word of its own."""
    panels: np.ndarray
    """Panels x words x columns, with the instruction's offset."""
    starts: np.ndarray
    """Groups x rows: what takes that offset out of a total."""
    steps: np.ndarray
    """For each group, the size of one level."""
    errors: np.ndarray
    """For each group, the farthest that rounding moved a vector."""


class FusedFilter(base.Filter):
    """A tile's threshold is on the absolute value of z."""

    side = 16 * GROUP

    def __init__(self, problem: base.Problem, sizes: Sizes) -> None:
        super().__init__(problem)
        self._sizes, self._batches = sizes, Batches(STRIP * GROUP, GROUP)
        self._rows, self._columns = problem.prepared(self._pack)
        self.slack = slack(*base.margin(self._rows.errors, self._columns.errors).tolist())

    def _pack(self, vectors: Vectors) -> _Packed:
        sizes, count = self._sizes, round_up(len(vectors), PANEL)
        depth = (round_up(sizes.first, WORD) + round_up(sizes.second, WORD)) // WORD
        packed = _Packed(
            memory.zeros((count // STRIP, depth, STRIP), np.int32),
            memory.zeros((count // PANEL, depth, PANEL), np.int32),
            np.zeros((2, count), np.int32),
            *np.zeros((2, 2)),
        )
        values, bits = vectors.padded, vectors.padded.view(np.int64)
        for group, (start, n) in enumerate([(0, sizes.first), (sizes.first, sizes.second)]):
            levels = np.zeros((2, round_up(n, WORD)), np.int8)
            _round(values, bits, start, n, group, levels, levels.view(np.int32), packed)
        return packed

    def candidates(self, tile: Tile) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        limit = math.tanh(tile.threshold * self._sizes.standard_error)
        first, second = self._rows.steps * self._columns.steps
        # In units of the second group's products, which then need no scaling.
        test = first / second, limit * second, SHIFT / second, (limit - self.slack + SHIFT) / second
        split = round_up(self._sizes.first, WORD) // WORD
        fixed = self._rows, self._columns, split, tuple(map(np.float32, test)), Span.of(tile)
        return self._batches.of(lambda *at: _filter(*fixed, *at))


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _round(
    values: np.ndarray,
    bits: np.ndarray,
    start: int,
    n: int,
    group: int,
    levels: np.ndarray,
    words: np.ndarray,
    packed: _Packed,
) -> None:
    """Pack one group's coordinates. Missing values become 0.

    `bits` is a view of `values`, and `words` of `levels`, which has room for one vector twice.
    """
    strips, panels, starts, steps, errors = packed
    first, top = np.uint64(start), (start + WORD - 1) // WORD
    largest: Any = np.float64(1e-9).view(np.int64)
    for v in range(len(values)):
        for k in range(np.uint64(n)):
            size = bits[v, first + k] & 0x7FFF_FFFF_FFFF_FFFF
            largest = max(largest, size if size < 0x7FF0_0000_0000_0000 else 0)
    steps[group] = np.int64(largest).view(np.float64) / LEVELS
    scale, worst = 1 / steps[group], 0.0
    for v in range(len(values)):
        total, moved = 0.0, 0.0
        for k in range(np.uint64(n)):
            x = values[v, first + k]
            x = x * scale if x == x else 0.0
            level = np.rint(x)
            total, moved = total + level, moved + (x - level) ** 2
            levels[0, k], levels[1, k] = np.int32(level), np.int32(level) + OFFSET
        starts[group, v], worst = -OFFSET * np.int64(total), max(worst, moved)
        for word in range(words.shape[1]):
            strips[v // STRIP, np.uint64(top + word), v % STRIP] = words[0, word]
            panels[v // PANEL, np.uint64(top + word), v % PANEL] = words[1, word]
    errors[group] = math.sqrt(worst) / scale


@Code.inline
def _mark(
    code: Code,
    strip: Value,
    first_starts: Value,
    second_starts: Value,
    panel: Value,
    split: Value,
    depth: Value,
    test: Value,
    marks: Value,
    row_bytes: Value,
) -> Value:
    builder = code.builder
    *factors, cut = code.unpacked(test)
    ratio, limit, shift = (code.splat(factor, _FLOATS) for factor in factors)

    def left_side(first: Value, second: Value) -> Value:
        a, b = builder.fmul(builder.sitofp(first, _FLOATS), ratio), builder.sitofp(second, _FLOATS)
        apart = code.call(f"fabs.v{code.lanes}f32", _FLOATS, builder.fsub(a, b))
        total = code.multiply_add(builder.fmul(a, b), limit, builder.fadd(apart, shift))
        return builder.bitcast(total, code.vector)

    firsts = code.products(code.starts(first_starts), strip, panel, split)
    later = code.at(strip, split, STRIP), code.at(panel, split, PANEL)
    seconds = code.products(code.starts(second_starts), *later, builder.sub(depth, split))
    sides = [list(map(left_side, *row)) for row in zip(firsts, seconds, strict=True)]
    return code.mark_over(sides, builder.bitcast(cut, I32), marks, row_bytes)


@kernel(error_model="numpy")
def _filter(
    rows: _Packed,
    columns: _Packed,
    split: int,
    test: tuple[float, float, float, float],
    span: Span,
    cursor: int,
    i: np.ndarray,
    j: np.ndarray,
    marks: np.ndarray,
) -> tuple[int, int]:
    words, starts, panels = rows.strips, rows.starts, columns.panels
    depth, first_strip, first_column = (
        panels.shape[1],
        span.top // STRIP,
        span.left // PANEL * PANEL,
    )
    strips = (span.bottom - 1) // STRIP + 1 - first_strip
    count = 0
    for h in range(cursor // strips, (span.right - 1 - first_column) // GROUP + 1):
        low = first_column + h * GROUP
        high = min(low + GROUP, span.right)
        for s in range(max(cursor - h * strips, 0), strips):
            top, fired = (first_strip + s) * STRIP, 0
            if span.upper_only and top >= high:
                break
            if count >= BATCH:
                return count, h * strips + s
            for left in range(
                max(low, top // PANEL * PANEL) if span.upper_only else low, high, PANEL
            ):
                fired |= _mark(
                    address(words, top * depth),
                    address(starts, top),
                    address(starts, starts.shape[1] + top),
                    address(panels, left * depth),
                    split,
                    depth,
                    test,
                    byte_address(marks, (left - low) // 8),
                    GROUP // 8,
                )
            for k in range(STRIP if fired else 0):
                count = list_marks(marks, k, top + k, low, span, i, j, count)
    return count, DONE
