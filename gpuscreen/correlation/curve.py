"""Discoveries against the threshold, from one scan: the paper's phase transition."""

import math

import numpy as np
import pandas as pd

from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.pairs.search import Search

POINTS = 60


def saturating_log_p(partners: int, hub_degree: int) -> float:
    """That at which chance alone discovers nearly every variable."""
    return math.log(min((hub_degree + 3 * math.sqrt(hub_degree)) / partners, 0.5))


def discovery_curve(screen: PreparedScreen, search: Search) -> pd.DataFrame:
    """From the threshold that discovers nearly every variable, up to 1."""
    nulls, partners = screen.gaussian_nulls(), min(map(len, screen.sides)) - search.lead.within
    search, loosest = search.against(nulls), saturating_log_p(partners, screen.kind.edges_needed)
    found = np.sort(search.find(search.thresholds(loosest)).log_p)
    widest = max(nulls, key=lambda null: null.n)
    rho = np.linspace(widest.thresholds(loosest).item(), 1, POINTS, endpoint=False)
    log_p = widest.log_p(rho)
    observed = np.searchsorted(found, log_p)
    predicted = list(map(screen.kind.paper_family.expected_discoveries, log_p.tolist()))
    return pd.DataFrame({"rho": rho, "observed": observed, "predicted": predicted})
