"""Settle where a screen cuts, in whichever way its options ask, and find what passes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuscreen.correlation import permutation, pooling, selection
from gpuscreen.correlation.calibration import HIGHEST_THRESHOLD, Calibrated, Design
from gpuscreen.correlation.pairing import Cut
from gpuscreen.correlation.permutation import Permuted
from gpuscreen.correlation.searches import Findings, Search
from gpuscreen.engine.collectors import Collector, Relay
from gpuscreen.engine.confirm import RESOLUTION


@dataclass(eq=False)
class Cutting:
    find: Callable[[Sequence[Collector]], Findings]
    """Scans, and hands the edges to collectors."""
    cuts: list[Cut]
    """One for each pairing. Under `fdr` they are final only after `find`."""
    permuted: Permuted | None = None
    attainable: bool = True


def settle(design: Design, calibrated: Calibrated) -> Cutting:
    options, search, count = design.options, calibrated.search, calibrated.permutations
    least_r = max((options.min_abs_r or 0) - RESOLUTION / 2, options.rho or 0)
    search.lead.scanner.expect(search.pairs * (1 + count + options.curve + (design.hub_degree > 1)))
    if options.rho is not None or options.given("top"):
        cutting = _fixed(design, search, least_r)
        if count:
            cutting.permuted = permutation.at_cuts(
                search, cutting.cuts, count, options.seed, design.in_each
            )
        return cutting
    permuted, posed = None, (search, design.alpha, least_r, count, options.seed)
    if calibrated.pooled:
        permuted = pooling.at_alpha(*posed)
    elif count:
        permuted = permutation.at_alpha(*posed, design.in_each)
    if options.given("fdr"):
        return _step_up(design, search, least_r, permuted)
    cuts = permuted.cuts if permuted else search.cuts(design.level, least_r)
    if any(cut.strength.min() > HIGHEST_THRESHOLD for cut in cuts):
        return unattainable(search, cuts)
    return Cutting(partial(search.find, cuts), cuts, permuted)


def unattainable(search: Search, cuts: list[Cut]) -> Cutting:
    return Cutting(partial(search.find, search.cuts(r=1.0)), cuts, attainable=False)


def _fixed(design: Design, search: Search, least_r: float) -> Cutting:
    cuts = search.cuts(r=least_r)
    if not (top := getattr(design.options, "top", None)):
        return Cutting(partial(search.find, cuts), cuts)
    pairs = selection.strongest(search.lead, top, least_r, design.options.seed)
    if len(pairs.r) == top:
        cuts = [Cut(cuts[0].strength + abs(pairs.r[-1]) - RESOLUTION / 2, least_r)]
    return Cutting(partial(search.find_in, partial(search.lead.replay, pairs)), cuts)


def _step_up(design: Design, search: Search, least_r: float, permuted: Permuted | None) -> Cutting:
    pairing, fdr = search.lead, design.alpha
    if permuted:
        # The null's far tail is in doubt, so it is scaled to hold where nothing is correlated.
        fdr *= math.exp(min(permuted.level - design.level, 0))

    def feed(collectors: Sequence[Collector]) -> None:
        if least_r:
            strong = Relay(
                lambda pairs, _: pairs.where(np.abs(pairing.r_of(pairs)[0]) > least_r), collectors
            )
            collectors = [strong]
        level = selection.benjamini_hochberg(pairing, fdr, design.options.seed, collectors)
        cuts[:] = search.cuts(level, least_r)

    # Were `feed` to refer to the Cutting, the cycle would keep the scores after the screen.
    cuts = search.cuts(design.level, least_r)
    return Cutting(partial(search.find_in, feed), cuts)
