"""Shapes of the noise under a regression, for the tails of partial correlations.

Least squares smears a spike over the other samples, so its residuals look tamer than the noise and
give thresholds that are too low. Huber's fit leaves the spike where it was.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from gpuscreen import storage
from gpuscreen.arrays import Array, dense, namespace, to_host
from gpuscreen.correlation.blocks import in_blocks
from gpuscreen.correlation.class_tails.shapes import Fit, Shapes, describe
from gpuscreen.correlation.scores import near_one, unit_scores
from gpuscreen.engine.threads import single_threaded_blas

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

    `values`, samples x variables without gaps, is the data before weighting and regression, which
    would hide the ties that make a variable untestable. `design` is samples x terms, of full rank,
    with the intercept, and already multiplied by any `root_weights`. `estimate_tails` allows for
    the samples that it costs. Drop the untestable variables, then ask `holds_with_covariates`.
    """
    xp, (n, p) = namespace(values), values.shape
    host_basis = np.linalg.qr(to_host(design))[0]
    basis = xp.asarray(host_basis)
    residuals, scales = (
        storage.new_like(values, dtype=np.float32) if xp is np else xp.zeros((n, p), np.float32),
        np.empty(p),
    )

    def fit_block(part: slice) -> None:
        block = near_one(dense(values[:, part]))
        block -= block[0].copy()
        if root_weights is not None:
            block *= xp.asarray(root_weights)[:, None]
        block -= basis @ (basis.T @ block)
        block /= xp.sqrt((block * block).sum(axis=0) / (n - basis.shape[1]))
        residuals[:, part], scale = _huber(block.astype(np.float32), basis.astype(np.float32))
        scales[part] = to_host(scale)

    with single_threaded_blas():
        in_blocks(fit_block, values, threads)
    tied = describe(unit_scores(values, threads).vectors, n, log_q, threads=threads).tied
    shapes = describe(unit_scores(residuals, threads).vectors, n, 0, threads=threads)
    fit = Fit(basis.shape[1] - 1, float((host_basis**2).sum(axis=1).max()), scales)
    return replace(shapes, tied=tied, fit=fit)


def _huber(residuals: Array, basis: Array) -> tuple[Array, Array]:
    """Refit least-squares residuals of unit scale; return the new ones and their robust scale.

    This is Huber's iteration on clipped residuals with his second proposal for the scale, which
    takes two matrix products a round and no solve for each variable.
    """
    xp, (n, terms) = namespace(residuals), basis.shape
    scales = xp.ones(residuals.shape[1], np.float32)
    moving, own, scale = xp.arange(len(scales)), residuals.copy(), scales.copy()
    for turn in range(_MOST_ROUNDS):
        clipped = xp.minimum(xp.maximum(own, -_CLIP * scale), _CLIP * scale)
        step = basis.T @ clipped
        own -= basis @ step
        clipped *= clipped
        last, scale = scale, xp.sqrt(clipped.sum(axis=0) / (_CLIPPED_VARIANCE * (n - terms)))
        change = xp.abs(scale - last) + xp.sqrt((step * step).sum(axis=0) / n)
        going = xp.flatnonzero((change > _SETTLED * scale) & (scale > _EXACT))
        if len(going) <= len(moving) / 2 or turn == _MOST_ROUNDS - 1:
            residuals[:, moving], scales[moving] = own, scale
            moving, own, scale = moving[going], own[:, going], scale[going]
        if not len(going):
            break
    return residuals, scales
