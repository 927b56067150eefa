"""Assemble the application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from gpuscreen.version import __version__
from gpuscreen_api import problems, web
from gpuscreen_api.guard import DOCS_ASSETS, Guard
from gpuscreen_api.logs import REQUEST_ID, RequestLog
from gpuscreen_api.metrics import Metrics
from gpuscreen_api.openapi.schemas import complete_components
from gpuscreen_api.routes import (
    datasets,
    figures,
    health,
    jobs,
    queries,
    results,
    samples,
    submit,
    uploads,
    uscores,
)
from gpuscreen_api.service import Service
from gpuscreen_api.settings import Settings, load_settings
from gpuscreen_api.storage.folder import DataFolder

# `results` is last, since it takes any name under a job for that of a table.
VERSION_1 = (submit, uscores, datasets, samples, uploads, jobs, figures, queries, results)

_DESCRIPTION = """Upload a matrix with a screen, or store it as a dataset and screen it often:

    curl -F file=@expr.tsv.gz -F alpha=0.01 localhost:8000/v1/screens/auto

Each screen and mixture call is a job, which outlasts the connection and a restart of the server.
"""


def create_app(settings: Settings | None = None, generated_key: str | None = None) -> FastAPI:
    """The service, with settings from the environment unless they are given."""
    settings = settings or load_settings()
    app = FastAPIOffline(
        title="gpuscreen",
        version=__version__,
        summary="Exact, fast correlation screening of large expression matrices.",
        description=_DESCRIPTION,
        redoc_url=None,  # ReDoc fetches a remote logo
        static_url=DOCS_ASSETS,
        lifespan=_lifespan,
        responses=problems.DOCUMENTED,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings = settings
    app.state.metrics = Metrics()
    app.add_middleware(Guard, settings=settings, generated_key=generated_key)
    app.add_middleware(
        CORSMiddleware,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST", "DELETE"],
        allow_headers=["Authorization", "Content-Type", "Idempotency-Key", "Prefer", REQUEST_ID],
        expose_headers=[
            *("Content-Disposition", "Content-Location", "Location", "Retry-After"),
            REQUEST_ID,
        ],
    )
    app.add_middleware(RequestLog, metrics=app.state.metrics)
    problems.install_handlers(app)

    # Guard checks the key. This only describes it, and gives /docs its Authorize button.
    bearer = HTTPBearer(auto_error=False, description="Needed if the server has a key.")
    keyed = APIRouter(dependencies=[Depends(bearer)])
    for module in VERSION_1:
        keyed.include_router(module.router, prefix="/v1")
    keyed.include_router(health.keyed)
    for router in (keyed, health.probes, web.router):
        app.include_router(router)

    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        complete_components(document)
        return document

    app.openapi = openapi  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def running(app: FastAPI, folder: DataFolder) -> AsyncIterator[Service]:
    """Start the service behind the app's routes, and stop it on leaving."""
    with (
        closing(folder),
        closing(Service(app.state.settings, folder, app.state.metrics)) as service,
    ):
        app.state.service = service
        await asyncio.to_thread(service.start)
        yield service


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    """For launchers other than `serve`, which starts the service itself."""
    async with running(app, DataFolder(app.state.settings)):
        yield
