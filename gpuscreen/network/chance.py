"""How strongly a gene must follow an eigengene, judged against genes that were shuffled."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.nulls import spread
from gpuscreen.correlation.nulls.shuffling import Shuffle
from gpuscreen.network.preparing import missing_in
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.threads import for_each

PLACED_BY_CHANCE = 0.015
"""The most of the unrelated genes that may be placed in a module."""
FALSE_MEMBERS = 0.1
"""The largest share of a module's genes that chance may account for."""
FEWEST_DECOYS = 10_000
_BINS = 1_024


class Nearest(NamedTuple):
    """For each gene, the eigengene that it follows most closely, and its correlation with that."""

    module: np.ndarray
    r: np.ndarray


class Cuts(NamedTuple):
    r: np.ndarray
    """For each module, the least |r| of a member."""
    placed_by_chance: np.ndarray
    """For each module, the share of unrelated genes that it would take."""


def decoys_of(
    side: UnitVectors, genes: np.ndarray, positions: np.ndarray, seed: int, threads: int
) -> np.ndarray:
    """Unit rows like `genes`, the variables at `positions`, that are related to nothing.

    Each is a gene with its samples shuffled. Groups that were regressed out, missing values and
    samples that vary more than others stay where they are.
    """
    count, n = genes.shape
    decoys = memory.empty((count * -(-FEWEST_DECOYS // count), n), np.float32)
    strata = np.zeros(n, int) if side.strata is None else side.strata
    state = int(np.random.default_rng(seed).integers(2**63))
    shuffle = replace(Shuffle.within(strata, np.arange(len(decoys))), state=state)
    variances = spread.sample_variances([side])
    spreads = np.ones(n) if variances is None or len(variances) != n else np.sqrt(variances)
    design = side.adjustment.design if side.adjustment else np.full((n, 1), n**-0.5)
    spreads, design = spreads.astype(np.float32), design.astype(np.float32)

    def fill(part: slice) -> None:
        originals, block = np.arange(part.start, part.stop) % count, decoys[part]
        source = genes[originals] / spreads
        if side.data.has_missing:
            source[missing := missing_in(side, positions[originals])] = np.nan
            replace(shuffle, streams=shuffle.streams[part]).of_observed(source, block, 1)
            block[missing] = 0
        else:
            shuffle.of_rows(source, block, part.start, 1)
        block *= spreads
        block -= block @ design @ design.T
        block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None] + 1e-6

    parts = storage.column_parts(n, len(decoys))
    for_each(fill, parts, min(threads, len(parts)), memory.trim)
    return decoys


def cuts(genes: Nearest, decoys: Nearest, modules: int) -> Cuts:
    """The loosest cuts that keep to both limits, with the same share of false members in each."""
    found, by_chance = (_counts_above(each, modules) for each in (genes, decoys))
    by_chance = by_chance / len(decoys.r)
    false_shares = len(genes.r) * by_chance / np.maximum(found, 1)
    false_shares = np.minimum.accumulate(np.where(found, false_shares, np.inf), axis=1)
    low, high = 0.0, 2 * FALSE_MEMBERS

    def at(level: float) -> Cuts:
        bins = np.count_nonzero(false_shares > level, axis=1)
        shares = np.pad(by_chance, ((0, 0), (0, 1)))[np.arange(modules), bins]
        return Cuts(np.where(bins < _BINS, bins / _BINS, np.inf), shares)

    for _ in range(12):
        level = min((low + high) / 2, FALSE_MEMBERS)
        fits = at(level).placed_by_chance.sum() <= PLACED_BY_CHANCE
        low, high = (level, high) if fits else (low, level)
        if low == FALSE_MEMBERS:
            break
    return at(low)


def _counts_above(nearest: Nearest, modules: int) -> np.ndarray:
    """Modules x bins of |r|: how many genes are in that bin or a higher one."""
    bins = np.minimum(np.abs(nearest.r) * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(nearest.module * _BINS + bins, minlength=modules * _BINS)
    return counts.reshape(modules, _BINS)[:, ::-1].cumsum(axis=1)[:, ::-1]
