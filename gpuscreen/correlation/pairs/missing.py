"""Correlations on the samples that two variables share.

A kernel multiplies scores that are zero where a value is missing. That product is not the pairwise
r, but it cannot be much smaller: leaving out k samples takes from a unit vector at most its k
largest squares. So variables are grouped by how many values they lack and by how much they could
lose, each pair of groups is scanned at a threshold lowered to match, and the survivors are computed
exactly. Where too many would survive, `missing_kernel` takes the place of that scan.
"""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from gpuscreen.engine.confirm import Pairs, round_products
from gpuscreen.engine.tiles import Thresholds
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.preprocess.uscores import in_samples, near_one
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel

# Groups differ by this factor in their number of missing values.
MISSING_RATIO = 2
# And by whether the typical number of them could take these shares of the sum of squares.
LOSS_CUTS = (0.15, 0.3, 0.6)
# A group with fewer pairs costs more in tiles than its tighter bound saves.
GROUP_PAIRS = 100_000
ROUNDING = 1e-9


class Group(NamedTuple):
    """The fewest and the most values that a variable of the group lacks, and the largest losses."""

    fewest: int
    most: int
    losses: np.ndarray


@dataclass(frozen=True, eq=False)
class Incomplete:
    """One side's values, with its variables grouped by what they lack."""

    values: np.ndarray
    """Variables x samples, NaN where missing."""
    counts: np.ndarray
    losses: np.ndarray
    """[variable, k]: the largest share of its sum of squares that any k samples hold."""
    bounds: tuple[int, ...]
    """Where each group starts, then where the last one ends. No group spans two classes."""

    def groups(self) -> list[Group]:
        return [
            Group(self.counts[a:b].min(), self.counts[a:b].max(), self.losses[a:b].max(axis=0))
            for a, b in pairwise(self.bounds)
        ]


def arrange(
    side: UnitVectors,
    labels: np.ndarray,
    class_bounds: tuple[int, ...],
    most: int,
    threads: int,
) -> tuple[UnitVectors, Incomplete]:
    """Sort the variables by class, as `labels` gives it, and within a class by group.

    `most` is the most missing values that any variable on either side has.
    """
    scores, raw = side.vectors.dense(), storage.as_float64(side.data.values)
    counts, values = side.missing_counts, memory.zeros((len(side), side.n))
    losses = memory.zeros((len(side), most + 1), np.float32)

    def weigh_block(part: slice) -> None:
        squares = np.square(in_samples(scores.values[part], side.n), dtype=np.float32)
        squares.sort(axis=1)
        # The factor covers rounding to float32.
        losses[part, 1:] = np.cumsum(squares[:, : -most - 1 : -1], axis=1, dtype=float) * (1 + 1e-6)

    in_blocks(weigh_block, values.T, threads)
    by_missing = np.searchsorted(MISSING_RATIO ** np.arange(31), counts, side="right")
    by_loss = np.searchsorted(LOSS_CUTS, losses[:, math.ceil(counts.mean())])
    groups = (labels.astype(np.int64) * 32 + by_missing) * 4 + by_loss
    # Neighbours that lack equally many values have tighter bounds in `missing_kernel`.
    order = np.argsort(groups << 32 | counts, kind="stable")
    places = np.argsort(order)

    def place_block(part: slice) -> None:
        values[places[part]] = near_one(raw[:, side.columns[part]]).T

    in_blocks(place_block, values.T, threads)
    bounds = _merged(np.flatnonzero(np.diff(groups[order])) + 1, class_bounds)
    losses = np.ascontiguousarray(storage.take_variables(losses.T, order).T)
    return side.take(order, class_bounds), Incomplete(values, counts[order], losses, bounds)


def _merged(starts: np.ndarray, class_bounds: tuple[int, ...]) -> tuple[int, ...]:
    """Bounds in which a small group is joined to the next one of its class."""
    bounds, count = [0], class_bounds[-1]
    for start in starts.tolist():
        if start in class_bounds or (start - bounds[-1]) * count >= GROUP_PAIRS:
            bounds.append(start)
    return (*bounds, count)


def thresholds(
    incomplete: tuple[Incomplete, Incomplete],
    sides: tuple[UnitVectors, UnitVectors],
    limits: np.ndarray,
) -> Thresholds:
    """For each pair of groups, one low enough to miss no pair.

    `limits` is the |r| to exceed, by pair of classes and by shared samples.
    """
    (rows, columns), n = incomplete, sides[0].n
    a, b = (
        side.classes(np.array(grouped.bounds[:-1]))
        for side, grouped in zip(sides, incomplete, strict=True)
    )
    values = np.ones((len(a), len(b)))
    for (g, row), (h, column) in product(enumerate(rows.groups()), enumerate(columns.groups())):
        if (rho := limits[a[g], b[h], n - max(row.fewest, column.fewest)]) < 1:
            row_loss, column_loss = row.losses[column.most], column.losses[row.most]
            values[g, h] = lowered(rho, n, row.most, row_loss, column.most, column_loss)
    return Thresholds(rows.bounds, columns.bounds, values)


@kernel(error_model="numpy")
def lowered(
    rho: float, n: int, row_missing: int, row_loss: float, column_missing: int, column_loss: float
) -> float:
    """A bound on the size of the product of scores, for pairs with |r| above `rho`.

    If one variable's k missing samples hold the share L of the other's squares, they hold at most
    sqrt(kL) of its sum. Centring again on m shared samples then leaves it 1 - L(1 + k/m) of its
    variance at least, and moves the covariance by at most the product of those sums over m.
    """
    per_shared = 1 / max(n - row_missing - column_missing, 3)
    left = max(1 - row_loss * (1 + column_missing * per_shared), 0.0)
    left *= max(1 - column_loss * (1 + row_missing * per_shared), 0.0)
    moved = (
        math.sqrt(row_missing * column_missing * np.float64(row_loss) * column_loss) * per_shared
    )
    return rho * math.sqrt(left) - moved - ROUNDING


def may_pass(rows: Incomplete, columns: Incomplete, products: Pairs, limits: np.ndarray) -> Pairs:
    """The same bound for each pair on its own. `limits` is the |r| to exceed, by shared samples."""
    bounds = _pair_bounds(
        *products[:2], rows.counts, rows.losses, columns.counts, columns.losses, limits
    )
    return products.where(np.abs(products.r) > bounds)


@kernel(error_model="numpy")
def _pair_bounds(
    i: np.ndarray,
    j: np.ndarray,
    row_missing: np.ndarray,
    row_losses: np.ndarray,
    column_missing: np.ndarray,
    column_losses: np.ndarray,
    limits: np.ndarray,
) -> np.ndarray:
    n, bounds = len(limits) - 1, np.empty(len(i))
    for pair in range(len(i)):
        a, b = np.uint64(i[pair]), np.uint64(j[pair])
        row, column = row_missing[a], column_missing[b]
        bounds[pair] = lowered(
            limits[n - max(row, column)],
            n,
            row,
            row_losses[a, column],
            column,
            column_losses[b, row],
        )
    return bounds


def correlate(
    rows: Incomplete, columns: Incomplete, i: np.ndarray, j: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each pair's r, and its shared samples. r is 0 on fewer than 3, or if either is constant."""
    r, shared = _correlate(rows.values, columns.values, i, j)
    round_products(r)
    return r, shared


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _correlate(
    rows: np.ndarray, columns: np.ndarray, i: np.ndarray, j: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n = rows.shape[1]
    r, shared = np.zeros(len(i)), np.zeros(len(i), np.int64)
    for pair in range(len(i)):
        a, b = np.uint64(i[pair]), np.uint64(j[pair])
        first = 0
        while first < n - 1 and np.isnan(rows[a, first] + columns[b, first]):
            first += 1
        # Measured from a shared sample, a constant is exactly zero, and one pass loses at most
        # a factor n of precision however large the mean.
        x0, y0 = rows[a, first], columns[b, first]
        m = sum_x = sum_y = xx = yy = xy = 0.0
        for k in range(n):
            x, y = rows[a, k] - x0, columns[b, k] - y0
            both = (x == x) & (y == y)
            x, y = x if both else 0.0, y if both else 0.0
            m += 1.0 if both else 0.0
            sum_x += x
            sum_y += y
            xx += x * x
            yy += y * y
            xy += x * y
        shared[pair] = m
        spread = math.sqrt(xx - sum_x * sum_x / m) * math.sqrt(yy - sum_y * sum_y / m)
        if m >= 3 and spread > 0:
            r[pair] = (xy - sum_x * sum_y / m) / spread
    return r, shared
