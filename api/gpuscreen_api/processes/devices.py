"""One warm compute process for each device."""

import importlib.util
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Literal

import structlog

from gpuscreen_api.compute import running
from gpuscreen_api.failures import Failure, as_failure
from gpuscreen_api.processes.child import Child, TimeLimit
from gpuscreen_api.processes.environment import for_screens

NewChild = Callable[[Mapping[str, str]], Child]

_WARM_UP = TimeLimit(900, "max_job_seconds", "Run `gpuscreen doctor`")
_SECONDS_BETWEEN_CHECKS = 0.2
_TRIES_BEFORE_BROKEN = 3
_SECONDS_AFTER_A_FAILURE = 15
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
# For glibc. Fetching memory from the system again adds 100 ms to a screen with a million edges.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}

log = structlog.get_logger()


class Device:
    """A compute process, which is started and warmed again whenever it has died.

    Attributes:
        default: The option `device` of a job that leaves the choice to the server.
        in_use: Held by a job, or while the process warms up.
    """

    def __init__(self, name: str, default: Literal["auto", "cpu", "gpu"], child: Child) -> None:
        self.name, self.default, self.child = name, default, child
        self.starts = 0
        self._failures = 0
        self._warm_pid: int | None = None
        self.in_use = threading.Lock()

    @property
    def ready(self) -> bool:
        return self._warm_pid is not None and self.child.pid == self._warm_pid

    @property
    def broken(self) -> bool:
        return self._failures >= _TRIES_BEFORE_BROKEN

    def keep_warm(self, lane: str, closed: threading.Event) -> None:
        """Start the process whenever it is not ready, until `closed` is set."""
        structlog.contextvars.bind_contextvars(lane=lane, device=self.name)
        while not closed.is_set():
            if not self.ready:
                with self.in_use:
                    self._warm_up()
            closed.wait(_SECONDS_AFTER_A_FAILURE if self.broken else _SECONDS_BETWEEN_CHECKS)

    def _warm_up(self) -> None:
        self.starts += 1
        try:
            kernel = self.child.call(running.warm_up, self.default, limit=_WARM_UP)
        except (Failure, OSError) as error:
            self.child.kill()  # It would remember that the device did not work.
            failure = as_failure(error)
            self._failures += 1 if failure.code == "crash" else _TRIES_BEFORE_BROKEN
            if failure.code != "unavailable":  # The server is stopping.
                log.error("The kernels did not run", cause=failure.cause or failure.detail)
        else:
            self._warm_pid, self._failures = self.child.pid, 0
            log.info("Compute process ready", kernel=kernel, pid=self._warm_pid)


class Devices(list[Device]):
    """The devices of one lane."""

    def __init__(self, devices: list[Device]) -> None:
        super().__init__(devices)
        self._first_in_line = threading.Lock()

    @contextmanager
    def take(self, watch: Callable[[], None]) -> Iterator[Device]:
        """Wait for a device that is warm and free. `watch` raises to end the wait.

        The queue lets through a job for each device, so one waits only while a device is not ready.
        """
        with self._first_in_line:
            watch()
            while not (device := self._acquire()):
                time.sleep(0.05)
                watch()
        try:
            yield device
        finally:
            device.in_use.release()

    def _acquire(self) -> Device | None:
        # Beside one that works, a broken device would take every queued job in turn and fail it.
        none_works = all(device.broken for device in self)
        usable = (device for device in self if device.ready or none_works)
        return next((device for device in usable if device.in_use.acquire(blocking=False)), None)


def find_devices(setting: str, new_child: NewChild) -> list[Device]:
    """The devices that GPUSCREEN_DEVICES names. The server itself never touches a GPU."""
    needed = for_screens()
    if setting == "cpu":
        return [Device("cpu", "cpu", new_child(needed | _NO_GPU | _KEEP_FREED_MEMORY))]
    if setting != "auto":
        indices = list(dict.fromkeys(map(int, setting.split(","))))
    elif importlib.util.find_spec("cupy"):
        with closing(new_child(needed)) as probe:
            indices = list(range(probe.call(running.count_gpus, limit=_WARM_UP)))
    else:
        indices = []
    # A batch system gives a job its GPUs by this variable, and the indices count among those.
    given = dict(enumerate(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))))
    if given and not given.keys() >= set(indices):
        raise Failure(422, "device", "GPUSCREEN_DEVICES names a GPU beyond CUDA_VISIBLE_DEVICES.")
    alone = {k: {"CUDA_VISIBLE_DEVICES": given.get(k, str(k))} for k in indices}
    gpus = [Device(f"gpu {k}", "gpu", new_child(needed | alone[k])) for k in indices]
    return gpus or [Device("cpu", "auto", new_child(needed))]
