"""Helpers that let one function take NumPy, CuPy and SciPy sparse arrays."""

import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy or CuPy array."""


def on_gpu(array: object) -> bool:
    # Nobody can hold a CuPy array without having imported CuPy, so it need not be imported here.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def namespace(array: Array) -> ModuleType:
    """The module whose functions work on `array`."""
    return sys.modules["cupy"] if on_gpu(array) else np


def to_host(array: Array) -> np.ndarray:
    return array.get() if on_gpu(array) else array


def is_sparse(values: object) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(values)


def dense(block: Array) -> Array:
    """`block` as a dense array, on the same device."""
    return block.toarray() if is_sparse(block) else block
