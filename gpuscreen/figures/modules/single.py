"""One module: its genes' values, its hubs, and its eigengene against a trait."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import InputError, counted, quoted, some_of
from gpuscreen.figures import diagrams
from gpuscreen.figures.correlation.network import PARTNERS, NetworkOptions, edges_of
from gpuscreen.figures.parts import axis, bars, heat_map, layout, points, row_axis, rows_high
from gpuscreen.figures.text import escaped, gene_names, shortened
from gpuscreen.figures.theme import BLUE, GREY, GROUP_MARKS, INK, PALE_GREY, Json, Plot

if TYPE_CHECKING:
    from gpuscreen.network.result import ModulesResult

HUBS = 24
MOST_GROUPS, MOST_POINTS = 30, 3_000
_STANDARD_DEVIATIONS = 2.5
_EIGENGENE_PIXELS = 70


@dataclass(frozen=True, kw_only=True)
class ModuleChoice:
    module: Annotated[int, About("The module's number.", at_least=1)] = 1


@dataclass(frozen=True, kw_only=True)
class TraitChoice:
    module: Annotated[int | None, About("The module's number.", at_least=1)] = None
    trait: Annotated[str | None, About("A trait. Default: the most significant.")] = None


def _checked(result: "ModulesResult", module: int) -> int:
    if module > (count := len(result.modules)):
        raise InputError(f"There is no module {module:,}. Choose one from 1 to {count:,}.")
    return module


def expression(result: "ModulesResult", choice: ModuleChoice) -> Plot:
    module = _checked(result, choice.module)
    genes = result.expression[result.expression["module"] == module]
    values = genes.filter(regex=r"^sample_\d+$")
    samples = np.array([int(heading.removeprefix("sample_")) for heading in values])  # type: ignore[attr-defined]
    eigengene = result.eigengenes[f"module_{module}"].to_numpy()[samples]
    order = np.argsort(eigengene, kind="stable")
    samples, eigengene = samples[order], eigengene[order]
    names = np.array([escaped(name, 60) for name in result.eigengenes["sample"].iloc[samples]])

    trait, groups = _groups_to_show(result, module)
    marks = _sample_bars(eigengene, names, groups[samples])
    cells = heat_map(values.to_numpy()[:, order].round(2), "SD", _STANDARD_DEVIATIONS)
    cells["customdata"] = [[click] * len(samples) for click in diagrams.click_data(genes)]
    cells["hoverinfo"] = "z"
    height = rows_high(len(genes), 17) + _EIGENGENE_PIXELS + 10
    share = 1 - _EIGENGENE_PIXELS / (height - 80)
    cells["colorbar"] |= {"y": 0, "yanchor": "bottom", "len": share}
    across = axis("Samples, in order of the eigengene", range=[-0.5, len(samples) - 0.5])
    size = result.modules["size"].iloc[module - 1]
    shown = f"The {len(genes):,} genes of highest membership, of {size:,} in module {module}"
    caption = f"{shown}, each scaled to a standard deviation of 1. Above is the eigengene"
    caption += f", coloured by {shortened(trait)}." if trait else "."
    if len(samples) < result.n:
        caption += f" {len(samples):,} of the {result.n:,} samples are drawn."
    return Plot(
        f"Expression of module {module}",
        caption,
        f"Heat map. {shown}, in {len(samples):,} samples.",
        [cells, *marks],
        layout(
            across | {"showticklabels": False, "ticks": "", "showgrid": False, "showline": False},
            row_axis(
                [escaped(name, 18) for name in gene_names(genes, with_id=False)],
                domain=[0, share - 0.02],
                range=[len(genes) - 0.5, -0.5],
                showline=False,
            ),
            yaxis2={"visible": False, "domain": [share, 1], "fixedrange": True},
            height=height,
        ),
    )


def _groups_to_show(result: "ModulesResult", module: int) -> tuple[str | None, pd.Categorical]:
    """The module's most significant trait among those with few enough groups to tell apart."""
    tests = result.traits[result.traits["module"] == module]
    tests = tests[tests["groups"].between(2, len(GROUP_MARKS)) & (tests["p_value"] <= result.fdr)]
    if not len(tests):
        return None, pd.Categorical(np.full(result.n, "", object))
    return (trait := tests["trait"].iloc[0]), pd.Categorical(_trait_values(result, trait))


def _trait_values(result: "ModulesResult", trait: str) -> pd.Series:
    return result.samples["sample (trait)" if trait == "sample" else trait]


def _sample_bars(eigengene: np.ndarray, names: np.ndarray, groups: pd.Categorical) -> list[Json]:
    traces = []
    for code, name in [*enumerate(groups.categories), (-1, "(blank)")]:
        if len(at := np.flatnonzero(groups.codes == code)):
            colour = PALE_GREY if code < 0 else GROUP_MARKS[code][0] if name else GREY
            details: Json = {"yaxis": "y2", "width": 1, "hovertext": names[at].tolist()}
            traces.append(bars(escaped(name, 16), at, eigengene[at].round(3), colour, **details))
    return traces


def hub_network(result: "ModulesResult", choice: ModuleChoice) -> Plot:
    module = _checked(result, choice.module)
    genes = result.genes[result.genes["module"] == module]
    ranked = genes.iloc[np.argsort(-genes["membership"].abs().to_numpy(), kind="stable")]
    ranked = ranked.head(10 * HUBS)
    hubs = ranked[~pd.Index(gene_names(ranked, with_id=False)).duplicated()].head(HUBS)
    position = np.full(result.p_input, -1)
    position[hubs["index"]] = np.arange(len(hubs))
    ends = position[result.edges[["source_index", "target_index"]].to_numpy()]
    among = (ends >= 0).all(axis=1)
    graph = diagrams.Graph(hubs, result.edges[among], ends[among])
    places, canvas = diagrams.in_ring(hubs)
    membership = hubs["membership"].to_numpy()
    weights = (np.abs(membership) / np.abs(membership).max()) ** 4
    details = [f"Membership {each:.2f}" for each in membership]
    shown = f"The {len(hubs):,} hub genes of module {module}, of {len(genes):,}"
    return Plot(
        f"Hubs of module {module}",
        f"{shown}, clockwise from the top in order of membership, from {membership[0]:.2f} to "
        f"{membership[-1]:.2f}. A line joins a gene to one of its strongest partners.",
        f"Network diagram. {shown}, with {counted(among.sum(), 'edge', 'edges')}.",
        [
            *diagrams.edge_traces(graph, places),
            *diagrams.node_traces(hubs, places, weights, details),
        ],
        canvas | {"height": 420},
    )


def neighbours(result: "ModulesResult", options: NetworkOptions) -> Plot:
    if options.variable is None and options.index is None:
        raise InputError("Name a gene in variable or index, or draw a module's network.")
    edges, key, name = edges_of(result.edges, options)
    graph = diagrams.graph_of(edges.head(options.edges or PARTNERS))
    places, canvas = diagrams.around(graph.nodes, key, name)
    modules = result.genes.set_index("index")["module"][graph.nodes["index"]].to_numpy()
    same = (modules == modules[graph.nodes.index == key]) & (modules > 0)
    details = [f"Module {k}" if k else "In no module" for k in modules]
    shown = f"{len(graph.edges):,} of the {len(edges):,} neighbours of {shortened(name)}"
    return Plot(
        f"The partners of {shortened(name)}",
        f"{shown}, in order of strength, clockwise from the top. Larger points share its module.",
        f"Network diagram. {shown}.",
        [
            *diagrams.edge_traces(graph, places),
            *diagrams.node_traces(graph.nodes, places, same, details),
        ],
        canvas,
    )


def eigengene(result: "ModulesResult", choice: TraitChoice) -> Plot:
    tests = result.traits
    if choice.module is not None:
        tests = tests[tests["module"] == _checked(result, choice.module)]
    if choice.trait is not None and not (tests["trait"] == choice.trait).any():
        raise InputError(
            f"{quoted(choice.trait)} is not among the traits that were tested. Choose from "
            f"{some_of(tests['trait'].unique().tolist(), 10)}."
        )
    test: Any = (tests if choice.trait is None else tests[tests["trait"] == choice.trait]).iloc[0]
    module, trait, random = test["module"], test["trait"], np.random.default_rng(0)
    values = _trait_values(result, trait)
    drawn = np.sort(random.permutation(np.flatnonzero(values.notna()))[:MOST_POINTS])
    x, y = values.iloc[drawn], result.eigengenes[f"module_{module}"].to_numpy()[drawn]
    across, data = axis(escaped(trait)), []
    if test["groups"]:
        groups = pd.Categorical(x)
        box = {"type": "box", "x": groups.codes, "y": y.round(3), "boxpoints": False, "width": 0.6}
        box |= {"line": {"color": INK, "width": 1}, "fillcolor": "white", "hoverinfo": "skip"}
        data.append(box | {"name": "", "showlegend": False})
        x = groups.codes + random.uniform(-0.2, 0.2, len(x))  # type: ignore[assignment]
        ticks = list(enumerate(groups.categories))[:: -(-len(groups.categories) // MOST_GROUPS)]
        across |= {
            "tickvals": [k for k, _ in ticks],
            "ticktext": [escaped(n, 14) for _, n in ticks],
        }
        across |= {"showgrid": False}
    names = [escaped(name, 60) for name in result.eigengenes["sample"].iloc[drawn]]
    marker = {"color": BLUE, "size": 6 if len(drawn) <= 500 else 3, "opacity": 0.7}
    stated = f"r = {test['r']:.2f}, adjusted p = {test['p_value']:.2g}, n = {test['n']:,}"
    caption = f"Each point is a sample: {stated}."
    if test["groups"]:
        caption += " A box spans the quartiles, with a line at the median; whiskers span the range."
    if len(drawn) < test["n"]:
        caption += f" {len(drawn):,} samples are drawn, picked at random."
    return Plot(
        f"Module {module} against {shortened(trait)}",
        caption,
        f"Scatter plot of the eigengene of module {module} against {shortened(trait)}: {stated}.",
        [*data, points(None, np.asarray(x, float), y, marker, hovertext=names)],
        layout(across, axis(f"Eigengene of module {module}")),
    )
