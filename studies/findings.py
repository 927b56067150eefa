"""Whole public calls: power, the false discovery rate, and how much the seed moves the edges.

python -m studies.findings power | fdr MATRIX ... | seed MATRIX ...
"""

import argparse
from pathlib import Path

import numpy as np

import gpuscreen as gs
from studies.null_data import FAMILIES, Source, shuffled, with_ranks_of

VARIABLES = 2_000
PLANTED = 200


def _planted(edges: np.ndarray) -> np.ndarray:
    """Variable k is paired with variable k + PLANTED."""
    return (edges[:, 0] < PLANTED) & (edges[:, 1] == edges[:, 0] + PLANTED)


def _edges(values: np.ndarray, **options: object) -> np.ndarray:
    return gs.auto(values, threads=1, **options).edges[["source_index", "target_index"]].to_numpy()


def power(source: Source, n: int, screens: int) -> tuple[float, float]:
    """The share of Gaussian pairs found by theory, about 0.7 by design, and by default."""
    rng = np.random.default_rng(n)
    r = gs.theory.minimum_detectable_correlation(n=n, p=VARIABLES, power=0.7)
    found = np.zeros(2)
    for seed in range(screens):
        values = source(rng, n, VARIABLES)
        values[:, PLANTED : 2 * PLANTED] *= np.sqrt(1 - r * r)
        values[:, PLANTED : 2 * PLANTED] += r * values[:, :PLANTED]
        found += [
            _planted(_edges(values, calibration=c, seed=seed)).sum() for c in ("theory", "adaptive")
        ]
    return tuple(found / (screens * PLANTED))


def false_discovery_rate(
    source: Source, n: int, screens: int, calibration: str
) -> tuple[float, float]:
    """The mean share of false edges at fdr = 0.05, and of planted pairs found.

    A pair is planted by putting two variables' own values in the order of two noisy copies.
    """
    rng, shares = np.random.default_rng(n), []
    for seed in range(screens):
        values = source(rng, n, VARIABLES)
        latent = (
            np.tile(rng.normal(size=(n, PLANTED)), 2)
            + rng.normal(size=(n, 2 * PLANTED)) * np.sqrt(n) / 14
        )
        values = with_ranks_of(latent, values)
        true = _planted(_edges(values, fdr=0.05, calibration=calibration, seed=seed))
        shares.append([(~true).sum() / max(len(true), 1), true.sum() / PLANTED])
    return tuple(np.mean(shares, axis=0))


def moved_by_seed(values: np.ndarray, seeds: int) -> list[float]:
    """For each further seed, the edges that it or seed 0 finds alone, over those of seed 0."""
    first, *others = (
        _edges(values, seed=seed, max_edges=None) @ [values.shape[1], 1] for seed in range(seeds)
    )
    return [len(np.setxor1d(first, own, assume_unique=True)) / len(first) for own in others]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=["power", "fdr", "seed"])
    parser.add_argument("files", nargs="*", type=Path, help="Real matrices, for fdr and seed.")
    parser.add_argument("--samples", nargs="+", type=int, default=[10, 20, 100])
    parser.add_argument("--screens", type=int, default=50)
    given = parser.parse_args()
    for file in given.files if given.study == "seed" else ():
        moved = moved_by_seed(gs.read(file).values, given.screens)
        print(f"{file.name}: median {np.median(moved):.1%}, most {max(moved):.1%}", flush=True)
    for n in given.samples:
        for name in ("Gaussian", "2% heavy") if given.study == "power" else ():
            print(
                "{}, n = {}: theory {:.3f}, default {:.3f}".format(
                    name, n, *power(FAMILIES[name], n, given.screens)
                ),
                flush=True,
            )
        for file in given.files if given.study == "fdr" else ():
            source, full = shuffled(file)
            for calibration in ("theory", "adaptive"):
                rate, found = false_discovery_rate(source, min(n, full), given.screens, calibration)
                print(
                    f"{file.name}, n = {min(n, full)}, {calibration}: {rate:.3f} ({found:.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
