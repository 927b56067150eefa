"""Read a table that is not a matrix, such as a sample sheet or the results of limma."""

from collections.abc import Set

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.source import Reading, text_blocks
from gpuscreen.io.table.assemble import SUMMARY_ROWS, repeated
from gpuscreen.io.table.columns import heads_names
from gpuscreen.io.table.text_columns import text_columns
from gpuscreen.parsing.numbers import check_decimal_marks, flags, spellings, to_numbers
from gpuscreen.parsing.spelling import INFINITY, evident_decimal_mark


def read_frame(reading: Reading, kind: str) -> pd.DataFrame:
    columns = named_columns(reading, kind, frozenset())
    first = next(iter(columns.values()))
    if len(first) > 1 and (last := first[-1].as_py()) in SUMMARY_ROWS:
        columns = {heading: cells[:-1] for heading, cells in columns.items()}
        reading.notes.append(f"The last row of {reading.name}, {last!r}, was left out.")
    typed = {key: _typed(cells, key, len(columns) > 1, reading) for key, cells in columns.items()}
    return pd.DataFrame(typed, copy=False)


def named_columns(reading: Reading, kind: str, row_names: Set[str]) -> dict[str, pa.Array]:
    """The columns that hold anything, as Arrow arrays of text, by heading."""
    if kind == "text":
        header, columns = text_columns(b"".join(text_blocks(reading)), reading, row_names)
    elif kind == "xlsx":
        from gpuscreen.io.formats.workbook import worksheet

        _, blocks = worksheet(reading, row_names)
        header, columns = text_columns(b"".join(blocks), reading, row_names, "\t")
    elif kind in ("parquet", "arrow"):
        from gpuscreen.io.formats.columnar import load_text_columns

        header, columns = load_text_columns(reading)
    elif kind == "r":
        from gpuscreen.io.formats.r.reader import load_r_columns

        header, columns = load_r_columns(reading, row_names)
    else:
        raise InputError(
            f"{reading.name} is not one table of named columns. Give text, xlsx, Parquet, Arrow "
            "or an R data frame."
        )
    if repeats := repeated(filter(None, header)):
        raise InputError(
            f"{reading.name} repeats the heading {some_of(repeats)}. Rename the columns."
        )
    named = {
        heading or f"column {k + 1}": cells
        for k, (heading, cells) in enumerate(zip(header, columns, strict=True))
        if heading or pc.any(pc.not_equal(cells, "")).as_py()
    }
    if not named:
        raise InputError(f"{reading.name} is empty. Check that it was saved or copied completely.")
    return named


def _typed(cells: pa.Array, heading: str, has_others: bool, reading: Reading) -> np.ndarray:
    """A column as float64 if it holds numbers that are not ids, and otherwise as text."""

    def text() -> np.ndarray:
        return cells.to_numpy(zero_copy_only=False)

    mark = evident_decimal_mark(cells[:200].to_pylist())
    for part in (cells[:: len(cells) // 200 + 1], cells):  # A sample rules out text sooner.
        values, written = to_numbers(part, mark)
        odd = np.flatnonzero(np.isinf(values))
        if pc.match_substring_regex(part.take(odd), f"^{INFINITY}$").false_count:
            return text()
    values = np.require(values, requirements="W")  # Arrow's arrays are read-only.
    if len(odd):
        negative = flags(pc.match_substring_regex(cells.take(odd), "^[-\u2212]"))
        values[odd] = np.where(negative, -np.inf, np.inf)
    if (np.isnan(values) | (values == np.floor(values))).all():
        zero_padded = pc.any(pc.match_substring_regex(cells, "^0[0-9]")).as_py()
        if zero_padded or heads_names(heading) or (has_others and heading == "column 1"):
            return text()
    try:
        if mark is None:
            found = {key: repr(cells[k].as_py()) for key, k in spellings(written, False).items()}
            check_decimal_marks(found, reading.name)
    except InputError:
        reading.notes.append(
            f"Column {quoted(heading)} of {reading.name} was left as text, as its commas could be "
            "decimal marks or group thousands. Save it without thousands marks."
        )
        return text()
    return values
