"""Operations on a samples x variables matrix that make no temporary array of its size.

The matrix is a NumPy array, which may be in a scratch file, a CuPy array, or a SciPy sparse array.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array, dense, is_sparse, namespace, on_gpu, to_host

# A block stays in a core's cache on the CPU, and bounds the temporary arrays on a GPU.
CPU_BLOCK_VALUES = 1 << 17
GPU_BLOCK_VALUES = 1 << 25
# With many samples, a block grows to this so as to span whole cache lines of a row.
LONG_BLOCK_VALUES = 1 << 21
ENTRIES_AT_ONCE = 1 << 21
FEW_TAKEN = 0.1
DENSE_UP_TO = 256 << 20
"""The bytes up to which a sparse matrix is simply made dense, as one block of work."""


def column_parts(n: int, p: int, gpu: bool = False) -> list[slice]:
    n = max(n, 1)
    width = GPU_BLOCK_VALUES // n if gpu else CPU_BLOCK_VALUES // n
    width = max(width, min(LONG_BLOCK_VALUES // n, 16), 1)
    return [slice(start, min(start + width, p)) for start in range(0, p, width)]


def blocks(values: Array) -> Iterator[tuple[slice, Array]]:
    """Yield a few columns at a time, with their slice. Sparse values must be CSC."""
    n, p = values.shape
    for part in column_parts(n, p, on_gpu(values)):
        yield part, values[:, part]
        memory.trim()


def new_like(values: Array, shape: tuple[int, int] | None = None, dtype: Any = float) -> np.ndarray:
    """Zeros on the host, in Fortran order unless `values` are small and in another order."""
    shape = shape or values.shape
    small = 8 * shape[0] * shape[1] <= DENSE_UP_TO
    by_sample = small and isinstance(values, np.ndarray) and not values.flags.f_contiguous
    return memory.zeros(shape, dtype, "C" if by_sample else "F")


def as_float64(values: Array) -> np.ndarray:
    """Dense and on the host, and copied only if they are not so already."""
    if isinstance(values, np.ndarray) and values.dtype == np.float64:
        return values
    result = new_like(values)
    for part, block in blocks(by_variable(values) if is_sparse(values) else values):
        result[:, part] = to_host(dense(block))
    return result


def first_where(test: Callable[[Any], Any], values: Array) -> tuple[int, int] | None:
    """The sample and the variable of the first value that passes `test`."""
    if is_sparse(values) and not test(np.float64(0)):
        for start in range(0, len(values.data), ENTRIES_AT_ONCE):
            if (passed := test(values.data[start : start + ENTRIES_AT_ONCE])).any():
                entry = start + int(passed.argmax())
                outer = int(np.searchsorted(values.indptr, entry, side="right")) - 1
                inner = int(values.indices[entry])
                return (inner, outer) if values.format == "csc" else (outer, inner)
            memory.trim()
        return None
    for part, block in blocks(by_variable(values) if is_sparse(values) else values):
        if (passed := test(dense(block))).any():
            variable, sample = np.argwhere(to_host(passed).T)[0].tolist()
            return sample, part.start + variable
    return None


def entries(block: Array) -> Array:
    """The values of a block, less any zeros that it does not store."""
    return block.data if is_sparse(block) else block


def moments(block: Array, factors: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance, ignoring NaN, after multiplying the rows by `factors`."""
    n, count = block.shape
    factors = np.broadcast_to(factors, n)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if is_sparse(block):
            stored = np.diff(block.indptr)
            column, data = np.repeat(np.arange(count), stored), block.data * factors[block.indices]
            means = np.bincount(column, data, count) / n
            squares = np.bincount(column, (data - means[column]) ** 2, count)
            return means, (squares + (n - stored) * means**2) / (n - 1)
        block = block * factors[:, None]
        missing = np.isnan(block)
        present = n - missing.sum(axis=0)
        block[missing] = 0
        means = block.sum(axis=0) / present
        block -= means
        block[missing] = 0
        return means, np.einsum("ij,ij->j", block, block) / (present - 1)


def take_variables(values: Array, positions: np.ndarray) -> Array:
    if on_gpu(values):
        xp = namespace(values)
        return xp.take(values, xp.asarray(positions), axis=1)
    n, parts = values.shape[0], column_parts(values.shape[0], len(positions))
    if is_sparse(values):
        if values.format == "csr" and len(positions) < FEW_TAKEN * values.shape[1]:
            return by_variable(values[:, positions])
        values = by_variable(values)
        counts = np.diff(values.indptr)[positions]
        return gathered(n, counts, ((part, values[:, positions[part]]) for part in parts))
    result = new_like(values, (n, len(positions)), values.dtype)
    for part in parts:
        result[:, part] = values[:, positions[part]]
        memory.trim()
    return result


def take_samples(values: Array, positions: np.ndarray) -> Array:
    if is_sparse(values):
        values = by_variable(values)
        counts = np.concatenate([np.diff(block[positions].indptr) for _, block in blocks(values)])
        taken = ((part, block[positions].sorted_indices()) for part, block in blocks(values))
        return gathered(len(positions), counts, taken)
    if on_gpu(values) or values.nbytes <= memory.SMALL_BYTES:
        return values[positions]
    result = new_like(values, (len(positions), values.shape[1]), values.dtype)
    for part, block in blocks(values):
        result[:, part] = block[positions]
    return result


def new_sparse(n: int, counts: np.ndarray) -> Any:
    """A CSC array with room for `counts` entries in each column, for the caller to fill in."""
    total = int(counts.sum())
    kind = np.int32 if max(total, n) < 2**31 else np.int64
    pointers = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]).astype(kind)
    return compressed(memory.zeros((total,)), memory.zeros((total,), kind), pointers, n)


def compressed(data: np.ndarray, indices: np.ndarray, pointers: np.ndarray, n: int) -> Any:
    """A CSC array that uses these arrays themselves. SciPy's constructor might copy them."""
    from scipy import sparse

    values = sparse.csc_array((n, len(pointers) - 1))
    values.data, values.indices, values.indptr = data, indices, pointers
    return values


def gathered(n: int, counts: np.ndarray, pieces: Iterator[tuple[slice, Any]]) -> Any:
    """Join sparse blocks, whose variables have `counts` entries."""
    result = new_sparse(n, counts)
    for part, block in pieces:
        places = entries_of(result, part)
        result.data[places], result.indices[places] = block.data, block.indices
        memory.trim()
    return result


def entries_of(values: Any, part: slice) -> slice:
    return slice(values.indptr[part.start], values.indptr[part.stop])


def by_variable(values: Array) -> Any:
    """`values` as a float64 CSC array, with sorted indices and no duplicates."""
    from scipy import sparse

    n, p = values.shape
    if is_sparse(values) and values.format == "csr":
        values = _transposed(values)
    if is_sparse(values) and values.dtype == np.float64 and values.has_canonical_format:
        return values if isinstance(values, sparse.sparray) else sparse.csc_array(values)

    def pieces() -> Iterator[tuple[slice, Any]]:
        for part, block in blocks(values):
            piece = sparse.csc_array(to_host(block).astype(np.float64))
            piece.sum_duplicates()
            yield part, piece

    counts = np.zeros(p, np.int64)
    for part, piece in pieces():
        counts[part] = np.diff(piece.indptr)
    return gathered(n, counts, pieces())


def _transposed(by_sample: Any) -> Any:
    """Convert CSR to CSC a band of rows at a time, so that the result may be in a scratch file."""
    n, p = by_sample.shape
    # Each band costs a pass over the variables.
    step = max(ENTRIES_AT_ONCE, 4 * p)
    cuts = np.searchsorted(by_sample.indptr, np.arange(0, by_sample.indptr[-1], step))
    bands = list(pairwise(np.unique([0, *cuts.tolist(), n]).tolist()))
    counts = np.zeros(p, np.int64)
    for band in bands:
        counts += np.bincount(by_sample.indices[entries_of(by_sample, slice(*band))], minlength=p)
        memory.trim()
    result = new_sparse(n, counts)
    cursors = result.indptr[:-1].astype(np.int64)
    for top, bottom in bands:
        piece = by_sample[top:bottom].tocsc()
        sizes = np.diff(piece.indptr)
        places = np.repeat(cursors - piece.indptr[:-1], sizes) + np.arange(len(piece.data))
        result.data[places], result.indices[places] = piece.data, piece.indices + top
        cursors += sizes
        memory.trim()
    return result


def loaded(stored: Any) -> Any:
    """The matrix of an AnnData, read in if it is still in its HDF5 or Zarr file."""
    if hasattr(stored, "to_memory"):
        group = stored.group
        return read_sparse(
            group["data"], group["indices"], group["indptr"], stored.shape, stored.format
        )
    return read_dense(stored) if hasattr(stored, "attrs") else stored


def read_dense(stored: Any) -> np.ndarray:
    """A two-dimensional array in a file as float64, a few of its chunks at a time."""
    result = memory.zeros(stored.shape, order="F")
    chunks = getattr(stored, "chunks", None) or (1, 1)
    # Near to square, so that both reading and writing go in long contiguous runs.
    height = -(-min(math.isqrt(ENTRIES_AT_ONCE), result.shape[0]) // chunks[0]) * chunks[0]
    width = max(ENTRIES_AT_ONCE // max(height, 1) // chunks[1], 1) * chunks[1]
    height = max(min(height, 2 * ENTRIES_AT_ONCE // width) // chunks[0], 1) * chunks[0]
    for left in range(0, result.shape[1], width):
        for top in range(0, len(result), height):
            place = slice(top, top + height), slice(left, left + width)
            with np.errstate(over="ignore", invalid="ignore"):
                result[place] = stored[place]
            memory.trim()
    return result


def read_sparse(data: Any, indices: Any, pointers: Any, shape: tuple[int, int], format: str) -> Any:
    """A compressed matrix from its three arrays in a file, checked so that SciPy can trust it."""
    inner, outer = shape if format == "csc" else shape[::-1]
    pointers = pointers[()]
    counts = np.diff(pointers.astype(np.int64))
    if len(counts) != outer or pointers[0] or (counts < 0).any():
        raise ValueError("its pointers do not fit its shape, or go backwards")
    if not pointers[-1] <= data.shape[0] == indices.shape[0]:
        raise ValueError("it has fewer entries than it declares")
    result = new_sparse(inner, counts)
    for start in range(0, len(result.data), ENTRIES_AT_ONCE):
        run = slice(start, min(start + ENTRIES_AT_ONCE, len(result.data)))
        places = indices[run]
        if places.min() < 0 or places.max() >= inner:
            raise ValueError("it has an entry outside its shape")
        result.data[run], result.indices[run] = data[run], places
        memory.trim()
    return result if format == "csc" else result.T
