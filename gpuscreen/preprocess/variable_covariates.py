"""Covariates that are variables of the matrix, such as a gene whose effect is to be removed."""

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.parsing.names import positions
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import storage


def variable_covariates(
    matrices: list[Preprocessed], options: PreprocessingOptions
) -> dict[str, pd.Series]:
    """Their values in matrices that share their samples, changed as the measure will the rest.

    A symbol stands for each of its probes.
    """
    in_sheet, found = covariates.in_sheet(matrices[0].matrix, options), {}
    for name in covariates.listed(options.covariates):
        if name in in_sheet:
            continue
        data, index = _find(name, matrices)
        if not len(columns := np.flatnonzero(np.isin(data.index, index))):
            reason = next(why for why, left_out in data.left_out if index[0] in left_out)
            raise InputError(
                f"covariates names {quoted(name)}, which was left out ({reason}). "
                "Loosen that filter, or use another covariate."
            )
        values = np.asarray(storage.as_float64(storage.take_variables(data.values, columns)))
        if not np.isfinite(values).all():
            raise InputError(
                f"covariates names {quoted(name)}, which has missing or infinite values. "
                "Skip those samples, or impute the values."
            )
        values = options.measure.apply(values, 1)
        for k, at in enumerate(data.index[columns].tolist()):
            probe = (data.matrix.variables or range(data.matrix.p))[at]
            label = name if len(columns) == 1 else f"{name} ({probe})"
            found[f"{label} [{at}]" if label in found else label] = pd.Series(values[:, k])
    return found


def _find(name: str, matrices: list[Preprocessed]) -> tuple[Preprocessed, list[int]]:
    problems = []
    for data in matrices:
        matrix = data.matrix
        try:
            return data, positions([name], matrix.variables or (), "the variables", matrix.symbols)
        except InputError as error:
            problems.append(f" {error}" if matrix.variables else "")
    raise InputError(sample_sheet.not_found(matrices[0].matrix, name, "covariates") + problems[0])
