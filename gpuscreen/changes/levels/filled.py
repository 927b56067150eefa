"""Single-precision vectors without missing values, for the sums of genes and of modules."""

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime import memory, storage


class Filled:
    """Vectors with 0 where a value is missing, lengthened to make up for it.

    The product of two is their correlation, unless they tend to be missing in the same samples.
    """

    def __init__(self, vectors: Vectors, groups: Groups) -> None:
        self.values = memory.empty(vectors.values.shape, np.float32)
        self.values[...] = vectors.values
        self.halves = np.hsplit(self.values, groups.n[:1])
        self.present = np.ones((2, len(vectors)))
        """For each group, the share of each variable's values that are there."""
        self.incomplete = rows = np.flatnonzero(groups.incomplete)
        self.has_value = [memory.empty((len(rows), n), np.float32) for n in groups.n]
        """For each group, incomplete variables x samples: 1 or 0."""
        for half, present, has_value in zip(self.halves, self.present, self.has_value, strict=True):
            for part in storage.column_parts(half.shape[1], len(rows)):
                missing = np.isnan(block := half[rows[part]])
                has_value[part] = ~missing
                shares = present[rows[part]] = np.maximum(
                    1 - missing.mean(axis=1), 1 / half.shape[1]
                )
                half[rows[part]] = np.where(missing, 0, block) / np.sqrt(shares)[:, None]
