"""Recognise raw sequencing counts, and measure the depth of each sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense, is_sparse, to_host

# With fewer variables, depth cannot be told from a correlation among them.
FEWEST_FOR_DEPTH = 5
# A narrower table of whole numbers may as well hold traits.
FEWEST_VARIABLES = 20
# Genotypes, scores and binary calls are whole numbers too, but stay below this.
LEAST_MAXIMUM = 10
# Some gene always has a low count. Rounded intensities start far higher.
LOW_COUNT, NO_COUNT = 30, 1_000
FEWEST_FOR_RATIOS = 100
# Lower counts stay correlated through depth after scaling, because their zeros follow it.
LEAST_MEAN_COUNT = 5
RATIOS_AT_ONCE = 1 << 21
_EXAMINED = 8_000
_LEAST_SLOPE = 0.4
# Depths are refined for as many rounds as take about this many values, within these bounds.
_VALUES_FITTED, _ROUNDS = 1 << 24, (2, 12)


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


def looks_like_counts(values: Array, format: str | None = None) -> bool:
    return are_counts(values, format) == "yes"


def are_counts(values: Array, format: str | None = None) -> Literal["yes", "perhaps", "no"]:
    """Whether samples x variables, from a file of this `format`, are raw sequencing counts."""
    n, p = values.shape
    if p < FEWEST_FOR_DEPTH or not n or not _mostly_whole(values):
        return "no"
    if _has(values, lambda x: x < 0):
        return "no"
    if (format or "").startswith("10x"):
        return "yes"
    missing = _has(values, lambda x: x != x)
    if not _has(values, lambda x: (x > 0) & (x <= LOW_COUNT)):
        low = _has(values, lambda x: (x > 0) & (x <= NO_COUNT))
        return "perhaps" if low and not missing else "no"
    if not _has(values, lambda x: x >= LEAST_MAXIMUM):
        shallow = _has(values, lambda x: x > 2) and np.mean(_examined(values) == 0) > 0.5
        return "perhaps" if shallow else "no"
    # Blanks where there is no zero may be zeros that were left out, or values not measured.
    doubtful_blanks = missing and not _has(values, lambda x: x == 0)
    doubtful = p < FEWEST_VARIABLES or doubtful_blanks or _shifted_not_scaled(values)
    return "perhaps" if doubtful else "yes"


def _has(values: Array, test: Callable[[Any], Any]) -> bool:
    return storage.first_where(test, values) is not None


def _examined(values: Array, fewest_samples: int = 4) -> np.ndarray:
    n, p = values.shape
    samples = values[:: -(-n // max(_EXAMINED // p, fewest_samples))]
    step = max(fewest_samples * p // _EXAMINED, 1)
    return to_host(dense(samples[:, ::step])).astype(np.float64)


def _shifted_not_scaled(values: Array) -> bool:
    """Whether samples with higher values clearly vary no more, as with marks or percentages.

    Among counts, a sample's standard deviation grows at least as the root of its mean.
    """
    seen = _examined(values, fewest_samples=40)
    highest = np.fmax.reduce(seen, axis=1)
    seen = seen[(highest > np.fmin.reduce(seen, axis=1)) & (highest < np.inf)]
    if len(seen) < 8:
        return False
    x, y = (logs - logs.mean() for logs in np.log([np.nanmean(seen, 1), np.nanstd(seen, 1)]))
    slope = x @ y / (x @ x or 1)
    error = np.std(y - slope * x, ddof=2) / (math.sqrt(x @ x) or 1e-300)
    return bool(slope + 3 * error < _LEAST_SLOPE)


def _mostly_whole(values: Array) -> bool:
    """Transcript quantifiers such as salmon leave some of their counts fractional."""
    step = values.size // _EXAMINED + 1
    seen = values.data[::step] if is_sparse(values) else _examined(values)
    seen = seen[seen > 0]
    return bool(2 * np.count_nonzero(seen == np.rint(seen)) > len(seen))


def depths(counts: Array) -> Depths:
    """The median of ratios (Anders and Huber), or fitted depths if few genes are always seen."""
    n = counts.shape[0]
    seen = [(block > 0).sum(axis=0) == n for _, block in storage.blocks(counts)]
    everywhere = np.flatnonzero(np.concatenate(seen))
    if len(everywhere) < FEWEST_FOR_RATIOS:
        return fitted_depths(counts)
    logs, noise = _median_ratios(storage.as_float64(storage.take_variables(counts, everywhere)))
    return Depths(np.exp(logs - logs.mean()), np.full(n, noise), by_ratios=True)


def fitted_depths(counts: Array) -> Depths:
    """Those of a negative binomial model, in which a gene counts for less the noisier it is.

    Plain totals would pass the noise of a few abundant genes on to all the others.
    """
    n, p = counts.shape
    factors, variances = np.ones(n), np.zeros(n)
    # The first round sees depth as dispersion, and so weighs the abundant genes alike.
    for _ in range(int(np.clip(_VALUES_FITTED / (n * p), *_ROUNDS))):
        weighted, information = np.zeros((2, n))
        for _, block in storage.blocks(counts):
            observed, expected, dispersions = fit(block, factors, variances)
            weights = 1 / (1 + dispersions * expected)
            weighted += np.einsum("ij,ij->i", weights, observed)
            information += np.einsum("ij,ij->i", weights, expected)
        seen = weighted > 0
        factors[~seen] = variances[~seen] = 0
        factors[seen] *= weighted[seen] / information[seen]
        variances[seen] = 1 / np.maximum(weighted, information)[seen]
        if seen.any():
            factors /= np.exp(np.log(factors[seen]).mean())
    return Depths(factors, np.sqrt(variances), by_ratios=False)


def fit(
    block: Array, factors: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts and their expectations, both 0 where missing, and each gene's dispersion by moments.

    `variances` are those of the log `factors`, which have absorbed that much of a gene's own.
    """
    observed = np.array(dense(block), np.float64)
    exposures = factors[:, None]
    if (missing := np.isnan(observed)).any():
        observed[missing], exposures = 0, exposures * ~missing
    expected = exposures * (observed.sum(axis=0) / np.maximum(exposures.sum(axis=0), 1e-300))
    excess = np.square(observed - expected)
    excess -= expected
    squares = np.square(expected)
    total = excess.sum(axis=0) + np.einsum("i,ij->j", variances, squares)
    return observed, expected, np.maximum(total, 0) / np.maximum(squares.sum(axis=0), 1e-300)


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
