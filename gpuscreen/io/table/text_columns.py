"""Cut a text table that is not a matrix, such as a sample sheet, into columns of text.

`layout` finds a matrix's separator and header from where the numbers are. A sample sheet may hold
no numbers, or only those within its text, so here they are found from the widths of the rows.
"""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from gpuscreen.errors import InputError, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.columns import heads_names
from gpuscreen.parsing.numbers import trimmed
from gpuscreen.parsing.spelling import (
    PADDING,
    SEPARATORS,
    filled_width,
    is_number,
    is_text,
    mostly_numbers,
    to_width,
)

MAX_COLUMNS = 16_384

_ROWS_EXAMINED = 200
_UNIT = re.compile(r"-|[(\[][^\d.].*[)\]]")
_ONE_COLUMN = "\0"  # a separator that no text holds

Row = tuple[int, list[str]]
"""The number of a row's last line, and its cells."""


def text_columns(
    text: bytes, reading: Reading, row_names: Set[str], separator: str | None = None
) -> tuple[list[str], list[pa.Array]]:
    """The headings, some of which may be empty, and the cells under each.

    A line that holds one of `row_names` is known not to be the header.
    """
    name = reading.name
    try:
        separator = separator or _find_separator(text, name)
        rows = list(itertools.islice(_rows(text, separator), _ROWS_EXAMINED))
        header, first = _find_header(rows, row_names, name, reading.notes)
        if len(header) > MAX_COLUMNS:
            raise InputError(
                f"{name} has {len(header):,} columns, over the limit of {MAX_COLUMNS:,} for a "
                "table of this kind. Give one row a sample or a score."
            )
        above = rows[first - 1][0] if first else 0
        columns = None
        if len(rows) == _ROWS_EXAMINED:
            columns = _even_columns(text.split(b"\n", above)[-1], separator, len(header))
        body = itertools.islice(_rows(text, separator), first, None)
        return header, columns or _uneven_columns(body, len(header), reading)
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Check its quotes.") from error


def _rows(text: bytes, separator: str) -> Iterator[Row]:
    """The rows that are neither empty nor comments."""
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text), "utf-8")
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip(PADDING) for cell in cells]) for cells in reader)
    return ((number, cells) for number, cells in rows if any(cells) and not _is_comment(cells))


def _is_comment(cells: list[str]) -> bool:
    # "#SampleID" before other headings is a header, and "#N/A" a missing value.
    return cells[0].startswith("#") and (
        cells[0][1:2] in " #" or (filled_width(cells) == 1 and is_text(cells[0]))
    )


def _find_separator(text: bytes, name: str) -> str:
    """The separator that cuts most rows into the same number of cells."""

    def first_rows(separator: str) -> list[list[str]]:
        try:
            return [cells for _, cells in itertools.islice(_rows(text, separator), _ROWS_EXAMINED)]
        except csv.Error:  # under the wrong separator a long line is one oversized cell
            return []

    def even_share(separator: str) -> float:
        rows = first_rows(separator)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        return max(widths.values(), default=0) / max(len(rows), 1)

    lines = [cells[0] for cells in first_rows(_ONE_COLUMN)]
    numbers = list(itertools.dropwhile(is_text, lines))
    if numbers and not any(map(is_text, numbers)):  # one column, perhaps with decimal commas
        heading = lines[-len(numbers) - 1] if len(lines) > len(numbers) else ""
        if not heading and all(re.fullmatch(r"[1-9]\d*,\d+", line) for line in numbers):
            raise InputError(
                f"{name} could hold one column with decimal commas, or two columns: "
                f"{some_of(numbers)}. Add a header."
            )
        if "," not in heading or not all("," in line for line in numbers):
            return _ONE_COLUMN
    best = max(SEPARATORS.strip(" "), key=even_share)
    if even_share(best) >= 0.5:
        return best
    return " " if even_share(" ") > 0.7 else best if even_share(best) else _ONE_COLUMN


def _find_header(
    rows: list[Row], row_names: Set[str], name: str, notes: list[str]
) -> tuple[list[str], int]:
    """One heading a column, and the position in `rows` of the first row below them."""
    cells = [row for _, row in rows]
    if not cells:
        raise InputError(f"{name} is empty. Check that it was saved or copied completely.")
    widths = [filled_width(row) for row in cells]
    usual = sorted(widths)[len(widths) // 2]
    lower = itertools.zip_longest(*cells[len(cells) // 2 :], fillvalue="")
    numeric = [k for k, column in enumerate(lower) if _holds_numbers(column)]

    def is_data(row: list[str]) -> bool:
        found = [row[k] for k in numeric if k < len(row) and row[k]]
        if row_names:
            return not row_names.isdisjoint(row)
        return bool(found) and not any(map(is_text, found)) and not (row[0] and heads_names(row[0]))

    top = next(k for k, width in enumerate(widths) if width >= usual)  # titles are narrower
    if usual == 1 and numeric:
        top = max(next((k for k, row in enumerate(cells) if is_data(row)), 1) - 1, 0)
    below = cells[top + 1] if top + 2 < len(cells) else []
    if "" in cells[top][1 : widths[top]] and all(below) and any(map(heads_names, below)):
        top += not is_data(below)  # merged cells that group the headings below them
    if not is_data(cells[top]):
        header, first = cells[top][: widths[top]], top + 1
    elif top and widths[top - 1] >= usual - 1:
        header, first = cells[top - 1][: widths[top - 1]], top
    else:
        header, first = [""] * max(widths), top
        notes.append(f"{name} has no header, so its columns are numbered.")
    if first == len(cells):
        raise InputError(f"{name} has no rows. Give a header, then the rows below it.")
    if titles := [" ".join(row).strip() for row in cells[: max(first - any(header), 0)]]:
        notes.append(f"Skipped above the table in {name}: {some_of(titles)}.")
    if header and header[0] and first + 1 < len(cells) and _are_units(cells[first]):
        notes.append(f"The row of units under the header of {name} was skipped.")
        first += 1
    # R leaves out the heading over the row names.
    if max(widths[first:]) == len(header) + 1 and min(map(len, cells[first:])) > len(header):
        header = ["", *header]
    return header, first


def _are_units(row: list[str]) -> bool:
    """Whether the row has no name, and only dashes or units in brackets."""
    return not row[0] and all(map(_UNIT.fullmatch, filter(None, row)))


def _holds_numbers(column: tuple[str, ...]) -> bool:
    return any(map(is_number, column)) and mostly_numbers(column)


def _even_columns(body: bytes, separator: str, width: int) -> list[pa.Array] | None:
    """The columns of a long table, quickly, or None unless it is a plain rectangle."""
    # Looking for one byte is far quicker than looking for two.
    commented = b"#" in body and (b"\n#" in body or body.startswith(b"#"))
    quoted = b'"' in body
    if separator == " " or commented or (quoted and b' "' in body):
        return None
    names = [str(k) for k in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(column_names=names, block_size=1 << 22),
            arrow_csv.ParseOptions(
                delimiter=separator.replace(_ONE_COLUMN, "\t"), newlines_in_values=quoted
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [trimmed(column.combine_chunks()) for column in table.columns]
    filled = functools.reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    return columns if filled.false_count == 0 else [column.filter(filled) for column in columns]


def _uneven_columns(rows: Iterator[Row], width: int, reading: Reading) -> list[pa.Array]:
    """The columns, with empty cells where a row stops short."""
    columns: list[list[str]] = [[] for _ in range(width)]
    for number, cells in rows:
        reading.allowance.spend(8 * width)
        if filled_width(cells) > width:
            raise InputError(
                f"{reading.name}, line {number} has {len(cells):,} fields under {width:,} "
                "headings. Give each column a heading, and put quotes around text that holds the "
                "separator."
            )
        for column, cell in zip(columns, to_width(cells, width), strict=True):
            column.append(cell)
    return [pa.array(column, pa.string()) for column in columns]
