"""Flags from the library's declarations of its options."""

import argparse
import csv
from typing import Any

from gpuscreen.declare import (
    REQUIRED,
    Owner,
    Parameter,
    check_keywords,
    keywords_from_text,
    parameters,
)


def add_options(
    parser: argparse.ArgumentParser, owner: Owner, title: str, *, spaced_lists: bool = False
) -> None:
    """Add one flag for each declaration of `owner`.

    A list is a repeated flag. With `spaced_lists` it may also be several words after one flag,
    which suits only commands without file arguments: the list would swallow those.
    """
    group = parser.add_argument_group(title)
    for name, parameter in parameters(owner).items():
        how: dict[str, Any] = {"action": "append", "metavar": _placeholder(parameter)}
        if parameter.kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif parameter.many and spaced_lists:
            how |= {"action": "extend", "nargs": "+"}
        group.add_argument(
            "--" + name.replace("_", "-"),
            dest=name,
            default=argparse.SUPPRESS,
            required=parameter.default is REQUIRED,
            help=_help(parameter, spaced_lists).replace("%", "%%"),
            **how,
        )


def options_given(given: argparse.Namespace, owner: Owner) -> dict[str, Any]:
    """The options of `owner` that the user set, checked."""
    fields = []
    for name, parameter in parameters(owner).items():
        if name not in given:
            continue
        words = getattr(given, name)
        if parameter.kind is bool:
            words = [str(words)]
        elif parameter.kind is str and parameter.many:  # Not numbers: 22,283 is not two of them.
            words = [item for word in words for item in _split(word) or [word]]
        fields += [(name, word) for word in words]
    return check_keywords(owner, keywords_from_text(owner, fields))


def _split(word: str) -> list[str]:
    """Items between commas or line ends, so that ``"$(cat genes.txt)"`` is a list."""
    return [item for row in csv.reader(word.splitlines(), skipinitialspace=True) for item in row]


def _placeholder(parameter: Parameter) -> str:
    if parameter.choices:
        return "{" + ",".join(parameter.choices) + "}"
    return {int: "N", float: "X"}.get(parameter.kind, "TEXT")


def _help(parameter: Parameter, spaced_lists: bool) -> str:
    parts = [parameter.about.help]
    if isinstance(parameter.default, str | int | float):
        parts.append(f"Default: {parameter.default}.")
        if parameter.optional and parameter.kind in (int, float):
            parts.append("May be 'none'.")
    if parameter.many and not spaced_lists:
        commas = " or use commas" if parameter.kind is str else ""
        parts.append(f"For several, repeat the flag{commas}.")
    return " ".join(parts)
