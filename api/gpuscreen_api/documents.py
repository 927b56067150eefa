"""The documents that the service itself answers with. Datasets and jobs are also stored so."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, computed_field

from gpuscreen_api.calls import JOBS, Holds
from gpuscreen_api.failures import Failure

Item = TypeVar("Item")
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


def now() -> datetime:
    return datetime.now(UTC)


class Document(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


def _if_any() -> Any:
    return Field(None, exclude_if=lambda value: value is None)


class Problem(Document):
    """An error, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str
    """The name of the status."""
    status: int
    detail: str
    """The cause and the remedy."""
    code: str
    """input, device, limit, memory, crash, internal, disk, cancelled, unfinished, unavailable or
    request."""
    limit: str | None = _if_any()
    """The setting whose limit was passed."""
    job: str | None = _if_any()
    digest: str | None = _if_any()
    """That of an upload that could not be read. Send it in place of the file to try again."""
    sample_sheet_digest: str | None = _if_any()
    annotation_digest: str | None = _if_any()

    @classmethod
    def of(cls, failure: Failure) -> "Problem":
        return cls(
            title=HTTPStatus(failure.status).phrase,
            status=failure.status,
            detail=failure.detail.encode(errors="backslashreplace").decode(),
            code=failure.code,
            **failure.members,
        )

    def as_failure(self) -> Failure:
        return Failure(self.status, self.code, self.detail).about(limit=self.limit, job=self.job)


# Not a Document: pydantic would search the whole stack for the source of each Page[...].
class Page(BaseModel, Generic[Item]):
    total: int = Field(description="The items on all pages together.")
    offset: int
    limit: int
    items: list[Item]


class TablePage(Page[dict[str, Any]]):
    columns: list[str]


class Upload(Document):
    name: str | None
    digest: str
    """`sha256:` and the hash of the uploaded bytes."""


class Corner(Document):
    variables: list[Any]
    symbols: list[str] | None = None
    samples: list[Any]
    values: list[list[float | bool | None]]
    """One row a variable."""


class Column(Document):
    name: str
    type: Literal["number", "text"]


class Dataset(Upload):
    """An upload and how it was read. A matrix's fields are null for a table, and conversely."""

    id: str
    """Follows from the content, the reading options, the sample sheet and the annotation."""
    created: datetime
    bytes: int
    """The size of the upload."""
    holds: Holds
    reading: dict[str, Any]
    """The reading options that were given."""
    sample_sheet: Upload | None
    annotation: Upload | None = None
    notes: list[str]
    """What was left out or assumed."""
    n: int
    """Samples, the rows of a table, or gene sets."""
    p: int
    """Variables, the columns of a table, or the distinct genes of the sets."""
    format: str | None = None
    variables_in: str | None = None
    missing: int | None = None
    constant_variables: int | None = None
    repeated_names: int | None = None
    with_symbol: int | None = None
    """The variables that have a gene symbol."""
    minimum: float | None = None
    maximum: float | None = None
    looks_like_counts: bool | None = None
    corner: Corner | None = None
    sample_info: dict[str, dict[str, int]] | None = None
    """For each of the first 200 columns, the samples at each of its first 50 levels."""
    sample_info_levels: dict[str, int] | None = None
    """How many levels each of those columns has."""
    columns: list[Column] | None = None
    head: list[dict[str, Any]] | None = None
    """The first rows of a table."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def part(self) -> str | None:
        """The worksheet, object, file or layer of the upload that was read."""
        sheet = (self.format or "").partition("worksheet ")[2] or self.reading.get("sheet")
        return ", ".join(filter(None, [sheet, self.reading.get("layer")])) or None

    @property
    def uploads(self) -> list[Upload]:
        return [self, *filter(None, [self.sample_sheet, self.annotation])]


class UploadedFile(Upload):
    """A file under the name that it was last given, with the datasets that were read from it."""

    created: datetime
    current: list[Dataset]
    """For each `part` of the file, the dataset that was last asked for."""
    earlier: list[Dataset]
    """The others, latest first."""


class ListedSample(Document):
    sample: str
    """Its name; without names, its position."""
    sheet: dict[str, str]
    """Its cells in the first 200 columns of the sample sheet."""


class JobInput(Document):
    field: str
    """The field of a JSON request that names it."""
    dataset: str
    name: str | None = None
    sample_info: dict[str, list[Any]] | None = None


class JobRequest(Document):
    path: str
    inputs: list[JobInput]
    options: dict[str, Any]
    """Those that were given."""
    treatment_names: list[str] | None = None


class TableLink(Document):
    rows: int
    href: str


class Job(Document):
    id: str
    kind: Literal[tuple(JOBS)]  # type: ignore[valid-type]
    status: Status = "queued"
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    progress: float | None = None
    """From 0 to 1, or null while the data are prepared. It steps back when more work is found."""
    queue_place: int | None = None
    """While it is queued: 1 if it is the next to start."""
    seconds_running: float | None = None
    """While it runs: for how long it has."""
    seconds_left: float | None = None
    """While it runs: an estimate from its pace so far, once that can be told."""
    device: str | None = None
    request: JobRequest
    error: Problem | None = None
    tables: dict[str, TableLink] | None = None
    """Those of the result."""


class ResultLinks(Document):
    """What a result has over HTTP, beside its fields in Python."""

    job: str
    summary: str
    """What was found, for people."""
    tables: dict[str, TableLink]
    """The size of each whole table, and where to page or download it."""
