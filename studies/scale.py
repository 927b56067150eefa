"""Screens at the sizes of docs/performance.md, each in a process of its own for its peak memory.

python -m studies.scale sparse FILE.npz     once to make the file, and again to screen it
python -m studies.scale million | identical | stream | cluster
python -m studies.scale write FILE N P     then, with and without a cap:     ... file FILE
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import sparse

import gpuscreen as gs
from benchmarks.workloads import gaussian

THEORY = {"calibration": "theory", "transform": "none"}


def measured(name: str, screen: Callable[[], gs.ScreenResult]) -> gs.ScreenResult:
    before = psutil.Process().memory_info().rss
    Path("/proc/self/clear_refs").write_text("5")  # Starts the peak anew.
    start = time.perf_counter()
    result = screen()
    seconds = time.perf_counter() - start
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    phases = ", ".join(f"{phase} {own:.1f}" for phase, own in result.run.seconds.items())
    print(
        f"{name}: {seconds:.2f} s ({phases}); {result.n_edges:,} edges, sum of r "
        f"{result.edges['r'].sum():.10f}; {before / 1e6:,.0f} MB before, {peak / 1e6:,.0f} at most",
        flush=True,
    )
    return result


def million() -> None:
    for p in (100_000, 1_000_000):
        values = gaussian(20, p)
        for name, options in (("theory", THEORY), ("default", {})):
            print(gs.estimate("auto", values, **options).summary())
            result = measured(f"20 x {p:,}, {name}", partial(gs.auto, values, **options))
            planted = np.corrcoef(values[:, :100].T, values[:, -100:].T).diagonal(100)
            found = (result.edges["target"] - result.edges["source"] == p - 100).sum()
            rate = p * (p - 1) / 2 / result.run.seconds["scan"] / 1e9
            rho = result.thresholds["rho"][result.thresholds["pairs"].idxmax()]
            print(f"  {found} of {(abs(planted) > rho).sum()} planted; {rate:.1f}e9 pairs/s")


def single_cells(n: int = 200_000, p: int = 5_000) -> Any:
    """Counts of unequal depth, about 5% of them not zero, with 20 pairs of related genes."""
    rng, rates = np.random.default_rng(0), np.geomspace(0.001, 0.35, p)
    data, genes, sizes = [], [], []
    for _ in range(n // 500):
        means = rng.lognormal(0, 0.3, (500, 1)) * rates
        means[:, -40:] *= np.tile(rng.gamma(1, 1, (500, 20)), 2)
        band = sparse.csr_array(rng.poisson(means).astype(np.float32))
        data.append(band.data), genes.append(band.indices), sizes.append(np.diff(band.indptr))
    pointers = np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int32)
    return sparse.csr_array((np.concatenate(data), np.concatenate(genes), pointers), (n, p))


def sparse_counts(file: str) -> None:
    if not Path(file).exists():
        sparse.save_npz(file, single_cells(), compressed=False)
        return
    values = sparse.load_npz(file)
    print(f"{values.nnz / np.prod(values.shape):.1%} stored")
    for name, options in (("theory", THEORY), ("default", {})):
        measured(name, partial(gs.auto, values, memory_limit="1.3GB", **options))


def identical() -> None:
    values = np.tile(np.random.default_rng(0).standard_normal((20, 1)), 65_537)
    result = measured("65,537 identical", partial(gs.auto, values, **THEORY))
    print("  degrees", result.discoveries["degree"].unique())


def stream() -> None:
    from pyarrow import parquet

    for p in (5_000, 20_001):
        values = np.random.default_rng(0).standard_normal((20, p))
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "edges.parquet")
            measured("to Parquet", partial(gs.auto, values, rho=0, max_edges=0, edges_to=file))
            print(f"  {parquet.read_metadata(file).num_rows:,} rows, {file.stat().st_size:,} bytes")


def cluster() -> None:
    from distributed import LocalCluster

    values = gaussian(200, 600_000)
    measured("two threads", partial(gs.auto, values, threads=2, device="cpu"))
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as workers:
        screen = partial(gs.auto, device="cpu", cluster=workers.scheduler_address)
        screen(values[:, :60_000])  # The workers load their kernels.
        measured("two workers", partial(screen, values))


def write(file: str, n: str, p: str) -> None:
    np.save(file, gaussian(int(n), int(p)))


def from_file(file: str) -> None:
    measured(file, lambda: gs.auto(gs.read(file)))


STUDIES: dict[str, Callable[..., None]] = {
    "million": million,
    "sparse": sparse_counts,
    "identical": identical,
    "stream": stream,
    "cluster": cluster,
    "write": write,
    "file": from_file,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("arguments", nargs="*")
    given = parser.parse_args()
    gs.auto(gaussian(200, 5_000))  # Loads the kernels.
    STUDIES[given.study](*given.arguments)
