"""Run the same search on data in which every variable is shuffled on its own."""

import bisect
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuscreen.correlation.kinds.base import rank_at
from gpuscreen.correlation.nulls.shuffling import Shuffle
from gpuscreen.correlation.pairs.missing import Gaps
from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.engine.confirm import RESOLUTION
from gpuscreen.engine.scan import SHARED_FROM
from gpuscreen.engine.vectors import AnyVectors, Recipe, SparseVectors, Vectors
from gpuscreen.preprocess.prepare import Side, gaps_filled
from gpuscreen.preprocess.uscores import in_samples, unit_scores
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import namespace
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.threads import for_each, single_threaded_blas

# Keeps a level that a permuted screen reached on the failing side of its own threshold.
BELOW = 1e-7
# The first screens look as far up as the level at which theory expects about five findings.
_PROBE_ALPHA = 0.99
_COPIES_BYTES = 200 << 20


Adjust = Callable[[np.ndarray], np.ndarray]
"""From levels to the natural logs of adjusted p-values."""


@dataclass(frozen=True, eq=False)
class Permuted:
    """What the permuted screens found."""

    level: float
    """That which alpha allows, if it was asked for."""
    false_positive_rate: float
    discoveries: float
    edges: float
    """With `discoveries`, the mean number at the cut."""
    adjust: Adjust


def cuts_below(search: Search, level: float, least_r: float) -> list[Cut]:
    """The cuts that a finding of just that level fails."""
    return [Cut(cut.strength + 2 * RESOLUTION, least_r) for cut in search.cuts(level - BELOW)]


def at_alpha(search: Search, alpha: float, least_r: float, count: int, seed: int) -> Permuted:
    """The level that at most `alpha` of screens pass."""
    shuffler, rank, best = Shuffler(search, seed), rank_at(alpha, count), np.full(count, np.inf)
    leading = [search.family.pair_level(max(_PROBE_ALPHA, alpha))] * rank

    def screen(draw: int, shuffled: Search) -> None:
        # The cut can only tighten, so a screen need look no further than it is now.
        best[draw] = shuffled.find(search.cuts(leading[rank - 1])).levels.min()
        with shuffler.lock:
            bisect.insort(leading, best[draw])

    shuffler.run(screen, range(count))
    level = leading[rank - 1]
    erring = np.flatnonzero(best < level).tolist()
    return _permuted(level, best, _count(shuffler, cuts_below(search, level, least_r), erring))


def at_cuts(search: Search, cuts: list[Cut], count: int, seed: int) -> Permuted:
    screens = _count(Shuffler(search, seed), cuts, range(count))
    return _permuted(math.nan, screens[:, 0], screens)


def _permuted(level: float, best: np.ndarray, counted: np.ndarray) -> Permuted:
    """From the best level of every screen, and `_count` of at least those that err at the cut."""
    rate = (1 + int(np.isfinite(counted[:, 0]).sum())) / (1 + len(best))
    discoveries, edges = (counted[:, 1:].sum(axis=0) / len(best)).tolist()
    return Permuted(
        level, rate, discoveries, edges, partial(log_mean_count, np.sort(best), len(best))
    )


def log_mean_count(found: np.ndarray, screens: int, levels: np.ndarray) -> np.ndarray:
    """For each level, the log of how many of the sorted levels `found` reach it, per screen.

    As in any permutation test, the real screen counts as one more, with one finding.
    """
    as_good = np.searchsorted(found, levels + BELOW / 2, side="right")
    return np.log((1 + as_good) / (1 + screens))


def _count(shuffler: "Shuffler", cuts: list[Cut], draws: Sequence[int]) -> np.ndarray:
    """For each draw, in no set order: its best level, its discoveries and its edges."""
    rows = []

    def screen(draw: int, shuffled: Search) -> None:
        findings = shuffled.find(cuts, [])
        rows.append((findings.levels.min(), len(findings.discovered), findings.edges))

    shuffler.run(screen, draws)
    return np.reshape(rows, (-1, 3))


class Shuffler:
    def __init__(self, search: Search, seed: int) -> None:
        self._search, self._seed = search, seed
        self._sides = [
            [
                _Source(side, own.gaps and own.gaps[k], own.scanner.threads)
                for k, side in enumerate(_sides(own))
            ]
            for own in search.pairings
        ]
        self.lock = threading.Lock()

    def run(self, screen: Callable[[int, Search], None], draws: Sequence[int]) -> None:
        """Call `screen` on the search over each draw's data.

        Threads share the draws, which keeps them busier than sharing the tiles of a short scan,
        unless their copies of the data would be too large.
        """
        search, scanner = self._search, self._search.lead.scanner
        size = sum(source.units.nbytes for sides in self._sides for source in sides)
        by_draw = scanner.on_own_cores and scanner.threads * size <= _COPIES_BYTES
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
        rng, pairings = np.random.default_rng([self._seed, draw]), []
        for pairing, sources in zip(self._search.pairings, self._sides, strict=True):
            sides, gaps = zip(
                *(source.shuffled(rng, scanner.threads) for source in sources), strict=True
            )
            both_gaps = pairing.gaps and (gaps[0], gaps[-1])
            pairings.append(
                replace(pairing, rows=sides[0], columns=sides[-1], gaps=both_gaps, scanner=scanner)
            )
        return self._search.over(pairings)


def _sides(pairing: Pairing) -> list[Side]:
    return [pairing.rows] if pairing.within else [pairing.rows, pairing.columns]


class _Source:
    """One side, ready to be shuffled."""

    def __init__(self, side: Side, gaps: Gaps | None, threads: int) -> None:
        self._side, self._gaps = side, gaps
        self.units = side.vectors if gaps else _by_sample(side.vectors, side.n, threads)
        strata = np.zeros(side.n, int) if side.strata is None else side.strata
        self._shuffle = Shuffle.within(strata, streams=np.argsort(side.order))

    def shuffled(self, rng: np.random.Generator, threads: int) -> tuple[Side, Gaps | None]:
        shuffle = replace(self._shuffle, state=int(rng.integers(2**64, dtype=np.uint64)))
        if gaps := self._gaps:
            values = memory.zeros(gaps.values.shape)
            shuffle.of_observed(gaps.values, values, threads)
            vectors = unit_scores(gaps_filled(values.T, threads), threads).vectors
            return replace(self._side, vectors=vectors), replace(gaps, values=values)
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
