"""Check a kernel against brute force before trusting it on this hardware."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.kernels.base import Condition, CountingFilter, Filter, Problem
from gpuscreen.engine.tiles import Tile
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime.arrays import to_host

COUNT = 400
PLANTED = 40
THRESHOLD = 0.8
# A kernel that passes pairs this far below the threshold is not filtering.
LOOSEST = 0.01
DENSE_THRESHOLD, WANTED_ABOVE = 0.1, 0.25
CEILINGS = 1.0, 1.0, 0.15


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
        for sign in (0, -1):
            sizes = values @ values.T * sign if sign else strength
            _check_counting(instance, tiles[-1]._replace(sign=sign), sizes)
    if jointly := getattr(kernel, "jointly", None):
        _check_joint_counting(jointly, xp, values, tiles[-1])


def _check_counting(instance: CountingFilter, tile: Tile, strength: np.ndarray) -> None:
    """Every best pair must be listed, and every pair above a ceiling."""
    strength = strength[np.ix_(tile.rows, tile.columns)]
    rows, columns = (np.resize(CEILINGS, len(side)) for side in (tile.rows, tile.columns))
    wanted = strength > np.minimum(np.minimum.outer(rows, columns), WANTED_ABOVE)
    for axis in (1, 0):
        wanted |= strength == strength.max(axis, keepdims=True)
    _check_counts(instance, tile, strength > tile.threshold, wanted, lambda: (rows, columns))


def _check_joint_counting(
    jointly: Callable[[list[Condition]], Any], xp: ModuleType, values: np.ndarray, tile: Tile
) -> None:
    parts, classes = (values, _unit(values[:, : values.shape[1] // 2])), np.arange(COUNT) % 2
    tables = np.full((2, 2), tile.threshold), tile.threshold * np.array([[1, 1.5], [1.5, 0.5]])
    vectors = [Vectors.copy_of(xp.asarray(part)) for part in parts]
    make = jointly([Condition(v, classes, table) for v, table in zip(vectors, tables, strict=True)])
    inside = np.ix_(tile.rows, tile.columns)
    sizes = np.array([np.abs(part @ part.T)[inside] for part in parts])
    passing = np.min(sizes - [table[np.ix_(classes, classes)][inside] for table in tables], 0) > 0
    instance = make(Problem.uniform(vectors[0], vectors[0], tile.threshold))
    _check_counts(instance, tile, passing, sizes.min(axis=0) > WANTED_ABOVE)


def _check_counts(
    instance: CountingFilter, tile: Tile, passing: np.ndarray, wanted: np.ndarray, *ceilings: Any
) -> None:
    """Each pair that is `passing` must be listed or, unless it is `wanted`, counted."""
    counts: list[tuple[np.ndarray, np.ndarray]] = []
    instance.count_from = 0  # type: ignore[attr-defined]
    counting = CountOnly(lambda: WANTED_ABOVE, lambda *sides: counts.append(sides), 0.0, ceilings)
    unlisted = passing.copy()
    for i, j, _ in instance.pairs(tile, counting):
        unlisted[i - tile.rows.start, j - tile.columns.start] = False
    for axis in (1, 0):
        counted = sum(sides[1 - axis] for sides in counts)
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
