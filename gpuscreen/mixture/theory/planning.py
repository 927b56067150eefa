"""How many replicates does each stage need?

The study has two stages: a screen that cuts n cases to a capacity, and a discovery stage on fresh
measurements of those. Signals have one size, and N replicates multiply it by the root of N.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.declare import About, check_keywords, parameters
from gpuscreen.errors import InputError, percent
from gpuscreen.mixture.options import Fdr, Mdr, as_list
from gpuscreen.mixture.theory.phases import discovery_boundary
from gpuscreen.results import Notes, Result

_MOST_PLANS = 1000
_CAPACITIES_TRIED = 60
_MOST_COUNTS_TRIED = 100_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class _Choice:
    capacity: Annotated[int, About("The cases that enter the second stage; n means no screen.")]
    effect: Annotated[float, About("The signals' size in one replicate, in null SDs.")]
    screening_replicates: Annotated[int, About("Replicates of every case in the screen, if any.")]
    discovery_replicates: Annotated[int, About("Replicates of each survivor in the second stage.")]
    cost: Annotated[float, About("The cost of both stages.")]
    retention: Annotated[float, About("The share of signals that survive the screen.")]
    power: Annotated[float, About("The share of all signals that are claimed in the end.")]
    attainable: Annotated[bool, About("False if the budget forced fewer replicates than needed.")]


@dataclass(frozen=True, kw_only=True)
class Plan(_Choice):
    screening_needed: Annotated[float, About("Replicates that meet the target, unrounded.")]
    discovery_needed: Annotated[float, About("The same for stage two, if no signal is lost.")]
    kappa: Annotated[float, About("The screen shrinks the cases by a factor n^kappa.")]
    beta: Annotated[float, About("The sparsity among the survivors.")]
    paper_screening: Annotated[float, About("Cai and Sun's asymptotic count for the screen.")]
    paper_classification: Annotated[float, About("Theirs for claiming all the signals.")]
    paper_discovery: Annotated[float, About("Theirs for claiming one.")]
    paper_retention: Annotated[float, About("What their screen, rounded up, really retains.")]
    paper_power: Annotated[float, About("What their second stage, rounded up, really claims.")]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Design(Result, _Choice):
    """The best plan for the weakest effect given, and the others that were weighed."""

    tag = "mixture.design"

    n: Annotated[int, About("The cases in the first stage.")]
    signals: Annotated[float, About("How many of them were taken to be signals.")]
    promise: Annotated[str, About("What is claimed, and on what assumptions.")]
    plans: Annotated[pd.DataFrame, About("For each effect: each capacity, and the best.", row=Plan)]
    notes: Notes

    def headline(self) -> str:
        short = "" if self.attainable else ", which is the most that the budget allows"
        return (
            f"{self._steps}; that should find {percent(self.power)} of the signals{short}, "
            "if the noise is normal and fresh in every replicate."
        )

    def summary(self) -> str:
        return f"{self._steps}, at a cost of {self.cost:,.6g}.\n{self.promise}"

    @property
    def _steps(self) -> str:
        tested = _times(self.discovery_replicates)
        if not self.screening_replicates:
            verdict = "One stage is enough" if self.attainable else "Use one stage"
            return f"{verdict}: measure all {self.capacity:,} cases {tested}"
        return (
            f"Measure every case {_times(self.screening_replicates)}, keep {self.capacity:,} "
            f"({percent(self.retention)} of signals), and measure those {tested}"
        )


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def design(
    *,
    n: Annotated[int, About("The cases in the first stage.", at_least=2, at_most=10**12)],
    signals: Annotated[float, About("How many of them are signals.", at_least=1)],
    effect: Annotated[
        float | Sequence[float],
        About("The signals' size in one replicate, in null SDs.", at_least=0.001, at_most=100),
    ],
    capacity: Annotated[
        int | Sequence[int] | None,
        About("The most cases that may enter the second stage; fewer may cost less.", at_least=2),
    ] = None,
    mdr: Mdr = 0.05,
    fdr: Fdr = 0.05,
    budget: Annotated[float | None, About("The most that may be spent.", above=0)] = None,
    screening_cost: Annotated[
        float, About("The cost of one measurement in the screen.", at_least=1e-12, at_most=10**12)
    ] = 1.0,
    discovery_cost: Annotated[
        float, About("The cost of one in the second stage.", at_least=1e-12, at_most=10**12)
    ] = 1.0,
    two_sided: Annotated[bool, About("Whether the signals' direction is unknown.")] = False,
) -> Design:
    """The replicates with which each stage loses at most `mdr` of the signals.

    The cheapest plan that meets the targets is chosen. If none fits the budget, the most powerful
    one that does is, and `attainable` is False.

    Examples
    --------
    >>> plan = design(n=51840, signals=451, effect=1, capacity=4000)
    >>> plan.screening_replicates, plan.discovery_replicates
    (10, 18)
    """
    given = check_keywords(design, locals())
    n, effects, capacities = given["n"], as_list(given["effect"]), as_list(given["capacity"])
    capacities = [min(size, n) for size in capacities]
    if not all(signals < size for size in [n, *capacities]):
        raise InputError(f"signals ({signals:,g}) must be below capacity and n ({n:,}).")
    ceiling = max(capacities, default=n)
    sizes = np.unique(np.geomspace(math.floor(signals) + 1, n, _CAPACITIES_TRIED).round())
    tried = sizes[sizes <= ceiling].astype(int).tolist()
    if len(capacities or tried) * len(effects) > _MOST_PLANS:
        raise InputError(f"That makes more than {_MOST_PLANS:,} plans. Give fewer effects.")

    study = _Study(n, signals, mdr, fdr, (screening_cost, discovery_cost), two_sided)
    plans: list[Plan] = []
    for each in effects:
        cheapest, cost = study.cheapest(each, ceiling)
        # If the targets are out of reach, any size may be the most powerful.
        others = tried if not capacities or cost > (budget or math.inf) else []
        weighed = dict.fromkeys([*capacities, *others, cheapest])
        plans += filter(None, (study.plan(size, each, budget or math.inf) for size in weighed))
    if not plans:
        least = min(study.cost(size, int(size < n), 1) for size in [*tried, ceiling])
        raise InputError(f"The budget does not cover one replicate. Give at least {least:,.6g}.")
    best = min(
        plans, key=lambda p: (p.effect, not p.attainable, p.cost if p.attainable else -p.power)
    )

    promise = (
        f"{percent(best.power)} of signals of {best.effect:g} null SD are then claimed, at a false "
        f"discovery rate of {percent(fdr)}, if the noise is normal and fresh in every replicate."
    )
    if not best.attainable:
        least = study.cheapest(best.effect, ceiling)[1]
        promise = f"The targets are unattainable: they cost {least:,.6g}. {promise}"
    note = "An effect estimated from the best hits of a pilot is overstated, and so is the power."
    fields = {name: getattr(best, name) for name in parameters(_Choice)}
    fields |= {"n": n, "signals": given["signals"], "plans": pd.DataFrame(plans)}
    return Design(**fields, promise=promise, notes=[note])


def screening_replicates(
    n: int, signals: float, capacity: int, effect: float, mdr: float, two_sided: bool
) -> float:
    """The unrounded replicates with which `capacity` cases hold all but `mdr` of the signals."""
    if capacity >= n:
        return 0.0
    room = capacity - (1 - mdr) * signals
    return _replicates(room / (n - signals), effect, mdr, two_sided) if room > 0 else math.inf


def _replicates(null_share: Any, effect: float, mdr: float, two_sided: bool) -> Any:
    """With these, a cut that passes `null_share` of the nulls misses `mdr` of the signals."""
    separation = -special.ndtri(np.minimum(null_share, 1) / (1 + two_sided)) - special.ndtri(mdr)
    return (np.maximum(separation, 0) / effect) ** 2


@dataclass(frozen=True)
class _Study:
    n: int
    signals: float
    mdr: float
    fdr: float
    costs: tuple[float, float]
    two_sided: bool

    def cost(self, capacity: Any, first: Any, second: Any) -> Any:
        return self.costs[0] * self.n * first + self.costs[1] * capacity * second

    def discovery_needed(self, capacity: Any, effect: float, retention: Any = 1) -> Any:
        signals = self.signals * retention
        false_share = self.fdr / (1 - self.fdr) * (1 - self.mdr) * signals / (capacity - signals)
        return _replicates(false_share, effect, self.mdr, self.two_sided)

    def discovery_replicates(self, capacity: Any, effect: float) -> Any:
        """Allowing that nulls take the places of the signals which a screen loses."""
        retention = np.where(capacity < self.n, 1 - self.mdr, 1)
        return np.maximum(np.ceil(self.discovery_needed(capacity, effect, retention)), 1)

    def cheapest(self, effect: float, ceiling: int) -> tuple[int, float]:
        """The size of the second stage, up to `ceiling`, that meets the targets for least cost.

        With a given number of screening replicates, it is best to keep no more cases than needed.
        """
        n, signals, fewest = self.n, self.signals, math.floor(self.signals) + 1
        most = screening_replicates(n, signals, fewest, effect, self.mdr, self.two_sided) + 1
        first = np.linspace(1, math.ceil(most), min(math.ceil(most), _MOST_COUNTS_TRIED)).round()
        passing = special.ndtr(-special.ndtri(self.mdr) - effect * np.sqrt(first))
        sizes = np.ceil((1 - self.mdr) * signals + (n - signals) * passing * (1 + self.two_sided))
        sizes, first = np.append(np.clip(sizes, fewest, n), n), np.append(first, 0)
        second = self.discovery_replicates(sizes, effect)
        costs = np.where(sizes <= ceiling, self.cost(sizes, first, second), np.inf)
        return int(sizes[costs.argmin()]), float(costs.min())

    def _passing(self, size: Any, too_many: Callable[[Any, Any], Any]) -> Any:
        """The share of signals beyond the lowest cut at which not `too_many(nulls, signals)`."""
        low, high = np.zeros_like(size) - (0 if self.two_sided else 30), size + 30.0
        for _ in range(44):
            cut = (low + high) / 2
            signals = special.ndtr(size - cut) + self.two_sided * special.ndtr(-size - cut)
            raise_it = too_many((1 + self.two_sided) * special.ndtr(-cut), signals)
            low, high = np.where(raise_it, cut, low), np.where(raise_it, high, cut)
        return signals

    def plan(self, capacity: int, effect: float, budget: float) -> Plan | None:
        """The plan that meets the targets, or else the best within the budget, if there is one."""
        n, signals = self.n, self.signals
        needed = screening_replicates(n, signals, capacity, effect, self.mdr, self.two_sided)
        fewest = int(capacity < n)
        first = np.array([max(math.ceil(needed), fewest)], float)
        second = np.array([self.discovery_replicates(capacity, effect)])
        attainable = bool(self.cost(capacity, first[0], second[0]) <= budget)
        if not attainable:
            first = np.unique(np.geomspace(1, max(first[0], 1), 200).round()) * fewest
            second = (budget - self.cost(capacity, first, 0)) // self.cost(capacity, 0, 1)
            first, second = first[second >= 1], second[second >= 1]
            if not len(first):
                return None
        kappa, beta = math.log(n / capacity, n), math.log(capacity / signals, capacity)
        paper = 2 * math.log(n / capacity) / effect**2, 2 * math.log(capacity / signals) / effect**2
        # The paper's counts are judged in the same pass, as the last element.
        sizes = effect * np.sqrt(np.column_stack([[first, second], np.ceil(paper)]))
        retention = self._passing(sizes[0], lambda v, s: (n - signals) * v + signals * s > capacity)
        entering = signals * np.append(retention[:-1], 1)
        odds = (capacity - entering) / entering * (1 - self.fdr) / self.fdr
        claimed = self._passing(sizes[1], lambda v, s: odds * v > s)
        power = (retention * claimed)[:-1]
        best = power.argmax()
        return Plan(
            capacity=capacity,
            effect=effect,
            screening_replicates=int(first[best]),
            discovery_replicates=int(second[best]),
            cost=float(self.cost(capacity, first[best], second[best])),
            retention=float(retention[best]),
            power=float(power[best]),
            attainable=attainable,
            screening_needed=needed,
            discovery_needed=float(self.discovery_needed(capacity, effect)),
            kappa=kappa,
            beta=beta,
            paper_screening=paper[0],
            paper_classification=paper[1],
            paper_discovery=2 * discovery_boundary(beta, 1) * math.log(capacity) / effect**2,
            paper_retention=float(retention[-1]),
            paper_power=float(claimed[-1]),
        )
