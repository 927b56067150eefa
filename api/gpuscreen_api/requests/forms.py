"""Forms and queries: options as text, and uploaded files beside them."""

from collections.abc import Iterable, Sequence
from typing import Any

from starlette.datastructures import UploadFile

from gpuscreen.declare import Owner, check_remote, keywords_from_text, parameters
from gpuscreen.errors import InputError, quoted
from gpuscreen.io import read
from gpuscreen.io.per_file import ATTACHMENTS, Given, Prefixes, for_file
from gpuscreen_api.calls import MOST_MATRICES


def options_from_text(owner: Owner, fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The checked options of a form or a query. An empty field counts as not given."""
    return check_remote(owner, keywords_from_text(owner, (item for item in fields if item[1])))


class Form:
    """One that has `data_fields` also takes their sample sheets, annotation and reading options."""

    def __init__(
        self, items: Iterable[tuple[str, str | UploadFile]], data_fields: Sequence[str]
    ) -> None:
        file_fields = [*data_fields, *ATTACHMENTS] if data_fields else []
        self._texts: list[tuple[str, str]] = []
        self._files: dict[str, list[UploadFile]] = {}
        for name, value in items:
            if not isinstance(value, str):
                if value.filename or value.size:  # a browser sends a file input left blank, too
                    self._files.setdefault(name, []).append(value)
            elif value and _unprefixed(name) in file_fields:
                raise InputError(f"{name} must be a file, not text: curl -F {name}=@PATH.")
            else:
                self._texts.append((name, value))
        for name in self._files:
            if _unprefixed(name) not in file_fields:
                offered = f"The file fields are {', '.join(file_fields)}." if file_fields else ""
                raise InputError(
                    f"No file is expected as {quoted(name)}. {offered or 'Leave it out.'}"
                )

    def options(self, owner: Owner, *, beside_reading: bool = True) -> dict[str, Any]:
        reading = parameters(read) if beside_reading else {}
        return options_from_text(owner, [item for item in self._texts if item[0] not in reading])

    def reading_options(self, prefixes: Prefixes, count: int) -> list[dict[str, Any]]:
        """For each of `count` uploads, the fields that are its options of `read`."""
        given = [prefixes.parse(*item) for item in self._texts if item[0] in parameters(read)]
        return [options_from_text(read, for_file(given, k)) for k in range(count)]

    def attachments(self, prefixes: Prefixes) -> list[Given[UploadFile]]:
        """The sample sheets and annotations. One for a single file is sent as b:sample_sheet."""
        given = []
        for name in self._files:
            prefix, colon, field = name.rpartition(":")
            if field in ATTACHMENTS:
                (part,) = self.files(name)
                given.append(Given(field, part, prefixes.positions(prefix) if colon else ()))
        named = [(item.option, position) for item in given for position in item.files]
        if len(set(named)) < len(named):
            raise InputError("One file was given two sample sheets or annotations. Give it one.")
        return given

    def files(self, name: str, *, several: bool = False) -> list[UploadFile]:
        found = self._files.get(name, [])
        if len(found) > (MOST_MATRICES if several else 1):
            remedy = f"Give at most {MOST_MATRICES}." if several else "Give it once."
            raise InputError(f"{name} was given {len(found)} times. {remedy}")
        return found


def _unprefixed(name: str) -> str:
    field = name.rpartition(":")[2]
    return field if field in ATTACHMENTS else name
