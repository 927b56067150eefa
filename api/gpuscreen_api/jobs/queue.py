"""The queue, on DBOS: which job runs next, and running it again after the server has died.

Only the thread of this module talks to the database, because DBOS blocks for as long as that is
down. The thread also brings the queue into line with the jobs on disk, so a job that is accepted
meanwhile, or whose queue is lost, still runs.
"""

import logging
import queue
import sqlite3
import threading
import time
from collections.abc import Mapping
from typing import Any, Protocol

import sqlalchemy
import structlog
from dbos import DBOS, DBOSConfig, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from gpuscreen.errors import InputError
from gpuscreen_api.failures import PREFIX
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.folder import DataFolder
from gpuscreen_api.storage.records import Lane, Record

# DBOS gives a job only to the version that queued it, so this never follows the package's.
_QUEUE_VERSION = "1"
_SECONDS_BETWEEN_CHECKS = 2.0

log = structlog.get_logger()


class Runner(Protocol):
    def run(self, ticket: str) -> None: ...

    def unclaimed(self) -> list[Record]:
        """The unfinished jobs that `run` is not handling."""

    def is_claimed(self, ticket: str) -> bool: ...


_runner: Runner


# DBOS would count a death of the server against a job that was only next in line.
@DBOS.workflow(name="run_job", max_recovery_attempts=None)
def _run_job(ticket: str, lane: str) -> None:
    DBOS.wake_queue(lane)
    _runner.run(ticket)
    DBOS.wake_queue(lane)


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "connect")
def _tune_sqlite(connection: Any, _: Any) -> None:
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA journal_mode=WAL")
        # A power cut may lose the last commits. The jobs' records restore them.
        connection.execute("PRAGMA synchronous=NORMAL")


class JobQueue:
    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self._url = settings.database_url
        sqlite = sqlalchemy.URL.create("sqlite", database=str(folder.root / "queue.sqlite"))
        self._config: DBOSConfig = {
            "name": "gpuscreen",
            "system_database_url": (
                self._url.get_secret_value() if self._url else sqlite.render_as_string()
            ),
            "application_version": _QUEUE_VERSION,
            "executor_id": "server",
            "serializer": DBOSPortableJSONSerializer(),
            "use_listen_notify": False,
            "log_level": "WARNING",
        }
        if self._url:
            self._config["dbos_system_schema"] = f"gpuscreen_{folder.id}"
        self._arrivals: queue.SimpleQueue[Record | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._keep, name="queue", daemon=True)
        self._stranded: set[str] = set()
        self._last_contact = time.monotonic()

    @property
    def reachable(self) -> bool:
        return time.monotonic() - self._last_contact < 3 * _SECONDS_BETWEEN_CHECKS

    def start(self, runner: Runner, processes: Mapping[Lane, int]) -> None:
        global _runner
        _runner = runner
        # With a handler of its own, DBOS's logger leaves the formatting to ours.
        logging.getLogger("dbos").addHandler(logging.NullHandler())
        try:
            DBOS(config=self._config)
            DBOS.launch()
            for lane, count in processes.items():
                # One job more waits at the door, since a poll takes longer than a small screen.
                DBOS.register_queue(lane, worker_concurrency=count + 1, polling_interval_sec=0.2)
        except Exception as error:
            DBOS.destroy()
            reason = " ".join(str(getattr(error, "orig", None) or error).split())[:200]
            remedy = (
                f"Check {PREFIX}DATABASE_URL, and that gpuscreen[postgres] is installed."
                if self._url
                else "Free some space, or delete queue.sqlite*, which is rebuilt from the jobs."
            )
            raise InputError(f"The queue cannot be opened ({reason}). {remedy}") from None
        self._last_contact = time.monotonic()
        self._thread.start()

    def add(self, record: Record) -> None:
        self._arrivals.put(record)

    def close(self) -> None:
        if self._thread.is_alive():
            self._arrivals.put(None)
            self._thread.join(_SECONDS_BETWEEN_CHECKS)
            DBOS.destroy()

    def _keep(self) -> None:
        due = 0.0
        while True:
            try:
                if (wait := due - time.monotonic()) <= 0:
                    due = time.monotonic() + _SECONDS_BETWEEN_CHECKS
                    self._reconcile()
                elif record := self._arrivals.get(timeout=wait):
                    self._enqueue(record)
                else:
                    return
                self._last_contact = time.monotonic()
            except queue.Empty:
                pass
            except Exception as error:
                log.error("The queue failed, and will be tried again", cause=str(error)[:500])

    def _enqueue(self, record: Record) -> None:
        with SetWorkflowID(record.ticket), SetEnqueueOptions(priority=record.turn):
            DBOS.enqueue_workflow(record.lane, _run_job, record.ticket, record.lane)
        DBOS.wake_queue(record.lane)

    def _reconcile(self) -> None:
        rows = DBOS.list_workflows(load_input=False, load_output=False)
        statuses = {row.workflow_id: row.status for row in rows}
        waiting = {record.ticket: record for record in _runner.unclaimed()}
        claimed = set(filter(_runner.is_claimed, statuses))
        queued = {ticket for ticket in waiting if statuses.get(ticket) == "ENQUEUED"}
        # A row stays pending if its end could not be written, and for a moment in any case.
        unattended = {ticket for ticket in statuses if statuses[ticket] == "PENDING"} - claimed
        self._stranded = unattended - self._stranded
        sound = claimed | queued | self._stranded
        if spent := statuses.keys() - sound:
            DBOS.delete_workflows(list(spent))
        for ticket in sorted(waiting.keys() - sound, key=lambda ticket: waiting[ticket].turn):
            self._enqueue(waiting[ticket])
