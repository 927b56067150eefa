"""Judge the size of a job before it is accepted."""

import math
from typing import Any, NamedTuple

from gpuscreen.correlation import needs
from gpuscreen.errors import InputError
from gpuscreen.mixture.options import InputOptions
from gpuscreen_api.calls import Call
from gpuscreen_api.documents import Dataset, JobRequest
from gpuscreen_api.failures import over_limit
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.datasets import Datasets
from gpuscreen_api.storage.records import Lane

# What other steps cost, in the multiply-adds of a scan.
_PER_PAIR, _PER_VALUE, _PER_EDGE, _PER_SCORE = 8, 2_000, 50_000, 100_000
_USUAL_PERMUTATIONS = 1_000
_BYTES_PER_SCORED_VALUE = 32


class Size(NamedTuple):
    work: float
    """In multiply-adds."""
    memory: float
    """The fewest bytes. A screen keeps its matrices on disk if they do not fit."""


def admit(
    user: str, call: Call, request: JobRequest, datasets: Datasets, settings: Settings
) -> Lane:
    """The lane for a request, unless its data do not suit it or it is over a limit. Blocks."""
    options = request.options
    work, memory = _estimate(call, _look_up(user, call, request, datasets), options)
    if work > settings.max_work:
        what = (
            f"This needs about {work:.2g} multiply-adds, over the limit of {settings.max_work:.2g}"
        )
        raise over_limit(422, "max_work", what, "Use fewer variables or permutations")
    if memory > (most := settings.max_memory_bytes):
        what = f"This needs about {memory:,.0f} bytes of memory, over the limit of {most:,}"
        raise over_limit(413, "max_memory_bytes", what, "Use fewer samples, variables or edges")
    return "quick" if work <= settings.quick_work and options.get("device") != "gpu" else "main"


def check_edges(options: dict[str, Any], settings: Settings) -> None:
    """This needs no data, so it is checked before any is read."""
    most = settings.max_edges
    for name in ("max_edges", "top"):
        if (options.get(name) or 0) > most:
            what = f"{name} is above this server's limit of {most:,}"
            raise over_limit(422, "max_edges", what, "Ask for fewer")


def _look_up(user: str, call: Call, request: JobRequest, datasets: Datasets) -> list[Dataset]:
    """The datasets of a request. They name the inputs that have no name of their own."""
    found, holds = [], call.holds(request.options)
    for item in request.inputs:
        dataset = datasets.use(user, item.dataset)
        item.name = item.name or dataset.name
        if dataset.holds == "matrix" != holds:
            raise InputError(
                "A matrix needs labels to be scored by. Give groups or outcome, or upload a table "
                "of scores with holds=table."
            )
        if dataset.holds == "table" and (holds == "matrix" or item.sample_info):
            raise InputError(
                f"{item.name or 'The dataset'} was read as a table of scores, and a matrix is "
                "needed. Upload it with holds=matrix."
            )
        found.append(dataset)
    return found


def _estimate(call: Call, datasets: list[Dataset], options: dict[str, Any]) -> Size:
    """From shapes and options alone. The limits on a running job catch what this misses."""
    values = sum(dataset.n * dataset.p for dataset in datasets)
    if call.group == "uscores":
        return Size(values * _PER_VALUE, 8 * values)
    if call.group == "mixture":
        if call.holds(options) == "table":
            return Size(
                _PER_SCORE * sum(dataset.n for dataset in datasets),
                _BYTES_PER_SCORED_VALUE * values,
            )
        permutations = options.get("permutations", InputOptions.permutations)
        scores = sum(dataset.p for dataset in datasets)
        work = values * (_PER_VALUE + 10 * permutations) + scores * (
            _PER_SCORE + 200 * permutations
        )
        return Size(work, _BYTES_PER_SCORED_VALUE * values)

    sizes = [min(dataset.p, options.get("most_variable") or math.inf) for dataset in datasets]
    chosen = options.get("variables")
    if chosen or (call.name == "cross" and len(sizes) == 2):
        first = len(chosen) if isinstance(chosen, list) else 1 if chosen else sizes[0]
        pairs, samples = first * sizes[-1], datasets[0].n
    else:
        pairs, samples = min(sizes) ** 2 / 2, sum(dataset.n for dataset in datasets)
    edges = min(options.get("top") or 0, pairs)
    work = pairs * (samples + _PER_PAIR) * _scans(call, options, samples)
    return Size(
        work + values * _PER_VALUE + edges * _PER_EDGE,
        sum(sizes) * needs.PER_VARIABLE + edges * needs.PER_EDGE,
    )


def _scans(call: Call, options: dict[str, Any], samples: int) -> int:
    calibration = options.get("calibration")
    jointly = call.name == "persistent" and options.get("require") != "each"
    permutes = calibration == "permutation" or (
        calibration != "theory" and (jointly or options.get("hub_degree", 1) > 1 or samples < 12)
    )
    return 1 + permutes * (options.get("permutations") or _USUAL_PERMUTATIONS)
