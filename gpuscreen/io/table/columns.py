"""Give each column of a table its role: names, annotation or values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.annotation import (
    CHROMOSOME_HEADING,
    Cells,
    beside_numbered_samples,
    find_annotation,
    find_oddly_headed,
    holds_words,
    without_digits,
)
from gpuscreen.io.table.measures import find_measures, is_quality
from gpuscreen.io.table.selection import (
    COMPARISON,
    as_asked,
    by_measure,
    matching_columns,
    one_column,
    samples_among,
)
from gpuscreen.parsing.gene_symbols import symbol_column
from gpuscreen.parsing.names import SAMPLE_WORDS, VARIABLE_WORDS, heads_variables
from gpuscreen.parsing.spelling import (
    is_number,
    is_text,
    is_whole,
    is_zero_padded,
)

_NAMES_HEADING = re.compile(
    r"(?!(ids|set)$)"  # these two are genes
    rf"(({VARIABLE_WORDS}|{SAMPLE_WORDS}|id|identifier|name|set|row|index|hugo|hgnc|ncbi|mz|time)"
    r"s?|[\W_])*|.*[ _.](id|ref)|unnamed: 0",
    re.IGNORECASE,
)
_SAMPLE_HEADING = re.compile(r"sample[\W_]?(id|name)?", re.IGNORECASE)


@dataclass(frozen=True)
class Columns:
    """The role of each column, counting from 0."""

    header: list[str] | None
    width: int
    names: int | None
    values: list[int]
    sample_info: list[int]
    """Annotation of the rows, which is kept if they are samples."""
    empty: list[int]
    """Columns without a heading, which must hold nothing."""
    oddly_headed: list[int]
    """Outer columns of values that are not headed like the other samples."""
    variables_in: str | None
    """None if that is still to be checked."""
    symbols: int | None
    """Annotation that may hold the gene symbols of the rows."""
    describes_variables: bool
    """Whether measures or a column of symbols show that the rows are variables."""

    @property
    def texts(self) -> list[int]:
        """The columns that are kept as text."""
        return [k for k in (self.names, self.symbols, *self.sample_info) if k is not None]


def heads_names(heading: str) -> bool:
    return len(heading) < 40 and bool(_NAMES_HEADING.fullmatch(heading))


def find_columns(
    header: list[str] | None,
    body: list[list[str]],
    reading: Reading,
    declared: Sequence[int] | None = None,
    label_rows: Sequence[list[str]] = (),
) -> Columns:
    """`body` is the first rows, all of one width. A format may have `declared` its values.

    `label_rows` are further rows of headings, by which the option `columns` can choose.
    """
    name = reading.name
    headings = header or [""] * len(body[0])

    def cells(k: int) -> list[str]:
        return [row[k] for row in body]

    used = [k for k, heading in enumerate(headings) if heading or any(cells(k))]
    skipped = {
        k
        for item in reading.skip_columns
        for k in matching_columns(item, "skip_columns", headings, name)
    }
    labels, names = ([0], 0) if declared else _name_columns(headings, cells, used, reading)
    if reading.names_from is not None:
        names = one_column(reading.names_from, "names_from", headings, name)
    if names is None:
        reading.notes.append(f"The first column of {name} holds values, so its rows have no names.")

    others = [k for k in used if k != names and k not in labels]
    in_columns = reading.variables_in == "columns"
    if declared:
        annotation = set(others).difference(declared)
    else:
        annotation = find_annotation(headings, cells, others, skipped, in_columns)
    annotation = (annotation | skipped | set(labels)) - {names}
    if not in_columns:
        _check_not_long([headings[k] for k in annotation - skipped], name)
    symbols = None if in_columns else symbol_column(headings, annotation - skipped)

    measures = {} if declared or in_columns else find_measures(headings, others)
    if not reading.columns and any(map(COMPARISON.fullmatch, measures)):
        measures = {}  # several comparisons, which are refused below
    if reading.columns:
        chosen = as_asked(headings, others, annotation, skipped, measures, label_rows, reading)
    else:
        chosen = by_measure(headings, cells, others, annotation, skipped, measures, reading)
    if chosen:
        values, empty, oddly_headed = sorted(chosen), [], []
        unlisted = set(others if reading.columns else ()).difference(annotation)
        unlisted.update(k for group in measures.values() for k in group if len(measures) > 1)
        annotation = annotation.union(others).difference(chosen, unlisted)
        header = header and [chosen.get(k, heading) for k, heading in enumerate(headings)]
    else:
        # "Detection Pval.1" is about the sample beside it, but "s1_coverage" is a sample.
        for measure in filter(is_quality, measures):
            annotation.update(k for k, name in measures[measure].items() if name.startswith("#"))
        if not declared and not in_columns:
            annotation |= beside_numbered_samples(headings, cells, others, annotation, reading)
        values = [k for k in others if k not in annotation and (headings[k] or not header)]
        empty = sorted(set(range(len(headings))).difference([names], annotation, values))
        if not declared:
            values = samples_among(values, headings, reading)
        guessed = header and not declared and not in_columns
        oddly_headed = find_oddly_headed(headings, values) if guessed else []
    if not values:
        raise InputError(f"{name} has no columns of values. Give one column a sample.")

    listed = sorted(k for k in annotation if headings[k] or not _counts_rows(cells(k)))
    _note_annotation(listed, skipped, headings, reading)
    # A column headed "name" or "description" may as well describe samples.
    has_symbols = symbols is not None and heads_variables(headings[symbols])
    return Columns(
        header,
        len(headings),
        names,
        values,
        listed if in_columns else [],
        empty,
        oddly_headed,
        reading.variables_in,
        symbols,
        has_symbols or bool(measures),
    )


def other_doubtful_columns(columns: Columns, with_text: list[int]) -> str:
    """For a refusal of text in the first of these columns: all that may be annotation too."""
    header = columns.header or [""] * columns.width
    oddly_headed = [k for k in columns.oddly_headed if k not in with_text]
    if len(oddly_headed) > len(columns.values) / 2:  # The samples are not named alike either.
        oddly_headed = []
    if not with_text or len(with_text + oddly_headed) < 2:
        return ""
    groups = {"Columns with text": with_text, "Columns headed unlike the rest": oddly_headed}
    return "".join(
        f" {kind}: {some_of([header[k] or k + 1 for k in sorted(group)], 30)}."
        for kind, group in groups.items()
        if group
    )


def _note_annotation(
    listed: list[int], skipped: set[int], headings: list[str], reading: Reading
) -> None:
    name = reading.name
    if reading.variables_in == "columns":
        groups = {f"Annotation columns of {name} were kept as sample annotation": listed}
    else:
        groups = {
            f"Annotation columns of {name} were left out": [k for k in listed if k not in skipped],
            f"Columns of {name} were left out as asked": [k for k in listed if k in skipped],
        }
    for fate, group in groups.items():
        if group:
            reading.notes.append(f"{fate}: {some_of([headings[k] or k + 1 for k in group], 12)}.")


def _check_not_long(annotation: list[str], name: str) -> None:
    for heading in filter(_SAMPLE_HEADING.fullmatch, annotation):
        raise InputError(
            f"{name} has a column {heading!r}, so its other columns are not samples. If each row "
            f"is a sample, set {option_name('variables_in')} to 'columns'. If each row is one "
            "variable in one sample, pivot the table to one column a sample."
        )


def _name_columns(
    headings: list[str], cells: Cells, used: list[int], reading: Reading
) -> tuple[list[int], int | None]:
    """The first columns if they label the rows, and the column that does it best."""
    if not used or (reading.names_from or "").lower() == "none":
        return [], None
    first, column = used[0], cells(used[0])
    if after := _after_row_numbers(headings, cells, used):
        return used[:after], used[after]
    heading = headings[first]
    if CHROMOSOME_HEADING.fullmatch(heading):  # BED, whose names follow the positions
        named = (k for k in used[:6] if headings[k] and heads_names(headings[k]))
        return [first], next(named, first)
    if heading and not heads_names(heading) and len(set(column)) <= min(2, len(column) // 4):
        # A flag or a run's label, the same for most rows, may come before the names.
        unique = (
            k for k in used[1:10] if len(set(cells(k))) == len(column) and holds_words(cells(k))
        )
        if (named_by := next(unique, None)) is not None:
            return [first], named_by
    numbers = list(filter(is_number, column))
    if (
        not numbers
        or any(map(is_text, column))
        or any(map(is_zero_padded, numbers))
        or (any(headings) and heads_names(heading))
        or (not any(headings) and len(used) == 2 and _are_ids(column))  # HTSeq by Entrez id
    ):
        return [first], first
    shapes = [without_digits(text) for text in headings[first : first + 2]]
    named_alike = bool(heading) and shapes[:1] == shapes[1:]
    if named_alike or reading.names_from or not all(map(is_whole, numbers)):
        text = [k for k in used if is_text(cells(k)[0]) and holds_words(cells(k))]
        ids = [k for k in text if headings[k].lower().endswith("id") and heads_names(headings[k])]
        return [], next(iter(ids + text), None)
    raise InputError(
        f"The first column of {reading.name} could hold names or values: {some_of(column)}. "
        f"Set {option_name('names_from')} to {first + 1} for names, or to 'none' for values."
    )


def _counts_rows(column: list[str]) -> bool:
    counting = [str(k) for k in range(len(column) + 1)]
    return column in (counting[:-1], counting[1:])


def _are_ids(column: list[str]) -> bool:
    return all(map(is_whole, column)) and len(set(column)) == len(column) > 20


def _after_row_numbers(headings: list[str], cells: Cells, used: list[int]) -> int:
    """How many columns of row numbers precede the names. pandas and R add one at each saving."""
    if len(used) < 2 or not all(map(is_whole, cells(used[0]))):
        return 0
    corner, heading, names = headings[used[0]], headings[used[1]], cells(used[1])
    counting, headed = _counts_rows(cells(used[0])), bool(heading) and heads_names(heading)
    if corner not in ("", "X", "Unnamed: 0"):
        return int(counting and not heads_names(corner) and headed and holds_words(names))
    if not counting:  # Filtering skips row numbers, but before symbols these are Entrez ids.
        return int(headed and holds_words(names) and "symbol" not in heading.lower())
    # R calls a column without a heading X.
    by_r = heading == "X" and "Y" not in headings and all(map(is_whole, names))
    if by_r or headed or holds_words(names):
        return 1 + _after_row_numbers(headings, cells, used[1:5])
    return 0
