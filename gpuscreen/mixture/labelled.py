"""Scores from a matrix whose samples carry labels: two groups, an outcome, or one of its genes."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix, as_matrix, check_fits
from gpuscreen.mixture.options import InputOptions, as_list
from gpuscreen.mixture.permutations import Permutations
from gpuscreen.mixture.scores import Scores
from gpuscreen.preprocess import covariates, sample_sheet
from gpuscreen.preprocess.counts.log_counts import log_counts
from gpuscreen.preprocess.frames import as_numbers
from gpuscreen.preprocess.regression import Regression, r_to_z
from gpuscreen.preprocess.rescaling import transformed
from gpuscreen.runtime import storage

_MODERATED_BELOW_DF = 30  # From here on a prior hardly changes a variance.


def from_matrix(data: Any, options: InputOptions, objects: dict[str, Any]) -> Scores:
    per_sample = {name: objects[name] for name in sample_sheet.PER_SAMPLE if name in objects}
    matrix, columns = sample_sheet.attach(data, as_matrix(data), per_sample)
    options = replace(options, **columns)
    check_fits(matrix.n, matrix.p, matrix.source or "The matrix")
    matrix = covariates.typed(matrix, options)[0]
    notes, values = list(matrix.notes), storage.as_float64(matrix.values)
    if np.isinf(values).any():
        sample, variable = np.argwhere(np.isinf(values))[0]
        raise InputError(f"The value of {matrix.cell(sample, variable)} is infinite. Make it NaN.")

    itself = None
    if options.groups is not None and options.outcome is not None:
        raise InputError("groups and outcome each set the scores. Give one of them.")
    if options.groups is not None:
        labels, contrast = _indicator(matrix, options.groups, as_list(options.compare))
    else:
        options.refuse(["compare"], "goes with groups")
        labels, itself = _outcome(matrix, values, str(options.outcome))
    used = ~np.isnan(labels)
    if used.sum() < 3 or np.ptp(labels[used]) == 0:
        raise InputError(
            f"At least 3 samples need a label. {used.sum()} have one, or all have the same."
        )
    if not used.all():
        notes.append(f"{(~used).sum():,} samples have no label in play and are left out.")
        values, labels = values[used], labels[used]
    model = covariates.Model.of(matrix, options.covariates)
    design = model.design_matrix()[used, 1:]

    reads, filtered, samples = None, np.zeros(matrix.p, bool), np.flatnonzero(used)
    if options.transform == "auto":
        reads = log_counts(values, matrix.format, lambda at: matrix.name_samples(samples[at]))
    if reads:
        values, filtered = reads.for_testing, reads.too_few
        notes.insert(0, reads.note)
    values = transformed(values, options.transform)
    if itself is not None:
        labels = (reads.logs if reads else values)[:, itself]
    elif options.transform == "rank" and options.groups is None:
        labels = transformed(labels, "rank")

    varies = (np.fmax.reduce(values) > np.fmin.reduce(values)) & ~filtered
    if itself is not None:
        varies[itself] = False
    regression = Regression(values[:, varies], labels, design)
    tested = np.flatnonzero(varies)[regression.testable]
    if (
        untestable := matrix.p
        - len(tested)
        - filtered.sum()
        - (itself is not None and not filtered[itself])
    ):
        notes.append(f"{untestable:,} variables are constant, or have too few values to score.")
    moderated = options.moderated
    if moderated is None:
        few = len(labels) - design.shape[1] - 2 < _MODERATED_BELOW_DF
        moderated = few and options.groups is not None and options.transform != "rank"
    prior_df = regression.moderate() if moderated else 0
    if options.groups is None:
        notes.append("Scores are the correlations with the outcome, as z.")
    else:
        kind = "moderated" if prior_df else "pooled"
        notes.append(f"Scores are {kind} t statistics, as z, of {contrast}.")
    if prior_df:
        notes.append(
            "Variances are moderated towards their trend with the mean, as in limma, with a prior "
            f"worth {prior_df:.3g} degrees of freedom."
        )
    if model.columns:
        notes.append(f"Scores are adjusted for {model}.")

    z, effect = np.full((2, matrix.p), np.nan)
    z[tested] = r_to_z(regression.r, regression.df)[regression.testable]
    # Only on the logs of counts is an effect a log fold change.
    effects = Regression(reads.logs[:, varies], labels, design) if reads else regression
    effect[tested] = effects.effect[regression.testable]
    permutations = None
    if options.permutations:
        strata, progress = model.strata()[used], objects.get("progress")
        permutations = Permutations(regression, labels, strata, options, progress)
    return Scores(
        z,
        None if matrix.variables is None else np.fromiter(matrix.variables, object),
        permutations=permutations,
        filtered=np.flatnonzero(filtered),
        effect=effect,
        notes=notes,
        digests=[matrix.digest] if matrix.digest else [],
    )


def _indicator(matrix: Matrix, column: str, compare: list[str]) -> tuple[np.ndarray, str]:
    """0 for the baseline, 1 for the other group and NaN for any other sample; and that in words."""
    groups = sample_sheet.column(matrix, column, "groups", blanks_allowed=True)
    text = sample_sheet.as_text(groups.convert_dtypes())
    levels = sorted(set(text) - {""})
    pair = compare or levels
    if len(set(pair)) != 2 or len(pair) != 2 or not set(pair) <= set(levels):
        raise InputError(
            f"Two groups are needed, and the samples have {some_of(levels, 10) or 'none'}. "
            "Name two of them in compare; for a numeric trait, give outcome instead."
        )
    baseline, other = ((text == level).sum() for level in pair)
    contrast = f"{quoted(pair[1])} ({other} samples) less {quoted(pair[0])} ({baseline})"
    return text.map({pair[0]: 0.0, pair[1]: 1.0}).to_numpy(float), contrast


def _outcome(matrix: Matrix, values: np.ndarray, name: str) -> tuple[np.ndarray, int | None]:
    """The outcome's values, and its position if it is one of the variables."""
    if matrix.sample_info is None or name not in matrix.sample_info:
        names = range(matrix.p) if matrix.variables is None else matrix.variables
        places = [place for place, own in enumerate(names) if str(own) == name]
        if len(places) > 1:
            raise InputError(f"{len(places)} variables are named {quoted(name)}. Rename one.")
        if places:
            return values[:, places[0]], places[0]
    try:
        column = sample_sheet.column(matrix, name, "outcome", blanks_allowed=True)
    except InputError as error:
        raise InputError(f"No variable is named {quoted(name)}, and {error}") from error
    if column.infer_objects().dtype.kind in "biuf":
        labels: np.ndarray | None = as_numbers(column, "The outcome")
    else:
        labels = sample_sheet.as_numbers(column, name)
    if labels is None:
        raise InputError(
            f"outcome needs numbers, and {quoted(name)} holds groups such as "
            f"{some_of(column.dropna().unique().tolist())}. Give it as groups (--groups) instead."
        )
    if np.isinf(labels).any():
        raise InputError("The outcome has an infinite value. Make it NaN.")
    return labels, None
