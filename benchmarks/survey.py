"""Shapes and kinds of data away from the main workloads, and the memory that screens take."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.cpu import THEORY, one_cross_scan, one_scan
from benchmarks.timing import FLOAT32_SHARE, Job, best, print_heading, print_row, race, verdict
from benchmarks.workloads import factors, gaussian, workloads

# Shorter jobs have no target.
WORTH_TIMING = 0.1


class Case(NamedTuple):
    screen: Callable[..., gs.ScreenResult]
    job: Job


def _auto(values: np.ndarray, **options: Any) -> Case:
    return Case(partial(gs.auto, values, **options), partial(one_scan, values))


def _few_against_many(n: int, few: int, many: int) -> Case:
    a, b = map(np.ascontiguousarray, np.split(gaussian(n, few + many), [few], axis=1))
    return Case(partial(gs.cross, a, b), partial(one_cross_scan, a, b))


def _fixed(n: int, p: int, rho: float) -> Case:
    values = gaussian(n, p)
    return Case(
        partial(gs.auto, values, rho=rho), lambda _, side: baseline.degrees(values, rho, side)
    )


def _treatments(count: int, n: int, p: int) -> Case:
    each = [gaussian(n, p, seed) for seed in range(count)]
    rhos = [gs.theory.threshold(n=n, p=p, kind="persistent", treatments=count)] * count
    return Case(partial(gs.persistent, each), lambda _, side: baseline.persistent(each, rhos, side))


def _gaps(n: int, p: int, share: float) -> Case:
    values = gaussian(n, p)
    values[np.random.default_rng(1).random(values.shape) < share] = np.nan
    return Case(
        partial(gs.auto, values),
        lambda result, side: baseline.pairwise(values, result.poisson.rho_at_alpha, side),
    )


def _counts(n: int, p: int, density: float) -> Case:
    rng = np.random.default_rng(0)
    values = sparse.random_array(
        (n, p), density=density, rng=rng, data_sampler=lambda size: 1.0 + rng.poisson(1, size)
    ).tocsr()

    def job(result: gs.ScreenResult, side: int) -> np.ndarray:
        if density > 0.04:  # Where making it dense is the quicker.
            return one_scan(values.toarray(), result, side)
        return baseline.sparse_degrees(values, result.poisson.rho_at_alpha, side)

    return Case(partial(gs.auto, values, max_edges=0), job)


CASES: dict[str, Callable[[], Case]] = {
    "5 x 30,011, `rho=0.9999`": partial(_fixed, 5, 30_011, 0.9999),
    "12 x 54,675": lambda: _auto(gaussian(12, 54_675)),
    "31 x 17,389": lambda: _auto(gaussian(31, 17_389)),
    "38 x 3,051": lambda: _auto(gaussian(38, 3_051)),
    "73 x 41,003": lambda: _auto(gaussian(73, 41_003)),
    "997 x 4,999": lambda: _auto(gaussian(997, 4_999)),
    "10,007 x 3,001": lambda: _auto(gaussian(10_007, 3_001)),
    "50,000 x 2,003": lambda: _auto(gaussian(50_000, 2_003)),
    "100 x (10 against 1,000,000)": partial(_few_against_many, 100, 10, 1_000_000),
    "300 x (401 against 20,011)": partial(_few_against_many, 300, 401, 20_011),
    "dense 400 x 15,013": lambda: _auto(factors(400, 15_013), max_edges=0),
    "sparse 20,000 x 4,001, 1% stored": partial(_counts, 20_000, 4_001, 0.01),
    "sparse 5,000 x 8,009, 10% stored": partial(_counts, 5_000, 8_009, 0.1),
    "60 x 15,013, 10% missing": partial(_gaps, 60, 15_013, 0.1),
    "4 treatments of 20 x 22,283": partial(_treatments, 4, 20, 22_283),
}


def shapes(files: list[Path]) -> None:
    """The baseline does the same uncalibrated job for both of the columns."""
    print_heading("Samples x variables", "Baseline", "By theory", "Default", "2x, aim 5x")
    for name, make in CASES.items():
        screen, job = make()
        run = race(partial(screen, **THEORY), job, baseline.CPU_TILES[:2], FLOAT32_SHARE)
        screen()
        seconds = run.ours, best(screen)[0]
        reached = verdict(run.theirs / seconds[1], 2, 5) if run.theirs >= WORTH_TIMING else ""
        cells = (f"{own:.3g} s ({run.theirs / own:.1f}x)" for own in seconds)
        print_row(name, f"{run.theirs:.3g} s", *cells, reached)


SPARE_BYTES, COPIES = 500e6, 4


def memory(files: list[Path]) -> None:
    print_heading("Default screen", "Edges", "Matrix", "Peak memory", "4x the matrix + 500 MB")
    loads = [(own.name, own.load, {"max_edges": 0}) for own in workloads(files)[3:]]
    loads.append(
        ("every pair an edge", partial(gaussian, 20, 30_000), {"rho": 1e-9, "max_edges": 0})
    )
    for name, load, options in loads:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            edges, size, peak = pool.submit(_peak, load(), options).result()
        print_row(
            *(name, f"{edges:,}", f"{size / 1e6:.0f} MB", f"{peak / 1e6:.0f} MB"),
            verdict(peak, COPIES * size + SPARE_BYTES, lower=True),
        )


def _peak(values: np.ndarray, options: dict[str, Any]) -> tuple[int, int, int]:
    """The edges, the matrix's bytes, and the most that this whole process held (on Linux)."""
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of receiving the matrix.
    edges = gs.auto(values, device="cpu", **options).n_edges
    return edges, values.nbytes, peak_bytes()


def peak_bytes() -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1_024 * int(status["VmHWM"].split()[0])
