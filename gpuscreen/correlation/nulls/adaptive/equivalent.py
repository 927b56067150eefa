"""Put correlations that are computed from different numbers of samples on one scale."""

import numpy as np
from numpy.typing import ArrayLike

FEWEST_SHARED = 3


def equivalent_r(r: ArrayLike, m: ArrayLike, n: int) -> np.ndarray:
    """The correlation on `n` samples that is about as unlikely as `r` is on `m` of them.

    It is r* in 1 - r*^2 = (1 - r^2)^((m - 2)/(n - 2)), with the sign of `r`. It is 0 where m < 3,
    and where `r` is NaN, as it is for a variable that is constant on the shared samples.
    """
    m = np.asarray(m, dtype=np.float64)
    equivalent = _raise_complement(r, (m - 2) / (n - 2))
    return np.where((m < FEWEST_SHARED) | np.isnan(equivalent), 0.0, equivalent)


def actual_r(strength: ArrayLike, m: ArrayLike, n: int) -> np.ndarray:
    """The inverse of `equivalent_r`; 1, which nothing exceeds, where m < 3."""
    m = np.asarray(m, dtype=np.float64)
    actual = _raise_complement(strength, (n - 2) / np.maximum(m - 2, 1))
    return np.where(m < FEWEST_SHARED, 1.0, actual)


def _raise_complement(r: ArrayLike, power: np.ndarray) -> np.ndarray:
    r = np.clip(np.asarray(r, dtype=np.float64), -1, 1)
    with np.errstate(all="ignore"):
        raised = np.copysign(np.sqrt(-np.expm1(power * np.log1p(-r * r))), r)
    return np.where(power == 1, r, raised)
