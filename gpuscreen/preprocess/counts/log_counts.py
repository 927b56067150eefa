"""Raw counts on a log scale, on which samples of any depth can be compared gene by gene."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuscreen.preprocess import counts
from gpuscreen.preprocess.counts.depths import by_gene, fit, measured_depths
from gpuscreen.preprocess.counts.normalising import log_normalised
from gpuscreen.preprocess.preprocessed import Preprocessed

FEWEST_READS = 10


class LogCounts(NamedTuple):
    for_testing: Preprocessed
    """The logs, with residuals for the genes whose logs would follow the depth."""
    logs: np.ndarray
    """log2(1 + count / size factor)."""
    too_few: np.ndarray
    """Whether each gene has too few reads to be worth a test."""


def log_counts(data: Preprocessed) -> LogCounts | None:
    """None if the values, which are dense, are not counts."""
    values, verdict = data.values, counts.are_counts(data.values, data.matrix.format)
    if verdict == "no" or (verdict == "perhaps" and values.shape[1] < counts.FEWEST_VARIABLES):
        return None
    depths = measured_depths(values)
    if verdict == "perhaps" and not depths.unequal:
        return None
    factors = depths.factors if depths.unequal else np.ones(len(values))
    logs = log_normalised(data, factors, threads=1).values / math.log(2)
    totals = np.nansum(values, axis=0)
    # However shallow the samples are, half of the genes that were seen are tested.
    fewest = max(min(FEWEST_READS, math.floor(np.median(totals[totals > 0]))), 1)
    too_few = totals < fewest

    # The mean log of a small count falls with the depth, and the more samples there are, the
    # higher the counts in which a test can see that.
    low = ~too_few & (totals < len(values) * max(counts.LEAST_MEAN_COUNT, len(values)))
    for_testing = logs.copy()
    for_testing[:, low] = _residuals(values[:, low], factors)
    note = (
        "The values look like raw sequencing counts, so they were divided by each sample's size "
        f"factor and put through log2(1 + x). {low.sum():,} genes with low counts are tested on "
        f"Pearson residuals, and {too_few.sum():,} with fewer than {fewest} reads in all "
        "are left out. Give transform='none' to take them as they are."
    )
    data = replace(data, values=for_testing).recording("log-normalise", note, log="log2")
    if low.any():
        data = data.recording("residuals", genes=int(low.sum()))
    if too_few.any():
        data = data.recording("drop-low-counts", genes=int(too_few.sum()), reads=fewest)
    return LogCounts(data, logs, too_few)


def _residuals(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Negative binomial Pearson residuals, with the centre and spread that the logs would have."""
    means, dispersion = fit(by_gene(values), factors)
    expected = means * factors[:, None]
    residuals = (values - expected) / np.sqrt(expected + dispersion * expected**2 + 1e-300)
    spread = np.sqrt(means + dispersion * means**2) / (1 + means)
    return (np.log1p(means) + spread * residuals) / math.log(2)
