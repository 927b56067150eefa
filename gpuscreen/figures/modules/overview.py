"""All modules at once: their sizes, their traits, their gene sets, and whether they replicate."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpuscreen.errors import counted, percent
from gpuscreen.figures.parts import (
    at_least_wide,
    axis,
    bars,
    end_labels,
    heat_map,
    layout,
    line,
    points,
    row_axis,
    rows_high,
)
from gpuscreen.figures.text import escaped, first_of, hub_names, shortened
from gpuscreen.figures.theme import BLUE, GREEN, GREY, INK, PALE_BLUE, PALE_GREY, Json, Plot

if TYPE_CHECKING:
    from gpuscreen.network.enrichment import EnrichmentResult
    from gpuscreen.network.preservation import PreservationResult
    from gpuscreen.network.result import ModulesResult

MOST_MODULES, MOST_TRAITS, MOST_SETS = 50, 12, 30
_EVIDENCE = {"strong": (BLUE, "circle"), "moderate": (PALE_BLUE, "square"), "none": (INK, "x")}


def _clicks(numbers: pd.Series) -> list[Json]:
    return [{"module": number} for number in numbers.tolist()]


def _without_collection(names: pd.Series) -> list[str]:
    """Set names without a start that they all share, such as HALLMARK_."""
    parts = [name.partition("_") for name in names if name]
    shared = len(parts) > 1 and len({start for start, _, _ in parts}) == 1
    shared = shared and all(rest for _, _, rest in parts)
    return [name.partition("_")[2] if shared else name for name in names]


def sizes(result: "ModulesResult") -> Plot:
    modules = result.modules.head(MOST_MODULES)
    rows, nothing = np.arange(len(modules)), pd.Series("", modules.index)
    traits, sets = modules.get("trait", nothing), modules.get("gene_set", nothing)
    follows = [
        "; ".join(filter(None, [trait and f"<b>{escaped(trait, 14)}</b>", escaped(gene_set, 28)]))
        for trait, gene_set in zip(traits, _without_collection(sets), strict=True)
    ]
    ends = [f"{k:,} ({x:.0%})" for k, x in modules[["size", "variance_explained"]].to_numpy(object)]
    text = [
        f"Module {row['module']}: {escaped(row['hubs'], 70)}<br>{escaped(gene_set, 70)}"
        for row, gene_set in zip(modules.to_dict("records"), sets, strict=True)
    ]
    details: Json = {"hovertext": text, "customdata": _clicks(modules["module"]), "width": 0.7}
    data = [
        bars(
            None,
            modules["size"].to_numpy(),
            rows,
            BLUE,
            orientation="h",
            **details,
            **end_labels(ends),
        ),
        points(None, [None], [0], {}, yaxis="y2"),  # Plotly draws no axis that has no trace.
    ]
    left = row_axis(hub_names(modules))
    right = row_axis(follows) | {"overlaying": "y", "side": "right", "showline": False}
    caption = (
        "Each module, named by its hub genes, with its size and, in brackets, the share of its "
        "genes' variance that its eigengene explains."
    )
    if any(follows):
        caption += " On the right are its most significant trait (bold) and gene set, if any."
    placed = result.modules["size"].sum()
    return Plot(
        "The modules",
        f"{caption} {result.p - placed:,} of {result.p:,} genes are in none."
        + first_of(len(modules), len(result.modules), "modules"),
        f"Bar chart of {counted(len(modules), 'module', 'modules')}, of {modules['size'].min():,} "
        f"to {modules['size'].max():,} genes.",
        data,
        layout(
            axis("Genes", range=[0, 1.7 * modules["size"].max()], tickformat=","),
            left,
            yaxis2=right,
            height=rows_high(len(modules)),
            **at_least_wide(760),
        ),
    )


def traits(result: "ModulesResult") -> Plot:
    modules, every = result.modules.head(MOST_MODULES), result.traits["trait"].unique()
    tests = result.traits[result.traits["trait"].isin(every[:MOST_TRAITS])]
    tests = tests[tests["module"].isin(modules["module"])]
    columns, names = pd.factorize(tests["trait"])
    shape, places = (len(modules), len(names)), (tests["module"].to_numpy() - 1, columns)
    r, marks, text = np.full(shape, np.nan), np.full(shape, "", object), np.full(shape, "", object)
    passed, records = (tests["p_value"] <= result.fdr).to_numpy(), tests.to_dict("records")
    r[places] = tests["r"]
    marks[places] = [
        f"<b>{each:.2f}*</b>" if passes else f"{each:.2f}"
        for each, passes in zip(tests["r"], passed, strict=True)
    ]
    text[places] = list(map(_trait_test, records))
    first = tests.drop_duplicates("trait").to_dict("records")
    unsigned = np.array([test["groups"] > 2 for test in first])
    clicks = [[{"module": k, "trait": name} for name in names] for k in modules["module"].tolist()]
    data = []
    for members, colour in (~unsigned, None), (unsigned, GREEN):
        if members.any():
            cells: Json = {"text": np.where(members, marks, "").tolist(), "texttemplate": "%{text}"}
            cells |= {"hovertext": text.tolist(), "customdata": clicks, "xgap": 2, "ygap": 1}
            data.append(heat_map(np.where(members, r, np.nan), "r", 1, colour) | cells)
    caption = (
        "The correlation of each module's eigengene with each trait. A star marks those that "
        f"pass at a false discovery rate of {percent(result.fdr)} over the whole table."
    )
    if unsigned.any():
        caption += " Over three groups or more (green), it is the multiple correlation, unsigned."
    headings = axis(tickvals=np.arange(len(names)), ticktext=list(map(_trait_heading, first)))
    headings |= {"side": "top", "showgrid": False, "showline": False, "ticks": "", "tickangle": 0}
    return Plot(
        "Modules and traits",
        caption
        + first_of(len(names), len(every), "traits")
        + first_of(len(modules), len(result.modules), "modules"),
        f"Heat map of {shape[0]:,} modules by {counted(shape[1], 'trait', 'traits')}, of which "
        f"{counted(passed.sum(), 'cell is', 'cells are')} significant. The first is module "
        f"{records[0]['module']} with {shortened(records[0]['trait'])}.",
        data,
        layout(
            headings | {"tickfont": {"size": 12, "color": INK}},
            row_axis(hub_names(modules), showline=False, range=[shape[0] - 0.5, -0.5]),
            height=rows_high(len(modules)),
            **at_least_wide(330 + 76 * len(names)),
        ),
    )


def _trait_heading(test: dict[Any, Any]) -> str:
    detail = f"{test['groups']} groups" if test["groups"] > 2 else test["group"]
    return f"<b>{escaped(test['trait'], 10)}</b><br>{escaped(detail, 10) or ' '}"


def _trait_test(test: dict[Any, Any]) -> str:
    group = test["group"] and f", {'highest in' if test['groups'] > 2 else 'for'} {test['group']}"
    return (
        f"Module {test['module']} and {escaped(test['trait'])}<br>r = {test['r']:.2f}"
        f"{escaped(group, 60)}<br>Adjusted p = {test['p_value']:.2g}, n = {test['n']:,}"
    )


def enrichment(result: "ModulesResult | EnrichmentResult") -> Plot:
    tests: Any = result.enrichment
    by = "module" if "module" in tests else "list"
    passed = tests[tests["p_value"] <= result.fdr]
    pool = passed if len(passed) else tests.head(10)
    # Each list's best set comes before any list's second, so that one list cannot fill the figure.
    ranks = pool.groupby(by).cumcount().to_numpy()
    top = pool.iloc[np.sort(np.argsort(ranks, kind="stable")[:MOST_SETS])]
    lists, list_names = pd.factorize(top[by])
    top, lists = top.iloc[np.argsort(lists, kind="stable")], np.sort(lists)
    several = by == "module" or len(getattr(result, "sizes", ())) > 1
    names = [
        escaped(name, 38) + (f"  <b>{escaped(list_names[k], 14)}</b>" if several else "")
        for name, k in zip(_without_collection(top["gene_set"]), lists, strict=True)
    ]
    records, heights = top.to_dict("records"), -top["log10_p"].to_numpy()
    ends = [f"{row['overlap']:,} of {row['set_size']:,} ({row['fold']:.1f}x)" for row in records]
    text = [
        f"{escaped(row['gene_set'], 70)}<br>Adjusted p = {row['p_value']:.2g}<br>"
        + escaped(row["genes"], 70)
        for row in records
    ]
    colours = np.where(lists % 2, PALE_BLUE, BLUE).tolist() if len(passed) else PALE_GREY
    bar = bars(None, heights, np.arange(len(top)), colours, width=0.7, hovertext=text)
    bar |= {"customdata": _clicks(top[by])} if by == "module" else {}
    rate = f"a false discovery rate of {percent(result.fdr)}"
    shown = f"No gene set passes at {rate}. These come nearest, and are not significant."
    if len(passed):
        which = f"{len(top):,} of the {len(passed):,}" if len(top) < len(passed) else "The"
        shown = f"{which} enrichments that pass at {rate}"
        shown += f", the best of each {by} (bold) first." if several else "."
    return Plot(
        "Enriched gene sets",
        f"{shown} Beside each bar are the set's genes that are in the {by}, of those in the "
        "background, and how many times more that is than chance would give.",
        f"Bar chart. {shown} The first is {shortened(records[0]['gene_set'], 80)}.",
        [bar | {"orientation": "h"} | end_labels(ends)],
        layout(
            axis("-log10 p, unadjusted", range=[0, 1.45 * math.ceil(heights.max())]),
            row_axis(names),
            height=rows_high(len(top)),
            **at_least_wide(720),
        ),
    )


def preservation(result: "PreservationResult") -> Plot:
    modules = result.modules.head(MOST_MODULES).reset_index(drop=True)
    rows, breaks = modules.index.to_numpy(), np.full(len(modules), np.nan)
    joins = np.column_stack([modules["random_mean_r"], modules["mean_r"], breaks]).ravel()
    chance = {"color": "white", "size": 8, "line": {"color": GREY, "width": 1.5}}
    data = [
        line(None, joins, rows.repeat(3), PALE_GREY),
        points("Random genes", modules["random_mean_r"].to_numpy(), rows, chance),
    ]
    for evidence, (colour, symbol) in _EVIDENCE.items():
        if len(found := modules[modules["evidence"] == evidence]):
            name = "Not preserved" if evidence == "none" else f"{evidence.capitalize()} evidence"
            marker = {"color": colour, "symbol": symbol, "size": 10}
            labels: Json = {"mode": "markers+text", "textposition": "middle right"}
            labels |= {"text": [f" z = {z:.1f}" for z in found["z"]], "textfont": {"size": 11}}
            text = [f"Adjusted p = {p:.2g}" for p in found["p_value"]]
            x, y = found["mean_r"].to_numpy(), found.index.tolist()
            data.append(points(name, x, y, marker, hovertext=text, **labels))
    names = [
        f"({k:,})  <b>{escaped(name, 20)}</b>"
        for name, k in modules[["module", "matched"]].to_numpy(object)
    ]
    low, high = min(np.nanmin(joins), 0), np.nanmax(joins)
    return Plot(
        "Preservation of the modules",
        "The mean correlation here of each module's genes, whose number is in brackets, beside "
        "that of as many random genes. z is the distance in standard deviations of the random ones."
        + first_of(len(modules), len(result.modules), "modules"),
        f"Dot chart. {result.headline()}",
        data,
        layout(
            axis("Mean correlation", range=[low - 0.02, high + 0.2 * (high - low) + 0.02]),
            row_axis(names),
            height=rows_high(len(modules)) + 20,
        ),
    )
