"""Responses from what the library or a helper process made."""

import os
from typing import Any, BinaryIO

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from gpuscreen_api.compute.bodies import Body

JSON = "application/json"


def document_response(document: BaseModel, status: int = 200, **headers: str) -> Response:
    return Response(document.model_dump_json(), status, headers, JSON)


def body_response(body: Body, media_type: str = JSON, download_as: str | None = None) -> Response:
    """A file is opened at once, so it may be deleted before it has been sent."""
    headers = (
        {"Content-Disposition": f'attachment; filename="{download_as}"'} if download_as else {}
    )
    if isinstance(body, bytes):
        return Response(body, headers=headers, media_type=media_type)
    file = body.open("rb")
    headers["Content-Length"] = str(os.fstat(file.fileno()).st_size)
    return _FileResponse(file, headers=headers, media_type=media_type)


class _FileResponse(StreamingResponse):
    def __init__(self, file: BinaryIO, **arguments: Any) -> None:
        super().__init__(iter(lambda: file.read(1 << 20), b""), **arguments)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:  # also when the client leaves early, or the space would not be freed
            await super().__call__(scope, receive, send)
