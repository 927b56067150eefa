"""Take in the body of a request: stream it to disk, and have it parsed into datasets."""

import asyncio
import shutil
import zipfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.types import Message

from gpuscreen.errors import InputError
from gpuscreen.io.per_file import ATTACHMENTS, Given, Prefixes, for_file
from gpuscreen.runtime.files import digest
from gpuscreen_api.calls import MOST_MATRICES, Call
from gpuscreen_api.compute import reading as reader
from gpuscreen_api.compute.gene_lists import pack_findings
from gpuscreen_api.compute.json_body import (
    LONGEST_NAME,
    ONE_SET_OF_SCORES,
    FindingsOf,
    JsonRequest,
    decode_request,
)
from gpuscreen_api.compute.stored import StoredJob
from gpuscreen_api.documents import Dataset, JobInput, JobRequest, Upload, now
from gpuscreen_api.failures import Failure
from gpuscreen_api.guard import media_type
from gpuscreen_api.jobs.admission import admit, check_edges
from gpuscreen_api.processes.child import Returned, TimeLimit
from gpuscreen_api.requests.forms import Form
from gpuscreen_api.requests.stored_result import check_succeeded
from gpuscreen_api.responses import JSON
from gpuscreen_api.service import Service
from gpuscreen_api.storage.datasets import dataset_id
from gpuscreen_api.storage.folder import discard

MULTIPART = "multipart/form-data"
_MOST_FORM_FIELDS = 10_000  # a list of genes is one field for each
_LONGEST_FORM_FIELD = 4096
_SMALL_JSON = 64 << 10
# A reader that hangs on a small, damaged file is stopped long before the general limit.
_READ_SECONDS, _READ_SECONDS_PER_MB = 60, 5


@asynccontextmanager
async def intake(request: Request, service: Service, user: str) -> AsyncIterator["Intake"]:
    with service.counted_request(user):
        async with AsyncExitStack() as cleanup:
            yield Intake(request, service, user, cleanup)


class Intake:
    """One request's body. Until it is handled, its drafts last and its data cannot be deleted."""

    def __init__(
        self, request: Request, service: Service, user: str, cleanup: AsyncExitStack
    ) -> None:
        self._service, self._user, self._cleanup = service, user, cleanup
        self._datasets = service.datasets
        self._receive, self._received = request.receive, 0
        self.request = Request(request.scope, self._receive_within_room)
        self.content_type = media_type(request.headers)

    async def _receive_within_room(self) -> Message:
        """A body that is known to be too large is refused before any of it is read."""
        length = self.request.headers.get("content-length", "")
        coming = int(length) - self._received if length.isdecimal() else 0
        if coming + self._received > _SMALL_JSON:
            self._service.folder.check_room(self._user, coming, self._received)
        message = await self._receive()
        self._received += len(message.get("body", b""))
        return message

    def draft(self) -> Path:
        path = self._service.folder.draft()
        self._cleanup.push_async_callback(run_in_threadpool, discard, path)
        return path

    def _hold(self, name: str) -> None:
        self._datasets.hold(self._user, name)
        self._cleanup.callback(self._datasets.release, self._user, name)

    async def form(self, data_fields: list[str]) -> Form:
        """The fields of the query, with those of the body if it is a form."""
        items: list[tuple[str, str | UploadFile]] = [*self.request.query_params.multi_items()]
        if self.content_type == MULTIPART:
            body = self.request.form(
                max_files=MOST_MATRICES * (1 + len(ATTACHMENTS)),
                max_fields=_MOST_FORM_FIELDS,
                max_part_size=_LONGEST_FORM_FIELD,
            )
            items += (await self._cleanup.enter_async_context(body)).multi_items()
        return Form(items, data_fields)

    async def store_body(self, name: str | None) -> Upload | None:
        """None if the body is empty."""
        draft = await self._body_to_disk()
        return await self.store_file(draft, name) if self._received else None

    async def store_part(self, part: UploadFile, name: str | None = None) -> Upload:
        with (draft := self.draft()).open("wb") as file:
            await run_in_threadpool(shutil.copyfileobj, part.file, file)
        await part.close()
        return await self.store_file(draft, name or part.filename)

    async def store_parts(self, parts: list[UploadFile], name: str | None) -> Upload:
        """One file, or the files of a folder, which are kept as an archive."""
        if len(parts) == 1:
            return await self.store_part(parts[0], name)
        await run_in_threadpool(_archive, parts, draft := self.draft())
        return await self.store_file(draft, name or f"{len(parts)} files")

    async def store_file(self, draft: Path, name: str | None = None) -> Upload:
        upload = Upload(name=_plain_name(name), digest=await run_in_threadpool(digest, draft))
        self._hold(upload.digest)
        await run_in_threadpool(self._datasets.add_upload, self._user, upload, draft)
        return upload

    async def stored(self, content: str, name: str | None = None) -> Upload:
        self._hold(content)
        return await run_in_threadpool(
            self._datasets.stored_upload, self._user, content, _plain_name(name)
        )

    async def _body_to_disk(self) -> Path:
        async with await anyio.open_file(draft := self.draft(), "wb") as file:
            async for chunk in self.request.stream():
                await file.write(chunk)
        return draft

    async def in_reader(
        self, size: int, function: Callable[..., Returned], *given: Any
    ) -> Returned:
        general = self._service.request_limit
        seconds = min(_READ_SECONDS + _READ_SECONDS_PER_MB * size / 1e6, general.seconds)
        limit = TimeLimit(seconds, general.setting, "Check that the file is not damaged")
        return await self._service.readers.call(function, *given, limit=limit, size=size)

    async def dataset(
        self, upload: Upload, attached: dict[str, Upload], holds: str, reading: dict[str, Any]
    ) -> tuple[Dataset, bool]:
        """The dataset of an upload with any sample sheet and annotation, and whether it is new."""
        id = dataset_id(upload, attached, holds, reading)
        self._hold(id)
        async with self._service.parsing.setdefault((self._user, id), asyncio.Lock()):
            if stored := await run_in_threadpool(self._datasets.use_if_stored, self._user, id):
                return stored, False
            return await self._parse(id, upload, attached, holds, reading), True

    async def choose(self, dataset: Dataset, name: str | None) -> None:
        await run_in_threadpool(self._datasets.choose, self._user, dataset, name)

    async def _parse(
        self,
        id: str,
        upload: Upload,
        attached: dict[str, Upload],
        holds: str,
        reading: dict[str, Any],
    ) -> Dataset:
        self._service.folder.check_room(self._user)
        file, draft = self._datasets.file(self._user, upload), self.draft()
        tables = {name: self._datasets.file(self._user, item) for name, item in attached.items()}
        sizes = [each.path.stat().st_size for each in (file, *tables.values())]
        settings = self._service.settings
        limits = settings.max_matrix_values, settings.memory_limit
        try:
            facts = await self.in_reader(
                sum(sizes), reader.parse, file, tables, holds, reading, *limits, draft
            )
        except Failure as failure:
            if failure.code == "crash":
                failure.status, failure.code = 422, "input"
            digests = {f"{name}_digest": item.digest for name, item in attached.items()}
            failure.about(digest=upload.digest, **digests)
            raise
        dataset = Dataset(
            **upload.model_dump(),
            **facts,
            id=id,
            created=now(),
            bytes=sizes[0],
            reading=reading,
            sample_sheet=attached.get("sample_sheet"),
            annotation=attached.get("annotation"),
        )
        await run_in_threadpool(self._datasets.add, self._user, dataset, draft)
        return dataset

    async def job_request(self, call: Call) -> JobRequest:
        """What a form or JSON asks for, with its files and values stored as datasets."""
        if self.request.url.query:
            raise InputError("Options go in the form or the JSON body, not in the URL.")
        if self.content_type == MULTIPART:
            return await self._from_form(call)
        if self.content_type == JSON:
            return await self._from_json(call)
        raise Failure(
            415,
            "request",
            "Send a multipart form (curl -F file=@PATH), or JSON with the header "
            "'Content-Type: application/json'.",
        )

    async def stored_call(self, call: Call) -> StoredJob:
        """A request that is not a job, in the form that a child process opens."""
        service, user, request = self._service, self._user, await self.job_request(call)
        await run_in_threadpool(admit, user, call, request, self._datasets, service.settings)
        return await run_in_threadpool(service.jobs.stored, user, "", call.name, request)

    async def _from_form(self, call: Call) -> JobRequest:
        names = [field.file for field in call.inputs]
        form = await self.form(names + [field.name for field in call.keyword_inputs])
        options = form.options(call.options, beside_reading=bool(names))
        call.check_together(options)
        check_edges(options, self._service.settings)
        parts = []
        for field in call.inputs:
            files = form.files(field.file, several=field.several is not None)
            if field.required and not files:
                how = f"Upload it as the field {field.file}: curl -F {field.file}=@PATH."
                missing = ONE_SET_OF_SCORES if call.takes_scores else f"A matrix is missing. {how}"
                raise InputError(missing)
            parts += [((len(files) > 1 and field.several) or field.name, part) for part in files]

        lists = await self._lists_in(form, call)  # Small, so a fault is found before a long read.
        prefixes = Prefixes([part.filename or "" for _, part in parts], call.inputs)
        readings = form.reading_options(prefixes, len(parts))
        tables = [
            Given(field, await self.store_part(part), positions)
            for field, part, positions in form.attachments(prefixes)
        ]
        inputs = []
        for k, (name, part) in enumerate(parts):
            upload, attached = await self.store_part(part), dict(for_file(tables, k))
            dataset, _ = await self.dataset(upload, attached, call.holds(options), readings[k])
            inputs.append(JobInput(field=name, dataset=dataset.id, name=upload.name))
        return JobRequest(path=f"/v1{call.path}", inputs=inputs + lists, options=options)

    async def _lists_in(self, form: Form, call: Call) -> list[JobInput]:
        """Any gene sets and genes."""
        inputs = []
        for field in call.keyword_inputs:
            if not (files := form.files(field.name)) and field.required:
                raise InputError(f"{field.name} is missing: curl -F {field.name}=@PATH.")
            for part in files:
                upload = await self.store_part(part)
                dataset, _ = await self.dataset(upload, {}, str(field.holds), {})
                inputs.append(JobInput(field=field.name, dataset=dataset.id, name=upload.name))
        return inputs

    async def _from_json(self, call: Call) -> JobRequest:
        sources, options, names = await self._decoded(call)
        check_edges(options, self._service.settings)
        inputs = []
        for field, data, name, sample_info in sources:
            if isinstance(data, FindingsOf):
                data = await self._packed_findings(data.job)
            if isinstance(data, Path):
                upload = await self.store_file(data)
                data = (await self.dataset(upload, {}, call.holds(options, field), {}))[0].id
            inputs.append(JobInput(field=field, dataset=data, name=name, sample_info=sample_info))
        return JobRequest(
            path=f"/v1{call.path}", inputs=inputs, options=options, treatment_names=names
        )

    async def _packed_findings(self, id: str) -> Path:
        service, draft = self._service, self.draft()
        check_succeeded(job := await run_in_threadpool(service.jobs.get, self._user, id))
        stored = await run_in_threadpool(service.jobs.stored, self._user, id, job.kind, job.request)
        size = stored.result_stat().st_size
        await service.viewers.call(
            pack_findings, stored, draft, limit=service.request_limit, size=size
        )
        return draft

    async def _decoded(self, call: Call) -> JsonRequest:
        """A long body is decoded by a helper, where its memory and time are limited."""
        given = (
            await self._body_to_disk(),
            call,
            self._service.settings.max_json_depth,
            self.draft(),
        )
        if self._received > _SMALL_JSON:
            return await self.in_reader(self._received, decode_request, *given)
        return await run_in_threadpool(decode_request, *given)


def _archive(parts: list[UploadFile], target: Path) -> None:
    """The same files give the same bytes, in whatever order they come."""
    named = {part.filename or "": part for part in parts}
    if len(named) < len(parts) or "" in named:
        raise InputError("Several of the files have the same name, or none. Give each its own.")
    with zipfile.ZipFile(target, "w") as archive:
        for name, part in sorted(named.items()):
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                shutil.copyfileobj(part.file, member)


def _plain_name(name: str | None) -> str | None:
    return (name or "").rpartition("/")[2][:LONGEST_NAME] or None
