"""Tell a sample sheet's groups from its measurements, and make a design matrix of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Protocol, Self, cast

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import spellings
from gpuscreen.parsing.spelling import is_whole, is_zero_padded
from gpuscreen.preprocess import sample_sheet

Names = str | Sequence[str] | None
Typed = pd.Categorical | np.ndarray
"""A column as groups or as a measurement, with NaN where it is blank."""
Covariates = Annotated[Names, About("Columns of the sample sheet to regress out.")]
Factors = Annotated[Names, About("Those of the covariates whose numbers name groups.")]
Continuous = Annotated[Names, About("Those of the covariates whose numbers are measurements.")]

# Taking a measurement for so few groups costs little, and allows for a curved effect.
FEW_GROUPS = 12
MOST_USABLE_GROUPS = 200
# Whole numbers may name groups if this share of the samples have theirs in common with another.
SHARED_VALUES = 0.75
# Of a heading's words, any may say that it is a measurement. Only the last names groups, since
# "patient_weight" does not. Days and doses may be either.
_MEASUREMENT = re.compile(r"\b(age|bmi|depth|height|length|mass|order|pmi|read|rin|weight)s?\b")
_GROUPS = re.compile(
    r"\b(animal|array|batch|block|cage|cent(er|re)|chip|cluster|cohort|donor|family|flowcell|group"
    r"|id|individual|lane|leiden|line|litter|louvain|mouse|pair|participant|patient|plate|plex|pool"
    r"|replicate|run|site|slide|subject)(e?s)?( (code|no|nr|num|number))?$"
)


class Options(Protocol):
    @property
    def covariates(self) -> Names: ...
    @property
    def factors(self) -> Names: ...
    @property
    def continuous(self) -> Names: ...


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def in_sheet(matrix: Matrix, options: Options) -> list[str]:
    """The covariates that are meant as columns of the sample sheet. The others name variables."""
    names = listed(options.covariates)
    if not getattr(options, "covariates_may_be_variables", False):
        return names
    headings = [] if matrix.sample_info is None else list(map(str, matrix.sample_info.columns))
    return [name for name in names if spellings(name, headings)]


def usable_columns(matrix: Matrix, most: int | None = None) -> dict[str, Typed]:
    """The first `most` columns of the sample sheet that vary, and do not just label the samples.

    They are read as covariates are, except that numbers which could be either are a measurement.
    """
    usable: dict[str, Typed] = {}
    for heading, values in () if matrix.sample_info is None else matrix.sample_info.items():
        if len(usable) == most:
            break
        column = _as_usable(values, str(heading))
        present = column[~pd.isna(column)]
        limit = len(present)
        if isinstance(column, pd.Categorical):
            limit = min(2 * len(present) // 3, MOST_USABLE_GROUPS)
        if len(present) >= 3 and 2 <= len(pd.unique(present)) <= limit:
            usable[str(heading)] = column
    return usable


def _as_usable(values: pd.Series, name: str) -> Typed:
    """Each distinct cell is read once, since a sheet may have a row for every cell of a tissue."""
    numbers: np.ndarray | None = None
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(float, na_value=np.nan)
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    else:
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # Cells that hold lists.
            codes, distinct = pd.factorize(values.map(str))
        cells = pd.Series(np.asarray(distinct, object))
        cells = cells.where(~sample_sheet.blanks(cells), None)
        if values.dtype != "category" and not _zero_padded(cells):
            with suppress(InputError):
                numbers = sample_sheet.as_numbers(cells, name)
        if numbers is None:
            groups = _groups(sample_sheet.spelled_alike(cells))
            return groups.take(codes, allow_fill=True)
        numbers = np.append(numbers, np.nan)[codes]
    with suppress(InputError):
        if _numbers_are_groups(numbers[~np.isnan(numbers)], name):
            return pd.Categorical(numbers).rename_categories(lambda level: f"{level:.15g}")
    return numbers


def typed(matrix: Matrix, options: Options) -> tuple[Matrix, np.ndarray]:
    """The samples that have every covariate, and their positions in `matrix`.

    In the sample sheet of the result, each covariate is a categorical or a column of floats.
    """
    given = {
        "covariates": in_sheet(matrix, options),
        "factors": listed(options.factors),
        "continuous": listed(options.continuous),
    }
    names, factors, continuous = (
        {sample_sheet.heading(matrix, name, option): name for name in its_names}
        for option, its_names in given.items()
    )
    if both := [name for heading, name in factors.items() if heading in continuous]:
        raise InputError(f"Both factors and continuous name {some_of(both)}. Keep it in one.")
    if unused := [name for heading, name in (factors | continuous).items() if heading not in names]:
        raise InputError(
            f"factors and continuous say how covariates are read, and {some_of(unused)} is not "
            "among the covariates. Add it to them."
        )
    if not names:
        return matrix, np.arange(matrix.n)
    sheet = cast(pd.DataFrame, matrix.sample_info).copy()
    for heading, name in names.items():
        values = sample_sheet.column(matrix, name, "covariates", blanks_allowed=True)
        is_groups = heading in factors or isinstance(sheet[heading].dtype, pd.CategoricalDtype)
        sheet[heading] = typed_column(values, name, is_groups, heading in continuous)
    return _complete_samples(replace(matrix, sample_info=sheet), sheet[list(names)].isna())


def typed_column(
    values: pd.Series, name: str, is_groups: bool, is_continuous: bool
) -> pd.Categorical | np.ndarray:
    """As groups or as floats. Unless one of those is known, the values and the name decide."""
    if is_continuous:
        return _measurements(values, name)
    return _groups(values) if is_groups else _groups_or_measurements(values, name)


def _complete_samples(matrix: Matrix, blank: pd.DataFrame) -> tuple[Matrix, np.ndarray]:
    lacking = blank.any(axis=1).to_numpy()
    kept = np.flatnonzero(~lacking)
    if not lacking.any():
        return matrix, kept
    columns = " or ".join(map(quoted, blank.columns[blank.any()]))
    if len(kept) < 3:
        raise InputError(
            f"{matrix.n - len(kept):,} of the {matrix.n:,} samples have no {columns}, which leaves "
            "too few. Fill in the sample sheet, or use other covariates."
        )
    note = (
        f"{matrix.n - len(kept):,} of the samples have no {columns}, and were left out: "
        f"{matrix.name_samples(np.flatnonzero(lacking))}."
    )
    return replace(matrix.take_samples(kept), notes=[*matrix.notes, note]), kept


def _groups(values: pd.Series) -> pd.Categorical:
    # A spreadsheet or pandas may have written batch 3 as 3.0.
    labels = sample_sheet.as_text(values).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return pd.Categorical(labels.astype(object).where(values.notna()).tolist())


def _measurements(values: pd.Series, name: str) -> np.ndarray:
    if (numbers := sample_sheet.as_numbers(values, name)) is None:
        raise InputError(
            f"continuous names {quoted(name)}, which holds text such as "
            f"{some_of(values.dropna().unique().tolist())}. Give numbers, or leave it to be groups."
        )
    return numbers


def _zero_padded(values: pd.Series) -> bool:
    return any(is_whole(cell) and is_zero_padded(cell) for cell in sample_sheet.as_text(values))


def _groups_or_measurements(values: pd.Series, name: str) -> Typed:
    if _zero_padded(values):
        return _groups(values)
    numbers = sample_sheet.as_numbers(values, name)
    if numbers is None or _numbers_are_groups(numbers[~np.isnan(numbers)], name):
        return _groups(values)
    return numbers


def _numbers_are_groups(numbers: np.ndarray, name: str) -> bool:
    """Whether numbers name groups, as far as they and their heading show."""
    levels, sizes = np.unique(numbers, return_counts=True)
    if len(levels) <= 2:
        return True
    if (levels != np.rint(levels)).any():
        return False
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if _GROUPS.search(words):
        return True
    if _MEASUREMENT.search(words):
        return False
    counts_up = levels[0] in (0, 1) and levels[-1] - levels[0] == len(levels) - 1
    if len(levels) <= len(numbers) / 2 and (len(levels) <= FEW_GROUPS or counts_up):
        return True
    if sizes[sizes > 1].sum() < SHARED_VALUES * len(numbers):
        return False
    raise InputError(
        f"{quoted(name)} has {len(levels):,} whole numbers among {len(numbers):,} samples, so it "
        f"could name groups or be a measurement. List it in {option_name('factors')} if it names "
        f"groups, such as patients, or in {option_name('continuous')} if it is a measurement, "
        "such as age."
    )


@dataclass(frozen=True, eq=False)
class Model:
    """The covariates of a matrix that has been through `typed`."""

    n: int
    columns: dict[str, pd.Series]

    @classmethod
    def of(cls, matrix: Matrix, covariates: Names) -> Self:
        names = {
            sample_sheet.heading(matrix, name, "covariates"): name for name in listed(covariates)
        }.values()
        return cls(
            matrix.n, {name: sample_sheet.column(matrix, name, "covariates") for name in names}
        )

    @property
    def factors(self) -> list[str]:
        return [name for name, values in self.columns.items() if values.dtype == "category"]

    @property
    def continuous(self) -> list[str]:
        return [name for name in self.columns if name not in self.factors]

    @property
    def most_groups(self) -> int:
        return max((self.columns[name].nunique() for name in self.factors), default=1)

    def strata(self) -> np.ndarray:
        """A number for each sample, shared by those that agree in every factor."""
        codes = [pd.factorize(self.columns[name])[0] for name in self.factors]
        return np.unique([np.zeros(self.n), *codes], axis=1, return_inverse=True)[1].ravel()

    def design_matrix(self) -> np.ndarray:
        """The intercept, each group after a factor's first, and each measurement, centred."""
        terms = [np.ones((self.n, 1))]
        for name, values in self.columns.items():
            if name in self.factors:
                codes, levels = pd.factorize(values)
                terms.append(codes[:, None] == np.arange(1, len(levels)))
            else:
                # Taking away one value first is exact where the mean dwarfs the spread.
                term = values.to_numpy(float)[:, None] - values.iloc[0]
                term /= np.abs(term).max() or 1
                terms.append(term - term.mean())
        return np.hstack(terms)

    def __str__(self) -> str:
        return ", ".join(
            f"{name!r} (as {f'{values.nunique()} groups' if name in self.factors else 'a number'})"
            for name, values in self.columns.items()
        )
