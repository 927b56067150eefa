"""One set of pairs, within a matrix or across two, and the null that they are judged against."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from gpuscreen.correlation.nulls.adaptive import CLASSES
from gpuscreen.correlation.nulls.base import Null
from gpuscreen.correlation.pairs import missing, missing_kernel
from gpuscreen.correlation.pairs.missing import Incomplete
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.engine.collectors import Collector, Relay, deliver
from gpuscreen.engine.confirm import Pairs, products
from gpuscreen.engine.kernels.base import MakeKernel
from gpuscreen.engine.tiles import Thresholds, Tile, classes_of
from gpuscreen.preprocess.unit_vectors import UnitVectors


class Threshold(NamedTuple):
    """A pair passes if its strength exceeds that for its classes, and its |r| exceeds `r`."""

    strength: np.ndarray
    r: float = 0.0


@dataclass(frozen=True, eq=False)
class PairSet:
    """Pairs that it hands out carry their strength, with the sign of r, in place of r."""

    rows: UnitVectors
    columns: UnitVectors
    """Within one matrix, the very same object as `rows`."""
    null: Null
    direction: int
    scanner: Scanner
    incomplete: tuple[Incomplete, Incomplete] | None
    """The values of the rows and of the columns, if any are missing."""

    @classmethod
    def of(
        cls,
        sides: Sequence[UnitVectors],
        classes: Sequence[np.ndarray],
        null: Null,
        direction: int,
        scanner: Scanner,
    ) -> Self:
        """Pair one side with itself, or two, after sorting their variables by any `classes`."""
        has_missing = any(side.data.has_missing for side in sides)
        most = max(int(side.missing_counts.max()) for side in sides) if has_missing else 0
        arranged, incomplete = [], []
        for k, side in enumerate(sides):
            labels, bounds = np.zeros(len(side), np.uint8), side.class_bounds
            if classes:
                labels = classes[k]
                bounds = (0, *np.bincount(labels, minlength=CLASSES).cumsum().tolist())
            if has_missing:
                side, values = missing.arrange(side, labels, bounds, most, scanner.threads)
                incomplete.append(values)
            elif (labels[1:] < labels[:-1]).any():
                side = side.take(np.argsort(labels, kind="stable"), bounds, scanner.threads)
            else:
                side = replace(side, class_bounds=bounds)
            arranged.append(side)
        both = (incomplete[0], incomplete[-1]) if has_missing else None
        return cls(arranged[0], arranged[-1], null, direction, scanner, both)

    @property
    def sides(self) -> list[UnitVectors]:
        return [self.rows] if self.within else [self.rows, self.columns]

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

    @property
    def can_count(self) -> bool:
        """Whether a scan can count pairs without listing them, if its collectors allow that."""
        fused = self.scanner.placement.kernel_name == "fused" and not self.scanner.cluster
        return fused and not self.incomplete and self.rows.scale == 1

    def among(self, positions: np.ndarray) -> Self:
        """Of a set within one matrix, with no value missing: the pairs of some rows, in order."""
        if len(positions) == len(self.rows):
            return self
        bounds = tuple(np.searchsorted(positions, self.rows.class_bounds).tolist())
        side = self.rows.take(positions, bounds, self.scanner.threads)
        return replace(self, rows=side, columns=side)

    def threshold(self, log_p: float | None = None, r: float = 0.0) -> Threshold:
        shape = len(self.rows.class_bounds) - 1, len(self.columns.class_bounds) - 1
        strength = np.zeros(shape)
        if log_p is not None:
            strength += self.null.thresholds(log_p)
        return Threshold(strength, r)

    def classes_of(self, tile: Tile) -> tuple[int, int]:
        return classes_of(tile, self.rows.class_bounds, self.columns.class_bounds)

    def scan(
        self,
        threshold: Threshold,
        collectors: Sequence[Collector],
        kernel: MakeKernel | None = None,
    ) -> None:
        """Hand `collectors` every pair that passes. A `kernel` needs a set that `can_count`."""
        bounds = self.rows.class_bounds, self.columns.class_bounds
        by_class = Thresholds(*bounds, np.maximum(threshold.strength, threshold.r))
        if self.incomplete:
            self._scan_with_missing(self.incomplete, threshold, by_class, collectors)
        else:
            self._scan(replace(by_class, sign=self.direction), collectors, kernel)

    def _scan(
        self,
        by_class: Thresholds,
        collectors: Sequence[Collector],
        kernel: MakeKernel | None = None,
    ) -> None:
        columns = None if self.within else self.columns.vectors
        if (scale := self.rows.scale) != 1:
            sign = by_class.sign if scale > 0 else -by_class.sign
            by_class = replace(by_class, values=by_class.values / abs(scale), sign=sign)
            collectors = [Relay(lambda pairs, _: pairs._replace(r=pairs.r * scale), collectors)]
        self.scanner.scan(self.rows.vectors, columns, by_class, collectors, kernel)

    def _scan_with_missing(
        self,
        incomplete: tuple[Incomplete, Incomplete],
        threshold: Threshold,
        by_class: Thresholds,
        collectors: Sequence[Collector],
    ) -> None:
        """Find every pair that may pass, and judge each on its own samples."""
        (rows, columns), n = incomplete, self.rows.n
        counts = np.arange(max(n - rows.counts.max() - columns.counts.max(), 3), n + 1)
        # For each pair of classes, the |r| to exceed on each number of shared samples.
        limits = np.ones((*threshold.strength.shape, n + 1))
        for a, b in np.argwhere(threshold.strength < 1):
            limits[a, b, counts] = np.maximum(
                self.null.actual(threshold.strength[a, b], counts), threshold.r
            )

        def limits_in(tile: Tile) -> np.ndarray:
            return limits[self.classes_of(tile)]

        def judge(pairs: Pairs, tile: Tile) -> Pairs:
            r, shared = missing.correlate(rows, columns, pairs.i, pairs.j)
            passed = np.flatnonzero((np.abs(r) > limits_in(tile)[shared]) & self._wanted(r))
            return Pairs(pairs.i[passed], pairs.j[passed], self._signed(r[passed], shared[passed]))

        def sift(pairs: Pairs, tile: Tile) -> Pairs:
            return judge(missing.may_pass(rows, columns, pairs, limits_in(tile)), tile)

        vectors = self.rows.vectors, self.columns.vectors
        lowered = missing.thresholds(incomplete, (self.rows, self.columns), limits)
        if self.scanner.on_local_cpu and missing_kernel.pays(*vectors, incomplete, lowered):
            kernel = partial(missing_kernel.MissingKernel, missing=incomplete, limits=limits_in)
            self._scan(by_class, [Relay(judge, collectors)], kernel)
        else:
            self._scan(lowered, [Relay(sift, collectors)])

    def _wanted(self, r: np.ndarray) -> np.ndarray:
        return r * self.direction > 0 if self.direction else r != 0

    def _signed(self, r: np.ndarray, shared: np.ndarray | None) -> np.ndarray:
        return r if shared is None else np.copysign(self.null.equivalent(np.abs(r), shared), r)

    def correlate(self, i: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The r of each pair and, if values are missing, the samples that it shares."""
        if self.incomplete:
            r, shared = missing.correlate(*self.incomplete, i, j)
            return r, shared
        return products(self.rows.vectors, self.columns.vectors, i, j) * self.rows.scale, None

    def r_of(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray | None]:
        """`correlate` for pairs that this set handed out."""
        return self.correlate(pairs.i, pairs.j) if self.incomplete else (pairs.r, None)

    def judge(self, i: np.ndarray, j: np.ndarray, threshold: Threshold | None = None) -> Pairs:
        """The given pairs, with strength 0 for those of the wrong sign or short of `threshold`."""
        r, shared = self.correlate(i, j)
        strength = self._signed(r, shared)
        passed = self._wanted(r)
        if threshold:
            passed &= np.abs(r) > threshold.r
            passed &= (
                np.abs(strength) > threshold.strength[self.rows.classes(i), self.columns.classes(j)]
            )
        return Pairs(i, j, strength * passed)

    def passes(self, pairs: Pairs, threshold: Threshold) -> np.ndarray:
        """Which of some pairs that this set handed out pass a stricter threshold."""
        classes = self.rows.classes(pairs.i), self.columns.classes(pairs.j)
        passed = np.abs(pairs.r) > threshold.strength[classes]
        return passed & (np.abs(self.r_of(pairs)[0]) > threshold.r) if threshold.r else passed

    def random_pairs(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Independent, uniform draws. Sorted by row, which halves the memory traffic."""
        i = np.sort(rng.integers(len(self.rows), size=count, dtype=np.int32))
        j = rng.integers(len(self.columns) - self.within, size=count, dtype=np.int32)
        return i, j + (j >= i) if self.within else j

    def log_p(self, pairs: Pairs) -> np.ndarray:
        classes = self.rows.classes(pairs.i), self.columns.classes(pairs.j)
        return self.null.log_p(np.abs(pairs.r), *classes)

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
