"""Figures of results, as plotly figures, and reports that hold them.

The service's figures and those of a report are these same ones.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import check_keywords, with_options
from gpuscreen.figures import catalogue
from gpuscreen.figures.correlation import planner
from gpuscreen.figures.correlation.network import NetworkOptions
from gpuscreen.figures.correlation.scatter import ScatterOptions
from gpuscreen.report.html import report, report_html
from gpuscreen.report.methods import Methods, methods
from gpuscreen.results import Result

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

__all__ = [
    "Methods",
    "changed_genes",
    "changed_modules",
    "correlations",
    "degrees",
    "detectable",
    "eigengene",
    "enrichment",
    "figures",
    "funnel",
    "higher_criticism",
    "histogram",
    "hubs",
    "methods",
    "module_expression",
    "module_network",
    "module_overview",
    "module_traits",
    "network",
    "overlaps",
    "phase_diagram",
    "phase_transition",
    "power",
    "preservation",
    "r_against_r",
    "report",
    "report_html",
    "samples",
    "scatter",
]


def figures(result: Result, data: Any = None) -> dict[str, "Figure"]:
    """Every figure that a result has, by name. `data`, as for `scatter`, adds that one."""
    names = catalogue.names(result, with_data=data is not None)
    return {name: catalogue.draw(result, name, data=data).to_plotly() for name in names}


def phase_transition(result: ScreenResult) -> "Figure":
    """Discoveries against the threshold, observed and predicted; fuller after `curve=True`."""
    return catalogue.draw(result, "phase-transition").to_plotly()


def correlations(result: ScreenResult) -> "Figure":
    """The correlations of random pairs, against their null."""
    return catalogue.draw(result, "correlations").to_plotly()


@with_options(NetworkOptions)
def network(result: Result, variable: Hashable | None = None, **options: Any) -> "Figure":
    """A screen's network or its hubs, a network of changes, or the neighbourhood of one variable.

    Examples
    --------
    >>> import gpuscreen as gs, numpy as np
    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> network(gs.auto(x), index=3).layout.title.text  # Or .show()
    'The partners of 3'
    """
    return catalogue.draw(result, "network", options | _as_text(variable=variable)).to_plotly()


def hubs(result: ScreenResult) -> "Figure":
    """The variables with most partners."""
    return catalogue.draw(result, "hubs").to_plotly()


def degrees(result: ScreenResult) -> "Figure":
    """The discoveries, by how many partners they have."""
    return catalogue.draw(result, "degrees").to_plotly()


def overlaps(result: ScreenResult) -> "Figure":
    """How many variables have an edge in each set of a persistent screen's treatments."""
    return catalogue.draw(result, "overlaps").to_plotly()


@with_options(ScatterOptions)
def scatter(
    result: Result,
    data: Any,
    source: Hashable | None = None,
    target: Hashable | None = None,
    *,
    covariates: Any = None,
    sample_weights: Any = None,
    by: Any = None,
    **options: Any,
) -> "Figure":
    """The values of two variables as they were correlated; by default, of the strongest edge.

    Parameters
    ----------
    data
        What was screened: a matrix, ``(a, b)``, or the list or dict of treatments.
    covariates, sample_weights, by
        Give these again if the screen had them as arrays.

    Examples
    --------
    >>> import gpuscreen as gs, numpy as np
    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[:, 7] += 4 * x[:, 3]
    >>> scatter(gs.auto(x), x).layout.title.text
    'The pair 3 and 7'
    """
    given = {"covariates": covariates, "sample_weights": sample_weights, "by": by}
    arrays = {name: values for name, values in given.items() if values is not None}
    options |= _as_text(source=source, target=target)
    return catalogue.draw(result, "scatter", options, data, **arrays).to_plotly()


def r_against_r(result: Result) -> "Figure":
    """Each pair's correlation in one group of a differential screen, against that in the other."""
    return catalogue.draw(result, "r-against-r").to_plotly()


def changed_genes(result: Result) -> "Figure":
    """The genes whose correlations change most between the groups."""
    return catalogue.draw(result, "changed-genes").to_plotly()


def changed_modules(result: Result) -> "Figure":
    """The mean correlation within each module, in each group."""
    return catalogue.draw(result, "changed-modules").to_plotly()


def module_overview(result: Result) -> "Figure":
    """The modules, with their hubs, sizes, and leading traits and gene sets."""
    return catalogue.draw(result, "module-overview").to_plotly()


def module_traits(result: Result) -> "Figure":
    """A heat map of each module's correlation with each trait."""
    return catalogue.draw(result, "module-traits").to_plotly()


def module_expression(result: Result, module: int = 1) -> "Figure":
    """A heat map of one module's leading genes, under its eigengene."""
    return catalogue.draw(result, "module-expression", {"module": module}).to_plotly()


def module_network(result: Result, module: int = 1) -> "Figure":
    """The hub genes of one module, and the edges among them."""
    return catalogue.draw(result, "module-network", {"module": module}).to_plotly()


def eigengene(result: Result, module: int | None = None, trait: str | None = None) -> "Figure":
    """A module's eigengene against a trait; by default, the most significant pair."""
    return catalogue.draw(result, "eigengene", {"module": module, "trait": trait}).to_plotly()


def enrichment(result: Result) -> "Figure":
    """The gene sets that are enriched in modules, or in the lists of `gs.enrichment`."""
    return catalogue.draw(result, "enrichment").to_plotly()


def preservation(result: Result) -> "Figure":
    """Each module's mean correlation in other samples, beside that of random genes."""
    return catalogue.draw(result, "preservation").to_plotly()


def samples(result: Result, colour_by: str | None = None) -> "Figure":
    """The samples of `gs.samples` on two principal components, with the outliers ringed.

    `colour_by` names a column of the sample sheet.
    """
    return catalogue.draw(result, "samples", {"colour_by": colour_by}).to_plotly()


def histogram(result: Result) -> "Figure":
    """The scores of a mixture result, with its nulls and its local FDR."""
    return catalogue.draw(result, "histogram").to_plotly()


def higher_criticism(result: Result) -> "Figure":
    """The excess of small p-values, rank by rank."""
    return catalogue.draw(result, "higher-criticism").to_plotly()


def phase_diagram(result: Result) -> "Figure":
    """The phase diagram, with the problem of a mixture result or of `boundaries` marked."""
    return catalogue.draw(result, "phase-diagram").to_plotly()


def funnel(result: Result) -> "Figure":
    """The cases that pass each stage of a mixture screen, of `multistage` or of a `design`."""
    return catalogue.draw(result, "funnel").to_plotly()


@with_options(planner.PlannerOptions)
def detectable(**study: Any) -> "Figure":
    """The weakest correlation that a screen can find, against its number of samples.

    Examples
    --------
    >>> [trace.name for trace in detectable(n=20, p=22283).data]
    ['Found with 80% power', 'Threshold', 'Critical threshold', 'This study']
    """
    return planner.detectable(_planned(study)).to_plotly()


@with_options(planner.PlannerOptions)
def power(**study: Any) -> "Figure":
    """Power against the number of samples, for the true correlation `r` or for 0.5, 0.7 and 0.9."""
    return planner.power(_planned(study)).to_plotly()


def _planned(study: dict[str, Any]) -> planner.PlannerOptions:
    return planner.PlannerOptions(**check_keywords(planner.PlannerOptions, study))


def _as_text(**names: Hashable | None) -> dict[str, str]:
    return {option: str(name) for option, name in names.items() if name is not None}
