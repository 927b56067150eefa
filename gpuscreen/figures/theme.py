"""What all figures share: their look, safe text, and the form in which they are handed on.

Figures are built as plain plotly JSON, which takes a small part of the time of plotly's objects.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuscreen.results import plain

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Json = dict[str, Any]

# The hues are Okabe and Ito's, or near them. No figure tells things apart by colour alone.
BLUE, VERMILLION, GREEN, AMBER, PURPLE = "#0b62a4", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
INK, GREY, PALE_BLUE, PALE_GREY, GRID = "#1b2733", "#66727e", "#a9c9e2", "#c9d0d6", "#edf0f3"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"
HEIGHT = 380
MOST_PANELS = 24

CONFIG: Json = {
    "responsive": True,
    "displaylogo": False,
    "showSendToCloud": False,
    "toImageButtonOptions": {"format": "svg"},
}
# A figure in a notebook has no config of ours, so its layout also names the cloud button.
_UNWANTED_BUTTONS = ["sendChartToCloud", "select", "lasso", "autoScale", "zoomIn", "zoomOut"]

# Besides HTML, plotly reads %{...} as a template, and in Jupyter $...$ as mathematics.
_ESCAPES = {ord(special): f"&#{ord(special)};" for special in "&<>%$"}
_ON_PAPER: Json = {"xref": "paper", "yref": "paper"}
_NOTEBOOK_WIDTH = 760
_CAPTION_LINE = (108, 16)  # Characters that fit in that width, and pixels of height.


class Words(NamedTuple):
    title: str
    caption: str
    alt: str


@dataclass(frozen=True)
class Plot:
    """A figure with its words, which are plain text."""

    title: str
    caption: str
    """How to read it."""
    alt: str
    """What it shows, for someone who cannot see it."""
    data: list[Json]
    layout: Json

    def to_dict(self) -> Json:
        return plain(self) | {"config": CONFIG}

    def to_plotly(self) -> "Figure":
        """With its title and caption drawn, since nothing around it will show them."""
        from plotly.graph_objects import Figure

        figure = Figure(plain({"data": self.data, "layout": self.layout | {"template": {}}}))
        lines = textwrap.wrap(self.caption, _CAPTION_LINE[0])
        above = 44 + _CAPTION_LINE[1] * len(lines)
        height = self.layout["height"] + above
        title = {
            "text": escaped(self.title, 70),
            "subtitle": {"text": "<br>".join(escaped(line, None) for line in lines)},
            "font": {"size": 16},
            "x": 0.01,
            "y": 1 - 22 / height,
            "yanchor": "bottom",
        }
        figure.update_layout(
            title=title,
            title_subtitle_font={"size": 12, "color": GREY},
            width=_NOTEBOOK_WIDTH,
            height=height,
            margin_t=above + 52,
        )
        return figure


def shortened(name: object, most: int = 40) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def escaped(name: object, most: int | None = 40) -> str:
    """Text that plotly shows as it is. Every name in a trace or a layout passes through here."""
    return (str(name) if most is None else shortened(name, most)).translate(_ESCAPES)


def r_text(r: float, digits: int = 3) -> str:
    """With further digits where rounding would pass a correlation off as perfect."""
    while digits < 9 and round(abs(r), digits) == 1 > round(abs(r), 9):
        digits += 1
    return f"{r:.{digits}f}"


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


def log_axis(title: str, low: float, high: float, **settings: Any) -> Json:
    """Ticks are round numbers, written out."""
    decades = math.log10(high / low)
    steps = (1, 2, 5) if decades < 3 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1, 1 + (decades > 8))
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
        "margin": {"l": 16, "r": 16, "t": 30, "b": 16},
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
    margin = {"l": 72, "r": 16, "t": 30, "b": 52}
    return data, layout(**axes, height=height, margin=margin, annotations=headings)
