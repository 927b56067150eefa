"""Each variable's sorted values, which are all that its permutation null depends on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from gpuscreen import memory
from gpuscreen.arrays import Array, dense, namespace, to_host
from gpuscreen.compiled import kernel
from gpuscreen.correlation.blocks import in_blocks
from gpuscreen.correlation.scores import near_one
from gpuscreen.engine.devices import Placement
from gpuscreen.engine.transfer import download
from gpuscreen.engine.vectors import round_up

CLASSES = 6
TWO_LEVEL, LIGHT = 0, 1

# Past this many values, the table holds some variables of each class, which stand for the rest.
TABLE_VALUES = 1 << 25
FEWEST_IN_TABLE = 32
SMALL_CLASS_SHARE = 1 / 16
RUN_GROWTH = 1.15

_PADDING = 8
_FEW_SAMPLES = 20
_CLUMPED = 0.3  # In standard deviations.


@dataclass(frozen=True, eq=False)
class Fit:
    """The regression whose robust residuals some shapes are."""

    covariates: int
    leverage: float
    """The largest of any sample."""
    scales: np.ndarray
    """For each variable described, its robust scale over its least-squares one."""


@dataclass(frozen=True, eq=False)
class Shapes:
    """Variables as centred unit vectors, ascending within each stratum, and their classes.

    Each is flipped, if need be, to have its long tail at the top, and has its gaps in the middle of
    their stratum. So a given place holds a like value in every variable of a class.
    """

    table: np.ndarray
    """Float32, one vector a row, padded with zeros to whole registers. Selections share it."""
    bounds: np.ndarray
    """Where each stratum starts in a row, and where the last one ends."""
    rows: np.ndarray
    """The row of `table` for each variable."""
    described: np.ndarray
    """The position of each variable among those that were described."""
    labels: np.ndarray
    """The class of each variable, in range(CLASSES), rising with kurtosis."""
    log_orderings: np.ndarray
    """The natural log of the number of distinct orderings of each variable's observed values."""
    flipped: np.ndarray
    has_gaps: np.ndarray
    moments: np.ndarray
    """For each variable described, its skewness before any flip and its kurtosis."""
    centred: bool
    fit: Fit | None = None
    tabulate: Callable[[np.ndarray], "Shapes"] | None = None
    """Describes some variables again, where there are too many for a table of them all."""

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    def take(self, positions: np.ndarray) -> Self:
        return replace(
            self,
            rows=self.rows[positions],
            described=self.described[positions],
            labels=self.labels[positions],
            log_orderings=self.log_orderings[positions],
            flipped=self.flipped[positions],
            has_gaps=self.has_gaps[positions],
        )

    def tabulated(self) -> Self:
        """With a table, if need be of only the heaviest-tailed in each run of like variables."""
        if self.tabulate is None:
            return self
        room = TABLE_VALUES / self.n
        standing_in = np.empty(len(self), np.intp)
        for label in np.unique(self.labels):
            members = np.flatnonzero(self.labels == label)
            members = members[np.argsort(-self.moments[self.described[members], 1], kind="stable")]
            kept = max(room * len(members) / len(self), SMALL_CLASS_SHARE * room, FEWEST_IN_TABLE)
            run, ranks = math.ceil(len(members) / kept), np.arange(len(members))
            # Runs start at a length of one, since the heaviest few carry much of the tail.
            short = np.unique((RUN_GROWTH ** np.arange(100) - 1).astype(int))
            short = short[short * (RUN_GROWTH - 1) < run]
            starts = np.union1d(short, ranks[::run])
            standing_in[members] = members[starts[np.searchsorted(starts, ranks, "right") - 1]]
        chosen, rows = np.unique(standing_in, return_inverse=True)
        table = self.tabulate(self.described[chosen]).table
        flipped = self.flipped[standing_in]
        return replace(self, table=table, rows=rows, flipped=flipped, tabulate=None)

    def unflipped(self) -> Self:
        """The variables with their own signs, as a one-sided tail needs them."""
        table = self.table.copy()
        _flip_rows(table, np.unique(self.rows[self.flipped]), self.bounds)
        return replace(self, table=table, flipped=np.zeros(len(self), bool))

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
        return len(self.rows)


def describe(
    values: Array,
    *,
    strata: np.ndarray | None = None,
    centre: bool = True,
    threads: int = 1,
    on: Placement | None = None,
    only: np.ndarray | None = None,
) -> Shapes:
    """The shapes of the columns of `values`, which are sorted `on` a device or on their own.

    No column may be constant or hold an infinity; NaN is a gap. With `strata`, an integer for each
    sample, values are exchangeable only among samples that share one. Without `centre`, the
    statistic is the cosine of the columns as they are, which must then have no gaps. With `only`,
    just those columns are described, and all of them are in the table.
    """
    xp, (n, p) = on.xp if on else namespace(values), values.shape
    whole_table = only is not None or n * p <= TABLE_VALUES
    p = p if only is None else len(only)
    if strata is None:
        by_stratum, bounds = slice(None), np.array([0, n])
    else:
        strata = np.asarray(to_host(strata))
        by_stratum = xp.asarray(np.argsort(strata, kind="stable"))
        bounds = np.append(0, np.unique(strata, return_counts=True)[1].cumsum())
    width = round_up(n, _PADDING)
    table = memory.zeros((p if whole_table else 0, width), np.float32)
    moments, log_orderings, shortest_half = np.empty((p, 2)), np.empty(p), np.empty(p)
    flipped, has_gaps = np.empty(p, bool), np.empty(p, bool)
    log_counts = np.log(np.maximum(np.arange(n + 1), 1))

    def describe_block(part: slice) -> None:
        block = dense(values[:, part if only is None else xp.asarray(only[part])])
        block = (on.put(block) if on else block)[by_stratum]
        ordered = (from_zero if centre else near_one)(block).T.astype(np.float32, order="C")
        for first, end in pairwise(bounds.tolist()):
            stratum = xp.ascontiguousarray(ordered[:, first:end])  # CuPy sorts no other kind.
            stratum.sort(axis=1)
            ordered[:, first:end] = stratum
        ordered = download(ordered)

        def standardise(own: slice) -> None:
            at = slice(part.start + own.start, part.start + own.stop)
            units = (
                table[at] if whole_table else np.zeros((own.stop - own.start, width), np.float32)
            )
            results = units, moments[at], log_orderings[at], flipped[at], has_gaps[at]
            _standardise(ordered[own], bounds, log_counts, centre, *results)
            if n <= _FEW_SAMPLES:
                shortest_half[at] = (units[:, n // 2 : n] - units[:, : n - n // 2]).min(axis=1)

        in_blocks(standardise, ordered.T, 1 if xp is np else threads)

    def tabulate(chosen: np.ndarray) -> Shapes:
        return describe(values, strata=strata, centre=centre, threads=threads, only=chosen)

    in_blocks(describe_block, np.broadcast_to(0, (n, p)), threads, gpu=xp is not np)
    return Shapes(
        table=table,
        bounds=bounds,
        rows=np.arange(p),
        described=np.arange(p),
        labels=_classify(moments[:, 1], shortest_half, n, stratified=len(bounds) > 2),
        log_orderings=log_orderings,
        flipped=flipped,
        has_gaps=has_gaps,
        moments=moments,
        centred=centre,
        tabulate=None if whole_table else tabulate,
    )


def _classify(
    kurtosis: np.ndarray, shortest_half: np.ndarray, n: int, stratified: bool
) -> np.ndarray:
    """Two-level variables fall below the first cut; a lone spike has a kurtosis of nearly n."""
    cuts = np.append(1.5, 3 * (max(n, 3) / 3) ** (np.arange(CLASSES - 2) / 5))
    labels = np.searchsorted(cuts, kurtosis).astype(np.uint8)
    # Correlated variables have like shapes, so dividing Gaussian ones would only cost power.
    light = kurtosis <= min(3 + 12 / math.sqrt(n), 5.2)  # About 99% of Gaussian variables.
    if np.count_nonzero(light) >= 0.95 * len(light):
        labels[light & (labels > LIGHT)] = LIGHT
        if n <= _FEW_SAMPLES and not stratified:
            # Among few samples, two or three spikes have a Gaussian kurtosis. The rest lie close.
            labels[(labels == LIGHT) & (shortest_half * math.sqrt(n) < _CLUMPED)] = LIGHT + 1
    return labels


def from_zero(block: Array) -> Array:
    """Columns moved into [0, 2], where float32 keeps their shape at any offset and scale."""
    xp = namespace(block)
    block = near_one(block)
    block -= xp.nanmin(block, axis=0)
    return block


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _standardise(
    ordered: np.ndarray,
    bounds: np.ndarray,
    log_counts: np.ndarray,
    centre: bool,
    table: np.ndarray,
    moments: np.ndarray,
    log_orderings: np.ndarray,
    flipped: np.ndarray,
    has_gaps: np.ndarray,
) -> None:
    """Fill the last five arguments from rows that are sorted within strata, with gaps last."""
    n = ordered.shape[1]
    for row in range(len(ordered)):
        values, unit = ordered[row], table[row]
        total, observed = 0.0, 0
        for k in range(n):
            present = values[k] == values[k]
            total += values[k] if present else 0.0
            observed += present
        mean = total / observed if centre else 0.0
        squares = cubes = fourths = 0.0
        for k in range(n):
            centred = values[k] - mean if values[k] == values[k] else 0.0
            squares += centred * centred
            cubes += centred * centred * centred
            fourths += centred * centred * centred * centred
        scale = 1 / math.sqrt(squares)
        for k in range(n):
            unit[k] = (values[k] - mean) * scale
        moments[row, 0] = math.sqrt(observed) * cubes * scale**3
        moments[row, 1] = observed * fourths / (squares * squares)
        flipped[row], has_gaps[row], log_orderings[row] = cubes < 0, observed < n, 0.0
        for stratum in range(len(bounds) - 1):
            first, end = bounds[stratum], bounds[stratum + 1]
            log_orderings[row] += _log_orderings(values[first:end], log_counts)
            if observed < n:
                _centre_gaps(unit[first:end])
        if cubes < 0:
            _flip(unit, bounds)


@kernel()
def _log_orderings(ordered: np.ndarray, log_counts: np.ndarray) -> float:
    """The log of m! over the product of the factorials of the ties, one factor at a time."""
    total, tied = 0.0, 1
    for k in range(1, len(ordered)):
        if math.isnan(ordered[k]):
            break
        tied = tied + 1 if ordered[k] == ordered[k - 1] else 1
        total += log_counts[k + 1] - log_counts[tied]
    return total


@kernel()
def _centre_gaps(ordered: np.ndarray) -> None:
    observed = len(ordered)
    while observed and math.isnan(ordered[observed - 1]):
        observed -= 1
    gaps = len(ordered) - observed
    for k in range(observed - 1, observed // 2 - 1, -1):
        ordered[k], ordered[k + gaps] = ordered[k + gaps], ordered[k]


@kernel()
def _flip(unit: np.ndarray, bounds: np.ndarray) -> None:
    for stratum in range(len(bounds) - 1):
        low, high = bounds[stratum], bounds[stratum + 1] - 1
        while low <= high:
            unit[low], unit[high] = -unit[high], -unit[low]
            low, high = low + 1, high - 1


@kernel()
def _flip_rows(table: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> None:
    for row in rows:
        _flip(table[row], bounds)
