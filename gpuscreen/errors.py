"""Errors whose message names the input at fault and the remedy."""

import reprlib
from collections.abc import Sequence

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 100


class InputError(ValueError):
    """The data or options cannot be used as given."""


class DeviceError(InputError):
    """The device or kernel that was asked for does not work on this machine."""


def quoted(value: object) -> str:
    """`value` for a message. A long one loses its middle, since names often differ at the end."""
    return _SHORT.repr(value)


def some_of(items: Sequence[object], most: int = 3) -> str:
    """Quote the first few of `items` for a message: ``'a', 'b', 'c' and 7 more``."""
    shown = ", ".join(map(quoted, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def option_name(option: str) -> str:
    """As Python and the command line spell it."""
    return f"{option} (--{option.replace('_', '-')})"
