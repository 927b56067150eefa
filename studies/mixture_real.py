"""Error rates of the mixture defaults on real, correlated genes and real assay noise.

    python -m studies.mixture_real --data FOLDER [TABLE ...] [--rows K ...] [--runs N]

One group of samples is split at random, so that nothing differs, and signals are then planted in 5%
of the genes, at +-U(2, 4) standard errors. docs/mixture-error-rates.md names the files.
"""

import argparse
import functools
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpuscreen import io, mixture
from studies.mixture_rates import EITHER_SIDE, QUIET, default_bands, sign_scenarios, staged_counts
from studies.mixture_simulation import (
    Counts,
    Rng,
    Sample,
    Sampler,
    Scenario,
    Table,
    add_table_flags,
    analysed,
    at_most,
    effects,
    model_2,
    report,
)

GROUPS = {
    "leukaemia": ("all_leukaemia", {"lineage": "B", "mol_biol": "NEG"}),
    "bladder": ("bladder_u133a", {"cancer": "Cancer"}),
    "Golub": ("golub", {"class": "ALL"}),
}


@functools.cache
def one_group(folder: Path, name: str, scaled: bool = True) -> np.ndarray:
    """Samples x genes; if `scaled`, each gene has unit variance."""
    stem, wanted = GROUPS[name]
    path = folder / "matrices" / stem
    matrix = io.read(f"{path}.tsv.gz", sample_sheet=f"{path}.samples.tsv")
    values = matrix.values[(matrix.sample_info[list(wanted)] == list(wanted.values())).all(axis=1)]
    return values / values.std(axis=0, ddof=1) if scaled else values


@functools.cache
def fly_noise(folder: Path) -> np.ndarray:
    wells = io.read_table(folder / "scores" / "kcviab_rnai_screen.tsv.gz")
    differences = (wells["z_1"] - wells["z_2"])[wells["Content"] == "sample"].dropna().to_numpy()
    return differences * 1.349 / np.ptp(np.quantile(differences, [0.25, 0.75]))


def planted(values: np.ndarray, first: int, means: np.ndarray) -> Sample:
    labels = np.arange(len(values)) >= first
    error = math.sqrt(1 / first + 1 / (len(values) - first))
    return Sample(values + np.outer(labels, means * error), means != 0, {"groups": labels})


def tables(folder: Path) -> dict[str, Table]:
    def split(
        name: str, share: float, sizes: tuple[int, int] | None = None, effect: Sampler = EITHER_SIDE
    ) -> Callable[[Rng], Sample]:
        def draw(rng: Rng) -> Sample:
            values = rng.permutation(one_group(folder, name))[: sum(sizes) if sizes else None]
            means = effects(rng, values.shape[1], share, effect)
            return planted(values, sizes[0] if sizes else len(values) // 2, means)

        return draw

    def in_two_stages(name: str) -> Callable[[Rng], Counts]:
        def run(rng: Rng) -> Counts:
            values = rng.permutation(one_group(folder, name))
            means = effects(rng, values.shape[1], 0.05, EITHER_SIDE)
            stages = [planted(values[k : k + 20], 10, means) for k in (0, 20)]
            groups = stages[0].options["groups"]
            result = mixture.multistage([s.data for s in stages], groups=groups, permutations=0)
            return staged_counts(result, means != 0)

        return run

    def alone(draw: Callable[[Rng], Sample], screen: str | None = None, **more: Any) -> Callable:
        return analysed(draw, screen, permutations=0, **more)

    # The name, the group, its split, and the reference power and share kept.
    designs = [
        ("leukaemia", "leukaemia", None, 0.22, 0.77),
        ("bladder", "bladder", None, 0.24, 0.77),
        ("Golub", "Golub", None, 0.12, 0.71),
        ("bladder, 6 v 34", "bladder", (6, 34), 0.24, 0.72),
    ]
    null = [
        Scenario(name, 1000, alone(split(group, 0, sizes)), {} if sizes else QUIET)
        for name, group, sizes, _, _ in designs
    ] + [
        Scenario("bladder, 3 v 3", 500, analysed(split("bladder", 0, (3, 3)), None), QUIET),
        Scenario("bladder, upwards", 500, alone(split("bladder", 0), direction="up")),
    ]
    signals = [
        Scenario(name, 400, alone(split(group, 0.05, sizes), "auto"), default_bands(*known))
        for name, group, sizes, *known in designs
    ] + [
        Scenario("bladder, 3 v 3", 300, analysed(split("bladder", 0.05, (3, 3)))),
        Scenario(
            "bladder, upwards",
            300,
            alone(split("bladder", 0.05, effect=model_2), "auto", direction="up"),
        ),
        Scenario("bladder, fdr=0.2", 300, alone(split("bladder", 0.05), "auto", fdr=0.2)),
    ]

    def permuted(share: float, runs: int, bands: dict) -> list[Scenario]:
        return [
            Scenario(name, runs, analysed(split(group, share, sizes), None, permutations=99), bands)
            for name, group, sizes, _, _ in designs
        ]

    def three_a_side(name: str, share: float) -> Callable[[Rng], Sample]:
        def draw(rng: Rng) -> Sample:
            # Moderating is about the genes' own variances, so these are kept.
            values = one_group(folder, name, scaled=False)
            means = effects(rng, values.shape[1], share, EITHER_SIDE) * 2 * values.std(axis=0)
            return planted(values[rng.choice(len(values), 6, replace=False)], 3, means)

        return draw

    def few_samples(share: float, runs: int) -> list[Scenario]:
        return [
            Scenario(f"{name}, {t}", runs, analysed(three_a_side(name, share), None, **options))
            for name in ("leukaemia", "bladder")
            for t, options in (("pooled t", {}), ("moderated", {"moderated": True}))
        ]

    def fly(rng: Rng, n: int) -> np.ndarray:
        return rng.choice(fly_noise(folder), n) * rng.choice([-1, 1], n)

    rates = ["FDR", "power", "MDR", "kept"]
    return {
        "scores-null": Table(list(QUIET), null),
        "scores-signals": Table(rates, signals),
        "matrix-null": Table(list(QUIET), permuted(0, 600, {"detects": (0.05, 0.05)})),
        "matrix-signals": Table(
            ["detects", *rates[:2]], permuted(0.05, 300, {"FDR": at_most(0.05)})
        ),
        "few-null": Table(list(QUIET), few_samples(0, 200)),
        "few-signals": Table(rates[:2], few_samples(0.05, 50)),
        "sign-rule": Table(rates, sign_scenarios("fly", fly)),
        "stages": Table(
            ["FDR", "power", "retention", "kept"],
            [Scenario(name, 200, in_two_stages(name)) for name in ("leukaemia", "bladder")],
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="Holds matrices/ and scores/.")
    add_table_flags(parser)
    given = parser.parse_args()
    sys.exit(report(tables(given.data), given))
