"""Adaptive filtering: thresholds at which what passes in every treatment is real in every one.

A variable with real edges in all treatments but one has to be lucky only once. So the mean number
of false variables at a threshold is at most the chance of that, times the variables that pass it
in all but their weakest treatment (Wang, Gui, Su, Sabatti and Owen, 2022). A false pair needs such
a variable to be lucky with one particular partner, so the familywise bound covers the pairs too.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gpuscreen.correlation.nulls.adaptive import CLASSES
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import Threshold
from gpuscreen.correlation.pairs.search import LOG_P_MARGIN, Findings, Search
from gpuscreen.correlation.pairs.treatments import PersistentSearch, TreatmentTallies
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.correlation.thresholds import error_rates, p_values
from gpuscreen.correlation.thresholds.base import Calibration, Selection, Unattainable, out_of_reach
from gpuscreen.correlation.thresholds.error_rates import ErrorRates
from gpuscreen.correlation.thresholds.fdr import step_up
from gpuscreen.correlation.thresholds.p_values import PValues, Ranked
from gpuscreen.correlation.thresholds.permutation import Shuffler, log_mean_count
from gpuscreen.engine.collectors import (
    EVERYTHING,
    Collector,
    Count,
    CountOnly,
    Strongest,
    count_only,
    deliver,
)
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile

# A treatment with fewer edges than this for each variable keeps them, and is scanned only once.
EDGES_HELD = 4
# Under fdr, with this many pairs for each variable, all that pass in every treatment are edges.
SURELY_REJECTED = 2
_SAMPLE_HITS, _MOST_DRAWN = 4, 20_000
_BISECTIONS = 60
_DEEPEST = -200.0


def select(
    search: PersistentSearch, calibration: Calibration, options: ScreenOptions, jointly: bool
) -> Selection:
    """Scan as far as the loosest thresholds that could be chosen, and then choose."""
    loosest, rate, p = None, options.error_rate, len(search.lead.rows)
    if options.rho is None:  # That at which one unrelated variable has an edge with this chance.
        loosest = float(poisson.log_any(math.log(rate), 1 / (p - 1)))
    thresholds = search.thresholds(loosest, options.min_r)
    tallies, held = TreatmentTallies(search, thresholds, []), []
    for tally, threshold in zip(tallies.each, thresholds, strict=True):
        # Where a sample shows that there are too many to hold, counting them is far quicker.
        pair_set, room = tally.pair_set, EDGES_HELD * p
        draws = min(math.ceil(_SAMPLE_HITS * pair_set.count / (room + 1)), _MOST_DRAWN)
        drawn = strongest.sample(pair_set, options.seed, draws, threshold)
        room = 0 if np.count_nonzero(drawn.r) > 2 * _SAMPLE_HITS else room
        pair_set.scan(threshold, [*tally.collectors, edges := Strongest(room)])
        held.append(edges.held() if len(edges) < room else None)
    by_treatment, permuted = _by_treatment(tallies.findings()), None
    if count := calibration.permutations:
        shuffled = search.against(calibration.shuffled_nulls)
        at = shuffled.thresholds(loosest, options.min_r)
        permuted = _permuted(shuffled, at, by_treatment.argmax(axis=0), count, options.seed)
    # Permuted screens count each variable with its own shape, and need no such care.
    filtered = jointly & (np.ones(p, bool) if permuted else ~_in_heaviest_class(search))
    false_variables, log_p = FalseVariables(by_treatment, filtered, permuted), 0.0
    if loosest is not None:
        log_p = false_variables.loosest_holding(rate, bool(options.fdr), loosest)
        thresholds = search.thresholds_beyond(log_p, options.min_r)
        if options.alpha and out_of_reach(thresholds):
            return Unattainable(search, thresholds)
    linked = [
        None if edges is not None or tally.pair_set.incomplete else tally.may_be_linked(threshold)
        for tally, edges, threshold in zip(tallies.each, held, thresholds, strict=True)
    ]
    return _Filtered(
        search,
        thresholds,
        held=held,
        linked=linked,
        false_variables=false_variables,
        log_p=log_p,
        fdr=options.fdr,
    )


class PermutedEdges(NamedTuple):
    """Each time that a variable had an edge in a permuted screen of its weakest treatment."""

    variables: np.ndarray
    log_p: Floats
    screens: int


def _permuted(
    search: Search, thresholds: list[Threshold], weakest: np.ndarray, count: int, seed: int
) -> PermutedEdges:
    found = []

    def screen(_: int, shuffled: Search) -> None:
        log_p = _by_treatment(shuffled.find(thresholds))[weakest, np.arange(len(weakest))]
        found.append((np.flatnonzero(log_p < np.inf), log_p[log_p < np.inf]))

    Shuffler(search, seed).run(screen, range(count))
    variables, log_p = map(np.concatenate, zip(*found, strict=True))
    return PermutedEdges(variables, log_p, count)


def _in_heaviest_class(search: PersistentSearch) -> np.ndarray:
    """Its variables differ so much that its p-values hold only on average over all of them.

    Those that pass by luck in one treatment are the likeliest to do so in another.
    """
    each = zip(search.pair_sets, search.positions, strict=True)
    return np.any([pair_set.rows.classes(at) == CLASSES - 1 for pair_set, at in each], axis=0)


def _by_treatment(findings: Findings) -> Floats:
    return np.array([edges.log_p for edges in findings.by_set])


def _candidate_pairs(findings: Findings) -> int:
    """No fewer than pass in all treatments but one: each is in one of any two treatments."""
    return sum(sorted(int(edges.degree.sum()) // 2 for edges in findings.by_set)[:2])


@dataclass(frozen=True, eq=False)
class FalseVariables:
    """The mean number of variables that would be reported falsely, at any threshold."""

    log_p: Floats
    """Treatments x variables."""
    filtered: np.ndarray
    """Which variables count only if they pass in the other treatments. The rest always count."""
    permuted: PermutedEdges | None

    def log_count(self, log_p: Floats) -> Floats:
        if self.permuted:
            return log_mean_count(self._counted_from, self.permuted.screens, log_p)
        counted = np.searchsorted(self._counted_from, log_p + LOG_P_MARGIN / 2, side="right")
        return poisson.log_any(log_p, self.log_p.shape[1] - 1) + np.log(np.maximum(counted, 1))

    def unfiltered(self) -> Self:
        """As for ``require="each"``."""
        return replace(self, filtered=np.zeros_like(self.filtered))

    def familywise_log_p(self, log_p: Floats) -> Floats:
        return poisson.log_at_least_one(self.log_count(log_p))

    @cached_property
    def _counted_from(self) -> Floats:
        """The sorted log p-values from which each variable, or each permuted edge, counts."""
        elsewhere = self.elsewhere(self.log_p)
        if self.permuted:
            return np.sort(np.maximum(self.permuted.log_p, elsewhere[self.permuted.variables]))
        return np.sort(elsewhere)

    def elsewhere(self, log_p: Floats) -> Floats:
        """What each variable reaches in all but its weakest treatment."""
        return np.where(self.filtered, np.sort(log_p, axis=0)[-2], -np.inf)

    @cached_property
    def candidates(self) -> Ranked:
        """The log p-values at which variables pass in every treatment."""
        everywhere = self.log_p.max(axis=0)
        everywhere = np.sort(everywhere[everywhere < np.inf])
        return Ranked(everywhere, np.arange(1, len(everywhere) + 1))

    def loosest_holding(self, rate: float, is_fdr: bool, loosest: float) -> float:
        """The largest log p-value that holds the familywise, or false discovery, `rate`."""
        allowed = -math.log1p(-rate)
        if is_fdr:
            log_p, ranks = self.candidates
            allowed = rate * ranks[self.log_count(log_p) <= np.log(rate * ranks)].max(initial=1)
        low, high = _DEEPEST, loosest
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            holds = self.log_count(np.array([middle]))[0] <= math.log(allowed)
            low, high = (middle, high) if holds else (low, middle)
        return low


@dataclass(frozen=True, eq=False, kw_only=True)
class _Filtered(Selection):
    search: PersistentSearch = field(kw_only=False)
    held: list[Pairs | None]
    """The edges that the first scan found in each treatment, if they were few."""
    linked: list[np.ndarray | None]
    """Otherwise, the variables that the second scan needs; None for all."""
    false_variables: FalseVariables
    log_p: float
    fdr: float | None

    def scan(self, collectors: Sequence[Collector]) -> Findings:
        if not self.fdr:
            return self._find(collectors)
        pairs = _PairsUnderFdr(self.search, [count := Count(), *collectors])
        findings = self._find([pairs])
        pairs.finish(self.fdr, _candidate_pairs(findings))
        return replace(findings, edges=count.total)

    def _find(self, collectors: Sequence[Collector]) -> Findings:
        tallies = TreatmentTallies(self.search, self.thresholds, collectors, self.linked)
        for tally, held, threshold in zip(tallies.each, self.held, self.thresholds, strict=True):
            if held is None:
                tally.pair_set.scan(threshold, tally.collectors)
            else:
                passed = tally.pair_set.judge(held.i, held.j, threshold).r != 0
                tally.pair_set.replay(held.where(passed), tally.collectors)
        return tallies.findings()

    def familywise_p_values(self) -> PValues:
        # An edge in every treatment makes its ends discoveries, so their p-value bounds its own.
        joint, each = self.false_variables, self.false_variables.unfiltered()
        return PValues(joint.familywise_log_p, joint.familywise_log_p, each.familywise_log_p)

    def fdr_p_values(self, fdr: float, findings: Findings, edges: Ranked) -> PValues:
        joint, each = self.false_variables, self.false_variables.unfiltered()
        return PValues(
            p_values.stepped_up(joint.log_count, joint.candidates),
            p_values.benjamini_hochberg(fdr, max(_candidate_pairs(findings), 1), edges).of_edges,
            p_values.stepped_up(each.log_count, joint.candidates),
        )

    def error_rates(self, findings: Findings, seed: int) -> ErrorRates:
        """Were each variable and pair unrelated in the treatment in which it is weakest."""
        search, joint = self.search, self.false_variables
        chances = error_rates.chances_by_class(search, self.thresholds, seed)
        if joint.permuted:
            discoveries = math.exp(joint.log_count(np.array([self.log_p - LOG_P_MARGIN]))[0])
        else:
            each = zip(search.pair_sets, chances, search.positions, strict=True)
            of_an_edge = [
                error_rates.chances_of_an_edge(pair_set, by_class)[pair_set.rows.classes(positions)]
                for pair_set, by_class, positions in each
            ]
            weakest = joint.log_p.argmax(axis=0), np.arange(len(search.lead.rows))
            counted = joint.elsewhere(_by_treatment(findings)) < np.inf
            discoveries = float(np.array(of_an_edge)[weakest] @ counted)
        per_pair = max(map(error_rates.mean_chance, search.pair_sets, chances))
        edges = per_pair * _candidate_pairs(findings)
        return ErrorRates(-math.expm1(-discoveries), discoveries, edges)


class _PairsUnderFdr(Collector):
    """Benjamini-Hochberg on the pairs that pass everywhere, out of those that pass in all but one.

    Twice as many pairs as there are variables would be rejected even at the loosest threshold, so
    no more than that wait to be judged.
    """

    floor = EVERYTHING

    def __init__(self, search: Search, collectors: Sequence[Collector]) -> None:
        self._search, self._collectors = search, collectors
        self._enough = SURELY_REJECTED * len(search.lead.rows)
        self._waiting: list[Pairs] = []
        self._seen, self._lock = 0, threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            self._seen += len(pairs.r)
            if self._seen < self._enough:
                self._waiting.append(Pairs.joined([pairs]))
                return
        deliver(pairs, tile, self._collectors)

    def count_only(self, tile: Tile) -> CountOnly | None:
        if not (theirs := count_only(self._collectors, tile)):
            return None
        return theirs._replace(up_to=lambda: theirs.up_to() if self._seen >= self._enough else 0.0)

    def finish(self, fdr: float, candidates: int) -> None:
        pairs = Pairs.joined(self._waiting)
        if self._seen < self._enough:
            log_p = self._search.log_p(self._search.edges_in_each(pairs))
            pairs = pairs.where(step_up(log_p, fdr, candidates))
        self._search.lead.replay(pairs, self._collectors)
