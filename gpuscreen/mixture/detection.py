"""Is there any signal?"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from scipy import special

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.mixture import null_laws
from gpuscreen.mixture.analysis import FEWEST_TO_FIT, Analysis
from gpuscreen.mixture.checks import check
from gpuscreen.mixture.models import STANDARD, Normal
from gpuscreen.mixture.null_laws import Tail
from gpuscreen.mixture.options import DetectOptions
from gpuscreen.mixture.ordered import ORDER_TESTS, OrderedP, extremity, log_p_value, log_simes
from gpuscreen.mixture.result import (
    PERMUTED,
    MixtureResult,
    NullUsed,
    null_used,
    shared_fields,
)

_PUBLISHED_UPPER_TAIL = ("hc", "hc-abs", "hc-plus", "berk-jones-two-sided", "max", "mean")
_FEWEST_LABELLINGS = 500  # With fewer, the true one swamps the tail of the pooled scores.
_FEWEST_IN_A_GROUP = 6  # With fewer, a batch effect alone could outrank the true labels.
_TIE = 1e-9
_POOLED_AT_ONCE = 1 << 18

Calibration = Literal["exact", "extrapolated", "bound", "approximate", "permutation"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Detection(MixtureResult):
    """A test of whether every case is null."""

    tag = "mixture.detection"

    test: Annotated[str, About("The test that was run.")]
    statistic: Annotated[float | None, About("Its value; missing in JSON if it overflows.")]
    p_value: Annotated[float, About("The chance of so large a value if every case is null.")]
    log10_p: Annotated[float, About("Base-10 log of p_value, right even where that is 0.")]
    calibration: Annotated[Calibration, About("How the p-value was reached.")]
    alpha: Annotated[float, About("The level of the test.")]
    detected: Annotated[bool, About("Whether p_value is at most alpha.")]

    @property
    def p_in_words(self) -> str:
        p = f"{self.p_value:.3g}" if self.log10_p > -300 else f"1e{self.log10_p:.0f}"
        return f"p {'<=' if self.calibration == 'bound' else '='} {p}"

    def headline(self) -> str:
        if self.detected:
            found = f"Some of the {self.n:,} scores depart from noise ({self.p_in_words})"
            return f"{found}{self._provided}. {self.caveat}".strip()
        return (
            f"No score among {self.n:,} stands out from noise ({self.p_in_words}); "
            f"signals that are rare or weak may still exist. {self.caveat}"
        ).strip()

    def summary(self) -> str:
        return (
            f"{'A signal is' if self.detected else 'Nothing is'} detected among {self.n:,} scores "
            f"at alpha = {self.alpha:g}: {self.p_in_words} "
            f"({self.test}, {self.calibration}).\n{self.promise}\n{self.caveat}"
        ).strip()


@dataclass(frozen=True)
class Finding:
    test: str
    statistic: float
    tail: Tail
    null: NullUsed
    pooled_p: np.ndarray | None = field(default=None, repr=False)
    """After permuting: the share of all the permuted scores that reach each case's."""

    @property
    def p_value(self) -> float:
        return math.exp(self.tail.log_p)

    def rejects(self, level: float) -> bool:
        return self.p_value <= level * (1 + _TIE)


def detect(data: Any, **options: Any) -> Detection:
    """Test whether any case is a signal.

    The default is Simes's test, which stays near its level on correlated scores. It is against the
    stated null, or a fitted one for plates and replicates, or the permuted labels of a matrix. A
    test chosen by name runs as published, with a p-value that is right at finite n.

    Args:
        data: Scores as an array, a Series or a table, with NaN where one is missing; or, with
            `groups` or `outcome`, a matrix of samples x variables.
        options: The fields of `DetectOptions`.

    >>> z = np.append(special.ndtri(np.arange(0.5, 999) / 999), 6)
    >>> detect(z).detected, detect(z[:-1]).detected
    (True, False)
    """
    checked, objects = DetectOptions.checked(options)
    analysis = Analysis.of(data, checked, objects)
    test: str = checked.test
    if test == "auto" and analysis.known:
        test = "lrt"
    if (test == "lrt") != (analysis.known is not None):
        raise InputError("test='lrt' goes with proportion and signal_mean. Give all or none.")
    if test == "auto" and checked.independent and not analysis.null_is_open:
        test = "berk-jones"
    elif test in _PUBLISHED_UPPER_TAIL and checked.direction is None and analysis.scores.signed:
        analysis.side = 1

    caveat = ""
    with analysis.clock("detect"):
        if test == "auto":
            finding = default_finding(analysis, checked.alpha)
            caveat = _caveat(analysis, finding, checked.alpha)
        elif _may_permute(analysis):
            _reaches(analysis, checked.alpha)
            finding = _permuted(analysis, test)
        else:
            finding = named_finding(analysis, test, analysis.named_null)
            _check_centre(analysis)
    if test == "auto" and checked.independent:
        analysis.note("If the null is known too, null='theoretical' gives a more powerful test.")

    detected = finding.rejects(checked.alpha)
    promise = _promise(analysis, finding, detected, by_name=test != "auto")
    return Detection(
        **shared_fields(analysis, finding.null, promise, checked=test == "auto"),
        caveat=caveat,
        test=finding.test,
        statistic=finding.statistic,
        p_value=finding.p_value,
        log10_p=finding.tail.log_p / math.log(10),
        calibration=finding.tail.method,  # type: ignore[arg-type]
        alpha=checked.alpha,
        detected=detected,
    )


def _caveat(analysis: Analysis, finding: Finding, level: float) -> str:
    """The hits counted are those of Benjamini and Hochberg's rule."""
    hits = np.zeros(analysis.n, bool)
    in_doubt = analysis.centre_departure or analysis.other_tail_is_heavy
    if in_doubt and finding.test == "simes" and finding.null != PERMUTED:
        hits = analysis.by_p_value(analysis.null).select(level)
    return check(analysis, hits, level).caveat


def _promise(analysis: Analysis, finding: Finding, detected: bool, by_name: bool) -> str:
    where = ("", " upwards", " downwards")[analysis.side]
    claim = "Some scores depart" if detected else "Nothing is seen to depart"
    if finding.null == PERMUTED:
        terms = "holds if the samples are exchangeable, however the variables are correlated"
    elif by_name and finding.test != "simes":
        terms = "is that of the published test, and holds for independent scores with this null"
    else:
        terms = "is approximate; it allows for correlated scores"
        if finding.test == "simes":
            terms += ", but not for noise with heavy tails"
    return f"{claim}{where} from {finding.null.words}. The p-value {terms}."


def default_finding(analysis: Analysis, level: float, pooled: bool = False) -> Finding:
    """The test that allows for correlated scores."""
    if _may_permute(analysis, _FEWEST_LABELLINGS) and _reaches(analysis, level):
        return _permuted(analysis, "simes", pooled)
    log_p = log_simes(OrderedP.of(analysis.tested(analysis.null, analysis.z), analysis.side))
    simes, log_p = math.exp(log_p), _checked_by_permuting(analysis, log_p)
    null = null_used(analysis, analysis.null)
    if not analysis.needs_sign_rule:
        return Finding("simes", simes, Tail(log_p, "approximate"), null)
    # An artefact that replicates share agrees in sign too, so a signal must pass both.
    p = float(analysis.by_sign().q_values().min())
    return Finding("simes-and-sign", p, Tail(max(math.log(p), log_p), "approximate"), null)


def _checked_by_permuting(analysis: Analysis, log_p: float) -> float:
    """Raise a log p-value to that of all the labellings, in a design such as 6 to 8 pairs.

    Their p-value has a floor, such as 2/64. At that floor it is only a bound, and changes nothing.
    """
    labellings = analysis.scores.permutations
    if (
        labellings is None
        or not _may_permute(analysis)
        or _may_permute(analysis, _FEWEST_LABELLINGS)
    ):
        return log_p
    if not labellings.complete or labellings.smaller_group < _FEWEST_IN_A_GROUP:
        return log_p
    permuted = _permuted(analysis, "simes")
    if permuted.rejects(labellings.smallest_p(analysis.side)) or permuted.tail.log_p <= log_p:
        return log_p
    analysis.note(
        f"{round(permuted.p_value * len(labellings))} of the {len(labellings)} ways to label the "
        f"samples give as strong a result, so the p-value for any signal is {permuted.p_value:.2g} "
        f"and not {math.exp(log_p):.2g}. Give permutations=0 to rely on the t distribution alone."
    )
    return permuted.tail.log_p


def named_finding(analysis: Analysis, test: str, null: Normal) -> Finding:
    n, side = analysis.n, analysis.side
    if n < 2:
        raise InputError(f"test={test!r} needs at least 2 scores. Use test='auto'.")
    u = null.standardise(analysis.z)
    score = statistic = _scorer(analysis, test)(u, None)
    if order := ORDER_TESTS.get(test):
        if order.mirror_lag is not None and (analysis.scores.discrete or not (side or u.all())):
            raise InputError(
                f"A p-value of 1 makes test={test!r} infinite, and these scores have one. "
                "Use 'berk-jones' or 'hc-plus', which allow for discrete p-values."
            )
        statistic, tail = order.statistic(score), null_laws.order_tail(order, n, score)
    elif test == "simes":
        statistic, tail = math.exp(-score), Tail(-score, "exact")
    elif test == "max":
        tail = null_laws.maximum_tail(float(log_p_value(np.array(score), side)), n)
    elif test == "mean":
        tail = Tail(float(log_p_value(np.array(score), side)), "exact")
    else:
        assert analysis.known
        tail = null_laws.likelihood_ratio_tail(analysis.known.mixture, n, score)
    if null != STANDARD:  # It was estimated from these same scores.
        tail = tail._replace(method="approximate")
    return Finding(test, statistic, tail, null_used(analysis, null))


def _scorer(
    analysis: Analysis, test: str, last: int | None = None
) -> Callable[[np.ndarray, OrderedP | None], float]:
    """The test as a function of standard scores, and of their order if that is at hand.

    Larger values speak for a signal.
    """
    side = analysis.side
    if test == "max":
        return lambda u, _: float(extremity(u, side).max())
    if test == "mean":
        if not analysis.scores.signed:
            raise InputError("test='mean' needs scores with a sign. Give z or t, not p-values.")
        return lambda u, _: float(extremity(u.sum() / math.sqrt(len(u)), side))
    if test == "lrt" and (known := analysis.known):
        least = math.log1p(-known.proportion)
        return lambda u, _: float((least - special.log_expit(known.mixture.log_odds(u))).sum())
    of_order = ORDER_TESTS[test].score if test != "simes" else lambda p: -log_simes(p, last)
    return lambda u, p: of_order(p or OrderedP.of(extremity(u, side), side))


def _check_centre(analysis: Analysis) -> None:
    if analysis.n >= FEWEST_TO_FIT and analysis.named_null == STANDARD and analysis.centre_differs:
        analysis.note(
            f"In null units the centre of the scores is {analysis.empirical}. Correlation or a "
            "slightly wrong null does that, and is enough to make this test reject."
        )


def _may_permute(analysis: Analysis, fewest_labellings: int = 2) -> bool:
    labellings = analysis.scores.permutations
    enough = labellings is not None and labellings.distinct >= fewest_labellings
    return enough and analysis.null_is_open and not analysis.options.independent


def _reaches(analysis: Analysis, level: float) -> bool:
    """Whether permuting can give a p-value as small as `level`."""
    labellings = analysis.scores.permutations
    assert labellings is not None
    if (smallest := labellings.smallest_p(analysis.side)) > level:
        analysis.note(f"Permuting so few samples cannot give a p-value below {smallest:.2g}.")
        return False
    if len(labellings) * level < 1 - _TIE:
        raise InputError(
            f"{len(labellings) - 1:,} permutations cannot give a p-value of {level:g}. Give at "
            f"least {math.ceil(1 / level):,}, or permutations=0 to work from the scores alone."
        )
    return True


def _permuted(analysis: Analysis, test: str, pooled: bool = False) -> Finding:
    labellings, n, side = analysis.scores.permutations, analysis.n, analysis.side
    assert labellings is not None
    scorer = _scorer(analysis, test, last=max(n // 2, 1))
    values: list[float] = []
    reached, batch = np.zeros(n), []
    for z in labellings:
        extreme = extremity(z, side)
        if not values:  # These are the true labels.
            order = np.argsort(extreme)
            observed = extreme[order] - _TIE
        values.append(scorer(z, OrderedP.of(extreme, side)))
        batch += [extreme] * pooled
        # Sorting many labellings together costs less than searching each.
        if len(batch) == _POOLED_AT_ONCE // n + 1 or (pooled and len(values) == len(labellings)):
            pool, batch = np.sort(batch, axis=None), []
            reached += len(pool) - np.searchsorted(pool, observed)

    p = np.mean(np.array(values) >= values[0] - _TIE * max(1, abs(values[0])))
    statistic = scorer(analysis.z, None)
    if test in ORDER_TESTS:
        statistic = ORDER_TESTS[test].statistic(statistic)
    elif test == "simes":
        statistic = math.exp(-statistic)
    finding = Finding(test, statistic, Tail(math.log(p), "permutation"), PERMUTED)
    if not pooled:
        return finding
    pooled_p = np.empty(n)
    pooled_p[order] = reached / (n * len(values))
    return replace(finding, pooled_p=pooled_p)
