"""The differential screen beside the same permutations on tiled BLAS with Fisher's z."""

from functools import partial
from pathlib import Path

import numpy as np

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.timing import against, best, print_heading, print_row, verdict
from benchmarks.workloads import factors

REQUIRED, AIM = 5, 20
SIDES = (256, 512, 1_024)


def largest_change(first: np.ndarray, second: np.ndarray, side: int) -> float:
    """One pass of the baseline. It neither scores the groups nor confirms anything."""
    both = (baseline.tiles(baseline.standardise(x), None, side) for x in (first, second))
    largest = 0.0
    with np.errstate(all="ignore"):
        for (*_, a), (*_, b) in zip(*both, strict=True):
            np.subtract(np.arctanh(a, out=a), np.arctanh(b, out=b), out=a)
            largest = max(largest, a.max(), -a.min())
    return float(largest)


def groups_of(file: Path) -> list[np.ndarray] | None:
    """The two largest groups of the first column of NAME.samples.tsv that has two to five."""
    sheet = file.with_name(f"{file.name.partition('.')[0]}.samples.tsv")
    if not sheet.exists():
        return None
    matrix = gs.read(file, sample_sheet=sheet)
    for _, column in matrix.sample_info.items():
        if 2 <= len(sizes := column.value_counts()) <= 5:
            return [matrix.values[(column == name).to_numpy()] for name in sizes.index[:2]]
    return None


def simulated() -> list[np.ndarray]:
    """One pair changes, so that no permutation is spared."""
    first, second = np.split(factors(128, 12_625), [95])
    first[:, 0], second[:, 0] = first[:, 1] + first[:, 2] / 4, second[:, 2] / 4 - second[:, 1]
    return [first, second]


def tables(files: list[Path]) -> None:
    """The baseline is one pass on its best tiles, times the passes that the screen ran."""
    real = {file.name.partition(".")[0]: groups_of(file) for file in files}
    print_heading(
        "Data", "Samples x variables", "Call", "Passes", "gpuscreen", "Baseline", "Target"
    )
    for name, groups in (real or {"simulated": simulated()}).items():
        if groups is None:
            continue
        gs.differential([x[:, :300] for x in groups], device="cpu")  # Loads the kernels.
        one_pass = min(best(partial(largest_change, *groups, side), 0.6)[0] for side in SIDES)
        for call, options in ("default", {}), ("`modules=False`", {"modules": False}):
            ours, result = best(partial(gs.differential, groups, device="cpu", **options), 3)
            passes = 1 + int(result.levels["permutations"].iloc[0])
            theirs = passes * one_pass
            size = f"{result.n[0]} + {result.n[1]} x {result.p:,}"
            cells = f"{ours:.3g} s", against(theirs, ours), verdict(theirs / ours, REQUIRED, AIM)
            print_row(name, size, call, passes, *cells)
