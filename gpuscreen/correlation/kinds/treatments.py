"""Treatments with the same variables: one matrix each, or the groups of one matrix."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess import alignment, samples
from gpuscreen.preprocess.covariates import Names, listed
from gpuscreen.preprocess.preprocessed import Preprocessed

CheckCount = Callable[[int, str], None]
"""Refuses a number of treatments. The text says where it comes from, such as "compare names"."""


def check_compare(by: str | None, compare: Names) -> None:
    if compare and by is None:
        raise InputError("compare picks among the groups of a column. Name that column in by.")


def aligned_treatments(
    matrices: list[Matrix], names: list[str] | None, options: Any, check_count: CheckCount
) -> tuple[list[Preprocessed], list[str]]:
    matrices = samples.selected(matrices, options)
    if options.by is None:
        check_count(len(matrices), "this has")
        names = names or _names_of(matrices)
    else:
        names, matrices = _split(matrices, options.by, listed(options.compare), check_count)
    first, *others = (
        alignment.with_variables_of(matrices[0], matrix, f"treatment {quoted(name)}")
        for name, matrix in zip(names, matrices, strict=True)
    )
    every = pd.Index([str(sample) for matrix in matrices for sample in matrix.samples or ()])
    if repeats := every[every.duplicated()].tolist():
        first = first.recording(
            "match samples",
            f"Sample names repeat among the treatments: {some_of(repeats)}. If they are the "
            "same samples, the error rates are too low: they assume separate ones.",
        )
    return [first, *others], names


def _names_of(matrices: Sequence[Matrix]) -> list[str]:
    """The files' names if they tell the treatments apart, and otherwise numbers from 1."""
    names = [PurePath(matrix.source or "").name.partition(".")[0] for matrix in matrices]
    distinct = all(names) and len(set(names)) == len(names)
    return names if distinct else [str(k + 1) for k in range(len(names))]


def _split(
    matrices: list[Matrix], by: str, compare: list[str], check_count: CheckCount
) -> tuple[list[str], list[Matrix]]:
    if len(matrices) != 1:
        raise InputError(
            "by splits one matrix into treatments. With several matrices, leave it out."
        )
    (whole,) = matrices
    groups = alignment.split(whole, by, compare)
    check_count(len(groups), "compare names" if compare else f"{quoted(by)} has")
    if blank := whole.n - sum(map(len, groups.values())):
        why = f"are in other groups of {quoted(by)}" if compare else f"have no {quoted(by)}"
        note = f"{blank:,} of the samples {why}, and were left out."
        whole = replace(whole, notes=[*whole.notes, note])
    return list(groups), list(map(whole.take_samples, groups.values()))
