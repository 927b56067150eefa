"""Options that give a value for each sample: a column of the sample sheet, or an array."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix, are_row_labels, as_matrix
from gpuscreen.parsing.spelling import evident_decimal_mark

PER_SAMPLE = ("covariates", "sample_weights", "by", "groups", "outcome")
# Fewer words than stand for a missing number, since "none", "ND" and "-" also name groups.
_BLANKS = ("", "na", "nan", "n/a", "null", "<na>", "#n/a")


def attach(keywords: dict[str, Any], matrices: list[Matrix]) -> list[Matrix]:
    """Move options given as arrays into `sample_info`, leaving their column names in `keywords`."""
    for option in PER_SAMPLE:
        value = keywords.get(option)
        if isinstance(value, list | tuple) and not value:
            keywords[option] = value = None
        if not are_values(option, value):
            continue
        table = _as_table(option, value)
        has_index = isinstance(value, pd.Series | pd.DataFrame)
        matrices = [_with_columns(matrix, option, table, has_index) for matrix in matrices]
        keywords[option] = list(table) if option == "covariates" else table.columns[0]
    return matrices


def with_labels(data: Any, given: dict[str, Any]) -> tuple[Matrix, dict[str, Any]]:
    """The matrix with any labels given as values in its sample sheet, and their columns' names."""
    matrix = as_matrix(data)
    labels = {name: given[name] for name in PER_SAMPLE if name in given}
    for option, values in labels.items():
        if isinstance(values, Mapping) and option != "covariates":
            if matrix.samples is None:
                raise InputError(f"{option} names samples, and the matrix does not. Give a list.")
            labels[option] = pd.Series(values)
        elif isinstance(values, pd.Series | pd.DataFrame):
            # A DataFrame's row numbers may have been shuffled with its rows; an array has none.
            if (
                isinstance(data, pd.DataFrame)
                and values.index.is_unique
                and data.index.isin(values.index).all()
            ):
                labels[option] = values.loc[data.index].reset_index(drop=True)
            elif matrix.samples is None:
                labels[option] = values.reset_index(drop=True)
    return attach(labels, [matrix])[0], labels


def are_values(option: str, value: Any) -> bool:
    """Whether the option was given a value for each sample, and not the names of columns."""
    is_list = option == "covariates" and isinstance(value, list | tuple)
    return not all(isinstance(item, str | None) for item in (value if is_list else [value]))


def _as_table(option: str, value: Any) -> pd.DataFrame:
    try:
        table = pd.DataFrame(value)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{option} must name a column of the sample sheet, or have a value for each sample."
        ) from error
    width = table.shape[1]
    if width != 1 and (option != "covariates" or not width):
        raise InputError(f"{option} has {width} columns. Give one value for each sample.")
    return table.set_axis(
        [name if isinstance(name, str) else f"{option}[{name}]" for name in table], axis=1
    )


def _with_columns(matrix: Matrix, option: str, table: pd.DataFrame, has_index: bool) -> Matrix:
    if has_index and matrix.samples and are_row_labels(matrix.samples, len(table)):
        table = table.set_axis(table.index.tolist())  # Then even 0, 1, 2... are names.
    table = matrix.in_sample_order(table, option)
    info = pd.DataFrame(index=range(matrix.n)) if matrix.sample_info is None else matrix.sample_info
    columns = {str(name): values.array for name, values in table.items()}
    return replace(matrix, sample_info=info.assign(**columns))


def heading(matrix: Matrix, name: str, option: str) -> Hashable:
    """The heading that `name` stands for: the same one or, failing that, one in another case."""
    info = matrix.sample_info
    if info is None:
        raise InputError(
            f"{option} names the column {quoted(name)}, but there is no sample sheet. "
            "Give one as sample_sheet."
        )
    headings = [str(heading) for heading in info.columns]
    matches = [k for k, heading in enumerate(headings) if heading == name] or [
        k for k, heading in enumerate(headings) if heading.casefold() == name.casefold()
    ]
    if len(matches) != 1:
        raise InputError(
            f"{option} names {quoted(name)}, but the sample sheet has "
            f"{'several such columns' if matches else 'no such column'}. "
            f"Choose from {some_of(headings, 12)}."
        )
    return info.columns[matches[0]]


def column(matrix: Matrix, name: str, option: str, blanks_allowed: bool = False) -> pd.Series:
    """A column of the sample sheet, with None where it is blank."""
    found = heading(matrix, name, option)
    values = cast(pd.DataFrame, matrix.sample_info)[found]
    blank = values.isna() | values.astype(str).str.strip().str.casefold().isin(_BLANKS)
    if not blank.any():
        return values
    if not blanks_allowed:
        raise InputError(
            f"{option} needs {quoted(name)} for every sample, but it is blank for "
            f"{matrix.name_samples(np.flatnonzero(blank))}. Fill it in, or remove those samples."
        )
    return values.astype(object).where(~blank, None)


def as_text(values: pd.Series) -> pd.Series:
    """The cells as a file would hold them, so that it is all one where a sheet came from."""
    return values.astype(object).where(values.notna(), "").map(str).str.strip()


def as_numbers(values: pd.Series, name: str) -> np.ndarray | None:
    """The column as numbers, with NaN where one is missing; or None if it is text."""
    import pyarrow as pa  # Slow to import, and most screens have no sheet.

    from gpuscreen.parsing.numbers import spellings, to_numbers

    cells = as_text(values).tolist()
    mark = evident_decimal_mark(cells)
    numbers, written = to_numbers(pa.array(cells, pa.string()), mark)
    finite, words = np.isfinite(numbers), np.isinf(numbers)
    if words.any():
        # Groups such as 1, 2 and "pool" repeat; a measurement with a stray word mostly does not.
        if finite.sum() > words.sum() and len(np.unique(numbers[finite])) > finite.sum() / 3:
            raise InputError(
                f"{quoted(name)} holds numbers, but also "
                f"{some_of(values[words].unique().tolist())}. Give those samples a number, or "
                f"leave their cells blank. If the column names groups, list it in factors."
            )
        return None
    # Where every cell has a comma, the two readings differ only in scale.
    ways = {} if mark else spellings(written, points_may_group=False)
    if ",?" in ways and "," not in ways and len(ways) > 1:
        raise InputError(
            f"In {quoted(name)}, {quoted(cells[ways[',?']])} could be a decimal or a number of "
            "thousands. Write the column without thousands marks, and with decimal points."
        )
    return numbers if finite.any() else None
