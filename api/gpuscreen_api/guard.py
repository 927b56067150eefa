"""Decide from the headers alone whether a request may go on, and limit its body."""

import asyncio
import hashlib
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpuscreen_api import web
from gpuscreen_api.failures import PREFIX, Failure, over_limit, stopping
from gpuscreen_api.peers import is_own_user
from gpuscreen_api.problems import problem
from gpuscreen_api.settings import DEFAULT_USER, Settings, is_loopback

DOCS_ASSETS = "/docs/assets"
# Probes and browsers send no key, and these hold no data. Every other path needs the key.
_PUBLIC = {"/", "/favicon.ico", "/healthz", "/readyz", "/docs", "/openapi.json"}
_PUBLIC_FOLDERS = (f"{DOCS_ASSETS}/", f"{web.ASSETS}/")
_OTHERS_NEED_KEY = (
    "Without a key, the service answers only the user who started it, and not through a proxy. "
    "Send the header 'Authorization: Bearer KEY', with the key from the file api-key in its data "
    "directory."
)


class Guard:
    """ASGI middleware, which runs before any body is read. It leaves the user in the state.

    Where the settings have no key, it admits the server's own user of this machine, and any
    other who has the `generated_key`.
    """

    def __init__(self, app: ASGIApp, settings: Settings, generated_key: str | None) -> None:
        self.app = app
        self.settings = settings
        self._keys = {user: _digest(key.get_secret_value()) for user, key in settings.keys.items()}
        if generated_key:
            self._keys[DEFAULT_USER] = _digest(generated_key)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, answered = Headers(scope=scope), False

        async def sending(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            scope.setdefault("state", {})["user"] = self._user(scope, headers)
            return await self.app(scope, self._limited(receive, headers), sending)
        except asyncio.CancelledError:  # by uvicorn, once the time to shut down is up
            if answered:
                raise
            return await problem(stopping())(scope, receive, send)
        except Exception as error:
            if answered:
                raise
            return await problem(error)(scope, receive, send)

    def _user(self, scope: Scope, headers: Headers) -> str | None:
        if not self.settings.keys:
            _check_local(scope, headers, self.settings.cors_origins)
            if _is_from_own_user(scope, headers):
                return DEFAULT_USER
        if scope["path"] in _PUBLIC or scope["path"].startswith(_PUBLIC_FOLDERS):
            return None
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        digest = _digest(offered.strip())
        users = [user for user, key in self._keys.items() if hmac.compare_digest(key, digest)]
        if not users or scheme.lower() != "bearer":
            detail = "The key is missing or wrong. Send the header 'Authorization: Bearer KEY'."
            raise Failure(401, "request", detail if self.settings.keys else _OTHERS_NEED_KEY)
        return users[0]

    def _limited(self, receive: Receive, headers: Headers) -> Receive:
        """Starlette has a limit on size, but its refusal is plain text and names no setting."""
        limits = {"max_body_bytes": self.settings.max_body_bytes}
        if media_type(headers) == "application/json":
            limits["max_json_bytes"] = self.settings.max_json_bytes
        name, limit = min(limits.items(), key=lambda item: item[1])
        received, complete, pause_limit = 0, False, self.settings.max_stall_seconds

        def check(size: float) -> None:
            if size > limit:
                what = f"The request is larger than the limit of {limit:,} bytes"
                raise over_limit(413, name, what, "Upload a compressed file")

        async def counting() -> Message:
            nonlocal received, complete
            try:
                async with asyncio.timeout(None if complete else pause_limit):
                    message = await receive()
            except TimeoutError:
                what = f"No more of the body came for {pause_limit:g} seconds"
                raise over_limit(408, "max_stall_seconds", what, "Send it again") from None
            complete = not message.get("more_body")
            received += len(message.get("body", b""))
            check(received)
            return message

        length = headers.get("content-length", "")
        check(float(length) if length.isdecimal() else 0)
        return counting


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _digest(key: str) -> bytes:
    """Digests are compared, so that the time taken does not give away a key's length either."""
    return hashlib.sha256(key.encode()).digest()


def _check_local(scope: Scope, headers: Headers, cors_origins: list[str]) -> None:
    """Keep out other machines, and web pages open in a browser on this one."""
    host = headers.get("host", "").lower()
    try:
        name = urlsplit(f"//{host}").hostname
    except ValueError:
        name = None
    # The address matters when another launcher has bound the app. A Unix socket has no port.
    address, port = scope.get("server") or (None, None)
    if not is_loopback(name) or (port is not None and not is_loopback(address)):
        raise Failure(
            403,
            "request",
            f"Without {PREFIX}API_KEY the service answers only as localhost or a loopback "
            "address. Use such an address, or set a key.",
        )
    same_site = f"{scope['scheme']}://{host}"
    if headers.get("origin", same_site).lower() not in (same_site, *cors_origins):
        raise Failure(
            403,
            "request",
            f"Without {PREFIX}API_KEY the service refuses requests from other sites' pages. Set a "
            f"key, or name the site in {PREFIX}CORS_ORIGINS.",
        )


def _is_from_own_user(scope: Scope, headers: Headers) -> bool:
    # A proxy speaks for someone else, and launchers replace the client's address by what it says.
    if "x-forwarded-for" in headers or "forwarded" in headers or not scope.get("client"):
        return False
    in_process = scope["client"][0] == "testclient"  # Starlette's, which opens no connection
    return in_process or is_own_user(scope["client"], scope["server"])
