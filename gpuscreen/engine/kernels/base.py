"""The interface and error bounds of the kernels, which find the pairs of a tile that pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from gpuscreen.engine.collectors import CountOnly
from gpuscreen.engine.confirm import Pairs, confirm
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import AnyVectors, Vectors
from gpuscreen.runtime.arrays import Array
from gpuscreen.runtime.threads import single_threaded_blas

Prepared = TypeVar("Prepared")

# Covers float64 rounding: of the vectors' lengths, of the confirming product and of its result.
SLACK = 1e-9
SAMPLED = 64


@dataclass(frozen=True, eq=False)
class Problem:
    """The vectors and thresholds of one scan, from which a kernel is built."""

    rows: Any
    """Vectors of the kind that the kernel takes."""
    columns: Any
    thresholds: Thresholds
    upper_only: bool = False
    threads: int = 1
    wanted_above: float = 0.0
    """At the start of the scan, the |r| up to which passing pairs need only be counted."""

    @classmethod
    def uniform(cls, rows: Any, columns: Any, threshold: float) -> Self:
        return cls(rows, columns, Thresholds.uniform(threshold, len(rows), len(columns)))

    def prepared(self, prepare: Callable[[Any], Prepared]) -> tuple[Prepared, Prepared]:
        """Apply `prepare` to the rows and to the columns; only once, if they are the same."""
        rows = prepare(self.rows)
        return rows, rows if self.columns is self.rows else prepare(self.columns)


class Kernel(ABC):
    side: int
    """The longest side of a tile that suits this kernel."""
    stretches = True
    """Whether a narrow tile may be longer than that."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def prefetch(self, tiles: Iterable[Tile]) -> Iterable[Tile]:
        """Yield `tiles` unchanged. A kernel may start work on several of them in advance."""
        return tiles

    def extent(self, tile: Tile) -> Tile:
        """The rectangle that holds the pairs of `tile`: larger, if the kernel reorders vectors."""
        return tile

    @abstractmethod
    def pairs(self, tile: Tile) -> Iterator[Pairs]:
        """Yield the pairs of `tile` that pass, in batches. Each is valid until the next."""


MakeKernel = Callable[[Problem], Kernel]


class Filter(Kernel):
    """A kernel that works in low precision, and has its candidates confirmed in float64."""

    def pairs(self, tile: Tile) -> Iterator[Pairs]:
        for i, j in self.candidates(tile):
            yield confirm(self.problem.rows, self.problem.columns, i, j, tile)

    @abstractmethod
    def candidates(self, tile: Tile) -> Iterator[tuple[Array, Array]]:
        """Yield, in batches of bounded size, the int32 positions i and j of pairs in `tile`.

        Every pair that passes must come once; others may come too.
        The caller may overwrite a batch, which is valid until the next.
        """


class CountingFilter(Filter):
    """A filter that can count pairs without listing them, which is faster in a dense graph."""

    def pairs(self, tile: Tile, counting: CountOnly | None = None) -> Iterator[Pairs]:
        for i, j in self.candidates(tile, counting):
            yield confirm(self.problem.rows, self.problem.columns, i, j, tile)

    @abstractmethod
    def candidates(
        self, tile: Tile, counting: CountOnly | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """As for `Filter`, less the pairs that it reports to `counting.tally`."""


class Condition(NamedTuple):
    """Other vectors for the same variables, whose product must pass as well."""

    vectors: Vectors
    classes: np.ndarray
    """That of each vector, in any order."""
    thresholds: np.ndarray
    """For each pair of classes."""


class Sample(NamedTuple):
    """A few rows by a few columns, from which to choose a kernel."""

    columns: np.ndarray
    abs_r: np.ndarray
    excess: np.ndarray
    """By how much each |r| exceeds its threshold."""
    right_sign: np.ndarray


def sample(rows: AnyVectors, columns: AnyVectors, thresholds: Thresholds) -> Sample:
    # The sampled columns lie halfway between the sampled rows, since neighbours are often alike.
    down, across = (len(side) // (2 * SAMPLED) + 1 for side in (rows, columns))
    i = np.arange(0, len(rows), 2 * down)
    j = np.arange(min(across | 1, len(columns) - 1), len(columns), 2 * across)
    drawn = columns.rows(j)
    with single_threaded_blas():
        r = rows.rows(i) @ drawn.T
    return Sample(drawn, np.abs(r), np.abs(r) - thresholds.between(i, j), r * thresholds.sign >= 0)


def confirming_cycles(dimension: int) -> float:
    """About how many processor cycles it takes to list one pair and confirm it."""
    return 30 + dimension / 3


def margin(row_error: Any, column_error: Any, summing_error: float = 0.0) -> Any:
    """How far the product of two rounded unit vectors can be from the true one.

    By Cauchy-Schwarz, from the distances that rounding moved them. `summing_error` is the
    error of the arithmetic, relative to the product of the rounded vectors' lengths.
    """
    return (1 + row_error) * (1 + column_error) * (1 + summing_error) - 1 + SLACK


def summing_error(dimension: int, gpu: bool) -> float:
    """The relative error of summing `dimension` products in float32, in any order."""
    # Tensor cores truncate, both when they align the terms and when they store the sum.
    return (1 + (2.0**-22 if gpu else 2.0**-24)) ** (dimension + 1) - 1


def float32_below(value: float) -> float:
    """A float32 number no larger than `value`, so that comparing in float32 loses no pair."""
    return float(np.nextafter(np.float32(max(value, -1.0)), np.float32(-2)))
