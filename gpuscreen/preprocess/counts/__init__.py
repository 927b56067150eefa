"""Recognise raw sequencing counts."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, dense, is_sparse, to_host

# With fewer variables, depth cannot be told from a correlation among them.
FEWEST_FOR_DEPTH = 5
# A narrower table of whole numbers may as well hold traits.
FEWEST_VARIABLES = 20
# Genotypes, scores and binary calls are whole numbers too, but stay below this.
LEAST_MAXIMUM = 10
# Some gene always has a low count. Rounded intensities start far higher.
LOW_COUNT, NO_COUNT = 30, 1_000
# Lower counts stay correlated through depth after scaling, because their zeros follow it.
LEAST_MEAN_COUNT = 5
_EXAMINED = 8_000
_LEAST_SLOPE = 0.4


def looks_like_counts(values: Array, format: str | None = None) -> bool:
    return are_counts(values, format) == "yes"


def are_counts(values: Array, format: str | None = None) -> Literal["yes", "perhaps", "no"]:
    """Whether samples x variables, from a file of this `format`, are raw sequencing counts."""
    n, p = values.shape
    if p < FEWEST_FOR_DEPTH or not n or not _mostly_whole(values):
        return "no"
    if _has(values, lambda x: x < 0):
        return "no"
    if (format or "").startswith("10x"):
        return "yes"
    missing = _has(values, lambda x: x != x)
    if not _has(values, lambda x: (x > 0) & (x <= LOW_COUNT)):
        low = _has(values, lambda x: (x > 0) & (x <= NO_COUNT))
        return "perhaps" if low and not missing else "no"
    if not _has(values, lambda x: x >= LEAST_MAXIMUM):
        shallow = _has(values, lambda x: x > 2) and np.mean(_examined(values) == 0) > 0.5
        return "perhaps" if shallow else "no"
    # Blanks where there is no zero may be zeros that were left out, or values not measured.
    doubtful_blanks = missing and not _has(values, lambda x: x == 0)
    doubtful = p < FEWEST_VARIABLES or doubtful_blanks or _shifted_not_scaled(values)
    return "perhaps" if doubtful else "yes"


def _has(values: Array, test: Callable[[Any], Any]) -> bool:
    return storage.first_where(test, values) is not None


def _examined(values: Array, fewest_samples: int = 4) -> np.ndarray:
    n, p = values.shape
    samples = values[:: -(-n // max(_EXAMINED // p, fewest_samples))]
    step = max(fewest_samples * p // _EXAMINED, 1)
    return to_host(dense(samples[:, ::step])).astype(np.float64)


def _shifted_not_scaled(values: Array) -> bool:
    """Whether samples with higher values clearly vary no more, as with marks or percentages.

    Among counts, a sample's standard deviation grows at least as the root of its mean.
    """
    seen = _examined(values, fewest_samples=40)
    highest = np.fmax.reduce(seen, axis=1)
    seen = seen[(highest > np.fmin.reduce(seen, axis=1)) & (highest < np.inf)]
    if len(seen) < 8:
        return False
    x, y = (logs - logs.mean() for logs in np.log([np.nanmean(seen, 1), np.nanstd(seen, 1)]))
    slope = x @ y / (x @ x or 1)
    error = np.std(y - slope * x, ddof=2) / (math.sqrt(x @ x) or 1e-300)
    return bool(slope + 3 * error < _LEAST_SLOPE)


def _mostly_whole(values: Array) -> bool:
    """Transcript quantifiers such as salmon leave some of their counts fractional."""
    step = values.size // _EXAMINED + 1
    seen = values.data[::step] if is_sparse(values) else _examined(values)
    seen = seen[seen > 0]
    return bool(2 * np.count_nonzero(seen == np.rint(seen)) > len(seen))
