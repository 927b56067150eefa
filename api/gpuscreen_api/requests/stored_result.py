"""The result of the job that a request names, and calls on it in a helper process."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Response

from gpuscreen_api.compute.bodies import Body
from gpuscreen_api.documents import Job
from gpuscreen_api.failures import Failure
from gpuscreen_api.processes.child import Returned
from gpuscreen_api.requests.parameters import JobId, TheService, User
from gpuscreen_api.responses import JSON, body_response
from gpuscreen_api.storage.folder import discard


class StoredResult:
    """A job that has succeeded. The constructor blocks, and raises the problem of any other job."""

    def __init__(self, id: JobId, service: TheService, user: User) -> None:
        self._service, self._user = service, user
        self.job = job = service.jobs.get(user, id)
        check_succeeded(job)
        self.stored = service.jobs.stored(user, job.id, job.kind, job.request)

    async def call(self, function: Callable[..., Returned], *arguments: Any) -> Returned:
        """Call a module-level function of the StoredJob and `arguments` in a helper process."""
        service = self._service
        with service.counted_request(self._user):
            size = self.stored.result_stat().st_size
            return await service.viewers.call(
                function, self.stored, *arguments, limit=service.request_limit, size=size
            )

    async def respond(
        self,
        function: Callable[..., Body],
        *arguments: Any,
        media_type: str = JSON,
        download_as: str | None = None,
    ) -> Response:
        """Like `call`, with one more argument: a file that the function may write its body to."""
        draft = self._service.folder.draft(f"-{download_as}" if download_as else "")
        try:
            body = await self.call(function, *arguments, draft)
            return body_response(body, media_type, download_as)
        finally:
            discard(draft)


TheResult = Annotated[StoredResult, Depends()]


def check_succeeded(job: Job) -> None:
    if job.error:
        raise job.error.as_failure()
    if not job.finished:
        detail = f"The job is {job.status}. Wait for it to end."
        raise Failure(409, "unfinished", detail).about(job=job.id).retry(1)
