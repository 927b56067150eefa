"""Pools of child processes for the work that a request waits for but that is not a job."""

import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import anyio

from gpuscreen_api.compute.channel import preload
from gpuscreen_api.failures import Failure
from gpuscreen_api.processes.child import Child, Returned, TimeLimit

_SECONDS_BEFORE_ANOTHER = 0.25
_LARGE_BYTES = 16 << 20
_START = TimeLimit(300, "max_request_seconds", "Try again")


class Pool:
    """Helper processes. Another starts only when a request has had to wait, and it takes the
    first to be free.
    """

    def __init__(self, count: int, new_child: Callable[[], Child], modules: list[str]) -> None:
        self._children = [new_child() for _ in range(count)]
        self._modules = modules
        self._cold = list(self._children)
        self._idle: list[Child] = []
        self._starting = self._waiting = 0
        self._changed = threading.Condition()
        self._turns = anyio.CapacityLimiter(count)
        self._large_turns = anyio.CapacityLimiter(max(count - 1, 1))

    async def call(
        self, function: Callable[..., Returned], *arguments: Any, limit: TimeLimit, size: int = 0
    ) -> Returned:
        """`size` is the bytes to be worked on. Large work leaves one helper for the rest."""
        work = partial(self._call, function, arguments, limit)
        async with self._large_turns if size > _LARGE_BYTES else nullcontext():
            return await anyio.to_thread.run_sync(work, limiter=self._turns)

    def keep_one_warm(self) -> None:
        with self._changed:
            if len(self._cold) == len(self._children):
                self._start_another()

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _call(
        self, function: Callable[..., Returned], arguments: tuple[Any, ...], limit: TimeLimit
    ) -> Returned:
        with self._changed:
            self.keep_one_warm()
            self._waiting += 1
            while not self._changed.wait_for(lambda: self._idle, _SECONDS_BEFORE_ANOTHER):
                if self._cold and self._starting < self._waiting:
                    self._start_another()
            self._waiting -= 1
            child = self._idle.pop()  # the last one used, whose cache is the freshest
        try:
            return child.call(function, *arguments, limit=limit)
        finally:
            with self._changed:
                (self._idle if child.pid else self._cold).append(child)
                self._changed.notify()

    def _start_another(self) -> None:
        self._starting += 1
        threading.Thread(target=self._start, args=[self._cold.pop()], daemon=True).start()

    def _start(self, child: Child) -> None:
        with suppress(Failure, OSError):  # The request that takes it meets the error again.
            child.call(preload, self._modules, limit=_START)
        with self._changed:
            self._starting -= 1
            self._idle.append(child)
            self._changed.notify()
