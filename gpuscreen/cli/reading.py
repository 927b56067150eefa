"""The flags for reading matrices, and what they do."""

import argparse
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.io import read
from gpuscreen.matrix import Matrix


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
