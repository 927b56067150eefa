"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from gpuscreen.errors import InputError
from gpuscreen_api.documents import Problem
from gpuscreen_api.failures import Failure, as_failure

MEDIA_TYPE = "application/problem+json"

DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem document.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}

log = structlog.get_logger()


def problem(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    failure = as_failure(error)
    if failure.cause:
        log.error("A request met a fault", cause=failure.cause)
    response = Response(Problem.of(failure).model_dump_json(), failure.status, headers, MEDIA_TYPE)
    if failure.retry_after:
        response.headers["Retry-After"] = str(failure.retry_after)
    if failure.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def install_handlers(app: FastAPI) -> None:
    """What none of these handles reaches the guard, which answers with a problem too."""

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = first["loc"][min(1, len(first["loc"]) - 1)]
        return problem(InputError(f"{name!s:.60} cannot be used. {first['msg']}. See /docs."))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(Failure(error.status_code, "request", error.detail), error.headers)

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, error: ClientDisconnect) -> Response:
        return problem(Failure(400, "request", "The client closed the connection."))
