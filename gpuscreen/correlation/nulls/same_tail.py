"""Correlations on different numbers of Gaussian samples that have the same null tail."""

import functools
import math

import numpy as np
from scipy import special

from gpuscreen.correlation.nulls import adaptive
from gpuscreen.correlation.theory import tail
from gpuscreen.engine.confirm import RESOLUTION
from gpuscreen.runtime.compiled import kernel

# A computed r of 1 is only known to be this close to it, which keeps its p-value above 0.
STRONGEST = 1 - RESOLUTION / 2

_UNDERFLOW = -600
_NEWTON_STEPS = 12
_SETTLED = 1e-7  # After a step this small beside 1 - r, about its square is left.
# With more samples there would be too many tables, and correlating a pair outweighs solving for it.
_MOST_TABULATED = 256
_DEGREE = 6
# Cells are cut by the leading bits of 1 - r, because near 1 the map is a fractional power of that.
_CELL_SHIFT = 48
_FIRST_CELL, _CELL_OF_ONE = (np.array([1 - STRONGEST, 1]).view(np.int64) >> _CELL_SHIFT).tolist()


def on_fewer_samples(rho: float, n: int, shared: np.ndarray) -> np.ndarray:
    """For each number of `shared` samples, the |r| that is as unlikely as `rho` is on `n`."""
    if (log_p := tail.log_tail(rho, n)) > _UNDERFLOW:
        found = np.sqrt(special.betainccinv(0.5, (shared - 2) / 2, math.exp(log_p)))
    else:
        found = np.array([tail.rho_at(log_p, count) for count in shared.tolist()])
    return np.where(shared == n, rho, found)


def on_all_samples(size: np.ndarray, shared: np.ndarray, n: int) -> np.ndarray:
    """For each |r| on its `shared` samples, the |r| on `n` that is as unlikely."""
    strength, counts = size.copy(), np.flatnonzero(np.bincount(shared)[3:n]) + 3
    if n > _MOST_TABULATED:
        incomplete = np.flatnonzero((shared >= 3) & (shared < n) & (size > 0))
        r, fewer = np.minimum(size[incomplete], STRONGEST), shared[incomplete]
        strength[incomplete] = _solved(r, fewer, _log_tails(r, fewer), n)
    elif len(counts):
        slots = np.full(n + 1, -1)
        slots[counts] = np.arange(len(counts))
        tables = np.stack([_table(count, n) for count in counts.tolist()])
        _read(tables, slots, shared, strength)
    return strength


@functools.lru_cache(maxsize=2 * _MOST_TABULATED)
def _table(shared: int, n: int) -> np.ndarray:
    """For each cell, a polynomial in the place within it, from 0 to 1."""
    edges = (np.arange(_FIRST_CELL, _CELL_OF_ONE + 1) << _CELL_SHIFT).view(np.float64)[:, None]
    widths = np.diff(edges, axis=0)
    sizes = 1 - (edges[:-1] + widths * (1 + np.polynomial.chebyshev.chebpts1(_DEGREE + 1)) / 2)
    places = (1 - sizes - edges[:-1]) / widths  # Near 1, rounding has moved them.
    powers = places[..., None] ** np.arange(_DEGREE, -1, -1)
    solved = _solved(sizes, np.full(sizes.shape, shared), tail.log_tail(sizes, shared), n)
    return np.linalg.solve(powers, solved[..., None])[..., 0]


def _log_tails(size: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Directly, since `tail.log_tail` would build a table for each number of samples."""
    a, squares = (shared - 2) / 2, size * size
    tails, weak = np.empty(len(size)), a * squares < 1
    tails[weak] = 1 - special.betainc(0.5, a[weak], squares[weak])
    tails[~weak] = special.betainc(a[~weak], 0.5, ((1 - size) * (1 + size))[~weak])
    far = np.flatnonzero(tails < math.exp(_UNDERFLOW))
    logs = np.log(np.maximum(tails, math.exp(_UNDERFLOW)))
    logs[far] = list(map(tail.log_tail, size[far].tolist(), shared[far].tolist()))
    return logs


def _solved(size: np.ndarray, shared: np.ndarray, wanted: np.ndarray, n: int) -> np.ndarray:
    """The |r| on `n` samples with each `wanted` log tail, which is that of `size` on `shared`.

    The log tail is concave, so Newton's method closes in from above after one step.
    """
    guess = adaptive.equivalent_r(size, shared, n)
    for _ in range(_NEWTON_STEPS):
        reached = tail.log_tail(guess, n)
        log_slope = (n - 4) / 2 * np.log1p(-guess * guess) - reached
        step = (reached - wanted) * np.exp(-log_slope - tail.log_density_at_zero(n))
        guess = np.clip(guess + step, 0, size)
        if not (np.abs(step) > _SETTLED * (1 - guess) + 1e-15).any():
            break
    return guess


@kernel()
def _read(tables: np.ndarray, slots: np.ndarray, shared: np.ndarray, sizes: np.ndarray) -> None:
    for k in range(len(sizes)):
        slot = slots[shared[k]]
        if slot < 0 or 1 - sizes[k] == 1:
            continue
        bits = np.float64(1 - min(sizes[k], STRONGEST)).view(np.int64)
        place, value = (bits & (1 << _CELL_SHIFT) - 1) * 2.0**-_CELL_SHIFT, 0.0
        cell = (bits >> _CELL_SHIFT) - _FIRST_CELL
        for power in range(_DEGREE + 1):
            value = value * place + tables[np.uint64(slot), np.uint64(cell), power]
        sizes[k] = min(max(value, 0.0), sizes[k])
