"""A job on the service: starting it exactly once, following it, and fetching what it made."""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from gpuscreen import io
from gpuscreen.client.connection import Connection, ServiceError, error_for, path_to
from gpuscreen.client.datasets import scratch_file
from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.runtime.files import PathName, publish

Progress = Callable[[int, int], object] | bool | None
"""True for a bar on standard error, or a function of (done, total)."""

_STEPS = 1_000
# How long the service may hold back its answer about an unfinished job, in seconds.
_WATCHED_WAIT, _UNWATCHED_WAIT = 1, 25
_SECONDS_BETWEEN_POLLS = 0.1
_PATIENCE_TO_CANCEL = 5


class Job:
    """One call that the service runs. Its attributes are a snapshot, which `refresh` updates."""

    def __init__(self, connection: Connection, facts: dict[str, Any]) -> None:
        self._connection = connection
        self._path = path_to("jobs", facts["id"])
        self.id: str = facts["id"]
        self.kind: str = facts["kind"]
        self.facts = facts
        """All that the service says of it, such as its times, options and inputs."""

    def __repr__(self) -> str:
        return f"Job(id={self.id!r}, kind={self.kind!r}, status={self.status!r})"

    @property
    def status(self) -> str:
        """One of "queued", "running", "succeeded", "failed" and "cancelled"."""
        return self.facts["status"]

    @property
    def done(self) -> bool:
        return self.status not in ("queued", "running")

    @property
    def progress(self) -> float:
        """From 0 to 1. It may step back when more work is found."""
        return 1.0 if self.status == "succeeded" else self.facts["progress"] or 0.0

    def refresh(self) -> Self:
        self.facts = self._connection.json("GET", self._path)
        return self

    def cancel(self) -> Self:
        """Stop it. A job that has finished stays as it is."""
        self.facts = self._connection.json("POST", f"{self._path}/cancel")
        return self

    def delete(self) -> None:
        """Stop it if need be, and remove it and its result from the service."""
        self._connection.delete(self._path)

    def wait(self, *, progress: Progress = None, timeout: float | None = None) -> Self:
        """Wait for it to succeed, fail or be cancelled.

        After `timeout` seconds this raises TimeoutError, and the job goes on.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with _reporting(progress) as report:
            report(self)
            while not self.done:
                asked = time.monotonic()
                hold = min(_WATCHED_WAIT if progress else _UNWATCHED_WAIT, deadline - asked)
                prefer = {"Prefer": f"wait={int(hold)}"} if hold >= 1 else {}
                self.facts = self._connection.json("GET", self._path, headers=prefer)
                report(self)
                if self.done:
                    break
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"Job {self.id} is {self.status} after {timeout:g} s.")
                time.sleep(max(asked + _SECONDS_BETWEEN_POLLS - time.monotonic(), 0))
        return self

    def result(self, *, progress: Progress = None, timeout: float | None = None) -> Any:
        """Wait for the object that the library's call returns, or raise the job's error."""
        self.wait(progress=progress, timeout=timeout)._check_success()
        with scratch_file("result.zip") as file:
            self._fetch("download", {"format": "saved"}, file)
            return io.load(file)

    def table(self, name: str, **query: Any) -> pd.DataFrame:
        """One table of the result, which the service filters and sorts.

        `query` holds the HTTP parameters, as in ``table("edges", variable="TP53", sort="-abs:r")``.
        """
        self._check_success()
        if name not in (tables := list(self.facts["tables"])):
            raise InputError(
                f"There is no table {quoted(name)}. Choose from {some_of(tables, 10)}."
            )
        with scratch_file("table.parquet") as file:
            self._fetch(name, query | {"format": "parquet"}, file)
            return pd.read_parquet(file)

    def download(self, path: PathName, *, format: str = "tsv") -> Path:
        """Write a zip of what `gs.io.write` writes in this format, without loading the result."""
        self._check_success()
        return publish({Path(path): partial(self._fetch, "download", {"format": format})})[0]

    def _check_success(self) -> None:
        if self.wait().status != "succeeded":
            raise error_for({"job": self.id} | self.facts["error"])

    def _fetch(self, part: str, query: dict[str, Any], file: Path) -> None:
        self._connection.download("GET", f"{self._path}/{part}", file, params=query)


@dataclass(frozen=True)
class Order:
    """A request for a job. However often it is sent, its key makes the service run it once."""

    connection: Connection
    path: str
    body: dict[str, Any]
    key: str = field(default_factory=lambda: secrets.token_hex(16))

    def submit(self, patience: float | None = None) -> Job:
        headers = {"Prefer": "respond-async", "Idempotency-Key": self.key}
        facts = self.connection.json("POST", self.path, patience, json=self.body, headers=headers)
        return Job(self.connection, facts)

    def run(self, progress: Progress) -> Any:
        """The result. Ctrl-C, or an exception in `progress`, cancels the job."""
        job = None
        try:
            job = self.submit()
            job.wait(progress=progress)
        except ServiceError as error:
            if job is None:
                raise
            raise ServiceError(
                f"{error} Job {job.id} was not cancelled.", error.status, error.code, job.id
            ) from error
        except BaseException as stop:
            if job or not isinstance(stop, InputError):  # A refused order made no job.
                self._withdraw(job, stop)
            raise
        return job.result()

    def _withdraw(self, job: Job | None, stop: BaseException) -> None:
        try:
            # If the answer to the order never came, sending it again tells which job it made.
            job = job or self.submit(_PATIENCE_TO_CANCEL)
            self.connection.json("POST", f"{path_to('jobs', job.id)}/cancel", _PATIENCE_TO_CANCEL)
        except (ServiceError, InputError) as error:
            which = f"Job {job.id}" if job else "The job"
            stop.add_note(f"{which} may still run. {error}")


def check_progress(progress: Progress) -> None:
    if progress and progress is not True and not callable(progress):
        raise InputError("progress must be True, or a function of (done, total).")


@contextmanager
def _reporting(progress: Progress) -> Iterator[Callable[[Job], object]]:
    check_progress(progress)
    if progress is not True:
        yield lambda job: progress(round(job.progress * _STEPS), _STEPS) if progress else None
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=_STEPS, bar_format=layout, delay=0.9, miniters=0, leave=False) as bar:

        def draw(job: Job) -> None:
            bar.set_description_str(job.status, refresh=False)
            bar.update(round(job.progress * _STEPS) - bar.n)

        yield draw
