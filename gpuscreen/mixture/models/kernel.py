"""Cai and Sun's own recipe: Jin and Cai's (2007) null and proportion, and a kernel density."""

import math

import numpy as np
import scipy

from gpuscreen.errors import InputError
from gpuscreen.mixture.models import Model, Normal, Tabulated, robust_normal

_REACH = 40.0  # In null SDs; the density is estimated on scores clipped to this.
_GRID_POINTS = 1 << 14
_MOST_UNROUNDED = 2000


def fit_kernel(z: np.ndarray, null: Normal, side: int) -> Model:
    """The local false discovery rate (1 - proportion) f0 / f, capped at 1."""
    clipped = np.clip(null.standardise(z), -_REACH, _REACH)
    proportion, density = jin_cai_proportion(clipped), _kernel_density(clipped)

    def log_odds(u: np.ndarray) -> np.ndarray:
        log_null = math.log(max(1 - proportion, 1e-300) / math.sqrt(2 * math.pi)) - u * u / 2
        log_rate = np.minimum(log_null - np.log(density(np.clip(u, -_REACH, _REACH))), 0)
        log_rate[side * u < 0] = 0
        with np.errstate(divide="ignore"):
            return log_rate - np.log(-np.expm1(log_rate))

    return Model(null, proportion, log_odds)


def jin_cai_null(ordered: np.ndarray) -> Normal:
    """The null read from the characteristic function where its modulus first falls to n^-0.1."""
    unit = robust_normal(ordered)  # The estimator is equivariant, so any units serve.
    points, shares = _support(unit.standardise(ordered))

    def excess(t: float) -> float:
        return abs(shares @ np.exp(1j * t * points)) - len(ordered) ** -0.1

    crossed = next((t for t in np.arange(0.05, 10, 0.05) if excess(t) < 0), None)
    if crossed is not None:
        t = scipy.optimize.brentq(excess, crossed - 0.05, crossed)
        waves = shares * np.exp(1j * t * points)
        ratio = 1j * (waves @ points) / waves.sum()
        if ratio.real < 0:
            return Normal(unit.mean + unit.sd * ratio.imag, unit.sd * math.sqrt(-ratio.real / t))
    raise InputError(
        "The Jin-Cai estimator finds no normal null in these scores, as happens when many are "
        "tied. Use estimator='grid', or give null_mean and null_sd."
    )


def jin_cai_proportion(u: np.ndarray) -> float:
    """The share of standardised scores that are not null. With none it averages 0.015 at n=1000."""
    points, shares = _support(u)
    highest = math.sqrt(math.log(len(u)))
    frequencies = np.arange(0, highest + 0.01, 0.005)
    cosines = np.array([shares @ np.cos(frequency * points) for frequency in frequencies])
    unsmoothed = cosines * np.exp(frequencies**2 / 2)
    nodes, weights = np.polynomial.legendre.leggauss(48)
    xi = (nodes + 1) / 2
    t = np.arange(0, highest + 1e-9, 0.1)
    nulls = np.interp(np.outer(t, xi), frequencies, unsmoothed) @ (weights * (1 - xi))
    return float(np.clip(1 - nulls.min(), 0, 1))


def _support(u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points and their shares; many scores are rounded, which no frequency in use can see."""
    points, counts = np.unique(u if len(u) <= _MOST_UNROUNDED else u.round(2), return_counts=True)
    return points, counts / len(u)


def _kernel_density(u: np.ndarray) -> Tabulated:
    """A Gaussian kernel estimate, with the bandwidth of least-squares cross-validation."""
    n = len(u)
    widest = 1.144 * max(float(u.std()), 0.01) * n**-0.2
    low, high = u.min() - 6 * widest, u.max() + 6 * widest
    step = (high - low) / (_GRID_POINTS - 1)
    counts = np.bincount(np.rint((u - low) / step).astype(np.intp), minlength=_GRID_POINTS)
    spectrum = np.fft.rfft(counts / n)
    frequencies = 2 * math.pi * np.fft.rfftfreq(_GRID_POINTS, step)
    power = np.abs(spectrum) ** 2 * np.where(frequencies > 0, 2, 1) / (step * _GRID_POINTS)

    def risk(width: float) -> float:
        kernel = np.exp(-((width * frequencies) ** 2) / 2)
        with_itself = 1 / (width * math.sqrt(2 * math.pi))
        return power @ kernel**2 - 2 * (n * (power @ kernel) - with_itself) / (n - 1)

    width = min(widest * np.linspace(0.1, 1, 19), key=risk)
    density = np.fft.irfft(spectrum * np.exp(-((width * frequencies) ** 2) / 2)) / step
    return Tabulated(low, high, np.maximum(density, 1e-3 / (n * width)))
