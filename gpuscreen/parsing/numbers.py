"""Turn cells of text into numbers."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuscreen.errors import InputError, option_name, quoted
from gpuscreen.parsing.spelling import (
    DECIMAL_MARKS,
    GROUP_MARKS,
    INFINITY,
    LOG_OF_ZERO,
    MISSING_NUMBER,
    NUMBER,
    PADDING,
    grouped_number,
    is_label,
    is_number,
)

_MISSING = pa.array(MISSING_NUMBER)
_SET_MARK = f"Set {option_name('decimal_mark')} to 'point' or 'comma'."


def to_numbers(text: pa.Array, decimal_mark: str | None = None) -> tuple[np.ndarray, pa.Array]:
    """The values, infinite where a cell is no number, and the cells with missing ones as null.

    Without a `decimal_mark`, a point and a comma are both one.
    """
    if not len(text):
        return np.empty(0), text
    if decimal_mark != "comma":
        try:
            text[:: len(text) // 512 + 1].cast(pa.float64())  # failing is slow, so try a few cells
            return text.cast(pa.float64()).to_numpy(), text
        except pa.ArrowInvalid:
            pass
    text = _with_missing_as_null(trimmed(text))
    plain = _ungrouped(text, decimal_mark)
    if may_hold(plain, ","):
        validity, offsets, data = plain.buffers()
        pointed = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b",", b".")))
        plain = pa.Array.from_buffers(text.type, len(text), [validity, offsets, pointed])
    if may_hold(plain, "\u2212"):
        plain = pc.replace_substring(plain, "\u2212", "-")
    try:
        values = plain.cast(pa.float64())
    except pa.ArrowInvalid:
        readable = pc.match_substring_regex(plain, f"^{NUMBER}$")
        values = pc.if_else(readable, plain, "inf").cast(pa.float64())
    return values.to_numpy(zero_copy_only=False), text


def finite_numbers(
    text: pa.Array, decimal_mark: str | None, name: str, place: Callable[[int], str]
) -> tuple[np.ndarray, pa.Array]:
    """As `to_numbers`, but refuse a cell that is no number. `place` says where a cell is."""
    values, written = to_numbers(text, decimal_mark)
    if np.isinf(values).any():
        position = int(np.isinf(values).argmax())
        cell = text[position].as_py()
        remedy = "Write a plain number, or NA for a missing value."
        if re.fullmatch(INFINITY, cell.strip()) and cell.strip()[0] in "-\u2212":
            remedy = LOG_OF_ZERO
        elif is_label(cell):
            remedy += f" If the column is annotation, list it in {option_name('skip_columns')}."
        elif is_number(cell) and "e" not in cell.lower():
            remedy = f"Use one decimal mark throughout. {_SET_MARK}"
        raise InputError(
            f"{name} has a value that is not a finite number: {quoted(cell)} ({place(position)}). "
            + remedy
        )
    return values, written


def spellings(text: pa.Array, points_may_group: bool) -> dict[str, int]:
    """The position of the first cell in each style of number that bears on the decimal mark.

    The styles are a decimal mark ("," or "."), a mark that could also group thousands (",?" or
    ".?"), no mark (""), and no mark in a number of thousands ("1000").
    """
    found = {}
    marks = [mark for mark in ",." if may_hold(text, mark)]
    for mark in marks:
        for cells in (text[:64], text):  # the first few nearly always settle it
            marked = pc.match_substring(cells, mark)
            if mark == "," or points_may_group:
                grouped = rf"^[^0-9]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"
                doubtful = pc.match_substring_regex(cells, grouped)
                found[mark + "?"] = _first(doubtful)
                marked = pc.and_not(marked, doubtful)
            found[mark] = _first(marked)
            if found[mark] >= 0:
                break
    if found.get(",", -1) < 0 and found.get(".", -1) < 0:
        for spelling, pattern in (("", "^[^.,]*[0-9][^.,]*$"), ("1000", "^-?[1-9][0-9]{3,}$")):
            # Among whole numbers only, a failed search would be slow and tell little.
            parts = (text[:512], text) if marks or not spelling else (text[:512],)
            matches = (pc.match_substring_regex(cells, pattern) for cells in parts)
            found[spelling] = next((k for k in map(_first, matches) if k >= 0), -1)
    return {spelling: position for spelling, position in found.items() if position >= 0}


def check_decimal_marks(examples: Mapping[str, str], name: str, usual: str = ",.") -> None:
    """Refuse numbers whose commas or points could be grouping thousands.

    Where every number has three digits after its mark, only a `usual` mark is trusted.
    """
    comma, point = (examples.get(mark) or examples.get(mark + "?") for mark in ",.")
    if comma and point:
        raise InputError(f"{name} has both {comma} and {point}. {_SET_MARK}")
    doubted = "" in examples or ("," if comma else ".") not in usual
    if doubted and (comma or point) and not examples.keys() & {",", ".", "1000"}:
        raise InputError(
            f"In {name}, {comma or point} could be a decimal or a number of thousands. {_SET_MARK}"
        )


def trimmed(text: pa.Array) -> pa.Array:
    return pc.utf8_trim(text, PADDING) if may_hold(text, PADDING) else text


def flags(booleans: pa.Array) -> np.ndarray:
    return booleans.to_numpy(zero_copy_only=False, writable=True)


def _first(booleans: pa.Array) -> int:
    return pc.index(booleans, True).as_py()


def may_hold(text: pa.Array, characters: str) -> bool:
    """A quick test: False only if no cell holds any of `characters`."""
    data = text.buffers()[2].to_pybytes()
    return any(character.encode()[0] in data for character in characters)


def _with_missing_as_null(text: pa.Array) -> pa.Array:
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1)
    # Only cells that are empty or end in something other than a digit need looking up.
    last = np.append(np.frombuffer(data, np.uint8), np.uint8(0)).take(ends[1:] - 1)
    odd = np.flatnonzero((last < ord("0")) | (last > ord("9")) | (ends[1:] == ends[:-1]))
    present = np.ones(len(text), bool)
    present[odd] = ~flags(pc.is_in(pc.ascii_lower(text.take(odd)), _MISSING))
    return pa.Array.from_buffers(
        text.type, len(text), [pa.array(present).buffers()[1], offsets, data]
    )


def _ungrouped(text: pa.Array, decimal_mark: str | None) -> pa.Array:
    other = ".,".replace(DECIMAL_MARKS[decimal_mark], "") if decimal_mark else ""
    marks = GROUP_MARKS + other
    if not may_hold(text, marks):
        return text
    grouped = pc.match_substring_regex(text, f"^{grouped_number(marks)}$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
    return pc.replace_substring(text, other, "?") if other else text  # the wrong decimal mark
