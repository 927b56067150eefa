"""What the mixture studies share: scenarios, their error rates, and the bands those must meet."""

import argparse
import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.discovery import discovery_of
from gpuscreen.mixture.options import FitOptions
from gpuscreen.mixture.screening import screen_of

LEVEL = 0.05

Rng = np.random.Generator
Sampler = Callable[[Rng, int], np.ndarray]
Band = tuple[float, float]


class Sample(NamedTuple):
    data: Any
    is_signal: np.ndarray
    options: Mapping[str, Any] = {}


class Rate(NamedTuple):
    mean: float
    error: float

    def within(self, band: Band) -> bool:
        """Bands are widened by three standard errors."""
        return band[0] - 3 * self.error <= self.mean <= band[1] + 3 * self.error


Counts = dict[str, tuple[float, float]]
"""What one run adds to the numerator and the denominator of each rate."""


@dataclass(frozen=True)
class Scenario:
    name: str
    runs: int
    run: Callable[[Rng], Counts]
    bands: Mapping[str, Band] = field(default_factory=dict)

    def measure(self, runs: int | None = None) -> dict[str, Rate]:
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        counts = [self.run(rng) for _ in range(runs or self.runs)]
        return {name: _ratio(np.array([c[name] for c in counts], float)) for name in counts[0]}

    def missed_bands(self, rates: Mapping[str, Rate]) -> list[str]:
        return [name for name, band in self.bands.items() if not rates[name].within(band)]


def _ratio(counts: np.ndarray) -> Rate:
    total = counts[:, 1].sum() or 1
    mean = counts[:, 0].sum() / total
    return Rate(mean, math.sqrt(((counts[:, 0] - mean * counts[:, 1]) ** 2).sum()) / total)


def at_most(limit: float) -> Band:
    return 0, limit


def at_least(limit: float) -> Band:
    return limit, math.inf


def discovery_counts(selected: np.ndarray, is_signal: np.ndarray) -> Counts:
    found, true = len(selected), is_signal[selected].sum()
    return {
        "any discovery": (found > 0, 1),
        "FDR": ((found - true) / max(found, 1), 1),
        "FPR": (found - true, found),
        "power": (true, is_signal.sum()),
    }


def analysed(
    draw: Callable[[Rng], Sample], screen: str | None = "auto", fdr: float = LEVEL, **options: Any
) -> Callable[[Rng], Counts]:
    """A run of detect, discover and screen, which here share one set of fits to save time.

    Args:
        screen: The screening rule, or None for no screen.
    """

    def run(rng: Rng) -> Counts:
        data, is_signal, more = draw(rng)
        analysis = Analysis.of(data, *FitOptions.checked({**options, **more}))
        found = discovery_of(analysis, fdr)
        counts = discovery_counts(found.selected, is_signal)
        if found.detection_p_value is not None:
            counts["detects"] = found.detection_p_value <= fdr + 1e-12, 1
        if screen:
            kept = screen_of(analysis, LEVEL, screen, None).selected
            counts["MDR"] = is_signal.sum() - is_signal[kept].sum(), is_signal.sum()
            counts["kept"] = len(kept), len(is_signal)
        return counts

    return run


def normal(rng: Rng, n: int) -> np.ndarray:
    return rng.standard_normal(n)


def t6(rng: Rng, n: int) -> np.ndarray:
    return rng.standard_t(6, n)


def model_1(rng: Rng, count: int) -> np.ndarray:
    return 2 + 1.5 * np.abs(rng.standard_normal(count))


def uniform(low: float, high: float, both_sides: bool = False) -> Sampler:
    signs = [-1, 1] if both_sides else [1]
    return lambda rng, count: rng.choice(signs, count) * rng.uniform(low, high, count)


def fixed(effect: float) -> Sampler:
    return lambda rng, count: np.full(count, effect)


model_2 = uniform(2, 4)


def effects(rng: Rng, n: int, share: float, effect: Sampler) -> np.ndarray:
    """The true mean of each case."""
    means, chosen = np.zeros(n), np.flatnonzero(rng.random(n) < share)
    means[chosen] = effect(rng, len(chosen)) + 1e-300  # A signal may have mean 0.
    return means


def scores(
    n: int,
    share: float = 0,
    effect: Sampler = model_2,
    sd: float = 1,
    noise: Sampler = normal,
    null: tuple[float, float] = (0, 1),
) -> Callable[[Rng], Sample]:
    """Signals have `sd` times the noise, and are shifted and scaled with the null."""

    def draw(rng: Rng) -> Sample:
        means = effects(rng, n, share, effect)
        u = means + noise(rng, n) * np.where(means != 0, sd, 1)
        return Sample(null[0] + null[1] * u, means != 0, {"kind": "z"})

    return draw


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    scenarios: Sequence[Scenario]


def add_table_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", help="Default: all of them.")
    parser.add_argument("--rows", type=int, nargs="+", help="Only these, counted from 0.")
    parser.add_argument("--runs", type=int, help="In place of each scenario's own number.")


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_heading(*columns: str) -> None:
    print()
    print_row(columns)
    print_row(["---"] * len(columns))


def report(tables: Mapping[str, Table], given: argparse.Namespace) -> int:
    """Print Markdown tables. The exit status is 1 if a band is missed."""
    missed = False
    for name in given.tables or tables:
        table = tables[name]
        print_heading(name, "runs", *table.columns, "bands")
        for row, scenario in enumerate(table.scenarios):
            if given.rows and row not in given.rows:
                continue
            rates = scenario.measure(given.runs)
            cells = [_cell(rates.get(column)) for column in table.columns]
            faults = scenario.missed_bands(rates)
            verdict = "missed: " + ", ".join(faults) if faults else "met" if scenario.bands else ""
            print_row([scenario.name, given.runs or scenario.runs, *cells, verdict])
            missed |= bool(faults)
    return int(missed)


def _cell(rate: Rate | None) -> str:
    if rate is None:
        return ""
    if rate.mean >= 10:
        return f"{rate.mean:,.0f}"
    return f"{rate.mean:.3f} ({1000 * rate.error:.0f})"
