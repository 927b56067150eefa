"""The arguments of the library's calls, as requests for jobs.

Options are checked here first, so that a mistake costs no upload.
"""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.client.connection import Connection
from gpuscreen.client.datasets import Dataset, store_value
from gpuscreen.client.jobs import Order
from gpuscreen.correlation.options import AutoOptions, CrossOptions, PersistentOptions
from gpuscreen.declare import Owner, check_keywords, check_remote
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix, as_matrices, as_matrix
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.frames import as_numbers
from gpuscreen.runtime.arrays import on_gpu, to_host


def auto(connection: Connection, data: Any, **options: Any) -> Order:
    (matrix,) = _attached(options, [data])
    body = _checked(AutoOptions, options) | {"data": reference(connection, matrix)}
    return Order(connection, "/v1/screens/auto", body)


def cross(connection: Connection, a: Any, b: Any = None, **options: Any) -> Order:
    a, *others = _matched([a] if b is None else [a, b], "samples")
    (first,) = _attached(options, [a])
    if options.get("variables") is not None:
        options["variables"] = list(map(str, np.ravel(np.array(options["variables"], object))))
    body = _checked(CrossOptions, options) | {"a": reference(connection, first)}
    if others:
        body["b"] = reference(connection, matrix_or_dataset(others[0]))
    return Order(connection, "/v1/screens/cross", body)


def persistent(connection: Connection, data: Any, **options: Any) -> Order:
    several = isinstance(data, Mapping | list | tuple)
    given = list(data.values() if isinstance(data, Mapping) else data) if several else [data]
    if not given:
        raise InputError("There are no treatments. Give a matrix for each, or one matrix and by.")
    matrices = _attached(options, _matched(given, "variables"))
    body = _checked(PersistentOptions, options)
    references = [reference(connection, matrix) for matrix in matrices]
    if len(references) == 1:
        body["data"] = references[0]
    else:
        body["treatments"] = references
        if isinstance(data, Mapping):
            body["treatment_names"] = list(map(str, data))
    return Order(connection, "/v1/screens/persistent", body)


def analysis(name: str, connection: Connection, data: Any, **options: Any) -> Order:
    """A mixture call on scores, on a labelled matrix, or on a list of stages of either."""
    from gpuscreen import mixture  # Slow to import, and screens do not need it.
    from gpuscreen.mixture.calls import ON_SCORES
    from gpuscreen.mixture.inputs import wants_matrix

    checked, objects = ON_SCORES[getattr(mixture, name)].checked(options)  # type: ignore[attr-defined]
    if "null" in objects:
        raise InputError(
            "A distribution cannot be sent to a service. Give null_mean, null_sd and null_df."
        )
    body = {option: getattr(checked, option) for option in options.keys() - objects.keys()}
    staged = name == "multistage"
    if staged and not (isinstance(data, list | tuple) and data):
        raise InputError("Give a list of stages, each with its own scores.")
    if staged and any(map(callable, data)):
        raise InputError(
            "A function cannot be sent to a service. Set planned_stages and give the stages "
            "measured so far; selected_ids is then what to measure next."
        )
    stages = data if staged else [data]
    if wants_matrix(options):
        stages, columns = zip(*(_labelled(stage, objects) for stage in stages), strict=True)
        body |= columns[0]
    else:
        stages = list(map(_scores_or_dataset, stages))
    references = [reference(connection, stage) for stage in stages]
    body |= {"stages": references} if staged else {"data": references[0]}
    return Order(connection, f"/v1/mixture/{name}", body)


def design(connection: Connection, **options: Any) -> Order:
    from gpuscreen import mixture

    return Order(connection, "/v1/mixture/design", check_keywords(mixture.design, options))


def reference(connection: Connection, data: Any) -> dict[str, str]:
    """How a request names `data`, which is stored first if need be."""
    if not isinstance(data, Dataset):
        return {"dataset": store_value(connection, _with_text_categories(data)).id}
    # The same bytes may be stored under another file's name, and results go by this one.
    return {"dataset": data.id} | ({"name": data.name} if data.name else {})


def _with_text_categories(data: Any) -> Any:
    """Parquet keeps only categories of text, and numbered groups must still be groups."""
    if not isinstance(data, Matrix) or data.sample_info is None:
        return data
    info = data.sample_info.copy()
    for heading, values in info.select_dtypes("category").items():
        info[heading] = values.cat.rename_categories(str)
    return replace(data, sample_info=info)


def matrix_or_dataset(data: Any) -> Matrix | Dataset:
    if isinstance(data, Dataset):
        return data
    _refuse_path(data, "read")
    matrix = as_matrix(data)
    return replace(matrix, values=to_host(matrix.values))


def _scores_or_dataset(data: Any) -> Any:
    _refuse_path(data, "read_table")
    if isinstance(data, Dataset | Matrix | pd.DataFrame | pd.Series):
        return data
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # polars or Arrow
        return data.to_pandas()
    if isinstance(data, Mapping):
        return pd.Series(data)
    values = as_numbers(to_host(data) if on_gpu(data) else data, "Scores")
    if values.ndim != 1 and not (values.ndim == 2 and 1 in values.shape):
        raise InputError(
            f"The scores have shape {values.shape}. Give one score a case; for samples x "
            "variables, give groups or outcome too."
        )
    # A name, such as that of a polars Series, says what kind of score it holds.
    name = getattr(data, "name", None)
    return values.ravel() if name is None else pd.Series(values.ravel(), name=name)


def _refuse_path(data: Any, reader: str) -> None:
    if isinstance(data, str | PathLike):
        raise InputError(f"Got a path. Upload it first: client.{reader}({str(data)!r}).")


def _matched(given: list[Any], matched: Literal["samples", "variables"]) -> list[Any]:
    """DataFrames are converted together, since their labels are judged together."""
    frames = all(isinstance(item, pd.DataFrame) for item in given)
    return as_matrices(given, matched) if frames else given


def _attached(options: dict[str, Any], given: list[Any]) -> list[Any]:
    """The matrices, with the options that are arrays moved into their sample sheets."""
    data: list[Any] = list(map(matrix_or_dataset, given))
    if not any(isinstance(item, Dataset) for item in data):
        return sample_sheet.attach(options, data)
    for option in sample_sheet.PER_SAMPLE:
        value = options.get(option)
        listed = option == "covariates" and isinstance(value, list | tuple)
        if not all(isinstance(name, str | None) for name in (value if listed else [value])):  # type: ignore[union-attr]
            raise _needs_column(option)
        if listed and not value:
            del options[option]
    return data


def _labelled(data: Any, labels: dict[str, Any]) -> tuple[Matrix | Dataset, dict[str, Any]]:
    """The matrix, with any labels given as values in its sample sheet, and those columns' names."""
    if isinstance(data, Dataset):
        if labels:
            raise _needs_column(next(iter(labels)))
        return data, {}
    _refuse_path(data, "read")
    matrix, columns = sample_sheet.with_labels(data, labels)
    return matrix_or_dataset(matrix), columns


def _needs_column(option: str) -> InputError:
    return InputError(
        f"With a stored dataset, {option} must name a column of its sample sheet. "
        "To give a value for each sample, pass the matrix itself."
    )


def _checked(owner: Owner, options: dict[str, Any]) -> dict[str, Any]:
    checked = check_remote(owner, options)
    owner(**checked)  # refuses contradictions
    return checked
