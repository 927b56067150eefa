"""The flags for reading matrices, and what they do."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.declare import Input, flattened
from gpuscreen.io import read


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


def load_matrix(given: argparse.Namespace, path: str, *, local: bool = False) -> Any:
    """The matrix; with --server its stored dataset, unless `local` or --report needs the values."""
    remote = given.client and not local and not getattr(given, "report", None)
    reader = given.client.read if remote else read
    return reader(path, sample_sheet=given.sample_sheet, **options_given(given, read))
