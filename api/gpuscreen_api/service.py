"""The parts of a running service, and the order in which they start and stop."""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import structlog

from gpuscreen_api.documents import now
from gpuscreen_api.failures import over_limit
from gpuscreen_api.jobs.lifecycle import Jobs
from gpuscreen_api.jobs.queue import JobQueue
from gpuscreen_api.jobs.runner import Runner
from gpuscreen_api.metrics import Metrics
from gpuscreen_api.processes.child import Child, TimeLimit
from gpuscreen_api.processes.devices import Devices, find_devices
from gpuscreen_api.processes.pool import Pool
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.datasets import Datasets
from gpuscreen_api.storage.folder import DataFolder
from gpuscreen_api.storage.records import Lane, Record

_SECONDS_BETWEEN_SWEEPS = 60
_FOR_READERS = [
    "gpuscreen_api.compute.reading",
    *("gpuscreen.io.formats.text", "gpuscreen.io.table.kernels", "gpuscreen.io.formats.columnar"),
]
_FOR_VIEWERS = [
    *(
        "gpuscreen_api.compute.paging",
        "gpuscreen_api.compute.figures",
        "gpuscreen_api.compute.samples",
    ),
    "gpuscreen_api.compute.exploring",
    *("gpuscreen.io.writers.networks", "scipy.optimize"),
]

log = structlog.get_logger()


class Service:
    """Everything behind the routes.

    Attributes:
        readers: Parse uploads.
        viewers: Make pages, downloads and figures from results, so that uploads do not delay them.
        estimator: Makes estimates on the first device, beside any job that is running there.
        parsing: A lock for each user and dataset, so that equal uploads are parsed only once.
    """

    def __init__(self, settings: Settings, folder: DataFolder, metrics: Metrics) -> None:
        self.settings, self.folder = settings, folder
        self._children: list[Child] = []
        self.datasets = Datasets(folder)
        self.queue = JobQueue(settings, folder)
        self.jobs = Jobs(settings, folder, self.datasets, metrics, self.queue.add)
        self.lanes: dict[Lane, Devices] = {
            "quick": Devices(find_devices("cpu", self._new_child)),
            "main": Devices(find_devices(settings.devices, self._new_child)),
        }
        self.devices = [*self.lanes["quick"], *self.lanes["main"]]
        self.runner = Runner(settings, self.jobs, self.lanes)
        self.readers = Pool([self._new_child({}) for _ in range(settings.helpers)], _FOR_READERS)
        self.viewers = Pool([self._new_child({}) for _ in range(settings.helpers)], _FOR_VIEWERS)
        self.estimator = Pool([self._new_child(self.lanes["main"][0].child.environment)], [])
        self.request_limit = TimeLimit(
            settings.max_request_seconds, "max_request_seconds", "Ask for less at once"
        )
        self._requests: Counter[str] = Counter()
        self.parsing: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._closed = threading.Event()
        self._add_gauges(metrics)

    def _new_child(self, environment: Mapping[str, str]) -> Child:
        child = Child(self.folder.scratch, self.settings.max_memory_bytes, environment)
        self._children.append(child)
        return child

    def start(self) -> None:
        for lane, devices in self.lanes.items():
            for device in devices:
                _in_background(device.keep_warm, lane, self._closed)
        slots = {lane: len(devices) for lane, devices in self.lanes.items()}
        self.queue.start(self.runner.run, slots, self._records())
        _in_background(self._sweep)
        _in_background(self.readers.start_one)
        _in_background(self.viewers.start_one)

    def close(self) -> None:
        self._closed.set()
        self.runner.drain(0)
        self.jobs.sweep(None)
        for child in self._children:
            child.close()
        self.queue.close()

    @contextmanager
    def counted_request(self, user: str) -> Iterator[None]:
        """Count a request that holds a body or waits for a helper. For the event loop only."""
        if self._requests[user] >= (most := self.settings.max_requests):
            what = f"You have the limit of {most:,} uploads and downloads under way"
            raise over_limit(429, "max_requests", what, "Wait for one").retry(1)
        self._requests[user] += 1
        try:
            yield
        finally:
            self._requests[user] -= 1

    def _records(self) -> list[Record]:
        return [active.record for active in self.jobs.unfinished()]

    def _sweep(self) -> None:
        days = self.settings.retention_days
        while not self._closed.is_set():
            try:
                self.queue.restore(self._records())
                cut = now() - timedelta(days) if days else None
                self.jobs.sweep(cut)
                self.datasets.sweep(cut.timestamp() if cut else None)
            except Exception:
                log.exception("The sweep of the data directory failed")
            self._closed.wait(_SECONDS_BETWEEN_SWEEPS)

    def _add_gauges(self, metrics: Metrics) -> None:
        def count(status: str, lane: Lane) -> int:
            return len(self.jobs.unfinished(status, lane))

        jobs = metrics.gauge("jobs_unfinished", "Jobs queued or running.", "lane", "status")
        ready = metrics.gauge("compute_ready", "1 if the process is warm.", "lane", "device")
        starts = metrics.gauge("compute_starts", "How often it was started.", "lane", "device")
        for lane, devices in self.lanes.items():
            for status in ("queued", "running"):
                jobs.labels(lane, status).set_function(partial(count, status, lane))
            for device in devices:
                ready.labels(lane, device.name).set_function(partial(getattr, device, "ready"))
                starts.labels(lane, device.name).set_function(partial(getattr, device, "starts"))
        metrics.gauge("storage_bytes", "Stored for all users.").set_function(self.folder.used_bytes)
        metrics.gauge("disk_free_bytes", "Free on the disk.").set_function(self.folder.free_bytes)


def _in_background(function: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
