"""Poisson closed forms for each family of screens, in terms of the per-pair tail P0.

Every family counts false *units*, pairs or variables, that pass in all of its treatments. The mean
count is the Poisson rate, and the chance of any false discovery is 1 - exp(-rate). The dependence
factor J multiplies P0 throughout. Equation numbers are Hero and Rajaratnam's. Inputs are trusted.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from gpuscreen.correlation.theory.tail import Floats, log_density_at, log_density_at_zero, rho_at

LogTails = float | Sequence[float]
"""log P0 in each treatment; one value stands for all of them."""

# Below this log, a chance is so small that first-order forms are exact in double precision.
_NEGLIGIBLE = -100.0


class Family(ABC):
    """What all families share. By default a unit is a pair among p variables.

    Private methods take `log_pair`, the log of J P0: the chance that a pair passes in a treatment.
    """

    p: int
    J: float
    treatments: int = 1

    def pair_log_p(self, alpha: float) -> float:
        """The log of the P0, the same in every treatment, at which the error rate is `alpha`."""
        log_unit = (math.log(-math.log1p(-alpha)) - math.log(self._units)) / self.treatments
        if log_unit >= 0:
            return 0.0
        return min(self._log_pair_giving(log_unit) - math.log(self.J), 0.0)

    @abstractmethod
    def critical_threshold(self, n: Sequence[int]) -> float | list[float] | None:
        """From the samples in each treatment. Below it, false discoveries multiply."""

    def rate(self, log_p0: LogTails) -> float:
        """The Poisson rate: the mean number of false units."""
        log_unit = self._log_unit(self._log_pairs(log_p0)).sum()
        return math.exp(math.log(self._units) + log_unit)

    def false_positive_rate(self, log_p0: LogTails) -> float:
        """The chance of at least one false discovery."""
        return -math.expm1(-self.rate(log_p0))

    def expected_discoveries(self, log_p0: LogTails) -> float:
        """The mean number of variables falsely discovered."""
        return self.p * math.exp(self.log_variable_p(log_p0))

    def expected_edges(self, log_p0: LogTails) -> float:
        """The mean number of false edges."""
        return self._pairs * math.exp(self.log_pair_p(log_p0))

    def log_pair_p(self, log_p0: LogTails) -> float:
        """The log of the chance that a given null pair passes in every treatment."""
        return float(self._log_pairs(log_p0).sum())

    def log_variable_p(self, log_p0: LogTails) -> float:
        """The log of the chance that a given null variable is discovered."""
        return float(log_any(self.log_pair_p(log_p0), self.p - 1))

    def adjusted_log_p(self, log_p0: Floats) -> Floats:
        """Natural logs of familywise adjusted p-values, from the largest log P0 over treatments."""
        log_rate = self.treatments * self._log_unit(self._with_dependence(log_p0))
        log_rate += math.log(self._units)
        return log_at_least_one(log_rate)

    @property
    def _pairs(self) -> float:
        return self.p * (self.p - 1.0) / 2

    @property
    def _units(self) -> float:
        return self._pairs

    def _log_unit(self, log_pair: Floats) -> Floats:
        """The log of the chance that a unit passes in one treatment."""
        return log_pair

    def _log_pair_giving(self, log_unit: float) -> float:
        """The inverse of `_log_unit`."""
        return log_unit

    def _with_dependence(self, log_p0: Floats) -> Floats:
        return np.minimum(log_p0 + math.log(self.J), 0.0)

    def _log_pairs(self, log_p0: LogTails) -> Floats:
        return self._with_dependence(np.full(self.treatments, log_p0, dtype=np.float64))


@dataclass(frozen=True)
class Auto(Family):
    """All pairs among p variables."""

    p: int
    J: float = 1.0

    def critical_threshold(self, n: Sequence[int]) -> float | None:
        """Equation (3.11)."""
        return _first_order_knee(n[0], (self.p - 1) * self.J)


@dataclass(frozen=True)
class Cross(Family):
    """Each of `p_a` variables against each of `p_b` others."""

    p_a: int
    p_b: int
    J: float = 1.0

    def expected_discoveries(self, log_p0: LogTails) -> float:
        """The mean number of variables falsely discovered, on both sides together."""
        sides = (self, Cross(self.p_b, self.p_a, self.J))
        return sum(side.p_a * math.exp(side.log_variable_p(log_p0)) for side in sides)

    def log_variable_p(self, log_p0: LogTails) -> float:
        """The log of the chance that a given null variable of side a is discovered."""
        return float(log_any(self.log_pair_p(log_p0), self.p_b))

    def critical_threshold(self, n: Sequence[int]) -> float | None:
        """Equation (3.14), counting the discoveries of side a."""
        return _first_order_knee(n[0], self.p_b * self.J)

    @property
    def _pairs(self) -> float:
        return float(self.p_a) * self.p_b


@dataclass(frozen=True)
class Hub(Family):
    """Variables with at least `degree` edges, for 2 <= degree < p.

    Degree 1 is `Auto`, whose rate is half as large because each edge brings two variables.
    """

    p: int
    degree: int
    J: float = 1.0

    def expected_edges(self, log_p0: LogTails) -> float:
        """The mean number of false edges with a hub at either end, taking ends as independent."""
        log_pair = self._log_pairs(log_p0)
        log_end_is_hub = _log_binomial_tail(log_pair, self.p - 2, self.degree - 1)
        return self._pairs * math.exp((log_pair + log_any(log_end_is_hub, 2)).item())

    def log_variable_p(self, log_p0: LogTails) -> float:
        return self._log_unit(self._log_pairs(log_p0)).item()

    def critical_threshold(self, n: Sequence[int]) -> float | None:
        """The largest threshold at which the expected share of hubs has slope -1, if any."""
        others = self.p - 1
        log_scale = math.log(self.degree) + _log_choose(others, self.degree)

        def log_growth(log_pair: float) -> float:
            log_rest_fail = special.xlog1py(others - self.degree, -math.exp(log_pair))
            return log_scale + (self.degree - 1) * log_pair + log_rest_fail

        knees = _knees(log_growth, math.log(self.degree / self.p), n, self.J)
        return knees[0] if knees else None

    @property
    def _units(self) -> float:
        return self.p

    def _log_unit(self, log_pair: Floats) -> Floats:
        return _log_binomial_tail(log_pair, self.p - 1, self.degree)

    def _log_pair_giving(self, log_unit: float) -> float:
        # The union bound over sets of `degree` partners puts the root above this.
        low = (log_unit - _log_choose(self.p - 1, self.degree)) / self.degree - 1
        return _root(lambda guess: self._log_unit(np.array([guess])).item() - log_unit, low, 0.0)


@dataclass(frozen=True)
class _Treatments(Family):
    """The same p variables in several independent treatments."""

    p: int
    treatments: int = field()  # Required: without this it would inherit the default of 1.
    J: float = 1.0

    def critical_threshold(self, n: Sequence[int]) -> list[float] | None:
        """The knee in each treatment, as the thresholds move together at a common P0, if any."""
        return _knees(self._log_growth, self._log_pair_near_knee(), n, self.J)

    @abstractmethod
    def _log_growth(self, log_pair: float) -> float:
        """The log of the derivative of the count per variable by one treatment's pair chance."""

    @abstractmethod
    def _log_pair_near_knee(self) -> float: ...


class Persistent(_Treatments):
    """Variables that have an edge in every treatment, not necessarily to the same partner."""

    def log_variable_p(self, log_p0: LogTails) -> float:
        return float(self._log_unit(self._log_pairs(log_p0)).sum())

    @property
    def _units(self) -> float:
        return self.p

    def _log_unit(self, log_pair: Floats) -> Floats:
        return log_any(log_pair, self.p - 1)

    def _log_pair_giving(self, log_unit: float) -> float:
        return float(log_any(log_unit, 1 / (self.p - 1)))

    def _log_growth(self, log_pair: float) -> float:
        log_elsewhere = (self.treatments - 1) * float(log_any(log_pair, self.p - 1))
        log_rest_fail = special.xlog1py(self.p - 2, -math.exp(log_pair))
        return log_elsewhere + math.log(self.p - 1) + log_rest_fail

    def _log_pair_near_knee(self) -> float:
        return self._log_pair_giving(math.log1p(-1 / (self.treatments + 1)))


class PersistentEdges(_Treatments):
    """Pairs that pass in every treatment. As in (3.11), the knee is that of the mean degree."""

    def _log_growth(self, log_pair: float) -> float:
        return math.log(self.p - 1) + (self.treatments - 1) * log_pair

    def _log_pair_near_knee(self) -> float:
        return -math.log(self.p) / self.treatments


def log_at_least_one(log_rate: Floats) -> Floats:
    """The log of the chance that a Poisson count is not 0."""
    rate = np.exp(np.maximum(log_rate, _NEGLIGIBLE))
    return np.where(log_rate < _NEGLIGIBLE, log_rate, np.log(-np.expm1(-rate)))


def log_any(log_chance: float | Floats, tries: float) -> Floats:
    """The log of 1 - (1 - chance)^tries."""
    chance = np.exp(np.maximum(log_chance, _NEGLIGIBLE))
    with np.errstate(divide="ignore"):  # A chance of 1 passes through -inf to the right answer.
        exact = np.log(-np.expm1(tries * np.log1p(-chance)))
    return np.where(log_chance < _NEGLIGIBLE, log_chance + math.log(tries), exact)


def _log_choose(total: int, chosen: int) -> float:
    """Summed term by term, since log-gammas of a total near 1e9 cancel to six digits."""
    steps = np.arange(chosen, dtype=np.float64)
    return float(np.log((total - steps) / (steps + 1)).sum())


def _log_binomial_tail(log_chance: Floats, tries: int, least: int) -> Floats:
    """The log of the chance of `least` successes or more."""
    chance = np.exp(log_chance)
    tail = special.betainc(least, tries - least + 1, chance)
    far = tail < 1e-200
    result = np.log(np.where(far, 1.0, tail))
    if far.any():
        # Sum the binomial terms relative to the first; this far out they fall geometrically.
        odds = chance[far] / (1 - chance[far])
        term, total = np.ones_like(odds), np.ones_like(odds)
        for successes in range(least, tries):
            term *= odds * ((tries - successes) / (successes + 1))
            total += term
            if term.max() < 1e-17:
                break
        log_first = least * log_chance[far] + (tries - least) * np.log1p(-chance[far])
        result[far] = _log_choose(tries, least) + log_first + np.log(total)
    return result


def _first_order_knee(n: int, partners: float) -> float | None:
    """Where `partners` times P0 has slope -1; None for n < 5 or if it is never that steep."""
    log_steepest = log_density_at_zero(n) + math.log(partners)
    if n < 5 or log_steepest <= 0:
        return None
    return math.sqrt(-math.expm1(-2 * log_steepest / (n - 4)))


def _knees(
    log_growth: Callable[[float], float], near: float, n: Sequence[int], J: float
) -> list[float] | None:
    """The largest thresholds, at a common P0, at which a count per variable has slope -1.

    The slope is steepest at one point, which is at or above a `log_pair` a little below `near`.
    None if a treatment has fewer than 5 samples or the count is never that steep.
    """
    if min(n) < 5:
        return None
    log_J = math.log(J)

    def log_slope(log_pair: float) -> float:
        densities = {size: log_density_at(log_pair - log_J, size) for size in set(n)}
        log_density = np.logaddexp.reduce([densities[size] for size in n])
        return log_growth(log_pair) + log_J + log_density

    highest = min(log_J, 0.0)
    steep = min(near, highest)
    if log_slope(steep) <= 0:
        from scipy.optimize import minimize_scalar

        steep = minimize_scalar(lambda at: -log_slope(at), bounds=(steep - 3, highest)).x
        if log_slope(steep) <= 0:
            return None
    distance = 4.0
    while log_slope(steep - distance) > 0:
        distance *= 2
    log_p0 = _root(log_slope, steep - distance, steep) - log_J
    return [rho_at(log_p0, size) for size in n]


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    from scipy.optimize import brentq  # Slow to import, and auto and cross screens do not need it.

    return brentq(function, low, high, xtol=1e-15, maxiter=500)
