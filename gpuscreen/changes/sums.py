"""The levels of genes and of modules, whose statistics are sums over pairs that need no scan."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from gpuscreen.changes import rates
from gpuscreen.changes.groups import Groups
from gpuscreen.engine.vectors import Vectors
from gpuscreen.runtime import memory, storage

# In standard deviations: covers float32 sums, so that a permutation that repeats the groups ties.
TIED = 1e-3
# A root mean square change below this is rounding.
NO_CHANGE = 1e-3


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


def squared_products(values: np.ndarray, tested: int, signs: np.ndarray) -> np.ndarray:
    """For each of the first rows, the sum over all others of their signed product, squared."""
    (p, n), signs = values.shape, signs.astype(values.dtype)
    # Through the samples x samples Gram matrix it takes n^2 for each variable, and not n p.
    through_gram = (p + 2 * tested) * n < 2 * tested * p
    gram = (values.T @ values) * signs * signs[:, None] if through_gram else None
    sums, step = np.empty(tested), max(storage.CPU_BLOCK_VALUES // n, 256)
    for start in range(0, tested, step):
        block = values[start : min(start + step, tested)]
        if gram is not None:
            total = np.vecdot(block @ gram, block)
        else:
            products = ((block * signs) @ values[k : k + 4_096].T for k in range(0, p, 4_096))
            total = sum(np.vecdot(each, each) for each in products)
        sums[start : start + len(block)] = total - ((block * block) @ signs) ** 2
    return sums


def chance_squares(filled: Filled, groups: Groups) -> np.ndarray:
    """Groups x tested variables: the sum of squared correlations of a variable related to none."""
    inverse = 1 / filled.present
    others = inverse.sum(axis=1, keepdims=True) - inverse
    return (inverse * others / (np.array(groups.effective_n)[:, None] - 1))[:, : groups.tested]


def squared_changes(filled: Filled, groups: Groups) -> np.ndarray:
    """For each tested variable, the sum over all others of the squared change in r."""
    return squared_products(filled.values, groups.tested, np.repeat([-1, 1], groups.n))


def gene_statistics(filled: Filled, groups: Groups) -> np.ndarray:
    changes = np.maximum(squared_changes(filled, groups), NO_CHANGE**2 * len(groups))
    return np.log(changes / chance_squares(filled, groups).sum(axis=0))


class Modules:
    """Sets of variables, and the mean correlation within each."""

    def __init__(self, labels: np.ndarray, tested: int) -> None:
        """Label 0 is no module. Only modules that hold a tested variable are kept."""
        self.numbers = np.setdiff1d(labels[:tested], [0])
        self.labels = np.where(np.isin(labels, self.numbers), labels, 0)
        members = np.flatnonzero(self.labels)
        rows = np.searchsorted(self.numbers, labels[members])
        shape = len(self.numbers), len(labels)
        self._members = sparse.csr_array((np.ones(len(rows), np.float32), (rows, members)), shape)
        self.sizes = np.bincount(rows, minlength=shape[0])

    def mean_r(self, filled: Filled) -> np.ndarray:
        """Groups x modules."""
        totals = np.hsplit(np.square(self._members @ filled.values), [filled.halves[0].shape[1]])
        own = (self._members @ (1 / present) for present in filled.present)
        sums = [total.sum(axis=1) - lengths for total, lengths in zip(totals, own, strict=True)]
        return np.array(sums) / (self.sizes * (self.sizes - 1))

    def statistics(self, filled: Filled) -> np.ndarray:
        first, second = self.mean_r(filled)
        return second - first


class SumLevel:
    """Statistics that are standardised by their own permutations, and so share one threshold."""

    def __init__(
        self,
        statistics: Callable[[Filled], np.ndarray],
        observed: Filled,
        permutations: int,
        two_sided: bool,
    ) -> None:
        first = statistics(observed)
        self._statistics, self._two_sided = statistics, two_sided
        self._values = memory.zeros((permutations + 1, len(first)), np.float32)
        self._values[0] = first
        self.z, self.done = np.zeros(len(first)), 0
        """The observed statistics, as standardised by the permutations `done`."""

    def add(self, number: int, filled: Filled) -> None:
        self._values[1 + number] = self._statistics(filled)

    def null(self, error_rate: float, fdr: bool) -> rates.PermutationNull:
        """The observed labels count as one more permutation, which keeps the test exact."""
        values = self._values[: 1 + self.done]
        means, spreads = np.empty((2, values.shape[1]))
        for part, block in storage.blocks(values):
            means[part], spreads[part] = (
                block.mean(axis=0, dtype=float),
                block.std(axis=0, dtype=float),
            )
        scales = 1 / np.maximum(spreads, math.ulp(1.0) ** 0.25)

        def standardised(row: np.ndarray) -> np.ndarray:
            z = (row - means) * scales
            return np.abs(z) if self._two_sided else z

        self.z = standardised(values[0])
        cuts = rates.cuts_for(self.z, self.z.min())
        null = rates.PermutationNull(
            cuts, rates.reaching(self.z, cuts), len(self.z), error_rate, fdr
        )
        for row in values[1:]:
            z = standardised(row) + TIED
            null.permuted.append(rates.Counted(rates.reaching(z, cuts), float(z.max())))
        return null


def levels(
    groups: Groups, modules: Modules | None, observed: Filled, permutations: int
) -> dict[str, SumLevel]:
    """A gene's sum of squares can only be too large, whereas a module may tighten or loosen."""
    genes = partial(gene_statistics, groups=groups)
    made = {"genes": SumLevel(genes, observed, permutations, two_sided=False)}
    if modules and len(modules.numbers):
        made["modules"] = SumLevel(modules.statistics, observed, permutations, two_sided=True)
    return made
