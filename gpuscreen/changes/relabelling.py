"""The unit vectors of each group, once samples have been exchanged between the groups."""

import threading
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.residuals import Reflections
from gpuscreen.engine.vectors import AnyVectors, Recipe, Vectors
from gpuscreen.preprocess.measures.ranks import Spearman
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import helper, kernel

# Far below the gap between two scores.
TIE_BREAK = 1e-9
# What is left of a variable whose mean square was 1, if it is constant but for rounding.
CONSTANT = 1e-18


@dataclass(frozen=True, eq=False)
class _Labelling:
    """What a cluster's worker needs, besides the pooled data, to make the vectors itself."""

    places: np.ndarray
    reranked: np.ndarray
    by_rank: np.ndarray
    """The unit scores of the first group's ranks, then of the second's."""
    normals: list[np.ndarray]
    """For each group, of the reflections that turn what was exchanged back into residuals."""

    def fill(self, pooled: np.ndarray, first: int, out: np.ndarray) -> None:
        reranked = self.reranked[first : first + len(pooled)]
        _relabel(pooled, reranked, self.places, self.by_rank, *self.normals, out)

    def __call__(self, pooled: AnyVectors, first: int) -> Vectors:
        vectors = Vectors.zeros(len(pooled), pooled.dimension)
        self.fill(cast(Vectors, pooled).padded, first, vectors.padded)
        return vectors


class Relabelling:
    """The groups' scores are pooled at one mean and spread, so neither can be a finding."""

    def __init__(self, groups: Groups, threads: int) -> None:
        p, n = groups.vectors.values.shape
        by_rank = np.zeros(n)
        if isinstance(measure := groups.options.measure, Spearman):
            scores = (measure.from_ranks(np.arange(1.0, size + 1), size) for size in groups.n)
            by_rank = np.concatenate([(x - x.mean()) / x.std() / len(x) ** 0.5 for x in scores])
        strata = np.split(groups.strata.labels, groups.n[:1])
        first, second = reflections = list(map(Reflections.of, groups.designs, strata))
        self.fixed = [*first.emptied, *(groups.n[0] + k for k in second.emptied)]
        """The places that a permutation must leave as they are."""
        normals = [each.normals[::-1].copy() for each in reflections]
        self._labelling = _Labelling(np.arange(n), groups.reranked, by_rank, normals)
        self._pooled, self._per_thread = Vectors.zeros(p, n), threading.local()
        # Groups of equal size have the same scores. The same order for every variable's ties
        # keeps copies alike, and lets the order of the variables change nothing.
        jitter = TIE_BREAK * np.random.default_rng(groups.options.seed).random(n)

        def sort_block(part: slice) -> None:
            """A variable that is ranked again is held as its samples in order, sorted only once."""
            halves = np.hsplit(groups.vectors.values[part], groups.n[:1])
            block = np.hstack(list(map(_exchangeable, halves, reflections)))
            ranked = groups.reranked[part, None]
            order = np.argsort(block + jitter) if ranked.any() else block
            self._pooled.values[part] = np.where(ranked, order, block)

        in_blocks(sort_block, groups.vectors.values.T, threads)

    def permuted(self, places: np.ndarray, threads: int) -> Vectors:
        """With each sample moved to its place. They are valid until this thread's next call."""
        pooled, labelling = self._pooled, replace(self._labelling, places=places)
        if not hasattr(self._per_thread, "vectors"):
            self._per_thread.vectors = Vectors.zeros(len(pooled), pooled.dimension)
        out = self._per_thread.vectors.padded
        in_blocks(
            lambda part: labelling.fill(pooled.padded[part], part.start, out[part]), out.T, threads
        )
        return Vectors(out, pooled.dimension, Recipe(pooled, labelling))


def _exchangeable(units: np.ndarray, reflections: Reflections) -> np.ndarray:
    free = (units == units).sum(axis=1, keepdims=True) - len(reflections.emptied)
    return reflections.apply(units) * np.sqrt(free)


@kernel(error_model="numpy", fastmath={"reassoc", "contract"})
def _relabel(
    pooled: np.ndarray,
    reranked: np.ndarray,
    places: np.ndarray,
    by_rank: np.ndarray,
    first_normals: np.ndarray,
    second_normals: np.ndarray,
    out: np.ndarray,
) -> None:
    n, split, one = len(places), np.uint64(first_normals.shape[1]), np.uint64(1)
    for v in range(len(pooled)):
        if reranked[v]:
            first, second = np.uint64(0), split
            for k in range(n):
                place = np.uint64(places[np.uint32(pooled[v, k])])
                later = np.uint64(place >= split)
                out[v, place] = by_rank[first + later * (second - first)]
                first, second = first + one - later, second + later
        else:
            for k in range(n):
                out[v, np.uint64(places[k])] = pooled[v, k]
            _to_unit(out[v, :split], first_normals)
            _to_unit(out[v, split:n], second_normals)


@helper(error_model="numpy", fastmath={"reassoc", "contract"})
def _to_unit(x: np.ndarray, normals: np.ndarray) -> None:
    """Reflect, or else take away the mean, and scale. NaN stays NaN."""
    for term in range(len(normals)):
        weight = 0.0
        for k in range(len(x)):
            weight += x[k] * normals[term, k]
        for k in range(len(x)):
            x[k] -= weight * normals[term, k]
    total, present, squares = 0.0, 0, 0.0
    for k in range(0 if len(normals) else len(x)):
        total += x[k] if x[k] == x[k] else 0.0
        present += x[k] == x[k]
    mean = total / max(present, 1)
    for k in range(len(x)):
        squares += (x[k] - mean) ** 2 if x[k] == x[k] else 0.0
    scale = 1 / np.sqrt(squares) if squares > CONSTANT else 0.0
    for k in range(len(x)):
        x[k] = (x[k] - mean) * scale
