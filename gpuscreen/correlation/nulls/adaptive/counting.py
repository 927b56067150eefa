"""Estimate tails by counting orderings, where the samples have too few for a random walk.

Two variables correlate most when both are sorted alike. Giving each value of the first its partner
in turn, a choice other than the smallest left costs some correlation, so the orderings that stay
above a cut form a tree. The trees of many pairs are grown level by level, and thinned at random to
a fixed population, which gives an unbiased count of their leaves (stochastic enumeration).

Pairs are drawn without replacement until enough of them can reach the cut. Where few can, one that
was missed could outweigh all the rest, so the tail ends there unless every pair has been tried.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from gpuscreen.correlation.nulls.adaptive.curves import Block, Points
from gpuscreen.correlation.nulls.adaptive.particles import NOISE
from gpuscreen.correlation.nulls.adaptive.shapes import Shapes
from gpuscreen.correlation.theory import tail
from gpuscreen.runtime.compiled import helper, kernel
from gpuscreen.runtime.threads import for_each

_LARGEST_STRATUM = 62  # A node keeps the values that it has used as bits.
# For a block with all of the pairs: the nodes kept, and the most pairs drawn.
_POPULATION, _MOST_DRAWN = 1_536, 1 << 22
_SMALLEST_EFFORT = 1 / 24
_FEWEST_ROOTS = 24
_DRAWN_AT_ONCE = 256
# Each cut leaves this much less of the tail, in logs, than the one before.
_STRIDE = 2.5
# Cuts this far above the deepest give only large p-values, and get a share of the effort.
_SHALLOW, _SHALLOW_EFFORT = 7, 1 / 3
_GOLDEN = (math.sqrt(5) - 1) / 2

_NODE = np.dtype(
    [("row", "u4"), ("sign", "u4"), ("column", "u8"), ("used", "i8"), ("r", "f8"), ("weight", "f8")]
)
"""Part of an ordering of one pair. `r` is the most that it can reach. `weight` is multiplied by a
guess at the size of the rest of its tree, so that thinning spares the large ones."""


class _Class(NamedTuple):
    """The variables of one class, as they are and negated."""

    values: np.ndarray
    """Signs x variables x samples, ascending within each stratum."""
    branching: np.ndarray
    """Laid out alike: the variable's factor in the guess at a tree's size, for each level."""
    weights: np.ndarray
    """For each variable, the product of those, over its copies in `order`."""
    order: np.ndarray
    """The variables at random, with more copies of those that have ties, and the first again."""
    lines: np.ndarray
    """Signs x samples x `order`."""


def can_count(shapes: Shapes) -> bool:
    """Residuals of a regression have no orderings that are equally likely."""
    return shapes.fit is None and np.diff(shapes.bounds).max() <= _LARGEST_STRATUM


def count(
    rows: Shapes,
    columns: Shapes,
    shares: dict[Block, float],
    log_depth: float,
    sign: int,
    threads: int,
    check: Callable[[], object],
    seed: int,
) -> dict[Block, Points]:
    """The tail of each block, with more effort the larger its share of all pairs."""
    sizes = np.diff(rows.bounds)
    # Values this close can trade places without taking a pair below the deepest cut.
    near = math.sqrt(2 * (1 - tail.rho_at(log_depth, max(rows.n - len(sizes) + 1, 3))) / rows.n)
    classes: dict[tuple[Shapes, int], _Class] = {}
    points: dict[Block, Points] = {}

    def tabulate(key: tuple[Shapes, int]) -> None:
        random = np.random.default_rng([seed, key[1], key[0] is rows])
        classes[key] = _class_of(*key, near, random)

    def of_block(block: Block) -> None:
        sides = classes[rows, block[0]], classes[columns, block[1]]
        larger, smaller = sorted(sides, key=lambda side: -len(side.order))
        effort = max(shares[block] ** (2 / 3), _SMALLEST_EFFORT)
        random = np.random.default_rng([seed, *block, 2])
        points[block] = _tail(larger, smaller, rows.bounds, sign, effort, log_depth, random)

    keys = {key for a, b in shares for key in ((rows, a), (columns, b))}
    for_each(tabulate, keys, 1 if rows.vectors.on_gpu else threads, check)
    for_each(of_block, sorted(shares, key=shares.__getitem__, reverse=True), threads, check)
    return points


def _class_of(shapes: Shapes, label: int, near: float, random: np.random.Generator) -> _Class:
    bounds, ordered = shapes.bounds, shapes.ordered(shapes.members(label))
    backwards = np.concatenate([np.arange(*stratum)[::-1] for stratum in pairwise(bounds)])
    values = np.stack([ordered, -ordered.take(backwards, axis=1)])
    branching, guesses = _branching(values, np.repeat(bounds[1:], np.diff(bounds)), near)
    copies = 1 + (guesses / (2 * guesses.mean())).astype(np.int64)
    order = random.permutation(np.repeat(np.arange(len(ordered)), copies))
    order = np.resize(order, len(order) + _DRAWN_AT_ONCE)
    lines = np.ascontiguousarray(values.take(order, axis=1).transpose(0, 2, 1))
    return _Class(values, branching, guesses / copies, order, lines)


def _tail(
    rows: _Class,
    columns: _Class,
    bounds: np.ndarray,
    sign: int,
    effort: float,
    log_depth: float,
    random: np.random.Generator,
) -> Points:
    height, width = (len(side.order) - _DRAWN_AT_ONCE for side in (rows, columns))
    sizes, same = np.diff(bounds), rows is columns
    pairs = len(rows.weights) * (len(columns.weights) - same)
    log_all = math.log(pairs / (height * width)) + special.gammaln(sizes + 1).sum()
    strata = np.repeat(bounds[:-1], sizes), np.repeat(bounds[1:], sizes)
    signs, shift = np.flatnonzero([sign >= 0, sign <= 0]), random.integers(width)
    most = min(height * width, round(_MOST_DRAWN * math.sqrt(effort)))
    roots = np.empty(_POPULATION + 2 * _DRAWN_AT_ONCE, _NODE)
    strengths, log_tails, found, drawn = [np.zeros(1)], [np.zeros(1)], 0, 0
    while (reached := log_tails[-1][-1]) > log_depth:
        cut, shallow = strengths[-1][-1] + NOISE, reached > log_depth + _SHALLOW
        population = round(_POPULATION * effort * (_SHALLOW_EFFORT if shallow else 1))
        wanted = max(population, 2 * _FEWEST_ROOTS)
        found, drawn = _draw(
            rows, columns, same, signs, shift, cut, roots, found, wanted, drawn, most
        )
        if found < (1 if drawn == height * width else _FEWEST_ROOTS):
            break
        offsets = random.random(bounds[-1])
        r, weights = _leaves(rows, columns, roots[:found], *strata, cut, wanted, offsets)
        order = np.argsort(r)
        r, log_tail = r[order], np.log(weights[order][::-1].cumsum()[::-1] / drawn) - log_all
        kept = log_tail >= log_tail[0] - _STRIDE
        kept[1:] &= r[1:] - r[:-1] > NOISE / 20  # A strength's tail has all that tie with it.
        strengths.append(r[kept])
        log_tails.append(log_tail[kept])
    # Cuts are counted separately, and where they disagree the heavier tail is taken.
    return np.concatenate(strengths), np.maximum.accumulate(np.concatenate(log_tails)[::-1])[::-1]


@kernel(error_model="numpy", fastmath={"reassoc"})
def _branching(values: np.ndarray, ends: np.ndarray, near: float) -> tuple[np.ndarray, np.ndarray]:
    """The root of the number of values, from each on, that are `near` it; and their product.

    That product is the same when a variable is negated and sorted again.
    """
    roots, products = np.empty(values.shape, np.float32), np.empty(values.shape[1])
    for sign in range(len(values)):
        for v in range(values.shape[1]):
            product = 1.0
            for k in range(values.shape[2]):
                close = 1
                for later in range(k + 1, ends[k]):
                    close += values[sign, v, np.uint64(later)] - values[sign, v, k] < near
                roots[sign, v, k] = math.sqrt(close)
                product *= math.sqrt(close)
            products[v] = product
    return roots, products


@kernel(fastmath={"contract"})
def _draw(
    rows: _Class,
    columns: _Class,
    same: bool,
    signs: np.ndarray,
    shift: int,
    cut: float,
    roots: np.ndarray,
    found: int,
    wanted: int,
    drawn: int,
    most: int,
) -> tuple[int, int]:
    """Keep those of the `found` roots that reach `cut`, and draw pairs until `wanted` do.

    Each round pairs every row with the column one place further on. Returns both counts anew.
    """
    height, width = len(rows.order) - _DRAWN_AT_ONCE, len(columns.order) - _DRAWN_AT_ONCE
    x, y, best, count = rows.lines, columns.lines, np.empty(_DRAWN_AT_ONCE, np.float32), 0
    for k in range(found):
        roots[count] = roots[k]
        count += roots[k]["r"] > cut
    while count < wanted and drawn < most:
        top = np.uint64(drawn % height)
        left = np.uint64((drawn % height + drawn // height + shift) % width)
        length = np.uint64(min(height - drawn % height, _DRAWN_AT_ONCE))
        for sign in signs:
            passing = 0
            for v in range(length):
                best[v] = 0
            for k in range(x.shape[1]):
                for v in range(length):
                    best[v] += x[0, k, top + v] * y[sign, k, left + v]
            for v in range(length):
                passing += best[v] > cut
            for v in range(length if passing else np.uint64(0)):
                row, column = rows.order[top + v], columns.order[left + v]
                if best[v] > cut and not (same and row == column):
                    root, count = roots[count], count + 1
                    root["row"], root["sign"], root["column"], root["used"] = row, sign, column, 0
                    root["r"], root["weight"] = best[v], rows.weights[row] * columns.weights[column]
        drawn += min(height - drawn % height, _DRAWN_AT_ONCE)
    return count, drawn


@kernel(error_model="numpy")
def _leaves(
    rows: _Class,
    columns: _Class,
    roots: np.ndarray,
    firsts: np.ndarray,
    ends: np.ndarray,
    cut: float,
    population: int,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The r of some orderings above `cut`, and how many of those of the `roots` each stands for."""
    x, y, x_branching, y_branching = rows.values, columns.values, rows.branching, columns.branching
    nodes, count = np.empty(population + 1, _NODE), len(roots)
    children = np.empty(population * min(len(ends), _LARGEST_STRATUM), _NODE)
    for k in range(len(ends)):
        size, count = _thin(children if k else roots, count, nodes, population, offsets[k]), 0
        for at in range(size):
            node = nodes[at]
            row, sign, column = node["row"], node["sign"], node["column"]
            used, r = node["used"] * (k > firsts[k]), node["r"]
            weight = node["weight"] / (x_branching[0, row, k] * y_branching[sign, column, k])
            passed, last = 0, y[sign, column, k]
            for rank in range(firsts[k], ends[k]):
                bit, value = 1 << (rank - firsts[k]), y[sign, column, rank]
                if used & bit:
                    continue
                r -= (x[0, row, k + passed] - x[0, row, k]) * (value - last)
                if passed and r <= cut:
                    break
                children[count] = node
                child = children[count]
                child["used"], child["r"], child["weight"] = used | bit, r, weight
                passed, last, count = passed + 1, value, count + 1
    strengths, weights = np.empty(count), np.empty(count)
    for k in range(count):
        strengths[k], weights[k] = children[k]["r"], children[k]["weight"]
    return strengths, weights


@helper(error_model="numpy")
def _thin(nodes: np.ndarray, count: int, kept: np.ndarray, most: int, offset: float) -> int:
    """Draw one node from each of `most` equal shares of the weight, if there are more than that.

    Like pairs have like trees, so the draws must not be evenly spaced.
    """
    total = 0.0
    for k in range(count):
        total += nodes[k]["weight"]
    step, size, reached, share = total / most, 0, 0.0, 0
    for k in range(count):
        kept[size] = nodes[k]
        if count > most:
            reached, first = reached + nodes[k]["weight"] / step, share
            while share < most and share + offset < reached:
                share, offset = share + 1, offset + _GOLDEN * (share + 1)
                offset -= int(offset)
            kept[size]["weight"] = step * (share - first)
        size += kept[size]["weight"] > 0
    return size
