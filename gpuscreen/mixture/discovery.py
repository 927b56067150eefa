"""Which cases can be claimed?"""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import special

from gpuscreen.declare import About, with_options
from gpuscreen.errors import percent
from gpuscreen.mixture.analysis import SYMMETRIC, Analysis, NullUsed
from gpuscreen.mixture.detection import Finding, default_finding
from gpuscreen.mixture.models import Model
from gpuscreen.mixture.options import DiscoverOptions
from gpuscreen.mixture.result import MixtureResult, Selection, shared_fields
from gpuscreen.mixture.statistics import rules
from gpuscreen.results import OnFirstUse
from gpuscreen.runtime.threads import by_chunks


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Discovery(Selection, MixtureResult):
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
        found = f"{count:,} of {self.n:,} cases {'stands' if count == 1 else 'stand'} out"
        if not count:
            found = f"None of the {self.n:,} cases stands out enough to be claimed"
            return f"{found}; weaker signals may still exist. {self.caveat}".strip()
        if self.fdr is None:
            return f"{found} by the rule {self.rule!r}, which controls no error rate."
        false = f"on average at most about {percent(self.fdr)} of such claims are false"
        return f"{found}; {false}{self._provided}. {self.caveat}".strip()

    def summary(self) -> str:
        at = "" if self.fdr is None else f" at a false discovery rate of {percent(self.fdr)}"
        found = f"{len(self.selected):,} of {self.n:,} cases"
        return self._summary(f"{found} are discovered{at} ({self.rule}).")


class _Procedure(NamedTuple):
    """A case is discovered if every ranking selects it, and `detection`, if any, rejects."""

    rule: str
    null: NullUsed
    rankings: list[rules.Ranking]
    model: Model | None = None
    detection: Finding | None = None
    fixed: np.ndarray | None = None
    """The selection of a rule that has no false discovery rate."""


@with_options(DiscoverOptions)
def discover(data: Any, **options: Any) -> Discovery:
    """Select the cases that can be claimed, at a false discovery rate of `fdr`.

    The default is Benjamini and Hochberg's rule. Test statistics keep their stated null, and a
    matrix has its labels permuted if it is large enough. Plate values and replicates get a fitted
    null, and must pass the sign rule too if their noise has heavy tails.

    Parameters
    ----------
    data : array, Series, DataFrame or Matrix
        As for `detect`.

    Examples
    --------
    >>> z = np.append(np.random.default_rng(1).normal(size=1000), [6, -7, 8])
    >>> discover(z, fdr=0.01).selected
    array([1000, 1001, 1002])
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
        if rule == "auto" and analysis.as_published and (analysis.can_fit or analysis.papers_model):
            rule = "lfdr"
        procedure = _default(analysis, fdr) if rule == "auto" else _named(analysis, rule, fdr, cost)
        passed, detection = [each.select(fdr) for each in procedure.rankings], procedure.detection
        selected = np.logical_and.reduce(passed) if procedure.fixed is None else procedure.fixed
        if detection and not detection.rejects(fdr):
            selected[:] = False
        caveat, survivors = "", dict[str, np.ndarray]()
        if procedure.rule == "bh-and-sign":
            caveat = _cost_of_sign_rule(analysis, passed[0].sum(), selected.sum())
        elif detection:
            caveat, survivors = analysis.check(selected, fdr)
    _check_filtered(analysis)

    @functools.cache
    def model() -> Model | None:
        """The default rule needs no fit, so one is made only when local FDRs are asked for."""
        return analysis.model(analysis.null) if detection and analysis.can_fit else procedure.model

    def estimated_fdr() -> float | None:
        if not selected.any() or not (fit := model()):
            return None
        return float(by_chunks(special.expit, fit.log_odds(analysis.z.compress(selected))).mean())

    def columns() -> dict[str, np.ndarray]:
        more = {}
        if detection and detection.pooled_p is not None:
            more["log10_p"] = np.log10(detection.pooled_p)
        if procedure.rankings:
            q_values = functools.reduce(np.maximum, map(rules.Ranking.q_values, procedure.rankings))
            more["q_value"] = np.maximum(q_values, detection.p_value if detection else 0)
        return more | {"selected": selected} | survivors

    promise = _promise(analysis, procedure, fdr, cost)
    counts = {name: int(passed.sum()) for name, passed in survivors.items()}
    return Discovery(
        **shared_fields(
            analysis, procedure.null, promise, columns, selected, model, bool(detection)
        ),
        caveat=caveat,
        rule=procedure.rule,
        fdr=fdr if procedure.rankings or rule == "oracle" else None,
        estimated_fdr=estimated_fdr,  # type: ignore[arg-type]
        detection_p_value=detection.p_value if detection else None,
        n_survive_fitted_null=counts.get("survives_fitted_null"),
        n_survive_sign_rule=counts.get("survives_sign_rule"),
    )


def _default(analysis: Analysis, fdr: float) -> _Procedure:
    detection = default_finding(analysis, fdr, pooled=True)
    if detection.pooled_p is not None:
        rule, rankings = "permutation-bh", [rules.by_p_value(detection.pooled_p)]
    elif analysis.needs_sign_rule:
        rule, rankings = "bh-and-sign", [analysis.by_p_value(analysis.null), analysis.by_sign()]
    else:
        rule, rankings = "bh", [analysis.by_p_value(analysis.null)]
    return _Procedure(rule, detection.null, rankings, detection=detection)


def _named(analysis: Analysis, rule: str, fdr: float, cost: float) -> _Procedure:
    if rule == "sign":
        return _Procedure(rule, SYMMETRIC, [analysis.by_sign()])
    null = analysis.null if rule == "lfdr" else analysis.named_null
    used = analysis.reported(null)
    if rule == "bh":
        return _Procedure(rule, used, [analysis.by_p_value(null)])
    if rule == "min-p":
        best = analysis.tested(null, analysis.z).argmax()
        return _Procedure(rule, used, [], fixed=np.arange(analysis.n) == best)
    known = analysis.require_known(rule) if rule in ("oracle", "bayes") else None
    # The point of min-l is that the best case need not be the furthest.
    model = analysis.model(null, monotone=rule != "min-l")
    log_odds = model.log_odds(analysis.z)
    if rule == "lfdr":
        return _Procedure(rule, used, [rules.by_local_rate(log_odds)], model)
    if known:
        cut = -math.log(cost) if rule == "bayes" else known.discovery_threshold(fdr)
        return _Procedure(rule, used, [], model, fixed=log_odds < cut)
    return _Procedure(rule, used, [], model, fixed=np.arange(analysis.n) == log_odds.argmin())


def _promise(analysis: Analysis, procedure: _Procedure, fdr: float, cost: float) -> str:
    rule, null, detection = procedure.rule, procedure.null.words, procedure.detection
    if detection and not detection.rejects(fdr):
        return f"Nothing is seen to depart from {null} (p = {detection.p_value:.3g})."
    if rule in ("min-p", "min-l"):
        return f"This is the best single case against {null}. No error rate is controlled."
    if rule == "bayes":
        return (
            f"If the parameters and {null} are right, this minimises the expected misses plus "
            f"{cost:g} times the false claims. No error rate is controlled."
        )
    terms = f"the noise has that shape{' and the scores independent' if rule == 'lfdr' else ''}"
    if rule == "permutation-bh":
        terms = "the samples are exchangeable"
    elif rule.endswith("sign"):
        terms = "the noise is symmetric"
    elif analysis.known:
        terms = "the parameters are right"
    false = f"On average at most about {percent(fdr)} of them are null"
    return f"They stand out from {null}. {false}, if {terms}."


def _cost_of_sign_rule(analysis: Analysis, outliers: int, hits: int) -> str:
    noise = "The replicates' noise has outliers"
    if analysis.scores.halves is None:
        noise = "The other tail is heavy and counts as noise (if it is signal, give no direction)"
    kept = f"the sign rule keeps {hits:,} of the {outliers:,} outliers from the fitted null"
    return f"{noise}, so {kept}." if hits < outliers else ""


def _check_filtered(analysis: Analysis) -> None:
    if analysis.n < 10 or analysis.earlier or analysis.given:
        return
    # The first few scores spare a pass over millions in nearly every case.
    if all(np.abs(z).min() > 1.64 for z in (analysis.z[:1000], analysis.z)):
        analysis.notes.append(
            "Every case has p < 0.1. If the list was filtered by significance, no error rate "
            "holds: give all the cases."
        )
