"""Stream every edge of a screen to a Parquet file."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pandas as pd

from gpuscreen.engine.collectors import Collector
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile
from gpuscreen.runtime.files import publish

Outcome = TypeVar("Outcome")
ROW_GROUP = 1 << 19


class _Batches(Collector):
    def __init__(self, write: Callable[[Pairs], None]) -> None:
        self._write = write
        self._held: list[Pairs] = []
        self._count = 0
        self._lock = threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            self._held.append(Pairs.joined([pairs]))
            self._count += len(pairs.r)
            if self._count >= ROW_GROUP:
                self.flush()

    def flush(self) -> None:
        self._write(Pairs.joined(self._held))
        self._held, self._count = [], 0


def streaming(
    path: str,
    digests: list[str],
    as_table: Callable[[Pairs], pd.DataFrame],
    work: Callable[[Collector], Outcome],
) -> Outcome:
    """Do `work` with a collector that writes to `path`. The file appears only if it succeeds."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def arrow(pairs: Pairs) -> pa.Table:
        table = as_table(pairs)
        names = {end: "string" for end in ("source", "target") if table[end].dtype.kind == "O"}
        return pa.Table.from_pandas(
            table.astype(names), preserve_index=False
        ).replace_schema_metadata()

    outcomes = []

    def write(draft: Path) -> None:
        with pq.ParquetWriter(draft, arrow(Pairs.joined([])).schema) as writer:
            batches = _Batches(lambda pairs: writer.write_table(arrow(pairs)))
            outcomes.append(work(batches))
            batches.flush()

    publish({Path(path): write}, digests=digests)
    return outcomes[0]
