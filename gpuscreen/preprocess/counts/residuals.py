"""Pearson residuals of counts, which keep the information in low counts of very unequal depth."""

import math

import numpy as np

from gpuscreen.preprocess.counts.depths import Depths, by_gene, fit_gene
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel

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


def pearson_residuals(values: Array, depths: Depths, threads: int) -> np.ndarray:
    """(x - e) / sqrt(e + a e^2), clipped, for a gene's expected counts e and its dispersion a.

    `depths` must be the fitted ones. The result is dense, with NaN where `values` have it.
    """
    factors, variances = depths.factors, depths.errors**2
    share = len(factors) / (len(factors) + _SAMPLES_FOR_TREND)
    trend = np.ascontiguousarray(_trend_basis(factors).T) * math.sqrt(share)
    errors, result = _depth_errors(depths), memory.empty(values.shape[::-1])

    def fit_block(part: slice) -> None:
        _residuals(by_gene(values[:, part]), factors, variances, trend, errors, result[part])

    in_blocks(fit_block, values, threads)
    return result.T


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _residuals(
    genes: np.ndarray,
    factors: np.ndarray,
    variances: np.ndarray,
    trend: np.ndarray,
    errors: np.ndarray,
    out: np.ndarray,
) -> None:
    n = len(factors)
    clipped = np.empty(n)
    for g in range(len(genes)):
        counts, row = genes[g], out[g]
        rate, dispersion, total = fit_gene(counts, factors, variances)
        for k in range(n):
            expected = rate * factors[k]
            scale = 1 / math.sqrt(expected * (1 + dispersion * expected) + 1e-300)
            residual = min(max((counts[k] - expected) * scale, -CLIP), CLIP)
            clipped[k] = 0.0 if math.isnan(counts[k]) else residual
            row[k] = counts[k] if math.isnan(counts[k]) else residual + errors[k] * expected * scale
        for term in trend:
            size = 0.0
            for k in range(n):
                size += term[k] * clipped[k]
            for k in range(n):
                row[k] -= size * term[k]
        spread = math.sqrt((n + dispersion * total) / (n + _COMMON_DISPERSION * total))
        for k in range(n):
            row[k] *= spread


def _trend_basis(factors: np.ndarray) -> np.ndarray:
    """Orthonormal polynomials in log depth, which are 0 for samples without counts."""
    seen = factors > 0
    powers = np.vander(np.log(np.where(seen, factors, 1)), _TREND_TERMS) * seen[:, None]
    basis, sizes, _ = np.linalg.svd(powers, full_matrices=False)
    return basis[:, sizes > 1e-9 * sizes[0]]


def _depth_errors(depths: Depths) -> np.ndarray:
    """Noise to add to each log depth, as large as the error of its estimate.

    Depths that are estimated from p genes leave those correlated by about -1 / p, which many
    samples would detect. This cancels that. It is seeded by the depths themselves, so that it is
    independent between matrices, and the same in any order of genes or samples.
    """
    order, noise = np.argsort(depths.factors.round(9), kind="stable"), np.empty(len(depths.factors))
    extremes = np.rint(1e3 * depths.factors[order[[0, len(order) // 4, -2, -1]]]).astype(np.int64)
    noise[order] = np.random.default_rng(extremes).standard_normal(len(order))
    return noise * depths.errors
