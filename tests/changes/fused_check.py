"""The fused filter against brute force, with only the libraries that an emulator has."""

import numpy as np

from gpuscreen.changes.kernels.fused import FusedFilter
from gpuscreen.changes.kernels.statistic import Sizes
from gpuscreen.engine.kernels.base import Problem
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors


def assert_fused_filter_is_tight_and_loses_nothing(p=230):
    rng, sizes = np.random.default_rng(0), Sizes(21, 14, 0, 0)
    loadings = rng.normal(size=(p, 1)) * 2
    halves = [rng.normal(size=(p, n)) + loadings * rng.normal(size=n) for n in sizes[:2]]
    halves = [x / np.linalg.norm(x, axis=1, keepdims=True) for x in halves]
    a, b = (np.triu(x @ x.T, 1) for x in halves)
    vectors, listed = Vectors.copy_of(np.hstack(halves)), np.zeros((p, p), int)
    kernel = FusedFilter(Problem.uniform(vectors, vectors, 0), sizes)
    for i, j in kernel.candidates(Tile(range(p), range(p), 2.0, upper_only=True)):
        np.add.at(listed, (i, j), 1)
    limit = np.tanh(2 * sizes.standard_error)
    excess = np.abs(a - b) - limit * (1 - a * b)
    assert np.count_nonzero(listed[excess > 0] == 1) == np.count_nonzero(excess > 0) > 100
    assert not listed[excess < -2 * kernel.slack].any()
