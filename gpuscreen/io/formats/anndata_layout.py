"""Read AnnData's groups and arrays, which are laid out alike in HDF5 and in Zarr."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError
from gpuscreen.io.limits import check_shape, checked_sparse
from gpuscreen.io.source import Reading
from gpuscreen.matrix import Matrix, chosen_layer
from gpuscreen.parsing.gene_symbols import symbol_headings, symbols_from
from gpuscreen.runtime import storage


def _is_array(item: Any) -> bool:
    return hasattr(item, "dtype")


def checked_size(item: Any, reading: Reading, depth: int = 0) -> Any:
    """`item`, once its declared size is within limits. A data set can declare any size."""
    if _is_array(item):
        # A whole chunk is unpacked at a time, and each text becomes an object of its own.
        size = max(item.size or 0, math.prod(item.chunks or ()))
        overhead = 50 if item.dtype.kind in "OSV" else 0
        reading.allowance.spend(size * (item.dtype.itemsize + overhead))
    elif depth > 3:
        raise RecursionError("its groups are nested too deeply")
    else:
        for key in item:
            reading.allowance.spend(1 << 12)
            checked_size(item[key], reading, depth + 1)
    return item


def texts(values: Any) -> list[str]:
    return [
        item.decode() if isinstance(item, bytes) else "" if item is None else str(item)
        for item in pd.Series(values).astype(object).where(pd.notna(values), None).tolist()
    ]


def read_sparse(group: Any, kind: str, shape: Any, reading: Reading) -> Any:
    rows, columns = map(int, shape)
    data, indices, pointers = (
        checked_size(group[key], reading) for key in ("data", "indices", "indptr")
    )
    _check_real(data, reading)
    if kind not in ("csr", "csc") or {indices.dtype.kind, pointers.dtype.kind} - {"i", "u"}:
        raise ValueError("its sparse matrix is of no known kind")
    check_shape(rows, columns, reading.name, streamed=True)
    matrix = storage.read_sparse(data, indices, pointers, (rows, columns), kind)
    absent = [_absent_chunks(item) for item in (data, indices, pointers)]
    if data.size and any(absent):
        if not _could_be_zeros(matrix, data, absent[0]):
            raise EOFError("chunks of its sparse matrix are absent")
        reading.notes.append(_note_on_absent(sum(absent), 0, reading))
    return matrix


def _could_be_zeros(matrix: Any, data: Any, absent_data: int) -> bool:
    """Whether a sparse matrix makes sense with zeros in the place of its absent chunks."""
    matrix.sort_indices()
    # Lost indices or pointers put several entries in one place, or leave some out.
    if matrix.nnz != data.size or not matrix.has_canonical_format:
        return False
    if not absent_data:
        return True
    # Zeros are seldom stored. A short last chunk may hold only those; others need a precedent.
    length = (data.shards or data.chunks)[0]
    last = data[(data.size - 1) // length * length :]
    only_the_last = absent_data == 1 and data.size > length and not last.any()
    return only_the_last or matrix.nnz - np.count_nonzero(matrix.data) > absent_data * length


def _note_on_absent(count: int, value: float, reading: Reading) -> str:
    return (
        f"{reading.name} has no file for {count:,} of its chunks, which were read as {value}. "
        "Unless they held only that, copy the store again."
    )


def _absent_chunks(item: Any) -> int:
    """How many chunks have no file. Zarr omits a chunk that holds only its fill value."""
    if not hasattr(item, "store"):
        return 0
    # Zarr's nchunks_initialized takes quadratic time.
    files = (item.store.root / item.path).rglob("*")
    present = sum(file.name.lstrip("c.")[:1].isdigit() and file.is_file() for file in files)
    sides = zip(item.shape, item.shards or item.chunks, strict=True)
    return max(math.prod(-(-whole // side) for whole, side in sides) - present, 0)


def _check_real(values: Any, reading: Reading) -> None:
    if values.dtype.kind not in "biuf":
        raise InputError(f"{reading.name} holds values of type {values.dtype}. Save real numbers.")


def read_anndata(file: Any, reading: Reading) -> Matrix:
    raw = "raw/" if "raw/X" in file else "raw."  # the latter before anndata 0.7
    places = {"X": "X", "raw": raw + "X"} | {key: f"layers/{key}" for key in file.get("layers", ())}
    layers = [layer for layer, place in places.items() if place in file and _is_filled(file[place])]
    layer = chosen_layer(layers, reading.layer, reading.name, reading.notes)
    values = read_values(file[places[layer]], reading)
    axes = ["obs", raw + "var" if places[layer] == raw + "X" else "var"]
    if reading.variables_in == "rows":
        values, axes = values.T, axes[::-1]
    obs = _frame(file, axes[0], reading)
    var = _frame(file, axes[1], reading, symbols_only=not reading.names_from)
    names = var.index
    if reading.names_from:
        names = pd.Index(var[reading.choose("names_from", list(var.columns))])
    return Matrix(
        values,
        names.tolist(),
        obs.index.tolist(),
        obs if len(obs.columns) else None,
        format="AnnData" if layer == "X" else f"AnnData, layer {layer}",
        variables_in=reading.variables_in or "columns",
        symbols=symbols_from(var, names.tolist()),
    )


def _is_filled(item: Any) -> bool:
    return not _is_array(item) or bool(item.size)


def read_values(item: Any, reading: Reading) -> Any:
    if _is_array(item):
        if item.ndim != 2 or not item.size:
            raise InputError(
                f"{reading.name} holds an array of shape {item.shape}. "
                "Save real numbers in two dimensions, samples x variables."
            )
        rows, columns = item.shape
        check_shape(rows, columns, reading.name, streamed=True)
        _check_real(item, reading)
        checked_size(item, reading)
        if absent := _absent_chunks(item):
            reading.notes.append(_note_on_absent(absent, item.fill_value or 0, reading))
        return storage.read_dense(item)
    kind = item.attrs.get("encoding-type", item.attrs.get("h5sparse_format"))
    shape = item.attrs.get("shape", item.attrs.get("h5sparse_shape"))
    return checked_sparse(read_sparse(item, texts([kind])[0][:3], shape, reading), reading)


def _frame(file: Any, key: str, reading: Reading, symbols_only: bool = False) -> pd.DataFrame:
    """The annotation of one axis, as text. With `symbols_only`, other columns may be absent."""
    item = checked_size(file[key], reading)
    if not _is_array(item):
        from anndata.io import read_elem

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about older layouts, which it reads all the same
            if symbols_only:
                index = item.attrs["_index"]
                if not symbol_headings(key for key in item if key != index):
                    return pd.DataFrame(index=texts(read_elem(item[index])))
            frame = read_elem(item)
        if symbols_only:
            frame = frame[symbol_headings(frame.columns)]
        return pd.DataFrame({str(k): _cells(v) for k, v in frame.items()}, texts(frame.index))
    # Before anndata 0.7: one compound data set, with the names of categories kept elsewhere.
    records = item[()]
    columns = {}
    for field in records.dtype.names:
        cells = records[field]
        if (place := f"uns/{field}_categories") in file and cells.dtype.kind == "i":
            categories = texts(np.atleast_1d(checked_size(file[place], reading)[()]))
            cells = pd.Categorical.from_codes(cells, pd.Index(categories))
        if cells.ndim == 1:
            columns[field] = _cells(cells)
    index = list(columns.pop(records.dtype.names[0]))
    return pd.DataFrame(columns, index)


def _cells(column: Any) -> Any:
    """As text. A categorical stays one, so that numbered groups are not taken for numbers."""
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return pd.Categorical(texts(column)) if is_categorical else texts(column)
