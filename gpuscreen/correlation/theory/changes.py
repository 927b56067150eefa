"""The power to find a change of correlation between two groups of Gaussian samples."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import special

from gpuscreen.correlation.theory.study import MOST_SAMPLES, Alpha
from gpuscreen.declare import About, check_keywords
from gpuscreen.errors import InputError

# Fisher's z has variance 1 / (n - 3), and four samples correlate perfectly too often.
FEWEST_SAMPLES = 5
# Nearer to 1 than this over n, the z of a rank correlation hangs on the order of two samples.
NEAREST_TO_ONE = 0.25
# Standard errors, at which the density of a difference is summed. Its tails are exponential.
_GRID = np.linspace(-60, 60, 2_401)

GroupSizes = Annotated[
    int | Sequence[int],
    About(
        "Samples in each group; one count, or two.", at_least=FEWEST_SAMPLES, at_most=MOST_SAMPLES
    ),
]


@dataclass(frozen=True)
class DifferentialPlan:
    """The figures for planning a differential screen of pairs."""

    threshold: Annotated[float, About("What a pair's |atanh r2 - atanh r1| must exceed.")]
    detectable_r: Annotated[
        float | None,
        About(
            "The nearest r to r_first, on the side of r_second, found with that power. "
            "None if no r would do."
        ),
    ]
    power: Annotated[float, About("The chance to find the change from r_first to r_second.")]
    samples_needed: Annotated[
        int | None, About("The fewest in each group that find it with the wanted power.")
    ]


def differential_plan(
    *,
    n: GroupSizes,
    p: Annotated[int, About("Variables.", at_least=2, at_most=10**9)],
    r_first: Annotated[
        float, About("A pair's true r in the first group.", above=-1, below=1)
    ] = 0.0,
    r_second: Annotated[float, About("Its true r in the second group.", above=-1, below=1)] = 0.7,
    tested: Annotated[
        int | None,
        About(
            "Variables tested, each against all others; by default all.", at_least=1, at_most=10**9
        ),
    ] = None,
    alpha: Alpha = 0.05,
    power: Annotated[float, About("Wanted chance to find the change.", above=0, below=1)] = 0.8,
) -> DifferentialPlan:
    """What a differential screen could find, and the samples that a given change needs.

    It is for pairs of Gaussian variables. Correlated genes lower the threshold a little, and
    mixtures of subtypes raise it.

    >>> figures = differential_plan(n=[95, 33], p=12625)
    >>> round(figures.detectable_r, 2), figures.samples_needed
    (0.91, 137)
    """
    given = check_keywords(differential_plan, locals())
    sizes, p = np.atleast_1d(given["n"]).tolist(), given["p"]
    if len(sizes) > 2:
        raise InputError(f"n has {len(sizes)} values. Give one, or one for each of the two groups.")
    tested = min(given["tested"] or p, p)
    # Pairs pass nearly independently, so their number is Poisson.
    chance = -math.log1p(-given["alpha"]) / (tested * (2 * p - tested - 1) // 2)
    margin = special.ndtri(given["power"])

    def as_tested(fewest: int) -> list[float]:
        z = np.arctanh([given["r_first"], given["r_second"]])
        return np.clip(z, -largest_z(fewest), largest_z(fewest)).tolist()

    def detectable(first: int, second: int) -> float:
        return _threshold(first, second, chance) + margin * _standard_error(first, second)

    def enough(each: int) -> bool:
        start, end = as_tested(each)
        return detectable(each, each) <= abs(end - start)

    first, second = sizes[0], sizes[-1]
    threshold = _threshold(first, second, chance)
    start, end = as_tested(min(sizes))
    nearest = start + math.copysign(
        max(detectable(first, second), 0), given["r_second"] - given["r_first"]
    )
    needed = bisect.bisect_left(range(MOST_SAMPLES), True, lo=FEWEST_SAMPLES, key=enough)
    return DifferentialPlan(
        threshold=threshold,
        detectable_r=math.tanh(nearest) if abs(nearest) < largest_z(min(sizes)) else None,
        power=float(special.ndtr((abs(end - start) - threshold) / _standard_error(first, second))),
        samples_needed=needed if needed < MOST_SAMPLES else None,
    )


def largest_z(fewest: int) -> float:
    """The most that Fisher's z counts for in the test, if the smaller group has so many samples."""
    return math.atanh(1 - NEAREST_TO_ONE / fewest)


def _standard_error(first: int, second: int) -> float:
    return math.sqrt(1 / (first - 3) + 1 / (second - 3))


def _threshold(first: int, second: int, chance: float) -> float:
    """The difference of Fisher's z that an unrelated pair exceeds with that chance.

    Its z has density sech(z)^(n - 2), whose tails are heavier than the normal's in small groups.
    """
    z = _GRID * _standard_error(first, second)
    log_cosh = np.log1p(2 * np.sinh(z / 2) ** 2)
    # The sums are of positive terms, so the far tail keeps its precision.
    of_first, of_second = (np.exp((2 - n) * log_cosh) for n in (first, second))
    density = np.convolve(of_first, of_second, "same")
    beyond = (np.cumsum(density[::-1])[::-1] - density / 2)[z >= 0]
    log_tail = np.log(np.maximum(beyond / beyond[0], 1e-300))
    return float(np.interp(-math.log(max(chance, 1e-300)), -log_tail, z[z >= 0]))
