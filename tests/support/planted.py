"""A small matrix for the service to screen, and the edges to expect."""

import numpy as np

import gpuscreen as gs

QUICK = {"rho": 0.8, "calibration": "theory"}
# Minutes of work on `planted()`, for a test to cancel or interrupt.
ENDLESS = {"calibration": "permutation", "permutations": 1_000_000}


def planted(seed=0, n=20, p=500):
    """A named matrix whose first six variables are correlated."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(n, p))
    values[:, :6] += 5 * random.normal(size=(n, 1))
    return gs.Matrix(values, [f"g{k}" for k in range(p)], [f"s{k}" for k in range(n)])


def pairs_above(matrix, rho):
    """The edges by NumPy."""
    strong = np.triu(np.abs(np.corrcoef(matrix.values, rowvar=False)) > rho, 1)
    return set(map(tuple, np.argwhere(strong).tolist()))


def pairs_in(result):
    return {(edge["source_index"], edge["target_index"]) for edge in result["edges"]}
