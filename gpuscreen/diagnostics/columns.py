"""How much of the variance each column of a sample sheet explains, and which go together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import quoted
from gpuscreen.preprocess import covariates
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime.threads import single_threaded_blas

MOST_COLUMNS = 50
MOST_COMPARED = 12
VALUES_USED = 1 << 17
FEWEST_USED = 192
NOTABLE_SHARE = 0.02
# A correlation, or Cramér's V, of 0.5.
CONFOUNDED = 0.25


@dataclass(frozen=True, kw_only=True)
class Column:
    column: Annotated[str, About("A column of the sample sheet.")]
    groups: Annotated[int, About("Its groups; 0 for a measurement.")]
    share: Annotated[
        float, About("The mean share of a variable's variance that it explains, beyond chance.")
    ]
    confounded_with: Annotated[
        str, About("The columns that largely go with it, joined by commas; empty for none.")
    ]


Columns = Annotated[
    pd.DataFrame | None,
    About("The usable columns of the sample sheet, those that explain most first.", row=Column),
]


def explained(sides: Sequence[UnitVectors]) -> pd.DataFrame | None:
    """Averaged over the matrices or treatments that have each column. None if there is none."""
    shares, groups, confounded = dict[str, list[float]](), dict[str, int](), dict[str, list[str]]()
    for side in sides:
        usable = covariates.usable_columns(side.data.matrix, MOST_COLUMNS)
        if not usable:
            continue
        count = min(max(VALUES_USED // side.n, FEWEST_USED), len(side))
        units = side.by_sample(np.linspace(0, len(side) - 1, count).astype(int))
        with single_threaded_blas():
            own = {name: _share(units, values) for name, values in usable.items()}
            leading = sorted(own, key=own.__getitem__, reverse=True)[:MOST_COMPARED]
            for a, b in combinations(leading, 2):
                if _association(usable[a], usable[b]) > CONFOUNDED:
                    confounded.setdefault(a, []).append(b)
                    confounded.setdefault(b, []).append(a)
        for name, values in usable.items():
            shares.setdefault(name, []).append(own[name])
            groups[name] = max(groups.get(name, 0), len(getattr(values, "categories", ())))
    means = {name: sum(each) / len(each) for name, each in shares.items()}
    rows = [
        (name, groups[name], means[name], ", ".join(dict.fromkeys(confounded.get(name, ()))))
        for name in sorted(means, key=means.__getitem__, reverse=True)
    ]
    headings = ["column", "groups", "share", "confounded_with"]
    return pd.DataFrame(rows, columns=headings) if rows else None


def in_words(columns: pd.DataFrame | None, most: int = 4) -> str | None:
    """The columns that explain a notable share, if any do."""
    if columns is None or not len(notable := columns[columns["share"] >= NOTABLE_SHARE][:most]):
        return None
    shares = zip(notable["column"], notable["share"], strict=True)
    text = ", ".join(f"{quoted(name)} {share:.0%}" for name, share in shares) + "."
    pairs = [
        f"{quoted(a.column)} and {quoted(b.column)}"
        for a, b in combinations(notable.itertuples(), 2)
        if f", {b.column}, " in f", {a.confounded_with}, "
    ]
    if pairs:
        text += f" Confounded, so that adjusting for one weakens the other: {'; '.join(pairs)}."
    return text


def _basis(values: covariates.Typed) -> np.ndarray:
    """Samples x terms, orthonormal. They span the column's effects and the intercept."""
    if isinstance(values, pd.Categorical):
        terms = (values.codes[:, None] == np.unique(values.codes)).astype(float)
    else:
        terms = np.column_stack([np.ones(len(values)), values - values[0]])
        terms[:, 1] /= np.abs(terms[:, 1]).max() or 1
        terms[:, 1] -= terms[:, 1].mean()
    lengths = np.linalg.norm(terms, axis=0)
    return terms[:, lengths > 0] / lengths[lengths > 0]


def _beyond_chance(share: float, terms: int, n: int) -> float:
    """As in an adjusted R squared."""
    return max(1 - (1 - share) * (n - 1) / (n - terms), 0.0) if n > terms else 0.0


def _share(units: np.ndarray, values: covariates.Typed) -> float:
    if not (present := ~pd.isna(values)).all():
        units = units[:, present] - units[:, present].mean(axis=1, keepdims=True)
    basis, total = _basis(values[present]), np.vdot(units, units)
    return _beyond_chance(np.square(units @ basis).sum() / (total or 1), *basis.shape[::-1])


def _association(a: covariates.Typed, b: covariates.Typed) -> float:
    """The share of the simpler column that the other explains: r, eta or Cramér's V, squared."""
    if (present := ~(pd.isna(a) | pd.isna(b))).sum() < 3:
        return 0.0
    first, second = _basis(a[present]), _basis(b[present])
    fewer, more = sorted([first.shape[1], second.shape[1]])
    if fewer < 2:
        return 0.0
    return _beyond_chance((np.square(first.T @ second).sum() - 1) / (fewer - 1), more, len(first))
