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
from gpuscreen.correlation import options
from gpuscreen.correlation.calibration import Calibrated, Design
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.pipeline import settle_design
from gpuscreen.correlation.thresholds.base import Cutting, settle
from gpuscreen.correlation.thresholds.permutation import Shuffler
from gpuscreen.preprocess import alignment
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Draft
from studies.null_data import FAMILIES, Source, shuffled

SYNTHETIC_FULL = 100


def _with_gaps(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(values.shape) < 0.05, np.nan, values)


def _posed(
    screen: str, values: np.ndarray, rng: np.random.Generator
) -> tuple[str, list[Draft], options.ScreenOptions]:
    """The kind, matrices and options of one of `SCREENS`."""
    common = {"seed": int(rng.integers(2**31)), "threads": 1, "device": "cpu"}
    if screen != "theory":
        common["permutations"] = 199  # Their number changes the power, and not the level.
    if screen == "cross":
        a, b = map(gs.Matrix, np.split(values, [values.shape[1] // 4], axis=1))
        chosen = options.CrossOptions(**common)
        return "cross", alignment.line_up("cross", {"a": a, "b": b}, chosen)[0], chosen
    if screen.startswith("persistent"):
        # The treatments have the same marginals, which is the hard case.
        names = "ab" if screen == "persistent" else "abcd"
        each = {name: gs.Matrix(rng.permuted(values, axis=0)) for name in names}
        chosen = options.PersistentOptions(**common)
        return "persistent", alignment.line_up("persistent", each, chosen)[0], chosen
    matrix = gs.Matrix(_with_gaps(values, rng) if screen == "missing" else values)
    if screen == "groups":
        batches = pd.DataFrame({"batch": np.arange(len(values)) % max(len(values) // 10, 2)})
        matrix = gs.Matrix(values, sample_info=batches.astype(str))
    chosen = options.AutoOptions(**common, **SCREENS[screen])
    return "auto", alignment.line_up("auto", {"a": matrix}, chosen)[0], chosen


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


def _errors(design: Design, calibrated: Calibrated, cutting: Cutting, shuffles: int) -> int:
    erring = []

    def screen(_: int, shuffled: Search) -> None:
        if design.kind == "persistent":  # Its cut depends on what it finds.
            findings = settle(design, replace(calibrated, search=shuffled)).find([])
        else:
            findings = shuffled.find(cutting.cuts)
        erring.append(len(findings.discovered) > 0)

    Shuffler(calibrated.search, design.options.seed + 1).run(screen, range(shuffles))
    return sum(erring)


def familywise_error(
    source: Source, screen: str, n: int, p: int, matrices: int, shuffles: int, seed: int = 0
) -> float:
    rng, errors = np.random.default_rng([seed, n]), 0
    for _ in range(matrices):
        kind, drafts, chosen = _posed(screen, source(rng, n, p), rng)
        scanner = Scanner(chosen, None)
        design = Design.of(kind, prepare(drafts, chosen, scanner, kind == "persistent"), chosen)
        design, calibrated, cutting = settle_design(design, scanner)
        if cutting.attainable:
            errors += _errors(design, calibrated, cutting, shuffles)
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
