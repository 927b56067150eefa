"""Which figures there are, and which of them a result has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About, check_keywords
from gpuscreen.errors import InputError, quoted
from gpuscreen.figures.correlation import bar_charts, chance, network, scatter
from gpuscreen.figures.mixture import scores, stages
from gpuscreen.figures.theme import Plot
from gpuscreen.mixture.screening import Screen
from gpuscreen.mixture.stages import Multistage
from gpuscreen.mixture.theory.phases import Boundaries
from gpuscreen.mixture.theory.planning import Design
from gpuscreen.results import Result


class NoSuchFigure(InputError):
    """The result does not have the figure asked for."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A figure that a result has. All of this is plain text."""

    name: Annotated[str, About("What to ask for it by.")]
    title: Annotated[str, About("Its heading.")]
    caption: Annotated[str, About("How to read it.")]
    alt: Annotated[str, About("What it shows, for someone who cannot see it.")]


@dataclass(frozen=True)
class _Figure:
    draw: Callable[..., Plot]
    fits: Callable[[Any], object]
    needs: str
    options: type | None = None
    describe: Callable[[Any], Plot] | None = None
    """Gives the title, caption and alt alone, for a figure that is slow to draw or needs data."""


def _has(field: str) -> Callable[[Result], object]:
    return lambda result: getattr(result, field, None)


def _found(result: Result) -> bool:
    return isinstance(result, ScreenResult) and len(result.discoveries) > 0


_SCREEN, _FOUND = "a correlation screen", "a correlation screen with discoveries"
_SCORES = "a mixture analysis of scores"
FIGURES = {
    "phase-transition": _Figure(chance.phase_transition, _has("background"), _SCREEN),
    "correlations": _Figure(chance.correlations, _has("background"), _SCREEN),
    "network": _Figure(
        network.network,
        lambda result: _found(result) and len(result.edges),
        "a correlation screen with edges",
        network.NetworkOptions,
        network.describe,
    ),
    "hubs": _Figure(bar_charts.hubs, _found, _FOUND),
    "degrees": _Figure(bar_charts.degrees, _found, _FOUND),
    "overlaps": _Figure(bar_charts.overlaps, _has("overlaps"), "a persistent screen"),
    "scatter": _Figure(
        scatter.scatter,
        lambda result: isinstance(result, ScreenResult),
        _SCREEN,
        scatter.ScatterOptions,
        scatter.describe,
    ),
    "histogram": _Figure(scores.histogram, _has("profile"), _SCORES),
    "higher-criticism": _Figure(scores.higher_criticism, _has("profile"), _SCORES),
    "phase-diagram": _Figure(
        stages.phase_diagram,
        lambda result: isinstance(result, Boundaries) or _has("profile")(result),
        f"{_SCORES}, or boundaries",
    ),
    "funnel": _Figure(
        stages.funnel,
        lambda result: isinstance(result, Screen | Multistage | Design),
        "a mixture screen, stages or a design",
    ),
}


def names(result: Result, with_data: bool = False) -> list[str]:
    """The figures that can be drawn with no option, in the order to show them."""
    if not isinstance(result, Result):
        raise InputError(f"Expected a result, not a {type(result).__name__}.")
    fitting = [name for name, figure in FIGURES.items() if figure.fits(result)]
    return [name for name in fitting if name != "scatter" or (with_data and "network" in fitting)]


def entries(result: Result, with_data: bool = False) -> list[Entry]:
    found = []
    for name in names(result, with_data):
        plot = (FIGURES[name].describe or FIGURES[name].draw)(result)
        found.append(Entry(name=name, title=plot.title, caption=plot.caption, alt=plot.alt))
    return found


def draw(
    result: Result,
    name: str,
    options: Mapping[str, Any] | None = None,
    data: Any = None,
    **per_sample: Any,
) -> Plot:
    """`data` and `per_sample` are used by the scatter alone."""
    available = f"This result has {', '.join(names(result, with_data=True)) or 'no figures'}."
    if (figure := FIGURES.get(name)) is None:
        raise NoSuchFigure(f"There is no figure {quoted(name)}. {available}")
    if not figure.fits(result):
        raise NoSuchFigure(f"{name} needs {figure.needs}. {available}")
    if figure.options is None:
        if options:
            raise InputError(f"{name} takes no options. Leave out {quoted(next(iter(options)))}.")
        return figure.draw(result)
    checked = figure.options(**check_keywords(figure.options, options or {}))
    if name != "scatter":
        return figure.draw(result, checked)
    if data is None:
        raise InputError("A scatter needs the values, which a result does not hold. Give data.")
    return figure.draw(result, data, checked, **per_sample)
