"""The samples of a stored matrix: their list, and how they differ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from gpuscreen.declare import About
from gpuscreen.diagnostics.columns import Columns
from gpuscreen.errors import InputError
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen_api.compute import samples
from gpuscreen_api.documents import ListedSample, Page
from gpuscreen_api.openapi.schemas import query_parameters, response_model
from gpuscreen_api.requests.forms import options_from_text
from gpuscreen_api.requests.parameters import Limit, Offset, TheService, User
from gpuscreen_api.responses import body_response
from gpuscreen_api.routes.datasets import DatasetId
from gpuscreen_api.routes.figures import Figure

router = APIRouter(prefix="/datasets/{id}/samples", tags=["datasets"])


@dataclass(frozen=True, kw_only=True)
class SamplesInBrief:
    """How the samples differ, as a screen with the same options would see them."""

    n: Annotated[int, About("The samples in use.")]
    left_out: Annotated[list[str], About("The others.")]
    outliers: Annotated[list[str], About("Those that can create correlations by themselves.")]
    variance: Annotated[list[float], About("The share of it in each principal component.")]
    columns: Columns
    notes: Annotated[list[str], About("What was left out or assumed.")]


class _StoredMatrix:
    def __init__(self, id: DatasetId, service: TheService, user: User) -> None:
        self._service, self._user = service, user
        self._dataset = dataset = service.datasets.get(user, id)
        if dataset.holds != "matrix":
            raise InputError(f"{dataset.name or 'The dataset'} is no matrix, so it has no samples.")
        self._stored = service.datasets.as_input(user, id, dataset.name, None)

    async def answer(self, function: Callable[..., bytes], *arguments: Any) -> Response:
        service, size = self._service, 8 * self._dataset.n * self._dataset.p
        with service.counted_request(self._user):
            body = await service.viewers.call(
                function, self._stored, *arguments, limit=service.request_limit, size=size
            )
        return body_response(body)


TheMatrix = Annotated[_StoredMatrix, Depends()]


def _preparation(request: Request) -> dict[str, Any]:
    query = [item for item in request.query_params.multi_items() if item[0] != "colour_by"]
    return options_from_text(PreprocessingOptions, query)


@router.get("", summary="The samples, with their sample sheet", response_model=Page[ListedSample])
async def list_samples(
    matrix: TheMatrix,
    search: Annotated[str | None, Query(description="Part of a sample's name.")] = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> Response:
    return await matrix.answer(samples.listing, search, offset, limit)


@router.get(
    "/overview",
    summary="Outliers, and what the sample sheet explains",
    response_model=response_model(SamplesInBrief),
    openapi_extra=query_parameters(PreprocessingOptions),
)
async def samples_overview(matrix: TheMatrix, request: Request) -> Response:
    """From `gs.samples`."""
    return await matrix.answer(samples.overview, _preparation(request))


@router.get(
    "/figure",
    summary="The samples on their principal components",
    response_model=response_model(Figure),
    openapi_extra=query_parameters(PreprocessingOptions),
)
async def samples_figure(
    matrix: TheMatrix,
    request: Request,
    colour_by: Annotated[str | None, Query(description="A column of the sample sheet.")] = None,
) -> Response:
    return await matrix.answer(samples.figure, _preparation(request), colour_by or None)
