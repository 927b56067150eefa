"""The registry of calls, from which the command line, the client, HTTP and the page are built.

Listing the names loads nothing heavy, and `call` loads only the part of the library that it needs.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from gpuscreen.declare import Input, Owner, description

SCREENS = {
    "auto": "Find variables correlated with another in the same matrix.",
    "cross": "Find variables of one matrix correlated with those of another.",
    "persistent": "Find variables with an edge in every treatment.",
}
ANALYSES = ("detect", "fit", "discover", "screen", "multistage")
"""The mixture calls that take scores, or a matrix with labels."""
JOBS = (*SCREENS, *ANALYSES, "design")
"""The calls that a service runs as jobs."""
QUERIES = ("boundaries", "limit_law")
"""The mixture calls that it answers at once."""


@dataclass(frozen=True)
class Call:
    name: str
    group: Literal["screens", "mixture"]
    summary: str
    function: Callable[..., Any]
    options: Owner
    """What declares them."""
    inputs: tuple[Input, ...]

    @property
    def returns(self) -> type:
        return inspect.signature(self.function).return_annotation

    def arguments(self, data: list[Any], names: list[str] | None = None) -> list[Any]:
        """The positional arguments for some matrices or tables; see `declare.flattened`."""
        if not any(declared.several for declared in self.inputs):
            return data
        return [dict(zip(names, data, strict=True)) if names else data]


@functools.cache
def call(name: str) -> Call:
    return _screen(name) if name in SCREENS else _mixture(name)


def _screen(name: str) -> Call:
    from gpuscreen.correlation import screens
    from gpuscreen.correlation.kinds import KINDS

    kind = KINDS[name]
    return Call(
        name, "screens", SCREENS[name], getattr(screens, name), kind.option_class, kind.inputs
    )


def _mixture(name: str) -> Call:
    from gpuscreen import mixture
    from gpuscreen.mixture import options

    function = getattr(mixture, name)
    declared = {
        "detect": options.DetectOptions,
        "fit": options.FitOptions,
        "discover": options.DiscoverOptions,
        "screen": options.ScreenOptions,
        "multistage": options.MultistageOptions,
    }
    about = "A table or .npy of scores; with `groups` or `outcome`, a matrix."
    data = Input("data", about)
    if function is mixture.multistage:
        data = Input("data", f"{about} One for each stage.", several="stages")
    inputs = (data,) if name in ANALYSES else ()
    return Call(
        name, "mixture", description(function)[0], function, declared.get(name, function), inputs
    )
