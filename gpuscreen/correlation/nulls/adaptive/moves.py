"""The Metropolis moves of multilevel splitting, which keep a particle's score above a level.

A particle is two variables and a pairing of their values; see `splitting`. A group of sixteen is
an array of (n + 2) places x 3 x LANES. Row X holds one variable's sorted values, Y the values of
the other that they are paired with, and RANK the sorted position of each of those. The last two
places hold each variable's identifier and log weight, as in `Table`.
"""

from typing import Any

import numpy as np

from gpuscreen.correlation.nulls.adaptive.lanes import (
    Lanes,
    count,
    filled,
    load,
    store,
    where,
)
from gpuscreen.correlation.nulls.adaptive.particles import LANES, Table, Walk
from gpuscreen.runtime.compiled import helper

X, Y, RANK = range(3)

# Nothing here allocates, and counting references to rows would cost as much as the arithmetic.
inner = helper(error_model="numpy", _nrt=False, forceinline=True)


@inner
def random_below(random: np.ndarray, limit: int) -> Any:
    """An integer in range(limit), from a 64-bit congruential generator with Knuth's constants."""
    random[0] = random[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64((random[0] >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32))


@inner
def exponential(walk: Walk, random: np.ndarray) -> Lanes:
    return load(walk.exponentials, (random_below(random, len(walk.exponentials) - LANES),))


@inner
def correlations(group: np.ndarray) -> Lanes:
    r = filled(0)
    for k in range(len(group) - 2):
        r = r + load(group, (k, X, 0)) * load(group, (k, Y, 0))
    return r


@inner
def strength(r: Lanes, sign: int) -> Lanes:
    return r * sign if sign else abs(r)


@inner
def replace_variables(
    group: np.ndarray,
    side: Table,
    proposals: int,
    floor: Lanes,
    r: Lanes,
    walk: Walk,
    random: np.ndarray,
) -> tuple[Lanes, int]:
    """Propose other variables at X, by Metropolis's rule; also count those that are accepted."""
    n, table, replaced = len(group) - 2, side.table, 0
    for _ in range(proposals):
        first, new = random_below(random, side.size), filled(0)
        for k in range(n):
            new = new + load(table, (k, first)) * load(group, (k, Y, 0))
        lighter_by = load(group, (n + 1, X, 0)) - load(table, (n + 1, first))
        accepted = (
            (strength(new, walk.sign) > floor)
            & (load(table, (n, first)) != load(group, (n, Y, 0)))
            & (exponential(walk, random) > lighter_by)
        )
        if count(accepted):
            for k in range(n + 2):
                values = where(accepted, load(table, (k, first)), load(group, (k, X, 0)))
                store(group, (k, X, 0), values)
            r, replaced = where(accepted, new, r), replaced + count(accepted)
    return r, replaced


@inner
def swap_values(group: np.ndarray, floor: Lanes, r: Lanes, walk: Walk, random: np.ndarray) -> Lanes:
    """Propose `walk.steps` swaps in the pairing, accepting those that stay above `floor`."""
    start = random_below(random, len(walk.swaps) - walk.steps)
    for step in range(start, start + walk.steps):
        j, k = walk.swaps[step, 0], walk.swaps[step, 1]
        x_j, x_k = load(group, (j, X, 0)), load(group, (k, X, 0))
        y_j, y_k = load(group, (j, Y, 0)), load(group, (k, Y, 0))
        new = r + (x_j - x_k) * (y_k - y_j)
        accepted = strength(new, walk.sign) > floor
        r = where(accepted, new, r)
        for row in (Y, RANK):
            at_j, at_k = load(group, (j, row, 0)), load(group, (k, row, 0))
            store(group, (j, row, 0), where(accepted, at_k, at_j))
            store(group, (k, row, 0), where(accepted, at_j, at_k))
    return r
