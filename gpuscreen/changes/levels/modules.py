"""The level of modules: sets of variables found without the groups, and their mean correlation."""

import numpy as np
from scipy import sparse

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request
from gpuscreen.matrix import Matrix
from gpuscreen.network import finding, preparing
from gpuscreen.network.options import ModuleOptions
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.runtime import memory

# Differences of r that vary less are rounding.
LEAST_SPREAD = 1e-3


def find_modules(groups: Groups, scanner: Scanner) -> "Modules":
    """From the pooled scores, which do not show the groups, so that testing the modules is fair."""
    scales = np.sqrt(np.repeat(groups.n, groups.n))[:, None]
    pooled = memory.empty((len(scales), len(groups)), order="F")
    np.multiply(groups.vectors.values.T, scales, out=pooled)
    options = ModuleOptions(transform="none", seed=groups.options.seed)
    request = Request(preparing.Modules, options, [Preprocessed.of(Matrix(pooled))], None)
    return Modules(finding.labels_of(request, scanner), groups.tested)


class Modules:
    def __init__(self, labels: np.ndarray, tested: int) -> None:
        """Label 0 is no module. Only modules that hold a tested variable are kept."""
        self.numbers = np.setdiff1d(labels[:tested], [0])
        self.labels = np.where(np.isin(labels, self.numbers), labels, 0)
        members = np.flatnonzero(self.labels)
        rows = np.searchsorted(self.numbers, labels[members])
        shape = len(self.numbers), len(labels)
        self._members = sparse.csr_array((np.ones(len(rows), np.float32), (rows, members)), shape)
        self.sizes = np.bincount(rows, minlength=shape[0])

    def mean_r(self, filled: Filled) -> np.ndarray:
        """Groups x modules. A pair counts in proportion to the samples that it shares."""
        means, incomplete = [], self._members[:, filled.incomplete]
        for half, present, has_value in zip(
            filled.halves, filled.present, filled.has_value, strict=True
        ):
            weights = self._members * present.astype(np.float32)
            products = np.square(weights @ half).sum(axis=1) - weights.sum(axis=1)
            measured = self.sizes[:, None] - incomplete @ (1 - has_value)
            means.append(products / np.maximum((measured * (measured - 1)).mean(axis=1), 1))
        return np.array(means)

    def statistics(self, filled: Filled) -> np.ndarray:
        first, second = self.mean_r(filled)
        return second - first


def standardised(differences: np.ndarray) -> np.ndarray:
    """Of labellings x modules, in either direction. The observed labelling counts as any other."""
    spreads = np.maximum(differences.std(axis=0), LEAST_SPREAD)
    return np.abs(differences - differences.mean(axis=0)) / spreads
