"""How strongly a gene must follow an eigengene, judged against genes that were shuffled."""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscreen.correlation.nulls import spread
from gpuscreen.correlation.nulls.shuffling import Shuffle
from gpuscreen.network.preparing import missing_in
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.threads import for_each

PLACED_BY_CHANCE = 0.0125
"""The most of the unrelated genes that may be placed in a module."""
FALSE_MEMBERS = 0.1
"""The largest share of a module's genes that chance may account for."""
SHARE_OF_HUB = 0.45
"""With many samples, nearly any gene follows something significantly. A member's correlation must
also be this share of the strongest member's."""
# A small matrix is shuffled several times, up to the first of these limits.
_MOST_COPIES, _MOST_DECOYS, _MOST_VALUES = 20, 24_000, 1 << 22
_BINS = 1_024
# In genes placed. At a cost of 3, the weakest members are false a third of the time.
_COSTS = np.geomspace(3, 300, 128).tolist()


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
    copies = max(min(_MOST_COPIES, _MOST_DECOYS // count, _MOST_VALUES // genes.size), 1)
    decoys = memory.empty((copies * count, n), np.float32)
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
    """The cuts that place the most genes, less a cost for each false one that keeps the limit."""
    found = _counts_above(genes, modules)
    by_chance = _counts_above(decoys, modules) / len(decoys.r)
    false, hubs = len(genes.r) * by_chance, np.count_nonzero(found, axis=1, keepdims=True)
    allowed = (false <= FALSE_MEMBERS * found) & (np.arange(_BINS + 1) >= SHARE_OF_HUB * hubs)
    gains = np.where(allowed, found, -np.inf)

    def at(cost: float) -> Cuts:
        bins = (gains - cost * false).argmax(axis=1)
        shares = by_chance[np.arange(modules), bins]
        return Cuts(np.where(bins < _BINS, bins / _BINS, np.inf), shares)

    def keeps_limit(cost: float) -> bool:
        return at(cost).placed_by_chance.sum() <= PLACED_BY_CHANCE

    return at(_COSTS[bisect_left(_COSTS, True, hi=len(_COSTS) - 1, key=keeps_limit)])


def _counts_above(nearest: Nearest, modules: int) -> np.ndarray:
    """Modules x bins of |r|: how many genes are in that bin or a higher one. The last is empty."""
    bins = np.minimum(np.abs(nearest.r) * _BINS, _BINS - 1).astype(np.intp)
    counts = np.bincount(nearest.module * (_BINS + 1) + bins, minlength=modules * (_BINS + 1))
    return counts.reshape(modules, -1)[:, ::-1].cumsum(axis=1)[:, ::-1]
