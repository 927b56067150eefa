"""The scores and their fit in a few hundred numbers, which a result keeps for its plots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import special

from gpuscreen.declare import About
from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.models import Model, Normal, extremity
from gpuscreen.mixture.statistics.global_tests import OrderedP, criticism_term

_MOST_BINS = 80
_REACH_IN_SDS = (4.0, 10.0)  # The histogram spans the first always, and the second at most.
_RANKS_TRIED = 20_000
_RANKS_KEPT = 80


@dataclass(frozen=True, kw_only=True)
class NullCurve:
    """A normal null, and Higher Criticism against it over the smaller half of the p-values."""

    mean: Annotated[float, About("Its centre.")]
    sd: Annotated[float, About("Its SD.")]
    share: Annotated[float, About("The share of cases fitted to it; 1 if nothing was fitted.")]
    ranks: Annotated[list[int], About("Some ranks of p-values, the smallest being 1.")]
    criticism: Annotated[list[float], About("The asinh of the Higher Criticism term at each.")]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A histogram of the scores, as z; under a given null, in that null's units."""

    signed: Annotated[bool, About("False if the scores are sizes, from two-sided p-values.")]
    low: Annotated[float, About("Where the first bin starts.")]
    width: Annotated[float, About("The width of each bin.")]
    counts: Annotated[list[int], About("The scores in each; some may lie beyond them all.")]
    selected: Annotated[list[int] | None, About("Those that were discovered, or kept.")]
    lfdr: Annotated[list[float] | None, About("The local FDR at each centre, if one was used.")]
    nulls: Annotated[
        list[NullCurve], About("The null used, or N(0, 1) in its place; then any check.")
    ]
    signals: Annotated[list[float], About("The cases in each component of a fit, strongest first.")]
    signal_sizes: Annotated[list[float], About("The size of its mean, in null SDs.")]


def profile_of(
    analysis: Analysis, nulls: Sequence[Normal], model: Model | None, selected: np.ndarray | None
) -> Profile:
    ordered = analysis.ordered
    low, width, bins = _bins(ordered, nulls, analysis.scores.signed)
    edges = low + width * np.arange(bins + 1)
    chosen = None if selected is None else np.sort(analysis.z[selected])
    shares = {model.null: 1 - model.proportion} if model else {}
    weights, means, _ = analysis.mixture(nulls[0]) if analysis.can_fit else np.empty((3, 0))
    order = np.argsort(-np.abs(means), kind="stable")
    order = order[analysis.n * weights[order] >= 0.01]
    return Profile(
        signed=analysis.scores.signed,
        low=low,
        width=width,
        counts=np.diff(ordered.searchsorted(edges)).tolist(),
        selected=None if chosen is None else np.diff(chosen.searchsorted(edges)).tolist(),
        lfdr=_short(special.expit(model.log_odds(edges[:-1] + width / 2))) if model else None,
        nulls=[_null_curve(analysis, null, shares.get(null, 1.0)) for null in nulls],
        signals=_short(analysis.n * weights[order]),
        signal_sizes=_short(np.abs(means[order])),
    )


def _bins(ordered: np.ndarray, nulls: Sequence[Normal], signed: bool) -> tuple[float, float, int]:
    """The first edge, the width and the count. Outliers are left out, but never the bulk."""
    bulk = ordered[len(ordered) // 20], ordered[-1 - len(ordered) // 20]

    def end(sign: int) -> float:
        least, most = (
            max(sign * null.mean + reach * null.sd for null in nulls) for reach in _REACH_IN_SDS
        )
        most = max(most, 1.5 * sign * bulk[sign > 0])
        return sign * float(np.clip(sign * ordered[-(sign > 0)], least, most))

    low, high = end(-1) if signed else 0.0, end(1)
    finest = (high - low) / min(max(2 * math.isqrt(len(ordered)), 20), _MOST_BINS)
    decade = 10.0 ** math.floor(math.log10(finest))
    width = next(step * decade for step in (1, 2, 2.5, 5, 10) if step * decade >= finest)
    first = math.floor(low / width)
    return first * width, width, math.floor(high / width) + 1 - first


def _null_curve(analysis: Analysis, null: Normal, share: float) -> NullCurve:
    """Reads the ranks of many p-values off the sorted scores, and keeps each stretch's peak."""
    u, n, side = null.standardise(analysis.ordered), analysis.n, analysis.side
    tried = np.unique(np.geomspace(1, n, min(_RANKS_TRIED, 10 * n)).round().astype(int))
    cuts = np.unique(extremity(np.concatenate([u[tried - 1], u[n - tried]]), side))[::-1]
    above, below = n - np.searchsorted(u, cuts), np.searchsorted(u, -cuts, "right")
    ranks = np.minimum((side >= 0) * above + (side <= 0) * below, n)
    wanted = np.flatnonzero(ranks <= max(n // 2, ranks[0]))
    ranks = ranks[wanted]
    terms = criticism_term(ranks / n, *OrderedP(cuts, side).logs(wanted), n)
    stretch = (np.log(ranks) / math.log(n + 1) * _RANKS_KEPT).astype(int)
    order = np.lexsort((-terms, stretch))
    peaks = order[np.diff(stretch[order], prepend=-1) > 0]
    return NullCurve(
        mean=float(null.mean),
        sd=float(null.sd),
        share=round(share, 12),
        ranks=ranks[peaks].tolist(),
        criticism=_short(terms[peaks]),
    )


def _short(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values]
