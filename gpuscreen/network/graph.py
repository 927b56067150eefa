"""The communities of the graph of neighbours, from which modules start."""

import numpy as np
from scipy import sparse

from gpuscreen.engine.confirm import Pairs

FEWEST_PARTNERS = 3
"""Chance edges form trees and loops, in which not every gene has so many."""
LEIDEN_RESOLUTION = 2.25
GENES_AT_RESOLUTION = 12_000
_GENES_FOR_EACH = 50  # At a higher resolution, a small graph falls apart into single genes.


def communities(pairs: Pairs, count: int, resolution: float, seed: int) -> np.ndarray:
    """A number from 0 for each of `count` genes, or -1 for one outside the graph's core."""
    from graspologic_native import leiden_csr

    pairs, labels = _core(pairs, count), np.full(count, -1)
    if not len(pairs.r):
        return labels
    linked = np.zeros(count, bool)
    linked[pairs.i] = linked[pairs.j] = True
    nodes, size = (np.cumsum(linked) - 1).astype(np.int32), int(linked.sum())
    graph = sparse.csr_array((np.abs(pairs.r), (nodes[pairs.i], nodes[pairs.j])), (size, size))
    graph = graph + graph.T
    # Modularity joins small communities the more readily, the larger the graph is. In a smaller
    # graph, a slightly lower resolution gave modules that replicated better.
    share = size / GENES_AT_RESOLUTION
    resolution *= LEIDEN_RESOLUTION * max(share, share**0.2)
    _, found = leiden_csr(
        graph.indptr.astype(np.int64),
        graph.indices.astype(np.int32),
        graph.data,
        size,
        resolution=min(resolution, max(size / _GENES_FOR_EACH, 1)),
        seed=seed,
    )
    labels[linked] = [found[node] for node in range(size)]
    return labels


def _core(pairs: Pairs, count: int) -> Pairs:
    """The largest part of the graph in which each gene has `FEWEST_PARTNERS`."""
    while True:
        degrees = np.bincount(pairs.i, minlength=count) + np.bincount(pairs.j, minlength=count)
        enough = degrees >= FEWEST_PARTNERS
        if (kept := enough[pairs.i] & enough[pairs.j]).all():
            return pairs
        pairs = pairs.where(kept)
