"""Find the cells in a block of lines, without copying them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gpuscreen.parsing.spelling import split_line

_NEWLINE, _QUOTE, _TAB = b'\n"\t'
_MARGIN = b"0" * 24  # lets `kernels.plain_numbers` load whole words around any cell


class Grid:
    """The cells of a block, numbered from its top left.

    Attributes:
        data: The block's bytes after a line feed, between margins.
        before, ends: The position before each cell's first byte, and that after its last.
        first_cells, widths: The first cell of each line, and how many it has.
    """

    def __init__(
        self, block: bytes, separator: str, positions: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """`positions` does what `numpy.flatnonzero` does."""
        self._positions = positions
        self._cut(block, separator)
        if b'"' in block and not self._unquote():
            # No file that gets this far holds a NUL, so it can stand in for the separator.
            lines = (
                "\0".join(split_line(line, separator))
                if '"' in line or separator == " "
                else line.replace(separator, "\0")
                for line in block.decode().split("\n")
            )
            self._cut("\n".join(lines).encode(), separator := "\0")
        if separator == " ":
            self._keep((self.ends - self.before > 1) | (self.data.take(self.ends) == _QUOTE))
        first_cells = np.searchsorted(self.before, self._newlines).astype(np.int32)
        self.first_cells, self.widths = first_cells[:-1], np.diff(first_cells)

    def _cut(self, block: bytes, separator: str) -> None:
        self.separator = separator
        self.data = data = np.frombuffer(b"".join([_MARGIN, b"\n", block, _MARGIN]), np.uint8)
        between = data == _NEWLINE
        self._newlines = self._positions(between)
        between |= data == ord(separator)
        if separator == " ":
            between |= data == _TAB
        bounds = self._positions(between)
        self.before, self.ends = bounds[:-1], bounds[1:]

    def _unquote(self) -> bool:
        """Join what each pair of quotes encloses, unless some quote is not at a cell's edge."""
        quotes = self._positions(self.data == _QUOTE)
        before, ends = quotes[::2], quotes[1::2]
        if len(before) == len(self.ends) and self._enclose_cells(before, ends, ..., ...):
            # Every cell is quoted, which spares the search.
            self.before, self.ends = before.copy(), ends.copy()
            return True
        # Each quote lies in some cell, and the first separator after it is that cell's end.
        cells = np.searchsorted(self.ends, quotes)
        opening, closing = cells[::2], cells[1::2]
        if len(quotes) % 2 or not self._enclose_cells(before, ends, opening, closing):
            return False
        split = np.flatnonzero(opening != closing)
        if not np.array_equal(*np.searchsorted(self._newlines, [before[split], ends[split]])):
            return False
        self.before = self.before.copy()
        self.before[opening], self.ends[opening] = before, ends
        if len(split):
            depth = np.zeros(len(self.ends) + 1, np.int8)
            depth[opening[split] + 1], depth[closing[split] + 1] = 1, -1
            self._keep(depth.cumsum(dtype=np.int8)[:-1] == 0)
        return True

    def _enclose_cells(self, before: np.ndarray, ends: np.ndarray, first: Any, last: Any) -> bool:
        """Whether the quotes at `before` start the cells `first`, and at `ends` end `last`."""
        starting = np.array_equal(self.before[first] + 1, before)
        return starting and np.array_equal(self.ends[last] - 1, ends)

    def _keep(self, kept: np.ndarray) -> None:
        if not kept.all():
            self.before, self.ends = self.before[kept], self.ends[kept]

    def cells(self, lines: np.ndarray, columns: np.ndarray | list[int]) -> np.ndarray:
        """Those in these columns, line after line. Both must be in order."""
        return (self.first_cells[lines, None] + np.asarray(columns, np.int32)).ravel()

    def texts(self, lines: np.ndarray, columns: np.ndarray | list[int]) -> pa.Array:
        return self.text_of(self.cells(lines, columns))

    def text_of(self, cells: np.ndarray) -> pa.Array:
        before, ends = self.before, self.ends
        if 2 * len(cells) < len(ends):  # Then the others are not worth describing to Arrow.
            before, ends, cells = before[cells], ends[cells], np.arange(len(cells))
        offsets = np.zeros(2 * len(ends) + 1, np.int32)  # a gap, a cell, a gap, ...
        offsets[1::2], offsets[2::2] = before + 1, ends
        return self._strings(offsets).take(2 * cells + 1)

    def first_bytes(self) -> np.ndarray:
        """The byte at which each line's first cell starts. A line with no cell gets any."""
        starts = self.before.take(self.first_cells, mode="clip") if len(self.before) else 0
        return self.data[starts + 1]

    def lines(self) -> pa.Array:
        """The text of each line, with its line feed."""
        return self._strings(self._newlines.astype(np.int32) + 1)

    def _strings(self, offsets: np.ndarray) -> pa.Array:
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
