"""Estimate tails by sampling: choose variables to represent each class, and run `splitting`."""

import math
from collections.abc import Callable

import numpy as np

from gpuscreen.correlation.nulls.adaptive.curves import Block, Points
from gpuscreen.correlation.nulls.adaptive.particles import LANES, Table, Walk
from gpuscreen.correlation.nulls.adaptive.shapes import Shapes
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.runtime.threads import for_each

# The tables of one matrix hold about this many values, which stay in a core's cache, but not so
# few variables that they miss its variety, unless those would be too large.
TABLE_VALUES = 1 << 17
_TABLE_VARIABLES = 512
_MOST_TABLE_VALUES = 1 << 24
_FEWEST_IN_TABLE = 32
_SMALL_CLASS_SHARE = 1 / 16
_RUN_GROWTH = 1.15

# The variance of a log tail is about this times its depth over the survivors of a stage.
_VARIANCE = 0.4
_SURVIVORS_PER_LOG = 20
# A block with a smaller share of the pairs gets more than its share of the particles.
_SMALL_SHARE = 0.15
_GROUPS_IN_A_RUN = 4
# Bounds on memory, and on the time between checks, where there are very many samples.
_VALUES_IN_A_RUN = 1 << 20
_VALUES_PROPOSED = 1 << 13
_MOST_PROPOSALS = 64
_FEWEST_PROPOSALS = 6
_FEWEST_SWAPS = 15


def sample(
    rows: Shapes,
    columns: Shapes,
    shares: dict[Block, float],
    log_depth: float,
    sign: int,
    threads: int,
    check: Callable[[], object],
    seed: int,
) -> dict[Block, Points]:
    """The tail of each block, from more particles the larger its share of all pairs."""
    if not shares:
        return {}
    from gpuscreen.correlation.nulls.adaptive import splitting  # Loads Numba.

    within, bounds, random = rows is columns, rows.bounds, np.random.default_rng(seed)
    # With strata, the tail lies in the few pairs whose extremes share one, which take finding.
    effort = min(math.sqrt(len(bounds) - 1), 4.0)
    proposals = round(
        effort * min(max(_VALUES_PROPOSED / rows.n, _FEWEST_PROPOSALS), _MOST_PROPOSALS)
    )
    walk = _plan_walk(bounds, sign, random)
    runs = _plan_runs(shares, log_depth, rows.n, effort, within)
    seeds = random.integers(2**63, size=len(runs)).tolist()
    sides: dict[tuple[Shapes, int], Table] = {}
    points: dict[int, Points] = {}

    def tabulate(key: tuple[Shapes, int]) -> None:
        sides[key] = _table(*key, flip=not sign, numbered=within)

    def run(index: int) -> None:
        groups, (a, b) = runs[index]
        points[index] = splitting.split(
            sides[rows, a],
            sides[columns, b],
            walk,
            bounds,
            groups=groups,
            most_proposals=proposals,
            log_depth=log_depth / (1 - _VARIANCE / LANES),
            seed=seeds[index],
        )

    classes = {key for a, b in shares for key in ((rows, a), (columns, b))}
    for_each(tabulate, classes, 1 if rows.vectors.on_gpu else threads, check)
    for_each(run, range(len(runs)), threads, check)
    return {
        block: _pooled(
            [points[k] for k, (_, of_run) in enumerate(runs) if of_run == block],
            LANES * sum(groups for groups, of_run in runs if of_run == block),
        )
        for block in shares
    }


def _pooled(runs: list[Points], survivors: int) -> Points:
    """The mean of the runs' tail probabilities, which are unbiased where their logs are not."""
    strengths, log_tail = runs[0]
    if len(runs) > 1:
        strengths = np.sort(np.concatenate([knots for knots, _ in runs]))
        log_tails = np.array([np.interp(strengths, *run) for run in runs])
        largest = log_tails.max(axis=0)
        log_tail = largest + np.log(np.exp(log_tails - largest).mean(axis=0))
    # Errors do not cancel: too low a threshold adds more false edges than too high a one removes.
    return strengths, log_tail * (1 - _VARIANCE / survivors)


def _table(shapes: Shapes, label: int, flip: bool, numbered: bool) -> Table:
    """The table of one class. With `numbered`, no variable will be paired with itself."""
    n, members = shapes.n, shapes.members(label)
    room = max(TABLE_VALUES / n, min(_TABLE_VARIABLES, _MOST_TABLE_VALUES / n))
    room = max(room * max(len(members) / len(shapes), _SMALL_CLASS_SHARE), _FEWEST_IN_TABLE)
    chosen, weights = _representatives(members, shapes.kurtosis, room)
    # Neighbours in the table are proposed together, so they should be unlike.
    order = np.resize(np.random.default_rng(0).permutation(len(chosen)), len(chosen) + LANES - 1)
    table = np.empty((n + 2, len(order)), np.float32)
    table[:n] = shapes.ordered(chosen[order], flip).T
    table[n] = np.where(numbered & (weights[order] == 1), order * 8 + label, np.nan)
    table[n + 1] = np.log(weights / weights.max())[order]
    return Table(table, len(chosen))


def _representatives(
    members: np.ndarray, kurtosis: Floats, room: float
) -> tuple[np.ndarray, Floats]:
    """Cut `members` into about `room` runs by kurtosis. Return each run's highest, and length."""
    if len(members) <= room:
        return members, np.ones(len(members))
    run = math.ceil(len(members) / room)
    # Runs start at a length of one, since the heaviest few carry much of the tail.
    short = np.unique((_RUN_GROWTH ** np.arange(100) - 1).astype(int))
    short = short[(short * (_RUN_GROWTH - 1) < run) & (short < len(members))]
    starts = np.append(short[:-1], np.arange(short[-1], len(members), run))
    heaviest_first = members[np.argsort(-kurtosis[members])]
    return heaviest_first[starts], np.diff(starts, append=len(members))


def _plan_runs(
    shares: dict[Block, float], log_depth: float, n: int, effort: float, within: bool
) -> list[tuple[int, Block]]:
    """For each run, largest first: its number of groups of survivors, and its block."""
    largest = max(min(_GROUPS_IN_A_RUN * effort, _VALUES_IN_A_RUN / (n * LANES)), 1)
    # Across two sides each small block has a mirror image, and their errors average out.
    small_share = min(_SMALL_SHARE * effort**2, 1) / (1 if within else 2)
    runs = []
    for block, share in shares.items():
        share = max(share, math.sqrt(share * small_share))
        groups = max(_SURVIVORS_PER_LOG * -log_depth * share / LANES, effort)
        count = math.ceil(groups / largest)
        runs += [(math.ceil(groups / count), block)] * count
    return sorted(runs, reverse=True)


def _plan_walk(bounds: np.ndarray, sign: int, random: np.random.Generator) -> Walk:
    """Swaps that favour the extremes, which carry the tail, and near ranks, which are accepted."""
    n = int(bounds[-1])
    steps = max(_FEWEST_SWAPS, n // 8)
    count = max(2048, 2 * n) + steps
    stratum = np.searchsorted(bounds, random.integers(n, size=count), side="right") - 1
    first, size = bounds[stratum], np.diff(bounds)[stratum]
    depth, distance, end, direction = random.random((4, count))
    one = ((size + 1) ** depth).astype(np.int64) - 1
    one = np.where(end < 0.5, one, size - 1 - one)
    other = one + np.where(direction < 0.5, 1, -1) * (size**distance).astype(np.int64)
    swaps = np.column_stack([first + one % size, first + other % size]).astype(np.uint32)
    return Walk(swaps, steps, random.standard_exponential(8192, np.float32), sign)
