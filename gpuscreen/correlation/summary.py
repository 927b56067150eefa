"""A screen's result in a few lines, for people."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpuscreen.correlation.kinds import KINDS
from gpuscreen.errors import counted, some_of

if TYPE_CHECKING:
    from gpuscreen.correlation.result import ScreenResult

SUBSETS_SHOWN = 15
# At this inflation, shared variation is as large as chance in a typical correlation.
DOMINANT_INFLATION = 2.0
_UNRELATED = "no two variables are really correlated"
_CALIBRATIONS = {
    "adaptive": "Calibrated on your data",
    "permutation": "By permutation",
    "theory": "In theory, for Gaussian data",
}


def summarise(result: "ScreenResult") -> str:
    run = result.run
    lines = [_heading(result), *(_findings(result) if result.attainable else _unattainable(result))]
    if result.subsets is not None and len(result.subsets):
        counts = result.subsets["subset"].value_counts(sort=False).head(SUBSETS_SHOWN)
        lines.append(
            "With edges in: "
            + "; ".join(f"{name}: {count:,}" for name, count in counts.items())
            + "."
        )
    critical = "none" if result.rho_c is None else _listed(result.rho_c, ".4f")
    lines.append(f"Critical threshold: {critical}.")
    lines.append(
        f"Took {sum(run.seconds.values()):.3g} s on the {run.device.upper()} "
        f"({run.kernel} kernel, {run.hardware})."
    )
    return "\n".join(lines)


def headline(result: "ScreenResult") -> str:
    """One sentence, without terms of art."""
    options = result.run.options
    total = sum(result.p) if isinstance(result.p, tuple) else result.p
    if not result.attainable:
        return (
            f"With so few samples or distinct values, no correlation among {total:,} variables "
            f"can be told from chance; that takes {_more_samples(result)}."
        )
    if not len(result.discoveries):
        return (
            f"None of the {total:,} variables {_claim(result, 'is')} strongly enough to pass "
            f"({_threshold_in_brief(result)}); weaker correlations may still exist."
        )
    count, pairs = len(result.discoveries), counted(result.n_edges, "pair", "pairs")
    detail, trust = f"{pairs}, with {_threshold_in_brief(result)}", _trust(result)
    assumed = ["the data are Gaussian"] if options["calibration"] == "theory" else []
    if result.lowered_threshold:
        assumed.append(_UNRELATED)
    if assumed:
        trust += f", provided that {' and that '.join(assumed)}"
    if result.inflation >= DOMINANT_INFLATION:
        trust += ", but many variables move together, which may be biology or a batch effect"
    claim = _claim(result, "is" if count == 1 else "are")
    return f"{count:,} of {total:,} variables {claim} ({detail}); {trust}."


def _claim(result: "ScreenResult", verb: str) -> str:
    options = result.run.options
    how = "" if options["sign"] == "both" else f"{options['sign']}ly "
    return f"{verb} {how}correlated with {KINDS[result.kind].partner(options, result.treatments)}"


def _threshold_in_brief(result: "ScreenResult") -> str:
    typical, alike = typical_threshold(result.thresholds), result.thresholds["rho"].nunique() == 1
    digits = 2 if 0.1 <= typical < 0.99 else 3
    # Rounded down, so that it stays true of the edges.
    shown = math.floor(typical * 10**digits + 1e-9) / 10**digits
    return f"|r| above {shown:g}" if alike else f"a typical threshold on |r| of {shown:g}"


def typical_threshold(thresholds: pd.DataFrame, share: float = 0.5) -> float:
    """That of the median pair, or the lowest that covers another `share` of the pairs."""
    table = thresholds.sort_values("rho")
    return table["rho"][table["pairs"].cumsum() >= table["pairs"].sum() * share].iloc[0]


def _trust(result: "ScreenResult") -> str:
    options, chance = result.run.options, result.false_positive_rate
    if options.get("fdr"):
        share = f"on average at most {100 * options['fdr']:.3g}% of the"
        if result.treatments:
            return f"{share} variables, and of the pairs, are due to chance"
        if result.expected_false_discoveries > options["fdr"] * len(result.discoveries):
            return f"{share} pairs are due to chance (a larger share of the variables may be)"
        return f"{share} pairs are due to chance"
    if not options["alpha"] and result.expected_false_discoveries >= 1:
        expected = result.expected_false_discoveries
        return "this cut controls no error rate, and chance alone would give about " + counted(
            round(expected), "such variable", "such variables"
        )
    often = f"{'at most' if _is_bound(result) else 'about'} {100 * chance:.2g}%"
    if chance < 1e-4:
        often = "under 0.01%"
    return f"chance alone would give any such finding in {often} of studies"


def _is_bound(result: "ScreenResult") -> bool:
    """Permutations cannot show a rate below one in their number."""
    count = result.run.options["permutations"]
    return bool(count) and result.false_positive_rate == 1 / (count + 1)


def _more_samples(result: "ScreenResult") -> str:
    if not (needed := result.samples_needed):
        return "more samples"
    each = zip(result.treatments or (), np.atleast_1d(result.n), strict=False)
    short = [name for name, n in each if n < needed]
    if 0 < len(short) < len(result.treatments or ()):
        return f"at least {needed} samples in treatment {some_of(short)}"
    return f"at least {needed} samples"


def _listed(values: float | list[float] | list[int], form: str) -> str:
    return ", ".join(
        format(value, form) for value in (values if isinstance(values, list) else [values])
    )


def _heading(result: "ScreenResult") -> str:
    size = " x ".join(f"{p:,}" for p in (result.p if isinstance(result.p, tuple) else [result.p]))
    treatments = f" in treatments {', '.join(result.treatments)}" if result.treatments else ""
    samples = _listed(result.n, "d")
    return f"{result.kind.capitalize()} screen of {size} variables, {samples} samples{treatments}."


def _findings(result: "ScreenResult") -> list[str]:
    options, poisson = result.run.options, result.poisson
    kept = f" (the strongest {len(result.edges):,} are kept)" if result.edges_truncated else ""
    threshold = thresholds_in_words(result)
    if options.get("fdr"):
        among = "variables and among edges" if result.treatments else "edges"
        threshold += f", for a false discovery rate of {options['fdr']:g} among {among}"
    bound = "at most " if _is_bound(result) else ""
    # A false discovery rate lowers the threshold because of what was found.
    unrelated = "at that cut, if nothing were related, " if options.get("fdr") else ""
    if unrelated and result.treatments:
        unrelated = "at that cut, "
    lines = [
        f"{counted(len(result.discoveries), 'discovery', 'discoveries')} and "
        f"{counted(result.n_edges, 'edge', 'edges')}{kept} at {threshold}.",
        f"{_CALIBRATIONS[options['calibration']]}: {unrelated}chance of any false discovery {bound}"
        f"{result.false_positive_rate:.3g}; {result.expected_false_discoveries:.3g} expected.",
    ]
    if result.lowered_threshold:
        caveat = KINDS[result.kind].lowered_threshold_caveat
        lines.append(f"That assumes that {_UNRELATED}. Where some are, {caveat}.")
    # For these the formula describes the lowered threshold, and would mislead beside another.
    several_edges = result.treatments or options.get("hub_degree", 1) > 1
    if options["calibration"] != "theory" and not several_edges:
        its_threshold = (
            f"threshold {poisson.rho_at_alpha:.4f}; "
            if options["alpha"] and poisson.rho_at_alpha
            else ""
        )
        lines.append(
            f"The Poisson formula for Gaussian data: {its_threshold}if every pair were cut at "
            f"{result.rho:.4f}, chance {poisson.false_positive_rate:.3g} and "
            f"{poisson.expected_false_discoveries:.3g} expected."
        )
    return lines


def thresholds_in_words(result: "ScreenResult") -> str:
    table = result.thresholds.sort_values("rho")
    lowest, highest = (f"{rho:.4f}" for rho in table["rho"].iloc[[0, -1]])
    if lowest == highest:
        return f"|r| > {lowest}"
    if "class_a" not in table:
        return f"|r| > {lowest} to {highest}, by treatment"
    parts = [table[table["treatment"] == name] for name in result.treatments or ()] or [table]
    typical = _listed([typical_threshold(part) for part in parts], ".4f")
    return (
        f"|r| > {typical} for a typical pair{' of each treatment' if result.treatments else ''} "
        f"({lowest} to {highest}, by the variables' shapes)"
    )


def _unattainable(result: "ScreenResult") -> list[str]:
    alpha = result.run.options["alpha"]
    remedy = _more_samples(result)
    return [
        f"Nothing is discovered: no |r| below 0.999 reaches alpha = {alpha:g}.",
        f"That needs {remedy} or fewer variables. A fixed rho still lists the strongest pairs.",
    ]
