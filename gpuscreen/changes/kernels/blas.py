"""Filters for any hardware, on float32 products from BLAS through NumPy or CuPy.

|atanh a - atanh b| > t exactly when |a - b| + tanh(t) a b > tanh(t), which needs no logarithm.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuscreen.changes.kernels.statistic import FEWEST_SHARED, Sizes
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.blas import BlasKernel
from gpuscreen.engine.tiles import Tile
from gpuscreen.runtime.arrays import Array, namespace, on_gpu

# Covers the float32 arithmetic of the test itself.
TESTING_ERROR = 1e-5


def slack(first_error: Any, second_error: Any) -> Any:
    """How far errors in the two correlations can move the left side of the test."""
    return 2 * (first_error + second_error) + first_error * second_error + TESTING_ERROR


class BlasFilter(BlasKernel):
    """A tile's threshold is on the absolute value of z."""

    def __init__(self, problem: base.Problem, sizes: Sizes) -> None:
        super().__init__(problem)
        self._sizes = sizes
        self.side = 4_096 if on_gpu(self.rows) else 256 if self.rows.shape[1] < 512 else 768

    def candidates(self, tile: Tile) -> Iterator[tuple[Array, Array]]:
        rows = self.rows[tile.rows.start : tile.rows.stop]
        columns = self.columns[tile.columns.start : tile.columns.stop]
        halves = slice(self._sizes.first), slice(self._sizes.first, None)
        passed = self._passing(
            [(rows[:, half], columns[:, half]) for half in halves], tile.threshold
        )
        if passed is not None:
            yield from self.listed(passed, tile)

    def _passing(self, halves: list[tuple[Array, Array]], z: float) -> Array | None:
        xp, shape = namespace(self.rows), (len(halves[0][0]), len(halves[0][1]))
        first, second, both = (
            self._buffer(3 * math.prod(shape)).reshape(3, *shape)[k] for k in range(3)
        )
        for (x, y), out in zip(halves, (first, second), strict=True):
            xp.matmul(x, y.T, out=out)
        limit = math.tanh(z * self._sizes.standard_error)
        xp.multiply(first, second, out=both)
        both *= limit
        first -= second
        both += xp.abs(first, out=first)
        cut = base.float32_below(limit - slack(self.margin, self.margin))
        return both > cut if float(both.max()) > cut else None


class MaskedFilter(BlasFilter):
    """For missing values: each pair is correlated, and judged, on the samples that it shares."""

    def _passing(self, halves: list[tuple[Array, Array]], z: float) -> Array:
        xp = namespace(self.rows)
        (a, in_a, error_a), (b, in_b, error_b) = (self._on_shared(*half) for half in halves)
        limit = xp.tanh(z * xp.sqrt(1 / xp.maximum(in_a - 3, 1) + 1 / xp.maximum(in_b - 3, 1)))
        passed = xp.abs(a - b) + slack(error_a, error_b) > limit * (1 - a * b)
        return passed & (xp.minimum(in_a, in_b) >= FEWEST_SHARED)

    def _on_shared(self, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """The correlations, their samples, and bounds on their errors."""
        xp = namespace(x)
        has_x, has_y = ((side == side).astype(np.float32) for side in (x, y))
        x, y = (xp.where(side == side, side, np.float32(0)) for side in (x, y))
        shared, sum_x, sum_y = has_x @ has_y.T, x @ has_y.T, has_x @ y.T
        per_sample = 1 / xp.maximum(shared, 1)
        mean_x = sum_x * per_sample
        xx = xp.maximum((x * x) @ has_y.T - sum_x * mean_x, self.margin)
        yy = xp.maximum(has_x @ (y * y).T - sum_y * sum_y * per_sample, self.margin)
        r = xp.clip((x @ y.T - mean_x * sum_y) / xp.sqrt(xx * yy), -1, 1)
        # The covariance and each variance are off by three margins at most, and by rounding.
        return r, shared, 16 * self.margin / xp.minimum(xx, yy)
