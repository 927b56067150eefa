"""Filter, sort and page a table of a stored result, or one that is made from it."""

import functools
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io import write_table
from gpuscreen.report.answers import object_json
from gpuscreen_api.compute.bodies import Body
from gpuscreen_api.compute.stored import StoredJob, unpacked

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
# The columns that say which variable a row is about, and the side of a cross screen that each is.
_NAMES = {"variable": None, "id": None, "source": "a", "target": "b"}
_SYMBOLS = {"symbol": None, "source_symbol": "a", "target_symbol": "b"}
_POSITIONS = {"index": None, "source_index": "a", "target_index": "b"}


@dataclass(frozen=True)
class Selection:
    table: str | Callable[[StoredJob], pd.DataFrame]
    """The name of one of the result's, or a function that makes one."""
    sort: str | None = None
    search: str | None = None
    variable: str | None = None
    index: int | None = None
    side: str | None = None
    where: tuple[str, ...] = ()


def page(job: StoredJob, selection: Selection, offset: int, limit: int) -> bytes:
    table, rows = _select(job, selection)
    fields = {"total": len(rows), "offset": offset, "limit": limit, "columns": list(table.columns)}
    return b"".join(object_json(fields, {"items": table.iloc[rows[offset : offset + limit]]}))


def table_file(job: StoredJob, selection: Selection, file: Path) -> Body:
    """Write the selection in the format of the suffix."""
    table, rows = _select(job, selection)
    return write_table(table.iloc[rows], file)


def _select(job: StoredJob, selection: Selection) -> tuple[pd.DataFrame, np.ndarray]:
    if isinstance(selection.table, str):
        return job.result().tables[selection.table], _rows(*job.result_version(), selection)
    table = selection.table(job)
    rows = _chosen(table, selection, selection.side)
    if not selection.sort and (typed := (selection.search or "").casefold()):
        exact = _named(table.iloc[rows], lambda text: text.casefold() == typed)
        rows = rows[np.argsort(~exact, kind="stable")]  # MYC comes before MYCN.
    return table, rows


@functools.lru_cache(maxsize=8)
def _rows(file: Path, version: int, selection: Selection) -> np.ndarray:
    """The positions of the rows chosen. They are kept, so that the next page needs no sorting."""
    tables = unpacked(file, version).tables
    has_sides = "side" in tables.get("discoveries", ())
    return _chosen(tables[selection.table], selection, selection.side if has_sides else None)


def _chosen(table: pd.DataFrame, selection: Selection, side: str | None) -> np.ndarray:
    rows = np.flatnonzero(_matching(table, selection, side))
    return _sorted(table, rows, selection.sort) if selection.sort else rows


def _named(table: pd.DataFrame, test: Callable[[str], bool]) -> np.ndarray:
    """Test the rows' own names and symbols or, in a table that is not of variables, all text."""
    own = [name for name in _NAMES | _SYMBOLS if name in table]
    columns = table[own] if own else table.select_dtypes(exclude=["number", "bool"])
    tested = (_texts(cells, test) for _, cells in columns.items())
    return functools.reduce(operator.or_, tested, np.zeros(len(table), bool))


def _matching(table: pd.DataFrame, selection: Selection, side: str | None) -> np.ndarray:
    kept = np.ones(len(table), bool)

    def in_any(names: list[str], test: Callable[[pd.Series], np.ndarray]) -> np.ndarray:
        tested = (test(table[name]) for name in names if name in table)
        return functools.reduce(operator.or_, tested, np.zeros(len(table), bool))

    def on_side(columns: dict[str, str | None]) -> list[str]:
        return [name for name, on in columns.items() if not side or on in (None, side)]

    if side and "side" in table:
        kept &= (table["side"] == side).to_numpy()
    if (name := selection.variable) is not None:
        labels = on_side(_NAMES | _SYMBOLS)
        kept &= in_any(labels, lambda cells: _texts(cells, lambda text: text == name))
    if selection.index is not None:
        kept &= in_any(on_side(_POSITIONS), lambda cells: (cells == selection.index).to_numpy())
    if part := (selection.search or "").casefold():
        kept &= _named(table, lambda text: part in text.casefold())
    for condition in selection.where:
        kept &= _meeting(table, condition)
    return kept


def _texts(cells: pd.Series, test: Callable[[str], bool]) -> np.ndarray:
    """Test each distinct cell once, as text. A missing one fails."""
    codes, distinct = pd.factorize(cells)
    return np.array([*(test(str(cell)) for cell in distinct), False])[codes]


def _meeting(table: pd.DataFrame, condition: str) -> np.ndarray:
    # A heading may hold a sign itself, as the column of a group named "<40" does.
    headings = [re.escape(name) for name in sorted(map(str, table.columns), key=len, reverse=True)]
    pattern = f"({'|'.join(headings)}|.+?)({'|'.join(_COMPARISONS)})(.*)"
    if not (parts := re.fullmatch(pattern, condition, re.DOTALL)):
        raise InputError(f"{quoted(condition)} is no condition. Write one such as p_value<0.01.")
    name, compare, wanted = parts[1].strip(), _COMPARISONS[parts[2]], parts[3].strip()
    cells = _column(table, name)
    if cells.dtype.kind in "iuf":
        try:
            return (compare(cells, float(wanted)) & cells.notna()).to_numpy(bool)
        except ValueError:
            raise InputError(f"{name} holds numbers. Compare it with one.") from None
    if cells.dtype.kind == "b":
        if wanted.lower() not in ("true", "false"):
            raise InputError(f"{name} holds flags. Compare it with true or false.")
        wanted = wanted.title()
    return _texts(cells, lambda text: compare(text, wanted))


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    bare = name.removeprefix("abs:")
    if bare not in table:
        raise InputError(
            f"There is no column {quoted(bare)}. Choose from {some_of(list(table.columns), 20)}."
        )
    if bare != name and table[bare].dtype.kind not in "iuf":
        raise InputError(f"{bare} does not hold numbers. Leave out 'abs:'.")
    return table[bare] if bare == name else table[bare].abs()


def _sorted(table: pd.DataFrame, rows: np.ndarray, sort: str) -> np.ndarray:
    """Stable in both directions, with missing values last."""
    name = sort.removeprefix("-")
    if name == "p_value" and "log10_p" in table:  # The logs also order those that underflowed.
        name = "log10_p"
    cells = _column(table, name).iloc[rows]
    if cells.dtype.kind in "biuf":
        keys = cells.to_numpy(float, na_value=np.nan)
    else:
        codes, distinct = pd.factorize(cells)
        ranks = np.argsort(np.argsort(np.array([str(cell) for cell in distinct], object)))
        keys = np.append(ranks, np.nan)[codes]
    return rows[np.argsort(-keys if sort.startswith("-") else keys, kind="stable")]
