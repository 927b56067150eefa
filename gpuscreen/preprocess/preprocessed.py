"""A matrix part of the way through preprocessing, with a record of the steps so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.results import Step
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense, is_sparse, to_host
from gpuscreen.runtime.blocks import per_variable
from gpuscreen.runtime.threads import single_threaded_blas

# Values within this many of their type's relative precision are equal but for rounding.
ROUNDING_STEPS = 4


class LeftOut(NamedTuple):
    reason: str
    positions: np.ndarray
    """In the input."""


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """A step returns a new one. None writes into `values`, which may be the caller's."""

    matrix: Matrix
    """The input, for its names and its sample sheet."""
    values: Array
    """Samples x the variables still in play; dense or sparse."""
    index: np.ndarray
    """The position in the input of each column of `values`."""
    label: str | None = None
    """How messages name the matrix, where a screen has several."""
    wanted: np.ndarray | None = None
    """Which variables of the input to screen, if not all. The rest help to normalise it."""
    missing_counts: np.ndarray | None = None
    """The missing values in each column; None until the values are `checked`."""
    unadjusted: Array = None
    """The values as they were before anything was regressed out."""
    left_out: tuple[LeftOut, ...] = ()
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(cls, matrix: Matrix, label: str | None = None, wanted: np.ndarray | None = None) -> Self:
        return cls(matrix, matrix.values, np.arange(matrix.p), label, wanted)

    @property
    def name(self) -> str:
        return self.label or self.matrix.source or "the matrix"

    @property
    def has_missing(self) -> bool:
        return self.missing_counts is not None and bool(self.missing_counts.any())

    def about(self, note: str) -> str:
        """The note, saying which matrix it is about."""
        return f"In {self.label}: {note}" if self.label else note

    def step(self, name: str, note: str | None = None, **details: Any) -> Step:
        return Step(name, details, note, self.label)

    def recording(self, name: str, note: str | None = None, **details: Any) -> Self:
        return replace(self, steps=(*self.steps, self.step(name, note, **details)))

    def marking(self, unwanted: dict[str, np.ndarray]) -> Self:
        """Record variables as left out, each for the first reason that it gets, and keep them."""
        listed, left_out = np.zeros(self.matrix.p, bool), list(self.left_out)
        for entry in left_out:
            listed[entry.positions] = True
        for reason, marked in unwanted.items():
            if len(positions := self.index[marked & ~listed[self.index]]):
                left_out.append(LeftOut(reason, positions))
                listed[positions] = True
        return replace(self, left_out=tuple(left_out))

    def without(self, unwanted: dict[str, np.ndarray]) -> Self:
        return self.marking(unwanted)._keeping(~np.any(list(unwanted.values()), axis=0))

    def only_wanted(self) -> Self:
        if (wanted := self.wanted) is None:
            return self
        left_out = [LeftOut(reason, index[wanted[index]]) for reason, index in self.left_out]
        left_out = [entry for entry in left_out if len(entry.positions)]
        return replace(self, left_out=tuple(left_out))._keeping(wanted[self.index])

    def _keeping(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        values = storage.take_variables(self.values, np.flatnonzero(kept))
        counts = None if self.missing_counts is None else self.missing_counts[kept]
        return replace(self, values=values, index=self.index[kept], missing_counts=counts)

    def without_nearly_constant(self) -> Self:
        """Leave out variables that differ only by rounding, which scaling would make look real."""
        values, dtype = self.values, self.matrix.values.dtype
        if dtype.kind != "f":
            return self
        tolerance, unwanted = ROUNDING_STEPS * np.finfo(dtype).eps, np.zeros(len(self.index), bool)
        with np.errstate(over="ignore", invalid="ignore"):
            # Two samples rule out nearly all variables, without a pass over the matrix.
            if is_sparse(values):
                doubtful = np.diff(values.indptr) == self.matrix.n
            else:
                first, last = to_host(values[0]), to_host(values[-1])
                doubtful = ~(np.abs(first - last) >= 2 * tolerance * np.abs(first))
            columns = np.flatnonzero(doubtful)
            for part in storage.column_parts(self.matrix.n, len(columns)):
                block = to_host(dense(storage.take_variables(values, columns[part])))
                low, high = np.fmin.reduce(block), np.fmax.reduce(block)
                unwanted[columns[part]] = (low < high) & (high - low < tolerance * np.abs(high))
        return self.without({"constant": unwanted}) if unwanted.any() else self

    def means(self, weights: np.ndarray, threads: int) -> np.ndarray:
        """Of each variable's `checked` values, once each sample's are multiplied by its weight."""
        if self.has_missing:
            return per_variable(
                lambda block: storage.moments(block, weights)[0], self.values, threads
            )
        with single_threaded_blas(), np.errstate(over="ignore"):
            return per_variable(lambda block: weights @ block, self.values, threads) / len(weights)

    def first_cell(self, test: Callable[[Any], Any]) -> str | None:
        """The name of the first cell whose value passes `test`."""
        if (found := storage.first_where(test, self.values)) is None:
            return None
        place = self.matrix.cell(found[0], int(self.index[found[1]]))
        return f"{place} in {self.label}" if self.label else place

    def checked(self, missing: str, threads: int = 1) -> Self:
        """As float64 on the host, with infinities refused and the option `missing` applied.

        This is a pass over the matrix, so only the steps that need it ask for it.
        """
        if self.missing_counts is not None:
            return self
        if is_sparse(self.values) and not self.first_cell(lambda values: ~np.isfinite(values)):
            return replace(self, missing_counts=np.zeros(len(self.index), np.int64))
        data = replace(self, values=storage.as_float64(self.values))
        counts = per_variable(_count_missing, data.values, threads)
        if np.isinf(counts).any():
            raise InputError(
                f"The value at {data.first_cell(np.isinf)} is infinite. If it is the log of zero, "
                "add a pseudocount before taking logs; otherwise remove the variable."
            )
        data = replace(data, missing_counts=counts.astype(np.int64))
        if not data.has_missing:
            return data
        if missing == "error":
            raise InputError(
                f"A value is missing at {data.first_cell(np.isnan)}. Impute it, or leave the "
                "variable out. A screen can also use missing='pairwise' or 'drop'."
            )
        if missing == "drop":
            return data.without({"has missing values": counts > 0})
        return data.without({"has fewer than 3 values": self.matrix.n - counts < 3})


def _count_missing(block: np.ndarray) -> np.ndarray:
    """For each column; infinite if any value is."""
    finite = np.isfinite(block)
    if finite.all():
        return np.zeros(block.shape[1])
    counts = len(block) - finite.sum(axis=0, dtype=np.int32)
    return counts + np.inf if np.isinf(block).any() else counts
