"""Discoveries against the threshold, from one scan: the paper's phase transition."""

import math

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import Design
from gpuscreen.correlation.pairs.search import Search
from gpuscreen.correlation.tables import frame

POINTS = 60


def saturating_level(partners: int, hub_degree: int) -> float:
    """The level at which chance alone discovers nearly every variable."""
    return math.log(min((hub_degree + 3 * math.sqrt(hub_degree)) / partners, 0.5))


def discovery_curve(design: Design, search: Search) -> pd.DataFrame:
    """From the saturating level up to 1."""
    nulls = design.gaussians()
    partners = min(map(len, design.sides)) - (design.kind != "cross")
    level = saturating_level(partners, design.hub_degree)
    search = search.against(nulls)
    found = np.sort(search.find(search.cuts(level)).levels)
    widest = max(nulls, key=lambda null: null.n)
    rho = np.linspace(widest.thresholds(level).item(), 1, POINTS, endpoint=False)
    levels = widest.levels(rho)
    predicted = [design.paper_family.expected_discoveries(at) for at in levels.tolist()]
    return frame({"rho": rho, "observed": np.searchsorted(found, levels), "predicted": predicted})
