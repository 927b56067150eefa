"""Scores from a matrix whose samples carry labels: two groups, an outcome, or one of its genes.

A pooled two-sample t is the t of the correlation with the group indicator, so all three are one
computation, and permuting the labels is one matrix product.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen import storage
from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix, check_fits
from gpuscreen.mixture.models import Tabulated
from gpuscreen.mixture.moderation import moderated_z
from gpuscreen.mixture.options import InputOptions, as_list
from gpuscreen.mixture.scores import Scores, as_numbers, r_to_z, transformed
from gpuscreen.preprocess import counts

MOST_WORK = 10**13
"""Of permutations x (samples + 1,000) x (variables + 1,000), which their time follows."""

_CELLS_AT_A_TIME = 1 << 20
_LARGEST_STRETCH = 5.8  # sqrt(-log(1 - r^2)) where r rounds to 1.
_UNLABELLED = ("", "NA", "NaN", "nan")


def from_matrix(matrix: Matrix, options: InputOptions, objects: dict[str, Any]) -> Scores:
    notes = list(matrix.notes)
    check_fits(matrix.n, matrix.p, matrix.source or "The matrix")
    values = storage.as_float64(matrix.values)
    if np.isinf(values).any():
        sample, variable = np.argwhere(np.isinf(values))[0]
        raise InputError(f"The value of {matrix.cell(sample, variable)} is infinite. Make it NaN.")
    if options.transform == "auto" and counts.looks_like_counts(values):
        values = _at_one_depth(values, matrix, notes)
    values = transformed(values, options.transform)

    groups, outcome = (objects.get(name, getattr(options, name)) for name in ("groups", "outcome"))
    itself = None
    if groups is not None and outcome is not None:
        raise InputError("groups and outcome each set the scores. Give one of them.")
    if groups is not None:
        labels = _indicator(per_sample(matrix, groups, "groups"), options, notes)
    else:
        options.refuse(["compare"], "goes with groups")
        labels, itself = _outcome(matrix, values, outcome, options)
        notes.append("Scores are the correlations with the outcome, as z.")

    used = ~np.isnan(labels)
    if used.sum() < 3 or np.ptp(labels[used]) == 0:
        raise InputError(
            f"Only {used.sum()} samples have a label, or all have the same. At least 3 are needed."
        )
    if not used.all():
        notes.append(f"{(~used).sum():,} samples have no label in play and are left out.")
    values, labels = values[used], labels[used]

    testable = _testable(values, labels)
    if constant := (~testable & ~np.isnan(values).all(axis=0)).sum():
        notes.append(f"Variables that are constant or have too few values to score: {constant:,}.")
    if itself is not None:
        testable[itself] = False
    correlator = Correlator(values[:, testable])
    z = np.full(matrix.p, np.nan)
    r = correlator.correlations(labels[None])[0]
    if options.moderated:
        options.refuse(["permutations", "seed"], "is not used with moderated, which never permutes")
        z[testable], prior_df = moderated_z(r, correlator.df, correlator.log_squares)
        notes.append(
            f"Variances are moderated as in limma, with a prior worth {prior_df:.3g} degrees of "
            "freedom. Labels are not permuted, so an odd sample can pass for a signal."
        )
    else:
        z[testable] = r_to_z(r, correlator.df)
    permutations = Permutations(correlator, labels, options, objects.get("progress"))
    return Scores(
        z,
        None if matrix.variables is None else np.fromiter(matrix.variables, object),
        relabellings=permutations if options.permutations and not options.moderated else None,
        notes=notes,
        digests=[matrix.digest] if matrix.digest else [],
    )


def _at_one_depth(values: np.ndarray, matrix: Matrix, notes: list[str]) -> np.ndarray:
    """Or a group that was sequenced more deeply would differ in every gene."""
    depths = counts.depths(values)
    if not depths.unequal:
        return values
    if not depths.factors.all():
        empty = int(depths.factors.argmin())
        name = empty if matrix.samples is None else matrix.samples[empty]
        raise InputError(
            f"Sample {quoted(name)} has no counts. Remove it, or give transform='none'."
        )
    scaled = values / depths.factors[:, None]
    low = np.nansum(scaled, axis=0) < counts.LEAST_MEAN_COUNT * len(scaled)
    scaled[:, low] = np.nan
    notes.insert(
        0,
        "The values look like raw sequencing counts, so they were divided by each sample's size "
        f"factor and put through log(1 + x). {low.sum():,} genes with a mean below "
        f"{counts.LEAST_MEAN_COUNT} are left out. Give transform='none' to take them as they are.",
    )
    return np.log1p(scaled)


def per_sample(matrix: Matrix, labels: Any, option: str) -> pd.Series:
    """A column of the sample sheet, or the values given, in the order of the samples."""
    if isinstance(labels, str):
        columns = [] if matrix.sample_info is None else list(matrix.sample_info.columns)
        if matrix.sample_info is None or labels not in columns:
            what = "a variable nor a column" if option == "outcome" else "a column"
            remedy = f"It has {some_of(columns, 10)}" if columns else "Give a sample sheet"
            raise InputError(
                f"{option} {quoted(labels)} is {'neither' if option == 'outcome' else 'not'} "
                f"{what} of the sample sheet. {remedy}."
            )
        return matrix.sample_info[labels].reset_index(drop=True)
    if isinstance(labels, Mapping):
        if matrix.samples is None:
            raise InputError(f"{option} names samples, and the matrix does not. Give a list.")
        labels = pd.Series(labels)
    if isinstance(labels, pd.Series) and matrix.samples is not None:
        labels = _by_name(labels, list(matrix.samples), option)
    if np.ndim(labels) != 1 or len(labels) != matrix.n:
        raise InputError(
            f"{option} has shape {np.shape(labels)} for {matrix.n:,} samples. Give one value a "
            "sample, and check that the matrix is samples x variables."
        )
    return pd.Series(labels).reset_index(drop=True)


def _by_name(labels: pd.Series, samples: list[Any], option: str) -> pd.Series:
    """Aligned as pandas would, unless one side merely numbers rows that the other names."""
    if list(labels.index) == samples:
        return labels
    absent = [name for name in samples if name not in labels.index]
    if not absent and not labels.index.has_duplicates:
        return labels.loc[samples]
    if isinstance(labels.index, pd.RangeIndex) or samples == list(range(len(samples))):
        return labels
    raise InputError(
        f"The index of {option} repeats a name, or lacks samples: {some_of(absent)}. "
        "Name each sample once, or give a list in the order of the samples."
    )


def _indicator(groups: pd.Series, options: InputOptions, notes: list[str]) -> np.ndarray:
    """0 for the baseline, 1 for the other group, NaN for any other sample."""
    text = groups.convert_dtypes().astype(str).str.strip().mask(groups.isna(), "")
    levels = sorted(set(text) - set(_UNLABELLED))
    pair = as_list(options.compare) or levels
    if len(set(pair)) != 2 or len(pair) != 2 or not set(pair) <= set(text):
        raise InputError(
            f"Two groups are needed, and the samples have {some_of(levels, 10) or 'none'}. "
            "Name two of them in compare; for a numeric trait, give outcome instead."
        )
    sizes = [(text == level).sum() for level in pair]
    kind = "moderated" if options.moderated else "pooled"
    notes.append(
        f"Scores are {kind} t statistics, as z, of {quoted(pair[1])} ({sizes[1]} samples) "
        f"less {quoted(pair[0])} ({sizes[0]})."
    )
    return text.map({pair[0]: 0.0, pair[1]: 1.0}).to_numpy(float)


def _outcome(
    matrix: Matrix, values: np.ndarray, outcome: Any, options: InputOptions
) -> tuple[np.ndarray, int | None]:
    """The outcome's values, and its position if it is one of the variables."""
    in_sheet = matrix.sample_info is not None and isinstance(outcome, str)
    if isinstance(outcome, str) and not (in_sheet and outcome in matrix.sample_info):  # type: ignore[operator]
        names = range(matrix.p) if matrix.variables is None else matrix.variables
        places = [place for place, name in enumerate(names) if str(name) == outcome]
        if len(places) > 1:
            raise InputError(f"{len(places)} variables are named {quoted(outcome)}. Rename one.")
        if places:
            return values[:, places[0]], places[0]
    given = per_sample(matrix, outcome, "outcome")
    labels = as_numbers(given.mask(given.isin(_UNLABELLED)), "The outcome")
    if np.isinf(labels).any():
        raise InputError("The outcome has an infinite value. Make it NaN.")
    return transformed(labels, "rank") if options.transform == "rank" else labels, None


def _testable(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whether each variable varies over at least 3 samples, whose labels vary too."""
    known = ~np.isnan(values)
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    if known.all():
        return varies
    shown = np.where(known, labels[:, None], np.nan)
    return varies & (known.sum(axis=0) >= 3) & (np.fmax.reduce(shown) > np.fmin.reduce(shown))


class Correlator:
    """Correlates every variable with labels, over the samples in which it has a value."""

    def __init__(self, values: np.ndarray) -> None:
        known = ~np.isnan(values)
        self.sizes = known.sum(axis=0)
        self.df = self.sizes - 2.0
        centred = np.where(known, values - np.nansum(values, axis=0) / self.sizes, 0)
        largest = np.abs(centred).max(axis=0)
        centred /= largest  # Or squares could overflow.
        norms = np.linalg.norm(centred, axis=0)
        self.log_squares = 2 * (np.log(largest) + np.log(norms))
        """The log of each variable's sum of squares about its mean."""
        self._units = centred / norms
        self._known = None if known.all() else known.astype(float)

    def correlations(self, labellings: np.ndarray) -> np.ndarray:
        """Labellings x variables."""
        labels = labellings - labellings.mean(axis=1, keepdims=True)
        labels /= np.abs(labels[0]).max()  # Or squares could underflow.
        labels /= np.linalg.norm(labels, axis=1, keepdims=True)
        r = labels @ self._units
        if self._known is not None:
            squares = labels**2 @ self._known - (labels @ self._known) ** 2 / self.sizes
            r /= np.sqrt(np.where(squares > 1e-12, squares, np.inf))
        return r


class Permutations:
    """The z-scores under the true labels and then under permuted ones.

    Two small groups have few distinct labellings; each is then used once, and nothing is random.
    """

    def __init__(
        self,
        correlator: Correlator,
        labels: np.ndarray,
        options: InputOptions,
        progress: Callable[[int, int], object] | None,
    ) -> None:
        self._correlator, self._labels, self._seed = correlator, labels, options.seed
        self._progress = progress
        sizes = list(Counter(labels.tolist()).values())
        # The full count of large groups takes minutes, and is as far out of reach as this one.
        self.distinct = math.comb(len(labels), min(*sizes, 50)) if len(sizes) == 2 else None
        """How many labellings two groups have, or a lower bound above 1e29."""
        self.complete = self.distinct is not None and self.distinct <= options.permutations + 1
        self._count = self.distinct if self.distinct and self.complete else options.permutations + 1
        self._reversible = len(sizes) == 2 and sizes[0] == sizes[1]

    def __len__(self) -> int:
        return self._count

    def smallest_p(self, side: int) -> float:
        """The least that any number of permutations could give, for this design."""
        arrangements = self.distinct or math.factorial(min(len(self._labels), 20))
        return (2 if self._reversible and not side else 1) / arrangements

    def __iter__(self) -> Iterator[np.ndarray]:
        df = self._correlator.df
        most = MOST_WORK // ((len(self._labels) + 1000) * (len(df) + 1000))
        if self._count - 1 > most:
            raise InputError(
                f"The limit for {len(self._labels):,} samples and {len(df):,} variables is "
                f"{most:,} permutations. Give fewer, or permutations=0 to work from the scores."
            )
        # z is nearly linear in sqrt(-log(1 - r^2)), so a short table for each df stands for it.
        r_grid = np.sqrt(-np.expm1(-(np.linspace(0, _LARGEST_STRETCH, 4096) ** 2)))
        tables = {k: Tabulated(0, _LARGEST_STRETCH, r_to_z(r_grid, k)) for k in np.unique(df)}
        members = {k: np.flatnonzero(df == k) if len(tables) > 1 else slice(None) for k in tables}
        at_a_time = _CELLS_AT_A_TIME // max(len(df), len(self._labels)) + 1
        labellings, done = self._labellings(), 0
        while batch := list(itertools.islice(labellings, at_a_time)):
            for r in self._correlator.correlations(np.array(batch)):
                z = np.sqrt(-np.log1p(-np.minimum(r * r, 1 - 1e-15)))
                for k, table in tables.items():
                    z[members[k]] = table(z[members[k]])
                yield np.copysign(z, r)
            done += len(batch)
            if self._progress:
                self._progress(done, self._count)

    def _labellings(self) -> Iterator[np.ndarray]:
        labels = self._labels
        yield labels
        if not self.complete:
            rng = np.random.default_rng(self._seed)
            yield from (rng.permutation(labels) for _ in range(self._count - 1))
            return
        low, high = labels.min(), labels.max()
        for chosen in itertools.combinations(range(len(labels)), int((labels == high).sum())):
            other = np.full(len(labels), low)
            other[list(chosen)] = high
            if not np.array_equal(other, labels):
                yield other
