"""Turn the fields of a result or a Matrix into JSON values and data files, and back.

What JSON lacks becomes an object whose "$" names its type. That includes tuples and NaN, which may
be names of variables and which JSON libraries turn into lists and null. A dataclass becomes a plain
object, and is rebuilt from the type that its field declares.
"""

import dataclasses
import json
import math
import re
import typing
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.saved import packed_tables
from gpuscreen.io.source import start_reading
from gpuscreen.runtime.arrays import is_sparse, on_gpu, to_host
from gpuscreen.runtime.files import digest

_LARGEST_COPIED = 1 << 30
"""A larger array is mapped, read-only, since it may not fit in memory."""
_DATA_FILE = re.compile(r"data/\w+\.(parquet|npy)")

StreamWriter = Callable[[IO[bytes]], object]


class Encoder:
    """Encodes values as JSON, and collects in `files` a writer for each table and array."""

    def __init__(self, packed: bool) -> None:
        self._packed = packed
        self.files: dict[str, StreamWriter] = {}

    def encode(self, value: Any, name: str) -> Any:
        """The JSON for `value`. Its data files are called after `name`."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": repr(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, pd.DataFrame):
            if self._packed and packed_tables.is_plain(value):
                return self._columns(value, name)
            return self._table(value, name)
        if isinstance(value, pd.Series):
            table = self._table(value.to_frame("values"), name)
            return {"$": "series", "name": self.encode(value.name, name), "table": table}
        if is_sparse(value):  # A Matrix holds only CSR and CSC.
            arrays = self.encode([value.data, value.indices, value.indptr], name)
            return {"$": "sparse", "format": value.format, "shape": value.shape, "arrays": arrays}
        if on_gpu(value):
            value = to_host(value)
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"$": "objects", "items": self._items(value.tolist(), name)}
            write = partial(np.save, arr=value, allow_pickle=False)
            return {"$": "array", "file": self._file(name, "npy", write)}
        if dataclasses.is_dataclass(value):
            fields = [field.name for field in dataclasses.fields(value)]
            return {field: self.encode(getattr(value, field), field) for field in fields}
        if isinstance(value, dict):
            if all(isinstance(key, str) and key != "$" for key in value):
                return {key: self.encode(item, name) for key, item in value.items()}
            return {"$": "dict", "items": self._items(map(list, value.items()), name)}
        if isinstance(value, tuple):
            return {"$": "tuple", "items": self._items(value, name)}
        if isinstance(value, list | range | pd.Index):
            return self._items(value, name)
        return str(value)

    def _items(self, values: Iterable[Any], name: str) -> list[Any]:
        items = list(values)
        return items if _are_names(items) else [self.encode(item, name) for item in items]

    def _columns(self, frame: pd.DataFrame, name: str) -> dict[str, Any]:
        def entry(column: packed_tables.Numbers | packed_tables.Objects) -> dict[str, Any]:
            if isinstance(column, packed_tables.Objects):
                return {"objects": self.encode(column.values, name), "at": column.at}
            file = {"file": self._file(name, "npy", column.write), "narrowed": column.narrowed}
            return file | ({"missing": entry(column.missing)["file"]} if column.missing else {})

        columns = packed_tables.columns_of(frame).items()
        return {"$": "columns", "columns": {heading: entry(column) for heading, column in columns}}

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

    def _file(self, name: str, suffix: str, write: StreamWriter) -> str:
        file = f"data/{name}.{suffix}"
        if file in self.files:
            file = f"data/{name}_{len(self.files)}.{suffix}"
        self.files[file] = write
        return file


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Decodes the JSON of `Encoder`, reading the data files from `folder`."""

    folder: Path
    digests: dict[str, str] | None
    trusted: bool

    def decode(self, entry: Any, record: type | None = None) -> Any:
        """The value of `entry`. Its plain objects become `record`s, if that class is given."""
        match entry:
            case list():
                return entry if _are_names(entry) else [self.decode(item, record) for item in entry]
            case {"$": "float", "value": text}:
                return float(text)
            case {"$": "tuple", "items": items}:
                return tuple(self.decode(items, record))
            case {"$": "dict", "items": items}:
                return dict(self.decode(items))
            case {"$": "objects", "items": items}:
                return np.fromiter(self.decode(items), object)
            case {"$": "array", "file": file}:
                mapped = self._mapped(file)
                stays_on_disk = self.trusted or mapped.nbytes > _LARGEST_COPIED
                return np.asarray(mapped) if stays_on_disk else np.array(mapped)
            case {"$": "columns", "columns": columns}:
                return self._columns(columns)
            case {"$": "table"}:
                return self._table(entry)
            case {"$": "sparse", "format": "csr" | "csc", "shape": [_, _]}:
                return self._sparse(entry)
            case {"$": "series", "name": name, "table": table}:
                series = self.decode(table)["values"]
                series.name = self.decode(name)
                return series
            case {"$": unknown}:
                raise ValueError(f"unknown entry {unknown!r}")
            case dict() if record:
                types = typing.get_type_hints(record)
                return record(**{k: self.decode(v, _record_in(types[k])) for k, v in entry.items()})
            case dict():
                return {key: self.decode(item) for key, item in entry.items()}
        return entry

    def _sparse(self, entry: dict[str, Any]) -> Any:
        from scipy import sparse

        kind = sparse.csr_array if entry["format"] == "csr" else sparse.csc_array
        values = kind(tuple(self.decode(entry["arrays"])), shape=tuple(entry["shape"]))
        values.check_format(full_check=not self.trusted)
        return values

    def _table(self, entry: dict[str, Any]) -> pd.DataFrame:
        from gpuscreen.io.formats.columnar import checked_metadata

        file = self._checked(entry["file"])
        checked_metadata(file, start_reading(file))  # refuses a file that would expand too far
        frame = pd.read_parquet(file, engine="pyarrow")
        for heading in entry["json"]:
            cells = (self.decode(json.loads(cell)) for cell in frame[heading])
            frame[heading] = pd.Series(np.fromiter(cells, object), frame.index, object)
        if "index" in entry:
            name, labels = self.decode(entry["index"])
            frame.index = pd.Index(labels, dtype=object, name=name, tupleize_cols=False)
        if "columns" in entry:
            frame.columns = pd.Index(self.decode(entry["columns"]))
        return frame

    def _columns(self, columns: dict[str, Any]) -> pd.DataFrame:
        arrays: dict[str, Any] = {
            heading: np.array(self._mapped(entry["file"]), np.int64 if entry["narrowed"] else None)
            for heading, entry in columns.items()
            if "file" in entry
        }
        for heading in columns.keys() - arrays.keys():
            objects, at = self.decode(columns[heading]["objects"]), columns[heading]["at"]
            cells = objects.take(arrays[at]) if at else objects
            arrays[heading] = pd.Series(cells, dtype=object, copy=False)  # pandas 3 would convert
        for heading, entry in columns.items():
            if "missing" in entry:
                missing = np.array(self._mapped(entry["missing"]))
                arrays[heading] = pd.arrays.IntegerArray(arrays[heading], missing)
        return pd.DataFrame({heading: arrays[heading] for heading in columns}, copy=False)

    def _mapped(self, name: str) -> np.ndarray:
        """Mapping checks the declared size against the file, before any memory is spent."""
        return np.lib.format.open_memmap(self._checked(name), "r")

    def _checked(self, name: str) -> Path:
        file = self.folder / name
        if self.trusted:
            return file
        present = _DATA_FILE.fullmatch(name) and file.is_file()
        if not present or (self.digests is not None and digest(file) != self.digests[name]):
            raise InputError(
                f"{quoted(name)} of {self.folder.name} is missing or has changed since it was "
                "saved. Copy the whole folder again."
            )
        return file


def _record_in(annotation: Any) -> type | None:
    """The dataclass in a field's type, such as Step in `list[Step] | None`."""
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return annotation
    return next(filter(None, map(_record_in, typing.get_args(annotation))), None)


def _are_names(items: Iterable[Any]) -> bool:
    """Whether JSON holds these as they are, which spares a call for each of a million."""
    return set(map(type, items)) <= {str, int}


def _is_mixed(cells: pd.Series | pd.Index) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) != "string"
