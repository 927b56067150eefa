"""U-scores: each variable as a unit vector, so that a correlation is a dot product."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from gpuscreen.engine.devices import Placement
from gpuscreen.engine.vectors import LANES, AnyVectors, SparseVectors, Vectors
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense, namespace, to_host
from gpuscreen.runtime.blocks import in_blocks, per_variable
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I64, Code, Value, address
from gpuscreen.runtime.threads import single_threaded_blas

# Between these, a sum of squares has lost nothing to underflow or overflow.
SAFE_SQUARES = (1e-250, 1e250)


@dataclass(frozen=True, eq=False)
class Scores:
    vectors: AnyVectors
    constant: np.ndarray
    """The variables that have no direction. Their vectors are zero."""
    finite: np.ndarray
    """The variables without NaN or infinity. The vectors of the others mean nothing."""


def unit_scores(
    values: Array, threads: int, centre: bool = True, on: Placement | None = None
) -> Scores:
    """Score samples x variables, densely, `on` a device or else on the one that they are on.

    Centred scores have n - 1 coordinates, in the basis of the reflection which takes the constant
    vector to the first axis. It costs nothing beyond centring, and any basis gives the same
    products. Without `centre`, the variables are only scaled to unit length.
    """
    xp, (n, p) = on.xp if on else namespace(values), values.shape
    compiled = centre and xp is np and values.dtype in (np.float64, np.float32)
    vectors = Vectors.empty(p, n - 1) if compiled else Vectors.zeros(p, n - centre, xp)
    scores = Scores(vectors, np.zeros(p, bool), np.ones(p, bool))

    def score_block(place: slice) -> None:
        block, out = dense(values[:, place]), vectors.values[place]
        block = on.put(block) if on else block
        with np.errstate(all="ignore"):
            if compiled:
                squares, present = np.empty(len(out)), np.zeros(vectors.padded.shape[1])
                present[: n - 1] = 1
                _score_in_one_pass(block, vectors.padded[place], squares, present)
            else:
                out[...], squares = _score(block, centre)
            safe = to_host((squares > SAFE_SQUARES[0]) & (squares < SAFE_SQUARES[1]))
            if not safe.all():
                odd = np.flatnonzero(~safe)
                vectors.padded[place][xp.asarray(odd)] = 0  # The padding may have become NaN.
                out[xp.asarray(odd)], squares = _score(near_one(block[:, xp.asarray(odd)]), centre)
                scores.constant[place][odd] = to_host(squares == 0)
                scores.finite[place][odd] = to_host(xp.isfinite(squares))

    in_blocks(score_block, values, threads, gpu=xp is not np)
    return scores


def sparse_scores(values: Any, threads: int) -> Scores:
    """Centred scores of finite values that are sparse by variable, with a coordinate a sample.

    Subtracting the means from a sparse product loses no precision while they are small beside the
    spread. That is so where half of the values are zeros, and other variables are stored centred.
    """
    n, p = values.shape
    counts = np.diff(values.indptr)
    stored = storage.new_sparse(n, np.where(2 * counts.astype(np.int64) > n, n, counts))
    means, constant = np.zeros(p), np.zeros(p, bool)

    def score_block(part: slice) -> None:
        pointers = (array.indptr[part.start : part.stop + 1] for array in (values, stored))
        arrays = values.data, values.indices, stored.data, stored.indices
        _score_sparse(*pointers, *arrays, n, means[part], constant[part])

    in_blocks(score_block, values, threads)
    return Scores(SparseVectors(stored, means), constant, np.ones(p, bool))


@kernel(error_model="numpy", fastmath={"reassoc"})
def _score_sparse(
    pointers: np.ndarray,
    out_pointers: np.ndarray,
    data: np.ndarray,
    samples: np.ndarray,
    out: np.ndarray,
    out_samples: np.ndarray,
    n: int,
    means: np.ndarray,
    constant: np.ndarray,
) -> None:
    for v in range(len(means)):
        first, start, stop = pointers[v], out_pointers[v], out_pointers[v + 1]
        largest, whole = 0.0, stop - start == n
        for k in range(first, pointers[v + 1]):
            largest = max(largest, abs(data[k]))
        exponent = -math.frexp(largest)[1]
        for k in range(first, pointers[v + 1]):
            place = start + (samples[k] if whole else k - first)
            out[place], out_samples[place] = math.ldexp(data[k], exponent), samples[k]
        origin, mean, squares = out[start] if whole else 0.0, 0.0, 0.0
        for k in range(start, stop):
            out[k] -= origin
        for k in range(start, stop):
            mean += out[k]
        mean /= n
        for k in range(start, stop):
            squares += (out[k] - mean) ** 2
        squares += (n - stop + start) * mean * mean
        constant[v], scale = squares == 0, 1 / math.sqrt(squares + (squares == 0))
        shift, means[v] = (mean, 0.0) if whole else (0.0, mean * scale)
        for k in range(start, stop):
            out[k] = (out[k] - shift) * scale
            if whole:
                out_samples[k] = k - start


def _score(block: Array, centre: bool) -> tuple[Array, Array]:
    """The columns' unit vectors, one a row, and the sums of squares that they were scaled from."""
    xp, n = namespace(block), len(block)
    if centre:
        # Taking away the first sample is exact for huge means, and leaves a constant exactly zero.
        block = xp.subtract(block[1:], block[0], dtype=np.float64)
        block -= block.sum(axis=0) / (n + math.sqrt(n))
    else:
        block = block.astype(np.float64)
    squares = (block * block).sum(axis=0)
    block *= 1 / xp.sqrt(squares + (squares == 0))
    return block.T, squares


@Code.inline
def _transpose_lines(
    code: Code, first: Value, stride: Value, top: Value, n: Value, out: Value, width: Value
) -> None:
    """Of eight variables, eight samples from `top` on, less the first; zeros past the last."""
    builder, kind = code.builder, ir.VectorType(first.type.pointee, LANES)

    def sample(index: Value) -> Value:
        index = builder.select(builder.icmp_signed("<", index, n), index, I64(0))
        return builder.fpext(code.load(code.at(first, index, stride), kind), code.vector)

    lines = [builder.fsub(sample(builder.add(top, I64(k))), sample(I64(0))) for k in range(LANES)]
    for k, line in enumerate(code.transposed(lines)):
        code.store(line, code.at(out, k, width))


@Code.inline
def _centre_and_scale(
    code: Code, row: Value, present: Value, lines: Value, weight: Value, squares: Value
) -> None:
    """Add `weight` times its sum to a padded row, store its sum of squares, and scale it."""
    builder, sums = code.builder, [code.vector(0.0)] * 2

    def centred(line: Value) -> Value:
        mask, value = (code.load(code.at(array, line, LANES)) for array in (present, row))
        return code.multiply_add(mask, shift, value)

    with code.loop(lines, sums) as line:
        sums[0] = builder.fadd(sums[0], code.load(code.at(row, line, LANES)))
    shift = code.splat(builder.fmul(code.sum_of_lanes(sums[0]), weight))
    with code.loop(lines, sums) as line:
        sums[1] = code.multiply_add(centred(line), centred(line), sums[1])
    code.store(total := code.sum_of_lanes(sums[1]), squares)
    scale = code.splat(builder.fdiv(total.type(1), code.call("sqrt.f64", total.type, total)))
    with code.loop(lines) as line:
        code.store(builder.fmul(centred(line), scale), code.at(row, line, LANES))


@kernel(error_model="numpy")
def _score_in_one_pass(
    block: np.ndarray, out: np.ndarray, squares: np.ndarray, present: np.ndarray
) -> None:
    """`_score`, centred, into `out`. NumPy's six passes would take longer than a whole screen."""
    (n, count), width, (stride, step) = block.shape, out.shape[1], block.strides
    by_lines = count // LANES * LANES if step == block.itemsize and not stride % step else 0
    for top in range(0, width if by_lines else 0, LANES):
        for v in range(0, by_lines, LANES):
            at = address(out, v * width + top)
            _transpose_lines(address(block, v), stride // step, top + 1, n, at, width)
    for v in range(by_lines, count):
        for k in range(width - LANES, width):
            out[v, np.uint64(k)] = 0
        for k in range(n - 1):
            out[v, k] = np.float64(block[np.uint64(k + 1), v]) - block[0, v]
    weight = -1 / (n + math.sqrt(n))
    for v in range(count):
        row = address(out, v * width)
        _centre_and_scale(row, address(present, 0), width // LANES, weight, address(squares, v))


def projections(vectors: AnyVectors, n: int) -> np.ndarray:
    """Of each vector on one arbitrary direction, which is the same however they are stored."""
    direction = np.random.default_rng(0).standard_normal((1, n - 1))
    direction = (in_samples(direction, n) if vectors.dimension == n else direction)[0]
    if isinstance(vectors, SparseVectors):
        return per_variable(lambda block: direction @ block, vectors.stored, 1)
    direction = namespace(vectors.padded).asarray(direction)
    with single_threaded_blas():
        return per_variable(lambda block: to_host(direction @ block), vectors.values.T, 1)


def near_one(values: Array) -> Array:
    """Each column scaled by the power of two, which is exact, that brings its largest near 1."""
    xp = namespace(values)
    values = values.astype(np.float64)
    exponents = xp.frexp(xp.fmax(xp.abs(values), 0).max(axis=0))[1]
    values *= xp.ldexp(xp.ones(len(exponents)), -xp.maximum(exponents, -1_000))
    return values


def in_samples(scores: Array, n: int) -> Array:
    """Undo the reflection, if any: variables x samples, of unit length."""
    if scores.shape[1] == n:
        return scores
    xp = namespace(scores)
    first = scores.sum(axis=1, keepdims=True) / -math.sqrt(n)
    units = xp.empty((len(scores), n), scores.dtype)
    units[:, :1] = first
    xp.add(scores, first / (math.sqrt(n) + 1), out=units[:, 1:])
    return units


def helmert(scores: Array, n: int) -> Array:
    """Centred scores as (n - 1) x variables. Row k contrasts the first k samples with the next."""
    xp = namespace(scores)
    centred = in_samples(scores, n).T
    k = xp.arange(1, n, dtype=np.float64)[:, None]
    contrasts = xp.cumsum(centred[:-1], axis=0)
    contrasts -= k * centred[1:]
    contrasts /= xp.sqrt(k * (k + 1))
    return contrasts
