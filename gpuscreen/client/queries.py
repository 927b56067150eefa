"""The calls that take sizes and no data. The service answers them at once, in JSON."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd

from gpuscreen.client.connection import Connection
from gpuscreen.declare import check_keywords, parameters


def ask(connection: Connection, area: str, function: Callable[..., Any], **options: Any) -> Any:
    """What `function` returns for these options, as the service works it out."""
    query = {
        name: "none" if value is None else value
        for name, value in check_keywords(function, options).items()
    }
    name, returns = function.__name__, inspect.signature(function).return_annotation
    answer = connection.json("GET", f"/v1/{area}/{name.replace('_', '-')}", params=query)
    if not (isinstance(returns, type) and dataclasses.is_dataclass(returns)):
        return answer[name]
    return from_json(returns, answer)


def from_json(kind: type, answer: dict[str, Any]) -> Any:
    """An instance of a declared dataclass whose fields are plain values or tables of floats."""
    return kind(
        **{
            name: pd.DataFrame(answer[name], dtype=float) if field.about.row else answer[name]
            for name, field in parameters(kind).items()
        }
    )
