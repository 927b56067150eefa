"""The variables of one matrix as unit vectors, ready to be scanned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpuscreen.engine.vectors import AnyVectors
from gpuscreen.preprocess.adjust import Adjustment
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.uscores import in_samples, projections
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class UnitVectors:
    """The variables that are screened, in the order of the scan."""

    data: Preprocessed
    columns: np.ndarray
    """Their positions in `data.values`."""
    vectors: AnyVectors
    adjustment: Adjustment | None
    class_bounds: tuple[int, ...]
    """Where each class of variables starts, then where the last one ends."""
    scale: float = 1.0
    """A correlation is this times the product of two vectors. Unless it is 1, some are shorter."""

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n(self) -> int:
        return self.data.matrix.n

    @property
    def effective_n(self) -> int:
        """The samples that are left for the null distribution after regressing out."""
        return self.n - (self.adjustment.lost_samples if self.adjustment else 0)

    @property
    def strata(self) -> np.ndarray | None:
        return self.adjustment.strata if self.adjustment else None

    @property
    def exchangeable(self) -> bool:
        """Whether shuffling samples, within their strata, leaves a null variable as likely."""
        return self.adjustment is None or self.strata is not None

    @cached_property
    def index(self) -> np.ndarray:
        """Their positions in the input."""
        return self.data.index[self.columns]

    @cached_property
    def order(self) -> np.ndarray:
        """Their positions, sorted by their values alone.

        Random steps take the variables in this order, so that sorting the input changes nothing.
        """
        return np.argsort(projections(self.vectors, self.n))

    @property
    def missing_counts(self) -> np.ndarray:
        counts = self.data.missing_counts
        return np.zeros(len(self), np.int64) if counts is None else counts[self.columns]

    def by_sample(self, positions: np.ndarray) -> np.ndarray:
        """Some of the vectors, on the host, with a coordinate for each sample."""
        return in_samples(self.vectors.rows(positions), self.n)

    def columns_of(self, values: Array) -> Array:
        """Their columns of an array that is laid out like `data.values`."""
        if np.array_equal(self.columns, np.arange(values.shape[1])):
            return values
        return storage.take_variables(values, self.columns)

    def classes(self, positions: np.ndarray) -> np.ndarray:
        return self._classes.take(positions)

    @cached_property
    def _classes(self) -> np.ndarray:
        sizes = np.diff(self.class_bounds)
        return np.repeat(np.arange(len(sizes), dtype=np.uint8), sizes)

    def take(
        self, positions: np.ndarray, class_bounds: tuple[int, ...] | None = None, threads: int = 1
    ) -> Self:
        return replace(
            self,
            columns=self.columns[positions],
            vectors=self.vectors.take(positions, threads),
            class_bounds=class_bounds or (0, len(positions)),
        )

    def without(self, unwanted: np.ndarray) -> Self:
        return self.take(np.flatnonzero(~unwanted)) if unwanted.any() else self

    def marking(self, unwanted: np.ndarray, reason: str) -> Self:
        """Record variables as left out. `without` then removes them."""
        if not unwanted.any():
            return self
        marked = np.zeros(len(self.data.index), bool)
        marked[self.columns[unwanted]] = True
        return replace(self, data=self.data.marking({reason: marked}))
