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


def log_counts(values: np.ndarray, name_samples: Callable[[np.ndarray], str]) -> LogCounts:
    """`values` is samples x genes, and `name_samples` names those at some positions."""
    factors = counts.depths(values).factors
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
    for_testing[:, low] = _residuals(values[:, low], factors[:, None])
    note = (
        "The values look like raw sequencing counts, so they were divided by each sample's size "
        f"factor and put through log2(1 + x). {low.sum():,} genes with low counts are tested on "
        f"Pearson residuals, and {too_few.sum():,} with fewer than {max(fewest, 1)} reads in all "
        "are left out. Give transform='none' to take them as they are."
    )
    return LogCounts(logs, for_testing, too_few, note)


def _residuals(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Negative binomial Pearson residuals, with the centre and spread that the logs would have."""
    means = np.nansum(values, axis=0) / (factors * ~np.isnan(values)).sum(axis=0)
    expected = factors * means
    excess = np.nansum((values - expected) ** 2 - expected, axis=0)
    dispersion = np.maximum(excess / (expected**2).sum(axis=0), 0)
    residuals = (values - expected) / np.sqrt(expected + dispersion * expected**2)
    spread = np.sqrt(means + dispersion * means**2) / (1 + means)
    return (np.log1p(means) + spread * residuals) / math.log(2)
