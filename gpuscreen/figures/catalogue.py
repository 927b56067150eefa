"""Which figures there are, and which of them a result has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from gpuscreen.declare import About, check_keywords, parameters
from gpuscreen.errors import InputError, quoted
from gpuscreen.figures import changes, samples
from gpuscreen.figures.correlation import bar_charts, chance, network, scatter
from gpuscreen.figures.mixture import scores, stages
from gpuscreen.figures.modules import overview, single
from gpuscreen.figures.theme import Plot
from gpuscreen.results import Result


class NoSuchFigure(InputError):
    """The result does not have the figure asked for."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """A figure in plain text."""

    name: Annotated[str, About("What to ask for it by.")]
    title: Annotated[str, About("Its heading.")]
    caption: Annotated[str, About("How to read it.")]
    alt: Annotated[str, About("What it shows, for someone who cannot see it.")]


@dataclass(frozen=True, kw_only=True)
class Entry(Description):
    """A figure that a result has."""

    diagnostic: Annotated[bool, About("Whether it checks the analysis, and shows no finding.")]
    options: Annotated[list[str], About("The options that it takes.")]


@dataclass(frozen=True)
class Figure:
    name: str
    """Figures for different results may share one, if they take the same options."""
    draw: Callable[..., Plot]
    fits: Callable[[Any], object]
    needs: str
    options: type | None = None
    describe: Callable[[Any], Plot] | None = None
    """Gives the title, caption and alt alone, for a figure that is slow to draw or needs data."""
    has_default: Callable[[Any], object] = lambda result: True
    """Whether there is anything to draw with no option."""
    needs_data: bool = False
    diagnostic: bool = False
    for_each_module: bool = False
    """Whether a report has one for each."""

    def default(self, result: Result) -> Plot:
        """Enough of it for its title, caption and alt."""
        if self.describe:
            return self.describe(result)
        return self.draw(result, self.options()) if self.options else self.draw(result)


def _of(*tags: str, having: str | None = None) -> Callable[[Result], object]:
    """Tags stand for the classes, so that no figure loads the package of another kind of result."""
    return lambda result: result.tag in tags and (having is None or _has(having)(result))


def _has(field: str) -> Callable[[Result], bool]:
    def has(result: Result) -> bool:
        value = getattr(result, field, None)
        return len(value) > 0 if hasattr(value, "__len__") else value is not None  # type: ignore[arg-type]

    return has


def _links(result: Result) -> object:
    return _found(result) and _has("edges")(result)


def _changed_genes(result: Result) -> object:
    return any(
        _of(_DIFFERENTIAL, having=name)(result) for name in ("discoveries", "candidate_genes")
    )


def _against_chance(result: Any) -> object:
    """Partial correlations are not on the scale of these figures."""
    return _of("correlation.screen", having="background")(result) and chance.is_pairwise(result)


_DIFFERENTIAL, _CHANGES = "correlation.differential", "a differential screen"
_found = _of("correlation.screen", having="discoveries")
_SCREEN, _FOUND = "a correlation screen", "a correlation screen with discoveries"
_modules, _traits = (_of("network.modules", having=name) for name in ("modules", "traits"))
_MODULES, _TRAITS = "modules", "modules and a sample sheet"
_SCORES = "a mixture analysis of scores"

FIGURES = (
    Figure(
        "samples",
        samples.samples,
        _of("diagnostics.samples"),
        "an overview of samples",
        samples.SamplesOptions,
    ),
    Figure("module-overview", overview.sizes, _modules, _MODULES),
    Figure("module-traits", overview.traits, _traits, _TRAITS),
    Figure("enrichment", overview.enrichment, _has("enrichment"), "a table of enriched gene sets"),
    Figure("eigengene", single.eigengene, _traits, _TRAITS, single.TraitChoice),
    Figure(
        "module-expression",
        single.expression,
        _modules,
        _MODULES,
        single.ModuleChoice,
        for_each_module=True,
    ),
    Figure(
        "module-network",
        single.hub_network,
        _modules,
        _MODULES,
        single.ModuleChoice,
        for_each_module=True,
    ),
    Figure(
        "preservation",
        overview.preservation,
        _of("network.preservation"),
        "modules scored in other samples",
    ),
    Figure("r-against-r", changes.r_against_r, _of(_DIFFERENTIAL), _CHANGES),
    Figure(
        "network",
        network.network,
        _links,
        "a correlation screen with edges",
        network.NetworkOptions,
        network.describe,
    ),
    Figure(
        "network",
        changes.network,
        _of(_DIFFERENTIAL, having="edges"),
        f"{_CHANGES} with edges",
        network.NetworkOptions,
    ),
    Figure(
        "network",
        single.neighbours,
        _modules,
        _MODULES,
        network.NetworkOptions,
        has_default=lambda result: False,
    ),
    Figure("hubs", bar_charts.hubs, _found, _FOUND),
    Figure(
        "scatter",
        scatter.scatter,
        _of("correlation.screen", _DIFFERENTIAL, "network.modules"),
        f"{_SCREEN}, or modules",
        scatter.ScatterOptions,
        scatter.describe,
        has_default=lambda result: not _modules(result) and scatter.has_pair(result),
        needs_data=True,
    ),
    Figure("changed-genes", changes.genes, _changed_genes, _CHANGES),
    Figure("changed-modules", changes.modules, _of(_DIFFERENTIAL, having="modules"), _CHANGES),
    Figure("overlaps", bar_charts.overlaps, _has("overlaps"), "a persistent screen"),
    Figure("phase-transition", chance.phase_transition, _against_chance, _SCREEN, diagnostic=True),
    Figure("correlations", chance.correlations, _against_chance, _SCREEN, diagnostic=True),
    Figure("degrees", bar_charts.degrees, _found, _FOUND, diagnostic=True),
    Figure("histogram", scores.histogram, _has("profile"), _SCORES),
    Figure("higher-criticism", scores.higher_criticism, _has("profile"), _SCORES, diagnostic=True),
    Figure(
        "phase-diagram",
        stages.phase_diagram,
        lambda result: _of("mixture.boundaries")(result) or _has("profile")(result),
        f"{_SCORES}, or boundaries",
        diagnostic=True,
    ),
    Figure(
        "funnel",
        stages.funnel,
        _of("mixture.screen", "mixture.multistage", "mixture.design"),
        "a mixture screen, stages or a design",
    ),
)
"""In the order to show them."""
OPTIONS = {figure.name: figure.options for figure in FIGURES if figure.options}


def offered(result: Result, with_data: bool = False) -> list[Figure]:
    """The figures that can be drawn with no option."""
    if not isinstance(result, Result):
        raise InputError(f"Expected a result, not a {type(result).__name__}.")
    fitting = (each for each in FIGURES if each.fits(result) and each.has_default(result))
    return [figure for figure in fitting if with_data or not figure.needs_data]


def names(result: Result, with_data: bool = False) -> list[str]:
    return [figure.name for figure in offered(result, with_data)]


def entries(result: Result, with_data: bool = False) -> list[Entry]:
    def entry(figure: Figure) -> Entry:
        plot = figure.default(result)
        return Entry(
            name=figure.name,
            title=plot.title,
            caption=plot.caption,
            alt=plot.alt,
            diagnostic=figure.diagnostic,
            options=list(parameters(figure.options)) if figure.options else [],
        )

    return list(map(entry, offered(result, with_data)))


def find(result: Result, name: str) -> Figure:
    available = f"This result has {', '.join(names(result, with_data=True)) or 'no figures'}."
    if not (named := [figure for figure in FIGURES if figure.name == name]):
        raise NoSuchFigure(f"There is no figure {quoted(name)}. {available}")
    for figure in named:
        if figure.fits(result):
            return figure
    raise NoSuchFigure(f"{name} needs {', or '.join(each.needs for each in named)}. {available}")


def draw(
    result: Result,
    name: str,
    options: Mapping[str, Any] | None = None,
    data: Any = None,
    **per_sample: Any,
) -> Plot:
    """`data` and `per_sample` are used only by the figures that show values."""
    figure = find(result, name)
    if figure.options is None:
        if options:
            raise InputError(f"{name} takes no options. Leave out {quoted(next(iter(options)))}.")
        return figure.draw(result)
    checked = figure.options(**check_keywords(figure.options, options or {}))
    if not figure.needs_data:
        return figure.draw(result, checked)
    if data is None:
        raise InputError(f"The {name} needs the values, which a result does not hold. Give data.")
    return figure.draw(result, data, checked, **per_sample)
