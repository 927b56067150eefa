"""The GPU tables: the default call against its targets, then both kernels. TF32 is allowed."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.defaults import NEIGHBOURS, Row, Targets
from benchmarks.timing import (
    against,
    best,
    best_of_tiles,
    degrees_of,
    print_heading,
    print_row,
    race,
    verdict,
)
from benchmarks.workloads import factors, gaussian
from gpuscreen.engine import devices
from gpuscreen.runtime.arrays import to_host

# Samples and variables. The data starts on the host.
SPARSE: dict[tuple[int, int], Targets] = {(32, 1_000_000): (30, 80), (300, 850_000): (5, 8)}
DENSE, DENSE_TARGETS = (128, 150_000), (2, 4)
DENSE_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"max_edges": 0},
    {"sign": "positive"},
    {"fdr": 0.05},
    {"hub_degree": 5},
    {"neighbours": NEIGHBOURS},
)
SMALL = (gaussian, 20, 22_283), (factors, 57, 22_283), (gaussian, 20_000, 10_000)
# Samples, variables, and whether the data starts on the device.
BY_KERNEL = (32, 1_000_000, True), (300, 850_000, False), (1_000, 200_000, True)


def tables(files: list[Path]) -> None:
    os.environ["CUPY_TF32"] = "1"  # Read when CuPy is imported.
    if not (placement := devices.choose()).on_gpu:
        print("Not run: there is no GPU here that works. `gpuscreen doctor` says why.")
        return
    print(placement.hardware, *placement.notes, sep="\n")
    default_calls()
    kernels()


def default_calls() -> None:
    """The alternative is one scan of the CuPy baseline for each matrix, or else the CPU's path."""
    print_heading(
        "Default call", "Edges", "gpuscreen", "Alternative", "Required, aim", "", "Phases"
    )
    for row in _rows():
        run, (required, aim) = race(row.screen, row.job, row.sides, None), row.targets
        print_row(
            row.name,
            f"{run.result.n_edges:,}",
            f"{run.ours:.3g} s",
            against(run.theirs, run.ours),
            f"{required:g}x, {aim:g}x",
            verdict(run.ratio, required, aim),
            _phases(run.result),
        )


def _rows() -> Iterator[Row]:
    for (n, p), targets in SPARSE.items():
        yield _against_baseline(f"{n} x {p:,}", gs.auto, gaussian(n, p), targets)
    values, name = factors(*DENSE), "Dense {} x {:,}".format(*DENSE)
    for options in DENSE_OPTIONS:
        named = ", ".join([name, *(f"`{key}={value!r}`" for key, value in options.items())])
        yield _against_baseline(named, gs.auto, values, DENSE_TARGETS, **options)
    halves = [np.ascontiguousarray(values[k::2]) for k in (0, 1)]
    yield _against_baseline(f"{name}, persistent", gs.persistent, halves, DENSE_TARGETS)
    for load, n, p in SMALL:
        yield _against_cpu(f"{n:,} x {p:,}, against `device='cpu'`", load(n, p))


def _against_baseline(
    name: str, call: Callable[..., gs.ScreenResult], data: Any, targets: Targets, **options: Any
) -> Row:
    put, matrices = devices.choose("gpu").put, data if isinstance(data, list) else [data]

    def job(result: gs.ScreenResult, side: int) -> np.ndarray:
        return np.array([to_host(baseline.degrees(put(x), result.rho, side)) for x in matrices])

    screen = partial(call, data, device="gpu", **options)
    return Row(name, screen, job, targets, sides=baseline.GPU_TILES)


def _against_cpu(name: str, values: np.ndarray) -> Row:
    on_cpu, on_gpu = (partial(gs.auto, values, device=device) for device in ("cpu", "gpu"))
    on_cpu()  # Compiles.
    return Row(name, on_gpu, lambda *_: degrees_of(on_cpu()), (1, 1), sides=(0,))


def _phases(result: gs.ScreenResult) -> str:
    return ", ".join(f"{name} {seconds:.3f}" for name, seconds in result.run.seconds.items())


def kernels() -> None:
    """By theory, so that the baseline must give the same degrees."""
    placement = devices.choose("gpu")
    print_heading(
        "Samples x variables",
        "Data",
        "gpuscreen",
        "Its BLAS kernel",
        "Baseline",
        "Phases",
        "Baseline's degrees",
    )
    for n, p, on_device in BY_KERNEL:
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
            _phases(result),
            f"{(degrees != degrees_of(result)).sum()} differ",
        )
