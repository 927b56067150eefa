"""The U-scores of a matrix."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from gpuscreen.report.answers import UScores
from gpuscreen_api.calls import USCORES, UScoresOptions
from gpuscreen_api.compute import bodies
from gpuscreen_api.openapi.examples import EXAMPLES
from gpuscreen_api.openapi.schemas import request_body, response_model
from gpuscreen_api.requests.intake import intake
from gpuscreen_api.requests.parameters import TheService, User
from gpuscreen_api.responses import JSON, body_response
from gpuscreen_api.storage.folder import size_of

NPY = "application/x-npy"

router = APIRouter(tags=["screens"])


@router.post(
    "/uscores",
    summary="The U-scores of a matrix, as JSON or .npy",
    response_model=response_model(UScores),
    responses={200: {"content": {NPY: {}}}},
    openapi_extra=request_body(USCORES, EXAMPLES["uscores"]),
)
async def uscores(request: Request, service: TheService, user: User) -> Response:
    async with intake(request, service, user) as body:
        asked = await body.stored_call(USCORES)
        options = UScoresOptions(**asked.options)
        made = await service.viewers.call(
            bodies.uscores,
            *(asked, options, body.draft()),
            limit=service.request_limit,
            size=await run_in_threadpool(size_of, asked.sources[0].folder),
        )
        return body_response(made, NPY if options.format == "npy" else JSON)
