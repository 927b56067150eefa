"""Is there any signal?"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import special

from gpuscreen.declare import About, with_options
from gpuscreen.errors import InputError
from gpuscreen.mixture.analysis import FEWEST_TO_FIT, PERMUTED, Analysis, NullUsed
from gpuscreen.mixture.models import STANDARD, Normal, extremity
from gpuscreen.mixture.options import DetectOptions
from gpuscreen.mixture.result import MixtureResult, shared_fields
from gpuscreen.mixture.statistics import global_tests
from gpuscreen.mixture.statistics.global_tests import ORDER_TESTS, Calibration, OrderedP, Tail
from gpuscreen.mixture.statistics.regression import Permutations
from gpuscreen.results import Step

_PUBLISHED_UPPER_TAIL = ("hc", "hc-abs", "hc-plus", "berk-jones-two-sided", "max", "mean")
_FEWEST_LABELLINGS = 500  # With fewer, the true labels dominate the tail of the pooled scores.
_FEWEST_IN_A_GROUP = 6  # With fewer, a batch effect alone could outrank the true labels.
_TIE = 1e-9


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
        return self._summary(
            f"{'A signal is' if self.detected else 'Nothing is'} detected among {self.n:,} scores "
            f"at alpha = {self.alpha:g}: {self.p_in_words} ({self.test}, {self.calibration})."
        )


class Finding(NamedTuple):
    """The outcome of a test for any signal."""

    test: str
    statistic: float
    tail: Tail
    null: NullUsed
    pooled_p: np.ndarray | None = None
    """After permuting: the share of all the permuted scores that reach each case's."""

    @property
    def p_value(self) -> float:
        return math.exp(self.tail.log_p)

    def rejects(self, alpha: float) -> bool:
        return self.p_value <= alpha * (1 + _TIE)


@with_options(DetectOptions)
def detect(data: Any, **options: Any) -> Detection:
    """Test whether any case is a signal.

    The default is Simes's test, which stays near its level on correlated scores. It is against the
    stated null, or a fitted one for plates and replicates, or the permuted labels of a matrix. A
    test chosen by name runs as published, with a p-value that is right at finite n.

    Parameters
    ----------
    data : array, Series, DataFrame or Matrix
        Scores, with NaN where one is missing; or, with `groups` or `outcome`, samples x variables.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=1000)
    >>> detect(z).detected, detect(np.append(z, 6)).detected
    (False, True)
    """
    checked, objects = DetectOptions.checked(options)
    analysis, alpha = Analysis.of(data, checked, objects), checked.alpha
    test = "lrt" if checked.test == "auto" and analysis.known else checked.test
    if (test == "lrt") != (analysis.known is not None):
        raise InputError("test='lrt' goes with proportion and signal_mean. Give all or none.")
    if test == "auto" and checked.independent and not analysis.auto_null:
        test = "berk-jones"
    elif test in _PUBLISHED_UPPER_TAIL and checked.direction is None and analysis.scores.signed:
        analysis.side = 1

    caveat = ""
    with analysis.clock("detect"):
        if test == "auto":
            finding = default_finding(analysis, alpha)
            hits = np.zeros(analysis.n, bool)  # They are found only if a caveat will count them.
            in_doubt = analysis.centre_departure or analysis.other_tail_is_heavy
            if in_doubt and finding.test == "simes" and finding.null != PERMUTED:
                hits = analysis.by_p_value(analysis.null).select(alpha)
            caveat = analysis.check(hits, alpha)[0]
        elif labellings := _labellings(analysis):
            _can_reach(analysis, labellings, alpha)
            finding = _permuted(analysis, labellings, test)
        else:
            finding = named_finding(analysis, test, analysis.named_null)
            _check_centre(analysis)
    if test == "auto" and checked.independent:
        analysis.notes.append(
            "If the null is known too, null='theoretical' gives a more powerful test."
        )

    promise = _promise(analysis, finding, finding.rejects(alpha), by_name=test != "auto")
    return Detection(
        **shared_fields(analysis, finding.null, promise, checked=test == "auto"),
        caveat=caveat,
        test=finding.test,
        statistic=finding.statistic,
        p_value=finding.p_value,
        log10_p=finding.tail.log_p / math.log(10),
        calibration=finding.tail.method,
        alpha=alpha,
        detected=finding.rejects(alpha),
    )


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


def default_finding(analysis: Analysis, alpha: float, pooled: bool = False) -> Finding:
    """Simes's test, which allows for correlated scores."""
    labellings = _labellings(analysis)
    few = labellings is None or labellings.distinct < _FEWEST_LABELLINGS
    if labellings and not few and _can_reach(analysis, labellings, alpha):
        return _permuted(analysis, labellings, "simes", pooled)
    log_p = OrderedP.of(analysis.tested(analysis.null, analysis.z), analysis.side).log_simes()
    test, statistic = "simes", math.exp(log_p)
    if analysis.needs_sign_rule:
        # An artefact that replicates share agrees in sign too, so a signal must pass both.
        test, statistic = "simes-and-sign", float(analysis.by_sign().q_values().min())
        log_p = max(math.log(statistic), log_p)
    elif labellings and few and labellings.complete and labellings.fewest >= _FEWEST_IN_A_GROUP:
        # Their p-value has a floor, such as 2/64 for 6 pairs, at which it is only a bound.
        permuted = _permuted(analysis, labellings, test)
        if permuted.p_value > statistic and not permuted.rejects(labellings.least_p(analysis.side)):
            log_p, p, ways = permuted.tail.log_p, permuted.p_value, labellings.count
            analysis.notes.append(
                f"{round(p * ways)} of the {ways} ways to label the samples "
                f"give as strong a result, so the p-value for any signal is {p:.2g} and not "
                f"{statistic:.2g}. Give permutations=0 to rely on the t distribution alone."
            )
    return Finding(test, statistic, Tail(log_p, "approximate"), analysis.reported(analysis.null))


def named_finding(analysis: Analysis, test: str, null: Normal) -> Finding:
    """A test as published, for independent scores."""
    n, side = analysis.n, analysis.side
    if n < 2:
        raise InputError(f"test={test!r} needs at least 2 scores. Use test='auto'.")
    u = null.standardise(analysis.z)
    score = _score(analysis, test, u)
    if order := ORDER_TESTS.get(test):
        if order.mirror_lag is not None and (analysis.scores.discrete or not (side or u.all())):
            raise InputError(
                f"A p-value of 1 makes test={test!r} infinite, and these scores have one. "
                "Use 'berk-jones' or 'hc-plus', which allow for discrete p-values."
            )
        tail = order.tail(n, score)
    elif test == "lrt":
        tail = global_tests.likelihood_ratio_tail(analysis.require_known(test).mixture, n, score)
    elif test == "simes":
        tail = Tail(-score, "exact")
    else:
        log_p = float(global_tests.log_p_value(score, side))
        tail = global_tests.maximum_tail(log_p, n) if test == "max" else Tail(log_p, "exact")
    if null != STANDARD:  # It was estimated from these same scores.
        tail = tail._replace(method="approximate")
    return Finding(test, _statistic(test, score), tail, analysis.reported(null))


def _score(analysis: Analysis, test: str, u: np.ndarray, last: int | None = None) -> float:
    """The evidence for a signal in standard scores, on a scale that cannot overflow."""
    side = analysis.side
    if test == "max":
        return float(extremity(u, side).max())
    if test == "mean":
        if not analysis.scores.signed:
            raise InputError("test='mean' needs scores with a sign. Give z or t, not p-values.")
        return float(extremity(u.sum() / math.sqrt(len(u)), side))
    if test == "lrt":
        model = analysis.model(STANDARD)
        return float((math.log1p(-model.proportion) - special.log_expit(model.log_odds(u))).sum())
    p = OrderedP.of(extremity(u, side), side)
    return -p.log_simes(last) if test == "simes" else ORDER_TESTS[test].score(p)


def _statistic(test: str, score: float) -> float:
    if test in ORDER_TESTS:
        return ORDER_TESTS[test].statistic(score)
    return math.exp(-score) if test == "simes" else score


def _check_centre(analysis: Analysis) -> None:
    if analysis.n >= FEWEST_TO_FIT and analysis.named_null == STANDARD and analysis.centre_differs:
        analysis.notes.append(
            f"In null units the centre of the scores is {analysis.empirical}. Correlation or a "
            "slightly wrong null does that, and is enough to make this test reject."
        )


def _labellings(analysis: Analysis) -> Permutations | None:
    """The permutations of a matrix's labels, unless the options set another null."""
    labellings = analysis.scores.permutations
    allowed = analysis.auto_null and not analysis.options.independent
    return labellings if allowed and labellings and labellings.count > 1 else None


def _can_reach(analysis: Analysis, labellings: Permutations, alpha: float) -> bool:
    """Whether permuting can give a p-value as small as `alpha`."""
    if (least := labellings.least_p(analysis.side)) > alpha:
        analysis.notes.append(f"Permuting so few samples cannot give a p-value below {least:.2g}.")
    elif labellings.count * alpha < 1 - _TIE:
        raise InputError(
            f"{labellings.count - 1:,} permutations cannot give a p-value of {alpha:g}. Give at "
            f"least {math.ceil(1 / alpha):,}, or permutations=0 to work from the scores alone."
        )
    return least <= alpha


def _permuted(
    analysis: Analysis, labellings: Permutations, test: str, pooled: bool = False
) -> Finding:
    """A permutation test and, if `pooled`, each case's p-value among all the permuted scores."""
    n, last = analysis.n, max(analysis.n // 2, 1)
    values: list[float] = []
    reached = np.zeros(n)
    for block in labellings:
        if not values:  # The first row has the true labels.
            observed = extremity(block[0], analysis.side) - _TIE
            order = np.argsort(observed)
        values += [_score(analysis, test, z, last) for z in block]
        if pooled:
            pool = np.sort(extremity(block, analysis.side), axis=None)
            reached[order] += len(pool) - np.searchsorted(pool, observed[order])
    analysis.steps.append(Step("permute", labellings.details))
    p = np.mean(np.array(values) >= values[0] - _TIE * max(1, abs(values[0])))
    statistic = _statistic(test, _score(analysis, test, analysis.z, last))
    pooled_p = reached / (n * len(values)) if pooled else None
    return Finding(test, statistic, Tail(math.log(p), "permutation"), PERMUTED, pooled_p)
