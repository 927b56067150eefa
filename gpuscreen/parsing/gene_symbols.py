"""Find the gene symbols in the annotation of variables."""

import re
from collections.abc import Hashable, Iterable, Sequence

import pandas as pd

from gpuscreen.parsing.names import count_known_symbols, has_variable_ids

# Headings in lower case and without punctuation, the surest first.
_HEADINGS = [
    re.compile(pattern)
    for pattern in (
        r"(gene|feature)?symbols?",
        r"(external|associated)?genenames?|featurenames?|geneshortname",
        r".*symbols?|hugo",
        r"geneassignment|ilmngene|(pg)?genes?|genenamesprimary",
    )
]
_NO_SYMBOL = frozenset({"", "-", "--", "---", ".", "NA", "N/A", "#N/A", "NaN", "nan", "NULL"})
# GCT and GEO put symbols under these, or any other text.
_VAGUE_HEADINGS = ("description", "identifier", "name")
_WITH_ENTREZ_ID = re.compile(r"([^\s|]+)(?: \((?:\d+|Unknown)\)|\|\d+)")
_CELLS_EXAMINED = 500


def symbol_headings(headings: Iterable[Hashable]) -> list[Hashable]:
    """Those that head gene symbols, the surest first."""
    bare = {heading: re.sub(r"[\W_]", "", str(heading)[:60].lower()) for heading in headings}
    found = (h for pattern in _HEADINGS for h, text in bare.items() if pattern.fullmatch(text))
    return list(dict.fromkeys(found))


def symbol_in(cell: object) -> str:
    """The symbol that a cell holds, or "". Of several, it is the first."""
    if not isinstance(cell, str):
        return ""
    if "//" in cell:
        # Affymetrix writes "A /// B", or "accession // A // title /// accession // B // title".
        fields = cell.partition("///")[0].split("//")
        cell = fields[1] if len(fields) > 1 else fields[0]
    cell = cell.strip()
    return "" if cell in _NO_SYMBOL else cell


def symbols_beside(ids: Sequence[Hashable], cells: Iterable[object]) -> list[str] | None:
    """The symbol in each cell, or None if they add nothing to the ids."""
    cells = list(cells)
    if cells == list(ids):
        return None
    symbols = list(map(symbol_in, cells))
    pairs = [(symbol, str(name)) for symbol, name in zip(symbols, ids, strict=True) if symbol]
    # Scanpy and R make a repeated symbol into a unique name by adding -1 or .1 to it.
    if all(
        name == symbol or name[:-1].rstrip("0123456789")[:-1] == symbol for symbol, name in pairs
    ):
        return None
    return symbols


def symbols_from(annotation: pd.DataFrame, ids: Sequence[Hashable]) -> list[str] | None:
    """The symbols in a table with one row for each id, if a heading shows that it has any."""
    headings = symbol_headings(annotation.columns)
    columns = dict(annotation.loc[:, annotation.columns.isin(headings)].items())
    for heading in headings:
        column = columns[heading].tolist()
        # Bioconductor's GENENAME is a title such as "tumor protein p53"; a GENE may be a number.
        if are_like_symbols(column):
            return symbols_beside(ids, column)
    return None


def are_like_symbols(cells: Sequence[object]) -> bool:
    """Whether there are some, and most are neither phrases nor numbers."""
    found = (symbol for cell in cells if (symbol := symbol_in(cell)))
    first = [symbol for symbol, _ in zip(found, range(200), strict=False)]
    return 2 * sum(" " not in symbol and not symbol.isdigit() for symbol in first) > len(first)


def symbol_column(headings: list[str], among: Iterable[int]) -> int | None:
    """The column that may hold symbols, going by its heading."""
    positions = {headings[k]: k for k in reversed(sorted(among)[:200])}
    vague = [heading for heading in positions if heading.lower() in _VAGUE_HEADINGS]
    return next((positions[str(h)] for h in [*symbol_headings(positions), *vague]), None)


def symbols_in_column(heading: str, cells: list[str], ids: list[str] | None) -> list[str] | None:
    """One symbol a row, or None if the cells are other text or only repeat the ids."""
    step = len(cells) // _CELLS_EXAMINED + 1
    if not ids or not are_like_symbols(examined := cells[::step]):
        return None
    known = count_known_symbols(examined)
    if not known and (heading.lower() in _VAGUE_HEADINGS or has_variable_ids(examined)):
        return None
    ids_are_symbols = count_known_symbols(ids[::step]) >= max(known, 1)
    return None if ids_are_symbols else symbols_beside(ids, cells)


def symbols_in_names(names: list[str] | None) -> list[str] | None:
    """The symbols of names such as "TP53 (7157)" or "TP53|7157"."""
    if not names or not all(map(_WITH_ENTREZ_ID.fullmatch, names[:20])):
        return None
    matches = map(_WITH_ENTREZ_ID.fullmatch, names)
    return [match[1] if match and match[1] != "?" else "" for match in matches]
