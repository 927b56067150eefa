"""The figures of a differential screen: which pairs, genes and modules change, and how."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpuscreen.correlation.theory.changes import largest_z
from gpuscreen.errors import counted
from gpuscreen.figures import diagrams
from gpuscreen.figures.correlation.network import PARTNERS, NetworkOptions, edges_of
from gpuscreen.figures.parts import axis, layout, line, points, row_axis, rows_high
from gpuscreen.figures.text import escaped, first_of, gene_names, hub_names, shortened
from gpuscreen.figures.theme import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    PALE_GREY,
    PURPLE,
    VERMILLION,
    Json,
    Plot,
)

if TYPE_CHECKING:
    from gpuscreen.changes.result import DifferentialResult

MOST_PAIRS, MOST_ROWS = 2_000, 20
_CHANGES = {
    "gained": (GREEN, "solid", "triangle-up"),
    "lost": (VERMILLION, "2px,2px", "triangle-down"),
    "reversed": (PURPLE, "6px,2px", "diamond"),
}
_NOT_SIGNIFICANT = "Not significant"


def _in_each(result: "DifferentialResult", table: pd.DataFrame, measure: str = "r") -> np.ndarray:
    """Rows x the two groups."""
    return table[[f"{measure}_{name}" for name in result.treatments]].to_numpy(float)


def _pair_details(result: "DifferentialResult", edges: pd.DataFrame) -> list[str]:
    first, second = (escaped(name, 20) for name in result.treatments)
    return [
        f"r = {one:.2f} in {first}, {other:.2f} in {second}<br>Adjusted p = {p:.2g}"
        for (one, other), p in zip(_in_each(result, edges), edges["p_value"], strict=True)
    ]


def _meaning(result: "DifferentialResult") -> str:
    first, second = map(shortened, result.treatments)
    return f"A link is gained if it is stronger in {second} than in {first}, and lost if weaker."


def r_against_r(result: "DifferentialResult") -> Plot:
    first, second = result.treatments
    background = result.background[["r_first", "r_second"]].to_numpy().round(3)
    data = [
        points(
            "Random pairs",
            background[:, 0],
            background[:, 1],
            {"color": PALE_GREY, "size": 4, "opacity": 0.7},
        ),
        line(None, [-1, 1], [-1, 1], GREY, width=1),
    ]
    most = largest_z(min(result.n))
    if result.threshold < 2 * most:
        # The test counts no z beyond the largest, so the line runs straight from there to the edge.
        grid = np.linspace(-most, most - result.threshold, 61)
        low = np.tanh([-np.inf, *grid, grid[-1]]).round(4)
        high = np.tanh([result.threshold - most, *grid + result.threshold, np.inf]).round(4)
        x, y = np.r_[low, np.nan, high], np.r_[high, np.nan, low]
        data.append(line("Threshold", x, y, INK, "dash", 1))
    # Evenly through the table, or only the furthest would show and leave a gap at the threshold.
    edges = result.edges.iloc[:: -(-len(result.edges) // MOST_PAIRS) or 1]
    passed, size = edges[edges["significant"].to_numpy(bool)], 9 if len(edges) <= 100 else 5
    marks: list[tuple[str, pd.DataFrame, Json]] = [
        (name.capitalize(), passed[passed["change"] == name], {"color": colour, "symbol": symbol})
        for name, (colour, _, symbol) in _CHANGES.items()
    ]
    if others := [each for each in (edges.drop(passed.index), result.candidate_edges) if len(each)]:
        marks.append(
            (_NOT_SIGNIFICANT, pd.concat(others), {"color": GREY, "symbol": "circle-open"})
        )
    for name, rows, marker in marks:
        if len(rows):
            text = diagrams.pair_texts(rows, _pair_details(result, rows))
            details = {"hovertext": text, "customdata": diagrams.pair_click_data(rows)}
            x, y = _in_each(result, rows).round(3).T
            data.append(points(name, x, y, marker | {"size": size, "opacity": 0.8}, **details))
    found = result.levels["found"].iloc[0]
    outcome = counted(found, "pair lies", "pairs lie") if found else "No pair lies"
    outcome += " beyond the threshold"
    caption = (
        f"Each point is a pair of genes. On the diagonal its correlation is the same in both "
        f"groups, and the random pairs show how far from it most lie. {outcome}"
    )
    caption += " (dashed)" if result.threshold < 2 * most else ""
    caption += f", of which {len(passed):,} are drawn." if len(passed) < found else "."
    both = {"range": [-1.03, 1.03], "constrain": "domain", "dtick": 0.5}
    return Plot(
        f"Correlations in {shortened(second)} against {shortened(first)}",
        f"{caption} {_meaning(result)}" if found else caption,
        f"Scatter plot of r in one group against r in the other. {outcome}.",
        data,
        layout(
            axis(f"r in {escaped(first)}", **both),
            axis(f"r in {escaped(second)}", scaleanchor="x", **both),
            height=480,
        ),
    )


def network(result: "DifferentialResult", options: NetworkOptions) -> Plot:
    edges, title = result.edges, "The network of changes"
    listed = f"{result.n_edges:,} pairs listed"
    if options.variable is not None or options.index is not None:
        edges, key, name = edges_of(edges, options)
        graph, title = diagrams.graph_of(edges.head(options.edges or PARTNERS)), "The changes of "
        places, canvas = diagrams.around(graph.nodes, key, name)
        title += shortened(name)
        shown = f"Its pairs, most changed first, clockwise: {len(graph.edges):,} of {len(edges):,}"
    elif options.edges or diagrams.fits_whole(edges):
        graph = diagrams.graph_of(edges.iloc[: options.edges])
        places, canvas = diagrams.freely(graph)
        shown = f"The {len(graph.edges):,} most changed of the {listed}"
        shown = shown if len(graph.edges) < result.n_edges else "Every pair listed"
    else:
        graph, groups = diagrams.hub_groups(edges)
        degrees = _degrees(edges, graph.nodes)[[group[0] for group in groups]]
        places, canvas = diagrams.in_groups(graph, groups, _pairs(degrees))
        shown = (
            f"Each centre is in many of the {listed}, and is ringed by its most changed partners"
        )
    passed, change = graph.edges["significant"].to_numpy(bool), graph.edges["change"].to_numpy()
    kinds = [
        diagrams.Lines(name.capitalize(), passed & (change == name), colour, dash, opacity=1)
        for name, (colour, dash, _) in _CHANGES.items()
    ]
    kinds.append(diagrams.Lines(_NOT_SIGNIFICANT, ~passed, GREY, "dashdot"))
    degrees = _degrees(result.edges, graph.nodes)
    return Plot(
        title,
        f"{shown}. {_meaning(result)} A reversed one changes sign.",
        f"Network diagram of {counted(len(graph.edges), 'pair', 'pairs')}. {shown}.",
        [
            *diagrams.edge_traces(graph, places, kinds, _pair_details(result, graph.edges)),
            *diagrams.node_traces(
                graph.nodes, places, diagrams.by_degree(degrees), _pairs(degrees)
            ),
        ],
        canvas,
    )


def _pairs(degrees: np.ndarray) -> list[str]:
    return [counted(degree, "pair", "pairs") for degree in degrees]


def _degrees(edges: pd.DataFrame, nodes: pd.DataFrame) -> np.ndarray:
    return np.bincount(edges[["source_index", "target_index"]].to_numpy().ravel())[nodes["index"]]


def genes(result: "DifferentialResult") -> Plot:
    tables = [table.head(MOST_ROWS) for table in (result.discoveries, result.candidate_genes)]
    top = pd.concat([table for table in tables if len(table)]).head(MOST_ROWS)
    names = [escaped(name, 26) for name in gene_names(top)]
    data, canvas = _dumbbells(result, top, "rms_r", names, diagrams.click_data(top))
    data.append(
        points(
            "Change",
            top["rms_difference"].to_numpy(),
            list(range(len(top))),
            {"color": INK, "symbol": "x-thin-open", "size": 8},
        )
    )
    outcome = _outcome(len(result.discoveries), "gene changes", "genes change")
    return Plot(
        "The genes whose correlations change most",
        "The typical size of each gene's correlations with all others in each group, and of their "
        "changes, less what chance gives. A gene that swaps partners has a large change between "
        f"like sizes. {outcome}",
        f"Dot chart of {counted(len(top), 'gene', 'genes')}. {outcome}",
        data,
        canvas | {"xaxis": axis("Root mean square r", rangemode="tozero")},
    )


def modules(result: "DifferentialResult") -> Plot:
    every: Any = result.modules
    top = every.head(MOST_ROWS)
    clicks = [{"module": number} for number in top["module"].tolist()]
    data, canvas = _dumbbells(result, top, "r", hub_names(top), clicks)
    outcome = _outcome(every["significant"].sum(), "module changes", "modules change")
    return Plot(
        "Modules in each group",
        f"The mean correlation among the genes of each module, named by its hubs. {outcome}"
        + first_of(len(top), len(every), "modules"),
        f"Dot chart of {counted(len(top), 'module', 'modules')}. {outcome}",
        data,
        canvas | {"xaxis": axis("Mean r", rangemode="tozero")},
    )


def _outcome(found: int, one: str, many: str) -> str:
    if not found:
        return "None is significant: these are only the strongest candidates."
    return f"{counted(found, one, many)} significantly (starred); faint rows are not significant."


def _dumbbells(
    result: "DifferentialResult",
    table: pd.DataFrame,
    measure: str,
    names: list[str],
    clicks: list[Json],
) -> tuple[list[Json], Json]:
    values, rows = _in_each(result, table, measure).round(3), np.arange(len(table))
    passed = table["significant"].to_numpy(bool)
    joins = np.column_stack([values, np.full(len(table), np.nan)]).ravel()
    text = [f"{row.change}<br>Adjusted p = {row.p_value:.2g}" for row in table.itertuples()]
    data = [line(None, joins, rows.repeat(3), PALE_GREY)]
    styles = (BLUE, "circle"), (AMBER, "square")
    for name, x, (colour, symbol) in zip(result.treatments, values.T, styles, strict=True):
        marker = {"color": colour, "symbol": symbol, "size": 9, "opacity": np.where(passed, 1, 0.4)}
        data.append(points(escaped(name, 20), x, rows, marker, hovertext=text, customdata=clicks))
    starred = [f"* {name}" if star else name for name, star in zip(names, passed, strict=True)]
    return data, layout({}, row_axis(starred), height=rows_high(len(table), 18) + 20)
