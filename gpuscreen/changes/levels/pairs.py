"""The level of pairs: scans for large changes, in the groups as given and in permuted ones."""

import threading
from functools import partial

import numpy as np
from scipy import special

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.kernels.change import ChangeKernel
from gpuscreen.changes.kernels.statistic import Z_SCALE
from gpuscreen.changes.levels import rates
from gpuscreen.correlation import needs
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.engine.collectors import Collector, Count, Strongest
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Thresholds, Tile
from gpuscreen.engine.vectors import Vectors

# A permutation's largest statistic is all but sure to exceed the one of this rank in another.
DEPTH_OF_NULL = 100
# Each search for more pairs expects so many times as many by chance.
WIDENING = 6
# Under fdr, pairs are sought until chance would give this many times the share that may be false.
FDR_MARGIN = 2
# Below the rounding of a strength.
TINY = 1e-10


class Tally(Collector):
    """Counts the pairs that reach each cut, and keeps the largest statistic."""

    def __init__(self, cuts: np.ndarray) -> None:
        self._cuts, self._lock = cuts, threading.Lock()
        self.counts, self.largest = np.zeros(len(cuts), np.int64), 0.0

    def add(self, pairs: Pairs, tile: Tile) -> None:
        z = statistics(pairs)
        counts = rates.reaching(z, self._cuts)
        with self._lock:
            self.counts += counts
            self.largest = max(self.largest, float(z.max()))


def statistics(pairs: Pairs) -> np.ndarray:
    return Z_SCALE * np.abs(pairs.r)


class PairScans:
    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        fused, missing = groups.options.kernel != "blas", bool(groups.incomplete.any())
        self._kernel = partial(ChangeKernel, sizes=groups.sizes, fused=fused, missing=missing)
        # Classes keep complete variables in tiles of their own, and leave out untested pairs.
        changing = np.flatnonzero(np.diff(groups.incomplete)) + 1
        self._bounds = np.union1d(changing, [0, groups.tested, len(groups)]).tolist()
        untested = np.array(self._bounds[:-1]) >= groups.tested
        self._skipped = untested[:, None] & untested

    def scan(
        self, scanner: Scanner, vectors: Vectors, above: float, *collectors: Collector
    ) -> None:
        """Collect the pairs whose |z| is `above` that."""
        values = np.where(self._skipped, 1.0, max(above, 0) / Z_SCALE)
        scanner.scan(
            vectors, None, Thresholds(self._bounds, self._bounds, values), collectors, self._kernel
        )

    def counted(
        self, scanner: Scanner, vectors: Vectors, cuts: np.ndarray, floor: float
    ) -> rates.Counted:
        tally = Tally(cuts)
        self.scan(scanner, vectors, floor - TINY, tally)
        return rates.Counted(tally.counts, tally.largest, floor)

    def above(
        self, scanner: Scanner, vectors: Vectors, z: float, keep: int | None
    ) -> tuple[Pairs, int]:
        """The `keep` strongest of the pairs above z, in order, and the number of them all."""
        kept, count = Strongest(keep, check_count=needs.check_edges), Count()
        self.scan(scanner, vectors, z, kept, count)
        return kept.pairs(), count.total

    def strongest(
        self, scanner: Scanner, vectors: Vectors, count: int, fdr: float | None = None
    ) -> tuple[Pairs, float]:
        """That many pairs, and a z that neither they nor any that could pass `fdr` are below."""
        by_chance = 2.0 * count
        while True:
            z = -special.ndtri(min(by_chance / self._groups.pairs, 1) / 2)
            pairs, found = self.above(scanner, vectors, z, count)
            could_pass = FDR_MARGIN * (fdr or 0) * found
            if z <= 0 or (found >= count and could_pass <= by_chance):
                weakest = statistics(pairs)[-1] if found >= count else 0.0
                return pairs, float(abs(z) if fdr else weakest)
            by_chance = max(WIDENING * by_chance, 2 * could_pass)

    def null(
        self, scanner: Scanner, observed: Vectors, permuted: Vectors
    ) -> tuple[rates.PermutationNull, Pairs]:
        """A null with no permutations yet, and the strongest pairs: at least `top` of them."""
        options = self._groups.options
        wanted = max(options.top or 0, rates.EXACT_CUTS)
        pairs, lowest = self.strongest(scanner, observed, wanted, options.fdr)
        lowest = min(lowest, self.strongest(scanner, permuted, DEPTH_OF_NULL)[1])
        cuts = rates.cuts_for(statistics(pairs), lowest)
        counts = self.counted(scanner, observed, cuts, lowest).counts
        rule = options.error_rate, bool(options.fdr)
        return rates.PermutationNull(cuts, counts, self._groups.pairs, *rule), pairs

    def edges(self, scanner: Scanner, strongest: Pairs, threshold: float) -> tuple[Pairs, int]:
        """The pairs to list, and the number of significant ones."""
        options, vectors = self._groups.options, self._groups.vectors
        listed, found = strongest, int(np.count_nonzero(statistics(strongest) > threshold))
        if found == len(strongest.r) and options.top:
            found = self.above(scanner, vectors, threshold, 0)[1]
        elif found == len(strongest.r):
            listed, found = self.above(scanner, vectors, threshold, options.max_edges)
        return Pairs(*(x[: options.top or found][: options.max_edges] for x in listed)), found
