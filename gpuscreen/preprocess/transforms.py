"""Transform the values, and leave out variables that are too low or vary too little."""

import math

import numpy as np
from scipy import special

from gpuscreen.correlation.options import FOR_COUNTS, ScreenOptions
from gpuscreen.errors import InputError, option_name
from gpuscreen.preprocess import counts
from gpuscreen.preprocess.counts import LEAST_MEAN_COUNT, residuals
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.runtime import storage
from gpuscreen.runtime.blocks import entrywise, per_variable
from gpuscreen.runtime.threads import single_threaded_blas

# Logs of scaled counts suit data in which this share of the genes has LEAST_MEAN_COUNT.
LEAST_SHARE_KEPT = 0.1
# They leave faint correlations, through the size factors' errors and through the zeros. Those stay
# undetectable with this many genes for each root of the samples, and up to this many samples.
GENES_PER_ROOT_OF_SAMPLES = 30
MOST_SAMPLES_FOR_LOGS = 1_000
# Variances this close, relatively, differ only by the order of summing, which storage decides.
TIED_VARIANCES = 1e-10

# Each function, the open interval on which it is finite, and the remedy for other values.
_PLAIN = {
    "log2": (np.log2, 0, math.inf, "values above 0. For data with zeros use transform='log1p'"),
    "log1p": (
        np.log1p,
        -1,
        math.inf,
        "values above -1. If they are logs already, use transform='none'",
    ),
    "logit": (special.logit, 0, 1, "values between 0 and 1. Move any 0 or 1 slightly inwards"),
}


def transform(
    drafts: list[Draft], names: list[str], options: ScreenOptions, together: bool, threads: int
) -> None:
    """With `together`, counts of unequal depth in one matrix have the others' normalised too."""
    depths = [
        _depths(draft, name, options, threads) for draft, name in zip(drafts, names, strict=True)
    ]
    any_unequal = together and any(own and own.unequal for own in depths)
    alike: dict[str, list[tuple[Draft, float]]] = {}
    for draft, name, own in zip(drafts, names, depths, strict=True):
        if own and (name != "auto" or own.unequal or any_unequal):
            note = _normalise(draft, own, name, options, threads)
            alike.setdefault(note, []).append((draft, own.fold))
        else:
            _filter_and_apply(draft, name, options, threads)
    for note, normalised in alike.items():
        labels = " and ".join(filter(None, dict.fromkeys(draft.label for draft, _ in normalised)))
        folds = " and ".join(dict.fromkeys(f"{fold:.1f}" for _, fold in normalised))
        normalised[0][0].changes.append(f"In {labels}: " * bool(labels) + note.format(folds=folds))


def _depths(draft: Draft, name: str, options: ScreenOptions, threads: int) -> counts.Depths | None:
    """None unless the values are counts that may be normalised."""
    verdict = "yes" if name in FOR_COUNTS else "no"
    if name == "auto":
        verdict = counts.are_counts(draft.values, draft.matrix.format)
    if verdict == "no":
        return None
    draft.check_values(options.missing, threads)
    if name != "auto" and (cell := draft.first_cell(lambda values: values < 0)):
        raise InputError(
            f"transform={name!r} needs counts, but {cell} is "
            "negative. If the values are logs already, use transform='none'."
        )
    if not len(draft.index):
        return None
    depths = counts.depths(draft.values)
    if verdict == "perhaps" and depths.unequal and depths.factors.any():
        raise InputError(
            f"The values of {draft.name} are whole numbers whose overall level differs "
            f"{depths.fold:.1f}-fold between samples, which alone would make the variables "
            f"correlate, and it cannot be told whether they are counts. Set "
            f"{option_name('transform')} to 'counts' if that level is sequencing depth or loading, "
            "or to 'none' to screen them as they are."
        )
    return depths if verdict == "yes" else None


def _means(draft: Draft, factors: np.ndarray, threads: int) -> np.ndarray:
    """Of each variable's values, once each sample's are multiplied."""
    if draft.incomplete:
        return per_variable(lambda block: storage.moments(block, factors)[0], draft.values, threads)
    with single_threaded_blas(), np.errstate(over="ignore"):
        return per_variable(lambda block: factors @ block, draft.values, threads) / len(factors)


def _filter_and_apply(draft: Draft, name: str, options: ScreenOptions, threads: int) -> None:
    if options.min_mean is not None:
        draft.check_values(options.missing, threads)
        means = _means(draft, np.ones(draft.matrix.n), threads)
        draft.drop({"mean below min_mean": means < options.min_mean})
    if name in _PLAIN:
        draft.check_values(options.missing, threads)
        function, low, high, needs = _PLAIN[name]
        if cell := draft.first_cell(lambda values: (values <= low) | (values >= high)):
            raise InputError(
                f"The {name} of {cell} is not finite. transform={name!r} needs {needs}."
            )
        draft.values = entrywise(lambda values, *_: function(values), draft.values, threads)
        draft.transform = name


def _normalise(
    draft: Draft, depths: counts.Depths, name: str, options: ScreenOptions, threads: int
) -> str:
    """Returns a note on what was done, with a field for the {folds} by which depths differ."""
    factors = depths.factors
    means = _means(draft, np.divide(1, factors, np.zeros(len(factors)), where=factors > 0), threads)
    if _suit_logs(means, depths, name, options.min_mean):
        done = _take_logs(draft, factors, means, options.min_mean or LEAST_MEAN_COUNT, threads)
    else:
        depths = counts.fitted_depths(draft.values) if depths.by_ratios else depths
        done = _take_residuals(draft, depths, means, options.min_mean, threads)
    note = "Depth differs {folds}-fold between samples, so " + done
    if name == "auto":
        return (
            f"The values look like raw sequencing counts. {note} "
            "Use transform='none' to screen them as they are."
        )
    return note


def _suit_logs(means: np.ndarray, depths: counts.Depths, name: str, least: float | None) -> bool:
    high, n = int((means >= LEAST_MEAN_COUNT).sum()), len(depths.factors)
    if least is None:
        deep = high >= LEAST_SHARE_KEPT * int(np.count_nonzero(means))
    else:
        deep = least >= LEAST_MEAN_COUNT
    if name in ("auto", "counts"):
        wide = high >= GENES_PER_ROOT_OF_SAMPLES * math.sqrt(n) and n <= MOST_SAMPLES_FOR_LOGS
        return deep and wide and depths.by_ratios
    return deep and name == "log-normalise"


def _take_logs(
    draft: Draft, factors: np.ndarray, means: np.ndarray, least: float, threads: int
) -> str:
    if not factors.all():
        raise InputError(
            f"Sample {draft.matrix.name_samples(np.flatnonzero(factors == 0))} of {draft.name} has "
            "no counts, so it cannot be scaled to the others. Remove it, or use transform='counts'."
        )
    draft.drop({"constant": means == 0, f"mean normalised count below {least:g}": means < least})
    draft.keep_wanted()
    draft.values = entrywise(lambda own, at, _: np.log1p(own / factors[at]), draft.values, threads)
    draft.transform = "log-normalise"
    return (
        "counts were divided by each sample's size factor and put through log(1 + x). "
        f"Genes with a mean below {least:g} were left out."
    )


def _take_residuals(
    draft: Draft, depths: counts.Depths, means: np.ndarray, least: float | None, threads: int
) -> str:
    fewest = residuals.fewest_seen(draft.matrix.n)
    seen = per_variable(lambda block: (block > 0).sum(axis=0), draft.values, threads)
    low = {} if least is None else {f"mean normalised count below {least:g}": means < least}
    draft.drop(
        {"constant": seen == 0, **low, f"counts in fewer than {fewest} samples": seen < fewest}
    )
    draft.keep_wanted()
    draft.values = residuals.pearson_residuals(draft.values, depths, threads)
    draft.transform = "residuals"
    if not depths.factors.all():
        names = draft.matrix.name_samples(np.flatnonzero(depths.factors == 0))
        draft.note(f"Samples without any counts add nothing to the correlations: {names}.")
    return (
        "each count was replaced by its Pearson residual: how far it is from what its sample's "
        f"depth predicts, in standard deviations, up to {residuals.CLIP}. "
        f"Genes with counts in fewer than {fewest} samples were left out."
    )


def keep_most_variable(drafts: list[Draft], options: ScreenOptions, threads: int) -> None:
    """Keep the variables of largest variance, summed over `drafts`, which have the same ones."""
    if options.most_variable is None:
        return
    variances, largest = np.zeros(drafts[0].matrix.p), 1e-300
    for draft in drafts:
        draft.check_values(options.missing, threads)
        for _, block in storage.blocks(draft.values):
            largest = np.fmax.reduce(np.abs(storage.entries(block)), None, initial=largest)
    scale = math.ldexp(1, -math.frexp(largest)[1])  # A common power of two keeps squares in range.
    for draft in drafts:
        own = np.full(len(variances), -np.inf)
        own[draft.index] = per_variable(
            lambda block: storage.moments(block, scale)[1], draft.values, threads
        )
        variances += own
    last = np.sort(variances)[-options.most_variable :][0]
    tied = np.isclose(variances, last, rtol=TIED_VARIANCES, atol=0)
    variances[tied] = last
    # Ties are settled by the values themselves, and not by the order of the input.
    lead, keys = drafts[0], np.zeros(len(variances))
    direction = np.random.default_rng(0).standard_normal(lead.matrix.n) * scale
    rivals = storage.take_variables(lead.values, np.flatnonzero(tied[lead.index]))
    keys[lead.index[tied[lead.index]]] = per_variable(
        lambda block: storage.moments(block, direction)[0], rivals, threads
    )
    unwanted = np.ones(len(variances), bool)
    unwanted[np.lexsort((keys, -variances))[: options.most_variable]] = False
    for draft in drafts:
        draft.drop({"not among the most variable": unwanted[draft.index]})
