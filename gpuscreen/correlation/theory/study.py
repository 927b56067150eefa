"""A screen described by its sizes alone: the parameters of `theory`, checked once, and power."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from scipy import special

from gpuscreen.correlation.theory import poisson, tail
from gpuscreen.declare import About, check_keywords
from gpuscreen.errors import InputError

MOST_SAMPLES = 10**9
MOST_TREATMENTS = 100
FEWEST_SAMPLES_FOR_POWER = 4  # Fisher's z has variance 1 / (n - 3).

Samples = Annotated[
    int | Sequence[int],
    About(
        "Samples; a persistent screen may have one count for each treatment.",
        at_least=3,
        at_most=MOST_SAMPLES,
    ),
]
Variables = Annotated[
    int | Sequence[int],
    About("Variables; a cross screen may have one count for each side.", at_least=1, at_most=10**9),
]
Kind = Annotated[
    Literal["auto", "cross", "persistent", "persistent-edges"],
    About("The screen: within one matrix, between two, or variables or pairs in every treatment."),
]
Treatments = Annotated[
    int | None,
    About(
        "Treatments in a persistent screen: by default 2, or as many as n lists.",
        at_least=2,
        at_most=MOST_TREATMENTS,
    ),
]
HubDegree = Annotated[
    int,
    About(
        "Edges a variable needs to be a discovery in an auto screen.", at_least=1, at_most=10_000
    ),
]
Dependence = Annotated[
    float,
    About(
        "Dependence factor, which multiplies a pair's null tail; 1 for independent Gaussians.",
        at_least=1e-6,
        at_most=10**12,
    ),
]
Alpha = Annotated[
    float, About("Familywise error rate: the chance of any false discovery.", above=0, below=1)
]
Threshold = Annotated[
    float | Sequence[float],
    About("Threshold on |r|; one, or one for each treatment.", at_least=0, at_most=1),
]
Observed = Annotated[
    float | Sequence[float],
    About("Observed correlation; one, or one for each treatment.", above=-1, below=1),
]
TrueCorrelation = Annotated[float, About("True correlation of a pair.", above=-1, below=1)]
Power = Annotated[
    float, About("Wanted chance that a true pair passes in every treatment.", above=0, below=1)
]


@dataclass(frozen=True)
class Study:
    """A family of tests and its sample sizes."""

    family: poisson.Family
    n: list[int]
    """As given: one count for all treatments, or one for each."""

    def __post_init__(self) -> None:
        self._in_each_treatment("n", self.n)  # Raises if the counts do not match the treatments.

    @property
    def sizes(self) -> list[int]:
        """The samples in each treatment."""
        return self._in_each_treatment("n", self.n)

    def shaped_like_n(self, values: list[float]) -> float | list[float]:
        return values if len(self.n) > 1 else values[0]

    def at_alpha(self, inverse: Callable[[float, int], float], alpha: float) -> float | list[float]:
        """Apply one of the tail's inverses at the per-pair p-value that gives `alpha`."""
        log_p = self.family.pair_log_p(alpha)
        return self.shaped_like_n([inverse(log_p, size) for size in self.n])

    def log_tails(self, name: str, correlations: float | list[float]) -> list[float]:
        """log P0 in each treatment, for the parameter called `name`."""
        each = self._in_each_treatment(name, _as_list(correlations))
        return [tail.log_tail(abs(r), size) for r, size in zip(each, self.sizes, strict=True)]

    def critical_threshold(self) -> float | list[float] | None:
        knees = self.family.critical_threshold(self.sizes)
        return self.shaped_like_n(knees) if isinstance(knees, list) else knees

    def power(self, r: float, alpha: float) -> float:
        return math.exp(self._log_power(math.atanh(abs(r)), self._fisher_thresholds(alpha)))

    def minimum_detectable(self, power: float, alpha: float) -> float:
        from scipy.optimize import brentq  # Slow to import.

        thresholds = self._fisher_thresholds(alpha)

        def surplus(z: float) -> float:
            return self._log_power(z, thresholds) - math.log(power)

        if surplus(0.0) >= 0:
            return 0.0
        # z has a standard deviation of at most 1, so this far past every threshold the power is 1.
        return math.tanh(brentq(surplus, 0.0, max(thresholds) + 40, xtol=1e-15, maxiter=500))

    def _fisher_thresholds(self, alpha: float) -> list[float]:
        if min(self.n) < FEWEST_SAMPLES_FOR_POWER:
            raise InputError(
                f"Power is not defined for n = {min(self.n)}, because it rests on Fisher's z. "
                f"Give n of at least {FEWEST_SAMPLES_FOR_POWER}."
            )
        log_p = self.family.pair_log_p(alpha)
        return [tail.fisher_z_at(log_p, size) for size in self.sizes]

    def _log_power(self, z: float, thresholds: list[float]) -> float:
        """The bias-corrected normal approximation, for a true correlation of tanh(z)."""
        margins = [
            (z + math.tanh(z) / (2 * (size - 1)) - threshold) * math.sqrt(size - 3)
            for size, threshold in zip(self.sizes, thresholds, strict=True)
        ]
        return float(special.log_ndtr(margins).sum())

    def _in_each_treatment(self, name: str, values: list[Any]) -> list[Any]:
        treatments = self.family.treatments
        if len(values) not in (1, treatments):
            remedy = (
                f"there are {treatments} treatments. Give one value, or one for each treatment."
                if treatments > 1
                else "only a persistent screen takes several. Give one, or set kind='persistent'."
            )
            raise InputError(f"{name} has {len(values)} values, but {remedy}")
        return values * (treatments // len(values))


def describe(
    function: Callable[..., Any], keywords: Mapping[str, Any]
) -> tuple[Study, dict[str, Any]]:
    """Check the arguments of a `theory` function; return their study and their checked values."""
    for name, value in keywords.items():
        # Checked first, so that a huge range is never expanded.
        if _is_too_long(value):
            raise InputError(f"{name} has too many values. Give at most {MOST_TREATMENTS}.")
    given = check_keywords(function, keywords)
    # A function without n searches for it, starting from the fewest.
    n = _as_list(given.get("n", FEWEST_SAMPLES_FOR_POWER))
    return Study(_family(given, default_treatments=max(len(n), 2)), n), given


def _family(given: Mapping[str, Any], default_treatments: int) -> poisson.Family:
    kind, p, degree, J = given["kind"], _as_list(given["p"]), given["hub_degree"], given["J"]
    if degree > 1 and kind != "auto":
        raise InputError(f"hub_degree is for auto screens, not kind={kind!r}. Leave one out.")
    if given["treatments"] is not None and kind in ("auto", "cross"):
        raise InputError(
            f"treatments is for persistent screens, not kind={kind!r}. "
            "Leave it out, or set kind='persistent'."
        )
    if len(p) > (2 if kind == "cross" else 1):
        raise InputError(f"p has {len(p)} values. Give one, or one for each side of kind='cross'.")
    if kind == "cross":
        return poisson.Cross(p[0], p[-1], J)
    if p[0] < 2:
        raise InputError("One variable makes no pair. Give p of at least 2.")
    if degree >= p[0]:
        raise InputError(
            f"No variable can have {degree:,} edges when p = {p[0]:,}. Give a hub_degree below p."
        )
    if kind == "auto":
        return poisson.Auto(p[0], J) if degree == 1 else poisson.Hub(p[0], degree, J)
    family = poisson.Persistent if kind == "persistent" else poisson.PersistentEdges
    return family(p[0], given["treatments"] or default_treatments, J)


def _is_too_long(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size > MOST_TREATMENTS
    return isinstance(value, list | tuple | range) and bool(value[MOST_TREATMENTS:])


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
