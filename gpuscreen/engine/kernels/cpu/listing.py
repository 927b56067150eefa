"""Turn the bits that a kernel has set into lists of pairs, a bounded batch at a time."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.engine.kernels.cpu.instructions import OVERRUN, STRIP, Code
from gpuscreen.engine.tiles import Tile
from gpuscreen.runtime.compiled import inlined
from gpuscreen.runtime.simd import I32, I64, Value, address

BATCH = 1 << 16
DONE = -1


class Span(NamedTuple):
    """The pairs of a tile, as kernels take them."""

    top: int
    bottom: int
    left: int
    right: int
    upper_only: bool

    @classmethod
    def of(cls, tile: Tile) -> "Span":
        rows, columns = tile.rows, tile.columns
        return cls(rows.start, rows.stop, columns.start, columns.stop, tile.upper_only)


class Batches(threading.local):
    """Each thread's buffer for one batch of pairs, and its bits for a strip by so many columns."""

    def __init__(self, most_at_once: int, columns: int) -> None:
        self._i, self._j = np.empty((2, BATCH + most_at_once + OVERRUN), np.int32)
        self._marks = np.zeros((STRIP, math.ceil(columns / 64)), np.uint64)

    def of(
        self, fill: Callable[[int, np.ndarray, np.ndarray, np.ndarray], tuple[int, int]]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`fill(cursor, i, j, marks)` lists pairs until it has `BATCH`, and leaves `marks` clear.

        It returns how many it listed, and the cursor to go on from, or `DONE`.
        """
        cursor = 0
        while cursor != DONE:
            count, cursor = fill(cursor, self._i, self._j, self._marks)
            if count:
                yield self._i[:count], self._j[:count]


@Code.inline
def _list_word(code: Code, word: Value, first: Value, out: Value) -> Value:
    builder, count, first = code.builder, I64(0), code.splat(first)
    for shift in range(0, 64, code.lanes):
        bits = builder.trunc(builder.lshr(word, I64(shift)), ir.IntType(code.lanes))
        columns = builder.add(first, code.vector([*range(shift, shift + code.lanes)]))
        count = builder.add(count, code.list_lanes(bits, columns, code.at(out, count)))
    return count


@Code.inline
def repeat(code: Code, value: Value, out: Value) -> None:
    """Store `value` `OVERRUN` times. LLVM would turn a loop into a scatter, fifty times slower."""
    code.store(code.splat(value, ir.VectorType(I32, OVERRUN)), out)


@inlined
def _bits_below(position: int) -> np.uint64:
    if position >= 64:
        return ~np.uint64(0)
    return (np.uint64(1) << np.uint64(max(position, 0))) - np.uint64(1)


@inlined
def columns_of(row: int, span: Span) -> tuple[int, int]:
    """Where the columns that `row` is paired with start and stop."""
    start = max(span.left, row + 1) if span.upper_only else span.left
    return start, span.right if span.top <= row < span.bottom else 0


@inlined
def list_marks(
    marks: np.ndarray,
    line: int,
    row: int,
    origin: int,
    span: Span,
    i: np.ndarray,
    j: np.ndarray,
    count: int,
) -> int:
    """List and clear a line of `marks`, the bits of `row` with the columns from `origin` on.

    Returns the new count of pairs.
    """
    (start, stop), listed = columns_of(row, span), count
    for position in range(marks.shape[1]):
        word, first = marks[line, position], origin + 64 * position
        if not word:
            continue
        marks[line, position] = 0
        if first < start or first + 64 > stop:
            word &= _bits_below(stop - first) & ~_bits_below(start - first)
        count += _list_word(word, first, address(j, count))
    for k in range(listed, count, OVERRUN):
        repeat(row, address(i, k))
    return count
