"""Save a result to a folder, or pack it or its data in one file, and load it unchanged.

saved.json, the manifest, holds the result's tag and fields. Tables and arrays are files under
data/. Nothing is pickled, and the tag alone decides which class is built.
"""

import json
import os
import pkgutil
import zipfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.archives import unzipped
from gpuscreen.io.saved.encoding import Decoder, Encoder, StreamWriter
from gpuscreen.io.saved.migration import from_version_1
from gpuscreen.io.source import refusing_damage, start_reading
from gpuscreen.io.writers import input_digests, write_json
from gpuscreen.matrix import Matrix
from gpuscreen.results import Result
from gpuscreen.runtime.files import PathName, Writer, digest, publish

FORMAT_VERSION = 2

_FORMAT = "gpuscreen result"
_MANIFEST = "saved.json"
_CLASSES = {
    "matrix": "matrix:Matrix",
    "correlation.screen": "correlation.result:ScreenResult",
    "correlation.estimate": "correlation.estimate:Estimate",
    "correlation.differential": "changes.result:DifferentialResult",
    "comparison": "explore.comparison:Comparison",
    "diagnostics.samples": "diagnostics.overview:SampleOverview",
    "network.modules": "network.result:ModulesResult",
    "network.enrichment": "network.enrichment:EnrichmentResult",
    "network.preservation": "network.preservation:PreservationResult",
    "mixture.boundaries": "mixture:Boundaries",
    "mixture.design": "mixture:Design",
    "mixture.detection": "mixture:Detection",
    "mixture.discovery": "mixture:Discovery",
    "mixture.fit": "mixture:Fit",
    "mixture.limit_law": "mixture:LimitLaw",
    "mixture.multistage": "mixture:Multistage",
    "mixture.screen": "mixture:Screen",
}
"""Where the class of each tag is, within the package."""


def save(result: Result, folder: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Save any result so that `load` gives it back, and return the folder.

    Parameters
    ----------
    result
        The result of any call.
    folder
        Created if need be. A result saved there earlier is replaced.
    inputs
        Files that must not be replaced, besides those that the result was made from.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> folder = gs.save(gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5), "screen")
    """
    if not isinstance(result, Result):
        raise InputError(f"Expected a result, not a {type(result).__name__}.")
    publish(_folder_writers(result, Path(folder)), inputs, input_digests(result))
    return Path(folder)


def load(path: PathName) -> Any:
    """Load a result, with the class, values and column types that it was saved with.

    Parameters
    ----------
    path
        A folder that `save` wrote, or a file that `gs.io.pack` wrote.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> gs.load(gs.save(gs.auto([[1, 2], [2, 1], [3, 5]], rho=0.5), "screen")).n_edges
    1
    """
    reading = start_reading(path)
    if is_packed(reading.file):
        return unpack(path)
    if not (reading.file / _MANIFEST).is_file():
        raise InputError(f"{path} has no {_MANIFEST}. Give a folder that gs.save wrote.")
    return read_folder(reading.file)


def pack(value: Any, file: PathName | IO[bytes]) -> None:
    """Write a result, a Matrix, a DataFrame, a Series, an array or a dict as one file.

    Nothing is lost. The file is a zip, which `load` reads and the service takes as an upload.
    Packing a value again gives the same bytes.

    Examples
    --------
    >>> import gpuscreen as gs
    >>> gs.io.pack(gs.Matrix([[1, 2], [3, 4]], ["TP53", "MDM2"]), "matrix.zip")
    """
    if isinstance(file, str | os.PathLike):
        publish({Path(file): partial(_pack, value)})
    else:
        _pack(value, file)


def unpack(path: PathName) -> Any:
    """Read the value that `pack` wrote to a file.

    Examples
    --------
    >>> import numpy as np, gpuscreen as gs
    >>> gs.io.pack(np.arange(3), "array.zip")
    >>> gs.io.unpack("array.zip")
    array([0, 1, 2])
    """
    reading = start_reading(path)
    if not is_packed(reading.file):
        raise InputError(f"{reading.name} has no {_MANIFEST}. Give a file that gs.io.pack wrote.")
    with unzipped(reading) as folder:
        return read_folder(folder)


def is_packed(file: Path) -> bool:
    """Whether `pack` wrote this file, going by the names in it."""
    if not file.is_file() or not zipfile.is_zipfile(file):
        return False
    with refusing_damage(file), zipfile.ZipFile(file) as archive:
        return _MANIFEST in archive.namelist()


def write_folder(value: Any, folder: Path) -> None:
    """Write the saved form of anything that `pack` takes into a new folder, not atomically."""
    writers = _folder_writers(value, folder)
    (folder / "data").mkdir(parents=True)
    for path, write in writers.items():
        write(path)


def read_folder(folder: Path, *, trusted: bool = False) -> Any:
    """The value saved in `folder`. If it is `trusted`, arrays are mapped and nothing is hashed."""
    file = folder / _MANIFEST
    with refusing_damage(file):
        manifest = json.loads(file.read_bytes())
        if manifest["format_version"] == 1:
            manifest = from_version_1(manifest)
        if (manifest["format"], manifest["format_version"]) != (_FORMAT, FORMAT_VERSION):
            raise InputError(
                f"{folder.name} is in format version {quoted(manifest['format_version'])}, and "
                f"this gpuscreen reads versions up to {FORMAT_VERSION}. Upgrade gpuscreen."
            )
        tag = manifest["tag"]
        record = None if tag is None else _class_of(tag)
        return Decoder(folder, manifest["digests"], trusted).decode(manifest["result"], record)


def _class_of(tag: str) -> type:
    """Only the class's own package is imported, since each is slow to load."""
    if tag not in _CLASSES:
        raise InputError(f"This gpuscreen does not know a saved {quoted(tag)}. Upgrade gpuscreen.")
    return pkgutil.resolve_name(f"gpuscreen.{_CLASSES[tag]}")


def _saved_form(value: Any, *, packed: bool) -> tuple[dict[str, Any], dict[str, StreamWriter]]:
    """The manifest, and what writes each of the files that it names."""
    if not isinstance(value, Result | Matrix | pd.DataFrame | pd.Series | np.ndarray | dict):
        raise InputError(
            "Expected a result, a Matrix, a DataFrame, a Series, an array or a dict, not a "
            f"{type(value).__name__}."
        )
    encoder = Encoder(packed)
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "tag": value.tag if isinstance(value, Result | Matrix) else None,
        "result": encoder.encode(value, "result"),
        "digests": None,  # A zip has checksums of its own.
    }
    return manifest, encoder.files


def _folder_writers(value: Any, folder: Path) -> dict[Path, Writer]:
    manifest, files = _saved_form(value, packed=False)
    digests = manifest["digests"] = {}

    def write(name: str, draft: Path) -> None:
        with draft.open("wb") as stream:
            files[name](stream)
        digests[name] = digest(draft)

    writers: dict[Path, Writer] = {folder / name: partial(write, name) for name in files}
    return writers | {folder / _MANIFEST: partial(write_json, manifest)}  # once it has the digests


def _pack(value: Any, file: Path | IO[bytes]) -> None:
    manifest, files = _saved_form(value, packed=True)
    try:  # It holds the names of the variables, which `json` takes ten times as long over.
        text = msgspec.json.encode(manifest)
    except UnicodeEncodeError:  # A file's name need not be UTF-8, and only escapes can hold that.
        text = json.dumps(manifest).encode()
    with zipfile.ZipFile(file, "w") as archive:
        for name, write in files.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:  # undated
                write(member)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
