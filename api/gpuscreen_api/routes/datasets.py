"""Upload once, screen often."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.io import read
from gpuscreen.io.per_file import ATTACHMENTS, Prefixes
from gpuscreen_api.calls import Holds
from gpuscreen_api.compute.reading import pack_demo
from gpuscreen_api.documents import Dataset, Page, Upload
from gpuscreen_api.openapi.schemas import file_field, form_content, query_parameters
from gpuscreen_api.requests.intake import MULTIPART, Intake, intake
from gpuscreen_api.requests.parameters import Limit, Offset, TheService, User
from gpuscreen_api.responses import document_response

DatasetId = Annotated[str, Path(description="The dataset's id.")]

_STORED: dict[int | str, dict[str, Any]] = {
    200: {"model": Dataset, "description": "It was stored already."}
}

router = APIRouter(prefix="/datasets", tags=["datasets"])


def upload_options(
    *,
    name: Annotated[str | None, About("What to call the file. Default: its own name.")] = None,
    holds: Annotated[Holds, About("A matrix, a table of scores, a GMT file, or genes.")] = "matrix",
    digest: Annotated[
        str | None, About("In place of the file: `sha256:` and the hash of an earlier upload.")
    ] = None,
    sample_sheet_digest: Annotated[
        str | None, About("Likewise, in place of the sample sheet.")
    ] = None,
    annotation_digest: Annotated[str | None, About("Likewise, in place of the annotation.")] = None,
) -> None:
    """Declares what an upload takes beside the reading options."""


def _described() -> dict[str, Any]:
    raw = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    file = file_field("The matrix or table. Repeat the field for the files of a folder.")
    form = form_content("Dataset", upload_options, {"file": file})
    query = query_parameters(upload_options)["parameters"] + query_parameters(read)["parameters"]
    return {"parameters": query, "requestBody": {"content": form | raw}}


@router.post(
    "",
    summary="Store a matrix or a table of scores",
    status_code=201,
    response_model=Dataset,
    responses=_STORED,
    openapi_extra=_described(),
)
async def add_dataset(request: Request, service: TheService, user: User) -> Response:
    """The body is the file itself, or a form. Options go in the query or the form."""
    async with intake(request, service, user) as body:
        form = await body.form(["file"])
        options, parts = form.options(upload_options), form.files("file", several=True)
        name = options.get("name")
        prefixes = Prefixes([name or (parts and parts[0].filename) or ""])
        (reading,) = form.reading_options(prefixes, 1)
        sent = [await body.store_parts(parts, name)] if parts else []
        if body.content_type != MULTIPART:
            sent += filter(None, [await body.store_body(name)])
        if "digest" in options:
            sent.append(await body.stored(options["digest"], name))
        tables = [
            (field, await body.store_part(part)) for field, part, _ in form.attachments(prefixes)
        ]
        for field in ATTACHMENTS:
            if digest := options.get(f"{field}_digest"):
                tables.append((field, await body.stored(digest)))
        if len(sent) != 1 or len(attached := dict(tables)) < len(tables):
            raise InputError(
                "One file is needed, with at most one sample sheet and one annotation. Send it as "
                "the body (curl --data-binary @PATH) or as the form's field file, or give its "
                "digest."
            )
        return await _created(body, sent[0], attached, options.get("holds", "matrix"), reading)


@router.post(
    "/demo",
    summary="Store a simulated study",
    status_code=201,
    response_model=Dataset,
    responses=_STORED,
)
async def add_demo_dataset(request: Request, service: TheService, user: User) -> Response:
    """It has 22,283 genes in four treatments, with three correlated groups planted among them."""
    async with intake(request, service, user) as body:
        await body.in_reader(0, pack_demo, draft := body.draft())
        return await _created(body, await body.store_file(draft, "demo"), {}, "matrix", {})


async def _created(
    body: Intake, upload: Upload, attached: dict[str, Upload], holds: str, reading: dict[str, Any]
) -> Response:
    dataset, new = await body.dataset(upload, attached, holds, reading)
    await body.choose(dataset, upload.name)
    return document_response(dataset, 201 if new else 200, Location=f"/v1/datasets/{dataset.id}")


@router.get("", summary="Your datasets, newest first")
def list_datasets(
    service: TheService, user: User, offset: Offset = 0, limit: Limit = 100
) -> Page[Dataset]:
    return service.datasets.page(user, offset, limit)


@router.get("/{id}", summary="A dataset, and how it was read")
def get_dataset(id: DatasetId, service: TheService, user: User) -> Dataset:
    return service.datasets.get(user, id)


@router.delete("/{id}", summary="Delete a dataset", status_code=204)
def delete_dataset(id: DatasetId, service: TheService, user: User) -> None:
    """Results made from it stay. It is refused while an unfinished job needs the dataset."""
    service.datasets.delete(user, id)
