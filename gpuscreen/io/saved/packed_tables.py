"""How `pack` holds a plain table: each column of numbers as .npy, and the rest in the manifest.

The service packs a result before it answers. For a million edges, Parquet would take longer than
the screen did.
"""

from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

_MOST_COLUMNS = 500
_ROWS_AT_ONCE = 1 << 15  # 256 KiB: larger writes wait for huge pages, and miss the cache


class Numbers(NamedTuple):
    values: np.ndarray
    stored_as: np.dtype
    missing: "Numbers | None" = None
    """Flags, for a column of pandas' whole numbers that may be missing."""

    @property
    def narrowed(self) -> bool:
        """Whether these are int64 positions, stored in fewer bytes."""
        return self.stored_as != self.values.dtype

    def write(self, stream: IO[bytes]) -> None:
        """As a .npy file."""
        header = {"descr": self.stored_as.str, "fortran_order": False, "shape": self.values.shape}
        np.lib.format.write_array_header_1_0(stream, header)
        for start in range(0, len(self.values), _ROWS_AT_ONCE):
            piece = self.values[start : start + _ROWS_AT_ONCE]
            stream.write(np.ascontiguousarray(piece, self.stored_as).data)


class Objects(NamedTuple):
    values: np.ndarray
    at: str | None = None
    """If given, the cells are `values` taken at the positions in this other column."""


def is_plain(frame: pd.DataFrame) -> bool:
    """Whether a table is no more than named columns of NumPy's types, or of nullable integers."""
    headings = frame.columns
    return (
        0 < len(headings) <= _MOST_COLUMNS
        and all(type(heading) is str for heading in headings)
        and not (headings.has_duplicates or headings.name or frame.attrs)
        and frame.index.identical(pd.RangeIndex(len(frame)))
        and all(map(_is_plain_type, frame.dtypes))
    )


def _is_plain_type(kind: Any) -> bool:
    if isinstance(kind, np.dtype):
        return kind.kind in "biufO"
    return kind.construct_array_type() is pd.arrays.IntegerArray


def columns_of(frame: pd.DataFrame) -> dict[str, Numbers | Objects]:
    columns = {
        str(name): np.ascontiguousarray(cells.to_numpy())
        for name, cells in frame.items()
        if isinstance(cells.dtype, np.dtype)
    }

    def held(name: str) -> Numbers | Objects:
        if name not in columns:
            return _nullable(frame[name])
        return _objects(name, columns) if columns[name].dtype == object else _numbers(columns[name])

    return {name: held(name) for name in frame.columns}


def _nullable(cells: Any) -> Numbers:
    kind = cells.dtype.numpy_dtype
    return Numbers(cells.to_numpy(kind, na_value=0), kind, _numbers(cells.isna().to_numpy()))


def _numbers(values: np.ndarray) -> Numbers:
    largest = _largest(values)
    return Numbers(values, np.min_scalar_type(largest) if largest < 1 << 32 else values.dtype)


def _objects(name: str, columns: dict[str, np.ndarray]) -> Objects:
    """A column such as `source`, with each name held once if `source_index` determines it."""
    values, at = columns[name], f"{name.removesuffix('_symbol')}_index"
    if at not in columns or (largest := _largest(positions := columns[at])) >= len(values):
        return Objects(values)
    rows = np.zeros(largest + 1, np.intp)
    pieces = [slice(k, k + _ROWS_AT_ONCE) for k in range(0, len(values), _ROWS_AT_ONCE)]
    for piece in pieces:
        rows[positions[piece]] = np.arange(*piece.indices(len(values)))
    # Comparing the objects' addresses is several times quicker than comparing the objects.
    addresses = np.frombuffer(values.data, np.uintp)
    by_position = addresses[rows]
    same = all((by_position.take(positions[piece]) == addresses[piece]).all() for piece in pieces)
    return Objects(values[rows], at) if same else Objects(values)


def _largest(positions: np.ndarray) -> int:
    """The largest position. It is at least 2**63 if any is negative, or they are not int64."""
    return int(positions.view(np.uint64).max(initial=0)) if positions.dtype == np.int64 else 1 << 63
