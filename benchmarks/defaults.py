"""The default call, calibration included, against one uncalibrated pass of an alternative."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.cpu import one_scan
from benchmarks.timing import Job, print_heading, print_row, race, verdict
from benchmarks.workloads import gaussian, workloads
from gpuscreen.engine import devices

GENES = 22_283
NEIGHBOURS = 20
# Other work on a shared host slows a core for seconds at a time.
TURNS = 5

Targets = tuple[float, float]
"""The ratio that is required, and the aim."""


class Row(NamedTuple):
    name: str
    screen: Callable[[], gs.ScreenResult]
    job: Job
    targets: Targets
    with_avx512: Targets | None = None
    sides: tuple[int, ...] = baseline.CPU_TILES


def tables(files: list[Path]) -> None:
    hardware = devices.choose("cpu").hardware
    print(f"{devices.default_threads()} threads, {hardware}")
    print_heading("Default call", "gpuscreen", "Alternative", "Ratio", "Required, aim", "")
    for row in _rows(files):
        run = race(row.screen, row.job, row.sides, None, TURNS)
        required, aim = (hardware.startswith("AVX-512") and row.with_avx512) or row.targets
        times = (f"{seconds:.3g} s" for seconds in (run.ours, run.theirs))
        targets = f"{required:g}x, {aim:g}x", verdict(run.ratio, required, aim)
        print_row(row.name, *times, f"{run.ratio:.1f}x", *targets)


def _rows(files: list[Path]) -> Iterator[Row]:
    for n in 10, 12, 14:
        yield _auto(f"{n} x {GENES:,}", gaussian(n, GENES), (1, 3))
    for n in 16, 20, 25:
        yield _auto(f"{n} x {GENES:,}", gaussian(n, GENES), (8, 20))
    for n, p in (100, 20_000), (500, 20_000), (2_000, 10_000):
        yield _auto(f"{n:,} x {p:,}", gaussian(n, p), (2, 3))._replace(with_avx512=(5, 8))
    for count in 2, 4:
        each = [gaussian(20, GENES, seed) for seed in range(count)]
        yield _persistent(f"Persistent, {count} x 20 x {GENES:,}", each, (4, 10))
    for workload in workloads(files):
        if workload.dense:
            yield from _dense(workload.name, workload.load())
    yield _single_cells(50_000, 10_000, 0.05)


def _auto(name: str, values: np.ndarray, targets: Targets, **options: Any) -> Row:
    screen = partial(gs.auto, values, device="cpu", **options)
    return Row(name, screen, partial(one_scan, values), targets)


def _persistent(name: str, each: list[np.ndarray], targets: Targets, **options: Any) -> Row:
    sizes, p = [len(values) for values in each], each[0].shape[1]
    rhos = [gs.theory.threshold(n=n, p=p, kind="persistent", treatments=len(each)) for n in sizes]
    screen = partial(gs.persistent, each, device="cpu", **options)
    return Row(name, screen, lambda _, side: baseline.persistent(each, rhos, side), targets)


def _dense(name: str, values: np.ndarray) -> Iterator[Row]:
    counting = _auto(f"{name}, `max_edges=0`", values, (2, 4), max_edges=0)
    yield counting._replace(with_avx512=(4, 6))
    yield _auto(f"{name}, a million edges", values, (1.5, 3))
    yield _auto(f"{name}, hubs, `max_edges=0`", values, (2, 4), max_edges=0, hub_degree=5)
    halves = [np.ascontiguousarray(values[k::2]) for k in (0, 1)]
    yield _persistent(f"{name}, persistent, `max_edges=0`", halves, (2, 4), max_edges=0)
    if importlib.util.find_spec("faiss"):
        row = _auto(f"{name}, neighbours, against faiss", values, (3, 8), neighbours=NEIGHBOURS)
        yield row._replace(job=lambda *_: baseline.faiss_neighbours(values, NEIGHBOURS), sides=(0,))


def _single_cells(n: int, p: int, density: float) -> Row:
    rng = np.random.default_rng(0)
    depths, means = rng.lognormal(0, 0.6, n), rng.lognormal(0, 1.3, p)
    means *= 1.2 * density / (means.mean() * depths.mean())
    bands = (rng.poisson(np.outer(band, means)) for band in np.array_split(depths, n // 1_000))
    counts = sparse.vstack([sparse.csr_array(band, dtype=np.float32) for band in bands], "csr")
    return Row(
        f"Single cells, {n:,} x {p:,}, {counts.nnz / n / p:.0%} stored",
        partial(gs.auto, counts, device="cpu"),
        lambda result, side: baseline.residual_degrees(counts, result.rho, side),
        (2, 4),
        sides=(2_048,),
    )
