"""Check every fused CPU kernel against brute force, on the instruction set that Numba compiles for.

This is the part of the tests that is quick enough for an emulator.
"""

import numpy as np
import pytest

from gpuscreen.engine.kernels.cpu.instructions import AVAILABLE
from tests.changes.fused_check import assert_fused_filter_is_tight_and_loses_nothing
from tests.engine import test_cpu_kernels
from tests.support.scans import CPU_KERNELS, assert_exact, awkward, near

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for dimension, threshold in (2, 0.999), (5, 0.1), (19, 0.95), (33, 0.5), (257, 0.003):
        vectors = np.vstack([awkward(rng, 231, dimension), near(rng, threshold, 170, dimension)])
        for kernel in CPU_KERNELS.values():
            assert_exact(vectors, None, threshold, kernel)
            assert_exact(vectors[:49], vectors[49:], threshold, kernel)
    test_cpu_kernels.test_cones_keep_edges_that_lead_straight_away_from_an_axis(2)
    for seed in (0, 1):
        test_cpu_kernels.test_only_unwanted_edges_are_counted_without_listing(
            seed, pytest.MonkeyPatch()
        )
    assert_fused_filter_is_tight_and_loses_nothing()
    print(f"{AVAILABLE.name}: exact")
