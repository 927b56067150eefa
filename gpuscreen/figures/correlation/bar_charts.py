"""Bar charts of a screen: its hubs, its degrees, and the overlaps between its treatments."""

from itertools import pairwise

import numpy as np

from gpuscreen.correlation.kinds.persistent import MOST_OVERLAPS
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.errors import counted
from gpuscreen.figures.diagrams import by_side, click_data
from gpuscreen.figures.parts import HEIGHT, axis, bars, end_labels, layout, line, points, row_axis
from gpuscreen.figures.text import escaped, gene_names, r_text, shortened
from gpuscreen.figures.theme import BLUE, INK, PALE_BLUE, PALE_GREY, Json, Plot

HUBS = 15
MOST_SINGLE_DEGREES = 40


def _end_labels(counts: np.ndarray) -> Json:
    """`_count_axis` leaves room for them."""
    return end_labels([f"{count:,}" for count in counts])


def _count_axis(title: str, most: int, **settings: object) -> Json:
    whole = {"dtick": 1} if most <= 6 else {}
    return axis(title, range=[0, 1.14 * max(most, 1)], tickformat=",", **whole, **settings)


def _meaning_of_degree(result: ScreenResult) -> str:
    if count := result.run.options.get("neighbours"):
        return f" (its own strongest, up to {count:,}, and any that count it among theirs)"
    return " in the treatment where it has fewest" if result.treatments else ""


def hubs(result: ScreenResult) -> Plot:
    top = result.discoveries.nlargest(HUBS, "degree").reset_index(drop=True)
    data, where = [], " in its weakest treatment" if result.treatments else ""
    for legend, style, rows in by_side(top):
        counts = rows["degree"].to_numpy()
        text = [
            f"{escaped(name, 60)}<br>Strongest{where}: {escaped(partner)}, r = {r_text(r, 4)}"
            for name, partner, r in zip(
                gene_names(rows), gene_names(rows, "partner"), rows["max_r"], strict=True
            )
        ]
        bar = bars(legend, counts, rows.index.tolist(), style["color"], width=0.7, hovertext=text)
        data.append(
            bar | _end_labels(counts) | {"orientation": "h", "customdata": click_data(rows)}
        )
    names = row_axis([escaped(name, 26) for name in gene_names(top)])
    first = top.iloc[0]
    return Plot(
        "The best-connected variables",
        f"How many partners each has{_meaning_of_degree(result)}, over the whole screen.",
        f"Bar chart of {counted(len(top), 'variable', 'variables')}. The first is "
        f"{shortened(gene_names(top)[0])}, with {counted(first['degree'], 'partner', 'partners')}.",
        data,
        layout(_count_axis("Partners", first["degree"]), names, showlegend="side" in top),
    )


def degrees(result: ScreenResult) -> Plot:
    each = result.discoveries["degree"].to_numpy()
    least, most = int(each.min()), int(each.max())
    doubling = most - least >= MOST_SINGLE_DEGREES
    starts = np.arange(least, most + 2)
    if doubling:
        starts = 2 ** np.arange(least.bit_length() - 1, most.bit_length() + 1)
    counts = np.histogram(each, starts - 0.5)[0]
    names = [
        f"{start:,}" if stop == start + 1 else f"{start:,} to {stop - 1:,}"
        for start, stop in pairwise(starts)
    ]
    text = [f"Partners: {name}<br>Variables: {n:,}" for name, n in zip(names, counts, strict=True)]
    if doubling:
        across = axis("Partners", tickvals=np.arange(len(starts)) - 0.5, showgrid=False)
        step = 1 if len(starts) < 10 else 2
        ticks = ["" if k % step else f"{start:,}" for k, start in enumerate(starts)]
        across |= {"ticktext": ticks, "tickangle": 0, "range": [-0.6, len(counts) - 0.4]}
        x = np.arange(len(counts))
    else:
        x, spare = starts[:-1], max(7 - len(counts), 0)
        across = axis("Partners", range=[least - 0.6, most + spare + 0.6], showgrid=False)
        across |= {"dtick": 1 if len(counts) <= 15 else 5}
    reading = "Chance gives isolated pairs; modules of variables give many partners."
    if result.run.options.get("neighbours"):
        reading = "A long tail means that a few hubs are the strongest partners of many."
    widths = "Each bar covers twice the range of the last. " if doubling else ""
    return Plot(
        "Partners per variable",
        f"The discoveries, by how many partners each has{_meaning_of_degree(result)}. "
        f"{widths}{reading}",
        f"Histogram. The {counted(len(each), 'discovery has', 'discoveries have')} from {least:,} "
        f"to {most:,} partners, with a median of {np.median(each):,g}.",
        [bars(None, x, counts, BLUE, width=0.88, hovertext=text)],
        layout(across, _count_axis("Variables", counts.max())),
    )


def overlaps(result: ScreenResult) -> Plot:
    """An UpSet plot, which stays legible beyond the three sets of a Venn diagram."""
    sets, names = result.overlaps or [], result.treatments or []
    counts = np.array([overlap.variables for overlap in sets])
    member = np.array([[name in overlap.treatments for name in names] for overlap in sets])
    y, x = np.meshgrid(np.arange(len(names)), np.arange(len(sets)))
    colours = [BLUE] + [PALE_BLUE] * (len(sets) - 1)
    text = [
        f"{overlap.variables:,} with an edge in {escaped(', '.join(overlap.treatments), 80)}"
        + (" only" if k else "")
        for k, overlap in enumerate(sets)
    ]
    joined = np.array([(k, row) for k in range(len(sets)) for row in [*y[k, member[k]], np.nan]])
    below: Json = {"yaxis": "y2"}
    data = [
        bars(None, x[:, 0], counts, colours, width=0.7, hovertext=text, **_end_labels(counts)),
        points(None, x.ravel(), y.ravel(), {"color": PALE_GREY, "size": 5}, **below),
        line(None, joined[:, 0], joined[:, 1], INK, width=1.5, **below),
        points(None, x[member], y[member], {"color": INK, "size": 10}, **below),
    ]
    data[0]["textfont"] = {"size": 11}
    grid = 20 * len(names)
    height = max(HEIGHT, 280 + grid)
    share = grid / (height - 46)
    rows = axis(
        tickvals=y[0],
        ticktext=[escaped(name, 18) for name in names],
        range=[len(names) - 0.5, -0.5],
        domain=[0, share],
        showline=False,
        ticks="",
        fixedrange=True,
        tickfont={"size": 12, "color": INK},
    )
    caption = (
        "Each bar counts the variables with an edge in exactly the treatments dotted below it. "
        "The first is the discoveries."
    )
    if result.run.options["require"] == "jointly":
        caption += " The error rate covers that bar alone: the others may be mostly chance."
    if len(sets) == MOST_OVERLAPS < 2 ** len(names) - 1:
        caption += " Rarer sets are left out."
    return Plot(
        "Overlap between treatments",
        caption,
        f"Bar chart. {counts[0]:,} variables have an edge in all {len(names)} treatments, and "
        f"{counts[1:].sum():,} in the {counted(len(sets) - 1, 'other set', 'other sets')} shown.",
        data,
        layout(
            {"visible": False, "range": [-0.6, max(len(sets), 4) - 0.4]},
            _count_axis("Variables", counts.max(), domain=[share + 12 / height, 1]),
            yaxis2=rows,
            height=height,
        ),
    )
