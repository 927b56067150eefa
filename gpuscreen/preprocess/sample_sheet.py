"""Options that give a value for each sample: a column of the sample sheet, or an array."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import spellings
from gpuscreen.parsing.spelling import evident_decimal_mark

PER_SAMPLE = ("covariates", "sample_weights", "by", "groups", "outcome")
# Fewer words than stand for a missing number, since "none", "ND" and "-" also name groups.
_BLANKS = ("", "na", "nan", "n/a", "null", "<na>", "#n/a")
_GENOTYPE = re.compile(r"(([a-z]{1,3}\d?)[/|]?\2[;,_]?){1,8}")  # Aa, AaBb, Rht1/rht1


def attach(data: Any, matrix: Matrix, keywords: Mapping[str, Any]) -> tuple[Matrix, dict[str, Any]]:
    """Move the options that have a value for each sample into the sample sheet.

    `matrix` was made of `data`, whose index lines up any options that have one. Returns the new
    matrix, and the keywords with the names of its new columns in place of those values.
    """
    named = dict(keywords)
    for option in PER_SAMPLE:
        value = keywords.get(option)
        if isinstance(value, list | tuple) and not value:
            named[option] = None
        elif are_values(option, value):
            table = matrix.in_sample_order(_lined_up(option, value, data, matrix), option)
            sheet = matrix.sample_info
            sheet = pd.DataFrame(index=range(matrix.n)) if sheet is None else sheet
            columns = {str(name): values.array for name, values in table.items()}
            matrix = replace(matrix, sample_info=sheet.assign(**columns))
            named[option] = list(table) if option == "covariates" else table.columns[0]
    return matrix, named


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


def _lined_up(option: str, value: Any, data: Any, matrix: Matrix) -> pd.DataFrame:
    """In the order of the samples, or else indexed by their names."""
    if isinstance(value, Mapping) and option != "covariates":
        if matrix.samples is None:
            raise InputError(f"{option} names samples, and the matrix does not. Give a list.")
        value = pd.Series(value)
    table = _as_table(option, value)
    # Row numbers count as names here, since they may have been shuffled with the rows.
    samples = matrix.samples
    if samples is None and isinstance(data, pd.DataFrame) and len(table) == matrix.n:
        samples = range(matrix.n)
    if samples is None:
        return table.reset_index(drop=True)
    has_index = isinstance(value, pd.Series | pd.DataFrame) and table.index.is_unique
    if has_index and pd.Index(list(samples)).isin(table.index).all():
        return table.loc[list(samples)].reset_index(drop=True)
    return table


def heading(matrix: Matrix, name: str, option: str) -> Hashable:
    """The heading that `name` stands for: the same one or, failing that, one in another case."""
    headings = [] if matrix.sample_info is None else list(matrix.sample_info.columns)
    meant = spellings(name, map(str, headings))
    matches = [heading for heading in headings if str(heading) in meant]
    if len(matches) != 1:
        raise InputError(not_found(matrix, name, option, several=bool(matches)))
    return matches[0]


def not_found(matrix: Matrix, name: str, option: str, several: bool = False) -> str:
    if name.startswith(f"{option}["):  # As `_as_table` names them.
        return (
            f"{option} was given as values, which a result does not keep. Give them again, or "
            "screen with a column of the sample sheet, which a report can read from data."
        )
    if matrix.sample_info is None:
        return (
            f"{option} names the column {quoted(name)}, but there is no sample sheet. "
            "Give one as sample_sheet."
        )
    return (
        f"{option} names {quoted(name)}, but the sample sheet has "
        f"{'several such columns' if several else 'no such column'}. "
        f"Choose from {some_of(list(map(str, matrix.sample_info.columns)), 12)}."
    )


def column(matrix: Matrix, name: str, option: str, blanks_allowed: bool = False) -> pd.Series:
    """A column of the sample sheet, with None where it is blank."""
    found = heading(matrix, name, option)
    values = cast(pd.DataFrame, matrix.sample_info)[found]
    blank = blanks(values)
    if not blank.any():
        return values
    if not blanks_allowed:
        raise InputError(
            f"{option} needs {quoted(name)} for every sample, but it is blank for "
            f"{matrix.name_samples(np.flatnonzero(blank))}. Fill it in, or remove those samples."
        )
    return values.astype(object).where(~blank, None)


def blanks(values: pd.Series) -> np.ndarray:
    blank = values.isna()
    if values.dtype.kind not in "biuf":
        blank |= values.astype(str).str.strip().str.casefold().isin(_BLANKS)
    return blank.to_numpy()


def same_group(name: str, groups: list[str]) -> np.ndarray:
    """Which of some distinct `groups` differ from `name` only in case or spacing."""
    *keys, key = _group_keys([*groups, name], distinct=len(groups))
    return np.array([other == key for other in keys], bool)


def groups_named(typed: list[str], groups: list[str], column_name: str) -> list[str]:
    """The `groups` that the option compare names, in its order; all of them if it names none."""
    chosen = []
    for name in typed:
        if not (same := same_group(name, groups)).any():
            raise InputError(
                f"compare names {quoted(name)}, which no sample in use has in "
                f"{quoted(column_name)}. Choose from {some_of(groups, 10) or 'none'}."
            )
        chosen.append(groups[same.argmax()])
    return list(dict.fromkeys(chosen)) or groups


def _group_keys(names: list[str], distinct: int) -> list[str]:
    """Case counts only where it tells genotypes, or all groups, apart in the `distinct` first."""
    unspaced = ["".join(name.split()) for name in names]
    folded = [name.casefold() for name in unspaced]
    spelled = Counter(name.casefold() for name in set(unspaced[:distinct]))
    return [
        name if spelled[key] > 1 and (len(spelled) == 1 or _GENOTYPE.fullmatch(key)) else key
        for name, key in zip(unspaced, folded, strict=True)
    ]


def _usual_spellings(values: pd.Series) -> dict[str, str]:
    """For each group that differs from a commoner one only in case or spacing, that one."""
    spelled = [group for group in values.value_counts().index if isinstance(group, str)]
    commonest, merged = dict[str, str](), {}
    for group, key in zip(spelled, _group_keys(spelled, len(spelled)), strict=True):
        if commonest.setdefault(key, group) != group:
            merged[group] = commonest[key]
    return merged


def spelled_alike(values: pd.Series) -> pd.Series:
    merged = _usual_spellings(values)
    return values.astype(object).replace(merged) if merged else values


def with_groups_merged(matrix: Matrix, name: str, option: str) -> Matrix:
    """Spell alike the groups of a column that differ only in case or spacing, with a note."""
    found, values = heading(matrix, name, option), column(matrix, name, option, blanks_allowed=True)
    if not (merged := _usual_spellings(values)):
        return matrix
    sheet = cast(pd.DataFrame, matrix.sample_info).copy()
    sheet[found] = values.astype(object).replace(merged).astype(sheet[found].dtype)
    pairs = [f"{quoted(group)} for {quoted(usual)}" for group, usual in merged.items()]
    note = (
        f"Groups in {quoted(name)} that differ only in case or spacing are one group, which takes "
        f"{', '.join(pairs[:5])}{' and more' if pairs[5:] else ''}."
    )
    return replace(matrix, sample_info=sheet, notes=[*matrix.notes, note])


def as_text(values: pd.Series) -> pd.Series:
    """The cells as a file would hold them, so that a sheet in memory reads as a file does."""
    return values.astype(object).where(values.notna(), "").map(str).str.strip()


def as_numbers(values: pd.Series, name: str) -> np.ndarray | None:
    """The column as numbers, with NaN where one is missing; or None if it is text."""
    import pyarrow as pa  # Slow to import, and most screens have no sheet.

    from gpuscreen.parsing import numbers as parser

    cells = as_text(values).tolist()
    mark = evident_decimal_mark(cells)
    numbers, written = parser.to_numbers(pa.array(cells, pa.string()), mark)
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
    ways = {} if mark else parser.spellings(written, points_may_group=False)
    if ",?" in ways and "," not in ways and len(ways) > 1:
        raise InputError(
            f"In {quoted(name)}, {quoted(cells[ways[',?']])} could be a decimal or a number of "
            "thousands. Write the column without thousands marks, and with decimal points."
        )
    return numbers if finite.any() else None
