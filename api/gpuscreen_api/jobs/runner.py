"""Run the jobs that the queue hands over, each on a free device of its lane."""

import time
from collections.abc import Mapping
from typing import Any

from gpuscreen_api.calls import JOBS, Call
from gpuscreen_api.compute import running
from gpuscreen_api.documents import now
from gpuscreen_api.failures import as_failure
from gpuscreen_api.jobs.lifecycle import Active, Jobs
from gpuscreen_api.jobs.pace import Pace
from gpuscreen_api.processes.child import TimeLimit
from gpuscreen_api.processes.devices import Device, Devices
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.records import Lane

_SECONDS_TO_STOP = 2


class _Stopped(Exception):
    """The job was cancelled, or the server is stopping."""


class _TooSlow(Exception):
    """The job is holding up the quick lane."""


class Runner:
    def __init__(self, settings: Settings, jobs: Jobs, lanes: Mapping[Lane, Devices]) -> None:
        self._settings, self._jobs, self._lanes = settings, jobs, lanes
        self.stopping = False
        """No job starts once this is set."""
        self.interrupted = False
        """Running jobs are stopped once this is set. They run again after a restart."""

    def drain(self, seconds: float) -> None:
        """Start no more jobs, and give those that are running `seconds` to end."""
        self.stopping = True
        deadline = time.monotonic() + seconds
        while self._jobs.unfinished("running") and time.monotonic() < deadline + _SECONDS_TO_STOP:
            if time.monotonic() >= deadline:
                self.interrupted = True
            for active in self._jobs.unfinished("queued"):
                self._jobs.release_waiters(active)
            time.sleep(0.05)
        self.interrupted = True
        for active in self._jobs.unfinished():
            self._jobs.release_waiters(active)

    def run(self, ticket: str) -> None:
        """Run the job with this ticket, unless it was cancelled in the queue."""
        for active in self._jobs.unfinished("queued"):
            if active.record.ticket == ticket:
                try:
                    self._run(active)
                except Exception as error:
                    if not self.interrupted:
                        self._jobs.fail(active, as_failure(error))

    def _run(self, active: Active) -> None:
        def check_still_wanted() -> None:
            if self.stopping or active.job.finished:
                raise _Stopped

        try:
            with self._lanes[active.record.lane].take(check_still_wanted) as device:
                self._compute(active, device)
        except (_Stopped, _TooSlow) as reason:
            self._jobs.update(active, status="queued", started=None, progress=None, device=None)
            if isinstance(reason, _TooSlow):
                self._jobs.move_to_main_lane(active)

    def _compute(self, active: Active, device: Device) -> None:
        active.pace = Pace()
        self._jobs.update(active, status="running", started=now(), device=device.name)
        slow_from = time.monotonic() + self._settings.quick_seconds

        def watch(progress: float | None) -> None:
            if self.interrupted or active.job.finished:
                raise _Stopped
            if time.monotonic() > slow_from and self._holds_up_quick_lane(active):
                raise _TooSlow
            if progress is not None and progress != active.job.progress:
                active.pace.note(progress)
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
        in_lane = self._jobs.unfinished(lane="quick")
        return active in in_lane and len(in_lane) > 1

    def _overrides(self, active: Active, device: Device) -> dict[str, Any]:
        if not (call := JOBS[active.job.kind]).kind:
            return {}
        cluster = self._settings.cluster if active.record.lane == "main" else None
        options = server_options(self._settings, call, device, active.job.request.options)
        return options | {"cluster": cluster}


def server_options(
    settings: Settings, call: Call, device: Device, given: dict[str, Any]
) -> dict[str, Any]:
    """The options that the server decides, for a call that has a kind."""
    asked = call.checked(given)
    options: dict[str, Any] = {
        "device": device.default if asked.device == "auto" else asked.device,
        "memory_limit": settings.memory_limit,
    }
    if hasattr(asked, "max_edges"):
        most = settings.max_edges
        options["max_edges"] = most if asked.max_edges is None else min(asked.max_edges, most)
    return options
