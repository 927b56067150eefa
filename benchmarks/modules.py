"""Time modules beside WGCNA, if R has it, and measure their memory."""

import multiprocessing
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import gpuscreen as gs
from benchmarks.survey import COPIES, SPARE_BYTES, peak_bytes
from benchmarks.timing import against, best, print_heading, print_row, verdict

REQUIRED, AIM = 50, 150
_WGCNA = """
suppressMessages(library(WGCNA))
for (file in commandArgs(TRUE)) {
    numbers <- readBin(file, "double", file.size(file) / 8)
    x <- matrix(numbers[-1], numbers[1], byrow = TRUE)
    seconds <- system.time(found <- blockwiseModules(
        x, networkType = "signed", power = 12, minModuleSize = 20, mergeCutHeight = 0.25,
        maxBlockSize = ncol(x) + 1, numericLabels = TRUE
    ))[["elapsed"]]
    writeBin(as.double(c(seconds, found$colors)), file)
}
"""


def has_wgcna() -> bool:
    check = ["Rscript", "-e", "stopifnot(nzchar(system.file(package = 'WGCNA')))"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode
    )


def wgcna(matrices: list[np.ndarray]) -> list[tuple[float, np.ndarray]]:
    """For each matrix, the seconds that `blockwiseModules` took, and each gene's module."""
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "modules.R")).write_text(_WGCNA)
        files = [Path(folder, str(k)) for k in range(len(matrices))]
        for file, values in zip(files, matrices, strict=True):
            np.append(float(len(values)), values).tofile(file)
        subprocess.run(["Rscript", script, *files], check=True, stdout=subprocess.DEVNULL)
        return [(each[0], each[1:].astype(int)) for each in map(np.fromfile, files)]


def with_modules(n: int, p: int, count: int) -> np.ndarray:
    """Three quarters of the genes follow one of `count` factors."""
    rng = np.random.default_rng(0)
    values, factors = rng.standard_normal((n, p)), rng.standard_normal((n, count))
    modules, weights = (
        rng.integers(count, size=p),
        rng.uniform(0.6, 1.5, p) * (np.arange(p) % 4 > 0),
    )
    for sample, levels in zip(values, factors, strict=True):
        sample += weights * levels[modules]
    return values


def tables(files: list[Path]) -> None:
    print_heading("Modules", "Time", "WGCNA", f"{REQUIRED}x; aim {AIM}x")
    inputs = {file.name.partition(".")[0]: gs.read(file).values for file in files}
    for name, values in (inputs or {"128 x 12,625": with_modules(128, 12_625, 25)}).items():
        gs.modules(values, device="cpu")
        ours, _ = best(partial(gs.modules, values, device="cpu"), seconds=4)
        cells = ["not installed", ""]
        if has_wgcna():
            ((theirs, _),) = wgcna([values])
            cells = [against(theirs, ours), verdict(theirs / ours, REQUIRED, AIM)]
        print_row(name, f"{ours:.3g} s", *cells)
    memory()


def memory(n: int = 100, p: int = 400_000) -> None:
    print_heading("Modules", "Found", "Time", "Peak memory", "4x the matrix + 500 MB")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        count, seconds, peak = pool.submit(_large, n, p).result()
    reached = verdict(peak, COPIES * 8 * n * p + SPARE_BYTES, lower=True)
    print_row(
        f"{n} x {p:,}", f"{count} of 200", f"{seconds:.0f} s", f"{peak / 1e6:,.0f} MB", reached
    )


def _large(n: int, p: int) -> tuple[int, float, int]:
    result = gs.modules(with_modules(n, p, 200), device="cpu")
    return len(result.modules), sum(result.run.seconds.values()), peak_bytes()
