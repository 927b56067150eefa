"""Error rates of the mixture defaults on real, correlated genes and real assay noise.

    python -m studies.mixture_real --data FOLDER [TABLE ...] [--rows K ...] [--runs N]

One group of samples is split at random, so that nothing differs. Signals of +-U(2, 4) are then
added to 5% of the genes: to their z-scores, or, in standard errors, to one half of the matrix.
docs/mixture-error-rates.md names the files.
"""

import argparse
import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen import io, mixture
from studies.mixture_rates import EITHER_SIDE, QUIET, default_bands, sign_scenarios, staged_counts
from studies.mixture_simulation import (
    Counts,
    Rng,
    Sample,
    Scenario,
    Table,
    add_table_flags,
    analysed,
    at_most,
    effects,
    report,
)

Draw = Callable[[Rng], Sample]

GROUPS = {
    "leukaemia": ("all_leukaemia", {"lineage": "B", "mol_biol": "NEG"}),
    "bladder": ("bladder_u133a", {"cancer": "Cancer"}),
    "Golub": ("golub", {"class": "ALL"}),
    "breast": ("tcga_breast_mrna", {"subtype": "LumA"}),
    "Pickrell": ("pickrell_counts", {"gender": "female"}),
}


@functools.cache
def one_group(folder: Path, name: str) -> np.ndarray:
    """Samples x the genes that vary among them."""
    stem, wanted = GROUPS[name]
    sheet = folder / "matrices" / f"{stem.removesuffix('_mrna')}.samples.tsv"
    matrix = io.read(folder / "matrices" / f"{stem}.tsv.gz", sample_sheet=sheet)
    values = matrix.values[(matrix.sample_info[list(wanted)] == list(wanted.values())).all(axis=1)]
    return values[:, values.std(axis=0) > 0]


@functools.cache
def fly_noise(folder: Path) -> np.ndarray:
    wells = io.read_table(folder / "scores" / "kcviab_rnai_screen.tsv.gz")
    differences = (wells["z_1"] - wells["z_2"])[wells["Content"] == "sample"].dropna().to_numpy()
    return differences * 1.349 / np.ptp(np.quantile(differences, [0.25, 0.75]))


def split_matrix(values: np.ndarray, sizes: tuple[int, int], share: float) -> Draw:
    """Counts cannot be added to, so a signal there thins one half to a third of its reads."""
    labels, is_counts = np.arange(sum(sizes)) >= sizes[0], (values == values.round()).all()
    errors = values.std(axis=0, ddof=1) * math.sqrt(1 / sizes[0] + 1 / sizes[1])

    def draw(rng: Rng) -> Sample:
        chosen = values[rng.choice(len(values), len(labels), replace=False)]
        means = effects(rng, values.shape[1], share, EITHER_SIDE)
        if is_counts:
            means[values.mean(axis=0) < 5] = 0
            thinned = np.outer(2 * labels - 1, means) < 0
            chosen[thinned] = rng.binomial(chosen[thinned].astype(int), 1 / 3)
        else:
            chosen += np.outer(labels, means * errors)
        return Sample(chosen, means != 0, {"groups": labels})

    return draw


def split_scores(values: np.ndarray, sizes: tuple[int, int], share: float) -> Draw:
    """The pooled t of a split, as z."""
    without_signals = split_matrix(values, sizes, 0)

    def draw(rng: Rng) -> Sample:
        matrix, _, options = without_signals(rng)
        plain = {"moderated": False, "permutations": 0, "null": "theoretical"}
        z = mixture.detect(matrix, **options, **plain).cases["z"].dropna().to_numpy()
        means = effects(rng, len(z), share, EITHER_SIDE)
        return Sample(z + means, means != 0)

    return draw


def paired_matrix(values: np.ndarray, pairs: int, share: float) -> Draw:
    """Each pair shares an effect that is as large as the noise, and is a covariate."""
    unpaired = split_matrix(values, (pairs, pairs), share)
    pair = np.tile(np.arange(pairs), 2)

    def draw(rng: Rng) -> Sample:
        matrix, is_signal, options = unpaired(rng)
        matrix += (rng.standard_normal((pairs, values.shape[1])) * values.std(axis=0))[pair]
        return Sample(matrix, is_signal, {**options, "covariates": pd.Categorical(pair)})

    return draw


def tables(folder: Path) -> dict[str, Table]:
    def designs(split: Callable[..., Draw], share: float) -> Iterator[tuple[str, Draw, int]]:
        """The name of each, its draws, and its smaller group."""
        for name in GROUPS:
            values = one_group(folder, name)
            half = len(values) // 2
            for sizes in [(3, 3), (6, 6), (half, half), *[(6, 34)] * (name == "bladder")]:
                yield f"{name}, {sizes[0]} v {sizes[1]}", split(values, sizes, share), sizes[0]
        if split is split_matrix:
            for name, pairs in itertools.product(("leukaemia", "Golub", "breast"), (6, 12)):
                draw = paired_matrix(one_group(folder, name), pairs, share)
                yield f"{name}, {pairs} pairs", draw, pairs

    def scenarios(
        split: Callable[..., Draw], share: float, runs: int, bands: dict, **options: Any
    ) -> list[Scenario]:
        found = []
        for name, draw, smaller in designs(split, share):
            # The t statistics of very unequal groups are skewed, which only the matrix shows.
            promised = smaller >= 6 and (split is split_matrix or "6 v 34" not in name)
            found.append(Scenario(name, runs, analysed(draw, **options), bands if promised else {}))
        return found

    def in_two_stages(name: str) -> Callable[[Rng], Counts]:
        values = one_group(folder, name)
        errors, groups = values.std(axis=0, ddof=1) * math.sqrt(2 / 10), np.arange(20) >= 10

        def run(rng: Rng) -> Counts:
            means = effects(rng, values.shape[1], 0.05, EITHER_SIDE)
            halves = np.split(rng.permutation(values)[:40], 2)
            stages = [half + np.outer(groups, means * errors) for half in halves]
            result = mixture.multistage(stages, groups=groups, permutations=0)
            return staged_counts(result, means != 0)

        return run

    def fly(rng: Rng, n: int) -> np.ndarray:
        return rng.choice(fly_noise(folder), n) * rng.choice([-1, 1], n)

    permuted = {"screen": None, "permutations": 99}
    rates = ["FDR", "power", "MDR", "kept"]
    return {
        "scores-null": Table(["detects"], scenarios(split_scores, 0, 300, QUIET, screen=None)),
        "scores-signals": Table(rates, scenarios(split_scores, 0.05, 200, default_bands(0.38))),
        "matrix-null": Table(["detects"], scenarios(split_matrix, 0, 300, QUIET, **permuted)),
        "matrix-signals": Table(
            rates[:2], scenarios(split_matrix, 0.05, 100, {"FDR": at_most(0.06)}, **permuted)
        ),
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
