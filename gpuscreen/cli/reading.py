"""The flags for reading matrices, and what they do."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.declare import Input, flattened
from gpuscreen.io import read
from gpuscreen.matrix import Matrix


def add_inputs(parser: argparse.ArgumentParser, inputs: Sequence[Input]) -> None:
    for each in inputs:
        count = "+" if each.several else None if each.required else "?"
        about = re.sub(r"`(\w+)`", r"--\1", each.help)
        parser.add_argument(each.file, metavar=each.file.upper(), nargs=count, help=about)


def paths_given(given: argparse.Namespace, inputs: Sequence[Input]) -> list[str]:
    return flattened(inputs, [getattr(given, each.file) for each in inputs])[0] if inputs else []


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sample-sheet", metavar="FILE", help="A table with one row a sample, matched by name."
    )
    add_options(parser, read, "reading")


def read_matrix(given: argparse.Namespace, path: str) -> Matrix:
    reading = options_given(given, read)
    return read(path, sample_sheet=given.sample_sheet, **reading)


def load_matrix(given: argparse.Namespace, path: str) -> Any:
    """The matrix, or with --server its stored dataset, unless a report will need the values."""
    if given.client is None or getattr(given, "report", None):
        return read_matrix(given, path)
    return given.client.read(path, sample_sheet=given.sample_sheet, **options_given(given, read))
