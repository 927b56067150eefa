"""What a child process and the server say to each other during a call."""

import functools
import importlib
import sys
import time
from multiprocessing.connection import Connection

from gpuscreen_api.failures import Failure

STOP = b"stop"
_SECONDS_BETWEEN_REPORTS = 0.05

_last_report = 0.0


@functools.cache
def server() -> Connection:
    """In a child, its end of the socket whose descriptor it was started with."""
    return Connection(int(sys.argv[1]))


def preload(modules: list[str]) -> None:
    for module in modules:
        importlib.import_module(module)


def report(done: int, total: int) -> None:
    """The `progress` of a library call. Stopping here keeps the process warm."""
    global _last_report
    if time.monotonic() - _last_report < _SECONDS_BETWEEN_REPORTS:
        return
    _last_report = time.monotonic()
    if server().poll():
        raise Failure(409, "cancelled", "The call was stopped.")
    server().send(("progress", min(done / total, 1.0)))
