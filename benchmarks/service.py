"""What the service adds to a screen of a stored dataset, and how soon a command answers."""

import compileall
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
from typing import Any, NamedTuple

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
SMALL = (38, 3_000)
_WRONG = "**missed**: only a first command must say that it compiles"


class Count(msgspec.Struct):
    """Decoding only this leaves the caller's own JSON parser out of the time."""

    n_edges: int


def tables(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _http_table(files, Path(folder))
        _other_calls_table(files, Path(folder))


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


class Wait(NamedTuple):
    """How long a whole command takes, and its targets, in seconds."""

    name: str
    seconds: float
    required: float
    aim: float
    as_promised: bool = True
    """Whether it said that it was compiling if, and only if, it was the first."""

    @property
    def cells(self) -> tuple[str, ...]:
        reached = verdict(self.seconds, self.required, self.aim, lower=True)
        targets = f"{self.required:g} s, {self.aim:g} s"
        return self.name, f"{self.seconds:.2f} s", targets, reached if self.as_promised else _WRONG


def first_command(file: Path, folder: Path) -> Wait:
    """As once installed: Python's bytecode is there, and no kernel. They go into `folder`."""
    compileall.compile_dir(ROOT / "gpuscreen", quiet=1)
    seconds, announced = _command(file, folder)
    return Wait(f"The first command after installing, on {file.name}", seconds, 8, 4, announced)


def later_command(file: Path, folder: Path) -> Wait:
    """The median of five runs, once `folder` has the kernels."""
    times, announced = zip(*(_command(file, folder) for _ in range(6)), strict=True)
    name = f"`gpuscreen auto {file.name} --out DIR`"
    return Wait(name, statistics.median(times[1:]), 1.5, 1, not any(announced[1:]))


def _command(file: Path, folder: Path) -> tuple[float, bool]:
    """The seconds that a default screen takes, and whether it said that it was compiling."""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    with tempfile.TemporaryDirectory(dir=folder) as out:
        command = [sys.executable, "-m", "gpuscreen", "auto", file.resolve(), "--out", out]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=ROOT, env=variables, check=True, capture_output=True)
        return time.perf_counter() - start, b"Compiling" in done.stderr


def command_table(files: list[Path]) -> None:
    """On the first of `files`, or on a simulated matrix like the leukaemia study."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulated = factors(128, 12_625).round(5)
        file = files[0] if files else gs.io.write_matrix(simulated, folder / "dense.tsv")
        print_heading("Whole command", "Time", "Required, aim", "")
        for measure in first_command, later_command:
            print_row(*measure(file, folder).cells)
