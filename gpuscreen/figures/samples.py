"""The samples of a matrix on their first two principal components."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.diagnostics.overview import SampleOverview
from gpuscreen.errors import counted, percent, quoted
from gpuscreen.figures.arrangement import with_room
from gpuscreen.figures.parts import axis, layout, points
from gpuscreen.figures.text import escaped, shortened
from gpuscreen.figures.theme import BLUE, GREY, GROUP_MARKS, INK, PALE_GREY, Json, Plot
from gpuscreen.parsing.names import position
from gpuscreen.preprocess import sample_sheet

MOST_POINTS = 3_000
MOST_GROUPS = 2 * len(GROUP_MARKS)
OUTLIERS_NAMED = 8
_PIXELS = (480, 290)


@dataclass(frozen=True, kw_only=True)
class SamplesOptions:
    colour_by: Annotated[
        str | None, About("A column of the sample sheet, whose groups get their own marks.")
    ] = None


def samples(result: SampleOverview, options: SamplesOptions) -> Plot:
    table, variance = result.samples, result.variance
    shuffled = np.random.default_rng(0).permutation(len(table))
    chosen = shuffled[np.argsort(~table["outlier"].to_numpy()[shuffled], kind="stable")]
    drawn = table.iloc[np.sort(chosen[:MOST_POINTS])]
    size = 9 if len(drawn) <= 150 else 7 if len(drawn) <= 500 else 4
    column = options.colour_by
    if column is None:
        traces = [_marks(None, drawn, {"color": BLUE, "size": size})]
    else:
        column = str(table.columns[position(column, table.columns, "the columns")])
        traces = _coloured(drawn, column, _is_measurement(result, column), size)

    count = int(table["outlier"].sum())
    found = counted(count, "is an outlier", "are outliers") if count else "none is an outlier"
    caption = (
        "Each point is a sample; those that lie together are alike. Every variable counts equally."
    )
    if count:
        traces.append(_outliers(drawn, size))
        caption += " A ring marks an outlier, which may stand apart on a later component only."
    if len(drawn) < len(table):
        caption += f" {len(drawn):,} of the samples are drawn, picked at random."
    coloured = f", by {quoted(column)}" if column else ""
    return Plot(
        "The samples on their principal components",
        caption,
        f"Scatter plot of {len(table):,} samples on two principal components{coloured}: {found}.",
        traces,
        layout(*(axis(f"PC{k + 1} ({percent(variance[k])} of the variance)") for k in range(2))),
    )


def _is_measurement(result: SampleOverview, column: str) -> bool:
    if (columns := result.columns) is not None and column in set(columns["column"]):
        return not columns["groups"][columns["column"] == column].item()
    return result.samples[column].dtype.kind == "f"


def _marks(name: str | None, rows: pd.DataFrame, marker: Json, column: str | None = None) -> Json:
    text = rows["sample"].map(lambda sample: escaped(sample, 60))
    if column:
        text += "<br>" + sample_sheet.as_text(rows[column]).map(escaped)
    return points(
        name and escaped(name, 24),
        rows["PC1"].to_numpy(),
        rows["PC2"].to_numpy(),
        {"opacity": 0.85} | marker,
        hovertext=text.tolist(),
    )


def _coloured(rows: pd.DataFrame, column: str, is_measurement: bool, size: int) -> list[Json]:
    blank = sample_sheet.blanks(rows[column])
    known, pale = rows[~blank], {"color": PALE_GREY, "size": size}
    traces = (
        [_marks("(blank)", rows[blank], pale | {"color": GREY, "symbol": "x-thin-open"})]
        if blank.any()
        else []
    )
    if is_measurement and len(known):
        bar = {"title": {"text": escaped(column, 16)}, "thickness": 12, "outlinewidth": 0}
        values = sample_sheet.as_numbers(known[column], column)
        scale = {"color": values, "colorscale": "Viridis", "colorbar": bar, "size": size}
        return [*traces, _marks(None, known, scale, column)]
    groups = sample_sheet.as_text(known[column])
    largest = groups.value_counts().index[:MOST_GROUPS]
    if (others := ~groups.isin(largest)).any():
        traces.append(_marks("(others)", known[others], pale, column))
    # Numbers are padded, so that batch 2 comes before batch 10.
    for k, name in enumerate(
        sorted(largest, key=lambda name: name.zfill(20) if name.isdecimal() else name)
    ):
        turn, mark = divmod(k, len(GROUP_MARKS))
        marker = {
            "color": GROUP_MARKS[mark][0],
            "symbol": GROUP_MARKS[mark - turn][1],
            "size": size,
        }
        traces.append(_marks(name, known[groups == name], marker, column))
    return traces


def _outliers(rows: pd.DataFrame, size: int) -> Json:
    places = rows[["PC1", "PC2"]].to_numpy()
    extent = np.ptp(places, axis=0)
    outlying = np.flatnonzero(rows["outlier"])
    names = [shortened(sample, 20) for sample in rows["sample"].iloc[outlying]]
    pixels = places[outlying] / np.where(extent > 0, extent, 1) * _PIXELS
    named = with_room(
        pixels, names, np.argsort(-rows["share"].to_numpy()[outlying]), OUTLIERS_NAMED
    )
    ring = {"color": INK, "symbol": "circle-open", "size": size + 9, "line": {"width": 1.5}}
    return points(
        "Outlier",
        places[outlying, 0],
        places[outlying, 1],
        ring,
        mode="markers+text",
        text=[escaped(name) if k in named else "" for k, name in enumerate(names)],
        textposition="top center",
        textfont={"size": 11},
        cliponaxis=False,
    )
