"""The result of a job: whole, a page at a time, or as files."""

import functools
import operator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query, Response

from gpuscreen.errors import some_of
from gpuscreen.io import NetworkFormat, TableFormat
from gpuscreen_api.calls import JOBS
from gpuscreen_api.compute import bodies, paging
from gpuscreen_api.documents import TablePage
from gpuscreen_api.failures import not_found
from gpuscreen_api.openapi.schemas import job_result_model
from gpuscreen_api.requests.parameters import Offset, RowLimit
from gpuscreen_api.requests.stored_result import TheResult
from gpuscreen_api.responses import body_response

_ZIP = "application/zip"
_MEDIA_TYPES = {
    "tsv": "text/tab-separated-values",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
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


@router.get(
    "/{table}",
    summary="A table of the result, such as discoveries or edges",
    response_model=TablePage,
    responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
async def job_table(
    result: TheResult,
    table: Annotated[str, Path(description="One of the job's `tables`.", examples=["edges"])],
    offset: Offset = 0,
    limit: RowLimit = 100,
    sort: Annotated[
        str | None, Query(description="`r`, `-r` for descending, or `-abs:r` by size.")
    ] = None,
    search: Annotated[
        str | None, Query(description="Part of a name or a gene symbol, in any letter case.")
    ] = None,
    variable: Annotated[
        str | None, Query(description="Only the rows about this one, by name or by gene symbol.")
    ] = None,
    index: Annotated[
        int | None, Query(ge=0, le=10**12, description="Likewise, by its position.")
    ] = None,
    side: Annotated[
        Literal["a", "b"] | None, Query(description="Its side, in a cross screen.")
    ] = None,
    where: Annotated[
        tuple[str, ...],
        Query(max_length=20, description="Conditions such as `p_value<0.01` or `abs:r>=0.9`."),
    ] = (),
    format: Annotated[
        TableFormat | None, Query(description="Download all the rows chosen, in place of a page.")
    ] = None,
) -> Response:
    if table not in (tables := result.job.tables or {}):
        raise not_found("table", table, f"Choose from {some_of(list(tables), 10)}.")
    selection = paging.Selection(table, sort, search, variable or None, index, side, where)
    if format is None:
        return body_response(await result.call(paging.page, selection, offset, limit))
    name = f"gpuscreen-{result.job.id[:8]}-{table}.{format}"
    return await result.respond(
        paging.table_file, selection, media_type=_MEDIA_TYPES[format], download_as=name
    )
