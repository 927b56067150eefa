"""Pools of child processes for the work that a request waits for but that is not a job."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from queue import LifoQueue
from typing import Any

import anyio

from gpuscreen_api.compute.channel import preload
from gpuscreen_api.failures import Failure
from gpuscreen_api.processes.child import Child, Returned, TimeLimit

_LARGE_BYTES = 16 << 20
_START = TimeLimit(300, "max_request_seconds", "Try again")


class Pool:
    """Helper processes, which import `modules` as they start.

    The last one used is taken first, so another starts only when all that have started are busy.
    """

    def __init__(self, children: list[Child], modules: list[str]) -> None:
        self._modules = modules
        self._idle: LifoQueue[Child] = LifoQueue()
        for child in children:
            self._idle.put(child)
        self._any_work = anyio.CapacityLimiter(len(children))
        self._large_work = anyio.CapacityLimiter(max(len(children) - 1, 1))

    async def call(
        self, function: Callable[..., Returned], *arguments: Any, limit: TimeLimit, size: int = 0
    ) -> Returned:
        """`size` is the bytes to be worked on. Large work leaves one helper for the rest."""

        def work() -> Returned:
            with self._started_child() as child:
                return child.call(function, *arguments, limit=limit)

        async with self._large_work if size > _LARGE_BYTES else nullcontext():
            return await anyio.to_thread.run_sync(work, limiter=self._any_work)

    def start_one(self) -> None:
        """Spare the first request the wait. That request meets any error again."""
        with suppress(Failure, OSError), self._started_child():
            pass

    @contextmanager
    def _started_child(self) -> Iterator[Child]:
        child = self._idle.get()
        try:
            if not child.pid:
                child.call(preload, self._modules, limit=_START)
            yield child
        finally:
            self._idle.put(child)
