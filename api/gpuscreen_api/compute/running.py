"""Run a job in a compute process."""

import gc
import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuscreen as gs
from gpuscreen_api.calls import JOBS
from gpuscreen_api.compute import channel
from gpuscreen_api.compute.bodies import result_pieces, table_links
from gpuscreen_api.compute.stored import StoredJob

_MOST_ROWS_SENT_BACK = 50_000


class Outcome(NamedTuple):
    tables: dict[str, Any]
    """The size and the address of each."""
    answer: bytes | None
    """The JSON result, if it was wanted and is small. That spares loading it again."""


def run(job: StoredJob, overrides: dict[str, Any], draft: Path, answer: bool) -> Outcome:
    """Call the library, with `overrides` from the server's settings, and sync the packed result."""
    call = JOBS[job.kind]
    progress = {"progress": channel.report} if call.inputs else {}
    function = call.applied(call.function, job.inputs(), job.treatment_names)
    result = function(**job.keyword_inputs(), **job.options | overrides | progress)
    if call.kind:  # These describe the server, which is not the client's to know.
        result.run.options.update(cluster=None, memory_limit=None)
    tables = table_links(result, job.id)
    whole_rows = sum(link["rows"] for name, link in tables.items() if name != "edges")
    answer = answer and whole_rows <= _MOST_ROWS_SENT_BACK
    with draft.open("wb") as file, ThreadPoolExecutor(1) as pool:
        gs.io.pack(result, file)
        file.flush()
        syncing = pool.submit(os.fsync, file)
        body = b"".join(result_pieces(result, job.id)) if answer else None
        syncing.result()
    return Outcome(tables, body)


def estimate(job: StoredJob, overrides: dict[str, Any]) -> dict[str, Any]:
    arguments = JOBS[job.kind].arguments(job.inputs(), job.treatment_names)
    return gs.estimate(job.kind, *arguments, **job.options | overrides).to_dict()


def warm_up(device: str) -> str:
    """Load or compile the kernels, so that the first job does not have to. Names what ran."""
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 30, 600))
    a[:, 1] = a[:, 0] + 0.01 * b[:, 1]
    b[:, :2] = a[:, :2]
    a.flags.writeable = b.flags.writeable = False  # like a stored dataset
    gs.cross(a, b, device=device)
    result = gs.auto(a, device=device)
    gs.io.pack(result, io.BytesIO())
    gc.freeze()  # Searching the libraries' objects for garbage takes as long as a small job.
    return f"{result.run.kernel} kernel on {result.run.hardware}"


def count_gpus() -> int:
    from gpuscreen.engine import devices  # The server imports this module, and needs no kernel.

    return devices.count_gpus()
