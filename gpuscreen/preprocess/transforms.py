"""Transform the values, and leave out variables that are too low or vary too little."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.errors import InputError, counted, option_name
from gpuscreen.preprocess import counts
from gpuscreen.preprocess.counts.depths import Depths, measured_depths
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import storage
from gpuscreen.runtime.blocks import entrywise, per_variable

FOR_COUNTS = ("counts", "log-normalise", "residuals")
# Variances this close, relatively, differ only by the order of summing, which storage decides.
TIED_VARIANCES = 1e-10

# Each function, the open interval on which it is finite, and the remedy for other values.
FUNCTIONS = {
    "log2": (np.log2, 0, math.inf, "values above 0. For data with zeros use transform='log1p'"),
    "log1p": (
        np.log1p,
        -1,
        math.inf,
        "values above -1. If they are logs already, use transform='none'",
    ),
    "logit": (special.logit, 0, 1, "values between 0 and 1. Move any 0 or 1 slightly inwards"),
}


def one_for_each(transform: str | Sequence[str], matrices: int) -> list[str]:
    names = [transform] if isinstance(transform, str) else list(transform)
    if len(names) not in (1, matrices):
        raise InputError(
            f"transform has {len(names)} values, and the screen has "
            f"{counted(matrices, 'matrix', 'matrices')}. Give one, or one for each."
        )
    return names * (matrices // len(names))


def with_depths(
    data: Preprocessed, transform: str, missing: str, threads: int
) -> tuple[Preprocessed, Depths | None]:
    """The data, and the depths of its samples if it holds counts that `transform` may normalise."""
    verdict = "yes" if transform in FOR_COUNTS else "no"
    if transform == "auto":
        verdict = counts.are_counts(data.values, data.matrix.format)
    if verdict == "no":
        return data, None
    data = data.checked(missing, threads)
    if transform != "auto" and (cell := data.first_cell(lambda values: values < 0)):
        raise InputError(
            f"transform={transform!r} needs counts, but {cell} is "
            "negative. If the values are logs already, use transform='none'."
        )
    if not len(data.index):
        return data, None
    depths = measured_depths(data.values, threads)
    if verdict == "perhaps" and depths.unequal and depths.factors.any():
        raise InputError(
            f"The values of {data.name} are whole numbers whose overall level differs "
            f"{depths.fold:.1f}-fold between samples, which alone would make the variables "
            f"correlate, and it cannot be told whether they are counts. Set "
            f"{option_name('transform')} to 'counts' if that level is sequencing depth or loading, "
            "or to 'none' to screen them as they are."
        )
    return data, depths if verdict == "yes" else None


def above_mean(data: Preprocessed, min_mean: float, threads: int) -> Preprocessed:
    means = data.means(np.ones(data.matrix.n), threads)
    return data.without({"mean below min_mean": means < min_mean})


def transformed(data: Preprocessed, transform: str, threads: int) -> Preprocessed:
    """`checked` data, put through one of `FUNCTIONS`."""
    function, low, high, needs = FUNCTIONS[transform]
    if cell := data.first_cell(lambda values: (values <= low) | (values >= high)):
        raise InputError(
            f"The {transform} of {cell} is not finite. transform={transform!r} needs {needs}."
        )
    values = entrywise(lambda values, *_: function(values), data.values, threads)
    return replace(data, values=values).recording(transform)


def one_per_gene(matrices: list[Preprocessed], threads: int) -> list[Preprocessed]:
    """Keep each gene's probe of highest mean, summed over `checked` matrices that share them."""
    matrix, totals = matrices[0].matrix, np.zeros(matrices[0].matrix.p)
    for data in matrices:
        means = np.full(matrix.p, -np.inf)
        means[data.index] = data.means(np.ones(data.matrix.n), threads)
        totals += means
    order = np.argsort(-totals, kind="stable")
    genes = pd.Index(list(matrix.symbols or matrix.variables or range(matrix.p)))[order]
    unwanted = np.zeros(matrix.p, bool)
    unwanted[order] = genes.duplicated() & (genes != "")
    reason = "lower-mean duplicate of a gene"
    return [data.without({reason: unwanted[data.index]}) for data in matrices]


def most_variable(matrices: list[Preprocessed], count: int, threads: int) -> list[Preprocessed]:
    """Keep the variables of largest variance, summed over `checked` matrices that share them."""
    lead, largest = matrices[0], 1e-300
    for data in matrices:
        for _, block in storage.blocks(data.values):
            largest = np.fmax.reduce(np.abs(storage.entries(block)), None, initial=largest)
    scale = math.ldexp(1, -math.frexp(largest)[1])  # A common power of two keeps squares in range.
    variances = np.zeros(lead.matrix.p)
    for data in matrices:
        in_matrix = np.full(len(variances), -np.inf)
        in_matrix[data.index] = per_variable(
            lambda block: storage.moments(block, scale)[1], data.values, threads
        )
        variances += in_matrix
    last = np.sort(variances)[-count:][0]
    tied = np.isclose(variances, last, rtol=TIED_VARIANCES, atol=0)
    variances[tied] = last
    # Ties are settled by the values themselves, and not by the order of the input.
    keys = np.zeros(len(variances))
    direction = np.random.default_rng(0).standard_normal(lead.matrix.n) * scale
    rivals = storage.take_variables(lead.values, np.flatnonzero(tied[lead.index]))
    keys[lead.index[tied[lead.index]]] = per_variable(
        lambda block: storage.moments(block, direction)[0], rivals, threads
    )
    unwanted = np.ones(len(variances), bool)
    unwanted[np.lexsort((keys, -variances))[:count]] = False
    return [
        data.without({"not among the most variable": unwanted[data.index]}) for data in matrices
    ]
