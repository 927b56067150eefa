"""Refuse a matrix that is too large, before it is read."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from gpuscreen.errors import InputError
from gpuscreen.io.source import Reading
from gpuscreen.matrix import check_extent, check_fits
from gpuscreen.runtime import memory

further_shape_check: ContextVar[Callable[[int, int, str], None]] = ContextVar("shape check")
"""A service's own size limit, which each reader applies as soon as it knows the shape."""


def check_shape(rows: int, columns: int, name: str, streamed: bool = False) -> None:
    """Refuse a shape before memory is spent on it, or on its names.

    `streamed` values stay sparse or go to a scratch file, so need not fit in memory.
    """
    if further := further_shape_check.get(None):
        further(int(rows), int(columns), name)
    if not streamed:
        check_fits(rows, columns, name)
    check_extent(rows, columns, name)


def check_file_fits(reading: Reading, bytes_for_each_byte: int) -> None:
    """Refuse a file that must be parsed whole, if that could take over half of the memory."""
    size = reading.file.stat().st_size
    if size > (limit := memory.total_bytes() / 2 / bytes_for_each_byte):
        raise InputError(
            f"{reading.name} unpacks to {size / 2**30:,.1f} GiB. On this machine the limit for its "
            f"format is {limit / 2**30:,.1f} GiB. Save the matrix as .h5ad, which is read in parts."
        )


def checked_sparse(sparse: Any, reading: Reading) -> Any:
    """A few bytes can declare any number of zeros, so each value counts as a byte unpacked."""
    rows, columns = sparse.shape
    check_shape(rows, columns, reading.name, streamed=True)
    reading.allowance.spend(rows * columns)
    return sparse
