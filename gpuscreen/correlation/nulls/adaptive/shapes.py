"""Describe each variable's distribution, or shape: its moments, ties, class and sorted values."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import special

from gpuscreen.engine.transfer import download
from gpuscreen.engine.vectors import AnyVectors, SparseVectors
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import helper, kernel

CLASSES = 6
TWO_LEVEL, LIGHT = 0, 1

SPARE_ORDERINGS = 64  # This leaves room for ties.
_MANY_TIES = 20  # Orderings of a variable that are all the same.
_FEW_SAMPLES = 20
_CLUMPED = 0.3  # In standard deviations.
# Scores or moments that differ by less than this are equal but for rounding.
_ROUNDING = 1e-7
# For a variable's scores: the sums of third and fourth powers, the number above 0, a bit set by
# the hash of each of the first few (to bound the ties), and `_crowd`.
_SUMMARY = np.dtype(
    [("cubes", "f8"), ("fourths", "f8"), ("above", "i8"), ("hashes", "u8"), ("crowd", "i8")]
)
_HASHED = 32


@dataclass(frozen=True, eq=False)
class Fit:
    """The regression on covariates, where shapes describe its robust residuals."""

    covariates: int
    leverage: float
    """The largest leverage of any sample."""
    scales: np.ndarray
    """For each variable described, its robust scale over its least-squares one."""


@dataclass(frozen=True, eq=False)
class Shapes:
    """The distributions of the variables at `described`. Other arrays cover all of `vectors`."""

    vectors: AnyVectors
    n_missing: np.ndarray
    by_stratum: np.ndarray | slice
    bounds: np.ndarray
    """Where each stratum starts among the samples in that order, and where the last one ends."""
    skewness: np.ndarray
    kurtosis: np.ndarray
    classes: np.ndarray
    tied: np.ndarray
    described: np.ndarray
    """The position of each variable in `vectors`."""
    fit: Fit | None = None

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    @property
    def log_orderings(self) -> float:
        """The log of the number of ways to shuffle a variable that has no ties."""
        return float(special.gammaln(np.diff(self.bounds) + 1).sum())

    @property
    def centred(self) -> bool:
        return isinstance(self.vectors, SparseVectors) or self.vectors.dimension < self.n

    @property
    def labels(self) -> np.ndarray:
        """The class of each variable, in range(CLASSES), rising with kurtosis."""
        return self.classes[self.described]

    @property
    def untestable(self) -> np.ndarray:
        """Whether each variable's observed values have too few distinct orderings."""
        return self.tied[self.described]

    @property
    def has_missing(self) -> bool:
        return bool(self.n_missing[self.described].any())

    def members(self, label: int) -> np.ndarray:
        """The positions in `vectors` of the variables of one class."""
        return self.described[self.labels == label]

    def take(self, positions: np.ndarray) -> Self:
        return replace(self, described=self.described[positions])

    def by_sample(self, positions: np.ndarray, flip: bool = False) -> np.ndarray:
        """Some of `vectors` as float32 rows, with NaN for missing values.

        With `flip`, left-skewed ones are negated, so that all have their long tail at the top.
        """
        rows = np.empty((len(positions), self.n), np.float32)
        signs = np.where(flip & (self.skewness[positions] < -_ROUNDING), -1.0, 1.0)
        _by_sample(self.vectors.rows(positions), signs, self.n_missing[positions], rows)
        return rows

    def ordered(self, positions: np.ndarray, flip: bool = False) -> np.ndarray:
        """`by_sample`, ascending within each stratum, with the missing values last."""
        rows = self.by_sample(positions, flip)[:, self.by_stratum]
        for first, end in pairwise(self.bounds.tolist()):
            rows[:, first:end].sort(axis=1)
        return rows

    def holds_with_covariates(self, log_q: float) -> bool:
        """Whether tails out to `log_q` can be relied on, given what was regressed out.

        With few samples, a fit blurs sparse and two-level variables, which then seem to have more
        orderings than they do. The limits come from the simulations in docs/error-rates.md.
        """
        if self.fit is None or not len(self):
            return True
        scales = self.fit.scales[self.described]
        sparse, spiky = np.mean(scales < 0.1), np.mean(scales < 0.3)
        if self.fit.leverage > 0.8 and spiky > 0.002:
            return False  # A spike in a sample of such leverage passes for an effect.
        if self.n - 1 - self.fit.covariates >= -3.4 * log_q:
            return True
        if self.fit.leverage > 0.4 and spiky > 0.03:
            return False
        # A few Gaussian variables look two-level by chance.
        two_level = (np.count_nonzero(self.labels == TWO_LEVEL) - 2) / len(self)
        return bool(sparse <= 0.01 and two_level <= 0.02)

    def __len__(self) -> int:
        return len(self.described)


def describe(
    vectors: AnyVectors,
    n: int,
    log_q: float,
    *,
    n_missing: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    threads: int = 1,
) -> Shapes:
    """The shapes of unit scores on `n` samples, whose pairs will be tested at log p = `log_q`.

    `n_missing` counts the missing values of each, where its score is 0. With `strata` instead, an
    integer for each sample, values are exchangeable only among samples that share one.
    """
    p, bounds = len(vectors), np.array([0, n])
    n_missing = np.zeros(p, np.int64) if n_missing is None else n_missing
    by_stratum: np.ndarray | slice = slice(None)
    if strata is not None:
        by_stratum = np.argsort(strata, kind="stable")
        bounds = np.append(0, np.unique(strata, return_counts=True)[1].cumsum())
    sums = _summarise(vectors, n, threads)
    observed, (clumped, many_ties) = n - n_missing, np.zeros((2, p), bool)
    moments = sums["cubes"] * np.sqrt(observed), sums["fourths"] * observed
    results = np.empty(p, np.uint8), np.zeros(p, bool), np.arange(p)
    shapes = Shapes(vectors, n_missing, by_stratum, bounds, *moments, *results)

    # Most variables need no sort: they have enough distinct values, or enough above their mean.
    log_factorials, above = special.gammaln(np.arange(n + 1) + 1), sums["above"]
    largest_tie = observed + 1 - np.bitwise_count(sums["hashes"]) + (n_missing > 0)
    at_least = log_factorials[observed] - np.minimum(
        log_factorials.take(largest_tie, mode="clip"),
        log_factorials[above] + log_factorials[observed - above],
    )
    doubtful = np.flatnonzero((at_least < -log_q) | (sums["crowd"] > n // 2) | (strata is not None))

    def sort_block(part: slice) -> None:
        chosen = doubtful[part]
        log_orderings, shortest_half = _ties(shapes.ordered(chosen), bounds, log_factorials)
        shapes.tied[chosen] = log_orderings < -log_q
        many_ties[chosen] = log_orderings < log_factorials[observed[chosen]] - math.log(_MANY_TIES)
        clumped[chosen] = shortest_half * math.sqrt(n) < _CLUMPED

    in_blocks(sort_block, np.broadcast_to(0, (n, len(doubtful))), threads, vectors.on_gpu)
    clumped &= strata is None and n <= _FEW_SAMPLES
    shapes.classes[:] = _classify(shapes.kurtosis, clumped, n)
    if strata is None and not orderings_suffice(shapes.log_orderings, log_q):
        # None is untestable then, and a few of these would raise the threshold of all the others.
        shapes.classes[many_ties & (shapes.classes == LIGHT)] = TWO_LEVEL
    return shapes


def orderings_suffice(log_orderings: float, log_q: float) -> bool:
    """Whether enough orderings of the samples reach `log_q` for a random walk to find its way."""
    return log_orderings - math.log(SPARE_ORDERINGS) >= -log_q


def _classify(kurtosis: np.ndarray, clumped: np.ndarray, n: int) -> np.ndarray:
    """Two-level variables fall below the first cut; a lone spike has a kurtosis of nearly n."""
    labels = np.zeros(len(kurtosis), np.uint8)
    for cut in (1.5, *(3 * (max(n, 3) / 3) ** (np.arange(CLASSES - 2) / 5))):
        labels += kurtosis > cut + _ROUNDING
    # Correlated variables have similar shapes, so dividing Gaussian ones would only cost power.
    light = kurtosis <= min(3 + 12 / math.sqrt(n), 5.2)  # About 99% of Gaussian variables.
    if np.count_nonzero(light) >= 0.95 * len(light):
        labels[light & (labels > LIGHT)] = LIGHT
        # Among few samples, two or three spikes have a Gaussian kurtosis. The rest lie close.
        labels[(labels == LIGHT) & clumped] = LIGHT + 1
    return labels


def _summarise(vectors: AnyVectors, n: int, threads: int) -> np.ndarray:
    sums = np.empty(len(vectors), _SUMMARY)

    def sum_block(part: slice) -> None:
        if isinstance(vectors, SparseVectors):
            stored = vectors.stored
            pointers = stored.indptr[part.start : part.stop + 1]
            _sum_sparse(stored.data, pointers, vectors.means[part], n, sums[part])
        else:
            _sum_dense(download(vectors.padded[part]), vectors.dimension, n, sums[part])

    in_blocks(sum_block, np.broadcast_to(0, (n, len(vectors))), threads, gpu=vectors.on_gpu)
    return sums


@helper(error_model="numpy", fastmath={"reassoc", "contract"})
def _first_and_shift(scores: np.ndarray, n: int) -> tuple[float, float]:
    """What `uscores.in_samples` puts before the coordinates, and what it adds to each."""
    total = 0.0
    for k in range(len(scores) * (len(scores) < n)):
        total += scores[k]
    first = total / -math.sqrt(n)
    return first, first / (math.sqrt(n) + 1)


@helper(fastmath={"reassoc", "contract"})
def _sum_powers(values: np.ndarray, shift: float, rest: float, n: int, sums: np.record) -> None:
    """Fill in the `_SUMMARY` of `values` + `shift`, padded to `n` with copies of `rest`."""
    copies = n - len(values)
    cubes, fourths, above = copies * rest**3, copies * rest**4, copies * (rest > _ROUNDING)
    for k in range(len(values)):
        score = values[k] + shift
        cubes += score * score * score
        fourths += (score * score) * (score * score)
        above += score > _ROUNDING
    hashes = 0
    for k in range(min(len(values), _HASHED)):
        hashes |= 1 << (int(values[k] * 1e5) & 63)
    sums["cubes"], sums["fourths"], sums["above"], sums["hashes"] = cubes, fourths, above, hashes
    sums["crowd"] = _crowd(values, shift, n) + copies if n <= _FEW_SAMPLES else 0


@helper()
def _crowd(values: np.ndarray, shift: float, n: int) -> int:
    """An upper bound on the values in a tight clump around the median (within 1 s.d. of 0)."""
    counts, scale = 0, math.sqrt(n) / _CLUMPED  # Six bits for each bin of a clump's width.
    for k in range(len(values)):
        place = int((values[k] + shift) * scale + 5)
        counts += (0 <= place < 10) << (6 * place & 63)
    most = 0
    for place in range(9):
        most = max(most, (counts + (counts >> 6)) >> 6 * place & 63)
    return most


@kernel(_nrt=False)
def _sum_dense(padded: np.ndarray, dimension: int, n: int, sums: np.ndarray) -> None:
    for v in range(len(padded)):
        first, shift = _first_and_shift(padded[v, :dimension], n)
        _sum_powers(padded[v, :dimension], shift, first, n, sums[v])


@kernel(_nrt=False)
def _sum_sparse(
    data: np.ndarray, pointers: np.ndarray, means: np.ndarray, n: int, sums: np.ndarray
) -> None:
    for v in range(len(means)):
        _sum_powers(data[pointers[v] : pointers[v + 1]], -means[v], -means[v], n, sums[v])


@kernel(_nrt=False)
def _by_sample(
    scores: np.ndarray, signs: np.ndarray, n_missing: np.ndarray, rows: np.ndarray
) -> None:
    n, reflected = rows.shape[1], rows.shape[1] - scores.shape[1]
    for v in range(len(rows)):
        first, shift = _first_and_shift(scores[v], n)
        rows[v, 0] = signs[v] * first
        row = rows[v, reflected:]
        for k in range(len(row)):
            row[k] = signs[v] * (scores[v, k] + shift)
        # A value that equals the mean scores 0 too, and either may be marked as missing.
        left = n_missing[v]
        for k in range(n if left else 0):
            if left and abs(rows[v, k]) < _ROUNDING:
                rows[v, k], left = np.nan, left - 1


@kernel()
def _ties(
    ordered: np.ndarray, bounds: np.ndarray, log_factorials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log of each row's distinct orderings, and the shortest span of over half its values."""
    n = ordered.shape[1]
    log_orderings, shortest_half = np.empty(len(ordered)), np.empty(len(ordered))
    for v in range(len(ordered)):
        row, total, shortest = ordered[v], 0.0, 2.0
        for stratum in range(len(bounds) - 1):
            first = tie = bounds[stratum]
            end = bounds[stratum + 1]
            while end > first and math.isnan(row[end - 1]):
                end -= 1
            for k in range(first + 1, end):
                if row[k] - row[k - 1] > _ROUNDING:
                    total, tie = total - log_factorials[k - tie], k
            total += log_factorials[end - first] - log_factorials[end - tie]
        for k in range(n - n // 2):
            span = row[k + n // 2] - row[k]
            shortest = span if span < shortest else shortest
        log_orderings[v], shortest_half[v] = total, shortest
    return log_orderings, shortest_half
