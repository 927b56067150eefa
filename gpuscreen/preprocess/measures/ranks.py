"""Spearman's correlation, and that of normal scores. Ties share their mean rank."""

import numpy as np
from scipy import special

from gpuscreen.preprocess.measures.base import Measure
from gpuscreen.runtime.arrays import Array, is_sparse
from gpuscreen.runtime.blocks import entrywise
from gpuscreen.runtime.compiled import kernel


class Spearman(Measure):
    description = "Spearman rank correlation"
    unit = "rank"
    uses_ranks = keeps_sparse = True

    def from_ranks(self, ranks: np.ndarray, present: np.ndarray | int) -> np.ndarray:
        """`present` is the number of values that were ranked."""
        return ranks

    def change(self, rows: np.ndarray) -> None:
        n, present = rows.shape[1], _rank(rows)
        rows[:] = self.from_ranks(rows, n if (present == n).all() else present[:, None])

    def apply(self, values: Array, threads: int) -> Array:
        if not is_sparse(values):
            return super().apply(values, threads)

        def change_stored(stored: np.ndarray, _: np.ndarray, part: slice) -> np.ndarray:
            """Less what each variable's zeros become, which centring would take away anyway."""
            n, counts = values.shape[0], np.diff(values.indptr[part.start : part.stop + 1])
            ranks, zero_ranks = _sparse_ranks(stored, counts, n)
            return self.from_ranks(ranks, n) - np.repeat(self.from_ranks(zero_ranks, n), counts)

        return entrywise(change_stored, values, threads)


class RankNormal(Spearman):
    description = "Pearson correlation of rank-based normal scores"
    unit = "normal score"

    def from_ranks(self, ranks: np.ndarray, present: np.ndarray | int) -> np.ndarray:
        """Blom's scores, from a table where that is shorter."""
        if isinstance(present, np.ndarray) or ranks.size < 4 * present:
            return special.ndtri((ranks - 0.375) / (present + 0.25))
        table = special.ndtri((np.arange(2 * present + 2) / 2 - 0.375) / (present + 0.25))
        return table.take((2 * ranks).astype(np.intp))


def _rank(rows: np.ndarray) -> np.ndarray:
    """Replace values by their ranks from 1, ties sharing their mean; count each row's values."""
    # Sorting values whose last bits hold their places takes under half the time of an argsort.
    places = (1 << rows.shape[1].bit_length()) - 1
    keys, present = np.empty(rows.shape, np.int64), np.empty(len(rows), np.int64)
    _keys(rows, places, keys)
    keys.sort(axis=1)
    _rank_in_order(rows, keys, places, present)
    for v in np.flatnonzero(present < 0):  # Those bits told some values apart.
        row = slice(v, v + 1)
        _rank_in_order(rows[row], np.argsort(rows[row]), places, present[row])
    return present


@kernel()
def _keys(rows: np.ndarray, places: int, keys: np.ndarray) -> None:
    """Integers in the order of the values, with NaN last."""
    largest = np.iinfo(np.int64).max
    for v in range(len(rows)):
        for k in range(rows.shape[1]):
            value = rows[v, k]
            size = np.float64(abs(value)).view(np.int64)
            key = largest if value != value else -size if value < 0 else size
            keys[v, k] = key & ~places | k


@kernel()
def _rank_in_order(rows: np.ndarray, keys: np.ndarray, places: int, present: np.ndarray) -> None:
    """A row whose `keys` are out of order is left as it is, and its count is negative."""
    ordered = np.empty(rows.shape[1] + 1)
    for v in range(len(rows)):
        count, rising, last = 0, True, -np.inf
        for k in range(rows.shape[1]):
            value = ordered[k] = rows[v, np.uint64(keys[v, k] & places)]
            count, rising, last = count + (value == value), rising & (not value < last), value
        present[v], ordered[count], start = count if rising else -1, np.nan, 0
        for k in range(present[v]):
            if ordered[k + 1] != ordered[k]:
                rank = (start + k + 2) / 2
                rows[v, np.uint64(keys[v, k] & places)] = rank
                while start < k:
                    rows[v, np.uint64(keys[v, start] & places)], start = rank, start + 1
                start = k + 1


def _sparse_ranks(stored: np.ndarray, counts: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The ranks of the entries of variables that have `counts` each, and of each one's zeros."""
    rows = np.full((len(counts), counts.max() + 1), np.nan)
    held = np.arange(counts.max() + 1) < counts[:, None]
    rows[held], rows[:, -1] = stored, 0  # One zero stands for all that are not stored.
    _rank(rows)
    others = n - counts - 1
    ranks = rows[held] + np.repeat(others, counts) * (np.sign(stored) + 1) / 2
    return ranks, rows[:, -1] + others / 2
