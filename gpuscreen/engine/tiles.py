"""The pairs of a scan, cut into rectangles that each have one threshold."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple, Self

import numpy as np


class Tile(NamedTuple):
    rows: range
    columns: range
    threshold: float
    upper_only: bool
    """Whether rows and columns are the same vectors, so that only pairs with i < j count."""
    sign: int = 0
    """1 or -1 if only products of that sign can pass. The threshold is then 0 or more."""

    @property
    def pairs(self) -> int:
        if self.upper_only and self.rows == self.columns:
            return len(self.rows) * (len(self.rows) - 1) // 2
        return len(self.rows) * len(self.columns)

    def moved(self, down: int, across: int) -> "Tile":
        return self._replace(rows=_moved(self.rows, down), columns=_moved(self.columns, across))


class Block(NamedTuple):
    """A rectangle of pairs that is scanned separately, with positions relative to its corner."""

    rows: range
    columns: range
    upper_only: bool
    """Whether it lies on the diagonal of a scan within one set of vectors."""
    thresholds: "Thresholds"

    @property
    def corner(self) -> tuple[int, int]:
        return self.rows.start, self.columns.start

    @property
    def pairs(self) -> int:
        return self.thresholds.pairs(self.upper_only)

    def quarters(self) -> list["Block"]:
        """The block cut in four, or in two if it is narrow."""
        half = -(-max(len(self.rows), len(self.columns)) // 2)
        top, left = self.corner
        return [
            part._replace(rows=_moved(part.rows, top), columns=_moved(part.columns, left))
            for part in self.thresholds.blocks(half, self.upper_only)
        ]


@dataclass(frozen=True)
class Thresholds:
    """A threshold for each pair of classes, a class being a run of consecutive vectors."""

    row_bounds: Sequence[int]
    """Where each class of rows starts, then where the last one ends."""
    column_bounds: Sequence[int]
    values: np.ndarray
    sign: int = 0
    """As for a `Tile`."""

    @classmethod
    def uniform(cls, value: float, rows: int, columns: int) -> Self:
        return cls((0, rows), (0, columns), np.array([[value]]))

    def tiles(self, height: int, width: int, upper_only: bool, band: int = 1) -> Iterator[Tile]:
        """Every tile in which a pair could pass. With `upper_only`, tiles must be square.

        They come column by column, for `band` lines of tiles at a time.
        """
        row_runs, column_runs = _runs(self.row_bounds, height), _runs(self.column_bounds, width)
        values = self.values.tolist()
        for first in range(0, len(row_runs), band):
            lines = row_runs[first : first + band]
            for column_class, columns in column_runs[first if upper_only else 0 :]:
                for row_class, rows in lines:
                    if upper_only and rows.start > columns.start:
                        break
                    if (threshold := values[row_class][column_class]) < 1:
                        yield Tile(rows, columns, threshold, upper_only, self.sign)

    def blocks(self, length: int, upper_only: bool) -> Iterator[Block]:
        """Line by line, each block of at most `length` a side in which a pair could pass."""
        spans = (_runs((0, bounds[-1]), length) for bounds in (self.row_bounds, self.column_bounds))
        for (_, rows), (_, columns) in product(*spans):
            if not upper_only or rows.start <= columns.start:
                bounds = bounds_in(rows, self.row_bounds), bounds_in(columns, self.column_bounds)
                diagonal = upper_only and rows == columns
                block = Block(rows, columns, diagonal, Thresholds(*bounds, self.values, self.sign))
                if block.pairs:
                    yield block

    def classes_around(self, tile: Tile) -> Tile:
        """`tile`, grown to all the rows and columns of its classes."""
        a, b = classes_of(tile, self.row_bounds, self.column_bounds)
        rows, columns = self.row_bounds[a : a + 2], self.column_bounds[b : b + 2]
        return tile._replace(rows=range(*rows), columns=range(*columns))

    def between(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The matrix of thresholds for the rows `i` and the columns `j`."""
        a = np.searchsorted(self.row_bounds, i, "right") - 1
        return self.values[a][:, np.searchsorted(self.column_bounds, j, "right") - 1]

    def typical(self) -> float:
        """The threshold between the largest classes."""
        return float(
            self.values[np.diff(self.row_bounds).argmax(), np.diff(self.column_bounds).argmax()]
        )

    def pairs(self, upper_only: bool) -> int:
        """How many pairs the tiles hold."""
        side = max(self.row_bounds[-1], self.column_bounds[-1], 1)
        return sum(tile.pairs for tile in self.tiles(side, side, upper_only))


def classes_of(
    tile: Tile, row_bounds: Sequence[int], column_bounds: Sequence[int]
) -> tuple[int, int]:
    return (
        bisect.bisect_right(row_bounds, tile.rows.start) - 1,
        bisect.bisect_right(column_bounds, tile.columns.start) - 1,
    )


def bounds_in(span: range, bounds: Sequence[int]) -> list[int]:
    """The class `bounds` clipped to `span`, and relative to its start."""
    return [min(max(bound - span.start, 0), len(span)) for bound in bounds]


def _moved(span: range, offset: int) -> range:
    return range(span.start + offset, span.stop + offset)


def _runs(bounds: Sequence[int], length: int) -> list[tuple[int, range]]:
    return [
        (label, range(start, min(start + length, stop)))
        for label, (first, stop) in enumerate(pairwise(bounds))
        for start in range(first, stop, length)
    ]
