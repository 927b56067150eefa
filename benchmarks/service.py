"""What the service adds to a screen of a stored dataset, and how soon a command answers."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np

import gpuscreen as gs
from benchmarks.timing import print_heading, print_row, verdict
from benchmarks.workloads import factors, gaussian
from tests.support.service import AUTO, ROOT, running_server

ROUNDS = 9
REQUIRED_MS, AIM_MS = 100, 20
REQUIRED_SECONDS, AIM_SECONDS, REQUIRED_SECONDS_TO_COMPILE = 2, 1, 20
SMALL = (38, 3_000)


class Count(msgspec.Struct):
    """Decoding only this leaves the caller's own JSON parser out of the time."""

    n_edges: int


def tables(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _http_table(files, Path(folder))
        _command_table(Path(folder))


def _http_table(files: list[Path], folder: Path) -> None:
    simulated = {
        f"{n} x {p:,}": partial(gaussian, n, p) for n, p in (SMALL, (20, 22_283), (500, 20_000))
    }
    dense = {file.name.partition(".")[0]: partial(gs.read, file) for file in files}
    workloads = simulated | (dense or {"dense 57 x 22,283": partial(factors, 57, 22_283)})
    print_heading(
        *("Default screen of a stored dataset", "Edges kept", "Library", "HTTP"),
        *(f"Required +{REQUIRED_MS} ms, aim +{AIM_MS}", "gs.Client, with every edge"),
    )
    with running_server(folder / "data") as server, gs.Client(server.url) as client:
        server.wait_until_ready()
        for name, load in workloads.items():
            data = load()
            dataset, kept = client.upload(data), len(gs.auto(data).edges)
            library, http, by_client = _in_turns(
                partial(gs.auto, data),
                partial(_over_http, server.http, dataset.id),
                partial(client.auto, dataset),
            )
            added = np.median(http - library)
            print_row(
                *(name, f"{kept:,}", f"{np.median(library):.0f} ms", f"{added:+.0f} ms"),
                verdict(added, REQUIRED_MS, AIM_MS, lower=True),
                f"{np.median(by_client - library):+.0f} ms",
            )


def _over_http(http: httpx.Client, dataset: str) -> Count:
    answer = http.post(AUTO, json={"data": {"dataset": dataset}})
    return msgspec.json.decode(answer.raise_for_status().content, type=Count)


def _in_turns(*calls: Callable[[], Any]) -> np.ndarray:
    """Milliseconds, one row a call. They take turns, to share noise, and must agree."""
    counts = {call().n_edges for call in calls}
    times = np.empty((len(calls), ROUNDS))
    for turn, k in np.ndindex(ROUNDS, len(calls)):
        time.sleep(0.03)  # Whatever the last call left to tidy up is not charged to this one.
        start = time.perf_counter()
        result = calls[k]()
        times[k, turn] = 1e3 * (time.perf_counter() - start)
        counts.add(result.n_edges)
        del result
    if len(counts) > 1:
        raise SystemExit(f"The answers disagree: {counts} edges.")
    return times


def _command_table(folder: Path) -> None:
    table = gs.io.write_matrix(gaussian(*SMALL).round(4), folder / "small.tsv")
    # As once installed: Python's own bytecode is kept, and no kernel has been compiled yet.
    fresh = {"PYTHONDONTWRITEBYTECODE": "", "NUMBA_CACHE_DIR": str(folder / "kernels")}

    def seconds() -> float:
        command = [sys.executable, "-m", "gpuscreen", "auto", table]
        start = time.perf_counter()
        subprocess.run(command, cwd=ROOT, env=os.environ | fresh, check=True, capture_output=True)
        return time.perf_counter() - start

    cold, warm = seconds(), statistics.median(seconds() for _ in range(5))
    print_heading("gpuscreen auto on {} x {:,}".format(*SMALL), "Time", "Required", "Aim", "")
    print_row(
        *("First run, which compiles", f"{cold:.1f} s", f"{REQUIRED_SECONDS_TO_COMPILE} s", ""),
        verdict(cold, REQUIRED_SECONDS_TO_COMPILE, lower=True),
    )
    print_row(
        *("Later runs", f"{warm:.2f} s", f"{REQUIRED_SECONDS} s", f"{AIM_SECONDS} s"),
        verdict(warm, REQUIRED_SECONDS, AIM_SECONDS, lower=True),
    )
