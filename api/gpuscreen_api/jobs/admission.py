"""Judge the size of a job before it is accepted."""

import math
from typing import Any, NamedTuple

from gpuscreen.correlation import needs
from gpuscreen.correlation.kinds.base import BaseKind
from gpuscreen.errors import InputError
from gpuscreen.io.gene_lists import READERS
from gpuscreen.mixture.options import InputOptions
from gpuscreen.network.finding import NEIGHBOURS
from gpuscreen.network.preservation import DEFAULT_PERMUTATIONS
from gpuscreen.preprocess.covariates import Names, listed
from gpuscreen_api.calls import USCORES, Call
from gpuscreen_api.documents import Dataset, JobRequest
from gpuscreen_api.failures import over_limit
from gpuscreen_api.settings import Settings
from gpuscreen_api.storage.datasets import Datasets
from gpuscreen_api.storage.records import Lane

# What other steps cost, in the multiply-adds of a scan.
_PER_PAIR, _PER_VALUE, _PER_EDGE, _PER_SCORE = 8, 2_000, 50_000, 100_000
_PER_TERM = 20
_BYTES_PER_SCORED_VALUE, _BYTES_PER_GENE = 32, 7


class Size(NamedTuple):
    work: float
    """In multiply-adds."""
    memory: float
    """The fewest bytes. A screen keeps its matrices on disk if they do not fit."""


def admit(
    user: str, call: Call, request: JobRequest, datasets: Datasets, settings: Settings
) -> Lane:
    """Choose a request's lane, or refuse it for the wrong data or its size. Blocks."""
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
    """The datasets of a request. An input without a name is given its dataset's."""
    found = []
    for item in request.inputs:
        dataset, holds = datasets.use(user, item.dataset), call.holds(request.options, item.field)
        item.name = item.name or dataset.name
        if {holds, dataset.holds} & READERS.keys() and (dataset.holds != holds or item.sample_info):
            raise InputError(
                f"{item.name or 'The dataset'} was read with holds={dataset.holds}, and "
                f"{item.field} takes one read with holds={holds}. Upload it so."
            )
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
    listed_genes = sum(each.bytes for each in datasets if each.holds in READERS) // _BYTES_PER_GENE
    datasets = [each for each in datasets if each.holds not in READERS]
    values = sum(dataset.n * dataset.p for dataset in datasets)
    if call is USCORES:
        return Size(values * _PER_VALUE, 8 * values)
    if call.group != "mixture":
        work, memory = _of_scans(call, call.kind, datasets, options) if call.kind else (0, 0)
        return Size(work + (values + listed_genes) * _PER_VALUE, memory)
    if call.holds(options) == "table":
        work = _PER_SCORE * sum(dataset.n for dataset in datasets)
    else:
        permutations = options.get("permutations", InputOptions.permutations)
        scores = sum(dataset.p for dataset in datasets)
        work = values * (_PER_VALUE + 10 * permutations)
        work += scores * (_PER_SCORE + 200 * permutations)
    return Size(work, _BYTES_PER_SCORED_VALUE * values)


def _of_scans(
    call: Call, kind_class: type[BaseKind], datasets: list[Dataset], options: dict[str, Any]
) -> Size:
    sizes = [min(dataset.p, options.get("most_variable") or dataset.p) for dataset in datasets]
    if call.name == "preservation":  # No pair is scanned: each random module is a sum of genes.
        sums = (options.get("permutations") or DEFAULT_PERMUTATIONS[0]) * sizes[0] * datasets[0].n
        return Size(sums * _PER_TERM, sizes[0] * needs.PER_VARIABLE)
    if len(call.inputs) > 1:
        chosen = options.get("variables")
        first = len(chosen) if isinstance(chosen, list) else 1 if chosen else sizes[0]
        sides, pairs, groups = [first, sizes[-1]], first * sizes[-1], [datasets[0].n]
    else:
        groups = _samples_by_treatment(datasets, options.get("by"), options.get("compare"))
        sides, pairs = [min(sizes)] * len(groups), min(sizes) ** 2 // 2
    kind = kind_class(call.checked(options), sides)
    # With no pair at all, the screen itself says what is wrong.
    scans = kind.scans(kind.permutations(math.lgamma(min(groups) + 1)) if pairs else 0)
    edges = min(kind.options.edges_asked(sum(sizes)), pairs)
    if call.name == "modules":
        edges = min(NEIGHBOURS * sizes[0], pairs)
    return Size(
        pairs * (sum(groups) + _PER_PAIR) * scans + edges * _PER_EDGE,
        sum(sizes) * needs.PER_VARIABLE + edges * needs.PER_EDGE,
    )


def _samples_by_treatment(datasets: list[Dataset], by: str | None, compare: Names) -> list[int]:
    if by is None:
        return [dataset.n for dataset in datasets]
    n, levels = datasets[0].n, (datasets[0].sample_info or {}).get(by, {})
    # The column may have come with the request, or have more levels than a dataset lists.
    if sum(levels.values()) != n:
        return [n // 2, n - n // 2]
    wanted = {name.strip().casefold() for name in listed(compare)}
    compared = [size for level, size in levels.items() if level.casefold() in wanted]
    return compared or list(levels.values())
