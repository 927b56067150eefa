"""A matrix on its way to being screened, and a record of what was done to it."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense, is_sparse, to_host
from gpuscreen.runtime.blocks import per_variable

# Values within this many of their type's relative precision are equal but for rounding.
ROUNDING_STEPS = 4


class Draft:
    """Steps replace `values`, and never write into them: they may be the caller's."""

    def __init__(self, matrix: Matrix, label: str | None = None) -> None:
        self.matrix = matrix
        self.label = label
        """How messages name the matrix, where a screen has several."""
        self.values: Array = matrix.values
        """Dense or sparse; see `gpuscreen.runtime.storage`."""
        self.unadjusted: Array = None
        """The values as they were before anything was regressed out."""
        self.index = np.arange(matrix.p)
        """The position in the matrix of each column of `values`."""
        self.wanted: np.ndarray | None = None
        """Which variables of the matrix to screen, if not all. The rest help to normalise it."""
        self.dropped: list[tuple[str, np.ndarray]] = []
        self.changes: list[str] = []
        """Notes on what was done to the values, which a result gives before any other."""
        self.notes: list[str] = []
        self.transform = "none"
        self._gaps = np.zeros(matrix.p, np.int64)
        self._checked = False

    def copy(self) -> Self:
        """One that can be prepared without changing this one."""
        twin = copy.copy(self)
        twin.dropped, twin.changes, twin.notes = [*self.dropped], [*self.changes], [*self.notes]
        return twin

    @property
    def name(self) -> str:
        return self.label or self.matrix.source or "the matrix"

    def note(self, text: str) -> None:
        self.notes.append(f"In {self.label}: {text}" if self.label else text)

    def drop(self, unwanted: dict[str, np.ndarray]) -> np.ndarray:
        """Leave out variables, each for the first reason that marks it; return which are kept."""
        kept = np.ones(len(self.index), bool)
        for reason, marked in unwanted.items():
            if (marked := marked & kept).any():
                self.dropped.append((reason, self.index[marked]))
                kept &= ~marked
        self._keep(kept)
        return kept

    def drop_nearly_constant(self) -> None:
        """Leave out variables that differ only by rounding, which scaling would make look real."""
        values, kind = self.values, self.matrix.values.dtype
        if kind.kind != "f":
            return
        tolerance, unwanted = ROUNDING_STEPS * np.finfo(kind).eps, np.zeros(len(self.index), bool)

        def is_rounding(block: Array) -> np.ndarray:
            block = to_host(dense(block))
            lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
            return (lowest < highest) & (highest - lowest < tolerance * np.abs(highest))

        with np.errstate(over="ignore", invalid="ignore"):
            # Two samples rule out nearly all variables, without a pass over the matrix.
            if is_sparse(values):
                doubtful = np.diff(values.indptr) == self.matrix.n
            else:
                first, last = to_host(values[0]), to_host(values[-1])
                doubtful = ~(np.abs(first - last) >= 2 * tolerance * np.abs(first))
            positions = np.flatnonzero(doubtful)
            for part in storage.column_parts(self.matrix.n, len(positions)):
                own = positions[part]
                unwanted[own] = is_rounding(storage.take_variables(values, own))
        self.drop({"constant": unwanted})

    def keep_wanted(self) -> None:
        if (wanted := self.wanted) is not None:
            self.dropped = [(why, at[wanted[at]]) for why, at in self.dropped if wanted[at].any()]
            self._keep(wanted[self.index])

    def _keep(self, kept: np.ndarray) -> None:
        if not kept.all():
            self.values = storage.take_variables(self.values, np.flatnonzero(kept))
            self.index = self.index[kept]

    @property
    def incomplete(self) -> bool:
        return bool(self.gap_counts().any())

    def gap_counts(self) -> np.ndarray:
        """The missing values of each variable, which `check_values` finds."""
        return self._gaps[self.index]

    def first_cell(self, test: Callable[[Any], Any]) -> str | None:
        """The name of the first cell whose value passes `test`."""
        if (found := storage.first_where(test, self.values)) is None:
            return None
        place = self.matrix.cell(found[0], int(self.index[found[1]]))
        return f"{place} in {self.label}" if self.label else place

    def check_values(self, missing: str, threads: int = 1) -> None:
        """Bring the values to the host as float64; refuse infinities, and settle missing ones."""
        if self._checked:
            return
        self._checked = True
        if is_sparse(self.values) and self.first_cell(lambda own: ~np.isfinite(own)) is None:
            return
        self.values = storage.as_float64(self.values)
        gaps = per_variable(_count_gaps, self.values, threads)
        if not gaps.any():
            return
        if np.isinf(gaps).any():
            raise InputError(
                f"The value at {self.first_cell(np.isinf)} is infinite. If it is the log of zero, "
                "add a pseudocount before taking logs; otherwise remove the variable."
            )
        if missing == "error":
            raise InputError(
                f"A value is missing at {self.first_cell(np.isnan)}. Impute it, or leave the "
                "variable out. A screen can also use missing='pairwise' or 'drop'."
            )
        self._gaps = np.zeros_like(self._gaps)  # Copies of the draft share the old one.
        self._gaps[self.index] = gaps
        if missing == "drop":
            self.drop({"has missing values": gaps > 0})
        else:
            self.drop({"has fewer than 3 values": self.matrix.n - gaps < 3})


def _count_gaps(block: np.ndarray) -> np.ndarray:
    """Infinite if any value is."""
    finite = np.isfinite(block)
    if finite.all():
        return np.zeros(block.shape[1])
    gaps = len(block) - finite.sum(axis=0, dtype=np.int32)
    return gaps + np.inf if np.isinf(block).any() else gaps
