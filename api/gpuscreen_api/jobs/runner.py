"""Run the jobs that the queue hands over, each on a free device of its lane."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen_api.calls import JOBS
from gpuscreen_api.compute import running
from gpuscreen_api.documents import now
from gpuscreen_api.failures import as_failure
from gpuscreen_api.jobs.lifecycle import Active, Jobs
from gpuscreen_api.processes.child import TimeLimit
from gpuscreen_api.processes.devices import Device
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.records import Lane, Record

_MOMENT = 0.05


class _Leave(Exception):
    """The job is not to go on here: it has ended, or the server is stopping."""


class _TooSlow(Exception):
    """The job is holding up the quick lane."""


class Runner:
    def __init__(self, settings: Settings, jobs: Jobs, lanes: Mapping[Lane, list[Device]]) -> None:
        self._settings, self._jobs, self._lanes = settings, jobs, lanes
        self._next_in_line: list[Active] = []
        self._freed = threading.Condition()
        self._claims: dict[str, object] = {}
        self.stopping = False
        """No job starts once this is set."""
        self.interrupted = False
        """Running jobs are stopped once this is set. They run again after a restart."""

    def is_claimed(self, ticket: str) -> bool:
        return ticket in self._claims

    def unclaimed(self) -> list[Record]:
        records = (active.record for active in self._jobs.unfinished() if not self.stopping)
        return [record for record in records if not self.is_claimed(record.ticket)]

    def drain(self, seconds: float) -> None:
        """Start no more jobs, and let those running end."""
        self.stopping = True
        deadline = time.monotonic() + seconds
        while self._claims and time.monotonic() < deadline + 2:
            if time.monotonic() >= deadline:
                self.interrupted = True
            for active in self._jobs.unfinished():
                if active.job.status == "queued":
                    self._jobs.release_waiters(active)
            time.sleep(_MOMENT)
        self.interrupted = True
        for active in self._jobs.unfinished():
            self._jobs.release_waiters(active)

    def start_if_alone(self, record: Record) -> bool:
        """Spare a lone small job the queue, which would take as long as the job itself."""
        alone = [active.record.ticket for active in self._in_quick_lane()] == [record.ticket]
        if alone:
            threading.Thread(target=self.run, args=[record.ticket], daemon=True).start()
        return alone

    def _in_quick_lane(self) -> list[Active]:
        return [active for active in self._jobs.unfinished() if active.record.lane == "quick"]

    def run(self, ticket: str) -> None:
        claim = object()
        if self._claims.setdefault(ticket, claim) is not claim:
            return
        try:
            for active in self._jobs.unfinished():
                if active.record.ticket == ticket:
                    self._run(active)
        finally:
            del self._claims[ticket]

    def _run(self, active: Active) -> None:
        try:
            try:
                with self._device_for(active) as device:
                    self._compute(active, device)
            except (_Leave, _TooSlow) as reason:
                self._jobs.update(active, status="queued", started=None, progress=None, device=None)
                if isinstance(reason, _TooSlow):
                    self._jobs.move_to_main_lane(active)
        except Exception as error:
            if not self.interrupted:
                self._jobs.fail(active, as_failure(error))

    @contextmanager
    def _device_for(self, active: Active) -> Iterator[Device]:
        with self._freed:
            self._next_in_line.append(active)
            try:
                while not (device := self._take_device(active)):
                    self._freed.wait(_MOMENT)
            finally:
                self._next_in_line.remove(active)
        try:
            yield device
        finally:
            with self._freed:
                device.in_use.release()
                self._freed.notify_all()

    def _take_device(self, active: Active) -> Device | None:
        if self.stopping or active.job.finished:
            raise _Leave
        lane = active.record.lane
        rivals = (other for other in self._next_in_line if other.record.lane == lane)
        if active is not min(rivals, key=lambda other: (other.record.turn, other.job.created)):
            return None
        # Beside one that works, a broken device would take every queued job in turn and fail it.
        hopeless = all(device.broken for device in self._lanes[lane])
        usable = (device for device in self._lanes[lane] if device.ready or hopeless)
        return next((device for device in usable if device.in_use.acquire(blocking=False)), None)

    def _compute(self, active: Active, device: Device) -> None:
        self._jobs.update(active, status="running", started=now(), device=device.name)
        slow_from = time.monotonic() + self._settings.quick_seconds

        def watch(progress: float | None) -> None:
            if self.interrupted or active.job.finished:
                raise _Leave
            if time.monotonic() > slow_from and self._holds_up_quick_lane(active):
                raise _TooSlow
            if progress is not None and progress != active.job.progress:
                self._jobs.update(active, progress=progress)

        job, remedy = active.job, "Use fewer variables or permutations"
        with self._jobs.result_draft(active) as draft:
            outcome = device.child.call(
                running.run,
                self._jobs.stored(active.user, job.id, job.kind, job.request),
                self._overrides(active, device),
                draft,
                active.awaited,
                limit=TimeLimit(self._settings.max_job_seconds, "max_job_seconds", remedy),
                watch=watch,
            )
            self._jobs.succeed(active, draft, outcome)

    def _holds_up_quick_lane(self, active: Active) -> bool:
        in_lane = self._in_quick_lane()
        return active in in_lane and len(in_lane) > 1

    def _overrides(self, active: Active, device: Device) -> dict[str, Any]:
        if JOBS[active.job.kind].group != "screens":
            return {}
        cluster = self._settings.cluster if active.record.lane == "main" else None
        options = server_options(self._settings, device, active.job.request.options)
        return options | {"cluster": cluster}


def server_options(settings: Settings, device: Device, given: dict[str, Any]) -> dict[str, Any]:
    """The options of a screen that the server decides."""
    wanted, chosen = given.get("max_edges", ScreenOptions.max_edges), given.get("device", "auto")
    return {
        "max_edges": settings.max_edges if wanted is None else min(wanted, settings.max_edges),
        "device": device.default if chosen == "auto" else chosen,
        "memory_limit": settings.memory_limit,
    }
