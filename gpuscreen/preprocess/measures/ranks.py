"""Turn other measures of correlation into products of changed values. NaN stays NaN."""

import numpy as np
from scipy import special

from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array, dense, is_sparse
from gpuscreen.runtime.blocks import entrywise, in_blocks
from gpuscreen.runtime.compiled import kernel

# Tukey's biweight gives no weight beyond this many median absolute deviations.
BIWEIGHT_REACH = 9


def measured(values: Array, method: str, threads: int) -> Array:
    """Samples x variables whose cosines, after centring for all but bicor, are the measure."""
    n = values.shape[0]

    def from_ranks(ranks: np.ndarray, present: np.ndarray | int) -> np.ndarray:
        return ranks if method == "spearman" else _normal_scores(ranks, present)

    def stored_only(stored: np.ndarray, _: np.ndarray, part: slice) -> np.ndarray:
        """Less what each variable's zeros become, which centring would take away anyway."""
        counts = np.diff(values.indptr[part.start : part.stop + 1])
        ranks, zeros = (from_ranks(own, n) for own in _sparse_ranks(stored, counts, n))
        return ranks - np.repeat(zeros, counts)

    if is_sparse(values) and method != "bicor":
        return entrywise(stored_only, values, threads)
    result = memory.zeros(values.shape[::-1])

    def change_block(part: slice) -> None:
        rows = result[part]
        rows[:] = dense(values[:, part]).T
        if method == "bicor":
            _biweight(rows)
        else:
            present = _rank(rows)
            rows[:] = from_ranks(rows, n if (present == n).all() else present[:, None])

    in_blocks(change_block, values, threads)
    return result.T


def _rank(rows: np.ndarray) -> np.ndarray:
    """Replace values by their ranks from 1, ties sharing their mean; count each row's values."""
    # Sorting values whose last bits hold their places takes under half the time of an argsort.
    places = (1 << rows.shape[1].bit_length()) - 1
    keys, present = np.empty(rows.shape, np.int64), np.empty(len(rows), np.int64)
    _keys(rows, places, keys)
    keys.sort(axis=1)
    _rank_in_order(rows, keys, places, present)
    for v in np.flatnonzero(present < 0):  # Those bits told some values apart.
        own = slice(v, v + 1)
        _rank_in_order(rows[own], np.argsort(rows[own]), places, present[own])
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


def _normal_scores(ranks: np.ndarray, present: np.ndarray | int) -> np.ndarray:
    """Blom's scores, from a table where that is shorter."""
    if isinstance(present, np.ndarray) or ranks.size < 4 * present:
        return special.ndtri((ranks - 0.375) / (present + 0.25))
    table = special.ndtri((np.arange(2 * present + 2) / 2 - 0.375) / (present + 0.25))
    return table.take((2 * ranks).astype(np.intp))


def _biweight(rows: np.ndarray) -> None:
    """As in WGCNA, a variable whose median absolute deviation is 0 is centred as for Pearson."""
    ordered = np.sort(rows, axis=1)
    scales = np.ldexp(1.0, -np.frexp(np.abs(ordered[:, [0, -1]]).max(axis=1))[1].clip(-1_000))
    _weigh(rows, ordered, scales)


@kernel(error_model="numpy")
def _weigh(rows: np.ndarray, ordered: np.ndarray, scales: np.ndarray) -> None:
    n = rows.shape[1]
    for v in range(len(rows)):
        row, own, scale = rows[v], ordered[v], scales[v]
        median = (own[(n - 1) // 2] * scale + own[n // 2] * scale) / 2
        # The k-th least deviation is the least reach of any k consecutive values.
        reach = 0.0
        for last in ((n - 1) // 2, n // 2):
            least = np.inf
            for k in range(n - last):
                least = min(least, max(median - own[k] * scale, own[k + last] * scale - median))
            reach += BIWEIGHT_REACH * least / 2
        mean = 0.0
        for k in range(0 if reach else n):
            mean += (row[k] * scale - median) / n
        for k in range(n):
            deviation = row[k] * scale - median
            share = min(abs(deviation) / reach, 1.0)
            row[k] = deviation * (1 - share * share) ** 2 if reach else deviation - mean
