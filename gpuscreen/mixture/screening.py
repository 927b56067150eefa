"""Which cases can safely be discarded?"""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from gpuscreen.declare import About
from gpuscreen.errors import InputError, percent
from gpuscreen.mixture import rules
from gpuscreen.mixture.analysis import FEWEST_TO_FIT, Analysis
from gpuscreen.mixture.detection import default_finding, named_finding
from gpuscreen.mixture.models import Normal
from gpuscreen.mixture.options import ScreenOptions
from gpuscreen.mixture.ordered import extremity
from gpuscreen.mixture.planning import screening_replicates
from gpuscreen.mixture.result import Selection, null_used, shared_fields

_DETECTION_LEVEL = 0.05


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Screen(Selection):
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
        kept = len(self.selected)
        return (
            f"{kept:,} of {self.n:,} cases ({percent(kept / self.n)}) are kept ({self.rule}).\n"
            f"{self.promise}"
        )


def screen(data: Any, **options: Any) -> Screen:
    """Keep the fewest cases that hold all but `mdr` of the signals of at least `min_effect`.

    By default cases are kept by their local false discovery rates, under the stated null or a
    narrower one if the scores show that. With no signal detected there is nothing to fit, and a
    fixed cut is used instead, which loses a signal of `min_effect` with probability `mdr`.

    Args:
        data: As for `detect`.
        options: The fields of `ScreenOptions`.

    >>> from scipy import special
    >>> z = np.append(special.ndtri(np.arange(0.5, 900) / 900), np.linspace(3, 6, 100))
    >>> kept = screen(z, direction="up", min_effect=2)
    >>> len(kept.selected) < 150, kept.attainable
    (True, True)
    """
    checked, objects = ScreenOptions.checked(options)
    analysis = Analysis.of(data, checked, objects)
    return screen_of(analysis, checked.mdr, checked.rule, checked.capacity)


def screen_of(analysis: Analysis, mdr: float, rule: str, capacity: int | None) -> Screen:
    with analysis.clock("screen"):
        fitting = rule in ("auto", "lfdr")
        normal = analysis.screening_null if fitting else analysis.named_null
        detection_p = None
        if rule == "auto":
            rule, detection_p = _default_rule(analysis, normal)
        kind = _ByOdds if rule in ("lfdr", "oracle") else _ByCut
        sieve = kind(analysis, normal, rule)
        kept = sieve.keep(mdr)
        needed, replicates = int(kept.sum()), None
        attainable = capacity is None or needed <= capacity
        if capacity is not None and not attainable:
            kept = _best(sieve.weakness, capacity)
            count = screening_replicates(
                analysis.n, sieve.signals, capacity, analysis.min_effect, mdr, not analysis.side
            )
            replicates = max(2, math.ceil(count)) if math.isfinite(count) else None
        lost = sieve.lost(kept)

    null = null_used(analysis, normal)
    covered = f"signals of at least {analysis.min_effect:g} null SD"
    if isinstance(sieve, _ByOdds) and (analysis.known or analysis.estimator == "kernel"):
        covered = "signals"
    if not attainable:
        remedy = f"About {replicates} times the measurements of each case would meet both."
        promise = (
            f"The target of losing {percent(mdr)} is unattainable: it takes {needed:,} cases. "
            f"These best {capacity:,} lose an estimated {percent(lost)} of {covered}. "
            + (remedy if replicates else "The signals alone are estimated to exceed the capacity.")
        )
    elif isinstance(sieve, _ByCut):
        promise = f"Each of the {covered} is lost with probability at most {percent(lost)}."
    else:
        promise = f"On average at most about {percent(mdr)} of {covered} are lost."

    def p_values() -> dict[str, np.ndarray]:
        """Against the null that `discover` uses, so that the two agree."""
        return {"log10_p": analysis.log10_p(analysis.null if fitting else normal)}

    promise += f" The null is {null.words}."
    return Screen(
        **shared_fields(analysis, null, promise, p_values, kept, lambda: sieve.model),
        rule=rule,
        mdr=mdr,
        min_effect=analysis.min_effect,
        estimated_mdr=lost,
        detection_p_value=detection_p,
        capacity=capacity,
        cases_needed=needed,
        attainable=attainable,
        replicates_needed=replicates,
    )


def _default_rule(analysis: Analysis, null: Normal) -> tuple[str, float | None]:
    if analysis.known or analysis.estimator == "kernel":
        return "lfdr", None
    if not analysis.can_fit:
        analysis.note(
            f"A fit needs {FEWEST_TO_FIT} scores, so these {analysis.n} meet the guaranteed cut."
        )
        return "guaranteed", None
    if analysis.options.independent:
        finding = named_finding(analysis, "berk-jones", null)
    else:
        finding = default_finding(analysis, _DETECTION_LEVEL)
    if finding.rejects(_DETECTION_LEVEL):
        return "lfdr", finding.p_value
    analysis.note(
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


class _ByOdds:
    """Screens by the local false discovery rates."""

    def __init__(self, analysis: Analysis, null: Normal, rule: str) -> None:
        if rule == "oracle" and not analysis.known:
            raise InputError(
                "rule='oracle' needs known parameters. Give proportion and signal_mean."
            )
        self._oracle = analysis.known if rule == "oracle" else None
        self.model = analysis.model(null, screening=True)
        self.weakness = self.model.log_odds(analysis.z)
        self.signals = analysis.n * self.model.proportion
        # The paper counts signals by their proportion; the grid fit, by its posterior.
        self._count = self.signals if analysis.known or analysis.estimator == "kernel" else None

    def keep(self, mdr: float) -> np.ndarray:
        if self._oracle:
            return self.weakness < self._oracle.screening_threshold(mdr)
        return rules.keep_all_but(self.weakness, mdr, self._count)

    def lost(self, kept: np.ndarray) -> float:
        chances = rules.signal_chances(self.weakness)
        return min(1.0, float(chances.compress(~kept).sum() / (self._count or chances.sum() or 1)))


class _ByCut:
    """Screens by a fixed cut, with no fit."""

    signals = 0.0
    model = None

    def __init__(self, analysis: Analysis, null: Normal, rule: str) -> None:
        self._effect, self._side, self._rule = analysis.min_effect, analysis.side, rule
        if rule == "distilled" and not analysis.side:
            if analysis.options.direction == "both" or not analysis.scores.signed:
                raise InputError("rule='distilled' keeps one side. Give signed scores and a side.")
            analysis.side = self._side = 1
        self.weakness = -extremity(null.standardise(analysis.z), self._side)
        self._cut = 0.0

    def keep(self, mdr: float) -> np.ndarray:
        if self._rule == "distilled":
            return self.weakness < 0
        self._cut = rules.guaranteed_cut(self._effect, mdr, self._side)
        return self.weakness <= -self._cut

    def lost(self, kept: np.ndarray) -> float:
        cut = max(self._cut, -self.weakness[~kept].min(initial=math.inf))
        return rules.chance_below(cut, self._effect, self._side)
