"""Shuffle each variable on its own. A seed gives the same result on any device, in any panels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuscreen.engine.transfer import upload
from gpuscreen.engine.vectors import AnyVectors, SparseVectors, Vectors
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import namespace
from gpuscreen.runtime.blocks import in_blocks
from gpuscreen.runtime.compiled import kernel


@dataclass(frozen=True, eq=False)
class Shuffle:
    samples: np.ndarray
    """Stratum after stratum."""
    firsts: np.ndarray
    """For each of those, where its stratum starts."""
    streams: np.ndarray
    """For each variable, which run of the random numbers it takes."""
    state: int = 0

    @classmethod
    def within(cls, strata: np.ndarray, streams: np.ndarray) -> Self:
        ordered = np.sort(strata)
        return cls(
            np.argsort(strata, kind="stable").astype(np.uint64),
            np.searchsorted(ordered, ordered).astype(np.uint64),
            streams.astype(np.uint64),
        )

    def of_rows(self, source: np.ndarray, target: np.ndarray, first: int, threads: int) -> None:
        """Fill `target` from `source`, whose rows are the variables from `first` on."""
        state = np.uint64(self.state)

        def shuffle_block(rows: slice) -> None:
            streams = self.streams[first + rows.start : first + rows.stop]
            _shuffle(source[rows], target[rows], self.samples, self.firsts, state, streams)

        in_blocks(shuffle_block, source.T, threads)

    def of_observed(self, source: np.ndarray, target: np.ndarray, threads: int) -> None:
        """`of_rows`, with missing values left in place, since variables have theirs in common."""
        self.of_rows(source, target, 0, threads)

        def restore_missing(rows: slice) -> None:
            block, observed = target[rows], ~np.isnan(source[rows])
            block[observed] = block[~np.isnan(block)]
            block[~observed] = np.nan

        in_blocks(restore_missing, source.T, threads)

    def of_vectors(self, units: AnyVectors, first: int, threads: int = 1) -> AnyVectors:
        """`units` have a coordinate for each sample, and are the variables from `first` on."""
        if isinstance(units, SparseVectors):
            return self._of_sparse(units, first, threads)
        xp, n = namespace(units.padded), units.dimension
        shuffled = Vectors.zeros(len(units), n, xp)
        if not units.on_gpu:
            self.of_rows(units.padded, shuffled.padded, first, threads)
            return shuffled
        # The host draws the orders, which are a quarter of the size of the values or less.
        for part in storage.column_parts(n, len(units), gpu=True):
            orders = upload(self._orders(part, first, threads), xp)
            shuffled.values[part] = xp.take_along_axis(units.values[part], orders, axis=1)
        return shuffled

    def _orders(self, part: slice, first: int, threads: int) -> np.ndarray:
        n = len(self.samples)
        places = np.arange(n, dtype=np.min_scalar_type(n))
        orders = np.empty((part.stop - part.start, n), places.dtype)
        self.of_rows(np.broadcast_to(places, orders.shape), orders, first + part.start, threads)
        return orders

    def _of_sparse(self, units: SparseVectors, first: int, threads: int) -> SparseVectors:
        stored, n = units.stored, units.dimension
        moved = storage.compressed(
            memory.zeros(stored.data.shape),
            memory.zeros(stored.data.shape, stored.indices.dtype),
            stored.indptr,
            n,
        )

        def move_block(part: slice) -> None:
            block, orders = stored[:, part], self._orders(part, first, 1)
            places = np.empty_like(orders)
            np.put_along_axis(places, orders, np.arange(n), axis=1)
            owners = np.repeat(np.arange(len(orders)), np.diff(block.indptr))
            samples = places[owners, block.indices]
            order, entries = np.lexsort((samples, owners)), storage.entries_of(stored, part)
            moved.data[entries], moved.indices[entries] = block.data[order], samples[order]

        in_blocks(move_block, stored, threads)
        return SparseVectors(moved, units.means)


@kernel()
def _shuffle(
    source: np.ndarray,
    target: np.ndarray,
    samples: np.ndarray,
    firsts: np.ndarray,
    start: np.uint64,
    streams: np.ndarray,
) -> None:
    """Fisher-Yates, inside out, on SplitMix64, which can be started anywhere."""
    half, step = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
    for row in range(len(source)):
        state = start + step * streams[row] * np.uint64(len(samples))
        for k in range(len(samples)):
            state += step
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            choices = np.uint64(k + 1) - firsts[k]
            here, there = samples[k], samples[firsts[k] + ((bits >> half) * choices >> half)]
            target[row, here] = target[row, there]
            target[row, there] = source[row, here]
