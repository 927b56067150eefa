"""Find a variable by its name."""

import difflib
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of


def only(name: Hashable, names: Sequence[Hashable] | pd.Series, among: str) -> int:
    """The position of `name` in `names`. Case is ignored unless it tells two apart."""
    text, wanted = pd.Index(list(map(str, names)), dtype=object), str(name)
    places = np.flatnonzero(text == wanted)
    if not len(places):
        places = np.flatnonzero(text.str.casefold() == wanted.casefold())
    if len(places) > 1:
        raise InputError(
            f"{len(places)} variables are named {quoted(wanted)}. Give the index of one."
        )
    if not len(places):
        close = difflib.get_close_matches(wanted[:60], text[:30_000])
        raise InputError(
            f"{quoted(wanted)} is not among {among}. "
            + (f"Did you mean {some_of(close)}?" if close else "Check the name.")
        )
    return int(places[0])
