"""`Client`, with the same calls as the library."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuscreen import calls, io
from gpuscreen.client import orders, queries
from gpuscreen.client.connection import SLOW, Connection, path_to
from gpuscreen.client.datasets import Dataset, as_dataset, scratch_file, store_file, store_value
from gpuscreen.client.jobs import Job, Progress, check_progress
from gpuscreen.correlation import theory
from gpuscreen.declare import check_keywords
from gpuscreen.errors import InputError, quoted
from gpuscreen.io.source import start_reading
from gpuscreen.runtime.files import PathName

if TYPE_CHECKING:
    from gpuscreen import mixture
    from gpuscreen.correlation.estimate import Estimate
    from gpuscreen.correlation.result import ScreenResult

PATIENCE = 300


class Client:
    """The library's calls and results, run by a service.

    A call takes data as the library does, samples x variables, or a stored `Dataset`. Bad input
    raises `InputError` as it does there, and any other failure `ServiceError`. Ctrl-C cancels the
    job. A request that is not answered is repeated, and never starts a second job.

    Args:
        url: The service, such as "https://gpu.example.org" or "http://localhost:8000".
        api_key: Its key. Default: the environment variable GPUSCREEN_API_KEY.
        patience: How many seconds to keep trying while the service is unreachable or busy.
    """

    def __init__(self, url: str, api_key: str | None = None, *, patience: float = PATIENCE) -> None:
        self._connection = Connection(url, api_key, patience)
        self.url = self._connection.url
        self.mixture = Mixture(self._connection)
        self.theory = Theory(self._connection)

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def auto(self, data: Any, **options: Any) -> "ScreenResult":
        """As `gs.auto`."""
        return _run(self._connection, "auto", data, **options)

    def cross(self, a: Any, b: Any = None, **options: Any) -> "ScreenResult":
        """As `gs.cross`."""
        return _run(self._connection, "cross", a, b, **options)

    def persistent(self, data: Any, **options: Any) -> "ScreenResult":
        """As `gs.persistent`."""
        return _run(self._connection, "persistent", data, **options)

    def estimate(self, kind: str, /, *data: Any, **options: Any) -> "Estimate":
        """As `gs.estimate`: what that screen would cost on the service."""
        from gpuscreen.correlation.estimate import Estimate

        if kind not in calls.SCREENS:
            raise InputError(
                f"There is no screen {quoted(kind)}. Choose from {', '.join(calls.SCREENS)}."
            )
        order = orders.order(calls.call(kind), self._connection, *data, **options)
        answer = self._connection.json(
            "POST", f"{order.path}/estimate", json=order.body, timeout=SLOW
        )
        return queries.from_json(Estimate, answer)

    def uscores(self, data: Any) -> np.ndarray:
        """As `gs.uscores`, always as a NumPy array."""
        matrix = orders.reference(self._connection, orders.matrix_or_dataset(data))
        with scratch_file("uscores.npy") as file:
            body = {"data": matrix, "format": "npy"}
            self._connection.download("POST", "/v1/uscores", file, json=body)
            return np.load(file, allow_pickle=False)

    def read(
        self, path: PathName, *, sample_sheet: PathName | None = None, **reading: Any
    ) -> Dataset:
        """As `gs.read`, but the service reads the file and stores the matrix."""
        given = check_keywords(io.read, reading)
        file = start_reading(path).file
        if file.is_dir():
            return self.upload(io.read(path, sample_sheet=sample_sheet, **given))
        sheet = None if sample_sheet is None else start_reading(sample_sheet).file
        if sheet and sheet.is_dir():
            raise InputError(f"sample_sheet {sheet.name} is a folder. Give the table's file.")
        query = {name: value for name, value in given.items() if value is not None}
        dataset = store_file(self._connection, file, sheet, query | {"name": file.name})
        return replace(dataset, name=file.name)

    def read_table(self, path: PathName, *, sheet: str | None = None) -> Dataset:
        """Store a table or a .npy of scores, for the mixture calls."""
        file = start_reading(path).file
        if file.is_dir():
            raise InputError(f"{file.name} is a folder. Give the file that holds the table.")
        query = {"holds": "table", "name": file.name} | ({} if sheet is None else {"sheet": sheet})
        return replace(store_file(self._connection, file, None, query), name=file.name)

    def upload(self, data: Any) -> Dataset:
        """Store a matrix that is in memory, to screen it many times without sending it again."""
        matrix = orders.matrix_or_dataset(data)
        return matrix if isinstance(matrix, Dataset) else store_value(self._connection, matrix)

    def dataset(self, id: str) -> Dataset:
        return as_dataset(self._connection, self._connection.json("GET", path_to("datasets", id)))

    def datasets(self) -> list[Dataset]:
        """Those of this key, the newest first."""
        listed = self._connection.listed("/v1/datasets")
        return [as_dataset(self._connection, facts) for facts in listed]

    def submit(
        self, call: str, /, *data: Any, idempotency_key: str | None = None, **options: Any
    ) -> Job:
        """Start a call without waiting for it, as in ``submit("cross", a, b, rho=0.6)``.

        Args:
            call: "auto", "cross", "persistent", or a mixture call such as "discover".
            idempotency_key: A name for this piece of work. Submitting it again, even from another
                process, gives the same job.
        """
        if call not in calls.JOBS:
            raise InputError(
                f"There is no call {quoted(call)}. Choose from {', '.join(calls.JOBS)}."
            )
        if "progress" in options:
            raise InputError("submit does not wait. Give progress to the job's result or wait.")
        key = idempotency_key
        if key is not None and not (isinstance(key, str) and _fits_in_a_header(key)):
            raise InputError("idempotency_key must be 1 to 255 printable ASCII characters.")
        order = orders.order(calls.call(call), self._connection, *data, **options)
        return (order if key is None else replace(order, key=key)).submit()

    def job(self, id: str) -> Job:
        return Job(self._connection, self._connection.json("GET", path_to("jobs", id)))

    def jobs(self, status: str | None = None) -> list[Job]:
        """Those of this key, the newest first; or only those with this status."""
        listed = self._connection.listed("/v1/jobs", **({"status": status} if status else {}))
        return [Job(self._connection, facts) for facts in listed]

    def service(self) -> dict[str, Any]:
        """The service's version, devices and limits, and the name of this key."""
        return self._connection.json("GET", "/v1/service")


class Mixture:
    """As `gs.mixture`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def detect(self, data: Any, **options: Any) -> "mixture.Detection":
        return _run(self._connection, "detect", data, **options)

    def fit(self, data: Any, **options: Any) -> "mixture.Fit":
        return _run(self._connection, "fit", data, **options)

    def discover(self, data: Any, **options: Any) -> "mixture.Discovery":
        return _run(self._connection, "discover", data, **options)

    def screen(self, data: Any, **options: Any) -> "mixture.Screen":
        return _run(self._connection, "screen", data, **options)

    def multistage(self, stages: Sequence[Any], **options: Any) -> "mixture.Multistage":
        return _run(self._connection, "multistage", stages, **options)

    def design(self, **options: Any) -> "mixture.Design":
        return _run(self._connection, "design", **options)

    def boundaries(self, **options: Any) -> "mixture.Boundaries":
        from gpuscreen.mixture import boundaries

        return queries.ask(self._connection, "mixture", boundaries, **options)

    def limit_law(self, **options: Any) -> "mixture.LimitLaw":
        from gpuscreen.mixture import limit_law

        return queries.ask(self._connection, "mixture", limit_law, **options)

    # The service has no route for these two, which take no data and answer at once.

    def critical_value(self, **options: Any) -> float:
        from gpuscreen.mixture import critical_value

        return critical_value(**options)

    def tail_probability(self, **options: Any) -> float:
        from gpuscreen.mixture import tail_probability

        return tail_probability(**options)


class Theory:
    """As `gs.theory`, with each of its functions."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __dir__(self) -> list[str]:
        return theory.__all__

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in dir(self):
            raise AttributeError(f"theory has no function {name!r}")
        function = getattr(theory, name)
        return update_wrapper(partial(queries.ask, self._connection, "theory", function), function)


def _run(
    connection: Connection, call: str, /, *data: Any, progress: Progress = None, **options: Any
) -> Any:
    check_progress(progress)
    return orders.order(calls.call(call), connection, *data, **options).run(progress)


def _fits_in_a_header(text: str) -> bool:
    return 0 < len(text) < 256 and text.isascii() and text.isprintable() and text == text.strip()
