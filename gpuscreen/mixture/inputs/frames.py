"""Find the columns, rows and names of a table that has a row for each case."""

import re
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.parsing.names import VARIABLE_WORDS, position

_NAMING_HEADING = re.compile(rf".*(id|{VARIABLE_WORDS})", re.IGNORECASE)


def as_numbers(data: Any, what: str) -> np.ndarray:
    """A float64 copy, with NaN for each spelling of a missing value that pandas or NumPy has."""
    try:
        if isinstance(data, pd.Series | pd.Index | pd.DataFrame):
            return data.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        if np.iscomplexobj(data):
            raise TypeError("they are complex")
        return np.ma.array(data, dtype=np.float64, copy=True).filled(np.nan)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"{what} must be numbers ({error!s:.120}). Leave a missing value empty or write NA."
        ) from error


def readable_numbers(column: pd.Series) -> np.ndarray:
    """With NaN for any cell that is no number. One such cell leaves a file's column as text."""
    if column.dtype.kind not in "biuf":
        column = column.astype(str).str.translate(str.maketrans(",\u2212", ".-"))
    return as_numbers(pd.to_numeric(column, errors="coerce"), str(column.name))


def starts_with_pandas_header(table: pd.DataFrame) -> bool:
    """pandas heads a nameless Series with 0, which would be read as a score, or a p-value of 0."""
    if list(table.columns) not in (["column 1"], ["column 1", "column 2"]) or len(table) < 2:
        return False
    *name, score = table.iloc[0].tolist()
    is_zero = pd.notna(score) and score == 0
    if is_zero and not name and (table.iloc[:, 0] == 0).sum() == 1:
        raise InputError(
            "The first line is 0, which could be a score or the header that pandas writes. "
            "Head the column z or p, above that line or in its place."
        )
    return is_zero and name == [""]


def find(table: pd.DataFrame, name: str) -> Any:
    """The heading that `name` stands for."""
    return table.columns[position(name, table.columns, "the table's columns")]


def find_each(table: pd.DataFrame, names: list[str], option: str) -> list[Any]:
    found = pd.Series([find(table, name) for name in names], dtype=object)
    if len(repeats := found[found.duplicated()]):
        raise InputError(f"{option} names {quoted(repeats.iloc[0])} twice. Name each column once.")
    return found.tolist()


def row_ids(table: pd.DataFrame, id_columns: list[str], no_names: list[Any]) -> np.ndarray | None:
    """From `id_columns`; or else from the index, or the likeliest column not among `no_names`."""
    if named := [table[name] for name in find_each(table, id_columns, "id_column")]:
        columns = [column.convert_dtypes() for column in named]  # Plate 1, not plate 1.0.
        if len(columns) == 1:
            return columns[0].to_numpy(object)
        parts = zip(*(column.astype(str) for column in columns), strict=True)
        return np.array([":".join(row) for row in parts], dtype=object)
    others = table.drop(columns=no_names)
    text = [name for name, dtype in others.dtypes.items() if dtype.kind not in "biuf"]
    integers = others.select_dtypes("integer")
    whole = [name for name in integers if _NAMING_HEADING.fullmatch(str(name).strip(" ._"))]
    # A filtered or sorted table has row numbers for an index; they are names of last resort.
    if table.index.dtype.kind not in "iu" or table.index.name is not None:
        text = []

    def worth(heading: Any) -> float:
        # So are the row numbers that R and pandas save, which differ from one file to the next.
        numbered = heading == "column 1" and are_row_numbers(others[heading])
        return others[heading].nunique() / (2 if numbered else 1)

    if candidates := text + whole:
        best = max(candidates, key=worth) if len(candidates) > 1 else candidates[0]
        return others[best].to_numpy(copy=True)
    return index_ids(table.index)


def are_row_numbers(ids: pd.Series) -> bool:
    """Whether these are the numbers of the rows, from 0 or 1, in any order."""
    if not len(ids) or not str(ids.iloc[0]).isdigit():
        return False
    numbers = np.sort(pd.to_numeric(ids, errors="coerce").to_numpy(float, na_value=np.nan))
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def index_ids(index: pd.Index) -> np.ndarray | None:
    """The names in `index`, or None where pandas only numbered the positions."""
    unnamed = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    return None if unnamed else index.to_numpy(copy=True)


def by_case(rows: pd.DataFrame, cases: np.ndarray) -> pd.DataFrame:
    """One row a case. A column in which replicates differ, such as the well, lists each one's."""
    rows, cases = rows[cases >= 0], cases[cases >= 0]
    table = rows.iloc[np.unique(cases, return_index=True)[1]].copy()
    for name in rows.columns[rows.groupby(cases).nunique(dropna=False).max() > 1]:
        text = rows[name].convert_dtypes().astype(str).mask(rows[name].isna(), "NA") + "; "
        table[name] = text.groupby(cases).sum().str[:-2].to_numpy()
    return table
