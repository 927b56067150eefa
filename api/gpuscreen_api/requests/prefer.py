"""Wait for a job as long as the header Prefer (RFC 7240) asks."""

import asyncio
import re
from typing import Annotated

from fastapi import Header, Request

from gpuscreen_api.jobs.lifecycle import Active

Prefer = Annotated[
    list[str],
    Header(
        default_factory=list,
        description="`respond-async` answers at once, and `wait=N` after N seconds at most.",
    ),
]

_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})', re.IGNORECASE)
_ASYNC = re.compile(r"(?:^|,)\s*respond-async\s*(?:$|[,;])", re.IGNORECASE)


def seconds_preferred(prefer: list[str]) -> int | None:
    """None if the header asks for nothing that is known here."""
    preferences = ",".join(prefer)
    if wait := _WAIT.search(preferences):
        return int(wait[1])
    return 0 if _ASYNC.search(preferences) else None


async def wait_for(active: Active, request: Request, seconds: float | None) -> None:
    """Return when the job is over, the time is up or the client has gone. The job goes on."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    if seconds != 0:
        tasks = [asyncio.create_task(active.over.wait()), asyncio.create_task(departure())]
        try:
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
