"""The command serve."""

import argparse
import pkgutil
import sys

from gpuscreen.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        help="Default: 127.0.0.1, where you need no key. If none is set, one is made for others.",
    )
    parser.add_argument("--port", type=int, help="Default: 8000. 0 takes any free port.")
    parser.add_argument("--data-dir", help="Where datasets, jobs and results are kept.")
    parser.epilog = "Other settings are GPUSCREEN_* environment variables; see docs/deployment.md."


def run(given: argparse.Namespace) -> None:
    if sys.platform == "win32":
        raise InputError("The service does not run on Windows. Start it in WSL or in Docker.")
    flags = {"host": given.host, "port": given.port, "data_dir": given.data_dir}
    # By its import string, since the library does not depend on the service.
    run_server = pkgutil.resolve_name("gpuscreen_api.server:serve")
    run_server(**{name: value for name, value in flags.items() if value is not None})
