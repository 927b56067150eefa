"""Tails for variables with missing values, averaged over the numbers of samples that pairs share.

Values go missing together, as in the batches of a proteomics study, so shuffling the missing
entries would give overlaps that the data does not have. Given its overlap m, an unrelated pair is
two complete variables of m values. So tails are found for a few m, and averaged over a block.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuscreen.correlation.nulls.adaptive.curves import Block, Curve
from gpuscreen.correlation.nulls.adaptive.equivalent import equivalent_r
from gpuscreen.correlation.nulls.adaptive.shapes import Shapes, describe
from gpuscreen.preprocess.uscores import unit_scores
from gpuscreen.runtime.threads import single_threaded_blas

# Tails are found at overlaps that are at most this factor apart.
_RATIO = 1.4
# A class is represented by about this many values, but by no fewer variables than this.
_VALUES = 1 << 17
_VARIABLES = 128

OfComplete = Callable[[Shapes, Shapes, dict[Block, float]], dict[Block, Curve]]
"""The tails of some blocks of complete variables, given each one's share of all pairs."""


def mixed(
    rows: Shapes,
    columns: Shapes,
    shares: dict[Block, float],
    fewest_shared: int,
    seed: int,
    of_complete: OfComplete,
) -> dict[Block, Curve]:
    """The tail of each block, over those of its pairs that share enough samples to be tested.

    Counting the others too would dilute a tail, and take its threshold to 0 where they are most.
    """
    overlaps = _overlaps(rows, columns, [*shares], fewest_shared)
    if not overlaps:
        return {}
    every = np.concatenate([*overlaps.values()], dtype=float)
    steps = math.ceil(math.log(every.max() / every.min(), _RATIO))
    sizes = np.unique(np.rint(np.geomspace(every.min(), every.max(), steps + 1)).astype(int))
    random, parts = np.random.default_rng(seed), defaultdict(list)
    for m in sizes.tolist():
        # A pair between two sizes counts towards each, the more the nearer it is.
        weights = {key: np.interp(ms, sizes, sizes == m).mean() for key, ms in overlaps.items()}
        if not (wanted := {key: shares[key] * w for key, w in weights.items() if w}):
            continue
        a = _reduced(rows, m, random)
        b = a if columns is rows else _reduced(columns, m, random)
        for block, (r, log_tail, methods) in of_complete(a, b, wanted).items():
            weighted = log_tail + math.log(weights[block])
            parts[block].append(Curve(equivalent_r(r, m, rows.n), weighted, methods))
    return {block: _summed(curves) for block, curves in parts.items()}


def _overlaps(
    rows: Shapes, columns: Shapes, blocks: list[Block], fewest: int
) -> dict[Block, np.ndarray]:
    """The overlaps of a sample of each block's testable pairs; `fewest` if it finds none."""
    overlaps, observed = {}, {}
    for side, label in {key for a, b in blocks for key in ((rows, a), (columns, b))}:
        members = side.members(label)
        chosen = _evenly(members[np.argsort(side.n_missing[members], kind="stable")], _VARIABLES)
        observed[side, label] = np.isfinite(side.by_sample(np.unique(chosen))).astype(np.float32)
    for a, b in blocks:
        with single_threaded_blas():
            shared = observed[rows, a] @ observed[columns, b].T
        if (rows, a) == (columns, b):
            np.fill_diagonal(shared, 0)
        tested = shared[shared >= fewest]
        overlaps[a, b] = tested if len(tested) else np.array([fewest])
    return overlaps


def _reduced(shapes: Shapes, m: int, random: np.random.Generator) -> Shapes:
    """Complete variables of `m` values, drawn from those of each class that have about as many."""
    drawn, labels = [], []
    for label in np.unique(shapes.labels).tolist():
        members = shapes.members(label)
        counts = shapes.n - shapes.n_missing[members]
        members = members[counts >= min(m / _RATIO, counts.max())]
        heaviest_first = members[np.argsort(-shapes.kurtosis[members].round(9), kind="stable")]
        chosen = _evenly(heaviest_first, max(min(len(members), _VALUES // m), _VARIABLES))
        ordered = shapes.ordered(chosen)
        counts = shapes.n - shapes.n_missing[chosen, None]
        order = np.argsort(np.where(np.isnan(ordered), 1, random.random(ordered.shape)), axis=1)
        # A variable that is short of values repeats a few.
        places = np.take_along_axis(order, np.arange(m) % counts, axis=1)
        values = np.take_along_axis(ordered, places, axis=1)
        constant = np.ptp(values, axis=1) < 1e-6
        # A constant draw has no correlation. Putting its extremes back is conservative.
        values[constant, 0] = ordered[constant, 0]
        values[constant, 1] = np.nanmax(ordered[constant], axis=1)
        drawn.append(values)
        labels.append(np.full(len(chosen), label, np.uint8))
    reduced = describe(unit_scores(np.concatenate(drawn).T, 1).vectors, m, 0)
    return replace(reduced, classes=np.concatenate(labels))


def _evenly(members: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced `members`, with repeats if there are fewer."""
    return members[np.rint(np.linspace(0, len(members) - 1, count)).astype(int)]


def _summed(parts: list[Curve]) -> Curve:
    strengths = np.sort(np.concatenate([part.strengths for part in parts]))
    log_tails = [np.interp(strengths, part.strengths, part.log_tail) for part in parts]
    methods = {method for part in parts for method in part.methods}
    return Curve(strengths, np.logaddexp.reduce(log_tails), methods)
