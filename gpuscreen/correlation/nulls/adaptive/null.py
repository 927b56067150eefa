"""The default null, which gives thresholds and p-values from the estimated tails."""

from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.nulls.adaptive.curves import Tails
from gpuscreen.correlation.nulls.adaptive.equivalent import actual_r, equivalent_r
from gpuscreen.correlation.nulls.base import Classes, Null


@dataclass(frozen=True)
class Adaptive(Null):
    """Permutation tails, estimated for each pair of classes from the variables' shapes."""

    tails: Tails
    n: int
    fewest_shared: int
    """A pair that shares fewer samples is not tested."""

    def thresholds(self, log_p: float) -> np.ndarray:
        return self.tails.thresholds(log_p)

    def log_p(self, strength: np.ndarray, row_class: Classes, column_class: Classes) -> np.ndarray:
        return self.tails.log_tail(strength, row_class, column_class)

    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return equivalent_r(size, shared, self.n) * (shared >= self.fewest_shared)

    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        return np.where(shared < self.fewest_shared, 1, actual_r(strength, shared, self.n))
