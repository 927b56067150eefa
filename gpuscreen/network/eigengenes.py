"""A module's eigengene, which is the first principal component of its standardised genes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from gpuscreen.network.preparing import missing_in
from gpuscreen.preprocess.unit_vectors import UnitVectors


class Eigengene(NamedTuple):
    values: np.ndarray
    """Of unit length, in the space of the unit vectors. Most genes correlate positively with it."""
    variance_explained: float
    membership: np.ndarray
    """Each gene's correlation with it."""


def eigengene(side: UnitVectors, positions: np.ndarray) -> Eigengene:
    """Of the variables at these positions. A missing value counts as the variable's mean."""
    units = side.by_sample(positions)
    gram = LinearOperator((side.n, side.n), lambda v: units.T @ (units @ v), dtype=float)
    start = np.where(units @ units[0] < 0, -1.0, 1.0) @ units
    (variance,), vectors = eigsh(gram, 1, v0=start, ncv=min(8, side.n - 1), tol=1e-10)
    values = vectors[:, 0]
    r = units @ values
    if r.sum() < 0:
        values, r = -values, -r
    return Eigengene(values, variance / len(units), on_shared_samples(side, positions, r, values))


def on_shared_samples(
    side: UnitVectors, positions: np.ndarray, r: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """From variables' products with a unit vector to correlations, on the samples that each has."""
    if side.data.has_missing:
        observed = ~missing_in(side, positions)
        squares = observed @ values**2 - (observed @ values) ** 2 / np.reshape(
            observed.sum(axis=1), (-1,) + (1,) * (r.ndim - 1)
        )
        r = r / np.sqrt(np.maximum(squares, 1e-12))
    return np.clip(r, -1, 1)


def standardised(side: UnitVectors, units: np.ndarray) -> np.ndarray:
    """Unit rows as scores of mean 0 and standard deviation 1, with any sample weights undone."""
    values = units / side.adjustment.root_weights if side.adjustment else units
    values = values - values.mean(axis=1, keepdims=True)
    return values / values.std(axis=1, ddof=1, keepdims=True)
