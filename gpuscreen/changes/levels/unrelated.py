"""The distribution of a gene's sum of squared changes, if it is related to no other gene.

Its vector then has a random direction in each group, and the sum is a quadratic form in the two.
A few leading eigenvalues give the tail, and the rest add up to a normal variable.
"""

from typing import NamedTuple

import numpy as np

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.levels.filled import Filled

LEADING, ITERATIONS = 8, 3
# A smaller share of the mean is rounding, as when all variables are copies.
LEAST_SPREAD = 1e-3
# A standardised coordinate is summed over these shares of its range, which is at most this.
_NODES, FARTHEST = (np.arange(32) + 0.5) / 32, 12
# Saddlepoints, in standard deviations; and more around that at which a chi-square's is infinite.
_POINTS = np.append([-3, -1, -0.3], np.geomspace(0.1, 40, 16))
_NEAR_POLE = 1 + np.outer([-1, 1], np.geomspace(0.005, 0.7, 10)).ravel()


class Unrelated(NamedTuple):
    """Of the sum over its mean."""

    eigenvalues: np.ndarray
    dimensions: np.ndarray
    """For each, that of the sphere on which a coordinate would have the same kurtosis."""
    other_variance: float

    @classmethod
    def of(cls, filled: Filled, groups: Groups, gram: np.ndarray | None) -> "Unrelated":
        free = np.array(groups.effective_n) - 1
        # A vector has length 1, so the mean eigenvalue of its group adds only a constant.
        flat = (1 / filled.present).sum(axis=1) / free**2
        scales, mean = (np.repeat(free, groups.n) ** -0.5).astype(np.float32), flat @ free
        # A fixed start, so that the order of the variables changes next to nothing.
        steps = np.arange(len(scales)) + 0.5, 1 + np.arange(min(LEADING, free.sum() // 2))
        start = np.cos(np.outer(*steps), dtype=np.float32)
        if gram is None:  # This smaller matrix has the same eigenvalues, with the constant left in.
            scaled = filled.values * scales
            form = scaled @ scaled.T
            values, vectors = _leading(form, scaled @ start)
            values, vectors = values - mean / free.sum(), scaled.T @ vectors
            squares = float(np.vdot(form, form)) - flat**2 @ free
        else:
            form = gram * scales * scales[:, None]
            halves = slice(groups.n[0]), slice(groups.n[0], None)
            for half, n, level, design in zip(halves, groups.n, flat, groups.designs, strict=True):
                form[half, half] -= level * (
                    np.eye(n) - (design.T @ design if len(design) else 1 / n)
                )
            values, vectors = _leading(form, start)
            squares = float(np.vdot(form, form))
        shares = np.add.reduceat(np.square(vectors, dtype=float), [0, groups.n[0]]) + 1e-300
        dimensions = 1 / ((1 / free) @ (shares / shares.sum(axis=0)) ** 2)
        other = max(2 * (squares - values @ values) / mean**2, LEAST_SPREAD**2)
        return cls(values / mean, dimensions, other)

    def deviates(self, ratios: np.ndarray) -> np.ndarray:
        """The normal deviates that have the same tails, by Barndorff-Nielsen's saddlepoint."""
        eigenvalues, dimensions = self.eigenvalues[:, None], self.dimensions[:, None]
        other = self.other_variance
        squares = np.minimum(dimensions, FARTHEST**2) * _NODES**2
        log_density = (dimensions - 3) / 2 * np.log1p(-squares / dimensions)
        log_density -= np.log(np.exp(log_density).sum(axis=1, keepdims=True))
        terms = eigenvalues * (squares - np.vecdot(np.exp(log_density), squares)[:, None])
        spread = np.sqrt(other + 2 * np.square(eigenvalues).sum())
        pole = 1 / max(2 * eigenvalues.max(), spread / 10)
        points = np.sort(np.append(_POINTS / spread, pole * _NEAR_POLE))

        logs = log_density + points[:, None, None] * terms
        largest = logs.max(axis=2)
        tilted = np.exp(logs - largest[..., None])
        totals = tilted.sum(axis=2)
        means, second = (np.vecdot(tilted, power) / totals for power in (terms, terms**2))
        cumulant = (largest + np.log(totals)).sum(axis=1) + other * points**2 / 2
        at = means.sum(axis=1) + other * points
        variance = np.maximum(second - means**2, 0).sum(axis=1) + other
        root = np.sign(points) * np.sqrt(2 * (points * at - cumulant))
        deviates = np.maximum.accumulate(root + np.log(points * np.sqrt(variance) / root) / root)
        beyond = np.maximum(ratios - 1 - at[-1], 0) / spread
        return np.interp(ratios - 1, at, deviates) + np.log1p(beyond)


def _leading(form: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(ITERATIONS):
        basis = np.linalg.qr(form @ basis).Q
    values, turns = np.linalg.eigh(basis.T @ form @ basis)
    return values.astype(float), basis @ turns
