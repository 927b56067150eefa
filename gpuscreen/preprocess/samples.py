"""Choose the samples to use: by name, by the sample sheet, and by having their covariates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import positions
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.conditions import rows_matching
from gpuscreen.preprocess.covariates import Names, listed

SkipSamples = Annotated[
    Names, About("Samples to leave out, by name or by a pattern such as 'QC*'.")
]


@dataclass(frozen=True, kw_only=True)
class SampleOptions:
    where: Annotated[
        Names,
        About(
            "Use only the samples whose row of the sample sheet matches, as in lineage=B or age>30."
        ),
    ] = None
    skip_samples: SkipSamples = None


def with_names_as_text(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Python callers may give names as numbers, or in any container."""
    spelled = dict(keywords)
    for option in ("skip_samples", "compare", "variables"):
        if (names := keywords.get(option)) is not None:
            names = sorted(names, key=str) if isinstance(names, set | frozenset) else names
            spelled[option] = list(map(str, np.ravel(np.array(names, object))))
    # Having nothing to skip is no mistake, unlike having nothing to compare.
    return spelled | {name: None for name in ("where", "skip_samples") if spelled.get(name) == []}


def selected(matrices: list[Matrix], options: Any) -> list[Matrix]:
    """Matrices that have separate samples, each with those that the options choose."""
    skipped, matching = (
        skipped_in(matrices, options.skip_samples),
        _matching(matrices, options.where),
    )
    return [keeping(*each, options)[0] for each in zip(matrices, skipped, matching, strict=True)]


def selected_in_both(
    a: Matrix, b: Matrix, options: Any, known: Sequence[Matrix]
) -> tuple[Matrix, Matrix]:
    """The same samples of two aligned matrices. The `known` may have others, which can be named."""
    in_a, in_b, *_ = skipped_in([a, b, *known], options.skip_samples)
    a, kept = keeping(a, in_a | in_b, _matching([a], options.where)[0], options)
    return a, b if len(kept) == b.n else b.take_samples(kept)


def skipped_in(matrices: Sequence[Matrix], typed: Names) -> list[np.ndarray]:
    """For each matrix, which samples are named. Those without names go by their positions."""
    if not typed:
        return [np.zeros(matrix.n, bool) for matrix in matrices]
    any_named = any(matrix.samples for matrix in matrices)
    each = [
        list(map(str, matrix.samples or ([] if any_named else range(matrix.n))))
        for matrix in matrices
    ]
    names, wanted = [name for sample_names in each for name in sample_names], set[str]()
    for pattern in listed(typed):
        fitting = (
            []
            if pattern in names
            else [name for name in names if fnmatchcase(name.casefold(), pattern.casefold())]
        )
        is_pattern = fitting and any(mark in pattern for mark in "*?")
        wanted.update(
            fitting
            if is_pattern
            else (names[k] for k in positions([pattern], names, "the samples"))
        )
    return [
        pd.Index(names).isin(wanted) if names else np.zeros(matrix.n, bool)
        for names, matrix in zip(each, matrices, strict=True)
    ]


def _matching(matrices: list[Matrix], where: Names) -> list[np.ndarray]:
    if not where:
        return [np.ones(matrix.n, bool) for matrix in matrices]
    sheets = [matrix.sample_info for matrix in matrices if matrix.sample_info is not None]
    if len(sheets) < len(matrices):
        raise InputError(
            "where chooses samples by their sample sheet, and there is none. Give one as "
            "sample_sheet, or name samples in skip_samples."
        )
    # Together, since a value need not occur in every matrix.
    matching = rows_matching(pd.concat(sheets, join="inner", ignore_index=True), listed(where))
    return np.split(matching, np.cumsum([matrix.n for matrix in matrices[:-1]], dtype=int))


def keeping(
    matrix: Matrix, skipped: np.ndarray, matching: np.ndarray, options: Any
) -> tuple[Matrix, np.ndarray]:
    """The samples in use, with their groups merged and covariates typed; and their positions."""
    kept, notes = np.flatnonzero(matching & ~skipped), []
    if skipped.any():
        names = matrix.name_samples(np.flatnonzero(skipped))
        notes.append(f"{skipped.sum():,} of the samples were skipped: {names}.")
    if options.where:
        conditions = ", ".join(listed(options.where))
        notes.append(
            f"{len(kept):,} of the {matrix.n:,} samples match {conditions}, and were used."
        )
    if len(kept) < min(matrix.n, 3):
        raise InputError(
            f"where and skip_samples leave {len(kept)} of the {matrix.n:,} samples, which is too "
            "few. Loosen them."
        )
    if len(kept) < matrix.n:
        matrix = replace(matrix.take_samples(kept), notes=[*matrix.notes, *notes])
    for option in ("by", "groups"):
        for name in listed(getattr(options, option, None)):
            matrix = sample_sheet.with_groups_merged(matrix, name, option)
    if not hasattr(options, "covariates"):
        return matrix, kept
    for name in covariates.in_sheet(matrix, options):
        matrix = sample_sheet.with_groups_merged(matrix, name, "covariates")
    matrix, complete = covariates.typed(matrix, options)
    return matrix, kept[complete]
