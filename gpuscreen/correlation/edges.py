"""Scan a screen, keep its strongest edges, and stream all of them to a file if asked to."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.correlation import needs
from gpuscreen.correlation.curve import discovery_curve
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.search import Findings
from gpuscreen.correlation.tables import Tables
from gpuscreen.correlation.thresholds.base import AlreadyFound, Selection
from gpuscreen.correlation.thresholds.p_values import FEWEST_RANKED, PValues, Ranks
from gpuscreen.engine.collectors import Collector, Strongest
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.graph import Components
from gpuscreen.engine.tiles import Tile
from gpuscreen.runtime.files import publish

ROW_GROUP = 1 << 19
# Below this, a graph is seldom dense enough for a sample of its pairs to be worth drawing.
DENSE_INFLATION = 1.2


class ScanOutput(NamedTuple):
    findings: Findings
    p_values: PValues
    edges: Strongest
    components: Components | None
    curve: pd.DataFrame | None


def find_edges(screen: PreparedScreen, selection: Selection, inflation: float) -> ScanOutput:
    options, search, lead = screen.options, selection.search, selection.search.lead
    limit, floor, components = options.max_edges, 0.0, None
    if options.fdr and limit is not None:
        limit = max(limit, FEWEST_RANKED)
    # In a dense graph, knowing early which edges are too weak to keep spares handling them.
    scans = selection.attainable and not isinstance(selection, AlreadyFound)
    if limit and scans and inflation > DENSE_INFLATION:
        known = selection.thresholds or search.thresholds(r=options.min_r)
        floor = strongest.floor_of_edges(search, known, limit, options.seed)
    kept = Strongest(limit, floor, needs.check_edges)
    collectors: list[Collector] = [kept]
    if options.components:
        offset = 0 if lead.within else len(lead.rows)
        collectors.append(components := Components(offset + len(lead.columns), offset))

    def all_kept(findings: Findings) -> Strongest:
        wanted = min(limit, findings.edges) if limit and floor else 0
        return strongest.at_least(wanted, kept, selection.scan)

    if options.fdr:  # An edge's p-value depends on all the others, so a file takes a second scan.
        ranks = Ranks(search)
        findings = selection.scan([*collectors, ranks] if options.edges_to else collectors)
        kept = all_kept(findings)
        p_values = selection.fdr_p_values(options.fdr, findings, ranks.with_edges(kept.held()))
        if options.edges_to:
            _scan_to_file(options.edges_to, screen, selection, [], p_values)
    else:
        p_values = selection.familywise_p_values()
        if options.edges_to:
            findings = _scan_to_file(options.edges_to, screen, selection, collectors, p_values)
        else:
            findings = selection.scan(collectors)
        kept = all_kept(findings)
    curve = discovery_curve(screen, search) if options.curve else None
    lead.scanner.finish()
    return ScanOutput(findings, p_values, kept, components, curve)


def _scan_to_file(
    path: str,
    screen: PreparedScreen,
    selection: Selection,
    collectors: Sequence[Collector],
    p_values: PValues,
) -> Findings:
    """The Parquet file appears only if the scan succeeds."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables, findings = Tables(screen, selection.search), []

    def arrow(pairs: Pairs) -> pa.Table:
        table = tables.edges(pairs, np.arange(len(pairs.r)), p_values.of_edges)
        names = {name: "string" for name, dtype in table.dtypes.items() if dtype.kind == "O"}
        return pa.Table.from_pandas(
            table.astype(names), preserve_index=False
        ).replace_schema_metadata()

    def write(draft: Path) -> None:
        with pq.ParquetWriter(draft, arrow(Pairs.joined([])).schema) as writer:
            batches = _Batches(lambda pairs: writer.write_table(arrow(pairs)))
            findings.append(selection.scan([*collectors, batches]))
            batches.flush()

    publish({Path(path): write}, digests=screen.digests)
    return findings[0]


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
