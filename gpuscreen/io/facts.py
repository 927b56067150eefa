"""Describe a matrix and how it was read, for `gpuscreen inspect` and the service."""

from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.counts import looks_like_counts
from gpuscreen.results import plain
from gpuscreen.runtime.arrays import dense, is_sparse

_CORNER = 5
_VALUES_AT_A_TIME = 1 << 24


def matrix_facts(matrix: Matrix) -> dict[str, Any]:
    values = matrix.values
    lowest, highest, missing = _extremes(values)
    info: Any = {} if matrix.sample_info is None else matrix.sample_info
    copied = ("source", "digest", "format", "variables_in", "n", "p")
    return plain(
        {name: getattr(matrix, name) for name in copied}
        | {
            "missing": missing,
            "constant_variables": (~(lowest < highest)).sum(),
            "repeated_names": matrix.p - len(set(matrix.variables or range(matrix.p))),
            "with_symbol": sum(map(bool, matrix.symbols or ())),
            "minimum": np.fmin.reduce(lowest),
            "maximum": np.fmax.reduce(highest),
            "looks_like_counts": looks_like_counts(values, matrix.format),
            "corner": {
                "variables": list((matrix.variables or range(matrix.p))[:_CORNER]),
                "symbols": matrix.symbols and list(matrix.symbols[:_CORNER]),
                "samples": list((matrix.samples or range(matrix.n))[:_CORNER]),
                "values": dense(values[:_CORNER, :_CORNER]).T.tolist(),
            },
            "sample_info": {name: _levels(info[name]) for name in info},
            "notes": matrix.notes,
        }
    )


def _levels(column: pd.Series) -> dict[Any, int]:
    """How many samples have each value, spelt as an option would name it: batch 3, not 3.0."""
    texts = column.dropna().convert_dtypes().astype(str).str.strip()
    return texts.value_counts(sort=False).to_dict()


def _extremes(values: Any) -> tuple[np.ndarray, np.ndarray, int]:
    """Each variable's least and greatest value, and the count of missing ones."""
    if is_sparse(values):
        least, greatest = (dense(find(axis=0)).ravel() for find in (values.nanmin, values.nanmax))
        return least, greatest, np.isnan(values.data).sum()
    # By blocks, since the values may be a file that is larger than memory.
    blocks = np.array_split(values, values.size // _VALUES_AT_A_TIME + 1, int(np.isfortran(values)))
    missing = sum(np.isnan(block).sum() for block in blocks)
    return np.fmin.reduce(values), np.fmax.reduce(values), missing
