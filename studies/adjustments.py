"""Error rates and power after covariates, principal components and sample weights.

    python -m studies.adjustments [MATRIX ...] [--samples 20 100] [--runs 300]

Each run draws unrelated variables, plants five pairs in them, and adds what is to be adjusted for,
as large as the noise. A cell has the share of accepted runs with a false pair, then in brackets the
share of the planted pairs found, then the share of runs refused, if any were.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gpuscreen as gs
from studies.artefacts import planted, true_and_false
from studies.null_data import FAMILIES, Source, shuffled, with_ranks_of

VARIABLES, PLANTED = 200, 5
Posed = tuple[np.ndarray, dict[str, Any]]


def _with_effects(values: np.ndarray, terms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return values + terms @ rng.normal(size=(terms.shape[1], VARIABLES)) * values.std(axis=0)


def _groups(values: np.ndarray, rng: np.random.Generator) -> Posed:
    batch = np.arange(len(values)) // 10
    return _with_effects(values, np.eye(batch.max() + 1)[batch], rng), {
        "covariates": batch.astype(str)
    }


def _numbers(values: np.ndarray, rng: np.random.Generator) -> Posed:
    terms = rng.normal(size=(len(values), 3))
    return _with_effects(values, terms / np.sqrt(3), rng), {"covariates": terms}


def _components(values: np.ndarray, rng: np.random.Generator) -> Posed:
    return _numbers(values, rng)[0], {"remove_pcs": 3}


def _weights(values: np.ndarray, rng: np.random.Generator) -> Posed:
    spreads = rng.lognormal(0, 0.4, len(values))
    return (values - values.mean(axis=0)) * spreads[:, None], {"sample_weights": spreads**-2}


ADJUSTMENTS: dict[str, Callable[[np.ndarray, np.random.Generator], Posed]] = {
    "Groups": _groups,
    "Numbers": _numbers,
    "Components": _components,
    "Weights": _weights,
    "Estimated weights": lambda *given: (_weights(*given)[0], {"sample_weights": "auto"}),
}


def measure(source: Source, adjustment: str, n: int, runs: int) -> tuple[float, float, float]:
    """The shares of accepted runs with a false pair, of planted pairs found, and of refusals."""
    rng, found = np.random.default_rng(n), []
    for seed in range(runs):
        latent = planted(rng, n, 2 * PLANTED, PLANTED, np.tanh(8 / np.sqrt(n - 3)))
        values, options = ADJUSTMENTS[adjustment](
            with_ranks_of(latent, source(rng, n, VARIABLES)), rng
        )
        try:
            result = gs.auto(values, transform="none", seed=seed, threads=1, **options)
        except gs.InputError:
            continue
        found.append(true_and_false(result, PLANTED))
    true, false = np.transpose(found or [(0, 0)])
    return float(np.mean(false > 0)), true.mean() / PLANTED, 1 - len(found) / runs


def _cell(errors: float, power: float, refused: float) -> str:
    if refused > 0.9:
        return "refused"
    return f"{errors:.3f} ({power:.2f})" + f", {refused:.0%} refused" * (refused >= 0.005)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="Real matrices, to be shuffled.")
    parser.add_argument("--data", nargs="*", default=["Gaussian", "log-normal", "zero-inflated"])
    parser.add_argument("--samples", nargs="+", type=int, default=[20, 100])
    parser.add_argument("--runs", type=int, default=300)
    given = parser.parse_args()
    sources = {name: FAMILIES[name] for name in given.data}
    sources |= {file.name.partition(".")[0]: shuffled(file)[0] for file in given.files}
    print(f"| Data | n | {' | '.join(ADJUSTMENTS)} |\n{'|---' * (2 + len(ADJUSTMENTS))}|")
    for name, source in sources.items():
        for n in given.samples:
            cells = [_cell(*measure(source, own, n, given.runs)) for own in ADJUSTMENTS]
            print(f"| {name} | {n} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
