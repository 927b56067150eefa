"""A child process: call the functions that the server sends, one at a time."""

import fcntl
import gc
import logging
import os
import pickle
import signal
import sys
from contextlib import suppress
from pathlib import Path

from gpuscreen_api.compute import channel
from gpuscreen_api.failures import as_failure


def main() -> None:
    # The kernel sends SIGIO, which is fatal, when the server's end of this pipe closes. That
    # works even while a library hangs with the GIL held.
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    # A supervisor signals every process of a service. The server decides when this one ends.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(OSError):  # When memory runs out, Linux should take this process first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # The notice of compiling would be a line of plain text in the server's log.
    logging.getLogger("gpuscreen").addHandler(logging.NullHandler())

    gc.set_threshold(100_000)  # At the default, imports would collect again and again.

    server = channel.server()
    with suppress(EOFError, ConnectionError):
        while True:
            request = server.recv_bytes()
            if request == channel.STOP:  # meant for a call that ended first
                continue
            if not _answer(request):
                gc.collect()  # A traceback may hold the GPU arrays of the call in a cycle.
            _free_gpu_memory()


def _answer(request: bytes) -> bool:
    """Send back what the call returns or raises. False if it raised."""
    try:
        function, arguments = pickle.loads(request)
        channel.server().send(("returned", function(*arguments)))
    except Exception as error:
        channel.server().send(("failed", as_failure(error)))
        return False
    return True


def _free_gpu_memory() -> None:
    """CuPy would keep it, and the node's GPUs may have other users."""
    if cupy := sys.modules.get("cupy"):
        with suppress(Exception):  # The GPU may be out of reach, with the work done on the CPU.
            cupy.get_default_memory_pool().free_all_blocks()


main()
