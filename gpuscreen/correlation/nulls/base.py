"""What every null distribution gives.

A pair's *strength* is its |r| or, where values are missing, the |r| that would be as surprising
with none missing. `log_p` is always the natural log of one pair's unadjusted p-value.
"""

from abc import ABC, abstractmethod

import numpy as np

Classes = int | np.ndarray
"""One class for all pairs, or one for each."""


class Null(ABC):
    @abstractmethod
    def thresholds(self, log_p: float) -> np.ndarray:
        """The strength to exceed for each pair of classes, or one for all."""

    @abstractmethod
    def log_p(
        self, strength: np.ndarray, row_class: Classes, column_class: Classes
    ) -> np.ndarray: ...

    @abstractmethod
    def equivalent(self, size: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """The strength of each |r| on that many shared samples, which is 3 or more."""

    @abstractmethod
    def actual(self, strength: float, shared: np.ndarray) -> np.ndarray:
        """The inverse of `equivalent`."""
