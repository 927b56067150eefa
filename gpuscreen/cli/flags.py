"""Flags from the library's declarations of its options."""

import argparse
from collections.abc import Iterable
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
) -> Any:
    """Add one flag for each declaration of `owner`, and return their group.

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
    return group


def options_given(given: argparse.Namespace, owner: Owner) -> dict[str, Any]:
    """The options of `owner` that the user set, checked."""
    return options_from_words(owner, words_given(given, owner))


def words_given(given: argparse.Namespace, owner: Owner) -> list[tuple[str, str]]:
    """Each use of a flag of `owner`, as the option's name and the text after it."""
    fields = []
    for name, parameter in parameters(owner).items():
        if name in given:
            words = [str(getattr(given, name))] if parameter.kind is bool else getattr(given, name)
            fields += [(name, word) for word in words]
    return fields


def options_from_words(owner: Owner, words: Iterable[tuple[str, str]]) -> dict[str, Any]:
    return check_keywords(owner, keywords_from_text(owner, words))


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
