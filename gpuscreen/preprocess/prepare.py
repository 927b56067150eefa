"""The steps from aligned matrices to the unit vectors that are scanned."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from gpuscreen.engine.devices import Placement
from gpuscreen.errors import InputError, counted
from gpuscreen.preprocess import transforms
from gpuscreen.preprocess.adjust import Adjustment, adjusted
from gpuscreen.preprocess.centring import with_missing_at_mean
from gpuscreen.preprocess.counts.normalising import normalised
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.preprocess.uscores import sparse_scores, unit_scores
from gpuscreen.preprocess.variable_covariates import variable_covariates
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import is_sparse


def prepare(
    matrices: list[Preprocessed],
    options: PreprocessingOptions,
    same_variables: bool,
    threads: int,
    placement_for: Callable[[float], Placement],
) -> list[UnitVectors]:
    """Prepare matrices that have the `same_variables`, or else the same samples.

    `placement_for` says on which device to keep unit vectors of so many bytes.
    """
    matrices = list(map(_usable, matrices))
    if options.one_per_gene:
        matrices = _one_per_gene(matrices, options.missing, same_variables, threads)
    matrices = _transformed(matrices, options, same_variables, threads)
    variables = [
        variable_covariates(group, options) for group in _in_groups(matrices, not same_variables)
    ]
    matrices = [data.only_wanted() for data in matrices]
    if count := options.most_variable:
        matrices = [data.checked(options.missing, threads) for data in matrices]
        groups = _in_groups(matrices, together=same_variables)
        matrices = [
            data for group in groups for data in transforms.most_variable(group, count, threads)
        ]
        del groups
    placement = placement_for(sum(8 * math.prod(data.values.shape) for data in matrices))
    matrices = [_measured(data, options, threads) for data in matrices]
    sides = []
    for k, group in enumerate(_in_groups(matrices, together=not same_variables)):
        adjustment = None
        if options.adjustments:
            group, adjustment = adjusted(group, variables[k], options, threads)
        for data in _stored_alike(group, options.missing, threads):
            sides.append(_unit_vectors(data, adjustment, options, placement, threads))
    if same_variables:
        common = reduce(np.intersect1d, (side.index for side in sides))
        sides = [side.without(~np.isin(side.index, common)) for side in sides]
    _check_enough(sides, same_variables)
    return sides


def _in_groups(matrices: list[Preprocessed], together: bool) -> list[list[Preprocessed]]:
    return [matrices] if together else [[data] for data in matrices]


def _usable(data: Preprocessed) -> Preprocessed:
    if data.matrix.n < 3:
        raise InputError(
            f"A correlation needs at least 3 samples, and {data.name} has {data.matrix.n}. "
            "Check whether its variables are in rows or in columns."
        )
    if is_sparse(data.values):
        data = replace(data, values=storage.by_variable(data.values))
    return data.without_nearly_constant()


def _one_per_gene(
    matrices: list[Preprocessed], missing: str, same_variables: bool, threads: int
) -> list[Preprocessed]:
    if not any(
        data.matrix.symbols or pd.Index(list(data.matrix.variables or ())).has_duplicates
        for data in matrices
    ):
        raise InputError(
            f"one_per_gene needs gene symbols, and {matrices[0].name} has none. Read it with "
            "annotation, a table of ids and symbols."
        )
    groups = _in_groups([data.checked(missing, threads) for data in matrices], same_variables)
    return [data for group in groups for data in transforms.one_per_gene(group, threads)]


def _transformed(
    matrices: list[Preprocessed], options: PreprocessingOptions, same_variables: bool, threads: int
) -> list[Preprocessed]:
    names = transforms.one_for_each(options.transform, len(matrices))
    measured = [
        transforms.with_depths(data, name, options.missing, threads)
        for data, name in zip(matrices, names, strict=True)
    ]
    # Treatments are normalised alike, if any of them needs it.
    any_unequal = same_variables and any(depths and depths.unequal for _, depths in measured)
    done = []
    for name in names:
        data, depths = measured.pop(0)  # So that its values are freed once they are replaced.
        if depths and (name != "auto" or depths.unequal or any_unequal):
            data = normalised(data, depths, name, options.min_mean, threads)
        else:
            if options.min_mean is not None:
                data = transforms.above_mean(
                    data.checked(options.missing, threads), options.min_mean, threads
                )
            if name in transforms.FUNCTIONS:
                data = transforms.transformed(data.checked(options.missing, threads), name, threads)
        done.append(data)
    return done


def _measured(data: Preprocessed, options: PreprocessingOptions, threads: int) -> Preprocessed:
    measure = options.measure
    # Making unit vectors finds missing values anyway, but has to start again if it does.
    missing_seen = isinstance(data.values, np.ndarray) and np.isnan(data.values[:2]).any()
    needs_all = options.adjustments or not measure.allows_missing
    if not (measure.changes_values or needs_all or missing_seen):
        return data
    data = data.checked(options.missing, threads)
    if data.has_missing and needs_all:
        raise InputError(
            f"{(options.adjustments or [f'method={options.method}'])[0]} needs complete variables, "
            f"and a value is missing at {data.first_cell(np.isnan)}. "
            "Use missing='drop', or impute the values."
        )
    if not measure.changes_values:
        return data
    return replace(data, values=measure.apply(data.values, threads))


def _stored_alike(matrices: list[Preprocessed], missing: str, threads: int) -> list[Preprocessed]:
    """Matrices that are multiplied together must both be sparse, or both dense."""
    if not any(is_sparse(data.values) for data in matrices):
        return matrices
    matrices = [data.checked(missing, threads) for data in matrices]
    convert = (
        storage.as_float64 if any(data.has_missing for data in matrices) else storage.by_variable
    )
    return [replace(data, values=convert(data.values)) for data in matrices]


def _unit_vectors(
    data: Preprocessed,
    adjustment: Adjustment | None,
    options: PreprocessingOptions,
    placement: Placement,
    threads: int,
) -> UnitVectors:
    values = with_missing_at_mean(data.values, threads) if data.has_missing else data.values
    if is_sparse(values):
        scores = sparse_scores(values, threads)
    else:
        scores = unit_scores(values, threads, options.subtracts_mean, on=placement)
    if not scores.finite.all():  # This check is free, so that clean data is read only once.
        data = data.checked(options.missing, threads)
        return _unit_vectors(data, adjustment, options, placement, threads)
    count = len(data.index)
    side = UnitVectors(data, np.arange(count), scores.vectors, adjustment, (0, count))
    return side.marking(scores.constant, "constant").without(scores.constant)


def _check_enough(sides: list[UnitVectors], same_variables: bool) -> None:
    fewest = 1 if len(sides) == 2 and not same_variables else 2
    for side in sides:
        if len(side) < fewest:
            left_out = [
                entry for s in (sides if same_variables else [side]) for entry in s.data.left_out
            ]
            causes = "; ".join(f"{len(index):,} {reason}" for reason, index in left_out)
            needed = counted(fewest, "usable variable", "usable variables")
            raise InputError(
                f"The screen needs at least {needed} in {side.data.name}, and has {len(side)}"
                + (f" (left out: {causes})" if causes else "")
                + ". Check the filters, and whether the variables are in rows or in columns."
            )
