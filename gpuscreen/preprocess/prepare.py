"""From the matrices of a screen to the unit vectors that are scanned."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.engine.devices import Placement
from gpuscreen.engine.vectors import AnyVectors
from gpuscreen.errors import InputError
from gpuscreen.preprocess import transforms
from gpuscreen.preprocess.adjust import Adjustment, adjust
from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.measures.ranks import measured
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.preprocess.uscores import projections, sparse_scores, unit_scores
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import Array, is_sparse
from gpuscreen.runtime.blocks import in_blocks


@dataclass(frozen=True, eq=False)
class Side:
    """The variables of one matrix that are screened, in the order of the scan."""

    draft: Draft
    columns: np.ndarray
    """Their positions in the draft's values."""
    vectors: AnyVectors
    adjustment: Adjustment | None
    class_bounds: tuple[int, ...]
    """Where each class of variables starts, then where the last one ends."""

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n(self) -> int:
        return self.draft.matrix.n

    @property
    def effective_n(self) -> int:
        """The samples that are left for the null distribution after regressing out."""
        return self.n - (self.adjustment.lost_samples if self.adjustment else 0)

    @property
    def strata(self) -> np.ndarray | None:
        return self.adjustment.strata if self.adjustment else None

    @property
    def exchangeable(self) -> bool:
        """Whether shuffling samples, within their strata, leaves a null variable as likely."""
        return self.adjustment is None or self.strata is not None

    @cached_property
    def index(self) -> np.ndarray:
        """Their positions in the input."""
        return self.draft.index[self.columns]

    @cached_property
    def order(self) -> np.ndarray:
        """Their positions, sorted by their values alone.

        Random steps take the variables in this order, so that sorting the input changes nothing.
        """
        return np.argsort(projections(self.vectors, self.n))

    @property
    def values(self) -> Array:
        """Their prepared values, samples x variables."""
        return self.among(self.draft.values)

    def among(self, values: Array) -> Array:
        """Their columns of an array that is laid out like the draft's values."""
        if np.array_equal(self.columns, np.arange(values.shape[1])):
            return values
        return storage.take_variables(values, self.columns)

    def classes(self, positions: np.ndarray) -> np.ndarray:
        sizes = np.diff(self.class_bounds)
        return np.repeat(np.arange(len(sizes), dtype=np.uint8), sizes)[positions]

    def take(
        self, positions: np.ndarray, class_bounds: tuple[int, ...] | None = None, threads: int = 1
    ) -> Self:
        return replace(
            self,
            columns=self.columns[positions],
            vectors=self.vectors.take(positions, threads),
            class_bounds=class_bounds or (0, len(positions)),
        )

    def without(self, unwanted: np.ndarray, reason: str | None = None) -> Self:
        """Leave variables out, recording the `reason` if they are dropped on their own account."""
        if not unwanted.any():
            return self
        if reason:
            self.draft.dropped.append((reason, self.index[unwanted]))
        return self.take(np.flatnonzero(~unwanted))


def prepare(
    drafts: list[Draft], options: ScreenOptions, scanner: Scanner, treatments: bool
) -> list[Side]:
    """Prepare `drafts`, which share their variables if `treatments`, or else their samples."""
    for draft in drafts:
        if draft.matrix.n < 3:
            raise InputError(
                f"A correlation needs at least 3 samples, and {draft.name} has {draft.matrix.n}. "
                "Check whether its variables are in rows or in columns."
            )
        if is_sparse(draft.values):
            draft.values = storage.by_variable(draft.values)
        draft.drop_nearly_constant()
    names = _transform_names(options, len(drafts))
    transforms.transform(drafts, names, options, together=treatments, threads=scanner.threads)
    for draft in drafts:
        draft.keep_wanted()
    apart = [[draft] for draft in drafts]
    for same_variables in [drafts] if treatments else apart:
        transforms.keep_most_variable(same_variables, options, scanner.threads)
    sides, home = [], scanner.home(sum(8 * math.prod(own.values.shape) for own in drafts))
    for same_samples in apart if treatments else [drafts]:
        for draft in same_samples:
            _measure(draft, options, scanner.threads)
        adjustment = adjust(same_samples, options, scanner.threads) if options.adjustments else None
        _store_alike(same_samples, options, scanner.threads)
        sides += [_score(own, adjustment, options, home, scanner.threads) for own in same_samples]
    if treatments:
        common = reduce(np.intersect1d, (side.index for side in sides))
        sides = [side.without(~np.isin(side.index, common)) for side in sides]
    _check_enough(sides, treatments)
    return sides


def _transform_names(options: ScreenOptions, matrices: int) -> list[str]:
    names = [options.transform] if isinstance(options.transform, str) else list(options.transform)
    if len(names) not in (1, matrices):
        raise InputError(
            f"transform has {len(names)} values, and the screen has {matrices} "
            f"{'matrix' if matrices == 1 else 'matrices'}. Give one, or one for each."
        )
    return [*names] * (matrices // len(names))


def _measure(draft: Draft, options: ScreenOptions, threads: int) -> None:
    # Scoring finds gaps anyway, but has to start again if it does.
    gaps_seen = isinstance(draft.values, np.ndarray) and np.isnan(draft.values[:2]).any()
    if options.method == "pearson" and not options.adjustments and not gaps_seen:
        return
    draft.check_values(options.missing, threads)
    if draft.incomplete and (options.adjustments or options.method == "bicor"):
        raise InputError(
            f"{(options.adjustments or ['method=bicor'])[0]} needs complete variables, and a value "
            f"is missing at {draft.first_cell(np.isnan)}. "
            "Use missing='drop', or impute the values."
        )
    if options.method != "pearson":
        draft.values = measured(draft.values, options.method, threads)


def _store_alike(drafts: list[Draft], options: ScreenOptions, threads: int) -> None:
    """Sides that are multiplied together must both be sparse, or both dense."""
    if not any(is_sparse(draft.values) for draft in drafts):
        return
    for draft in drafts:
        draft.check_values(options.missing, threads)
    gaps = any(draft.incomplete for draft in drafts)
    for draft in drafts:
        draft.values = (storage.as_float64 if gaps else storage.by_variable)(draft.values)


def _score(
    draft: Draft,
    adjustment: Adjustment | None,
    options: ScreenOptions,
    home: Placement,
    threads: int,
) -> Side:
    centre = not options.sample_weights and options.method != "bicor"
    values = gaps_filled(draft.values, threads) if draft.incomplete else draft.values
    if is_sparse(values):
        scores = sparse_scores(values, threads)
    else:
        scores = unit_scores(values, threads, centre, on=home)
    if not scores.finite.all():  # Scoring finds these at no cost, so clean data is read only once.
        draft.check_values(options.missing, threads)
        return _score(draft, adjustment, options, home, threads)
    count = len(draft.index)
    side = Side(draft, np.arange(count), scores.vectors, adjustment, (0, count))
    return side.without(scores.constant, "constant")


def gaps_filled(values: np.ndarray, threads: int) -> np.ndarray:
    """Each variable with its mean in its gaps, where its score is then zero."""
    filled = storage.new_like(values)

    def fill_block(part: slice) -> None:
        filled[:, part] = centred(values[:, part])

    in_blocks(fill_block, values, threads)
    return filled


def _check_enough(sides: list[Side], treatments: bool) -> None:
    fewest = 1 if len(sides) == 2 and not treatments else 2
    for side in sides:
        if len(side) < fewest:
            blamed = sides if treatments else [side]
            causes = [f"{len(index):,} {why}" for s in blamed for why, index in s.draft.dropped]
            raise InputError(
                f"The screen needs at least {fewest} usable variable{'s' * (fewest > 1)} in "
                f"{side.draft.name}, and has {len(side)}"
                + (f" (left out: {'; '.join(causes)})" if causes else "")
                + ". Check the filters, and whether the variables are in rows or in columns."
            )
