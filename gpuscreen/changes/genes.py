"""The level of genes: the sum over all partners of the squared change in r, which needs no scan.

A module that exists in one group only widens that sum's chance variation for every gene, and
permuted groups, which each get a part of the module, do not. So under each labelling the sum is
first judged against what a gene related to no other would have there.
"""

import numpy as np

from gpuscreen.changes.filled import Filled
from gpuscreen.changes.groups import Groups
from gpuscreen.runtime import storage

LEADING, ITERATIONS = 8, 3
"""So many eigenvalues are found, in so many steps. Of the rest, only the mean and spread count."""
# Distances from the ends of the spectrum, over its width, at which the tail is computed.
_GAPS = np.geomspace(1e-4, 30, 40)
# Below this a spectrum is flat but for rounding, as when the groups are the same samples.
LEAST_SPREAD = 1e-4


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


def mean_squares(filled: Filled, groups: Groups) -> np.ndarray:
    """For each tested variable, beyond chance: of its r in each group, and of their difference."""
    chance, tested = chance_squares(filled, groups), groups.tested
    sums = [squared_products(x, tested, np.ones(x.shape[1]), gram_of(x)) for x in filled.halves]
    sums.append(squared_products(filled.values, tested, _signs(groups), gram_of(filled.values)))
    return np.maximum(sums - np.vstack([chance, chance.sum(axis=0)]), 0) / (len(groups) - 1)


def gene_statistics(filled: Filled, groups: Groups) -> np.ndarray:
    """Each sum as a normal deviate of its distribution for an unrelated variable."""
    gram, free = gram_of(filled.values), np.array(groups.effective_n) - 1
    sums = squared_products(filled.values, groups.tested, _signs(groups), gram)
    means = (1 / filled.present).sum(axis=1) / free
    excess = (sums / chance_squares(filled, groups).sum(axis=0) - 1) * means.sum()
    at, deviates = _tail(*_spectrum(filled, groups, gram, free, means / free))
    return np.interp(excess, at, deviates) + np.maximum(excess - at[-1], 0) / np.ptp(at)


def _signs(groups: Groups) -> np.ndarray:
    return np.repeat([-1, 1], groups.n)


def _spectrum(
    filled: Filled, groups: Groups, gram: np.ndarray | None, free: np.ndarray, flat: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, and how often each occurs, of the sum as a quadratic form less its mean.

    Each group's vector has length 1, so the `flat` part of its spectrum adds only a constant.
    """
    scales, count = (np.repeat(free, groups.n) ** -0.5).astype(np.float32), int(free.sum())
    if gram is None:  # This has the same eigenvalues, apart from zeros, before `flat` is removed.
        scaled = filled.values * scales
        form, shift = scaled @ scaled.T, flat @ free / count
        squares = float(np.vdot(form, form)) - flat**2 @ free
    else:
        form, shift = gram * scales * scales[:, None], 0.0
        halves = slice(groups.n[0]), slice(groups.n[0], None)
        for half, n, level, design in zip(halves, groups.n, flat, groups.designs, strict=True):
            removed = design.T @ design if len(design) else 1 / n
            form[half, half] -= level * (np.eye(n) - removed)
        squares = float(np.vdot(form, form))
    # A fixed mixture of the columns, so that the order of the variables changes next to nothing.
    start = np.cos(np.outer(np.arange(len(scales)) + 0.5, 1 + np.arange(min(LEADING, count // 2))))
    basis = (
        start.astype(np.float32) if gram is not None else filled.values @ start.astype(np.float32)
    )
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(form @ basis).Q
    leading = np.linalg.eigvalsh(basis.T @ form @ basis).astype(float) - shift
    rest = count - len(leading)
    mean = -leading.sum() / rest
    variance = max((squares - leading @ leading) / rest - mean**2, (LEAST_SPREAD * flat.max()) ** 2)
    values = np.append(leading, mean + np.sqrt(variance) * np.array([-1, 1]))
    return values, np.append(np.ones(len(leading)), [rest / 2, rest / 2])


def _tail(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points of the form on a sphere, and their normal deviates by the saddlepoint method."""
    gaps = _GAPS * np.ptp(values)
    poles = np.concatenate([values.min() - gaps, values.max() + gaps[::-1]])[:, None]
    weights = 1 / (poles - values)
    at = (weights @ (counts * values) / (weights @ counts))[:, None]
    root = np.sqrt(np.log1p((at - values) / (poles - at)) @ counts)
    standardised = np.sqrt(((values - at) * weights) ** 2 @ counts / 2)
    deviates = np.repeat([-1, 1], len(gaps)) * (root + np.log(standardised / root) / root)
    return counts.sum() * at[:, 0], np.maximum.accumulate(deviates)
