"""Read an Excel workbook, by turning a worksheet into a tab-separated table."""

import datetime
import itertools
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.formats.text import read_lines
from gpuscreen.io.source import BLOCK_BYTES, Reading, Text, refusing_damage
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.spelling import is_number

_SPACED = str.maketrans("\t\r\n\0", "    ")


def read_workbook(reading: Reading) -> Matrix:
    name, blocks = worksheet(reading)
    return replace(read_lines(Text(blocks), reading, exact=True), format=f"xlsx, worksheet {name}")


def worksheet(reading: Reading, row_names: Set[str] = frozenset()) -> tuple[str, Iterator[bytes]]:
    """The name of the worksheet to read, and its rows as tab-separated lines.

    Unless `sheet` names it, it is the only visible one that is not empty. Among several, it is the
    one that lists most of `row_names` or, if none are given, the one that holds numbers.
    """
    with refusing_damage(reading.file), reading.file.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
        if reading.sheet is None:
            visible = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
            names = visible or [tab.name for tab in tabs]
        else:
            names = [reading.choose("sheet", [tab.name for tab in tabs])]
        sheets = {}
        for name in names:
            if (sheet := _sheet(book, name, reading)).height:
                sheets[name] = sheet
        if not sheets:
            raise InputError(f"{reading.name} is empty. Check that it was saved completely.")
        likely = [name for name in sheets if len(sheets) > 1 and _fits(sheets[name], row_names)]
    name = reading.choose("sheet", likely or list(sheets))
    if likely:
        reading.notes.append(f"Of the worksheets of {reading.name}, {quoted(name)} was read.")
    return name, _blocks(sheets[name], reading)


def _sheet(book: CalamineWorkbook, name: str, reading: Reading) -> Any:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    except Exception as error:
        if "limit exceeded" not in str(error):
            raise
        raise InputError(
            f"Worksheet {quoted(name)} of {reading.name} is too large: {error}. Delete any stray "
            "cells far from the table, or save it as text."
        ) from error
    reading.allowance.spend(8 * sheet.height * sheet.width)
    return sheet


def _fits(sheet: Any, row_names: Set[str]) -> bool:
    rows = (map(_text, row) for row in sheet.iter_rows())
    if row_names:
        return 2 * sum(not row_names.isdisjoint(cells) for cells in rows) > len(row_names)
    return sum(any(map(is_number, cells)) for cells in itertools.islice(rows, 200)) > 1


def _blocks(sheet: Any, reading: Reading) -> Iterator[bytes]:
    lines: list[bytes] = []
    size = 0
    for row in sheet.iter_rows():
        lines.append("\t".join(map(_text, row)).encode() + b"\n")
        reading.allowance.spend(len(lines[-1]))  # one shared string can fill any number of cells
        size += len(lines[-1])
        if size > BLOCK_BYTES:
            yield b"".join(lines)
            lines, size = [], 0
    yield b"".join(lines)


def _text(cell: Any) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    text = str(cell).translate(_SPACED)
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
