"""The command line.

A command is a function that takes its parser, adds its arguments and returns the function that
runs it. To add one, list it in `COMMANDS`. Only the command that was asked for is imported.
"""

import atexit
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence

from gpuscreen.calls import SCREENS
from gpuscreen.cli.remote import connected
from gpuscreen.cli.terminal import ExitError, Parser, tell
from gpuscreen.errors import InputError
from gpuscreen.version import __version__

COMMANDS = {
    **{name: ("screens:screen", summary) for name, summary in SCREENS.items()},
    "uscores": ("uscores:uscores", "Turn a matrix into U-scores."),
    "theory": ("theory:theory", "Thresholds, error rates and power, from sizes alone."),
    "inspect": ("inspect:inspect", "Show how a file is read, and what is left out."),
    "mixture": ("mixture:mixture", "Detect, discover and screen sparse signals among scores."),
    "serve": ("serve:serve", "Run the HTTP service."),
    "doctor": ("doctor:doctor", "Show the hardware and kernel in use, and how to go faster."),
    "demo": ("demo:demo", "Screen a simulated study, and check what was planted in it."),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:  # the process is ours
        arguments = sys.argv[1:]
        # Searching the libraries' objects for garbage, above all at exit, took a third of a run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except InputError as error:
        tell(f"gpuscreen: error: {error}")
        return 2
    except (KeyboardInterrupt, ExitError) as stop:
        for line in filter(None, [str(stop), *getattr(stop, "__notes__", ())]):
            tell(f"gpuscreen: error: {line}")
        return stop.status if isinstance(stop, ExitError) else 130
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as error:
        _discard_output()
        tell(f"gpuscreen: error: {error}")
        return 1
    except MemoryError:
        tell("gpuscreen: error: There is too little memory. Keep fewer edges or variables.")
        return 1
    return status


def _run(arguments: Sequence[str]) -> int:
    parser = Parser(
        prog="gpuscreen",
        description="Exact, fast correlation screening of large expression matrices.",
        epilog="Try `gpuscreen demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"gpuscreen {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (target, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in arguments[:1]:
            command.set_defaults(command=name)
            command.set_defaults(run=pkgutil.resolve_name(f"{__name__}.{target}")(command))
    try:
        given = parser.parse_args(arguments or ["--help"])
    except SystemExit:  # after --help or --version
        return 0
    if "run" not in given:
        parser.error("Name a command first")
    with connected(given):
        given.run(given)
    return 0


def _discard_output() -> None:
    """Or Python would try again at exit to write what is buffered, and report that."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
