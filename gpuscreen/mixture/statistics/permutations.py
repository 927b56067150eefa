"""The scores of a matrix under other arrangements of its labels."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from gpuscreen.errors import InputError
from gpuscreen.mixture.models import Tabulated
from gpuscreen.mixture.options import InputOptions
from gpuscreen.mixture.statistics.regression import Regression, r_to_z

MOST_WORK = 10**13
"""Of permutations x (samples + 1,000) x (variables + 1,000), which their time follows."""

_CELLS_AT_A_TIME = 1 << 20


class Permutations:
    """The z-scores of the testable variables, under the true labels and then under permuted ones.

    Labels move only within a stratum, such as a pair or a batch. Two small groups have few distinct
    labellings; each is then used once, and nothing is random.
    """

    def __init__(
        self, regression: Regression, strata: np.ndarray, options: InputOptions, progress: Any
    ) -> None:
        """`progress`, unless None, is called with the labellings done and their total."""
        self._regression, self._strata, self._progress = regression, strata, progress
        self._labels, self._seed, count = regression.labels, options.seed, options.permutations
        levels, codes = np.unique(self._labels, return_inverse=True)
        ties = np.unique(strata * len(levels) + codes, return_counts=True)[1]
        sizes = np.bincount(strata)
        log_distinct = special.gammaln(sizes + 1).sum() - special.gammaln(ties + 1).sum()
        self.distinct = round(math.exp(min(log_distinct, 60)))
        """How many labellings there are, or a lower bound above 1e26."""
        self.complete = len(levels) == 2 and self.distinct <= count + 1
        self.fewest = int(np.bincount(codes).min())
        """The samples in the smaller group."""
        self._count = self.distinct if self.complete else count + 1
        self.details = {"count": self._count, "complete": self.complete, "strata": len(sizes)}
        self._balanced = len(levels) == 2 and (2 * np.bincount(strata, codes) == sizes).all()

    def __len__(self) -> int:
        return self._count

    def least_p(self, side: int) -> float:
        """The smallest p-value that any number of permutations could give, for this design."""
        return (2 if self._balanced and not side else 1) / self.distinct

    def __iter__(self) -> Iterator[np.ndarray]:
        """Blocks of labellings x variables."""
        testable = self._regression.testable
        df = self._regression.df[testable]
        most = MOST_WORK // ((len(self._labels) + 1000) * (len(df) + 1000))
        if self._count - 1 > most:
            raise InputError(
                f"The limit for {len(self._labels):,} samples and {len(df):,} variables is "
                f"{most:,} permutations. Give fewer, or permutations=0 to work from the scores."
            )
        # A table for each df stands for the slow t distribution. It treats all labellings alike.
        r_grid = np.linspace(-1, 1, 4097)
        tables = {k: Tabulated(-1, 1, r_to_z(r_grid, k)) for k in np.unique(df)}
        members = {k: np.flatnonzero(df == k) if len(tables) > 1 else slice(None) for k in tables}
        tested = slice(None) if testable.all() else testable
        at_a_time = _CELLS_AT_A_TIME // max(len(df), len(self._labels)) + 1
        labellings, done = self._labellings(), 0
        while batch := list(itertools.islice(labellings, at_a_time)):
            block = self._regression.correlations(np.array(batch))[:, tested]
            for row, k in itertools.product(block, tables):
                row[members[k]] = tables[k](row[members[k]])
            yield block
            done += len(batch)
            if self._progress:
                self._progress(done, self._count)

    def _labellings(self) -> Iterator[np.ndarray]:
        labels, strata = self._labels, self._strata
        yield labels
        if not self.complete:
            rng, places = np.random.default_rng(self._seed), strata.argsort(kind="stable").argsort()
            for _ in range(self._count - 1):
                order = rng.permutation(len(labels))
                yield labels[order[strata[order].argsort(kind="stable")][places]]
            return
        low, high = labels.min(), labels.max()
        members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
        choices = [itertools.combinations(at, (labels[at] == high).sum()) for at in members]
        for chosen in itertools.product(*choices):
            other = np.full(len(labels), low)
            other[list(itertools.chain(*chosen))] = high
            if not np.array_equal(other, labels):
                yield other
