"""The statistic of a pair, in float64: the difference of its Fisher z, in standard errors."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.correlation.theory.changes import NEAREST_TO_ONE
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime.compiled import helper, kernel

Z_SCALE = 2.0**14
"""The engine takes strengths within 1, so it is given z over this."""
FEWEST_SHARED = 5
# A variable with less of its variance in the samples that a pair shares is constant in them.
LEAST_VARIANCE = 1e-12


class Sizes(NamedTuple):
    first: int
    second: int
    lost_first: int
    lost_second: int
    """Samples' worth of information that went to covariates."""

    @property
    def standard_error(self) -> float:
        return math.sqrt(
            1 / (self.first - self.lost_first - 3) + 1 / (self.second - self.lost_second - 3)
        )


class Changes(NamedTuple):
    r: np.ndarray
    """The two groups x pairs."""
    shared: np.ndarray
    """The samples that each of those is from."""
    z: np.ndarray


def changes_of(
    rows: Vectors, columns: Vectors, i: np.ndarray, j: np.ndarray, sizes: Sizes
) -> Changes:
    """Of pairs whose positions are on the host."""
    x, y = rows.padded, columns.padded
    if rows.on_gpu:
        (used_i, i), (used_j, j) = (np.unique(at, return_inverse=True) for at in (i, j))
        x, y = (np.ascontiguousarray(part) for part in (rows.rows(used_i), columns.rows(used_j)))
    found = Changes(np.empty((2, len(i))), np.empty((2, len(i)), np.int32), np.empty(len(i)))
    _changes(x, y, i.astype(np.int32, copy=False), j.astype(np.int32, copy=False), sizes, *found)
    return found


@helper(error_model="numpy", fastmath={"reassoc", "contract"})
def _correlation(
    x: np.ndarray, y: np.ndarray, i: int, j: int, start: int, stop: int
) -> tuple[float, int]:
    """And the samples that both have."""
    xy = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        xy += x[i, k] * y[j, k]
    if xy == xy:
        return xy, stop - start
    shared, sum_x, sum_y, xx, yy, xy = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        both = (x[i, k] == x[i, k]) & (y[j, k] == y[j, k])
        a, b = x[i, k] if both else 0.0, y[j, k] if both else 0.0
        shared, sum_x, sum_y = shared + both, sum_x + a, sum_y + b
        xx, yy, xy = xx + a * a, yy + b * b, xy + a * b
    xx, yy = xx - sum_x * sum_x / shared, yy - sum_y * sum_y / shared
    if not min(xx, yy) > LEAST_VARIANCE:
        return 0.0, 0
    return (xy - sum_x * sum_y / shared) / math.sqrt(xx * yy), shared


@kernel(error_model="numpy")
def _changes(
    x: np.ndarray,
    y: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    sizes: Sizes,
    r: np.ndarray,
    shared: np.ndarray,
    z: np.ndarray,
) -> None:
    start: Any = np.int64(0)  # A literal would have `_correlation` compiled twice.
    for k in range(len(i)):
        a, in_a = _correlation(x, y, i[k], j[k], start, sizes.first)
        b, in_b = _correlation(x, y, i[k], j[k], sizes.first, sizes.first + sizes.second)
        r[0, k], r[1, k] = min(max(a, -1.0), 1.0), min(max(b, -1.0), 1.0)
        shared[0, k], shared[1, k], z[k] = in_a, in_b, 0.0
        if min(in_a, in_b) >= FEWEST_SHARED:
            most = 1 - NEAREST_TO_ONE / min(in_a, in_b)
            a, b = min(max(a, -most), most), min(max(b, -most), most)
            variance = 1 / (in_a - sizes.lost_first - 3) + 1 / (in_b - sizes.lost_second - 3)
            z[k] = math.log((1 + b) * (1 - a) / ((1 - b) * (1 + a))) / (2 * math.sqrt(variance))
