"""The public correlation screens.

Whatever the device and kernel, a pair is an edge exactly when its float64 correlation, rounded to
13 decimals, exceeds the threshold. The data is never changed.
"""

from typing import Any, cast

import numpy as np

from gpuscreen.correlation.kinds.auto import Auto, AutoOptions
from gpuscreen.correlation.kinds.cross import Cross, CrossOptions
from gpuscreen.correlation.kinds.persistent import Persistent, PersistentOptions
from gpuscreen.correlation.pipeline import run_screen
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import check_keywords, with_options
from gpuscreen.engine.scan import Progress
from gpuscreen.engine.vectors import Vectors
from gpuscreen.errors import InputError
from gpuscreen.matrix import as_matrix, check_fits
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.samples import SampleOptions, selected, with_names_as_text
from gpuscreen.preprocess.uscores import helmert, unit_scores
from gpuscreen.runtime.arrays import Array, namespace
from gpuscreen.runtime.threads import default_threads


@with_options(AutoOptions)
def auto(
    data: Any, *, layer: str | None = None, progress: Progress | bool | None = None, **options: Any
) -> ScreenResult:
    """Find the variables of one matrix that are highly correlated with another.

    By default the chance of any false discovery is 5%.

    Parameters
    ----------
    data : Matrix, DataFrame, AnnData, or a NumPy, CuPy or SciPy sparse array
        Samples x variables, with NaN where a value is missing. `covariates` and `sample_weights`
        may name columns of its sample sheet, or have a value for each sample.
    layer : text
        For an AnnData, the layer to screen in place of X, or "raw".
    progress : True, or a function of (done, total)
        True shows a bar on standard error. A function may raise to cancel.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> auto(x).edges[["source", "target"]].to_numpy().tolist()
    [[3, 7]]
    """
    return run_screen(Auto, [data], options | {"layer": layer}, progress)


@with_options(CrossOptions)
def cross(
    a: Any,
    b: Any = None,
    *,
    layer: str | None = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> ScreenResult:
    """Find the variables of `a` and of `b` that are highly correlated with one of the other's.

    Parameters
    ----------
    a, b : samples x variables, as for `auto`
        Samples are matched by name if both have names, and otherwise by order. Without `b`, the
        `variables` named are screened against the rest of `a`. Options with a value for each
        sample refer to the samples of `a`.
    layer, progress : as for `auto`

    Examples
    --------
    >>> genes, traits = np.split(np.random.default_rng(0).normal(size=(30, 1005)), [1000], axis=1)
    >>> traits[:, 2] += 4 * genes[:, 7]
    >>> cross(genes, traits).edges[["source", "target"]].to_numpy().tolist()
    [[7, 2]]
    """
    return run_screen(Cross, [a, b], options | {"layer": layer}, progress)


@with_options(PersistentOptions)
def persistent(
    data: Any, *, layer: str | None = None, progress: Progress | bool | None = None, **options: Any
) -> ScreenResult:
    """Find the variables that are highly correlated with some other in every treatment.

    Parameters
    ----------
    data : a list of matrices, a dict of them by name, or one matrix to be split `by` a column
        Each is samples x variables, as for `auto`. Variables are matched by name if they have
        names, and otherwise by order.
    layer, progress : as for `auto`

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(60, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> x[:30, 9] += 4 * x[:30, 8]
    >>> sorted(persistent({"treated": x[:30], "control": x[30:]}).discoveries["variable"])
    [3, 7]
    """
    return run_screen(Persistent, [data], options | {"layer": layer}, progress)


@with_options(SampleOptions)
def uscores(data: Any, *, layer: str | None = None, **options: Any) -> Array:
    """The U-scores of samples x variables, as (n - 1) x p on the device that the data is on.

    Each column is a unit vector in the Helmert basis, and the product of two is their correlation.
    A constant variable has no direction, and its column is NaN. No value may be missing.

    Examples
    --------
    >>> u = uscores([[1, 2], [2, 1], [3, 4], [4, 3], [5, 5]])
    >>> u.shape, round(float(u[:, 0] @ u[:, 1]), 6)
    ((4, 2), 0.8)
    """
    chosen = SampleOptions(**check_keywords(SampleOptions, with_names_as_text(options)))
    data = Preprocessed.of(selected([as_matrix(data, layer)], chosen)[0])
    check_fits(data.matrix.n, data.matrix.p, "The matrix of U-scores")
    if (n := data.matrix.n) < 2:
        raise InputError(f"U-scores need at least 2 samples, and {data.name} has {n}.")
    scores = unit_scores(data.values, default_threads())
    if not scores.finite.all():
        data.checked("error")  # Names the value at fault.
    result = helmert(cast(Vectors, scores.vectors).values, n)
    result[:, namespace(result).asarray(np.flatnonzero(scores.constant))] = np.nan
    return result
