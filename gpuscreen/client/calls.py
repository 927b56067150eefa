"""`Client`, with the same calls as the library."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuscreen import calls, io
from gpuscreen.client.connection import SLOW, Connection, path_to
from gpuscreen.client.datasets import (
    Dataset,
    as_dataset,
    reference,
    scratch_file,
    store_file,
    store_value,
    to_matrix,
)
from gpuscreen.client.jobs import Job
from gpuscreen.client.orders import order
from gpuscreen.client.remote import RemoteMethod, RemoteModule, from_json
from gpuscreen.declare import check_keywords, with_options
from gpuscreen.errors import InputError, quoted
from gpuscreen.io.source import start_reading
from gpuscreen.preprocess.samples import SampleOptions, with_names_as_text
from gpuscreen.runtime.files import PathName, as_text

if TYPE_CHECKING:
    import gpuscreen as gs
    from gpuscreen.correlation import screens
    from gpuscreen.correlation.estimate import Estimate

PATIENCE = 300


class Client:
    """The library's calls and results, run by a service.

    A call takes data as the library does, samples x variables, or a stored `Dataset`. Bad input
    raises `InputError` as it does there, and any other failure `ServiceError`. Ctrl-C cancels the
    job. A request that is not answered is repeated, and never starts a second job.

    Parameters
    ----------
    url
        The service, such as "https://gpu.example.org" or "http://localhost:8000".
    api_key
        Its key. Default: the environment variable GPUSCREEN_API_KEY.
    patience
        How many seconds to keep trying while the service is unreachable or busy.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> with Client("http://localhost:8000") as client:
    ...     client.auto(x).edges[["source", "target"]].to_numpy().tolist()
    [[3, 7]]
    """

    if TYPE_CHECKING:  # For editors. At run time, the end of this file adds these.
        auto, cross, persistent = screens.auto, screens.cross, screens.persistent
        differential = gs.differential
        modules, enrichment, preservation = gs.modules, gs.enrichment, gs.preservation

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = PATIENCE) -> None:
        self._connection = Connection(url, api_key, patience)
        self.url = self._connection.url
        self.mixture = RemoteModule("mixture", self._connection)
        self.theory = RemoteModule("theory", self._connection)

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def estimate(self, kind: str, /, *data: Any, **options: Any) -> "Estimate":
        """As `gs.estimate`: what that screen would cost on the service."""
        from gpuscreen.correlation.estimate import Estimate

        request = order(_named(kind, "screen", calls.SCREENS), self._connection, data, options)
        path = f"{request.path}/estimate"
        answer = self._connection.json("POST", path, json=request.body, timeout=SLOW)
        return from_json(Estimate, answer)

    @with_options(SampleOptions)
    def uscores(self, data: Any, **options: Any) -> np.ndarray:
        """As `gs.uscores`, always as a NumPy array."""
        chosen = check_keywords(SampleOptions, with_names_as_text(options))
        matrix = reference(self._connection, to_matrix(data))
        with scratch_file("uscores.npy") as file:
            body = chosen | {"data": matrix, "format": "npy"}
            self._connection.download("POST", "/v1/uscores", file, json=body)
            return np.load(file, allow_pickle=False)

    @with_options(io.read)
    def read(
        self,
        path: PathName,
        *,
        sample_sheet: PathName | None = None,
        annotation: PathName | None = None,
        **reading: Any,
    ) -> Dataset:
        """As `gs.read`, but the service reads the file and stores the matrix."""
        given = check_keywords(io.read, reading)
        file = start_reading(path).file
        if file.is_dir():
            matrix = io.read(path, sample_sheet=sample_sheet, annotation=annotation, **given)
            return self.upload(matrix)
        tables = {"sample_sheet": sample_sheet, "annotation": annotation}
        attached = {name: _table_file(table) for name, table in tables.items() if table is not None}
        return self._store(file, attached, given)

    def read_table(self, path: PathName, *, sheet: str | None = None) -> Dataset:
        """Store a table or a .npy of scores, for the mixture calls."""
        return self._store(_table_file(path), {}, {"holds": "table", "sheet": sheet})

    def read_gene_sets(self, path: PathName) -> Dataset:
        """Store a GMT file, to give as `gene_sets`."""
        return self._store(_table_file(path), {}, {"holds": "gene_sets"})

    def _store(self, file: Path, attached: dict[str, Path], options: dict[str, Any]) -> Dataset:
        query = {name: value for name, value in options.items() if value is not None}
        name = as_text(file.name)
        dataset = store_file(self._connection, file, attached, query | {"name": name})
        return replace(dataset, name=name)

    def upload(self, data: Any) -> Dataset:
        """Store a matrix that is in memory, to screen it many times without sending it again."""
        return data if isinstance(data, Dataset) else store_value(self._connection, to_matrix(data))

    def dataset(self, id: str) -> Dataset:
        return as_dataset(self._connection, self._connection.json("GET", path_to("datasets", id)))

    def datasets(self) -> list[Dataset]:
        """The datasets stored under this key, the newest first."""
        listed = self._connection.listed("/v1/datasets")
        return [as_dataset(self._connection, facts) for facts in listed]

    def submit(
        self, call: str, /, *data: Any, idempotency_key: str | None = None, **options: Any
    ) -> Job:
        """Start a call without waiting for it, as in ``submit("cross", a, b, rho=0.6)``.

        Parameters
        ----------
        call
            A screen such as "auto", "modules", or a mixture call such as "discover".
        idempotency_key
            A name for this piece of work. Submitting it again, even from another process, gives
            the same job.
        """
        if "progress" in options:
            raise InputError("submit does not wait. Give progress to the job's result or wait.")
        key = idempotency_key
        if key is not None and not (isinstance(key, str) and _fits_in_a_header(key)):
            raise InputError("idempotency_key must be 1 to 255 printable ASCII characters.")
        request = order(_named(call, "call", calls.JOBS), self._connection, data, options)
        return (request if key is None else replace(request, key=key)).submit()

    def job(self, id: str) -> Job:
        return Job(self._connection, self._connection.json("GET", path_to("jobs", id)))

    def jobs(self, status: str | None = None) -> list[Job]:
        """The jobs of this key, the newest first; with `status`, only those that have it."""
        listed = self._connection.listed("/v1/jobs", **({"status": status} if status else {}))
        return [Job(self._connection, facts) for facts in listed]

    def service(self) -> dict[str, Any]:
        """The service's version, devices and limits, and the name of this key."""
        return self._connection.json("GET", "/v1/service")


def _table_file(path: PathName) -> Path:
    file = start_reading(path).file
    if file.is_dir():
        raise InputError(f"{file.name} is a folder. Give the file that holds the table.")
    return file


def _named(name: str, what: str, choices: Collection[str]) -> calls.Call:
    if name not in choices:
        raise InputError(f"There is no {what} {quoted(name)}. Choose from {', '.join(choices)}.")
    return calls.call(name)


def _fits_in_a_header(text: str) -> bool:
    return 0 < len(text) < 256 and text.isascii() and text.isprintable() and text == text.strip()


for _name in calls.TOP_LEVEL:
    setattr(Client, _name, RemoteMethod(_name))
