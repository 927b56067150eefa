"""Keep each variable's `neighbours` strongest partners, and of those any that pass another rule."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.neighbours import Neighbours, strongest_partners
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.thresholds import fdr
from gpuscreen.correlation.thresholds.base import (
    AlreadyFound,
    Calibration,
    Controlled,
    Rule,
    Selection,
)
from gpuscreen.correlation.thresholds.error_rates import ErrorRates
from gpuscreen.correlation.thresholds.permutation import PROBE_ALPHA
from gpuscreen.engine.confirm import RESOLUTION, Pairs


@dataclass(frozen=True)
class StrongestPartners(Rule):
    cut: Rule | None = None

    @property
    def controls(self) -> Controlled:
        return self.cut.controls if self.cut else None

    def select(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        if self.cut is None:
            return self._uncut(calibration, options)
        if self.cut.controls == "fdr":
            return self._at_fdr(calibration, options)
        inner = self.cut.select(calibration, options)
        if not inner.attainable:
            return inner
        (threshold,), pair_set = inner.thresholds, calibration.search.lead
        lowest = max(threshold.strength.min(), 0 if pair_set.incomplete else threshold.r)
        search, pairs = self._search(calibration, options, float(lowest))
        pairs = pairs.where(pair_set.passes(pairs, threshold))
        return _Found(search, inner.thresholds, inner.permuted, pairs=pairs)

    def _uncut(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        search, pairs = self._search(calibration, options, 0.0)
        pairs = _above_min_r(search, pairs, options)
        weakest = np.abs(pairs.r).min(initial=1) - RESOLUTION / 2
        threshold = search.lead.threshold(r=options.min_r)
        # Permutations give only the p-values here, and weaker pairs have p-values near 1.
        probed = search.thresholds(search.family.pair_log_p(PROBE_ALPHA))
        permuted = calibration.permuted_at(probed, options.seed)
        thresholds = [threshold._replace(strength=threshold.strength + weakest)]
        return _Uncut(search, thresholds, permuted, pairs=pairs)

    def _at_fdr(self, calibration: Calibration, options: ScreenOptions) -> Selection:
        """Benjamini-Hochberg with every pair as a test, and only the neighbours as rejections.

        Cutting where the rule stops on all pairs would not do: the many true pairs that are not
        neighbours would pay for false neighbours, up to k for each unrelated variable.
        """
        pair_set, share = calibration.search.lead, fdr.share_of_rate(calibration, options)
        rate, most = options.error_rate * share, self.value * sum(map(len, pair_set.sides))
        loosest = pair_set.threshold(math.log(rate * min(most / pair_set.count, 1)))
        search, pairs = self._search(calibration, options, float(loosest.strength.min()))
        pairs = _above_min_r(search, pairs, options)
        pairs = pairs.where(fdr.step_up(pair_set.log_p(pairs), rate, pair_set.count))
        log_p = math.log(rate * max(len(pairs.r), 1) / pair_set.count)
        return _Found(search, search.thresholds(log_p, options.min_r), None, share, pairs=pairs)

    def _search(
        self, calibration: Calibration, options: ScreenOptions, lowest: float
    ) -> tuple[Search, Pairs]:
        search = calibration.search
        # Where a user names some variables, it is their partners that are wanted.
        named = search.lead.rows.data.wanted is not None
        found = strongest_partners(search.lead, int(self.value), lowest, options.seed, named)
        return _NeighbourSearch(search.pair_sets, search.family, found), found.pairs()

    def description(self, over_treatments: bool) -> str:
        kept = f"Each variable's {self.value:,} strongest partners were found exactly"
        if self.cut is None:
            return kept
        return f"{kept}. {self.cut.description(over_treatments)}"


def _above_min_r(search: Search, pairs: Pairs, options: ScreenOptions) -> Pairs:
    if not options.min_r:
        return pairs
    return pairs.where(search.lead.passes(pairs, search.lead.threshold(r=options.min_r)))


@dataclass(frozen=True, eq=False)
class _NeighbourSearch(Search):
    neighbours: Neighbours

    def ranks(self, edges: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return self.neighbours.ranks(edges)


class _Found(AlreadyFound):
    def error_rates(self, findings: Findings, seed: int) -> ErrorRates:
        """A variable has at most k false neighbours of its own, however low the threshold."""
        rates = super().error_rates(findings, seed)
        partners = cast(_NeighbourSearch, self.search).neighbours.partners
        most = sum(each.k * len(each.floors) for each in partners if each is not None)
        return rates._replace(expected_false_edges=min(rates.expected_false_edges, most))


class _Uncut(_Found):
    def error_rates(self, findings: Findings, seed: int) -> ErrorRates:
        """Unrelated variables have strongest partners too."""
        return ErrorRates(float(findings.edges > 0), len(findings.discovered), findings.edges)
