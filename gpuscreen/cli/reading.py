"""The flags for reading matrices, and what they do."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpuscreen.cli.flags import add_options, options_from_words, words_given
from gpuscreen.declare import Input, flattened
from gpuscreen.errors import InputError, option_name
from gpuscreen.io import read
from gpuscreen.io.per_file import ATTACHMENTS, Prefixes, for_file

_FOR_ONE_FILE = (
    "A value is for every file, unless it begins with a file's name and a colon, as in "
    "--variables-in traits.csv:columns."
)


class InputFile(NamedTuple):
    path: str
    options: dict[str, Any]
    """How to read it."""
    attachments: dict[str, str]
    """The paths of its sample sheet and its annotation, if it has them."""

    @property
    def paths(self) -> list[str]:
        return [self.path, *self.attachments.values()]


def add_inputs(parser: argparse.ArgumentParser, inputs: Sequence[Input]) -> None:
    """Add the files, and the flags for reading them."""
    for each in inputs:
        count = "+" if each.several else None if each.required else "?"
        about = re.sub(r"`(\w+)`", r"--\1", each.help)
        parser.add_argument(each.file, metavar=each.file.upper(), nargs=count, help=about)
    group = add_options(parser, read, "reading")
    if len(inputs) > 1 or inputs[0].several:
        group.description = _FOR_ONE_FILE
    for name, about in ATTACHMENTS.items():
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, metavar="FILE", action="append", default=[], help=about)


def files_given(given: argparse.Namespace, inputs: Sequence[Input]) -> list[InputFile]:
    """Each file with its own reading options, which are checked before any file is read."""
    if not inputs:
        return []
    paths, _ = flattened(inputs, [getattr(given, each.file) for each in inputs])
    prefixes = Prefixes(paths, inputs)
    words = [prefixes.parse(*item) for item in words_given(given, read)]
    attached = [prefixes.parse(name, word) for name in ATTACHMENTS for word in getattr(given, name)]
    return [
        InputFile(path, options_from_words(read, for_file(words, k)), _once(for_file(attached, k)))
        for k, path in enumerate(paths)
    ]


def _once(attachments: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in attachments]
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"{option_name(name)} was given {names.count(name)} times for one file. Give it "
                "once, or begin each with the name of its file and a colon."
            )
    return dict(attachments)


def load_matrix(given: argparse.Namespace, file: InputFile, *, local: bool = False) -> Any:
    """The matrix; with --server its stored dataset, unless `local` or --report needs the values."""
    remote = given.client and not local and not getattr(given, "report", None)
    reader: Any = given.client.read if remote else read
    return reader(file.path, **file.attachments, **file.options)
