"""Choose the rows of a table by conditions such as ``lineage=B`` and ``age>30``."""

import operator
import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.parsing.names import position
from gpuscreen.preprocess import sample_sheet

_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_COMPARISON = re.compile(r"[<>!=]=|[<>=]")


def rows_matching(table: pd.DataFrame, conditions: Sequence[str]) -> np.ndarray:
    """All conditions must hold, except that values given with = for one column are alternatives.

    A blank cell meets no condition but ``COLUMN=``.
    """
    kept, alternatives = np.ones(len(table), bool), dict[Hashable, np.ndarray]()
    for heading, comparison, value in _parsed(table, conditions):
        cells = table[heading]
        if comparison in _ORDERINGS:
            kept &= _ORDERINGS[comparison](*_numbers(cells, value, comparison))
        elif comparison == "!=":
            kept &= ~_equal(cells, value) & ~sample_sheet.blanks(cells)
        else:
            alternatives[heading] = alternatives.get(heading, False) | _equal(cells, value)
    return np.logical_and.reduce([kept, *alternatives.values()])


def _parsed(table: pd.DataFrame, conditions: Sequence[str]) -> Iterator[tuple[Hashable, str, str]]:
    """A bare value repeats the column and comparison before it, as in ``type=a,b``."""
    heading = comparison = None
    for condition in conditions:
        if found := _COMPARISON.search(condition):
            name, comparison, value = condition.partition(found[0])
            heading = table.columns[position(name.strip(), table.columns, "the columns")]
        elif comparison:
            value = condition
        else:
            raise InputError(
                f"{quoted(condition)} is not a condition. Write COLUMN=VALUE, or use one of "
                "!=, >, >=, < and <= in place of the =."
            )
        yield heading, comparison, value.strip()


def _equal(cells: pd.Series, value: str) -> np.ndarray:
    if not value:
        return sample_sheet.blanks(cells)
    codes, levels = pd.factorize(cells)
    same = np.append(sample_sheet.same_group(value, list(map(str, levels))), False)
    if not same.any():  # 1 and 1.0 are the same number.
        numbers = pd.to_numeric(pd.Series([*levels, value], dtype=object), errors="coerce")
        same[:-1] = numbers.iloc[:-1] == numbers.iloc[-1]
    if not same.any():
        offered = some_of(levels.tolist(), 8)
        raise InputError(f"No row has {quoted(f'{cells.name}={value}')}. Choose from {offered}.")
    return same[codes]


def _numbers(cells: pd.Series, value: str, comparison: str) -> tuple[np.ndarray, float]:
    if cells.dtype.kind in "iuf":
        numbers: np.ndarray | None = cells.to_numpy(float, na_value=np.nan)
    else:
        numbers = sample_sheet.as_numbers(cells, str(cells.name))
    limit = pd.to_numeric(value, errors="coerce")
    if numbers is None or np.isnan(limit):
        raise InputError(
            f"{quoted(f'{cells.name}{comparison}{value}')} needs numbers on both sides, and the "
            f"column holds {some_of(cells.unique().tolist())}. Compare text with = or !=."
        )
    return numbers, float(limit)
