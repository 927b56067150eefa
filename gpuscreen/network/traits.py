"""Test each eigengene against each usable column of the sample sheet."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.network.p_values import adjusted
from gpuscreen.network.preparing import headings
from gpuscreen.network.result import TraitTest, table_of
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.adjust import EXPLAINED
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step
from gpuscreen.runtime import storage

MOST_GROUPS = 200
FEWEST_DEGREES = 3
SHUFFLES = (200, 10_000)
"""With very many samples, and with few."""
_SHUFFLED_VALUES = 1 << 21

Values = pd.Categorical | np.ndarray


class Traits(NamedTuple):
    """The columns of a sample sheet that can be tested."""

    columns: dict[str, Values]
    skipped: dict[str, str]
    """The others, with the reason for each."""
    notes: list[str]


def traits_of(matrix: Matrix, options: covariates.Options) -> Traits:
    traits, names = Traits({}, {}, []), [*map(str, matrix.samples or ())]
    regressed_out, factors, continuous = (
        headings(matrix, options, option) for option in ("covariates", "factors", "continuous")
    )
    for heading, cells in () if matrix.sample_info is None else matrix.sample_info.items():
        name = str(heading)
        if heading in regressed_out or [*map(str, cells)] == names:
            continue
        try:
            merged = sample_sheet.with_groups_merged(matrix, name, "traits")
            values = sample_sheet.column(merged, name, "traits", blanks_allowed=True)
            is_groups = heading in factors or isinstance(cells.dtype, pd.CategoricalDtype)
            column = covariates.typed_column(values, name, is_groups, heading in continuous)
        except covariates.GroupsOrNumbers:
            column = covariates.typed_column(values, name, False, True)
            traits.notes.append(
                f"The trait {quoted(name)} was taken for a measurement. If its numbers name "
                f"groups, list it in {option_name('factors')}."
            )
        except InputError as error:
            traits.skipped[name] = "cannot be read"
            traits.notes.append(str(error))
            continue
        if reason := _unusable(column):
            traits.skipped[name] = reason
        else:
            traits.columns[name] = column
    return traits


def _unusable(column: Values) -> str | None:
    sizes = pd.Series(column).value_counts().to_numpy()
    if len(sizes) < 2:
        return "does not vary"
    is_groups = isinstance(column, pd.Categorical)
    if is_groups and (len(sizes) > MOST_GROUPS or sizes[sizes > 1].sum() < sizes.sum() / 2):
        return "has too many groups"
    return None


def tested(
    side: UnitVectors, eigengenes: np.ndarray, traits: Traits, seed: int
) -> tuple[pd.DataFrame, list[Step]]:
    """A row for each of the `eigengenes`, which are unit rows, and each trait."""
    parts, skipped, rng = [], dict(traits.skipped), np.random.default_rng(seed)
    shuffles = int(np.clip(_SHUFFLED_VALUES // side.n, *SHUFFLES))
    columns = traits.columns if len(eigengenes) else {}
    orders = np.tile(np.arange(side.n, dtype=np.int32), (shuffles if columns else 0, 1))
    rng.permuted(orders, axis=1, out=orders)
    for name, column in columns.items():
        outcome = _test(side, eigengenes, column, orders)
        if isinstance(outcome, str):
            skipped[name] = outcome
        else:
            parts.append(outcome.assign(trait=name))
    table = pd.concat(parts, ignore_index=True) if parts else table_of(TraitTest)
    p = np.maximum(table["p_unadjusted"], table["p_shuffled"]).to_numpy(float)
    table["p_value"] = adjusted(np.log(np.maximum(p, np.finfo(float).tiny)))
    order = np.lexsort((-table["r"].abs().to_numpy(), p))
    details = {"tested": [part["trait"].iloc[0] for part in parts], "shuffles": shuffles}
    steps = [Step("read traits", note=note) for note in traits.notes]
    steps.append(Step("traits", details | {"skipped": skipped}, _note(skipped)))
    return table_of(TraitTest, table.take(order)), steps


def _note(skipped: dict[str, str]) -> str | None:
    by_reason = [
        f"{some_of([name for name in skipped if skipped[name] == reason], 5)} ({reason})"
        for reason in dict.fromkeys(skipped.values())
    ]
    return f"Columns not tested as traits: {'; '.join(by_reason)}." if skipped else None


def _test(
    side: UnitVectors, eigengenes: np.ndarray, column: Values, orders: np.ndarray
) -> pd.DataFrame | str:
    """The F test of the trait, in a model that has what was regressed out; or why there is none."""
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
    basis = _basis(residuals, np.linalg.norm(terms))
    if not (tested_terms := basis.shape[1]):
        return "was regressed out"
    if (degrees := len(column) - design.shape[1] - tested_terms) < FEWEST_DEGREES:
        return "has too few samples"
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
    orders = orders[orders < len(column)].reshape(-1, len(column)) if not known.all() else orders
    return pd.DataFrame(
        {
            "module": np.arange(1, len(values) + 1),
            "groups": len(column.categories) if isinstance(column, pd.Categorical) else 0,
            "group": group,
            "n": len(column),
            "r": r,
            "p_unadjusted": p,
            "p_shuffled": _shuffled(values, shares, basis, design, orders),
        }
    )


def _shuffled(
    values: np.ndarray,
    shares: np.ndarray,
    basis: np.ndarray,
    design: np.ndarray,
    orders: np.ndarray,
) -> np.ndarray:
    """How often a shuffled trait explains as much, by Freedman and Lane's method.

    Eigengenes are often far from Gaussian, and with small groups the F test then errs.
    """
    terms, reached = np.hstack([basis, design]).T.astype(np.float32), np.zeros(len(values))
    columns, tested_terms = values.T.astype(np.float32), basis.shape[1]
    for part in storage.column_parts(terms.size, len(orders)):
        squares = np.square(terms.take(orders[part], axis=1) @ columns)
        explained, left = squares[:tested_terms].sum(axis=0), 1 - squares[tested_terms:].sum(axis=0)
        reached += np.count_nonzero(explained >= (shares - 1e-5) * left, axis=0)
    return reached / len(orders)


def _basis(terms: np.ndarray, scale: float = 1.0) -> np.ndarray:
    basis, sizes, _ = np.linalg.svd(terms, full_matrices=False)
    return basis[:, sizes > EXPLAINED * scale]
