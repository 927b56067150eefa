"""A screen's result in a few lines, for people: what was found, what to quote, and what next."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpuscreen.correlation.kinds import KINDS
from gpuscreen.diagnostics.columns import in_words
from gpuscreen.errors import counted, option_name, percent, some_of
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.preprocess.wording import what_was_done

if TYPE_CHECKING:
    from gpuscreen.correlation.result import ScreenResult

SUBSETS_SHOWN = 15
# With this many edges in all, and for each discovery, a network is one tangle.
DENSE_EDGES, DENSE_DEGREE = 10_000, 3
# At this inflation, shared variation is as large as chance in a typical correlation.
DOMINANT_INFLATION = 2.0
_UNRELATED = "no two variables are really correlated"


def summarise(result: "ScreenResult") -> str:
    run = result.run
    parts = {
        "Found": _found(result),
        "To quote": _to_quote(result) if result.attainable else None,
        "With edges in": _subsets(result),
        "Data": _data(result),
        "Variance explained by the sample sheet": in_words(result.columns),
        "Shared variation": _unexplained(result),
        "Next": _next_step(result),
        "Hero and Rajaratnam's theory, for independent Gaussian variables": _theory(result),
    }
    took = (
        f"Took {sum(run.seconds.values()):.3g} s on the {run.device.upper()} "
        f"({run.kernel} kernel, {run.hardware})."
    )
    lines = (f"{label}: {text}" for label, text in parts.items() if text)
    return "\n".join([_heading(result), *lines, took])


def headline(result: "ScreenResult") -> str:
    """One sentence, without terms of art."""
    if not result.attainable:
        return (
            f"With so few samples or distinct values, no correlation among {_total(result):,} "
            f"variables can be told from chance; that takes {_more_samples(result)}."
        )
    if not len(result.discoveries):
        return (
            f"None of the {_total(result):,} variables {_claim(result, 'is')} strongly enough to "
            f"pass ({_threshold_in_brief(result)}); weaker correlations may still exist."
        )
    if only_ranks(result):
        return f"{_ranking(result)}; {_significant(result)}."
    pairs = counted(result.n_edges, "pair", "pairs")
    return (
        f"{_discoveries(result)} ({pairs}{_among_neighbours(result)}, with "
        f"{_threshold_in_brief(result)}); {_trust(result)}{_assumptions(result)}."
    )


def is_dense(result: "ScreenResult") -> bool:
    """Whether the edges are too many to be read as a list or drawn as a network."""
    return result.n_edges > max(DENSE_EDGES, DENSE_DEGREE * len(result.discoveries))


def _heading(result: "ScreenResult") -> str:
    size = " x ".join(f"{p:,}" for p in (result.p if isinstance(result.p, tuple) else [result.p]))
    files = f" of {' and '.join(result.run.files)}" if 0 < len(result.run.files) <= 2 else ""
    treatments = f" in treatments {', '.join(result.treatments)}" if result.treatments else ""
    samples = _listed(result.n, "d")
    return f"{KINDS[result.kind].title}{files}: {size} variables, {samples} samples{treatments}."


def _total(result: "ScreenResult") -> int:
    return sum(result.p) if isinstance(result.p, tuple) else result.p


def _has_error_rates(result: "ScreenResult") -> bool:
    return MEASURES[result.run.options["method"]].pairwise


def only_ranks(result: "ScreenResult") -> bool:
    """Whether a pair is kept for its rank, so that no threshold or error rate describes it."""
    options = result.run.options
    uncut = not (options["alpha"] or options.get("fdr")) and options["rho"] is None
    return not _has_error_rates(result) or bool(options.get("neighbours") and uncut)


def _found(result: "ScreenResult") -> str:
    if not result.attainable:
        return f"nothing, as no |r| below 0.999 reaches alpha = {result.run.options['alpha']:g}."
    if not len(result.discoveries):
        return f"no variable {_claim(result, 'is')} strongly enough to pass."
    kept = f" The strongest {len(result.edges):,} are listed." if result.edges_truncated else ""
    if only_ranks(result):
        return f"{_ranking(result)}.{kept}"
    pairs = counted(result.n_edges, "pair", "pairs")
    if result.treatments:
        pairs = f"{pairs} {'is' if result.n_edges == 1 else 'are'} correlated in all"
        return f"{_discoveries(result)}, and {pairs}.{kept}"
    return f"{_discoveries(result)}, in {pairs}{_among_neighbours(result)}.{kept}"


def _discoveries(result: "ScreenResult") -> str:
    count = len(result.discoveries)
    return (
        f"{count:,} of {_total(result):,} variables {_claim(result, 'is' if count == 1 else 'are')}"
    )


def _among_neighbours(result: "ScreenResult") -> str:
    k = result.run.options.get("neighbours")
    return f" among each one's {k:,} strongest" if k else ""


def _ranking(result: "ScreenResult") -> str:
    options, pairs = result.run.options, counted(result.n_edges, "pair", "pairs")
    sign = "" if options["sign"] == "both" else f" {options['sign']}"
    by = "" if _has_error_rates(result) else ", by partial correlation given all other variables"
    if k := options.get("neighbours"):
        whose = "named variable" if options.get("variables") else "variable"
        strongest = counted(k, f"strongest{sign} partner", f"strongest{sign} partners")
        return f"Each {whose} is listed with its {strongest}{by}: {pairs} in all"
    links = counted(result.n_edges, f"strongest{sign} direct link", f"strongest{sign} direct links")
    cut = "" if options["rho"] is None else f", those above {options['rho']:g} in size"
    return f"The {links} among {_total(result):,} variables{by}{cut}"


def _significant(result: "ScreenResult") -> str:
    if not _has_error_rates(result):
        return "this is a ranking, with no error rate"
    count = int((result.edges["p_value"] <= 0.05).sum())
    of = "those listed" if result.edges_truncated else "them"
    verb = "is" if count == 1 else "are"
    return f"{count:,} of {of} {verb} significant at a familywise error rate of 5%"


def _to_quote(result: "ScreenResult") -> str:
    options = result.run.options
    if not _has_error_rates(result):
        (shrinkage,) = (s.details["intensity"] for s in result.run.steps if s.name == "shrinkage")
        return f"a shrinkage intensity of {shrinkage:.3g}; {_significant(result)}."
    if only_ranks(result):
        return f"{_significant(result)}; the rest are only the strongest that their variables have."
    if options["alpha"]:
        rate = f"at a familywise error rate of {percent(options['alpha'])}"
    elif options.get("fdr"):
        among = "variables and among pairs" if result.treatments else "pairs"
        rate = f"at a false discovery rate of {percent(options['fdr'])} among {among}"
    else:
        return f"{_threshold_in_brief(result)}; {_trust(result)}{_assumptions(result)}."
    caveat = ""
    if result.lowered_threshold:
        caveat = f" Where some are, {KINDS[result.kind].lowered_threshold_caveat}."
    return f"{_threshold_in_brief(result)}, {rate}{_assumptions(result)}.{caveat}"


def _assumptions(result: "ScreenResult") -> str:
    assumed = ["the data are Gaussian"] if result.run.options["calibration"] == "theory" else []
    if result.lowered_threshold:
        assumed.append(_UNRELATED)
    return f", provided that {' and that '.join(assumed)}" if assumed else ""


def _subsets(result: "ScreenResult") -> str | None:
    if result.subsets is None or not len(result.subsets):
        return None
    counts = result.subsets["subset"].value_counts(sort=False).head(SUBSETS_SHOWN)
    return "; ".join(f"{name}: {count:,}" for name, count in counts.items()) + "."


def _data(result: "ScreenResult") -> str:
    text = what_was_done(result.run, len(result.dropped))
    if result.effective_samples:
        worth = _listed(result.effective_samples, ",.0f")
        text += f" The samples vary unequally, so the thresholds count them as {worth}."
    return text


def _unexplained(result: "ScreenResult") -> str | None:
    if result.inflation < DOMINANT_INFLATION or in_words(result.columns):
        return None
    cause = "A sample sheet would help to tell which"
    if result.columns is not None:
        cause = "No column of the sample sheet explains it"
    return f"many variables move together, which may be biology or a batch effect. {cause}."


def _next_step(result: "ScreenResult") -> str | None:
    options = result.run.options
    if not result.attainable:
        return (
            f"use {_more_samples(result)} or fewer variables. "
            f"{option_name('rho')} still lists the strongest pairs."
        )
    if not len(result.discoveries):
        if not _has_error_rates(result):
            return f"partial correlations are small, so rank them with {option_name('top')}."
        fewer = f"test fewer variables with {option_name('most_variable')}"
        if not options["alpha"]:
            return f"{fewer}, or loosen the threshold."
        return f"{fewer}, or allow a share of false findings with {option_name('fdr')}."
    if result.subsets is not None:
        return (
            "an edge in one treatment and not in another may be chance. To test for a change, run "
            "a differential screen (gs.differential, or gpuscreen differential)."
        )
    steps = []
    if is_dense(result) and not result.bipartite:
        steps.append("group the genes into modules (gs.modules, or gpuscreen modules)")
    if is_dense(result) and not (result.treatments or options.get("neighbours")):
        steps.append(f"keep each one's strongest partners with {option_name('neighbours')}")
    if steps:
        return f"these pairs are too many to read, so {', or '.join(steps)}."
    return "look at the scatter plots of the strongest pairs before you rely on them."


def _theory(result: "ScreenResult") -> str | None:
    if not _has_error_rates(result):
        return None
    critical = "none" if result.rho_c is None else _listed(result.rho_c, ".4f")
    rate, at = result.poisson.rate_at_typical, "that threshold"
    if rate is None or only_ranks(result):
        rate, at = result.poisson.rate, f"|r| above {result.rho:.4f}"
    return f"critical threshold {critical}; Poisson rate of false findings {rate:.3g}, at {at}."


def _claim(result: "ScreenResult", verb: str) -> str:
    options = result.run.options
    how = "" if options["sign"] == "both" else f"{options['sign']}ly "
    return f"{verb} {how}correlated with {KINDS[result.kind].partner(options, result.treatments)}"


def _threshold_in_brief(result: "ScreenResult") -> str:
    table = result.thresholds
    tables = [table[table["treatment"] == name] for name in result.treatments or ()] or [table]
    each = [_rounded_down(typical_threshold(part)) for part in tables]
    if min(each) < max(each):
        return f"typical thresholds on |r| from {min(each):g} to {max(each):g}, by treatment"
    alike = table["rho"].nunique() == 1
    return f"|r| above {each[0]:g}" if alike else f"a typical threshold on |r| of {each[0]:g}"


def _rounded_down(threshold: float) -> float:
    """So that it stays true of the edges."""
    digits = 2 if 0.1 <= threshold < 0.99 else 3
    return math.floor(threshold * 10**digits + 1e-9) / 10**digits


def typical_threshold(thresholds: pd.DataFrame, share: float = 0.5) -> float:
    """That of the median pair, or the lowest that covers another `share` of the pairs."""
    rho, pairs = thresholds["rho"].to_numpy(), thresholds["pairs"].to_numpy()
    covered = pairs[np.argsort(rho)].cumsum()
    return float(np.sort(rho)[np.searchsorted(covered, covered[-1] * share)])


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
