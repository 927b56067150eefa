"""Settle where a screen cuts, in whichever way its options ask, and find what passes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from gpuscreen.correlation.calibration import HIGHEST_THRESHOLD, Calibrated, Design
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import Cut
from gpuscreen.correlation.pairs.search import Findings, PersistentSearch, Search
from gpuscreen.correlation.thresholds import adaptive_filtering, permutation
from gpuscreen.correlation.thresholds.permutation import Permuted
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
    false_variables: adaptive_filtering.FalseVariables | None = None
    """Where adaptive filtering or permutations judge a persistent screen."""
    level: float = 0.0
    """That at which `false_variables` had the screen cut."""
    fdr_scale: float = 1.0
    """The share of `fdr` that was spent."""


def settle(design: Design, calibrated: Calibrated) -> Cutting:
    options, search, count = design.options, calibrated.search, calibrated.permutations
    least_r = max((options.min_abs_r or 0) - RESOLUTION / 2, options.rho or 0)
    search.lead.scanner.expect(search.pairs * (scans(design, count) + options.curve))
    if _counts_false_variables(design, count):
        return _over_treatments(design, calibrated, least_r)
    # A false hub needs a false edge, so permuted screens look for those.
    shuffled = Search(search.pairings, search.family).against(calibrated.shuffled_nulls)
    if options.rho is not None or options.given("top"):
        cutting = _fixed(design, search, least_r)
        if count:
            cutting.permuted = permutation.at_cuts(shuffled, cutting.cuts, count, options.seed)
        return cutting
    permuted, cuts = None, search.cuts(design.level, least_r)
    if count:
        permuted = permutation.at_alpha(shuffled, design.alpha, least_r, count, options.seed)
        cuts = permutation.cuts_below(search, permuted.level, least_r)
    if options.fdr:
        return _step_up(design, search, least_r, permuted)
    if _out_of_reach(cuts):
        return unattainable(search, cuts)
    return Cutting(partial(search.find, cuts), cuts, permuted)


def scans(design: Design, permutations: int) -> int:
    """The most passes over all pairs that finding the edges takes."""
    return 1 + permutations + _counts_false_variables(design, permutations)


def _counts_false_variables(design: Design, permutations: int) -> bool:
    if design.kind != "persistent" or design.lowers_threshold:
        return False
    return design.jointly or bool(design.options.fdr or permutations)


def _out_of_reach(cuts: list[Cut]) -> bool:
    return any(cut.strength.min() > HIGHEST_THRESHOLD for cut in cuts)


def _over_treatments(design: Design, calibrated: Calibrated, least_r: float) -> Cutting:
    options, search = design.options, cast(PersistentSearch, calibrated.search)
    loosest = (
        None if options.rho is not None else adaptive_filtering.loosest_level(search, design.alpha)
    )
    first = adaptive_filtering.FirstScan(search, search.cuts(loosest, least_r))
    null_levels = None
    if count := calibrated.permutations:
        shuffled = search.against(calibrated.shuffled_nulls)
        null_levels = first.permuted(shuffled, shuffled.cuts(loosest, least_r), count, options.seed)
    false_variables = adaptive_filtering.FalseVariables(
        first.levels, design.jointly, null_levels, count
    )
    level, cuts = 0.0, first.cuts
    if loosest is not None:
        level = false_variables.level_for(design.alpha, bool(options.fdr), loosest)
        cuts = permutation.cuts_below(search, level, least_r)
        if options.alpha and _out_of_reach(cuts):
            return unattainable(search, cuts)
    find = partial(first.find, cuts, options.fdr)
    return Cutting(find, cuts, false_variables=false_variables, level=level)


def unattainable(search: Search, cuts: list[Cut]) -> Cutting:
    return Cutting(partial(search.find, search.cuts(r=1.0)), cuts, attainable=False)


def _fixed(design: Design, search: Search, least_r: float) -> Cutting:
    cuts = search.cuts(r=least_r)
    if not (top := getattr(design.options, "top", None)):
        return Cutting(partial(search.find, cuts), cuts)
    pairs = strongest.strongest(search.lead, top, least_r, design.options.seed)
    if len(pairs.r) == top:
        cuts = [Cut(cuts[0].strength + abs(pairs.r[-1]) - RESOLUTION / 2, least_r)]
    return Cutting(partial(search.find_in, partial(search.lead.replay, pairs)), cuts)


def _step_up(design: Design, search: Search, least_r: float, permuted: Permuted | None) -> Cutting:
    # After permutations the null's far tail is in doubt, so it is scaled to hold as they show.
    scale = math.exp(min(permuted.level - design.level, 0)) if permuted else 1.0
    pairing, fdr = search.lead, design.alpha * scale

    def feed(collectors: Sequence[Collector]) -> None:
        if least_r:
            strong = Relay(
                lambda pairs, _: pairs.where(np.abs(pairing.r_of(pairs)[0]) > least_r), collectors
            )
            collectors = [strong]
        level = strongest.benjamini_hochberg(pairing, fdr, design.options.seed, collectors)
        cuts[:] = search.cuts(level, least_r)

    # Were `feed` to refer to the Cutting, the cycle would keep the scores after the screen.
    cuts = search.cuts(design.level, least_r)
    return Cutting(partial(search.find_in, feed), cuts, fdr_scale=scale)
