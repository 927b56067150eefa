"""The tables that are computed from a stored result when they are asked for."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import pandas as pd

from gpuscreen.errors import InputError
from gpuscreen.explore.comparison import Comparison, compare
from gpuscreen.explore.partners import Side, finder_for, variables_of
from gpuscreen.report.answers import result_json
from gpuscreen_api.compute.stored import StoredJob

Made = TypeVar("Made")

# For each table of a result that has a row for a variable, the columns that say what became of it.
_OUTCOMES = {
    "discoveries": ["degree", "change"],
    "genes": ["module", "membership"],
    "dropped": ["reason"],
}
_last: dict[str, tuple[Hashable, Any]] = {}


def variables(job: StoredJob) -> pd.DataFrame:
    """Those of the data or, once that is deleted, those that the result lists."""
    result = job.result()
    if "edges" not in result.tables:
        raise InputError("This result has no variables. Its table 'cases' lists all that it has.")
    has_sides = getattr(result, "bipartite", False) and len(job.sources) > 1
    keys = ["side", "index"] if has_sides else ["index"]
    listed = {name: result.tables[name] for name in _OUTCOMES if name in result.tables}

    def make() -> pd.DataFrame:
        if job.has_inputs:
            sources = zip(job.sources, "ab" if has_sides else "a", strict=False)
            parts = [variables_of(source.load()).assign(side=side) for source, side in sources]
        else:
            parts = list(listed.values())
        table = pd.concat(parts).filter(["variable", "symbol", *keys]).drop_duplicates(keys)
        for name, outcomes in listed.items():
            table = table.merge(
                outcomes.filter(keys + _OUTCOMES[name]).convert_dtypes(), "left", keys
            )
        return table

    return _remembered("variables", (job.result_version(), job.has_inputs), make)


def partners(
    job: StoredJob, variable: str | None, index: int | None, side: Side | None
) -> pd.DataFrame:
    result, data = job.result(), job.inputs()  # Data that was deleted is not answered from.
    finder = _remembered("partners", job.result_version(), lambda: finder_for(result, data))
    return finder.partners(*finder.locate(variable, index, side))


def comparison(job: StoredJob, other: StoredJob) -> bytes:
    return b"".join(result_json(_compared(job, other), {"variables": 0}))


def compared_variables(job: StoredJob, other: StoredJob) -> pd.DataFrame:
    return _compared(job, other).variables


def _compared(job: StoredJob, other: StoredJob) -> Comparison:
    key = job.result_version(), other.result_version()
    return _remembered("comparison", key, lambda: compare(job.result(), other.result()))


def _remembered(slot: str, key: Hashable, make: Callable[[], Made]) -> Made:
    """The last of each kind is kept, since the page asks about it many times."""
    if slot not in _last or _last[slot][0] != key:
        _last.pop(slot, None)  # It may be as large as the data.
        _last[slot] = key, make()
    return _last[slot][1]
