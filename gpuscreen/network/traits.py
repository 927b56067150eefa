"""Test each eigengene against each usable column of the sample sheet."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.correlation.thresholds.p_values import fdr_adjusted
from gpuscreen.errors import InputError, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.network.preparing import headings
from gpuscreen.network.result import TraitTest, table_of
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.adjust import EXPLAINED
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step
from gpuscreen.runtime import storage

FEWEST_DEGREES = 3
SHUFFLES = (200, 5_000)
"""With very many samples, and with few."""
_SHUFFLED_VALUES = 1 << 21
_CELLS_CHECKED = 2_000
_TIED = 1e-5  # Covers float32, so that a shuffle which repeats the groups ties with them.

Traits = dict[str, covariates.Typed]


def traits_of(matrix: Matrix, options: covariates.Options) -> Traits:
    """The usable columns of the sample sheet, other than the covariates."""
    traits = covariates.usable_columns(matrix)
    for option in ("factors", "continuous"):
        for heading, name in headings(matrix, options, option).items():
            values = sample_sheet.column(matrix, name, option, blanks_allowed=True)
            column = covariates.typed_column(values, name, True, option == "continuous")
            traits |= {str(heading): column} if pd.Series(column).nunique() > 1 else {}
    regressed_out = [*map(str, headings(matrix, options, "covariates"))]
    return {name: column for name, column in traits.items() if name not in regressed_out}


def check_numbers(matrix: Matrix, options: covariates.Options) -> Iterator[Step]:
    """One cell such as ">89" makes a measurement groups, or else a column of labels."""
    factors = headings(matrix, options, "factors")
    for heading, values in () if matrix.sample_info is None else matrix.sample_info.items():
        if heading in factors or values.dtype.kind in "biuf" or values.dtype == "category":
            continue
        cells = values.head(_CELLS_CHECKED)
        if cells.tolist() == list(matrix.samples or ())[:_CELLS_CHECKED]:
            continue
        try:
            sample_sheet.as_numbers(cells[~sample_sheet.blanks(cells)], str(heading))
        except InputError as error:
            yield Step("check traits", note=f"A trait was not tested as a measurement. {error}")


def tested(
    side: UnitVectors, eigengenes: np.ndarray, traits: Traits, seed: int
) -> tuple[pd.DataFrame, Step]:
    """A row for each of the `eigengenes`, which are unit rows, and each trait."""
    traits = traits if len(eigengenes) else {}
    shuffles = int(np.clip(_SHUFFLED_VALUES // side.n, *SHUFFLES)) if traits else 0
    orders = np.tile(np.arange(side.n), (shuffles, 1))
    np.random.default_rng(seed).permuted(orders, axis=1, out=orders)
    outcomes = {name: _test(side, eigengenes, column) for name, column in traits.items()}
    parts = {name: test for name, test in outcomes.items() if test is not None}
    table = table_of(TraitTest)
    if parts:
        rows = (test.rows.assign(trait=name) for name, test in parts.items())
        table = pd.concat(rows, ignore_index=True)
        # Pooled, since a small study has too few arrangements for a test's own to be rare.
        each = [test.reached(table["p_unadjusted"].to_numpy(), orders) for test in parts.values()]
        table["p_shuffled"] = np.mean(each, axis=0)
    p = np.maximum(table["p_unadjusted"].to_numpy(), table["p_shuffled"].to_numpy())
    table["p_value"] = fdr_adjusted(np.log(np.maximum(p, np.finfo(float).tiny)))
    order = np.lexsort((-table["r"].abs().to_numpy(), p))
    skipped = [name for name in traits if name not in parts]
    note = (
        "Traits that have too few samples, or that go wholly with what was regressed out, were not "
        f"tested: {some_of(skipped, 8)}."
    )
    details = {"tested": list(parts), "shuffles": shuffles, "skipped": skipped}
    return table_of(TraitTest, table.take(order)), Step(
        "traits", details, note if skipped else None
    )


class _Test(NamedTuple):
    """One trait against every eigengene, on the samples that have a value."""

    rows: pd.DataFrame
    eigengenes: np.ndarray
    basis: np.ndarray
    """Of the trait, once the `design` is regressed out."""
    design: np.ndarray

    def reached(self, p: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """The share of its shuffled tests that reach each p-value, by Freedman and Lane's method.

        Eigengenes are often far from Gaussian, and with small groups the F test then errs.
        """
        (n, tested_terms), reached = self.basis.shape, np.zeros(len(p))
        degrees = n - self.design.shape[1] - tested_terms
        needed = special.betainccinv(tested_terms / 2, degrees / 2, np.maximum(p, 1e-300)) - _TIED
        orders = orders[orders < n].reshape(-1, n) if n < orders.shape[1] else orders
        terms = np.hstack([self.basis, self.design]).T.astype(np.float32)
        columns = self.eigengenes.T.astype(np.float32)
        for part in storage.column_parts(terms.size, len(orders)):
            squares = np.square(terms.take(orders[part], axis=1) @ columns)
            left = np.maximum(1 - squares[tested_terms:].sum(axis=0), _TIED)
            shares = np.sort(squares[:tested_terms].sum(axis=0) / left, axis=None)
            reached += len(shares) - np.searchsorted(shares, needed.astype(np.float32))
        return reached / (len(orders) * len(self.eigengenes))


def _test(side: UnitVectors, eigengenes: np.ndarray, column: covariates.Typed) -> _Test | None:
    """The F test of the trait, in a model that has what was regressed out. None if it cannot be."""
    known = ~pd.isna(column)
    column, fit = column[known], side.adjustment
    roots = fit.root_weights[known] if fit else np.ones(known.sum())
    design = _basis(fit.design[known] if fit else roots[:, None])
    if isinstance(column, pd.Categorical):
        terms = np.equal.outer(column.codes, np.arange(1, len(column.categories))) * 1.0
    else:
        terms = (column - column[0])[:, None] / np.abs(column - column[0]).max()
    terms = terms * roots[:, None]
    residuals = terms - design @ (design.T @ terms)
    basis = _basis(residuals, float(np.linalg.norm(terms)))
    tested_terms = basis.shape[1]
    if (
        not tested_terms
        or (degrees := len(column) - design.shape[1] - tested_terms) < FEWEST_DEGREES
    ):
        return None
    values = eigengenes[:, known]
    values = values - values @ design @ design.T
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)
    shares = np.minimum(np.square(values @ basis).sum(axis=1), 1)
    r, group = np.sqrt(shares), np.full(len(values), "", object)
    if terms.shape[1] == 1:
        r = np.copysign(r, values @ residuals[:, 0])
    if isinstance(column, pd.Categorical):
        means = pd.DataFrame(values.T / roots[:, None]).groupby(column.codes).mean().to_numpy()
        # A group of one sample is often the highest, and says little.
        means = np.where(np.bincount(column.codes)[:, None] > 1, means, -np.inf)
        group[:] = column.categories[means.argmax(axis=0) if terms.shape[1] > 1 else 1]
    p = special.betaincc(tested_terms / 2, degrees / 2, shares)
    rows = pd.DataFrame(
        {
            "module": np.arange(1, len(values) + 1),
            "groups": len(column.categories) if isinstance(column, pd.Categorical) else 0,
            "group": group,
            "n": len(column),
            "r": r,
            "p_unadjusted": p,
        }
    )
    return _Test(rows, values, basis, design)


def _basis(terms: np.ndarray, scale: float = 1.0) -> np.ndarray:
    basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    return basis[:, sizes > EXPLAINED * scale]
