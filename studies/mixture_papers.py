"""The tables of Cai and Sun and of Cai, Jeng and Jin, recomputed.

    python -m studies.mixture_papers [TABLE ...] [--rows K ...] [--runs N]
    python -m studies.mixture_papers --exact

The first form simulates; a cell is a rate, with its standard error in thousandths in brackets. The
second prints the tables that need no simulation.
"""

import argparse
import math
import sys
from collections.abc import Callable

import numpy as np
from scipy import special

from gpuscreen import mixture
from gpuscreen.mixture.models import TwoPoint
from gpuscreen.mixture.statistics.global_tests import ORDER_TESTS, OrderedP
from studies.mixture_simulation import (
    Counts,
    Rng,
    Scenario,
    Table,
    add_table_flags,
    analysed,
    effects,
    fixed,
    model_1,
    normal,
    print_heading,
    print_row,
    report,
    scores,
    t6,
)

KERNEL_BANDS = {"FPR": (0.045, 0.06), "MDR": (0.04, 0.065)}
CAI_SUN_1 = [
    Scenario(
        f"{name}, n = {n:,}, beta = {beta}",
        500,
        analysed(scores(n, n**-beta, **how), estimator="kernel"),
        {} if "noise" in how else KERNEL_BANDS,
    )
    for name, how in [("I", {"effect": model_1}), ("II", {}), ("III", {"noise": t6})]
    for n in (1000, 10_000)
    for beta in (0.3, 0.4)
]


def _two_screens(n: int, beta: float) -> Callable[[Rng], Counts]:
    methods = {
        "kernel": {"estimator": "kernel"},
        "grid": {"independent": True, "null": "theoretical", "direction": "up"},
        "distilled": {"rule": "distilled"},
    }

    def run(rng: Rng) -> Counts:
        means = effects(rng, n, n**-beta, fixed(3))
        stages = [means + normal(rng, n) for _ in range(2)]
        counts: Counts = {}
        for name, options in methods.items():
            result = mixture.multistage(stages, mdr=0.02, planned_stages=3, **options)
            for stage in (1, 2):
                kept = result.cases["passed"].to_numpy() >= stage
                counts[f"{name} size {stage}"] = kept.sum(), 1
                counts[f"{name} retention {stage}"] = (means[kept] > 0).sum(), (means > 0).sum()
        return counts

    return run


SPARSITIES = [(n, beta) for n in (10**6, 10**5, 10**4) for beta in (0.2, 0.3)]
CAI_SUN_2 = [
    Scenario(f"n = {n:,}, beta = {beta}", 20 if n == 10**6 else 100, _two_screens(n, beta))
    for n, beta in SPARSITIES
]


def _best_case(n: int) -> Callable[[Rng], Counts]:
    draw = scores(n, n**-0.3, fixed(math.sqrt(0.8 * math.log(n))), sd=0.3)
    methods = {
        "min-p": {"rule": "min-p"},
        "min-l, kernel": {"rule": "min-l", "estimator": "kernel"},
        "min-l, grid": {"rule": "min-l", "null": "theoretical"},
    }

    def run(rng: Rng) -> Counts:
        z, is_signal, _ = draw(rng)
        return {
            name: (is_signal[mixture.discover(z, direction="up", **options).selected[0]], 1)
            for name, options in methods.items()
        }

    return run


def _error_sums(beta: float, mean: float, sigma: float, n: int = 10**6) -> Callable[[Rng], Counts]:
    """Type I plus type II error of the paper's four tests, at its own cuts."""
    model, count = TwoPoint(n**-beta, mean, sigma), round(n ** (1 - beta))
    order, log_log = ORDER_TESTS["hc-abs"], math.log(math.log(n))

    def rejections(z: np.ndarray) -> dict[str, bool]:
        gains = np.log1p(np.exp(-model.mixture.log_odds(z)))
        criticism = order.statistic(order.score(OrderedP.of(z, 1)))
        return {
            "LRT": gains.sum() + n * math.log1p(-model.proportion) > 0,
            **{f"HC {d}": criticism**2 >= 2 * (1 + d) * log_log for d in (0, 1, 2)},
            "max": z.max() >= math.sqrt(2 * math.log(n)),
            "mean": z.sum() > math.sqrt(n * log_log),
        }

    def run(rng: Rng) -> Counts:
        z = normal(rng, n)
        false = rejections(z)
        z[:count] = mean + sigma * z[:count]
        return {name: (int(false[name]) + 1 - int(true), 1) for name, true in rejections(z).items()}

    return run


_SPARSE_MEAN, _DENSE_MEAN = math.sqrt(0.5 * math.log(10**6)), (10**6) ** -0.4
TABLES = {
    "cai-sun-1": Table(["FPR", "MDR", "kept"], CAI_SUN_1),
    "cai-sun-2": Table(
        [
            f"{method} {figure} {stage}"
            for method in ("kernel", "grid", "distilled")
            for figure in ("size", "retention")
            for stage in (1, 2)
        ],
        CAI_SUN_2,
    ),
    "cai-sun-figure-5": Table(
        ["min-p", "min-l, kernel", "min-l, grid"],
        [
            Scenario(f"n = {n:,}", 100 if n > 10**5 else 400, _best_case(n))
            for n in 10 ** np.arange(3, 7)
        ],
    ),
    "cai-jeng-jin-1": Table(
        ["LRT", "HC 0", "HC 1", "HC 2", "max", "mean"],
        [
            Scenario(f"{name}, sigma = {sigma}", 300, _error_sums(beta, mean, sigma))
            for name, beta, mean in [("sparse", 0.7, _SPARSE_MEAN), ("dense", 0.2, _DENSE_MEAN)]
            for sigma in (0.5, 1)
        ],
    ),
}


def oracle_sizes(n: int, beta: float, mdr: float = 0.02) -> tuple[float, float]:
    """The mean sizes of the two smallest screens that each lose `mdr` of N(3, 1) signals."""
    model = TwoPoint(n**-beta, 3)
    cut = model.screening_threshold(mdr)
    nulls, signals = model.share_within(cut), model.share_within(cut, model.mean)
    first, second = (n * ((1 - n**-beta) * nulls**k + n**-beta * signals**k) for k in (1, 2))
    return first, second


def print_exact() -> None:
    print_heading("n", "beta", "oracle size 1", "oracle size 2")
    for n, beta in SPARSITIES:
        print_row([f"{n:,}", beta, *(f"{size:,.0f}" for size in oracle_sizes(n, beta))])

    capacities = [51_840, 10_000, 4000, 1000]
    plans = mixture.design(n=51_840, signals=451, effect=[1, 1.5], capacity=capacities).plans
    plans = plans[plans["capacity"].isin(capacities)]
    shown = ["capacity", "effect", "paper_screening", "paper_classification", "paper_retention"]
    shown += ["paper_power", "screening_replicates", "discovery_replicates"]
    print_heading(*shown)
    for row in plans[shown].round(2).itertuples(index=False):
        print_row(row)

    print_heading("n", "delta = 0", "0.2", "1", "2")
    for n in (100, 10**4, 10**6, 10**8):
        cuts = [math.sqrt(2 * (1 + delta) * math.log(math.log(n))) for delta in (0, 0.2, 1, 2)]
        sizes = [mixture.tail_probability(test="hc-abs", n=n, statistic=cut) for cut in cuts]
        print_row([f"{n:,}", *(f"{size:.3f}" for size in sizes)])

    sizes = (10, 100, 10**4, 10**6, 10**8)
    print_heading("5% critical value", *(f"n = {n:,}" for n in sizes))
    for test in ORDER_TESTS:
        print_row([test, *(f"{mixture.critical_value(test=test, n=n):.3f}" for n in sizes)])

    print_heading("beta", "sigma", "C", "printed C", "type I", "type II")
    for beta, sigma in [(0.75, 1.1), (0.85, 1.5), (0.95, 2), (0.95, 0.7)]:
        law = mixture.limit_law(beta=beta, sigma=sigma)
        printed = sigma ** (-1 / (sigma**2 - 1)) / (2 * math.sqrt(math.pi))
        figures = law.scale, printed / (sigma - math.sqrt(1 - beta))
        print_row(
            [beta, sigma, *(f"{x:.3f}" for x in (*figures, law.type_1_error, law.type_2_error))]
        )

    kept = special.ndtr(4 + special.ndtri(3000 / 10**7))
    print(f"\nCutting 1e7 cases to 3,000 keeps at most {kept:.0%} of N(4, 1) signals.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tables: {', '.join(TABLES)}.")
    parser.add_argument("--exact", action="store_true", help="Print the unsimulated tables.")
    add_table_flags(parser)
    given = parser.parse_args()
    sys.exit(print_exact() if given.exact else report(TABLES, given))
