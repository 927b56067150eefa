"""The methods text of a correlation screen, from the steps that it recorded."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.correlation.summary import only_ranks, thresholds_in_words, typical_threshold
from gpuscreen.correlation.thresholds import rule_of
from gpuscreen.errors import counted, percent
from gpuscreen.figures.text import r_text
from gpuscreen.preprocess.counts.residuals import CLIP
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.report.phrases import (
    BENJAMINI_HOCHBERG,
    SIZE_FACTORS,
    TRANSFORMS,
    listed,
    samples_chosen,
)

_FILTERING = "adaptive filtering (Wang, Gui, Su, Sabatti and Owen, 2022)"
_TRANSFORMED = {
    **{name: f"The values{{of}} were first {done}." for name, done in TRANSFORMS.items()},
    "log-normalise": f"The counts{{of}} were divided by {SIZE_FACTORS} and transformed to "
    "log(1 + x).",
    "thin": f"The counts{{of}} were thinned at random to a common depth, as measured by "
    f"{SIZE_FACTORS} and transformed to log(1 + x).",
    "residuals": "The counts{of} were replaced by their Pearson residuals under a negative "
    f"binomial model with a depth for each sample, clipped at {CLIP} either way.",
}
_GAUSSIAN = "the null distribution of independent Gaussian variables"
_BY_CLASS = "permutation null distributions for classes of variables of similar kurtosis"
_TAILS = {
    "closed form": "by the closed form for Gaussian data where that applied",
    "saddlepoint": "by a saddlepoint approximation",
    "sampling": "by sampling permutations",
    "counting": "by counting orderings of the samples",
}


def steps_of(result: Any) -> dict[str, dict[str, Any]]:
    return {step.name: step.details for step in result.run.steps}


def sentences(result: ScreenResult) -> Iterator[str]:
    steps = steps_of(result)
    yield from _screened(result)
    yield from preparation(result)
    if "shrinkage" in steps:
        yield (
            "Each pair was conditioned on all other variables, with the correlation matrix shrunk "
            f"towards the identity at an estimated intensity of "
            f"{steps['shrinkage']['intensity']:.3g} (Schäfer and Strimmer, 2005)."
        )
    if only_ranks(result):
        yield (
            f"{rule_of(result.run.options).description(over_treatments=False)}. This is a "
            f"ranking, with no error rate. It gave {counted(result.n_edges, 'pair', 'pairs')}, "
            f"with {thresholds_in_words(result)}."
        )
    elif result.attainable:
        yield from _calibration(result, steps)
        yield from _outcome(result)
    else:
        yield (
            f"No threshold below 0.999 could hold the familywise error rate to "
            f"{percent(result.run.options['alpha'])}, so nothing was discovered."
        )


def _screened(result: ScreenResult) -> Iterator[str]:
    options = result.run.options
    if isinstance(result.p, tuple):
        what = (
            f"All pairs between {counted(result.p[0], 'variable', 'variables')} and "
            f"{counted(result.p[1], 'other', 'others')}, measured in {result.n:,} samples,"
        )
    elif result.treatments:
        each = zip(result.treatments, np.atleast_1d(result.n), strict=True)
        sizes = listed([f"{name} (n = {n:,})" for name, n in each])
        what = f"In each of the treatments {sizes}, all pairs of {result.p:,} variables"
    else:
        what = f"All pairs of {result.p:,} variables, measured in {result.n:,} samples,"
    sign = "" if options["sign"] == "both" else f"{options['sign']} "
    yield (
        f"{what} were screened for {sign}{MEASURES[options['method']].description} with gpuscreen "
        f"{result.run.version}, following the correlation screening framework (Hero and "
        "Rajaratnam, 2011)."
    )
    if options.get("neighbours"):
        yield "A pair was listed once, if either variable had the other among its strongest."
    if options.get("neighbours") or only_ranks(result):
        return
    degree = options.get("hub_degree", 1)
    need = f"at least {degree:,} pairs" if degree > 1 else "at least one pair"
    where = (
        " in every treatment, not necessarily with the same partner" if result.treatments else ""
    )
    yield f"A variable was a discovery if it had {need} above the threshold{where}."


def preparation(result: Any) -> Iterator[str]:
    """For the result of any call that prepares its matrices as a screen does."""
    options, steps = result.run.options, steps_of(result)
    yield from samples_chosen(options)
    for name in filter(_TRANSFORMED.__contains__, steps):
        matrices = [step.matrix or "one side" for step in result.run.steps if step.name == name]
        in_all = len(matrices) == np.broadcast(result.n, result.p).size
        yield _TRANSFORMED[name].format(of="" if in_all else f" of {listed(matrices)}")
    if options["min_mean"] is not None:
        yield f"Variables needed a mean of at least {options['min_mean']:g}."
    if len(getattr(result, "dropped", ())):
        reasons = result.dropped["reason"].str.partition(" in treatment ")[0].value_counts()
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
        left_out = counted(len(result.dropped), "was", "were")
        yield f"Of the variables given, {left_out} left out ({counts})."
    terms = [listed(steps["covariates"]["names"])] if "covariates" in steps else []
    if count := steps.get("principal components", {}).get("count"):
        terms.append(counted(count, "leading principal component", "leading principal components"))
    if terms:
        uses_ranks = options["method"] in MEASURES and MEASURES[options["method"]].uses_ranks
        ranked = ", after ranking" if uses_ranks else ""
        yield f"The effects of {listed(terms)} were removed by linear regression{ranked}."
    if column := steps.get("sample weights", {}).get("column"):
        by = "precisions estimated from the data" if column == "auto" else column
        yield f"Samples were weighted by {by}."
    if "pairwise" in steps:
        yield "Each pair was correlated and judged on the samples in which both had values."


def _null(steps: dict[str, dict[str, Any]], seed: int | None) -> str:
    methods, sources = steps.get("adaptive null", {}).get("methods"), []
    if methods == ["closed form"]:
        sources.append(f"{_GAUSSIAN}, which these resembled")
    elif methods is not None:
        how = f", found {listed([_TAILS[method] for method in methods])}" if methods else ""
        sources.append(f"{_BY_CLASS}{how}")
    if count := steps.get("permutations", {}).get("count"):
        sources.append(f"{count:,} screens in which each variable's samples were permuted")
    return f"{', and from '.join(sources)} (seed {seed})" if sources else _GAUSSIAN


def _calibration(result: ScreenResult, steps: dict[str, dict[str, Any]]) -> Iterator[str]:
    options, null = result.run.options, _null(steps, result.run.seed)
    rule, require = rule_of(options), options.get("require", "")
    start = rule.description(over_treatments=bool(result.treatments))
    filtered = require == "jointly" and not result.lowered_threshold
    if rule.controls == "familywise":
        scopes = {
            "jointly": " over all treatments jointly",
            "each": " in each treatment on its own",
        }
        by = f", by {_FILTERING}" if filtered else ""
        yield f"{start}{scopes.get(require, '')}{by}, from {null}."
    elif rule.controls == "fdr":
        by = _FILTERING if filtered else BENJAMINI_HOCHBERG
        yield f"{start} by {by}, with p-values from {null}."
    else:
        yield (
            f"{start}, which controls no error rate. Judged from {null}, unrelated variables "
            f"would give {result.expected_false_discoveries:.3g} discoveries on average."
        )
    if result.lowered_threshold:
        yield "That rate assumes that no two variables are really correlated."
    if result.effective_samples:
        worth = listed([f"{n:,.0f}" for n in result.effective_samples])
        yield (
            "The null distributions were widened for the unequal variances of the samples "
            f"(effective sample size {worth})."
        )
    if options["min_abs_r"]:
        yield f"Pairs also needed |r| of at least {options['min_abs_r']:g}."


def _outcome(result: ScreenResult) -> Iterator[str]:
    found = counted(len(result.discoveries), "discovery", "discoveries")
    pairs = counted(result.n_edges, "pair", "pairs")
    if not result.treatments:
        yield f"At {thresholds_in_words(result)}, this gave {found} and {pairs}."
        return
    tables = result.thresholds.groupby("treatment", sort=False, observed=True)
    each = listed([f"{r_text(typical_threshold(table), 4)} in {name}" for name, table in tables])
    typical = " for the median pair" if tables["rho"].nunique().max() > 1 else ""
    yield f"The threshold on |r|{typical} was {each}."
    yield f"This gave {found}, and {pairs} that passed in every treatment."
