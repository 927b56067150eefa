"""Equal values, which ranks cannot order and which a change of mean can make more common."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import dense, is_sparse, to_host
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel

# This many lowest values, and this share of them, are equal because of a limit of detection.
FEWEST_AT_FLOOR, LEAST_SHARE_AT_FLOOR = 3, 0.05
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
    values = memory.zeros(data.values.shape, order="F")

    def raise_block(part: slice) -> None:
        block = to_host(dense(data.values[:, part])).T
        counts = np.rint(shares[part] * (block == block).sum(axis=1)).astype(np.intp)
        floors = np.take_along_axis(np.sort(block), np.maximum(counts - 1, 0)[:, None], axis=1)
        values[:, part] = np.maximum(block, floors).T

    in_blocks(raise_block, data.values, threads)
    return replace(data, values=values)


def _shares(data: Preprocessed, threads: int) -> np.ndarray:
    values = data.matrix.values
    values = storage.by_variable(values) if is_sparse(values) else values
    shares = np.zeros((len(Ties._fields), data.matrix.p))

    def count_block(part: slice) -> None:
        rows = np.array(to_host(dense(values[:, part])).T, np.float64, order="C")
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
