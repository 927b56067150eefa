"""Thresholds, error rates and power of a screen, from its sizes alone and before any data.

These are the closed forms of Hero and Rajaratnam, *Large Scale Correlation Screening*
(arXiv:1102.1204), with the exact per-pair tail. They hold for independent Gaussian variables, and
tests are two-sided. Except for `differential_plan`, they describe the screen with these keywords:

- `kind`: "auto", "cross", "persistent" (variables with an edge in every treatment) or
  "persistent-edges" (pairs that pass in every treatment).
- `n`: samples. For persistent kinds it may be a list, and thresholds then come back as a list.
- `p`: variables; ``(p_a, p_b)`` for a cross screen with unequal sides.
- `treatments`, for persistent kinds; `hub_degree`, for auto screens; `J`, the dependence factor.
"""

import bisect
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gpuscreen.correlation.theory import tail
from gpuscreen.correlation.theory.changes import differential_plan
from gpuscreen.correlation.theory.fields import FalseDiscoveries, FalseEdges
from gpuscreen.correlation.theory.study import (
    FEWEST_SAMPLES_FOR_POWER,
    MOST_SAMPLES,
    Alpha,
    Dependence,
    HubDegree,
    Kind,
    Observed,
    Power,
    Samples,
    Study,
    Threshold,
    Treatments,
    TrueCorrelation,
    Variables,
    describe,
)
from gpuscreen.declare import About
from gpuscreen.errors import InputError

__all__ = [
    "critical_threshold",
    "differential_plan",
    "expected_counts",
    "false_positive_rate",
    "minimum_detectable_correlation",
    "p_values",
    "plan",
    "poisson_rate",
    "power",
    "samples_needed",
    "threshold",
]


@dataclass(frozen=True)
class ExpectedCounts:
    """What a screen finds on average when nothing is correlated."""

    expected_false_discoveries: FalseDiscoveries
    expected_false_edges: FalseEdges


@dataclass(frozen=True)
class PValues:
    """The p-values of one correlation. The logs stay right where the values underflow to 0."""

    pair: Annotated[float, About("For one pair, chosen in advance.")]
    variable: Annotated[float, About("For one variable, against all of its partners.")]
    familywise: Annotated[float, About("Adjusted for the whole screen.")]
    log10_pair: Annotated[float, About("Base-10 log of the pair's p-value.")]
    log10_variable: Annotated[float, About("Base-10 log of the variable's p-value.")]
    log10_familywise: Annotated[float, About("Base-10 log of the adjusted p-value.")]


@dataclass(frozen=True)
class Plan:
    """The figures for planning one screen."""

    rho: Annotated[float | list[float], About("Threshold on |r| that gives the error rate.")]
    one_minus_rho: Annotated[float | list[float], About("1 - rho, right even if rho rounds to 1.")]
    rho_c: Annotated[float | list[float] | None, About("Critical threshold, where there is one.")]
    false_positive_rate: Annotated[float, About("Chance of any false discovery at rho.")]
    expected_false_discoveries: FalseDiscoveries
    expected_false_edges: FalseEdges
    minimum_detectable_correlation: Annotated[
        float | None, About("Weakest true correlation found with the wanted power; needs n >= 4.")
    ]


def threshold(
    *,
    n: Samples,
    p: Variables,
    alpha: Alpha = 0.05,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float | list[float]:
    """The threshold on |r| at which the chance of any false discovery is alpha.

    It is 0 if no threshold errs that often. With very few samples it may round to 1; `plan` then
    still gives 1 - rho.

    >>> round(threshold(n=20, p=22283), 4)
    0.9483
    >>> [round(rho, 3) for rho in threshold(n=[10, 50], p=500, kind="persistent")]
    [0.953, 0.563]
    """
    study, given = describe(threshold, locals())
    return study.at_alpha(tail.rho_at, given["alpha"])


def critical_threshold(
    *,
    n: Samples,
    p: Variables,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float | list[float] | None:
    """The threshold below which false discoveries multiply: the knee of their mean number.

    It controls no error rate. It is None for n < 5, and where the curve has no knee.

    >>> round(critical_threshold(n=20, p=22283), 4)
    0.8683
    """
    study, _ = describe(critical_threshold, locals())
    return study.critical_threshold()


def false_positive_rate(
    *,
    n: Samples,
    p: Variables,
    rho: Threshold,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float:
    """The chance of any false discovery at the threshold rho, in the Poisson approximation.

    >>> round(false_positive_rate(n=20, p=22283, rho=0.95), 4)
    0.0377
    """
    study, given = describe(false_positive_rate, locals())
    return study.family.false_positive_rate(study.log_tails("rho", given["rho"]))


def poisson_rate(
    *,
    n: Samples,
    p: Variables,
    rho: Threshold,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float:
    """The Poisson rate of false discoveries at the threshold rho.

    It is the mean number of false edges, or of false variables in persistent and hub screens.

    >>> round(poisson_rate(n=20, p=500, rho=0.8), 2)
    2.86
    """
    study, given = describe(poisson_rate, locals())
    return study.family.rate(study.log_tails("rho", given["rho"]))


def expected_counts(
    *,
    n: Samples,
    p: Variables,
    rho: Threshold,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> ExpectedCounts:
    """The mean numbers of false variables and false edges at the threshold rho.

    A cross screen counts the variables of both sides, a persistent screen the edges that pass in
    every treatment, and a hub screen the edges that touch a hub.

    >>> round(expected_counts(n=20, p=500, rho=0.8).expected_false_discoveries, 2)
    5.69
    """
    study, given = describe(expected_counts, locals())
    log_p0 = study.log_tails("rho", given["rho"])
    family = study.family
    return ExpectedCounts(family.expected_discoveries(log_p0), family.expected_edges(log_p0))


def p_values(
    *,
    n: Samples,
    p: Variables,
    r: Observed,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> PValues:
    """The p-values of an observed correlation: for its pair, its variable and the whole screen.

    For a variable, `r` is its strongest correlation, or a hub's `hub_degree`-th strongest. In a
    cross screen the variable is on side a. A persistent screen is judged by its weakest treatment.

    >>> round(p_values(n=1000, p=22283, r=0.95).log10_pair, 2)
    -506.06
    """
    study, given = describe(p_values, locals())
    weakest = max(study.log_tails("r", given["r"]))
    logs = (
        study.family.log_pair_p(weakest),
        study.family.log_variable_p(weakest),
        study.family.adjusted_log_p(np.array([weakest])).item(),
    )
    return PValues(*(math.exp(log) for log in logs), *(log / math.log(10) for log in logs))


def power(
    *,
    n: Samples,
    p: Variables,
    r: TrueCorrelation,
    alpha: Alpha = 0.05,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float:
    """The chance that a pair with true correlation r passes the screen in every treatment.

    It uses the normal approximation to Fisher's z, so n must be at least 4, and it counts only
    passes with the true sign. In a hub screen it is the chance for each edge, not for the hub.

    >>> round(power(n=35, p=500, r=0.77, alpha=0.01, kind="persistent"), 2)
    0.79
    """
    study, given = describe(power, locals())
    return study.power(given["r"], given["alpha"])


def minimum_detectable_correlation(
    *,
    n: Samples,
    p: Variables,
    power: Power = 0.8,
    alpha: Alpha = 0.05,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> float:
    """The weakest true correlation that the screen finds with the wanted power.

    >>> round(minimum_detectable_correlation(n=35, p=500, alpha=0.01, kind="persistent"), 2)
    0.77
    """
    study, given = describe(minimum_detectable_correlation, locals())
    return study.minimum_detectable(given["power"], given["alpha"])


def samples_needed(
    *,
    p: Variables,
    r: TrueCorrelation,
    power: Power = 0.8,
    alpha: Alpha = 0.05,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> int:
    """The fewest samples, in each treatment, that find a true correlation r with the wanted power.

    >>> samples_needed(p=500, r=0.775, alpha=0.01, kind="persistent")
    35
    """
    study, given = describe(samples_needed, locals())

    def enough(n: int) -> bool:
        return Study(study.family, [n]).power(given["r"], given["alpha"]) >= given["power"]

    if enough(FEWEST_SAMPLES_FOR_POWER):
        return FEWEST_SAMPLES_FOR_POWER
    if not enough(MOST_SAMPLES):
        raise InputError(
            f"Even {MOST_SAMPLES:,} samples do not find r = {given['r']:g} with power "
            f"{given['power']:g}. Give a stronger r or a lower power."
        )
    return bisect.bisect_left(range(MOST_SAMPLES), True, lo=FEWEST_SAMPLES_FOR_POWER, key=enough)


def plan(
    *,
    n: Samples,
    p: Variables,
    alpha: Alpha = 0.05,
    power: Power = 0.8,
    kind: Kind = "auto",
    treatments: Treatments = None,
    hub_degree: HubDegree = 1,
    J: Dependence = 1.0,
) -> Plan:
    """The threshold, critical threshold, expected counts and weakest detectable correlation.

    >>> figures = plan(n=20, p=22283)
    >>> round(figures.rho, 3), round(figures.minimum_detectable_correlation, 3)
    (0.948, 0.964)
    """
    study, given = describe(plan, locals())
    family, alpha = study.family, given["alpha"]
    log_p = family.pair_log_p(alpha)
    has_power = min(study.n) >= FEWEST_SAMPLES_FOR_POWER
    return Plan(
        rho=study.at_alpha(tail.rho_at, alpha),
        one_minus_rho=study.at_alpha(tail.one_minus_rho_at, alpha),
        rho_c=study.critical_threshold(),
        false_positive_rate=family.false_positive_rate(log_p),
        expected_false_discoveries=family.expected_discoveries(log_p),
        expected_false_edges=family.expected_edges(log_p),
        minimum_detectable_correlation=(
            study.minimum_detectable(given["power"], alpha) if has_power else None
        ),
    )
