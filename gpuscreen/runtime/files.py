"""Write files atomically, and never overwrite an input."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gpuscreen.errors import InputError

PathName = str | os.PathLike[str]
Writer = Callable[[Path], object]

EARLIER = "earlier"

_SIZES: dict[str, int] = {}
"""The length of the content with each digest that this process has taken."""


def as_text(name: str) -> str:
    """A file's name, with escapes for any bytes that are not UTF-8. Arrow and JSON refuse those."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        found = "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()
        _SIZES[found] = stream.tell()
    return found


def joint_digest(files: Iterable[Path]) -> str:
    """One digest for an input that is several files."""
    return "sha256:" + hashlib.sha256(" ".join(map(digest, files)).encode()).hexdigest()


def publish(
    writers: Mapping[Path, Writer],
    inputs: Iterable[PathName] = (),
    digests: Iterable[str | None] = (),
    outdated: Iterable[Path] = (),
) -> list[Path]:
    """Have each writer fill a temporary draft, then rename the drafts to their paths in order.

    Nothing is moved until every draft is complete. A path is refused if it is one of `inputs`,
    lies directly in one, or has content with one of `digests`. The `outdated` files, unless they
    are inputs, are first moved to a folder named "earlier" beside them.
    """
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    sources = [path for item in inputs if (path := Path(item).expanduser()).exists()]
    known = set(filter(None, digests))
    drafts: dict[Path, Path] = {}
    try:
        for path in writers:
            _check_replaceable(path.expanduser(), sources, known)
        for path, write in writers.items():
            target = path.expanduser().resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = target.with_name(f".{secrets.token_hex(8)}.partial")
            draft.touch(exist_ok=False)
            drafts[draft] = target
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            write(draft)
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
        for path in outdated:
            if not _is_input(path, sources, known):
                (path.parent / EARLIER).mkdir(exist_ok=True)
                _check_replaceable(path.parent / EARLIER / path.name, sources, known)
                path.replace(path.parent / EARLIER / path.name)
        for draft, target in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written ({error.strerror or error}). Check the path, its "
            "permissions and the free space."
        ) from error
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
    return list(writers)


def _is_input(path: Path, inputs: list[Path], digests: set[str]) -> bool:
    named = any(item.samefile(path) or item.samefile(path.parent) for item in inputs)
    size = path.stat().st_size  # Hashing an earlier run's edges takes half as long as writing.
    return named or (any(_SIZES.get(d, size) == size for d in digests) and digest(path) in digests)


def _check_replaceable(path: Path, inputs: list[Path], digests: set[str]) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is a folder, a pipe or a device. Give the name of a file.")
    if _is_input(path, inputs, digests):
        raise InputError(f"{path} is an input, and would be replaced. Write somewhere else.")
