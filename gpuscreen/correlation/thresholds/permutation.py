"""Run the same search on data in which every variable is shuffled on its own."""

import bisect
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuscreen.correlation.nulls.shuffling import Shuffle
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.missing import Incomplete
from gpuscreen.correlation.pairs.pair_set import Threshold
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import LOG_P_MARGIN, Search
from gpuscreen.engine.scan import SHARED_FROM
from gpuscreen.engine.vectors import AnyVectors, Recipe, SparseVectors, Vectors
from gpuscreen.preprocess.centring import with_missing_at_mean
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.preprocess.uscores import in_samples, unit_scores
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import namespace
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.threads import for_each, single_threaded_blas

# The first screens look as far as the p-value at which theory expects about five findings.
PROBE_ALPHA = 0.99
_COPIES_BYTES = 200 << 20


@dataclass(frozen=True, eq=False)
class Permuted:
    """What the permuted screens found."""

    log_p: float
    """That which the error rate allows, if one was asked for."""
    best: np.ndarray
    """The least log p-value of each screen, sorted."""
    false_positive_rate: float
    discoveries: float
    edges: float
    """With `discoveries`, the mean number at the thresholds."""

    def adjusted_log_p(self, log_p: np.ndarray) -> np.ndarray:
        return log_mean_count(self.best, len(self.best), log_p)


def rank_at(alpha: float, count: int) -> int:
    """A finding passes if fewer than this many of `count` permuted screens do as well."""
    return math.floor(alpha * (count + 1) + 1e-9)


def at_alpha(search: Search, count: int, options: ScreenOptions) -> Permuted:
    """The p-value that no more of `count` screens reach than the error rate allows."""
    shuffler, best = Shuffler(search, options.seed), np.full(count, np.inf)
    rank = rank_at(options.error_rate, count)
    leading = [search.family.pair_log_p(max(PROBE_ALPHA, options.error_rate))] * rank

    def screen(draw: int, shuffled: Search) -> None:
        # The threshold can only tighten, so a screen need look no further than it is now.
        best[draw] = shuffled.find(search.thresholds(leading[rank - 1])).log_p.min()
        with shuffler.lock:
            bisect.insort(leading, best[draw])

    shuffler.run(screen, range(count))
    log_p = leading[rank - 1]
    thresholds = search.thresholds_beyond(log_p, options.min_r)
    erring = np.flatnonzero(best < log_p).tolist()
    return _permuted(log_p, best, _count(shuffler, thresholds, erring))


def at_thresholds(search: Search, thresholds: list[Threshold], count: int, seed: int) -> Permuted:
    screens = _count(Shuffler(search, seed), thresholds, range(count))
    return _permuted(math.nan, screens[:, 0], screens)


def _permuted(log_p: float, best: np.ndarray, counted: np.ndarray) -> Permuted:
    """From the least log p-value of every screen, and `_count` of at least those that err."""
    rate = (1 + int(np.isfinite(counted[:, 0]).sum())) / (1 + len(best))
    discoveries, edges = (counted[:, 1:].sum(axis=0) / len(best)).tolist()
    return Permuted(log_p, np.sort(best), rate, discoveries, edges)


def log_mean_count(found: np.ndarray, screens: int, log_p: np.ndarray) -> np.ndarray:
    """For each log p-value, the log of how many of the sorted ones `found` reach it, per screen.

    As in any permutation test, the real screen counts as one more, with one finding.
    """
    as_good = np.searchsorted(found, log_p + LOG_P_MARGIN / 2, side="right")
    return np.log((1 + as_good) / (1 + screens))


def _count(shuffler: "Shuffler", thresholds: list[Threshold], draws: Sequence[int]) -> np.ndarray:
    """For each draw, in no set order: its least log p-value, its discoveries and its edges."""
    rows = []

    def screen(draw: int, shuffled: Search) -> None:
        findings = shuffled.find(thresholds)
        rows.append((findings.log_p.min(), len(findings.discovered), findings.edges))

    shuffler.run(screen, draws)
    return np.reshape(rows, (-1, 3))


class Shuffler:
    def __init__(self, search: Search, seed: int) -> None:
        self._search, self._seed = search, seed
        self._sides = [
            [
                _Unshuffled(
                    side, pair_set.incomplete and pair_set.incomplete[k], pair_set.scanner.threads
                )
                for k, side in enumerate(pair_set.sides)
            ]
            for pair_set in search.pair_sets
        ]
        self.lock = threading.Lock()

    def run(self, screen: Callable[[int, Search], None], draws: Sequence[int]) -> None:
        """Call `screen` on the search over each draw's data.

        Threads share the draws, which keeps them busier than sharing the tiles of a short scan,
        unless their copies of the data would be too large.
        """
        search, scanner = self._search, self._search.lead.scanner
        size = sum(source.units.nbytes for sides in self._sides for source in sides)
        by_draw = scanner.on_local_cpu and scanner.threads * size <= _COPIES_BYTES
        if not by_draw or search.pairs * search.lead.rows.n < SHARED_FROM:
            for draw in draws:
                screen(draw, self._shuffled(draw, scanner))
            return

        def work(draw: int) -> None:
            screen(draw, self._shuffled(draw, scanner.single_threaded()))
            with self.lock:
                scanner.advance(search.pairs)

        with single_threaded_blas():
            for_each(work, draws, scanner.threads, scanner.report)

    def _shuffled(self, draw: int, scanner: Scanner) -> Search:
        rng, pair_sets = np.random.default_rng([self._seed, draw]), []
        for pair_set, sources in zip(self._search.pair_sets, self._sides, strict=True):
            sides, incomplete = zip(
                *(source.shuffled(rng, scanner.threads) for source in sources), strict=True
            )
            both = pair_set.incomplete and (incomplete[0], incomplete[-1])
            pair_sets.append(
                replace(
                    pair_set, rows=sides[0], columns=sides[-1], incomplete=both, scanner=scanner
                )
            )
        return replace(self._search, pair_sets=pair_sets)


class _Unshuffled:
    """One side, ready to be shuffled."""

    def __init__(self, side: UnitVectors, incomplete: Incomplete | None, threads: int) -> None:
        self._side, self._incomplete = side, incomplete
        self.units = side.vectors if incomplete else _by_sample(side.vectors, side.n, threads)
        strata = np.zeros(side.n, int) if side.strata is None else side.strata
        self._shuffle = Shuffle.within(strata, streams=np.argsort(side.order))

    def shuffled(
        self, rng: np.random.Generator, threads: int
    ) -> tuple[UnitVectors, Incomplete | None]:
        shuffle = replace(self._shuffle, state=int(rng.integers(2**64, dtype=np.uint64)))
        if incomplete := self._incomplete:
            values = memory.zeros(incomplete.values.shape)
            shuffle.of_observed(incomplete.values, values, threads)
            vectors = unit_scores(with_missing_at_mean(values.T, threads), threads).vectors
            return replace(self._side, vectors=vectors), replace(incomplete, values=values)
        vectors = shuffle.of_vectors(self.units, 0, threads)
        vectors = replace(vectors, recipe=Recipe(self.units, shuffle.of_vectors))
        return replace(self._side, vectors=vectors), None


def _by_sample(vectors: AnyVectors, n: int, threads: int) -> AnyVectors:
    if isinstance(vectors, SparseVectors) or vectors.dimension == n:
        return vectors
    units = Vectors.zeros(len(vectors), n, namespace(vectors.padded))

    def fill(part: slice) -> None:
        units.values[part] = in_samples(vectors.values[part], n)

    in_blocks(fill, units.values.T, threads)
    return units
