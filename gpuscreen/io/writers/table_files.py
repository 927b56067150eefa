"""Write one DataFrame as TSV, CSV, Parquet or xlsx, by way of Arrow."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpuscreen.errors import InputError, quoted
from gpuscreen.parsing.numbers import may_hold
from gpuscreen.runtime.threads import in_order

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_CELLS_AT_ONCE = 1 << 18
# What a spreadsheet would evaluate. A lone sign and a plain negative number are harmless.
_FORMULA = r"(?s)^(\s*(?:[=@]|[-+].*[^0-9.]))"
_HARMLESS_START = np.array([bytes([byte]).isalnum() for byte in range(256)])


def arrow_table(frame: pd.DataFrame) -> pa.Table:
    """Columns of numbers, flags or text. Names of mixed or compound types become text."""

    def converted(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.codes.to_numpy()
            return converted(pd.Series(column.cat.categories)).take(pa.array(codes, mask=codes < 0))
        kind = pd.api.types.infer_dtype(column)
        if column.dtype.kind in "biuf" or kind in ("integer", "floating", "boolean"):
            return pa.array(column, from_pandas=True)
        if kind != "string":
            # With nothing but gaps, mapping gives floats.
            column = column.astype(object).map(str, na_action="ignore").astype(object)
        return pa.array(column, pa.large_string(), from_pandas=True)

    return pa.table([converted(column) for _, column in frame.items()], list(map(str, frame)))


def by_batches(text_of: Callable[[pa.RecordBatch], pa.Buffer], table: pa.Table) -> Iterator[bytes]:
    """The text of all the rows. Formatting numbers is slow, so threads share the work."""
    rows = max(_CELLS_AT_ONCE // max(table.num_columns, 1), 256)
    return in_order(text_of, table.to_batches(rows))


def is_text(column: pa.Array | pa.ChunkedArray | pa.Field) -> bool:
    return column.type == pa.large_string()


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """An apostrophe before any text that a spreadsheet would evaluate."""
    if not is_text(cells):
        return cells
    # Hardly any name starts with other than a letter or a digit, and the pattern is slow.
    _, offsets, data = cells.buffers()
    starts = np.frombuffer(offsets, np.int64, len(cells), 8 * cells.offset)
    if not data or _HARMLESS_START[np.frombuffer(data, np.uint8).take(starts, mode="clip")].all():
        return cells
    return pc.replace_substring_regex(cells, _FORMULA, r"'\1")


def _write_text(frame: pd.DataFrame, file: Path, separator: str) -> None:
    table, for_programs = arrow_table(frame), separator == "\t"
    texts = [chunk for column in filter(is_text, table.columns) for chunk in column.chunks]
    # Arrow quotes all text or none, and cut and awk are happier with none.
    plain = for_programs and not any(may_hold(chunk, '\t\r\n"') for chunk in texts)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none" if plain else "needed"
    )

    def text_of(batch: pa.RecordBatch) -> pa.Buffer:
        rows = pa.table([*map(_escape_formulas, batch.columns)], batch.schema.names)
        text = pa.BufferOutputStream()
        arrow_csv.write_csv(rows, text, options)
        return text.getvalue()

    quoting = csv.QUOTE_MINIMAL if for_programs else csv.QUOTE_ALL
    with file.open("w", encoding="utf-8", newline="") as stream:
        header = csv.writer(stream, delimiter=separator, lineterminator="\n", quoting=quoting)  # type: ignore[arg-type]
        headings = _escape_formulas(pa.array(table.column_names, pa.large_string()))
        header.writerow(headings.to_pylist())
    with file.open("ab") as body:
        body.writelines(by_batches(text_of, table))


def _write_parquet(frame: pd.DataFrame, file: Path) -> None:
    from pyarrow import parquet

    table = arrow_table(frame)
    # Fractions seldom repeat, and looking for those that do would take a third of the time.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    parquet.write_table(table, file, use_dictionary=repeating)


def _write_workbook(frame: pd.DataFrame, file: Path) -> None:
    from rustpy_xlsxwriter import Format, write_worksheet

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"A table of {len(frame):,} rows and {frame.shape[1]:,} columns does not fit on a "
            f"worksheet of {_SHEET_ROWS:,} by {_SHEET_COLUMNS:,}. Write tsv or parquet."
        )
    table = arrow_table(frame)
    for cells in [pa.array(table.column_names, pa.string()), *filter(is_text, table.columns)]:
        if len(long := cells.filter(pc.greater(pc.utf8_length(cells), _CELL_CHARACTERS))):
            raise InputError(
                f"{quoted(long[0].as_py())} is too long for a cell. Write tsv or parquet."
            )
    as_text = Format().set_num_format("@")  # still text after someone edits it
    with file.open("wb") as stream:
        write_worksheet(
            table,
            stream,
            freeze_row=1,
            column_width=16,
            header_format=as_text,
            column_formats={field.name: as_text for field in table.schema if is_text(field)},
            inf_value="inf",
        )


WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    "tsv": partial(_write_text, separator="\t"),
    "csv": partial(_write_text, separator=","),
    "parquet": _write_parquet,
    "xlsx": _write_workbook,
}
