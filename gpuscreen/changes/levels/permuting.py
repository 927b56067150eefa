"""Run the permutations for all levels, in rounds, until each is done or cannot pass."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.levels import rates
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.changes.levels.genes import gene_statistics
from gpuscreen.changes.levels.modules import Modules, standardised
from gpuscreen.changes.levels.pairs import PairScans
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime import memory
from gpuscreen.runtime.threads import for_each, single_threaded_blas

# Thresholds rise only between rounds, so that the number of threads changes nothing.
FIRST_ROUND = 20
# A level stops no sooner than this many permutations would pass, so that its threshold is known.
ERRORS_BEFORE_STOPPING = 3
# Threads take a permutation each if a scan has between so many multiplications, and if their
# vectors fit in so many bytes. Shorter scans would wait for the GIL, and longer delay cancelling.
SEPARATE_WORK, SEPARATE_BYTES = (3e7, 5e10), 200e6
# In standard deviations: covers float32 sums, so that a permutation that repeats the groups ties.
TIED = 1e-3


class SumLevel:
    """The statistics of genes or of modules, observed and in each permutation."""

    def __init__(
        self,
        statistics: Callable[[Filled], np.ndarray],
        observed: Filled,
        permutations: int,
        scored: Callable[[np.ndarray], np.ndarray] = lambda values: values,
    ) -> None:
        """`scored` puts labellings x statistics on one scale, treating every labelling alike."""
        first = statistics(observed)
        self._statistics, self._scored = statistics, scored
        self._values = memory.zeros((permutations + 1, len(first)), np.float32)
        self._values[0] = self.z = first

    def add(self, number: int, filled: Filled) -> None:
        self._values[1 + number] = self._statistics(filled)

    def null(self, done: int, error_rate: float, fdr: bool) -> rates.PermutationNull:
        """From the permutations `done`. It also brings `z` up to date."""
        scores = self._scored(self._values[: 1 + done])
        self.z = scores[0].astype(float)
        cuts = rates.cuts_for(self.z, self.z.min())
        null = rates.PermutationNull(
            cuts, rates.reaching(self.z, cuts), len(self.z), error_rate, fdr
        )
        for row in scores[1:]:
            z = row.astype(float) + TIED
            null.permuted.append(rates.Counted(rates.reaching(z, cuts), float(z.max())))
        return null


def sum_levels(groups: Groups, modules: Modules | None, permutations: int) -> dict[str, SumLevel]:
    observed = Filled(groups.vectors, groups)
    levels = {"genes": SumLevel(partial(gene_statistics, groups=groups), observed, permutations)}
    if modules and len(modules.numbers):
        levels["modules"] = SumLevel(modules.statistics, observed, permutations, standardised)
    return levels


@dataclass(frozen=True, eq=False)
class Permutations:
    groups: Groups
    relabelling: Relabelling
    scans: PairScans
    planned: int

    def vectors(self, number: int, threads: int) -> Vectors:
        random = np.random.default_rng([self.groups.options.seed, number])
        places = self.groups.strata.permutation(random, self.relabelling.fixed)
        return self.relabelling.permuted(places, threads)

    def run(
        self, scanner: Scanner, sums: dict[str, SumLevel]
    ) -> tuple[dict[str, rates.PermutationNull], Pairs]:
        """The null of each level, and the strongest pairs observed."""
        options, planned = self.groups.options, self.planned
        spare = self.vectors(planned, scanner.threads)
        pairs, strongest = self.scans.null(scanner, self.groups.vectors, spare)
        nulls = {"pairs": pairs}
        scanning, summing, done = True, dict(sums), 0
        while done < planned and (scanning or summing):
            numbers = range(done, min(done + max(FIRST_ROUND, done // 2), planned))
            floor = pairs.floor(planned) if scanning else None
            pairs.permuted += self._round(
                scanner, numbers, pairs.cuts, floor, list(summing.values())
            )
            done = numbers.stop
            if done < planned and rates.allowed(options.error_rate, done) < ERRORS_BEFORE_STOPPING:
                continue
            scanning = scanning and not pairs.hopeless(planned)
            for name, level in list(summing.items()):
                nulls[name] = level.null(done, options.error_rate, bool(options.fdr))
                if nulls[name].hopeless(planned):
                    del summing[name]
        return nulls, strongest

    def _round(
        self,
        scanner: Scanner,
        numbers: range,
        cuts: np.ndarray,
        floor: float | None,
        sums: list[SumLevel],
    ) -> list[rates.Counted]:
        """Without a `floor`, pairs are not scanned."""
        groups, counted, finished = self.groups, {}, []
        per_scan = len(groups) * (len(groups) - 1) // 2

        def permute(on: Scanner, number: int) -> None:
            vectors = self.vectors(number, on.threads)
            if floor is not None:
                counted[number] = self.scans.counted(on, vectors, cuts, floor)
            if sums:
                filled = Filled(vectors, groups)
                for level in sums:
                    level.add(number, filled)
            if floor is None or on is not scanner:
                finished.append(number)

        def report() -> None:
            while finished:
                finished.pop()
                scanner.advance(per_scan)
            scanner.report()

        separate = self._separately(scanner, per_scan)
        work = partial(permute, scanner.single_threaded() if separate else scanner)
        with single_threaded_blas() if separate or scanner.threads == 1 else nullcontext():
            for_each(work, numbers, scanner.threads if separate else 1, report)
        report()
        return [counted[number] for number in sorted(counted)]

    def _separately(self, scanner: Scanner, pairs: int) -> bool:
        observed = self.groups.vectors
        room = min(SEPARATE_BYTES, memory.budget().limit / 8)
        return (
            scanner.on_local_cpu
            and SEPARATE_WORK[0] <= pairs * observed.dimension <= SEPARATE_WORK[1]
            and 2 * observed.nbytes * scanner.threads <= room
        )
