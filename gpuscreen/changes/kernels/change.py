"""The kernel of a differential scan: it chooses a filter for each tile, and confirms in float64."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpuscreen.changes.kernels.blas import BlasFilter, MaskedFilter
from gpuscreen.changes.kernels.statistic import Z_SCALE, Sizes, changes_of
from gpuscreen.engine.confirm import Pairs, keep_above, round_products
from gpuscreen.engine.kernels import base
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime.arrays import namespace, to_host

# Eight bits must leave a cut of so many standard errors, or confirming costs more than they save.
LEAST_CUT = 2.0
# Longer sums of 8-bit products may overflow.
MOST_SAMPLES_FUSED = 100_000


class ChangeKernel(base.Kernel):
    """Its vectors are like those of `Groups`, and a pair's strength is z over `Z_SCALE`."""

    def __init__(self, problem: base.Problem, sizes: Sizes, fused: bool, missing: bool) -> None:
        super().__init__(problem)
        self._sizes = sizes
        self._incomplete = problem.prepared(_incomplete) if missing else None
        self._plain = self._plain_filter(fused)
        self.side = self._masked.side if missing else self._plain.side

    def _plain_filter(self, fused: bool) -> base.Filter:
        from gpuscreen.changes.kernels.fused import FusedFilter  # Loads Numba.
        from gpuscreen.engine.kernels.cpu.instructions import AVAILABLE

        problem, error = self.problem, self._sizes.standard_error
        small = problem.rows.dimension <= MOST_SAMPLES_FUSED
        if fused and small and AVAILABLE and not problem.rows.on_gpu:
            chosen = FusedFilter(problem, self._sizes)
            z = Z_SCALE * float(problem.thresholds.values.min())
            if math.tanh(z * error) - chosen.slack > math.tanh(min(LEAST_CUT, z / 2) * error):
                return chosen
        return BlasFilter(problem, self._sizes)

    @cached_property
    def _masked(self) -> MaskedFilter:
        return MaskedFilter(self.problem, self._sizes)

    def pairs(self, tile: Tile) -> Iterator[Pairs]:
        spans = zip(self._incomplete or (), (tile.rows, tile.columns), strict=False)
        missing = any(marks[span.start : span.stop].any() for marks, span in spans)
        chosen = self._masked if missing else self._plain
        # A little lower, since strengths are rounded.
        lowered = tile._replace(threshold=Z_SCALE * tile.threshold - 1e-6)
        for i, j in chosen.candidates(lowered):
            i, j = to_host(i), to_host(j)
            strength = changes_of(self.problem.rows, self.problem.columns, i, j, self._sizes).z
            strength /= Z_SCALE
            round_products(strength)
            yield keep_above(Pairs(i, j, strength), tile.threshold)


def _incomplete(vectors: Vectors) -> np.ndarray:
    return to_host(namespace(vectors.padded).isnan(vectors.padded.sum(axis=1)))
