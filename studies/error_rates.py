"""How often default screens at alpha = 0.05 report anything when nothing is correlated.

    python -m studies.error_rates [MATRIX ...] [--screens auto cross ...] [--data t3 ...]

A calibration depends only on each variable's set of values, so it serves every shuffle of its
matrix. Each cell draws several matrices, calibrates each as the public call does, and screens fresh
shuffles of it at the resulting thresholds.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import gpuscreen as gs
from gpuscreen.correlation import pipeline
from gpuscreen.correlation.calibration import calibrate
from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.kinds.base import Kind
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.thresholds.base import Calibration, Selection
from gpuscreen.correlation.thresholds.permutation import Shuffler
from studies.null_data import FAMILIES, Source, shuffled

SYNTHETIC_FULL = 100


def _with_missing(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < 0.05, np.nan, values)


def _request(screen: str, values: np.ndarray, rng: np.random.Generator) -> pipeline.Request:
    options = SCREENS[screen] | {"seed": int(rng.integers(2**31)), "threads": 1, "device": "cpu"}
    if screen == "cross":
        return pipeline.request_of(
            KINDS["cross"], np.split(values, [values.shape[1] // 4], axis=1), options
        )
    if screen.startswith("persistent"):
        # The treatments have the same marginals, which is the hard case.
        treatments = [
            rng.permuted(values, axis=0) for _ in range(2 if screen == "persistent" else 4)
        ]
        return pipeline.request_of(KINDS["persistent"], [treatments], options)
    matrix = gs.Matrix(_with_missing(values, rng) if screen == "missing" else values)
    if screen == "groups":
        batches = pd.DataFrame({"batch": np.arange(len(values)) % max(len(values) // 10, 2)})
        matrix = gs.Matrix(values, sample_info=batches.astype(str))
    return pipeline.request_of(KINDS["auto"], [matrix], options)


SCREENS = {
    "theory": {"calibration": "theory"},
    "auto": {},
    "cross": {},
    "persistent": {},
    "persistent-4": {},
    "spearman": {"method": "spearman"},
    "missing": {},
    "groups": {"covariates": "batch"},
    "bicor": {"method": "bicor"},
    "positive": {"sign": "positive"},
}


def _errors(kind: Kind, calibration: Calibration, selection: Selection, shuffles: int) -> int:
    erring = []

    def screen(_: int, shuffled: Search) -> None:
        if kind.treatments:  # Its thresholds depend on what it finds.
            findings = kind.select(replace(calibration, search=shuffled)).scan([])
        else:
            findings = shuffled.find(selection.thresholds)
        erring.append(len(findings.discovered) > 0)

    Shuffler(calibration.search, kind.options.seed + 1).run(screen, range(shuffles))
    return sum(erring)


def familywise_error(
    source: Source, screen: str, n: int, p: int, matrices: int, shuffles: int, seed: int = 0
) -> float:
    rng, errors = np.random.default_rng([seed, n]), 0
    for _ in range(matrices):
        request = _request(screen, source(rng, n, p), rng)
        scanner = Scanner(request.options, None)
        prepared, calibration = calibrate(pipeline.prepared(request, scanner), scanner)
        if (selection := pipeline.select(prepared.kind, calibration)).attainable:
            errors += _errors(prepared.kind, calibration, selection, shuffles)
    return errors / (matrices * shuffles)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="Real matrices.")
    parser.add_argument("--screens", nargs="+", choices=SCREENS, default=list(SCREENS))
    parser.add_argument("--data", nargs="+", help="Only these families or files, by name.")
    parser.add_argument("--samples", nargs="+", type=int, default=[10, 20, 0], help="0 is all.")
    parser.add_argument("--variables", type=int, default=2_000)
    parser.add_argument("--matrices", type=int, default=20)
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    files = {file.name.partition(".")[0]: file for file in given.files}
    print(
        "| Data | n | "
        + " | ".join(given.screens)
        + " |\n"
        + "|---" * (2 + len(given.screens))
        + "|"
    )
    for name in given.data or [*FAMILIES, *files]:
        source, full = shuffled(files[name]) if name in files else (FAMILIES[name], SYNTHETIC_FULL)
        for n in dict.fromkeys(min(n or full, full) for n in given.samples):
            sizes = n, given.variables, given.matrices, given.shuffles, given.seed
            cells = [f"{familywise_error(source, screen, *sizes):.3f}" for screen in given.screens]
            print(f"| {name} | {n} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
