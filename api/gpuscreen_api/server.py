"""Run the application under uvicorn."""

import asyncio
import gc
import os
import resource
import secrets
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog
import uvicorn
from fastapi import FastAPI
from pydantic import SecretStr

from gpuscreen.errors import InputError, quoted
from gpuscreen.runtime.caches import is_private
from gpuscreen_api.app import create_app, running
from gpuscreen_api.logs import configure_logging
from gpuscreen_api.peers import can_tell_users
from gpuscreen_api.service import Service
from gpuscreen_api.settings import Settings, is_loopback, load_settings
from gpuscreen_api.storage.folder import DataFolder

_SECONDS_TO_ANSWER = 5
_OPEN_FILES = 65_536
_KEY_FILE = "api-key"

log = structlog.get_logger()


def serve(**overrides: Any) -> None:
    """Serve until interrupted. `overrides` take the place of settings in the environment."""
    settings = load_settings(**overrides)
    configure_logging(settings.log_level)
    _allow_open_files()
    if "data_dir" not in settings.model_fields_set:
        settings = settings.model_copy(update={"data_dir": _default_data_dir(settings.data_dir)})
    folder = DataFolder(settings)
    tempfile.tempdir = str(folder.scratch)  # where the files of a form wait
    with _listen(settings) as listener:
        key = None if settings.keys else _stored_key(folder)
        if key and not (is_loopback(settings.host) and can_tell_users(listener)):
            settings = settings.model_copy(update={"api_key": SecretStr(key)})
            _show_link(_url(listener), key, folder)
        elif key:
            log.info(f"Other users of this machine need the key in {folder.root / _KEY_FILE}")
        asyncio.run(_serve(create_app(settings, key), folder, listener))


def _default_data_dir(usual: Path) -> Path:
    """Compute nodes often have a read-only home. A temporary folder would lose stored results."""
    nearest = next(filter(os.path.exists, (usual, *usual.parents)))
    here = Path("gpuscreen-data")
    if os.access(nearest, os.W_OK | os.X_OK) or not is_private(here, make=True):
        return usual
    log.warning(f"{usual} cannot be written, so data is kept in {here.resolve()}")
    return here


def _allow_open_files() -> None:
    """At the usual 1,024, callers who wait for their jobs would leave none to store the results."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def _stored_key(folder: DataFolder) -> str:
    file = folder.root / _KEY_FILE
    key = secrets.token_hex(32)
    try:
        if file.exists() and (stored := file.read_text().strip()):
            return stored
        folder.write(file, f"{key}\n".encode())
    except OSError as error:  # On a full disk it must still start, so that jobs can be deleted.
        log.warning(f"{file} cannot be used ({error.strerror}), so the key is for this run only")
    return key


def _show_link(url: str, key: str, folder: DataFolder) -> None:
    """The key goes only to a terminal: other users can often read a log or a batch job's output."""
    file = folder.root / _KEY_FILE
    url = url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:")
    log.warning(f"No key is set, so clients need the one in {file}. The page is {url}/#key=KEY")
    if sys.stderr.isatty():
        print(f"\n    Open {url}/#key={key}\n", file=sys.stderr)


def _url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _listen(settings: Settings) -> socket.socket:
    """This comes first, so that a port in use is found before any job is taken up."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"The server cannot listen on {quoted(settings.host)}, port {settings.port} "
            f"({error.strerror}). Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, a short answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _serve(app: FastAPI, folder: DataFolder, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection
        timeout_graceful_shutdown=int(app.state.settings.shutdown_seconds) + _SECONDS_TO_ANSWER,
    )
    async with running(app, folder) as service:
        log.info(f"Serving {_url(listener)}", data_dir=str(folder.root))
        # A collection over all that is now loaded would hold up every request for 0.1 s or more.
        gc.freeze()
        await _Server(config, service).serve([listener])
    log.info("Stopped")


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    def handle_exit(self, sig: int, frame: Any) -> None:
        """A second signal ends the wait for jobs. Uvicorn's own would raise the signal again."""
        if self.should_exit:
            self._service.runner.interrupted = True
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Jobs drain meanwhile, since open connections may be waiting for them."""
        seconds = self._service.settings.shutdown_seconds
        log.info("Stopping", seconds_for_running_jobs=seconds)
        draining = asyncio.to_thread(self._service.runner.drain, seconds)
        await asyncio.gather(draining, super().shutdown(sockets))
