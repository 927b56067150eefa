"""Screening in stages, each on fresh measurements of the cases that survived the last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.declare import About, with_options
from gpuscreen.errors import InputError, percent, some_of
from gpuscreen.mixture.analysis import Analysis, NullKind
from gpuscreen.mixture.discovery import Discovery, discovery_of
from gpuscreen.mixture.inputs import as_scores
from gpuscreen.mixture.inputs.frames import are_row_numbers, index_ids
from gpuscreen.mixture.inputs.scores import Scores, validated
from gpuscreen.mixture.options import MOST_STAGES, MultistageOptions, as_list
from gpuscreen.mixture.result import CaseRow, Selection, table_of_cases
from gpuscreen.mixture.screening import Screen, screen_of


@dataclass(frozen=True, kw_only=True)
class Stage:
    stage: Annotated[int, About("Its number, from 1.")]
    purpose: Annotated[Literal["screen", "discover"], About("Whether it discards or claims.")]
    rule: Annotated[str, About("The rule that was applied.")]
    null: Annotated[NullKind, About("The null used.")]
    measured: Annotated[int, About("The survivors that have a score in it.")]
    selected: Annotated[int, About("Those that it keeps, or claims.")]
    estimated_mdr: Annotated[float, About("The share of entering signals that a screen loses.")]
    attainable: Annotated[bool, About("False if capacity cut the screen short.")]


@dataclass(frozen=True, kw_only=True)
class StagedCase(CaseRow):
    """Has a further column z_K for each stage K, and then those of the first stage's table."""

    passed: Annotated[int, About("How many stages it passed.")]
    fate: Annotated[
        Literal["selected", "dropped", "not measured", "filtered"],
        About("Where it stands after them."),
    ]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Multistage(Selection):
    """A screen in stages, finished or under way."""

    tag = "mixture.multistage"

    finished: Annotated[bool, About("If so, selected are claims; if not, they go on.")]
    estimated_retention: Annotated[
        float, About("The share of signals estimated to survive all the screening stages.")
    ]
    stages: Annotated[pd.DataFrame, About("What each stage did.", row=Stage)]
    cases: Annotated[pd.DataFrame, About("Every case of the first stage.", row=StagedCase)]

    def headline(self) -> str:
        count, stages = f"{len(self.selected):,} of {self.n:,} cases", len(self.stages)
        kept = f"an estimated {percent(self.estimated_retention)} of signals survived the screening"
        if not self.finished:
            return f"{count} go on to stage {stages + 1}; {kept} so far."
        if not len(self.selected):
            return f"None of the {self.n:,} cases passed stage {stages}, so none can be claimed."
        return (
            f"{count} passed all {stages} stages; on average at most about "
            f"{percent(self.run.options['fdr'])} of such claims are false, and {kept}. "
            + self.caveat
        ).strip()

    def summary(self) -> str:
        steps = " -> ".join(f"{count:,}" for count in [self.n, *self.stages["selected"]])
        end = "are discovered" if self.finished else f"go on to stage {len(self.stages) + 1}"
        return self._summary(f"{len(self.selected):,} cases {end} ({steps}).")


class _Done(NamedTuple):
    entering: np.ndarray
    """The positions, in the first stage, of the cases that entered this one."""
    analysis: Analysis
    result: Screen | Discovery


@with_options(MultistageOptions)
def multistage(stages: Sequence[Any], **options: Any) -> Multistage:
    """Screen at `mdr` in every stage but the last, and discover at `fdr` in that one.

    To work stage by stage, set `planned_stages` and give the stages measured so far: `selected`
    is then what to measure next. Call it again with one more stage each time.

    Parameters
    ----------
    stages : list
        The data of each stage, in any form that `detect` takes. Later stages are matched to the
        first by id; without ids they hold a score for every case, or for every survivor in order.
        A later stage may be a function, which is given the survivors' ids.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(2, 1000)) + 8 * (np.arange(1000) < 3)
    >>> multistage([z[0], z[1]], fdr=0.01).selected
    array([0, 1, 2])
    """
    checked, objects = MultistageOptions.checked(options)
    if not isinstance(stages, list | tuple) or not 1 <= len(stages) <= MOST_STAGES:
        raise InputError(f"Give a list of 1 to {MOST_STAGES} stages, each with its own scores.")
    planned = checked.planned_stages or len(stages)
    if planned < max(len(stages), 2):
        raise InputError(
            f"{len(stages)} stages were given and {planned} planned. Set planned_stages to the "
            "number of stages in all, which is at least 2."
        )
    capacities = as_list(checked.capacity) or [None]
    if len(capacities) not in (1, planned - 1):
        raise InputError(f"Give one capacity, or one for each of the {planned - 1} screens.")

    analysis = Analysis.of(stages[0], checked, objects)
    _require_unique(analysis.scores, 1)
    survivors = np.arange(len(analysis.scores.z))
    done: list[_Done] = []
    for number, data in enumerate(stages, start=1):
        if done:
            analysis = _next_stage(_indexed_like(stages[0], data), survivors, done, objects)
        if number == planned:
            result: Screen | Discovery = discovery_of(analysis, checked.fdr)
        else:
            capacity = capacities[(number - 1) % len(capacities)]
            result = screen_of(analysis, checked.mdr, checked.rule, capacity)
        done.append(_Done(survivors, analysis, result))
        survivors = survivors[result.selected]
        if not len(survivors):
            break
    return _result(done, survivors, finished=len(done) == planned or not len(survivors))


def _indexed_like(first: Any, later: Any) -> Any:
    """A default index names the cases if it holds the first stage's, as when that was sorted."""
    if not all(isinstance(data, pd.Series | pd.DataFrame) for data in (first, later)):
        return later
    ids = index_ids(first.index)
    if ids is None or ids.dtype.kind not in "iu" or index_ids(later.index) is not None:
        return later
    return later.set_axis(np.arange(len(later))) if pd.Index(ids).isin(later.index).all() else later


def _as_text(ids: np.ndarray) -> pd.Index:
    """Ids are compared as text, since a file has only that."""
    return pd.Index(list(map(str, ids.tolist())), dtype=object)


def _require_unique(scores: Scores, number: int) -> None:
    if scores.ids is not None:
        ids = _as_text(scores.present(scores.ids))
        if len(repeats := ids[ids.duplicated()].unique()):
            raise InputError(
                f"Stage {number} repeats the ids {some_of(repeats.tolist())}, so its cases cannot "
                "be matched. Name unique ones with id_column, or combine them with replicate_by."
            )


def _next_stage(data: Any, survivors: np.ndarray, done: list[_Done], objects: dict) -> Analysis:
    first, number = done[0].analysis, len(done) + 1
    options, wanted = first.options, first.scores.names(survivors)
    with first.clock("scores"):
        measured = as_scores(data(wanted) if callable(data) else data, options, objects)
    _require_unique(measured, number)
    scores = _matched(measured, first.scores, survivors, number)

    for entering, analysis, _ in done:
        before = analysis.scores.z[np.searchsorted(entering, survivors)]
        if np.array_equal(scores.present(before), scores.present(scores.z)):
            raise InputError(
                f"Stage {number} repeats the scores of an earlier stage. Each stage needs fresh "
                "measurements, or the survivors' luck would count twice."
            )
    if options.proportion is not None:  # Screening has enriched the survivors in signals.
        _, last, result = done[-1]
        assert isinstance(result, Screen)
        signals = last.n * (last.options.proportion or 0) * (1 - result.estimated_mdr)
        options = replace(options, proportion=min(max(signals / len(survivors), 1e-12), 0.99))
    return Analysis(scores, options, objects.get("null"), first)


def _matched(measured: Scores, first: Scores, survivors: np.ndarray, number: int) -> Scores:
    """The scores of the survivors, in their order, with NaN for any that was not measured."""
    wanted, n, at = first.names(survivors), len(first.z), np.flatnonzero(~np.isnan(measured.z))
    if measured.ids is not None:
        found = _as_text(measured.ids[at]).get_indexer(_as_text(wanted))
        places = np.append(at, -1)[found]
        renumbered = len(measured.z) == len(survivors) < n and (found < 0).any()
        if renumbered and are_row_numbers(pd.Series(measured.ids)):
            raise InputError(
                f"The ids of stage {number} look like row numbers, not those of the survivors: "
                f"{some_of(wanted.tolist())}. Name the cases in every stage with id_column."
            )
    elif len(measured.z) in (n, len(survivors)):
        places = survivors if len(measured.z) == n else np.arange(len(survivors))
    else:
        raise InputError(
            f"Stage {number} has {len(measured.z):,} scores and no ids. Give ids, or one score "
            f"for each of the {len(survivors):,} survivors, or for each of the {n:,} cases."
        )
    z = np.where(places < 0, np.nan, measured.z[places])
    halves = None if measured.halves is None else measured.halves[:, places]
    scores = replace(measured, z=z, ids=wanted, halves=halves, filtered=places[:0])
    if len(scores.unscored) == len(survivors):
        has = some_of(measured.names(at).tolist())
        raise InputError(
            f"Stage {number} has none of the survivors. They are {some_of(wanted.tolist())}; it "
            f"has {has}. Check id_column."
        )
    return validated(replace(scores, permutations=None, effect=None, input_columns=pd.DataFrame))


def _result(done: list[_Done], chosen: np.ndarray, finished: bool) -> Multistage:
    first, last = done[0].analysis, done[-1].result
    index = np.arange(len(first.scores.z))
    passed, fate = np.zeros(len(index), int), np.full(len(index), "dropped", object)
    rows, z, notes, steps = [], {}, [], []
    for number, (entering, analysis, result) in enumerate(done, start=1):
        passed[entering[result.selected]] = number
        fate[entering[result.missing]] = "not measured"
        z[f"z_{number}"] = np.full(len(index), np.nan)
        z[f"z_{number}"][entering] = analysis.scores.z
        attainable = getattr(result, "attainable", True)
        remarks = result.notes if attainable else [*result.notes, result.promise]
        notes += [f"Stage {number}: {remark}" for remark in remarks]
        steps += [replace(step, matrix=f"stage {number}") for step in analysis.steps]
        row = Stage(
            stage=number,
            purpose="screen" if isinstance(result, Screen) else "discover",
            rule=result.rule,
            null=result.null,
            measured=result.n,
            selected=len(result.selected),
            estimated_mdr=getattr(result, "estimated_mdr", math.nan),
            attainable=attainable,
        )
        rows.append(row)
    fate[first.scores.filtered], fate[chosen] = "filtered", "selected"
    retention = math.prod(1 - row.estimated_mdr for row in rows if row.purpose == "screen")
    promise = (
        f"An estimated {percent(retention)} of the measured signals of at least "
        f"{first.min_effect:g} null SD survive the screening."
    )
    if isinstance(last, Discovery):
        promise += f" In the last stage: {last.promise}"

    def cases() -> pd.DataFrame:
        columns = {"passed": passed, "fate": fate, "selected": fate == "selected"}
        for name in last.cases.filter(["survives_fitted_null", "survives_sign_rule"]):
            columns[str(name)] = np.isin(index, done[-1].entering[last.cases[name]])
        return table_of_cases(first.scores, columns | z, (f"z_{k + 1}" for k in range(MOST_STAGES)))

    digests = [digest for stage in done for digest in stage.result.run.digests]
    return Multistage(
        n=first.n,
        finished=finished,
        selected=chosen,
        estimated_retention=retention,
        promise=promise,
        stages=pd.DataFrame(rows),
        caveat=last.caveat,
        cases=cases,  # type: ignore[arg-type]
        profile=lambda: done[0].result.profile,  # type: ignore[arg-type]
        notes=notes,
        run=replace(done[0].result.run, digests=digests, steps=steps),
    )
