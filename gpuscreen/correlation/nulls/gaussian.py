"""The null of independent Gaussian variables, which has a closed form."""

import math
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.nulls import same_tail
from gpuscreen.correlation.nulls.base import Classes, Null
from gpuscreen.correlation.nulls.same_tail import STRONGEST
from gpuscreen.correlation.theory import tail


@dataclass(frozen=True)
class Gaussian(Null):
    n: int
    one_sided: bool = False

    @property
    def _log_share(self) -> float:
        return -math.log(2) if self.one_sided else 0.0

    def thresholds(self, log_p: float) -> np.ndarray:
        return np.array([[tail.rho_at(log_p - self._log_share, self.n)]])

    def log_p_of(self, strength: float) -> float:
        return tail.log_tail(min(strength, STRONGEST), self.n) + self._log_share

    def log_p(
        self, strength: np.ndarray, row_class: Classes = 0, column_class: Classes = 0
    ) -> np.ndarray:
        return tail.log_tail(np.minimum(strength, STRONGEST), self.n) + self._log_share

    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return same_tail.on_all_samples(size, shared, self.n)

    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        return same_tail.on_fewer_samples(strength, self.n, shared)
