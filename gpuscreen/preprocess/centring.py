"""Centre variables without losing precision, whatever their offset and scale."""

import math

import numpy as np

from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel


def centred(block: Array) -> np.ndarray:
    """A copy of some columns, each scaled by a power of two and less its mean, with 0 for NaN.

    A constant column becomes exactly zero.
    """
    copy = np.array(dense(block), np.float64, order="C")
    _centre(copy, *np.zeros((4, copy.shape[1])))
    return copy


def with_missing_at_mean(values: np.ndarray, threads: int) -> np.ndarray:
    """Samples x variables, `centred`, so that a missing value adds nothing to a product."""
    filled = storage.new_like(values)

    def fill_block(part: slice) -> None:
        filled[:, part] = centred(values[:, part])

    in_blocks(fill_block, values, threads)
    return filled


@kernel(error_model="numpy")
def _centre(
    block: np.ndarray,
    scales: np.ndarray,
    origins: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
) -> None:
    n, width = block.shape
    for k in range(n):
        for v in range(width):
            value = block[k, v]
            scales[v] = abs(value) if abs(value) > scales[v] else scales[v]
            origins[v] = value if value == value else origins[v]
    for v in range(width):
        scales[v] = math.ldexp(1.0, -max(math.frexp(scales[v])[1], -1_000))
        origins[v] *= scales[v]
    for k in range(n):
        for v in range(width):
            # Taking away one of the values is exact where the mean dwarfs the spread.
            value = block[k, v] = block[k, v] * scales[v] - origins[v]
            means[v] += value if value == value else 0.0
            counts[v] += value == value
    for v in range(width):
        means[v] /= counts[v]
    for k in range(n):
        for v in range(width):
            value = block[k, v]
            block[k, v] = value - means[v] if value == value else 0.0
