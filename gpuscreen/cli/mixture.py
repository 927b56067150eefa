"""The command mixture: one subcommand for each call of `gpuscreen.mixture`."""

import argparse
from typing import Any

from gpuscreen import calls
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.output import ROWS_SHOWN, Output, add_output, add_report
from gpuscreen.cli.reading import add_inputs, add_reading, load_matrix, paths_given
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import Run, wants_progress
from gpuscreen.declare import parameters
from gpuscreen.errors import InputError
from gpuscreen.io import read, read_table
from gpuscreen.mixture import Discovery
from gpuscreen.mixture.inputs import wants_matrix

_COLUMNS_SHOWN = ("id", "effect", "z", "p_value", "lfdr", "q_value", "survives_fitted_null")


def mixture(parser: argparse.ArgumentParser) -> Run:
    commands = parser.add_subparsers(title="questions", metavar="QUESTION", required=True)
    for call in map(calls.call, (*calls.ANALYSES, "design", *calls.QUERIES)):
        name, summary = call.name.replace("_", "-"), call.summary
        command = commands.add_parser(name, help=summary.replace("%", "%%"), description=summary)
        command.set_defaults(call=call)
        add_output(command)
        add_report(command)
        add_server(command)
        if call.inputs:
            add_inputs(command, call.inputs)
            add_reading(command)
            add_options(command, call.options, "analysis")
        else:
            add_options(command, call.options, "the problem", spaced_lists=True)
    return _run


def _run(given: argparse.Namespace) -> None:
    call: calls.Call = given.call
    tables = [name for name, field in parameters(call.returns).items() if field.about.row]
    options, paths = options_given(given, call.options), paths_given(given, call.inputs)
    output = Output(given, [*paths, getattr(given, "sample_sheet", None)], tables)
    load = load_matrix if wants_matrix(options) else _read_scores
    data = call.arguments([load(given, path) for path in paths])
    if given.client and data:
        options["progress"] = wants_progress()
    run = getattr(given.client.mixture, call.name) if given.client else call.function
    output.report(result := run(*data, **options))
    if isinstance(result, Discovery):
        found = result.cases.iloc[result.selected].filter(_COLUMNS_SHOWN)
        output.show_top(found.loc[found["z"].abs().nlargest(ROWS_SHOWN).index], len(found))


def _read_scores(given: argparse.Namespace, path: str) -> Any:
    reading = options_given(given, read)
    if given.sample_sheet or reading.keys() - {"sheet"}:
        raise InputError("Those reading options are for a matrix. Give --groups or --outcome too.")
    if given.client:
        return given.client.read_table(path, **reading)
    return read_table(path, **reading)
