"""Each user's jobs on disk. A job is accepted once its record is here, whatever the queue holds."""

import threading
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import structlog
from pydantic import BaseModel, ValidationError

from gpuscreen_api.documents import Job
from gpuscreen_api.failures import not_found
from gpuscreen_api.storage.folder import DataFolder

Lane = Literal["quick", "main"]

log = structlog.get_logger()


class Record(BaseModel):
    job: Job
    ticket: str
    """Its id in the queue. The job's id will not do: a reused Idempotency-Key gives it again."""
    lane: Lane
    turn: int
    """Its place in the lane; the lowest goes first."""
    interruptions: int = 0
    """How often the server has died while it ran."""


class Entry(NamedTuple):
    created: datetime
    finished: datetime | None
    status: str


class Records:
    """The methods block. An id from a request is looked up before it is made part of a path.

    Attributes:
        unfinished: What the last server left to do, with each job's user.
    """

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._entries: dict[str, dict[str, Entry]] = {}
        self._changing = threading.Lock()
        self.unfinished: list[tuple[str, Record]] = []
        for user in folder.users():
            for path in folder.part(user, "jobs").glob("*.json"):
                try:
                    record = Record.model_validate_json(path.read_bytes())
                except (OSError, ValidationError):
                    log.error("A job cannot be opened, and is left alone", path=str(path))
                    continue
                self._list(user, record.job)
                if not record.job.finished:
                    self.unfinished.append((user, record))
            for path in folder.part(user, "results").glob("[0-9a-f]" * 32 + ".zip"):
                if not self._path(user, path.stem).exists():  # a deletion was cut short
                    folder.remove(path)

    def _list(self, user: str, job: Job) -> None:
        with self._changing:
            entry = Entry(job.created, job.finished, job.status)
            self._entries.setdefault(user, {})[job.id] = entry

    def _path(self, user: str, id: str) -> Path:
        return self._folder.part(user, "jobs") / f"{id}.json"

    def result_file(self, user: str, id: str) -> Path:
        return self._folder.part(user, "results") / f"{id}.zip"

    def has(self, user: str, id: str) -> bool:
        return id in self._entries.get(user, ())

    def entries(self, user: str) -> dict[str, Entry]:
        with self._changing:
            return dict(self._entries.get(user, {}))

    def read(self, user: str, id: str) -> Job:
        try:
            if self.has(user, id):
                return Record.model_validate_json(self._path(user, id).read_bytes()).job
        except FileNotFoundError:  # deleted just now
            pass
        raise not_found("job", id, "GET /v1/jobs lists yours.")

    def write(self, user: str, record: Record) -> None:
        self._folder.write(self._path(user, record.job.id), record.model_dump_json().encode())
        self._list(user, record.job)

    def remove(self, user: str, id: str) -> None:
        self._folder.remove(self._path(user, id))
        with self._changing:
            self._entries[user].pop(id, None)
        self._folder.remove(self.result_file(user, id))
