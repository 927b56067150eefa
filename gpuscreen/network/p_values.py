"""Benjamini and Hochberg's adjustment of a whole table."""

import math

import numpy as np

from gpuscreen.correlation.thresholds.p_values import Ranked, stepped_up


def adjusted(log_p: np.ndarray, tests: int | None = None) -> np.ndarray:
    """Adjusted p-values, from the logs of the smallest of `tests` p-values, or of all."""
    log_tests = math.log(tests or len(log_p) or 1)
    ranked = Ranked(np.sort(log_p), np.arange(1, len(log_p) + 1))
    return np.exp(stepped_up(lambda each: each + log_tests, ranked)(log_p))
