"""What the results of the mixture calls share: the null used, the promise, a table by case."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.models import STANDARD, Normal, by_chunks
from gpuscreen.mixture.ordered import extremity, log_p_value
from gpuscreen.mixture.profile import Fitted, Profile, profile_of
from gpuscreen.results import Notes, Result, Run

if TYPE_CHECKING:
    Positions = np.ndarray
else:
    Positions = list[int]  # What the array is in JSON, whose schema is made from the annotation.

NullKind = Literal["theoretical", "empirical", "both", "given", "permutation", "symmetric"]
Columns = Callable[[], dict[str, np.ndarray]]
"""Makes further columns of the table, with one value for each score that is present."""

CaseId = Annotated[str | int, About("The case's name; without names, its index.")]
CaseIndex = Annotated[int, About("Its position in the input.")]
Selected = Annotated[Positions, About("The positions of the cases selected, in order.")]
Promise = Annotated[str, About("What is claimed, and on what assumptions.")]
ForPlots = Annotated[Profile | None, About("The scores and their fit in brief, for plots.")]
_NO_FIT = Fitted()


@dataclass(frozen=True, kw_only=True)
class Case:
    id: CaseId
    index: CaseIndex
    z: Annotated[float, About("Its score, as z; missing if it was left out.")]
    p_value: Annotated[
        float, About("Unadjusted, under N(0, 1), the null given, or the pooled permutations.")
    ]
    lfdr: Annotated[float | None, About("The chance that it is null, if a model was fitted.")] = (
        None
    )
    q_value: Annotated[float | None, About("The lowest fdr at which it is discovered.")] = None
    selected: Annotated[bool | None, About("Whether it was discovered, or kept.")] = None


class NullUsed(NamedTuple):
    kind: NullKind
    mean: float | None
    sd: float | None
    words: str

    @property
    def normals(self) -> tuple[Normal, ...]:
        """In the units of the analysis; N(0, 1) stands for a null that is not normal."""
        if self.kind not in ("both", "empirical"):
            return (STANDARD,)
        fitted = Normal(self.mean or 0.0, self.sd or 1.0)
        return (STANDARD, fitted) if self.kind == "both" else (fitted,)


PERMUTED = NullUsed("permutation", None, None, "the permuted labels")
SYMMETRIC = NullUsed("symmetric", None, None, "symmetric noise of any shape")


def null_used(analysis: Analysis, nulls: tuple[Normal, ...]) -> NullUsed:
    options, last = analysis.options, nulls[-1]
    if analysis.distribution is not None:
        return NullUsed("given", None, None, "the distribution given")
    if analysis.given:
        given = Normal(options.null_mean or 0.0, options.null_sd or 1.0)
        words = f"the given {given}"
        if options.null_df:
            words = f"the given {given.mean:g} + {given.sd:g} t({options.null_df:g})"
        return NullUsed("given", *given, words)
    if len(nulls) == 2:
        return NullUsed("both", *last, f"both N(0, 1) and the fitted {last}")
    if last == STANDARD:
        return NullUsed("theoretical", *last, str(last))
    return NullUsed("empirical", *last, f"the fitted {last}")


class _OnFirstUse:
    """A field that is given as a function. Millions of rows take longer than the analysis."""

    def __init__(self, optional: bool = False) -> None:
        self._optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and self._optional:
            return None  # Dataclasses take this for the default.
        if instance is None:
            raise AttributeError(self._name)  # Tells dataclasses that there is no default.
        if callable(value := vars(instance)[self._name]):
            value = vars(instance)[self._name] = value()
        return value


class HasSelection:
    cases: Any
    selected: Any

    @property
    def selected_ids(self) -> list[Any]:
        """The names of the selected cases; without names, their positions."""
        return self.cases["id"].iloc[self.selected].tolist()


class _HasCases(Result):
    cases: Any = _OnFirstUse()
    profile: Any = _OnFirstUse(optional=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cases": self.cases, "profile": self.profile}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixtureResult(_HasCases):
    n: Annotated[int, About("The scores analysed.")]
    missing: Annotated[Positions, About("The positions of the cases that have no score.")]
    direction: Annotated[Literal["both", "up", "down"], About("Where signals were sought.")]
    null: Annotated[NullKind, About("The null used; 'both' is N(0, 1) and the empirical one.")]
    null_mean: Annotated[float | None, About("Its centre; of the empirical one, under 'both'.")]
    null_sd: Annotated[float | None, About("Its scale, likewise.")]
    promise: Promise
    cases: Annotated[pd.DataFrame, About("Every case, in the order of the input.", row=Case)]
    profile: ForPlots
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    @property
    def _provided(self) -> str:
        """The end of a headline: what it rests on."""
        if self.null == "permutation":
            return ", as judged by shuffling the samples' labels"
        terms = {"symmetric": "is symmetric", "given": "follows the null given"}.get(
            self.null, "is standard normal" if self.null == "theoretical" else "is bell-shaped"
        )
        if self._assumes_independence:
            terms += " and the scores are independent"
        return f", provided that the noise {terms}"

    @property
    def _assumes_independence(self) -> bool:
        options = self.run.options
        by_name = options.get("test", options.get("rule", "auto")) != "auto"
        return by_name or options["independent"] or options.get("estimator") == "kernel"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Selection(MixtureResult, HasSelection):
    selected: Selected


def shared_fields(
    analysis: Analysis,
    null: NullUsed,
    promise: str,
    columns: Columns = dict,
    selected: np.ndarray | None = None,
    fitted: Fitted = _NO_FIT,
) -> dict[str, Any]:
    """The fields of `MixtureResult`, and those of `Selection` if a mask is given."""
    scores, side = analysis.scores, analysis.side
    fields = {
        "n": analysis.n,
        "missing": scores.missing,
        "direction": ("both", "up", "down")[side],
        "null": null.kind,
        "null_mean": null.mean,
        "null_sd": null.sd,
        "promise": promise,
        "profile": lambda: profile_of(analysis, null.normals, fitted, selected),
        "notes": analysis.notes,
        "run": run_of([analysis]),
    }
    chosen = {}
    if selected is not None:
        chosen["selected"] = scores.spread(selected, False)
        fields["selected"] = np.flatnonzero(chosen["selected"])

    def cases() -> pd.DataFrame:
        index = np.arange(len(scores.z))
        p_values = by_chunks(lambda z: np.exp(log_p_value(extremity(z, side), side)), analysis.z)
        more = {name: scores.spread(v) for name, v in ({"p_value": p_values} | columns()).items()}
        own = {"id": scores.names(index.copy()), "index": index, "z": scores.z.copy()}
        return pd.DataFrame(own | more | chosen, copy=False)

    return fields | {"cases": cases}


def run_of(stages: list[Analysis]) -> Run:
    first = stages[0]
    return Run(
        seconds=first.clock.seconds,
        seed=first.options.seed if first.scores.relabellings else None,
        options=asdict(first.options),
        digests=[digest for stage in stages for digest in stage.scores.digests],
    )


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
