"""The t statistic of every variable against the samples' labels, true or permuted.

A two-sample t is the t of the partial correlation with the group indicator, so groups and outcomes
are one computation, and other labellings cost one matrix product.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from scipy import linalg, special

from gpuscreen.errors import InputError
from gpuscreen.mixture.models import Tabulated
from gpuscreen.mixture.options import InputOptions

MOST_WORK = 10**13
"""Of permutations x (samples + 1,000) x (variables + 1,000), which their time follows."""

_CELLS_AT_A_TIME = 1 << 20
_NEGLIGIBLE = 1e-12  # A share of a sum of squares that is left only by rounding.


def t_to_z(t: np.ndarray, df: np.ndarray | float | None) -> np.ndarray:
    """The z with the same tail probability, right even where that underflows."""
    size, df = np.broadcast_arrays(np.abs(t), np.asarray(df, dtype=float))
    with np.errstate(divide="ignore"):
        log_tail = np.log(special.stdtr(df, -size))
    far = (log_tail < -600) & np.isfinite(size)
    if far.any():  # The density's Mills ratio, whose next term is below 1e-8 this far out.
        x, k = size[far], df[far]
        log_stretch = np.logaddexp(0, 2 * np.log(x) - np.log(k))
        log_density = -(k + 1) / 2 * log_stretch - np.log(k) / 2 - special.betaln(k / 2, 0.5)
        step = k / x / x / (k + 2)
        series = np.log1p(-step + 3 * step**2 * (k + 2) / (k + 4))
        log_tail[far] = log_density + log_stretch - np.log(x) + series
    return -np.sign(t) * special.ndtri_exp(log_tail)


def r_to_z(r: np.ndarray, df: np.ndarray | float | None) -> np.ndarray:
    r = np.clip(r, -1 + 1e-15, 1 - 1e-15)
    return t_to_z(r * np.sqrt(df / ((1 - r) * (1 + r))), df)


class Regression:
    """Each variable is fitted over the samples in which it has a value.

    Attributes:
        r: The partial correlation with the labels; 0 for a variable that is not `testable`.
        effect: The slope on the labels.
    """

    def __init__(self, values: np.ndarray, labels: np.ndarray, covariates: np.ndarray) -> None:
        """`values` is samples x variables, none constant. `covariates` has no intercept."""
        known = ~np.isnan(values)
        self._known = None if known.all() else known.astype(float)
        self._sizes = known.sum(axis=0)
        self._means = np.nansum(values, axis=0) / self._sizes
        self._basis = linalg.orth(np.column_stack([np.ones(len(labels)), covariates]))
        units = np.where(known, values - self._means, 0)
        largest = np.abs(units).max(axis=0)
        units /= largest  # Or squares could overflow.
        if covariates.size:
            units -= self._basis @ (self._basis.T @ units)
        self.labels, self._label_scale = labels, np.ptp(labels)
        x = self._residuals(labels[None])[0]
        if x @ x < _NEGLIGIBLE:
            raise InputError(
                "The covariates fix the groups or the outcome, so no effect can be told from "
                "theirs. Leave out the covariate that does."
            )
        if len(labels) < self._basis.shape[1] + 2:
            raise InputError(
                f"With these covariates, {len(labels)} samples leave nothing to measure the noise "
                "by. Use fewer covariates, or ones with fewer groups."
            )
        self.df = self._sizes - self._basis.shape[1] - 1.0
        self._correction = np.ones(len(largest))
        squares = self._label_squares(x[None])[0] * self._correction

        # With missing values, what the covariates explain depends on which samples are left.
        incomplete = np.flatnonzero(~known.all(axis=0) & bool(covariates.size))
        patterns, pattern_of = np.unique(known[:, incomplete].T, axis=0, return_inverse=True)
        for number, rows in enumerate(patterns):
            at, basis = incomplete[pattern_of == number], linalg.orth(self._basis[rows], rcond=1e-9)
            centred = (values[np.ix_(rows, at)] - self._means[at]) / largest[at]
            both = np.column_stack([x[rows], centred])
            both -= basis @ (basis.T @ both)
            units[:, at] = 0
            units[np.ix_(rows, at)] = both[:, 1:]
            self.df[at] = rows.sum() - basis.shape[1] - 1
            self._correction[at] = both[:, 0] @ both[:, 0] / np.maximum(squares[at], _NEGLIGIBLE)
        squares *= self._correction

        norms = np.linalg.norm(units, axis=0)
        self.testable = (self.df >= 1) & (squares > _NEGLIGIBLE) & (norms**2 > _NEGLIGIBLE)
        norms[~self.testable], squares[~self.testable] = np.inf, 1
        self.df[~self.testable] = 1
        self.effect = x @ units / squares * largest / self._label_scale
        self._log_squares = 2 * (np.log(largest) + np.log(norms))
        self._units = units / norms
        self.r = self.correlations(labels[None])[0]

    def _residuals(self, labellings: np.ndarray) -> np.ndarray:
        x = (labellings - labellings.mean(axis=1, keepdims=True)) / self._label_scale
        return x - x @ self._basis @ self._basis.T

    def _label_squares(self, x: np.ndarray) -> np.ndarray:
        """The labels' sum of squares over each variable's samples, as labellings x variables."""
        if self._known is None:
            return (x**2).sum(axis=1, keepdims=True)
        return (x**2 @ self._known - (x @ self._known) ** 2 / self._sizes) * self._correction

    def correlations(self, labellings: np.ndarray) -> np.ndarray:
        """Labellings x variables."""
        x = self._residuals(labellings)
        squares = self._label_squares(x)
        norms = np.sqrt(np.where(squares > _NEGLIGIBLE, squares, np.inf))
        return x / norms @ self._units if self._known is None else x @ self._units / norms

    def moderate(self) -> float:
        """Turn to Smyth's (2004) moderated t, and return the prior's degrees of freedom.

        The prior adds to each sum of squares and to its degrees of freedom, so it only shortens
        the vectors that are correlated.
        """
        unexplained = (1 - self.r) * (1 + self.r)
        noisy = self.testable & (unexplained > _NEGLIGIBLE)  # The others would sink the prior.
        if noisy.sum() < 3:
            return 0.0
        log_variances = self._log_squares[noisy] + np.log(unexplained[noisy] / self.df[noisy])
        prior_df, log_prior = _variance_prior(log_variances, self.df[noisy], self._means, noisy)
        shrinkage = np.sqrt(special.expit(self._log_squares - np.log(prior_df) - log_prior))
        self._units *= shrinkage
        self.r, self.df = self.r * shrinkage, self.df + prior_df
        return prior_df


def _variance_prior(
    log_variances: np.ndarray, df: np.ndarray, means: np.ndarray, used: np.ndarray
) -> tuple[float, np.ndarray]:
    """The df, and each variable's log scale, of the prior that matches the moments of the logs.

    The scale follows the mean by a natural spline, as in limma's eBayes(trend=TRUE).
    """
    log_variances = np.maximum(log_variances, np.median(log_variances) + np.log(1e-5))
    unbiased = log_variances - special.digamma(df / 2) + np.log(df / 2)
    terms = 2 + (len(df) >= 6) + (len(df) >= 30)
    knots = np.unique(np.quantile(means[used], np.linspace(0, 1, terms)))
    spline = np.ones((len(means), 1))
    if np.ptp(knots) > 1e-9 * np.exp(np.median(log_variances) / 2):  # Not if all were centred.
        places = knots / np.ptp(knots)
        curve = scipy.interpolate.CubicSpline(places, np.eye(len(knots)), bc_type="natural")
        spline = curve(np.clip(means, knots[0], knots[-1]) / np.ptp(knots))
    trend = spline @ np.linalg.lstsq(spline[used], unbiased)[0]
    spread = ((unbiased - trend[used]) ** 2).sum() / (len(df) - spline.shape[1])
    values, counts = np.unique(df, return_counts=True)
    spread -= np.average(special.polygamma(1, values / 2), weights=counts)
    half = df.sum() / 2  # No prior knows more than all the variables together.
    if spread > special.polygamma(1, half):
        half = scipy.optimize.brentq(lambda x: special.polygamma(1, x) - spread, 1e-6, half)
    return 2 * half, trend + special.digamma(half) - np.log(half)


class Permutations:
    """The z-scores of the testable variables, under the true labels and then under permuted ones.

    Labels move only within a stratum, such as a pair or a batch. Two small groups have few distinct
    labellings; each is then used once, and nothing is random.
    """

    def __init__(
        self, regression: Regression, strata: np.ndarray, options: InputOptions, progress: Any
    ) -> None:
        """`progress`, unless None, is called with the labellings done and their total."""
        self._regression, self._strata, self._progress = regression, strata, progress
        self._labels, self._seed, count = regression.labels, options.seed, options.permutations
        levels, codes = np.unique(self._labels, return_inverse=True)
        ties = np.unique(strata * len(levels) + codes, return_counts=True)[1]
        sizes = np.bincount(strata)
        log_distinct = special.gammaln(sizes + 1).sum() - special.gammaln(ties + 1).sum()
        self.distinct = round(math.exp(min(log_distinct, 60)))
        """How many labellings there are, or a lower bound above 1e26."""
        self.complete = len(levels) == 2 and self.distinct <= count + 1
        self.fewest = int(np.bincount(codes).min())
        """The samples in the smaller group."""
        self.count = self.distinct if self.complete else count + 1
        self.details = {"count": self.count, "complete": self.complete, "strata": len(sizes)}
        self._balanced = len(levels) == 2 and (2 * np.bincount(strata, codes) == sizes).all()

    def least_p(self, side: int) -> float:
        """The smallest p-value that any number of permutations could give, for this design."""
        return (2 if self._balanced and not side else 1) / self.distinct

    def __iter__(self) -> Iterator[np.ndarray]:
        """Blocks of labellings x variables."""
        testable = self._regression.testable
        df = self._regression.df[testable]
        most = MOST_WORK // ((len(self._labels) + 1000) * (len(df) + 1000))
        if self.count - 1 > most:
            raise InputError(
                f"The limit for {len(self._labels):,} samples and {len(df):,} variables is "
                f"{most:,} permutations. Give fewer, or permutations=0 to work from the scores."
            )
        # A table for each df stands for the slow t distribution. It treats all labellings alike.
        r_grid = np.linspace(-1, 1, 4097)
        tables = {k: Tabulated(-1, 1, r_to_z(r_grid, k)) for k in np.unique(df)}
        members = {k: np.flatnonzero(df == k) if len(tables) > 1 else slice(None) for k in tables}
        tested = slice(None) if testable.all() else testable
        at_a_time = _CELLS_AT_A_TIME // max(len(df), len(self._labels)) + 1
        labellings, done = self._labellings(), 0
        while batch := list(itertools.islice(labellings, at_a_time)):
            block = self._regression.correlations(np.array(batch))[:, tested]
            for row, k in itertools.product(block, tables):
                row[members[k]] = tables[k](row[members[k]])
            yield block
            done += len(batch)
            if self._progress:
                self._progress(done, self.count)

    def _labellings(self) -> Iterator[np.ndarray]:
        labels, strata = self._labels, self._strata
        yield labels
        if not self.complete:
            rng, places = np.random.default_rng(self._seed), strata.argsort(kind="stable").argsort()
            for _ in range(self.count - 1):
                order = rng.permutation(len(labels))
                yield labels[order[strata[order].argsort(kind="stable")][places]]
            return
        low, high = labels.min(), labels.max()
        members = (np.flatnonzero(strata == stratum) for stratum in np.unique(strata))
        choices = [itertools.combinations(at, (labels[at] == high).sum()) for at in members]
        for chosen in itertools.product(*choices):
            other = np.full(len(labels), low)
            other[list(itertools.chain(*chosen))] = high
            if not np.array_equal(other, labels):
                yield other
