"""Each uploaded file once, however many ways it was read."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Path, Query

from gpuscreen_api.documents import Page, UploadedFile
from gpuscreen_api.failures import Failure
from gpuscreen_api.requests.parameters import Limit, Offset, TheService, User

Digest = Annotated[str, Path(description="`sha256:` and the hash of the file.")]

router = APIRouter(prefix="/uploads", tags=["datasets"])


@router.get("", summary="Your uploaded files, newest first")
def list_uploads(
    service: TheService, user: User, offset: Offset = 0, limit: Limit = 100
) -> Page[UploadedFile]:
    return service.datasets.uploaded_files(user, offset, limit)


@router.get("/{digest}", summary="A file, and the datasets read from it")
def get_upload(digest: Digest, service: TheService, user: User) -> UploadedFile:
    return service.datasets.uploaded_file(user, digest)


@router.delete("/{digest}", summary="Delete a file and all that came of it", status_code=204)
def delete_upload(
    digest: Digest,
    service: TheService,
    user: User,
    keep_results: Annotated[bool, Query(description="Keep the jobs that used it.")] = False,
) -> None:
    """Its datasets go, with their sample sheets and annotation unless another file has them too.

    It is refused while an unfinished job needs the file.
    """
    datasets = service.datasets.delete_upload(user, digest)
    for id in () if keep_results else service.jobs.delete_made_from(user, datasets):
        with suppress(Failure):  # It is gone already, or another job needs it.
            other = service.datasets.get(user, id)
            is_unnamed_list = other.holds == "genes" and other.name is None
            if is_unnamed_list and not service.datasets.was_chosen(user, other):
                # It is the job's own copy of a result's findings.
                service.datasets.delete(user, id)
