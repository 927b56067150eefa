"""A measure changes each variable's values, so that their plain correlation is that measure."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuscreen.engine.vectors import AnyVectors, Vectors
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array, dense
from gpuscreen.runtime.blocks import in_blocks


class Conditioned(NamedTuple):
    """Vectors no longer than 1, whose products times `scale` are the measure."""

    vectors: list[Vectors]
    scale: float
    shrinkage: float


class Measure(ABC):
    description: str
    """Completes "screened for ..." in the methods text."""
    unit: str
    """What the changed values are, for the axes of a scatter plot."""
    pairwise = True
    """False if it depends on all the other variables too. It then has no error rates."""
    changes_values = True
    subtracts_mean = True
    """False if the changed values are to be multiplied as they are, about zero."""
    uses_ranks = False
    allows_missing = True
    allows_adjustments = True
    """Whether covariates, components and weights may be regressed out of the changed values."""
    keeps_sparse = False
    """Whether `apply` is overridden to keep sparse values sparse."""

    @abstractmethod
    def change(self, rows: np.ndarray) -> None:
        """Change some variables x samples in place. They are float64, with NaN where missing."""

    def conditioned(self, sides: Sequence[AnyVectors], n: int) -> Conditioned:
        """For a measure that is not `pairwise`, from the unit vectors of all the variables."""
        raise TypeError(f"{self.description} is a product of unit vectors as they are.")

    def apply(self, values: Array, threads: int) -> Array:
        """New samples x variables."""
        changed = memory.zeros(values.shape[::-1])

        def change_block(part: slice) -> None:
            changed[part] = dense(values[:, part]).T
            self.change(changed[part])

        in_blocks(change_block, values, threads)
        return changed.T


class Pearson(Measure):
    description = "Pearson correlation"
    unit = ""
    changes_values = False
    keeps_sparse = True

    def change(self, rows: np.ndarray) -> None:
        """The values are correlated as they are."""
