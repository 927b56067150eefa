"""GET routes for the calls that need no data: the theory, and the limits of mixtures."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from pydantic import create_model

from gpuscreen import calls
from gpuscreen.correlation import theory
from gpuscreen.declare import description
from gpuscreen.results import plain
from gpuscreen_api.calls import JOBS
from gpuscreen_api.openapi.schemas import query_parameters, response_model
from gpuscreen_api.requests.forms import options_from_text

router = APIRouter()


def _add_route(group: str, function: Callable[..., Any]) -> None:
    name, returns = function.__name__, inspect.signature(function).return_annotation
    has_fields = dataclasses.is_dataclass(returns)
    summary, details = description(function)
    one_field: dict[str, Any] = {name: (returns, ...)}

    @router.get(
        f"/{group}/{name.replace('_', '-')}",
        tags=[group],
        name=f"{group}_{name}_by_query" if name in JOBS else f"{group}_{name}",
        summary=summary,
        description=details,
        response_model=(
            response_model(returns)
            if has_fields
            else create_model(name.title().replace("_", ""), **one_field)
        ),
        openapi_extra=query_parameters(function),
    )
    def answer(request: Request) -> JSONResponse:  # not async, so it runs in a thread
        figures = function(**options_from_text(function, request.query_params.multi_items()))
        return JSONResponse(plain(figures if has_fields else {name: figures}))


for _name in theory.__all__:
    _add_route("theory", getattr(theory, _name))
for _name in ("design", *calls.QUERIES):
    _add_route("mixture", calls.call(_name).function)
