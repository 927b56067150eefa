"""Error rates and power of the default screen where the samples are not alike.

    python -m studies.artefacts [--data cells ...] [--samples 20 100 ...] [--runs 400]

Each run simulates a fresh matrix, in which ten pairs are correlated and nothing else is. A cell of
the table has the share of runs with any false pair and, in brackets, the share of true ones found.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np

import gpuscreen as gs

PLANTED = 10
Artefact = Callable[[np.random.Generator, np.ndarray], np.ndarray]
"""Makes data of standard normal samples x variables."""


def _unequal_spread(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """Standard deviations of about 0.6 to 1.7 in a hundred samples, as in real arrays."""
    return z * rng.lognormal(0, 0.22, (len(z), 1))


def _one_noisy_sample(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    return z * np.where(np.arange(len(z)) == 0, 4, 1)[:, None]


def _block_gaps(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """A third of the variables, half of the planted ones among them, have half of the samples."""
    values = z.copy()
    values[len(z) // 2 :, np.arange(z.shape[1]) % PLANTED < 3] = np.nan
    return values


def _batch_gaps(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
    """Skewed values, measured in ten batches, of which the poorer lose the rarer variables."""
    batch, rarity = np.arange(len(z)) % 10, rng.random(z.shape[1])
    lost = rng.random((10, len(rarity))) < np.linspace(0, 1, 10)[:, None] * rarity
    return np.where(lost[batch], np.nan, np.exp(z / 2))


def counts(level: float, range_: float, noise: float, depths: float) -> Artefact:
    """Each is a log: the mean of the genes' levels, then the SDs of levels, biology and depths."""

    def draw(rng: np.random.Generator, z: np.ndarray) -> np.ndarray:
        means, depth = rng.normal(level, range_, z.shape[1]), rng.normal(0, depths, (len(z), 1))
        return rng.poisson(np.exp(means + noise * z + depth)).astype(float)

    return draw


ARTEFACTS: dict[str, tuple[Artefact, int]] = {
    "unequal spread": (_unequal_spread, 300),
    "one noisy sample": (_one_noisy_sample, 300),
    "block gaps": (_block_gaps, 300),
    "batch gaps": (_batch_gaps, 300),
    "panel": (counts(4, 1.5, 0.3, 0.7), 40),
    "bulk": (counts(5, 1.0, 0.3, 0.7), 300),
    "taxa": (counts(0, 2.5, 1.2, 0.7), 300),
    "cells": (counts(-1, 1.3, 0.7, 1.0), 300),
}


def planted(rng: np.random.Generator, n: int, p: int, pairs: int, r: float) -> np.ndarray:
    """Variable k is correlated with variable k + `pairs`, for each k below `pairs`."""
    z = rng.normal(size=(n, p))
    z[:, pairs : 2 * pairs] = r * z[:, :pairs] + np.sqrt(1 - r * r) * z[:, pairs : 2 * pairs]
    return z


def true_and_false(result: gs.ScreenResult, pairs: int) -> tuple[int, int]:
    source, target = result.edges["source_index"], result.edges["target_index"]
    true = int(((source < pairs) & (target == source + pairs)).sum())
    return true, result.n_edges - true


def measure(name: str, n: int, runs: int, seed: int = 0, **options: Any) -> tuple[float, float]:
    """The share of runs with a false pair, and the share of the planted pairs found."""
    (artefact, p), rng = ARTEFACTS[name], np.random.default_rng([seed, n])
    r, found = np.tanh(8 / np.sqrt(n - 3)), []
    for run in range(runs):
        values = artefact(rng, planted(rng, n, p, PLANTED, r))
        found.append(true_and_false(gs.auto(values, seed=run, threads=1, **options), PLANTED))
    true, false = np.transpose(found)
    return float(np.mean(false > 0)), true.mean() / PLANTED


def single_cells(rng: np.random.Generator, n: int = 1_500, p: int = 1_500) -> np.ndarray:
    """Depths span a hundredfold. The first 100 pairs are planted, in genes of about one count."""
    levels, depths = rng.normal(-1.5, 1.3, p), rng.normal(0, 1, (n, 1))
    levels[:200] = rng.normal(-0.5, 0.5, 200)
    return rng.poisson(np.exp(levels + depths + 0.7 * planted(rng, n, p, 100, 0.7))).astype(float)


def cross_error(n: int, runs: int) -> float:
    """The share of runs with an edge between two matrices of low counts at the same depths."""
    rng, errors = np.random.default_rng(n), 0
    for run in range(runs):
        a, b = np.split(counts(1, 1, 0, 0.5)(rng, np.zeros((n, 400))), 2, axis=1)
        errors += gs.cross(a, b, min_mean=1, seed=run, threads=1).n_edges > 0
    return errors / runs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", nargs="+", default=[*ARTEFACTS, "cross", "single cells"])
    parser.add_argument("--samples", nargs="+", type=int, default=[20, 100, 500, 5_000])
    parser.add_argument("--runs", type=int, default=400)
    given = parser.parse_args()
    print(f"| Data | {' | '.join(map(str, given.samples))} |\n{'|---' * (1 + len(given.samples))}|")
    for name in given.data:
        if name == "single cells":
            rngs = map(np.random.default_rng, range(given.runs // 10))
            true, false = np.transpose(
                [true_and_false(gs.auto(single_cells(g)), 100) for g in rngs]
            )
            cells = [f"{np.mean(false > 0):.3f} ({true.mean():.0f} of 100, at least {true.min()})"]
        elif name == "cross":
            cells = [f"{cross_error(n, given.runs):.3f}" for n in given.samples]
        else:
            cells = ["{:.3f} ({:.2f})".format(*measure(name, n, given.runs)) for n in given.samples]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
