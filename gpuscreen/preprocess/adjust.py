"""Regress covariates and principal components out of the variables, with sample weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.errors import InputError, quoted
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.preprocessed import Draft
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


def adjust(drafts: list[Draft], options: ScreenOptions, threads: int) -> Adjustment:
    """Replace the values of `drafts`, which share their samples, by the same model's residuals."""
    lead = drafts[0]
    model = covariates.Model.of(lead.matrix, options.covariates)
    _check_room(lead, model.most_groups - 1)  # Before a column is made for each.
    terms, continuous = model.design_matrix(), bool(model.continuous)
    if options.covariates:
        lead.note(f"Regressed out {model}.")
    _check_room(lead, _orthonormal(terms).shape[1] - 1 + options.remove_pcs)

    def units(roots: np.ndarray) -> list[np.ndarray]:
        return [_residuals(draft.values, terms, roots, threads)[0] for draft in drafts]

    roots = _root_weights(lead, terms, options.sample_weights, units)
    if options.remove_pcs:
        components = _leading_components(units(roots), options.remove_pcs)
        terms = np.hstack([terms, components / roots[:, None]])
    for draft in drafts:
        residuals, constant, explained = _residuals(draft.values, terms, roots, threads)
        kept = draft.drop(
            {"constant": constant, "explained entirely by what was regressed out": explained}
        )
        draft.unadjusted, draft.values = draft.values, residuals
        if not kept.all():
            draft.values = storage.take_variables(residuals, np.flatnonzero(kept))
    cells, strata = np.unique(terms, axis=0, return_inverse=True)
    grouped = not (continuous or options.remove_pcs or options.sample_weights)
    design = _orthonormal(terms * roots[:, None])
    # Crossing several covariates can leave most samples alone in their cell, with nothing to swap.
    grouped &= len(cells) <= max(len(terms) / 2, design.shape[1])
    if options.remove_pcs:
        lead.note(f"Regressed out the first {options.remove_pcs} of the principal components.")
    return Adjustment(design, roots, strata.ravel() if grouped else None)


def _check_room(draft: Draft, terms: int) -> None:
    if draft.matrix.n - terms < 3:
        raise InputError(
            f"Regressing out {terms} terms leaves nothing to correlate in the {draft.matrix.n} "
            f"samples of {draft.name}. Use at most {draft.matrix.n - 3}: each principal component, "
            "number, and group after a covariate's first is one. If a measurement was taken for "
            "groups, name it in continuous."
        )


def _root_weights(
    lead: Draft,
    terms: np.ndarray,
    name: str | None,
    units: Callable[[np.ndarray], list[np.ndarray]],
) -> np.ndarray:
    """What each sample is multiplied by: the square root of its weight."""
    roots = np.ones(lead.matrix.n)
    if name == "auto":
        for _ in range(WEIGHTING_ROUNDS):
            free = 1 - (_orthonormal(terms * roots[:, None]) ** 2).sum(axis=1)
            shares = np.zeros(len(roots))
            for block in _blocks(units(roots)):
                shares += _lengths(block.T) ** 2
            usable = (free > EXPLAINED) & (shares > 0)
            roots[usable] /= np.sqrt(shares[usable] / free[usable] * free.sum() / shares.sum())
        lead.note(
            f"Estimated sample weights span a factor of {(roots.max() / roots.min()) ** 2:.3g}."
        )
    elif name:
        weights = sample_sheet.as_numbers(
            sample_sheet.column(lead.matrix, name, "sample_weights"), name
        )
        if weights is None or not (weights > 0).all():
            raise InputError(
                f"sample_weights must be numbers above 0, and {quoted(name)} has others. "
                "To give a sample no weight, remove it."
            )
        roots = np.sqrt(weights)
        lead.note(f"Samples were weighted by {quoted(name)}.")
    return roots / roots.max()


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


def _blocks(matrices: list[np.ndarray]) -> Iterator[np.ndarray]:
    return (block for values in matrices for _, block in storage.blocks(values))


def _leading_components(units: list[np.ndarray], count: int) -> np.ndarray:
    n, p = len(units[0]), sum(own.shape[1] for own in units)
    if count >= p - 1:
        raise InputError(
            f"remove_pcs={count} leaves nothing of {p} variables. Remove far fewer than there are."
        )
    # From the smaller of the two Gram matrices.
    if n <= p:
        return np.linalg.eigh(sum(own @ own.T for own in units))[1][:, -count:]
    joined = np.hstack(units) if len(units) > 1 else units[0]
    loadings = np.linalg.eigh(joined.T @ joined)[1][:, : -count - 1 : -1]
    return np.linalg.qr(joined @ loadings)[0]


def _orthonormal(terms: np.ndarray) -> np.ndarray:
    basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    return basis[:, sizes > EXPLAINED * sizes[0]]
