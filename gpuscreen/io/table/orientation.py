"""Decide whether a table has its variables in rows or in columns, or ask."""

import re
from dataclasses import replace
from typing import NamedTuple

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.columns import Columns
from gpuscreen.parsing.names import (
    SAMPLE_WORDS,
    VARIABLE_WORDS,
    are_numbered,
    are_sample_ids,
    are_variable_ids,
    resemble_samples,
    resemble_variables,
)
from gpuscreen.parsing.spelling import is_whole

_SAMPLES_HEADING = re.compile(
    rf"{SAMPLE_WORDS}|(?<![a-z])(mouse|mice|animal|donor|individual|participant|specimen|depmap|"
    r"model.?id)"
)
_VARIABLES_HEADING = re.compile(
    rf"{VARIABLE_WORDS}|(?<![a-z])(otu|asv|tax(on|a)|clade|compound|lipid|analyte|cpg|trait|"
    r"accession|(tracking|target|ilmn).?id)"
)
_FEW_COLUMNS = 20
_MANY_ROWS, _ROWS_OF_A_GENOME = 1_000, 5_000
_SET_ORIENTATION = (
    f"Set {option_name('variables_in')} to 'columns' if each row is a sample, or to 'rows' if each "
    "row is a variable."
)


class Signs(NamedTuple):
    """How many of the two sets of names suggest that the variables are in rows, or in columns."""

    rows: int
    columns: int


def _signs(names: list[str], headings: list[str]) -> Signs:
    return Signs(
        resemble_variables(names) + resemble_samples(headings),
        resemble_samples(names) + resemble_variables(headings),
    )


def oriented(reading: Reading, header: list[str] | None, body: list[list[str]]) -> Reading:
    """`reading` with its variables in columns, if the labels of the first rows leave no doubt.

    That takes two of three signs, and none against: a first heading such as "sample", rows named
    like samples, and columns named like variables.
    """
    if reading.variables_in or reading.names_from or not header or len(header) < 2:
        return reading
    numbered = header[0] in ("", "X") and all(is_whole(cells[0]) for cells in body)
    first = int(numbered and bool(_SAMPLES_HEADING.search(header[1].lower())))
    corner, names = header[first].lower(), [cells[first] for cells in body]
    says_samples = bool(_SAMPLES_HEADING.search(corner))
    if _VARIABLES_HEADING.search(corner) or not (says_samples or resemble_samples(names)):
        return reading
    signs = _signs(names, header[first + 1 :])
    if signs.rows or signs.columns + says_samples < 2:
        return reading
    reading.notes.append(
        f"Going by its labels, each row of {reading.name} was taken for a sample: "
        f"{some_of(names[:3])}. If rows are variables, set {option_name('variables_in')} to 'rows'."
    )
    return replace(reading, variables_in="columns")


def check_orientation(columns: Columns, names: list[str], rows: int, reading: Reading) -> None:
    """Ask, unless the labels or the shape show that each row is a variable."""
    header, width = columns.header, len(columns.values)
    headings = [header[k] for k in columns.values] if header else []
    for labels, evident, what in (
        (names, are_sample_ids(names), "rows named like samples"),
        (headings, are_variable_ids(headings, names), "columns named like variables"),
    ):
        if evident:
            raise InputError(f"{reading.name} has {what}: {some_of(labels)}. {_SET_ORIENTATION}")
    corner = header[columns.names].lower() if header and columns.names is not None else ""
    says_samples = bool(_SAMPLES_HEADING.search(corner))
    if _VARIABLES_HEADING.search(corner):
        if not re.search(SAMPLE_WORDS, corner):
            return
        says_samples = False  # "gene/sample" says nothing
    # Annotation counts too: a column of text headed "sex" describes samples.
    signs = _signs(names, [text for k, text in enumerate(header or ()) if k != columns.names])
    shape = f"{reading.name} has {rows:,} rows and {width:,} columns of values"
    shape += f" under the heading {quoted(corner)}" if says_samples else ""
    # UCSC Xena heads its genes "sample", after the names to the right.
    as_xena = corner == "sample" and rows >= max(width, _ROWS_OF_A_GENOME)
    if columns.describes_variables and not signs.columns:
        settled = not says_samples or as_xena
    elif says_samples or width >= max(rows, _FEW_COLUMNS + 1):
        settled = as_xena or signs == (2, 0)
    elif signs.rows != signs.columns:
        settled = signs.rows > signs.columns
    else:
        settled = are_variable_ids(names, headings) or _shape_is_decisive(
            names, headings, rows, width
        )
    if not settled:
        raise InputError(f"{shape}, so its variables could be in either. {_SET_ORIENTATION}")
    if says_samples or width >= rows > 5:
        reading.notes.append(
            f"{shape}. Each row was taken for a variable; if not, set variables_in to 'columns'."
        )


def _shape_is_decisive(names: list[str], headings: list[str], rows: int, width: int) -> bool:
    if rows <= 5 or width <= 3 or rows * width <= 40:
        return True  # Too small for a screen to mislead.
    if rows >= max(_MANY_ROWS, 2 * width):
        return True
    if headings and not are_numbered(headings):
        return not are_numbered(names) and rows >= max(100, 10 * width)
    # Samples are more often numbered than variables are.
    return rows >= 10 * width or bool(headings and names and not are_numbered(names))
