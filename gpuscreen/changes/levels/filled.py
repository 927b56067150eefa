"""Single-precision vectors without missing values, for the sums of genes and of modules."""

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime import memory, storage


class Filled:
    """Vectors with 0 where a value is missing, lengthened so that their products stay unbiased."""

    def __init__(self, vectors: Vectors, groups: Groups) -> None:
        self.values = memory.empty(vectors.values.shape, np.float32)
        self.values[...] = vectors.values
        self.halves = np.hsplit(self.values, groups.n[:1])
        self.present = np.ones((2, len(vectors)))
        """For each group, the share of each variable's values that are there."""
        rows = np.flatnonzero(groups.incomplete)
        for half, present in zip(self.halves, self.present, strict=True):
            for part in storage.column_parts(half.shape[1], len(rows)):
                missing = np.isnan(block := half[rows[part]])
                shares = present[rows[part]] = np.maximum(
                    1 - missing.mean(axis=1), 1 / half.shape[1]
                )
                half[rows[part]] = np.where(missing, 0, block) / np.sqrt(shares)[:, None]
