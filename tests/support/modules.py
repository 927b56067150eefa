"""Matrices with planted modules."""

import numpy as np

import gpuscreen as gs

SIZES = (90, 60, 30)


def planted_modules(seed=0, n=60, p=600, sizes=SIZES, loadings=(0.7, 0.9)):
    """The values, each gene's true module, and samples x the modules' factors."""
    rng = np.random.default_rng(seed)
    values, factors = rng.normal(size=(n, p)), rng.normal(size=(n, len(sizes)))
    truth = np.repeat([*range(1, len(sizes) + 1), 0], [*sizes, p - sum(sizes)])
    members = slice(sum(sizes))
    weights = rng.uniform(*loadings, sum(sizes))
    values[:, members] *= np.sqrt(1 - weights**2)
    values[:, members] += weights * factors[:, truth[members] - 1]
    return values, truth, factors


def named(values, sheet=None, symbols=None):
    n, p = values.shape
    names = [f"G{k}" for k in range(p)], [f"s{k}" for k in range(n)]
    return gs.Matrix(values, *names, sheet, symbols=symbols)


def assert_recovered(result, truth, share=0.9):
    """Each true module is one of the result's, and few other genes are placed."""
    module = np.zeros(len(truth), int)
    module[result.genes["index"]] = result.genes["module"]
    assert len(result.modules) == truth.max()
    found = [np.bincount(module[truth == k]).argmax() for k in range(1, truth.max() + 1)]
    assert sorted(found) == list(range(1, truth.max() + 1))
    assert np.mean((module == np.array([0, *found])[truth])[truth > 0]) >= share
    assert np.mean(module[truth == 0] > 0) <= 0.03
