"""The public correlation screens.

Data is samples x variables: a `Matrix`, a NumPy, CuPy or SciPy sparse array, a DataFrame or an
AnnData. It is never changed. NaN is a missing value. Whatever the device and kernel, a pair is an
edge exactly when its float64 correlation, rounded to 13 decimals, exceeds the threshold.
"""

import copy
import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np

from gpuscreen.correlation import needs
from gpuscreen.correlation.options import (
    AutoOptions,
    CrossOptions,
    PersistentOptions,
    ScreenOptions,
)
from gpuscreen.correlation.pairs.scanner import Scanner, reporting
from gpuscreen.correlation.pipeline import run_screen
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import check_keywords
from gpuscreen.engine.devices import OutOfGpuMemory
from gpuscreen.engine.scan import Progress
from gpuscreen.engine.vectors import Vectors
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix, as_matrices, as_matrix, check_fits
from gpuscreen.preprocess import alignment, sample_sheet
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.preprocess.uscores import helmert, unit_scores
from gpuscreen.runtime import memory
from gpuscreen.runtime.arrays import Array, namespace
from gpuscreen.runtime.threads import default_threads

# Each time a GPU runs out of memory, the screen starts again in a quarter of the room.
GPU_RETRIES = 3

Kind = Literal["auto", "cross", "persistent"]
Options = TypeVar("Options", bound=ScreenOptions)


class Job(NamedTuple):
    """A screen whose options have been checked and whose matrices have been lined up."""

    kind: Kind
    drafts: list[Draft]
    options: ScreenOptions
    treatments: list[str] | None = None


def auto(data: Any, *, progress: Progress | bool | None = None, **options: Any) -> ScreenResult:
    """Find the variables of one matrix that are highly correlated with another.

    Args:
        data: Samples x variables.
        progress: True for a bar on standard error, or a function of (done, total), which may
            raise to cancel.
        **options: The fields of `AutoOptions`. By default the chance of any false discovery is 5%.

    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> auto(x).edges[["source", "target"]].to_numpy().tolist()
    [[3, 7]]
    """
    return _screen(_auto_job, [data], options, progress)


def _auto_job(options: dict[str, Any], data: Any) -> Job:
    (matrix,) = sample_sheet.attach(options, [as_matrix(data)])
    return _job("auto", {"a": matrix}, _checked(AutoOptions, options))


def cross(
    a: Any, b: Any = None, *, progress: Progress | bool | None = None, **options: Any
) -> ScreenResult:
    """Find the variables of `a` and of `b` that are highly correlated with one of the other's.

    Samples are matched by name if both have names, and otherwise by order. Without `b`, the
    `variables` named are screened against the rest of `a`. The options are those of `CrossOptions`;
    arrays with a value for each sample refer to the samples of `a`.
    """
    return _screen(_cross_job, [a, b], options, progress)


def _cross_job(options: dict[str, Any], a: Any, b: Any = None) -> Job:
    matrices = as_matrices([a] if b is None else [a, b], matched="samples")
    matrices[:1] = sample_sheet.attach(options, matrices[:1])
    if options.get("variables") is not None:
        options["variables"] = [
            str(name) for name in np.ravel(np.array(options["variables"], object))
        ]
    return _job("cross", dict(zip("ab", matrices, strict=False)), _checked(CrossOptions, options))


def persistent(
    data: Any, *, progress: Progress | bool | None = None, **options: Any
) -> ScreenResult:
    """Find the variables that are highly correlated with some other in every treatment.

    `data` is a list of matrices, a dict of them by name, or one matrix to be split `by` a column of
    its sample sheet. Variables are matched by name if they have names, and otherwise by order.
    The options are those of `PersistentOptions`.
    """
    return _screen(_persistent_job, [data], options, progress)


def _persistent_job(options: dict[str, Any], data: Any) -> Job:
    several = isinstance(data, Mapping | list | tuple)
    given = list(data.values() if isinstance(data, Mapping) else data) if several else [data]
    matrices = sample_sheet.attach(options, as_matrices(given, matched="variables"))
    names = list(map(str, data)) if isinstance(data, Mapping) else _treatment_names(matrices)
    treatments = dict(zip(names, matrices, strict=True))
    return _job("persistent", treatments, _checked(PersistentOptions, options))


def _job(kind: Kind, matrices: dict[str, Matrix], options: ScreenOptions) -> Job:
    drafts, treatments = alignment.line_up(kind, matrices, options)
    return Job(kind, drafts, options, treatments)


def uscores(data: Any) -> Array:
    """The U-scores of samples x variables, as (n - 1) x p on the device that the data is on.

    Each column is a unit vector in the Helmert basis, and the product of two is their correlation.
    A constant variable has no direction, and its column is NaN. No value may be missing.

    >>> u = uscores([[1, 2], [2, 1], [3, 4], [4, 3], [5, 5]])
    >>> u.shape, round(float(u[:, 0] @ u[:, 1]), 6)
    ((4, 2), 0.8)
    """
    draft = Draft(as_matrix(data))
    check_fits(draft.matrix.n, draft.matrix.p, "The matrix of U-scores")
    if (n := draft.matrix.n) < 2:
        raise InputError(f"U-scores need at least 2 samples, and {draft.name} has {n}.")
    scores = unit_scores(draft.values, default_threads())
    if not scores.finite.all():
        draft.check_values("error")
    result = helmert(cast(Vectors, scores.vectors).values, n)
    result[:, namespace(result).asarray(np.flatnonzero(scores.constant))] = np.nan
    return result


def _checked(declaration: type[Options], options: dict[str, Any]) -> Options:
    if isinstance(options.get("edges_to"), os.PathLike):
        options["edges_to"] = os.fspath(options["edges_to"])
    return declaration(**check_keywords(declaration, options))


def _treatment_names(matrices: Sequence[Matrix]) -> list[str]:
    """The files' names if they tell the treatments apart, and otherwise numbers from 1."""
    names = [PurePath(matrix.source or "").name.partition(".")[0] for matrix in matrices]
    distinct = all(names) and len(set(names)) == len(names)
    return names if distinct else [str(k + 1) for k in range(len(names))]


JOBS: dict[str, Callable[..., Job]] = {
    "auto": _auto_job,
    "cross": _cross_job,
    "persistent": _persistent_job,
}


@contextmanager
def started(
    make_job: Callable[..., Job],
    data: Sequence[Any],
    options: dict[str, Any],
    progress: Progress | bool | None,
) -> Iterator[tuple[Job, Scanner]]:
    """A job, within its memory and connected to its cluster."""
    if isinstance(options.get("memory_limit"), numbers.Real):
        options["memory_limit"] = str(options["memory_limit"])
    if (cluster := options.get("cluster")) is not None and not isinstance(cluster, str):
        options["cluster"] = type(cluster).__name__  # A result keeps its options, and no client.
    with ExitStack() as stack:
        stack.enter_context(memory.limited(options.get("memory_limit")))
        job = make_job(options, *data)
        scanner = Scanner(job.options, stack.enter_context(reporting(progress)))
        needs.check_fits(job.drafts, job.options, scanner.threads)
        if job.options.cluster:
            from gpuscreen.engine.cluster import connected

            choice = job.options.device, job.options.kernel
            scanner.cluster = stack.enter_context(connected(cluster, *choice, scanner.report))
        yield job, scanner


def _screen(
    make_job: Callable[..., Job],
    data: Sequence[Any],
    options: dict[str, Any],
    progress: Progress | bool | None,
) -> ScreenResult:
    with started(make_job, data, options, progress) as (job, scanner):
        if scanner.placement.on_gpu:
            size = sum(8 * draft.matrix.n * draft.matrix.p for draft in job.drafts)
            for _ in range(GPU_RETRIES):
                try:
                    return _attempt(job, copy.copy(scanner))
                except OutOfGpuMemory:
                    room = min(size, scanner.placement.room() / 4)
                scanner.placement = replace(scanner.placement, most_bytes=room)
        return _attempt(job, scanner)


def _attempt(job: Job, scanner: Scanner) -> ScreenResult:
    drafts = [draft.copy() for draft in job.drafts]
    with scanner.placement.running():
        return run_screen(job.kind, drafts, job.options, scanner, job.treatments)
