"""An error that a client is told of, in a form that can cross between processes."""

import errno
import re
import traceback
from typing import Any

from gpuscreen.errors import DeviceError, InputError, quoted

PREFIX = "GPUSCREEN_"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SHORT_WRITE = re.compile(r"requested and \d+ written|Not enough free space")  # NumPy's words


class Failure(InputError):
    """It is an InputError so that the readers, which reword other errors, let it through.

    Attributes:
        members: Further members of the problem document.
        cause: For the log alone, since a traceback names paths.
    """

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail = status, code, detail
        self.members: dict[str, Any] = {}
        self.retry_after: int | None = None
        self.cause: str | None = None

    def __str__(self) -> str:
        return self.detail

    def retry(self, seconds: int) -> "Failure":
        self.retry_after = seconds
        return self

    def about(self, **members: Any) -> "Failure":
        self.members |= members
        return self


def over_limit(status: int, setting: str, what: str, remedy: str) -> Failure:
    name = PREFIX + setting.upper()
    detail = f"{what} ({name}). {remedy}, or ask the operator to raise the limit."
    return Failure(status, "limit", detail).about(limit=name)


def not_found(what: str, name: str, remedy: str) -> Failure:
    return Failure(404, "request", f"There is no {what} {quoted(name)}. {remedy}")


def as_failure(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    # Libraries wrap these, and a full disk is no fault of the input.
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, OSError) and (
            link.errno in _DISK_FULL or _SHORT_WRITE.search(str(link))
        ):
            return disk_full()
        link = link.__cause__ or link.__context__
    if isinstance(error, InputError):
        return Failure(422, "device" if isinstance(error, DeviceError) else "input", str(error))
    if isinstance(error, MemoryError):
        advice = "Ask for fewer edges or variables."
        return Failure(413, "memory", f"The server has too little memory. {advice}")
    failure = Failure(500, "internal", "The server failed. Its log has the cause.")
    failure.cause = "".join(traceback.format_exception(error))
    return failure


def disk_full() -> Failure:
    return Failure(
        507,
        "disk",
        "The server's disk is full. Nothing stored was harmed. Delete jobs or datasets, or ask "
        "the operator for more space.",
    )


def stopping() -> Failure:
    return Failure(503, "unavailable", "The server is stopping. Try again shortly.").retry(5)
