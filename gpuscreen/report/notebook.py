"""A result as HTML: its headline, notes and first rows. Jupyter shows it, and reports embed it."""

import functools
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.declare import parameters
from gpuscreen.figures.text import r_text, shortened
from gpuscreen.mixture.result import MixtureResult
from gpuscreen.report.methods import writeup
from gpuscreen.results import Result

if TYPE_CHECKING:
    from jinja2 import Environment

ROWS = 5
MOST_COLUMNS = 16
MOST_CASES = 1_000_000
"""Beyond this, building the table of cases would keep a notebook waiting for seconds."""
_TITLES = {
    "candidate_edges": "Strongest pairs that are not significant",
    "candidate_genes": "Strongest genes that are not significant",
}
_NAME_COLUMNS = ("id", "variable", "partner", "source", "target")
_LEFT_OUT = re.compile(r"(source_|target_)?index|log10_p|(partner|max_r)_(?!symbol$).*", re.DOTALL)


class Column(NamedTuple):
    name: str
    help: str
    numeric: bool


class Table(NamedTuple):
    title: str
    extent: str
    columns: list[Column]
    rows: list[list[str]]


@functools.cache
def templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("gpuscreen.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def as_html(result: Result) -> str:
    many = isinstance(result, MixtureResult) and result.n > MOST_CASES
    shown = overview(result, ROWS, without="cases" if many else None)
    return templates().get_template("notebook.html").render(shown)


def overview(result: Result, rows: int, without: str | None = None) -> dict[str, Any]:
    """What both templates show."""
    tables = {
        name: getattr(result, name, None) for name in writeup(result).tables if name != without
    }
    headline = result.headline()
    return {
        "headline": headline,
        "summary": [line for line in result.summary().splitlines() if line != headline],
        "notes": getattr(result, "notes", []),
        "tables": [
            _table(result, name, table, rows)
            for name, table in tables.items()
            if isinstance(table, pd.DataFrame) and len(table)
        ],
    }


def _table(result: Result, name: str, table: pd.DataFrame, rows: int) -> Table:
    total = getattr(result, "n_edges", len(table)) if name == "edges" else len(table)
    if name == "cases":
        top, which = _leading_cases(result, table, rows), "most significant"
    elif name == "plans":
        top, which = table.sort_values(["effect", "cost"]).head(rows), "cheapest"
    else:
        top, which = table.head(total if name == "stages" else rows), "first"
    shown = [heading for heading in top if not _LEFT_OUT.fullmatch(str(heading))][:MOST_COLUMNS]
    row_type = parameters(type(result))[name].about.row
    declared = parameters(row_type) if row_type else {}
    helps = {heading: field.about.help for heading, field in declared.items()}
    return Table(
        _TITLES.get(name, name.capitalize()),
        f"the {which} {len(top):,} of {total:,}" if len(top) < total else f"all {total:,}",
        [Column(str(key), helps.get(str(key), ""), top[key].dtype.kind in "iuf") for key in shown],
        [[_cell(str(key), row[key], row) for key in shown] for row in top.to_dict("records")],
    )


def _leading_cases(result: Result, cases: pd.DataFrame, rows: int) -> pd.DataFrame:
    """The most significant rows, selected ones first, found without sorting millions."""
    if "p_value" in cases:
        weakness = cases["p_value"].to_numpy()
    else:  # Stages: those that went furthest, by their first score.
        weakness = -cases["passed"].to_numpy() - np.arctan(cases["z_1"].abs().to_numpy()) / 2
    selected = getattr(result, "selected", ())
    among = np.asarray(selected) if len(selected) >= rows else np.flatnonzero(~np.isnan(weakness))
    if len(among) > rows:
        cut = np.partition(weakness[among], rows - 1)[rows - 1]
        among = np.union1d(among[weakness[among] <= cut], selected[:rows]).astype(int)
    top = cases.iloc[among]
    size = top["z" if "z" in top else "z_1"].abs()
    unselected = ~np.isin(among, selected[:rows]) if len(selected) < rows else np.zeros(len(top))
    return top.iloc[np.lexsort((-size, weakness[among], unselected))[:rows]]


def _cell(column: str, value: Any, row: dict[Any, Any]) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and not column.startswith(_NAME_COLUMNS):
        return f"{value:,}"
    if not isinstance(value, float):
        return shortened(value, 48)
    if np.isnan(value):
        return ""
    if column == "p_value" and value == 0:
        return f"1e{row['log10_p']:.0f}" if "log10_p" in row else "< 1e-300"
    if column == "r" or column.startswith(("r_", "max_r")):
        return r_text(value, 4)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.3g}"
