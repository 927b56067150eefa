"""Line up the matrices of a screen: samples across a cross screen, variables across treatments."""

import difflib
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from gpuscreen.correlation.options import CrossOptions, PersistentOptions, ScreenOptions
from gpuscreen.correlation.theory.study import MOST_TREATMENTS
from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.runtime import storage


def line_up(
    kind: str, matrices: dict[str, Matrix], options: ScreenOptions
) -> tuple[list[Draft], list[str] | None]:
    """The sides of a screen or its treatments, and the names of the treatments.

    `matrices` are named for their treatments, or else "a" and, in a cross screen, perhaps "b".
    """
    if kind == "cross":
        return _across(matrices["a"], matrices.get("b"), cast(CrossOptions, options)), None
    matrices = {name: covariates.typed(own, options)[0] for name, own in matrices.items()}
    if kind == "auto":
        return [Draft(own) for own in matrices.values()], None
    if (by := cast(PersistentOptions, options).by) is not None:
        if len(matrices) != 1:
            raise InputError(
                "by splits one matrix into treatments. With several matrices, leave it out."
            )
        (whole,) = matrices.values()
        matrices = _split(whole, by)
    return _over_treatments(matrices), list(matrices)


def _across(a: Matrix, b: Matrix | None, options: CrossOptions) -> list[Draft]:
    """The two sides of a cross screen, on the same samples in the same order."""
    named = None if options.variables is None else _named(a, options.variables)
    if b is None:
        if named is None:
            raise InputError(
                "A cross screen needs a second matrix, or the names of some variables to screen "
                "against the rest of the first. Give b, or variables."
            )
        a = covariates.typed(a, options)[0]
        drafts = [Draft(a), Draft(a)]
        drafts[0].wanted, drafts[1].wanted = named, ~named
        return drafts
    a, b, note = _on_shared_samples(a, b)
    a, kept = covariates.typed(_with_sheet_of(a, b), options)
    b = b if len(kept) == b.n else b.take_samples(kept)
    drafts = [Draft(a, "matrix a"), Draft(b, "matrix b")]
    drafts[0].wanted = named
    drafts[0].notes += note
    return drafts


def _with_sheet_of(a: Matrix, b: Matrix) -> Matrix:
    """`a`, with the columns that only the sample sheet of `b` has."""
    if b.sample_info is None:
        return a
    own = pd.DataFrame(index=range(a.n)) if a.sample_info is None else a.sample_info
    further = b.sample_info.drop(columns=own.columns, errors="ignore")
    return replace(a, sample_info=pd.concat([own, further.set_axis(own.index)], axis=1))


def _named(matrix: Matrix, variables: str | Sequence[str]) -> np.ndarray:
    names = pd.Index(list(map(str, matrix.variables or range(matrix.p))))
    asked = pd.Index([variables] if isinstance(variables, str) else list(variables))
    loose = asked[~asked.isin(names)]
    folded = names.str.casefold()
    if len(unknown := loose[~loose.str.casefold().isin(folded)]):
        close = difflib.get_close_matches(unknown[0][:60], names[:100_000], n=3)
        raise InputError(
            f"variables names {some_of(unknown.tolist())}, which the first matrix does not have. "
            f"Its names are like {some_of(close or names[:3].tolist())}."
        )
    return names.isin(asked) | folded.isin(loose.str.casefold())


def _on_shared_samples(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix, list[str]]:
    if a.samples is None or b.samples is None:
        if a.n != b.n:
            raise InputError(
                f"Matrix a has {a.n:,} samples and matrix b has {b.n:,}. Give the same samples in "
                "the same order, or name them in both, and check where the variables are."
            )
        one_named = a.samples is not None or b.samples is not None
        return (
            a,
            b,
            ["One matrix has no sample names, so samples were matched by order."] * one_named,
        )
    if list(a.samples) == list(b.samples):
        return a, b, []
    in_b = _places(a.samples, b.samples, "samples", "the two matrices")
    shared = np.flatnonzero(in_b >= 0)
    if len(shared) < 3:
        raise InputError(
            f"The matrices have {len(shared)} sample names in common, and need at least 3. "
            f"Matrix a has {some_of(a.samples)}; b has {some_of(b.samples)}. Name them alike."
        )
    note = "Samples were matched by name."
    if len(shared) < max(a.n, b.n):
        note += (
            f" {len(shared):,} are in both matrices; {a.n - len(shared):,} only in a and "
            f"{b.n - len(shared):,} only in b were left out."
        )
    return a.take_samples(shared), b.take_samples(in_b[shared]), [note]


def _places(
    names: Sequence[Hashable], others: Sequence[Hashable], what: str, of: str
) -> np.ndarray:
    """Where each of `names` is among `others`, or -1. The number 1 matches the text '1'."""
    indices = [pd.Index(list(map(str, labels))) for labels in (names, others)]
    for index in indices:
        if not index.is_unique:
            raise InputError(
                f"The {what} of {of} cannot be matched by name, because these repeat: "
                f"{some_of(index[index.duplicated()].unique().tolist())}. "
                "Make the names unique, or give the same ones in the same order."
            )
    return indices[1].get_indexer(indices[0])


def _split(matrix: Matrix, by: str) -> dict[str, Matrix]:
    """One matrix for each value of a column of the sample sheet, in order of appearance."""
    codes, names = pd.factorize(
        sample_sheet.column(matrix, by, "by", blanks_allowed=True).map(str, na_action="ignore")
    )
    sizes = np.bincount(codes[codes >= 0], minlength=len(names))
    if small := [str(name) for name in names[sizes < 3]]:
        raise InputError(
            f"Each treatment needs at least 3 samples, but in {quoted(by)} these have fewer: "
            f"{some_of(small)}. To leave their samples out, blank those cells of the sample sheet."
        )
    if blank := np.count_nonzero(codes < 0):
        note = f"{blank:,} of the samples have no {quoted(by)}, and were left out."
        matrix = replace(matrix, notes=[*matrix.notes, note])
    _check_count(len(names), f"{quoted(by)} has")
    return {
        str(name): matrix.take_samples(np.flatnonzero(codes == k)) for k, name in enumerate(names)
    }


def _check_count(count: int, subject: str) -> None:
    if not 2 <= count <= MOST_TREATMENTS:
        raise InputError(
            f"A persistent screen needs from 2 to {MOST_TREATMENTS} treatments, and {subject} "
            f"{count:,}. Give one matrix for each, or one matrix and the column to split it by."
        )


def _over_treatments(treatments: dict[str, Matrix]) -> list[Draft]:
    """The treatments, each with the variables of the first in the same order."""
    _check_count(len(treatments), "this has")
    first = next(iter(treatments.values()))
    drafts = [
        _like(first, matrix, f"treatment {quoted(name)}") for name, matrix in treatments.items()
    ]
    samples = pd.Index(
        [str(sample) for matrix in treatments.values() for sample in matrix.samples or ()]
    )
    if repeats := samples[samples.duplicated()].tolist():
        drafts[0].notes.append(
            f"Sample names repeat among the treatments: {some_of(repeats)}. "
            "If they are the same samples, the error rates are too low: they assume separate ones."
        )
    return drafts


def _like(first: Matrix, matrix: Matrix, label: str) -> Draft:
    if first.variables is None or matrix.variables is None:
        if matrix.p != first.p:
            raise InputError(
                f"The first treatment has {first.p:,} variables and {label} has {matrix.p:,}. "
                "Give the same variables in the same order, or name them in every treatment."
            )
        return Draft(matrix, label)
    if list(matrix.variables) == list(first.variables):
        return Draft(matrix, label)
    places = _places(first.variables, matrix.variables, "variables", "the treatments")
    if (shared := np.count_nonzero(places >= 0)) < 2:
        raise InputError(
            f"The first treatment and {label} have {shared} variables in common. One has "
            f"{some_of(first.variables)}; the other has {some_of(matrix.variables)}. "
            "Name them alike."
        )
    values = storage.take_variables(matrix.values, places % matrix.p)
    draft = Draft(replace(matrix, values=values, variables=first.variables), label)
    draft.drop({"absent": places < 0})
    if extra := matrix.p - shared:
        draft.note(f"{extra:,} of its variables are not in the first treatment, and were left out.")
    return draft
