"""Error rates and true findings of default screens where many genes are really related.

    python -m studies.decoys MATRIX... [--screens auto hubs ...] [--runs 400]

Each run draws variables from a real matrix, and shuffles half of them, each on its own. Those are
decoys, related to nothing, and the rest keep their real structure. A persistent screen splits the
samples at random, and has its decoys shuffled in the last treatment only.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuscreen as gs
from gpuscreen.preprocess import counts
from gpuscreen.preprocess.counts.depths import measured_depths

SCREENS: dict[str, dict[str, Any]] = {
    "auto": {},
    "cross": {},
    "hubs": {"hub_degree": 20},
    "persistent-2": {"treatments": 2},
    "persistent-4": {"treatments": 4},
}


class Outcome(NamedTuple):
    """Of one run, or the mean of many."""

    any_decoy: float
    false_share_of_pairs: float
    false_share_of_variables: float
    real_variables: float


def with_decoys(values: np.ndarray, decoys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts keep their samples' depths: decoys that lost them would all have that in common."""
    values = values.copy()
    if not counts.looks_like_counts(values):
        values[:, decoys] = rng.permuted(values[:, decoys], axis=0)
        return values
    depths = measured_depths(values).factors[:, None]
    expected = rng.permuted(values[:, decoys] / depths, axis=0) * depths
    values[:, decoys] = np.floor(expected + rng.random(expected.shape))
    return values


def run(values: np.ndarray, screen: str, rng: np.random.Generator, **options: Any) -> Outcome:
    p = values.shape[1]
    options = SCREENS[screen] | options | {"seed": int(rng.integers(2**31)), "threads": 1}
    decoys, offset = rng.permutation(p) < p // 2, 0
    if treatments := options.pop("treatments", None):
        *others, last = np.array_split(rng.permutation(values), treatments)
        result = gs.persistent([*others, with_decoys(last, decoys, rng)], **options)
    elif screen == "cross":
        offset = p // 4
        result = gs.cross(*np.split(with_decoys(values, decoys, rng), [offset], axis=1), **options)
    else:
        result = gs.auto(with_decoys(values, decoys, rng), **options)
    found, edges = result.discoveries, result.edges
    variables = decoys[found["index"] + offset * (found.get("side") == "b")]
    pairs = decoys[edges["source_index"]] | decoys[edges["target_index"] + offset]
    return Outcome(
        variables.any() or pairs.any(),
        pairs.sum() / max(len(pairs), 1),
        variables.sum() / max(len(variables), 1),
        (~variables).sum(),
    )


def measure(
    values: np.ndarray, screen: str, variables: int, runs: int, seed: int = 0, **options: Any
) -> Outcome:
    rng, values = np.random.default_rng(seed), values[:, np.ptp(values, axis=0) > 0]
    draws = (values[:, rng.permutation(values.shape[1])[:variables]] for _ in range(runs))
    return Outcome(*np.mean([run(own, screen, rng, **options) for own in draws], axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, help="Real matrices.")
    parser.add_argument("--screens", nargs="+", choices=SCREENS, default=list(SCREENS))
    parser.add_argument("--variables", type=int, default=1_200)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--fdr", type=float, help="In place of the familywise rate.")
    parser.add_argument("--calibration", default="adaptive")
    given = parser.parse_args()
    options = {"fdr": given.fdr, "calibration": given.calibration}
    if given.calibration != "theory":
        options["permutations"] = 39  # Where any are needed. Fewer cost power, and keep the level.
    print(f"| Data | n | {' | '.join(given.screens)} |\n{'|---' * (2 + len(given.screens))}|")
    for file in given.files:
        values, cells = gs.read(file).values, []
        for screen in given.screens:
            own = measure(values, screen, given.variables, given.runs, **options)
            shares = f"{own.false_share_of_pairs:.3f}, {own.false_share_of_variables:.3f}"
            rate = shares if given.fdr else f"{own.any_decoy:.3f}"
            cells.append(f"{rate} ({own.real_variables:.0f})")
        print(
            f"| {file.name.partition('.')[0]} | {len(values)} | {' | '.join(cells)} |", flush=True
        )


if __name__ == "__main__":
    main()
