"""Error rates and power of differential screens.

    python -m studies.differential splits MATRIX... [--runs 400] [--variables 300]
    python -m studies.differential planted MATRIX...
    python -m studies.differential decoys MATRIX SAMPLE_SHEET --by COLUMN --compare FIRST SECOND
    python -m studies.differential designs MATRIX
    python -m studies.differential gaussian

splits: random splits of unequal size, whose second group has other means and spreads.
planted: the same, with some genes cut loose, or joined into a module, in one group.
decoys: real groups, with half of the genes shuffled.
designs: random splits with batches, pairs, zeros or missing values that differ between the groups.
gaussian: power beside Fisher's test with Bonferroni's cut, or with Benjamini and Hochberg's.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import gpuscreen as gs
from benchmarks.timing import print_heading, print_row
from gpuscreen.preprocess import counts

RATE = 0.05
LEVELS = ("pairs", "genes", "modules")
RULES = ({"alpha": RATE}, {"fdr": RATE})
LOOSE = 30
Random = np.random.Generator
Design = tuple[Any, dict[str, Any]]
"""The data and the options of a screen."""


def screen(data: Any, rng: Random, **options: Any) -> gs.DifferentialResult:
    fixed = {"seed": int(rng.integers(2**31)), "threads": 1, "permutations": 199}
    return gs.differential(data, **fixed | options)


def errs(result: gs.DifferentialResult) -> np.ndarray:
    """For each level, whether anything was found; then whether there were modules to test."""
    found = result.levels.set_index("level")["found"]
    return np.append(found.reindex(LEVELS, fill_value=0) > 0, "modules" in found)


def draws(file: Path, variables: int, runs: int, rng: Random) -> Iterator[np.ndarray]:
    """Random genes, of those seen in a quarter of the samples, with the samples in random order."""
    values = gs.read(file).values
    values = values[:, (np.ptp(values, axis=0) > 0) & ((values != 0).mean(axis=0) > 0.25)]
    for _ in range(runs):
        yield rng.permutation(values[:, rng.permutation(values.shape[1])[:variables]])


def split(values: np.ndarray, rng: Random) -> list[np.ndarray]:
    """The second group has 25 to 45% of the samples, and its own mean and spread for each gene."""
    n, p = values.shape
    first, second = np.split(values, [n - max(round(n * rng.uniform(0.25, 0.45)), 5)])
    if counts.looks_like_counts(values):
        return [first, second * rng.integers(1, 4, p)]
    return [first, second * rng.lognormal(0, 0.5, p) + values.std(axis=0) * rng.normal(size=p)]


def fisher_p(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For the pairs of the upper triangle."""
    upper = np.triu_indices(first.shape[1], 1)
    with np.errstate(all="ignore"):
        a, b = (np.arctanh(np.corrcoef(x.T)[upper]) for x in (first, second))
        z = (b - a) / np.sqrt(1 / (len(first) - 3) + 1 / (len(second) - 3))
    return 2 * special.ndtr(-np.abs(np.nan_to_num(z)))


def error(false: Any, rule: dict[str, float]) -> float:
    """Under alpha, whether any finding is false; under fdr, the share that are."""
    return false.sum() / max(len(false), 1) if "fdr" in rule else false.any()


def rates(errors: list[Any]) -> list[str]:
    return [f"{rate:.3f}" for rate in np.mean(errors, axis=0)]


def splits(given: argparse.Namespace, rng: Random) -> None:
    headings = [f"{level}, {rule}" for rule in ("alpha", "fdr") for level in LEVELS]
    print_heading("Data", "n", *headings, "Runs with modules", "Fisher's test")
    for file in given.files:
        errors = []
        for values in draws(file, given.variables, given.runs, rng):
            groups = split(values, rng)
            result, p = screen(groups, rng, fdr=RATE), fisher_p(*groups)
            # Under alpha a level finds something exactly when its p-value is within alpha.
            p_values = result.levels.set_index("level")["p_value"].reindex(LEVELS)
            errors.append([*(p_values <= RATE), *errs(result), p.min() * len(p) <= RATE])
        print_row(file.name.partition(".")[0], len(values), *rates(errors))


def with_loose_genes(values: np.ndarray, rng: Random) -> tuple[list[np.ndarray], np.ndarray]:
    """Two groups, and the related genes that are each shuffled in the second.

    Those are in the first half of the genes. The second half has its samples in another order, so
    it keeps its own structure and none of its correlations change.
    """
    half = values.shape[1] // 2
    values[:, half:] = rng.permutation(values[:, half:])
    r = stats.spearmanr(values[:, :half]).statistic
    loose = np.argsort(-r[np.sort(r)[:, -LOOSE].argmax()])[:LOOSE]
    first, second = split(values, rng)
    second[:, loose] = rng.permuted(second[:, loose], axis=0)
    return [first, second], loose


def with_new_module(values: np.ndarray, rng: Random) -> tuple[list[np.ndarray], np.ndarray]:
    """The same, but a factor joins some unrelated genes in the second group, the smaller.

    A quarter of the genes are related to none, and so have no variation of their own to hide in.
    """
    half, joined = values.shape[1] // 2, np.arange(2 * LOOSE)
    values[:, half:] = rng.permutation(values[:, half:])
    for unrelated in joined, np.arange(3 * half // 2, 2 * half):
        values[:, unrelated] = rng.permuted(values[:, unrelated], axis=0)
    first, second = split(values, rng)
    second[:, joined] += 1.5 * rng.normal(size=(len(second), 1)) * second[:, joined].std(axis=0)
    return [first, second], joined


def planted(given: argparse.Namespace, rng: Random) -> None:
    headings = [f"{level}, {rule}" for rule in ("alpha", "fdr") for level in LEVELS]
    print_heading("Data", "Change", *(f"{heading} (true found)" for heading in headings))
    for file, plant in product(given.files, (with_loose_genes, with_new_module)):
        errors, true = [], []
        for values in draws(file, given.variables, given.runs, rng):
            groups, changed = plant(values, rng)
            for rule in RULES:
                result = screen(groups, rng, **rule)
                members, modules = result.module_genes, result.modules
                with_changes = members["module"][members["index"].isin(changed)]
                for false in (
                    ~result.edges[["source_index", "target_index"]].isin(changed).any(axis=1),
                    result.discoveries["index"] >= values.shape[1] // 2,
                    ~modules["module"][modules["significant"]].isin(with_changes),
                ):
                    errors.append(error(false, rule))
                    true.append((~false).sum())
        errors, true = (np.reshape(each, (-1, 6)).mean(axis=0) for each in (errors, true))
        cells = (f"{rate:.3f} ({count:.1f})" for rate, count in zip(errors, true, strict=True))
        print_row(file.name.partition(".")[0], plant.__name__, *cells)


def decoys(given: argparse.Namespace, rng: Random) -> None:
    """Real groups, with half of the genes shuffled over all samples, each on its own."""
    matrix = gs.read(given.files[0], sample_sheet=given.files[1])
    members = [(matrix.sample_info[given.by] == name).to_numpy() for name in given.compare]
    variable = np.argsort(-matrix.values.var(axis=0))[: 5 * given.variables]
    errors, true = [], []
    for _ in range(given.runs):
        values = matrix.values[:, rng.permutation(variable)[: given.variables]]
        half = values.shape[1] // 2
        values[:, half:] = rng.permuted(values[:, half:], axis=0)
        for rule in RULES:
            result = screen([values[rows] for rows in members], rng, modules=False, **rule)
            for index in result.edges["target_index"], result.discoveries["index"]:
                errors.append(error(index >= half, rule))
                true.append((index < half).sum())
    errors, true = (np.reshape(each, (-1, 4)).mean(axis=0) for each in (errors, true))
    headings = (
        f"{level}, {rule} (true found)" for rule in ("alpha", "fdr") for level in LEVELS[:2]
    )
    print_heading("Groups", *headings)
    cells = (f"{rate:.3f} ({count:.1f})" for rate, count in zip(errors, true, strict=True))
    print_row(" and ".join(given.compare), *cells)


def _with_sheet(values: np.ndarray, second: np.ndarray, **columns: np.ndarray) -> Design:
    sheet = pd.DataFrame({"group": np.where(second, "b", "a"), **columns})
    return gs.Matrix(values, sample_info=sheet), {"by": "group", "covariates": list(columns)}


def batches(values: np.ndarray, rng: Random) -> Design:
    """Three batches, of which the groups have very different shares."""
    batch = rng.integers(3, size=len(values))
    values = values + (values.std(axis=0) * rng.normal(size=(3, values.shape[1])))[batch]
    second = rng.random(len(values)) < np.array([0.1, 0.3, 0.7])[batch]
    return _with_sheet(values, second, batch=batch.astype(str))


def litters(values: np.ndarray, rng: Random) -> Design:
    """Batches of about three samples of each group."""
    litter = np.arange(len(values)) // 6
    effects = values.std(axis=0) * rng.normal(size=(litter[-1] + 1, values.shape[1]))
    return _with_sheet(values + effects[litter], np.arange(len(values)) % 2 == 1, litter=litter)


def ages(values: np.ndarray, rng: Random) -> Design:
    """A measurement that affects every gene, and varies more in the second group."""
    second = np.arange(len(values)) < len(values) // 3
    age = rng.normal(size=len(values)) * (1 + second)
    effects = values.std(axis=0) * rng.normal(0, 0.5, values.shape[1])
    return _with_sheet(values + age[:, None] * effects, second, age=age)


def pairs(values: np.ndarray, rng: Random) -> Design:
    """Two samples of each patient, which share half of their variance."""
    count = len(values) // 3
    patient = np.tile(np.arange(count), 2)
    values = values[: 2 * count] + values[2 * count :][patient]
    return _with_sheet(values, np.arange(2 * count) >= count, patient=patient.astype(str))


def _below_limits(values: np.ndarray, rng: Random, fill: Callable[..., Any]) -> Design:
    """Each gene has up to 40% of its values below a limit, which differs between the groups."""
    groups = np.split(values, [2 * len(values) // 3])
    for x in groups:
        low = stats.rankdata(x, axis=0) <= len(x) * rng.uniform(0, 0.4, x.shape[1])
        x[low] = fill()
    return groups, {}


def zeros(values: np.ndarray, rng: Random) -> Design:
    return _below_limits(values - values.min() + 0.5, rng, lambda: 0)


def missing_if_low(values: np.ndarray, rng: Random) -> Design:
    return _below_limits(values, rng, lambda: np.nan)


def missing_at_random(values: np.ndarray, rng: Random) -> Design:
    """Up to 30% of a gene's values in the smaller group, and up to 5% in the larger."""
    groups = np.split(values, [2 * len(values) // 3])
    for x, most in zip(groups, (0.05, 0.3), strict=True):
        x[rng.random(x.shape) < rng.uniform(0, most, x.shape[1])] = np.nan
    return groups, {}


def missing_together(values: np.ndarray, rng: Random) -> Design:
    """Half of the genes were not measured in 40% of the smaller group, as in one batch."""
    first, second = np.split(values, [2 * len(values) // 3])
    second[: 2 * len(second) // 5, ::2] = np.nan
    return [first, second], {}


def low_counts(values: np.ndarray, rng: Random) -> Design:
    """Poisson counts of mean about 2, at depths that vary more in the second group."""
    second = np.arange(len(values)) < len(values) // 3
    depths = np.exp(rng.normal(size=len(values)) * np.where(second, 0.6, 0.3))
    means = depths[:, None] * rng.lognormal(0.5, 1, values.shape[1])
    drawn = rng.poisson(means * np.exp(0.5 * stats.zscore(values).clip(-3, 3)))
    return [drawn[~second], drawn[second]], {}


def _with_options(**options: Any) -> Callable[[np.ndarray, Random], Design]:
    return lambda values, rng: (split(values, rng), options)


_MISSING = missing_at_random, missing_together, missing_if_low
DESIGNS = {
    design.__name__: design
    for design in (batches, litters, ages, pairs, zeros, *_MISSING, low_counts)
} | {
    "spearman": _with_options(method="spearman"),
    "pearson": _with_options(method="pearson"),
    "remove_pcs": _with_options(remove_pcs=3),
    "sample_weights": _with_options(sample_weights="auto"),
}


def designs(given: argparse.Namespace, rng: Random) -> None:
    print_heading("Design", *LEVELS)
    for name in given.designs:
        errors = []
        for values in draws(given.files[0], given.variables, given.runs, rng):
            data, options = DESIGNS[name](values, rng)
            errors.append(errs(screen(data, rng, **options))[:3])
        print_row(name, *rates(errors))


def gaussian(given: argparse.Namespace, rng: Random) -> None:
    """Twenty pairs have a correlation in the second group only. All else is independent."""
    headings = "alpha", "Fisher, Bonferroni", "fdr", "Fisher, BH"
    print_heading("Samples", "r", *(f"{heading}: power (error)" for heading in headings))
    p, count = given.variables, 20
    i, j = np.triu_indices(p, 1)
    for n, r in (
        ((30, 30), 0.9),
        ((50, 50), 0.8),
        ((95, 33), 0.85),
        ((100, 100), 0.65),
        ((100, 100), 0.6),
    ):
        power, errors = [], []
        for _ in range(given.runs):
            first, second = (rng.normal(size=(size, p)) for size in n)
            second[:, count : 2 * count] *= np.sqrt(1 - r * r)
            second[:, count : 2 * count] += r * second[:, :count]
            fisher = fisher_p(first, second)
            theirs = fisher * len(fisher) <= RATE, stats.false_discovery_control(fisher) <= RATE
            for rule, passed in zip(RULES, theirs, strict=True):
                edges = screen([first, second], rng, permutations=None, modules=False, **rule).edges
                for source, target in (
                    edges[["source", "target"]].to_numpy().T,
                    (i[passed], j[passed]),
                ):
                    true = (source < count) & (target == source + count)
                    power.append(true.sum() / count)
                    errors.append(error(~true, rule))
        power, errors = (np.reshape(each, (-1, 4)).mean(axis=0) for each in (power, errors))
        cells = (f"{found:.3f} ({rate:.3f})" for found, rate in zip(power, errors, strict=True))
        print_row(f"{n[0]} and {n[1]}", r, *cells)


def main() -> None:
    studies = {study.__name__: study for study in (splits, planted, decoys, designs, gaussian)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("files", nargs="*", type=Path, help="Real matrices.")
    parser.add_argument("--variables", type=int, default=300)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--by")
    parser.add_argument("--compare", nargs=2)
    given = parser.parse_args()
    studies[given.study](given, np.random.default_rng(0))


if __name__ == "__main__":
    main()
