"""Scores from a matrix whose samples carry labels: two groups, an outcome, or one of its genes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.matrix import Matrix, as_matrix, check_fits
from gpuscreen.mixture.inputs.frames import as_numbers
from gpuscreen.mixture.inputs.scores import Scores
from gpuscreen.mixture.options import InputOptions, as_list
from gpuscreen.mixture.statistics.regression import Permutations, Regression, r_to_z
from gpuscreen.parsing.names import position, spellings
from gpuscreen.preprocess import covariates, sample_sheet, samples, transforms
from gpuscreen.preprocess.counts.log_counts import log_counts
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.results import Step
from gpuscreen.runtime import storage

_MODERATED_BELOW_DF = 30  # From here on a prior hardly changes a variance.


def from_matrix(given: Any, options: InputOptions, objects: dict[str, Any]) -> Scores:
    """Each variable's t statistic against the labels, as z."""
    per_sample = {name: objects[name] for name in sample_sheet.PER_SAMPLE if name in objects}
    matrix, columns = sample_sheet.attach(given, as_matrix(given, objects.get("layer")), per_sample)
    options = replace(options, **columns)
    check_fits(matrix.n, matrix.p, matrix.source or "The matrix")
    (matrix,) = samples.selected([matrix], options)
    matrix = replace(matrix, values=storage.as_float64(matrix.values))
    Preprocessed.of(matrix).checked("pairwise")  # Variables with too few values stay, unscored.

    labels, gene, contrast = _labels(matrix, options)
    used = np.flatnonzero(~np.isnan(labels))
    if len(used) < 3 or np.ptp(labels[used]) == 0:
        raise InputError(
            f"At least 3 samples need a label. {len(used)} have one, or all have the same."
        )
    model = covariates.Model.of(matrix, options.covariates)
    steps = [Step("read", note=note) for note in matrix.notes]
    if count := matrix.n - len(used):
        note = f"{count:,} samples have no label in play and are left out."
        steps.append(Step("drop-unlabelled", {"samples": count}, note))
        matrix, labels = matrix.take_samples(used), labels[used]

    data = replace(Preprocessed.of(matrix), steps=tuple(steps))
    logs, filtered = None, np.zeros(matrix.p, bool)
    if options.transform == "auto" and (counts := log_counts(data)):
        data, logs, filtered = counts
    elif options.transform in transforms.FUNCTIONS:
        data = transforms.transformed(data, options.transform, threads=1)
    elif options.transform == "rank":
        data = replace(data, values=pd.DataFrame(data.values).rank().to_numpy()).recording("rank")
        labels = labels if contrast else pd.Series(labels).rank().to_numpy()
    candidates = ~filtered
    if gene is not None:
        labels, candidates[gene] = (data.values if logs is None else logs)[:, gene], False

    varies = candidates & (np.fmax.reduce(data.values) > np.fmin.reduce(data.values))
    design = model.design_matrix()[used, 1:]
    regression = Regression(data.values[:, varies], labels, design)
    tested = np.flatnonzero(varies)[regression.testable]
    if count := int(candidates.sum()) - len(tested):
        note = f"{count:,} variables are constant, or have too few values to score."
        data = data.recording("drop-untestable", note, variables=count)
    moderated = options.moderated
    if moderated is None:
        few = len(labels) - design.shape[1] - 2 < _MODERATED_BELOW_DF
        moderated = few and contrast is not None and options.transform != "rank"
    prior_df = regression.moderate() if moderated else 0

    z, effect = np.full((2, matrix.p), np.nan)
    z[tested] = r_to_z(regression.r, regression.df)[regression.testable]
    # Only on the logs of counts is an effect a log fold change.
    effects = regression if logs is None else Regression(logs[:, varies], labels, design)
    effect[tested] = effects.effect[regression.testable]
    data = _described(data, contrast, prior_df, model)
    labellings = Permutations(regression, model.strata()[used], options, objects.get("progress"))
    return Scores(
        z,
        None if matrix.variables is None else np.fromiter(matrix.variables, object),
        permutations=labellings if options.permutations else None,
        filtered=np.flatnonzero(filtered),
        effect=effect,
        input_columns=partial(pd.DataFrame, {"symbol": matrix.symbols} if matrix.symbols else {}),
        steps=data.steps,
        digests=[matrix.digest] if matrix.digest else [],
    )


def _described(
    data: Preprocessed, contrast: str | None, prior_df: float, model: covariates.Model
) -> Preprocessed:
    t = f"{'moderated' if prior_df else 'pooled'} t statistics, as z, of {contrast}"
    statistic = t if contrast else "the correlations with the outcome, as z"
    data = data.recording("score", f"Scores are {statistic}.", statistic=statistic)
    if prior_df:
        note = (
            "Variances are moderated towards their trend with the mean, as in limma, with a prior "
            f"worth {prior_df:.3g} degrees of freedom."
        )
        data = data.recording("moderate-to-trend", note, prior_df=float(prior_df))
    if model.columns:
        data = data.recording("covariates", f"Scores are adjusted for {model}.", model=str(model))
    return data


def _labels(matrix: Matrix, options: InputOptions) -> tuple[np.ndarray, int | None, str | None]:
    """A number or NaN for each sample; the variable that gave them; any two groups, in words."""
    if options.groups is None:
        options.refuse(["compare"], "goes with groups")
        return *_outcome(matrix, str(options.outcome)), None
    if options.outcome is not None:
        raise InputError("groups and outcome each set the scores. Give one of them.")
    groups = sample_sheet.column(matrix, options.groups, "groups", blanks_allowed=True)
    text = sample_sheet.as_text(groups.convert_dtypes())
    levels = sorted(set(text) - {""})
    pair = sample_sheet.groups_named(as_list(options.compare), levels, options.groups)
    if len(pair) != 2:
        raise InputError(
            f"Two groups are needed, and the samples have {some_of(levels, 10) or 'none'}. "
            "Name two of them in compare; for a numeric trait, give outcome instead."
        )
    baseline, other = ((text == level).sum() for level in pair)
    contrast = f"{quoted(pair[1])} ({other} samples) less {quoted(pair[0])} ({baseline})"
    return text.map({pair[0]: 0.0, pair[1]: 1.0}).to_numpy(float), None, contrast


def _outcome(matrix: Matrix, name: str) -> tuple[np.ndarray, int | None]:
    """The outcome's values, and its position if it is one of the variables."""
    names = list(map(str, range(matrix.p) if matrix.variables is None else matrix.variables))
    headings = [] if matrix.sample_info is None else list(map(str, matrix.sample_info))
    # An exact spelling comes first, and then the sample sheet.
    if name not in headings and (name in names or not spellings(name, headings)):
        gene = position(name, names, "the variables or the sample sheet's columns", matrix.symbols)
        return matrix.values[:, gene], gene
    column = sample_sheet.column(matrix, name, "outcome", blanks_allowed=True)
    numeric = column.infer_objects().dtype.kind in "biuf"
    labels = as_numbers(column, "The outcome") if numeric else sample_sheet.as_numbers(column, name)
    if labels is None:
        raise InputError(
            f"outcome needs numbers, and {quoted(name)} holds groups such as "
            f"{some_of(column.dropna().unique().tolist())}. Give it as groups (--groups) instead."
        )
    if np.isinf(labels).any():
        raise InputError("The outcome has an infinite value. Make it NaN.")
    return labels, None
