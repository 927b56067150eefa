"""The network of a screen: its hubs, its strongest part, or one variable's neighbourhood."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen.errors import InputError, counted
from gpuscreen.figures import diagrams
from gpuscreen.figures.correlation.chance import first_panels, is_pairwise
from gpuscreen.figures.diagrams import Graph, end_keys, graph_of
from gpuscreen.figures.parts import MOST_PANELS
from gpuscreen.figures.text import gene_names, r_text, shortened
from gpuscreen.figures.theme import Json, Plot
from gpuscreen.parsing.names import position

PARTNERS = 30


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    variable: Annotated[str | None, About("Draw the neighbourhood of this variable or symbol.")] = (
        None
    )
    index: Annotated[
        int | None,
        About("Or of the variable at this position in the input.", at_least=0, below=2**31),
    ] = None
    side: Annotated[Literal["a", "b"] | None, About("Its side, in a cross screen.")] = None
    edges: Annotated[
        int | None, About("How many edges to draw, the strongest.", at_least=1, at_most=1_000)
    ] = None


def network(result: ScreenResult, options: NetworkOptions) -> Plot:
    named = options.variable is not None or options.index is not None
    if centre := _find(result, options) if named else _only_centre(result):
        return _neighbourhood(result, centre, options.edges or PARTNERS)
    if not (options.edges or diagrams.fits_whole(result.edges, result.bipartite)):
        return _hubs_and_partners(result)
    graph = graph_of(result.edges.iloc[: options.edges], result.bipartite)
    places, layout = diagrams.freely(graph)
    return replace(_described(result, graph), data=_traces(result, graph, places), layout=layout)


def describe(result: ScreenResult) -> Plot:
    """The text of the default figure, without arranging nodes freely, which is slow."""
    if _only_centre(result) or not diagrams.fits_whole(result.edges, result.bipartite):
        return network(result, NetworkOptions())
    return _described(result, graph_of(result.edges, result.bipartite))


def _only_centre(result: ScreenResult) -> tuple[int, str] | None:
    """The key and name of a side's only variable, whose neighbourhood is then the network."""
    if not isinstance(result.p, tuple) or 1 not in result.p:
        return None
    nodes, end = graph_of(result.edges.head(1), bipartite=True).nodes, result.p.index(1)
    return nodes.index[end], gene_names(nodes)[end]


def _discovered(result: ScreenResult) -> pd.DataFrame:
    found = result.discoveries
    on_b = found["side"] == "b" if "side" in found else False
    return found.set_axis(pd.Index(2 * found["index"] + on_b))


def _degrees(result: ScreenResult, nodes: pd.DataFrame) -> np.ndarray:
    """In a hub screen, an end that is no hub has no recorded degree, and gets 0."""
    return _discovered(result)["degree"].reindex(nodes.index, fill_value=0).to_numpy()


def _partners(degree: int) -> str:
    return counted(degree, "partner", "partners") if degree else ""


def _traces(result: ScreenResult, graph: Graph, places: np.ndarray) -> list[Json]:
    degrees = _degrees(result, graph.nodes)
    weights = diagrams.by_degree(degrees)
    return [
        *diagrams.edge_traces(graph, places),
        *diagrams.node_traces(graph.nodes, places, weights, list(map(_partners, degrees))),
    ]


def _described(result: ScreenResult, graph: Graph) -> Plot:
    nodes, edges, ends = graph
    whole, total = len(edges) == result.n_edges, counted(result.n_edges, "edge", "edges")
    shown = f"The {total}" if whole else f"The strongest {len(edges):,} of {total}"
    shown += f", among {len(nodes):,} variables"
    busiest = shortened(gene_names(nodes)[np.bincount(ends.ravel()).argmax()])
    return Plot(
        "The network" if whole else "The strongest part of the network",
        f"{shown}. {_how_to_read(result)} Distances mean nothing.",
        f"Network diagram. {shown}. The most connected here is {busiest}.",
    )


def _hubs_and_partners(result: ScreenResult) -> Plot:
    graph, groups = diagrams.hub_groups(result.edges, result.bipartite)
    hubs = graph.nodes.iloc[[group[0] for group in groups]]
    places, layout = diagrams.in_groups(graph, groups, list(map(_partners, _degrees(result, hubs))))
    searched = min(len(result.edges), diagrams.EDGES_SEARCHED)
    among = f"the {searched:,} strongest of " if searched < result.n_edges else "the "
    return Plot(
        "Hubs and their strongest partners",
        f"Each centre is a hub among {among}{result.n_edges:,} edges, ringed by its strongest "
        f"partners. The hubs are not strongly linked, so each stands for its own part of the "
        f"network. {_how_to_read(result)} Lines between rings are left out.",
        f"Network diagram of {counted(len(groups), 'hub', 'hubs')} and their partners: "
        f"{', '.join(map(shortened, gene_names(hubs, with_id=False)))}.",
        _traces(result, graph, places),
        layout,
    )


def _how_to_read(result: ScreenResult) -> str:
    each = " that passes in every treatment" if result.treatments else ""
    pair = "correlated pair" if is_pairwise(result) else "direct link, by partial correlation"
    return f"A line is a {pair}{each}, and a larger point has more partners in the screen."


def _find(result: ScreenResult, options: NetworkOptions) -> tuple[int, str]:
    """The key and name of the variable asked for."""
    labels = ["variable", "symbol"]
    known = _discovered(result).filter(labels)
    if result.run.options.get("hub_degree", 1) > 1:
        beyond_hubs = ~np.isin(end_keys(result.edges, result.bipartite), known.index).all(axis=1)
        others = graph_of(result.edges.iloc[np.flatnonzero(beyond_hubs)], result.bipartite).nodes
        known = known.combine_first(others.filter(labels))
    return _among(known, options, result.bipartite)


def edges_of(edges: pd.DataFrame, options: NetworkOptions) -> tuple[pd.DataFrame, int, str]:
    """Those of the variable asked for, with its key and name, where only edges are on record."""
    if options.index is not None:  # Spares naming every end.
        edges = edges[(end_keys(edges) == 2 * options.index).any(axis=1)]
    key, name = _among(graph_of(edges).nodes, options, bipartite=False)
    return edges[(end_keys(edges) == key).any(axis=1)], key, name


def _among(known: pd.DataFrame, options: NetworkOptions, bipartite: bool) -> tuple[int, str]:
    if options.variable is not None and options.index is not None:
        raise InputError("variable and index each name the centre. Give one of them.")
    if options.side and not bipartite:
        raise InputError("side is for cross screens. Leave it out.")
    if options.side:
        known = known[known.index % 2 == (options.side == "b")]
    if options.variable is not None:
        among, symbols = "the variables that have an edge", list(known.get("symbol", ()))
        known = known.iloc[[position(options.variable, known["variable"], among, symbols)]]
    else:
        known = known[known.index // 2 == options.index]
    if len(known) != 1:
        raise InputError(
            f"Both sides have a variable at index {options.index}. Give side."
            if len(known)
            else f"The variable at index {options.index} has no edge. Choose another."
        )
    return int(known.index[0]), gene_names(known)[0]


def _neighbourhood(result: ScreenResult, centre: tuple[int, str], count: int) -> Plot:
    key, name = centre
    every = end_keys(result.edges, result.bipartite)
    edges = result.edges.iloc[np.flatnonzero((every[:, 0] == key) | (every[:, 1] == key))[:count]]
    found, graph = _discovered(result), graph_of(edges, result.bipartite)
    if not len(edges):
        graph = graph._replace(nodes=found.loc[[key]])
    places, layout = diagrams.around(graph.nodes, key, name)

    name, degree = shortened(name), found["degree"].get(key, 0)
    shown = f"{counted(len(edges), 'partner', 'partners')} of {name}"
    if result.treatments:
        shown += " in every treatment"
    elif degree > len(edges):
        shown = f"The strongest {len(edges):,} of the {degree:,} partners of {name}"
    caption = f"{shown}, in order of strength, clockwise from the top. {_how_to_read(result)}"
    if not len(edges):
        why = "is among the edges kept" if result.edges_truncated else "passes in every treatment"
        best = _best_partners(result, found.loc[[key]].iloc[0])
        shown = f"No pair of {name} {why}. Its strongest partner is {best}"
        caption = f"{shown}.{first_panels(result)}"
    data = _traces(result, graph, places)
    return Plot(f"The partners of {name}", caption, f"Network diagram. {shown}.", data, layout)


def _best_partners(result: ScreenResult, discovery: pd.Series) -> str:
    suffixes = {f"_{name}": f" in {shortened(name)}" for name in result.treatments or ()}
    return ", ".join(
        f"{shortened(discovery['partner' + suffix])}{where} "
        f"(r = {r_text(discovery['max_r' + suffix])})"
        for suffix, where in list(suffixes.items())[:MOST_PANELS] or [("", "")]
    )
