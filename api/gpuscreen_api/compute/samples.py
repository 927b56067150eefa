"""The samples of a stored matrix, as a child process describes them."""

import functools
import json
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

import gpuscreen as gs
from gpuscreen.diagnostics.overview import SampleOverview
from gpuscreen.figures import catalogue
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.sample_sheet import as_text
from gpuscreen.results import plain
from gpuscreen_api.compute.reading import COLUMNS_SHOWN
from gpuscreen_api.compute.stored import StoredFile, StoredInput


def listing(stored: StoredInput, search: str | None, offset: int, limit: int) -> bytes:
    matrix = stored.load()
    names = _names(matrix)
    rows = [k for k, name in enumerate(names) if (search or "").casefold() in name.casefold()]
    shown = rows[offset : offset + limit]
    sheet = (
        pd.DataFrame()
        if matrix.sample_info is None
        else matrix.sample_info.iloc[shown, :COLUMNS_SHOWN]
    )
    cells = {str(heading): as_text(column).tolist() for heading, column in sheet.items()}
    items = [
        {"sample": names[row], "sheet": {heading: each[k] for heading, each in cells.items()}}
        for k, row in enumerate(shown)
    ]
    return msgspec.json.encode(
        {"total": len(rows), "offset": offset, "limit": limit, "items": items}
    )


def overview(stored: StoredInput, options: dict[str, Any]) -> bytes:
    result = _overview(stored, options)
    used = result.samples["sample"].map(str)
    kept = set(used)
    fields = {name: getattr(result, name) for name in ("n", "variance", "columns", "notes")}
    outliers = used[result.samples["outlier"]].tolist()
    left_out = [name for name in _names(stored.load()) if name not in kept]
    return msgspec.json.encode(plain(fields) | {"outliers": outliers, "left_out": left_out})


def figure(stored: StoredInput, options: dict[str, Any], colour_by: str | None) -> bytes:
    result = _overview(stored, options)
    # That is its heading if it would clash with one of the result's own.
    if (renamed := f"{colour_by} (sheet)") in result.samples:
        colour_by = renamed
    plot = catalogue.draw(result, "samples", {"colour_by": colour_by})
    return msgspec.json.encode({"name": "samples"} | plot.to_dict())


def _names(matrix: Matrix) -> list[str]:
    return list(map(str, matrix.samples or range(matrix.n)))


def _overview(stored: StoredInput, options: dict[str, Any]) -> SampleOverview:
    return _computed(stored.folder, tuple(stored.files), json.dumps(options, sort_keys=True))


@functools.lru_cache(maxsize=2)
def _computed(folder: Path, files: tuple[StoredFile, ...], options: str) -> SampleOverview:
    """Kept for the figure, and for a change of its colours. A dataset never changes."""
    return gs.samples(StoredInput(folder, list(files)).load(), **json.loads(options))
