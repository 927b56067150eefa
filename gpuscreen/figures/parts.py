"""Axes, layouts and traces as plain plotly JSON, which is far quicker to build than its objects."""

import math
from collections.abc import Sequence
from typing import Any

from gpuscreen.figures.theme import BLUE, FONT, GREY, GRID, INK, PALE_GREY, Json

HEIGHT = 380
MOST_PANELS = 24
TOOLBAR = 36
"""The right margin in pixels, where plotly's toolbar then covers no value."""
# A figure in a notebook has no config of ours, so its layout also names the cloud button.
_UNWANTED_BUTTONS = ["sendChartToCloud", "select", "lasso", "autoScale", "zoomIn", "zoomOut"]
_FEWEST_ROWS = 6
_DIVERGING = [[0, "#3b83bd"], [0.5, "white"], [1, "#e0661a"]]  # Dark text shows on all of it.
_ON_PAPER: Json = {"xref": "paper", "yref": "paper"}


def axis(title: str = "", **settings: Any) -> Json:
    return {
        "title": {"text": title, "standoff": 8, "font": {"size": 13}},
        "automargin": True,
        "gridcolor": GRID,
        "zeroline": False,
        "showline": True,
        "linecolor": PALE_GREY,
        "ticks": "outside",
        "ticklen": 4,
        "tickcolor": PALE_GREY,
        "tickfont": {"size": 12, "color": GREY},
    } | settings


def row_axis(names: Sequence[str], **settings: Any) -> Json:
    """A row for each of the escaped `names`, from the top down."""
    rows: Json = {"tickvals": list(range(len(names))), "ticktext": list(names)}
    rows |= {"range": [max(len(names), _FEWEST_ROWS) - 0.4, -0.6]}
    style: Json = {"showgrid": False, "ticks": "", "ticklabelstandoff": 4}
    style["tickfont"] = {"size": 12, "color": INK}
    return axis(**rows | style | settings)


def rows_high(count: int, pixels: int = 20) -> int:
    """The height of a figure with so many rows."""
    return 90 + pixels * max(count, _FEWEST_ROWS)


def log_axis(title: str, low: float, high: float, **settings: Any) -> Json:
    """Ticks are round numbers, written out."""
    decades = math.log10(high / low)
    steps = (1, 2, 5) if decades < 3 else (1,)
    powers = range(
        math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1, 2 if decades > 8 else 1
    )
    ticks = [step * 10.0**power for power in powers for step in steps]
    return axis(
        title,
        type="log",
        range=[math.log10(low), math.log10(high)],
        tickvals=ticks,
        ticktext=[f"{tick:,.12g}" for tick in ticks],
        **settings,
    )


def layout(xaxis: Json, yaxis: Json, **settings: Any) -> Json:
    return {
        "xaxis": xaxis,
        "yaxis": yaxis,
        "height": HEIGHT,
        "margin": {"l": 16, "r": TOOLBAR, "t": 30, "b": 16},
        "font": {"family": FONT, "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "hoverlabel": {
            "bgcolor": "white",
            "bordercolor": PALE_GREY,
            "align": "left",
            "font": {"family": FONT, "color": INK},
        },
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "font": {"size": 12},
            "traceorder": "normal",
        },
        "modebar": {
            "remove": _UNWANTED_BUTTONS,
            "orientation": "v",
            "bgcolor": "rgba(255,255,255,0.8)",
            "color": GREY,
            "activecolor": BLUE,
        },
        "barmode": "overlay",
    } | settings


def at_least_wide(pixels: int) -> Json:
    """A layout's setting that has the report and the page scroll, before labels would collide."""
    return {"meta": {"min_width": pixels}}


def line(
    name: str | None,
    x: Any,
    y: Any,
    colour: str,
    dash: str = "solid",
    width: float = 2,
    **more: Any,
) -> Json:
    """Without a name it is not in the legend, and without `hovertemplate` it has no hover label."""
    style = {"color": colour, "dash": dash, "width": width} | more.pop("line", {})
    return _trace("scatter", name, x, y, more) | {"mode": "lines", "line": style}


def points(name: str | None, x: Any, y: Any, marker: Json, **more: Any) -> Json:
    return {"mode": "markers", "marker": marker} | _trace("scatter", name, x, y, more)


def bars(name: str | None, x: Any, y: Any, colour: Any, **more: Any) -> Json:
    return {"marker": {"color": colour}} | _trace("bar", name, x, y, more)


def end_labels(text: Sequence[str]) -> Json:
    """Settings that write a text at the end of each bar."""
    outside = {"textposition": "outside", "cliponaxis": False, "constraintext": "none"}
    return {"text": list(text), "textfont": {"size": 11}} | outside


def heat_map(values: Any, title: str, limit: float, colour: str | None = None) -> Json:
    """From -`limit` to `limit`, with a key; or from white at 0 to a `colour`, without one."""
    return {
        "type": "heatmap",
        "name": "",
        "z": values,
        "zmin": 0 if colour else -limit,
        "zmax": limit,
        "colorscale": [[0, "white"], [1, colour]] if colour else _DIVERGING,
        "showscale": not colour,
        "colorbar": {"title": {"text": title}, "thickness": 10, "outlinewidth": 0, "len": 0.6},
        "textfont": {"size": 11, "color": INK},
        "hoverinfo": "text",
        "hoverongaps": False,
    }


def _trace(kind: str, name: str | None, x: Any, y: Any, more: Json) -> Json:
    hover = {"hoverinfo": "text" if "hovertext" in more else "skip"}
    if "hovertemplate" in more:
        hover = {"hovertemplate": more.pop("hovertemplate") + "<extra></extra>"}
    return (
        {"type": kind, "name": name or "", "showlegend": bool(name), "x": x, "y": y} | hover | more
    )


def label(text: str, x: float, y: float, **settings: Any) -> Json:
    return {"text": text, "x": x, "y": y, "showarrow": False, "font": {"size": 12}} | settings


def panels(
    contents: Sequence[list[Json]], titles: Sequence[str], xaxis: Json, yaxis: Json
) -> tuple[list[Json], Json]:
    """The traces and layout of a panel for each of `contents`, under its escaped title."""
    if len(contents) == 1:
        return contents[0], layout(xaxis, yaxis)
    columns = 2 if len(contents) <= 6 else 3
    rows = math.ceil(len(contents) / columns)
    height = max(320, 90 + 190 * rows)
    gap = 54 / (height - 90)
    tall, wide = (1 + gap - 20 / height) / rows, 1.1 / columns
    data, axes, headings, named = [], {}, [], set()
    for k, (traces, title) in enumerate(zip(contents, titles, strict=True)):
        row, column = divmod(k, columns)
        x, y = (f"{letter}{k + 1 if k else ''}" for letter in "xy")
        top, left = 1 - 20 / height - row * tall, column * wide
        across = [left, min(left + wide - 0.1, 1)]
        up = [max(top - tall + gap, 0), top]
        axes[f"xaxis{x[1:]}"] = xaxis | {"domain": across, "anchor": y, "title": {}, "tickangle": 0}
        axes[f"yaxis{y[1:]}"] = yaxis | {"domain": up, "anchor": x, "title": {}}
        headings.append(label(title, left, top, xanchor="left", yanchor="bottom", **_ON_PAPER))
        for trace in traces:
            first = trace["showlegend"] and trace["name"] not in named
            named.add(trace["name"])
            place = {"xaxis": x, "yaxis": y, "showlegend": first, "legendgroup": trace["name"]}
            data.append(trace | place)
    shared = _ON_PAPER | {"font": {"size": 13}}
    headings += [
        label(xaxis["title"]["text"], 0.5, 0, yanchor="top", yshift=-26, **shared),
        label(yaxis["title"]["text"], 0, 0.5, xanchor="right", xshift=-48, textangle=-90, **shared),
    ]
    margin = {"l": 72, "r": TOOLBAR, "t": 30, "b": 52}
    return data, layout(**axes, height=height, margin=margin, annotations=headings)
