"""From communities of the graph to modules: merge the like, and place each gene."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpuscreen.network import chance
from gpuscreen.network.chance import Nearest
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.threads import for_each

ROUNDS = 5
MERGE_DISTANCE = 0.2
"""At resolution 1, modules are one if their eigengenes correlate above 1 less this."""
SMALLEST_MODULE = (5, 20)
"""In a small matrix and in a large one."""
_GENES_FOR_EACH = 60
_SMALLEST_COMMUNITY = 4
# Modules that correlate above the first are one if their difference is within so many times noise.
_RELATED, _NOISE = 0.4, 1.25


class Placed(NamedTuple):
    labels: np.ndarray
    """For each gene its module, from 0 for the largest; or -1."""
    by_chance: np.ndarray
    """For each module, the share of unrelated genes that it would take."""


def smallest_module(genes: int) -> int:
    return int(np.clip(genes // _GENES_FOR_EACH, *SMALLEST_MODULE))


def merge_above(resolution: float) -> float:
    return max(1 - MERGE_DISTANCE / resolution, 0.5)


@dataclass(frozen=True, eq=False)
class Clustering:
    genes: np.ndarray
    """Unit rows, genes x samples."""
    decoys: np.ndarray
    samples: int
    """Less any that were regressed out."""
    signed: bool
    resolution: float
    threads: int
    check: Callable[[], object]
    """Called between rounds, and may raise to cancel."""

    def modules(self, communities: np.ndarray) -> Placed:
        smallest = smallest_module(len(self.genes))
        labels, _ = _large(communities, _SMALLEST_COMMUNITY)
        weights, by_chance = self._first_weights(labels), np.empty(0)
        for _ in range(ROUNDS):
            if (labels < 0).all():
                break
            self.check()
            labels, weights = self._merged(labels, *self._component(labels, weights))
            sums, weights = self._component(labels, weights)
            nearest = self._nearest(self.genes, sums, labels, weights)
            cuts = chance.cuts(nearest, self._nearest(self.decoys, sums), len(sums))
            passed = np.abs(nearest.r) >= cuts.r[nearest.module]
            labels, kept = _large(np.where(passed, nearest.module, -1), smallest)
            weights, by_chance = nearest.r, cuts.placed_by_chance[kept]
        return Placed(labels, by_chance)

    def _first_weights(self, labels: np.ndarray) -> np.ndarray:
        """Where signs may differ, each gene's correlation with one gene of its community."""
        if self.signed or (labels < 0).all():
            return np.ones(len(labels), np.float32)
        first = np.zeros(labels.max() + 1, int)
        first[labels[labels >= 0]] = np.flatnonzero(labels >= 0)
        return self._with_module(labels, self.genes[first])

    def _sums(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        members = np.flatnonzero(labels >= 0)
        shape = labels.max() + 1, len(labels)
        return sparse.csr_array((weights[members], (labels[members], members)), shape) @ self.genes

    def _with_module(self, labels: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Each gene's product with the direction of its module."""
        products = np.empty(len(labels), np.float32)

        def multiply(part: slice) -> None:
            np.einsum("ij,ij->i", self.genes[part], directions[labels[part]], out=products[part])

        self._in_parts(multiply, *self.genes.shape)
        return products

    def _component(self, labels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A step of the power method towards each module's first component.

        Returns it as a sum of genes, whose length is its variance, and the weights of that sum.
        """
        weights = self._with_module(labels, unit(self._sums(labels, weights)))
        return self._sums(labels, weights), weights

    def _merged(
        self, labels: np.ndarray, sums: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Join the two most alike modules, until none are alike."""
        sums, sizes = sums.astype(float), np.bincount(labels + 1)[1:]
        into, signs = np.arange(len(sums)), np.ones(len(sums), np.float32)
        units, variances = unit(sums), np.linalg.norm(sums, axis=1)

        def alike_with(some: slice) -> np.ndarray:
            r = self._strength(units[some] @ units.T)
            same = r > merge_above(self.resolution)
            same |= (r > _RELATED) & self._differ_by_noise(r, variances, sizes, some)
            return np.where(same, r, 0)

        alike = alike_with(slice(None))
        np.fill_diagonal(alike, 0)
        best = alike.max(axis=1)  # Searching all pairs for each merge would take cubic time.
        while best[a := int(best.argmax())]:
            b = int(alike[a].argmax())
            stale = (best > 0) & ((alike[a] == best) | (alike[b] == best))
            stale[[a, b]] = True
            sign = np.sign(units[a] @ units[b])
            sums[a] += sign * sums[b]
            signs[into == b] *= sign
            into[into == b] = a
            sizes[a] += sizes[b]
            units[a], units[b], variances[a] = unit(sums[a]), 0, np.linalg.norm(sums[a])
            alike[a] = alike[:, a] = alike_with(slice(a, a + 1))[0]
            alike[b] = alike[:, b] = alike[a, a] = 0
            best = np.maximum(best, alike[a])
            best[stale] = alike[stale].max(axis=1)
        return _large(np.where(labels < 0, -1, into[labels]), 1)[0], weights * signs[labels]

    def _differ_by_noise(
        self, r: np.ndarray, variances: np.ndarray, sizes: np.ndarray, some: slice
    ) -> np.ndarray:
        """Whether the second component of two modules is no larger than their genes' noise gives.

        Leiden cuts up a large module of weak genes, and noise keeps the parts' eigengenes apart.
        The largest eigenvalue of noise is at the edge of Marchenko and Pastur's law.
        """
        total, count = variances[some, None] + variances, sizes[some, None] + sizes
        product = variances[some, None] * variances * (1 - r * r)
        second = (total - np.sqrt(np.maximum(total * total - 4 * product, 0))) / 2
        return second < _NOISE * (1 - total / count) * (1 + np.sqrt(count / self.samples)) ** 2

    def _strength(self, r: np.ndarray) -> np.ndarray:
        return r if self.signed else np.abs(r)

    def _nearest(
        self,
        rows: np.ndarray,
        sums: np.ndarray,
        labels: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Nearest:
        """A gene is compared with its module's sum less its own term, which would flatter it."""
        lengths, eigengenes = np.linalg.norm(sums, axis=1), np.ascontiguousarray(unit(sums).T)
        nearest = Nearest(np.empty(len(rows), np.intp), np.empty(len(rows), np.float32))

        def compare(part: slice) -> None:
            r = rows[part] @ eigengenes
            if labels is not None and weights is not None:
                members = np.flatnonzero(labels[part] >= 0)
                modules = labels[part][members]
                whole, term = r[members, modules], weights[part][members] / lengths[modules]
                rest = np.maximum(1 - 2 * term * whole + term * term, 1e-6)
                r[members, modules] = (whole - term) / np.sqrt(rest)
            nearest.module[part] = best = self._strength(r).argmax(axis=1)
            chosen = r[np.arange(len(r)), best]
            nearest.r[part] = np.maximum(chosen, 0) if self.signed else chosen

        self._in_parts(compare, len(rows), max(len(sums), rows.shape[1] // 4))
        return nearest

    def _in_parts(self, work: Callable[[slice], None], count: int, width: int) -> None:
        parts = storage.column_parts(width, count)
        for_each(work, parts, min(self.threads, len(parts)), memory.trim)


def _large(labels: np.ndarray, smallest: int) -> tuple[np.ndarray, np.ndarray]:
    """Number by size, without modules of fewer genes. Also returns the old numbers of the rest."""
    sizes = np.bincount(labels + 1)[1:]
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= smallest)]
    numbers = np.full(len(sizes) + 1, -1)
    numbers[kept] = np.arange(len(kept))
    return numbers[labels], kept


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)
