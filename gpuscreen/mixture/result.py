"""What the results of the mixture calls share: the null used, the promise, a table by case."""

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.declare import About, parameters
from gpuscreen.mixture.analysis import Analysis, NullKind, NullUsed
from gpuscreen.mixture.inputs.scores import Scores
from gpuscreen.mixture.models import Model
from gpuscreen.mixture.options import Direction
from gpuscreen.mixture.profile import Profile, profile_of
from gpuscreen.results import Notes, OnFirstUse, Result, Run
from gpuscreen.runtime.threads import by_chunks

if TYPE_CHECKING:
    Positions = np.ndarray
else:
    Positions = list[int]  # What the array is in JSON, whose schema is made from the annotation.


@dataclass(frozen=True, kw_only=True)
class CaseRow:
    """The columns that every table of cases may have."""

    id: Annotated[str | int, About("The case's name; without names, its index.")]
    index: Annotated[int, About("Its position in the input.")]
    effect: Annotated[
        float | None, About("The table's effect; a difference or slope; a well less its plate.")
    ] = None
    selected: Annotated[bool | None, About("Whether it was discovered, or kept.")] = None
    survives_fitted_null: Annotated[
        bool | None, About("Whether it is a hit against the fitted null too.")
    ] = None
    survives_sign_rule: Annotated[
        bool | None, About("Whether it is a hit by the sign rule too, if the other tail is heavy.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Case(CaseRow):
    """The columns of the input table follow, with input_ before any name that is taken."""

    z: Annotated[float, About("Its score, as z; missing if it was left out.")]
    p_value: Annotated[float, About("Unadjusted, under the null used.")]
    log10_p: Annotated[float | None, About("Its base-10 log, right even where that is 0.")] = None
    lfdr: Annotated[float | None, About("The chance that it is null, by the fitted model.")] = None
    q_value: Annotated[float | None, About("The lowest fdr at which it is discovered.")] = None


class _Lazy(Result):
    cases: Any = OnFirstUse()
    profile: Any = OnFirstUse(optional=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HasCases(_Lazy):
    """A result with a row for each case."""

    n: Annotated[int, About("The scores analysed; with stages, in the first.")]
    promise: Annotated[str, About("What is claimed, and on what assumptions.")]
    caveat: Annotated[str, About("What a check on the null found; the headline has it too.")] = ""
    cases: Annotated[pd.DataFrame, About("Every case, in the order of the input.", row=Case)]
    profile: Annotated[Profile | None, About("The scores and their fit in brief, for plots.")]
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def _summary(self, outcome: str) -> str:
        return f"{outcome}\n{self.promise}\n{self.caveat}".strip()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Selection(HasCases):
    selected: Annotated[Positions, About("The positions of the cases selected, in order.")]

    @property
    def selected_ids(self) -> list[Any]:
        """The names of the selected cases; without names, their positions."""
        return self.cases["id"].iloc[self.selected].tolist()


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MixtureResult(HasCases):
    missing: Annotated[Positions, About("The positions of the cases that have no score.")]
    filtered: Annotated[
        Positions, About("Of those left out by where, or as untested, or for too few reads.")
    ] = field(default_factory=lambda: np.empty(0, np.intp))
    direction: Annotated[Direction, About("Where signals were sought.")]
    null: Annotated[NullKind, About("The null used; 'both' is N(0, 1) and the empirical one.")]
    null_mean: Annotated[float | None, About("Its centre; of the empirical one, under 'both'.")]
    null_sd: Annotated[float | None, About("Its scale, likewise.")]
    fitted_null_mean: Annotated[
        float | None, About("The centre of the null that was fitted as a check, if one was.")
    ] = None
    fitted_null_sd: Annotated[float | None, About("Its SD, where the stated null has 1.")] = None

    @property
    def _provided(self) -> str:
        """The end of a headline: what it rests on."""
        if self.null == "permutation":
            return ", as judged by shuffling the samples' labels"
        stated = {"theoretical": "is standard normal", "given": "follows the null given"}
        terms = stated.get(self.null, "is bell-shaped")
        if getattr(self, "rule", getattr(self, "test", "")).endswith("sign"):
            terms = "is symmetric"
        options = self.run.options
        method = options.get("test", options.get("rule", "auto"))
        as_published = options["independent"] or options.get("estimator") == "kernel"
        if as_published or method not in ("auto", "simes", "bh", "sign"):
            terms += " and the scores are independent"
        return f", provided that the noise {terms}"


def shared_fields(
    analysis: Analysis,
    null: NullUsed,
    promise: str,
    columns: Callable[[], dict[str, np.ndarray]] = dict,
    selected: np.ndarray | None = None,
    model: Callable[[], Model | None] = lambda: None,
    checked: bool = False,
) -> dict[str, Any]:
    """The fields of `MixtureResult`, and those of `Selection` if a mask is given.

    Args:
        columns: Makes further columns of the table, or replaces its `log10_p`.
        checked: Whether to report the null that was fitted as a check.
    """
    scores, fitted = analysis.scores, analysis.checking_null if checked else None
    normals = [null.normal, fitted] if fitted else [null.normal]
    fields = {
        "n": analysis.n,
        "missing": scores.missing,
        "filtered": scores.filtered,
        "direction": ("both", "up", "down")[analysis.side],
        "null": null.kind,
        "null_mean": null.mean,
        "null_sd": null.sd,
        "fitted_null_mean": fitted and fitted.mean,
        "fitted_null_sd": fitted and fitted.sd,
        "promise": promise,
        "profile": lambda: profile_of(analysis, normals, model(), selected),
        "notes": analysis.notes,
        "run": Run(
            seconds=analysis.clock.seconds,
            seed=analysis.options.seed if scores.permutations else None,
            options=asdict(analysis.options),
            digests=list(scores.digests),
            steps=analysis.steps,
        ),
    }
    if selected is not None:
        fields["selected"] = np.flatnonzero(scores.spread(selected))

    def cases() -> pd.DataFrame:
        more = columns()
        log10_p = more["log10_p"] if "log10_p" in more else analysis.log10_p(null.normal)
        found = {"p_value": by_chunks(special.exp10, log10_p), "log10_p": log10_p}
        if fit := model():
            found["lfdr"] = by_chunks(special.expit, fit.log_odds(analysis.z))
        spread = {name: scores.spread(column) for name, column in (found | more).items()}
        return table_of_cases(scores, {"z": scores.z.copy()} | spread)

    return fields | {"cases": cases}


def table_of_cases(
    scores: Scores, columns: dict[str, np.ndarray], reserved: Iterable[str] = ()
) -> pd.DataFrame:
    """The ids and effects, then `columns`, then the columns of the user's table."""
    index = np.arange(len(scores.z))
    table = {"id": scores.names(index.copy()), "index": index}
    if scores.effect is not None:
        table["effect"] = scores.effect
    table |= columns
    taken, given = {*table, *parameters(Case), *reserved}, scores.input_columns()
    for heading, column in given.reset_index(drop=True).items():
        name = str(heading)
        # A column with no name of its own, or with ours, is not repeated.
        twins = ["id", "z"] if re.fullmatch(r"column \d+|\d+", name) else [name]
        if not any(column.equals(pd.Series(table[twin])) for twin in twins if twin in table):
            while name in taken or name in table:
                name = f"input_{name}"
            table[name] = column.array
    return pd.DataFrame(table, copy=False)
