"""Names and numbers as figures and reports show them."""

from itertools import repeat

import pandas as pd

# Besides HTML, plotly reads %{...} as a template, and in Jupyter $...$ as mathematics.
_ESCAPES = {ord(special): f"&#{ord(special)};" for special in "&<>%$"}
_HUBS_NAMED, _ROOM_FOR_HUBS = 3, 27


def shortened(name: object, most: int = 40) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most - 1]}…"


def escaped(name: object, most: int | None = 40) -> str:
    """Text that plotly shows as it is. Every name in a trace or a layout passes through here."""
    return (str(name) if most is None else shortened(name, most)).translate(_ESCAPES)


def r_text(r: float, digits: int = 3) -> str:
    """With further digits where rounding would pass a correlation off as perfect."""
    while digits < 9 and round(abs(r), digits) == 1 > round(abs(r), 9):
        digits += 1
    return f"{r:.{digits}f}"


def gene_name(name: object, symbol: str | None, with_id: bool = True) -> str:
    """The symbol where there is one, followed by the id unless room is short."""
    if not symbol or symbol == name:
        return str(name)
    return f"{symbol} ({name})" if with_id else symbol


def gene_names(table: pd.DataFrame, heading: str = "variable", with_id: bool = True) -> list[str]:
    """`gene_name` for a column of a result's table."""
    symbols = table.get("symbol" if heading == "variable" else f"{heading}_symbol", repeat(None))
    return [gene_name(*pair, with_id) for pair in zip(table[heading], symbols, strict=False)]


def hub_names(modules: pd.DataFrame) -> list[str]:
    """For an axis: as many of each module's hubs as there is room for, then its number."""

    def first_hubs(hubs: str) -> str:
        names = hubs.split(", ")
        lists = (", ".join(names[:count]) for count in range(_HUBS_NAMED, 0, -1))
        fitting = next((each for each in lists if len(each) <= _ROOM_FOR_HUBS), names[0])
        return escaped(fitting, _ROOM_FOR_HUBS)

    each = zip(modules["module"], modules["hubs"], strict=True)
    return [f"{first_hubs(hubs)}  <b>{number}</b>" for number, hubs in each]


def first_of(shown: int, total: int, what: str) -> str:
    """A sentence to add to a caption, if some are not shown."""
    return f" The first {shown:,} of {total:,} {what} are shown." if shown < total else ""
