"""The histogram of correlations among random pairs, which a result keeps for its plots."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from gpuscreen.declare import About

BINS = 80
REACH_IN_SDS = 5
# Rank correlations fall on the very edges of bins, where rounding would differ between devices.
_NUDGE = 1e-7


@dataclass(frozen=True, kw_only=True)
class Background:
    """The correlations of pairs drawn at random. A missing value counts as its variable's mean."""

    effective_n: Annotated[int, About("The samples, less one for each term regressed out.")]
    pairs: Annotated[int, About("The pairs drawn.")]
    reach: Annotated[float, About("The bins are equal, and span r from -reach to reach.")]
    counts: Annotated[list[int], About("The pairs in each bin.")]

    @classmethod
    def of(cls, r: np.ndarray, inflation: float, effective_n: int) -> Self:
        sd = math.sqrt(max(inflation, 1) / (effective_n - 1))
        reach = min(float(f"{REACH_IN_SDS * sd:.2g}"), 1.0)
        # The first and last of these bins take what is out of reach.
        places = r * (BINS / 2 / reach) + (BINS / 2 + 1 + _NUDGE)
        np.clip(places, reach == 1, BINS + (reach < 1), out=places)
        counts = np.bincount(places.astype(np.intp), minlength=BINS + 2)[1:-1]
        return cls(effective_n=effective_n, pairs=len(r), reach=reach, counts=counts.tolist())
