"""Which cases can safely be discarded?"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from gpuscreen.declare import About, with_options
from gpuscreen.errors import InputError, percent
from gpuscreen.mixture.analysis import FEWEST_TO_FIT, Analysis
from gpuscreen.mixture.detection import default_finding, named_finding
from gpuscreen.mixture.models import Model, Normal, TwoPoint, extremity
from gpuscreen.mixture.options import ScreenOptions
from gpuscreen.mixture.result import MixtureResult, Selection, shared_fields
from gpuscreen.mixture.statistics import rules
from gpuscreen.mixture.theory.planning import screening_replicates

_DETECTION_ALPHA = 0.05

_Screened = tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], float]]
"""A key that is least for the strongest case; the cases kept; the signals lost by keeping some."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Screen(Selection, MixtureResult):
    """The cases to keep for the next stage."""

    tag = "mixture.screen"

    rule: Annotated[str, About("The rule that was applied.")]
    mdr: Annotated[float, About("The missed discovery rate asked for.")]
    min_effect: Annotated[float, About("The weakest signal that it covers, in null SDs.")]
    estimated_mdr: Annotated[float, About("The share of such signals that is estimated lost.")]
    detection_p_value: Annotated[
        float | None, About("Of the test that decides between a fit and the guaranteed cut.")
    ]
    capacity: Annotated[int | None, About("The most cases that could be kept.")]
    cases_needed: Annotated[int, About("How many must be kept to meet mdr.")]
    attainable: Annotated[bool, About("False if that is more than capacity, which were kept.")]
    replicates_needed: Annotated[
        int | None, About("If so, how many such measurements of each case would meet both.")
    ]

    def headline(self) -> str:
        short = ""
        if not self.attainable:
            short = f", which misses the target of {percent(self.mdr)} for lack of capacity"
        return (
            f"Keep {len(self.selected):,} of {self.n:,} cases for the next stage; discarding the "
            f"rest loses {self.loss_in_words}{short}."
        )

    @property
    def loss_in_words(self) -> str:
        """A fit gives an estimate, and a fixed cut a bound."""
        fitted = self.rule in ("lfdr", "oracle")
        as_published = self.run.options["proportion"] or self.run.options["estimator"] == "kernel"
        covered = "" if fitted and as_published else f" of at least {self.min_effect:g} noise SD"
        how = "an estimated" if fitted else "on average at most"
        return f"{how} {percent(self.estimated_mdr)} of the signals{covered}"

    def summary(self) -> str:
        count, share = len(self.selected), percent(len(self.selected) / self.n)
        return self._summary(f"{count:,} of {self.n:,} cases ({share}) are kept ({self.rule}).")


@with_options(ScreenOptions)
def screen(data: Any, **options: Any) -> Screen:
    """Keep the fewest cases that hold all but `mdr` of the signals of at least `min_effect`.

    By default cases are kept by their local false discovery rates, under the stated null or a
    narrower one if the scores show that. With no signal detected there is nothing to fit, and a
    fixed cut is used instead, which loses a signal of `min_effect` with probability `mdr`.

    Parameters
    ----------
    data : array, Series, DataFrame or Matrix
        As for `detect`.

    Examples
    --------
    >>> z = np.append(np.random.default_rng(0).normal(size=900), np.linspace(3, 6, 100))
    >>> len(screen(z, direction="up", min_effect=2).selected) < 150
    True
    """
    checked, objects = ScreenOptions.checked(options)
    analysis = Analysis.of(data, checked, objects)
    return screen_of(analysis, checked.mdr, checked.rule, checked.capacity)


def screen_of(analysis: Analysis, mdr: float, rule: str, capacity: int | None) -> Screen:
    n, effect = analysis.n, analysis.min_effect
    with analysis.clock("screen"):
        fitting = rule in ("auto", "lfdr")
        normal = analysis.screening_null if fitting else analysis.named_null
        detection_p = None
        if rule == "auto":
            rule, detection_p = _default_rule(analysis, normal)
        model = None
        if rule in ("lfdr", "oracle"):
            oracle = analysis.require_known(rule) if rule == "oracle" else None
            model = analysis.model(normal, screening=True)
            weakness, kept, loss = _by_lfdr(analysis, model, mdr, oracle)
        else:
            weakness, kept, loss = _by_cut(analysis, normal, mdr, rule)
        needed, replicates = int(kept.sum()), None
        if capacity is not None and needed > capacity:
            kept, signals = _best(weakness, capacity), n * model.proportion if model else 0
            count = screening_replicates(n, signals, capacity, effect, mdr, not analysis.side)
            replicates = max(2, math.ceil(count)) if math.isfinite(count) else None
        attainable, lost = needed <= (capacity or needed), loss(kept)

    null = analysis.reported(normal)
    covered = f"signals of at least {effect:g} null SD"
    if model and analysis.papers_model:
        covered = "signals"
    if not attainable:
        remedy = f"About {replicates} times the measurements of each case would meet both."
        promise = (
            f"The target of losing {percent(mdr)} is unattainable: it takes {needed:,} cases. "
            f"These best {capacity:,} lose an estimated {percent(lost)} of {covered}. "
            + (remedy if replicates else "The signals alone are estimated to exceed the capacity.")
        )
    elif not model:
        promise = f"Each of the {covered} is lost with probability at most {percent(lost)}."
    else:
        promise = f"On average at most about {percent(mdr)} of {covered} are lost."

    def columns() -> dict[str, np.ndarray]:
        """P-values are against the null that `discover` uses, so that the two agree."""
        return {"log10_p": analysis.log10_p(analysis.null if fitting else normal), "selected": kept}

    promise += f" The null is {null.words}."
    return Screen(
        **shared_fields(analysis, null, promise, columns, kept, lambda: model),
        rule=rule,
        mdr=mdr,
        min_effect=effect,
        estimated_mdr=lost,
        detection_p_value=detection_p,
        capacity=capacity,
        cases_needed=needed,
        attainable=attainable,
        replicates_needed=replicates,
    )


def _default_rule(analysis: Analysis, null: Normal) -> tuple[str, float | None]:
    if analysis.papers_model:
        return "lfdr", None
    if not analysis.can_fit:
        analysis.notes.append(
            f"A fit needs {FEWEST_TO_FIT} scores, so these {analysis.n} meet the guaranteed cut."
        )
        return "guaranteed", None
    if analysis.options.independent:
        finding = named_finding(analysis, "berk-jones", null)
    else:
        finding = default_finding(analysis, _DETECTION_ALPHA)
    if finding.rejects(_DETECTION_ALPHA):
        return "lfdr", finding.p_value
    analysis.notes.append(
        f"No signal is detected (p = {finding.p_value:.2g}), so the missed share cannot be "
        "estimated, and the guaranteed cut is used. A direction or a larger min_effect, if true, "
        "lets it discard more."
    )
    return "guaranteed", finding.p_value


def _best(weakness: np.ndarray, count: int) -> np.ndarray:
    """The `count` strongest cases; among equals, the earliest."""
    last = np.partition(weakness, count - 1)[count - 1]
    best = weakness < last
    best[np.flatnonzero(weakness == last)[: count - best.sum()]] = True
    return best


def _by_lfdr(analysis: Analysis, model: Model, mdr: float, oracle: TwoPoint | None) -> _Screened:
    log_odds = model.log_odds(analysis.z)
    # The paper counts signals by their proportion; the grid fit, by its posterior.
    count = analysis.n * model.proportion if analysis.papers_model else None

    def loss(kept: np.ndarray) -> float:
        chances = rules.signal_chances(log_odds)
        return min(1.0, float(chances.compress(~kept).sum() / (count or chances.sum() or 1)))

    if oracle:
        return log_odds, log_odds < oracle.screening_threshold(mdr), loss
    return log_odds, rules.keep_all_but(log_odds, mdr, count), loss


def _by_cut(analysis: Analysis, null: Normal, mdr: float, rule: str) -> _Screened:
    if rule == "distilled" and not analysis.side:
        if analysis.options.direction == "both" or not analysis.scores.signed:
            raise InputError("rule='distilled' keeps one side. Give signed scores and a side.")
        analysis.side = 1
    effect, side = analysis.min_effect, analysis.side
    weakness = -extremity(null.standardise(analysis.z), side)
    cut = 0.0 if rule == "distilled" else rules.guaranteed_cut(effect, mdr, side)

    def loss(kept: np.ndarray) -> float:
        return rules.chance_below(max(cut, -weakness[~kept].min(initial=math.inf)), effect, side)

    return weakness, weakness < 0 if rule == "distilled" else weakness <= -cut, loss
