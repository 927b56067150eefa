"""The values of one pair as the screen correlated them, from the data and the result's options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpuscreen import calls
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request, request_of, unit_vectors
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import parameters
from gpuscreen.errors import InputError, counted, quoted
from gpuscreen.preprocess.covariates import in_sheet, listed
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.transforms import FOR_COUNTS
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import dense, to_host
from gpuscreen.runtime.threads import default_threads

GIVE_THE_SAME = "Give the data exactly as it was screened."
_PREPARATION_OPTIONS = (*parameters(PreprocessingOptions), "by", "compare", "variables")


def aligned_again(result: ScreenResult, data: Any, per_sample: dict[str, Any]) -> Request:
    """The matrices of the screen as they were aligned, with the options that prepared them."""
    given = list(data.values()) if isinstance(data, Mapping) else data
    # A list of lists of numbers is one matrix.
    if not isinstance(given, list | tuple) or (given and _is_row(given[0])):
        given = [given]
    kind: Any = calls.call(result.kind).kind
    options, names = result.run.options, result.treatments
    allowed = [len(names)] if names and not options["by"] else [1]
    if result.bipartite:
        allowed = [1, 2] if options["variables"] else [2]
    if len(given) not in allowed:
        had = counted(allowed[-1], "matrix", "matrices")
        raise InputError(f"The screen had {had}, and data has {len(given)}. {GIVE_THE_SAME}")
    keywords = {name: options[name] for name in _PREPARATION_OPTIONS if name in options}
    keywords |= per_sample | {"device": "cpu", "kernel": "blas"}
    request = request_of(kind, [given] if kind.inputs[0].several else given, keywords)
    _check_sizes(result, request.matrices)
    return request


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple) and bool(item) and np.ndim(item[0]) == 0


def _check_sizes(result: ScreenResult, matrices: list[Preprocessed]) -> None:
    had = np.broadcast_arrays(np.atleast_1d(result.n), result.p_input)
    screened = [f"{n:,} x {p:,}" for n, p in zip(*had, strict=True)]
    given = [f"{data.matrix.n:,} x {data.matrix.p:,}" for data in matrices]
    if given != screened:
        raise InputError(
            f"The screen had {' and '.join(screened):.200} samples x variables, and data has "
            f"{' and '.join(given):.200}. {GIVE_THE_SAME}"
        )


def prepared_pair(
    result: ScreenResult, request: Request, pair: tuple[int, int]
) -> list[np.ndarray]:
    """For each treatment, samples x 2, with NaN where a value is missing."""
    options, matrices = request.options, request.matrices
    wanted = [pair[:1], pair[1:]] if result.bipartite else [pair] * len(matrices)
    _check_screened(result, matrices, pair)
    if any(step.name == "thin" for step in result.run.steps):
        raise InputError(
            "This result's counts were thinned, which gpuscreen no longer does, so their values "
            "cannot be drawn. Run the screen again."
        )
    if not options.measure.pairwise:
        options = replace(options, method="pearson")
    by_variables = set(listed(options.covariates)) - set(in_sheet(matrices[0].matrix, options))
    if not (options.remove_pcs or options.sample_weights == "auto" or by_variables):
        # No other variable is needed, except to measure sequencing depth.
        options = replace(options, most_variable=None)
        matrices = [
            replace(data, wanted=np.isin(np.arange(data.matrix.p), ends))
            for data, ends in zip(matrices, wanted, strict=True)
        ]
        if not np.isin(options.transform, FOR_COUNTS).any():
            matrices = [data.only_wanted() for data in matrices]
    request = request._replace(options=options, matrices=matrices)
    with memory.limited(result.run.options.get("memory_limit")):
        if result.kind == "differential":
            return _scores_by_group(request, pair)
        sides = unit_vectors(request, Scanner(options, None))
    columns = []
    for side, ends in zip(sides, wanted, strict=True):
        _check_prepared(ends, side.index)
        block = side.columns_of(side.data.values)[:, np.searchsorted(side.index, ends)]
        columns.append(to_host(dense(block)).astype(float))
    return [np.hstack(columns)] if result.bipartite else columns


def _scores_by_group(request: Request, pair: tuple[int, int]) -> list[np.ndarray]:
    from gpuscreen.changes.groups import prepared_groups  # No other result needs that package.

    # Whether there are enough samples for the error rate was settled by the screen.
    options = replace(request.options, variables=None, alpha=0.5)
    groups = prepared_groups(request._replace(options=options), default_threads())
    _check_prepared(pair, groups.index)
    vectors = groups.vectors.values[[np.flatnonzero(groups.index == k)[0] for k in pair]]
    return np.split(vectors.T, groups.n[:1])


def _check_prepared(ends: tuple[int, ...], index: np.ndarray) -> None:
    if not np.isin(ends, index).all():
        raise InputError(f"This pair cannot be correlated in data. {GIVE_THE_SAME}")


def _check_screened(
    result: ScreenResult, matrices: list[Preprocessed], pair: tuple[int, int]
) -> None:
    bipartite = result.bipartite
    if not bipartite and pair[0] == pair[1]:
        raise InputError("Both ends are the same variable. Give two.")
    sources = matrices if bipartite else [matrices[0], matrices[0]]
    for index, side, data in zip(pair, "ab", sources, strict=True):
        if data.wanted is not None and not data.wanted[index]:
            raise InputError(
                f"The variable at index {index:,} is not on side {side}. Swap the two."
            )
        dropped = result.dropped[result.dropped["side"] == side] if bipartite else result.dropped
        for row in dropped[dropped["index"] == index].itertuples():
            raise InputError(
                f"{quoted(row.variable)} was left out of the screen: {row.reason}. Choose another."
            )
