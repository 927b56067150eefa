"""Write tables, matrices and results for other programs and for spreadsheets."""

import json
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.matrix import as_matrix, check_fits
from gpuscreen.results import Result
from gpuscreen.runtime.arrays import dense, to_host
from gpuscreen.runtime.files import PathName, Writer, publish

TableFormat = Literal["tsv", "csv", "parquet", "xlsx"]
NetworkFormat = Literal["graphml", "cytoscape"]

EDGES_VIEWED = 25_000
"""The most in a network for Cytoscape."""

_TABLE_FORMATS = get_args(TableFormat)
_USERS_NAMES = ("samples", "genes", "traits")  # Tables of results, and what people call their own.


def write(
    result: Result,
    folder: PathName,
    *,
    format: TableFormat | NetworkFormat = "tsv",
    allow_truncated: bool = False,
    inputs: Iterable[PathName] = (),
) -> list[Path]:
    """Write each table of `result` to a file of its name, and the other fields to result.json.

    Parameters
    ----------
    result
        Any result.
    folder
        Created if need be. Earlier output in it is replaced, or moved to earlier/ if this call
        writes no file of that name.
    format
        That of the tables; see `write_table`. "graphml" adds the whole network to tables in tsv.
        "cytoscape" adds the network of `write_cytoscape`, also as node and edge tables.
    allow_truncated
        Write "graphml" even if `max_edges` kept only its strongest edges.
    inputs
        Files that must not be replaced, besides those that the result was made from.

    Returns
    -------
    list of Path
        The files written. If one cannot be written, none is.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> paths = gs.io.write(gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5), "out", format="csv")
    >>> sorted(path.name for path in paths)
    ['discoveries.csv', 'dropped.csv', 'edges.csv', 'result.json', 'thresholds.csv']
    """
    chosen = _format_named(format, [*_TABLE_FORMATS, *get_args(NetworkFormat)])
    suffix = chosen if chosen in _TABLE_FORMATS else "tsv"
    tables = result.tables
    fields = result.to_dict(dict.fromkeys(tables, 0))
    fields |= {name: {"file": f"{name}.{suffix}", "rows": len(t)} for name, t in tables.items()}
    networks: dict[Path, Writer] = {}
    if chosen == "graphml":
        network = _networks().whole(result, allow_truncated)
        networks[Path(folder, "network.graphml")] = network.write_graphml
    elif chosen == "cytoscape":
        network = _networks().for_viewing(result, EDGES_VIEWED)
        networks[Path(folder, "cytoscape.graphml")] = network.write_graphml
        tables["cytoscape_nodes"], tables["cytoscape_edges"] = network.cytoscape_tables()
    writers = {
        Path(folder, f"{name}.{suffix}"): _table_writer(frame, suffix)
        for name, frame in tables.items()
    } | networks
    fields["files"] = [path.name for path in writers]
    index = Path(folder, "result.json")
    writers[index] = partial(write_json, fields)
    listed = _files_listed(index)
    for path in writers:
        if (
            path.stem in _USERS_NAMES
            and path.expanduser().exists()
            and path.expanduser() not in listed
        ):
            raise InputError(
                f"{path} is no earlier output, and would be replaced. Write to another folder."
            )
    outdated = [path for path in listed if Path(folder, path.name) not in writers]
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
    """Write the whole network of a result, with the columns of its tables as attributes.

    Returns the path. The files in `inputs` are never replaced.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> path = gs.io.write_graphml(gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5), "network.graphml")
    """
    writer = _networks().whole(result).write_graphml
    return publish({Path(path): writer}, inputs, input_digests(result))[0]


def write_cytoscape(result: Result, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Like `write_graphml`, but never more than Cytoscape draws with ease.

    Of over 25,000 edges it keeps each variable's strongest, then each one's second strongest, and
    so on up to that number. In Cytoscape, choose File > Import > Network from File.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> path = gs.io.write_cytoscape(gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5), "network.graphml")
    """
    writer = _networks().for_viewing(result, EDGES_VIEWED).write_graphml
    return publish({Path(path): writer}, inputs, input_digests(result))[0]


def write_table(frame: pd.DataFrame, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    r"""Write the columns of `frame`, without its index, in the format that the suffix names.

    In .parquet text is unchanged. In .xlsx it is unchanged and marked as text. In .tsv and .csv,
    text that a spreadsheet would take for a formula follows an apostrophe.
    Returns the path. The files in `inputs` are never replaced.

    Examples
    --------
    >>> import pandas as pd, gpuscreen as gs
    >>> gs.io.write_table(pd.DataFrame({"gene": ["TP53"], "z": [4.2]}), "hits.tsv").read_text()
    'gene\tz\nTP53\t4.2\n'
    """
    format = _format_named(Path(path).suffix, _TABLE_FORMATS)
    return publish({Path(path): _table_writer(frame, format)}, inputs)[0]


def write_matrix(data: Any, path: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Write a matrix so that `read` gives it back.

    A .npy file holds samples x variables without names. The formats of `write_table` hold one
    variable a row, under its name or its position; in .tsv and .csv a name like a formula gains an
    apostrophe. Returns the path. The files in `inputs` are never replaced.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> gs.read(gs.io.write_matrix([[1, 2], [2, 1], [3, 5]], "values.npy"))
    Matrix of 3 samples x 2 variables from values.npy
    """
    matrix = as_matrix(data)
    check_fits(matrix.n, matrix.p, "The matrix")
    values = to_host(dense(matrix.values))
    format = _format_named(Path(path).suffix, [*_TABLE_FORMATS, "npy"])
    if format == "npy":
        return publish({Path(path): partial(_write_npy, values)}, inputs, [matrix.digest])[0]
    samples = [f"s{k + 1}" for k in range(matrix.n)] if matrix.samples is None else matrix.samples
    variables = range(matrix.p) if matrix.variables is None else matrix.variables
    frame = pd.DataFrame(values.T, columns=[str(sample) for sample in samples], copy=False)
    frame.insert(0, "variable", [str(variable) for variable in variables], allow_duplicates=True)
    return publish({Path(path): _table_writer(frame, format)}, inputs, [matrix.digest])[0]


def input_digests(result: Result) -> list[str]:
    return getattr(getattr(result, "run", None), "digests", [])


def write_json(fields: dict[str, Any], file: Path) -> None:
    file.write_text(json.dumps(fields, indent=2, allow_nan=False) + "\n")


def _format_named(suffix: str, formats: Collection[str]) -> str:
    format = str(suffix).lower().removeprefix(".")
    if format not in formats:
        raise InputError(f"Cannot write the format {quoted(suffix)}. Use {', '.join(formats)}.")
    return format


def _write_npy(values: np.ndarray, file: Path) -> None:
    with file.open("wb") as stream:
        np.save(stream, values, allow_pickle=False)


def _networks() -> Any:
    from gpuscreen.io.writers import networks  # Loads Arrow.

    return networks


def _table_writer(frame: pd.DataFrame, format: str) -> Writer:
    from gpuscreen.io.writers.table_files import WRITERS  # Loads Arrow.

    return partial(WRITERS[format], frame)
