"""The JSON that the service answers with and `--json` prints, made a piece at a time."""

import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.matrix import Matrix
from gpuscreen.results import Notes, Result, plain

EDGES_ANSWERED = 10_000
_CELLS_AT_A_TIME = 50_000


@dataclass(frozen=True)
class UScores:
    """Unit vectors whose dot products are the correlations of the variables."""

    n: Annotated[int, About("Samples.")]
    p: Annotated[int, About("Variables.")]
    variables: Annotated[list[str | int] | None, About("Their names, if they have any.")]
    symbols: Annotated[list[str] | None, About("Their gene symbols, if they have any.")]
    notes: Notes
    values: Annotated[
        list[list[float | None]], About("(n - 1) x p, with null for a constant variable.")
    ]


def uscores_json(matrix: Matrix, scores: np.ndarray) -> Iterator[bytes]:
    fields = {name: getattr(matrix, name) for name in ("n", "p", "variables", "symbols", "notes")}
    return object_json(plain(fields), {"values": scores})


def result_json(result: Result, most_rows: Mapping[str, int], **further: Any) -> Iterator[bytes]:
    """As `result.to_dict(most_rows)`, with `further` members."""
    whole = result.tables
    tables = {name: table.iloc[: most_rows.get(name)] for name, table in whole.items()}
    fields = result.to_dict(dict.fromkeys(tables, 0))
    if "edges_truncated" in fields:
        fields["edges_truncated"] |= len(tables["edges"]) < len(whole["edges"])
    return object_json(fields | further, tables)


def object_json(
    fields: Mapping[str, Any], tables: Mapping[str, pd.DataFrame | np.ndarray]
) -> Iterator[bytes]:
    """One object: the plain `fields`, then each table as a list of rows."""
    yield _encoded({name: value for name, value in fields.items() if name not in tables})[:-1]
    for name, table in tables.items():
        yield b",%b:[" % _encoded(name)
        rows = table.iloc if isinstance(table, pd.DataFrame) else table
        step = _CELLS_AT_A_TIME // max(table.shape[1], 1) + 1
        for start in range(0, len(table), step):
            yield (b"," if start else b"") + _encoded(rows[start : start + step])[1:-1]
        yield b"]"
    yield b"}"


def _encoded(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_rows)
    except ValueError:  # A heading that no struct can have, or a file's name that is not UTF-8.
        return json.dumps(plain(value)).encode()


def _rows(table: pd.DataFrame | np.ndarray) -> list[Any]:
    """Structs are several times quicker to make than dicts. NaN is encoded as null."""
    if isinstance(table, np.ndarray):
        return table.tolist()
    row = _row_type(tuple(map(str, table.columns)))
    return list(map(row, *(_cells(column.to_numpy()) for _, column in table.items())))


def _cells(column: np.ndarray) -> list[Any]:
    cells = column.tolist()
    return cells if column.dtype.kind in "biuf" or set(map(type, cells)) == {str} else plain(column)


@functools.lru_cache(maxsize=32)
def _row_type(headings: tuple[str, ...]) -> Any:
    fields = {f"column_{k}": heading for k, heading in enumerate(headings)}
    return msgspec.defstruct("Row", list(fields), rename=fields, gc=False)
