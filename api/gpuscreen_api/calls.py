"""The library calls that take data over HTTP, and where a request carries that data."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import gpuscreen as gs
from gpuscreen.correlation.options import AutoOptions, CrossOptions, PersistentOptions
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About, Owner, description
from gpuscreen.mixture import design, multistage
from gpuscreen.mixture.calls import ON_SCORES
from gpuscreen.mixture.inputs import wants_matrix

MOST_MATRICES = 100
SCORE_LISTS = {
    "z": "z-scores, with null for a missing one.",
    "p": "p-values, likewise.",
    "scores": "Numbers of the `kind` given, likewise.",
}

Holds = Literal["matrix", "table"]


@dataclass(frozen=True)
class DataField:
    """Where a request carries one argument of a library call."""

    form: str
    json: str
    help: str
    required: bool = True
    json_list: str | None = None
    """If the argument may be several matrices, their JSON field. A form repeats its field."""


@dataclass(frozen=True)
class Call:
    name: str
    group: Literal["screens", "mixture", "uscores"]
    owner: Owner
    """What declares the options."""
    fields: tuple[DataField, ...] = ()
    summary: str = ""
    returns: type = ScreenResult

    @property
    def function(self) -> Callable[..., Any]:
        """For a child process, since this loads the kernels."""
        return getattr(gs.mixture if self.group == "mixture" else gs, self.name)

    @property
    def path(self) -> str:
        return "/uscores" if self.group == "uscores" else f"/{self.group}/{self.name}"

    @property
    def takes_scores(self) -> bool:
        return self.group == "mixture" and bool(self.fields)

    def holds(self, options: dict[str, Any]) -> Holds:
        """What the data must be, given these options."""
        return "table" if self.takes_scores and not wants_matrix(options) else "matrix"

    def check_together(self, options: dict[str, Any]) -> None:
        """Refuse options that contradict each other, before a large file is read."""
        if isinstance(self.owner, type):
            self.owner(**options)


@dataclass(frozen=True)
class UScoresOptions:
    format: Annotated[Literal["json", "npy"], About("The form of the response.")] = "json"


def _mixture(function: Callable[..., Any], owner: Owner) -> Call:
    about = "A table or .npy of scores; with `groups` or `outcome`, a matrix."
    scores = DataField("file", "data", about, False, "stages" if function is multistage else None)
    fields = (scores,) if function in ON_SCORES else ()
    returns = inspect.signature(function).return_annotation
    return Call(function.__name__, "mixture", owner, fields, description(function)[0], returns)


_MATRIX = DataField("file", "data", "The matrix.")
_SIDES = (
    DataField("a", "a", "The first matrix."),
    DataField("b", "b", "The second matrix, on the same samples.", required=False),
)
_TREATMENTS = DataField(
    "file", "data", "One matrix for each treatment, or one with `by`.", json_list="treatments"
)

USCORES = Call("uscores", "uscores", UScoresOptions, (_MATRIX,))
_SCREENS = (
    Call(
        "auto",
        "screens",
        AutoOptions,
        (_MATRIX,),
        "Variables correlated with another in the same matrix",
    ),
    Call(
        "cross",
        "screens",
        CrossOptions,
        _SIDES,
        "Variables of one matrix correlated with those of another",
    ),
    Call(
        "persistent",
        "screens",
        PersistentOptions,
        (_TREATMENTS,),
        "Variables correlated with another in every treatment",
    ),
)
_MIXTURES = [_mixture(*item) for item in (ON_SCORES | {design: design}).items()]
JOBS = {call.name: call for call in (*_SCREENS, *_MIXTURES)}
"""The calls that are run as jobs. A job's `kind` is its call's name."""
