"""Describe variables by their robust regression residuals, for the tails of partial correlations.

Least squares spreads an outlier over the other samples, so its residuals have lighter tails than
the noise and give thresholds that are too low. Huber's fit leaves the outlier where it was.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from gpuscreen.correlation.nulls.adaptive.shapes import Fit, Shapes, describe
from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.uscores import unit_scores
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.threads import single_threaded_blas

_CLIP = 1.0  # In standard deviations of Gaussian noise.
_CLIPPED_VARIANCE = float(special.chdtr(3, _CLIP**2) + _CLIP**2 * special.chdtrc(1, _CLIP**2))
_MOST_ROUNDS = 40
_SETTLED = 0.02
# A robust scale this far below the least-squares one means that most samples are fitted exactly.
_EXACT = 1e-3


def describe_residuals(
    values: Array,
    design: np.ndarray,
    log_q: float,
    *,
    root_weights: np.ndarray | None = None,
    threads: int = 1,
) -> Shapes:
    """Shapes whose tails are those of the correlation after `design` is regressed out.

    `values` is the complete samples x variables data before weighting and regression, which
    would hide the ties that make a variable untestable. `design` is samples x terms, of full rank,
    with the intercept, and already multiplied by any `root_weights`. `estimate_tails` allows for
    the samples that it costs. Drop the untestable variables, then ask `holds_with_covariates`.
    """
    n, basis = values.shape[0], np.linalg.qr(design)[0]
    residuals, scales = storage.new_like(values, dtype=np.float32), np.empty(values.shape[1])

    def fit_block(part: slice) -> None:
        block = centred(values[:, part])
        if root_weights is not None:
            block *= root_weights[:, None]
        block -= basis @ (basis.T @ block)
        block /= np.sqrt(np.einsum("ij,ij->j", block, block) / (n - basis.shape[1]))
        residuals[:, part], scales[part] = _huber(
            block.astype(np.float32), basis.astype(np.float32)
        )

    with single_threaded_blas():
        in_blocks(fit_block, values, threads)
    tied = describe(unit_scores(values, threads).vectors, n, log_q, threads=threads).tied
    shapes = describe(unit_scores(residuals, threads).vectors, n, 0, threads=threads)
    fit = Fit(basis.shape[1] - 1, float((basis**2).sum(axis=1).max()), scales)
    return replace(shapes, tied=tied, fit=fit)


def _huber(residuals: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refit least-squares residuals of unit scale; return the new ones and their robust scale.

    This is Huber's iteration on clipped residuals with his second proposal for the scale, which
    takes two matrix products a round and no solve for each variable.
    """
    n, terms = basis.shape
    scales = np.ones(residuals.shape[1], np.float32)
    moving, active, scale = np.arange(len(scales)), residuals.copy(), scales.copy()
    for turn in range(_MOST_ROUNDS):
        clipped = np.minimum(np.maximum(active, -_CLIP * scale), _CLIP * scale)
        step = basis.T @ clipped
        active -= basis @ step
        squares = np.einsum("ij,ij->j", clipped, clipped)
        last, scale = scale, np.sqrt(squares / (_CLIPPED_VARIANCE * (n - terms)))
        change = np.abs(scale - last) + np.sqrt((step * step).sum(axis=0) / n)
        going = np.flatnonzero((change > _SETTLED * scale) & (scale > _EXACT))
        if len(going) <= len(moving) / 2 or turn == _MOST_ROUNDS - 1:
            residuals[:, moving], scales[moving] = active, scale
            moving, active, scale = moving[going], active[:, going], scale[going]
        if not len(going):
            break
    return residuals, scales
