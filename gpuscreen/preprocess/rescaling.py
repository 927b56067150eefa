"""Put raw readings on another scale: that of their logs or ranks, or of their assay plate."""

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, some_of

FEWEST_WELLS = 8


def transformed(values: np.ndarray, transform: str) -> np.ndarray:
    """Apply the `transform` option; ranks are taken down each column."""
    if transform in ("auto", "none"):
        return values
    if transform == "rank":
        return pd.DataFrame(values).rank().to_numpy().reshape(values.shape)
    floor = 0 if transform == "log2" else -1
    if (values <= floor).any():
        raise InputError(
            f"transform={transform!r} needs values above {floor}, and the smallest is "
            f"{np.nanmin(values):g}. Use {'log1p' if floor == 0 else 'rank'}, or no transform."
        )
    return np.log2(values) if transform == "log2" else np.log1p(values)


def by_plate(
    values: np.ndarray, plates: np.ndarray, in_reference: np.ndarray, transform: str
) -> tuple[np.ndarray, np.ndarray]:
    """Each value less its plate's median, and the plate's scaled median absolute deviation.

    Args:
        values: Replicates x wells.
        in_reference: The wells that set those two figures.
    """
    if transform == "rank":
        raise InputError("Ranks would erase the hits on a plate. Use transform='log2' or none.")
    wells = pd.DataFrame(transformed(values, transform).T)
    reference = wells.where(np.broadcast_to(in_reference[:, None], wells.shape))
    centre = reference.groupby(plates).transform("median")
    deviations = (reference - centre).abs().groupby(plates)
    spread = 1.4826 * deviations.transform("median")
    usable = (deviations.transform("count") >= FEWEST_WELLS) & (spread > 0)
    if len(faulty := pd.unique(plates[(wells.notna() & ~usable).any(axis=1)])):
        raise InputError(
            f"Plates {some_of(faulty.tolist())} have fewer than {FEWEST_WELLS} reference wells, "
            "or no spread among them. Widen reference, or leave those plates out with where."
        )
    return (wells - centre).to_numpy().T, spread.to_numpy().T
