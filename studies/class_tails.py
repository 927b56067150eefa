"""Class tails against exact ones: the true tail at each threshold, over the level asked for.

python -m studies.class_tails
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import stats

from gpuscreen.correlation.nulls.adaptive import Shapes, describe, estimate_tails
from gpuscreen.correlation.theory import tail
from gpuscreen.preprocess.uscores import unit_scores

LEVELS = (2e-10, 4e-14)
SEEDS = 16

Case = tuple[Shapes, Callable[[np.ndarray], float]]
"""Some variables, and the exact tail of their pairs at the thresholds of their classes."""


def _shapes(values: np.ndarray) -> Shapes:
    return describe(unit_scores(values, 1).vectors, len(values), 0)


def gaussian(n: int) -> Case:
    """Only the commonest class is compared with the closed form."""
    shapes = _shapes(np.random.default_rng(n).standard_normal((n, 3_000)))
    label = np.bincount(shapes.labels).argmax()
    return shapes, lambda thresholds: math.exp(tail.log_tail(thresholds[label, label], n))


def binary(n: int, counts: range | list[int]) -> Case:
    """Twenty variables with each count of ones, whose overlaps are hypergeometric."""
    shapes = _shapes(np.arange(n)[:, None] < np.repeat(counts, 20))
    labels, ones, both = shapes.labels[::20], np.array(counts), np.arange(max(counts) + 1)
    a, b = ones[:, None, None], ones[:, None]
    r = np.abs(n * both - a * b) / np.sqrt(a * b * (n - a) * (n - b))
    chances = np.exp(stats.hypergeom.logpmf(both, n, a, b))

    def exact(thresholds: np.ndarray) -> float:
        return (chances * (r > thresholds[np.ix_(labels, labels)][..., None])).sum(axis=2).mean()

    return shapes, exact


def true_over_asked(case: Case, level: float, seed: int = 0, sampled_to: float = 0) -> float:
    """With `sampled_to`, a larger level, the tail is extrapolated from there."""
    shapes, exact = case
    tails = estimate_tails(shapes, log_q=math.log(sampled_to or level), seed=seed)
    return exact(tails.thresholds(math.log(level))) / level


def main() -> None:
    cases = {f"Gaussian, n = {n}": gaussian(n) for n in (20, 100, 500)}
    for n, ones in [
        (100, range(15, 51)),
        (500, range(15, 251, 5)),
        (500, range(6, 21)),
        (6_000, range(30, 3_001, 90)),
        (6_000, range(5, 41)),
    ]:
        cases[f"Binary, n = {n:,}, {ones[0]} to {ones[-1]:,} ones"] = binary(n, ones)
    columns = {f"q = {q:g}": (q, 0) for q in LEVELS}
    columns[f"q = {LEVELS[-1]:g}, from {LEVELS[0]:g}"] = LEVELS[-1], LEVELS[0]
    print(f"| Variables | {' | '.join(columns)} |\n|---|---|---|---|")
    for name, case in cases.items():
        ratios = (
            [true_over_asked(case, q, seed, start) for seed in range(SEEDS)]
            for q, start in columns.values()
        )
        cells = (f"{np.mean(own):.2f} ({np.std(own, ddof=1):.2f})" for own in ratios)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
