"""Measure the sequencing depth of each sample."""

import math
from dataclasses import dataclass

import numpy as np

from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, dense
from gpuscreen.runtime.blocks import per_variable
from gpuscreen.runtime.compiled import inlined, kernel
from gpuscreen.runtime.threads import for_each

FEWEST_FOR_RATIOS = 100
RATIOS_AT_ONCE = 1 << 21
# Depths are refined for as many rounds as take about this many values, within these bounds.
_VALUES_FITTED, _ROUNDS = 1 << 24, (2, 12)
# Sums are taken over this many groups of genes, so that they do not depend on the threads.
_GROUPS = 32


@dataclass(frozen=True, eq=False)
class Depths:
    factors: np.ndarray
    """A size factor for each sample, with geometric mean 1; 0 for a sample without counts."""
    errors: np.ndarray
    """The standard error of the log of each."""
    by_ratios: bool

    @property
    def unequal(self) -> bool:
        """Whether they differ by more than their own errors would make them."""
        if not self.factors.all():
            return True
        by_chance = min(1.3 + 4 * math.sqrt(2 / len(self.factors)), 4)
        return bool(np.log(self.factors).var() > by_chance * np.mean(self.errors**2))

    @property
    def fold(self) -> float:
        return float(self.factors.max() / self.factors[self.factors > 0].min(initial=np.inf))


def measured_depths(counts: Array, threads: int = 1) -> Depths:
    """The median of ratios (Anders and Huber), or fitted depths if few genes are always seen."""
    n = counts.shape[0]
    everywhere = np.flatnonzero(times_seen(counts, threads) == n)
    if len(everywhere) < FEWEST_FOR_RATIOS:
        return fitted_depths(counts, threads)
    logs, noise = _median_ratios(storage.as_float64(storage.take_variables(counts, everywhere)))
    return Depths(np.exp(logs - logs.mean()), np.full(n, noise), by_ratios=True)


def times_seen(counts: Array, threads: int) -> np.ndarray:
    """For each gene, the samples in which it has counts."""
    return per_variable(lambda block: (block > 0).sum(axis=0), counts, threads)


def by_gene(block: Array) -> np.ndarray:
    """Some samples x genes as dense rows of float64, one for each gene."""
    return np.ascontiguousarray(dense(block.T), np.float64)


def fitted_depths(counts: Array, threads: int = 1) -> Depths:
    """Those of a negative binomial model, in which a gene counts for less the noisier it is.

    Plain totals would pass the noise of a few abundant genes on to all the others.
    """
    (n, p), parts = counts.shape, storage.column_parts(*counts.shape)
    factors, variances = np.ones(n), np.zeros(n)
    sums = np.empty((min(len(parts), _GROUPS), 2, n))

    def add_group(group: int) -> None:
        sums[group] = 0
        for part in parts[group :: len(sums)]:
            _add_evidence(by_gene(counts[:, part]), factors, variances, *sums[group])
            memory.trim()

    # The first round sees depth as dispersion, and so weighs the abundant genes alike.
    for _ in range(int(np.clip(_VALUES_FITTED / (n * p), *_ROUNDS))):
        for_each(add_group, range(len(sums)), min(threads, len(sums)))
        weighted, information = sums.sum(axis=0)
        seen = weighted > 0
        factors[~seen] = variances[~seen] = 0
        factors[seen] *= weighted[seen] / information[seen]
        variances[seen] = 1 / np.maximum(weighted, information)[seen]
        if seen.any():
            factors /= np.exp(np.log(factors[seen]).mean())
    return Depths(factors, np.sqrt(variances), by_ratios=False)


@inlined
def fit_gene(
    counts: np.ndarray, factors: np.ndarray, variances: np.ndarray
) -> tuple[float, float, float]:
    """A gene's expected count for a factor of 1, its dispersion by moments, and its total count.

    `variances` are those of the log `factors`, which have absorbed that much of a gene's own.
    """
    total = exposure = excess = squares = 0.0
    for k in range(len(counts)):
        total += 0.0 if math.isnan(counts[k]) else counts[k]
        exposure += 0.0 if math.isnan(counts[k]) else factors[k]
    rate = total / max(exposure, 1e-300)
    for k in range(len(counts)):
        expected = rate * factors[k]
        term = (counts[k] - expected) ** 2 - expected + variances[k] * expected * expected
        excess += 0.0 if math.isnan(counts[k]) else term
        squares += 0.0 if math.isnan(counts[k]) else expected * expected
    return rate, max(excess, 0.0) / max(squares, 1e-300), total


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def fit(genes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The first two results of `fit_gene`, as two rows, where the factors are known."""
    fitted, variances = np.empty((2, len(genes))), np.zeros(len(factors))
    for g in range(len(genes)):
        fitted[0, g], fitted[1, g], _ = fit_gene(genes[g], factors, variances)
    return fitted


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _add_evidence(
    genes: np.ndarray,
    factors: np.ndarray,
    variances: np.ndarray,
    weighted: np.ndarray,
    information: np.ndarray,
) -> None:
    """Add to each sample's weighted sums of counts, and of their expectations."""
    for g in range(len(genes)):
        counts = genes[g]
        rate, dispersion, _ = fit_gene(counts, factors, variances)
        for k in range(len(counts)):
            weight = 1 / (1 + dispersion * rate * factors[k])
            weighted[k] += 0.0 if math.isnan(counts[k]) else weight * counts[k]
            information[k] += 0.0 if math.isnan(counts[k]) else weight * rate * factors[k]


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
