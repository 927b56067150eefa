"""The unit vectors that the engine scans."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, namespace, on_gpu, to_host
from gpuscreen.runtime.threads import for_each

LANES = 8
"""Float64 values in a cache line."""


class Recipe(NamedTuple):
    """How to derive vectors from `base`, so that a worker that has `base` need not be sent them."""

    base: "AnyVectors"
    make: Callable[["AnyVectors", int], "AnyVectors"]
    """Takes a part of `base`, and the position at which that part starts."""


@dataclass(frozen=True, eq=False)
class Vectors:
    """Float64 unit vectors, one a row, on the host or on a GPU.

    Rows are padded with zeros to whole cache lines, so that a dot product is a few aligned loads.
    """

    padded: Array
    dimension: int
    recipe: Recipe | None = None

    @classmethod
    def zeros(cls, count: int, dimension: int, xp: ModuleType = np) -> Self:
        shape = (count, round_up(dimension, LANES))
        return cls(memory.zeros(shape) if xp is np else xp.zeros(shape, np.float64), dimension)

    @classmethod
    def empty(cls, count: int, dimension: int) -> Self:
        """Uninitialised vectors on the host. The caller must write the padding too."""
        return cls(memory.empty((count, round_up(dimension, LANES))), dimension)

    @classmethod
    def copy_of(cls, values: Array) -> Self:
        count, dimension = values.shape
        vectors = cls.zeros(count, dimension, namespace(values))
        vectors.values[...] = values
        return vectors

    @property
    def values(self) -> Array:
        return self.padded[:, : self.dimension]

    @property
    def nbytes(self) -> int:
        return self.padded.nbytes

    @property
    def on_gpu(self) -> bool:
        return on_gpu(self.padded)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """A few of the vectors, on the host."""
        xp = namespace(self.padded)
        return to_host(xp.take(self.padded, xp.asarray(positions), axis=0))[:, : self.dimension]

    def part(self, span: range) -> "Vectors":
        return Vectors(self.padded[span.start : span.stop], self.dimension)

    def dense(self, put: Callable[[Array], Array] = to_host) -> "Vectors":
        """These vectors on the device that `put` copies arrays to."""
        return Vectors(put(self.padded), self.dimension)

    def take(self, positions: np.ndarray, threads: int = 1) -> "Vectors":
        xp = namespace(self.padded)
        if xp is not np:
            return Vectors(xp.take(self.padded, xp.asarray(positions), axis=0), self.dimension)
        taken = self.empty(len(positions), self.dimension)

        def take_part(part: slice) -> None:
            # The default mode would gather into a temporary copy first.
            np.take(self.padded, positions[part], axis=0, out=taken.padded[part], mode="wrap")

        parts = storage.column_parts(self.dimension, len(positions))
        for_each(take_part, parts, min(threads, len(parts)), memory.trim)
        return taken

    def __len__(self) -> int:
        return self.padded.shape[0]

    def __sizeof__(self) -> int:  # Dask places and spills data by this.
        return self.nbytes


@dataclass(frozen=True, eq=False)
class SparseVectors:
    """Unit vectors with a sum of zero, on the host: each a sparse column less its mean."""

    stored: Any
    """Coordinates x vectors, compressed by column."""
    means: np.ndarray
    recipe: Recipe | None = None
    on_gpu = False

    @property
    def dimension(self) -> int:
        return self.stored.shape[0]

    @property
    def nbytes(self) -> int:
        return self.stored.data.nbytes + self.stored.indices.nbytes

    @property
    def density(self) -> float:
        return len(self.stored.data) / max(len(self) * self.dimension, 1)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        """A few of the vectors, dense."""
        rows = self.stored[:, positions].T.toarray()
        rows -= self.means[positions, None]
        return rows

    def part(self, span: range) -> "SparseVectors":
        stored, part = self.stored, slice(span.start, span.stop)
        entries = storage.entries_of(stored, part)
        pointers = stored.indptr[span.start : span.stop + 1] - entries.start
        arrays = stored.data[entries], stored.indices[entries], pointers
        return SparseVectors(storage.compressed(*arrays, self.dimension), self.means[part])

    def dense(self, put: Callable[[Array], Array] = to_host) -> Vectors:
        """Dense vectors on the device that `put` copies arrays to. Only stored entries are sent."""
        means = put(self.means)
        vectors = Vectors.zeros(len(self), self.dimension, namespace(means))
        for part in storage.column_parts(self.dimension, len(self), vectors.on_gpu):
            block, entries = vectors.values[part], storage.entries_of(self.stored, part)
            counts = np.diff(self.stored.indptr[part.start : part.stop + 1])
            owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
            block[put(owners), put(self.stored.indices[entries])] = put(self.stored.data[entries])
            block -= means[part, None]
        return vectors

    def take(self, positions: np.ndarray, threads: int = 1) -> "SparseVectors":
        return SparseVectors(storage.take_variables(self.stored, positions), self.means[positions])

    def __len__(self) -> int:
        return len(self.means)

    def __sizeof__(self) -> int:
        return self.nbytes


AnyVectors: TypeAlias = Vectors | SparseVectors


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
