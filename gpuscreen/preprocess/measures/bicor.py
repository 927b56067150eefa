"""The biweight midcorrelation."""

import numpy as np

from gpuscreen.preprocess.measures.base import Measure
from gpuscreen.runtime.compiled import kernel

# Tukey's biweight gives no weight beyond this many median absolute deviations.
BIWEIGHT_REACH = 9


class Bicor(Measure):
    description = "biweight midcorrelation (Langfelder and Horvath, 2012)"
    unit = "biweighted deviation"
    subtracts_mean = allows_missing = allows_adjustments = False

    def change(self, rows: np.ndarray) -> None:
        """As in WGCNA, a variable with a median absolute deviation of 0 is merely centred."""
        ordered = np.sort(rows, axis=1)
        scales = np.ldexp(1.0, -np.frexp(np.abs(ordered[:, [0, -1]]).max(axis=1))[1].clip(-1_000))
        _weigh(rows, ordered, scales)


@kernel(error_model="numpy")
def _weigh(rows: np.ndarray, ordered: np.ndarray, scales: np.ndarray) -> None:
    n = rows.shape[1]
    for v in range(len(rows)):
        row, rising, scale = rows[v], ordered[v], scales[v]
        median = (rising[(n - 1) // 2] * scale + rising[n // 2] * scale) / 2
        # The k-th least deviation is the least reach of any k consecutive values.
        reach = 0.0
        for last in ((n - 1) // 2, n // 2):
            least = np.inf
            for k in range(n - last):
                least = min(
                    least, max(median - rising[k] * scale, rising[k + last] * scale - median)
                )
            reach += BIWEIGHT_REACH * least / 2
        mean = 0.0
        for k in range(0 if reach else n):
            mean += (row[k] * scale - median) / n
        for k in range(n):
            deviation = row[k] * scale - median
            share = min(abs(deviation) / reach, 1.0)
            row[k] = deviation * (1 - share * share) ** 2 if reach else deviation - mean
