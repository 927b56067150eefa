"""One scale for correlations that rest on different numbers of samples."""

import numpy as np

from gpuscreen.runtime.arrays import Array, namespace

FEWEST_SHARED = 3


def equivalent_r(r: Array, m: Array, n: int) -> Array:
    """The correlation on `n` samples that is about as unlikely as `r` is on `m` of them.

    It is r* in 1 - r*^2 = (1 - r^2)^((m - 2)/(n - 2)), with the sign of `r`. It is 0 where m < 3,
    and where `r` is NaN, as it is for a variable that is constant on the shared samples.
    """
    xp = namespace(r)
    m = xp.asarray(m, dtype=np.float64)
    equivalent = _raise_complement(r, (m - 2) / (n - 2))
    return xp.where((m < FEWEST_SHARED) | xp.isnan(equivalent), 0.0, equivalent)


def actual_r(strength: Array, m: Array, n: int) -> Array:
    """The inverse of `equivalent_r`; 1, which nothing exceeds, where m < 3."""
    xp = namespace(m)
    m = xp.asarray(m, dtype=np.float64)
    actual = _raise_complement(xp.asarray(strength), (n - 2) / xp.maximum(m - 2, 1))
    return xp.where(m < FEWEST_SHARED, 1.0, actual)


def _raise_complement(r: Array, power: Array) -> Array:
    xp = namespace(r)
    r = xp.clip(xp.asarray(r, dtype=np.float64), -1, 1)
    with np.errstate(all="ignore"):
        raised = xp.copysign(xp.sqrt(-xp.expm1(power * xp.log1p(-r * r))), r)
    return xp.where(power == 1, r, raised)
