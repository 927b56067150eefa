"""Run the same search on data in which every variable is shuffled on its own."""

import bisect
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuscreen import memory
from gpuscreen.arrays import namespace
from gpuscreen.correlation.blocks import in_blocks
from gpuscreen.correlation.outline import rank_at
from gpuscreen.correlation.overlap import Gaps
from gpuscreen.correlation.pairing import Cut, Pairing
from gpuscreen.correlation.prepare import Side
from gpuscreen.correlation.scanner import Scanner
from gpuscreen.correlation.scores import in_samples
from gpuscreen.correlation.searches import Findings, Search
from gpuscreen.correlation.shuffling import Shuffle
from gpuscreen.engine.confirm import RESOLUTION
from gpuscreen.engine.scan import SHARED_FROM
from gpuscreen.engine.vectors import AnyVectors, Recipe, SparseVectors, Vectors
from gpuscreen.threads import for_each, single_threaded_blas

# Keeps a level that a permuted screen reached on the failing side of its own threshold.
BELOW = 1e-7
# The first screens look as far up as the level at which theory expects about five findings.
_PROBE_ALPHA = 0.99
_COPIES_BYTES = 200 << 20


Adjust = Callable[[np.ndarray], np.ndarray]
"""From levels to the natural logs of familywise adjusted p-values."""


@dataclass(frozen=True, eq=False)
class Permuted:
    """What the permuted screens found."""

    level: float
    """The level of `cuts`, where alpha set them."""
    cuts: list[Cut]
    false_positive_rate: float
    discoveries: float
    edges: float
    """With `discoveries`, the mean number at `cuts`."""
    of_variables: Adjust
    of_single_edges: Adjust | None = None
    """For the claim that a variable has an edge in one given pairing."""


def cuts_below(search: Search, level: float, least_r: float) -> list[Cut]:
    """The cuts that a finding of just that level fails."""
    return [Cut(cut.strength + 2 * RESOLUTION, least_r) for cut in search.cuts(level - BELOW)]


def at_alpha(
    search: Search, alpha: float, least_r: float, count: int, seed: int, each: bool
) -> Permuted:
    """The cuts that at most `alpha` of screens pass. With `each`, no one pairing may pass them."""
    shuffler, rank = Shuffler(search, seed), rank_at(alpha, count)
    best, best_edge = np.full(count, np.inf), np.full(count, np.inf)
    deciding = best_edge if each else best
    leading = [search.family.pair_level(max(_PROBE_ALPHA, alpha))] * rank

    def screen(draw: int, shuffled: Search) -> None:
        # The cut can only tighten, so a screen need look no further than it is now.
        best[draw], best_edge[draw] = _best_of(shuffled.find(search.cuts(leading[rank - 1])))
        with shuffler.lock:
            bisect.insort(leading, deciding[draw])

    shuffler.run(screen, range(count))
    level = leading[rank - 1]
    cuts = cuts_below(search, level, least_r)
    passing = _count(shuffler, cuts, np.flatnonzero(deciding < level).tolist())
    return _permuted(level, cuts, best, best_edge, passing, each)


def at_cuts(search: Search, cuts: list[Cut], count: int, seed: int, each: bool = False) -> Permuted:
    screens = _count(Shuffler(search, seed), cuts, range(count))
    return _permuted(math.nan, cuts, screens[:, 0], screens[:, 1], screens, each)


def _permuted(
    level: float,
    cuts: list[Cut],
    best: np.ndarray,
    best_edge: np.ndarray,
    counted: np.ndarray,
    each: bool,
) -> Permuted:
    """From `_best_of` every screen, and `_count` of at least those that err at `cuts`."""
    erring = int(np.isfinite(counted[:, 1 if each else 0]).sum())
    discoveries, edges = (counted[:, 2:].sum(axis=0) / len(best)).tolist()
    adjusting = (partial(_log_p_values, np.sort(own)) for own in (best, best_edge))
    return Permuted(level, cuts, (1 + erring) / (1 + len(best)), discoveries, edges, *adjusting)


def _log_p_values(best: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The log of the share of screens, the real one among them, that did as well as each level."""
    as_good = np.searchsorted(best, levels + BELOW / 2, side="right")
    return np.log((1 + as_good) / (1 + len(best)))


def _best_of(findings: Findings) -> tuple[float, float]:
    """The levels of the best discovery, and of the best edge in any one pairing."""
    return findings.levels.min(), min(links.level.min() for links in findings.links)


def _count(shuffler: "Shuffler", cuts: list[Cut], draws: Sequence[int]) -> np.ndarray:
    """For each draw, in no set order: `_best_of`, its discoveries and its edges."""
    rows = []

    def screen(draw: int, shuffled: Search) -> None:
        findings = shuffled.find(cuts, [])
        rows.append((*_best_of(findings), len(findings.discovered), findings.edges))

    shuffler.run(screen, draws)
    return np.reshape(rows, (-1, 4))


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
        self.units = _by_sample(side.vectors, side.n, threads)
        self._shuffle = Shuffle.within(
            np.zeros(side.n, int) if side.strata is None else side.strata
        )

    def shuffled(self, rng: np.random.Generator, threads: int) -> tuple[Side, Gaps | None]:
        shuffle = replace(self._shuffle, state=int(rng.integers(2**64, dtype=np.uint64)))
        if gaps := self._gaps:
            values = memory.zeros(gaps.values.shape)
            shuffle.of_rows(gaps.values, values, 0, threads)
            gaps = replace(gaps, values=values)
        vectors = shuffle.of_vectors(self.units, 0, threads)
        vectors = replace(vectors, recipe=Recipe(self.units, shuffle.of_vectors))
        return replace(self._side, vectors=vectors), gaps


def _by_sample(vectors: AnyVectors, n: int, threads: int) -> AnyVectors:
    if isinstance(vectors, SparseVectors) or vectors.dimension == n:
        return vectors
    units = Vectors.zeros(len(vectors), n, namespace(vectors.padded))

    def fill(part: slice) -> None:
        units.values[part] = in_samples(vectors.values[part], n)

    in_blocks(fill, units.values.T, threads)
    return units
