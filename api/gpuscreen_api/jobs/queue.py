"""The queue. DBOS orders the jobs, limits how many run, and restarts those that a crash cut off."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import anyio
import sqlalchemy
import structlog
from dbos import (
    DBOS,
    DBOSClient,
    DBOSConfig,
    DBOSPortableJSONSerializer,
    SetEnqueueOptions,
    SetWorkflowID,
)
from sqlalchemy.exc import SQLAlchemyError

from gpuscreen.errors import InputError
from gpuscreen_api.failures import PREFIX
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.folder import DataFolder
from gpuscreen_api.storage.records import Lane, Record

# DBOS gives a job only to the version that queued it, so this never follows the package's.
_QUEUE_VERSION = "1"
_SECONDS_TO_ANSWER = 3

log = structlog.get_logger()


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def _tune_sqlite(connection: Any, _: Any) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA journal_mode=WAL")
        # A power cut may lose the last commits. The jobs' records restore them.
        connection.execute("PRAGMA synchronous=NORMAL")


class JobQueue:
    """A DBOS queue for each lane.

    DBOS blocks while its database is down, and jobs must still be accepted then. So `add` and
    `restore` return at once, and one thread does their writing, in order.
    """

    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self._postgres = settings.database_url
        self._file = folder.root / "queue.sqlite"
        sqlite = sqlalchemy.URL.create("sqlite", database=str(self._file))
        self._url = (
            self._postgres.get_secret_value() if self._postgres else sqlite.render_as_string()
        )
        self._schema = f"gpuscreen_{folder.id}"
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def start(
        self, run: Callable[[str], None], slots: Mapping[Lane, int], unfinished: list[Record]
    ) -> None:
        """Have `run` called with each job's ticket, for at most `slots` jobs of a lane at once."""

        # DBOS's own count of attempts would include those in which the job only waited to start.
        @DBOS.workflow(name="run_job", max_recovery_attempts=None)
        def run_job(ticket: str, lane: str) -> None:
            run(ticket)
            self._tasks.put(partial(_start_next, lane))

        self._workflow = run_job
        config: DBOSConfig = {
            "name": "gpuscreen",
            "system_database_url": self._url,
            "dbos_system_schema": self._schema,  # SQLite has none, and ignores it
            "application_version": _QUEUE_VERSION,
            "executor_id": "server",
            "serializer": DBOSPortableJSONSerializer(),
            "use_listen_notify": False,
            "log_level": "WARNING",
        }
        # With a handler of its own, DBOS's logger leaves the formatting to ours.
        logging.getLogger("dbos").addHandler(logging.NullHandler())
        try:
            if not self._postgres:
                _discard_if_damaged(self._file)
            DBOS(config=config)
            DBOS.launch()
            for lane in slots:  # Nothing may start out of turn while the queue is restored.
                DBOS.register_queue(lane, worker_concurrency=0, polling_interval_sec=0.2)
            self._restore(unfinished)
            for lane, count in slots.items():
                DBOS.register_queue(lane, worker_concurrency=count, polling_interval_sec=0.2)
        except Exception as error:
            reason = " ".join(str(getattr(error, "orig", None) or error).split())[:200]
            remedy = (
                f"Check {PREFIX}DATABASE_URL, and that gpuscreen[postgres] is installed."
                if self._postgres
                else "Free some space, or delete queue.sqlite*, which is rebuilt from the jobs."
            )
            raise InputError(f"The queue cannot be opened ({reason}). {remedy}") from None
        self._probe = DBOSClient(
            system_database_url=self._url,
            dbos_system_schema=self._schema,
            retry_connection_errors=False,
        )
        threading.Thread(target=self._write, name="queue", daemon=True).start()

    def add(self, record: Record) -> None:
        self._tasks.put(partial(self._enqueue, record))

    def restore(self, unfinished: list[Record]) -> None:
        """Drop the rows that have ended, and add the jobs that a lost or failed write left out."""
        self._tasks.put(partial(self._restore, unfinished))

    async def is_reachable(self) -> bool:
        with anyio.move_on_after(_SECONDS_TO_ANSWER), suppress(SQLAlchemyError):
            await anyio.to_thread.run_sync(self._probe.list_queues, abandon_on_cancel=True)
            return True
        return False

    def close(self) -> None:
        self._tasks.put(None)
        DBOS.destroy(destroy_registry=True)

    def _write(self) -> None:
        while task := self._tasks.get():
            try:
                task()
            except Exception as error:
                log.error("The queue failed, and will be restored", cause=str(error)[:500])

    def _enqueue(self, record: Record) -> None:
        with SetWorkflowID(record.ticket), SetEnqueueOptions(priority=record.turn):
            DBOS.enqueue_workflow(record.lane, self._workflow, record.ticket, record.lane)
        DBOS.wake_queue(record.lane)

    def _restore(self, unfinished: list[Record]) -> None:
        rows = DBOS.list_workflows(load_input=False, load_output=False)
        queued = {row.workflow_id for row in rows if row.status in ("ENQUEUED", "PENDING")}
        DBOS.delete_workflows([row.workflow_id for row in rows if row.workflow_id not in queued])
        for record in sorted(unfinished, key=lambda record: record.job.created):
            if record.ticket not in queued:
                self._enqueue(record)


def _discard_if_damaged(file: Path) -> None:
    """Nothing is lost, since the queue is rebuilt from the jobs' records."""
    try:
        with closing(sqlite3.connect(file)) as database:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        verdict = str(error)
    if verdict != "ok":
        log.warning(f"{file.name} is damaged, and will be rebuilt from the jobs", cause=verdict)
        for part in file.parent.glob(f"{file.name}*"):
            part.unlink()


def _start_next(lane: str) -> None:
    """Spare the next job a wait for DBOS's poll. A slot is free once the last end is written."""
    time.sleep(0.005)
    DBOS.wake_queue(lane)
