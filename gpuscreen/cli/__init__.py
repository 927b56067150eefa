"""The command line.

A command is a module with `add_arguments(parser)` and `run(given)`. To add one, list it in
`COMMANDS`. Only the command that was asked for is imported.
"""

import atexit
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from gpuscreen.calls import TOP_LEVEL
from gpuscreen.cli.remote import connected
from gpuscreen.cli.terminal import Parser, add_command, tell
from gpuscreen.errors import InputError
from gpuscreen.version import __version__

COMMANDS = {name: entry.summary for name, entry in TOP_LEVEL.items()} | {
    "uscores": "Turn a matrix into U-scores.",
    "theory": "Thresholds, error rates and power, from sizes alone.",
    "inspect": "Show how a file is read, and what is left out.",
    "mixture": "Detect, discover and screen sparse signals among scores.",
    "serve": "Run the HTTP service.",
    "doctor": "Show the hardware and kernel in use, and how to go faster.",
    "compile": "Compile the common kernels now, so that first runs do not wait.",
    "demo": "Screen a simulated study, and check what was planted in it.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:  # Run as a program, so it may tune the interpreter.
        arguments = sys.argv[1:]
        # Garbage collection, above all at exit, would take a third of a short run.
        # The imports alone make about 250,000 objects. A server must free its garbage sooner.
        gc.set_threshold(100_000 if "serve" in arguments[:1] else 500_000)
        atexit.register(gc.freeze)
    try:
        _run(arguments)
        sys.stdout.flush()
    except InputError as error:
        tell(f"gpuscreen: error: {error}")
        return 2
    except (KeyboardInterrupt, SystemExit) as stop:
        for note in getattr(stop, "__notes__", ()):  # Such as that a job could not be cancelled.
            tell(f"gpuscreen: error: {note}")
        return getattr(stop, "code", 130)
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
    return 0


def _run(arguments: Sequence[str]) -> None:
    parser = Parser(
        prog="gpuscreen",
        description="Exact, fast correlation screening of large expression matrices.",
        epilog="Try `gpuscreen demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"gpuscreen {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = add_command(commands, name, summary)
        if name in arguments[:1]:
            home = "analyses" if name in TOP_LEVEL else name
            module = importlib.import_module(f"{__name__}.{home}")
            command.set_defaults(command=name, run=module.run)
            module.add_arguments(command)
    try:
        given = parser.parse_args(arguments or ["--help"])
    except SystemExit:  # after --help or --version
        return
    if "run" not in given:
        parser.error("Name a command first")
    with connected(given):
        given.run(given)


def _discard_output() -> None:
    """Otherwise Python would try to write the buffered output at exit, and report that failure."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
