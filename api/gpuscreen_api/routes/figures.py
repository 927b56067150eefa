"""A job's figures and report, and the figures that need no data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from gpuscreen import mixture
from gpuscreen.declare import About, Owner
from gpuscreen.figures import catalogue
from gpuscreen.figures.correlation import planner
from gpuscreen.figures.mixture import stages
from gpuscreen.figures.theme import Json, Plot
from gpuscreen.plots import Methods
from gpuscreen_api.compute import figures
from gpuscreen_api.openapi.schemas import query_parameters, response_model
from gpuscreen_api.requests.forms import options_from_text
from gpuscreen_api.requests.stored_result import TheResult
from gpuscreen_api.responses import body_response

router = APIRouter(tags=["figures"])

_GRAPHML = "application/graphml+xml"


@dataclass(frozen=True, kw_only=True)
class ListedFigure(catalogue.Entry):
    url: Annotated[str, About("Where to get it.")]


@dataclass(frozen=True, kw_only=True)
class FigureList(Methods):
    """A result in words, and the figures that it has."""

    headline: Annotated[str, About("One sentence: what was found, and how far to trust it.")]
    figures: Annotated[list[ListedFigure], About("In the order to show them.")]


@dataclass(frozen=True, kw_only=True)
class Figure(catalogue.Description):
    """A plotly figure. Its title, caption and alt are plain text, and are not drawn in it."""

    data: Annotated[list[Json], About("Plotly's traces.")]
    layout: Annotated[Json, About("Plotly's layout.")]
    config: Annotated[Json, About("Plotly's configuration.")]


def _figure_parameters() -> list[Json]:
    """Each option once, with the figures that take it."""
    described: dict[str, Json] = {}
    figures_of: dict[str, list[str]] = {}
    for name, owner in catalogue.OPTIONS.items():
        for parameter in query_parameters(owner)["parameters"]:
            described.setdefault(parameter["name"], parameter)
            figures_of.setdefault(parameter["name"], []).append(name)
    return [
        each | {"description": f"For {', '.join(figures_of[option])}. {each['description']}"}
        for option, each in described.items()
    ]


@router.get("/jobs/{id}/figures", response_model=response_model(FigureList))
async def list_figures(result: TheResult) -> Response:
    """The headline and methods of a result, and the figures that it has."""
    return body_response(await result.call(figures.listing))


@router.get(
    "/jobs/{id}/figures/{name}",
    response_model=response_model(Figure),
    openapi_extra={"parameters": _figure_parameters()},
)
async def get_figure(result: TheResult, name: str, request: Request) -> Response:
    """One figure, as plotly JSON."""
    query, owner = request.query_params.multi_items(), catalogue.OPTIONS.get(name)
    options = options_from_text(owner, query) if owner else dict(query)
    return body_response(await result.call(figures.figure, name, options))


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def get_report(result: TheResult) -> Response:
    """The report: one HTML file that needs nothing else."""
    name = f"gpuscreen-{result.job.kind}-{result.job.id[:8]}.html"
    return body_response(await result.call(figures.report), "text/html", name)


@router.get(
    "/jobs/{id}/network", response_class=Response, responses={200: {"content": {_GRAPHML: {}}}}
)
async def get_network(result: TheResult) -> Response:
    """The network as one GraphML file, of a size that Cytoscape opens."""
    name = f"gpuscreen-{result.job.kind}-{result.job.id[:8]}.graphml"
    return await result.respond(figures.network_file, media_type=_GRAPHML, download_as=name)


def _add_from_sizes(name: str, summary: str, owner: Owner, draw: Callable[[Any], Plot]) -> None:
    @router.get(
        f"/figures/{name}",
        name=f"figure_{name.replace('-', '_')}",
        summary=summary,
        response_model=response_model(Figure),
        openapi_extra=query_parameters(owner),
    )
    def answer(request: Request) -> JSONResponse:  # not async, so it runs in a thread
        plot = draw(owner(**options_from_text(owner, request.query_params.multi_items())))
        return JSONResponse({"name": name} | plot.to_dict())


_add_from_sizes(
    "detectable",
    "The weakest detectable correlation against samples",
    planner.PlannerOptions,
    planner.detectable,
)
_add_from_sizes("power", "Power against samples", planner.PlannerOptions, planner.power)
_add_from_sizes("phase-diagram", "The phase diagram", mixture.boundaries, stages.phase_diagram)
_add_from_sizes("funnel", "The funnel of a design", mixture.design, stages.funnel)
