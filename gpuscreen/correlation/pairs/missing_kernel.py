"""The CPU kernel for missing values, where the bounds of `missing` let too many pairs through.

It bounds each pair separately. For that it sums each variable's scores, and their squares, over
the samples that the other lacks. One vector step serves a missing value in sixteen pairs, whereas
masks would take five more matrix products.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from gpuscreen.correlation.pairs.missing import Incomplete
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.blas import BlasKernel
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import AnyVectors, round_up
from gpuscreen.preprocess.uscores import in_samples
from gpuscreen.runtime.compiled import inlined, kernel
from gpuscreen.runtime.simd import I8, I64, Code, Value, address

SIDE = 16
"""Pairs are tested in squares with this side."""
KEPT_VALUES = 1 << 22
"""How many transposed scores are cached for later tiles, for each side."""
_FLOATS = ir.VectorType(ir.FloatType(), SIDE)


def pays(
    rows: AnyVectors,
    columns: AnyVectors,
    missing: tuple[Incomplete, Incomplete],
    lowered: Thresholds,
) -> bool:
    """Whether this is quicker than a scan at `lowered`, by rough counts of cycles for each pair."""
    n, excess = rows.dimension, base.sample(rows, columns, lowered).excess
    sifting = np.count_nonzero(excess > 0) / excess.size * 2 * base.confirming_cycles(n)
    multiplying, transposing = n / 24, 5 * n / min(len(rows), len(columns))
    summing = 2 + sum(side.counts.mean() for side in missing) / 10
    return bool(multiplying + transposing + summing < sifting)


class _Run(NamedTuple):
    """The variables of one side of a tile, padded to whole squares."""

    scores: np.ndarray
    """Samples x variables."""
    starts: np.ndarray
    samples: np.ndarray
    """Variable v lacks `samples[starts[v] : starts[v + 1]]`."""

    @classmethod
    def of(cls, units: np.ndarray, missing: Incomplete, span: range) -> "_Run":
        part, n = slice(span.start, span.stop), missing.values.shape[1]
        # An odd number of cache lines a sample, so that they do not compete for one set.
        scores = np.zeros((n, round_up(len(span), SIDE) | SIDE), np.float32)
        scores[:, : len(span)] = in_samples(units[part], n).T
        places = np.flatnonzero(np.isnan(missing.values[part]))
        return cls(scores, places.searchsorted(np.arange(scores.shape[1] + 1) * n), places % n)


class MissingKernel(BlasKernel):
    """Yields the pairs whose r on their shared samples may pass, with r = 0 as a placeholder."""

    stretches = False  # A tile's scores are copied.

    def __init__(
        self,
        problem: base.Problem,
        missing: tuple[Incomplete, Incomplete],
        limits: Callable[[Tile], np.ndarray],
    ) -> None:
        """`limits` gives the |r| to exceed in a tile, by the number of shared samples."""
        super().__init__(problem)
        self._limits, n = limits, self.rows.shape[1]
        self.side = min(self.side, round_up(KEPT_VALUES // (2 * n) + 1, SIDE))
        kept = lru_cache(max(KEPT_VALUES // (self.side * n), 1))
        self._row_run = kept(partial(_Run.of, self.rows, missing[0]))
        self._column_run = kept(partial(_Run.of, self.columns, missing[1]))

    def pairs(self, tile: Tile) -> Iterator[Pairs]:
        return (Pairs(i, j, np.zeros(len(i))) for i, j in self.candidates(tile))

    def passing(self, products: np.ndarray, tile: Tile) -> np.ndarray:
        rows, columns = self._row_run(tile.rows), self._column_run(tile.columns)
        height, width = products.shape
        padding = (0, -height % SIDE), (0, -width % SIDE)
        whole = np.pad(products, padding) if np.any(padding) else products
        passed = np.empty(whole.shape, bool)
        # For each number of samples, the lowest limit of a pair that shares no more.
        lowest = np.minimum.accumulate(self._limits(tile)).astype(np.float32)
        _test(whole, rows, columns, lowest * lowest, self.margin, passed)
        return passed[:height, :width]


@Code.inline
def _sum_missing(
    code: Code, scores: Value, stride: Value, starts: Value, samples: Value, out: Value
) -> None:
    """Sum SIDE variables over the samples that each of SIDE partners lacks; then their squares."""
    builder = code.builder
    with code.loop(I64(SIDE)) as partner:
        start, stop = (builder.load(code.at(code.at(starts, partner), k)) for k in (0, 1))
        sums = [_FLOATS(0.0)] * 2
        with code.loop(builder.sub(stop, start), sums) as step:
            sample = builder.load(code.at(samples, builder.add(start, step)))
            taken = code.load(code.at(scores, sample, stride), _FLOATS)
            sums[:] = builder.fadd(sums[0], taken), code.multiply_add(taken, taken, sums[1])
        for k, total in enumerate(sums):
            code.store(total, code.at(code.at(out, k * SIDE * SIDE), partner, SIDE))


@Code.inline
def _transpose(code: Code, square: Value) -> None:
    lines = [code.load(code.at(square, k, SIDE), _FLOATS) for k in range(SIDE)]
    for k, line in enumerate(code.transposed(lines)):
        code.store(line, code.at(square, k, SIDE))


@Code.inline
def _test_square(
    code: Code,
    products: Value,
    passed: Value,
    stride: Value,
    lost: Value,
    *scalars: Value,
) -> None:
    """Centring again on m samples moves a covariance or a variance by a product of sums over m."""
    builder = code.builder
    per_shared, squared_limit, error = (code.splat(x, _FLOATS) for x in scalars)

    def size(value: Value) -> Value:
        return code.call(f"fabs.v{SIDE}f32", _FLOATS, value)

    def left(total: Value, squares: Value) -> Value:
        taken = code.multiply_add(builder.fmul(total, per_shared), total, squares)
        kept = builder.fsub(builder.fsub(_FLOATS(1.0), error), taken)
        return builder.select(builder.fcmp_ordered(">", kept, _FLOATS(0.0)), kept, _FLOATS(0.0))

    with code.loop(I64(SIDE)) as row:
        sum_x, xx, sum_y, yy = (
            code.load(code.at(code.at(lost, k * SIDE * SIDE), row, SIDE), _FLOATS) for k in range(4)
        )
        product = builder.fadd(size(code.load(code.at(products, row, stride), _FLOATS)), error)
        most = code.multiply_add(size(builder.fmul(sum_x, sum_y)), per_shared, product)
        needed = builder.fmul(builder.fmul(left(sum_x, xx), left(sum_y, yy)), squared_limit)
        may = builder.fcmp_ordered(">=", builder.fmul(most, most), needed)
        code.store(builder.zext(may, ir.VectorType(I8, SIDE)), code.at(passed, row, stride))


@inlined
def _range(starts: np.ndarray, first: int) -> tuple[int, int]:
    """The fewest and the most missing values among SIDE variables."""
    fewest, most = starts[-1], 0
    for k in range(SIDE):
        count = starts[np.uint64(first + k + 1)] - starts[np.uint64(first + k)]
        fewest, most = min(fewest, count), max(most, count)
    return fewest, most


@kernel(error_model="numpy")
def _test(
    products: np.ndarray,
    rows: _Run,
    columns: _Run,
    squared_limits: np.ndarray,
    margin: float,
    passed: np.ndarray,
) -> None:
    (x, row_starts, row_missing), (y, column_starts, column_missing) = rows, columns
    (height, width), n = products.shape, len(x)
    lost, area = np.empty(4 * SIDE * SIDE, np.float32), SIDE * SIDE
    for top in range(0, height, SIDE):
        for left in range(0, width, SIDE):
            row_fewest, row_most = _range(row_starts, top)
            fewest, most = _range(column_starts, left)
            per_shared = 1 / max(n - row_most - most, 3)
            # A sum of squares is off by a few margins, and a squared sum by that per missing value.
            error = (6 * margin + 2.0**-20) * (1 + max(row_most, most) * per_shared)
            partners = address(column_starts, left), address(column_missing, 0)
            _sum_missing(address(x, top), x.shape[1], *partners, address(lost, 0))
            _transpose(address(lost, 0))
            _transpose(address(lost, area))
            partners = address(row_starts, top), address(row_missing, 0)
            _sum_missing(address(y, left), y.shape[1], *partners, address(lost, 2 * area))
            _test_square(
                address(products, top * width + left),
                address(passed, top * width + left),
                width,
                address(lost, 0),
                np.float32(per_shared),
                squared_limits[n - max(row_fewest, fewest)],
                np.float32(error),
            )
