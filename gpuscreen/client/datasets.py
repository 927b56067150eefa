"""Data that the service stores. Content that it has already is not sent again."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from gpuscreen import io
from gpuscreen.client.connection import SLOW, Connection, ignoring_not_found, path_to
from gpuscreen.declare import parameters
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix, as_matrix
from gpuscreen.runtime.arrays import to_host
from gpuscreen.runtime.files import as_text, digest


@dataclass(frozen=True)
class Dataset:
    """A matrix or a table on the service. A call of the client takes it in place of the data.

    Attributes
    ----------
    n, p
        Samples and variables; of a table, rows and columns.
    notes
        What the reader did or noticed.
    facts
        All that the service says of it, such as its format and its sample sheet's levels.
    """

    id: str
    name: str | None
    n: int
    p: int
    notes: list[str] = field(repr=False, compare=False)
    facts: dict[str, Any] = field(repr=False, compare=False)
    _connection: Connection = field(repr=False, compare=False)

    def delete(self) -> None:
        """Remove it from the service. The results that were made from it stay."""
        self._connection.delete(path_to("datasets", self.id))


def as_dataset(connection: Connection, facts: dict[str, Any]) -> Dataset:
    return Dataset(
        facts["id"], facts["name"], facts["n"], facts["p"], facts["notes"], facts, connection
    )


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpuscreen-") as folder:
        yield Path(folder, name)


def refuse_path(data: Any, reader: str) -> None:
    if isinstance(data, str | PathLike):
        raise InputError(f"Got a path. Upload it first: client.{reader}({str(data)!r}).")


def to_matrix(data: Any) -> Any:
    """`data` as a Matrix in this machine's main memory, unless it is a Dataset."""
    if isinstance(data, Dataset):
        return data
    refuse_path(data, "read")
    matrix = as_matrix(data)
    return replace(matrix, values=to_host(matrix.values))


def reference(connection: Connection, data: Any, holds: str | None = None) -> dict[str, str]:
    """How a request names `data`, which is stored first if need be."""
    if not isinstance(data, Dataset):
        return {"dataset": store_value(connection, data, holds).id}
    # The same bytes may be stored under another file's name, and the result should use this one.
    return {"dataset": data.id} | ({"name": data.name} if data.name else {})


def store_value(connection: Connection, value: Any, holds: str | None = None) -> Dataset:
    """Store anything but a result that `pack` takes, with every name and type kept."""
    if isinstance(value, Matrix) and value.sample_info is not None:
        # Parquet keeps only categories of text, and numbered groups must still be groups.
        info = value.sample_info.copy()
        for heading, column in info.select_dtypes("category").items():
            info[heading] = column.cat.rename_categories(str)
        value = replace(value, sample_info=info)
    with scratch_file("data") as file:
        with file.open("wb") as stream:
            io.pack(value, stream)
        return store_file(connection, file, {}, {"holds": holds} if holds else {})


def store_file(
    connection: Connection, file: Path, attached: dict[str, Path], query: dict[str, Any]
) -> Dataset:
    """`attached` has any sample sheet and annotation, by the name of its field."""
    reading = parameters(io.read)
    query = {key: reading[key].as_text(v) if key in reading else v for key, v in query.items()}
    by_digest = query | {"digest": digest(file)}
    tables = {field: (as_text(path.name), path.read_bytes()) for field, path in attached.items()}

    def post(**request: Any) -> dict[str, Any]:
        return connection.json_once("POST", "/v1/datasets", timeout=SLOW, **request)

    def attempt() -> dict[str, Any]:
        # Asking by digest first also reveals a wrong key or URL before gigabytes are sent.
        with ignoring_not_found():
            return post(params=by_digest, files=tables)
        with file.open("rb") as stream:
            if tables:  # Several files need a form. One alone is stored as it arrives.
                return post(params=query, files=tables | {"file": (as_text(file.name), stream)})
            return post(params=query, content=stream)

    return as_dataset(connection, connection.retrying(attempt))
