"""Recognise raw sequencing counts, and measure the depth of each sample."""

from dataclasses import dataclass

import numpy as np

from gpuscreen import storage
from gpuscreen.arrays import Array, dense, is_sparse, to_host

FEWEST_VARIABLES = 1_000
# Genotypes, scores and binary calls are whole numbers too, but stay below this.
LEAST_MAXIMUM = 10
FEWEST_FOR_RATIOS = 100
# Lower counts stay correlated through depth after scaling, because their zeros follow it.
LEAST_MEAN_COUNT = 5
RATIOS_AT_ONCE = 1 << 21


@dataclass(frozen=True, eq=False)
class Depths:
    factors: np.ndarray
    """A size factor for each sample, with geometric mean 1; 0 for a sample without counts."""
    unequal: bool
    """Whether they differ by more than their own noise."""


def looks_like_counts(values: Array) -> bool:
    """Whether samples x variables are many, never negative, and mostly whole numbers."""
    n, p = values.shape
    if p < FEWEST_VARIABLES or not n:
        return False
    seen = to_host(dense(values[:: -(-n // 4)][:, :: p // FEWEST_VARIABLES])).astype(np.float64)
    seen = seen[seen > 0]
    # Transcript quantifiers such as salmon leave some of their counts fractional.
    if 2 * np.count_nonzero(seen == np.rint(seen)) <= len(seen):
        return False
    large = storage.first_where(lambda own: own >= LEAST_MAXIMUM, values)
    return large is not None and storage.first_where(lambda own: own < 0, values) is None


def depths(counts: Array) -> Depths:
    """The median of ratios (Anders and Huber), or totals if few genes are seen in every sample."""
    n = counts.shape[0]
    seen = [(block > 0).sum(axis=0) == n for _, block in storage.blocks(counts)]
    everywhere = np.flatnonzero(np.concatenate(seen))
    if len(everywhere) >= FEWEST_FOR_RATIOS:
        logs, noise = _median_ratios(storage.as_float64(storage.take_variables(counts, everywhere)))
    else:
        totals = np.zeros(n)
        for _, block in storage.blocks(counts):
            totals += block.sum(axis=1) if is_sparse(block) else np.nansum(block, axis=1)
        if not totals.all():
            return Depths(totals / max(totals.mean(), 1), unequal=True)
        spreads = (storage.moments(block, 1 / totals)[1] for _, block in storage.blocks(counts))
        logs, noise = np.log(totals), np.sqrt(sum(map(np.nansum, spreads)) * (n - 1) / n)
    return Depths(np.exp(logs - logs.mean()), unequal=bool(logs.std() > 2 * noise))


def _median_ratios(counts: np.ndarray) -> tuple[np.ndarray, float]:
    """For each sample, the median log ratio to the genes' geometric means; and its noise."""
    n, p = counts.shape
    centres = np.concatenate([np.log(block).mean(axis=0) for _, block in storage.blocks(counts)])
    logs, total, squares, step = np.empty(n), 0.0, 0.0, max(RATIOS_AT_ONCE // p, 1)
    for band in (slice(start, start + step) for start in range(0, n, step)):
        ratios = np.log(counts[band]) - centres
        ratios.sort(axis=1)  # Several times faster than the partition in numpy.median.
        logs[band] = ratios[:, [(p - 1) // 2, p // 2]].mean(axis=1)
        ratios -= logs[band, None]
        total, squares = total + ratios.sum(), squares + np.einsum("ij,ij", ratios, ratios)
    spread = np.sqrt(max(squares / (n * p) - (total / (n * p)) ** 2, 0))
    return logs, 1.25 * spread / np.sqrt(p)
