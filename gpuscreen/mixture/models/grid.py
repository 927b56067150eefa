"""The default estimator: a penalised mixture of normals on a grid of means, fitted to a histogram.

The weights maximise the likelihood by sequential least squares with non-negativity, after Wang's
constrained Newton method (2007). The cost depends on the number of bins, not of scores.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from gpuscreen.mixture.models import STANDARD, Normal, NormalMixture

_NARROW_COST = 12.0  # The gain in log likelihood that admits components narrower than the null.
_BIN = 0.1
_BINS_A_SIDE = 120
_SPACING = 0.25
_LEAST_WEIGHT = 1e-14


class Histogram:
    """The occupied bins of sorted scores; the outermost also hold everything beyond them."""

    def __init__(self, ordered: np.ndarray, null: Normal, symmetric: bool = False) -> None:
        """Bins are tenths of `null`. If `symmetric`, each score counts half on either side."""
        # Nulls anywhere near N(0, 1) share its bins, so that their fits can be compared.
        unit = STANDARD if abs(null.mean) <= 2 and 0.4 <= null.sd <= 2.5 else null
        self.width, self.symmetric = _BIN * unit.sd, symmetric
        edges = unit.mean + self.width * np.arange(-_BINS_A_SIDE, _BINS_A_SIDE + 1)
        below = np.searchsorted(ordered, edges[1:-1])
        counts = np.diff(below, prepend=0, append=len(ordered)).astype(float)
        if symmetric:
            counts = (counts + counts[::-1]) / 2
        self.centres, self.counts = edges[:-1][counts > 0] + self.width / 2, counts[counts > 0]


@dataclass
class GridFit:
    """Fits itself as it is made, so `dataclasses.replace` refits with other settings.

    It then has the `null`, the signals as a `mixture`, and the penalised `log_likelihood`.
    """

    histogram: Histogram
    start: Normal
    """The null; if `free`, only where the search for its mean and SD starts."""
    min_effect: float
    """The smallest signal mean, in null SDs."""
    side: int = 0
    null_penalty: float = 10.0
    """Pseudo-counts of null cases, which settle doubt in favour of the null."""
    pseudo_signal: float = 0.0
    """Pseudo-counts of signals at min_effect, which keep a screen from ruling out weak ones."""
    narrow: bool = False
    """Whether there are components narrower than the null."""
    free: bool = False

    def __post_init__(self) -> None:
        self.means, self.sds = means, sds = self._components()
        weakest = (np.abs(means) == self.min_effect) & (sds == 1)
        penalties = [(self.null_penalty, means == 0), (self.pseudo_signal, weakest)]
        pseudo_counts, self.penalty_rows = zip(*(p for p in penalties if p[0]), strict=True)
        self.counts = np.append(self.histogram.counts, pseudo_counts)

        matrix, shares = _Likelihoods(self, self.start), self.counts / self.counts.sum()
        weights = np.append(0.9, np.full(len(means) - 1, 0.1 / (len(means) - 1)))
        for _ in range(10):  # EM steps, which bring the Newton steps within range.
            weights *= (shares / (matrix.rows @ weights)) @ matrix.rows
            weights = np.maximum(weights, _LEAST_WEIGHT)
        self._matrix, self._weights = matrix, weights
        self.log_likelihood = matrix.log_likelihood(weights)
        for _ in range(200):
            if self._improve() < (1e-3 if self.free else 1e-4):
                break

        # The weakest components always stay, so that even an empty fit ranks extreme scores first.
        kept = (self._weights > 1e-6 / self.counts.sum()) | weakest
        kept[0] = False
        weights = np.maximum(self._weights, _LEAST_WEIGHT)
        self.mixture = NormalMixture(weights[kept], means[kept], sds[kept])
        self.null, self.score = self._matrix.null, self.log_likelihood - _NARROW_COST * self.narrow

    def or_narrow(self) -> "GridFit":
        """The better of this fit and one with narrow components."""
        return max(self, replace(self, narrow=True), key=lambda fit: fit.score)

    def _components(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and SDs in null units, the null's first."""
        u, least = self.start.standardise(self.histogram.centres), self.min_effect
        means, sds = [np.zeros(1)], [np.ones(1)]
        for sign in (self.side,) if self.side else (-1, 1):
            reach = float((sign * u).max())
            spans = [(1.0, least, max(reach, least) + 2 * _SPACING, _SPACING)]
            if self.narrow:
                spans += [(sd, max(2, least), min(6, reach) + 1e-9, sd / 2) for sd in (0.5, 0.25)]
            for sd, *span in spans:
                means.append(sign * np.arange(*span))
                sds.append(np.full(len(means[-1]), sd))
        return np.concatenate(means), np.concatenate(sds)

    def _improve(self) -> float:
        """Take one damped Newton step, and return what the log likelihood gained."""
        matrix, weights, value = self._matrix, self._weights, self.log_likelihood
        density, null = matrix.rows @ weights, matrix.null
        root = np.sqrt(self.counts / self.counts.sum())[:, None]
        system = root * (matrix.rows / density[:, None] - 2)
        null_step = np.zeros((2, len(weights)))
        if self.free:
            scores = root * self._null_scores(matrix, weights)
            null_step = -np.linalg.pinv(scores) @ system
            system += scores @ null_step

        system = np.vstack([system, np.ones(len(weights))])
        norms, goal = np.linalg.norm(system, axis=0), np.append(np.zeros(len(density)), 1)
        target = scipy.optimize.nnls(system / norms, goal, maxiter=100 * len(weights))[0] / norms
        target /= target.sum()
        shift, log_stretch = null_step @ target

        # No density may fall below a fifth, nor the null move far: the quadratic model ends there.
        fall = float((1 - matrix.rows @ target / density).max())
        size = 1 / max(1.0, fall / 0.8, abs(shift) / null.sd / 0.5, abs(log_stretch) / 0.3)
        for _ in range(20):
            trial, moved = weights + size * (target - weights), matrix
            if self.free:
                sd = max(null.sd * math.exp(size * log_stretch), self.histogram.width)
                moved = _Likelihoods(self, Normal(float(null.mean + size * shift), sd))
            if (reached := moved.log_likelihood(trial)) >= value:
                self._matrix, self._weights, self.log_likelihood = moved, trial, reached
                break
            size /= 2
        return self.log_likelihood - value

    def _null_scores(self, matrix: "_Likelihoods", weights: np.ndarray) -> np.ndarray:
        """The derivatives of each row's log density by the null's mean and log SD."""
        bins, sd = len(matrix.distances), matrix.null.sd
        posterior = matrix.rows[:bins] * weights
        posterior /= posterior.sum(axis=1, keepdims=True)
        pull = matrix.distances / matrix.spreads
        stretch = (matrix.distances**2 - 1) * (sd * self.sds / matrix.spreads) ** 2
        scores = np.zeros((len(self.counts), 2))
        if not self.histogram.symmetric:
            scores[:bins, 0] = (posterior * pull).sum(axis=1)
        scores[:bins, 1] = (posterior * (pull * sd * self.means + stretch)).sum(axis=1)
        return scores


class _Likelihoods:
    """The likelihood matrix under one null: a row for each bin, then one for each penalty."""

    def __init__(self, fit: GridFit, null: Normal) -> None:
        bins, self.null, self._counts = fit.histogram, null, fit.counts
        self.spreads = np.sqrt((null.sd * fit.sds) ** 2 + bins.width**2 / 12)  # After Sheppard.
        self.distances = (bins.centres[:, None] - null.mean - null.sd * fit.means) / self.spreads
        logs = -np.log(self.spreads) - self.distances**2 / 2
        largest = logs.max(axis=1)  # Rows are scaled by it, so that far bins do not underflow.
        scaled = np.exp(np.maximum(logs - largest[:, None], -200))
        self.rows = np.vstack([scaled, *fit.penalty_rows])
        self._log_scale = float(bins.counts @ largest)

    def log_likelihood(self, weights: np.ndarray) -> float:
        return self._log_scale + float(self._counts @ np.log(self.rows @ weights))
