"""Take sequencing depth out of counts, so that it does not make the genes correlate."""

import math
from dataclasses import replace

import numpy as np

from gpuscreen.errors import InputError
from gpuscreen.preprocess.counts import LEAST_MEAN_COUNT, residuals
from gpuscreen.preprocess.counts.depths import Depths, fitted_depths, times_seen
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.results import Step
from gpuscreen.runtime.blocks import entrywise

# Logs of scaled counts suit data in which this share of the genes has LEAST_MEAN_COUNT.
LEAST_SHARE_KEPT = 0.1
# They leave faint correlations, through the size factors' errors and through the zeros. Those stay
# undetectable with this many genes for each root of the samples, and up to this many samples.
GENES_PER_ROOT_OF_SAMPLES = 30
MOST_SAMPLES_FOR_LOGS = 1_000

_NOTES = {
    "log-normalise": "counts were divided by each sample's size factor and put through "
    "log(1 + x). Genes with a mean below {least_mean:g} were left out.",
    "residuals": "each count was replaced by its Pearson residual: how far it is from what its "
    f"sample's depth predicts, in standard deviations, up to {residuals.CLIP}. "
    "Genes with counts in fewer than {fewest_samples} samples were left out.",
}
"""For each step that normalises, the end of its note, with fields for its details."""


def normalised(
    data: Preprocessed, depths: Depths, transform: str, min_mean: float | None, threads: int
) -> Preprocessed:
    """By logs or by residuals, as `transform` asks or, failing that, as the counts allow."""
    factors = depths.factors
    means = data.means(np.divide(1, factors, np.zeros(len(factors)), where=factors > 0), threads)
    details = {"depth_fold": depths.fold, "recognised": transform == "auto"}
    if _suit_logs(means, depths, transform, min_mean):
        least = min_mean or LEAST_MEAN_COUNT
        too_low = {"constant": means == 0, f"mean normalised count below {least:g}": means < least}
        data = log_normalised(data.without(too_low).only_wanted(), factors, threads)
        return data.recording("log-normalise", None, least_mean=least, **details)

    depths = fitted_depths(data.values, threads) if depths.by_ratios else depths
    fewest = residuals.fewest_seen(data.matrix.n)
    seen = times_seen(data.values, threads)
    too_low = {"constant": seen == 0}
    if min_mean is not None:
        too_low[f"mean normalised count below {min_mean:g}"] = means < min_mean
    data = data.without(
        too_low | {f"counts in fewer than {fewest} samples": seen < fewest}
    ).only_wanted()
    data = replace(data, values=residuals.pearson_residuals(data.values, depths, threads))
    note = None
    if len(empty := np.flatnonzero(depths.factors == 0)):
        names = data.matrix.name_samples(empty)
        note = data.about(f"Samples without any counts add nothing to the correlations: {names}.")
    return data.recording("residuals", note, fewest_samples=fewest, **details)


def log_normalised(data: Preprocessed, factors: np.ndarray, threads: int) -> Preprocessed:
    """log(1 + count / size factor)."""
    if len(empty := np.flatnonzero(factors == 0)):
        raise InputError(
            f"Sample {data.matrix.name_samples(empty)} of {data.name} has no counts, so it cannot "
            "be scaled to the others. Remove it, or give another transform."
        )
    logs = entrywise(lambda values, at, _: np.log1p(values / factors[at]), data.values, threads)
    return replace(data, values=logs)


def notes(matrices: list[Preprocessed]) -> list[str]:
    """One for each way in which counts were normalised, naming the matrices that it applied to."""
    alike: dict[tuple[str, bool], list[Step]] = {}
    for step in (step for data in matrices for step in data.steps if step.name in _NOTES):
        done = _NOTES[step.name].format(**step.details)
        alike.setdefault((done, step.details["recognised"]), []).append(step)
    written = []
    for (done, recognised), steps in alike.items():
        labels = " and ".join(dict.fromkeys(step.matrix for step in steps if step.matrix))
        folds = " and ".join(dict.fromkeys(f"{step.details['depth_fold']:.1f}" for step in steps))
        note = f"Depth differs {folds}-fold between samples, so {done}"
        if recognised:
            note = (
                f"The values look like raw sequencing counts. {note} "
                "Use transform='none' to screen them as they are."
            )
        written.append(f"In {labels}: {note}" if labels else note)
    return written


def _suit_logs(means: np.ndarray, depths: Depths, transform: str, min_mean: float | None) -> bool:
    high, n = int((means >= LEAST_MEAN_COUNT).sum()), len(depths.factors)
    if min_mean is None:
        deep = high >= LEAST_SHARE_KEPT * int(np.count_nonzero(means))
    else:
        deep = min_mean >= LEAST_MEAN_COUNT
    if transform in ("auto", "counts"):
        wide = high >= GENES_PER_ROOT_OF_SAMPLES * math.sqrt(n) and n <= MOST_SAMPLES_FOR_LOGS
        return deep and wide and depths.by_ratios
    return deep and transform == "log-normalise"
