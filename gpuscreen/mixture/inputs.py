"""Whatever a user has, as `Scores`."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.mixture.headings import kind_of
from gpuscreen.mixture.labelled import from_matrix
from gpuscreen.mixture.options import InputOptions
from gpuscreen.mixture.scores import Scores, from_values
from gpuscreen.mixture.tables import from_table
from gpuscreen.preprocess.frames import as_numbers, index_ids
from gpuscreen.runtime.arrays import on_gpu, to_host

_FOR_TABLES = ("column", "id_column", "where", "plate", "reference", "replicate_by")
_FOR_MATRICES = ("compare", "covariates", "factors", "continuous", "moderated", "permutations")


def wants_matrix(options: dict[str, Any]) -> bool:
    """Whether these options describe an expression matrix rather than scores."""
    return options.get("groups") is not None or options.get("outcome") is not None


def as_scores(data: Any, options: InputOptions, objects: dict[str, Any]) -> Scores:
    """The scores as given; `finished` then checks them as a whole."""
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
    if "covariates" in objects:
        raise InputError("covariates goes with a matrix and its groups or outcome. Leave it out.")
    options.refuse(_FOR_MATRICES, "goes with a matrix and its groups or outcome")
    if isinstance(data, pd.DataFrame):
        return from_table(data, options)
    if hasattr(data, "columns") and hasattr(data, "to_pandas"):  # polars or Arrow
        return from_table(data.to_pandas(), options)

    if isinstance(data, Mapping):
        data = pd.Series(data)
    options.refuse([*_FOR_TABLES, "transform"], "goes with a table or a matrix")
    values = as_numbers(to_host(data) if on_gpu(data) else data, "Scores")
    if values.ndim == 2 and 1 in values.shape:
        values = values.ravel()
    if values.ndim != 1:
        raise InputError(
            f"The scores have shape {values.shape}. Give one score a case; for replicates, a "
            "DataFrame and its columns; for samples x variables, groups or outcome."
        )
    ids: np.ndarray | None = index_ids(data.index) if isinstance(data, pd.Series) else None
    kind = kind_of(getattr(data, "name", None), values, options)
    return from_values(values, kind, options, ids)
