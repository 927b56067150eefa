"""The GPU tables: both kernels, then other jobs, beside the CuPy baseline, with TF32 allowed."""

import os
from functools import partial
from pathlib import Path

import numpy as np

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.timing import (
    against,
    best,
    best_of_tiles,
    compare,
    degrees_of,
    print_heading,
    print_row,
)
from benchmarks.workloads import factors, gaussian
from gpuscreen.engine import devices

# Samples, variables, whether the data starts on the device, and the target.
WORKLOADS = (
    (32, 1_000_000, True, "10x, under 0.15 s"),
    (300, 850_000, False, "2x, under 1.5 s"),
    (1_000, 200_000, True, "2x"),
)


PERMUTATIONS = 59
# Of the edges, the share that TF32 can put on the wrong side of the threshold.
TF32_SHARE = 2e-3
THEORY = {"calibration": "theory", "transform": "none"}
# A name, the data, which starts on the host, the options, and the scans of the baseline.
JOBS = (
    ("20 x 22,283", partial(gaussian, 20, 22_283), THEORY, 1),
    ("32 x 1,000,000, default", partial(gaussian, 32, 1_000_000), {}, 1),
    ("32 x 1,000,000, `fdr`", partial(gaussian, 32, 1_000_000), THEORY | {"fdr": 0.05}, 2),
    ("300 x 850,000, default", partial(gaussian, 300, 850_000), {}, 1),
    (
        "300 x 850,000, in 2 GB",
        partial(gaussian, 300, 850_000),
        THEORY | {"memory_limit": "2GB"},
        1,
    ),
    ("20,000 x 10,000", partial(gaussian, 20_000, 10_000), THEORY, 1),
    (
        f"32 x 200,000, {PERMUTATIONS} permutations",
        partial(gaussian, 32, 200_000),
        {"calibration": "permutation", "permutations": PERMUTATIONS},
        PERMUTATIONS + 1,
    ),
    ("dense 57 x 22,283", partial(factors, 57, 22_283), THEORY | {"max_edges": 0}, 1),
    ("dense 128 x 150,000", partial(factors, 128, 150_000), THEORY | {"max_edges": 0}, 1),
    ("dense 128 x 150,000, default", partial(factors, 128, 150_000), {}, 1),
)


def tables(files: list[Path]) -> None:
    os.environ["CUPY_TF32"] = "1"  # Read when CuPy is imported.
    if not devices.choose().on_gpu:
        print("Not run: there is no GPU here that works. `gpuscreen doctor` says why.")
        return
    screens()
    other_jobs()


def other_jobs() -> None:
    placement = devices.choose("gpu")
    print_heading("Job", "Edges", "gpuscreen", "Baseline", "Phases")
    baselines: dict[tuple, tuple[float, np.ndarray]] = {}
    for name, load, options, scans in JOBS:
        values = load()
        screen = partial(gs.auto, values, device="gpu", **options)
        screen()
        ours, result = best(screen)
        if values.shape not in baselines:
            rho = gs.theory.threshold(n=values.shape[0], p=values.shape[1], alpha=0.05)
            baselines[values.shape] = best_of_tiles(
                lambda side, x=values, rho=rho: baseline.degrees(placement.put(x), rho, side),
                baseline.GPU_TILES,
            )
        theirs, degrees = baselines[values.shape]
        if result.run.options["alpha"] and result.run.options["calibration"] == "theory":
            compare(result, degrees, TF32_SHARE)
        print_row(
            name,
            f"{result.n_edges:,}",
            f"{ours:.3g} s",
            against(scans * theirs, ours),
            _phases(result),
        )


def _phases(result: gs.ScreenResult) -> str:
    return ", ".join(f"{name} {seconds:.3f}" for name, seconds in result.run.seconds.items())


def screens() -> None:
    placement = devices.choose("gpu")
    print(placement.hardware, *placement.notes, sep="\n")
    print_heading(
        "Samples x variables",
        "Data",
        "gpuscreen",
        "Its BLAS kernel",
        "Baseline",
        "Target",
        "Phases",
        "Baseline's degrees",
    )
    for n, p, on_device, target in WORKLOADS:
        values = gaussian(n, p)
        if on_device:
            values = placement.put(values)
        screen = partial(gs.auto, values, calibration="theory", transform="none", device="gpu")
        screen()
        ours, result = best(screen)
        blas, by_blas = best(partial(screen, kernel="blas"))
        if (degrees_of(by_blas) != degrees_of(result)).any():
            raise SystemExit("The two kernels disagree.")
        theirs, degrees = best_of_tiles(
            lambda side, values=values, rho=result.rho: baseline.degrees(
                placement.put(values), rho, side
            ),
            baseline.GPU_TILES,
        )
        print_row(
            f"{n:,} x {values.shape[1]:,}",
            "device" if on_device else "host",
            f"{ours:.3g} s",
            against(blas, ours),
            against(theirs, ours),
            target,
            _phases(result),
            f"{(degrees != degrees_of(result)).sum()} differ",
        )
