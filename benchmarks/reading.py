"""Time reading beside `pandas.read_csv`, and writing beside the usual writer of each format.

Each large table is read in a fresh process, after a small one. Peak memory is the rise in resident
memory, as a multiple of the float64 matrix. Linux only.
"""

import multiprocessing
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from xopen import xopen

import gpuscreen as gs
from benchmarks.timing import against, best, print_heading, print_row, verdict

_SHORT_SIDE = 200
_DISTINCT_ROWS = 16  # formatting is far slower than parsing, and parsers gain nothing from repeats


def _decimals(rng: np.random.Generator, size: int) -> list[str]:
    return [f"{value:.5f}" for value in rng.normal(7, 2, size)]


def _counts(rng: np.random.Generator, size: int) -> list[str]:
    return [str(value) for value in rng.lognormal(3, 3, size).astype(int)]


def _with_gaps(rng: np.random.Generator, size: int) -> list[str]:
    return np.where(rng.random(size) < 0.01, "NA", _decimals(rng, size)).tolist()


def _full_precision(rng: np.random.Generator, size: int) -> list[str]:
    return [repr(value) for value in rng.normal(7, 2, size).tolist()]


class Table(NamedTuple):
    cells: Callable[[np.random.Generator, int], list[str]] = _decimals
    megabytes: int = 200
    variables_in: str = "rows"
    quote: str = ""
    suffix: str = ".tsv"


TABLES = {
    "5 decimals": Table(),
    "1% `NA`": Table(_with_gaps),
    "names in quotes": Table(quote='"'),
    "gzipped": Table(suffix=".tsv.gz"),
    "counts": Table(_counts),
    "17 digits": Table(_full_precision),
    "wide": Table(megabytes=30, variables_in="columns"),  # pandas would take half a minute for 200
}


def tables(files: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _large_tables(Path(folder))
        _real_files(files)
        _writing(Path(folder))


def _large_tables(folder: Path) -> None:
    print_heading(
        f"Reading {_SHORT_SIDE} samples",
        *("gpuscreen", "`pandas.read_csv`", "2x, aim 4x", "Peak memory", "Under 2.5x"),
    )
    small = _written(folder / "small", Table(_with_gaps, 17))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as new:
        for name, table in TABLES.items():
            file = _written(folder / "large", table)
            ours, theirs, peak = new.submit(_measure, small, file, table.variables_in).result()
            print_row(
                f"{table.megabytes} MB, {name}",
                f"{ours:.3g} s",
                against(theirs, ours),
                verdict(theirs / ours, 2, 4),
                f"{peak:.2f}x",
                verdict(peak, 2.5, lower=True),
            )


def _written(stem: Path, table: Table) -> Path:
    rng, quote = np.random.default_rng(0), table.quote
    cell_bytes = len("\t".join(table.cells(rng, 10_000))) / 10_000
    shape = int(table.megabytes * 1e6 / cell_bytes / _SHORT_SIDE), _SHORT_SIDE
    rows, columns = shape if table.variables_in == "rows" else shape[::-1]
    distinct = max(_DISTINCT_ROWS, 500_000 // columns)
    lines = ["\t".join(table.cells(rng, columns)) for _ in range(distinct)]
    with xopen(file := stem.with_suffix(table.suffix), "w") as stream:
        stream.write("\t".join(["id", *(f"{quote}c{k}{quote}" for k in range(columns))]) + "\n")
        stream.writelines(f"{quote}r{k}{quote}\t{lines[k % distinct]}\n" for k in range(rows))
    return file


def _measure(small: Path, file: Path, variables_in: str) -> tuple[float, float, float]:
    """Our seconds, those of pandas, and our peak memory."""
    gs.read(small)
    before = _resident("VmRSS")
    values = gs.read(file, variables_in=variables_in).values
    peak, total = (_resident("VmHWM") - before) / values.nbytes, np.nansum(values)
    del values
    ours, _ = best(lambda: gs.read(file, variables_in=variables_in).n)
    theirs, expected = best(partial(_by_pandas, file), seconds=2)
    np.testing.assert_allclose(total, np.nansum(expected), rtol=1e-9)
    return ours, theirs, peak


def _resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) << 10 if found else 0


def _by_pandas(file: Path) -> np.ndarray:
    return pd.read_csv(file, sep="\t", index_col=0).to_numpy(np.float64)


def _real_files(files: list[Path]) -> None:
    if tab_separated := [file for file in files if ".tsv" in file.suffixes]:
        print_heading("Reading a real matrix", "gpuscreen", "`pandas.read_csv`")
    for file in tab_separated:
        gs.read(file)  # Late imports are not part of the work.
        ours, theirs = (best(partial(read, file), 0.4)[0] for read in (gs.read, _by_pandas))
        print_row(file.name, f"{ours:.3g} s", against(theirs, ours))


def _writing(folder: Path) -> None:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 1_500)) + 3 * rng.normal(size=(20, 1))
    matrix = gs.Matrix(values, [f"gene{k}" for k in range(1_500)])
    screen = gs.auto(matrix, rho=0.5, calibration="theory")
    edges, few = screen.edges, replace(screen, edges=screen.edges[:20_000], edges_truncated=False)
    many, file = len(edges), folder / "theirs"

    def write(table: pd.DataFrame, suffix: str) -> Callable[[], object]:
        return partial(gs.io.write_table, table, folder / f"ours.{suffix}")

    print_heading("Writing edges", "gpuscreen", "Alternative", "Its time")
    for name, ours, other, theirs in [
        (
            f"{many:,} as TSV",
            write(edges, "tsv"),
            "`pyarrow.csv.write_csv`",
            lambda: arrow_csv.write_csv(pa.Table.from_pandas(edges), file),
        ),
        (
            f"{many:,} as Parquet",
            write(edges, "parquet"),
            "`DataFrame.to_parquet`",
            partial(edges.to_parquet, file),
        ),
        (
            f"{len(few.edges):,} as xlsx",
            write(few.edges, "xlsx"),
            "`DataFrame.to_excel`",
            partial(few.edges.to_excel, file.with_suffix(".xlsx"), index=False),
        ),
        (
            f"{len(few.edges):,} as GraphML",
            partial(gs.io.write_graphml, few, folder / "ours.graphml"),
            "`networkx.write_graphml`",
            partial(networkx.write_graphml, few.to_networkx(), file),
        ),
    ]:
        seconds = best(ours, 0.8)[0]
        print_row(name, f"{seconds:.3g} s", other, against(best(theirs, 0.8)[0], seconds))
