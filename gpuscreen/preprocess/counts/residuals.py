"""Pearson residuals of counts, which keep the information in low counts of very unequal depth."""

import numpy as np

from gpuscreen.preprocess import counts
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.threads import single_threaded_blas

# One read in a shallow cell would otherwise outweigh all the other cells.
CLIP = 4
# The zeros of a gene that is seen less often are a function of depth, which other genes share.
FEWEST_SEEN = 10
# Clipping leaves a faint trend with depth, which only many samples can see, or afford to fit.
# With this many, half of it is taken away.
_SAMPLES_FOR_TREND = 2_000
_TREND_TERMS = 4
# A gene's variance is that of its residuals under this common dispersion, for `most_variable`.
_COMMON_DISPERSION = 0.01


def fewest_seen(n: int) -> int:
    """The samples in which a gene must have counts."""
    return min(FEWEST_SEEN, -(-2 * n // 3))


def pearson_residuals(values: Array, depths: counts.Depths, threads: int) -> np.ndarray:
    """(x - e) / sqrt(e + a e^2), clipped, for a gene's expected counts e and its dispersion a.

    `depths` must be the fitted ones. The result is dense, with NaN where `values` have it.
    """
    factors, variances = depths.factors, depths.errors**2
    trend, share = _trend_basis(factors), len(factors) / (len(factors) + _SAMPLES_FOR_TREND)
    errors, result = _depth_errors(depths)[:, None], storage.new_like(values)

    def fit_block(part: slice) -> None:
        block = values[:, part]
        observed, expected, dispersions = counts.fit(block, factors, variances)
        scales = 1 / np.sqrt(expected * (1 + dispersions * expected) + 1e-300)
        residuals = np.clip((observed - expected) * scales, -CLIP, CLIP)
        residuals -= trend @ (share * (trend.T @ residuals))
        residuals += errors * expected * scales
        means = expected.mean(axis=0)
        residuals *= np.sqrt((1 + dispersions * means) / (1 + _COMMON_DISPERSION * means))
        if isinstance(block, np.ndarray):
            residuals[np.isnan(block)] = np.nan
        result[:, part] = residuals

    with single_threaded_blas():
        in_blocks(fit_block, values, threads)
    return result


def _trend_basis(factors: np.ndarray) -> np.ndarray:
    """Orthonormal polynomials in log depth, which are 0 for samples without counts."""
    seen = factors > 0
    powers = np.vander(np.log(np.where(seen, factors, 1)), _TREND_TERMS) * seen[:, None]
    basis, sizes, _ = np.linalg.svd(powers, full_matrices=False)
    return basis[:, sizes > 1e-9 * sizes[0]]


def _depth_errors(depths: counts.Depths) -> np.ndarray:
    """Noise to add to each log depth, as large as the error of its estimate.

    Depths that are estimated from p genes leave those correlated by about -1 / p, which many
    samples would detect. This cancels that. It is seeded by the depths themselves, so that it is
    independent between matrices, and the same in any order of genes or samples.
    """
    order, noise = np.argsort(depths.factors.round(9), kind="stable"), np.empty(len(depths.factors))
    extremes = np.rint(1e3 * depths.factors[order[[0, len(order) // 4, -2, -1]]]).astype(np.int64)
    noise[order] = np.random.default_rng(extremes).standard_normal(len(order))
    return noise * depths.errors
