"""The commands that run a screen or another top-level call: one for each in the registry."""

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
from gpuscreen.declare import check_remote, parameters
from gpuscreen.errors import InputError
from gpuscreen.io import NetworkFormat
from gpuscreen.report.answers import EDGES_ANSWERED
from gpuscreen.runtime.memory import limited

_FROM_ENVIRONMENT = {"memory_limit": "GPUSCREEN_MEMORY_LIMIT", "cluster": "GPUSCREEN_CLUSTER"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    call = calls.call(parser.get_default("command"))
    add_output(parser, *(get_args(NetworkFormat) if "edges" in parameters(call.returns) else ()))
    if call.name in calls.SCREENS:
        parser.add_argument(
            "--estimate",
            action="store_true",
            help="Print the time and memory that the screen would take. No file is written.",
        )
    for each in call.keyword_inputs:
        flag = "--" + each.name.replace("_", "-")
        parser.add_argument(flag, metavar="FILE", required=each.required, help=each.help)
    add_inputs(parser, call.inputs)
    add_options(parser, call.options, "screening" if call.name in calls.SCREENS else "analysis")
    add_server(parser)
    if call.kind:
        variables = " and ".join(_FROM_ENVIRONMENT.values())
        parser.epilog = f"{variables} give defaults for the flags so named."


def run(given: argparse.Namespace) -> None:
    call = calls.call(given.command)
    options = options_given(given, call.options)
    if given.client:
        options = check_remote(call.options, options)
    elif call.kind:
        for name, variable in _FROM_ENVIRONMENT.items():
            options[name] = options.get(name, os.environ.get(variable)) or None
    call.options(**options)  # Refuses contradictions before a large file is read or sent.
    with limited(options.get("memory_limit")):  # One limit for reading, screening and reporting.
        _analyse(given, call, options)


def _analyse(given: argparse.Namespace, call: calls.Call, options: dict[str, Any]) -> None:
    files, streamed = files_given(given, call.inputs), options.get("edges_to")
    lists = {each: getattr(given, each.name) for each in call.keyword_inputs}
    paths = [*(path for file in files for path in file.paths), *lists.values(), streamed]
    output = Output(given, paths, table_names(call.returns))
    if streamed and output.folder:
        taken = [(output.folder / name).resolve() for name in output.files]
        if Path(streamed).expanduser().resolve() in taken:
            raise InputError(f"--out would replace {streamed}. Give --edges-to another name.")
    if "max_edges" in parameters(call.options):
        if output.format == "graphml":
            options.setdefault("max_edges", None)
        if output.json and not output.folder:
            options.setdefault("max_edges", EDGES_ANSWERED)
    for each, path in lists.items():
        if path is not None:
            from gpuscreen.io.gene_lists import READERS

            options[each.name] = READERS[str(each.holds)](path)
    matrices, library = [load_matrix(given, file) for file in files], given.client or gs
    if getattr(given, "estimate", False):
        output.show(library.estimate(call.name, *call.arguments(matrices), **options))
        return
    analyse = call.applied(getattr(library, call.name), matrices)
    result = analyse(progress=wants_progress(), **options)
    output.report(result, matrices)
    if found := parameters(call.returns).get("discoveries"):
        # Without the columns for each treatment, which would not fit on a line.
        columns = [name for name in parameters(found.about.row) if name != "index"]  # type: ignore[arg-type]
        top = result.discoveries.head(ROWS_SHOWN).filter(columns)
        output.show_top(top, len(result.discoveries))
