"""The command inspect."""

import argparse
from typing import Any

from gpuscreen.cli.reading import add_inputs, files_given, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import add_json_flag, printable, show, show_json, show_table
from gpuscreen.declare import Input
from gpuscreen.errors import quoted, some_of
from gpuscreen.io.facts import matrix_facts

_INPUTS = [Input("data", "A matrix: a file, a folder or an archive.")]
_COLUMNS_SHOWN = 12
_LEVELS_SHOWN = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_flag(parser)
    add_inputs(parser, _INPUTS)
    add_server(parser)


def run(given: argparse.Namespace) -> None:
    (file,) = files_given(given, _INPUTS)
    data = load_matrix(given, file)
    facts = data.facts | {"source": data.name} if given.client else matrix_facts(data)
    if given.json:
        show_json(facts)
        return
    _show(facts)
    if given.client:
        show(f"\nStored on the service as dataset {data.id}.")


def _show(facts: dict[str, Any]) -> None:
    span = "none" if facts["minimum"] is None else "{minimum:g} to {maximum:g}".format(**facts)
    lines = {
        "File": facts["source"],
        "Format": facts["format"],
        "Orientation": f"variables in {facts['variables_in']}",
        "Samples (n)": f"{facts['n']:,}",
        "Variables (p)": "{p:,}; {constant_variables:,} constant or empty, "
        "{repeated_names:,} with a repeated name".format(**facts),
        "Values": f"{span}; {facts['missing']:,} missing",
        "Raw counts": "it looks so" if facts["looks_like_counts"] else "not evidently",
    }
    if with_symbol := facts["with_symbol"]:
        lines["Gene symbols"] = f"for {with_symbol:,} of the variables"
    for label, text in lines.items():
        show(f"{label:<15}{printable(text)}")
    show()
    _show_corner(facts["corner"])
    if facts["sample_info"]:
        show("\nSample annotation:")
        _show_annotation(facts)
    show("\nLeft out or assumed:" + ("" if facts["notes"] else " nothing."))
    for note in facts["notes"]:
        show(f"  {printable(note)}")


def _show_corner(corner: dict[str, Any]) -> None:
    labels = {"": corner["variables"]}
    if corner["symbols"]:
        labels["symbol"] = corner["symbols"]
    rows = (["NA" if value is None else f"{value:g}" for value in row] for row in corner["values"])
    named = ([*names, *row] for *names, row in zip(*labels.values(), rows, strict=True))
    show_table([[*labels, *corner["samples"]], *named])


def _show_annotation(facts: dict[str, Any]) -> None:
    """Columns that put the samples into groups come first."""
    columns = facts["sample_info"]
    # A service lists only the first levels of a column, and counts them apart.
    counts = facts.get("sample_info_levels") or {name: len(columns[name]) for name in columns}
    names = sorted(columns, key=lambda name: not 1 < counts[name] < facts["n"])
    for name in names[:_COLUMNS_SHOWN]:
        levels = columns[name]
        sizes = ", ".join(f"{quoted(level)} ({count:,})" for level, count in levels.items())
        text = sizes if counts[name] <= _LEVELS_SHOWN else f"{counts[name]:,} different values"
        show(f"  {printable(name)}: {text}")
    if rest := names[_COLUMNS_SHOWN:]:
        show(f"  Also {some_of(rest)}.")
