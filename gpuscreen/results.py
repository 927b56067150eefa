"""What every result has in common: declared fields, tables, a summary and a strict JSON form."""

import dataclasses
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.version import __version__

Notes = Annotated[list[str], About("What a careful colleague would point out.")]


@dataclass(frozen=True)
class Step:
    """One thing that was done to the data or to judge it. The methods text is made of these."""

    name: Annotated[str, About("What was done, such as 'log-normalise'.")]
    details: Annotated[dict[str, Any], About("Its settings and counts.")] = field(
        default_factory=dict
    )
    note: Annotated[str | None, About("What the result's notes say of it.")] = None
    matrix: Annotated[str | None, About("The matrix it applied to, where there are several.")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a result was made."""

    version: Annotated[str, About("The version of gpuscreen.")] = __version__
    device: Annotated[str, About("'cpu' or 'gpu'.")] = "cpu"
    kernel: Annotated[str | None, About("'fused' or 'blas', if pairs were scanned.")] = None
    hardware: Annotated[str | None, About("The GPU, or the instructions used on the CPU.")] = None
    seconds: Annotated[dict[str, float], About("Time taken by each phase.")]
    seed: Annotated[int | None, About("The seed of every random step.")] = None
    options: Annotated[dict[str, Any], About("The options, as resolved.")]
    digests: Annotated[list[str], About("SHA-256 of each input file.")] = field(
        default_factory=list
    )
    files: Annotated[list[str], About("The names of the input files.")] = field(
        default_factory=list
    )
    steps: Annotated[list[Step], About("What was done, matrix by matrix.")] = field(
        default_factory=list
    )


class Stopwatch:
    """Adds up the time spent in each phase of a run."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0.0) + time.perf_counter() - start


class OnFirstUse:
    """A field that is given as a function. Millions of rows take longer than the analysis."""

    def __init__(self, optional: bool = False) -> None:
        self._optional = optional

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: object) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None and self._optional:
            return None  # Dataclasses take this for the default.
        if instance is None:
            raise AttributeError(self._name)  # Tells dataclasses that there is no default.
        if callable(value := vars(instance)[self._name]):
            value = vars(instance)[self._name] = value()
        return value


class Result(ABC):
    """The base of results, which are frozen dataclasses whose fields are declared with `About`."""

    tag: ClassVar[str]
    """Names the class in a saved result, so it never changes."""

    @abstractmethod
    def summary(self) -> str:
        """What was found and how far to trust it, for people. Notes are not part of it."""

    def headline(self) -> str:
        """One plain sentence on what was found and how far to trust it, then any caveat."""
        return self.summary().partition("\n")[0]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The fields that are tables, by name."""
        return {name: item for name, item in _fields(self) if isinstance(item, pd.DataFrame)}

    @property
    def variable_table(self) -> pd.DataFrame | None:
        """The table that says what was found of single variables, if there is one."""
        names = (name for name in ("genes", "discoveries", "cases") if hasattr(self, name))
        return getattr(self, next(names, ""), None)

    def to_dict(self, max_rows: Mapping[str, int] | None = None) -> dict[str, Any]:
        """The fields as strict JSON values, with tables as lists of records.

        Args:
            max_rows: How many rows to give of each table named; other tables are given whole.
        """
        fields = dict(_fields(self))
        for name, count in (max_rows or {}).items():
            fields[name] = fields[name].head(count)
        return plain(fields)

    def __repr__(self) -> str:
        return "\n".join([self.summary(), *(f"Note: {n}" for n in getattr(self, "notes", ()))])

    def _repr_html_(self) -> str:
        """How Jupyter shows a result."""
        from gpuscreen.report.notebook import as_html  # The one import that runs upwards.

        return as_html(self)


def plain(value: Any) -> Any:
    """`value` as strict JSON values. NaN and infinities become None."""
    if isinstance(value, pd.DataFrame):
        columns = [_plain_column(column) for _, column in value.items()]
        return [dict(zip(value.columns, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(value, np.ndarray):
        return _plain_array(value)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = dict(_fields(value))
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if value is pd.NA else str(value)


def _plain_column(column: pd.Series) -> list[Any]:
    blank_integers = column.dtype.kind in "iu" and column.hasnans
    return _plain_array(column.to_numpy(object) if blank_integers else column.to_numpy())


def _plain_array(array: np.ndarray) -> list[Any]:
    if array.dtype.kind in "biu" or (array.dtype.kind == "f" and np.isfinite(array).all()):
        return array.tolist()
    return [item if type(item) is str else plain(item) for item in array.tolist()]


def _fields(instance: Any) -> list[tuple[str, Any]]:
    return [(entry.name, getattr(instance, entry.name)) for entry in dataclasses.fields(instance)]
