"""What multilevel splitting is given. Unlike `splitting` itself, this does not load Numba."""

from typing import NamedTuple

import numpy as np

LANES = 16
"""The particles that move at once."""
NOISE = 1e-5
"""The mean of the exponential noise in a score. It breaks ties, and dwarfs float32's rounding."""


class Table(NamedTuple):
    """The variables that represent one class."""

    table: np.ndarray
    """A column for each variable: its n sorted values, an identifier, and its log weight.

    The first columns are repeated at the end, so that sixteen can be read from any of them.
    """
    size: int


class Walk(NamedTuple):
    swaps: np.ndarray
    """Pairs of places in one stratum. `swap_values` tries `steps` of them, from a random start."""
    steps: int
    exponentials: np.ndarray
    sign: int
    """Strength is `sign` * r, or |r| where this is 0."""
