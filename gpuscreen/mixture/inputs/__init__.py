"""Whatever a user has, as `Scores`."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import pandas as pd

from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.mixture.inputs.frames import as_numbers, index_ids
from gpuscreen.mixture.inputs.headings import kind_of
from gpuscreen.mixture.inputs.matrices import from_matrix
from gpuscreen.mixture.inputs.scores import Scores, from_values
from gpuscreen.mixture.inputs.tables import from_table
from gpuscreen.mixture.options import InputOptions
from gpuscreen.runtime.arrays import on_gpu, to_host

_FOR_TABLES = ("column", "id_column", "plate", "reference", "replicate_by")
_FOR_MATRICES = (
    "skip_samples",
    "compare",
    "covariates",
    "factors",
    "continuous",
    "moderated",
    "permutations",
)


def wants_matrix(options: dict[str, Any]) -> bool:
    """Whether these options describe an expression matrix rather than scores."""
    return options.get("groups") is not None or options.get("outcome") is not None


def as_scores(data: Any, options: InputOptions, objects: dict[str, Any]) -> Scores:
    """The scores as given; `validated` then checks them as a whole."""
    if isinstance(data, str | PathLike):
        raise InputError(
            f"Got a path instead of scores. Read it first: gs.io.read_table({str(data)!r}) for a "
            "table of scores, or gs.read for an expression matrix."
        )
    if wants_matrix(vars(options) | objects):
        options.refuse([*_FOR_TABLES, "kind", "df", "p_sides"], "does not apply to a matrix")
        return from_matrix(data, options, objects)
    if isinstance(data, Matrix):
        raise InputError("A matrix needs labels to be scored by. Give groups or outcome.")
    if unused := objects.keys() & {"covariates", "layer"}:
        raise InputError(
            f"{min(unused)} goes with a matrix and its groups or outcome. Leave it out."
        )
    options.refuse(_FOR_MATRICES, "goes with a matrix and its groups or outcome")
    data = as_table_or_vector(data)
    if isinstance(data, pd.DataFrame):
        return from_table(data, options)
    options.refuse([*_FOR_TABLES, "where", "transform"], "goes with a table or a matrix")
    values, ids, name = data, None, None
    if isinstance(data, pd.Series):
        values, ids, name = as_numbers(data, "Scores"), index_ids(data.index), data.name
    return from_values(values, kind_of(name, values, options), options, ids)


def as_table_or_vector(data: Any) -> Any:
    """Scores in any container, as a DataFrame, a Series or a new vector of floats."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # polars or Arrow
        return data.to_pandas()
    if isinstance(data, Mapping):
        return pd.Series(data)
    values = as_numbers(to_host(data) if on_gpu(data) else data, "Scores")
    if values.ndim != 1 and not (values.ndim == 2 and 1 in values.shape):
        raise InputError(
            f"The scores have shape {values.shape}. Give one score a case; for replicates, a "
            "DataFrame and its columns; for samples x variables, groups or outcome."
        )
    # A name, such as that of a polars Series, says what kind of score it holds.
    name = getattr(data, "name", None)
    return values.ravel() if name is None else pd.Series(values.ravel(), name=name)
