"""One set of pairs, within a matrix or across two, and the null that they are judged against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from gpuscreen.correlation.nulls import Null
from gpuscreen.correlation.nulls.adaptive import CLASSES
from gpuscreen.correlation.pairs import missing, missing_kernel
from gpuscreen.correlation.pairs.missing import Gaps
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.engine.collectors import Collector, Relay, deliver
from gpuscreen.engine.confirm import Pairs, products
from gpuscreen.engine.kernels.base import MakeKernel
from gpuscreen.engine.tiles import Thresholds, Tile, classes_of
from gpuscreen.preprocess.prepare import Side


class Cut(NamedTuple):
    """A pair passes if its strength exceeds that for its classes, and its |r| exceeds `r`."""

    strength: np.ndarray
    r: float = 0.0


@dataclass(frozen=True, eq=False)
class Pairing:
    """Pairs that it hands out carry their strength, with the sign of r, in place of r."""

    rows: Side
    columns: Side
    """Within one matrix, the very same object as `rows`."""
    null: Null
    direction: int
    scanner: Scanner
    gaps: tuple[Gaps, Gaps] | None

    @classmethod
    def of(
        cls,
        sides: Sequence[Side],
        labels: Sequence[np.ndarray] | None,
        null: Null,
        direction: int,
        scanner: Scanner,
    ) -> Self:
        """Pair one side with itself, or two, after sorting their variables by class."""
        incomplete = any(side.draft.incomplete for side in sides)
        counts = [missing.gap_counts(side) for side in sides if incomplete]
        most = max((int(own.max()) for own in counts), default=0)
        arranged, gaps = [], []
        for k, side in enumerate(sides):
            own, bounds = np.zeros(len(side), np.uint8), side.class_bounds
            if labels:
                own = labels[k]
                bounds = (0, *np.bincount(own, minlength=CLASSES).cumsum().tolist())
            if incomplete:
                side, own_gaps = missing.arrange(
                    side, own, bounds, counts[k], most, scanner.threads
                )
                gaps.append(own_gaps)
            elif labels:
                side = side.take(np.argsort(own, kind="stable"), bounds, scanner.threads)
            arranged.append(side)
        both_gaps = (gaps[0], gaps[-1]) if gaps else None
        return cls(arranged[0], arranged[-1], null, direction, scanner, both_gaps)

    @property
    def within(self) -> bool:
        return self.rows is self.columns

    @property
    def count(self) -> int:
        return int(self.class_pairs.sum())

    @cached_property
    def class_pairs(self) -> np.ndarray:
        """The number of pairs in each pair of classes; within a matrix, in the upper triangle."""
        sizes = np.diff(self.rows.class_bounds)
        pairs = np.outer(sizes, np.diff(self.columns.class_bounds))
        return np.triu(pairs, 1) + np.diag(sizes * (sizes - 1) // 2) if self.within else pairs

    def cut(self, level: float | None = None, r: float = 0.0) -> Cut:
        shape = len(self.rows.class_bounds) - 1, len(self.columns.class_bounds) - 1
        strength = np.zeros(shape)
        if level is not None:
            strength += self.null.thresholds(level)
        return Cut(strength, r)

    def classes_of(self, tile: Tile) -> tuple[int, int]:
        return classes_of(tile, self.rows.class_bounds, self.columns.class_bounds)

    def scan(self, cut: Cut, collectors: Sequence[Collector]) -> None:
        """Hand `collectors` every pair that passes."""
        bounds = self.rows.class_bounds, self.columns.class_bounds
        thresholds = Thresholds(*bounds, np.maximum(cut.strength, cut.r))
        if self.gaps:
            self._scan_around_gaps(self.gaps, cut, thresholds, collectors)
        elif self.direction:
            wanted = Relay(lambda pairs, _: pairs.where(self._wanted(pairs.r)), collectors)
            self._scan(thresholds, [wanted])
        else:
            self._scan(thresholds, collectors)

    def _scan(
        self,
        thresholds: Thresholds,
        collectors: Sequence[Collector],
        kernel: MakeKernel | None = None,
    ) -> None:
        columns = None if self.within else self.columns.vectors
        self.scanner.scan(self.rows.vectors, columns, thresholds, collectors, kernel)

    def _scan_around_gaps(
        self,
        gaps: tuple[Gaps, Gaps],
        cut: Cut,
        by_class: Thresholds,
        collectors: Sequence[Collector],
    ) -> None:
        """Find every pair that may pass, and judge each on its own samples."""
        (rows, columns), n = gaps, self.rows.n
        counts = np.arange(max(n - rows.counts.max() - columns.counts.max(), 3), n + 1)
        # For each pair of classes, the |r| to exceed on each number of shared samples.
        limits = np.ones((*cut.strength.shape, n + 1))
        for a, b in np.argwhere(cut.strength < 1):
            limits[a, b, counts] = np.maximum(self.null.actual(cut.strength[a, b], counts), cut.r)

        def limits_in(tile: Tile) -> np.ndarray:
            return limits[self.classes_of(tile)]

        def judge(pairs: Pairs, tile: Tile) -> Pairs:
            r, shared = missing.correlate(rows, columns, pairs.i, pairs.j)
            passed = np.flatnonzero((np.abs(r) > limits_in(tile)[shared]) & self._wanted(r))
            return Pairs(pairs.i[passed], pairs.j[passed], self._signed(r[passed], shared[passed]))

        def sift(pairs: Pairs, tile: Tile) -> Pairs:
            return judge(missing.may_pass(rows, columns, pairs, limits_in(tile)), tile)

        vectors = self.rows.vectors, self.columns.vectors
        lowered = missing.thresholds(gaps, (self.rows, self.columns), limits)
        if self.scanner.on_own_cores and missing_kernel.pays(*vectors, gaps, lowered):
            own_kernel = partial(missing_kernel.GapKernel, gaps=gaps, limits=limits_in)
            self._scan(by_class, [Relay(judge, collectors)], own_kernel)
        else:
            self._scan(lowered, [Relay(sift, collectors)])

    def _wanted(self, r: np.ndarray) -> np.ndarray:
        return r * self.direction > 0 if self.direction else r != 0

    def _signed(self, r: np.ndarray, shared: np.ndarray | None) -> np.ndarray:
        return r if shared is None else np.copysign(self.null.equivalent(np.abs(r), shared), r)

    def correlate(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The r of each pair and, if values are missing, the samples that it shares."""
        if self.gaps:
            r, shared = missing.correlate(*self.gaps, i, j)
            return r, shared
        return products(self.rows.vectors, self.columns.vectors, i, j), None

    def r_of(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray | None]:
        """`correlate` for pairs that this pairing handed out."""
        return self.correlate(pairs.i, pairs.j) if self.gaps else (pairs.r, None)

    def judge(self, i: np.ndarray, j: np.ndarray, cut: Cut | None = None) -> Pairs:
        """The given pairs, with strength 0 for those of the wrong sign or short of `cut`."""
        r, shared = self.correlate(i, j)
        strength = self._signed(r, shared)
        passed = self._wanted(r)
        if cut:
            passed &= np.abs(r) > cut.r
            passed &= np.abs(strength) > cut.strength[self.rows.classes(i), self.columns.classes(j)]
        return Pairs(i, j, strength * passed)

    def random_pairs(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Independent, uniform draws. Sorted by row, which halves the memory traffic."""
        i = np.sort(rng.integers(len(self.rows), size=count, dtype=np.int32))
        j = rng.integers(len(self.columns) - self.within, size=count, dtype=np.int32)
        return i, j + (j >= i) if self.within else j

    def levels(self, pairs: Pairs) -> np.ndarray:
        levels = np.empty(len(pairs.r))
        for a, b, members in self._by_classes(pairs):
            levels[members] = self.null.levels(np.abs(pairs.r[members]), a, b)
        return levels

    def replay(self, pairs: Pairs, collectors: Sequence[Collector]) -> None:
        """Hand `collectors` pairs that were kept from a scan."""
        rows, columns = self.rows.class_bounds, self.columns.class_bounds
        for a, b, members in self._by_classes(pairs):
            tile = Tile(range(*rows[a : a + 2]), range(*columns[b : b + 2]), 0.0, self.within)
            deliver(Pairs(*(column[members] for column in pairs)), tile, collectors)

    def _by_classes(self, pairs: Pairs) -> Iterator[tuple[int, int, np.ndarray | slice]]:
        if len(self.rows.class_bounds) == 2:
            yield 0, 0, slice(None)
            return
        codes = self.rows.classes(pairs.i) * np.uint8(CLASSES) + self.columns.classes(pairs.j)
        order = np.argsort(codes, kind="stable")
        counts = np.bincount(codes)
        for code, members in enumerate(np.split(order, counts.cumsum()[:-1])):
            if len(members):
                yield *divmod(code, CLASSES), members

    def against(self, null: Null) -> Self:
        return replace(self, null=null)
