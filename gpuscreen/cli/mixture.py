"""The command mixture: one subcommand for each call of `gpuscreen.mixture`."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.output import ROWS_SHOWN, Output, add_output, add_report
from gpuscreen.cli.reading import add_reading, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import Run, wants_progress
from gpuscreen.declare import description, parameters
from gpuscreen.errors import InputError
from gpuscreen.io import read, read_table
from gpuscreen.mixture import Discovery, multistage
from gpuscreen.mixture.calls import FROM_SIZES, ON_SCORES
from gpuscreen.mixture.inputs import wants_matrix

_COLUMNS_SHOWN = ("id", "effect", "z", "p_value", "lfdr", "q_value", "survives_fitted_null")


def mixture(parser: argparse.ArgumentParser) -> Run:
    commands = parser.add_subparsers(title="questions", metavar="QUESTION", required=True)
    for call in (*ON_SCORES, *FROM_SIZES):
        summary = description(call)[0]
        name = call.__name__.replace("_", "-")
        command = commands.add_parser(name, help=summary.replace("%", "%%"), description=summary)
        command.set_defaults(call=call)
        add_output(command)
        add_report(command)
        add_server(command)
        if call in FROM_SIZES:
            add_options(command, call, "the problem", spaced_lists=True)
            continue
        command.add_argument(
            "files",
            metavar="FILE",
            nargs="+" if call is multistage else 1,
            help="A table or .npy of scores; with --groups or --outcome, a matrix."
            + " One for each stage." * (call is multistage),
        )
        add_reading(command)
        add_options(command, ON_SCORES[call], "analysis")
    return _run


def _run(given: argparse.Namespace) -> None:
    call: Callable[..., Any] = given.call
    fields = parameters(inspect.signature(call).return_annotation)
    tables = [name for name, field in fields.items() if field.about.row]
    run = getattr(given.client.mixture, call.__name__) if given.client else call
    if call in FROM_SIZES:
        Output(given, [], tables).report(run(**options_given(given, call)))
        return

    options = options_given(given, ON_SCORES[call])
    output = Output(given, [*given.files, given.sample_sheet], tables)
    load = load_matrix if wants_matrix(options) else _read_scores
    data = [load(given, path) for path in given.files]
    if given.client:
        options["progress"] = wants_progress()
    result = run(data if call is multistage else data[0], **options)
    output.report(result)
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
