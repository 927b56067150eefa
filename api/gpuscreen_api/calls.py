"""The calls of the library's registry, with what HTTP adds to them."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.declare import About, Input
from gpuscreen.mixture.inputs import wants_matrix
from gpuscreen.preprocess.samples import SampleOptions

MOST_MATRICES = 100
SCORE_LISTS = {
    "z": "z-scores, with null for a missing one.",
    "p": "p-values, likewise.",
    "scores": "Numbers of the `kind` given, likewise.",
}

Holds = Literal["matrix", "table", "gene_sets", "genes"]


class Call(calls.Call):
    @property
    def takes_scores(self) -> bool:
        return self.group == "mixture" and bool(self.inputs)

    @property
    def takes_names(self) -> bool:
        """Whether a request may name its matrices in `treatment_names`."""
        return self.kind is not None and any(each.several for each in self.inputs)

    def holds(self, options: dict[str, Any], field: str = "") -> Holds:
        """What the data must be, given these options; or what the input so named must be."""
        for each in self.keyword_inputs:
            if each.name == field and each.holds:
                return each.holds
        return "table" if self.takes_scores and not wants_matrix(options) else "matrix"

    def checked(self, options: dict[str, Any]) -> Any:
        """The options of a call that has a kind, with the defaults that follow from them."""
        return self.options(**self.options.spelled_out(options))  # type: ignore[attr-defined]

    def check_together(self, options: dict[str, Any]) -> None:
        """Refuse options that contradict each other, before a large file is read."""
        if isinstance(self.options, type):
            self.options(**options)


@dataclass(frozen=True, kw_only=True)
class UScoresOptions(SampleOptions):
    format: Annotated[Literal["json", "npy"], About("The form of the response.")] = "json"


_MATRIX = Input("data", "The matrix.")
USCORES = Call("uscores", "screens", "U-scores", gs.uscores, UScoresOptions, (_MATRIX,))
JOBS = {name: Call(**vars(calls.call(name))) for name in calls.JOBS}
"""The calls that are run as jobs. A job's `kind` is its call's name."""
