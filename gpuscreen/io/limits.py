"""Refuse a matrix that is too large, or that holds an infinite value."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from gpuscreen.errors import InputError
from gpuscreen.io.source import Reading
from gpuscreen.matrix import Matrix, check_extent, check_fits
from gpuscreen.runtime import storage

further_shape_check: ContextVar[Callable[[int, int, str], None]] = ContextVar("shape check")
"""Lets a service hold the readers to a limit of its own, as early as they know a shape."""


def check_shape(rows: int, columns: int, name: str, streamed: bool = False) -> None:
    """Refuse a shape before memory is spent on it, or on its names.

    Values that are `streamed` stay sparse or go to a scratch file, so need not fit in memory.
    """
    if further := further_shape_check.get(None):
        further(int(rows), int(columns), name)
    if not streamed:
        check_fits(rows, columns, name)
    check_extent(rows, columns, name)


def allowed_sparse(sparse: Any, reading: Reading) -> Any:
    """A few bytes can declare any number of zeros, so each value counts as a byte unpacked."""
    rows, columns = sparse.shape
    check_shape(rows, columns, reading.name, streamed=True)
    reading.allowance.spend(rows * columns)
    return sparse


def check_finite(matrix: Matrix, name: str) -> Matrix:
    if found := storage.first_where(np.isinf, matrix.values):
        place = matrix.cell(*found)
        raise InputError(
            f"The value at {place} of {name} is infinite. Use NaN for a missing value."
        )
    return matrix
