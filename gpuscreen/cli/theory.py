"""The command theory: one subcommand for each function of `gpuscreen.theory`."""

import argparse
import dataclasses
import math
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import Run, add_json_flag, show, show_json
from gpuscreen.correlation import theory as functions
from gpuscreen.declare import description


def theory(parser: argparse.ArgumentParser) -> Run:
    commands = parser.add_subparsers(title="figures", metavar="FIGURE", required=True)
    for name in functions.__all__:
        function = getattr(functions, name)
        summary, details = description(function)
        command = commands.add_parser(
            name.replace("_", "-"),
            help=summary.replace("%", "%%"),
            description=f"{summary}\n{details}",
        )
        command.set_defaults(function=function)
        add_json_flag(command)
        add_options(command, function, "the screen", spaced_lists=True)
        add_server(command)
    return _run


def _run(given: argparse.Namespace) -> None:
    name = given.function.__name__
    function = getattr(given.client.theory, name) if given.client else given.function
    answer = function(**options_given(given, given.function))
    several = dataclasses.is_dataclass(answer)
    figures = dataclasses.asdict(answer) if several else {name: answer}
    if given.json:
        show_json({name: _finite(value) for name, value in figures.items()})
        return
    width = max(map(len, figures))
    for name, value in figures.items():
        # In full, since a threshold is passed on as --rho, and may differ from 1 by very little.
        text = " ".join(map(str, value)) if isinstance(value, list) else str(value).lower()
        show(f"{name:{width}}  {text}" if several else text)


def _finite(value: Any) -> Any:
    """As `results.plain` does, which would bring in pandas and double the time to answer."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
