"""Read a table of ids and gene symbols, and match it to the variables of a matrix."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.archives import unpacked
from gpuscreen.io.formats.geo import platform_columns
from gpuscreen.io.named_columns import named_columns
from gpuscreen.io.source import Reading, start_reading, text_blocks
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.gene_symbols import are_like_symbols, symbol_headings, symbol_in
from gpuscreen.parsing.spelling import is_whole
from gpuscreen.runtime.files import PathName

_ENSEMBL_VERSION = re.compile(r"(ENS[A-Z]*\d+|[NX][MRP]_\d+)\.\d+(_\d+)?(_PAR_Y)?")
_PLATFORM_TABLE = re.compile(rb"!platform_table_begin[^\n]*\n", re.IGNORECASE)
_LEAST_SHARE = 0.1
"""Of the variables. Fewer matches suggest another platform, species or kind of id."""


def with_annotation(matrix: Matrix, path: PathName) -> Matrix:
    """The matrix with the `symbols` that a table gives its variables, in place of any it had."""
    with unpacked(start_reading(path)) as (reading, kind):
        columns = _columns(reading, kind)
    name, source = reading.name, matrix.source or "the matrix"
    if not matrix.variables:
        raise InputError(
            f"The variables of {source} have no names, so {name} cannot be matched to them. "
            "Give a matrix with ids."
        )
    variables = [str(variable) for variable in matrix.variables]
    ids = _unversioned(variables)
    wanted = set(ids) - {""}

    def matches(heading: str) -> int:
        return len(wanted.intersection(_unversioned(columns[heading].unique().to_pylist())))

    # Row numbers would match many Entrez ids.
    unnumbered = [key for key, cells in columns.items() if not _are_row_numbers(key, cells)]
    id_heading = max(unnumbered or columns, key=matches)
    listed = columns[id_heading].to_pylist()
    keys = _unversioned(listed)
    found = wanted.intersection(keys)
    if not found or len(found) < _LEAST_SHARE * len(wanted):
        raise InputError(
            f"{name} lists only {len(found):,} of the {len(wanted):,} ids of {source}. Those are "
            f"like {some_of(variables[:3])}, and its own are like {some_of(listed[:3])}. Give "
            "the annotation of this platform or species, with the same kind of id."
        )
    heading = _symbol_heading(columns, id_heading, name)
    symbol_of: dict[str, str] = {}
    ambiguous = set()
    for key, cell in zip(keys, columns[heading].to_pylist(), strict=True):
        symbol = symbol_in(cell) if key in wanted else ""
        if symbol and symbol_of.setdefault(key, symbol) != symbol:
            ambiguous.add(key)
    symbols = [symbol_of.get(key, "") for key in ids]
    note = (
        f"Column {quoted(heading)} of {name} gave a symbol to {sum(map(bool, symbols)):,} of the "
        f"{matrix.p:,} variables: {len(set(symbol_of.values())):,} genes."
    )
    if ambiguous:
        note += f" Ids listed with several symbols got the first: {len(ambiguous):,}."
    adds_nothing = all(symbol in ("", key) for symbol, key in zip(symbols, ids, strict=True))
    if adds_nothing:
        note = f"{name} has no symbol for the variables of {source} that differs from its id."
    return replace(
        matrix,
        symbols=matrix.symbols if adds_nothing else symbols,
        notes=[*matrix.notes, *reading.notes, note],
    )


def _columns(reading: Reading, kind: str) -> Mapping[str, pa.Array]:
    """The table, which GEO puts below a description of the platform, and above any samples."""
    if kind == "text":
        blocks = text_blocks(replace(reading, notes=[]))
        start = next(blocks, b"")
        if start.lstrip().startswith(b"^") or _PLATFORM_TABLE.search(start):
            text = bytearray(start)
            while b"!platform_table_end" not in start and (start := next(blocks, b"")):
                text += start
            if len(parts := _PLATFORM_TABLE.split(text, 1)) == 2:
                table = bytes(parts[1]).partition(b"!platform_table_end")[0]
                if columns := platform_columns(table, every_column=True):
                    return columns
            raise InputError(f"{reading.name} has no table of a platform. Download its full table.")
        blocks.close()
    columns = named_columns(reading, kind, frozenset())
    if len(columns) == 2 and not symbol_headings(columns):
        # Two columns of text may have no header, and one that is taken for a row matches nothing.
        return {
            f"column {k}": pa.concat_arrays([pa.array([heading], cells.type), cells])
            for k, (heading, cells) in enumerate(columns.items(), 1)
        }
    return columns


def _are_row_numbers(heading: str, cells: pa.Array) -> bool:
    """Whether pandas or R could have put this column before the others."""
    first = [cell for cell in cells[:20].to_pylist() if is_whole(cell)]
    unheaded = heading in ("column 1", "X", "Unnamed: 0")
    return unheaded and first in (
        [str(k + start) for k in range(len(first) or 1)] for start in (0, 1)
    )


def _unversioned(ids: Iterable[str]) -> list[str]:
    return [
        found[1] if "." in key and (found := _ENSEMBL_VERSION.fullmatch(key)) else key
        for key in ids
    ]


def _symbol_heading(columns: Mapping[str, pa.Array], id_heading: str, name: str) -> str:
    """That of the column headed like symbols, or of the only other column."""
    others: Sequence[str] = [heading for heading in columns if heading != id_heading]
    headed = map(str, symbol_headings(columns))
    for heading in [*headed, *others] if len(others) == 1 else headed:
        # A column of ids may be headed "gene", but one headed "symbol" is what it says.
        is_ids = (
            heading == id_heading
            and "symbol" not in heading.lower()
            and "name" not in heading.lower()
        )
        if not is_ids and are_like_symbols(columns[heading].to_pylist()):
            return heading
    raise InputError(
        f"{name} has ids in {quoted(id_heading)}, but no column that is evidently their symbols: "
        f"it has {some_of(list(columns), 8)}. Head that column 'symbol'."
    )
