"""The colours and font of all figures, and `Plot`, the form in which a figure is handed on."""

import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gpuscreen.figures.text import escaped
from gpuscreen.results import plain

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Json = dict[str, Any]

# The hues are Okabe and Ito's, or near them. No figure tells things apart by colour alone.
BLUE, VERMILLION, GREEN, AMBER, PURPLE = "#0b62a4", "#d55e00", "#009e73", "#e69f00", "#cc79a7"
INK, GREY, PALE_BLUE, PALE_GREY, GRID = "#1b2733", "#66727e", "#a9c9e2", "#c9d0d6", "#edf0f3"
GROUP_MARKS = [
    (BLUE, "circle"),
    (AMBER, "square"),
    (GREEN, "diamond"),
    (VERMILLION, "triangle-up"),
    (PURPLE, "triangle-down"),
    (INK, "x"),
    ("#56b4e9", "cross"),
    (GREY, "star"),
]
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, sans-serif"

CONFIG: Json = {
    "responsive": True,
    "displaylogo": False,
    "showSendToCloud": False,
    "toImageButtonOptions": {"format": "svg"},
}
_NOTEBOOK_WIDTH = 760
_CAPTION_CHARACTERS, _CAPTION_LINE_PIXELS = 108, 16  # One line of a caption, at that width.


@dataclass(frozen=True)
class Plot:
    """A figure. Its title, caption and alt are plain text."""

    title: str
    caption: str
    """How to read it."""
    alt: str
    """What it shows, for someone who cannot see it."""
    data: list[Json] = field(default_factory=list)
    layout: Json = field(default_factory=dict)

    def to_dict(self) -> Json:
        return plain(self) | {"config": CONFIG}

    def to_plotly(self) -> "Figure":
        """With its title and caption drawn, since nothing around it will show them."""
        from plotly.graph_objects import Figure

        figure = Figure(plain({"data": self.data, "layout": self.layout | {"template": {}}}))
        lines = textwrap.wrap(self.caption, _CAPTION_CHARACTERS)
        above = 44 + _CAPTION_LINE_PIXELS * len(lines)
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
