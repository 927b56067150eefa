"""Find the gene symbols that a table has beside its ids."""

import re
from collections.abc import Iterable

from gpuscreen.parsing.names import count_known_symbols, has_variable_ids
from gpuscreen.parsing.spelling import MISSING, is_number

# From the surest heading to the least sure.
_HEADINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(.*[\W_])?(gene|hugo|hgnc|mgi)?[\W_]?symbols?",
        r"(pg\.|external_|associated.)?gene[\W_]?(short_)?names?([\W_]+primary\W?)?",
        r"(pg\.|ilmn_)?genes?|hugo|hgnc",
        r"description|identifier|name",
    )
]
_NO_SYMBOL = MISSING - {"nd", "nan"} | {"---"}  # nan is a gene of the fly
_WITH_ENTREZ_ID = re.compile(r"([^\s|]+)(?: \((?:\d+|Unknown)\)|\|\d+)")
_CELLS_EXAMINED = 1_000


def symbol_column(headings: list[str], among: Iterable[int]) -> int | None:
    """The column that may hold symbols, going by its heading."""
    ordered = sorted(among)[:200]
    found = (k for pattern in _HEADINGS for k in ordered if pattern.fullmatch(headings[k][-60:]))
    return next(found, None)


def symbols_in_column(heading: str, cells: list[str], ids: list[str] | None) -> list[str] | None:
    """One symbol a row, or None if the cells are other text or only repeat the ids."""
    step = len(cells) // _CELLS_EXAMINED + 1
    examined = [cell for cell in cells[::step] if cell.lower() not in _NO_SYMBOL]
    unlike = sum(" " in cell.replace(" /// ", "").replace("; ", "") for cell in examined)
    unlike += sum(bool(is_number(cell)) for cell in examined)
    known = count_known_symbols(examined)
    if cells == ids or 2 * unlike >= len(examined) or (has_variable_ids(examined) and not known):
        return None
    ids_are_symbols = count_known_symbols((ids or [])[::step]) >= max(known, 1)
    if ids_are_symbols or (_HEADINGS[-1].fullmatch(heading) and not known):
        return None
    return ["" if cell.lower() in _NO_SYMBOL else cell for cell in cells]


def symbols_in_names(names: list[str] | None) -> list[str] | None:
    """The symbols of names such as "TP53 (7157)" or "TP53|7157"."""
    if not names or not all(map(_WITH_ENTREZ_ID.fullmatch, names[:20])):
        return None
    matches = map(_WITH_ENTREZ_ID.fullmatch, names)
    return [match[1] if match and match[1] != "?" else "" for match in matches]
