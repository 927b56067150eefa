"""Raw counts on a log scale, on which samples of any depth can be compared gene by gene."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuscreen.errors import InputError
from gpuscreen.preprocess import counts

FEWEST_READS = 10


class LogCounts(NamedTuple):
    logs: np.ndarray
    """log2(1 + count / size factor)."""
    for_testing: np.ndarray
    """The same, with residuals for the genes whose logs would follow the depth."""
    too_few: np.ndarray
    """Whether each gene has too few reads to be worth a test."""
    note: str


def log_counts(
    values: np.ndarray, format: str | None, name_samples: Callable[[np.ndarray], str]
) -> LogCounts | None:
    """None if samples x genes are not counts. `name_samples` names those at some positions."""
    verdict = counts.are_counts(values, format)
    if verdict == "no" or (verdict == "perhaps" and values.shape[1] < counts.FEWEST_VARIABLES):
        return None
    depths = counts.depths(values)
    if verdict == "perhaps" and not depths.unequal:
        return None
    factors = depths.factors if depths.unequal else np.ones(len(values))
    if not factors.all():
        empty = name_samples(np.flatnonzero(factors == 0))
        raise InputError(f"Sample {empty} has no counts. Remove it, or give transform='none'.")
    totals = np.nansum(values, axis=0)
    # However shallow the samples are, half of the genes that were seen are tested.
    fewest = min(FEWEST_READS, math.floor(np.median(totals[totals > 0])))
    too_few = totals < max(fewest, 1)
    logs, seen = np.zeros(values.shape), totals > 0
    logs[:, seen] = np.log1p(values[:, seen] / factors[:, None]) / math.log(2)

    # The mean log of a small count falls with the depth, and the more samples there are, the
    # higher the counts in which a test can see that.
    low = ~too_few & (totals < len(values) * max(counts.LEAST_MEAN_COUNT, len(values)))
    for_testing = logs.copy()
    for_testing[:, low] = _residuals(values[:, low], factors)
    note = (
        "The values look like raw sequencing counts, so they were divided by each sample's size "
        f"factor and put through log2(1 + x). {low.sum():,} genes with low counts are tested on "
        f"Pearson residuals, and {too_few.sum():,} with fewer than {max(fewest, 1)} reads in all "
        "are left out. Give transform='none' to take them as they are."
    )
    return LogCounts(logs, for_testing, too_few, note)


def _residuals(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Negative binomial Pearson residuals, with the centre and spread that the logs would have."""
    _, expected, dispersion = counts.fit(values, factors, np.zeros(len(factors)))
    means = (expected / factors[:, None]).max(axis=0, initial=0)
    residuals = (values - expected) / np.sqrt(expected + dispersion * expected**2 + 1e-300)
    spread = np.sqrt(means + dispersion * means**2) / (1 + means)
    return (np.log1p(means) + spread * residuals) / math.log(2)
