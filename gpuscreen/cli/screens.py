"""The commands that run a correlation screen: one for each in the registry."""

import argparse
import os
from pathlib import Path
from typing import Any, get_args

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.output import ROWS_SHOWN, Output, add_output, table_names
from gpuscreen.cli.reading import add_inputs, files_given, load_matrix
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import wants_progress
from gpuscreen.correlation.result import Discovery
from gpuscreen.declare import check_remote, parameters
from gpuscreen.errors import InputError
from gpuscreen.io import NetworkFormat
from gpuscreen.report.answers import EDGES_ANSWERED
from gpuscreen.runtime.memory import limited

_FROM_ENVIRONMENT = {"memory_limit": "GPUSCREEN_MEMORY_LIMIT", "cluster": "GPUSCREEN_CLUSTER"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    call = calls.call(parser.get_default("command"))
    add_output(parser, *get_args(NetworkFormat))
    parser.add_argument(
        "--estimate",
        action="store_true",
        help="Print the time and memory that the screen would take. No file is written.",
    )
    add_inputs(parser, call.inputs)
    add_options(parser, call.options, "screening")
    add_server(parser)
    parser.epilog = (
        f"{' and '.join(_FROM_ENVIRONMENT.values())} give defaults for the flags so named."
    )


def run(given: argparse.Namespace) -> None:
    call = calls.call(given.command)
    options = options_given(given, call.options)
    if given.client:
        options = check_remote(call.options, options)
    else:
        for name, variable in _FROM_ENVIRONMENT.items():
            options[name] = options.get(name, os.environ.get(variable)) or None
    call.options(**options)  # Refuses contradictions before a large file is read or sent.
    with limited(options.get("memory_limit")):  # One limit for reading, screening and reporting.
        _screen(given, call, options)


def _screen(given: argparse.Namespace, call: calls.Call, options: dict[str, Any]) -> None:
    files, streamed = files_given(given, call.inputs), options.get("edges_to")
    paths = [path for file in files for path in file.paths]
    output = Output(given, [*paths, streamed], table_names(call.returns))
    if streamed and output.folder:
        taken = [(output.folder / name).resolve() for name in output.files]
        if Path(streamed).expanduser().resolve() in taken:
            raise InputError(f"--out would replace {streamed}. Give --edges-to another name.")
    if output.format == "graphml":
        options.setdefault("max_edges", None)
    if output.json and not output.folder:
        options.setdefault("max_edges", EDGES_ANSWERED)
    matrices = [load_matrix(given, file) for file in files]
    arguments, library = call.arguments(matrices), given.client or gs
    if given.estimate:
        output.show(library.estimate(call.name, *arguments, **options))
        return
    result = getattr(library, call.name)(*arguments, progress=wants_progress(), **options)
    output.report(result, matrices)
    # Without the columns for each treatment, which would not fit on a line.
    columns = [name for name in parameters(Discovery) if name != "index"]
    output.show_top(result.discoveries.head(ROWS_SHOWN).filter(columns), len(result.discoveries))
