"""Requests to one service: its key, retries after a transient failure, and errors as exceptions."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
import tenacity

from gpuscreen.errors import DeviceError, InputError, quoted
from gpuscreen.version import __version__

KEY_VARIABLE = "GPUSCREEN_API_KEY"

QUICK = httpx.Timeout(60, connect=10)
SLOW = httpx.Timeout(3_600, connect=10)
"""For requests that are answered only after a file has been parsed or written."""

# A reverse proxy answers 502 or 504 while the service restarts.
_TRANSIENT = {429, 502, 503, 504}
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=5)
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_REMEDIES = {
    401: f"Set {KEY_VARIABLE} to a key of this service.",
    413: "A proxy before the service may limit the size of uploads.",
}

Answer = TypeVar("Answer")
log = logging.getLogger("gpuscreen.client")


class ServiceError(RuntimeError):
    """The service could not be reached, refused a request, or failed to finish a job.

    Attributes
    ----------
    status
        The HTTP status, or None if there was no answer.
    code
        The cause, such as "limit", "crash" or "cancelled".
    job
        The id of the job concerned, if there is one.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        code: str | None = None,
        job: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.job = status, code, job


class _TransientError(ServiceError):
    """Worth another try, though not for `retry_after` seconds."""

    retry_after = 0.0


def error_for(problem: dict[str, Any]) -> Exception:
    """What the library would have raised, or else a ServiceError."""
    detail, code = problem["detail"], problem.get("code")
    if code in ("input", "device"):
        return (DeviceError if code == "device" else InputError)(detail)
    return ServiceError(detail, problem.get("status"), code, problem.get("job"))


@contextmanager
def ignoring_not_found() -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        if error.status != 404:
            raise


def path_to(collection: str, id: str) -> str:
    if not (isinstance(id, str) and re.fullmatch("[0-9a-f]{32}", id)):
        raise InputError(
            f"{quoted(id)} is not an id. Give the 32 characters that the service gave."
        )
    return f"/v1/{collection}/{id}"


class Connection:
    """Only requests that are safe to repeat may be sent through it. Threads may share it."""

    def __init__(self, url: str, api_key: str | None, patience: float) -> None:
        if not (isinstance(patience, int | float) and patience >= 0):
            raise InputError(f"patience must be 0 or more seconds, not {quoted(patience)}.")
        self.url, self.patience = _checked_url(url), patience
        self._http = httpx.Client(
            base_url=self.url,
            headers={"User-Agent": f"gpuscreen/{__version__}", **_authorization(api_key)},
            timeout=QUICK,
            follow_redirects=False,  # The key and the data go only where the caller said.
            mounts={f"all://{host}": None for host in _LOOPBACK},  # not through a site's proxy
        )

    def close(self) -> None:
        self._http.close()

    def json(self, method: str, path: str, patience: float | None = None, **request: Any) -> Any:
        return self.retrying(lambda: self.json_once(method, path, **request), patience)

    def json_once(self, method: str, path: str, **request: Any) -> Any:
        with self._answer(method, path, **request) as response:
            response.read()
        try:
            return None if method == "DELETE" else response.json()
        except ValueError:
            raise ServiceError(f"{self.url} did not answer with JSON. Check the URL.") from None

    def download(self, method: str, path: str, file: Path, **request: Any) -> None:
        def attempt() -> None:
            with (
                self._answer(method, path, timeout=SLOW, **request) as response,
                file.open("wb") as stream,
            ):
                stream.writelines(response.iter_bytes())

        self.retrying(attempt)

    def delete(self, path: str) -> None:
        with ignoring_not_found():  # Gone already, perhaps by a try whose answer was lost.
            self.json("DELETE", path)

    def listed(self, path: str, **query: Any) -> list[dict[str, Any]]:
        """Every page of a collection. An item added meanwhile shifts them, so ids can repeat."""
        items: dict[str, dict[str, Any]] = {}
        offset = 0
        while True:
            page = self.json("GET", path, params=query | {"offset": offset})
            items |= {item["id"]: item for item in page["items"]}
            offset += page["limit"]
            if offset >= page["total"]:
                return list(items.values())

    def retrying(self, attempt: Callable[[], Answer], patience: float | None = None) -> Answer:
        """Repeat `attempt` until it is answered, or for `patience` seconds."""
        seconds = self.patience if patience is None else min(patience, self.patience)

        def pause(state: Any) -> float:
            return min(max(state.outcome.exception().retry_after, _BACKOFF(state)), seconds)

        def warn(state: Any) -> None:
            if state.attempt_number == 2:  # One dropped connection needs no warning.
                log.warning("%s Trying again for up to %g s.", state.outcome.exception(), seconds)

        # An upload may outlast the patience before it first fails, and still deserves another try.
        stop = tenacity.stop_after_delay(seconds) & tenacity.stop_after_attempt(2 if seconds else 1)
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception_type(_TransientError),
                stop=stop,
                wait=pause,
                before_sleep=warn,
                reraise=True,
            )(attempt)
        except _TransientError as error:
            raise ServiceError(str(error), error.status, error.code) from error.__cause__

    @contextmanager
    def _answer(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **request) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except httpx.RequestError as error:
            reason = str(error).rstrip(".") or type(error).__name__
            if "CERTIFICATE_VERIFY_FAILED" in reason or "WRONG_VERSION_NUMBER" in reason:
                raise ServiceError(
                    f"{self.url} has no certificate that is trusted here ({reason}). Check the "
                    "URL, or set SSL_CERT_FILE to the certificate of the authority that signed it."
                ) from error
            raise _TransientError(
                f"{self.url} did not answer ({reason}). Check the URL, and that the service runs."
            ) from error

    def _refusal(self, response: httpx.Response) -> Exception:
        status = response.status_code
        if response.has_redirect_location:
            return ServiceError(
                f"{self.url} redirects to {quoted(response.headers['Location'])}, and redirects "
                "are not followed. If you trust that address, give it as the service's URL.",
                status,
            )
        problem: dict[str, Any] = {"status": status}
        if response.headers.get("Content-Type", "").startswith("application/problem+json"):
            problem |= response.json()
            if status == 401:
                problem["detail"] = f"{self.url} needs a valid key. {_REMEDIES[401]}"
        else:
            remedy = _REMEDIES.get(status, "Check the URL, and that the service runs.")
            problem["detail"] = f"{self.url} answered {status} {response.reason_phrase}. {remedy}"
        if status not in _TRANSIENT:
            return error_for(problem)
        error = _TransientError(problem["detail"], status, problem.get("code"))
        with suppress(KeyError, ValueError):
            error.retry_after = int(response.headers["Retry-After"])
        return error


def _checked_url(text: str) -> str:
    # The text is never quoted, in case a key was put in it or in its place.
    with suppress(httpx.InvalidURL, TypeError):
        url = httpx.URL(text)
        if url.userinfo or url.query or url.fragment:
            raise InputError(
                f"The service's URL may hold only its address. Put a key in {KEY_VARIABLE}."
            )
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return str(url).rstrip("/")
    raise InputError("The service's URL must look like https://HOST or http://HOST:8000.")


def _authorization(api_key: str | None) -> dict[str, str]:
    key = os.environ.get(KEY_VARIABLE, "") if api_key is None else api_key
    # Checked here because the HTTP library's own complaint would print the key.
    if not (isinstance(key, str) and re.fullmatch("[!-~]*", key.strip())):
        raise InputError("The key must be printable ASCII, without spaces. Copy it again.")
    return {"Authorization": f"Bearer {key.strip()}"} if key.strip() else {}
