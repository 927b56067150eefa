"""Awkward vectors, and the check of a scan against float64 brute force."""

from functools import partial

import numpy as np
import pytest

from gpuscreen.engine.collectors import Strongest
from gpuscreen.engine.kernels.cpu import choice, cones, instructions, narrow, wide
from gpuscreen.engine.scan import scan
from gpuscreen.engine.vectors import Vectors
from tests.support.brute_force import plant

needs_fused = pytest.mark.skipif(instructions.AVAILABLE is None, reason="no 8-bit instructions")

CPU_KERNELS = {
    "narrow": narrow.NarrowKernel,
    "wide": wide.WideKernel,
    "cones": cones.ConeKernel,
    "chosen": choice.fused_cpu_kernel,
}
if instructions.ISA.pairing:
    CPU_KERNELS["paired"] = partial(narrow.NarrowKernel, form=narrow.PAIRED)


def normalised(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def awkward(rng, count, dimension):
    """Noise, clusters, duplicates, opposites, spikes, and vectors that are zero at the start."""
    values = rng.standard_t(rng.choice([1.5, 30]), size=(count, dimension))
    some = rng.integers(count, size=(6, count // 8 + 1))
    values[some[0]] += 3 * values[0]
    values[some[1]] = values[some[2]] * rng.choice([-1, 1], size=(some.shape[1], 1))
    values[some[3], rng.integers(dimension)] += 1e3
    values[some[4], : dimension * 2 // 3] = 0
    return normalised(values)


def near(rng, threshold, count, dimension):
    offsets = rng.choice([-1, 1], count // 2) * 10.0 ** rng.uniform(-11, -8, count // 2)
    signs = rng.choice([-1, 1], count // 2)
    return plant(
        normalised(rng.normal(size=(count, dimension))), rng, signs * (threshold + offsets)
    )


def found(rows, columns, thresholds, kernel, threads=2):
    kept = Strongest(None)
    others = None if columns is None else Vectors.copy_of(columns)
    scan(Vectors.copy_of(rows), others, thresholds, [kept], kernel=kernel, threads=threads)
    return kept.pairs()


def assert_exact(rows, columns, thresholds, kernel, limits=None):
    products = rows @ (rows if columns is None else columns).T.copy()
    expected = np.abs(products) > (thresholds if limits is None else limits)
    pairs = found(rows, columns, thresholds, kernel)
    times = np.zeros(expected.shape, int)
    np.add.at(times, (pairs.i, pairs.j), 1)
    assert np.array_equal(times, np.triu(expected, 1) if columns is None else expected)
    assert np.abs(pairs.r - products[pairs.i, pairs.j]).max(initial=0) < 2e-13
