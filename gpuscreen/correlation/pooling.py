"""The rate of false hubs or persistent variables, from a few permuted screens.

Such a finding is a coincidence of k edges at one variable, and each of those comes from shuffling
another partner or treatment. So they may be taken from different screens: B screens show the
coincidences of B^k. Counting them gives an unbiased estimate of the mean number of false findings.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from gpuscreen.correlation.pairing import Cut
from gpuscreen.correlation.permutation import BELOW, Permuted, Shuffler, cuts_below
from gpuscreen.correlation.searches import HubSearch, Search
from gpuscreen.engine.collectors import Strongest

# Screens look as far up as the level at which theory expects this share of them to err.
_PROBE_ALPHA = 0.5

Ends = tuple[np.ndarray, np.ndarray]
"""The variable at each of some ends of edges, and the level of the edge."""


def at_alpha(search: Search, alpha: float, least_r: float, count: int, seed: int) -> Permuted:
    """The cuts that about `alpha` of screens pass."""
    probe = search.family.pair_level(max(_PROBE_ALPHA, alpha))
    cuts, found = search.cuts(probe), {}

    def screen(draw: int, shuffled: Search) -> None:
        found[draw] = _ends(shuffled, cuts)

    Shuffler(search, seed).run(screen, range(count))
    by_treatment = [
        _joined([found[draw][k] for draw in range(count)]) for k in range(len(search.pairings))
    ]
    degree = search.degree if isinstance(search, HubSearch) else None
    edges = degree or len(by_treatment)

    def chance(ends: np.ndarray) -> np.ndarray:
        """Each end would be in a given screen with a chance of 1 / count."""
        if degree is None:
            return ends / count
        return special.bdtrc(degree - 1, np.maximum(ends, degree - 1), 1 / count)

    levels, gains = _coincidences(by_treatment, chance)
    # As in any permutation test, the real screen counts as one coincidence more.
    errors = -np.expm1(-np.cumsum(np.append(max(float(count) ** -edges, 1e-300), gains)))
    allowed = np.searchsorted(errors, alpha, side="right") - 1
    level = float(np.append(levels, probe)[allowed])
    rate = float(errors[np.searchsorted(levels, level - BELOW / 2)])
    return Permuted(
        level,
        cuts_below(search, level, least_r),
        rate,
        discoveries=-math.log1p(-rate),
        edges=search.family.expected_edges(search.family.pair_level(rate)),
        of_variables=lambda at: np.log(errors[np.searchsorted(levels, at + BELOW / 2, "right")]),
    )


def _ends(search: Search, cuts: list[Cut]) -> list[Ends]:
    """For hubs, both ends of every edge. For each treatment, the best edge of each variable."""
    if isinstance(search, HubSearch):
        search.lead.scan(cuts[0], [kept := Strongest(None)])
        pairs = kept.pairs()
        return [(np.append(pairs.i, pairs.j), np.tile(search.lead.levels(pairs), 2))]
    levels = (links.level for links in search.find(cuts).links)
    return [(np.flatnonzero(own < np.inf), own[own < np.inf]) for own in levels]


def _joined(parts: list[Ends]) -> Ends:
    variables, levels = zip(*parts, strict=True)
    return np.concatenate(variables), np.concatenate(levels)


def _coincidences(
    by_treatment: list[Ends], chance: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The rising levels at which a variable gets likelier to be a finding, and by how much.

    `chance` is that of passing in one treatment, given the ends that a variable has in it.
    """
    variables, levels = _joined(by_treatment)
    treatments = np.repeat(np.arange(len(by_treatment)), [len(own) for own, _ in by_treatment])
    order = np.lexsort((levels, variables))
    variables, levels, treatments = variables[order], levels[order], treatments[order]
    firsts, passing = np.searchsorted(variables, variables), np.ones(len(order))
    for treatment in range(len(by_treatment)):
        seen = np.append(0, np.cumsum(treatments == treatment))
        ends = seen[1:] - seen[firsts]
        passing *= chance(np.arange(ends.max(initial=0) + 1))[ends]
    gains = np.where(firsts == np.arange(len(order)), passing, np.diff(passing, prepend=0))
    rising = np.flatnonzero(gains > 0)
    rising = rising[np.argsort(levels[rising])]
    return levels[rising], gains[rising]
