"""Compute in float64 the products of the pairs that a low-precision kernel could not rule out."""

import functools
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import LANES, AnyVectors, SparseVectors, Vectors
from gpuscreen.runtime.arrays import Array, namespace, to_host
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I64, Code, Value, address

RESOLUTION = 1e-13
"""Products are rounded to a multiple of this, which removes the noise of the order of summing.
Equal correlations then tie, unless rounding separates them, and duplicates have r = 1 exactly."""
_STEPS = round(1 / RESOLUTION)

# Values gathered, or products formed, by one call on a GPU or into BLAS.
VALUES_PER_CALL = 1 << 24


class Pairs(NamedTuple):
    """Positions in the rows and in the columns, and the products, on the host."""

    i: np.ndarray
    j: np.ndarray
    r: np.ndarray

    def take(self, positions: np.ndarray) -> "Pairs":
        return Pairs(*(column.take(positions) for column in self))

    def where(self, wanted: np.ndarray) -> "Pairs":
        count = np.count_nonzero(wanted)
        kept = [np.empty(count + 1, column.dtype) for column in self]
        _copy_wanted(*self, wanted, *kept)
        return Pairs(*(column[:count] for column in kept))

    def moved(self, down: int, across: int) -> "Pairs":
        return Pairs(self.i + down, self.j + across, self.r) if down or across else self

    @staticmethod
    def joined(batches: Iterable["Pairs"]) -> "Pairs":
        none = Pairs(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        return Pairs(*map(np.concatenate, zip(none, *batches, strict=True)))


@kernel()
def _copy_wanted(
    i: np.ndarray,
    j: np.ndarray,
    r: np.ndarray,
    wanted: np.ndarray,
    kept_i: np.ndarray,
    kept_j: np.ndarray,
    kept_r: np.ndarray,
) -> None:
    count = np.uint64(0)
    # To avoid a branch, every pair is written, and an unwanted one is then overwritten.
    for k in range(len(r)):
        kept_i[count], kept_j[count], kept_r[count] = i[k], j[k], r[k]
        count += np.uint64(wanted[k])


def confirm(rows: Vectors, columns: Vectors, i: Array, j: Array, tile: Tile) -> Pairs:
    """The candidates that pass in `tile`. May overwrite `i` and `j`."""
    r = products(rows, columns, i, j)
    return keep_above(Pairs(to_host(i), to_host(j), r), tile.threshold, tile.sign)


def keep_above(pairs: Pairs, threshold: float, sign: int = 0) -> Pairs:
    """The pairs with |r| above `threshold`, and of any `sign`. Overwrites the arrays of `pairs`."""
    count = _keep_above(*pairs, threshold, sign)
    return Pairs(pairs.i[:count], pairs.j[:count], pairs.r[:count])


def products(rows: AnyVectors, columns: AnyVectors, i: Array, j: Array) -> np.ndarray:
    """The float64 product of each pair, rounded to `RESOLUTION`, on the host.

    Rows and columns must be of one kind, and on one device.
    """
    if not len(i):
        return np.empty(0)
    if isinstance(rows, SparseVectors):
        r = _sparse_products(rows, cast(SparseVectors, columns), i, j)
    else:
        r = to_host(_dense_products(rows, cast(Vectors, columns), i, j))
    round_products(r)
    return r


def _dense_products(rows: Vectors, columns: Vectors, i: Array, j: Array) -> Array:
    xp = namespace(rows.padded)
    i, j = xp.asarray(i), xp.asarray(j)
    r = _from_block(rows, columns, i, j, _matrix_product_gain(rows.dimension, rows.on_gpu))
    if r is not None:
        return r
    if rows.on_gpu:
        return _gathered_products(rows.padded, columns.padded, i, j)
    i, j = np.ascontiguousarray(i, np.int32), np.ascontiguousarray(j, np.int32)
    r = np.empty(len(i) + LANES)
    _paired_products(rows.padded, columns.padded, i, j, np.zeros((2, LANES), np.int32), r)
    return r[: len(i)]


def _sparse_products(rows: SparseVectors, columns: SparseVectors, i: Array, j: Array) -> np.ndarray:
    r = rows.means[i] * columns.means[j] * -rows.dimension
    entries = rows.dimension * (rows.density + columns.density) + 1
    step = max(int(VALUES_PER_CALL / 8 / entries), 1)
    for start in range(0, len(i), step):
        batch = slice(start, start + step)
        r[batch] += (rows.stored[:, i[batch]] * columns.stored[:, j[batch]]).sum(axis=0)
    return r


def _from_block(rows: Vectors, columns: Vectors, i: Array, j: Array, gain: float) -> Array | None:
    """The products from one matrix product over the pairs' bounding box; None if too sparse."""
    if not gain:
        return None
    top, bottom, left, right = int(i.min()), int(i.max()) + 1, int(j.min()), int(j.max()) + 1
    if (bottom - top) * (right - left) > min(len(i) * gain, 4 * VALUES_PER_CALL):
        return None
    return (rows.values[top:bottom] @ columns.values[left:right].T)[i - top, j - left]


def _matrix_product_gain(dimension: int, gpu: bool) -> float:
    """About how many products BLAS forms in a block in the time of one separate dot product."""
    if gpu:
        return 100
    return 0 if dimension < 128 else 3 if dimension < 2_048 else 8


def _gathered_products(rows: Array, columns: Array, i: Array, j: Array) -> Array:
    r = namespace(rows).empty(len(i), np.float64)
    step = max(VALUES_PER_CALL // rows.shape[1], 1)
    for start in range(0, len(i), step):
        batch = slice(start, start + step)
        r[batch] = (rows[i[batch]] * columns[j[batch]]).sum(axis=1)
    return r


@Code.inline
def _eight_products(
    code: Code, rows: Value, i: Value, columns: Value, j: Value, width: Value, out: Value
) -> None:
    """Eight dot products at once, which hides latency and shares the final sum over lanes."""
    builder = code.builder

    def located(first: Value, positions: Value) -> list[Value]:
        places = (builder.zext(builder.load(code.at(positions, k)), I64) for k in range(LANES))
        return [code.at(first, place, width) for place in places]

    def multiply(lefts: list[Value], rights: list[Value]) -> None:
        sums = [code.vector(0.0)] * LANES
        with code.loop(builder.udiv(width, I64(LANES)), sums) as line:
            for k, pair in enumerate(zip(lefts, rights, strict=True)):
                x, y = (code.load(code.at(row, line, LANES)) for row in pair)
                sums[k] = code.multiply_add(x, y, sums[k])
        while len(sums) > 1:
            sums = [*map(builder.fadd, *code.unzipped(sums))]
        code.store(sums[0], out)

    lefts, rights = located(rows, i), located(columns, j)
    alike = (builder.icmp_unsigned("==", lefts[0], left) for left in lefts[1:])
    # In a dense graph most runs of eight share their row, which then is loaded only once.
    with builder.if_else(functools.reduce(builder.and_, alike)) as (shared, apart):
        with shared:
            multiply(lefts[:1] * LANES, rights)
        with apart:
            multiply(lefts, rights)


@kernel()
def _paired_products(
    rows: np.ndarray,
    columns: np.ndarray,
    i: np.ndarray,
    j: np.ndarray,
    last: np.ndarray,
    r: np.ndarray,
) -> None:
    """`i` and `j` must be contiguous int32. `last` has zeros, to pad their ends with."""
    whole = len(i) // LANES * LANES
    for k in range(len(i) - whole):
        last[0, k], last[1, k] = i[whole + k], j[whole + k]
    for start in range(0, len(i), LANES):
        _eight_products(
            address(rows, 0),
            address(i, start) if start < whole else address(last, 0),
            address(columns, 0),
            address(j, start) if start < whole else address(last, LANES),
            rows.shape[1],
            address(r, start),
        )


@kernel(error_model="numpy")
def round_products(r: np.ndarray) -> None:
    for k in range(len(r)):
        r[k] = min(max(np.rint(r[k] * _STEPS) / _STEPS, -1.0), 1.0)


@kernel()
def _keep_above(i: np.ndarray, j: np.ndarray, r: np.ndarray, threshold: float, sign: int) -> int:
    count = np.uint64(0)
    for k in range(len(r)):
        i[count], j[count], r[count] = i[k], j[k], r[k]
        count += np.uint64((r[k] * sign if sign else abs(r[k])) > threshold)
    return int(count)
