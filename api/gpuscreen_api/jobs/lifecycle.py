"""The life of a job: accepted, queued, ended, deleted."""

import asyncio
import hashlib
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import structlog

from gpuscreen.errors import InputError
from gpuscreen_api.calls import JOBS, Call
from gpuscreen_api.compute.running import Outcome
from gpuscreen_api.compute.stored import StoredInput, StoredJob
from gpuscreen_api.documents import Job, JobInput, JobRequest, Page, Problem, TableLink, now
from gpuscreen_api.failures import Failure, over_limit
from gpuscreen_api.jobs.admission import admit
from gpuscreen_api.jobs.pace import Pace
from gpuscreen_api.metrics import Metrics
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.datasets import Datasets
from gpuscreen_api.storage.folder import DataFolder, discard
from gpuscreen_api.storage.records import Lane, Record, Records

MOST_INTERRUPTIONS = 5

log = structlog.get_logger()


@dataclass(eq=False)
class Active:
    """A job that has not ended, or whose end is not yet on disk."""

    user: str
    record: Record
    over: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the job ends or the server stops."""
    awaited: bool = False
    """Whether a request wants the result as soon as there is one."""
    answer: bytes | None = None
    pace: Pace = field(default_factory=Pace)

    @property
    def job(self) -> Job:
        return self.record.job

    @property
    def order(self) -> tuple[int, datetime]:
        """The queue starts the lowest of a lane first."""
        return self.record.turn, self.job.created


def job_id(user: str, idempotency_key: str | None) -> str:
    """The key decides the id, so no table of keys has to outlast a crash."""
    if idempotency_key is None:
        return secrets.token_hex(16)
    return hashlib.sha256(f"{user}:{idempotency_key}".encode()).hexdigest()[:32]


class Jobs:
    """Make it on the event loop. The methods block, but for `active`, `unfinished` and `state`."""

    def __init__(
        self,
        settings: Settings,
        folder: DataFolder,
        datasets: Datasets,
        metrics: Metrics,
        enqueue: Callable[[Record], None],
    ) -> None:
        self._settings, self._folder, self._datasets = settings, folder, datasets
        self._metrics, self._enqueue = metrics, enqueue
        self._records = Records(folder)
        self._changing = threading.RLock()
        self._active: dict[tuple[str, str], Active] = {}
        self._loop = asyncio.get_running_loop()
        while self._records.unfinished:
            user, record = self._records.unfinished.pop()
            for item in record.job.request.inputs:
                datasets.hold(user, item.dataset)
            active = self._active[user, record.job.id] = Active(user, record)
            if record.ticket in folder.leftovers:
                self._count_interruption(active)

    def _count_interruption(self, active: Active) -> None:
        active.record.interruptions += 1
        if active.record.interruptions < MOST_INTERRUPTIONS:
            self._save(active.user, active.record)
        else:
            detail = (
                f"The server died {MOST_INTERRUPTIONS} times while this job ran. Ask the operator "
                "why, and submit it again."
            )
            self.fail(active, Failure(500, "crash", detail))

    @contextmanager
    def result_draft(self, active: Active) -> Iterator[Path]:
        """If the server dies, this file tells the next one which job was running."""
        draft = self._folder.scratch / active.record.ticket
        try:
            draft.touch()
            yield draft
        finally:
            discard(draft)

    def active(self, user: str, id: str) -> Active | None:
        return self._active.get((user, id))

    def unfinished(self, status: str | None = None, lane: Lane | None = None) -> list[Active]:
        """Those of all users; if a status or a lane is given, only those in it."""
        jobs = (active for active in self._active.copy().values() if not active.job.finished)
        return [a for a in jobs if status in (None, a.job.status) and lane in (None, a.record.lane)]

    def has(self, user: str, id: str) -> bool:
        return self._records.has(user, id)

    def get(self, user: str, id: str) -> Job:
        active = self.active(user, id)
        return self.state(active) if active else self._records.read(user, id)

    def state(self, active: Active) -> Job:
        """The job, with its place in the queue or its times. Those are never stored."""
        job = active.job
        if job.status == "queued":
            waiting = self.unfinished("queued", active.record.lane)
            place = 1 + sum(other.order < active.order for other in waiting)
            return job.model_copy(update={"queue_place": place})
        if job.status == "running" and job.started:
            seconds = round((now() - job.started).total_seconds(), 1)
            times = {"seconds_running": seconds, "seconds_left": active.pace.seconds_left}
            return job.model_copy(update=times)
        return job

    def page(self, user: str, status: str | None, offset: int, limit: int) -> Page[Job]:
        entries = self._records.entries(user)
        live = {a.job.id: a.job.status for a in self._active.copy().values() if a.user == user}
        ids = [id for id, entry in entries.items() if status in (None, live.get(id, entry.status))]
        ids.sort(key=lambda id: entries[id].created, reverse=True)
        items = []
        for id in ids[offset : offset + limit]:
            with suppress(Failure):  # deleted just now
                items.append(self.get(user, id))
        return Page[Job](total=len(ids), offset=offset, limit=limit, items=items)

    def stored(self, user: str, id: str, kind: str, request: JobRequest) -> StoredJob:
        def source(item: JobInput) -> StoredInput:
            return self._datasets.as_input(user, item.dataset, item.name, item.sample_info)

        keywords = [each.name for each in JOBS[kind].keyword_inputs] if kind in JOBS else []
        data = [item for item in request.inputs if item.field not in keywords]
        return StoredJob(
            id,
            kind,
            request.options,
            self._records.result_file(user, id),
            list(map(source, data)),
            [item.name for item in data],
            request.treatment_names,
            {item.field: source(item) for item in request.inputs if item.field in keywords},
        )

    def check_room(self, user: str) -> None:
        """Refuse a job that the queue or the storage has no room for."""
        if sum(active.user == user for active in self.unfinished()) >= self._settings.max_queue:
            what = f"You have the limit of {self._settings.max_queue:,} unfinished jobs"
            raise over_limit(429, "max_queue", what, "Wait for one, cancel one").retry(5)
        self._folder.check_room(user)

    def submit(
        self, user: str, id: str, call: Call, request: JobRequest, awaited: bool
    ) -> Active | Job:
        """Accept a job, or give the one that has this id."""
        with self._changing, ExitStack() as undo:
            if self.has(user, id):
                if _identity(self.get(user, id).request) != _identity(request):
                    raise InputError(
                        "This Idempotency-Key was used for a different request. Give each "
                        "request a key of its own."
                    )
                return self.active(user, id) or self.get(user, id)
            self.check_room(user)
            for item in request.inputs:
                self._datasets.hold(user, item.dataset)
                undo.callback(self._datasets.release, user, item.dataset)
            lane = admit(user, call, request, self._datasets, self._settings)
            job = Job(id=id, kind=call.name, created=now(), request=request)
            record = Record(job=job, ticket=_ticket(), lane=lane, turn=self._next_turn(user, lane))
            self._records.write(user, record)
            active = self._active[user, id] = Active(user, record, awaited=awaited)
            undo.pop_all()
            self._enqueue(record)
        log.info("Job accepted", job=id, kind=call.name, lane=lane, user=user)
        return active

    def _next_turn(self, user: str, lane: Lane) -> int:
        """Users take turns, so that one's thousand jobs do not hold up another's first."""
        others = self.unfinished(lane=lane)
        taken = [active.record.turn for active in others if active.user == user]
        # After the current turn, or callers who submit one job at a time would always go first.
        return 1 + max(taken or [min((active.record.turn for active in others), default=0)])

    def update(self, active: Active, **fields: Any) -> None:
        """The document is replaced, so that readers need no lock."""
        with self._changing:
            if not active.job.finished:
                active.record.job = active.job.model_copy(update=fields)

    def move_to_main_lane(self, active: Active) -> None:
        with self._changing:
            if not active.job.finished:
                record = active.record
                record.turn = self._next_turn(active.user, "main")
                record.lane, record.ticket = "main", _ticket()
                self._records.write(active.user, record)
                self._enqueue(record)

    def succeed(self, active: Active, draft: Path, outcome: Outcome) -> None:
        tables = {name: TableLink(**link) for name, link in outcome.tables.items()}
        with self._changing:
            if not active.job.finished:
                self._folder.install(draft, self._records.result_file(active.user, active.job.id))
                active.answer = outcome.answer
                self._end(active, status="succeeded", progress=1.0, tables=tables)

    def fail(self, active: Active, failure: Failure) -> None:
        with self._changing:
            if not active.job.finished:
                status = "cancelled" if failure.code == "cancelled" else "failed"
                self._end(active, status=status, error=Problem.of(failure.about(job=active.job.id)))
        if failure.cause:
            log.error("A job met a fault", job=active.job.id, cause=failure.cause)

    def _end(self, active: Active, **fields: Any) -> None:
        ended = active.job.model_copy(update=fields | {"finished": now()})
        saved = self._save(active.user, active.record.model_copy(update={"job": ended}))
        for item in ended.request.inputs:
            self._datasets.release(active.user, item.dataset)
        active.record.job = ended
        if saved:
            del self._active[active.user, ended.id]
        self.release_waiters(active)
        self._metrics.count_job(ended)
        reason = {"reason": ended.error.code} if ended.error else {}
        log.info("Job ended", job=ended.id, status=ended.status, user=active.user, **reason)

    def _save(self, user: str, record: Record) -> bool:
        """On a full disk the end is known in memory, and `sweep` writes it later."""
        try:
            self._records.write(user, record)
        except OSError as error:
            log.error("A job's record was not written", job=record.job.id, cause=error.strerror)
            return False
        return True

    def release_waiters(self, active: Active) -> None:
        self._loop.call_soon_threadsafe(active.over.set)

    def cancel(self, user: str, id: str) -> Job:
        with self._changing:  # A job is listed a moment before it is active.
            if active := self.active(user, id):
                detail = "The job was cancelled. Submit it again."
                self.fail(active, Failure(409, "cancelled", detail))
            return self.get(user, id)

    def delete(self, user: str, id: str) -> None:
        with self._changing:
            self.cancel(user, id)
            self._records.remove(user, id)
            self._active.pop((user, id), None)

    def delete_made_from(self, user: str, datasets: list[str]) -> set[str]:
        """Delete the jobs that used any of these datasets, and give the others that they used."""
        used = set[str]()
        for id in self._records.entries(user):
            with suppress(Failure):  # deleted just now
                inputs = {item.dataset for item in self.get(user, id).request.inputs}
                if not inputs.isdisjoint(datasets):
                    self.delete(user, id)
                    used |= inputs
        return used.difference(datasets)

    def sweep(self, finished_before: datetime | None) -> None:
        """Write the ends that a full disk held up, and apply the retention if there is one."""
        with self._changing:
            for key, active in list(self._active.items()):
                if active.job.finished and self._save(active.user, active.record):
                    del self._active[key]
        if finished_before is None:
            return
        for user in self._folder.users():
            for id, entry in self._records.entries(user).items():
                if entry.finished and entry.finished < finished_before:
                    with self._changing:
                        if self.has(user, id) and self.get(user, id).created == entry.created:
                            self.delete(user, id)


def _ticket() -> str:
    return secrets.token_hex(16)


def _identity(request: JobRequest) -> dict[str, Any]:
    """What a repeated request must match. Names are left out, since datasets fill them in."""
    return request.model_dump(mode="json", exclude={"inputs": {"__all__": {"name"}}})
