"""Names and numbers as figures and reports show them."""

# Besides HTML, plotly reads %{...} as a template, and in Jupyter $...$ as mathematics.
_ESCAPES = {ord(special): f"&#{ord(special)};" for special in "&<>%$"}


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
