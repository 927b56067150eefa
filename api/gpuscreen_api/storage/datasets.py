"""Each user's uploads, and the datasets read from them."""

import hashlib
import json
import re
import threading
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import structlog
from pydantic import BaseModel, ValidationError

from gpuscreen_api.compute.stored import SampleInfo, StoredFile, StoredInput
from gpuscreen_api.documents import Dataset, Page, Upload, UploadedFile
from gpuscreen_api.failures import Failure, not_found
from gpuscreen_api.storage.folder import DataFolder, size_of, sync

UNREAD_SECONDS = 3600
"""How long an upload that gave no dataset is kept, to be read with other options."""
DIGEST = r"sha256:[0-9a-f]{64}"
_RECORD = "dataset.json"

log = structlog.get_logger()


class _Entry(NamedTuple):
    created: datetime
    digests: list[str]
    """That of the data's own file comes first."""
    holds: str
    part: str | None


class _Choices(BaseModel):
    """What can change about an upload. A dataset never does."""

    name: str | None = None
    datasets: list[str] = []
    """Those that were asked for, latest first."""


def dataset_id(
    upload: Upload, attached: dict[str, Upload], holds: str, reading: dict[str, Any]
) -> str:
    """Stored datasets are found by this, so what it gives for them must never change."""
    digests = [each.digest for each in (upload, attached.get("sample_sheet")) if each]
    if annotation := attached.get("annotation"):
        reading = reading | {"annotation": annotation.digest}
    recipe = json.dumps([digests, holds, reading], sort_keys=True)
    return hashlib.sha256(recipe.encode()).hexdigest()[:32]


class Datasets:
    """The methods block. An id from a request is looked up before it is made part of a path."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._changing, self._holding = threading.RLock(), threading.Lock()
        self._entries: dict[str, dict[str, _Entry]] = {}
        self._held: Counter[tuple[str, str]] = Counter()
        """Datasets and uploads in use by a request or a job, by user and id or digest."""
        self._with_damage: set[str] = set()
        for user in folder.users():
            for path in folder.part(user, "datasets").glob("*"):
                try:
                    self._list(user, Dataset.model_validate_json((path / _RECORD).read_bytes()))
                except (OSError, ValidationError):
                    log.error("A dataset cannot be opened, and is left alone", path=str(path))
                    self._with_damage.add(user)

    def _list(self, user: str, dataset: Dataset) -> None:
        digests = [upload.digest for upload in dataset.uploads]
        self._of(user)[dataset.id] = _Entry(dataset.created, digests, dataset.holds, dataset.part)

    def _of(self, user: str) -> dict[str, _Entry]:
        return self._entries.setdefault(user, {})

    def _path(self, user: str, id: str) -> Path:
        return self._folder.part(user, "datasets") / id

    def has(self, user: str, id: str) -> bool:
        return id in self._of(user)

    def get(self, user: str, id: str) -> Dataset:
        with self._changing:
            if not self.has(user, id):
                raise not_found("dataset", id, "Upload it to /v1/datasets.")
            return Dataset.model_validate_json((self._path(user, id) / _RECORD).read_bytes())

    def page(self, user: str, offset: int, limit: int) -> Page[Dataset]:
        with self._changing:
            entries = self._of(user)
            ids = sorted(entries, key=lambda id: entries[id].created, reverse=True)
            items = [self.get(user, id) for id in ids[offset : offset + limit]]
        return Page[Dataset](total=len(ids), offset=offset, limit=limit, items=items)

    def choose(self, user: str, dataset: Dataset, name: str | None) -> None:
        """Make a dataset the current one of its upload, and give that upload a name."""
        with self._changing:
            before = self._choices(user, dataset.digest)
            others = [id for id in before.datasets if id != dataset.id and self.has(user, id)]
            after = _Choices(name=name or before.name, datasets=[dataset.id, *others])
            if after != before:
                path = self._choices_file(user, dataset.digest)
                self._folder.write(path, after.model_dump_json().encode())

    def was_chosen(self, user: str, dataset: Dataset) -> bool:
        """False for one that was only ever stored as a part of a job's request."""
        with self._changing:
            return dataset.id in self._choices(user, dataset.digest).datasets

    def _choices_file(self, user: str, digest: str) -> Path:
        return self.file(user, Upload(name=None, digest=digest)).path.with_suffix(".json")

    def _choices(self, user: str, digest: str) -> _Choices:
        try:
            return _Choices.model_validate_json(self._choices_file(user, digest).read_bytes())
        except (FileNotFoundError, ValidationError):
            return _Choices()

    def _read_from(self, user: str, digest: str) -> list[str]:
        """The datasets of an upload, latest first."""
        entries = self._of(user)
        ids = [id for id, entry in entries.items() if entry.digests[0] == digest]
        if not ids:
            raise not_found("upload", digest, "GET /v1/uploads lists yours.")
        chosen = [id for id in self._choices(user, digest).datasets if id in ids]
        ids.sort(key=lambda id: entries[id].created, reverse=True)
        return list(dict.fromkeys([*chosen, *ids]))

    def _current(self, user: str, ids: list[str]) -> dict[str | None, str]:
        """Of an upload's datasets, the latest of each part."""
        entries, current = self._of(user), dict[str | None, str]()
        for id in ids:
            if entries[id].holds == entries[ids[0]].holds:
                current.setdefault(entries[id].part, id)
        return current

    def uploaded_file(self, user: str, digest: str) -> UploadedFile:
        with self._changing:
            ids = self._read_from(user, digest)
            current = self._current(user, ids).values()
            datasets = [self.get(user, id) for id in ids]
            return UploadedFile(
                name=self._choices(user, digest).name or datasets[0].name,
                digest=digest,
                created=min(dataset.created for dataset in datasets),
                current=[dataset for dataset in datasets if dataset.id in current],
                earlier=[dataset for dataset in datasets if dataset.id not in current],
            )

    def uploaded_files(self, user: str, offset: int, limit: int) -> Page[UploadedFile]:
        with self._changing:
            oldest_first = sorted(self._of(user).values(), key=lambda entry: entry.created)
            digests = list(dict.fromkeys(entry.digests[0] for entry in oldest_first))[::-1]
            items = [self.uploaded_file(user, each) for each in digests[offset : offset + limit]]
        return Page[UploadedFile](total=len(digests), offset=offset, limit=limit, items=items)

    def hold(self, user: str, name: str) -> None:
        """Keep a dataset or an upload from being deleted, until `release`. Does not block."""
        with self._holding:
            self._held[user, name] += 1

    def release(self, user: str, name: str) -> None:
        with self._holding:
            self._held[user, name] -= 1
            if not self._held[user, name]:
                del self._held[user, name]

    def use(self, user: str, id: str) -> Dataset:
        """Like `get`, and puts off its removal under a retention."""
        with self._changing:
            dataset = self.get(user, id)
            self._path(user, id).touch()
        return dataset

    def use_if_stored(self, user: str, id: str) -> Dataset | None:
        with self._changing:
            return self.use(user, id) if self.has(user, id) else None

    def file(self, user: str, upload: Upload) -> StoredFile:
        path = self._folder.part(user, "uploads") / upload.digest.removeprefix("sha256:")
        return StoredFile(path, upload.name)

    def stored_upload(self, user: str, digest: str, name: str | None) -> Upload:
        """Bytes that were uploaded before, by default under the name that they had."""
        upload = Upload(name=name, digest=digest)
        with self._changing:
            if not (re.fullmatch(DIGEST, digest) and self.file(user, upload).path.exists()):
                raise not_found("upload", digest, "Send the file itself.")
            upload.name = name or self._choices(user, digest).name
            for id, entry in self._of(user).items():
                if not upload.name and digest in entry.digests:
                    upload.name = self.get(user, id).uploads[entry.digests.index(digest)].name
        return upload

    def add_upload(self, user: str, upload: Upload, draft: Path) -> None:
        target = self.file(user, upload).path
        with self._changing:
            if target.exists():
                target.touch()
                return
        self._folder.check_room(user, written=size_of(draft))
        sync(draft)
        with self._changing:
            self._folder.install(draft, target)

    def add(self, user: str, dataset: Dataset, draft: Path) -> None:
        """Keep the folder that a reader filled."""
        (draft / _RECORD).write_text(dataset.model_dump_json(), "utf-8")
        self._folder.check_room(user, written=size_of(draft))
        sync(draft)
        with self._changing:
            self._folder.remove(self._path(user, dataset.id))  # a damaged one
            self._folder.install(draft, self._path(user, dataset.id))
            self._list(user, dataset)

    def as_input(
        self, user: str, id: str, name: str | None, sample_info: SampleInfo | None
    ) -> StoredInput:
        """It may have been deleted, which loading it will then say."""
        with self._changing:
            if not self.has(user, id):
                return StoredInput(self._path(user, id), [], sample_info)
            dataset = self.get(user, id)
            entries, ids = self._of(user), self._read_from(user, dataset.digest)
            current = self._current(user, [k for k in ids if entries[k].holds == dataset.holds])
        own, *attached = (self.file(user, upload) for upload in dataset.uploads)
        files = [StoredFile(own.path, name), *attached]
        latest = self._path(user, current[dataset.part])
        return StoredInput(self._path(user, id), files, sample_info, latest)

    def delete(self, user: str, id: str) -> None:
        with self._changing:
            uploads = self.get(user, id).uploads
            self._check_free(user, [id])
            self._folder.remove(self._path(user, id))
            del self._of(user)[id]
            self._remove_unused(user, [self.file(user, upload).path for upload in uploads])

    def delete_upload(self, user: str, digest: str) -> list[str]:
        """Delete a file and every dataset that was read from it, and give their ids."""
        with self._changing:
            ids = self._read_from(user, digest)
            self._check_free(user, [digest, *ids])
            for id in ids:
                self.delete(user, id)
            # Even where a damaged dataset, which may have been read from it, would keep it.
            if not any(digest in entry.digests for entry in self._of(user).values()):
                self._remove_file(self.file(user, Upload(name=None, digest=digest)).path)
        return ids

    def _check_free(self, user: str, names: list[str]) -> None:
        if any((user, name) in self._held for name in names):
            raise Failure(
                409, "request", "A job needs this dataset. Cancel it, or wait for it to end."
            )

    def _remove_file(self, upload: Path) -> None:
        self._folder.remove(upload.with_suffix(".json"))
        self._folder.remove(upload)

    def sweep(self, unused_since: float | None) -> None:
        """Remove uploads that gave no dataset, and datasets past the retention if there is one."""
        for user in self._folder.users():
            for id in list(self._of(user)) if unused_since else ():
                with self._changing:
                    idle = self.has(user, id) and (user, id) not in self._held
                    if idle and self._path(user, id).stat().st_mtime < (unused_since or 0):
                        self.delete(user, id)
            with self._changing:
                uploads = self._folder.part(user, "uploads").glob("[0-9a-f]" * 64)
                self._remove_unused(user, list(uploads), time.time() - UNREAD_SECONDS)

    def _remove_unused(self, user: str, uploads: list[Path], before: float = float("inf")) -> None:
        if user in self._with_damage:  # what that dataset was read from is not known
            return
        needed = {digest for entry in self._of(user).values() for digest in entry.digests}
        for path in uploads:
            digest = f"sha256:{path.name}"
            unused = digest not in needed and (user, digest) not in self._held
            if unused and path.exists() and path.stat().st_mtime < before:
                self._remove_file(path)
