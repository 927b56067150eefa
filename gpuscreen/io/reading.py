"""Read a matrix or a table, by handing the file to the reader for its format."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.declare import About, check_keywords, parameters
from gpuscreen.errors import InputError
from gpuscreen.io.archives import unpacked
from gpuscreen.io.formats.npy import read_scores
from gpuscreen.io.source import Reading, refuse_column_options, start_reading
from gpuscreen.matrix import Matrix, from_anndata, is_anndata
from gpuscreen.parsing.spelling import LOG_OF_ZERO
from gpuscreen.runtime import storage
from gpuscreen.runtime.files import PathName, digest
from gpuscreen.runtime.memory import limited

VariablesIn = Annotated[
    Literal["rows", "columns"] | None,
    About("Where the file has its variables. Default: rows in a table, columns in .npy and .h5ad."),
]

_OF_COLUMNS = {"layer", "names_from", "columns", "skip_columns", "decimal_mark"}
# For each kind of file: its reader in formats/, imported on first use, and the options it takes.
_READERS = {
    "text": ("text:read_text", {"header_line", *_OF_COLUMNS}),
    "xlsx": ("workbook:read_workbook", {"sheet", "header_line", *_OF_COLUMNS}),
    "parquet": ("columnar:read_columnar", _OF_COLUMNS),
    "arrow": ("columnar:read_columnar", _OF_COLUMNS),
    "r": ("r.reader:read_r", {"sheet", *_OF_COLUMNS}),
    "json": ("biom:read_biom_json", set()),
    "npy": ("npy:read_npy", set()),
    "hdf5": ("hdf5:read_hdf5", {"layer", "names_from"}),
    "zarr": ("zarr_store:read_zarr", {"layer", "names_from"}),
    "mtx": ("tenx:read_bare_matrix", set()),
    "folder": ("folders:read_folder", {"sheet", "header_line", *_OF_COLUMNS}),
}


def read(
    path: PathName | Any,
    *,
    sample_sheet: PathName | None = None,
    annotation: PathName | None = None,
    memory_limit: str | float | None = None,
    variables_in: VariablesIn = None,
    layer: Annotated[
        str | None,
        About(
            "Which values, where a file has several: a layer of .h5ad or 'raw', an assay in R, "
            "a feature type or genome of 10x, a platform of SOFT, a column of STAR or salmon."
        ),
    ] = None,
    sheet: Annotated[
        str | None,
        About(
            "The worksheet of a workbook, the object in an R file, or the file in a folder or an "
            "archive."
        ),
    ] = None,
    header_line: Annotated[
        int | None,
        About("The line that holds the headings, or 0 if none does.", at_least=0, at_most=99_000),
    ] = None,
    names_from: Annotated[
        str | None,
        About("The column that names the rows, by heading or number, or 'none'; for 10x, 'name'."),
    ] = None,
    columns: Annotated[
        str | Sequence[str] | None,
        About(
            "The only columns of values to read: a measure such as 'LFQ intensity', or headings or "
            "numbers; * stands for any text."
        ),
    ] = None,
    skip_columns: Annotated[
        str | Sequence[str] | None,
        About(
            "Columns to leave out, such as annotation or bad samples, by heading or number; "
            "* stands for any text."
        ),
    ] = None,
    decimal_mark: Annotated[
        Literal["point", "comma"] | None,
        About("The decimal mark. The other one is then taken to group thousands."),
    ] = None,
) -> Matrix:
    r"""Read a matrix from a file, a folder or an archive. The format is detected from the content.

    The formats are delimited text, GEO, GCT, xlsx, Parquet, Arrow, .npy, .h5ad, Zarr, 10x, .rds,
    .RData, BIOM, and a folder with one file of counts a sample.

    Parameters
    ----------
    path
        The file or folder, or an AnnData in memory.
    sample_sheet
        A table with one row a sample, matched by name, or a CLS file.
    annotation
        A table of ids and gene symbols, such as a .chip file, a GEO platform or a BioMart export.
        It gives the matrix its `symbols`.
    memory_limit
        Such as "8GB". Values of .npy, .h5ad, Zarr and Parquet that exceed it go to a scratch file.
    variables_in, layer, sheet, header_line, names_from, columns, skip_columns, decimal_mark
        Described in the signature. None is needed unless the file is ambiguous, and then the error
        names the one to set.

    Returns
    -------
    Matrix
        Samples x variables in float64, with NaN where a value is missing. Its `notes` say what was
        left out or assumed.

    Raises
    ------
    InputError
        The file cannot be read, or can be read in more than one way.

    Examples
    --------
    >>> import pathlib, gpuscreen as gs
    >>> _ = pathlib.Path("expr.csv").write_text("gene,s1,s2,s3\nTP53,1,2,3\nMDM2,2,NA,5\n")
    >>> gs.read("expr.csv")
    Matrix of 3 samples x 2 variables from expr.csv
    """
    given = {name: value for name, value in locals().items() if name in parameters(read)}
    options = {name: v for name, v in check_keywords(read, given).items() if v is not None}
    for name in ("columns", "skip_columns"):
        if isinstance(options.get(name), str):
            options[name] = [options[name]]
    if is_anndata(path):
        matrix = _read_in_memory(path, options)
    else:
        matrix = _read_file(path, options, memory_limit)
    if annotation is not None:
        from gpuscreen.io.annotation import with_annotation  # Loads Arrow.

        matrix = with_annotation(matrix, annotation)
    if sample_sheet is not None:
        from gpuscreen.io.sample_sheets import with_sample_sheet  # Loads Arrow.

        matrix = with_sample_sheet(matrix, sample_sheet)
    return matrix


def _read_in_memory(data: Any, options: dict[str, Any]) -> Matrix:
    refuse_column_options(options, "an AnnData")
    taken = {name: options.get(name) for name in ("layer", "names_from", "variables_in")}
    matrix = from_anndata(data, **taken)
    ignored = sorted(options.keys() - taken.keys())
    notes = [f"{name} does not apply to an AnnData, and was ignored." for name in ignored]
    return replace(matrix, notes=[*matrix.notes, *notes], source="the AnnData")


def _read_file(path: PathName, options: dict[str, Any], memory_limit: str | float | None) -> Matrix:
    outer = replace(start_reading(path), **options)
    with limited(memory_limit), _opened(outer) as (reading, kind, file_digest):
        reader, applicable = _READERS[kind]
        if "columns" not in applicable:
            refuse_column_options(vars(reading), reading.name)
        matrix = pkgutil.resolve_name(f"gpuscreen.io.formats.{reader}")(reading)
        if kind not in ("text", "xlsx"):  # Their parser has checked, and names the line.
            _check_finite(matrix, reading.name)
        matrix = replace(matrix, digest=file_digest() or matrix.digest)
    for name in sorted(options.keys() - applicable - {"variables_in"}):
        if getattr(reading, name) is not None:
            reading.notes.append(f"{name} does not apply to {outer.name}, and was ignored.")
    return replace(matrix, notes=reading.notes, source=outer.name)


def read_table(path: PathName, *, sheet: str | None = None) -> pd.DataFrame:
    r"""Read a table of named columns, such as the results of limma or DESeq2.

    A column of numbers becomes float64, with NaN where one is missing. Any other column is text
    exactly as written, and so is a column of ids that are whole numbers. A column without a heading
    is named "column 1", "column 2" and so on. `attrs` holds `source`, `digest` and `notes`.

    Parameters
    ----------
    path
        Delimited text, xlsx, Parquet, Arrow or an R data frame. The one column of a .npy, or of
        a vector in R, is named "values".
    sheet
        The worksheet of a workbook, the object in an R file, or the file in an archive.

    Examples
    --------
    >>> import pathlib, gpuscreen as gs
    >>> _ = pathlib.Path("scores.csv").write_text("gene,z\n007,1.5\nNA,NA\n")
    >>> gs.io.read_table("scores.csv").to_dict("list")
    {'gene': ['007', 'NA'], 'z': [1.5, nan]}
    """
    from gpuscreen.io.named_columns import read_frame  # Loads Arrow.

    outer = replace(start_reading(path), sheet=sheet)
    with _opened(outer) as (reading, kind, file_digest):
        frame = read_scores(reading) if kind == "npy" else read_frame(reading, kind)
        frame.attrs = {"source": outer.name, "digest": file_digest(), "notes": reading.notes}
    return frame


def _check_finite(matrix: Matrix, name: str) -> None:
    if found := storage.first_where(np.isinf, matrix.values):
        place = matrix.cell(*found)
        advice = LOG_OF_ZERO if matrix.values[found] < 0 else "Use NaN for a missing value."
        raise InputError(f"The value at {place} of {name} is infinite. {advice}")


@contextmanager
def _opened(outer: Reading) -> Iterator[tuple[Reading, str, Callable[[], str | None]]]:
    """The unpacked input, its kind, and a function that waits for its digest.

    The file is hashed on another thread. A folder is hashed by its reader, which knows its files.
    """
    with ThreadPoolExecutor(1) as pool, unpacked(outer) as (reading, kind):
        file = next(filter(Path.is_file, (outer.file, reading.file)), None)
        yield reading, kind, pool.submit(lambda: digest(file) if file else None).result
