"""Matrices in which nothing is correlated, with the marginal shapes of real data."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import gpuscreen as gs

Source = Callable[[np.random.Generator, int, int], np.ndarray]
"""Draws samples x variables."""


def negative_binomial(
    rng: np.random.Generator, n: int, p: int, depths: np.ndarray | float = 1.0
) -> np.ndarray:
    means = np.geomspace(0.2, 500, 24)[np.arange(p) % 24]
    size = 1 / (0.2 + 0.5 / np.sqrt(means))
    return rng.poisson(rng.gamma(size, means / size, (n, p)) * depths).astype(float)


def unequal_depths(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    """Counts whose depths are log-uniform over a factor of three."""
    return negative_binomial(rng, n, p, 3 ** rng.uniform(-0.5, 0.5, (n, 1)))


def _some_heavy(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    values = rng.normal(size=(n, p))
    values[:, -(p // 50) :] = np.exp(2 * values[:, -(p // 50) :])
    return values


def _zero_inflated(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
    return np.log1p(negative_binomial(rng, n, p)) * (rng.random((n, p)) > rng.uniform(0.2, 0.8, p))


FAMILIES: dict[str, Source] = {
    "Gaussian": lambda rng, n, p: rng.normal(size=(n, p)),
    "log-normal": lambda rng, n, p: rng.lognormal(size=(n, p)),
    "t3": lambda rng, n, p: rng.standard_t(3, (n, p)),
    "2% heavy": _some_heavy,
    "NB raw": negative_binomial,
    "NB log1p": lambda rng, n, p: np.log1p(negative_binomial(rng, n, p)),
    "zero-inflated": _zero_inflated,
}


def with_ranks_of(latent: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values`, with its first variables reordered to correlate as those of `latent` do."""
    count, ranks = latent.shape[1], latent.argsort(axis=0).argsort(axis=0)
    values[:, :count] = np.take_along_axis(np.sort(values[:, :count], axis=0), ranks, axis=0)
    return values


def shuffled(file: Path) -> tuple[Source, int]:
    """Draws of a real matrix's samples and variables, each variable shuffled; and its samples."""
    values = gs.read(file).values
    values = values[:, np.ptp(values, axis=0) > 0]

    def draw(rng: np.random.Generator, n: int, p: int) -> np.ndarray:
        chosen = values[rng.permutation(len(values))[:n]][:, rng.permutation(values.shape[1])[:p]]
        return rng.permuted(chosen, axis=0)

    return draw, len(values)
