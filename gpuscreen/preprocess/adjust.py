"""Regress covariates and principal components out of the variables, with sample weights."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.threads import single_threaded_blas

# A residual this much shorter than its variable is rounding error.
EXPLAINED = 1e-9
WEIGHTING_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What was regressed out."""

    design: np.ndarray
    """Samples x terms, orthonormal, after weighting. The intercept is among the terms."""
    root_weights: np.ndarray
    strata: np.ndarray | None
    """Groups of samples that the design treats alike; None if too few are alike."""

    @property
    def lost_samples(self) -> int:
        return self.design.shape[1] - 1


def adjusted(
    matrices: list[Preprocessed],
    variables: dict[str, pd.Series],
    options: PreprocessingOptions,
    threads: int,
) -> tuple[list[Preprocessed], Adjustment]:
    """The residuals of matrices that share their samples, all from the same model.

    `variables` holds the values of the covariates that are not in the sample sheet.
    """
    lead, *others = matrices
    model = covariates.Model.of(lead.matrix, covariates.in_sheet(lead.matrix, options))
    model = replace(model, columns=model.columns | variables)
    _check_room(lead, model.most_groups - 1)  # Before a column is made for each.
    terms, roots = model.design_matrix(), np.ones(lead.matrix.n)
    _check_room(lead, _orthonormal(terms).shape[1] - 1 + options.remove_pcs)
    if options.covariates:
        note = lead.about(f"Regressed out {model}.")
        lead = lead.recording("covariates", note, names=list(model.columns), factors=model.factors)
    if column := options.sample_weights:
        if column == "auto":
            roots = _estimated_root_weights(matrices, terms, threads)
            note = (
                f"Estimated sample weights span a factor of {(roots.max() / roots.min()) ** 2:.3g}."
            )
        else:
            roots = _given_root_weights(lead.matrix, column)
            note = f"Samples were weighted by {quoted(column)}."
        roots /= roots.max()
        lead = lead.recording("sample weights", lead.about(note), column=column)
    if count := options.remove_pcs:
        if count >= (p := sum(len(data.index) for data in matrices)) - 1:
            raise InputError(
                f"remove_pcs={count} leaves nothing of {p} variables. "
                "Remove far fewer than there are."
            )
        components = leading_components(_unit_residuals(matrices, terms, roots, threads), count)
        terms = np.hstack([terms, components / roots[:, None]])
        note = lead.about(f"Regressed out the first {count} of the principal components.")
        lead = lead.recording("principal components", note, count=count)

    design = _orthonormal(terms * roots[:, None])
    cells, strata = np.unique(terms, axis=0, return_inverse=True)
    grouped = not (model.continuous or options.remove_pcs or options.sample_weights)
    # Crossing several covariates can leave most samples alone in their cell, with nothing to swap.
    grouped &= len(cells) <= max(len(terms) / 2, design.shape[1])
    residuals = [_as_residuals(data, terms, roots, threads) for data in (lead, *others)]
    return residuals, Adjustment(design, roots, strata.ravel() if grouped else None)


def _as_residuals(
    data: Preprocessed, terms: np.ndarray, roots: np.ndarray, threads: int
) -> Preprocessed:
    residuals, constant, explained = _residuals(data.values, terms, roots, threads)
    # Their residuals are zero, so they go with the constant variables, which spares two copies.
    data = data.marking(
        {"constant": constant, "explained entirely by what was regressed out": explained}
    )
    return replace(data, values=residuals, unadjusted=data.values)


def _check_room(data: Preprocessed, terms: int) -> None:
    if data.matrix.n - terms < 3:
        raise InputError(
            f"Regressing out {terms} terms leaves nothing to correlate in the {data.matrix.n} "
            f"samples of {data.name}. Use at most {data.matrix.n - 3}: each principal component, "
            "number, and group after a covariate's first is one. If a measurement was taken for "
            "groups, name it in continuous."
        )


def _estimated_root_weights(
    matrices: list[Preprocessed], terms: np.ndarray, threads: int
) -> np.ndarray:
    """What to multiply each sample by, so that all have the same share of the residual variance."""
    roots = np.ones(len(terms))
    for _ in range(WEIGHTING_ROUNDS):
        free = 1 - (_orthonormal(terms * roots[:, None]) ** 2).sum(axis=1)
        shares = np.zeros(len(roots))
        for residuals in _unit_residuals(matrices, terms, roots, threads):
            for _, block in storage.blocks(residuals):
                shares += _lengths(block.T) ** 2
        usable = (free > EXPLAINED) & (shares > 0)
        roots[usable] /= np.sqrt(shares[usable] / free[usable] * free.sum() / shares.sum())
    return roots


def _given_root_weights(matrix: Matrix, column: str) -> np.ndarray:
    weights = sample_sheet.as_numbers(sample_sheet.column(matrix, column, "sample_weights"), column)
    if weights is None or not (weights > 0).all():
        raise InputError(
            f"sample_weights must be numbers above 0, and {quoted(column)} has others. "
            "To give a sample no weight, remove it."
        )
    return np.sqrt(weights)


def _unit_residuals(
    matrices: list[Preprocessed], terms: np.ndarray, roots: np.ndarray, threads: int
) -> list[np.ndarray]:
    return [_residuals(data.values, terms, roots, threads)[0] for data in matrices]


def _residuals(
    values: Array, terms: np.ndarray, roots: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted residuals of unit length; which variables are constant; and which leave none."""
    basis, weighted = _orthonormal(terms * roots[:, None]), (roots != 1).any()
    units, before, after = storage.new_like(values), *np.empty((2, values.shape[1]))

    def fit_block(part: slice) -> None:
        block = centred(values[:, part])
        before[part] = _lengths(block)
        if weighted:
            block *= roots[:, None]
        block -= basis @ (basis.T @ block)
        after[part] = _lengths(block)
        lengths = np.where(after[part] > EXPLAINED * before[part], after[part], np.inf)
        np.multiply(block, 1 / lengths, out=units[:, part])

    with single_threaded_blas():
        in_blocks(fit_block, values, threads)
    return units, before == 0, after <= EXPLAINED * before


def _lengths(columns: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->j", columns, columns))


def leading_components(units: list[np.ndarray], count: int) -> np.ndarray:
    """Samples x components, orthonormal and the largest first, of some samples x variables."""
    n, p = len(units[0]), sum(block.shape[1] for block in units)
    # From the smaller of the two Gram matrices.
    if n <= p:
        return np.linalg.eigh(sum(block @ block.T for block in units))[1][:, : -count - 1 : -1]
    joined = np.hstack(units) if len(units) > 1 else units[0]
    loadings = np.linalg.eigh(joined.T @ joined)[1][:, : -count - 1 : -1]
    return np.linalg.qr(joined @ loadings)[0]


def _orthonormal(terms: np.ndarray) -> np.ndarray:
    basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    return basis[:, sizes > EXPLAINED * sizes[0]]
