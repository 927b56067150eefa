"""A saddlepoint approximation of the tails, whose cost hardly grows with the number of samples.

With its values put in bins, a shuffled pair is a table of counts with fixed margins. Tilting it by
exp(theta r) and scaling it back to those margins gives the likeliest table for each r. Its
divergence from the untilted one is the exponent of the tail, and Esscher's formula gives the rest.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.nulls.adaptive.curves import Block, Points
from gpuscreen.correlation.nulls.adaptive.shapes import Shapes
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.threads import for_each

_PER_CLASS = 20
# Bins are this wide in asinh(2 z), for a value of z standard deviations.
_BIN = 0.4
_GRID_POINTS = 500
# Tilts rise by about this much in sqrt(2 x divergence), which for Gaussian values is a z-score.
_STRIDE = 0.7
_MOST_TILTS = 60
_MOST_SCALINGS = 40
_BALANCED = 1e-3
_NO_STRONGER = 1e-4
_CLEAR = 1.05  # Covers a step of the grid, and the error of binning.
# Sparse variables have a stepped tail, at most about this factor above the smooth approximation.
_STEEPEST = 5.0
_SAME_STEP = 0.03


class _Binned(NamedTuple):
    values: np.ndarray
    counts: np.ndarray
    weight: int


def approximate(
    rows: Shapes,
    columns: Shapes,
    blocks: list[Block],
    log_depth: float,
    sign: int,
    threads: int,
    check: Callable[[], object],
) -> dict[Block, Points]:
    """The mean tail of the pairs of a few variables from each class. No strata."""
    keys = {key for a, b in blocks for key in ((rows, a), (columns, b))}
    classes = {key: _representatives(*key) for key in keys}
    grid, points = np.geomspace(0.01 / math.sqrt(rows.n), 1, _GRID_POINTS), {}

    def of_block(block: Block) -> None:
        xs, ys = classes[rows, block[0]], classes[columns, block[1]]
        by_step: dict[int, np.ndarray] = defaultdict(lambda: np.zeros((2, len(grid))))
        pairs = 0
        for k, x in enumerate(xs):
            for y in ys[k:] if xs is ys else ys:
                weight = x.weight * y.weight
                weight = (weight - x.weight) // 2 if x is y else weight
                pairs += weight
                for direction in (sign,) if sign else (1, -1):
                    products = direction * np.outer(x.values, y.values)
                    largest = products.max()
                    first_tilt = min(_STRIDE * math.sqrt(rows.n), 4 / largest)
                    path = _tilts(products, x.counts, y.counts, rows.n, first_tilt, -log_depth)
                    sums = by_step[round(math.log(largest) / _SAME_STEP)]
                    _add_tail(path, largest, weight, -log_depth, grid, sums)
        # Pairs whose largest products differ have their steps in different places.
        tails, excesses = np.stack(list(by_step.values()), axis=1) / pairs
        tail = np.minimum(tails.sum(axis=0) + excesses.max(axis=0), 1)
        points[block] = grid, np.log(np.maximum(np.minimum.accumulate(tail), 1e-320))

    for_each(of_block, blocks, threads, check)
    return points


def _representatives(shapes: Shapes, label: int) -> list[_Binned]:
    """Cut a class into runs by decreasing kurtosis, shortest first, and bin the middle of each."""
    members = shapes.members(label)
    members = members[np.argsort(-shapes.kurtosis[members])]
    spread = np.linspace(0, 1, _PER_CLASS + 1) ** 3 * max(len(members) - _PER_CLASS, 0)
    bounds = np.unique(np.minimum(np.arange(_PER_CLASS + 1) + spread.astype(int), len(members)))
    chosen = members[(bounds[:-1] + bounds[1:] - 1) // 2]
    return [
        _Binned(*_binned(shapes.ordered(chosen[[k]])[0]), run)
        for k, run in enumerate(np.diff(bounds).tolist())
    ]


def _binned(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the bins that are not empty, rescaled to unit length, and their counts."""
    root = math.sqrt(len(ordered))
    reach = math.ceil(math.asinh(2 * root) / _BIN)
    edges = np.sinh(_BIN * np.arange(-reach, reach)) / (2 * root)
    starts = np.unique(np.searchsorted(ordered, edges.astype(np.float32)))
    starts = starts[starts < len(ordered)]
    counts = np.diff(starts, append=len(ordered)).astype(float)
    means = np.add.reduceat(ordered, starts, dtype=float) / counts
    return means / math.sqrt(counts @ means**2), counts


@kernel(error_model="numpy")
def _tilts(
    products: np.ndarray, rows: np.ndarray, columns: np.ndarray, n: int, step: float, depth: float
) -> np.ndarray:
    """A row for each tilt: theta, r, the divergence, then the log scales of rows and columns.

    They end at a divergence past `depth`, or where the pair can be no stronger.
    """
    path, table = np.zeros((_MOST_TILTS, 3 + len(rows) + len(columns))), np.empty(products.shape)
    last = 0
    for _ in range(_MOST_TILTS - 1):
        before, here, there = path[max(last - 1, 0)], path[last], path[last + 1]
        onwards = step / (here[0] - before[0]) if last else 0.0
        for k in range(3, len(here)):
            there[k] = here[k] + onwards * (here[k] - before[k])
        there[0] = here[0] + step
        there[1], there[2] = _tilt(products, rows, columns, n, there[0], there[3:], table)
        stride = math.sqrt(2 * max(there[2], 0)) - math.sqrt(2 * max(here[2], 0))
        if not stride < 2 * _STRIDE:
            step /= 2
            continue
        if last > 1 and there[1] < here[1] * (1 + _NO_STRONGER):
            break
        last, step = last + 1, step * min(_STRIDE / max(stride, 1e-3), 2)
        if there[2] > depth:
            break
    return path[: last + 1]


@kernel(error_model="numpy")
def _add_tail(
    path: np.ndarray, largest: float, weight: int, depth: float, grid: np.ndarray, sums: np.ndarray
) -> None:
    """Add one pair's upper tail on `grid` to sums[0], and what its steps may add to sums[1]."""
    point, log_before, last = 0, math.log(0.5), len(path) - 1
    for k in range(1, last + 1):
        before, here, after = path[k - 1], path[k], path[min(k + 1, last)]
        variance = max(after[1] - before[1], 0) / (after[0] - before[0])
        spread = min(here[0] * math.sqrt(variance), 20)
        log_here = spread**2 / 2 + math.log(math.erfc(spread / math.sqrt(2)) / 2) - here[2]
        stairs = min(here[0] * largest / -math.expm1(-here[0] * largest), _STEEPEST) - 1
        while point < len(grid) and grid[point] <= here[1]:
            part = (grid[point] - before[1]) / (here[1] - before[1])
            tail = weight * math.exp(log_before + part * (log_here - log_before))
            sums[0, point] += tail
            sums[1, point] += tail * stairs
            point += 1
        log_before = log_here
    # A threshold must clear the strongest that a pair can be, if that is likely enough.
    while path[last, 2] <= depth and point < len(grid) and grid[point] < _CLEAR * path[last, 1]:
        sums[0, point] += weight * math.exp(-path[last, 2])
        point += 1


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _tilt(
    products: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    n: int,
    theta: float,
    log_scales: np.ndarray,
    table: np.ndarray,
) -> tuple[float, float]:
    """The r and the divergence of the tilted table. `log_scales` come in as a guess."""
    height, width = products.shape
    for i in range(height):
        for j in range(width):
            exponent = theta * products[i, j] + log_scales[i] + log_scales[height + j]
            table[i, j] = rows[i] * columns[j] / n * math.exp(min(exponent, 200))
    down, across, totals = np.ones(height), np.ones(width), np.empty(width)
    for _ in range(_MOST_SCALINGS):  # Sinkhorn's iteration.
        totals[:], imbalance = 0, 0.0
        for i in range(height):
            total = 0.0
            for j in range(width):
                total += table[i, j] * across[j]
            down[i] = rows[i] / total
            for j in range(width):
                totals[j] += table[i, j] * down[i]
        for j in range(width):
            imbalance += (totals[j] * across[j] - columns[j]) ** 2 / columns[j]
            across[j] = columns[j] / totals[j]
        if imbalance < _BALANCED:
            break
    r, divergence = 0.0, 0.5
    for j in range(width):
        log_scales[height + j] += math.log(across[j])
        divergence += columns[j] * log_scales[height + j]
    for i in range(height):
        log_scales[i] += math.log(down[i])
        divergence += rows[i] * log_scales[i]
        for j in range(width):
            count = table[i, j] * down[i] * across[j]
            r += count * products[i, j]
            # Bethe's correction: two given values can meet only once. Untilted, it sums to 1/2.
            met = min(count / (rows[i] * columns[j]), 1 - 1e-12)
            excess = met * met / 2 if met < 0.01 else met + (1 - met) * math.log1p(-met)
            divergence -= rows[i] * columns[j] * excess
    return r, divergence + theta * r
