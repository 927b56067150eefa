"""Work out the layout of an expression table from its first lines."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.source import MAX_LINES_ABOVE, Line, Reading, Text
from gpuscreen.io.table.annotation import DESIGN_WORDS
from gpuscreen.io.table.columns import Columns, find_columns, heads_names
from gpuscreen.io.table.measures import joined_header
from gpuscreen.io.table.orientation import oriented
from gpuscreen.io.table.selection import STAR_COLUMNS
from gpuscreen.parsing.spelling import (
    COMMENT_MARKS,
    PADDING,
    SEPARATORS,
    evident_decimal_mark,
    filled_width,
    is_number,
    is_text,
    is_whole,
    is_word,
    is_zero_padded,
    mostly_numbers,
    split_line,
    to_width,
)

MAX_COLUMNS = 5_000_000
ROWS_OF_SAMPLES_EXAMINED = 2_000
"""A column of remarks on the samples may be empty far down."""

_LINES_EXAMINED = 40
_COLUMNS_EXAMINED = 24
_CHARACTERS_EXAMINED = 1 << 20
_SET_HEADER = option_name("header_line")


@dataclass(frozen=True)
class Layout:
    """Where a table has its names and values, and how they are written."""

    separator: str
    first_line: int
    """The first line of values, counting from 1."""
    columns: Columns
    decimal_mark: str | None = None
    """Set only if the other mark groups thousands."""
    annotation_rows: list[list[str]] = field(default_factory=list)
    """Rows beside the header that describe the columns."""
    points_may_group: bool = False
    """Whether 1.234 could mean 1234, as it does in German."""


def find_layout(text: Text, reading: Reading, exact: bool) -> Layout:
    name, header_line = reading.name, reading.header_line
    lines = _first_lines(text, header_line or 0, _LINES_EXAMINED, name)
    content = [line for line in lines if line.number == header_line or not _is_comment(line.text)]
    separator = "\t" if exact else _find_separator([line.text for line in content[-8:]])
    if any(line.text.count(separator) > MAX_COLUMNS for line in lines):
        raise InputError(
            f"{name} has more than the limit of {MAX_COLUMNS:,} columns. "
            "Save the table transposed, or as .npy."
        )
    rows = {line.number: split_line(line.text, separator) for line in content}
    if len(rows) < 2:
        raise no_rows(name)
    if header_line:
        if header_line not in rows:
            raise InputError(f"Line {header_line} of {name} is empty. Check {_SET_HEADER}.")
        headers, top = {header_line: _unmarked(rows[header_line])}, header_line + 1
    else:
        comments = {n: split_line(line, separator) for n, line in lines if n not in rows}
        headers, top = _find_headers(rows, comments, reading)
    body = [cells for number, cells in rows.items() if number >= top]
    if not body:
        raise no_rows(name)
    aligned = [_aligned(cells, body, f"{name}, line {n}") for n, cells in sorted(headers.items())]
    first_line, start = max(headers, default=top - 1) + 1, min([top, *headers])
    # Of several rows of headings, the one that tells the columns apart names them.
    header = max(aligned, key=lambda cells: len(set(cells[1:10_000])), default=None)
    if header and reading.variables_in != "columns":
        # A row of merged cells ends early, and has been taken for a title.
        merged = [n for n in (start - 2, start - 1) if sum(map(bool, rows.get(n, [])[1:])) > 1]
        stacked = [*(rows[n] for n in merged), *aligned]
        width = max(map(len, aligned))
        if joined := joined_header([to_width(cells, width) for cells in stacked]):
            header, aligned, start = joined, [], min([start, *merged])
    if header and start < first_line - 1 and _is_index_heading(rows.get(first_line, [])):
        header[0], first_line = rows[first_line][0], first_line + 1
        body = [cells for number, cells in rows.items() if number >= first_line] or body
    if titles := [line.text for line in content if line.number < start]:
        shown = some_of([title.strip(SEPARATORS) for title in titles])
        reading.notes.append(f"Skipped above the table in {name}: {shown}.")
    if not header and body[0][0] == "N_unmapped" and len(body[0]) == 4:
        header = ["gene", *STAR_COLUMNS]
    if not header:
        reading.notes.append(f"{name} has no header, so its columns have no names.")
    width = len(header or body[0])
    body = [to_width(cells, width) for cells in body]
    reading = oriented(reading, header, body)
    sample = body
    if reading.variables_in == "columns" and width < 1_000:
        lines = _first_lines(text, max(rows) + 1, ROWS_OF_SAMPLES_EXAMINED, name)
        further = (split_line(line.text, separator) for line in lines if not _is_comment(line.text))
        sample = body + [cells for cells in further if len(cells) == width]
    label_rows = [to_width(cells, width) for cells in aligned if cells is not header]
    columns = find_columns(header or None, sample, reading, label_rows=label_rows)
    examined = (cells[k] for cells in body for k in columns.values[:500])
    return Layout(
        separator,
        first_line,
        columns,
        reading.decimal_mark or evident_decimal_mark(examined),
        label_rows,
        points_may_group=not exact and separator != ",",
    )


def no_rows(name: str) -> InputError:
    return InputError(f"{name} has no rows of values. Give a header, then one row a variable.")


def is_blank(line: str) -> bool:
    return not line.lstrip(SEPARATORS + PADDING + '"')


def _is_index_heading(cells: list[str]) -> bool:
    """Under several rows of headings, pandas gives the heading of the names a row of its own."""
    return filled_width(cells) == 1 and heads_names(cells[0])


def _is_comment(text: str) -> bool:
    return text.lstrip(' "').startswith(COMMENT_MARKS)


def _first_lines(text: Text, start: int, most: int, name: str) -> list[Line]:
    """The first lines from `start` on that hold anything, comments included."""
    lines: list[Line] = []
    number = uncommented = size = 0
    for number, found in text.lines():
        if number >= start and not is_blank(found):
            lines.append(Line(number, found))
            uncommented += not _is_comment(found)
            size += len(found) if uncommented else 0
        if uncommented == most or (uncommented > 4 and size > _CHARACTERS_EXAMINED):
            break
    if number > MAX_LINES_ABOVE and not uncommented:
        raise InputError(
            f"{name} has no table within the limit of {MAX_LINES_ABOVE:,} lines. "
            "Remove the empty lines and comments above it."
        )
    if not lines and not start:
        raise InputError(f"{name} is empty. Check that it was saved or copied completely.")
    return lines


def _find_separator(texts: list[str]) -> str:
    """A tab if most lines have one, or else the separator that gives most numbers in equal rows."""
    if 2 * sum("\t" in text.strip() for text in texts) > len(texts):
        return "\t"

    def numbers_found(separator: str) -> int:
        by_width: Counter[int] = Counter()
        for text in texts:
            cells = split_line(text[:4096], separator)[:_COLUMNS_EXAMINED]
            by_width[len(cells)] += sum(bool(is_number(cell)) for cell in cells[1:])
        return max(by_width.values(), default=0)

    # Decimal commas cut out more numbers than there are, but only if no semicolon is between them.
    if all(";" in text for text in texts) and numbers_found(";") >= len(texts) - 1 > 0:
        widths = {len(split_line(text[:_CHARACTERS_EXAMINED], ";")) for text in texts[1:]}
        if len(widths) == 1 and all(is_number(split_line(t, ";")[-1]) for t in texts[-2:]):
            return ";"
    # Rows of missing values hold no number, but do hold the separator.
    return max(SEPARATORS, key=lambda mark: (numbers_found(mark), all(mark in t for t in texts)))


def _find_headers(
    rows: dict[int, list[str]], comments: dict[int, list[str]], reading: Reading
) -> tuple[dict[int, list[str]], int]:
    """The rows of headings by line, and the first line of values."""
    top, numeric = _first_row_of_numbers(rows, reading.name)
    if reading.header_line == 0:
        return {}, top
    above = sorted(item for item in (rows | comments).items() if item[0] < top)
    body = [cells for number, cells in rows.items() if number >= top]
    # The first row may end in empty cells, and then says little about the width.
    filled = min(max(map(filled_width, body)), len(rows[top]))
    headers = _headers_above(above, numeric, filled, len(rows[top]))
    lowest = headers[max(headers)] if headers else []
    if len(body) > 1 and _numbers_are_header(body, lowest, top, reading.name):
        return {top: body[0]}, top + 1
    # Rows under the first are annotation if they hold words only. Others are refused as values.
    kept = sorted(headers)[:1]
    for number in sorted(headers)[1:]:
        found = [cell for k in numeric for cell in headers[number][k : k + 1] if cell]
        if any(map(is_number, found)) or not any(map(is_word, found)):
            return {n: headers[n] for n in kept}, number
        kept.append(number)
    for number in [number for number in rows if number >= top][:-1]:
        if not headers or not _describes_columns(rows[number], lowest):
            break
        headers[number], top = rows[number], number + 1
    return headers, top


def _describes_columns(cells: list[str], header: list[str]) -> bool:
    """Whether a row of numbers under the header is annotation, or numbers the replicates."""
    if DESIGN_WORDS.fullmatch(cells[0]):
        return True
    numbers_replicates = heads_names(cells[0]) and all(map(is_whole, filter(None, cells[1:])))
    return numbers_replicates and len(set(header)) < len(header)


def _first_row_of_numbers(rows: dict[int, list[str]], name: str) -> tuple[int, list[int]]:
    """The line where the numbers start, and some of the columns that hold them."""
    last = list(rows.values())[1:][-8:]
    columns = itertools.zip_longest(*(cells[1:] for cells in last), fillvalue="")
    with_numbers = (k for k, column in enumerate(columns, 1) if mostly_numbers(column))
    numeric = list(itertools.islice(with_numbers, _COLUMNS_EXAMINED))
    # Lines such as "Samples: 12" hold numbers too, but are narrower than the headings below them.
    start = widest = 0
    for number, cells in rows.items():
        if filled_width(cells) > widest:
            widest = filled_width(cells)
            if all(is_word(cell) for k in numeric for cell in cells[k : k + 1]):
                start = number
    headed = bool(start and numeric) and len(rows[start]) >= numeric[-1]
    for number, cells in rows.items():
        found = [cells[k] for k in numeric if k < len(cells) and number >= start]
        text = sum(map(is_text, found))
        # Where most cells are empty, a row may have its only numbers in other columns.
        sparse = headed and number > start and not text and any(map(is_number, cells[1:]))
        if (sparse or sum(map(bool, found)) > 2 * text) and 2 * len(found) > len(numeric):
            return number, numeric
    number, cells = list(rows.items())[1]
    raise InputError(
        f"{name} has no columns of numbers: line {number} reads {some_of(cells)}. Give plain "
        "numbers, without units, separated by tabs, commas or semicolons."
    )


def _unmarked(cells: list[str]) -> list[str]:
    """A header without its comment mark, as in "#gene s1 s2" or numpy.savetxt's "# s1 s2"."""
    if not cells[0].startswith("#"):
        return cells
    return [first, *cells[1:]] if (first := cells[0].lstrip("# ")) else cells[1:]


def _headers_above(
    above: list[tuple[int, list[str]]], numeric: list[int], least: int, most: int
) -> dict[int, list[str]]:
    """The nearest run of header lines above the values, which fill `least` to `most` columns."""
    plain: dict[int, list[str]] = {}
    marked: dict[int, list[str]] = {}
    for number, cells in reversed(above):
        if _is_comment(cells[0]):
            unmarked = _unmarked(cells)
            if cells[0][0] == "#" and not marked and least <= filled_width(unmarked) <= most:
                marked = {number: unmarked}
        elif plain:
            if number + 1 not in plain or filled_width(cells) != filled_width(plain[number + 1]):
                break
            plain[number] = cells
        elif (
            least - 1 <= filled_width(cells) <= most or 2 * sum(map(bool, cells)) > len(numeric) + 1
        ):
            plain[number] = cells
    return plain or marked


def _numbers_are_header(body: list[list[str]], above: list[str], line: int, name: str) -> bool:
    """Whether the first row holds numeric sample names rather than values."""
    first, rest = body[0], body[1:]
    headed = heads_names(first[0]) and not heads_names(rest[0][0])
    if above and not (headed and first[0] and not heads_names(above[0])):
        return False  # Without clear signs, the line above is the header and not a title.
    numbers = [cell for cell in first[1:] if len(cell) < 100 and is_number(cell)]
    whole = all(map(is_whole, numbers))
    if above:
        return whole
    if headed or all(len(cells) == len(first) + 1 for cells in rest):
        return True
    if any(map(is_zero_padded, numbers)):
        return True
    # Most ids hold a digit, and the heading over them does not.
    if len(numbers) < 2 or re.fullmatch(r"N_unmapped|[A-Za-z]\S*\d\S*", first[0][:100]):
        return False
    with_points = (cell.replace(",", ".").replace("\u2212", "-") for cell in numbers)
    values = [float(re.sub(r"[^-+\d.eE]|[.,](?=.*[.,])", "", cell)) for cell in with_points]
    if len(set(values)) < len(values) or not (whole or values == sorted(values)):
        return False
    fractions = (not all(map(is_whole, filter(is_number, cells))) for cells in rest)
    if whole and len(rest) > 2 and all(fractions):
        return True
    raise InputError(
        f"{name}, line {line} could be a header or values: {some_of(first)}. Set {_SET_HEADER} "
        f"to {line} if it is the header, or to 0 if there is none."
    )


def _aligned(header: list[str], body: list[list[str]], place: str) -> list[str]:
    """One heading a column: R leaves out the one over the names."""
    header = header[: filled_width(header)]
    size = len(header)
    if any(len(cells) <= size for cells in body[:2]) or not any(
        cells[size] for cells in body if len(cells) > size
    ):
        return header
    if not header or heads_names(header[0]):
        raise InputError(
            f"{place}: the header has {size:,} fields but the rows have {len(body[0]):,}. "
            "Give each column a heading, and put quotes around names that hold the separator."
        )
    return ["", *header]
