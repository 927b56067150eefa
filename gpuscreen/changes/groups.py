"""From two aligned matrices to their scores, pooled so that samples can be exchanged."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gpuscreen.changes import ties
from gpuscreen.changes.kernels.statistic import Sizes
from gpuscreen.changes.kind import DifferentialOptions
from gpuscreen.changes.normality import scored_unless_normal
from gpuscreen.changes.strata import Strata
from gpuscreen.correlation.pipeline import Request
from gpuscreen.correlation.theory.changes import FEWEST_SAMPLES
from gpuscreen.engine import devices
from gpuscreen.engine.vectors import Vectors
from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import positions
from gpuscreen.preprocess.adjust import adjusted
from gpuscreen.preprocess.centring import centred
from gpuscreen.preprocess.covariates import in_sheet, listed
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import dense, to_host
from gpuscreen.runtime.threads import for_each

TOO_FEW_VALUES = "too often equal or missing in a group"


@dataclass(frozen=True, eq=False)
class Groups:
    """The variables are in the order of the scan: the tested first, and the complete first."""

    names: list[str]
    sides: list[UnitVectors]
    """The record of what was done to each group, without its values."""
    options: DifferentialOptions
    """With the method resolved."""
    strata: Strata
    index: np.ndarray
    """The position of each variable in the input."""
    tested: int
    """So many variables are tested, each against all others."""
    vectors: Vectors
    """Each variable's unit vector in the first group, then that in the second; NaN if missing."""
    incomplete: np.ndarray
    reranked: np.ndarray
    """Which variables are ranked again in permuted groups. The rest are only centred again."""
    designs: list[np.ndarray]
    """For each group, the orthonormal terms x samples that were regressed out, if any."""
    steps: list[Step]

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n(self) -> list[int]:
        return [side.n for side in self.sides]

    @property
    def effective_n(self) -> list[int]:
        return [n - max(len(terms) - 1, 0) for n, terms in zip(self.n, self.designs, strict=True)]

    @property
    def sizes(self) -> Sizes:
        return Sizes(*self.n, *(n - left for n, left in zip(self.n, self.effective_n, strict=True)))

    @property
    def pairs(self) -> int:
        return self.tested * (2 * len(self) - self.tested - 1) // 2


def prepared_groups(request: Request, threads: int) -> Groups:
    _, options, matrices, names = request
    names = names or []
    strata = Strata.of([data.matrix for data in matrices], in_sheet(matrices[0].matrix, options))
    strata.check(names, options.error_rate)
    named = named_variables(matrices[0].matrix, options)
    matrices = _transformed(matrices, options, threads)
    if options.method == "auto" and any(map(_has_residuals, matrices)):
        # Ranking residuals would order every gene's zeros by depth.
        options = replace(options, method="pearson")
    matrices, plain_ranks, steps = _measured(matrices, options, threads)
    sides = _adjusted(matrices, options, strata, threads)
    incomplete = sides[0].missing_counts + sides[1].missing_counts > 0
    order = np.lexsort((incomplete, ~named[sides[0].index]))
    index, vectors = sides[0].index[order], _side_by_side(sides, order, threads)
    sides, incomplete = list(map(_without_values, sides)), incomplete[order]
    steps += _named_left_out(named, index, sides)
    if options.remove_pcs:
        steps.append(_remove_components(vectors, options.remove_pcs, sides, threads))
    groups = Groups(
        names=names,
        sides=sides,
        options=options,
        strata=strata,
        index=index,
        tested=int(named[index].sum()),
        vectors=vectors,
        incomplete=incomplete,
        reranked=plain_ranks[index]
        & ~incomplete
        & (not (options.remove_pcs or sides[0].adjustment)),
        designs=[
            np.ascontiguousarray(side.adjustment.design.T)
            if side.adjustment
            else np.empty((0, side.n))
            for side in sides
        ],
        steps=steps,
    )
    _check_room(groups)
    return groups


def named_variables(matrix: Matrix, options: DifferentialOptions) -> np.ndarray:
    if options.variables is None:
        return np.ones(matrix.p, bool)
    named, known = np.zeros(matrix.p, bool), matrix.variables or range(matrix.p)
    named[positions(listed(options.variables), known, "the variables", matrix.symbols)] = True
    return named


def _on_host(
    matrices: list[Preprocessed], options: PreprocessingOptions, threads: int
) -> list[UnitVectors]:
    return prepare(matrices, options, True, threads, lambda _: devices.choose("cpu"))


def _has_residuals(data: Preprocessed) -> bool:
    return any(step.name == "residuals" for step in data.steps)


def _transformed(
    matrices: list[Preprocessed], options: DifferentialOptions, threads: int
) -> list[Preprocessed]:
    """Filtered and transformed, with counts normalised in one way for both groups."""
    plain = replace(options, method="pearson", covariates=None, remove_pcs=0, sample_weights=None)
    done = [
        side.data.checked(options.missing, threads) for side in _on_host(matrices, plain, threads)
    ]
    if options.transform in ("auto", "counts") and len(set(map(_has_residuals, done))) > 1:
        return _transformed(matrices, replace(options, transform="residuals"), threads)
    return done


def _measured(
    matrices: list[Preprocessed], options: DifferentialOptions, threads: int
) -> tuple[list[Preprocessed], np.ndarray, list[Step]]:
    """Also, which variables of the input became scores of ranks with hardly any ties."""
    tied, measure = ties.Ties.of(matrices, threads), options.measure
    unusable = tied.too_many(min(data.matrix.n for data in matrices))
    matrices = [data.without({TOO_FEW_VALUES: unusable[data.index]}) for data in matrices]
    screened, ranked = (
        np.intersect1d(matrices[0].index, matrices[1].index),
        np.full(len(unusable), measure.uses_ranks),
    )
    steps = []
    if measure.uses_ranks and (floored := int(np.count_nonzero(tied.at_floor[screened]))):
        matrices = [ties.with_common_floor(data, tied.at_floor, threads) for data in matrices]
        note = (
            f"{floored:,} of the variables have many values at their lowest, such as zeros. Each "
            "was given the same share of tied lowest values in both groups, so that a change in "
            "detection is no finding."
        )
        steps.append(Step("common floor", {"variables": floored}, note))
    if options.method == "auto":
        matrices, normal = scored_unless_normal(matrices, tied.at_floor == 0, threads)
        ranked = ~normal
    elif measure.changes_values:
        matrices = [replace(data, values=measure.apply(data.values, threads)) for data in matrices]
    details = {"method": options.method, "ranked": int(ranked[screened].sum())}
    steps.append(Step("score within groups", details))
    return matrices, ranked & (tied.lost < ties.NEGLIGIBLE), steps


def _adjusted(
    matrices: list[Preprocessed], options: DifferentialOptions, strata: Strata, threads: int
) -> list[UnitVectors]:
    """Each group less its covariates, with the variables that are usable in both."""
    adjusting = PreprocessingOptions(
        transform="none",
        covariates=[name for name in listed(options.covariates) if name not in strata.pairing],
        sample_weights=options.sample_weights,
        missing=options.missing,
    )
    return _on_host(matrices, adjusting, threads)


def _side_by_side(sides: list[UnitVectors], order: np.ndarray, threads: int) -> Vectors:
    vectors = Vectors.zeros(len(order), sides[0].n + sides[1].n)

    def fill(side: UnitVectors, out: np.ndarray, part: slice) -> None:
        block = to_host(dense(side.data.values[:, side.columns[order[part]]]))
        scores = block if side.adjustment else centred(block)
        out[part] = np.where(block != block, np.nan, scores / np.linalg.norm(scores, axis=0)).T

    for side, out in zip(sides, np.hsplit(vectors.values, [sides[0].n]), strict=True):
        parts = storage.column_parts(side.n, len(order))
        for_each(partial(fill, side, out), parts, min(threads, len(parts)), memory.trim)
    return vectors


def _without_values(side: UnitVectors) -> UnitVectors:
    data = replace(side.data, values=None, unadjusted=None)
    return replace(side, data=data, vectors=Vectors.zeros(0, side.n))


def _remove_components(
    vectors: Vectors, count: int, sides: list[UnitVectors], threads: int
) -> Step:
    """Those of the pooled samples, in place. Each group's own would change its correlations."""
    if any(side.data.has_missing for side in sides):
        raise InputError(
            "remove_pcs needs complete variables, and some values are missing. "
            "Use missing='drop', or impute the values."
        )
    n, values = [side.n for side in sides], vectors.values
    values *= np.sqrt(np.repeat(n, n))
    pooled = Preprocessed.of(Matrix(values.T))
    (pooled,), _ = adjusted([pooled], {}, PreprocessingOptions(remove_pcs=count), threads)
    values[...] = pooled.values.T
    for half in np.hsplit(values, n[:1]):
        half /= np.maximum(np.sqrt(np.vecdot(half, half)), 1e-300)[:, None]
    return pooled.steps[-1]


def _named_left_out(named: np.ndarray, index: np.ndarray, sides: list[UnitVectors]) -> list[Step]:
    lost = np.setdiff1d(np.flatnonzero(named), index)
    if named.all() or not len(lost):
        return []
    left_out = (entry for side in sides for entry in side.data.left_out)
    reasons = "; ".join(dict.fromkeys(reason for reason, at in left_out if named[at].any()))
    known = sides[0].data.matrix.variables or range(len(named))
    names = some_of([known[k] for k in lost])
    note = f"Of the variables named, {names} could not be tested: {reasons}."
    if len(lost) == named.sum():
        raise InputError(f"{note} Name others, or loosen the filters.")
    return [Step("leave out", note=note)]


def _check_room(groups: Groups) -> None:
    for name, n, left in zip(groups.names, groups.n, groups.effective_n, strict=True):
        if left < FEWEST_SAMPLES:
            raise InputError(
                f"Regressing out {n - left} terms leaves too little of the {n} samples of "
                f"{quoted(name)}. It needs {n - left + FEWEST_SAMPLES}, or fewer covariates."
            )
