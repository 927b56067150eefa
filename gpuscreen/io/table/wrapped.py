"""Put each row on one line, where a spreadsheet has kept line breaks inside quoted cells."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

_MOST_LINES = 50
_VALUE_CELL = re.compile(rb"\t|[;,] ?[-+]?[0-9.]+ ?[;,\n]")


def unwrapped(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Breaks become spaces, and as many empty lines follow, so later lines keep their numbers."""
    held = b""
    for block in blocks:
        block, held = held + block, b""
        if b'"' not in block or not len(odd := _lines_with_odd_quotes(block)):
            yield block
            continue
        lines = block.split(b"\n")
        opened = -1
        for line in odd.tolist():
            if opened >= 0 and _is_wrapped_row(row := lines[opened : line + 1]):
                lines[opened : line + 1] = [b" ".join(row)] + [b""] * (len(row) - 1)
                opened = -1
            else:
                opened = line
        if opened >= 0 and len(lines) - opened <= _MOST_LINES:  # may close in the next block
            held, lines = b"\n".join(lines[opened:]), [*lines[:opened], b""]
        if block := b"\n".join(lines):
            yield block
    if held:
        yield held


def _lines_with_odd_quotes(block: bytes) -> np.ndarray:
    data = np.frombuffer(block, np.uint8)
    marks = data.compress((data == ord('"')) | (data == ord("\n")))
    quotes = np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1) - 1
    return np.flatnonzero(quotes & 1)


def _is_wrapped_row(lines: list[bytes]) -> bool:
    """False if the quotes are unpaired, as in 5" end, and enclose the values of other rows."""
    if len(lines) > _MOST_LINES:
        return False
    pieces = b"\n".join(lines).replace(b'""', b"").split(b'"')
    return all(
        before[-1:] in b"\t;,| " and not _VALUE_CELL.search(quoted)
        for before, quoted in zip(pieces[::2], pieces[1::2], strict=False)
        if b"\n" in quoted
    )
