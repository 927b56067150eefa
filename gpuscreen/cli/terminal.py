"""Printing for people and for programs. No name from a file can send a terminal a command."""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TextIO

from gpuscreen.errors import InputError

Run = Callable[[argparse.Namespace], None]
"""Carries out a command, given its parsed arguments."""

_WIDEST_CELL = 40


class ExitError(BaseException):
    """Ends the command with this status. Like SystemExit, it passes `except Exception`."""

    def __init__(self, status: int, message: str = "") -> None:
        super().__init__(message)
        self.status = status


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def harmless(text: str) -> str:
    """`text` on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show(text: str = "") -> None:
    """Print lines to standard output."""
    _write(sys.stdout, "\n".join(map(harmless, text.split("\n"))))


def tell(message: str) -> None:
    """Print one line to standard error."""
    _write(sys.stderr, harmless(message))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def wants_progress() -> bool:
    """A bar is for someone watching. In a log it would be thousands of lines."""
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
    text = f"{value:.4g}" if isinstance(value, float) else harmless(str(value))
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 3] + "..."
