"""Probes and metrics for a supervisor, and the service's description of itself."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gpuscreen.version import __version__
from gpuscreen_api.documents import Document
from gpuscreen_api.failures import Failure, stopping
from gpuscreen_api.requests.parameters import TheService, User

probes = APIRouter(tags=["service"])
keyed = APIRouter(tags=["service"])


class Health(Document):
    status: Literal["ok"] = "ok"
    version: str = __version__


class Description(Document):
    version: str = __version__
    user: str
    """The name of your key."""
    devices: list[str]
    """Those that run large jobs."""
    limits: dict[str, int | float]
    storage_bytes: int
    """What your uploads, datasets and jobs take."""
    retention_days: float | None


@probes.get("/healthz", summary="Whether the process answers")
async def alive() -> Health:
    return Health()


@probes.get("/readyz", summary="Whether a job would start at once, given a free device")
async def ready(service: TheService) -> Health:
    if service.runner.stopping:
        raise stopping()
    if any(device.broken for device in service.devices):
        detail = "The kernels do not work. The server's log has the cause."
    elif not all(device.ready for device in service.devices):
        detail = "The kernels are being loaded."
    elif not await service.queue.is_reachable():
        detail = "The queue's database does not answer. Jobs are accepted, and will wait for it."
    else:
        return Health()
    raise Failure(503, "unavailable", detail).retry(1)


@keyed.get("/metrics", summary="Metrics for Prometheus", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@keyed.get("/v1/service", summary="The version, the devices and the limits")
async def describe_service(service: TheService, user: User) -> Description:
    return Description(
        user=user,
        devices=[device.name for device in service.lanes["main"]],
        limits=service.settings.limits,
        storage_bytes=service.folder.used_bytes(user),
        retention_days=service.settings.retention_days,
    )
