"""The command theory: one subcommand for each function of `gpuscreen.theory`."""

import argparse
import dataclasses
import math
from typing import Any

from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.remote import add_server
from gpuscreen.cli.terminal import add_command, add_json_flag, show, show_json
from gpuscreen.correlation import theory
from gpuscreen.declare import description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(title="figures", metavar="FIGURE", required=True)
    for name in theory.__all__:
        function = getattr(theory, name)
        command = add_command(commands, name, *description(function))
        command.set_defaults(function=function)
        add_json_flag(command)
        add_options(command, function, "the screen", spaced_lists=True)
        add_server(command)


def run(given: argparse.Namespace) -> None:
    name, options = given.function.__name__, options_given(given, given.function)
    answer = getattr(given.client.theory if given.client else theory, name)(**options)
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
