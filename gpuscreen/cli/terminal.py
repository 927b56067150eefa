"""Printing text and JSON. Control characters are escaped, since names come from files."""

import argparse
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TextIO

from gpuscreen.errors import InputError

_WIDEST_CELL = 40


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def add_command(commands: Any, name: str, summary: str, details: str = "") -> Parser:
    return commands.add_parser(
        name.replace("_", "-"), help=summary.replace("%", "%%"), description=f"{summary}\n{details}"
    )


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(text: str = "") -> None:
    """Print lines to standard output."""
    _write(sys.stdout, "\n".join(map(printable, text.split("\n"))))


def tell(message: str) -> None:
    """Print one line to standard error."""
    _write(sys.stderr, printable(message))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def wants_progress() -> bool:
    """Only on a terminal: in a log, a progress bar would be thousands of lines."""
    return sys.stderr.isatty()


def tell_notes(notes: Iterable[str]) -> None:
    for note in notes:
        tell(f"Note: {note}")


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print JSON instead of a summary.")


def show_json(fields: object) -> None:
    print(json.dumps(fields, allow_nan=False))


def show_json_pieces(pieces: Iterable[bytes]) -> None:
    """As `show_json` would print them: with all but printable ASCII escaped."""
    for piece in pieces:
        text = piece.decode()
        if not text.isascii() or "\x7f" in text:
            text = re.sub("[^ -~]+", lambda found: json.dumps(found[0])[1:-1], text)
        sys.stdout.write(text)
    print()


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."
