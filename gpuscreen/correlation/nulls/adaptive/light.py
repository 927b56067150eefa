"""Test whether light-tailed variables can use the Gaussian closed-form tail, without sampling."""

import math

import numpy as np
from scipy import special

from gpuscreen.correlation.nulls.adaptive.shapes import LIGHT, Shapes

_SAMPLES_PER_SQUARED_Z = 2.5
_NEGLIGIBLE = 0.05


def nearly_gaussian(rows: Shapes, columns: Shapes, log_q: float, sign: int) -> bool:
    """Whether the next terms of the Edgeworth series barely change the tail at `log_q`.

    A shuffled pair's sqrt(n) r has skewness g1 g2 / sqrt(n) and excess kurtosis e1 e2 / n, from
    those of its variables. Over a block, each power of these averages to a product of means.
    """
    n, z = rows.n, -special.ndtri_exp(log_q - math.log(2))
    if n < _SAMPLES_PER_SQUARED_Z * z * z or len(rows.bounds) > 2:
        return False
    means = np.ones((2, 2))
    for side in (rows, columns):
        if not side.centred:
            return False
        # The closed form allows for Gaussian samples, whose kurtosis averages a little under 3.
        light = side.members(LIGHT)
        excess = np.array(
            [side.skewness[light], side.kurtosis[light] - 3 * (side.n - 1) / (side.n + 1)]
        )
        means *= np.abs([excess.mean(axis=1), (excess**2).mean(axis=1)])
    (skew, kurtosis), (skew_squared, kurtosis_squared) = means
    change = abs(sign) * skew / math.sqrt(n) * z**3 / 6 + kurtosis / n * z**4 / 24
    change += skew_squared / n * z**6 / 72 + kurtosis_squared / n**2 * z**8 / 1152
    return bool(change < _NEGLIGIBLE)
