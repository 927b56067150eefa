"""The CPU tables on the main workloads: plain screens, other tools, and other jobs."""

import importlib.util
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

import numpy as np

import gpuscreen as gs
from benchmarks import baseline
from benchmarks.baseline import CPU_TILES
from benchmarks.timing import (
    FLOAT32_SHARE,
    Job,
    against,
    best,
    compare,
    print_heading,
    print_row,
    race,
    verdict,
)
from benchmarks.workloads import Workload, workloads

THEORY = {"calibration": "theory", "transform": "none"}
# The other tools are left out past these sizes: a 4 GB matrix, and a minute.
CORRCOEF_VARIABLES = 23_000
FAISS_VARIABLES = 50_000
# Other work on a shared host slows a core for seconds at a time.
SCREEN_TURNS = 8
# The other jobs on the baseline take seconds each past this.
JOB_VARIABLES = 50_000


def screens(files: list[Path]) -> None:
    """By theory, which is the baseline's own job."""
    print_heading("Samples x variables", "Edges", "gpuscreen", "Baseline", "Baseline's degrees")
    for workload in workloads(files):
        values = workload.load()
        screen = partial(gs.auto, values, **THEORY, **workload.options)
        run = race(screen, partial(one_scan, values), CPU_TILES, FLOAT32_SHARE, SCREEN_TURNS)
        times = _ms(run.ours), _against(run.theirs, run.ours)
        print_row(workload.name, f"{run.result.n_edges:,}", *times, run.agreement)


def one_scan(values: np.ndarray, result: gs.ScreenResult, side: int) -> np.ndarray:
    return baseline.degrees(values, result.poisson.rho_at_alpha, side)


def one_cross_scan(a: np.ndarray, b: np.ndarray, result: gs.ScreenResult, side: int) -> np.ndarray:
    return baseline.cross(a, b, result.poisson.rho_at_alpha, side)


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.{1 if seconds < 0.1 else 0}f} ms"


def _against(seconds: float, ours: float) -> str:
    return f"{_ms(seconds)} ({seconds / ours:.1f}x)"


def other_tools(files: list[Path]) -> None:
    print_heading("Samples x variables", "faiss", "numpy.corrcoef")
    for workload in workloads(files):
        values = workload.load()
        ours, result = best(partial(gs.auto, values, **THEORY, **workload.options))
        print_row(workload.name, *_other_tools(values, result, ours))


def _other_tools(values: np.ndarray, result: gs.ScreenResult, ours: float) -> Iterator[str]:
    p = values.shape[1]
    for job, fits in (
        (baseline.faiss_degrees, p <= FAISS_VARIABLES and importlib.util.find_spec("faiss")),
        (baseline.corrcoef_degrees, p <= CORRCOEF_VARIABLES),
    ):
        if not fits:
            yield "-"
            continue
        # In a process of its own, because numpy.corrcoef can crash at these sizes.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            try:
                seconds, degrees = pool.submit(best, partial(job, values, result.rho)).result()
            except BrokenProcessPool:
                yield "crashed"
                continue
        compare(result, degrees)
        yield against(seconds, ours)


def jobs(files: list[Path]) -> None:
    """Each cell is how many times longer the baseline takes than the default call.

    The baseline cuts where theory does, and must agree with that screen.
    """
    for row, workload in enumerate(workloads(files)):
        if (values := workload.load()).shape[1] > JOB_VARIABLES:
            continue
        ratios = {
            name: default_ratio(screen, job, share)
            for name, screen, job, share in _jobs(workload, values)
        }
        if not row:
            print_heading("Samples x variables", *ratios, "2x, aim 5x")
        cells = (f"{ratio:.1f}x" for ratio in ratios.values())
        print_row(workload.name, *cells, verdict(min(ratios.values()), 2, 5))


def default_ratio(screen: Callable[..., gs.ScreenResult], job: Job, share: float) -> float:
    same_job = partial(job, by_theory := screen(**THEORY))
    compare(by_theory, same_job(CPU_TILES[0]), share)
    return race(screen, lambda _, side: same_job(side), CPU_TILES[:2], None).ratio


def _jobs(
    workload: Workload, values: np.ndarray
) -> list[tuple[str, Callable[..., gs.ScreenResult], Job, float]]:
    auto, cross, persistent = (
        partial(call, **workload.options) for call in (gs.auto, gs.cross, gs.persistent)
    )
    rng, close = np.random.default_rng(1), FLOAT32_SHARE
    a, b = map(np.ascontiguousarray, np.array_split(values, 2, axis=1))
    halves, covariates = np.array_split(values, 2), rng.standard_normal((len(values), 3))
    gapped = np.where(rng.random(values.shape) < 0.01, np.nan, values)
    return [
        ("Cross", partial(cross, a, b), partial(one_cross_scan, a, b), close),
        (
            "Persistent",
            partial(persistent, halves),
            lambda r, side: baseline.persistent(halves, r.thresholds["rho"].tolist(), side),
            close,
        ),
        (
            "Spearman",
            partial(auto, values, method="spearman"),
            lambda r, side: baseline.spearman(values, r.rho, side),
            close,
        ),
        (
            "Covariates",
            partial(auto, values, covariates=covariates),
            lambda r, side: baseline.partial(values, covariates, r.rho, side),
            close,
        ),
        (
            "`top`",
            partial(auto, values, top=10_000),
            lambda _, side: baseline.edges(values, 0, 10_000, side),
            1e-3,
        ),
        (
            "`fdr`",
            partial(auto, values, fdr=0.05),
            lambda _, side: baseline.step_up(values, 0.05, side),
            1e-3,  # The baseline's histogram places its cut only to within a bin.
        ),
        (
            "All edges",
            partial(auto, values, max_edges=None),
            lambda r, side: baseline.edges(values, r.rho, None, side),
            close,
        ),
        (
            "1% missing",
            partial(auto, gapped),
            lambda r, side: baseline.pairwise(gapped, r.rho, side),
            close,
        ),
    ]
