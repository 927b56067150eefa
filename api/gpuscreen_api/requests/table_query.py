"""The parameters that choose rows of a table, and the page or file that answers them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import Depends, Query, Response

from gpuscreen.io import TableFormat
from gpuscreen_api.compute import paging
from gpuscreen_api.compute.stored import StoredJob
from gpuscreen_api.documents import TablePage
from gpuscreen_api.requests.parameters import Offset, RowLimit
from gpuscreen_api.requests.stored_result import StoredResult
from gpuscreen_api.responses import body_response

_MEDIA_TYPES = {
    "tsv": "text/tab-separated-values",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
TABLE_ROUTE: dict[str, Any] = {
    "response_model": TablePage,
    "responses": {200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
}


@dataclass
class _Variable:
    variable: Annotated[
        str | None, Query(description="The variable that rows are about, by name or gene symbol.")
    ] = None
    index: Annotated[
        int | None, Query(ge=0, le=10**12, description="Likewise, by its position.")
    ] = None
    side: Annotated[Literal["a", "b"] | None, Query(description="Its side, in a cross screen.")] = (
        None
    )

    def __post_init__(self) -> None:
        self.variable = self.variable or None


@dataclass
class _Rows:
    offset: Offset = 0
    limit: RowLimit = 100
    sort: Annotated[
        str | None, Query(description="`r`, `-r` for descending, or `-abs:r` by size.")
    ] = None
    search: Annotated[
        str | None, Query(description="Part of a row's own name or symbol, in any letter case.")
    ] = None
    where: Annotated[
        tuple[str, ...],
        Query(max_length=20, description="Conditions such as `p_value<0.01` or `abs:r>=0.9`."),
    ] = ()
    format: Annotated[
        TableFormat | None, Query(description="Download all the rows chosen, in place of a page.")
    ] = None

    async def of(
        self,
        result: StoredResult,
        name: str,
        table: str | Callable[[StoredJob], pd.DataFrame],
        about: _Variable | None = None,
    ) -> Response:
        """Answer with rows of `table`. A download has `name` in its file's."""
        selection = paging.Selection(
            table, self.sort, self.search, where=self.where, **vars(about or _Variable())
        )
        if self.format is None:
            return body_response(await result.call(paging.page, selection, self.offset, self.limit))
        return await result.respond(
            paging.table_file,
            selection,
            media_type=_MEDIA_TYPES[self.format],
            download_as=f"gpuscreen-{result.job.id[:8]}-{name}.{self.format}",
        )


Rows = Annotated[_Rows, Depends()]
AboutOne = Annotated[_Variable, Depends()]
