"""The level of genes: the sum over all partners of the squared change in r, which needs no scan.

A module that exists in one group only widens that sum's chance variation for every gene, and
permuted groups, which each get a part of the module, do not. So under each labelling the sum is
first judged against what a gene related to no other would have there.
"""

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.kernels.statistic import FEWEST_SHARED
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.changes.levels.unrelated import Unrelated
from gpuscreen.runtime import storage

# For a variable that shares no sample with any other.
LEAST_CHANCE = 1e-6


def squared_products(
    values: np.ndarray, tested: int, signs: np.ndarray, gram: np.ndarray | None
) -> np.ndarray:
    """For each of the first rows, the sum over all others of their signed product, squared."""
    n, signs = values.shape[1], signs.astype(values.dtype)
    signed = None if gram is None else gram * signs * signs[:, None]
    sums, step = np.empty(tested), max(storage.CPU_BLOCK_VALUES // n, 256)
    for start in range(0, tested, step):
        block = values[start : min(start + step, tested)]
        if signed is None:
            products = (block * signs) @ values.T
            total = np.vecdot(products, products)
        else:
            total = np.vecdot(block @ signed, block)
        sums[start : start + len(block)] = total - ((block * block) @ signs) ** 2
    return sums


def gram_of(values: np.ndarray) -> np.ndarray | None:
    """Samples x samples, through which a sum takes n^2 steps; None if the variables are fewer."""
    return values.T @ values if values.shape[1] <= len(values) else None


def chance_squares(filled: Filled, groups: Groups) -> np.ndarray:
    """Groups x tested variables: the sum of squared correlations of a variable related to none."""
    inverse = 1 / filled.present
    others = inverse.sum(axis=1, keepdims=True) - inverse
    return (inverse * others / (np.array(groups.effective_n)[:, None] - 1))[:, : groups.tested]


def overlap_corrections(filled: Filled, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """What changes when pairs of incomplete variables are scaled by the samples that they share.

    First in the sums of squares of each group and of their difference, then in `chance_squares`.
    """
    sums, chance = np.zeros((3, groups.tested)), np.zeros((2, groups.tested))
    rows = filled.incomplete
    halves, shares = [x[rows] for x in filled.halves], filled.present[:, rows].astype(np.float32)
    tested = int(np.count_nonzero(rows < groups.tested))
    for part in storage.column_parts(max(len(rows), 1), tested):
        at, plain, scaled = rows[part], [], []
        itself = np.arange(len(at)), part.start + np.arange(len(at))
        for k, (half, has_value) in enumerate(zip(halves, filled.has_value, strict=True)):
            shared, products = has_value[part] @ has_value.T / groups.n[k], half[part] @ half.T
            expected = np.outer(shares[k, part], shares[k])
            inverse = 1 / np.maximum(shared, FEWEST_SHARED / groups.n[k])
            variances = shared * inverse**2 - 1 / expected
            products[itself] = variances[itself] = 0
            chance[k, at] = variances.sum(axis=1) / (groups.effective_n[k] - 1)
            plain.append(products)
            scaled.append(products * expected * inverse)
        for sign, (first, second) in (1, scaled), (-1, plain):
            sums[:, at] += [sign * np.vecdot(r, r) for r in (first, second, second - first)]
    return sums, chance


def mean_squares(filled: Filled, groups: Groups) -> np.ndarray:
    """For each tested variable, beyond chance: of its r in each group, and of their difference."""
    (sums, chance), tested = overlap_corrections(filled, groups), groups.tested
    sums[:2] += [
        squared_products(x, tested, np.ones(x.shape[1]), gram_of(x)) for x in filled.halves
    ]
    sums[2] += squared_products(filled.values, tested, _signs(groups), gram_of(filled.values))
    chance += chance_squares(filled, groups)
    return np.maximum(sums - np.vstack([chance, chance.sum(axis=0)]), 0) / (len(groups) - 1)


def gene_statistics(filled: Filled, groups: Groups) -> np.ndarray:
    """Each sum as a normal deviate of its distribution for an unrelated variable."""
    gram, (sums, chance) = gram_of(filled.values), overlap_corrections(filled, groups)
    changes = sums[2] + squared_products(filled.values, groups.tested, _signs(groups), gram)
    chance += chance_squares(filled, groups)
    return Unrelated.of(filled, groups, gram).deviates(
        changes / np.maximum(chance.sum(axis=0), LEAST_CHANCE)
    )


def _signs(groups: Groups) -> np.ndarray:
    return np.repeat([-1, 1], groups.n)
