"""Recognise a file by its content, and get it out of its compression or archive."""

import io
import itertools
import os
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.source import BLOCK_BYTES, Allowance, Reading, decompressed, refusing_damage

MAX_FILES = 20_000
MAX_NESTING = 8
ZARR_FILES = ("zarr.json", ".zgroup", ".zarray", ".zattrs")
_FIRST_BYTES = (64 << 10) + 8  # of a compressed file, in which to find HDF5's signature

_SIGNATURES = {
    "npy": rb"\x93NUMPY",
    "hdf5": rb"\x89HDF",
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\x00|\xff\xff\xff\xff",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "tar": rb"(?s).{257}ustar[\x00 ][0 ][0\x00]",
    "mtx": rb"%%MatrixMarket",
    "r": rb"(RDX[23]\n)?X\n\x00\x00\x00[\x02\x03]",
    "json": rb'(\xef\xbb\xbf)?\s*\{\s*"[^"]*"\s*:',
}
# GEO compresses R files, which are compressed already.
_COMPRESSED = rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ"
_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook. Save it as plain .xlsx",
    rb"RD[AB][23]\r?\n|A\r?\n[23]\r?\n\d{6}\r?\n|B\n[\x02\x03]\x00": (
        "an R file in text or native form. Save it again with saveRDS and its defaults"
    ),
    rb"\x80[\x02-\x05]": "a pickle, which could run code. Save the table as Parquet or TSV",
    rb"%PDF|\x89PNG|Rar!|7z\xbc\xaf": "a document, image, RAR or 7z file. Give the table itself",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML. Check that the download worked",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file with git lfs pull",
}


@contextmanager
def unpacked(reading: Reading) -> Iterator[tuple[Reading, str]]:
    """The innermost file or folder, and its kind: a key of the readers in `reading`."""
    name = reading.name
    with ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuscreen-")), name)

        try:
            for _ in range(MAX_NESTING + 1):
                kind = _kind(reading)
                if kind == "compressed":
                    reading = replace(reading, file=_decompress(reading, scratch()))
                elif kind in ("zip", "tar"):
                    reading = replace(reading, file=_extract(reading, kind, scratch()))
                elif kind == "folder" and _is_one_table(files := files_in(reading)):
                    chosen = _is_named(files[0], reading)
                    reading = replace(
                        reading, file=files[0], sheet=None if chosen else reading.sheet
                    )
                else:
                    yield reading, kind
                    return
        except MemoryError as error:
            raise InputError(f"{name} does not fit in memory. Keep fewer variables.") from error
    raise InputError(f"{name} is packed beyond the limit of {MAX_NESTING} layers. Unpack it.")


@contextmanager
def unzipped(reading: Reading) -> Iterator[Path]:
    """A temporary folder with the files of a zip archive."""
    _zip_kind(reading)
    with tempfile.TemporaryDirectory(prefix="gpuscreen-") as folder:
        yield _extract(reading, "zip", Path(folder, reading.name))


def zarr_root(folder: Path) -> Path | None:
    """The folder if it is a Zarr store, or the store that is all it holds, as in an archive."""
    inside = list(itertools.islice(folder.glob("*"), 2))
    for candidate in [folder, *inside] if len(inside) == 1 else [folder]:
        if any((candidate / name).is_file() for name in ZARR_FILES):
            return candidate
    return None


def _is_one_table(files: list[Path]) -> bool:
    return len(files) == 1 and ".mtx" not in files[0].name  # An .mtx needs its folder.


def _kind(reading: Reading) -> str:
    if reading.file.is_dir():
        return "zarr" if zarr_root(reading.file) else "folder"
    with refusing_damage(reading.file), reading.file.open("rb") as stream:
        kind = _signature(stream.read(512)) or _after_user_block(stream)
        if kind == "zip":
            return _zip_kind(reading)
    if kind:
        return kind
    start = _first_bytes(reading)
    if _after_user_block(io.BytesIO(start)):
        return "compressed"
    for signature, what in _NOT_READ.items():
        if re.match(signature, start):
            raise InputError(f"{reading.name} is {what}.")
    return "compressed" if _signature(start) or re.match(_COMPRESSED, start) else "text"


def _first_bytes(reading: Reading) -> bytes:
    with decompressed(replace(reading, allowance=Allowance(reading.name, 0))) as content:
        return content.read(_FIRST_BYTES) or b""


def _signature(start: bytes) -> str | None:
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)


def _after_user_block(stream: IO[bytes]) -> str | None:
    """An HDF5 file may begin with anything, if that fills 512 bytes, or 1,024, 2,048 and so on."""
    offset = 512
    while stream.seek(offset) and (found := stream.read(8)):
        if found == b"\x89HDF\r\n\x1a\n":
            return "hdf5"
        offset *= 2
    return None


def _zip_kind(reading: Reading) -> str:
    """Whether it is "zip" or "xlsx". Checks the declared sizes, which zipfile then enforces."""
    with zipfile.ZipFile(reading.file) as archive:
        members = archive.infolist()
    reading.allowance.spend(sum(member.file_size for member in members))
    names = {member.filename for member in members}
    # zipfile puts no bound on what its other methods unpack at a time.
    usual = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if any(member.flag_bits & 1 or member.compress_type not in usual for member in members):
        raise InputError(f"{reading.name} has a password or a rare compression. Unpack it first.")
    if names & {"xl/workbook.bin", "META-INF/manifest.xml", "word/document.xml"}:
        raise InputError(f"{reading.name} is an office file of another kind. Save it as .xlsx.")
    return "xlsx" if "xl/workbook.xml" in names else "zip"


def _decompress(reading: Reading, target: Path) -> Path:
    with target.open("xb") as copy, decompressed(reading) as content:
        shutil.copyfileobj(content, copy, BLOCK_BYTES)
    return target


def _extract(reading: Reading, kind: str, folder: Path) -> Path:
    """Write the regular files of an archive under `folder`. No link is ever made."""
    folder.mkdir()
    with refusing_damage(reading.file):
        members = _zip_members(reading) if kind == "zip" else _tar_members(reading)
        for count, (name, content) in enumerate(members, 1):
            _check_count(count, reading)
            path = PurePosixPath(name.replace("\\", "/"))
            target = folder / path
            if ".." in path.parts or not target.is_relative_to(folder):
                raise InputError(
                    f"{reading.name} holds {quoted(name)}, which lies outside it. Pack it again "
                    "from within its folder."
                )
            shown = path.parent if path.name in ZARR_FILES else path
            if content and not any(map(_is_hidden, shown.parts)):
                target.parent.mkdir(parents=True, exist_ok=True)
                with content, target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
    return folder


def _zip_members(reading: Reading) -> Iterator[tuple[str, IO[bytes] | None]]:
    with zipfile.ZipFile(reading.file) as archive:
        for member in archive.infolist():
            yield member.filename, None if member.is_dir() else archive.open(member)


def _tar_members(reading: Reading) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(reading.file, "r:") as archive:
        for member in archive:
            if not (member.isfile() or member.isdir()):
                raise InputError(
                    f"{reading.name} holds {quoted(member.name)} as a link or a device. Pack the "
                    "files themselves, with tar --dereference --hard-dereference."
                )
            reading.allowance.spend(member.size)
            yield member.name, archive.extractfile(member)


def files_in(reading: Reading) -> list[Path]:
    """The files under a folder, or those among them that the option `sheet` names."""
    files: list[Path] = []
    count = 0
    for parent, folders, names in os.walk(reading.file):
        folders[:] = [name for name in folders if not _is_hidden(name)]
        count += len(folders) + len(names)
        _check_count(count, reading)
        paths = (Path(parent, name) for name in names if not _is_hidden(name))
        files += filter(Path.is_file, paths)
    if not files:
        raise InputError(f"{reading.name} holds no files. Give the file that holds the table.")
    exact = [
        file for file in files if reading.sheet in (file.name, *relative_paths(reading, [file]))
    ]
    named = exact or [file for file in files if _is_named(file, reading)]
    if reading.sheet and not named and len(files) > 1:
        reading.choose("sheet", relative_paths(reading, sorted(files)))
    return sorted(named or files)


def relative_paths(reading: Reading, files: Iterable[Path]) -> list[str]:
    return [file.relative_to(reading.file).as_posix() for file in files]


def _is_named(file: Path, reading: Reading) -> bool:
    return reading.sheet is not None and reading.sheet in relative_paths(reading, [file])[0]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db")


def _check_count(count: int, reading: Reading) -> None:
    if count > MAX_FILES:
        raise InputError(
            f"{reading.name} holds more than the limit of {MAX_FILES:,} files. "
            "Give only those of the matrix."
        )
