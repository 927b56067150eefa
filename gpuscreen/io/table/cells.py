"""Turn a block of lines into names and numbers.

Arrow's CSV reader pays for every column of every block, which is ruinous for wide tables. Here a
block is one long column of cells for Arrow to convert, at the same cost for any shape.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuscreen.errors import InputError, option_name, quoted
from gpuscreen.io.source import Reading
from gpuscreen.io.table.columns import other_doubtful_columns
from gpuscreen.io.table.grid import Grid
from gpuscreen.io.table.layout import Layout
from gpuscreen.parsing.numbers import finite_numbers, flags, spellings, to_numbers, trimmed
from gpuscreen.parsing.spelling import COMMENT_MARKS, DECIMAL_MARKS, PADDING, filled_width, is_label

_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])


@dataclass(frozen=True)
class Rows:
    """The rows of one block."""

    texts: dict[int, list[str]]
    values: np.ndarray
    spellings: dict[str, str]
    """An example, with its place, of each way of writing numbers: see `numbers.spellings`."""


class BlockParser:
    """Parses the blocks of one table. It holds no state, so threads can share it."""

    def __init__(self, layout: Layout, reading: Reading) -> None:
        self.columns = layout.columns
        self.layout = layout
        self.name = reading.name
        in_columns = layout.columns.variables_in == "columns"
        self.axes = ("sample", "variable") if in_columns else ("variable", "sample")
        self.value_columns = np.array(layout.columns.values, np.int32)

    def __call__(self, block: bytes, first_line: int, compiled: bool) -> Rows:
        if compiled:
            from gpuscreen.io.table import kernels

        grid = Grid(block, self.layout.separator, kernels.positions if compiled else np.flatnonzero)
        lines = self._rows_with_data(grid, first_line)
        texts = {k: _as_list(grid.texts(lines, [k])) for k in self.columns.texts}
        names = [] if self.columns.names is None else texts[self.columns.names]

        def place(position: int) -> str:
            row, value = divmod(int(position), len(self.value_columns))
            header, column = self.columns.header, self.columns.values[value]
            parts = [f"line {first_line + lines[row]}"]
            if names:
                parts.append(f"{self.axes[0]} {quoted(names[row])}")
            last = f"{self.axes[1]} {quoted(header[column])}" if header else f"column {column + 1}"
            return ", ".join([*parts, last])

        cells = grid.cells(lines, self.value_columns)
        try:
            if compiled:
                mark = self.layout.decimal_mark
                marks = DECIMAL_MARKS[mark] if mark else ".,"
                values, left = kernels.plain_numbers(grid, cells, marks)
                values[left], examples = self._numbers(
                    grid.text_of(cells[left]), lambda k: place(left[k])
                )
            else:
                values, examples = self._numbers(grid.text_of(cells), place)
        except InputError as error:
            others = other_doubtful_columns(self.columns, self._with_text(grid.text_of(cells)))
            raise InputError(f"{error}{others}") from None
        values = values.reshape(len(lines), len(self.value_columns))
        if "" in names:  # neither a name nor a value: a row of dashes under the header, say
            filled = (np.array(names, object) != "") | ~np.isnan(values).all(axis=1)
            texts = {k: list(itertools.compress(column, filled)) for k, column in texts.items()}
            values = values[filled]
        return Rows(texts, values, examples)

    def _numbers(
        self, text: pa.Array, place: Callable[[int], str]
    ) -> tuple[np.ndarray, dict[str, str]]:
        mark = self.layout.decimal_mark
        values, written = finite_numbers(text, mark, self.name, place)
        found = {} if mark else spellings(written, self.layout.points_may_group)
        return values, {key: f"{quoted(text[k].as_py())} ({place(k)})" for key, k in found.items()}

    def _with_text(self, cells: pa.Array) -> list[int]:
        """The columns of values whose first cell that is no number is text."""
        wrong = np.flatnonzero(np.isinf(to_numbers(cells, self.layout.decimal_mark)[0]))
        _, firsts = np.unique(wrong % len(self.value_columns), return_index=True)
        return [
            self.columns.values[k % len(self.value_columns)]
            for k in sorted(wrong[firsts].tolist())
            if is_label(cells[k].as_py())
        ]

    def _rows_with_data(self, grid: Grid, first_line: int) -> np.ndarray:
        """The positions of the lines that are neither empty nor comments. Refuses ragged ones."""
        columns = self.columns
        keep, unusual = np.ones(len(grid.widths), bool), grid.widths != columns.width
        doubted = np.flatnonzero(unusual | ~_ALPHANUMERIC[grid.first_bytes()])
        bare = pc.utf8_ltrim(grid.lines().take(doubted), PADDING + grid.separator + '"\n')
        keep[doubted] = flags(pc.not_equal(bare, ""))
        for mark in COMMENT_MARKS:
            unusual[doubted] |= flags(pc.starts_with(bare, mark))
        if columns.empty:
            full = np.flatnonzero(~unusual)
            unheaded = trimmed(grid.texts(full, columns.empty))
            filled = flags(pc.not_equal(unheaded, ""))
            unusual[full] = filled.reshape(len(full), len(columns.empty)).any(axis=1)
        for k in np.flatnonzero(keep & unusual).tolist():
            cells = _as_list(grid.texts(np.array([k]), np.arange(grid.widths[k])))
            keep[k] = self._is_data(cells, first_line + k)
        return np.flatnonzero(keep)

    def _is_data(self, cells: list[str], number: int) -> bool:
        columns = self.columns
        used = filled_width(cells)
        unheaded = [k for k in columns.empty if k < used and cells[k]]
        fits = used <= columns.width <= len(cells)
        # A name can start like a comment: a spreadsheet leaves #N/A where a lookup failed.
        if cells[0].startswith(COMMENT_MARKS) and (
            not fits or used == 1 or cells[0][1:2] in ("", " ")
        ):
            return False
        if not fits:
            raise InputError(
                f"{self.name}, line {number} ({quoted(cells[0])}) should have {columns.width:,} "
                f"fields, not {len(cells):,}. Give every row one value a column, with NA for "
                "a missing one, and start a comment with #."
            )
        if unheaded:
            raise InputError(
                f"{self.name}, line {number} has {quoted(cells[unheaded[0]])} in column "
                f"{unheaded[0] + 1}, which has no heading. Name the column, or list its number in "
                f"{option_name('skip_columns')}."
            )
        return True


def _as_list(text: pa.Array) -> list[str]:
    return trimmed(text).to_numpy(zero_copy_only=False).tolist()
