"""Choose an object of an R file, and read it as a matrix or as a table of named columns."""

import tempfile
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.io.formats.columnar import load_text_columns, read_columnar
from gpuscreen.io.formats.r.objects import Experiment, Node, as_written, experiment_in
from gpuscreen.io.formats.r.parsing import parse
from gpuscreen.io.limits import check_shape, checked_sparse
from gpuscreen.io.source import Reading, refuse_column_options, refusing_damage, start_reading
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.gene_symbols import symbols_from
from gpuscreen.parsing.names import are_sample_ids, are_variable_ids, matched
from gpuscreen.runtime import storage

_LIST_DEPTH = 3
"""How far into lists of lists an object is looked for."""
_REMEDIES = {
    "Seurat": "saveRDS(as.SingleCellExperiment(x), file)",
    "phyloseq": "saveRDS(as(otu_table(x), 'matrix'), file)",
}

Columns = list[tuple[str, pa.Array]]


def read_r(reading: Reading) -> Matrix:
    with refusing_damage(reading.file):
        name, node = _chosen(reading, [_holds_numbers, _is_table])
        format = f"R {_kind(node)}" + (f" {name}" if name else "")
        if experiment := experiment_in(node):
            return _read_experiment(experiment, reading, format)
        if node.is_frame or (node.is_dense_matrix and _has_names_like_a_table(node)):
            with _as_arrow_file(node, reading) as table:
                return replace(read_columnar(table), format=format)
        refuse_column_options(vars(reading), reading.name)
        _note_ignored(reading, "layer", "names_from")
        values, (rows, columns) = _values(node, reading), node.dimnames()
        if reading.variables_in is None:
            _check_orientation(values.shape, rows, columns, reading.name)
        if reading.variables_in == "columns":
            return Matrix(values, columns, rows, format=format, variables_in="columns")
        return Matrix(values.T, rows, columns, format=format, variables_in="rows")


def load_r_columns(reading: Reading, row_names: Set[str]) -> tuple[list[str], list[pa.Array]]:
    """The headings, and every column as text. Among several tables, `row_names` picks one."""

    def table_of(node: Node) -> Node:
        experiment = experiment_in(node)
        return experiment.samples if experiment and row_names else node

    def lists_the_names(node: Node) -> bool:
        if not row_names or not (table := table_of(node)).is_frame:
            return False
        lists = [
            table.dimnames()[0],
            *(c["levels"].texts() or c.texts() for _, c in table.columns()),
        ]
        return any(
            2 * matched(row_names, names or ())[0].count(-1) <= len(row_names) for names in lists
        )

    def is_usable(node: Node) -> bool:
        return _is_table(table_of(node)) or (node.is_numeric and len(node.value) > 1)

    with refusing_damage(reading.file):
        _, node = _chosen(reading, [lists_the_names, is_usable])
        with _as_arrow_file(table_of(node), reading) as table:
            return load_text_columns(table)


def _chosen(reading: Reading, tests: list[Callable[[Node], bool]]) -> tuple[str, Node]:
    """The object that `sheet` names, or the only one to pass the first test that any passes."""
    objects = {
        path: node
        for name, item in parse(reading).items()
        if not name.startswith(".")
        for path, node in _within(name, Node(item), _LIST_DEPTH)
    }
    passing = [[name for name, node in objects.items() if test(node)] for test in tests]
    usable = [name for name in objects if any(name in names for names in passing)]
    if not usable:
        raise _nothing_usable(objects, reading.name)
    if usable == [""]:
        _note_ignored(reading, "sheet")
        return "", objects[""]
    name = reading.choose("sheet", usable if reading.sheet else next(filter(None, passing)))
    if reading.sheet is None and len(objects) > 1:
        reading.notes.append(f"Of the objects in {reading.name}, {quoted(name)} was read.")
    return name, objects[name]


def _within(name: str, node: Node, depth: int) -> Iterator[tuple[str, Node]]:
    """The object, or the members of a list under names such as "study/counts"."""
    is_list = node.type.name == "VEC" and not node.is_frame and not experiment_in(node)
    if not (depth and is_list and node.value):
        yield name, node
        return
    for key, member in node.members():
        yield from _within(f"{name}/{key}" if name else key, member, depth - 1)


def _is_table(node: Node) -> bool:
    return node.is_frame or node.is_dense_matrix


def _holds_numbers(node: Node) -> bool:
    if node.is_frame:
        return any(column.is_numeric for _, column in node.columns())
    return node.is_numeric if node.is_dense_matrix else node.is_matrix or bool(experiment_in(node))


def _has_names_like_a_table(matrix: Node) -> bool:
    return all(matrix.dimnames()) or matrix.type.name == "STR"


def _kind(node: Node) -> str:
    if node.classes:
        return node.classes[0][:60]
    if node.is_vector:
        return "matrix" if node.is_matrix else "array" if node["dim"] else "vector"
    return {"VEC": "list", "CLO": "function", "ENV": "environment"}.get(node.type.name, "object")


def _nothing_usable(objects: dict[str, Node], name: str) -> InputError:
    kinds = list(dict.fromkeys(map(_kind, objects.values())))
    known = (command for kind, command in _REMEDIES.items() if kind in kinds)
    return InputError(
        f"{name} holds no matrix or table that can be read here. Its R objects are: "
        f"{some_of(kinds, 6) or 'none'}. In R, save the values with "
        f"{next(known, 'saveRDS(as.matrix(x), file)')}."
    )


def _note_ignored(reading: Reading, *options: str) -> None:
    for option in options:
        if getattr(reading, option):
            reading.notes.append(f"{option} does not apply to {reading.name}, and was ignored.")


def _check_orientation(
    shape: tuple[int, int], rows: list[str] | None, columns: list[str] | None, name: str
) -> None:
    """Bioconductor has variables in rows, but most else in R has them in columns."""
    in_rows = are_variable_ids(rows, columns) or are_sample_ids(columns)
    in_columns = are_variable_ids(columns, rows) or are_sample_ids(rows)
    if in_columns or not (in_rows or shape[0] >= 2 * shape[1]):
        raise InputError(
            f"{name} has {shape[0]:,} rows and {shape[1]:,} columns, and its variables could be in "
            f"either. Set {option_name('variables_in')} to 'columns' if each row is a sample, or "
            "to 'rows' if each row is a variable."
        )


def _read_experiment(experiment: Experiment, reading: Reading, format: str) -> Matrix:
    refuse_column_options(vars(reading), reading.name)
    if reading.variables_in == "columns":
        raise InputError(
            f"The rows of {reading.name} are its variables. Leave out "
            f"{option_name('variables_in')}."
        )
    if not (assays := list(experiment.assays)):
        raise InputError(f"{reading.name} has no assays. Save it with its values.")
    layer = reading.choose("layer", assays, assays[0])
    if reading.layer is None and len(assays) > 1:
        reading.notes.append(
            f"Assay {quoted(layer)} of {reading.name} was read. It also holds "
            f"{some_of(assays[1:], 8)}; layer picks one of those."
        )
    values = _values(experiment.assays[layer], reading)
    rows, columns = experiment.assays[layer].dimnames()
    variables, samples = experiment.variable_names or rows, experiment.sample_names or columns
    features = _as_text(experiment.variables, reading)
    if reading.names_from:
        variables = features[reading.choose("names_from", list(features.columns))].tolist()
    info = _as_text(experiment.samples, reading)
    return Matrix(
        values.T,
        variables,
        samples,
        info.set_axis(samples or range(len(info))) if len(info.columns) else None,
        format=format if layer == assays[0] else f"{format}, layer {layer}",
        variables_in="rows",
        symbols=symbols_from(features, variables or range(len(features))),
    )


def _values(node: Node, reading: Reading) -> Any:
    """A matrix of any kind, as R has it."""
    if node.is_frame and node.columns() and all(c.is_numeric for _, c in node.columns()):
        check_shape(len(node.columns()[0][1].value), len(node.columns()), reading.name)
        return np.array([column.numbers() for _, column in node.columns()]).T
    kind = _kind(node)
    is_dense = (node.is_dense_matrix and node.type.name != "STR") or kind == "dgeMatrix"
    if not is_dense and kind not in ("dgCMatrix", "dgRMatrix", "dgTMatrix"):
        raise InputError(
            f"{reading.name} keeps its values in an R {quoted(kind)}, which is not read. In R, "
            "convert them with as.matrix(x) or as(x, 'dgCMatrix'), and save them again."
        )
    shape = rows, columns = tuple((node["Dim"] or node["dim"]).value.tolist())
    if min(shape) < 1:
        raise InputError(
            f"{reading.name} holds a matrix of {rows:,} x {columns:,}. Save its values."
        )
    check_shape(rows, columns, reading.name, streamed=not is_dense)
    entries = (node["x"] or node).numbers()
    if is_dense:
        return entries.reshape(shape, order="F")
    if kind == "dgTMatrix":
        values = sparse.coo_array((entries, (node["i"].value, node["j"].value)), shape)
    else:
        places, layout = (node["i"], "csc") if kind == "dgCMatrix" else (node["j"], "csr")
        values = storage.read_sparse(
            entries, places.value, node["p"].value, (rows, columns), layout
        )
    return checked_sparse(values, reading)


def _frame_columns(frame: Node) -> tuple[Columns, list[str]]:
    """The columns with one value a row, and the headings of those that hold lists or tables."""
    plain, nested = [], []
    for heading, column in frame.columns() if frame.is_frame else ():
        is_wide = column.is_matrix and column.is_vector and column["dim"].value[1] != 1
        if column.is_vector and not is_wide:
            plain.append((heading, column.cells()))
        else:
            nested.append(heading)
    return plain, nested


def _as_text(frame: Node, reading: Reading) -> pd.DataFrame:
    """A factor stays categorical, so that numbered groups are not taken for numbers."""
    texts: dict[str, Any] = {}
    for heading, cells in _frame_columns(frame)[0]:
        reading.allowance.spend(8 * len(cells))
        if pa.types.is_dictionary(cells.type):
            labels = np.array([*cells.dictionary.to_pylist(), ""], object)
            texts[heading] = pd.Categorical(labels[cells.indices.fill_null(-1).to_numpy()])
        else:
            texts[heading] = cells.cast(pa.string()).fill_null("").to_pylist()
    return pd.DataFrame(texts)


def _table_columns(node: Node, reading: Reading) -> Columns:
    """The columns that write.csv would give a data frame, a matrix or a vector."""
    if node.is_frame:
        rows, (columns, nested) = node.dimnames()[0], _frame_columns(node)
        if nested:
            reading.notes.append(
                f"Columns of {reading.name} that hold lists or tables were left out: "
                f"{some_of(nested, 6)}."
            )
    elif node.is_matrix:
        height, width = node["dim"].value.tolist()
        check_shape(height, width, reading.name)
        if min(height, width) < 0 or height * width != len(node.value):
            raise ValueError("its matrix does not fit its dimensions")
        reading.allowance.spend(200 * width)
        rows, headings = node.dimnames()
        if node.type.name == "STR":
            cells = node.cells()
            parts = [cells.slice(k * height, height) for k in range(width)]
        else:
            parts = list(map(as_written, node.numbers().reshape(width, height)))
        columns = list(zip(headings or [f"V{k + 1}" for k in range(width)], parts, strict=True))
    else:
        rows, columns = node["names"].texts(), [("values", node.cells())]
    return [("", pa.array(rows, pa.string())), *columns] if rows else columns


@contextmanager
def _as_arrow_file(node: Node, reading: Reading) -> Iterator[Reading]:
    """The table in a temporary file, so that its columns get their roles by the usual rules."""
    columns = _table_columns(node, reading)
    table = pa.table([cells for _, cells in columns], [heading for heading, _ in columns])
    with tempfile.TemporaryDirectory(prefix="gpuscreen-") as folder:
        file = Path(folder, reading.name)
        with pa.OSFile(bytes(file), "wb") as sink, pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        yield replace(reading, file=file, allowance=start_reading(file).allowance)
