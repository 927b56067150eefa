"""Equal values, which ranks cannot order and which a change of mean can make more common."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, dense, is_sparse, to_host
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel

# This many lowest values, and this share of them, are equal because of a limit of detection.
FEWEST_AT_FLOOR, LEAST_SHARE_AT_FLOOR = 3, 0.05
LEAST_SHARE_OF_VARIABLES = 0.01
# The share of the variance of ranks that ties may take before they cannot be ignored.
NEGLIGIBLE = 0.02


class Ties(NamedTuple):
    """For each variable of the input, the worse of the two groups."""

    informative: np.ndarray
    """The share of samples that are neither missing nor repeats of its commonest value."""
    at_floor: np.ndarray
    """The share of its values that are at a limit of detection."""
    lost: np.ndarray
    """The share of the variance of its ranks that ties take."""

    @classmethod
    def of(cls, matrices: list[Preprocessed], threads: int) -> "Ties":
        """From the values as given, since normalising counts tells their zeros apart."""
        first, second = (_shares(data, threads) for data in matrices)
        return cls(np.minimum(first[0], second[0]), *np.maximum(first[1:], second[1:]))

    def too_many(self, n: int) -> np.ndarray:
        """With fewer informative samples in a group of n, a few coincidences make an r near 1.

        Such variables would set the threshold for all the others.
        """
        return self.informative * n < min(n / 2, 2 * math.sqrt(n))


def with_common_floor(data: Preprocessed, at_floor: np.ndarray, threads: int) -> Preprocessed:
    """Tie each variable's lowest values, up to its share `at_floor`.

    Zeros weaken a correlation, so a gene that only has more of them in one group would seem to
    lose its links. With the same share in both groups it does not.
    """
    shares = at_floor[data.index]
    if not shares.any():
        return data
    values, limits = memory.zeros(data.values.shape, order="F"), _sample_limits(data.matrix.values)

    def raise_block(part: slice) -> None:
        block = np.array(to_host(dense(data.values[:, part])).T, np.float64)
        if limits is not None:
            _tie_limits(block, limits == to_host(data.matrix.values[:, data.index[part]]).T)
        values[:, part] = np.maximum(block, _floors(block, shares[part])).T

    in_blocks(raise_block, data.values, threads)
    return replace(data, values=values)


def _floors(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each row, the value up to which its share of values is nearest to that wanted."""
    wanted = np.maximum(np.rint(shares * (rows == rows).sum(axis=1)), 1).astype(np.intp)[:, None]
    ordered = np.sort(rows)
    value = np.take_along_axis(ordered, wanted - 1, axis=1)
    below, up_to = (
        test(rows, value).sum(axis=1, keepdims=True) for test in (np.less, np.less_equal)
    )
    counts = np.where((below > 0) & (wanted - below < up_to - wanted), below, up_to)
    return np.take_along_axis(ordered, np.maximum(counts, 1) - 1, axis=1)


def _sample_limits(values: Array) -> np.ndarray | None:
    """Each sample's lowest value, if many variables have it; None if samples do not differ in it.

    Scaling samples, as log-CPM does, moves their zeros apart. All undetected genes then follow
    that scale, and correlate perfectly.
    """
    if is_sparse(values):
        return None
    lowest, counts = np.full(len(values), np.inf), np.zeros(len(values))
    for _, block in storage.blocks(values):
        block = to_host(block)
        lower = np.fmin(lowest, np.fmin.reduce(block, axis=1))
        counts = counts * (lower == lowest) + (block == lower[:, None]).sum(axis=1)
        lowest = lower
    shared = counts >= max(FEWEST_AT_FLOOR, LEAST_SHARE_OF_VARIABLES * values.shape[1])
    return np.where(shared, lowest, np.nan) if len(np.unique(lowest[shared])) > 1 else None


def _tie_limits(rows: np.ndarray, at_limit: np.ndarray) -> None:
    np.copyto(rows, np.fmin.reduce(rows, axis=1, keepdims=True), where=at_limit)


def _shares(data: Preprocessed, threads: int) -> np.ndarray:
    values = data.matrix.values
    values = storage.by_variable(values) if is_sparse(values) else values
    shares, limits = np.zeros((len(Ties._fields), data.matrix.p)), _sample_limits(values)

    def count_block(part: slice) -> None:
        rows = np.array(to_host(dense(values[:, part])).T, np.float64, order="C")
        if limits is not None:
            _tie_limits(rows, rows == limits)
        rows.sort()
        shares[:, part] = _count_runs(rows)

    in_blocks(count_block, values, threads)
    return shares


@kernel(error_model="numpy")
def _count_runs(rows: np.ndarray) -> np.ndarray:
    """The fields of `Ties`, for sorted rows with NaN last."""
    count, n = rows.shape
    shares = np.zeros((3, count))
    for v in range(count):
        present, start, longest, lowest, cubes = 0, 0, 0, 0, 0.0
        while present < n and rows[v, present] == rows[v, present]:
            present += 1
            if present == n or rows[v, present] != rows[v, start]:
                run = present - start
                longest, lowest = max(longest, run), lowest or run
                cubes += float(run) ** 3 - run
                start = present
        if present > 1:
            shares[0, v] = (present - longest + 1) / n
            if lowest >= max(FEWEST_AT_FLOOR, LEAST_SHARE_AT_FLOOR * present):
                shares[1, v] = lowest / present
            shares[2, v] = cubes / (float(present) ** 3 - present)
    return shares
