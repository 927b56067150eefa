"""What is possible as n grows: the phase boundaries, and the laws that hold on one of them.

A share n^-beta of the cases are signals, N(A, sigma^2) with A = sqrt(2 r log n). The sources are
Cai, Jeng and Jin (2011) and Cai and Sun (2017).
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.declare import About, check_keywords
from gpuscreen.errors import InputError
from gpuscreen.results import Result

Sigma = Annotated[float, About("The signals' SD, in null SDs.", at_least=0.01, at_most=100)]
Region = Literal["undetectable", "detectable", "discoverable", "classifiable"]

MEANINGS = {
    "undetectable": "no test can tell that there are signals",
    "detectable": "a test can tell that there are signals, but no case can be claimed",
    "discoverable": "some signals can be claimed, but not all",
    "classifiable": "signals and nulls can be told apart almost without error",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Boundaries(Result):
    """The strength r that each goal needs, and where a given problem lies."""

    tag = "mixture.boundaries"

    beta: Annotated[float, About("The sparsity: a share n^-beta of cases are signals.")]
    sigma: Sigma
    detection: Annotated[
        float | None, About("Detection needs r above this; for beta up to 1/2, any r will do.")
    ]
    dense_detection: Annotated[
        float | None,
        About("For beta up to 1/2 and sigma = 1: a mean of n^-r is detected for r below this."),
    ]
    max_or_min_p: Annotated[float, About("The max test, and the smallest p-value, need this.")]
    discovery: Annotated[float, About("Claiming one case needs this; the smallest lfdr does it.")]
    classification: Annotated[float, About("Claiming nearly all signals needs this.")]
    screening: Annotated[float | None, About("Shrinking the nulls by n^kappa needs this.")]
    r: Annotated[float | None, About("The problem's strength: its mean is sqrt(2 r log n).")]
    region: Annotated[Region | None, About("The hardest goal that it allows.")]
    can_screen: Annotated[bool | None, About("Whether it allows the shrinkage asked for.")]
    informative_cut: Annotated[
        float | None, About("The z at which its tail count best reveals sparse signals.")
    ]

    def headline(self) -> str:
        if self.region is None:
            return super().headline()
        return f"In the limit of many cases this problem is {self.region}: {MEANINGS[self.region]}."

    def summary(self) -> str:
        needs = {
            "detection": self.detection or 0,
            "discovery": self.discovery,
            "the max test": self.max_or_min_p,
            "classification": self.classification,
            "screening": self.screening,
        }
        listed = ", ".join(f"{r:.4g} for {goal}" for goal, r in needs.items() if r is not None)
        lines = [f"At beta = {self.beta:.4g} and sigma = {self.sigma:g}, r must exceed {listed}."]
        if self.region:
            lines.append(f"At r = {self.r:.4g} it is {self.region}: {MEANINGS[self.region]}.")
        return "\n".join([*lines, "These are limits as n grows. For a real study, use design."])


def max_boundary(beta: float, sigma: float) -> float:
    return max(0.0, 1 - sigma * math.sqrt(1 - beta)) ** 2


def detection_boundary(beta: float, sigma: float) -> float:
    """For beta above 1/2."""
    if beta <= 1 - sigma**2 / 4:
        return (2 - sigma**2) * (beta - 0.5)
    return max_boundary(beta, sigma)


def discovery_boundary(beta: float, sigma: float) -> float:
    return (1 - sigma**2) * beta if beta <= 1 - sigma**2 else max_boundary(beta, sigma)


def boundaries(
    *,
    beta: Annotated[
        float | None, About("The sparsity: a share n^-beta are signals.", above=0, at_most=1)
    ] = None,
    sigma: Sigma = 1.0,
    r: Annotated[
        float | None, About("The strength: signals have mean sqrt(2 r log n).", at_least=0)
    ] = None,
    kappa: Annotated[
        float | None, About("A screen is to shrink the nulls by n^kappa.", at_least=0, below=1)
    ] = None,
    n: Annotated[int | None, About("The cases.", at_least=2, at_most=10**18)] = None,
    signals: Annotated[
        float | None, About("With n, in place of beta: how many are signals.", at_least=1)
    ] = None,
    signal_mean: Annotated[
        float | None,
        About("With n, in place of r: their mean, in null SDs.", above=0, at_most=10**6),
    ] = None,
) -> Boundaries:
    """The phase boundaries in r, and the region in which a problem falls.

    Examples
    --------
    >>> found = boundaries(beta=0.7, r=0.25)
    >>> round(found.detection, 3), round(found.discovery, 3), found.region
    (0.2, 0.205, 'discoverable')
    """
    check_keywords(boundaries, locals())
    if (beta is None) == (signals is None) or (r is not None and signal_mean is not None):
        raise InputError("Give one of beta and signals, and at most one of r and signal_mean.")
    if (signals or signal_mean) and (n is None or (signals or 0) >= n):
        raise InputError("signals and signal_mean need n, which must exceed signals. Give n.")
    log_n = math.log(n or 2)
    if beta is None:
        beta = 1 - math.log(signals or 1) / log_n
    if signal_mean is not None:
        r = signal_mean**2 / (2 * log_n)

    detection = detection_boundary(beta, sigma) if beta > 0.5 else None
    dense = 0.5 - beta if beta <= 0.5 and sigma == 1 else None
    discovery = discovery_boundary(beta, sigma)
    region: Region | None = None
    cut = None
    if r is not None:
        mean = math.sqrt(2 * r * log_n)
        spread_alone = sigma * math.sqrt(1 - beta) > 1  # The widest signals then outrun every null.
        if detection is not None:
            detectable = r > detection or spread_alone
        else:
            detectable = dense is None or mean > (n**-dense if n else 0)
        region = "detectable" if detectable else "undetectable"
        if detectable and (r > discovery or spread_alone):
            region = "classifiable" if r > beta else "discoverable"
        if n and detection is not None:
            cut = min(2 * mean / (2 - sigma**2) if sigma**2 < 2 else math.inf, math.sqrt(2 * log_n))
    return Boundaries(
        beta=beta,
        sigma=sigma,
        detection=detection,
        dense_detection=dense,
        max_or_min_p=max_boundary(beta, sigma),
        discovery=discovery,
        classification=beta,
        screening=kappa,
        r=r,
        region=region,
        can_screen=None if r is None or kappa is None else r > kappa,
        informative_cut=cut,
    )


@dataclass(frozen=True, kw_only=True)
class DensityPoint:
    log_ratio: Annotated[float, About("A value of the log likelihood ratio.")]
    null: Annotated[float, About("Its density with no signals.")]
    alternative: Annotated[float, About("Its density with signals.")]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LimitLaw(Result):
    """The limit law of the log likelihood ratio on the sparse detection boundary."""

    tag = "mixture.limit_law"

    beta: Annotated[float, About("The sparsity.")]
    sigma: Sigma
    r: Annotated[float, About("The boundary.")]
    log_power: Annotated[float, About("The share of signals is n^-beta (log n)^log_power.")]
    variance: Annotated[
        float | None, About("If the law is normal: its variance v; its mean is -v/2, or v/2.")
    ]
    index: Annotated[float | None, About("If it is not: the index a of its Levy measure.")]
    scale: Annotated[float | None, About("And that measure's constant C.")]
    type_1_error: Annotated[float, About("The chance that it is above 0 with no signals.")]
    type_2_error: Annotated[float, About("The chance that it is below 0 with signals.")]
    densities: Annotated[pd.DataFrame, About("Both laws, on a grid.", row=DensityPoint)]

    def exponent(self, t: np.ndarray | float, alternative: bool = False) -> np.ndarray:
        """The log of the characteristic function."""
        return _exponent(np.asarray(t) - 1j * alternative, self.variance, self.index, self.scale)

    def summary(self) -> str:
        law = f"normal with variance {self.variance:.4g}" if self.variance else "not normal"
        return (
            f"On the boundary r = {self.r:.4g}, the log likelihood ratio is {law} in the limit. "
            f"The best test errs with probability {self.type_1_error:.4f} if there are no signals, "
            f"and {self.type_2_error:.4f} if there are."
        )


def limit_law(
    *,
    beta: Annotated[float, About("The sparsity.", above=0.5, at_most=0.9999)],
    sigma: Sigma = 1.0,
) -> LimitLaw:
    """The law of the log likelihood ratio on the sparse detection boundary, as n grows.

    Beyond beta = 1 - sigma^2/4 the constant and the power of log n are not those printed by Cai,
    Jeng and Jin, with which the law has no limit; the manual gives both.

    Examples
    --------
    >>> round(limit_law(beta=0.75, sigma=1.1).type_1_error, 3)
    0.177
    """
    check_keywords(limit_law, locals())
    root, knee = math.sqrt(1 - beta), 1 - sigma**2 / 4
    if sigma * root >= 1:
        raise InputError(
            f"At sigma = {sigma:g} signals are detectable whatever their mean, unless beta exceeds "
            f"{1 - sigma**-2:.4g}. Give a larger beta or a smaller sigma."
        )
    variance = index = scale = None
    if beta <= knee + 1e-9:
        variance = 1 / (sigma * math.sqrt(2 - sigma**2)) / (2 if beta >= knee - 1e-9 else 1)
    else:
        index = sigma / (sigma - root)
        scale = sigma ** (1 - index) / (2 * math.sqrt(math.pi) * (sigma - root))

    # Both densities are exp(-+x/2) times one function with light tails, whose transform lies
    # halfway between theirs. That one is inverted, by the midpoint rule.
    step, reach = 0.04, 1.0
    while _exponent(np.array(reach - 0.5j), variance, index, scale).real > -30:
        reach *= 1.5
    t = np.arange(step / 2, reach, step)
    waves = np.exp(_exponent(t - 0.5j, variance, index, scale)) * step / math.pi
    x = np.linspace(-10, 10, 201)
    halfway = np.maximum([(waves @ np.exp(-1j * t * point)).real for point in x], 0)
    null, alternative = halfway * np.exp(-x / 2), halfway * np.exp(x / 2)
    return LimitLaw(
        beta=beta,
        sigma=sigma,
        r=detection_boundary(beta, sigma),
        log_power=0.0 if variance else (1 - root / sigma) / 2,
        variance=variance,
        index=index,
        scale=scale,
        type_1_error=float((waves / (0.5 + 1j * t)).real.sum()),
        type_2_error=float((waves / (0.5 - 1j * t)).real.sum()),
        densities=pd.DataFrame({"log_ratio": x, "null": null, "alternative": alternative}),
    )


def _exponent(
    t: np.ndarray, variance: float | None, index: float | None, scale: float | None
) -> np.ndarray:
    """Under the null; the alternative is the same at t - i."""
    if variance is not None or index is None or scale is None:
        return -(variance or 0) / 2 * (1j * t + t * t)
    # Gamma(a - it) / Gamma(-it), arranged to have no pole at t = 0 or t = -i.
    ratio = np.exp(special.loggamma(index - 1j * t) - special.loggamma(2 - 1j * t))
    return scale * special.gamma(-index) * ratio * (-1j * t) * (1 - 1j * t)
