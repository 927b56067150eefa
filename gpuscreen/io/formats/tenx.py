"""Read the Matrix Market files of Cell Ranger, and what its HDF5 files share with them."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.limits import check_shape, checked_sparse
from gpuscreen.io.source import Reading, refusing_damage, text_blocks
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.gene_symbols import symbols_beside
from gpuscreen.parsing.spelling import split_line
from gpuscreen.runtime import storage

MATRIX_FILE = re.compile(r"(matrix)?\.mtx(\.\w+)?$", re.IGNORECASE)

_GENES = "Gene Expression"


def files_of(matrix: Path) -> list[Path]:
    """The matrix, and the features and barcodes beside it.

    What else their names say must be part of the matrix's name, as in GSM1_features.tsv beside
    GSM1_counts.mtx. The name that says most is taken. Of two with the same words, such as
    CD45_features.tsv and CD45-_features.tsv, it is the one that starts as the matrix's does.
    """
    words = _other_words(MATRIX_FILE.sub("", matrix.name), "matrix")
    found = [matrix]
    for what in ("features|genes", "barcodes"):
        pattern = re.compile(rf"((.*?)[._-]?(?:{what}).*)\.(tsv|txt)(\.\w+)?", re.IGNORECASE)
        beside = {
            file: (len(its_words), matrix.name.startswith(name[2]), len(file.name), file.name)
            for file in matrix.parent.iterdir()
            if (name := pattern.fullmatch(file.name))
            and (its_words := _other_words(name[1], what)) in words
        }
        if not beside:
            names = " or ".join(f"{word}.tsv" for word in what.split("|"))
            raise InputError(f"There is no {names} beside {matrix.name}. Give all three files.")
        found.append(max(beside, key=beside.__getitem__))
    return found


def _other_words(name: str, role: str) -> str:
    """Those that do not give the file's role, spaced so that GSM1 is no part of GSM10."""
    rest = re.sub(rf"(.*)(?:{role})", r"\1 ", name.lower()).replace("matrix", " ")
    return " ".join(["", *re.findall(r"[^\s._-]+", rest), ""])


def read_tenx(files: list[Path], reading: Reading) -> Matrix:
    stored, features, barcodes = (replace(reading, file=file) for file in files)
    rows, cells = _rows(features), [row[0] for row in _rows(barcodes)]
    counts = _read_market(stored)
    if reading.variables_in == "columns" or (
        counts.shape == (len(cells), len(rows)) and len(cells) != len(rows)
    ):
        counts, reading = counts.T, replace(reading, variables_in="columns")
    fields = {
        field: [row[k] for row in rows]
        for k, field in enumerate(("id", "name", "feature_type"))
        if rows and all(k < len(row) for row in rows)
    }
    return labelled_counts(counts, fields, cells, reading, "10x Matrix Market")


def read_bare_matrix(reading: Reading) -> Matrix:
    if reading.variables_in is None:
        raise InputError(
            f"{reading.name} is a Matrix Market file, which has no names. Give the folder that "
            "also holds its features and barcodes, or an archive of it. To read it alone, set "
            f"{option_name('variables_in')}."
        )
    counts = _read_market(reading)
    values = checked_sparse(counts.T if reading.variables_in == "rows" else counts, reading)
    return Matrix(values, format="Matrix Market", variables_in=reading.variables_in)


def labelled_counts(
    counts: Any, fields: Mapping[str, list[str]], cells: list[str], reading: Reading, format: str
) -> Matrix:
    """`counts` is sparse, features x cells. Only features of one type are kept."""
    names = fields[reading.choose("names_from", list(fields), "id")] if fields else []
    if counts.shape != (len(names), len(cells)):
        raise InputError(
            f"{reading.name} has {len(names):,} features and {len(cells):,} barcodes for a matrix "
            f"of {counts.shape[0]:,} x {counts.shape[1]:,}. Give the files of one run."
        )
    types = list(dict.fromkeys(fields.get("feature_type", [_GENES])))
    chosen = reading.choose("layer", types, _GENES if _GENES in types else None)
    values, symbols = counts.T, fields.get("name", names)
    if others := [kind for kind in types if kind != chosen]:
        kept = [k for k, kind in enumerate(fields["feature_type"]) if kind == chosen]
        values = storage.take_variables(values.tocsr(), np.array(kept))
        names, symbols = [names[k] for k in kept], [symbols[k] for k in kept]
        reading.notes.append(
            f"Features of {reading.name} of type {some_of(others)} were left out; layer picks them."
        )
    values = checked_sparse(values, reading)
    return Matrix(
        values,
        names,
        cells,
        format=format,
        variables_in=reading.variables_in or "rows",
        symbols=symbols_beside(names, symbols),
    )


def _rows(reading: Reading) -> list[list[str]]:
    blocks = (block.decode().split("\n") for block in text_blocks(reading))
    return [split_line(line, "\t") for lines in blocks for line in lines if line.strip()]


def _read_market(reading: Reading) -> Any:
    # SciPy is given a plain copy, so that the limits on text hold here too.
    with tempfile.TemporaryDirectory(prefix="gpuscreen-") as folder:
        copy = Path(folder, "matrix.mtx")
        with copy.open("wb") as stream:
            stream.writelines(text_blocks(reading))
        with refusing_damage(reading.file):
            rows, columns, entries, _, field, symmetry = scipy.io.mminfo(copy)
            check_shape(rows, columns, reading.name, streamed=True)
            if (
                field == "complex"
                or not rows * columns
                or (symmetry != "general" and rows != columns)
            ):
                raise InputError(
                    f"{reading.name} is a {field} {symmetry} matrix of {rows:,} x {columns:,}. "
                    "Give real numbers for samples and variables."
                )
            if entries > copy.stat().st_size:
                raise EOFError(f"it declares {entries:,} entries")
            return sparse.coo_array(scipy.io.mmread(copy), dtype=np.float64)
