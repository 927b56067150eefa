"""The kernel for any hardware: float32 matrix products from BLAS, through NumPy or CuPy."""

import threading
from collections.abc import Iterator

import numpy as np

from gpuscreen.engine.kernels import base
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, namespace, on_gpu

FLOAT32_ERROR = 2.0**-24
# With CUPY_TF32=1, cuBLAS may keep only ten bits of each factor's fraction.
TF32_ERROR = 2.0**-10
# A GPU's tile holds more pairs than should reach the host at once.
BATCH = 1 << 23


class BlasKernel(base.Filter):
    def __init__(self, problem: base.Problem) -> None:
        super().__init__(problem)
        self.rows, self.columns = problem.prepared(_as_float32)
        gpu, dimension = on_gpu(self.rows), problem.rows.dimension
        # With few coordinates the cost is in rereading the tile, so it must stay in cache.
        self.side = 8_192 if gpu else 512 if dimension < 256 else 1_024
        error = FLOAT32_ERROR + gpu * TF32_ERROR
        self.margin = base.margin(error, error, base.summing_error(dimension, gpu))
        self._per_thread = threading.local()

    def candidates(self, tile: Tile) -> Iterator[tuple[Array, Array]]:
        xp = namespace(self.rows)
        top, left, width = tile.rows.start, tile.columns.start, len(tile.columns)
        products = self._buffer(len(tile.rows) * width).reshape(-1, width)
        xp.matmul(
            self.rows[top : tile.rows.stop], self.columns[left : left + width].T, out=products
        )
        if (passed := self.passing(products, tile)) is not None:
            yield from self.listed(passed, tile)

    def listed(self, passed: Array, tile: Tile) -> Iterator[tuple[Array, Array]]:
        """The pairs in a mask of `tile`, which is overwritten."""
        xp = namespace(passed)
        top, left, width = tile.rows.start, tile.columns.start, len(tile.columns)
        if tile.upper_only and top == left:
            passed &= xp.arange(width)[:, None] < xp.arange(width)
        found = xp.flatnonzero(passed)
        for start in range(0, len(found), BATCH):
            flat = found[start : start + BATCH].astype(np.int32)
            i = flat // width
            yield i + top, flat - i * width + left

    def passing(self, products: Array, tile: Tile) -> Array | None:
        """A mask of the `products` that may pass, or None if none can. May overwrite them."""
        cut = base.float32_below(tile.threshold - self.margin)
        if max(float(products.max()), -float(products.min())) <= cut:
            return None
        if tile.sign:
            return products > cut if tile.sign > 0 else products < -cut
        return namespace(products).abs(products, out=products) > cut

    def _buffer(self, size: int) -> Array:
        if getattr(self._per_thread, "size", 0) < size:
            self._per_thread.buffer = namespace(self.rows).empty(size, np.float32)
            self._per_thread.size = size
        return self._per_thread.buffer[:size]


def _as_float32(vectors: Vectors) -> Array:
    if vectors.on_gpu:
        return vectors.values.astype(np.float32)
    rounded = memory.zeros(vectors.values.shape, np.float32)
    for part, block in storage.blocks(vectors.values.T):
        rounded[part] = block.T
    return rounded
