"""Read a matrix or a table, by handing the file to the reader for its format."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Literal

import pandas as pd

from gpuscreen.declare import About, check_keywords, parameters
from gpuscreen.io.archives import unpacked
from gpuscreen.io.formats.npy import read_scores
from gpuscreen.io.source import Reading, start_reading
from gpuscreen.matrix import Matrix
from gpuscreen.runtime.files import PathName, digest
from gpuscreen.runtime.memory import limited

VariablesIn = Annotated[
    Literal["rows", "columns"] | None,
    About("Where the file has its variables. Default: rows in a table, columns in .npy and .h5ad."),
]

_OF_COLUMNS = {"layer", "names_from", "skip_columns", "decimal_mark"}
# Each kind of file has a reader, imported when it is needed, and the options that apply to it.
_READERS = {
    "text": ("text:read_text", {"header_line", *_OF_COLUMNS}),
    "xlsx": ("workbook:read_workbook", {"sheet", "header_line", *_OF_COLUMNS}),
    "parquet": ("columnar:read_columnar", _OF_COLUMNS),
    "arrow": ("columnar:read_columnar", _OF_COLUMNS),
    "npy": ("npy:read_npy", set()),
    "hdf5": ("hdf5:read_hdf5", {"layer", "names_from"}),
    "zarr": ("zarr_store:read_zarr", {"layer", "names_from"}),
    "mtx": ("tenx:read_bare_matrix", set()),
    "folder": ("folders:read_folder", {"sheet", "header_line", *_OF_COLUMNS}),
}


def read(
    path: PathName,
    *,
    sample_sheet: PathName | None = None,
    memory_limit: str | float | None = None,
    variables_in: VariablesIn = None,
    layer: Annotated[
        str | None,
        About(
            "Which values, where a file has several: a layer of .h5ad or 'raw', a feature type "
            "or genome of 10x, a platform of SOFT, a column of STAR or salmon."
        ),
    ] = None,
    sheet: Annotated[
        str | None, About("The worksheet of a workbook, or the file in a folder or an archive.")
    ] = None,
    header_line: Annotated[
        int | None,
        About("The line that holds the headings, or 0 if none does.", at_least=0, at_most=99_000),
    ] = None,
    names_from: Annotated[
        str | None,
        About("The column that names the rows, by heading or number, or 'none'; for 10x, 'name'."),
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
    """Read a matrix from a file, a folder or an archive, whose format is told from its content.

    The formats are delimited text, GEO, GCT, xlsx, Parquet, Arrow, .npy, .h5ad, Zarr, 10x, and the
    count files of single samples. No option is needed unless a file can be read in more than one
    way.

    Args:
        path: The file or folder.
        sample_sheet: A table with one row a sample, matched by name, or a CLS file.
        memory_limit: As for a screen. The values of .npy, .h5ad, Zarr and Parquet that would not
            fit are kept in a scratch file.

    Returns:
        Samples x variables in float64, with NaN where a value is missing. `notes` says what was
        left out or assumed.

    Raises:
        InputError: The file cannot be read, or can be read in more than one way.
    """
    given = {name: value for name, value in locals().items() if name in parameters(read)}
    options = {name: v for name, v in check_keywords(read, given).items() if v is not None}
    if isinstance(skip_columns, str):
        options["skip_columns"] = [skip_columns]
    outer = replace(start_reading(path), **options)
    with limited(memory_limit), _opened(outer) as (reading, kind, file_digest):
        reader, applicable = _READERS[kind]
        matrix = pkgutil.resolve_name(f"gpuscreen.io.formats.{reader}")(reading)
        matrix = replace(matrix, digest=file_digest() or matrix.digest)
    for name in sorted(options.keys() - applicable - {"variables_in"}):
        if getattr(reading, name) is not None:
            reading.notes.append(f"{name} does not apply to {outer.name}, and was ignored.")
    matrix = replace(matrix, notes=reading.notes, source=outer.name)
    if sample_sheet is None:
        return matrix
    from gpuscreen.io.sample_sheets import with_sample_sheet  # Loads Arrow.

    return with_sample_sheet(matrix, sample_sheet)


def read_table(path: PathName, *, sheet: str | None = None) -> pd.DataFrame:
    """Read a table of named columns, such as the results of limma or DESeq2.

    A column of numbers becomes float64, with NaN where one is missing. Any other column is text
    exactly as written, and so is a column of ids that are whole numbers. A column without a heading
    is named "column 1", "column 2" and so on. `attrs` holds `source`, `digest` and `notes`.

    Args:
        path: Delimited text, xlsx, Parquet, Arrow, or a .npy of one column, named "values".
        sheet: The worksheet of a workbook, or the file in an archive.
    """
    from gpuscreen.io.named_columns import read_frame  # Loads Arrow.

    outer = replace(start_reading(path), sheet=sheet)
    with _opened(outer) as (reading, kind, file_digest):
        frame = read_scores(reading) if kind == "npy" else read_frame(reading, kind)
        frame.attrs = {"source": outer.name, "digest": file_digest(), "notes": reading.notes}
    return frame


@contextmanager
def _opened(outer: Reading) -> Iterator[tuple[Reading, str, Callable[[], str | None]]]:
    """What `unpacked` gives, and a wait for the digest, which is worked out meanwhile.

    A folder has none here, since only its reader knows which of its files count.
    """
    with ThreadPoolExecutor(1) as pool, unpacked(outer) as (reading, kind):
        file = next((own.file for own in (outer, reading) if own.file.is_file()), None)
        yield reading, kind, pool.submit(lambda: digest(file) if file else None).result
