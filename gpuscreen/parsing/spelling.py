"""How cells are written: separators, quotes, numbers and missing values."""

import csv
import re
from collections.abc import Iterable, Sequence

SEPARATORS = "\t;,| "
PADDING = " \t\xa0\u202f\u200b\x1a"
COMMENT_MARKS = ("#", "!", "^")  # the last two are GEO's
MISSING = frozenset(
    {"", "-", "--", "\u2013", "\u2014", ".", "?", "missing", "none", "null", "(null)", "\\n"}
    | {"na", "n/a", "n.a.", "<na>", "nd", "n.d.", "nan", "-nan"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?"}
    | {"#calc!", "#spill!", "#wert!", "#zahl!", "#valeur!", "#nombre!", "#n/d", "#n/b", "#n/v"}
)
# In a sample sheet, "filtered" is a treatment like any other.
MISSING_NUMBER = MISSING | {"filtered"}
LOG_OF_ZERO = (
    "Minus infinity is usually the log of 0. Take log(1 + x) of the original values instead, or "
    "write NA for a missing value."
)
NUMBER = "[-+\u2212]?([0-9]+([.,][0-9]+|[.])?|[.,][0-9]+)([eE][-+]?[0-9]+)?"
INFINITY = "(?i)[-+\u2212]?(inf|infinity|\u221e)"
DECIMAL_MARKS = {"point": ".", "comma": ","}
GROUP_MARKS = " \xa0\u202f'\u2019"
"""Marks that can only group thousands."""


def grouped_number(marks: str) -> str:
    """A pattern for a number with its thousands grouped by one of `marks`."""
    decimal = "".join(mark for mark in ".," if mark not in marks)
    return f"[-+\u2212]?[1-9][0-9]{{0,2}}([{marks}][0-9]{{3}})+([{decimal}][0-9]+)?"


is_number = re.compile("|".join([NUMBER, *map(grouped_number, [",", ".", GROUP_MARKS])])).fullmatch
_NEARLY_A_NUMBER = re.compile(INFINITY + r"|\W*\d[\W\d]*")
_DATE_OR_LIST = re.compile(r"\d[\d.]*([-/:; ]\d[\d.]*)*[-/:;]\d[\d.]*|\d\d?\.\d\d?\.\d{2,4}")


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in MISSING_NUMBER


def is_word(cell: str) -> bool:
    """Whether a cell is text that was never meant as a value, unlike <0.1 or -Inf."""
    return is_text(cell) and not _NEARLY_A_NUMBER.fullmatch(cell)


def is_label(cell: str) -> bool:
    """Whether a cell is a word, a date, a time or a list of numbers."""
    return is_word(cell) or bool(_DATE_OR_LIST.fullmatch(cell))


def is_whole(cell: str) -> bool:
    return cell.isascii() and cell.isdigit()


def is_zero_padded(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == "0" and cell[1].isdigit()


def mostly_numbers(column: Sequence[str]) -> bool:
    present = [cell for cell in column if cell.lower() not in MISSING_NUMBER]
    numbers = sum(bool(is_number(cell)) for cell in present)
    return any(column) and 2 * numbers >= len(present)


def evident_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if a cell such as 1,234.5 or 1.234.567 shows that thousands are grouped."""
    for cell in cells:
        if cell.count(",") + cell.count(".") > 1 and is_number(cell):
            return "point" if re.fullmatch(grouped_number(","), cell) else "comma"
    return None


def split_line(line: str, separator: str) -> list[str]:
    """The cells of a line, without their quotes and padding."""
    if not any(mark in line for mark in '"' + PADDING.replace(separator, "") + " "):
        return line.split(separator)  # far quicker, for a million columns
    if separator == " ":
        line = line.strip(PADDING)
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell beyond the module's limit, which is global and not ours to change
        cells = line.split(separator)
    return [cell.strip(PADDING) for cell in cells] or [""]


def filled_width(cells: list[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((k for k in range(len(cells), 0, -1) if cells[k - 1]), 0)


def to_width(cells: list[str], width: int) -> list[str]:
    """The cells, cut short or padded with empty ones."""
    return cells[:width] + [""] * (width - len(cells))


def separator_of_header(line: str) -> str:
    """A tab, unless a spreadsheet has saved the file again with another separator."""
    if "\t" in line.strip():
        return "\t"
    return max(";,", key=line.count) if re.search("[;,]", line) else " "
