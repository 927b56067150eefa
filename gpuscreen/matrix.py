"""The labelled matrix that every reader returns and every screen takes."""

import math
import re
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.parsing.gene_symbols import symbols_from
from gpuscreen.parsing.names import (
    VARIABLE_WORDS,
    are_sample_ids,
    are_variable_ids,
    heads_variables,
    position,
    spellings,
)
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import Array, is_sparse, on_gpu

MOST_A_SIDE = 100_000_000
MOST_VALUES = 2 * 10**12


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """Values as samples x variables, with their names where they have any.

    Attributes:
        values: A NumPy or CuPy array of real numbers, with NaN where a value is missing. Sparse
            values stay a SciPy array if they would take over 256 MiB when dense.
        variables: One name a column, or None. Names may repeat.
        samples: One name a row, or None.
        sample_info: One row a sample, such as its treatment; matched by name if it is indexed so.
        notes: What the reader did or noticed; screens repeat these in their results.
        source: The name of the file that was read.
        digest: ``sha256:`` and the hash of that file's bytes.
        format: That file's format, in words.
        variables_in: Whether it had its variables in "rows" or in "columns".
        symbols: The gene symbol of each variable, with "" where it has none; or None.
    """

    tag = "matrix"

    values: Array
    variables: Sequence[Hashable] | None = None
    samples: Sequence[Hashable] | None = None
    sample_info: pd.DataFrame | None = None
    notes: Sequence[str] = ()
    source: str | None = None
    digest: str | None = None
    format: str | None = None
    variables_in: str | None = None
    symbols: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", _numeric_array(self.values))
        for name in ("variables", "samples", "symbols"):
            if hasattr(labels := getattr(self, name), "tolist"):
                object.__setattr__(self, name, labels.tolist())
        for what, labels, size, axis in (
            ("variable names", self.variables, self.p, "variables"),
            ("symbols", self.symbols, self.p, "variables"),
            ("sample names", self.samples, self.n, "samples"),
            ("rows of sample_info", self.sample_info, self.n, "samples"),
        ):
            if labels is not None and len(labels) != size:
                raise InputError(
                    f"There are {len(labels):,} {what} for {size:,} {axis}. Give one for each, "
                    "and check whether the variables are in rows or in columns."
                )
        if self.sample_info is not None:
            object.__setattr__(
                self, "sample_info", self.in_sample_order(self.sample_info, "sample_info")
            )

    def __repr__(self) -> str:
        origin = f" from {self.source}" if self.source else ""
        size = f"Matrix of {self.n:,} samples x {self.p:,} variables{origin}"
        return "\n".join([size, *(f"Note: {note}" for note in self.notes)])

    @property
    def n(self) -> int:
        """The number of samples."""
        return self.values.shape[0]

    @property
    def p(self) -> int:
        """The number of variables."""
        return self.values.shape[1]

    def in_sample_order(self, table: pd.DataFrame, what: str) -> pd.DataFrame:
        """A row for each sample: by name if the table's rows and the samples have names."""
        names, rows = list(map(str, self.samples or ())), table.index.map(str)
        # Numbers that name no sample are what pandas leaves of the rows' positions.
        numbered = table.index.dtype.kind in "iu" and not rows.isin(names).any()
        if names and not numbered and _labels(table.index) is not None:
            if rows.tolist() == names:
                return table
            if absent := sorted(set(names) - set(rows)) or rows[rows.duplicated()].tolist():
                raise InputError(
                    f"{what} does not have exactly one row for {some_of(absent)}. Index it by "
                    "sample name, or give it with no index, in the order of the samples."
                )
            return table.iloc[rows.get_indexer(pd.Index(names))]
        if len(table) != self.n:
            raise InputError(
                f"{what} has {len(table):,} values for {self.n:,} samples. Give one for each."
            )
        if numbered and not names and set(table.index) == set(range(self.n)):
            return table.sort_index()
        return table

    def take_samples(self, chosen: Any) -> Self:
        """The samples at these positions, or those for which a mask is true."""
        if isinstance(chosen, pd.Series) and chosen.dtype.kind == "b":
            chosen = self.in_sample_order(chosen.to_frame(), "The mask").iloc[:, 0]
        try:
            positions = np.arange(self.n)[np.asarray(chosen) if len(chosen) else []]
        except (IndexError, TypeError) as error:
            raise InputError(
                f"Those are not samples of this matrix ({error}). Give positions below "
                f"{self.n:,}, or one True or False a sample."
            ) from error
        info = self.sample_info
        samples = None if self.samples is None else [self.samples[k] for k in positions]
        rows = pd.RangeIndex(len(positions)) if samples is None else pd.Index(samples)
        return replace(
            self,
            values=storage.take_samples(self.values, positions),
            samples=samples,
            sample_info=None if info is None else info.iloc[positions].set_axis(rows),
        )

    def name_samples(self, positions: np.ndarray) -> str:
        """Name some samples for a message."""
        names = self.samples or range(self.n)
        return some_of([names[k] for k in positions.tolist()])

    def cell(self, sample: int, variable: int) -> str:
        """Name a cell for a message."""
        variable_name = variable if self.variables is None else self.variables[variable]
        sample_name = sample if self.samples is None else self.samples[sample]
        place = f"variable {quoted(variable_name)}, sample {quoted(sample_name)}"
        return f"{place} of {self.source}" if self.source else place


def as_matrix(data: Any, layer: str | None = None) -> Matrix:
    """Accept a Matrix, a pandas or polars DataFrame, an AnnData, or a dense or sparse array.

    All are samples x variables. `layer` picks a layer of an AnnData, or its "raw".
    """
    if layer is not None and not is_anndata(data):
        raise InputError(
            f"layer picks the values of an AnnData, and this is a {type(data).__name__}. Leave it "
            "out. For a file, give it to gs.read."
        )
    if isinstance(data, Matrix):
        return data
    if isinstance(data, str | PathLike):
        raise InputError(f"Got a path instead of a matrix. Read it first: gs.read({str(data)!r}).")
    if isinstance(data, pd.DataFrame):
        matrix = Matrix(_frame_values(data), _labels(data.columns), _labels(data.index))
        _check_orientation(matrix, "The DataFrame", str(data.index.name or ""))
    elif _is_a(data, "polars", "DataFrame"):
        _check_orientation(matrix := _from_polars(data), "The DataFrame")
    elif is_anndata(data):
        matrix = from_anndata(data, layer)
    else:
        matrix = Matrix(data)
    return matrix


def as_matrices(
    data: Sequence[Any], matched: Literal["samples", "variables"], layer: str | None = None
) -> list[Matrix]:
    """Matrices whose samples, or variables, are to be matched by name.

    The numbers 0, 1, 2... that pandas gives by default are names only beside a selection of them.
    `layer` is taken from each AnnData, and is refused if there is none.
    """
    has_layers = any(map(is_anndata, data))
    matrices = [
        as_matrix(item, layer if is_anndata(item) or not has_layers else None) for item in data
    ]
    if not all(isinstance(item, pd.DataFrame) for item in data):
        return matrices
    labels = [item.index if matched == "samples" else item.columns for item in data]
    numbered = [len(index) for index in labels if _labels(index) is None]
    named = [index for index in labels if _labels(index) is not None]
    if numbered and named and all(_are_row_numbers(index, min(numbered)) for index in named):
        return [replace(m, **{matched: index}) for m, index in zip(matrices, labels, strict=True)]
    return matrices


def _are_row_numbers(labels: Any, rows: int) -> bool:
    """Whether pandas could have left these after filtering or sorting so many numbered rows."""
    index = pd.Index(labels)
    return index.dtype.kind in "iu" and bool(index.isin(range(rows)).all())


def _check_orientation(matrix: Matrix, name: str, row_heading: str = "") -> None:
    """Refuse labels that show the variables to be in rows, by the rules that files are read by."""
    if are_variable_ids(matrix.samples, matrix.variables):
        evidence = f"rows named like variables: {some_of(matrix.samples or ())}"
    elif are_sample_ids(matrix.variables):
        evidence = f"columns named like samples: {some_of(matrix.variables or ())}"
    elif heads_variables(row_heading):
        evidence = f"rows headed {quoted(row_heading)}"
    else:
        return
    raise InputError(
        f"{name} has {evidence}. Rows must be samples and columns variables, so transpose it, as "
        "in data.T. If its rows really are samples, pass gs.Matrix(values, variables, samples)."
    )


def check_extent(n: int, p: int, name: str) -> None:
    """The limit on any matrix, however it is stored."""
    if max(n, p) > MOST_A_SIDE or int(n) * int(p) > MOST_VALUES:
        raise InputError(
            f"{name} has {n:,} x {p:,} values, over the limit of {MOST_A_SIDE:,} a side or "
            f"{MOST_VALUES:.0e} in all. Keep fewer samples or variables."
        )


def check_fits(n: int, p: int, name: str) -> None:
    """Refuse, before any memory is spent on it, a shape that must be dense and in memory."""
    needed, limit = 8 * int(n) * int(p), memory.total_bytes() / 2
    if needed > limit:
        raise InputError(
            f"{name} has {n:,} x {p:,} values, which take {needed / 2**30:,.1f} GiB when dense. "
            f"The limit is half of this machine's memory, {limit / 2**30:,.1f} GiB. "
            "Keep fewer samples or variables."
        )


def _is_a(data: object, module: str, kind: str) -> bool:
    # Whoever holds such an object has imported its library, so it need not be imported here.
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def _from_polars(frame: Any) -> Matrix:
    """polars has no index, so a first column of text names the samples."""
    samples = None
    text = [name for name, kind in frame.schema.items() if not _is_polars_number(kind)]
    if text and text == frame.columns[:1] and not re.search(VARIABLE_WORDS, text[0].lower()):
        samples, frame, text = frame[text[0]].to_list(), frame.drop(text), []
    if text:
        raise _not_numeric(text, "first column")
    return Matrix(frame.cast(float).to_numpy(), frame.columns, samples)


def _is_polars_number(kind: Any) -> bool:
    return kind.is_numeric() or kind.to_python() is bool


def is_anndata(data: object) -> bool:
    """Whether it is an AnnData, or the `raw` of one."""
    return _is_a(data, "anndata", "AnnData") or _is_a(data, "anndata", "Raw")


def chosen_layer(layers: Sequence[str], wanted: str | None, name: str, notes: list[str]) -> str:
    """Which values of an AnnData to read, in a file or in memory. X is first, if there is one."""
    if not layers:
        raise InputError(f"{name} has no X and no layers. Give one that holds its values.")
    if wanted is not None:
        matches = spellings(str(wanted), layers)
    else:
        matches = ["X"] if "X" in layers else list(layers)
    if len(matches) != 1:
        raise InputError(
            f"{name} has no {'X' if wanted is None else quoted(wanted)}; it holds "
            f"{some_of(layers, 12)}. Set {option_name('layer')} to one of these."
        )
    if wanted is None and len(layers) > 1:
        notes.append(
            f"{name} was read from X. It also holds {some_of(layers[1:], 8)}; "
            "layer picks one of those."
        )
    return matches[0]


def from_anndata(
    data: Any, layer: str | None, names_from: str | None = None, variables_in: str | None = None
) -> Matrix:
    """An AnnData or its `raw` in memory, with the options that `read` has for .h5ad."""
    if _is_a(data, "anndata", "Raw"):
        obs, holders = data._adata.obs, {"raw": data}
    else:
        obs, holders = data.obs, {"X": data, "raw": data.raw}
    held = {key: (item.X, item.var) for key, item in holders.items() if item is not None}
    held |= {key: (item, data.var) for key, item in getattr(data, "layers", {}).items() if key}
    notes: list[str] = []
    layers = [key for key, (values, _) in held.items() if values is not None]
    layer = chosen_layer(layers, layer, "The AnnData", notes)
    values, var = storage.loaded(held[layer][0]), held[layer][1]
    if variables_in == "rows":
        values, obs, var = values.T, var, obs
    names = var.index.tolist()
    if names_from:
        column = position(names_from, var.columns, "the columns of the AnnData's var")
        names = var.iloc[:, column].astype(object).fillna("").map(str).tolist()
    matrix = Matrix(
        values,
        names,
        obs.index.tolist(),
        obs.copy() if len(obs.columns) else None,
        notes,
        format="AnnData" if layer == "X" else f"AnnData, layer {layer}",
        symbols=symbols_from(var, names),
    )
    if variables_in is None:
        _check_orientation(matrix, "The AnnData")
    return matrix


def _labels(index: pd.Index) -> list[Hashable] | None:
    """The names in `index`, or None where pandas only numbered the positions."""
    unnamed = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    return None if unnamed else index.tolist()


def _frame_values(frame: pd.DataFrame) -> np.ndarray:
    dtypes = frame.dtypes
    if all(dtype.kind in "biuf" for dtype in dtypes.unique()):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan)
    raise _not_numeric(
        [name for name, dtype in dtypes.items() if dtype.kind not in "biuf"], "index"
    )


def _not_numeric(columns: list[Hashable], place_of_names: str) -> InputError:
    return InputError(
        f"The DataFrame has columns that are not numeric: {some_of(columns)}. Convert or drop "
        f"them, or make the sample names its {place_of_names}. Rows must be samples and columns "
        "variables."
    )


def _kept_sparse(values: Any) -> Any:
    from scipy import sparse

    if values.format not in ("csr", "csc"):
        return sparse.csc_array(values)
    if isinstance(values, sparse.sparray):
        return values
    return (sparse.csr_array if values.format == "csr" else sparse.csc_array)(values)


def _numeric_array(values: Any) -> Array:
    if any(_is_a(values, "cupyx.scipy.sparse", kind) for kind in ("spmatrix", "sparray")):
        values = values.get()
    if is_sparse(values):
        check_extent(values.shape[0], math.prod(values.shape[1:]), "The sparse matrix")
        large = values.ndim == 2 and 8 * math.prod(values.shape) > storage.DENSE_UP_TO
        values = _kept_sparse(values) if large else values.toarray()
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if not on_gpu(values) and not is_sparse(values):
        try:
            values = np.asarray(values)
            if values.dtype.kind in "OUS":
                values = values.astype(np.float64)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(
                f"The values are not a table of numbers ({error}). "
                "Give rows of equal length that hold numbers only."
            ) from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"The values have type {values.dtype}. Give real numbers.")
    if values.ndim != 2:
        raise InputError(
            f"The values have shape {values.shape}. Give a two-dimensional array, "
            "samples x variables; for a single variable use values.reshape(-1, 1)."
        )
    return values
