"""A random walk of sixteen particles at once, each of which must stay above a level.

A group of particles is an array of (n + 2) places x 3 x LANES. At X is one variable in its sorted
order; at Y, the values of another that those are paired with; and at RANK, the place of each of
these in its own order. The last two places hold what `Side` has there.

`gaps` is None for complete variables, so that their code is compiled apart from the slower kind.
Otherwise it is the fewest shared samples on which a pairing has any strength.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from gpuscreen.correlation.class_tails.lanes import (
    LANES,
    Lanes,
    count,
    filled,
    load,
    look_up,
    sqrt,
    store,
    where,
)

X, Y, RANK = range(3)
NOISE = 1e-5
"""The mean of the exponential noise in a score. It breaks ties, and dwarfs float32's rounding."""
# Of a unit vector's sum of squares. Less than this on the shared samples may be rounding error.
_CONSTANT = 1e-5

# Nothing here allocates, and counting references to rows would cost as much as the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True}
inner = numba.njit(**_OPTIONS, no_cfunc_wrapper=True, forceinline=True)

Sums = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]
"""Over the shared samples: their count, and the sums of x, y, x^2, y^2 and xy."""


class Side(NamedTuple):
    """The variables of one class."""

    table: np.ndarray
    """One a column: its n sorted values, a number that tells it apart, and the log of its weight.

    The first columns are repeated at the end, so that sixteen can be read from any of them.
    """
    size: int


class Walk(NamedTuple):
    swaps: np.ndarray
    """Pairs of places in one stratum. A leg tries `steps` of them, from a random start."""
    steps: int
    exponentials: np.ndarray
    sign: int
    """Strength is `sign` * r, or |r| where this is 0."""


@inner
def below(random: np.ndarray, limit: int) -> Any:
    """From the top 32 bits of a 64-bit congruential generator, with Knuth's constants."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64((random[0] >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inner
def exponential(walk: Walk, random: np.ndarray) -> Lanes:
    return load(walk.exponentials, (below(random, len(walk.exponentials) - LANES),))


@inner
def sums_of(group: np.ndarray, gaps: int | None) -> Sums:
    zero = filled(0)
    sums = (zero, zero, zero, zero, zero, zero)
    for k in range(len(group) - 2):
        sums = _add(sums, load(group, (k, X, 0)), load(group, (k, Y, 0)), 1, gaps)
    return sums


@inner
def strength(sums: Sums, sign: int, gaps: int | None) -> Lanes:
    m, x, y, xx, yy, r = sums
    if gaps is not None:
        spread_x, spread_y = m * xx - x * x, m * yy - y * y
        varied = (m > gaps - 1) & (spread_x > m * _CONSTANT) & (spread_y > m * _CONSTANT)
        r = where(varied, (m * r - x * y) / sqrt(spread_x * spread_y), 0)
    return r * sign if sign else abs(r)


@inner
def limit(sums: Sums, limits: np.ndarray, gaps: int | None) -> Lanes:
    """`limits` has the level's strength on each number of shared samples."""
    if gaps is not None:
        return look_up(limits, sums[0])
    return filled(limits[len(limits) - 1])


@inner
def replace_variables(
    group: np.ndarray,
    side: Side,
    proposals: int,
    limits: np.ndarray,
    noise: Lanes,
    sums: Sums,
    walk: Walk,
    random: np.ndarray,
    gaps: int | None,
) -> tuple[Sums, int]:
    """Propose other variables at X, by Metropolis's rule; also count those that are accepted."""
    n, table, replaced, zero = len(group) - 2, side.table, 0, filled(0)
    for _ in range(proposals):
        first, new = below(random, side.size), (zero, zero, zero, zero, zero, zero)
        for k in range(n):
            new = _add(new, load(table, (k, first)), load(group, (k, Y, 0)), 1, gaps)
        lighter_by = load(group, (n + 1, X, 0)) - load(table, (n + 1, first))
        accepted = (
            (strength(new, walk.sign, gaps) + noise > limit(new, limits, gaps))
            & (load(table, (n, first)) != load(group, (n, Y, 0)))
            & (exponential(walk, random) > lighter_by)
        )
        if count(accepted):
            for k in range(n + 2):
                values = where(accepted, load(table, (k, first)), load(group, (k, X, 0)))
                store(group, (k, X, 0), values)
            sums, replaced = _either(accepted, new, sums), replaced + count(accepted)
    return sums, replaced


@inner
def swap_values(
    group: np.ndarray,
    limits: np.ndarray,
    noise: Lanes,
    sums: Sums,
    walk: Walk,
    random: np.ndarray,
    gaps: int | None,
) -> Sums:
    """Try to exchange the partners of two places, again and again."""
    start = below(random, len(walk.swaps) - walk.steps)
    for step in range(start, start + walk.steps):
        j, k = walk.swaps[step, 0], walk.swaps[step, 1]
        x_j, x_k = load(group, (j, X, 0)), load(group, (k, X, 0))
        y_j, y_k = load(group, (j, Y, 0)), load(group, (k, Y, 0))
        new = (sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] + (x_j - x_k) * (y_k - y_j))
        if gaps is not None:
            new = _add(_add(sums, x_j, y_j, -1, gaps), x_k, y_k, -1, gaps)
            new = _add(_add(new, x_j, y_k, 1, gaps), x_k, y_j, 1, gaps)
        accepted = strength(new, walk.sign, gaps) > limit(new, limits, gaps) - noise
        sums = _either(accepted, new, sums)
        for row in (Y, RANK):
            at_j, at_k = load(group, (j, row, 0)), load(group, (k, row, 0))
            store(group, (j, row, 0), where(accepted, at_k, at_j))
            store(group, (k, row, 0), where(accepted, at_j, at_k))
    return sums


@inner
def _add(sums: Sums, x: Lanes, y: Lanes, times: int, gaps: int | None) -> Sums:
    m, sum_x, sum_y, xx, yy, xy = sums
    if gaps is not None:
        shared = (x == x) & (y == y)
        x, y, m = where(shared, x, 0), where(shared, y, 0), where(shared, m + times, m)
        sum_x, sum_y = sum_x + x * times, sum_y + y * times
        xx, yy = xx + x * x * times, yy + y * y * times
    return m, sum_x, sum_y, xx, yy, xy + x * y * times


@inner
def _either(mask: Lanes, a: Sums, b: Sums) -> Sums:
    return (
        where(mask, a[0], b[0]),
        where(mask, a[1], b[1]),
        where(mask, a[2], b[2]),
        where(mask, a[3], b[3]),
        where(mask, a[4], b[4]),
        where(mask, a[5], b[5]),
    )
