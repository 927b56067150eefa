"""The default estimator: a penalised mixture of normals on a grid of means, fitted to a histogram.

The weights maximise the likelihood by sequential least squares with non-negativity, after Wang's
constrained Newton method (2007). The cost depends on the number of bins, not of scores.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpuscreen.mixture.models import STANDARD, Normal, NormalMixture

_NARROW_COST = 12.0  # The gain in log likelihood that admits components narrower than the null.
_BIN = 0.1
_BINS_A_SIDE = 120
_SPACING = 0.25
_LEAST_WEIGHT = 1e-14


@dataclass(frozen=True)
class Histogram:
    """The occupied bins of the scores; the outermost also hold everything beyond them."""

    centres: np.ndarray
    counts: np.ndarray
    width: float
    symmetric: bool
    """Whether the scores have no sign, so that each is counted half on either side."""

    @classmethod
    def of(cls, ordered: np.ndarray, unit: Normal = STANDARD, symmetric: bool = False) -> Self:
        """Bin sorted scores in tenths of `unit`."""
        width = _BIN * unit.sd
        edges = unit.mean + width * np.arange(-_BINS_A_SIDE, _BINS_A_SIDE + 1)
        below = np.searchsorted(ordered, edges[1:-1])
        counts = np.diff(below, prepend=0, append=len(ordered)).astype(float)
        if symmetric:
            counts = (counts + counts[::-1]) / 2
        occupied = counts > 0
        return cls(edges[:-1][occupied] + width / 2, counts[occupied], width, symmetric)


@dataclass(frozen=True)
class Settings:
    """Which components a fit has, and how it is penalised."""

    min_effect: float
    """The smallest signal mean, in null SDs."""
    side: int = 0
    null_penalty: float = 10.0
    """Pseudo-counts of null cases, which settle doubt in favour of the null."""
    pseudo_signal: float = 0.0
    """Pseudo-counts of signals at min_effect, which keep a screen from ruling out weak ones."""


@dataclass(frozen=True)
class GridFit:
    mixture: NormalMixture
    log_likelihood: float
    """With its penalties."""
    narrow: bool

    @property
    def score(self) -> float:
        return self.log_likelihood - _NARROW_COST * self.narrow


def chosen_fit(
    histogram: Histogram, null: Normal, settings: Settings, free: bool = False
) -> GridFit:
    """The better of the fits with and without narrow components."""
    fits = (one_fit(histogram, null, settings, narrow, free) for narrow in (False, True))
    return max(fits, key=lambda fit: fit.score)


def one_fit(
    histogram: Histogram, null: Normal, settings: Settings, narrow: bool, free: bool = False
) -> GridFit:
    """Fit the weights; if `free`, the null's mean and SD too, starting from `null`."""
    problem = _Problem(histogram, settings, *_components(histogram, null, settings, narrow))
    weights = np.full(len(problem.means), 0.1 / (len(problem.means) - 1))
    weights[0] = 0.9
    design = problem.design(null)
    shares = problem.counts / problem.counts.sum()
    for _ in range(10):  # EM steps, which bring the Newton steps within range.
        weights *= (shares / (design.rows @ weights)) @ design.rows
        weights = np.maximum(weights, _LEAST_WEIGHT)

    value = problem.log_likelihood(design, weights)
    for _ in range(200):
        previous = value
        design, weights, value = _improve(problem, design, weights, value, free)
        if value - previous < (1e-3 if free else 1e-4):
            break

    # The weakest components always stay, so that even an empty fit ranks extreme scores first.
    kept = (weights > 1e-6 / problem.counts.sum()) | problem.weakest
    kept[0] = False
    signal = np.maximum(weights[kept], _LEAST_WEIGHT), problem.means[kept], problem.sds[kept]
    return GridFit(NormalMixture(design.null, *signal), value, narrow)


def _components(
    histogram: Histogram, null: Normal, settings: Settings, narrow: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Means and SDs in null units, the null's first."""
    u = null.standardise(histogram.centres)
    means, sds = [np.zeros(1)], [np.ones(1)]
    for sign in (settings.side,) if settings.side else (-1, 1):
        reach = float((sign * u).max())
        spans = [
            (1.0, settings.min_effect, max(reach, settings.min_effect) + 2 * _SPACING, _SPACING)
        ]
        if narrow:
            spans += [
                (sd, max(2, settings.min_effect), min(6, reach) + 1e-9, sd / 2)
                for sd in (0.5, 0.25)
            ]
        for sd, *span in spans:
            means.append(sign * np.arange(*span))
            sds.append(np.full(len(means[-1]), sd))
    return np.concatenate(means), np.concatenate(sds)


@dataclass(frozen=True)
class _Likelihoods:
    """The likelihood matrix under one null: a row for each bin, then one for each penalty."""

    null: Normal
    rows: np.ndarray
    """Scaled to a largest entry of 1, so that far bins do not underflow."""
    log_scale: float
    """What that scaling took from the log likelihood."""
    distances: np.ndarray
    """From each bin to each component, in the component's SDs."""
    spreads: np.ndarray


class _Problem:
    def __init__(
        self, histogram: Histogram, settings: Settings, means: np.ndarray, sds: np.ndarray
    ) -> None:
        self.histogram, self.means, self.sds = histogram, means, sds
        self.weakest = (np.abs(means) == settings.min_effect) & (sds == 1)
        penalties = [(settings.null_penalty, means == 0), (settings.pseudo_signal, self.weakest)]
        counts, self._penalty_rows = zip(*(item for item in penalties if item[0]), strict=True)
        self.counts = np.append(histogram.counts, counts)

    def design(self, null: Normal) -> _Likelihoods:
        bins = self.histogram
        spreads = np.sqrt((null.sd * self.sds) ** 2 + bins.width**2 / 12)  # Sheppard's correction.
        distances = (bins.centres[:, None] - null.mean - null.sd * self.means) / spreads
        logs = -np.log(spreads) - distances**2 / 2
        largest = logs.max(axis=1)
        rows = np.vstack([np.exp(np.maximum(logs - largest[:, None], -200)), *self._penalty_rows])
        return _Likelihoods(null, rows, float(bins.counts @ largest), distances, spreads)

    def log_likelihood(self, design: _Likelihoods, weights: np.ndarray) -> float:
        return design.log_scale + float(self.counts @ np.log(design.rows @ weights))

    def null_scores(self, design: _Likelihoods, weights: np.ndarray) -> np.ndarray:
        """The derivatives of each row's log density by the null's mean and log SD."""
        bins, sd = len(design.distances), design.null.sd
        posterior = design.rows[:bins] * weights
        posterior /= posterior.sum(axis=1, keepdims=True)
        pull = design.distances / design.spreads
        stretch = (design.distances**2 - 1) * (sd * self.sds / design.spreads) ** 2
        scores = np.zeros((len(self.counts), 2))
        if not self.histogram.symmetric:
            scores[:bins, 0] = (posterior * pull).sum(axis=1)
        scores[:bins, 1] = (posterior * (pull * sd * self.means + stretch)).sum(axis=1)
        return scores


def _improve(
    problem: _Problem, design: _Likelihoods, weights: np.ndarray, value: float, free: bool
) -> tuple[_Likelihoods, np.ndarray, float]:
    """The state after one damped Newton step; unchanged if no step raises the likelihood."""
    from scipy.optimize import nnls  # Slow to import.

    density = design.rows @ weights
    root = np.sqrt(problem.counts / problem.counts.sum())[:, None]
    system = root * (design.rows / density[:, None] - 2)
    null_step = np.zeros((2, len(weights)))
    if free:
        scores = root * problem.null_scores(design, weights)
        null_step = -np.linalg.pinv(scores) @ system
        system += scores @ null_step

    system = np.vstack([system, np.ones(len(weights))])
    norms = np.linalg.norm(system, axis=0)
    goal = np.zeros(len(system))
    goal[-1] = 1
    target = nnls(system / norms, goal, maxiter=100 * len(weights))[0] / norms
    target /= target.sum()
    shift, log_stretch = null_step @ target

    # No density may fall below a fifth, nor the null move far: the quadratic model ends there.
    fall = float((1 - design.rows @ target / density).max())
    null = design.null
    size = 1 / max(1.0, fall / 0.8, abs(shift) / null.sd / 0.5, abs(log_stretch) / 0.3)
    for _ in range(20):
        trial, moved = weights + size * (target - weights), design
        if free:
            sd = max(null.sd * math.exp(size * log_stretch), problem.histogram.width)
            moved = problem.design(Normal(float(null.mean + size * shift), sd))
        reached = problem.log_likelihood(moved, trial)
        if reached >= value:
            return moved, trial, reached
        size /= 2
    return design, weights, value
