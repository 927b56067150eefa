"""The calls of the registry, each of which is a job."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from gpuscreen.correlation.estimate import Estimate
from gpuscreen_api.calls import JOBS, Call
from gpuscreen_api.compute import running
from gpuscreen_api.compute.bodies import result_json
from gpuscreen_api.documents import Job
from gpuscreen_api.failures import Failure, stopping
from gpuscreen_api.jobs.lifecycle import Active, job_id
from gpuscreen_api.jobs.runner import server_options
from gpuscreen_api.openapi.examples import EXAMPLES
from gpuscreen_api.openapi.schemas import job_result_model, request_body, response_model
from gpuscreen_api.requests.intake import intake
from gpuscreen_api.requests.parameters import TheService, User
from gpuscreen_api.requests.prefer import Prefer, seconds_preferred, wait_for
from gpuscreen_api.requests.stored_result import StoredResult, check_succeeded
from gpuscreen_api.responses import body_response, document_response
from gpuscreen_api.service import Service

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="The same key gives the same job, for as long as that is stored.",
    ),
]

router = APIRouter()


def _add_route(call: Call) -> None:
    # The web page builds its forms and requests from this.
    described = {
        "name": call.name,
        "group": call.group,
        "inputs": list(map(asdict, call.inputs)),
        "keyword_inputs": list(map(asdict, call.keyword_inputs)),
    }

    @router.post(
        call.path,
        tags=[call.group],
        name=f"{call.group.removesuffix('s')}_{call.name}",
        summary=call.summary,
        response_model=job_result_model(call.returns),
        responses={202: {"model": Job, "description": "The job, if `Prefer` ended the wait."}},
        openapi_extra=request_body(call, EXAMPLES.get(call.name)) | {"x-call": described},
    )
    async def submit(
        request: Request,
        service: TheService,
        user: User,
        prefer: Prefer,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        id, seconds = job_id(user, idempotency_key), seconds_preferred(prefer)
        if not service.jobs.has(user, id):
            service.jobs.check_room(user)
        async with intake(request, service, user) as body:
            asked = await body.job_request(call)
            accepted = await run_in_threadpool(
                service.jobs.submit, user, id, call, asked, awaited=seconds != 0
            )
        return await _answer(accepted, request, service, user, seconds)


def _add_estimate(call: Call) -> None:
    @router.post(
        f"{call.path}/estimate",
        tags=[call.group],
        name=f"estimate_{call.name}",
        summary="What that screen would cost",
        response_model=response_model(Estimate),
        openapi_extra=request_body(call, EXAMPLES.get(call.name)),
    )
    async def estimate(request: Request, service: TheService, user: User) -> Response:
        """From a probe of a second or so. What the screen would refuse, this refuses too."""
        async with intake(request, service, user) as body:
            asked = await body.stored_call(call)
            device = service.lanes["main"][0]
            overrides = server_options(service.settings, call, device, asked.options)
            return JSONResponse(
                await service.estimator.call(
                    running.estimate, asked, overrides, limit=service.request_limit
                )
            )


async def _answer(
    accepted: Active | Job, request: Request, service: Service, user: str, seconds: int | None
) -> Response:
    if isinstance(accepted, Job):
        job, answer = accepted, None
    else:
        if not service.runner.stopping:
            await wait_for(accepted, request, seconds)
        job, answer = accepted.job, accepted.answer
    location = f"/v1/jobs/{job.id}"
    if seconds == 0 or (seconds and not job.finished):
        return document_response(job, 202, Location=location)
    if not job.finished and service.runner.stopping:
        raise stopping().about(job=job.id)
    check_succeeded(job)
    if answer:
        response = body_response(answer)
    else:
        try:
            result = await run_in_threadpool(StoredResult, job.id, service, user)
            response = await result.respond(result_json, None)
        except Failure as failure:  # The result is stored, and can be fetched by the job's id.
            failure.about(job=job.id)
            raise
    response.headers["Content-Location"] = f"{location}/result"
    return response


for _call in JOBS.values():
    _add_route(_call)
    if _call.group == "screens":
        _add_estimate(_call)
