"""Make a Matrix of the rows and columns of any table."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpuscreen.errors import option_name, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.columns import Columns
from gpuscreen.io.table.layout import no_rows
from gpuscreen.io.table.numeric_annotation import check_for_numeric_annotation
from gpuscreen.io.table.orientation import check_orientation
from gpuscreen.io.table.unnamed_measures import check_for_unnamed_measures
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.gene_symbols import symbols_in_column, symbols_in_names

_AVERAGES = ("mean", "average", "median", "stdev")
# The totals that HTSeq, STAR and spreadsheets put among the genes.
SUMMARY_ROWS = frozenset(
    {"__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"}
    | {"no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique"}
    | {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "EWEIGHT"}
    | {
        spell(word) + ending
        for word in ("total", "totals", "grand total", "subtotal", "sum", *_AVERAGES)
        for spell in (str.lower, str.upper, str.title, str.capitalize)
        for ending in ("", ":")
    }
)
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(
    rf"\n(\d\d?-{_MONTH}(?:-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d|\d\d?/\d\d?/\d{{2,4}})(?=\n)"
)


@dataclass(frozen=True)
class Table:
    """A table as the file has it."""

    columns: Columns
    values: np.ndarray
    texts: Mapping[int, list[str]]
    """The cells of the names, the symbols and the sample annotation, by column."""
    annotation_rows: Sequence[list[str]] = ()


def assemble(table: Table, reading: Reading, format: str) -> Matrix:
    name, notes, columns = reading.name, reading.notes, table.columns
    values, texts = table.values, table.texts
    header = columns.header or [""] * columns.width
    if columns.names is not None and (found := SUMMARY_ROWS.intersection(texts[columns.names])):
        kept = [k for k, row in enumerate(texts[columns.names]) if row not in found]
        values = _keep_rows(values, kept)
        texts = {column: [cells[k] for k in kept] for column, cells in texts.items()}
        notes.append(f"Summary rows of {name} were left out: {some_of(sorted(found), 5)}.")
    if not len(values):
        raise no_rows(name)
    names = None if columns.names is None else texts[columns.names]
    headings = columns.header and [header[k] for k in columns.values]
    if columns.variables_in is None:
        check_orientation(columns, names or [], len(values), reading)
    if headings and columns.variables_in != "columns" and not reading.columns:
        check_for_unnamed_measures(headings, values, reading)
    check_for_numeric_annotation(columns, values, reading)
    if names and "" in names:
        notes.append(f"Rows of {name} without a name: {names.count(''):,}.")
    rows = {
        cells[columns.names or 0] or f"row {number}": [cells[k] for k in columns.values]
        for number, cells in enumerate(table.annotation_rows, 2)
    }
    if columns.variables_in == "columns":
        variables, samples = headings, names
        info = {header[k] or f"column {k + 1}": texts[k] for k in columns.sample_info}
    else:
        variables, samples, info, values = names, headings, rows, values.T
    if rows:
        fate = "kept as sample annotation" if info is rows else "left out"
        notes.append(f"Annotation rows of {name} were {fate}: {some_of(list(rows), 6)}.")
    if dates := _DATE.findall("\n".join(["", *(variables or ()), ""])):
        notes.append(
            f"Some variable names in {name} look like dates ({some_of(dates)}). A spreadsheet "
            "may have changed them, as it does MARCH1 to 1-Mar. They were kept as they are."
        )
    if repeats := repeated(samples or ()):
        advice = f" If they are several measures of one, set {option_name('columns')}."
        notes.append(
            f"Several samples of {name} share a name: {some_of(repeats)}."
            + (advice if rows and info is rows else "")
        )
    symbols = None
    if columns.symbols is not None:
        symbols = symbols_in_column(header[columns.symbols], texts[columns.symbols], variables)
    return Matrix(
        values,
        variables,
        samples,
        pd.DataFrame(info, samples) if info else None,
        format=format,
        variables_in=columns.variables_in or "rows",
        symbols=symbols or symbols_in_names(variables),
    )


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _keep_rows(values: np.ndarray, kept: list[int]) -> np.ndarray:
    """`values[kept]`, in place, so that the values are never held twice."""
    step = max(1, (1 << 20) // values.shape[1])
    for start in range(0, len(kept), step):
        rows = kept[start : start + step]
        values[start : start + len(rows)] = values[rows]
    return values[: len(kept)]
