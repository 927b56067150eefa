"""Stored datasets and jobs, as a child process opens them."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.gene_lists import unpacked_sets
from gpuscreen.io.saved import read_folder, unpack
from gpuscreen.matrix import Matrix
from gpuscreen_api.failures import Failure

SampleInfo = dict[str, list[Any]]


@dataclass(frozen=True)
class StoredFile:
    """An upload, which is stored under its hash. A client's name for it is only ever text."""

    path: Path
    name: str | None

    def reword(self, message: str) -> str:
        """`message` with the client's name in place of the path. A message may cut it short."""
        stored = rf"({re.escape(str(self.path.parent))}/)?{self.path.name[:24]}[0-9a-f]*"
        return re.sub(stored, lambda _: self.name or "the upload", message)


def reworded(value: Any, files: list[StoredFile]) -> Any:
    """A stored value whose source and notes name the files as their owner does."""

    def reword(text: str) -> str:
        return functools.reduce(lambda so_far, file: file.reword(so_far), files, text)

    if isinstance(value, Matrix):
        source = files[0].name or (value.source and reword(value.source))
        return replace(value, source=source, notes=list(map(reword, value.notes)))
    if isinstance(value, dict):  # gene sets
        return value | {"source": files[0].name or (value["source"] and reword(value["source"]))}
    if isinstance(value, pd.DataFrame) and "notes" in value.attrs:
        value.attrs["notes"] = list(map(reword, value.attrs["notes"]))
    return value


def sample_sheet(columns: Mapping[str, list[Any]], samples: int) -> pd.DataFrame:
    for column, entries in columns.items():
        if len(entries) != samples:
            raise InputError(
                f"Column {quoted(column)} of sample_info has {len(entries):,} entries for "
                f"{samples:,} samples. Give one for each, and check variables_in."
            )
    return pd.DataFrame(columns, dtype=object)


@dataclass(frozen=True)
class StoredInput:
    folder: Path
    files: list[StoredFile]
    """The data's file, then those of any sample sheet and annotation."""
    sample_info: SampleInfo | None = None
    latest: Path | None = None
    """The current dataset of the same upload, whose sample sheet may be newer."""

    def load(self) -> Any:
        if not self.folder.is_dir():
            raise Failure(410, "request", "The dataset has been deleted. Upload it again.")
        try:
            value = reworded(read_folder(self.folder, trusted=True), self.files)
        except InputError as error:
            raise InputError(f"The stored dataset is damaged. Delete it. {error}") from error
        if not self.sample_info:
            return value
        added = sample_sheet(self.sample_info, value.n)
        if (sheet := value.sample_info) is not None:
            others = sheet.drop(columns=added.columns, errors="ignore")
            added = pd.concat([added.set_axis(sheet.index), others], axis=1)
        return replace(value, sample_info=added)

    def latest_column(self, matrix: Matrix, name: str) -> pd.Series | None:
        """A column of a newer sample sheet, in the order of the samples of `matrix`."""
        if self.latest in (None, self.folder) or name in (self.sample_info or ()):
            return None
        latest = replace(self, folder=self.latest, sample_info=None).load()
        if latest.sample_info is None or name not in latest.sample_info:
            return None
        column = latest.sample_info[name]
        if latest.samples == matrix.samples:
            return column if latest.n == matrix.n else None
        # The file may have been read with other samples since, or the other way up.
        by_name = dict(zip(latest.samples or (), column, strict=False))
        found = pd.Series([by_name.get(sample) for sample in matrix.samples or ()], dtype=object)
        return found if found.notna().any() else None


@dataclass(frozen=True)
class StoredJob:
    id: str
    kind: str
    options: dict[str, Any]
    result_file: Path
    sources: list[StoredInput]
    names: list[str | None]
    treatment_names: list[str] | None
    keyword_sources: dict[str, StoredInput] = field(default_factory=dict)

    def result(self) -> Any:
        """The library's own object. It is shared with later calls, so do not change it."""
        try:
            return unpacked(*self.result_version())
        except (InputError, FileNotFoundError):
            self.result_stat()  # Says so if it was deleted meanwhile.
            raise

    def result_version(self) -> tuple[Path, int]:
        """A key for caches. The path recurs if a deleted job's Idempotency-Key is reused."""
        return self.result_file, self.result_stat().st_mtime_ns

    def result_stat(self) -> os.stat_result:
        try:
            return self.result_file.stat()
        except FileNotFoundError:
            raise Failure(404, "request", "The job has been deleted.") from None

    @property
    def has_inputs(self) -> bool:
        """Whether none of its datasets has been deleted."""
        return all(source.folder.is_dir() for source in self.sources)

    def inputs(self) -> list[Any]:
        """The matrices or the scores, in the order of the request."""
        return [source.load() for source in self.sources]

    def keyword_inputs(self) -> dict[str, Any]:
        """Any gene sets and genes, by the name of their argument."""
        loaded = {name: source.load() for name, source in self.keyword_sources.items()}
        return {k: unpacked_sets(v) if isinstance(v, dict) else v for k, v in loaded.items()}

    def with_latest_column(self, matrices: list[Matrix], name: str) -> tuple[list[Matrix], str]:
        """The matrices with a column of sample sheets attached since the job, and its heading.

        It gets a heading of its own, since the job may have been adjusted for the old column.
        """
        pairs = zip(self.sources, matrices, strict=False)
        columns = [source.latest_column(matrix, name) for source, matrix in pairs]
        if all(column is None for column in columns):
            return matrices, name
        heading, extended = f"{name} (latest sheet)", []
        for matrix, column in zip(matrices, columns, strict=True):
            sheet = matrix.sample_info
            if sheet is None:
                sheet = pd.DataFrame(index=list(matrix.samples or range(matrix.n)))
            if (column := sheet.get(name) if column is None else column) is not None:
                matrix = replace(matrix, sample_info=sheet.assign(**{heading: column.to_numpy()}))
            extended.append(matrix)
        return extended, heading


@functools.lru_cache(maxsize=2)
def unpacked(file: Path, version: int) -> Any:
    """The last results are kept, since a page of the web client asks about one many times."""
    return unpack(file)
