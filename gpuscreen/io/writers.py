"""Write tables, matrices and results for other programs and for spreadsheets."""

import csv
import json
import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from gpuscreen.arrays import dense, to_host
from gpuscreen.errors import InputError, quoted
from gpuscreen.files import PathName, Writer, publish
from gpuscreen.io.networks import cytoscape_tables, network_of, write_graphml_file
from gpuscreen.matrix import as_matrix, check_fits
from gpuscreen.results import Result

if TYPE_CHECKING:
    import pyarrow as pa

TableFormat = Literal["tsv", "csv", "parquet", "xlsx"]
NetworkFormat = Literal["graphml", "cytoscape"]

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# What a spreadsheet would evaluate. A lone sign and a plain negative number are harmless.
_FORMULA = r"^(\s*(?:[=@]|[-+].*[^0-9.]))"


def write(
    result: Result,
    folder: PathName,
    *,
    format: TableFormat | NetworkFormat = "tsv",
    allow_truncated: bool = False,
    inputs: Iterable[PathName] = (),
) -> list[Path]:
    """Write each table of `result` to a file of its name, and the other fields to result.json.

    Args:
        result: Any result.
        folder: Created if need be. Earlier output in it is replaced, or moved to earlier/ if
            this call writes no file of that name.
        format: That of the tables; see `write_table`. With a screen, "graphml" adds
            network.graphml to tables in tsv, and "cytoscape" adds node and edge tables.
        allow_truncated: Write a network even if `max_edges` kept only its strongest edges.
        inputs: Files that must not be replaced, besides those that the result was made from.

    Returns:
        The paths written. If one cannot be written, none is.
    """
    chosen = _known(format, [*_TABLE_WRITERS, *get_args(NetworkFormat)])
    suffix = chosen if chosen in _TABLE_WRITERS else "tsv"
    tables = result.tables
    fields = result.to_dict(dict.fromkeys(tables, 0))
    fields |= {name: {"file": f"{name}.{suffix}", "rows": len(t)} for name, t in tables.items()}
    if allow_truncated and getattr(result, "edges_truncated", False):
        result = replace(result, edges_truncated=False)  # type: ignore[type-var]
    if chosen == "cytoscape":
        tables |= cytoscape_tables(network_of(result))
    writers: dict[Path, Writer] = {
        Path(folder, f"{name}.{suffix}"): partial(_TABLE_WRITERS[suffix], frame)
        for name, frame in tables.items()
    }
    if chosen == "graphml":
        writers[Path(folder, "network.graphml")] = partial(write_graphml_file, network_of(result))
    fields["files"] = [path.name for path in writers]
    index = Path(folder, "result.json")
    writers[index] = partial(write_json, fields)
    outdated = [path for path in _files_listed(index) if Path(folder, path.name) not in writers]
    return publish(writers, inputs, input_digests(result), outdated)


def _files_listed(index: Path) -> list[Path]:
    """The files beside an earlier result.json that were written with it."""
    index = index.expanduser()
    try:
        listed = set(json.loads(index.read_bytes())["files"]) if index.is_file() else set()
        return [path for path in index.parent.iterdir() if path.name in listed and path.is_file()]
    except (OSError, ValueError, LookupError, TypeError):  # none, or not one of ours
        return []


def write_graphml(result: Result, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Write the network of a screen, with the columns of its tables as attributes."""
    writer = partial(write_graphml_file, network_of(result))
    return publish({Path(path): writer}, inputs, input_digests(result))[0]


def write_table(frame: pd.DataFrame, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Write the columns of `frame`, without its index, in the format that the suffix names.

    In .tsv and .parquet, which are for programs, text is unchanged. In .xlsx it is unchanged and
    marked as text. In .csv, text that a spreadsheet would take for a formula follows an apostrophe.
    """
    write_as = _TABLE_WRITERS[_known(Path(path).suffix, _TABLE_WRITERS)]
    return publish({Path(path): partial(write_as, frame)}, inputs)[0]


def write_matrix(data: Any, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Write a matrix so that `read` gives it back.

    A .npy file holds samples x variables without names. The formats of `write_table` hold one
    variable a row, under its name or its position.
    """
    matrix = as_matrix(data)
    check_fits(matrix.n, matrix.p, "The matrix")
    values = to_host(dense(matrix.values))
    format = _known(Path(path).suffix, [*_TABLE_WRITERS, "npy"])
    if format == "npy":
        return publish({Path(path): partial(write_npy, values)}, inputs, [matrix.digest])[0]
    samples = [f"s{k + 1}" for k in range(matrix.n)] if matrix.samples is None else matrix.samples
    variables = range(matrix.p) if matrix.variables is None else matrix.variables
    frame = pd.DataFrame(values.T, columns=[str(sample) for sample in samples], copy=False)
    frame.insert(0, "variable", [str(variable) for variable in variables], allow_duplicates=True)
    return publish({Path(path): partial(_TABLE_WRITERS[format], frame)}, inputs, [matrix.digest])[0]


def input_digests(result: Result) -> list[str]:
    return getattr(getattr(result, "run", None), "digests", [])


def write_json(fields: dict[str, Any], file: Path) -> None:
    file.write_text(json.dumps(fields, indent=2, allow_nan=False) + "\n")


def _known(suffix: str, formats: Collection[str]) -> str:
    format = str(suffix).lower().removeprefix(".")
    if format not in formats:
        raise InputError(f"Cannot write the format {quoted(suffix)}. Use {', '.join(formats)}.")
    return format


def write_npy(values: np.ndarray, file: Path) -> None:
    with file.open("wb") as stream:
        np.save(stream, values, allow_pickle=False)


def _arrow_table(frame: pd.DataFrame) -> "pa.Table":
    """Columns of numbers, flags or text. Names of mixed or compound types become text."""
    import pyarrow as pa

    def converted(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        kind = pd.api.types.infer_dtype(column)
        if column.dtype.kind in "biuf" or kind in ("integer", "floating", "boolean"):
            return pa.array(column, from_pandas=True)
        if kind != "string":
            column = column.astype(object).map(str, na_action="ignore")
        return pa.array(column, pa.large_string(), from_pandas=True)

    return pa.table([converted(column) for _, column in frame.items()], list(map(str, frame)))


def _write_text(frame: pd.DataFrame, file: Path, separator: str) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    table = _arrow_table(frame)
    header, columns = pa.array(table.column_names, pa.string()), table.columns
    texts = [k for k, column in enumerate(columns) if column.type == pa.large_string()]
    if separator == ",":
        as_text = partial(pc.replace_substring_regex, pattern="(?s)" + _FORMULA, replacement=r"'\1")
        header = as_text(header)
        for k in texts:
            columns[k] = as_text(columns[k])
    # Arrow quotes all text or none, and cut and awk are happier with none.
    plain = separator == "\t" and not any(
        pc.any(pc.match_substring_regex(columns[k], '[\t\r\n"]')).as_py() for k in texts
    )
    with file.open("w", encoding="utf-8", newline="") as stream:
        quoting = csv.QUOTE_MINIMAL if separator == "\t" else csv.QUOTE_ALL
        csv.writer(stream, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(  # type: ignore[arg-type]
            header.to_pylist()
        )
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="none" if plain else "needed"
    )
    with file.open("ab") as body:
        arrow_csv.write_csv(pa.table(columns, table.column_names), body, options)


def _write_parquet(frame: pd.DataFrame, file: Path) -> None:
    from pyarrow import parquet

    parquet.write_table(_arrow_table(frame), file)


def _write_workbook(frame: pd.DataFrame, file: Path) -> None:
    import xlsxwriter

    if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
        raise InputError(
            f"A table of {len(frame):,} rows and {frame.shape[1]:,} columns does not fit on a "
            f"worksheet of {_SHEET_ROWS:,} by {_SHEET_COLUMNS:,}. Write tsv or parquet."
        )
    table = _arrow_table(frame)
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
        sheet = book.add_worksheet()
        text_format = book.add_format({"num_format": "@"})  # still text after someone edits it
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, max(table.num_columns - 1, 0), 16)

        def write_row(row: int, cells: Iterable[Any]) -> None:
            for column, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, int | float) and math.isfinite(cell):
                    sheet.write_number(row, column, cell)
                elif cell is None:
                    continue
                elif len(text := str(cell)) > _CELL_CHARACTERS:
                    raise InputError(
                        f"{quoted(text)} is too long for a cell. Write tsv or parquet."
                    )
                elif text.startswith("<r>"):  # XlsxWriter would pass it on as XML
                    sheet.write_rich_string(row, column, *text[:2], text[2:], text_format)
                else:
                    sheet.write_string(row, column, text, text_format)

        write_row(0, table.column_names)
        batches = (batch.columns for batch in table.to_batches(1 << 14))
        rows = (
            row for batch in batches for row in zip(*(c.to_pylist() for c in batch), strict=True)
        )
        for number, row in enumerate(rows, 1):
            write_row(number, row)


_TABLE_WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    "tsv": partial(_write_text, separator="\t"),
    "csv": partial(_write_text, separator=","),
    "parquet": _write_parquet,
    "xlsx": _write_workbook,
}
