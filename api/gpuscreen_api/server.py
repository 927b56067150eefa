"""Run the application under uvicorn."""

import asyncio
import gc
import resource
import secrets
import socket
import tempfile
from contextlib import suppress
from typing import Any

import structlog
import uvicorn

from gpuscreen.errors import InputError, quoted
from gpuscreen_api.app import create_app, running
from gpuscreen_api.logs import configure_logging
from gpuscreen_api.service import Service
from gpuscreen_api.settings import Settings, is_loopback, load_settings
from gpuscreen_api.storage.folder import DataFolder

_SECONDS_TO_ANSWER = 5
_OPEN_FILES = 65_536

log = structlog.get_logger()


def serve(**overrides: Any) -> None:
    """Serve until interrupted. `overrides` take the place of settings in the environment."""
    settings = load_settings(**overrides)
    configure_logging(settings.log_level)
    _allow_open_files()
    folder = DataFolder(settings)
    tempfile.tempdir = str(folder.scratch)  # where the files of a form wait
    if not settings.keys and not is_loopback(settings.host):
        settings = load_settings(**overrides, api_key=_stored_key(folder))
    with _listen(settings) as listener:
        asyncio.run(_serve(settings, folder, listener))


def _allow_open_files() -> None:
    """At the usual 1,024, callers who wait for their jobs would leave none to store the results."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


def _stored_key(folder: DataFolder) -> str:
    file = folder.root / "api-key"
    if not file.exists():
        folder.write(file, f"{secrets.token_hex(32)}\n".encode())
    log.warning(f"No key is set, so clients need the one in {file}")
    return file.read_text().strip()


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


async def _serve(settings: Settings, folder: DataFolder, listener: socket.socket) -> None:
    app = create_app(settings)
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep an idle connection
        timeout_graceful_shutdown=int(settings.shutdown_seconds) + _SECONDS_TO_ANSWER,
    )
    async with running(app, folder) as service:
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        log.info(f"Serving http://{host}:{port}", data_dir=str(folder.root))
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
