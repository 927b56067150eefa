"""Error rates of the mixture calls on simulated scores, against their acceptance bands.

    python -m studies.mixture_rates [TABLE ...] [--rows K ...] [--runs N]

Levels are 0.05. A cell is a rate, with its standard error in thousandths in brackets.
"""

import argparse
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen import mixture
from gpuscreen.mixture.models import extremity
from gpuscreen.mixture.statistics.global_tests import ORDER_TESTS, OrderedP
from studies.mixture_simulation import (
    LEVEL,
    Counts,
    Rng,
    Sample,
    Sampler,
    Scenario,
    Table,
    add_table_flags,
    analysed,
    at_least,
    at_most,
    discovery_counts,
    effects,
    fixed,
    model_1,
    model_2,
    normal,
    report,
    scores,
    t6,
    uniform,
)

N = 10_000
EITHER_SIDE = uniform(2, 4, both_sides=True)
QUIET = {"detects": at_most(0.06)}
HTS_NULL = (0.257, 0.76)


def correlated(block: int, rho: float) -> Sampler:
    def draw(rng: Rng, n: int) -> np.ndarray:
        common = rng.standard_normal(n // block).repeat(block)
        return math.sqrt(rho) * common + math.sqrt(1 - rho) * rng.standard_normal(n)

    return draw


def default_bands(power: float) -> dict[str, tuple[float, float]]:
    return {"FDR": at_most(0.06), "MDR": at_most(0.05), "power": at_least(power)}


# The name, the scores, the null asked for, and the least power; None where the null is wrong.
_NULLS: list[tuple[str, dict[str, Any], str, float | None]] = [
    ("N(0, 1)", {"n": N}, "auto", 0.38),
    ("SD 0.8", {"n": N, "null": (0, 0.8)}, "auto", 0.05),
    ("all correlated 0.1", {"n": N, "noise": correlated(N, 0.1)}, "auto", 0.38),
    ("blocks of 100, correlated 0.8", {"n": N, "noise": correlated(100, 0.8)}, "auto", 0.38),
    ("SD 1.2", {"n": N, "null": (0, 1.2)}, "auto", None),
    ("t6 noise", {"n": N, "noise": t6}, "auto", None),
    ("SD 1.2, fitted", {"n": N, "null": (0, 1.2)}, "empirical", 0.35),
    ("SD 1.2, fitted, n = 384", {"n": 384, "null": (0, 1.2)}, "empirical", 0.3),
]
DEFAULT_NULL = [
    Scenario(name, 1000, analysed(scores(**how), None, null=null), QUIET if power else {})
    for name, how, null, power in _NULLS
]
DEFAULT_SIGNALS = [
    Scenario(
        name,
        300,
        analysed(scores(share=0.05, effect=EITHER_SIDE, **how), null=null),
        default_bands(power) if power else {},
    )
    for name, how, null, power in _NULLS
]


def one_plate(noise: Sampler, share: float) -> Callable[[Rng], Sample]:
    def draw(rng: Rng) -> Sample:
        means = effects(rng, N, share, uniform(4, 8))
        wells = pd.DataFrame({"value": means + noise(rng, N), "plate": 1})
        return Sample(wells, means != 0, {"column": "value", "plate": "plate"})

    return draw


def duplicates(noise: Sampler, share: float, shared: float = 0) -> Callable[[Rng], Sample]:
    """`shared` is the SD of an artefact that both replicates of a case carry."""

    def draw(rng: Rng) -> Sample:
        means = effects(rng, N, share, uniform(4, 8, both_sides=True)) / math.sqrt(2)
        common = means + shared * rng.standard_normal(N)
        table = pd.DataFrame({name: common + noise(rng, N) for name in ("z_1", "z_2")})
        return Sample(table, means != 0)

    return draw


def sign_scenarios(name: str, noise: Sampler) -> list[Scenario]:
    draws = {
        "plate with a direction": (one_plate(noise, 0.05), "up"),
        "duplicates": (duplicates(noise, 0.05), "both"),
        "duplicates with a shared artefact": (duplicates(noise, 0.05, shared=1), "both"),
    }
    return [
        Scenario(
            f"{name}, {what}",
            200,
            analysed(draw, direction=side),
            {} if "artefact" in what else {"FDR": at_most(0.055)},
        )
        for what, (draw, side) in draws.items()
    ]


INDEPENDENT_NULL = [
    Scenario(
        f"N({null[0]}, {null[1]}^2), n = {n:,}",
        runs,
        analysed(scores(n, null=null), None, independent=True),
        {"any discovery": at_most(limit)} if limit else {},
    )
    for null, n, runs, limit in [
        *(((0, 1), n, 750, 0.035) for n in (200, 1000, N, 10**6)),
        ((0, 1.2), 200, 600, None),
        ((0, 1.2), 1000, 450, 0.05),
        ((0, 1.2), N, 300, 0.05),
        (HTS_NULL, 1000, 450, 0.05),
    ]
]


def _independent(
    name: str, runs: int, oracle: float, kept: float | None, n: int, share: float, **how: Any
) -> Scenario:
    """`oracle` is the power with known parameters, and `kept` the reference share kept."""
    bands = {}
    if n >= 1000 and "noise" not in how:
        is_model = name.startswith("Model") and "null" not in how
        bands["FDR"] = (0.04 if is_model else 0, 0.055)
    if oracle >= 0.25 and not how.keys() & {"sd", "null", "noise"}:
        bands["power"] = at_least(0.93 * oracle)
    if kept:
        bands |= {"MDR": at_most(0.055), "kept": at_most(kept + 0.1)}
    if "noise" in how:
        bands["FDR"] = at_least(0.3)
    if name == "N(0.5, 1)":
        bands["MDR"] = at_least(0.08)
    run = analysed(scores(n, share, **how), "lfdr", independent=True)
    return Scenario(f"{name}, n = {n:,}, share {share:g}", runs, run, bands)


INDEPENDENT = [
    _independent("Model II", 450, 0.70, 0.44, 200, 0.2),
    _independent("Model I", 450, 0.57, 0.54, 1000, 0.063, effect=model_1),
    _independent("Model II", 300, 0.63, 0.49, 1000, 0.126),
    _independent("Model I", 225, 0.58, 0.48, N, 0.063, effect=model_1),
    _independent("Model II", 300, 0.41, 0.59, N, 0.025),
    _independent("N(3, 1)", 120, 0.32, 0.24, 10**6, 0.016, effect=fixed(3)),
    _independent("+-U(2, 4)", 300, 0.50, 0.57, 1000, 0.1, effect=EITHER_SIDE),
    _independent("+-U(2, 4)", 150, 0.31, 0.61, 10**5, 0.02, effect=EITHER_SIDE),
    _independent("N(3.32, 1)", 600, 0.31, 0.72, 1000, 0.0079, effect=fixed(3.32)),
    _independent("N(3.84, 1)", 600, 0.41, 0.76, N, 0.0016, effect=fixed(3.84)),
    _independent("N(4.7, 1)", 300, 0.52, 0.77, 10**6, 6.3e-5, effect=fixed(4.7)),
    _independent("N(3, 0.5^2)", 450, 0, 0.42, 1000, 0.06, effect=fixed(3), sd=0.5),
    _independent("N(3, 0.5^2)", 225, 0, 0.20, N, 0.06, effect=fixed(3), sd=0.5),
    _independent("N(2.71, 0.3^2)", 450, 0, 0.18, N, 0.063, effect=fixed(2.71), sd=0.3),
    _independent("N(3.29, 0.5^2)", 450, 0, 0.46, 50_000, 0.0045, effect=fixed(3.29), sd=0.5),
    _independent("N(1.5, 1)", 300, 0, 0.70, N, 0.1, effect=fixed(1.5)),
    _independent("N(0.5, 1)", 225, 0, None, N, 0.1, effect=fixed(0.5)),
    _independent("N(2, 2^2)", 150, 0, None, N, 0.05, effect=fixed(2), sd=2),
    _independent("N(0, 2^2)", 150, 0, None, N, 0.1, effect=fixed(0), sd=2),
    _independent("N(3, 1)", 150, 0.91, 0.55, 1000, 0.5, effect=fixed(3)),
    _independent("N(3, 1)", 150, 1.00, 0.86, 1000, 0.9, effect=fixed(3)),
    _independent("Model II on SD 1.2", 450, 0, 0.73, 200, 0.05, null=(0, 1.2)),
    _independent("Model II on SD 1.2", 450, 0, 0.76, 1000, 0.05, null=(0, 1.2)),
    _independent("Model II on SD 1.2", 120, 0, 0.54, 10**5, 0.05, null=(0, 1.2)),
    _independent("Model II on N(0.257, 0.76^2)", 450, 0, 0.45, 1000, 0.05, null=HTS_NULL),
    _independent("Model II on N(0.257, 0.76^2)", 225, 0, 0.61, 51_840, 0.0087, null=HTS_NULL),
    _independent("Model II on SD 0.9", 225, 0, 0.39, 1000, 0.05, null=(0, 0.9)),
    _independent("Model II on mean 0.15", 225, 0, 0.60, 1000, 0.05, null=(0.15, 1)),
    _independent("Model III (t6 noise)", 90, 0, None, N, 0.063, noise=t6),
    Scenario(
        "the same, with null_df=6",
        300,
        analysed(scores(N, 0.063, noise=t6), "lfdr", independent=True, null_df=6),
        {"FDR": at_most(0.055), "MDR": at_most(0.055)},
    ),
]
BARELY_DETECTABLE = [
    Scenario(
        f"N({mean}, 1), n = {n:,}, share {share}",
        400,
        analysed(scores(n, share, fixed(mean)), independent=True),
        {"MDR": at_most(0.075)},
    )
    for n, share, mean in [
        (200, 0.1, 1),
        (1000, 0.1, 1),
        (N, 0.01, 1),
        (200, 0.1, 1.5),
        (1000, 0.02, 1.5),
        (N, 0.003, 2),
    ]
]

_SIDES = {"hc": 1, "hc-abs": 1, "hc-plus": 1, "berk-jones": 0, "berk-jones-two-sided": 1}


def _detection(n: int, count: int = 0, effect: Sampler = model_2, sd: float = 1) -> Callable:
    critical: dict[str, float] = {}

    def run(rng: Rng) -> Counts:
        z = normal(rng, n)
        z[:count] = effect(rng, count) + sd * z[:count]
        ordered = {side: OrderedP.of(extremity(z, side), side) for side in (0, 1)}
        counts: Counts = {"max": (-math.expm1(n * ordered[1].logs(0)[1]) <= LEVEL, 1)}
        for name, side in _SIDES.items():
            if name not in critical:
                critical[name] = mixture.critical_value(test=name, n=n)
            test = ORDER_TESTS[name]
            counts[name] = test.statistic(test.score(ordered[side])) >= critical[name], 1
        return counts

    return run


DETECTION = [
    *(
        Scenario(
            f"none, n = {n:,}", runs, _detection(n), dict.fromkeys([*_SIDES, "max"], (LEVEL,) * 2)
        )
        for n, runs in [(10, 10_000), (100, 10_000), (N, 10_000), (10**6, 1000)]
    ),
    Scenario("1 at 5", 2000, _detection(N, 1, fixed(5))),
    Scenario("16 at 2.7", 2000, _detection(N, 16, fixed(2.7))),
    Scenario("100 at 1.5", 2000, _detection(N, 100, fixed(1.5))),
    Scenario("1,000 at 0.3", 2000, _detection(N, 1000, fixed(0.3))),
    Scenario("100 from N(0, 2^2)", 2000, _detection(N, 100, fixed(0), sd=2)),
    Scenario("16 at -3", 2000, _detection(N, 16, fixed(-3))),
    Scenario("1,000 from N(0, 0.5^2)", 2000, _detection(N, 1000, fixed(0), sd=0.5)),
]


def _stages(noise: Sampler = normal, sd: float = 1, **options: Any) -> Callable[[Rng], Counts]:
    def run(rng: Rng) -> Counts:
        means = effects(rng, N, 0.05, model_2)
        result = mixture.multistage([sd * (means + noise(rng, N)) for _ in range(3)], **options)
        return staged_counts(result, means != 0)

    return run


def staged_counts(result: mixture.Multistage, is_signal: np.ndarray) -> Counts:
    screened = result.cases["passed"].to_numpy() >= len(result.stages) - 1
    return discovery_counts(result.selected, is_signal) | {
        "retention": ((screened & is_signal).sum(), is_signal.sum()),
        "kept": (screened.sum(), len(screened)),
    }


_TWO_SCREENS = {"FDR": at_most(0.055), "retention": at_least(0.95**2)}
STAGES = [
    Scenario("default", 200, _stages(), _TWO_SCREENS),
    Scenario("upwards, min_effect=2", 200, _stages(direction="up", min_effect=2), _TWO_SCREENS),
    Scenario("independent=True", 200, _stages(independent=True), _TWO_SCREENS),
    Scenario("SD 1.2, fitted", 200, _stages(sd=1.2, null="empirical"), _TWO_SCREENS),
    Scenario("blocks of 100, correlated 0.8", 200, _stages(correlated(100, 0.8)), _TWO_SCREENS),
]

WITH_SIGNALS = ["FDR", "power", "MDR", "kept"]
TABLES = {
    "default-null": Table(list(QUIET), DEFAULT_NULL),
    "default-signals": Table(WITH_SIGNALS, DEFAULT_SIGNALS),
    "sign-rule": Table(WITH_SIGNALS, sign_scenarios("t6", t6)),
    "stages": Table(["FDR", "power", "retention", "kept"], STAGES),
    "independent-null": Table(["any discovery"], INDEPENDENT_NULL),
    "independent-signals": Table(WITH_SIGNALS, INDEPENDENT),
    "barely-detectable": Table(["MDR", "kept"], BARELY_DETECTABLE),
    "detection": Table([*_SIDES, "max"], DETECTION),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Tables: {', '.join(TABLES)}.")
    add_table_flags(parser)
    sys.exit(report(TABLES, parser.parse_args()))
