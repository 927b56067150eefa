"""Modules beside WGCNA's on real matrices, and their error rates. docs/modules.md has the results.

    python -m studies.modules biology MATRIX --annotation FILE --gene-sets GMT --trait COLUMN
    python -m studies.modules halves MATRIX... [--samples 32]
    python -m studies.modules decoys MATRIX... [--runs 100]
    python -m studies.modules rates MATRIX --annotation FILE --gene-sets GMT

NAME.samples.tsv is the sample sheet of NAME.tsv.gz. `biology` and `halves` need R with WGCNA,
and `halves` needs scikit-learn.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import gpuscreen as gs
from benchmarks.modules import wgcna
from benchmarks.timing import best, print_heading, print_row
from gpuscreen.correlation.thresholds.p_values import fdr_adjusted
from gpuscreen.network.finding import module_labels
from gpuscreen.preprocess import counts
from studies.decoys import with_decoys

GENES = 4_000


def name_of(file: Path) -> str:
    return file.name.partition(".")[0]


def annotated(given: argparse.Namespace) -> gs.Matrix:
    sheet = given.files[0].with_name(f"{name_of(given.files[0])}.samples.tsv")
    return gs.read(given.files[0], sample_sheet=sheet, annotation=given.annotation)


def on_log_scale(values: np.ndarray) -> np.ndarray:
    """As a user of WGCNA would prepare them, so that both methods are given the same values."""
    if counts.looks_like_counts(values):
        values = values[:, values.mean(axis=0) >= 5]
        depths = values.sum(axis=1, keepdims=True)
        return np.log2(1 + values / depths * np.median(depths))
    return np.log1p(values[:, (values > 0).mean(axis=0) >= 0.1]) if values.max() > 50 else values


def components(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """The modules' eigengenes, and the share of all the genes' variance that they explain."""
    units = values - values.mean(axis=0)
    units /= np.linalg.norm(units, axis=0)
    blocks = (units[:, labels == k] for k in range(1, labels.max() + 1))
    fits = [np.linalg.eigh(block @ block.T) for block in blocks]
    explained = sum(variances[-1] for variances, _ in fits) / len(labels)
    return np.array([vectors[:, -1] for _, vectors in fits]), explained


def biology(given: argparse.Namespace) -> None:
    matrix, sets = annotated(given), gs.io.read_gene_sets(given.gene_sets)
    trait = pd.factorize(matrix.sample_info[given.trait])[0]
    gs.modules(matrix, gene_sets=sets)
    runs = {"WGCNA": wgcna([matrix.values])[0]}
    for seed in range(given.seeds):
        seconds, result = best(lambda seed=seed: gs.modules(matrix, gene_sets=sets, seed=seed))
        runs[f"Seed {seed}"] = seconds, result.genes["module"].to_numpy()
    print_heading("", "Time", "Modules", "Largest", "Sets", "Sets, probes ignored", "Sum", "r")
    for method, (seconds, labels) in runs.items():
        table = pd.DataFrame({"variable": matrix.variables, "symbol": matrix.symbols})
        result = gs.enrichment(table.assign(module=labels), sets)
        tests = result.enrichment
        plain = fdr_adjusted(tests["log10_p"].to_numpy() * np.log(10), result.sets * labels.max())
        r = np.corrcoef(trait, components(matrix.values, labels)[0])[0, 1:]
        print_row(
            *(method, f"{seconds:.3g} s", labels.max(), np.sum(labels == 1)),
            *(tests["gene_set"][p <= 0.05].nunique() for p in (tests["p_value"], plain)),
            f"{-tests.groupby('gene_set')['log10_p'].min().sum():.0f}",
            f"{np.abs(r).max():.3f}",
        )


def halves(given: argparse.Namespace) -> None:
    """Each cell has gpuscreen's figure, then WGCNA's."""
    from sklearn.metrics import adjusted_mutual_info_score

    def agreement(a: np.ndarray, b: np.ndarray, genes: np.ndarray) -> float:
        return adjusted_mutual_info_score(a[genes], b[genes])

    print_heading(
        *("Data", "n", "Modules", "Placed", "Agreement", "On the same genes", "Explained"),
        "Explained, nearest",
    )
    for file in given.files:
        rng = np.random.default_rng(1)
        values = rng.permutation(on_log_scale(gs.read(file).values))[: given.samples]
        values, parts = values[:, np.argsort(-values.var(axis=0))[:GENES]], []
        for _ in range(given.splits):
            a, b = np.array_split(rng.permutation(values), 2)
            varying = (np.ptp(a, axis=0) > 0) & (np.ptp(b, axis=0) > 0)
            parts += [a[:, varying], b[:, varying]]
        theirs, ours, nearest = [labels for _, labels in wgcna(parts)], [], []
        for part in parts:
            genes = gs.modules(part).genes.set_index("index")
            genes = genes.reindex(range(part.shape[1]), fill_value=0)
            ours.append(genes["module"].to_numpy())
            nearest.append(genes["nearest_module"].to_numpy())
        figures = []
        for k in range(len(parts)):
            other = k ^ 1
            by_all = np.all([each[i] > 0 for each in (ours, theirs) for i in (k, other)], axis=0)
            figures += [
                [
                    each[k].max(),
                    np.mean(each[k] > 0),
                    agreement(each[k], each[other], (each[k] > 0) & (each[other] > 0)),
                    agreement(each[k], each[other], by_all),
                    components(parts[other], each[k])[1],
                    components(parts[other], nearest[k])[1],
                ]
                for each in (ours, theirs)
            ]
        means = zip(np.mean(figures[::2], axis=0), np.mean(figures[1::2], axis=0), strict=True)
        cells = [f"{a:.{d}f}, {b:.{d}f}" for (a, b), d in zip(means, "023333", strict=True)]
        print_row(name_of(file), len(values), *cells[:-1], cells[-1].partition(",")[0])


def decoys(given: argparse.Namespace) -> None:
    print_heading(
        *("Data", "n", "Decoys placed", "In the worst run", "Real genes placed"),
        "Shuffled matrices with a module",
    )
    for file in given.files:
        values, rng, figures = gs.read(file).values, np.random.default_rng(0), []
        if not counts.looks_like_counts(values):
            values = on_log_scale(values)
        for seed in range(given.runs):
            drawn = rng.permutation(values)[: given.samples]
            drawn = drawn[:, rng.permutation(np.flatnonzero(np.ptp(drawn, axis=0) > 0))[:GENES]]
            is_decoy = np.arange(drawn.shape[1]) % 2 == 0
            mixed, noise = (
                module_labels(with_decoys(drawn, mask, rng), seed=seed, threads=1) > 0
                for mask in (is_decoy, np.ones_like(is_decoy))
            )
            figures.append([mixed[is_decoy].mean(), mixed[~is_decoy].mean(), noise.any()])
        (false, real, failed), worst = np.mean(figures, axis=0), np.max(figures, axis=0)[0]
        cells = f"{false:.1%}", f"{worst:.1%}", f"{real:.0%}", f"{failed:.0%}"
        print_row(name_of(file), len(drawn), *cells)


def rates(given: argparse.Namespace) -> None:
    """How often a table has any finding, once the sample sheet or the genes are shuffled."""
    matrix, sets = annotated(given), gs.io.read_gene_sets(given.gene_sets)
    genes, rng = gs.modules(matrix).genes, np.random.default_rng(0)
    values = matrix.values[:, np.argsort(-matrix.values.var(axis=0))[:1_000]]
    sheet = matrix.sample_info.reset_index(drop=True)
    errors: dict[str, list[list[bool]]] = {}

    def note(name: str, table: pd.DataFrame, tests: int | None = None) -> None:
        plain = fdr_adjusted(np.log(table["p_unadjusted"].to_numpy()), tests)
        errors.setdefault(name, []).append([(p <= 0.05).any() for p in (table["p_value"], plain)])

    for seed in range(given.runs):
        shuffled = sheet.sample(frac=1, random_state=seed, ignore_index=True)
        note("Traits", gs.modules(gs.Matrix(values, sample_info=shuffled), seed=seed).traits)
        # Traits that go with the covariate, and otherwise with nothing.
        within = sheet.groupby(given.trait).transform(lambda cells: rng.permutation(cells))
        adjusted = gs.Matrix(values, sample_info=within.assign(kept=sheet[given.trait]))
        note("Traits, after a covariate", gs.modules(adjusted, covariates="kept", seed=seed).traits)
        for name, labels in {
            "Gene sets, in modules": genes["module"],
            "Gene sets, in a quarter of the probes": 1 * (np.arange(len(genes)) % 4 == 0),
        }.items():
            result = gs.enrichment(genes.assign(module=rng.permutation(labels)), sets)
            note(name, result.enrichment, result.sets * len(result.sizes))
    print_heading("", "Runs with a false finding", "By the plain test")
    for name, runs in errors.items():
        print_row(name, *(f"{share:.1%}" for share in np.mean(runs, axis=0)))


def main() -> None:
    studies = {study.__name__: study for study in (biology, halves, decoys, rates)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("files", nargs="+", type=Path, help="Real matrices.")
    parser.add_argument("--annotation", type=Path)
    parser.add_argument("--gene-sets", type=Path)
    parser.add_argument("--trait", default="lineage", help="A column with two groups.")
    parser.add_argument("--samples", type=int, help="Use only so many, drawn at random.")
    for option, default in {"--seeds": 5, "--splits": 3, "--runs": 100}.items():
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    studies[given.study](given)


if __name__ == "__main__":
    main()
