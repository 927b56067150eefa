"""Declare an option or a result field once, for every interface.

A declaration is an annotation such as ``Annotated[float, About("Error rate.", above=0, below=1)]``
on a dataclass field or a keyword parameter. Validation in the library, the command line's flags
and the service's models are all derived from it through `parameters`.
"""

import csv
import difflib
import functools
import inspect
import math
import numbers
import operator
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    Literal,
    ParamSpec,
    Protocol,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    overload,
)

import numpy as np

from gpuscreen.errors import InputError, quoted

REQUIRED = inspect.Parameter.empty

Owner = Callable[..., Any]
"""A dataclass or a function with declared parameters."""

Keywords = ParamSpec("Keywords")
Outcome = TypeVar("Outcome", covariant=True)

_EXAMPLES = "\n\nExamples\n--------"
_BOUNDS = {
    "above": operator.gt,
    "at_least": operator.ge,
    "below": operator.lt,
    "at_most": operator.le,
}
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_KIND_NAMES = {float: "a number", int: "a whole number", bool: "true or false", str: "text"}


@dataclass(frozen=True)
class About:
    """The meaning and bounds of a declared value.

    `local` marks an option that names a path or a machine's resources, which HTTP does not accept.
    `row` is, for a field that is a table, the dataclass that declares its columns.
    """

    help: str
    above: float | None = None
    at_least: float | None = None
    below: float | None = None
    at_most: float | None = None
    local: bool = False
    row: type | None = None


@dataclass(frozen=True)
class Input:
    """An argument of a call that holds data."""

    name: str
    help: str
    required: bool = True
    several: str | None = None
    """What they are called, if it may be a list of matrices or a dict of them by name."""
    holds: Literal["gene_sets", "genes"] | None = None
    """What it is, if not the matrix or the scores that are analysed."""

    @property
    def file(self) -> str:
        """Its name where it is a file: on the command line, and in a form."""
        return "file" if self.name == "data" else self.name


@dataclass(frozen=True)
class Parameter:
    """One declaration, taken apart."""

    name: str
    annotation: Any
    default: Any
    about: About
    kind: type
    """The type of one value: float, int, bool or str for an option."""
    choices: tuple[str, ...]
    optional: bool
    """Whether None is allowed."""
    many: bool
    """Whether a sequence of values is allowed as well as one."""

    def check(self, value: Any) -> Any:
        """Return `value` as plain Python values of the declared type, or raise InputError."""
        if value is None and self.optional:
            return None
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if self.many and isinstance(value, list | tuple | range) and len(value):
            return [self._check_one(item) for item in value]
        return self._check_one(value)

    @property
    def lists_names(self) -> bool:
        """Not numbers, since 22,283 is not two of them."""
        return self.many and self.kind is str

    def values_in(self, text: str) -> list[Any]:
        if not self.lists_names:
            return [self._from_text(text)]
        rows = csv.reader(text.splitlines(), skipinitialspace=True)
        return [item for row in rows for item in row] or [text]

    def as_text(self, value: Any) -> Any:
        """`value` for a query, from which `values_in` gives it back."""
        if not self.lists_names:
            return value
        names = [value] if isinstance(value, str) else value
        return ['"' + name.replace('"', '""') + '"' for name in names]

    def _from_text(self, text: str) -> Any:
        """Text that spells no value stays text, for `check` to refuse in its own words."""
        if self.kind is str:
            return text
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
        return _WORDS.get(text.lower(), text)

    def _check_one(self, value: Any) -> Any:
        if not self._accepts(value):
            raise InputError(f"{self.name} must be {self.requirement}, not {quoted(value)}.")
        return self.kind(value)

    def _accepts(self, value: Any) -> bool:
        if self.kind is str:
            return isinstance(value, str) and (not self.choices or value in self.choices)
        if self.kind is bool or isinstance(value, bool):
            return self.kind is bool and isinstance(value, bool | np.bool_)
        if (
            not isinstance(value, numbers.Real) or not -1e308 < cast(float, value) < 1e308
        ):  # NaN fails too
            return False
        if self.kind is int and value != math.floor(value):
            return False
        return all(_BOUNDS[word](value, bound) for word, bound in self.bounds.items())

    @functools.cached_property
    def bounds(self) -> dict[str, float]:
        return {word: bound for word in _BOUNDS if (bound := getattr(self.about, word)) is not None}

    @property
    def requirement(self) -> str:
        """What is accepted, in words: ``a number above 0 and below 1``."""
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        limits = (f"{word.replace('_', ' ')} {bound:,}" for word, bound in self.bounds.items())
        return f"{_KIND_NAMES[self.kind]} {' and '.join(limits)}".strip()


@functools.cache
def parameters(owner: Owner) -> dict[str, Parameter]:
    """The declared fields of a dataclass, or the declared parameters of a function."""
    return {
        name: _take_apart(name, parameter.annotation, parameter.default)
        for name, parameter in inspect.signature(owner).parameters.items()
        if get_origin(parameter.annotation) is Annotated
    }


def _take_apart(name: str, declaration: Any, default: Any) -> Parameter:
    annotation, about = get_args(declaration)
    is_union = get_origin(annotation) in (Union, types.UnionType)
    members = get_args(annotation) if is_union else (annotation,)
    first = members[0]
    choices = get_args(first) if get_origin(first) is Literal else ()
    return Parameter(
        name=name,
        annotation=annotation,
        default=default,
        about=about,
        kind=str if choices else first,
        choices=choices,
        optional=type(None) in members,
        many=any(get_origin(member) is Sequence for member in members),
    )


def check_keywords(owner: Owner, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `keywords` against the declarations of `owner`."""
    declared = parameters(owner)
    for name in keywords.keys() - declared.keys():
        close = difflib.get_close_matches(name, declared, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(declared)}."
        raise InputError(f"There is no option {quoted(name)}. {hint}")
    for name, parameter in declared.items():
        if parameter.default is REQUIRED and name not in keywords:
            raise InputError(f"{name} is required. {parameter.about.help}")
    return {name: declared[name].check(value) for name, value in keywords.items()}


def remote_parameters(owner: Owner) -> dict[str, Parameter]:
    """Those that a service accepts."""
    return {name: item for name, item in parameters(owner).items() if not item.about.local}


def check_remote(owner: Owner, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Like `check_keywords`, for a call that a service is to run."""
    local = parameters(owner).keys() - remote_parameters(owner).keys()
    for name in sorted(local):
        if keywords.get(name) is not None:
            raise InputError(
                f"{name} names a path or a machine's resources, so it is not accepted over HTTP. "
                "Leave it out."
            )
    return check_keywords(owner, {name: v for name, v in keywords.items() if name not in local})


def keywords_from_text(owner: Owner, fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The values, not yet checked, that flags or a form spell.

    A list is a repeated field. Names may also have commas or line ends between them, as in CSV.
    """
    declared = parameters(owner)
    values: dict[str, list[Any]] = {}
    for name, text in fields:
        values.setdefault(name, []).extend(
            declared[name].values_in(text) if name in declared else [text]
        )
    for name in values.keys() & declared.keys():
        if len(values[name]) > 1 and not declared[name].many:
            raise InputError(f"{name} was given {len(values[name])} times. Give it once.")
    return {name: items[0] if len(items) == 1 else items for name, items in values.items()}


def flattened(
    inputs: Sequence[Input], arguments: Sequence[Any]
) -> tuple[list[Any], list[str] | None]:
    """Each matrix among the `arguments` of a call, and their names if they came as a dict."""
    if not sum(each.required for each in inputs) <= len(arguments) <= len(inputs):
        needed = " and ".join(each.name for each in inputs)
        raise InputError(
            f"Got {len(arguments)} arguments. Give {needed}, and then options by name."
        )
    if inputs[0].several and isinstance(several := arguments[0], Mapping | list | tuple):
        if isinstance(several, Mapping):
            if len(set(names := list(map(str, several)))) < len(names):
                raise InputError(f"Some of {quoted(list(several))} read alike. Rename them.")
            return list(several.values()), names
        return list(several), None
    each = zip(inputs, arguments, strict=False)
    return [data for declared, data in each if declared.required or data is not None], None


class CallWithOptions(Protocol[Keywords, Outcome]):
    """The first form shows editors the options. The second allows arrays in place of names."""

    __name__: str

    @overload
    def __call__(self, data: Any, /, *_: Keywords.args, **options: Keywords.kwargs) -> Outcome: ...
    @overload
    def __call__(self, *data: Any, **options: Any) -> Outcome: ...


def with_options(
    owner: Callable[Keywords, Any],
) -> Callable[[Callable[..., Outcome]], CallWithOptions[Keywords, Outcome]]:
    """Show the options of `owner` in the signature and help of a function with ``**options``."""

    def decorate(function: Any) -> Any:
        signature, declared = inspect.signature(function), parameters(owner)
        *named, _ = signature.parameters.values()
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in declared.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(parameters=[*named, *keywords])
        entries = [
            f"{name} : {option.requirement}{', or a list' if option.many else ''}\n"
            f"    {option.about.help}"
            for name, option in declared.items()
        ]
        text, heading, examples = (inspect.getdoc(function) or "").partition(_EXAMPLES)
        listing = "\n".join(["\n\nOther Parameters\n----------------", *entries])
        function.__doc__ = text + listing + heading + examples
        return function

    return decorate


def description(owner: Owner) -> tuple[str, str]:
    """The first line of its docstring, and the rest up to any example."""
    text = (inspect.getdoc(owner) or "").partition(_EXAMPLES)[0]
    summary, _, details = text.partition(">>>")[0].partition("\n")
    return summary, details
