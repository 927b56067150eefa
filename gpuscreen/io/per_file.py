"""Reading options that are for one of several files, at the command line and in a form.

A value may begin with the name of its file and a colon, as in ``traits.csv:columns``. It then
replaces, for that file, the values that have no prefix. Any other colon is part of the value.
"""

from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Generic, NamedTuple, TypeVar

from gpuscreen.declare import Input
from gpuscreen.errors import InputError, quoted, some_of

ATTACHMENTS = {
    "sample_sheet": "A table with one row a sample, matched by name.",
    "annotation": "A table of ids and gene symbols, such as a .chip file or a GEO platform.",
}
"""The keywords of `read` that are further files."""

Value = TypeVar("Value")


class Given(NamedTuple, Generic[Value]):
    option: str
    value: Value
    files: Sequence[int] = ()
    """The positions of those that its prefix names. Without a prefix, there are none."""


class Prefixes:
    """A file goes by its name as given, by its base name, and by its argument, such as b."""

    def __init__(self, files: Sequence[str], inputs: Sequence[Input] = ()) -> None:
        self._files, self._positions = list(files), dict[str, list[int]]()
        arguments = [each.file for each in inputs[: len(files)]] if len(inputs) > 1 else []
        # Later ones prevail: x.tsv means the file given so, and not also other/x.tsv.
        for names in ([PurePath(file).name for file in files], files, arguments):
            self._positions |= {
                name: [k for k, other in enumerate(names) if other == name]
                for name in filter(None, names)
            }

    def parse(self, option: str, text: str) -> Given[str]:
        named = (name for name in self._positions if text.startswith(f"{name}:"))
        if name := max(named, key=len, default=None):
            return Given(option, text.removeprefix(f"{name}:"), self._positions[name])
        return Given(option, text)

    def positions(self, name: str) -> list[int]:
        """Those of the files that `name` stands for, where it can be nothing but a prefix."""
        if name not in self._positions:
            raise InputError(
                f"The prefix {quoted(name)} is none of the files. Use one of "
                f"{some_of(list(self._positions), 8)}."
            )
        return self._positions[name]


def for_file(given: Iterable[Given[Value]], position: int) -> list[tuple[str, Value]]:
    """The options and values of one file. A prefix with no value leaves its option unset."""
    given = list(given)
    prefixed = [item for item in given if position in item.files]
    replaced = {item.option for item in prefixed}
    common = [item for item in given if not item.files and item.option not in replaced]
    kept = common + [item for item in prefixed if item.value != ""]
    return [(item.option, item.value) for item in kept]
