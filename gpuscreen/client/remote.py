"""Stand-ins for the library's functions, with the same signatures and help, that a service runs.

Each is made when it is first looked up, because importing the function it stands for is slow.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

import pandas as pd

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.client.connection import Connection
from gpuscreen.client.jobs import check_progress
from gpuscreen.client.orders import order
from gpuscreen.declare import check_keywords, parameters


class RemoteMethod:
    """The method of `Client` for one call of the registry."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, client: Any, owner: type) -> Callable[..., Any]:
        function = calls.call(self._name).function

        @functools.wraps(function)
        def method(client: Any, /, *data: Any, **options: Any) -> Any:
            return _as_job(self._name, client._connection)(*data, **options)

        signature = inspect.signature(function)
        first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        vars(method)["__signature__"] = signature.replace(
            parameters=[first, *signature.parameters.values()]
        )
        return method if client is None else MethodType(method, client)


class RemoteModule:
    """The functions of `gs.mixture` or `gs.theory`, run by a service."""

    def __init__(self, name: str, connection: Connection) -> None:
        self._name, self._connection = name, connection

    def __dir__(self) -> list[str]:
        return getattr(gs, self._name).__all__

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in dir(self):
            raise AttributeError(f"The client has no function {name!r}")
        function = getattr(getattr(gs, self._name), name)
        if self._name == "theory" or name in calls.QUERIES:
            return _as_query(function, f"/v1/{self._name}", self._connection)
        # The rest have no route, since they take no data and answer at once.
        return _as_job(name, self._connection) if name in calls.JOBS else function


def _as_job(name: str, connection: Connection) -> Callable[..., Any]:
    call = calls.call(name)

    @functools.wraps(call.function)
    def run(*data: Any, progress: Any = None, **options: Any) -> Any:
        check_progress(progress)
        return order(call, connection, data, options).run(progress)

    return run


def _as_query(function: Any, prefix: str, connection: Connection) -> Callable[..., Any]:
    """For a function of sizes alone, which the service answers at once, in JSON."""
    name, returns = function.__name__, inspect.signature(function).return_annotation

    @functools.wraps(function)
    def ask(**options: Any) -> Any:
        checked = check_keywords(function, options)
        query = {key: "none" if value is None else value for key, value in checked.items()}
        answer = connection.json("GET", f"{prefix}/{name.replace('_', '-')}", params=query)
        return from_json(returns, answer) if dataclasses.is_dataclass(returns) else answer[name]

    return ask


def from_json(kind: Any, answer: dict[str, Any]) -> Any:
    """An instance of a declared dataclass whose fields are plain values or tables of floats."""
    fields = {
        name: pd.DataFrame(answer[name], dtype=float) if field.about.row else answer[name]
        for name, field in parameters(kind).items()
    }
    return kind(**fields)
