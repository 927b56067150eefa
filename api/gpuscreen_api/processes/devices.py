"""One warm compute process for each device."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Literal

import structlog

from gpuscreen_api.compute import running
from gpuscreen_api.failures import Failure
from gpuscreen_api.processes.child import Child, TimeLimit

NewChild = Callable[[Mapping[str, str]], Child]

_WARM_UP = TimeLimit(900, "max_job_seconds", "Run `gpuscreen doctor`")
_SECONDS_BETWEEN_CHECKS = 0.2
_TRIES_BEFORE_BROKEN = 3
_SECONDS_AFTER_A_FAILURE = 15
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
# For glibc. Fetching its memory from the system again would be a quarter of a small job's time.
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
        self._closed = threading.Event()

    @property
    def ready(self) -> bool:
        return self._warm_pid is not None and self.child.pid == self._warm_pid

    @property
    def broken(self) -> bool:
        return self._failures >= _TRIES_BEFORE_BROKEN

    def start(self, lane: str) -> None:
        threading.Thread(target=self._keep_warm, args=[lane], daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.child.close()

    def _keep_warm(self, lane: str) -> None:
        structlog.contextvars.bind_contextvars(lane=lane, device=self.name)
        while not self._closed.is_set():
            if not self.ready:
                with self.in_use:
                    self._warm_up()
            self._closed.wait(_SECONDS_AFTER_A_FAILURE if self.broken else _SECONDS_BETWEEN_CHECKS)

    def _warm_up(self) -> None:
        self.starts += 1
        try:
            kernel = self.child.call(running.warm_up, self.default, limit=_WARM_UP)
        except (Failure, OSError) as error:
            if not self._closed.is_set():
                self.child.kill()  # It would remember that the device did not work.
                self._failures += (
                    1 if getattr(error, "code", None) == "crash" else _TRIES_BEFORE_BROKEN
                )
                cause = getattr(error, "cause", None) or str(error)
                log.error("The kernels did not run", cause=cause)
        else:
            self._warm_pid, self._failures = self.child.pid, 0
            log.info("Compute process ready", kernel=kernel, pid=self._warm_pid)


def find_devices(setting: str, new_child: NewChild) -> list[Device]:
    """The devices that GPUSCREEN_DEVICES names. The server itself never touches a GPU."""
    indices = (
        [] if setting in ("auto", "cpu") else list(dict.fromkeys(map(int, setting.split(","))))
    )
    if setting == "auto" and running.has_cupy():
        probe = new_child({})
        try:
            indices = list(range(probe.call(running.count_gpus, limit=_WARM_UP)))
        finally:
            probe.close()
    # A batch system gives a job its GPUs by this variable, and the indices count among those.
    given = dict(enumerate(filter(None, os.environ.get("CUDA_VISIBLE_DEVICES", "").split(","))))
    if given and not given.keys() >= set(indices):
        raise Failure(422, "device", "GPUSCREEN_DEVICES names a GPU beyond CUDA_VISIBLE_DEVICES.")
    gpus = [
        Device(f"gpu {k}", "gpu", new_child({"CUDA_VISIBLE_DEVICES": given.get(k, str(k))}))
        for k in indices
    ]
    if gpus:
        return gpus
    if setting == "cpu":
        return [Device("cpu", "cpu", new_child(_NO_GPU))]
    return [Device("cpu", "auto", new_child({}))]


def device_for_small_jobs(new_child: NewChild) -> Device:
    return Device("cpu", "cpu", new_child(_NO_GPU | _KEEP_FREED_MEMORY))
