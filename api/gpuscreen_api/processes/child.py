"""Child processes, which keep a crash, a hang or a lack of memory away from the server.

The pools of concurrent.futures, anyio and Pebble do not do this: none limits a worker's memory,
reports progress, or stops a call and keeps its process warm.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil

from gpuscreen_api.compute import channel
from gpuscreen_api.failures import Failure, over_limit, stopping
from gpuscreen_api.processes.environment import for_all

Returned = TypeVar("Returned")
Watch = Callable[[float | None], None]
"""Called at each check with the progress so far. It raises to stop the call."""

_SECONDS_BETWEEN_CHECKS = 0.05
_SECONDS_TO_STOP = 1.0


class TimeLimit(NamedTuple):
    seconds: float
    setting: str
    remedy: str


class Child:
    """A process that starts on first use, and again after it has died. One call at a time."""

    def __init__(self, scratch: Path, most_bytes: int, environment: Mapping[str, str]) -> None:
        self._scratch, self._most_bytes = scratch, most_bytes
        self.environment = dict(environment)
        self._process: psutil.Popen | None = None
        self._closed = False
        self._changing = threading.Lock()

    @property
    def pid(self) -> int | None:
        """None unless it is alive."""
        process = self._process
        return process.pid if process and process.poll() is None else None

    def call(
        self,
        function: Callable[..., Returned],
        *arguments: Any,
        limit: TimeLimit,
        watch: Watch = lambda _: None,
    ) -> Returned:
        """Run a module-level function there. Whatever goes wrong is raised as a Failure."""
        request = pickle.dumps((function, arguments))
        process = self._process if self._process and self.pid else self._start()
        deadline, progress = time.monotonic() + limit.seconds, None
        try:
            self._connection.send_bytes(request)
            while True:
                if self._connection.poll(_SECONDS_BETWEEN_CHECKS):
                    word, value = self._connection.recv()
                    if word != "progress":
                        break
                    progress = value
                self._check(process, deadline, limit)
                watch(progress)
        except (EOFError, OSError, psutil.NoSuchProcess):
            raise self._crash(process) from None
        except BaseException:
            self._stop_call()
            raise
        if word == "failed":
            if value.code in ("memory", "internal"):
                self.kill()  # A CUDA error, for one, outlasts its call.
            raise value
        return value

    def kill(self) -> None:
        with self._changing:
            if process := self._process:
                self._process = None
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                process.wait()
                process.stdin.close()
                shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        """Kill it for good. Any thread may call this."""
        self._closed = True
        self.kill()

    def _start(self) -> psutil.Popen:
        self.kill()
        with self._changing:
            if self._closed:
                raise stopping()
            self._folder = tempfile.mkdtemp(dir=self._scratch)
            self._connection, theirs = Pipe()
            added = {"TMPDIR": self._folder, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            with theirs:
                self._process = psutil.Popen(
                    # Its standard input is the pipe by which it learns that the server has died.
                    [sys.executable, "-P", "-m", "gpuscreen_api.compute", str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    pass_fds=[theirs.fileno()],
                    env=for_all() | added | self.environment,
                    process_group=0,  # Ctrl-C is for the server alone
                )
            return self._process

    def _check(self, process: psutil.Popen, deadline: float, limit: TimeLimit) -> None:
        memory = process.memory_info()
        # Shared pages are mapped datasets and libraries, which the kernel can drop.
        if memory.rss - getattr(memory, "shared", 0) > self._most_bytes:
            self.kill()
            what = f"The work needed more than the limit of {self._most_bytes:,} bytes of memory"
            raise over_limit(413, "max_memory_bytes", what, "Ask for fewer edges or variables")
        if time.monotonic() > deadline:
            what = f"The work was stopped at its limit of {limit.seconds:,.0f} seconds"
            raise over_limit(422, limit.setting, what, limit.remedy)

    def _stop_call(self) -> None:
        """Ask first, since a new process takes seconds to warm up."""
        deadline = time.monotonic() + _SECONDS_TO_STOP
        with suppress(EOFError, OSError):
            self._connection.send_bytes(channel.STOP)
            while self._connection.poll(max(deadline - time.monotonic(), 0)):
                if self._connection.recv()[0] != "progress":
                    return
        self.kill()

    def _crash(self, process: psutil.Popen) -> Failure:
        self.kill()
        if self._closed:
            return stopping()
        code = process.returncode or 0
        how = f"exit status {code}" if code >= 0 else signal.strsignal(-code)
        likely = (
            "The machine may have run out of memory. Try again, or with fewer edges or variables."
            if code == -signal.SIGKILL
            else "Check that the input is not damaged, and try again."
        )
        return Failure(500, "crash", f"The process doing this work died ({how}). {likely}")
