"""Transform the values, and leave out variables that are too low or vary too little."""

import math

import numpy as np
from scipy import special

from gpuscreen import storage
from gpuscreen.correlation.blocks import entrywise, per_variable
from gpuscreen.correlation.draft import Draft
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.errors import InputError, quoted
from gpuscreen.preprocess import counts
from gpuscreen.preprocess.counts import LEAST_MEAN_COUNT
from gpuscreen.threads import single_threaded_blas

# Where a smaller share of genes has LEAST_MEAN_COUNT, as in single cells, counts are thinned.
LEAST_SHARE_KEPT = 0.1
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
            note = _log_normalise(draft, own.factors, name == "auto", options, threads)
            alike.setdefault(note, []).append((draft, own.factors.max() / own.factors.min()))
        else:
            _filter_and_apply(draft, name, options, threads)
    for note, normalised in alike.items():
        labels = " and ".join(filter(None, dict.fromkeys(draft.label for draft, _ in normalised)))
        folds = " and ".join(dict.fromkeys(f"{fold:.1f}" for _, fold in normalised))
        normalised[0][0].changes.append(f"In {labels}: " * bool(labels) + note.format(folds=folds))


def _depths(draft: Draft, name: str, options: ScreenOptions, threads: int) -> counts.Depths | None:
    """None unless the values are counts that may be normalised."""
    if name != "log-normalise" and not (name == "auto" and counts.looks_like_counts(draft.values)):
        return None
    draft.check_values(options.missing, threads)
    if name != "auto" and (cell := draft.first_cell(lambda values: values < 0)):
        raise InputError(
            f"transform='log-normalise' needs counts, but {cell} is "
            "negative. If the values are logs already, use transform='none'."
        )
    return counts.depths(draft.values)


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


def _log_normalise(
    draft: Draft, factors: np.ndarray, unasked: bool, options: ScreenOptions, threads: int
) -> str:
    """Returns a note on what was done, with a field for the {folds} by which depths differ."""
    if not factors.all():
        empty = int(np.argmin(factors))
        sample = empty if draft.matrix.samples is None else draft.matrix.samples[empty]
        raise InputError(
            f"Sample {quoted(sample)} of {draft.name} has no counts, so it cannot be scaled to the "
            "others. Remove it, or use transform='none'."
        )
    means, least = _means(draft, 1 / factors, threads), options.min_mean
    if least is None and (means[means != 0] >= LEAST_MEAN_COUNT).mean() >= LEAST_SHARE_KEPT:
        least = LEAST_MEAN_COUNT
    low = {} if least is None else {f"mean normalised count below {least:g}": means < least}
    draft.drop({"constant": means == 0, **low})
    scaling, shares = least is not None and least >= LEAST_MEAN_COUNT, factors.min() / factors

    def normalised(values: np.ndarray, samples: np.ndarray, part: slice) -> np.ndarray:
        if scaling:
            return np.log1p(values / factors[samples])
        return np.log1p(_thin(values, shares[samples], [options.seed, part.start]))

    draft.values, draft.transform = entrywise(normalised, draft.values, threads), "log-normalise"
    how = (
        "divided by each sample's size factor"
        if scaling
        else "thinned at random to the depth of the shallowest sample, to keep low counts usable,"
    )
    return (
        ("The values look like raw sequencing counts. " if unasked else "")
        + "Depth differs {folds}-fold between samples, so counts were "
        + f"{how} and put through log(1 + x)."
        + (f" Genes with a mean below {least:g} were left out." if least else "")
        + (" Use transform='none' to screen them as they are." if unasked else "")
    )


def _thin(values: np.ndarray, shares: np.ndarray, seed: list[int]) -> np.ndarray:
    """Keep each read with its sample's chance, which leaves counts as if all had one depth."""
    thinned, seen = values.copy(), values > 0
    reads = np.rint(values[seen].clip(max=2.0**53)).astype(np.int64)
    chances = np.broadcast_to(shares, values.shape)[seen]
    thinned[seen] = np.random.default_rng(seed).binomial(reads, chances)
    return thinned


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
    for last in np.sort(variances)[-options.most_variable :][:1]:
        variances[np.isclose(variances, last, rtol=TIED_VARIANCES, atol=0)] = last
    unwanted = np.ones(len(variances), bool)
    unwanted[np.argsort(-variances, kind="stable")[: options.most_variable]] = False
    for draft in drafts:
        draft.drop({"not among the most variable": unwanted[draft.index]})
