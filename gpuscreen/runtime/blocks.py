"""Work through a matrix a few columns at a time, on several threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, is_sparse, on_gpu
from gpuscreen.runtime.threads import for_each


def in_blocks(
    work: Callable[[slice], object], values: Array, threads: int, gpu: bool = False
) -> None:
    """Call `work` on each block of the columns of `values`. GPU work stays on one thread."""
    gpu, (n, p) = gpu or on_gpu(values), values.shape
    parts = storage.column_parts(n, p, gpu)
    for_each(work, parts, 1 if gpu else min(threads, len(parts)), memory.trim)


def per_variable(measure: Callable[[Any], np.ndarray], values: Array, threads: int) -> np.ndarray:
    """One number for each column, from `measure(block)`. Sparse values give sparse blocks."""
    result = np.empty(values.shape[1])

    def measure_block(part: slice) -> None:
        result[part] = measure(values[:, part])

    in_blocks(measure_block, values, threads)
    return result


def entrywise(
    change: Callable[[np.ndarray, np.ndarray, slice], np.ndarray], values: Array, threads: int
) -> Array:
    """A new matrix from `change(entries, their sample indices, the slice of columns)`.

    `change` must map 0 to 0. It gets the entries variable by variable, whether dense or sparse.
    """
    n, sparse = values.shape[0], is_sparse(values)
    if sparse:
        result = storage.compressed(
            memory.zeros(values.data.shape), values.indices, values.indptr, n
        )
    else:
        result, samples = storage.new_like(values), np.arange(n)

    def change_block(part: slice) -> None:
        if sparse:
            entries = storage.entries_of(values, part)
            result.data[entries] = change(values.data[entries], values.indices[entries], part)
        else:
            result[:, part] = change(values[:, part].T, samples, part).T

    in_blocks(change_block, values, threads)
    return result
