"""Parse an upload into the form in which a dataset is stored."""

import functools
import itertools
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from gpuscreen.demo import demo_matrix
from gpuscreen.errors import InputError
from gpuscreen.io import pack, read, read_table, unpack
from gpuscreen.io.annotation import with_annotation
from gpuscreen.io.facts import matrix_facts
from gpuscreen.io.gene_lists import READERS
from gpuscreen.io.limits import further_shape_check
from gpuscreen.io.sample_sheets import with_sample_sheet
from gpuscreen.io.saved import is_packed, write_folder
from gpuscreen.io.source import refusing_damage
from gpuscreen.matrix import Matrix
from gpuscreen.results import plain
from gpuscreen_api.compute import gene_lists
from gpuscreen_api.compute.stored import StoredFile, reworded
from gpuscreen_api.failures import as_failure, over_limit

_ROWS_SHOWN, _LEVELS_SHOWN, COLUMNS_SHOWN = 5, 50, 200


def parse(
    file: StoredFile,
    attached: dict[str, StoredFile],
    holds: str,
    reading: dict[str, Any],
    most_values: int,
    memory_limit: str | None,
    folder: Path,
) -> dict[str, Any]:
    """Read the data, with any sample sheet and annotation, into a new `folder`, and describe it."""
    files = [file, *attached.values()]
    check_size = functools.partial(_check_size, most_values)
    further_shape_check.set(check_size)
    try:
        value = _read(file.path, holds, reading, memory_limit)
        if isinstance(value, Matrix):
            check_size(value.n, value.p, file.path.name)
        value = _with_attached(value, attached)
    except InputError as error:
        failure = as_failure(error)
        for each in files:
            failure.detail = each.reword(failure.detail)
        raise failure from None
    write_folder(value, folder)
    value = reworded(value, files)
    facts = gene_lists.facts_of_sets(value) if holds == "gene_sets" else _facts(value)
    return facts | {"holds": holds} if holds in READERS else facts


def pack_demo(file: Path) -> None:
    pack(demo_matrix(), file)


def _check_size(most: int, rows: int, columns: int, name: str) -> None:
    if rows * columns > most:
        what = f"{name} has {rows:,} x {columns:,} values, over the limit of {most:,}"
        raise over_limit(413, "max_matrix_values", what, "Keep fewer samples or variables")


def _read(file: Path, holds: str, reading: dict[str, Any], memory_limit: str | None) -> Any:
    if holds in READERS:
        if reading:
            raise InputError(f"{min(reading)} is for a matrix, not for {holds}. Leave it out.")
        return gene_lists.read(file, holds)
    if is_packed(file):
        return _unpacked_data(file, reading)
    if holds == "matrix":
        return read(file, memory_limit=memory_limit, **reading)
    if reading.keys() - {"sheet"}:
        raise _for_a_matrix("Those reading options are")
    return read_table(file, **reading)


def _with_attached(value: Any, attached: dict[str, StoredFile]) -> Any:
    if attached and not isinstance(value, Matrix):
        raise _for_a_matrix("A sample sheet is" if "sample_sheet" in attached else "Annotation is")
    if annotation := attached.get("annotation"):
        value = with_annotation(value, annotation.path)
    if sheet := attached.get("sample_sheet"):
        value = with_sample_sheet(value, sheet.path)
    return value


def _for_a_matrix(subject: str) -> InputError:
    return InputError(f"{subject} for a matrix, not for scores. Give groups or outcome too.")


def _unpacked_data(file: Path, reading: dict[str, Any]) -> Any:
    if reading:
        raise InputError(f"{file.name} is packed, so it takes no {min(reading)}. Leave it out.")
    value = unpack(file)
    is_scores = isinstance(value, np.ndarray) and value.ndim and value.size in value.shape
    if not (is_scores or isinstance(value, Matrix | pd.DataFrame | pd.Series)):
        raise InputError(
            f"{file.name} holds a {type(value).__name__}. Pack a Matrix, or a table or a list of "
            "scores."
        )
    if isinstance(value, Matrix):
        with refusing_damage(file):
            msgspec.convert(
                [value.source, value.digest, value.format, value.variables_in], list[str | None]
            )
            msgspec.convert(value.notes, list[str])
            msgspec.convert(value.symbols, list[str] | None)
            for names in (value.variables, value.samples):
                set(() if names is None else names[:])  # A list, of things that can be names.
    return value


def _facts(value: Any) -> dict[str, Any]:
    if not isinstance(value, Matrix):
        table = pd.DataFrame(value.ravel() if isinstance(value, np.ndarray) else value)
        shown = table.iloc[:_ROWS_SHOWN, :COLUMNS_SHOWN].rename(columns=str)
        return {
            "holds": "table",
            "n": len(table),
            "p": table.shape[1],
            "notes": list(map(str, table.attrs.get("notes", []))),
            "columns": [
                {"name": name, "type": "number" if kind.kind in "iuf" else "text"}
                for name, kind in shown.dtypes.items()
            ],
            "head": plain(shown),
        }
    if not value.n * value.p:
        raise InputError("The matrix has no values. Give some samples and variables.")
    facts = matrix_facts(value)
    del facts["source"], facts["digest"]
    info = dict(itertools.islice(facts["sample_info"].items(), COLUMNS_SHOWN))
    return facts | {
        "holds": "matrix",
        "sample_info": {
            name: dict(itertools.islice(levels.items(), _LEVELS_SHOWN))
            for name, levels in info.items()
        },
        "sample_info_levels": {name: len(levels) for name, levels in info.items()},
    }
