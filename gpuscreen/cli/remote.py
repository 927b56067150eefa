"""The flag --server, with which a service does a command's work."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpuscreen.cli.terminal import tell
from gpuscreen.errors import InputError

SERVICE_FAILED = 3


def add_server(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on a service")
    group.add_argument(
        "--server",
        metavar="URL",
        help="Have this service do the work. Its key is read from GPUSCREEN_API_KEY.",
    )
    group.add_argument(
        "--patience",
        metavar="SECONDS",
        type=float,
        help="How long to keep trying while it is unreachable or busy. Default: 300.",
    )


@contextmanager
def connected(given: argparse.Namespace) -> Iterator[None]:
    """Set `given.client` to a client of the service that --server names, or to None."""
    url, patience = getattr(given, "server", None), getattr(given, "patience", None)
    given.client = None
    if url is None:
        if patience is not None:
            raise InputError("--patience is for a service. Give --server URL too.")
        yield
        return
    from gpuscreen.client import PATIENCE, Client, ServiceError

    with Client(url, patience=PATIENCE if patience is None else patience) as given.client:
        # Slurm and workflow managers stop a step this way. Its job must not go on without it.
        usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            yield
        except ServiceError as error:
            tell(f"gpuscreen: error: {error}")
            sys.exit(SERVICE_FAILED)
        finally:
            signal.signal(signal.SIGTERM, usual)
