"""The command mixture: one subcommand for each call of `gpuscreen.mixture`."""

import argparse
from typing import Any

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.output import ROWS_SHOWN, Output, add_output, table_names
from gpuscreen.cli.reading import InputFile, add_inputs, files_given, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import add_command, wants_progress
from gpuscreen.errors import InputError
from gpuscreen.mixture import Discovery
from gpuscreen.mixture.inputs import wants_matrix

_COLUMNS_SHOWN = (
    "id",
    "symbol",
    "effect",
    "z",
    "p_value",
    "lfdr",
    "q_value",
    "survives_fitted_null",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="questions", metavar="QUESTION", required=True)
    for call in map(calls.call, (*calls.ANALYSES, "design", *calls.QUERIES)):
        command = add_command(commands, call.name, call.summary)
        command.set_defaults(call=call)
        add_output(command)
        add_server(command)
        if call.inputs:
            add_inputs(command, call.inputs)
            add_options(command, call.options, "analysis")
        else:
            add_options(command, call.options, "the problem", spaced_lists=True)


def run(given: argparse.Namespace) -> None:
    call: calls.Call = given.call
    options, files = options_given(given, call.options), files_given(given, call.inputs)
    output = Output(
        given, [path for file in files for path in file.paths], table_names(call.returns)
    )
    load = load_matrix if wants_matrix(options) else _read_scores
    data = call.arguments([load(given, file) for file in files])
    if given.client and data:
        options["progress"] = wants_progress()
    result = getattr((given.client or gs).mixture, call.name)(*data, **options)
    output.report(result)
    if isinstance(result, Discovery):
        found = result.cases.iloc[result.selected].filter(_COLUMNS_SHOWN)
        output.show_top(found.loc[found["z"].abs().nlargest(ROWS_SHOWN).index], len(found))


def _read_scores(given: argparse.Namespace, file: InputFile) -> Any:
    if file.attachments or file.options.keys() - {"sheet"}:
        raise InputError("Those reading options are for a matrix. Give --groups or --outcome too.")
    return (given.client or gs.io).read_table(file.path, **file.options)
