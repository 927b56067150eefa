"""The network of a screen: its strongest part, or one variable's neighbourhood."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pandas as pd

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen.errors import InputError, counted
from gpuscreen.figures.correlation import arrangement
from gpuscreen.figures.correlation.arrangement import CANVAS
from gpuscreen.figures.correlation.chance import first_panels
from gpuscreen.figures.parts import MOST_PANELS, label, layout, line, points
from gpuscreen.figures.text import escaped, gene_names, r_text, shortened
from gpuscreen.figures.theme import AMBER, BLUE, INK, VERMILLION, Json, Plot
from gpuscreen.parsing.names import position

STRONGEST = 100
"""The edges drawn of a large network. One of up to `WHOLE` is drawn whole."""
WHOLE = 500
PARTNERS = 30
MOST_LABELS = 24
PARTNERS_NAMED = 60
LABEL_LENGTH = 20
_NARROWEST = (0.68, 1)  # Labels stay apart in a figure this much smaller than the canvas.
_HALF_VIEW = CANVAS / 2 + [70, 26]
_MARKERS = {"a": {"color": BLUE, "symbol": "circle"}, "b": {"color": AMBER, "symbol": "square"}}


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
    return _strongest(result, options.edges)


def describe(result: ScreenResult) -> Plot:
    """The text of the default figure, without arranging its nodes, which takes most of the time."""
    return network(result, NetworkOptions()) if _only_centre(result) else _described(result, None)


def _only_centre(result: ScreenResult) -> tuple[int, str] | None:
    """The key and name of a side's only variable, whose neighbourhood is then the network."""
    if not isinstance(result.p, tuple) or 1 not in result.p:
        return None
    nodes, end = _nodes(result, result.edges.head(1))[0], result.p.index(1)
    return nodes.index[end], gene_names(nodes)[end]


def by_side(nodes: pd.DataFrame) -> Iterator[tuple[str | None, Json, pd.DataFrame]]:
    """The legend entry, marker and rows of each side of a cross screen, or of all the nodes."""
    if "side" not in nodes:
        yield None, _MARKERS["a"], nodes
        return
    for side, marker in _MARKERS.items():
        yield f"Side {side}", marker, nodes[nodes["side"] == side]


def click_data(nodes: pd.DataFrame) -> list[Json]:
    sides = nodes["side"] if "side" in nodes else [None] * len(nodes)
    return [
        {"index": index, "side": side, "name": str(name)}
        for index, side, name in zip(nodes["index"], sides, nodes["variable"], strict=True)
    ]


def _keys(result: ScreenResult, edges: pd.DataFrame) -> np.ndarray:
    """A key for each end of each edge: twice its index, plus 1 on side b of a cross screen."""
    return 2 * edges[["source_index", "target_index"]].to_numpy(int) + [0, result.bipartite]


def _discovered(result: ScreenResult) -> pd.DataFrame:
    found = result.discoveries
    on_b = found["side"] == "b" if "side" in found else False
    return found.set_axis(pd.Index(2 * found["index"] + on_b))


def _nodes(result: ScreenResult, edges: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The ends of `edges` in order of appearance, and for each edge the places of its two."""
    ends, keys = pd.factorize(_keys(result, edges).ravel())
    first = np.unique(ends, return_index=True)[1]
    nodes = pd.DataFrame(
        {
            "variable": edges[["source", "target"]].to_numpy(object).ravel()[first],
            "index": keys // 2,
        },
        index=keys,
    )
    if "source_symbol" in edges:
        nodes["symbol"] = edges[["source_symbol", "target_symbol"]].to_numpy(object).ravel()[first]
    if result.bipartite:
        nodes["side"] = np.where(keys % 2, "b", "a")
    # In a hub screen, an end that is no hub has no recorded degree.
    nodes["degree"] = _discovered(result)["degree"].reindex(keys, fill_value=0)
    return nodes, ends.reshape(-1, 2)


def _strongest_edges(result: ScreenResult, count: int | None) -> pd.DataFrame:
    return result.edges.head(count or (WHOLE if len(result.edges) <= WHOLE else STRONGEST))


def _described(result: ScreenResult, count: int | None) -> Plot:
    edges = _strongest_edges(result, count)
    nodes, ends = _nodes(result, edges)
    whole, total = len(edges) == result.n_edges, counted(result.n_edges, "edge", "edges")
    shown = f"The {total}" if whole else f"The strongest {len(edges):,} of {total}"
    shown += f", among {len(nodes):,} variables"
    busiest = shortened(gene_names(nodes)[np.bincount(ends.ravel()).argmax()])
    return Plot(
        "The network" if whole else "The strongest part of the network",
        f"{shown}. {_how_to_read(result)} Distances mean nothing.",
        f"Network diagram. {shown}. The most connected here is {busiest}.",
    )


def _strongest(result: ScreenResult, count: int | None) -> Plot:
    edges = _strongest_edges(result, count)
    nodes, ends = _nodes(result, edges)
    places = arrangement.positions(ends, len(nodes))
    names = [shortened(name, LABEL_LENGTH) for name in gene_names(nodes, with_id=False)]
    order = np.lexsort((-nodes["degree"], -np.bincount(ends.ravel())))
    # A long name at the border moves inwards.
    reach = _HALF_VIEW - arrangement.label_sizes(names) / 2 / _NARROWEST
    anchors = places.clip(-reach, reach)
    above: Json = {"yshift": 14, "bgcolor": "rgba(255,255,255,0.75)", "borderpad": 0}
    labels = [
        label(escaped(names[k]), *anchors[k], **above)
        for k in arrangement.with_room(anchors * _NARROWEST, names, order, MOST_LABELS)
    ]
    data = [*_edge_traces(edges, places[ends]), *_node_traces(nodes, places)]
    return replace(_described(result, count), data=data, layout=_canvas(labels))


def _how_to_read(result: ScreenResult) -> str:
    each = " that passes in every treatment" if result.treatments else ""
    return f"A line is a correlated pair{each}, and a larger point has more partners in the screen."


def _find(result: ScreenResult, options: NetworkOptions) -> tuple[int, str]:
    """The key and name of the variable asked for."""
    if options.variable is not None and options.index is not None:
        raise InputError("variable and index each name the centre. Give one of them.")
    if options.side and not result.bipartite:
        raise InputError("side is for cross screens. Leave it out.")
    labels = ["variable", "symbol"]
    known = _discovered(result).filter(labels)
    if result.run.options.get("hub_degree", 1) > 1:
        beyond_hubs = ~np.isin(_keys(result, result.edges), known.index).all(axis=1)
        others = _nodes(result, result.edges.iloc[np.flatnonzero(beyond_hubs)])[0]
        known = known.combine_first(others.filter(labels))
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
            else f"The variable at index {options.index} has no edge. Choose a discovery."
        )
    return int(known.index[0]), gene_names(known)[0]


def _neighbourhood(result: ScreenResult, centre: tuple[int, str], count: int) -> Plot:
    key, name = centre
    every = _keys(result, result.edges)
    edges = result.edges.iloc[np.flatnonzero((every[:, 0] == key) | (every[:, 1] == key))[:count]]
    found = _discovered(result)
    nodes, ends = _nodes(result, edges)
    if not len(edges):
        nodes = found.loc[[key]]
    is_partner = nodes.index != key
    angles = np.pi / 2 - 2 * np.pi * (np.arange(len(edges)) + 0.5) / max(len(edges), 1)
    places = np.zeros((len(nodes), 2))
    # Even steps in height leave each label a line of its own.
    heights = 2 / np.pi * np.arcsin(np.sin(angles))
    places[is_partner] = (
        np.column_stack([np.sign(np.cos(angles)) * np.sqrt(1 - heights**2) * 0.3, heights / 2])
        * CANVAS
    )
    labels = [label(f"<b>{escaped(name, LABEL_LENGTH)}</b>", 0, 0, yshift=20, bgcolor="white")]
    every_nth = math.ceil(len(edges) / PARTNERS_NAMED) or 1
    partners = zip(gene_names(nodes[is_partner], with_id=False), places[is_partner], strict=True)
    for partner, (x, y) in list(partners)[::every_nth]:
        outwards = {"xanchor": "right", "xshift": -9} if x < 0 else {"xanchor": "left", "xshift": 9}
        labels.append(label(escaped(partner, LABEL_LENGTH), x, y, **outwards))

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
    return Plot(
        f"The partners of {name}",
        caption,
        f"Network diagram. {shown}.",
        [*_edge_traces(edges, places[ends]), *_node_traces(nodes, places)],
        _canvas(labels),
    )


def _best_partners(result: ScreenResult, discovery: pd.Series) -> str:
    suffixes = {f"_{name}": f" in {shortened(name)}" for name in result.treatments or ()}
    return ", ".join(
        f"{shortened(discovery['partner' + suffix])}{where} "
        f"(r = {r_text(discovery['max_r' + suffix])})"
        for suffix, where in list(suffixes.items())[:MOST_PANELS] or [("", "")]
    )


def _edge_traces(edges: pd.DataFrame, segments: np.ndarray) -> list[Json]:
    """`segments` is edges x ends x coordinates."""
    traces, negative = [], (edges["r"] < 0).to_numpy()
    opacity = 0.6 if len(edges) <= STRONGEST else 0.25
    for name, members, colour, dash in (
        ("Positive r", ~negative, BLUE, "solid"),
        ("Negative r", negative, VERMILLION, "dot"),
    ):
        if members.any():
            breaks = np.full((members.sum(), 1, 2), np.nan)
            x, y = np.hstack([segments[members], breaks]).reshape(-1, 2).T.round(1)
            traces.append(line(name, x, y, colour, dash, 1.2, opacity=opacity))
    sources, targets = gene_names(edges, "source"), gene_names(edges, "target")
    text = [
        f"{escaped(source)} and {escaped(target)}<br>r = {r_text(r, 4)}"
        for source, target, r in zip(sources, targets, edges["r"], strict=True)
    ]
    # Lines cannot be pointed at, so each has a mark at its middle.
    x, y = segments.mean(axis=1).T.round(1)
    marker = {"size": 4, "color": INK, "opacity": 0.3 if len(edges) <= STRONGEST else 0}
    clicks = edges[["source_index", "target_index"]].to_dict("records")
    return [*traces, points(None, x, y, marker, hovertext=text, customdata=clicks)]


def _node_traces(nodes: pd.DataFrame, places: np.ndarray) -> list[Json]:
    degrees = nodes["degree"].to_numpy()
    sizes = 7 + 7 * np.sqrt(degrees / max(degrees.max(), 10))
    placed, traces = nodes.assign(x=places[:, 0], y=places[:, 1], diameter=sizes), []
    for legend, style, rows in by_side(placed):
        x, y, size = rows[["x", "y", "diameter"]].to_numpy().T.round(1)
        marker = {"size": size, **style, "opacity": 1, "line": {"color": "white", "width": 1}}
        text = [
            escaped(name, 60) + (f"<br>{counted(degree, 'partner', 'partners')}" if degree else "")
            for name, degree in zip(gene_names(rows), rows["degree"], strict=True)
        ]
        traces.append(points(legend, x, y, marker, hovertext=text, customdata=click_data(rows)))
    return traces


def _canvas(labels: list[Json]) -> Json:
    wide, tall = _HALF_VIEW
    return layout(
        {"visible": False, "range": [-wide, wide]},
        {"visible": False, "range": [-tall, tall]},
        height=500,
        annotations=labels,
        showlegend=True,
    )
