"""Save a whole result to a folder, or pack it or its data in one file, and load it unchanged.

saved.json holds the fields. What JSON lacks is an object whose "$" names its kind; tables and
arrays are files under data/. Nothing is pickled.
"""

import dataclasses
import importlib
import json
import math
import os
import re
import sys
import typing
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.io import packed_tables
from gpuscreen.io.packing import unzipped
from gpuscreen.io.source import refusing_damage, start_reading
from gpuscreen.io.writers import input_digests, write_json
from gpuscreen.matrix import Matrix
from gpuscreen.results import Result
from gpuscreen.runtime.arrays import is_sparse, on_gpu, to_host
from gpuscreen.runtime.files import PathName, Writer, digest, publish

FORMAT_VERSION = 1

_FORMAT = "gpuscreen result"
_MANIFEST = "saved.json"
_LARGEST_COPIED = 1 << 30
"""A larger array is mapped, read-only, since it may not fit in memory."""
_DATA_FILE = re.compile(r"data/\w+\.(parquet|npy)")
_OWN_MODULE = re.compile(r"gpuscreen(\.[a-z]\w*)+")

_Part = Callable[[IO[bytes]], object]


def save(result: Result, folder: PathName, *, inputs: Iterable[PathName] = ()) -> Path:
    """Save any result so that `load` gives it back. An earlier one in `folder` is replaced."""
    if not isinstance(result, Result):
        raise InputError(f"Expected a result, not a {type(result).__name__}.")
    publish(_folder_writers(result, Path(folder)), inputs, input_digests(result))
    return Path(folder)


def load(path: PathName) -> Any:
    """The result that `save` put in a folder, or whatever `pack` put in a file."""
    reading = start_reading(path)
    if is_packed(reading.file):
        return unpack(path)
    if not (reading.file / _MANIFEST).is_file():
        raise InputError(f"{path} has no {_MANIFEST}. Give a folder that gs.save wrote.")
    return read_folder(reading.file)


def pack(value: Any, file: PathName | IO[bytes]) -> None:
    """Write a result, a Matrix, a DataFrame, a Series or an array as one file, losing nothing.

    The file is a zip of the saved form, with plain tables as in `packed_tables`. Packing a
    value again gives the same bytes.
    """
    if isinstance(file, str | os.PathLike):
        publish({Path(file): partial(_pack, value)})
    else:
        _pack(value, file)


def _pack(value: Any, file: Path | IO[bytes]) -> None:
    manifest, parts = _saved_form(value, packed=True)
    with zipfile.ZipFile(file, "w") as archive:
        for name, write in (parts | {_MANIFEST: partial(_write_manifest, manifest)}).items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:  # undated
                write(member)


def is_packed(file: Path) -> bool:
    """Whether `pack` wrote this file, going by the names in it."""
    if not file.is_file() or not zipfile.is_zipfile(file):
        return False
    with refusing_damage(file), zipfile.ZipFile(file) as archive:
        return _MANIFEST in archive.namelist()


def unpack(path: PathName) -> Any:
    """The value that `pack` wrote."""
    reading = start_reading(path)
    if not is_packed(reading.file):
        raise InputError(f"{reading.name} has no {_MANIFEST}. Give a file that gs.io.pack wrote.")
    with unzipped(reading) as folder:
        return read_folder(folder)


def write_folder(value: Any, folder: Path) -> list[Path]:
    """Write the saved form of anything that `pack` takes into a new folder, not atomically."""
    writers = _folder_writers(value, folder)
    (folder / "data").mkdir(parents=True)
    for path, write in writers.items():
        write(path)
    return list(writers)


def read_folder(folder: Path, *, trusted: bool = False) -> Any:
    """The value saved in `folder`. If it is `trusted`, arrays are mapped and nothing is hashed."""
    file = folder / _MANIFEST
    with refusing_damage(file):
        manifest = json.loads(file.read_bytes())
        if (manifest["format"], manifest["format_version"]) != (_FORMAT, FORMAT_VERSION):
            raise InputError(
                f"{folder.name} is in format version {quoted(manifest['format_version'])}, and "
                f"this gpuscreen reads version {FORMAT_VERSION}. Upgrade gpuscreen."
            )
        module = manifest["module"]
        if _OWN_MODULE.fullmatch(module):
            with suppress(ModuleNotFoundError):
                importlib.import_module(module)
        kinds = sorted([Matrix, *_subclasses(Result)], key=lambda kind: kind.__module__ == module)
        return _Decoder(folder, manifest["digests"], trusted).decode(manifest["result"], kinds)


def _saved_form(value: Any, *, packed: bool) -> tuple[dict[str, Any], dict[str, _Part]]:
    """The manifest, and what writes each of the files that it names."""
    if not isinstance(value, Result | Matrix | pd.DataFrame | pd.Series | np.ndarray):
        raise InputError(
            "Expected a result, a Matrix, a DataFrame, a Series or an array, not a "
            f"{type(value).__name__}."
        )
    encoder = _Encoder(packed)
    manifest = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "module": type(value).__module__,
        "result": encoder.encode(value, "result"),
        "digests": None,  # A zip has checksums of its own.
    }
    return manifest, encoder.parts


def _folder_writers(value: Any, folder: Path) -> dict[Path, Writer]:
    manifest, parts = _saved_form(value, packed=False)
    digests = manifest["digests"] = {}

    def write(name: str, draft: Path) -> None:
        with draft.open("wb") as stream:
            parts[name](stream)
        digests[name] = digest(draft)

    writers: dict[Path, Writer] = {folder / name: partial(write, name) for name in parts}
    return writers | {folder / _MANIFEST: partial(write_json, manifest)}  # once it has the digests


def _write_manifest(manifest: dict[str, Any], stream: IO[bytes]) -> None:
    """A packed one holds the names of the variables, which `json` takes ten times as long over."""
    try:
        stream.write(msgspec.json.encode(manifest))
    except UnicodeEncodeError:  # A file's name need not be UTF-8, and only escapes can hold that.
        stream.write(json.dumps(manifest).encode())


def _subclasses(kind: type[Any]) -> Iterator[type]:
    for child in kind.__subclasses__():
        if getattr(sys.modules.get(child.__module__), child.__name__, None) is child:
            yield child
        yield from _subclasses(child)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


def _records_in(annotation: Any) -> list[type]:
    """The dataclasses and named tuples that a field may hold. No other class is ever built."""
    inner = (kind for part in typing.get_args(annotation) for kind in _records_in(part))
    return [annotation] if _is_record(annotation) else list(inner)


def _are_names(items: Iterable[Any]) -> bool:
    """Whether JSON holds these as they are, which spares a call for each of a million."""
    return set(map(type, items)) <= {str, int}


def _is_mixed(cells: pd.Series | pd.Index) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) != "string"


class _Encoder:
    def __init__(self, packed: bool) -> None:
        self._packed = packed
        self.parts: dict[str, _Part] = {}

    def encode(self, value: Any, name: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, pd.DataFrame):
            return self._columns(value, name) or self._table(value, name)
        if isinstance(value, pd.Series):
            table = self._table(value.to_frame("values"), name)
            return {"$": "series", "name": self.encode(value.name, name), "table": table}
        if is_sparse(value):
            held = value if value.format == "csc" else value.tocsr()
            arrays = self.encode([held.data, held.indices, held.indptr], name)
            return {"$": "sparse", "format": held.format, "shape": held.shape, "arrays": arrays}
        if on_gpu(value):
            value = to_host(value)
        if isinstance(value, range | pd.Index):
            value = list(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            write = partial(np.save, arr=value, allow_pickle=False)
            return {"$": "array", "file": self._file(name, "npy", write)}
        if _is_record(type(value)):
            names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
            fields = {field: self.encode(getattr(value, field), field) for field in names}
            return {"$": "record", "class": type(value).__name__, "fields": fields}
        if isinstance(value, dict):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self.encode(item, name) for key, item in value.items()}
            return {"$": "dict", "items": self.encode([list(i) for i in value.items()], name)}
        if isinstance(value, list | tuple | np.ndarray):
            items = value.tolist() if isinstance(value, np.ndarray) else list(value)
            if not _are_names(items):
                items = [self.encode(item, name) for item in items]
            kind = "tuple" if isinstance(value, tuple) else "objects"
            return items if isinstance(value, list) else {"$": kind, "items": items}
        return str(value)

    def _columns(self, frame: pd.DataFrame, name: str) -> dict[str, Any] | None:
        if not (columns := self._packed and packed_tables.taken_apart(frame)):
            return None
        entries = {
            heading: (
                {"objects": self.encode(own.values, name), "at": own.at}
                if isinstance(own, packed_tables.Objects)
                else {"file": self._file(name, "npy", own.write), "narrowed": own.narrowed}
            )
            for heading, own in columns.items()
        }
        return {"$": "columns", "columns": entries}

    def _table(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        stored, labels = frame.copy(deep=False), {}
        # Parquet gives a column one type, and names can be text, numbers and tuples at once.
        if _is_mixed(frame.index) and not isinstance(frame.index, pd.MultiIndex):
            labels["index"] = self.encode([frame.index.name, frame.index], name)
            stored.index = pd.RangeIndex(len(frame))
        if frame.columns.has_duplicates or not all(isinstance(h, str) for h in frame.columns):
            labels["columns"] = self.encode(frame.columns, name)
            stored.columns = pd.Index([str(k) for k in range(frame.shape[1])])
        mixed = [str(heading) for heading, column in stored.items() if _is_mixed(column)]
        for heading in mixed:
            cells = [json.dumps(self.encode(cell, name)) for cell in stored[heading]]
            stored[heading] = pd.Series(cells, stored.index, object)
        # Looking for repeats among numbers would take a third of the time.
        texts = [heading for heading, kind in stored.dtypes.items() if kind.kind == "O"]
        file = self._file(name, "parquet", partial(stored.to_parquet, use_dictionary=texts))
        return {"$": "table", "file": file, "json": mixed} | labels

    def _file(self, name: str, suffix: str, write: _Part) -> str:
        file = f"data/{name}.{suffix}"
        if file in self.parts:
            file = f"data/{name}_{len(self.parts)}.{suffix}"
        self.parts[file] = write
        return file


class _Decoder:
    def __init__(self, folder: Path, digests: dict[str, str] | None, trusted: bool) -> None:
        self._folder = folder
        self._digests = digests
        self._trusted = trusted

    def decode(self, value: Any, kinds: list[type]) -> Any:
        match value:
            case list():
                return value if _are_names(value) else [self.decode(item, kinds) for item in value]
            case {"$": "float", "value": text}:
                return float(text)
            case {"$": "tuple", "items": items}:
                return tuple(self.decode(items, kinds))
            case {"$": "dict", "items": items}:
                return dict(self.decode(items, kinds))
            case {"$": "objects", "items": items}:
                return np.fromiter(self.decode(items, kinds), object)
            case {"$": "array", "file": file}:  # mapping checks the declared size against the file
                mapped = np.lib.format.open_memmap(self._checked(file), "r")
                stays_on_disk = self._trusted or mapped.nbytes > _LARGEST_COPIED
                return np.asarray(mapped) if stays_on_disk else np.array(mapped)
            case {"$": "columns", "columns": columns}:
                return self._columns(columns)
            case {"$": "table", "file": file, "json": mixed}:
                return self._labelled(self._table(self._checked(file), mixed), value)
            case {
                "$": "sparse",
                "format": "csr" | "csc" as format,
                "shape": [n, p],
                "arrays": parts,
            }:
                from scipy import sparse

                kind = sparse.csr_array if format == "csr" else sparse.csc_array
                values = kind(tuple(self.decode(parts, [])), shape=(n, p))
                values.check_format(full_check=not self._trusted)
                return values
            case {"$": "series", "name": name, "table": table}:
                series = self.decode(table, [])["values"]
                series.name = self.decode(name, [])
                return series
            case {"$": "record", "class": name, "fields": fields}:
                return self._record(name, fields, kinds)
            case {"$": unknown}:
                raise ValueError(f"unknown entry {unknown!r}")
            case dict():
                return {key: self.decode(item, kinds) for key, item in value.items()}
        return value

    def _record(self, name: str, fields: dict[str, Any], kinds: list[type]) -> Any:
        kind = {kind.__name__: kind for kind in kinds}.get(name)
        if kind is None:
            raise InputError(
                f"{self._folder.name} holds a {quoted(name)}, which this gpuscreen does not know. "
                "Upgrade gpuscreen, or import the module that defines it."
            )
        hints = typing.get_type_hints(kind)
        return kind(**{k: self.decode(v, _records_in(hints.get(k))) for k, v in fields.items()})

    def _table(self, file: Path, mixed: list[str]) -> pd.DataFrame:
        from gpuscreen.io.columnar import parquet_facts

        parquet_facts(file, start_reading(file))
        frame = pd.read_parquet(file, engine="pyarrow")
        for heading in mixed:
            cells = (self.decode(json.loads(cell), []) for cell in frame[heading])
            frame[heading] = pd.Series(np.fromiter(cells, object), frame.index, object)
        return frame

    def _columns(self, columns: dict[str, Any]) -> pd.DataFrame:
        arrays = {}
        for heading, entry in columns.items():
            if "file" in entry:
                mapped = np.lib.format.open_memmap(self._checked(entry["file"]), "r")
                arrays[heading] = np.array(mapped, np.int64 if entry["narrowed"] else None)
        for heading in columns.keys() - arrays.keys():
            objects, at = self.decode(columns[heading]["objects"], []), columns[heading]["at"]
            arrays[heading] = objects.take(arrays[at]) if at else objects
        return pd.DataFrame({heading: arrays[heading] for heading in columns}, copy=False)

    def _labelled(self, frame: pd.DataFrame, entry: dict[str, Any]) -> pd.DataFrame:
        if "index" in entry:
            name, labels = self.decode(entry["index"], [])
            frame.index = pd.Index(labels, dtype=object, name=name, tupleize_cols=False)
        if "columns" in entry:
            frame.columns = pd.Index(self.decode(entry["columns"], []))
        return frame

    def _checked(self, name: str) -> Path:
        file = self._folder / name
        if self._trusted:
            return file
        present = _DATA_FILE.fullmatch(name) and file.is_file()
        if not present or (self._digests is not None and digest(file) != self._digests[name]):
            raise InputError(
                f"{quoted(name)} of {self._folder.name} is missing or has changed since it was "
                "saved. Copy the whole folder again."
            )
        return file
