"""Which samples may be exchanged between the groups, and whether there are enough of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from gpuscreen.correlation.theory.changes import FEWEST_SAMPLES
from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.covariates import Model, Names


@dataclass(frozen=True, eq=False)
class Strata:
    labels: np.ndarray
    """For the samples of the first group, then those of the second."""
    split: int
    """The samples in the first group."""
    factors: list[str]
    """The covariates that make the strata: any that pair the samples, or else all factors."""
    pairing: list[str]
    """Those that, like a patient, mostly have one sample a group, so are not regressed out."""
    unmatched: int
    """The samples that are exchanged across `factors`, since the other group has none like them."""

    @classmethod
    def of(cls, matrices: list[Matrix], covariates: Names) -> "Strata":
        models, split = [Model.of(matrix, covariates) for matrix in matrices], matrices[0].n
        factors = [name for name in models[0].factors if name in models[1].factors]
        pairing = [
            name
            for name in factors
            if all(model.columns[name].nunique() > model.n / 2 for model in models)
        ]
        # A batch would part the pairs whose samples it separates.
        factors = pairing or factors
        labels = np.zeros(split + matrices[1].n, np.intp)
        for name in factors:
            values = np.concatenate([np.asarray(model.columns[name], str) for model in models])
            codes = np.unique(values, return_inverse=True)[1]
            labels = np.unique(labels * len(labels) + codes, return_inverse=True)[1]
        # Samples whose stratum lies within one group are exchanged among themselves.
        alone = ~np.isin(labels, np.intersect1d(labels[:split], labels[split:]))
        if pairing and alone.all():
            raise InputError(
                f"No two samples of different groups agree in {some_of(pairing)}, which has too "
                "many values to regress out. Give both samples of a pair the same value, or leave "
                f"it out of {option_name('covariates')}."
            )
        labels[alone] = -1
        unmatched = int(alone.sum()) if alone[:split].any() and alone[split:].any() else 0
        return cls(np.unique(labels, return_inverse=True)[1], split, factors, pairing, unmatched)

    @property
    def note(self) -> str | None:
        if not self.factors:
            return None
        names = " and ".join(map(repr, self.factors))
        if self.unmatched == len(self.labels):
            return (
                f"No two samples of different groups agree in {names}, so the groups are "
                "confounded with it. A change may be due to either, and no test can tell which."
            )
        note = f"Samples were exchanged between the groups only within {names}"
        if self.unmatched:
            note += f", except for {self.unmatched:,} that have no match in the other group"
        if self.pairing:
            note += f". {names} pairs the samples, and was not regressed out"
        return f"{note}."

    def __len__(self) -> int:
        return int(self.labels.max()) + 1

    def permutation(self, random: np.random.Generator, fixed: Sequence[int] = ()) -> np.ndarray:
        """For each sample, the one of its stratum whose place it takes, unless it is `fixed`."""
        labels, places = self.labels.copy(), np.empty(len(self.labels), np.intp)
        labels[list(fixed)] = len(self) + np.arange(len(fixed))
        shuffled = np.lexsort((random.random(len(places)), labels))
        places[shuffled] = np.argsort(labels, kind="stable")
        return places

    def check(self, names: list[str], error_rate: float) -> None:
        """Refuse groups that have too few arrangements for a p-value to reach `error_rate`."""
        first, second = (
            np.bincount(part, minlength=len(self)).tolist()
            for part in np.split(self.labels, [self.split])
        )
        enough = round(1 / error_rate, 6)
        if min(sum(first), sum(second)) >= FEWEST_SAMPLES and _splits(first, second) >= enough:
            return
        sizes = f"{quoted(names[0])} has {sum(first):,} and {quoted(names[1])} has {sum(second):,}"
        if self.pairing:
            needed = next(k for k in count(FEWEST_SAMPLES) if _splits([1] * k, [1] * k) >= enough)
            remedy = f"at least {needed} pairs of samples, matched by {some_of(self.pairing)}"
        else:
            needed = next(k for k in count(FEWEST_SAMPLES) if _splits([k], [k]) >= enough)
            remedy = f"at least {needed} samples in each group"
            if min(sum(first), sum(second)) >= needed:
                remedy = (
                    f"more samples of both groups that agree in {some_of(self.factors)}, or fewer "
                    f"{option_name('covariates')}"
                )
        raise InputError(
            f"There are too few samples to permute between the groups: {sizes}. An error rate of "
            f"{error_rate:g} needs {remedy}. To find changes among many variables takes 30 or "
            "more in each."
        )


def _splits(first: list[int], second: list[int]) -> float:
    """The ways to divide strata of these sizes. Swapping whole groups changes no statistic."""
    ways = math.prod(
        min(math.comb(a + b, min(a, b, 64)), 10**9) for a, b in zip(first, second, strict=True)
    )
    return min(ways, 10**18) / (2 if first == second else 1)
