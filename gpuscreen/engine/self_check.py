"""Check a kernel against brute force before trusting it on this hardware."""

from collections.abc import Iterable
from types import ModuleType

import numpy as np

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels.base import CountingFilter, Filter, Problem
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime.arrays import to_host

COUNT = 400
PLANTED = 40
THRESHOLD = 0.8
# A kernel that passes pairs this far below the threshold is not filtering.
LOOSEST = 0.01
DENSE_THRESHOLD, WANTED_ABOVE = 0.1, 0.5


def check_kernel(kernel: type[Filter], xp: ModuleType, dimensions: Iterable[int]) -> None:
    """Raise ArithmeticError unless `kernel` reports the right pairs of a small problem."""
    everything = range(COUNT)
    tiles = (
        Tile(everything, everything, THRESHOLD, upper_only=True),  # Few hits, all marginal.
        Tile(range(1, 20), range(30, 290), THRESHOLD, upper_only=False),  # Flagged with the next.
        Tile(range(3, 150), range(150, COUNT - 1), DENSE_THRESHOLD, upper_only=False),  # Many.
    )
    for dimension in dimensions:
        values = _planted_vectors(dimension)
        vectors = Vectors.copy_of(xp.asarray(values))
        instance = kernel(Problem.uniform(vectors, vectors, THRESHOLD))
        strength = np.abs(values @ values.T)
        for tile in instance.prefetch(tiles):
            reported, inside = np.zeros((2, COUNT, COUNT), int)
            for i, j in instance.candidates(tile):
                np.add.at(reported, (to_host(i), to_host(j)), 1)
            inside[np.ix_(tile.rows, tile.columns)] = 1
            if tile.upper_only:
                inside = np.triu(inside, 1)
            missed = np.sum(reported < inside * (strength > tile.threshold))
            invented = np.sum(reported > inside * (strength > tile.threshold - LOOSEST))
            if missed or invented:
                raise ArithmeticError(
                    f"{missed} pairs missed and {invented} invented in {dimension} dimensions"
                )
    if isinstance(instance, CountingFilter):
        _check_counting(instance, tiles[-1], strength)


def _check_counting(instance: CountingFilter, tile: Tile, strength: np.ndarray) -> None:
    """Listed and counted pairs must add up, and every best or wanted pair must be listed."""
    counts: list[tuple[np.ndarray, np.ndarray]] = []
    listed = np.zeros((COUNT, COUNT), bool)
    instance.count_from = 0  # type: ignore[attr-defined]
    counting = CountOnly(lambda: WANTED_ABOVE, lambda rows, columns: counts.append((rows, columns)))
    for i, j, _ in instance.pairs(tile, counting):
        listed[i, j] = True
    strength, listed = (x[np.ix_(tile.rows, tile.columns)] for x in (strength, listed))
    unlisted = (strength > tile.threshold) & ~listed
    for axis in (1, 0):
        best = strength == strength.max(axis, keepdims=True)
        counted = sum(sides[1 - axis] for sides in counts)
        wanted = best | (strength > WANTED_ABOVE)
        if (counted != unlisted.sum(axis)).any() or (unlisted & wanted).any():
            raise ArithmeticError("the edges of a dense graph were miscounted")


def _planted_vectors(dimension: int) -> np.ndarray:
    """Random unit vectors, of which some pairs pass THRESHOLD by far less than any rounding."""
    random = np.random.default_rng(dimension)
    values = _unit(random.standard_normal((COUNT, dimension)))
    first, second = random.permutation(COUNT)[: 2 * PLANTED].reshape(2, PLANTED)
    along = values[first]
    aside = _unit(values[second] - along * np.sum(along * values[second], axis=1, keepdims=True))
    r = (THRESHOLD + 1e-8) * random.choice([-1, 1], (PLANTED, 1))
    values[second] = r * along + np.sqrt(1 - r**2) * aside
    return values


def _unit(values: np.ndarray) -> np.ndarray:
    return values / np.linalg.norm(values, axis=1, keepdims=True)
