"""Which cases can be claimed?"""

import functools
import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from scipy import special

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.mixture import rules
from gpuscreen.mixture.analysis import FEWEST_TO_FIT, Analysis
from gpuscreen.mixture.detection import Finding, default_finding
from gpuscreen.mixture.models import Model, by_chunks
from gpuscreen.mixture.options import DiscoverOptions
from gpuscreen.mixture.profile import Fitted
from gpuscreen.mixture.result import (
    SYMMETRIC,
    NullUsed,
    Selection,
    null_used,
    percent,
    shared_fields,
)
from gpuscreen.threads import in_order


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Discovery(Selection):
    """The cases that can be claimed as signals."""

    rule: Annotated[str, About("The rule that was applied.")]
    fdr: Annotated[float | None, About("The false discovery rate asked for, if the rule has one.")]
    estimated_fdr: Annotated[
        float | None, About("The mean local FDR of the selection, if a model was fitted.")
    ]
    detection_p_value: Annotated[
        float | None, About("Of the test that must first find a signal, where there is one.")
    ]

    def headline(self) -> str:
        count = len(self.selected)
        if not count:
            return (
                f"None of the {self.n:,} cases stands out enough to be claimed; "
                "weaker signals may still exist."
            )
        found = f"{count:,} of {self.n:,} cases {'stands' if count == 1 else 'stand'} out"
        if self.fdr is None:
            return f"{found} by the rule {self.rule!r}, which controls no error rate."
        return (
            f"{found}; on average at most about {percent(self.fdr)} of such claims are "
            f"false{self._provided}."
        )

    def summary(self) -> str:
        level = "" if self.fdr is None else f" at a false discovery rate of {percent(self.fdr)}"
        return (
            f"{len(self.selected):,} of {self.n:,} cases are discovered{level} ({self.rule}).\n"
            f"{self.promise}"
        )


@dataclass(frozen=True)
class _Plan:
    """A case is discovered if every ranking selects it, and the gate, if any, finds a signal."""

    rule: str
    null: NullUsed
    rankings: list[rules.Ranking]
    log_odds: list[np.ndarray] = field(default_factory=list)
    gate: Finding | None = None
    single: np.ndarray | None = None
    """The selection of a rule that has no level."""
    models: list[Model] = field(default_factory=list)
    """Those that gave the log odds."""


def discover(data: Any, **options: Any) -> Discovery:
    """Select the cases that can be claimed, at a false discovery rate of `fdr`.

    By default nothing is selected unless `detect` finds a signal. Then a matrix is judged by
    pooled permutation p-values, and scores by their local false discovery rates, under both
    N(0, 1) and the null fitted to them.

    Args:
        data: As for `detect`.
        options: The fields of `DiscoverOptions`.

    >>> z = np.append(special.ndtri(np.arange(0.5, 997) / 997), [6, -7, 8])
    >>> discover(z).selected
    array([997, 998, 999])
    """
    checked, objects = DiscoverOptions.checked(options)
    if checked.rule != "bayes":
        checked.refuse(["false_positive_cost"], "goes with rule='bayes'")
    if checked.rule in ("bayes", "min-p", "min-l"):
        checked.refuse(["fdr"], f"is not controlled by rule={checked.rule!r}")
    analysis = Analysis.of(data, checked, objects)
    return discovery_of(analysis, checked.fdr, checked.rule, checked.false_positive_cost)


def discovery_of(analysis: Analysis, fdr: float, rule: str = "auto", cost: float = 1) -> Discovery:
    with analysis.clock("discover"):
        plan = _default(analysis, fdr) if rule == "auto" else _by_name(analysis, rule, fdr, cost)
        if plan.single is not None:
            selected = plan.single
        elif plan.gate and not plan.gate.rejects(fdr):
            selected = np.zeros(analysis.n, bool)
        else:
            selected = np.logical_and.reduce([ranking.select(fdr) for ranking in plan.rankings])
    estimated = None
    if plan.log_odds and selected.any():
        claimed = np.flatnonzero(selected)
        rates = (by_chunks(special.expit, odds[claimed]) for odds in plan.log_odds)
        estimated = max(float(own.mean()) for own in rates)
    _check_filtered(analysis)
    if rule == "auto" and plan.rule == "lfdr" and analysis.estimator == "grid":
        analysis.note_cost_of_caution(fdr)

    def columns() -> dict[str, np.ndarray]:
        more = {}
        if plan.gate and plan.gate.pooled_p is not None:
            more["p_value"] = plan.gate.pooled_p
        if plan.log_odds:
            more["lfdr"] = by_chunks(special.expit, functools.reduce(np.maximum, plan.log_odds))
        if plan.rankings:
            q_values = functools.reduce(np.maximum, in_order(rules.Ranking.q_values, plan.rankings))
            more["q_value"] = np.maximum(q_values, plan.gate.p_value if plan.gate else 0)
        return more

    level = fdr if plan.rankings or rule == "oracle" else None
    promise = _promise(analysis, plan, fdr, cost)
    return Discovery(
        **shared_fields(analysis, plan.null, promise, columns, selected, Fitted(plan.models)),
        rule=plan.rule,
        fdr=level,
        estimated_fdr=estimated,
        detection_p_value=plan.gate.p_value if plan.gate else None,
    )


def _default(analysis: Analysis, fdr: float) -> _Plan:
    if analysis.as_published and (analysis.can_fit or analysis.estimator == "kernel"):
        return _by_local_rate(analysis)
    gate = default_finding(analysis, fdr, pooled=True)
    if gate.pooled_p is not None:
        return _Plan("permutation-bh", gate.null, [rules.by_p_value(gate.pooled_p)], gate=gate)

    signs = []
    if analysis.heavy_tail_evidence:
        evidence, from_replicates = analysis.heavy_tail_evidence
        signs = [rules.by_sign(evidence)]
        if not from_replicates:
            return _Plan("sign", SYMMETRIC, signs, gate=gate)

    if not analysis.can_fit:
        analysis.note(
            f"A fit needs {FEWEST_TO_FIT} scores, so these {analysis.n} are judged by "
            "Benjamini and Hochberg's rule."
        )
    # Without a check on the null, the local rule errs on correlated scores, and this one does not.
    unchecked = analysis.null_is_open and (analysis.earlier or len(analysis.guarding_nulls) == 1)
    if unchecked or not analysis.can_fit:
        normal = _Plan("bh", gate.null, [rules.by_extremity(analysis.guarded, analysis.side)])
    else:
        normal = _by_local_rate(analysis)
    rule = "sign" if signs else normal.rule
    return _Plan(
        rule, gate.null, signs + normal.rankings, normal.log_odds, gate, models=normal.models
    )


def _by_local_rate(analysis: Analysis) -> _Plan:
    nulls = analysis.discovery_nulls
    models = [analysis.model(null) for null in nulls]
    log_odds = [model.log_odds(analysis.z) for model in models]
    rankings = [rules.by_local_rate(odds) for odds in log_odds]
    return _Plan("lfdr", null_used(analysis, nulls), rankings, log_odds, models=models)


def _by_name(analysis: Analysis, rule: str, fdr: float, cost: float) -> _Plan:
    if rule == "lfdr":
        return _by_local_rate(analysis)
    if rule == "sign":
        if not (found := analysis.sign_evidence(only_if_heavy=False)):
            raise InputError(
                "rule='sign' needs replicates or a side. Give direction 'up' or 'down'."
            )
        return _Plan(rule, SYMMETRIC, [rules.by_sign(found.values)])

    null = analysis.named_null
    used, extreme = null_used(analysis, (null,)), analysis.extremity(null)
    if rule == "bh":
        return _Plan(rule, used, [rules.by_extremity(extreme, analysis.side)])
    if rule == "min-p":
        return _Plan(rule, used, [], single=np.arange(analysis.n) == extreme.argmax())
    if rule != "min-l" and not analysis.known:
        raise InputError(f"rule={rule!r} needs known parameters. Give proportion and signal_mean.")
    model = analysis.model(null)
    log_odds = model.log_odds(analysis.z)
    if analysis.known and rule != "min-l":
        cut = -math.log(cost) if rule == "bayes" else analysis.known.discovery_threshold(fdr)
        single = log_odds < cut
    else:
        single = np.arange(analysis.n) == log_odds.argmin()
    return _Plan(rule, used, [], [log_odds], single=single, models=[model])


def _promise(analysis: Analysis, plan: _Plan, fdr: float, cost: float) -> str:
    null, false = plan.null.words, f"On average at most about {percent(fdr)} of them are null"
    if plan.gate and not plan.gate.rejects(fdr):
        return f"Nothing is seen to depart from {null} (p = {plan.gate.p_value:.3g})."
    if plan.rule in ("min-p", "min-l"):
        return f"This is the best single case against {null}. No error rate is controlled."
    if plan.rule == "bayes":
        return (
            f"If the parameters and {null} are right, this minimises the expected misses plus "
            f"{cost:g} times the false claims. No error rate is controlled."
        )
    if plan.rule == "permutation-bh":
        return f"They stand out from {null}. {false}, if the samples are exchangeable."
    if plan.rule == "sign":
        return f"They stand out from {null}. {false}, if the noise is symmetric."
    if analysis.known:
        return f"They stand out from {null}. {false}, if the parameters are right."
    terms = " and the scores independent" if analysis.as_published else ""
    return f"They are outliers from {null}. {false}, if the noise has that shape{terms}."


def _check_filtered(analysis: Analysis) -> None:
    if analysis.n >= 10 and not analysis.earlier and not analysis.given:
        head = analysis.z[:1000]  # Spares a pass over millions in nearly every case.
        if np.abs(head).min() > 1.64 and np.abs(analysis.z).min() > 1.64:
            analysis.note(
                "Every case has p < 0.1. If the list was filtered by significance, no error rate "
                "holds: give all the cases."
            )
