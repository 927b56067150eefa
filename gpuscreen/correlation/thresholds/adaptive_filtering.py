"""Adaptive filtering: where to cut so that what passes in every treatment is real in every one.

A variable with real edges in all treatments but one has to be lucky only once. So the mean number
of false variables at a level is at most the chance of that, times the variables that pass the level
in all but their weakest treatment (Wang, Gui, Su, Sabatti and Owen, 2022). A false pair needs such
a variable to be lucky with one particular partner, so the familywise bound covers the pairs too.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.correlation.pairs.search import Feed, Findings, PersistentSearch, Search
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.theory.tail import Floats
from gpuscreen.correlation.thresholds.permutation import BELOW, Shuffler, log_mean_count
from gpuscreen.engine.collectors import EVERYTHING, Collector, Count, Strongest, deliver
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.tiles import Tile

# A treatment with fewer edges than this for each variable keeps them, and is scanned only once.
EDGES_HELD = 4
_BISECTIONS = 60
_DEEPEST = -200.0

NullLevels = tuple[np.ndarray, Floats]
"""Variables that had an edge in a permuted screen of their weakest treatment, and its level."""


def loosest_level(search: Search, alpha: float) -> float:
    """That at which a single unrelated variable has an edge with the chance `alpha`."""
    return float(poisson.log_any(math.log(alpha), 1 / (len(search.lead.rows) - 1)))


class FirstScan:
    """Each variable's level in each treatment, as far as the loosest cuts that could be chosen."""

    def __init__(self, search: PersistentSearch, cuts: list[Cut]) -> None:
        self._search, self.cuts = search, cuts
        self._most = EDGES_HELD * len(search.lead.rows)
        self._held = [Strongest(self._most) for _ in cuts]

        def feed(k: int, collectors: Sequence[Collector]) -> None:
            search.pairings[k].scan(cuts[k], [*collectors, self._held[k]])

        feeds = [partial(feed, k) for k in range(len(cuts))]
        self.levels = _by_treatment(search.find_in_each(feeds, cuts, None))

    def permuted(self, search: Search, cuts: list[Cut], count: int, seed: int) -> NullLevels:
        weakest, found = self.levels.argmax(axis=0), []

        def screen(_: int, shuffled: Search) -> None:
            levels = _by_treatment(shuffled.find(cuts))[weakest, np.arange(len(weakest))]
            found.append((np.flatnonzero(levels < np.inf), levels[levels < np.inf]))

        Shuffler(search, seed).run(screen, range(count))
        variables, levels = zip(*found, strict=True)
        return np.concatenate(variables), np.concatenate(levels)

    def find(self, cuts: list[Cut], fdr: float | None, collectors: Sequence[Collector]) -> Findings:
        """At `cuts`, which are no looser than those of this scan."""
        search = self._search
        feeds: list[Feed] = [
            partial(_replay, pairing, held.held(), cut)
            if len(held) < self._most
            else partial(pairing.scan, cut)
            for pairing, held, cut in zip(search.pairings, self._held, cuts, strict=True)
        ]
        if not fdr:
            return search.find_in_each(feeds, cuts, collectors)
        count = Count()
        pairs = _PairsUnderFdr(search, [count, *collectors])
        findings = search.find_in_each(feeds, cuts, [pairs])
        pairs.finish(fdr, findings.candidate_pairs)
        return replace(findings, edges=count.total)


def _by_treatment(findings: Findings) -> Floats:
    return np.array([links.level for links in findings.links])


def _replay(pairing: Pairing, held: Pairs, cut: Cut, collectors: Sequence[Collector]) -> None:
    pairing.replay(held.where(pairing.judge(held.i, held.j, cut).r != 0), collectors)


class _PairsUnderFdr(Collector):
    """Benjamini-Hochberg on the pairs that pass everywhere, out of those that pass in all but one.

    Twice as many pairs as there are variables would be rejected even at the loosest level, so no
    more than that wait to be judged.
    """

    floor = EVERYTHING

    def __init__(self, search: Search, collectors: Sequence[Collector]) -> None:
        self._search, self._collectors = search, collectors
        self._enough = 2 * len(search.lead.rows)
        self._waiting: list[Pairs] = []
        self._seen, self._lock = 0, threading.Lock()

    def add(self, pairs: Pairs, tile: Tile) -> None:
        with self._lock:
            self._seen += len(pairs.r)
            if self._seen < self._enough:
                self._waiting.append(Pairs.joined([pairs]))
                return
        deliver(pairs, tile, self._collectors)

    def finish(self, fdr: float, candidates: int) -> None:
        pairs = Pairs.joined(self._waiting)
        if self._seen < self._enough:
            pairs = pairs.where(strongest.step_up(self._search.levels(pairs), fdr, candidates))
        self._search.lead.replay(pairs, self._collectors)


@dataclass(frozen=True, eq=False)
class FalseVariables:
    """The mean number of variables that would be reported falsely, at any level."""

    levels: Floats
    """Treatments x variables."""
    jointly: bool
    """Otherwise every variable counts, whatever it does in the other treatments."""
    null_levels: NullLevels | None
    permutations: int

    def log_count(self, levels: Floats) -> Floats:
        if self.null_levels is not None:
            return log_mean_count(self._reached, self.permutations, levels)
        filtered = np.searchsorted(self._reached, levels + BELOW / 2, side="right")
        return poisson.log_any(levels, self.levels.shape[1] - 1) + np.log(np.maximum(filtered, 1))

    @cached_property
    def _reached(self) -> Floats:
        """The sorted levels from which each variable, or each permuted finding, counts."""
        elsewhere = self._elsewhere(self.levels)
        if self.null_levels is None:
            return np.sort(elsewhere)
        variables, levels = self.null_levels
        return np.sort(np.maximum(levels, elsewhere[variables]))

    def _elsewhere(self, levels: Floats) -> Floats:
        """The level that each variable reaches in all but its weakest treatment."""
        return np.sort(levels, axis=0)[-2] if self.jointly else np.full(levels.shape[1], -np.inf)

    @cached_property
    def candidates(self) -> Floats:
        """The sorted levels at which variables pass in every treatment."""
        everywhere = self.levels.max(axis=0)
        return np.sort(everywhere[everywhere < np.inf])

    def level_for(self, rate: float, is_fdr: bool, loosest: float) -> float:
        """The loosest level that holds the familywise, or false discovery, `rate`."""
        allowed = -math.log1p(-rate)
        if is_fdr:
            ranks = np.arange(1, len(self.candidates) + 1)
            passing = self.log_count(self.candidates) <= np.log(rate * ranks)
            allowed = rate * ranks[passing].max(initial=1)
        low, high = _DEEPEST, loosest
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            holds = self.log_count(np.array([middle]))[0] <= math.log(allowed)
            low, high = (middle, high) if holds else (low, middle)
        return low

    def at_cut(self, level: float, findings: Findings, chances: Floats) -> float:
        """`chances` are those of an edge for each unrelated variable, in each treatment."""
        if self.null_levels is not None:
            return math.exp(self.log_count(np.array([level - BELOW]))[0])
        counted = self._elsewhere(_by_treatment(findings)) < np.inf
        weakest = self.levels.argmax(axis=0)
        return float(chances[weakest, np.arange(len(weakest))] @ counted)
