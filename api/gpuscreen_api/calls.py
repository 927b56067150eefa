"""The library calls that take data over HTTP, and where a request carries that data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About, Owner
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


def _job(call: calls.Call) -> Call:
    fields = tuple(
        DataField(
            each.file, each.name, each.help, each.required and call.group == "screens", each.several
        )
        for each in call.inputs
    )
    return Call(call.name, call.group, call.options, fields, call.summary, call.returns)


USCORES = Call("uscores", "uscores", UScoresOptions, (DataField("file", "data", "The matrix."),))
JOBS = {name: _job(calls.call(name)) for name in calls.JOBS}
"""The calls that are run as jobs. A job's `kind` is its call's name."""
