"""The flags for printing and writing results, and what they do."""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from gpuscreen.cli.terminal import (
    add_json_flag,
    show,
    show_json_pieces,
    show_table,
    tell,
    tell_notes,
)
from gpuscreen.declare import parameters
from gpuscreen.errors import InputError
from gpuscreen.io import NetworkFormat, TableFormat, write
from gpuscreen.io.writers import EDGES_VIEWED
from gpuscreen.matrix import Matrix
from gpuscreen.report.answers import result_json
from gpuscreen.results import Result
from gpuscreen.runtime.files import EARLIER

ROWS_SHOWN = 10


def add_output(parser: argparse.ArgumentParser, *other_formats: str, report: bool = True) -> None:
    add_json_flag(parser)
    parser.add_argument("--out", metavar="DIR", help="Write the tables to this folder.")
    parser.add_argument(
        "--format",
        choices=[*get_args(TableFormat), *other_formats],
        help="The format of the files in --out. Default: tsv.",
    )
    if report:
        parser.add_argument(
            "--report", metavar="FILE", help="Write a report with figures, as one HTML file."
        )


def table_names(result_class: type) -> list[str]:
    return [name for name, field in parameters(result_class).items() if field.about.row]


class Output:
    """Where a command's results go. Make it first: it refuses a bad --out before any work."""

    def __init__(
        self, given: argparse.Namespace, inputs: Iterable[str | None], tables: Iterable[str]
    ) -> None:
        self.json: bool = given.json
        self.format: TableFormat | NetworkFormat = given.format or "tsv"
        self.is_network = self.format in get_args(NetworkFormat)
        self.inputs = [path for path in inputs if path]
        self.folder: Path | None = None
        self.files: list[str] = []
        self.page: Path | None = None
        if given.out is not None:
            suffix = "tsv" if self.is_network else self.format
            self.files = [f"{table}.{suffix}" for table in tables]
            with _destination("--out", given.out, "folder") as self.folder:
                self._check("--out", self.folder, self.files)
        elif given.format:
            raise InputError("--format is that of the tables in --out. Give --out DIR too.")
        if getattr(given, "report", None) is not None:
            with _destination("--report", given.report, "file") as self.page:
                self._check("--report", self.page.parent, [self.page.name])
            # This also protects the tables of --out, and a matrix taken for the flag's value.
            if self.page.suffix.lower() not in (".html", ".htm"):
                raise InputError(f"--report {given.report} is no web page. End its name in .html.")

    def _check(self, flag: str, folder: Path, names: Sequence[str]) -> None:
        places = (folder, *folder.parents)
        nearest = next(place for place in places if place.exists() or place.is_symlink())
        tempfile.TemporaryFile(dir=nearest).close()
        inputs = [path for path in map(Path, self.inputs) if path.exists()]
        for target in (folder / name for name in names):
            if target.exists() and (not target.is_file() or any(map(target.samefile, inputs))):
                raise InputError(
                    f"{target} is an input or a folder, and would be replaced. Give another {flag}."
                )

    def report(self, result: Result, data: Sequence[Matrix] | None = None) -> None:
        """Write the files, then print. A closed pipe, as with `| head`, then loses no file."""
        if self.folder:
            before = set(self.folder.glob("*"))
            # A network is cut short only if --max-edges asked for that.
            paths = write(
                result, self.folder, format=self.format, allow_truncated=True, inputs=self.inputs
            )
            tell(f"Wrote {', '.join(path.name for path in paths)} in {self.folder}")
            if self.is_network:
                self._tell_of_network(result)
            if moved := sorted(path.name for path in before.difference(self.folder.glob("*"))):
                tell(f"Moved {', '.join(moved)} of an earlier run to {self.folder / EARLIER}")
        if self.page:
            from gpuscreen import plots

            plots.report(result, self.page, data=data, inputs=self.inputs)
            tell(f"Wrote {self.page}")
        self.show(result)

    def _tell_of_network(self, result: Any) -> None:
        kept = len(result.edges) if hasattr(result, "n_edges") else 0
        total = getattr(result, "n_edges", 0)
        if self.format == "cytoscape":
            tell("In Cytoscape, choose File > Import > Network from File, and cytoscape.graphml.")
        if self.format == "cytoscape" and kept > EDGES_VIEWED:
            tell(
                f"The network has {EDGES_VIEWED:,} of {max(kept, total):,} edges: each gene's best."
            )
        elif kept < total:
            tell(f"The network has the strongest {kept:,} of {total:,} edges.")

    def show(self, result: Result) -> None:
        tell_notes(getattr(result, "notes", ()))
        if self.json:
            show_json_pieces(result_json(result, {}))
        else:
            show(result.summary())

    def show_top(self, top: pd.DataFrame, total: int) -> None:
        """After the summary, the first of `total` findings."""
        if self.json or top.empty:
            return
        show()
        show_table([list(top.columns), *top.itertuples(index=False)])
        if more := total - len(top):
            advice = "" if self.folder else " Add --out DIR to write them all."
            show(f"and {more:,} more.{advice}")


@contextmanager
def _destination(flag: str, text: str, what: str) -> Iterator[Path]:
    """The path that a flag names. A failure while it is checked becomes an InputError."""
    if not text:
        raise InputError(f"{flag} is empty. Name a {what}.")
    try:
        yield Path(text).expanduser()
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{flag} {text} cannot be written ({reason}). Name a {what} you may write to."
        ) from error
