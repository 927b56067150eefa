"""What the service adds to a screen of a stored dataset, and how soon a command answers."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import httpx
import msgspec
import numpy as np
import pandas as pd

import gpuscreen as gs
from benchmarks.timing import print_heading, print_row, verdict
from benchmarks.workloads import factors, gaussian
from gpuscreen import calls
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
        _other_calls_table(files, Path(folder))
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


def _other_calls_table(files: list[Path], folder: Path) -> None:
    data = gs.read(files[0]) if files else gs.Matrix(factors(128, 12_625))
    halves = pd.DataFrame({"half": np.resize(["a", "b"], data.n)})
    data = replace(data, variables=[f"g{k}" for k in range(data.p)], sample_info=halves)
    found, random = gs.modules(data), np.random.default_rng(0)
    sets = {f"set {k}": random.choice(data.variables, 200).tolist() for k in range(50)}
    print_heading(f"On {data.n} x {data.p:,}", "Library", "HTTP", f"Required +{REQUIRED_MS} ms")
    with running_server(folder / "calls") as server:
        upload = server.wait_until_ready().http.upload
        matrix, genes = upload(data), upload(found.genes, holds="genes")
        stored = {"data": matrix, "genes": genes, "modules": genes}
        stored["gene_sets"] = upload({"sets": sets}, holds="gene_sets")
        for name, inputs, options in [
            ("auto", {"data": data}, {"neighbours": 20}),
            ("auto", {"data": data}, {"method": "partial"}),
            ("modules", {"data": data, "gene_sets": sets}, {}),
            ("enrichment", {"genes": found, "gene_sets": sets}, {}),
            ("preservation", {"modules": found, "data": data}, {}),
            (
                "differential",
                {"data": data},
                {"by": "half", "most_variable": 1_500, "permutations": 199},
            ),
        ]:
            call, body = calls.call(name), {field: stored[field] for field in inputs} | options
            library, http = _in_turns(
                partial(call.function, **inputs, **options),
                partial(_post, server.http, f"/v1{call.path}", body),
                answer=lambda _: None,
            )
            added, given = (
                np.median(http - library),
                "".join(f", {k}={v}" for k, v in options.items()),
            )
            print_row(
                *(name + given, f"{np.median(library):.0f} ms", f"{added:+.0f} ms"),
                verdict(added, REQUIRED_MS, lower=True),
            )


def _post(http: httpx.Client, path: str, body: dict[str, Any]) -> bytes:
    return http.post(path, json=body).raise_for_status().content


def _over_http(http: httpx.Client, dataset: str) -> Count:
    return msgspec.json.decode(_post(http, AUTO, {"data": {"dataset": dataset}}), type=Count)


def _in_turns(
    *ways: Callable[[], Any], answer: Callable[[Any], object] = attrgetter("n_edges")
) -> np.ndarray:
    """Milliseconds, one row a way of calling. They take turns, to share noise, and must agree."""
    counts = {answer(way()) for way in ways}
    times = np.empty((len(ways), ROUNDS))
    for turn, k in np.ndindex(ROUNDS, len(ways)):
        time.sleep(0.03)  # Whatever the last call left to tidy up is not charged to this one.
        start = time.perf_counter()
        result = ways[k]()
        times[k, turn] = 1e3 * (time.perf_counter() - start)
        counts.add(answer(result))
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
