"""The parts of a running service, and the order in which they start and stop."""

import asyncio
import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from weakref import WeakValueDictionary

import structlog

from gpuscreen_api.documents import now
from gpuscreen_api.failures import over_limit
from gpuscreen_api.jobs.lifecycle import Jobs
from gpuscreen_api.jobs.queue import JobQueue
from gpuscreen_api.jobs.runner import Runner
from gpuscreen_api.metrics import Metrics
from gpuscreen_api.processes.child import Child, TimeLimit
from gpuscreen_api.processes.devices import Device, device_for_small_jobs, find_devices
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
    *("gpuscreen_api.compute.paging", "gpuscreen_api.compute.figures"),
    *("gpuscreen.io.writers.networks", "scipy.optimize"),
]

log = structlog.get_logger()


class Service:
    """Everything behind the routes.

    Attributes:
        readers: Parse uploads.
        viewers: Make pages, downloads and figures from results, so that uploads do not delay them.
        estimator: Probes on the first device, beside any job that is running there.
        parsing: A lock for each user and dataset, so that like uploads at once are parsed once.
    """

    def __init__(self, settings: Settings, folder: DataFolder, metrics: Metrics) -> None:
        def new_child(environment: Mapping[str, str] | None = None) -> Child:
            return Child(folder.scratch, settings.max_memory_bytes, environment)

        self.settings, self.folder = settings, folder
        self.datasets = Datasets(folder)
        self.queue = JobQueue(settings, folder)
        self.jobs = Jobs(settings, folder, self.datasets, metrics, self._dispatch)
        self.lanes: dict[Lane, list[Device]] = {
            "quick": [device_for_small_jobs(new_child)],
            "main": find_devices(settings.devices, new_child),
        }
        self.runner = Runner(settings, self.jobs, self.lanes)
        self.readers = Pool(settings.helpers, new_child, _FOR_READERS)
        self.viewers = Pool(settings.helpers, new_child, _FOR_VIEWERS)
        self.estimator = Pool(1, partial(new_child, self.lanes["main"][0].child.environment), [])
        self.request_limit = TimeLimit(
            settings.max_request_seconds, "max_request_seconds", "Ask for less at once"
        )
        self._requests: Counter[str] = Counter()
        self.parsing: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
        self._closed = threading.Event()
        self._add_gauges(metrics)

    @property
    def devices(self) -> list[Device]:
        return list(itertools.chain(*self.lanes.values()))

    def start(self) -> None:
        for lane, own in self.lanes.items():
            for device in own:
                device.start(lane)
        self.queue.start(self.runner, {lane: len(own) for lane, own in self.lanes.items()})
        threading.Thread(target=self._sweep, name="sweep", daemon=True).start()
        threading.Thread(target=self._keep_helpers_warm, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.runner.drain(0)
        self.jobs.sweep(None)
        for device in self.devices:
            device.close()
        for helpers in (self.readers, self.viewers, self.estimator):
            helpers.close()
        self.queue.close()

    @contextmanager
    def attending(self, user: str) -> Iterator[None]:
        """Count a request that holds a body or waits for a helper. For the event loop only."""
        if self._requests[user] >= (most := self.settings.max_requests):
            what = f"You have the limit of {most:,} uploads and downloads under way"
            raise over_limit(429, "max_requests", what, "Wait for one").retry(1)
        self._requests[user] += 1
        try:
            yield
        finally:
            self._requests[user] -= 1

    def _dispatch(self, record: Record) -> None:
        if not self.runner.start_if_alone(record):
            self.queue.add(record)

    def _keep_helpers_warm(self) -> None:
        """After the compute processes, which they would slow down."""
        while not self._closed.wait(0.5):
            if all(device.ready for device in self.devices):
                self.readers.keep_one_warm()
                self.viewers.keep_one_warm()

    def _sweep(self) -> None:
        days = self.settings.retention_days
        while not self._closed.is_set():
            try:
                cut = now() - timedelta(days) if days else None
                self.jobs.sweep(cut)
                self.datasets.sweep(cut.timestamp() if cut else None)
            except Exception:
                log.exception("The sweep of the data directory failed")
            self._closed.wait(_SECONDS_BETWEEN_SWEEPS)

    def _add_gauges(self, metrics: Metrics) -> None:
        def count(lane: str, status: str) -> int:
            return sum(
                (a.record.lane, a.job.status) == (lane, status) for a in self.jobs.unfinished()
            )

        jobs = metrics.gauge("jobs_unfinished", "Jobs queued or running.", "lane", "status")
        ready = metrics.gauge("compute_ready", "1 if the process is warm.", "lane", "device")
        starts = metrics.gauge("compute_starts", "How often it was started.", "lane", "device")
        for lane, own in self.lanes.items():
            for status in ("queued", "running"):
                jobs.labels(lane, status).set_function(partial(count, lane, status))
            for device in own:
                ready.labels(lane, device.name).set_function(partial(getattr, device, "ready"))
                starts.labels(lane, device.name).set_function(partial(getattr, device, "starts"))
        metrics.gauge("storage_bytes", "Stored for all users.").set_function(self.folder.used_bytes)
        metrics.gauge("disk_free_bytes", "Free on the disk.").set_function(self.folder.free_bytes)
