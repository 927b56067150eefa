"""Find the gene symbols that a table has beside its ids."""

import re
from collections.abc import Iterable

from gpuscreen.parsing.gene_symbols import are_like_symbols, symbol_headings, symbols_beside
from gpuscreen.parsing.names import count_known_symbols, has_variable_ids

# GCT and GEO put symbols under these, or any other text.
_VAGUE_HEADINGS = ("description", "identifier", "name")
_WITH_ENTREZ_ID = re.compile(r"([^\s|]+)(?: \((?:\d+|Unknown)\)|\|\d+)")
_CELLS_EXAMINED = 500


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
