"""The chance that a pair of unrelated variables is as strong as a given one.

A pair's *strength* is its |r| or, where values are missing, the |r| that would be as surprising
with none missing. A *level* is the natural log of that chance.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gpuscreen.correlation.nulls import adaptive, same_tail
from gpuscreen.correlation.nulls.same_tail import STRONGEST
from gpuscreen.correlation.theory import tail


class Null(ABC):
    @abstractmethod
    def thresholds(self, level: float) -> np.ndarray:
        """The strength to exceed for each pair of classes, or one for all."""

    @abstractmethod
    def levels(self, strength: np.ndarray, row_class: int, column_class: int) -> np.ndarray: ...

    @abstractmethod
    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """The strength of each |r| on that many shared samples, which is 3 or more."""

    @abstractmethod
    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        """The inverse of `equivalent`."""


@dataclass(frozen=True)
class Gaussian(Null):
    """The closed form: exact for independent Gaussian variables on `n` samples."""

    n: int
    one_sided: bool = False

    @property
    def _log_share(self) -> float:
        return -math.log(2) if self.one_sided else 0.0

    def thresholds(self, level: float) -> np.ndarray:
        return np.array([[tail.rho_at(level - self._log_share, self.n)]])

    def level(self, strength: float) -> float:
        return tail.log_tail(min(strength, STRONGEST), self.n) + self._log_share

    def levels(self, strength: np.ndarray, row_class: int = 0, column_class: int = 0) -> np.ndarray:
        return tail.log_tail(np.minimum(strength, STRONGEST), self.n) + self._log_share

    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return same_tail.on_all_samples(size, shared, self.n)

    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        return np.array(
            [same_tail.on_fewer_samples(strength, self.n, count) for count in shared.tolist()]
        )


@dataclass(frozen=True)
class Sampled(Null):
    """Class tails: permutation tails estimated from the shapes of the variables."""

    tails: adaptive.Tails
    n: int
    fewest_shared: int
    """A pair on fewer samples has no strength."""

    def thresholds(self, level: float) -> np.ndarray:
        return self.tails.thresholds(level)

    def levels(self, strength: np.ndarray, row_class: int, column_class: int) -> np.ndarray:
        return self.tails.log_tail(strength, row_class, column_class)

    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        return adaptive.equivalent_r(size, shared, self.n) * (shared >= self.fewest_shared)

    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        return np.where(shared < self.fewest_shared, 1, adaptive.actual_r(strength, shared, self.n))
