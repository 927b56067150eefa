"""Read Parquet and Arrow files, whose columns have the same roles as those of a text table."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.formats.arrow_sizes import unpacked_size
from gpuscreen.io.limits import check_shape
from gpuscreen.io.source import Reading, refusing_damage
from gpuscreen.io.table.assemble import Table, assemble
from gpuscreen.io.table.columns import find_columns, other_doubtful_columns
from gpuscreen.io.table.layout import ROWS_OF_SAMPLES_EXAMINED, no_rows
from gpuscreen.io.table.orientation import oriented
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.numbers import check_decimal_marks, finite_numbers, spellings, to_numbers
from gpuscreen.runtime import memory

# A Parquet file with more values than this is read a few columns at a time.
VALUES_AT_ONCE = 1 << 22


class ColumnarFile(NamedTuple):
    format: str
    header: list[str]
    types: list[pa.DataType]
    column: Callable[[int], pa.ChunkedArray]
    rows: int
    index_levels: int
    """How many of the first columns are a pandas index."""


def read_columnar(reading: Reading) -> Matrix:
    file = _open(reading)
    header, column = file.header, file.column
    if not file.rows or not header:
        raise no_rows(reading.name)
    with refusing_damage(reading.file):
        body = _first_rows(file, 40, reading)
        reading = oriented(reading, header, body)
        if file.index_levels and header[0] and reading.names_from is None:  # numbers or not
            further = [*reading.skip_columns, *map(str, range(2, file.index_levels + 1))]
            reading = replace(reading, names_from=header[0], skip_columns=further)
        if reading.variables_in == "columns" and len(header) < 1_000:
            body = _first_rows(file, ROWS_OF_SAMPLES_EXAMINED, reading)
        columns = find_columns(header, body, reading)
        values = memory.zeros((len(columns.values), file.rows))
        examples: dict[str, str] = {}
        for row, k in zip(values, columns.values, strict=True):
            try:
                row[:] = _numbers(column(k), header[k], reading, examples)
            except InputError as error:
                with_text = [j for j in columns.values if _holds_text(file, j, reading)]
                raise InputError(f"{error}{other_doubtful_columns(columns, with_text)}") from None
            memory.trim()
        check_decimal_marks(examples, reading.name)
        texts = {k: _as_text(column(k), reading).to_pylist() for k in columns.texts}
    return assemble(Table(columns, values.T, texts), reading, file.format)


def _first_rows(file: ColumnarFile, most: int, reading: Reading) -> list[list[str]]:
    """As text. A column of floats is known to hold values, so it is not read yet."""
    count = min(file.rows, most)
    cells = [
        ["0.5"] * count
        if pa.types.is_floating(kind)
        else _as_text(file.column(k)[:count], reading).to_pylist()
        for k, kind in enumerate(file.types)
    ]
    return [list(row) for row in zip(*cells, strict=True)]


def _holds_text(file: ColumnarFile, position: int, reading: Reading) -> bool:
    if pa.types.is_floating(file.types[position]) or pa.types.is_integer(file.types[position]):
        return False
    text = _as_text(file.column(position), reading)
    return bool(np.isinf(to_numbers(text, reading.decimal_mark)[0]).any())


def _open(reading: Reading) -> ColumnarFile:
    with refusing_damage(reading.file), pa.OSFile(bytes(reading.file)) as file:
        start = file.read(4)
        file.seek(0)
        if start == b"PAR1":
            schema, rows, stored_column = _open_parquet(reading)
        else:
            table = _load_arrow(file, start, reading)
            schema, rows, stored_column = table.schema, table.num_rows, table.column
        stored = (schema.pandas_metadata or {}).get("index_columns", [])
        names, types, numbered = schema.names, schema.types, []
        index = {name for name in stored if isinstance(name, str)}.intersection(names)
        # pandas stores a RangeIndex in the metadata, and not as a column.
        for span in (item for item in stored[:1] if isinstance(item, dict) and item["name"]):
            numbers = range(span["start"], span["stop"], span["step"])
            if len(numbers) == rows:
                index, numbered = {str(span["name"])}, [pa.chunked_array([numbers])]
                names, types = [*index, *names], [pa.int64(), *types]
    order = sorted(range(len(names)), key=lambda k: names[k] not in index)

    def column(k: int) -> pa.ChunkedArray:
        place = order[k] - len(numbered)
        return numbered[0] if place < 0 else stored_column(place)

    header = ["" if names[k].startswith("__index_level_") else names[k] for k in order]
    format = "Parquet" if start == b"PAR1" else "Arrow"
    return ColumnarFile(format, header, [types[k] for k in order], column, rows, len(index))


def checked_metadata(file: Path, reading: Reading, streamed: bool = False) -> parquet.FileMetaData:
    """The metadata, once the sizes that it declares are within limits."""
    metadata = parquet.read_metadata(pa.OSFile(bytes(file)))
    groups = [metadata.row_group(k) for k in range(metadata.num_row_groups)]
    rows = max(metadata.num_rows, sum(group.num_rows for group in groups))
    check_shape(rows, metadata.num_columns, reading.name, streamed)
    reading.allowance.spend(rows * metadata.num_columns)
    reading.allowance.spend(sum(group.total_byte_size for group in groups))
    return metadata


def _open_parquet(reading: Reading) -> tuple[pa.Schema, int, Callable[[int], pa.ChunkedArray]]:
    """The schema, the number of rows, and each column by its position."""
    metadata = checked_metadata(reading.file, reading, streamed=True)
    fields = list(map(metadata.schema.column, range(metadata.num_columns)))
    if nested := [f.path for f in fields if f.max_repetition_level or f.path != f.name]:
        raise _nested(nested[0], reading)
    # Text stays as a dictionary until its full size is known.
    texts = [field.path for field in fields if field.physical_type == "BYTE_ARRAY"]
    file = parquet.ParquetFile(
        pa.OSFile(bytes(reading.file)), metadata=metadata, read_dictionary=texts
    )
    width = max(VALUES_AT_ONCE // max(metadata.num_rows, 1), 1)

    @functools.lru_cache(maxsize=1)
    def batch(start: int) -> pa.Table:
        return file.reader.read_all(column_indices=range(start, min(start + width, len(fields))))

    return file.schema_arrow, metadata.num_rows, lambda k: batch(k - k % width).column(k % width)


def _load_arrow(file: pa.NativeFile, start: bytes, reading: Reading) -> pa.Table:
    content = file.read_buffer()
    reading.allowance.spend(unpacked_size(content))
    if start == b"ARRO":
        reader = pa.ipc.open_file(content)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        reader = batches = pa.ipc.open_stream(content)
    kept, rows = [], 0
    for batch in batches:
        rows += batch.num_rows
        check_shape(rows, batch.num_columns, reading.name)
        reading.allowance.spend(batch.num_rows * batch.num_columns)
        batch.validate(full=True)  # Arrow trusts the offsets in a file
        kept.append(batch)
    return pa.Table.from_batches(kept, reader.schema)


def _nested(heading: str, reading: Reading) -> InputError:
    return InputError(
        f"{reading.name} has lists or records in {quoted(heading)}. Save one plain column a sample."
    )


def _as_text(column: pa.ChunkedArray, reading: Reading) -> pa.Array:
    """One array of text, which is empty where a cell is missing."""
    if pa.types.is_nested(column.type):
        raise _nested(str(column.type), reading)
    if pa.types.is_dictionary(column.type):
        for chunk in column.chunks:
            lengths = pc.binary_length(chunk.dictionary.cast(pa.string())).take(chunk.indices)
            reading.allowance.spend(pc.sum(lengths).as_py() or 0)
    return pc.fill_null(column.cast(pa.string()), "").combine_chunks()


def _numbers(
    column: pa.ChunkedArray, heading: str, reading: Reading, examples: dict[str, str]
) -> np.ndarray:
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64()).to_numpy()
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy()
    text = _as_text(column, reading)
    values, written = finite_numbers(
        text, reading.decimal_mark, reading.name, lambda k: f"row {k + 1}, column {quoted(heading)}"
    )
    if reading.decimal_mark is None:
        examples |= {key: repr(text[k].as_py()) for key, k in spellings(written, False).items()}
    return values


def load_text_columns(reading: Reading) -> tuple[list[str], list[pa.Array]]:
    """The headings, and every column as text."""
    _, header, _, column, rows, _ = _open(reading)
    check_shape(rows, len(header), reading.name)
    with refusing_damage(reading.file):
        return header, [_as_text(column(k), reading) for k in range(len(header))]
