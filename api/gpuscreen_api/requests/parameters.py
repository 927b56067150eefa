"""The parameters that several routes take."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from gpuscreen_api.service import Service


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _user(request: Request) -> str:
    return request.state.user


TheService = Annotated[Service, Depends(_service)]
User = Annotated[str, Depends(_user)]
"""The name of the caller's key, which the guard has checked."""
JobId = Annotated[str, Path(description="The job's id.")]
Offset = Annotated[int, Query(ge=0, le=10**12, description="The items to skip.")]
Limit = Annotated[int, Query(ge=0, le=1_000, description="The most items to give.")]
RowLimit = Annotated[int, Query(ge=0, le=10_000, description="The most rows to give.")]
