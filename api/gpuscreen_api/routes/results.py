"""The result of a job: whole, a page at a time, or as files."""

import functools
import operator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response

from gpuscreen.errors import some_of
from gpuscreen.explore.comparison import Comparison
from gpuscreen.io import NetworkFormat, TableFormat
from gpuscreen_api.calls import JOBS
from gpuscreen_api.compute import bodies, exploring
from gpuscreen_api.compute.stored import StoredJob
from gpuscreen_api.failures import not_found
from gpuscreen_api.openapi.schemas import job_result_model, response_model
from gpuscreen_api.requests.parameters import TheService, User
from gpuscreen_api.requests.stored_result import StoredResult, TheResult
from gpuscreen_api.requests.table_query import TABLE_ROUTE, AboutOne, Rows
from gpuscreen_api.responses import body_response

_ZIP = "application/zip"
_ANY_RESULT: Any = functools.reduce(
    operator.or_, (job_result_model(call.returns) for call in JOBS.values())
)

router = APIRouter(prefix="/jobs/{id}", tags=["jobs"])


@router.get("/result", summary="The result of a job", response_model=_ANY_RESULT)
async def job_result(
    result: TheResult,
    rows: Annotated[
        int | None,
        Query(ge=0, description="The most rows of each table. Default: 10,000 edges, all others."),
    ] = None,
) -> Response:
    return await result.respond(bodies.result_json, rows)


@router.get(
    "/download",
    summary="The whole result as a zip",
    response_class=Response,
    responses={200: {"content": {_ZIP: {}}}},
)
async def job_download(
    result: TheResult,
    format: Annotated[
        Literal[TableFormat, NetworkFormat, "saved"],
        Query(description="One of `gs.io.write`, or `saved`, which `gs.load` opens."),
    ] = "tsv",
    allow_truncated: Annotated[
        bool, Query(description="Give a network even if `max_edges` cut it.")
    ] = False,
) -> Response:
    name = f"gpuscreen-{result.job.kind}-{result.job.id[:8]}-{format}.zip"
    if format != "saved":
        return await result.respond(
            bodies.result_zip, format, allow_truncated, media_type=_ZIP, download_as=name
        )
    try:
        return body_response(result.stored.result_file, _ZIP, name)
    except FileNotFoundError:
        raise not_found("job", result.job.id, "It has been deleted.") from None


@router.get("/variables", summary="Every variable of the data, found or not", **TABLE_ROUTE)
async def job_variables(result: TheResult, rows: Rows, about: AboutOne) -> Response:
    """With its `degree` or `module` if it was found, and the `reason` if it was left out."""
    return await rows.of(result, "variables", exploring.variables, about)


@router.get("/partners", summary="One variable against all the others", **TABLE_ROUTE)
async def job_partners(result: TheResult, rows: Rows, about: AboutOne) -> Response:
    """Computed from the job's data, as `gs.partners`. Give `variable` or `index`."""
    return await rows.of(result, "partners", functools.partial(exploring.partners, **vars(about)))


def _other(
    other: Annotated[str, Path(description="The id of the job to compare with.")],
    service: TheService,
    user: User,
) -> StoredJob:
    return StoredResult(other, service, user).stored


OtherJob = Annotated[StoredJob, Depends(_other)]


@router.get(
    "/comparison/{other}",
    summary="What two results share",
    response_model=response_model(Comparison),
)
async def job_comparison(result: TheResult, other: OtherJob) -> Response:
    """As `gs.compare`, with the table `variables` left empty."""
    return body_response(await result.call(exploring.comparison, other))


@router.get(
    "/comparison/{other}/variables", summary="The variables that either found", **TABLE_ROUTE
)
async def job_compared_variables(result: TheResult, other: OtherJob, rows: Rows) -> Response:
    compared = functools.partial(exploring.compared_variables, other=other)
    return await rows.of(result, "comparison", compared)


@router.get(
    "/{table}", summary="A table of the result, such as discoveries or edges", **TABLE_ROUTE
)
async def job_table(
    result: TheResult,
    table: Annotated[str, Path(description="One of the job's `tables`.", examples=["edges"])],
    rows: Rows,
    about: AboutOne,
) -> Response:
    if table not in (tables := result.job.tables or {}):
        raise not_found("table", table, f"Choose from {some_of(list(tables), 10)}.")
    return await rows.of(result, table, table, about)
