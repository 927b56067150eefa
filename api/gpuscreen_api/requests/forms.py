"""Forms and queries: options as text, and uploaded files beside them."""

from collections.abc import Iterable, Sequence
from typing import Any

from starlette.datastructures import UploadFile

from gpuscreen.declare import Owner, check_remote, keywords_from_text, parameters
from gpuscreen.errors import InputError, quoted
from gpuscreen.io import read

SAMPLE_SHEET = "sample_sheet"


def options_from_text(owner: Owner, fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The checked options of a form or a query. An empty field counts as not given."""
    return check_remote(owner, keywords_from_text(owner, (item for item in fields if item[1])))


class Form:
    def __init__(
        self, items: Iterable[tuple[str, str | UploadFile]], file_fields: Sequence[str]
    ) -> None:
        self._texts: list[tuple[str, str]] = []
        self._files: dict[str, list[UploadFile]] = {}
        for name, value in items:
            if not isinstance(value, str):
                if value.filename or value.size:  # a browser sends a file input left blank, too
                    self._files.setdefault(name, []).append(value)
            elif value and name in file_fields:
                raise InputError(f"{name} must be a file, not text: curl -F {name}=@PATH.")
            else:
                self._texts.append((name, value))
        for name in self._files.keys() - file_fields:
            offered = f"The file fields are {', '.join(file_fields)}." if file_fields else ""
            raise InputError(f"No file is expected as {quoted(name)}. {offered or 'Leave it out.'}")

    def options(self, owner: Owner, *, beside_reading: bool = True) -> dict[str, Any]:
        reading = parameters(read) if beside_reading else {}
        return options_from_text(owner, [item for item in self._texts if item[0] not in reading])

    def reading_options(self) -> dict[str, Any]:
        """The fields that are options of `read`, which apply to every upload."""
        given = [item for item in self._texts if item[0] in parameters(read)]
        return options_from_text(read, given)

    def files(self, name: str, *, several: bool = False) -> list[UploadFile]:
        found = self._files.get(name, [])
        if len(found) > 1 and not several:
            raise InputError(f"{name} was given {len(found)} times. Give it once.")
        return found
