"""Data that the service stores. Content that it has already is not sent again."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuscreen import io
from gpuscreen.client.connection import SLOW, Connection, ServiceError, path_to
from gpuscreen.runtime.files import digest


@dataclass(frozen=True)
class Dataset:
    """A matrix or a table on the service. A call of the client takes it in place of the data.

    Attributes:
        n, p: Samples and variables; of a table, rows and columns.
        notes: What the reader did or noticed.
        facts: All that the service says of it, such as its format and its sample sheet's levels.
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
    own = (facts[name] for name in ("id", "name", "n", "p", "notes"))
    return Dataset(*own, facts, connection)  # type: ignore[call-arg]


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpuscreen-") as folder:
        yield Path(folder, name)


def store_value(connection: Connection, value: Any) -> Dataset:
    """Store a Matrix, a DataFrame, a Series or a 1-D array, with every name and type kept."""
    with scratch_file("data") as file:
        with file.open("wb") as stream:
            io.pack(value, stream)
        return store_file(connection, file, None, {})


def store_file(
    connection: Connection, file: Path, sample_sheet: Path | None, query: dict[str, Any]
) -> Dataset:
    by_digest = query | {"digest": digest(file)}

    def post(parameters: dict[str, Any], file: Path | None) -> dict[str, Any]:
        with ExitStack() as stack:
            body: dict[str, Any] = {}
            if sample_sheet:  # Two files need a form. One alone is stored as it arrives.
                paths = {"sample_sheet": sample_sheet, "file": file}
                body["files"] = {
                    part: (path.name, stack.enter_context(path.open("rb")))
                    for part, path in paths.items()
                    if path
                }
            elif file:
                body["content"] = stack.enter_context(file.open("rb"))
            return connection.json_once(
                "POST", "/v1/datasets", params=parameters, timeout=SLOW, **body
            )

    def attempt() -> dict[str, Any]:
        # Asking first also learns of a wrong key or URL before gigabytes are sent.
        try:
            return post(by_digest, None)
        except ServiceError as error:
            if error.status != 404:
                raise
        return post(query, file)

    return as_dataset(connection, connection.retrying(attempt))
