"""The figures and the report of a stored job, as a child process makes them."""

from pathlib import Path
from typing import Any

import msgspec

from gpuscreen import io, plots
from gpuscreen.figures import catalogue
from gpuscreen.report.html import default_title
from gpuscreen.results import plain
from gpuscreen_api.calls import JOBS
from gpuscreen_api.compute.stored import StoredJob
from gpuscreen_api.failures import Failure


def listing(stored: StoredJob) -> bytes:
    result, url = stored.result(), f"/v1/jobs/{stored.id}/figures"
    figures = [
        plain(entry) | {"url": f"{url}/{entry.name}"}
        for entry in catalogue.entries(result, stored.has_inputs)
    ]
    words = {"headline": result.headline()} | plain(plots.methods(result))
    return msgspec.json.encode(words | {"figures": figures})


def figure(stored: StoredJob, name: str, options: dict[str, Any]) -> bytes:
    result = stored.result()
    try:
        needs_data = catalogue.find(result, name).needs_data
    except catalogue.NoSuchFigure as error:
        raise Failure(404, "request", str(error)) from None
    data = _screened(stored) if needs_data else None
    if data and (column := options.get("colour_by")):
        data, options["colour_by"] = stored.with_latest_column(data, column)
    plot = catalogue.draw(result, name, options, data)
    return msgspec.json.encode({"name": name} | plot.to_dict())


def report(stored: StoredJob) -> bytes:
    result, data = stored.result(), _screened(stored) if stored.has_inputs else None
    title = default_title(result, stored.names)
    return plots.report_html(result, data=data, title=title).encode()


def network_file(stored: StoredJob, file: Path) -> Path:
    return io.write_cytoscape(stored.result(), file)


def _screened(stored: StoredJob) -> list[Any] | None:
    return stored.inputs() if JOBS[stored.kind].kind else None
