"""Other people's programs, which some tests run."""

import shutil
import socket

import pytest


def program(*names):
    """The path of the first of `names` that is installed. Without any, the test is skipped."""
    found = (shutil.which(name) or shutil.which(name, path="/usr/sbin") for name in names)
    return next(filter(None, found), None) or pytest.skip(f"put {names[0]} on PATH to run this")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        return listening.getsockname()[1]
