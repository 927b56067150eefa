"""Estimate each block's tail by the method that suits it, and tabulate the curves."""

import math
from collections.abc import Callable

import numpy as np

from gpuscreen.correlation.nulls.adaptive import counting, overlaps, saddlepoint, sampling
from gpuscreen.correlation.nulls.adaptive.curves import Block, Curve, Tails
from gpuscreen.correlation.nulls.adaptive.equivalent import FEWEST_SHARED, actual_r
from gpuscreen.correlation.nulls.adaptive.light import nearly_gaussian
from gpuscreen.correlation.nulls.adaptive.particles import NOISE
from gpuscreen.correlation.nulls.adaptive.shapes import CLASSES, LIGHT, Shapes, orderings_suffice
from gpuscreen.correlation.theory import tail
from gpuscreen.correlation.theory.tail import Floats

_BOTH_LIGHT = (LIGHT, LIGHT)
SADDLEPOINT_FROM = 5_000  # With fewer samples, sampling is as quick.
_SPACING = 0.2  # Between the log p-values of a curve's knots.
_EXTRA_DEPTH = 1.6
# Tails are overstated by this much, in logs, at log_q, to offset the sampling error.
_MARGIN = 0.2
_MARGIN_IF_LIGHT = 0.1
_MOSTLY = 0.9
# Past its last estimated log p-value, a curve has a knot at each of these multiples of it.
_BEYOND = np.geomspace(1.05, 1e4, 48)
# Outside light-tailed data a tail can flatten further out, so this share of its slope is used.
_CLAIMED_SLOPE = 0.5
_GRID = np.append(0, np.tanh(np.geomspace(1e-4, 7.25, 1_000)))  # Up to 1 - 1e-6.


def estimate_tails(
    rows: Shapes,
    columns: Shapes | None = None,
    *,
    log_q: float,
    sign: int = 0,
    fewest_shared: int = FEWEST_SHARED,
    to_rank: bool = False,
    seed: int = 0,
    threads: int = 1,
    check: Callable[[], object] = lambda: None,
) -> Tails:
    """The tails of pairs within `rows`, or of `rows` x `columns`, to beyond `log_q`.

    Both sides must have the same samples and strata. `sign` +1 or -1 gives the one-sided tail of
    sign * r. `check` is called now and then in this thread, and may raise to cancel. The result
    depends on `seed` and not on `threads`. A pair needs `fewest_shared` samples to count.

    `to_rank` says that the tails only order the pairs, and permuted screens set the cut. If most
    variables are light-tailed, their block then takes the closed form, which has no sampling noise.
    """
    columns = rows if columns is None else columns
    within, log_q = columns is rows, min(log_q, -3.0)
    if not np.array_equal(rows.bounds, columns.bounds):
        raise ValueError("The two sides must be described with the same samples and strata.")
    sizes = [np.bincount(side.labels, minlength=CLASSES).astype(float) for side in (rows, columns)]
    shares = _shares(sizes[0], sizes[1], within)
    light = all(size[LIGHT] > _MOSTLY * size.sum() for size in sizes)
    knots = -_SPACING * np.arange(1, (_EXTRA_DEPTH - log_q) / _SPACING + 1)

    def of_complete(a: Shapes, b: Shapes, wanted: dict[Block, float]) -> dict[Block, Curve]:
        curves = {}
        if light and _BOTH_LIGHT in wanted and (to_rank or nearly_gaussian(a, b, log_q, sign)):
            curves[_BOTH_LIGHT] = Curve(_GRID, _gaussian(a.n, sign), {"closed form"})
        wanted = {block: share for block, share in wanted.items() if block not in curves}
        few = not orderings_suffice(a.log_orderings, log_q)
        if few and not to_rank and counting.can_count(a):
            method = "counting"
            found = counting.count(a, b, wanted, knots[-1], sign, threads, check, seed)
        elif a.n >= SADDLEPOINT_FROM and len(a.bounds) == 2:
            method = "saddlepoint"
            found = saddlepoint.approximate(a, b, [*wanted], knots[-1], sign, threads, check)
        else:
            method = "sampling"
            found = sampling.sample(a, b, wanted, knots[-1], sign, threads, check, seed)
        return curves | {block: Curve(*points, {method}) for block, points in found.items()}

    if rows.has_missing or columns.has_missing:
        estimated = overlaps.mixed(rows, columns, shares, fewest_shared, seed, of_complete)
    else:
        estimated = of_complete(rows, columns, shares)

    # The error is least where one block of light-tailed variables has most of the particles.
    claimed = knots + (_MARGIN_IF_LIGHT if light else _MARGIN) * np.sqrt(knots / log_q)
    beyond, deepest = claimed[-1] * _BEYOND, -rows.log_orderings
    gaussian = _gaussian(rows.n, sign)
    strengths = np.full((CLASSES, CLASSES, 1 + len(claimed) + len(beyond)), 2.0)
    for a, b in shares:
        points, log_tail, _ = estimated[a, b]
        known = np.interp(-knots, -log_tail, points, right=2.0)
        if rows.fit is not None:
            known = np.where(
                known < 1, actual_r(known, rows.n - rows.fit.covariates, rows.n), known
            )
        # Twice the noise clears both a tie and the rounding to float32.
        known = np.maximum(known, 0) + 2 * NOISE
        slope = 1 if light and (a, b) == _BOTH_LIGHT else _CLAIMED_SLOPE
        further = _extrapolate(known, claimed, beyond, gaussian, slope)
        strengths[a, b] = np.concatenate([[0], known, np.where(beyond < deepest, 2, further)])
        if within:
            strengths[b, a] = strengths[a, b]
    used = frozenset(method for curve in estimated.values() for method in curve.methods)
    return Tails(np.concatenate([[0], claimed, beyond]), strengths, used)


def _gaussian(n: int, sign: int) -> Floats:
    return tail.log_tail(_GRID, n) - abs(sign) * math.log(2)


def _shares(rows: Floats, columns: Floats, within: bool) -> dict[Block, float]:
    """Each non-empty block's share of all pairs, from the sizes of the classes."""
    pairs = np.outer(rows, columns)
    if within:
        pairs = np.triu(pairs, 1) + np.diag(rows * (rows - 1) / 2)
    return {(a, b): pairs[a, b] / pairs.sum() for a, b in np.argwhere(pairs).tolist()}


def _extrapolate(
    known: Floats, log_ps: Floats, beyond: Floats, gaussian: Floats, claimed_slope: float
) -> Floats:
    """Extend the strengths `known` at `log_ps` to the smaller log p-values `beyond`; 2 if none.

    Against the log of the closed-form tail, a sampled one is nearly straight. It is continued at a
    share of the slope that it had over its last third, or of 1 if that is less.
    """
    earlier = 2 * len(known) // 3
    start, end = np.interp(known[[earlier, -1]], _GRID, gaussian)
    fall = log_ps[earlier] - log_ps[-1]
    slope = claimed_slope * fall / max(start - end, fall)
    further = np.interp((log_ps[-1] - beyond) / slope - end, -gaussian, _GRID, right=2.0)
    return np.maximum(further, known[-1])
