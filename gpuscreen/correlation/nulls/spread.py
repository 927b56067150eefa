"""Allow for samples that vary more than others do, in all variables at once.

Such samples count for more in every correlation, which widens its null distribution. Shuffling
hides that, since it moves each variable's large values to other samples.
"""

import math

import numpy as np

from gpuscreen.correlation.nulls.adaptive import Tails
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime.threads import single_threaded_blas

_VALUES = 1 << 18
_VARIABLES = (128, 1_024)
_MOST_FACTORS, _POWER_ITERATIONS = 8, 4
# A component with this share in one sample is that sample's noise.
_ONE_SAMPLE = 0.7
_ROUNDS = 3
# A square counts for at most this many variances, so that one spike does not make a noisy sample.
_LARGEST_SQUARE = 16
_SURE = 3  # Standard errors.
# Less than this is too little to tell spread from chance.
_FEWEST_VARIABLES, _FEWEST_VALUES = 6, 400
_LEAST_SPREAD = 0.05
_NOTABLE_SHARE = 0.95
# The values of -log(1 - r^2) at which tails are compared.
_DEPTHS = np.geomspace(1e-6, 30, 48)


def sample_variances(sides: list[UnitVectors]) -> Floats | None:
    """Of each sample, relative to the others'; None unless they differ by more than chance."""
    count = int(np.clip(_VALUES // sides[0].n, *_VARIABLES)) // len(sides)
    units, observed = map(np.vstack, zip(*(_draw(side, count) for side in sides), strict=True))
    expected = _expected_variances(sides[0], units)
    too_few = len(units) < _FEWEST_VARIABLES or units.size < _FEWEST_VALUES
    if too_few or _variances(units, observed, expected) is None:
        return None
    # Related variables are large in the same samples too, without any sample being noisier.
    with single_threaded_blas():
        factors = _common_factors(units)
        residuals = units - units @ factors @ factors.T
    return _variances(residuals, observed, expected * (1 - (factors**2).sum(axis=1)))


def _variances(units: np.ndarray, observed: np.ndarray, expected: Floats) -> Floats | None:
    """As far as two halves of the variables agree on them, which heavy tails cannot feign."""
    halves = slice(0, None, 2), slice(1, None, 2)
    usable = np.all([observed[half].any(axis=0) for half in halves], axis=0)
    usable &= expected > _LEAST_SPREAD**2
    if usable.sum() < 3:
        return None
    squares, observed = units[:, usable] ** 2 / expected[usable], observed[:, usable]
    first, second = (_spreads(squares[half], observed[half]) - 1 for half in halves)
    deviations, noise = (first + second) / 2, np.mean((first - second) ** 2) / 2
    real = np.mean(first * second) - _SURE * noise / math.sqrt(len(first))
    shrunk = deviations * math.sqrt(max(real, 0) / (np.mean(deviations**2) or 1))
    outlying = np.minimum(first, second) > _SURE * math.sqrt(noise)
    deviations = np.where(outlying, deviations, shrunk)
    return (1 + deviations) ** 2 if deviations.any() else None


def effective_share(variances: Floats) -> float:
    """How many equal samples each sample is worth."""
    return float(variances.mean() ** 2 / np.mean(variances**2))


def note(side: UnitVectors, variances: Floats) -> str | None:
    """For a calibration that does not allow for the spread."""
    if (share := effective_share(variances)) >= _NOTABLE_SHARE:
        return None
    return side.data.about(
        f"Some samples vary more than others, up to {math.sqrt(variances.max()):.1f} times as "
        f"much as the average, so the {side.effective_n:,} are worth about "
        f"{share * side.effective_n:,.0f} equal ones. Permutations do not allow for that, so "
        "their error rates are too low. The default calibration does."
    )


def _draw(side: UnitVectors, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Some variables' unit scores by sample, and where they have values."""
    drawn = side.order[np.linspace(0, len(side) - 1, min(count, len(side))).astype(int)]
    units = side.by_sample(drawn)
    if not side.data.has_missing:
        return units, np.ones(units.shape, bool)
    return units, ~np.isnan(side.data.values[:, side.columns[drawn]].T)


def _expected_variances(side: UnitVectors, units: np.ndarray) -> Floats:
    """What the null allows for already: the spread of each stratum, or what a regression leaves."""
    if side.strata is not None:
        sums = np.bincount(side.strata, np.einsum("ij,ij->j", units, units))
        variances = (sums / np.bincount(side.strata))[side.strata]
        return variances / variances.mean()
    return 1 - (side.adjustment.design**2).sum(axis=1) if side.adjustment else np.ones(side.n)


def _spreads(squares: np.ndarray, observed: np.ndarray) -> Floats:
    """Each sample's standard deviation, with a mean of 1.

    A noisy sample shrinks the others' scores, so variables and samples are scaled in turn.
    """
    squares, present = (squares * observed).astype(np.float32), observed.sum(axis=0)
    variances, counts = np.ones(squares.shape[1], np.float32), observed.sum(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        scaled = squares / variances
        scaled *= (counts / (scaled.sum(axis=1, keepdims=True) + 1e-20)).astype(np.float32)
        means = np.minimum(scaled, _LARGEST_SQUARE, out=scaled).sum(axis=0) / present
        variances = np.maximum(variances * means, _LEAST_SPREAD**2).astype(np.float32)
    spreads = np.sqrt(variances, dtype=float)
    return spreads / spreads.mean()


def _common_factors(units: np.ndarray) -> np.ndarray:
    """Samples x the leading principal components that relate samples to one another."""
    count, n = units.shape
    basis = np.random.default_rng(0).standard_normal(
        (n, min(_MOST_FACTORS, -(-n // 4), count // 4))
    )
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(units.T @ (units @ basis))[0]
    _, sizes, rotation = np.linalg.svd(units @ basis, full_matrices=False)
    components, squares = basis @ rotation.T, np.einsum("ij,ij->j", units, units)
    # A noisy sample makes a component too, but one that its own variance accounts for.
    shared = sizes**2 - squares @ components**2
    by_chance = np.median(squares) * (1 + math.sqrt(n / count)) ** 2
    return components[:, (shared > by_chance) & ((components**2).max(axis=0) < _ONE_SAMPLE)]


def widened_tails(tails: Tails, variances: Floats) -> Tails:
    return tails.raised(lambda r: widened(r, variances))


def widened(r: Floats, variances: Floats) -> Floats:
    """The correlation that is as unlikely with these `variances` as `r` is with equal ones.

    With sums x + y and differences x - y, a pair exceeds rho about when the sum over samples of
    v ((1 - rho) (x + y)^2 - (1 + rho) (x - y)^2) is positive. Chernoff's bound on that chance is
    matched to the one for equal variances, (1 - r^2)^(n / 2). Near 0 this gives the effective
    sample size (sum v)^2 / sum v^2; further out it also allows for a single noisy sample.
    """
    logs, counts = np.unique(np.log(variances / variances.max()).round(1), return_counts=True)
    v, shares = np.exp(logs), counts / counts.sum()
    rho = np.sqrt(-np.expm1(-_DEPTHS))[:, None]
    # The terms of the cumulant generating function, at the largest tilt that keeps it finite.
    falling, rising = v, v * (1 + rho) ** 2 * np.exp(_DEPTHS)[:, None]
    low, high = np.zeros_like(rho), np.ones_like(rho)
    for _ in range(24):
        tilt = (low + high) / 2
        slopes = (rising / (1 + tilt * rising) - falling / (1 - tilt * falling)) @ shares
        low, high = np.where(slopes[:, None] > 0, (tilt, high), (low, tilt))
    reached = (np.log1p(low * rising) + np.log1p(-low * falling)) @ shares
    depth = np.log(-np.log1p(-r * r))
    extra = np.interp(depth, np.log(reached), np.log(_DEPTHS / reached))
    return np.sqrt(-np.expm1(-np.exp(depth + extra)))
