"""Which cases can be claimed?"""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from scipy import special

from gpuscreen.declare import About
from gpuscreen.errors import InputError, percent
from gpuscreen.mixture import rules
from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.checks import Checks, check, cost_of_sign_rule
from gpuscreen.mixture.detection import Finding, default_finding
from gpuscreen.mixture.models import Model
from gpuscreen.mixture.options import DiscoverOptions
from gpuscreen.mixture.result import (
    SYMMETRIC,
    NullUsed,
    Selection,
    null_used,
    shared_fields,
)
from gpuscreen.results import OnFirstUse
from gpuscreen.runtime.threads import by_chunks


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Discovery(Selection):
    """The cases that can be claimed as signals."""

    tag = "mixture.discovery"

    rule: Annotated[str, About("The rule that was applied.")]
    fdr: Annotated[float | None, About("The false discovery rate asked for, if the rule has one.")]
    estimated_fdr: Annotated[
        float | None, About("The mean local FDR of the selection, if a model was fitted.")
    ] = OnFirstUse()  # type: ignore[assignment]
    detection_p_value: Annotated[
        float | None, About("Of the default test for any signal, if the default rule ran.")
    ]
    n_survive_fitted_null: Annotated[
        int | None, About("How many are hits against the null that was fitted as a check, too.")
    ] = None
    n_survive_sign_rule: Annotated[
        int | None, About("How many pass the sign rule too, if the other tail is heavy.")
    ] = None

    def headline(self) -> str:
        count = len(self.selected)
        if not count:
            return (
                f"None of the {self.n:,} cases stands out enough to be claimed; "
                f"weaker signals may still exist. {self.caveat}"
            ).strip()
        found = f"{count:,} of {self.n:,} cases {'stands' if count == 1 else 'stand'} out"
        if self.fdr is None:
            return f"{found} by the rule {self.rule!r}, which controls no error rate."
        return (
            f"{found}; on average at most about {percent(self.fdr)} of such claims are "
            f"false{self._provided}. {self.caveat}"
        ).strip()

    def summary(self) -> str:
        level = "" if self.fdr is None else f" at a false discovery rate of {percent(self.fdr)}"
        return (
            f"{len(self.selected):,} of {self.n:,} cases are discovered{level} ({self.rule}).\n"
            f"{self.promise}\n{self.caveat}"
        ).strip()


@dataclass(frozen=True)
class _Plan:
    """A case is discovered if every ranking selects it, and the gate, if any, finds a signal."""

    rule: str
    null: NullUsed
    rankings: list[rules.Ranking]
    model: Model | None = None
    gate: Finding | None = None
    single: np.ndarray | None = None
    """The selection of a rule that has no level."""


def discover(data: Any, **options: Any) -> Discovery:
    """Select the cases that can be claimed, at a false discovery rate of `fdr`.

    The default is Benjamini and Hochberg's rule. Test statistics keep their stated null, and a
    matrix has its labels permuted if it is large enough. Plate values and replicates get a fitted
    null, and must pass the sign rule too if their noise has heavy tails.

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
        gate = plan.gate
        passed = [ranking.select(fdr) for ranking in plan.rankings]
        selected = np.logical_and.reduce(passed) if plan.single is None else plan.single
        if gate and not gate.rejects(fdr):
            selected[:] = False
        checks = Checks("", {})
        if len(passed) == 2:
            checks = cost_of_sign_rule(analysis, passed[0].sum(), selected.sum())
        elif gate:
            checks = check(analysis, selected, fdr)
    _check_filtered(analysis)

    @functools.cache
    def model() -> Model | None:
        """The default rule needs no fit, so one is made only when local FDRs are asked for."""
        return analysis.model(analysis.null) if gate and analysis.can_fit else plan.model

    def estimated_fdr() -> float | None:
        if not selected.any() or not (fit := model()):
            return None
        return float(by_chunks(special.expit, fit.log_odds(analysis.z.compress(selected))).mean())

    def columns() -> dict[str, np.ndarray]:
        more = dict(checks.survivors)
        if gate and gate.pooled_p is not None:
            more["log10_p"] = np.log10(gate.pooled_p)
        if plan.rankings:
            q_values = functools.reduce(np.maximum, map(rules.Ranking.q_values, plan.rankings))
            more["q_value"] = np.maximum(q_values, gate.p_value if gate else 0)
        return more

    promise = _promise(analysis, plan, fdr, cost)
    counts = {name: int(passed.sum()) for name, passed in checks.survivors.items()}
    return Discovery(
        **shared_fields(analysis, plan.null, promise, columns, selected, model, checked=bool(gate)),
        caveat=checks.caveat,
        rule=plan.rule,
        fdr=fdr if plan.rankings or rule == "oracle" else None,
        estimated_fdr=estimated_fdr,  # type: ignore[arg-type]
        detection_p_value=gate.p_value if gate else None,
        n_survive_fitted_null=counts.get("survives_fitted_null"),
        n_survive_sign_rule=counts.get("survives_sign_rule"),
    )


def _default(analysis: Analysis, fdr: float) -> _Plan:
    if analysis.as_published and (analysis.can_fit or analysis.estimator == "kernel"):
        return _by_name(analysis, "lfdr", fdr)
    gate = default_finding(analysis, fdr, pooled=True)
    if gate.pooled_p is not None:
        return _Plan("permutation-bh", gate.null, [rules.by_p_value(gate.pooled_p)], gate=gate)
    by_p_value = analysis.by_p_value(analysis.null)
    if analysis.needs_sign_rule:
        return _Plan("bh-and-sign", gate.null, [by_p_value, analysis.by_sign()], gate=gate)
    return _Plan("bh", gate.null, [by_p_value], gate=gate)


def _by_name(analysis: Analysis, rule: str, fdr: float, cost: float = 1) -> _Plan:
    if rule == "sign":
        return _Plan(rule, SYMMETRIC, [analysis.by_sign()])
    null = analysis.null if rule == "lfdr" else analysis.named_null
    used = null_used(analysis, null)
    if rule == "bh":
        return _Plan(rule, used, [analysis.by_p_value(null)])
    if rule == "min-p":
        best = analysis.tested(null, analysis.z).argmax()
        return _Plan(rule, used, [], single=np.arange(analysis.n) == best)
    if rule in ("oracle", "bayes") and not analysis.known:
        raise InputError(f"rule={rule!r} needs known parameters. Give proportion and signal_mean.")
    # The point of min-l is that the best case need not be the furthest.
    model = analysis.model(null, monotone=rule != "min-l")
    log_odds = model.log_odds(analysis.z)
    if rule == "lfdr":
        return _Plan(rule, used, [rules.by_local_rate(log_odds)], model)
    if analysis.known and rule != "min-l":
        cut = -math.log(cost) if rule == "bayes" else analysis.known.discovery_threshold(fdr)
        return _Plan(rule, used, [], model, single=log_odds < cut)
    return _Plan(rule, used, [], model, single=np.arange(analysis.n) == log_odds.argmin())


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
    if plan.rule in ("sign", "bh-and-sign"):
        return f"They stand out from {null}. {false}, if the noise is symmetric."
    if analysis.known:
        return f"They stand out from {null}. {false}, if the parameters are right."
    terms = " and the scores independent" if plan.rule == "lfdr" else ""
    return f"They stand out from {null}. {false}, if the noise has that shape{terms}."


def _check_filtered(analysis: Analysis) -> None:
    if analysis.n >= 10 and not analysis.earlier and not analysis.given:
        head = analysis.z[:1000]  # Spares a pass over millions in nearly every case.
        if np.abs(head).min() > 1.64 and np.abs(analysis.z).min() > 1.64:
            analysis.note(
                "Every case has p < 0.1. If the list was filtered by significance, no error rate "
                "holds: give all the cases."
            )
