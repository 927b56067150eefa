"""The data directory: its version, its lock, atomic changes, and the space that each user takes.

    format.json                  the version of this layout
    users/NAME/uploads/HASH      bytes as uploaded
    users/NAME/uploads/HASH.json their latest name, and the order in which they were read
    users/NAME/datasets/ID/      dataset.json, and the values in the form of gs.save
    users/NAME/jobs/ID.json      the request, and how the job ended
    users/NAME/results/ID.zip    the result, packed
    gpuscreen-scratch/           work in progress, emptied at each start

Everything is written in the scratch folder, synced, and then renamed into place.
"""

import json
import os
import secrets
import shutil
import threading
from collections import Counter
from pathlib import Path

import filelock

from gpuscreen.errors import InputError, quoted
from gpuscreen_api.failures import PREFIX, over_limit
from gpuscreen_api.settings import Settings

FORMAT_VERSION = 1
_FORMAT = "gpuscreen data"
_PARTS = ("uploads", "datasets", "jobs", "results")


class DataFolder:
    """Open and lock the directory, making it if need be.

    Attributes:
        id: Tells this directory's queue from others in a shared database.
        leftovers: The names that the last server left in the scratch folder.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.root = settings.data_dir.expanduser().resolve()
        self.scratch = self.root / "gpuscreen-scratch"
        self._used: Counter[str] = Counter()
        self._counting = threading.Lock()
        self._lock = filelock.FileLock(self.root / "server.lock", thread_local=False)
        try:
            self.root.mkdir(0o700, parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
            self._open()
        except filelock.Timeout:
            raise InputError(
                f"Another server is using {self.root}. Stop it, or set {PREFIX}DATA_DIR."
            ) from None
        except OSError as error:
            raise InputError(
                f"The data directory {self.root} cannot be used ({error.strerror}). Set "
                f"{PREFIX}DATA_DIR to a folder that this user can write to."
            ) from error

    def _open(self) -> None:
        marker = self.root / "format.json"
        known = self._known_id(marker) if marker.exists() else None
        self.scratch.mkdir(0o700, exist_ok=True)
        self.leftovers = {path.name for path in self.scratch.iterdir()}
        for name in self.leftovers:
            discard(self.scratch / name)
        self.id = known or secrets.token_hex(8)
        if not known:
            content = {"format": _FORMAT, "version": FORMAT_VERSION, "id": self.id}
            self.write(marker, json.dumps(content).encode())
        (self.root / "users").mkdir(0o700, exist_ok=True)
        for user in self.users():
            self._used[user] = size_of(self.root / "users" / user)

    def _known_id(self, marker: Path) -> str:
        try:
            content = json.loads(marker.read_bytes())
            version, identity = content["version"], content["id"]
            if content["format"] != _FORMAT:
                raise ValueError
        except (ValueError, LookupError, TypeError):
            raise InputError(
                f"{marker} is damaged, or another program's. Restore it, or set {PREFIX}DATA_DIR."
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.root} is in format version {quoted(version)}, and this gpuscreen reads "
                f"version {FORMAT_VERSION}. Upgrade gpuscreen."
            )
        return identity

    def close(self) -> None:
        self._lock.release()

    def users(self) -> list[str]:
        return [path.name for path in (self.root / "users").iterdir() if path.is_dir()]

    def part(self, user: str, name: str) -> Path:
        return self.root / "users" / user / name

    def draft(self, suffix: str = "") -> Path:
        """A new path in the scratch folder."""
        return self.scratch / (secrets.token_hex(12) + suffix)

    def write(self, target: Path, content: bytes) -> None:
        """Replace a file, which only this user of the machine can then read."""
        draft = self.draft()
        try:
            draft.touch(0o600)
            draft.write_bytes(content)
            sync(draft)
            self.install(draft, target)
        finally:
            discard(draft)

    def install(self, draft: Path, target: Path) -> None:
        """Put a synced file or folder in place, so that it outlasts a power cut."""
        if not target.parent.exists():
            for name in _PARTS:
                target.parent.with_name(name).mkdir(0o700, parents=True, exist_ok=True)
            _sync_one(target.parents[1])
            _sync_one(target.parents[2])
        growth = size_of(draft) - size_of(target)
        draft.replace(target)
        _sync_one(target.parent)
        self._count(target, growth)

    def remove(self, target: Path) -> None:
        """Remove a file, or a folder all at once."""
        if target.exists():
            self._count(target, -size_of(target))
            discard(target.replace(self.draft()) if target.is_dir() else target)
            _sync_one(target.parent)

    def _count(self, target: Path, growth: int) -> None:
        if target.parent != self.root:
            with self._counting:
                self._used[target.parents[1].name] += growth

    def used_bytes(self, user: str | None = None) -> int:
        with self._counting:
            return self._used[user] if user else self._used.total()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def check_room(self, user: str, coming: int = 0, written: int = 0) -> None:
        """Refuse to keep bytes that are still `coming`, or `written` to the scratch folder."""
        quota, reserve = self._settings.max_storage_bytes, self._settings.min_free_bytes
        remedy = "Delete jobs or datasets"
        if self.used_bytes(user) + coming + written > quota:
            what = f"This would take your storage over its limit of {quota:,} bytes"
            raise over_limit(413, "max_storage_bytes", what, remedy)
        if self.free_bytes() - coming < reserve:
            what = f"This would leave less than {reserve:,} bytes free on the server's disk"
            failure = over_limit(413, "min_free_bytes", what, remedy)
            failure.detail = failure.detail.replace("to raise the limit", "for more space")
            raise failure


def sync(path: Path) -> None:
    """Have the disk hold a file, or a folder and all in it."""
    for item in (*path.rglob("*"), path):
        _sync_one(item)


def _sync_one(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def size_of(path: Path) -> int:
    return sum(item.stat().st_size for item in (*path.rglob("*"), path) if item.is_file())


def discard(path: Path) -> None:
    """Remove whatever is at a path in the scratch folder."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
