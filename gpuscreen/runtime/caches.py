"""Where compiled code is kept when its usual folder cannot be written."""

import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path


def is_writable(folder: Path) -> bool:
    """Whether a file can be written there, making the folder if need be. A full disk is not."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))
    except OSError:
        return False
    return True


def private_folders(make: bool) -> Iterator[Path]:
    """Folders that only this user can change, the most lasting first. Code is run from them."""
    home = os.path.expanduser("~")  # noqa: PTH111  Path's raises for a user without a home.
    caches = os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"
    if not hasattr(os, "geteuid"):  # On Windows, the home folder is private.
        yield Path(caches, "gpuscreen")
        return
    user = os.geteuid()  # Users of a container may share one home.
    temporary = os.environ.get("TMPDIR") or "/tmp"
    for start in (f"{caches}/", f"{home}/.", "/var/tmp/", f"{temporary}/"):
        folder = Path(f"{start}gpuscreen-{user}")
        if folder.is_absolute() and is_private(folder, make):
            yield folder


def is_private(folder: Path, make: bool) -> bool:
    """Whether it is a folder of this user's, and no link, that nobody else can write to."""
    try:
        if make:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return False
    shared = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not shared


def ensure_writable(variable: str, default: str) -> None:
    """Point a library's cache, which `variable` sets, at a private folder if it is unwritable."""
    if not is_writable(Path(os.path.expanduser(os.environ.get(variable) or default))):  # noqa: PTH111
        others = (folder / variable.lower() for folder in private_folders(make=True))
        if other := next(filter(is_writable, others), None):
            os.environ[variable] = str(other)
