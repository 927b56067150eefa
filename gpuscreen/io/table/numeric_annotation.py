"""Notice a column of numeric annotation that would pass for a sample.

One column of gene lengths among log intensities makes every pair of genes look correlated.
"""

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.columns import Columns

_FEWEST_ROWS, _MOST_ROWS = 100, 1_000
_FEWEST_SAMPLES, _MOST_SAMPLES = 4, 9
_AGREEING, _DISAGREEING, _CLEARLY_LESS = 0.8, 0.5, 0.15
"""Rank correlations with the samples' median."""
_LARGER = 10


def check_for_numeric_annotation(columns: Columns, values: np.ndarray, reading: Reading) -> None:
    """Refuse columns that are unlike the samples both in their heading and in their values.

    Such values do not follow the samples from row to row, although the samples agree with each
    other or are far smaller. If `skip_columns` is given, this is a note and not an error.
    """
    rows, width = values.shape
    header, oddly_headed = columns.header, columns.oddly_headed
    if not (header and oddly_headed) or rows < _FEWEST_ROWS or width < _FEWEST_SAMPLES:
        return
    doubted = np.searchsorted(columns.values, oddly_headed)
    spread = np.unique(np.linspace(0, width - 1, _MOST_SAMPLES + 2).round().astype(int))
    part = np.nan_to_num(values[:: -(-rows // _MOST_ROWS)][:, np.append(doubted, spread)])
    part = np.column_stack([part, np.median(part[:, len(doubted) :], axis=1)])
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant column agrees with none
        agreement = np.nan_to_num(np.corrcoef(pd.DataFrame(part).rank().to_numpy().T)[-1, :-1])
    sizes = np.quantile(np.abs(part[:, :-1]), 0.9, axis=0)
    suspects, usual = slice(len(doubted)), slice(len(doubted), None)
    larger = (sizes[suspects] > _LARGER * np.median(sizes[usual])) & (np.median(sizes[usual]) > 0)
    typical = np.median(agreement[usual])
    odd = (agreement[suspects] < _DISAGREEING) & (larger | (typical > _AGREEING))
    odd |= larger & (agreement[suspects] < typical - _CLEARLY_LESS)  # counts do rise with length
    if not odd.any():
        return
    shown = some_of([header[k] for k in np.compress(odd, oddly_headed)], 12)
    found = f"Columns of {reading.name} differ from the samples in heading and in values: {shown}."
    if not reading.skip_columns:
        raise InputError(
            f"{found} If they are annotation, list them in {option_name('skip_columns')}. If they "
            "are samples, set that to 'none'."
        )
    reading.notes.append(f"{found} They were read as samples.")
