"""Diagrams of nodes and lines, from any table of edges."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.figures import arrangement
from gpuscreen.figures.arrangement import CANVAS
from gpuscreen.figures.parts import at_least_wide, label, layout, line, points
from gpuscreen.figures.text import escaped, gene_names, r_text, shortened
from gpuscreen.figures.theme import AMBER, BLUE, INK, VERMILLION, Json

WHOLE = 500
PARTNERS_IN_GROUP = 10
EDGES_SEARCHED = 10_000
"""Groups are sought among so many edges. With more, the weak links of one broad trend prevail."""
MOST_LABELS = 60
LABEL_LENGTH = 20
_FEW_LINES, _MARKED_LINES = 100, 40
_SHORT_LABEL = 12
_GROUP_HEIGHT = 160
_NARROWEST = (0.8, 1)  # Labels stay apart in a figure this much smaller than the canvas.
_HALF_VIEW = CANVAS / 2 + [70, 26]
_MARKERS = {"a": {"color": BLUE, "symbol": "circle"}, "b": {"color": AMBER, "symbol": "square"}}


class Graph(NamedTuple):
    nodes: pd.DataFrame
    """Indexed by the keys of `end_keys`, in order of appearance."""
    edges: pd.DataFrame
    ends: np.ndarray
    """For each edge, the rows of its two nodes."""


class Arranged(NamedTuple):
    places: np.ndarray
    """Of the nodes."""
    layout: Json


class Lines(NamedTuple):
    """The edges that are drawn alike."""

    name: str
    members: np.ndarray
    colour: str
    dash: str = "solid"
    opacity: float | None = None


def end_keys(edges: pd.DataFrame, bipartite: bool = False) -> np.ndarray:
    """A key for each end of each edge: twice its index, plus 1 on side b of a cross screen."""
    return 2 * edges[["source_index", "target_index"]].to_numpy(int) + [0, bipartite]


def graph_of(edges: pd.DataFrame, bipartite: bool = False) -> Graph:
    ends, keys = pd.factorize(end_keys(edges, bipartite).ravel())
    first = np.unique(ends, return_index=True)[1]
    names = edges[["source", "target"]].to_numpy(object).ravel()[first]
    nodes = pd.DataFrame({"variable": names, "index": keys // 2}, index=keys)
    if "source_symbol" in edges:
        nodes["symbol"] = edges[["source_symbol", "target_symbol"]].to_numpy(object).ravel()[first]
    if bipartite:
        nodes["side"] = np.where(keys % 2, "b", "a")
    return Graph(nodes, edges, ends.reshape(-1, 2))


def fits_whole(edges: pd.DataFrame, bipartite: bool = False) -> bool:
    """Whether all of them can be drawn with room for the names."""
    return len(edges) <= WHOLE and len(np.unique(end_keys(edges, bipartite))) <= MOST_LABELS


def between_genes(edges: pd.DataFrame) -> pd.DataFrame:
    """Without the pairs that lead on any array: one gene's probes, and controls with no symbol."""
    if "source_symbol" not in edges or "target_symbol" not in edges:
        return edges
    source, target = (edges[f"{end}_symbol"].to_numpy(object) for end in ("source", "target"))
    named = (source != "") & (target != "")
    kept = np.where(named, source != target, named.mean() < 0.5)
    return edges[kept] if kept.any() else edges


def hub_groups(edges: pd.DataFrame, bipartite: bool = False) -> tuple[Graph, list[np.ndarray]]:
    """Hubs of separate parts of the network, each followed by its own first partners.

    Returns the edges within the groups, and each group as rows of the nodes.
    """
    searched = edges.head(EDGES_SEARCHED)
    nodes, searched, ends = graph_of(searched if bipartite else between_genes(searched), bipartite)
    sources, targets = (
        2 * edges[f"{end}_index"].to_numpy(np.int32) for end in ("source", "target")
    )
    targets += bipartite
    names, keys = np.array(gene_names(nodes, with_id=False)), nodes.index.to_numpy()
    free, group_of = np.ones(len(nodes), bool), np.full(len(nodes), -1)
    # A gene with many probes counts as one partner.
    genes = np.sort(pd.factorize(names)[0][ends], axis=1)
    distinct, most = ends[~pd.Index(genes @ [len(nodes), 1]).duplicated()], 3 * _columns(names)
    groups: list[np.ndarray] = []
    while len(groups) < most and len(left := distinct[free[distinct].all(axis=1)]):
        hub = np.bincount(left.ravel()).argmax()
        touching = left[(left == hub).any(axis=1)]
        partners = touching[touching != hub][:PARTNERS_IN_GROUP]
        group_of[[hub, *partners]] = len(groups)
        groups.append(keys[[hub, *partners]])
        key = int(keys[hub])
        every_partner = [targets[sources == key], sources[targets == key]]
        near = np.isin(keys, np.concatenate([[key], *every_partner]), kind="table")
        near[ends[near[ends].any(axis=1)]] = True
        free &= ~near
    one, other = group_of[ends].T
    graph = graph_of(searched[(one == other) & (one >= 0)], bipartite)
    return graph, [graph.nodes.index.get_indexer(pd.Index(group)) for group in groups]


def _columns(names: np.ndarray) -> int:
    return 3 if np.quantile(list(map(len, names)), 0.8) <= _SHORT_LABEL else 2


def freely(graph: Graph) -> Arranged:
    """Connected nodes near each other, and named as far as there is room."""
    nodes, _, ends = graph
    places = arrangement.positions(ends, len(nodes))
    names = [shortened(name, LABEL_LENGTH) for name in gene_names(nodes, with_id=False)]
    order = np.argsort(-np.bincount(ends.ravel()), kind="stable")
    # A long name at the border moves inwards.
    reach = _HALF_VIEW - arrangement.label_sizes(names) / 2 / _NARROWEST
    anchors = places.clip(-reach, reach)
    above: Json = {"yshift": 14, "bgcolor": "rgba(255,255,255,0.75)", "borderpad": 0}
    labels = [
        label(escaped(names[k]), *anchors[k], **above)
        for k in arrangement.with_room(anchors * _NARROWEST, names, order, MOST_LABELS)
    ]
    return Arranged(places, _canvas(labels, _HALF_VIEW) | at_least_wide(640))


def in_ring(nodes: pd.DataFrame) -> Arranged:
    """Clockwise from the top."""
    places = arrangement.ring(len(nodes)) * CANVAS * [0.3, 0.5]
    every_nth = math.ceil(len(nodes) / MOST_LABELS) or 1
    names = gene_names(nodes, with_id=False)
    labels = _outside(names[::every_nth], places[::every_nth], 0, LABEL_LENGTH, 12)
    return Arranged(places, _canvas(labels, _HALF_VIEW))


def around(nodes: pd.DataFrame, key: int, name: str) -> Arranged:
    """The node that has this key and name in the middle, and the others in a ring."""
    others, places = nodes.index != key, np.zeros((len(nodes), 2))
    places[others], canvas = in_ring(nodes[others])
    text = f"<b>{escaped(name, LABEL_LENGTH)}</b>"
    canvas["annotations"].append(label(text, 0, 0, yshift=20, bgcolor="white"))
    return Arranged(places, canvas)


def in_groups(graph: Graph, groups: list[np.ndarray], details: Sequence[str]) -> Arranged:
    """A grid of the groups of `hub_groups`, each under its hub's name and one of `details`."""
    names = np.array(gene_names(graph.nodes, with_id=False), object)
    columns = min(_columns(names), math.ceil(math.sqrt(len(groups))))
    rows, longest = math.ceil(len(groups) / columns), _SHORT_LABEL if columns == 3 else LABEL_LENGTH
    half_view = np.array([_HALF_VIEW[0], rows * _GROUP_HEIGHT / 2])
    places, labels = np.zeros((len(names), 2)), []
    for k, ((hub, *partners), detail) in enumerate(zip(groups, details, strict=True)):
        row, column = divmod(k, columns)
        x = half_view[0] * ((2 * column + 1) / columns - 1)
        y = half_view[1] - _GROUP_HEIGHT * (row + 0.56)
        places[hub] = x, y
        places[partners] = places[hub] + arrangement.ring(len(partners)) * [36, 54]
        heading = f"<b>{escaped(names[hub], 16)}</b>" + (detail and f", {detail}")
        labels.append(label(heading, x, y + 70))
        labels += _outside(names[partners], places[partners], x, longest, 11)
    return Arranged(places, _canvas(labels, half_view) | at_least_wide(240 * max(columns, 2) + 40))


def _outside(
    names: Sequence[str] | np.ndarray, places: np.ndarray, middle: float, longest: int, size: int
) -> list[Json]:
    left, right = {"xanchor": "right", "xshift": -7}, {"xanchor": "left", "xshift": 7}
    return [
        label(escaped(name, longest), x, y, font={"size": size}, **(left if x < middle else right))
        for name, (x, y) in zip(names, places, strict=True)
    ]


def _canvas(labels: list[Json], half_view: np.ndarray) -> Json:
    wide, tall = half_view
    return layout(
        {"visible": False, "range": [-wide, wide]},
        {"visible": False, "range": [-tall, tall]},
        height=int(2 * tall) + 46,
        annotations=labels,
        showlegend=True,
    )


def by_sign(edges: pd.DataFrame) -> list[Lines]:
    negative = (edges["r"] < 0).to_numpy()
    return [Lines("Positive r", ~negative, BLUE), Lines("Negative r", negative, VERMILLION, "dot")]


def edge_traces(
    graph: Graph,
    places: np.ndarray,
    kinds: list[Lines] | None = None,
    details: Sequence[str] | None = None,
) -> list[Json]:
    """By default the lines show the sign of r, and pointing at one gives its value."""
    edges, segments, traces = graph.edges, places[graph.ends], []
    few = len(edges) <= _FEW_LINES
    for name, members, colour, dash, opacity in kinds or by_sign(edges):
        if members.any():
            breaks = np.full((members.sum(), 1, 2), np.nan)
            x, y = np.hstack([segments[members], breaks]).reshape(-1, 2).T.round(1)
            opacity = opacity or (0.6 if few else 0.4)
            traces.append(line(name, x, y, colour, dash, 1.3, opacity=opacity))
    if details is None:
        details = [f"r = {r_text(r, 4)}" for r in edges["r"]]
    text = pair_texts(edges, details)
    # Lines cannot be pointed at, so each has a mark at its middle.
    x, y = segments.mean(axis=1).T.round(1)
    marker = {"size": 4, "color": INK, "opacity": 0.3 if len(edges) <= _MARKED_LINES else 0}
    return [*traces, points(None, x, y, marker, hovertext=text, customdata=pair_click_data(edges))]


def pair_texts(edges: pd.DataFrame, details: Sequence[str]) -> list[str]:
    each = zip(gene_names(edges, "source"), gene_names(edges, "target"), details, strict=True)
    return [f"{escaped(one)} and {escaped(other)}<br>{detail}" for one, other, detail in each]


def by_degree(degrees: np.ndarray) -> np.ndarray:
    """Weights for `node_traces`."""
    return np.sqrt(degrees / max(degrees.max(), 10))


def node_traces(
    nodes: pd.DataFrame, places: np.ndarray, weights: np.ndarray, details: Sequence[str]
) -> list[Json]:
    """`weights`, from 0 to 1, set the sizes. Pointing at a node gives its name and its detail."""
    placed = nodes.assign(x=places[:, 0], y=places[:, 1], diameter=7 + 7 * weights, detail=details)
    traces = []
    for legend, style, rows in by_side(placed):
        x, y, size = rows[["x", "y", "diameter"]].to_numpy(float).T.round(1)
        marker = {"size": size, **style, "opacity": 1, "line": {"color": "white", "width": 1}}
        text = [
            escaped(name, 60) + (detail and f"<br>{detail}")
            for name, detail in zip(gene_names(rows), rows["detail"], strict=True)
        ]
        traces.append(points(legend, x, y, marker, hovertext=text, customdata=click_data(rows)))
    return traces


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


def pair_click_data(edges: pd.DataFrame) -> list[Json]:
    return edges[["source_index", "target_index"]].to_dict("records")  # type: ignore[return-value]
