"""Multilevel splitting, a Monte Carlo method for rare events: one run gives one block's tail.

A particle is a variable from each class and a pairing of their values. Its score is its strength
plus a little noise. At each stage the highest-scoring quarter survive, and the next score down
becomes the level. Survivors swap their two variables' roles and take a random walk above the
level. The states that they pass through are the next stage's particles.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.correlation.nulls.adaptive import moves
from gpuscreen.correlation.nulls.adaptive.lanes import count, load, store, where
from gpuscreen.correlation.nulls.adaptive.moves import RANK, X, Y, inner
from gpuscreen.correlation.nulls.adaptive.particles import LANES, NOISE, Table, Walk
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import inlined, kernel

OFFSPRING = 4
"""One particle in this many survives a stage."""
LEGS = 4
"""Scores taken on the way from one particle to the next. They sharpen the tail at little cost."""
_CHANCES = np.int64(1 << 30)
_KNOTS = 6  # Points kept from each stage.
_REPLACEMENTS = 2  # Variables are proposed until a particle accepts about this many.


class _Buffers(NamedTuple):
    particles: np.ndarray
    survivors: np.ndarray
    scores: np.ndarray
    """LEGS x particles. The last row has those of the particles themselves."""
    order: np.ndarray
    random: np.ndarray


def split(
    rows: Table,
    columns: Table,
    walk: Walk,
    bounds: np.ndarray,
    *,
    groups: int,
    most_proposals: int,
    log_depth: float,
    seed: int,
) -> tuple[Floats, Floats]:
    """Increasing scores and their log tails, down to `log_depth`, from `groups` of survivors."""
    n, size = bounds[-1], groups * OFFSPRING * LANES
    everyone = memory.zeros((groups * (OFFSPRING + 1), n + 2, 3, LANES), np.float32)
    buffers = _Buffers(
        everyone[groups:],
        everyone[:groups],
        np.empty((LEGS, size), np.float32),
        np.empty(size, np.int64),
        np.array([seed], np.uint64),
    )
    # A stage may fall short of its share, but not all of them by half.
    knots = np.empty((2, (2 - round(2 * log_depth / math.log(OFFSPRING))) * _KNOTS))
    kept = _split(rows, columns, walk, bounds, most_proposals, log_depth, buffers, knots)
    return knots[0, :kept], knots[1, :kept]


@kernel(error_model="numpy", _nrt=False)
def _split(
    rows: Table,
    columns: Table,
    walk: Walk,
    bounds: np.ndarray,
    most_proposals: int,
    log_depth: float,
    buffers: _Buffers,
    knots: np.ndarray,
) -> int:
    particles, survivors, scores, order, random = buffers
    size, level, log_tail = len(order), -2.0, 0.0
    proposals: Any = np.int64(1)  # A literal would have `replace_variables` compiled twice.
    others_proposals = proposals
    for particle in range(len(survivors) * LANES):
        _draw(rows, columns, bounds, survivors[particle // LANES], particle % LANES, random)
    for kept in range(0, knots.shape[1], _KNOTS):
        replaced = _walk(rows, proposals, walk, level, buffers) / size
        # Few are accepted where a few variables carry the tail, and those must not be missed.
        wanted = math.ceil(proposals * _REPLACEMENTS / max(replaced, 1e-3))
        proposals, others_proposals = others_proposals, min(wanted, most_proposals, rows.size)
        rows, columns = columns, rows

        _rank(scores, order)
        for knot in range(_KNOTS):
            above = round(size * math.exp(-math.log(OFFSPRING) * (knot + 1) / _KNOTS))
            level = np.float64(scores[LEGS - 1, order[above]])
            knots[0, kept + knot] = level
            knots[1, kept + knot] = log_tail + math.log(_share_above(scores, level))
        log_tail = knots[1, kept + _KNOTS - 1]
        if log_tail < log_depth:
            return kept + _KNOTS
        _exchange_sides(particles, order[: size // OFFSPRING], survivors)
    return knots.shape[1]


@inlined
def _draw(
    rows: Table,
    columns: Table,
    bounds: np.ndarray,
    group: np.ndarray,
    lane: int,
    random: np.ndarray,
) -> None:
    """Make a particle a uniform pair of variables under a uniform pairing."""
    n = bounds[-1]
    i, j = _variable(rows, random), _variable(columns, random)
    while rows.table[n, i] == columns.table[n, j]:
        i, j = _variable(rows, random), _variable(columns, random)
    for stratum in range(len(bounds) - 1):
        for k in range(bounds[stratum], bounds[stratum + 1]):
            other = bounds[stratum] + moves.random_below(random, k - bounds[stratum] + 1)
            group[k, RANK, lane] = group[other, RANK, lane]
            group[other, RANK, lane] = k
    group[n, RANK, lane], group[n + 1, RANK, lane] = n, n + 1
    for k in range(n + 2):
        group[k, X, lane] = rows.table[k, i]
        group[k, Y, lane] = columns.table[np.uint32(group[k, RANK, lane]), j]


@inlined
def _variable(side: Table, random: np.ndarray) -> int:
    """Weights are at most 1, so they can be chances of acceptance."""
    while True:
        drawn = moves.random_below(random, side.size)
        if moves.random_below(random, _CHANCES) < math.exp(side.table[-1, drawn]) * _CHANCES:
            return drawn


@inlined
def _walk(side: Table, proposals: int, walk: Walk, level: float, buffers: _Buffers) -> int:
    """Fill the particles and the scores from the survivors; count the variables replaced."""
    particles, survivors, scores, _, random = buffers
    replaced = 0
    for place in range(len(particles)):
        group = survivors[place // OFFSPRING]
        r = moves.correlations(group)
        for leg in range(LEGS):
            # The noise is drawn afresh, given that the score is above the level.
            short = level - moves.strength(r, walk.sign)
            noise = where(short > 0, short, 0) + moves.exponential(walk, random) * NOISE
            floor = level - noise
            if not leg:
                r, accepted = moves.replace_variables(
                    group, side, proposals, floor, r, walk, random
                )
                replaced += accepted
            r = moves.swap_values(group, floor, r, walk, random)
            store(scores, (leg, place * LANES), moves.strength(r, walk.sign) + noise)
        for k in range(len(group)):
            for row in range(3):
                store(particles, (place, k, row, 0), load(group, (k, row, 0)))
    return replaced


@inner
def _rank(scores: np.ndarray, order: np.ndarray) -> None:
    """Strongest first, by counting, which for a few hundred scores beats a sort that branches."""
    for rank in range(len(order)):
        order[rank] = -1
    for particle in range(len(order)):
        rank = 0
        for first in range(0, len(order), LANES):
            rank += count(load(scores, (LEGS - 1, first)) > scores[LEGS - 1, particle])
        while order[rank] >= 0:  # A tie.
            rank += 1
        order[rank] = particle


@inner
def _share_above(scores: np.ndarray, level: float) -> float:
    above = 0
    for leg in range(LEGS):
        for first in range(0, scores.shape[1], LANES):
            above += count(load(scores, (leg, first)) > level)
    return max(above, 1) / scores.size


@inner
def _exchange_sides(particles: np.ndarray, chosen: np.ndarray, survivors: np.ndarray) -> None:
    """Copy the `chosen` particles, each with the variable at Y moved to X and sorted."""
    for place in range(len(chosen)):
        source, slot = particles[chosen[place] // LANES], np.uint64(chosen[place] % LANES)
        target, lane = survivors[place // LANES], np.uint64(place % LANES)
        for k in range(len(source)):
            at = np.uint32(source[k, RANK, slot])
            target[at, X, lane], target[at, Y, lane] = source[k, Y, slot], source[k, X, slot]
            target[at, RANK, lane] = k
