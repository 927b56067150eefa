"""The inputs of the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpuscreen as gs

PLANTED_PAIRS = 100


@dataclass(frozen=True)
class Workload:
    name: str
    load: Callable[[], np.ndarray]
    dense: bool = False

    @property
    def options(self) -> dict[str, Any]:
        return {"device": "cpu"} | ({"max_edges": 0} if self.dense else {})


def gaussian(n: int, p: int, seed: int = 0) -> np.ndarray:
    """Noise, with some pairs of every strength, so that there are answers to compare."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((n, p))
    values[:, :PLANTED_PAIRS] += values[:, -PLANTED_PAIRS:] * np.geomspace(0.1, 10, PLANTED_PAIRS)
    return values


def factors(n: int, p: int) -> np.ndarray:
    """Stands in for a real matrix: a few shared factors put some percent of pairs over."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((6, p)) * (6 / np.sqrt(n) * np.geomspace(1.6, 0.3, 6))[:, None]
    return rng.standard_normal((n, p)) + rng.standard_normal((n, 6)) @ loadings


def workloads(files: list[Path]) -> list[Workload]:
    sizes = (20, 22_283), (20, 100_000), (128, 20_000), (500, 20_000), (2_000, 10_000)
    sparse = [Workload(f"{n:,} x {p:,}", partial(gaussian, n, p)) for n, p in sizes]
    real = [Workload(file.name.partition(".")[0], partial(_read, file), True) for file in files]
    simulated = [
        Workload(f"dense {n} x {p:,}", partial(factors, n, p), True)
        for n, p in ((128, 12_625), (57, 22_283))
    ]
    return sparse + (real or simulated)


def _read(file: Path) -> np.ndarray:
    values = gs.read(file).values
    return np.ascontiguousarray(values[:, np.ptp(values, axis=0) > 0])
