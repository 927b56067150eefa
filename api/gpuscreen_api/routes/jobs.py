"""Follow, cancel and delete jobs."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse

from gpuscreen_api.documents import Job, Page, Status
from gpuscreen_api.jobs.lifecycle import Active
from gpuscreen_api.requests.parameters import JobId, Limit, Offset, TheService, User
from gpuscreen_api.requests.prefer import Prefer, seconds_preferred, wait_for

_SECONDS_BETWEEN_EVENTS = 0.1

router = APIRouter(prefix="/jobs", tags=["jobs"])


async def _followed(id: JobId, service: TheService, user: User) -> Active | Job:
    """A dependency, since an error raised within a stream of events would break it."""
    return service.jobs.active(user, id) or await run_in_threadpool(service.jobs.get, user, id)


Followed = Annotated[Active | Job, Depends(_followed)]


@router.get("", summary="Your jobs, newest first")
def list_jobs(
    service: TheService,
    user: User,
    status: Annotated[Status | None, Query(description="Only the jobs in this state.")] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Page[Job]:
    return service.jobs.page(user, status, offset, limit)


@router.get("/{id}", summary="The state of a job")
async def get_job(job: Followed, service: TheService, request: Request, prefer: Prefer) -> Job:
    """With `Prefer: wait=N`, it answers when the job ends, or after N seconds."""
    if isinstance(job, Job):
        return job
    await wait_for(job, request, seconds_preferred(prefer) or 0)
    return service.jobs.state(job)


@router.get("/{id}/events", summary="Follow a job", response_class=EventSourceResponse)
async def job_events(job: Followed, service: TheService) -> AsyncIterable[Job]:
    """Server-sent events, each with the whole job: one at once, then one for each change."""
    yield (sent := job if isinstance(job, Job) else service.jobs.state(job))
    while isinstance(job, Active) and not sent.finished:
        with suppress(TimeoutError):
            await asyncio.wait_for(job.over.wait(), _SECONDS_BETWEEN_EVENTS)
        state = service.jobs.state(job)
        if _changing(state) != _changing(sent):
            yield (sent := state)
        elif job.over.is_set():  # the server is stopping
            return


def _changing(job: Job) -> tuple[object, ...]:
    return job.status, job.progress, job.queue_place


@router.post("/{id}/cancel", summary="Cancel a job")
def cancel_job(id: JobId, service: TheService, user: User) -> Job:
    """A job that has ended stays as it is."""
    return service.jobs.cancel(user, id)


@router.delete("/{id}", summary="Delete a job and its result", status_code=204)
def delete_job(id: JobId, service: TheService, user: User) -> None:
    """An unfinished job is cancelled first. Its datasets stay."""
    service.jobs.delete(user, id)
