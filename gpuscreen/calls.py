"""The registry of calls, from which the command line, the client, HTTP and the page are built.

Listing the names loads nothing heavy, and `call` loads only the part of the library that it needs.
"""

import functools
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import gpuscreen as gs
from gpuscreen.declare import Input, Owner, description

if TYPE_CHECKING:
    from gpuscreen.correlation.kinds.base import BaseKind


class Entry(NamedTuple):
    summary: str
    declared_by: str
    """Where, within the package, its kind is; or its options, if it prepares no matrix."""
    keyword_inputs: tuple[Input, ...] = ()
    inputs: tuple[Input, ...] = ()
    """Unless its kind has them."""


_GENE_SETS = Input("gene_sets", "Gene sets to test: a GMT file.", holds="gene_sets")
_GENES = Input(
    "genes",
    "One gene a line; or the genes, cases or discoveries of a result, as its table or its folder.",
    holds="genes",
)
_MODULES = Input(
    "modules",
    "The genes of a result of modules, or any table with the columns variable and module.",
    holds="genes",
)
_BACKGROUND = Input(
    "background",
    "The matrix that the genes were found in. Needed unless their table lists all those tested.",
    required=False,
)

SCREENS = {
    "auto": Entry(
        "Find variables correlated with another in the same matrix.", "correlation.kinds.auto:Auto"
    ),
    "cross": Entry(
        "Find variables of one matrix correlated with those of another.",
        "correlation.kinds.cross:Cross",
    ),
    "persistent": Entry(
        "Find variables with an edge in every treatment.", "correlation.kinds.persistent:Persistent"
    ),
    "differential": Entry(
        "Find correlations that differ between two groups.", "changes.kind:Differential"
    ),
}
TOP_LEVEL = SCREENS | {
    "modules": Entry(
        "Group genes into modules, and relate those to traits and pathways.",
        "network.preparing:Modules",
        (replace(_GENE_SETS, required=False),),
    ),
    "enrichment": Entry(
        "Find the gene sets that are over-represented among some genes.",
        "network.options:EnrichmentOptions",
        (_GENES, _GENE_SETS),
        (_BACKGROUND,),
    ),
    "preservation": Entry(
        "Test whether modules replicate in other samples.",
        "network.preparing:Preservation",
        (_MODULES,),
    ),
}
"""Each of these is a function of the package, a command, a route, and a method of the client."""
ANALYSES = ("detect", "fit", "discover", "screen", "multistage")
"""The mixture calls that take scores, or a matrix with labels."""
JOBS = (*TOP_LEVEL, *ANALYSES, "design")
"""The calls that a service runs as jobs."""
QUERIES = ("boundaries", "limit_law")
"""The mixture calls that it answers at once."""


@dataclass(frozen=True)
class Call:
    name: str
    group: Literal["screens", "network", "mixture"]
    summary: str
    function: Callable[..., Any]
    options: Owner
    """What declares them."""
    inputs: tuple[Input, ...]
    """The matrices or the scores."""
    keyword_inputs: tuple[Input, ...] = ()
    """Any further data, which the function takes by name."""
    kind: "type[BaseKind] | None" = None
    """How its matrices line up, if it prepares any."""

    @property
    def returns(self) -> type:
        return inspect.signature(self.function).return_annotation

    @property
    def path(self) -> str:
        """Its route, after the version."""
        return f"/{self.name}" if self.group == "network" else f"/{self.group}/{self.name}"

    def arguments(self, data: list[Any], names: list[str] | None = None) -> list[Any]:
        """The positional arguments for some matrices or tables; see `declare.flattened`."""
        if not any(declared.several for declared in self.inputs):
            return data
        return [dict(zip(names, data, strict=True)) if names else data]

    def applied(
        self, function: Callable[..., Any], data: list[Any], names: list[str] | None = None
    ) -> Callable[..., Any]:
        """`function`, or a stand-in for it, with its matrices or tables filled in."""
        if not self.keyword_inputs:
            return functools.partial(function, *self.arguments(data, names))
        by_name = zip((each.name for each in self.inputs), data, strict=False)
        return functools.partial(function, **dict(by_name))


@functools.cache
def call(name: str) -> Call:
    if name not in TOP_LEVEL:
        return _mixture(name)
    entry = TOP_LEVEL[name]
    declared = pkgutil.resolve_name(f"gpuscreen.{entry.declared_by}")
    kind = None if entry.inputs else declared
    return Call(
        name,
        "screens" if name in SCREENS else "network",
        entry.summary,
        getattr(gs, name),
        kind.option_class if kind else declared,
        kind.inputs if kind else entry.inputs,
        entry.keyword_inputs,
        kind,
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
