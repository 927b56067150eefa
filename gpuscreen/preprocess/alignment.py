"""Line up several matrices by the names of their samples, or of their variables."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import matched
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import storage


def labels(a: Matrix, b: Matrix) -> tuple[str, str]:
    """How messages name two matrices: by their files, if those tell them apart."""
    if a.source and b.source and a.source != b.source:
        return a.source, b.source
    return "matrix a", "matrix b"


def on_shared_samples(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix, str | None]:
    """Both with the same samples in the same order, and a note if that took any matching."""
    of_a, of_b = labels(a, b)
    if a.samples is None or b.samples is None:
        if a.n != b.n:
            raise InputError(
                f"There are {a.n:,} samples in {of_a} and {b.n:,} in {of_b}. Give the same samples "
                "in the same order, or name them in both, and check where the variables are."
            )
        if a.samples is None and b.samples is None:
            return a, b, None
        return a, b, "One matrix has no sample names, so samples were matched by order."
    if list(a.samples) == list(b.samples):
        return a, b, None
    names = _unique(a.samples, b.samples, "samples", "the two matrices")
    places, loosely = matched(*(index.tolist() for index in names))
    in_b = np.asarray(places)
    shared = np.flatnonzero(in_b >= 0)
    if len(shared) < 3:
        raise InputError(
            f"The matrices have {len(shared)} sample names in common, and need at least 3. "
            f"In {of_a} they are {some_of(a.samples)}; in {of_b}, {some_of(b.samples)}. "
            "Name them alike."
        )
    how = ", without regard to letter case, punctuation and file suffixes" if loosely else ""
    note = f"Samples were matched by name{how}."
    if len(shared) < max(a.n, b.n):
        note += (
            f" {len(shared):,} are in both matrices; {a.n - len(shared):,} only in {of_a} and "
            f"{b.n - len(shared):,} only in {of_b} were left out."
        )
    return a.take_samples(shared), b.take_samples(in_b[shared]), note


def with_sheet_of(a: Matrix, b: Matrix) -> Matrix:
    """`a`, with the columns that only the sample sheet of `b` has."""
    if b.sample_info is None:
        return a
    sheet = pd.DataFrame(index=range(a.n)) if a.sample_info is None else a.sample_info
    further = b.sample_info.drop(columns=sheet.columns, errors="ignore")
    return replace(a, sample_info=pd.concat([sheet, further.set_axis(sheet.index)], axis=1))


def split(matrix: Matrix, by: str, compare: list[str]) -> dict[str, np.ndarray]:
    """The positions of the samples in each group of a column: those to `compare`, or all."""
    values = sample_sheet.column(matrix, by, "by", blanks_allowed=True).map(str, na_action="ignore")
    names = sample_sheet.groups_named(compare, values.dropna().unique().tolist(), by)
    groups = {name: np.flatnonzero(values == name) for name in names}
    if small := [name for name, samples in groups.items() if len(samples) < 3]:
        raise InputError(
            f"These groups of {quoted(by)} have under 3 samples, too few for a correlation: "
            f"{some_of(small)}. Name the others in {option_name('compare')}."
        )
    return groups


def with_variables_of(first: Matrix, matrix: Matrix, label: str) -> Preprocessed:
    """`matrix`, with the variables of `first` in their order. Any that it lacks are left out."""
    if first.variables is None or matrix.variables is None:
        if matrix.p != first.p:
            raise InputError(
                f"The first treatment has {first.p:,} variables and {label} has {matrix.p:,}. "
                "Give the same variables in the same order, or name them in every treatment."
            )
        return Preprocessed.of(matrix, label)
    if list(matrix.variables) == list(first.variables):
        return Preprocessed.of(matrix, label)
    wanted, present = _unique(first.variables, matrix.variables, "variables", "the treatments")
    places = present.get_indexer(wanted)
    if (shared := np.count_nonzero(places >= 0)) < 2:
        raise InputError(
            f"The first treatment and {label} have {shared} variables in common. One has "
            f"{some_of(first.variables)}; the other has {some_of(matrix.variables)}. "
            "Name them alike."
        )
    values = storage.take_variables(matrix.values, places % matrix.p)
    data = Preprocessed.of(
        replace(matrix, values=values, variables=first.variables, symbols=first.symbols), label
    )
    data, note = data.without({"absent": places < 0}), None
    if extra := matrix.p - shared:
        note = data.about(
            f"{extra:,} of its variables are not in the first treatment, and were left out."
        )
    return data.recording("match variables", note)


def _unique(
    names: Sequence[Hashable], others: Sequence[Hashable], what: str, of: str
) -> list[pd.Index]:
    """Both lists as text, so that the number 1 matches '1'. Repeated names are refused."""
    indices = [pd.Index(list(map(str, labels))) for labels in (names, others)]
    for index in indices:
        if not index.is_unique:
            raise InputError(
                f"The {what} of {of} cannot be matched by name, because these repeat: "
                f"{some_of(index[index.duplicated()].unique().tolist())}. "
                "Make the names unique, or give the same ones in the same order."
            )
    return indices
