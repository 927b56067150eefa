"""The report: one HTML file that needs nothing else."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib import resources
from pathlib import Path
from typing import Any

from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import parameters
from gpuscreen.figures import catalogue
from gpuscreen.figures.theme import Json
from gpuscreen.io.writers import input_digests
from gpuscreen.report.methods import methods, writeup
from gpuscreen.report.notebook import overview, templates
from gpuscreen.results import Result, plain
from gpuscreen.runtime.files import PathName, publish
from gpuscreen.version import __version__

ROWS = 20
MOST_MODULES = 30
"""Those that get figures of their own."""


def report(
    result: Result,
    path: PathName,
    *,
    data: Any = None,
    title: str | None = None,
    inputs: Iterable[PathName] = (),
) -> Path:
    """Write the report of a result: its findings, then its checks, methods and options.

    Parameters
    ----------
    result
        Of any call.
    path
        The HTML file to write, of about 5 MB. It needs no network to open.
    data
        What a correlation screen was given, as for `scatter`. It adds the scatter of the strongest
        edge, and with it the names of the samples.
    title
        The report's heading.
    inputs
        Files that must not be replaced. The result's inputs never are.
    """
    html = report_html(result, data=data, title=title).encode(errors="replace")
    publish({Path(path): lambda draft: draft.write_bytes(html)}, inputs, input_digests(result))
    return Path(path)


def report_html(result: Result, *, data: Any = None, title: str | None = None) -> str:
    """What `report` writes, as text."""
    figures: list[Json] = []

    def drawn(name: str, **options: Any) -> Json:
        suffix = "".join(f"-{value}" for value in options.values())
        place = {"name": name + suffix, "number": len(figures) + 1}
        plot = catalogue.draw(result, name, options, data)
        for trace in plot.data:
            trace.pop("customdata", None)  # Only the page follows clicks.
        figures.append(plot.to_dict() | place)
        return figures[-1]

    offered = catalogue.offered(result, with_data=data is not None)
    of_module = [each for each in offered if each.for_each_module]
    findings = [
        drawn(each.name) for each in offered if not (each.diagnostic or each.for_each_module)
    ]
    checks = [drawn(each.name) for each in offered if each.diagnostic]
    parts = [
        (heading, [drawn(each.name, module=number) for each in of_module])
        for number, heading in (_module_headings(result) if of_module else ())
    ]
    scripts = [
        resources.files(package).joinpath(file).read_text("utf-8")
        for package, file in [
            ("plotly", "package_data/plotly.min.js"),
            (__package__, "templates/draw.js"),
        ]
        if figures
    ]
    run = getattr(result, "run", None)
    page = templates().get_template("report.html")
    return page.render(
        **overview(result, ROWS),
        title=title or default_title(result, run.files if run else ()),
        figures=figures,
        findings=findings,
        checks=checks,
        parts=parts,
        cited=methods(result),
        options=_options(run.options) if run else {},
        run=run,
        version=__version__,
        scripts=scripts,
        hashes=[b64encode(sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _module_headings(result: Any) -> Iterator[tuple[int, str]]:
    for row in result.modules.head(MOST_MODULES).to_dict("records"):
        yield row["module"], f"Module {row['module']} of {len(result.modules):,}: {row['hubs']}"


def default_title(result: Result, input_names: Iterable[str | None] = ()) -> str:
    is_screen = isinstance(result, ScreenResult)
    kind = KINDS[result.kind].title if is_screen else writeup(result).title  # type: ignore[attr-defined]
    named = ", ".join(dict.fromkeys(filter(None, input_names)))
    return f"{kind}: {named}" if named else kind


def _options(options: dict[str, Any]) -> dict[str, str]:
    """As text, without those that name a path or a machine, since a report is passed around."""
    local = [name for name, option in parameters(ScreenOptions).items() if option.about.local]
    shown = {name: value for name, value in options.items() if name not in local}
    return {name: _in_words(value) for name, value in plain(shown).items() if value is not None}


def _in_words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    return str(value).lower() if isinstance(value, bool) else str(value)
