"""The methods text of a mixture result, written from the steps that it recorded."""

from collections.abc import Iterator
from typing import Any

from gpuscreen.errors import counted, percent
from gpuscreen.mixture import (
    Boundaries,
    Design,
    Detection,
    Discovery,
    Fit,
    LimitLaw,
    Multistage,
    Screen,
)
from gpuscreen.mixture.result import MixtureResult
from gpuscreen.report.phrases import (
    BENJAMINI_HOCHBERG,
    SIZE_FACTORS,
    TRANSFORMS,
    listed,
    samples_chosen,
)
from gpuscreen.results import Result
from gpuscreen.version import __version__

Steps = dict[str, dict[str, Any]]
"""The details of each step that made and judged the scores, by its name."""

_PREPARATION = {
    "log-normalise": f"Counts were divided by {SIZE_FACTORS} and transformed to {{log}}(1 + x).",
    "residuals": "Genes with low counts were tested on negative binomial Pearson residuals.",
    "drop-low-counts": "The {genes:,} genes with fewer than {reads} reads were left out.",
    "drop-untested": "The {rows:,} rows that had not been tested were left out.",
    **{name: f"The values were first {done}." for name, done in TRANSFORMS.items()},
    "choose-columns": "The scores came from the table's {columns}.",
    "standardise-plates": "The scores were {columns}, standardised within each plate.",
    "score": "The scores were {statistic}.",
    "covariates": "The scores were adjusted for {model}.",
    "to-z": "The {given} were converted to z-scores with the same tail probability.",
    "take-signs": "Each took its sign from {column}.",
    "filter-rows": "Only the rows with {conditions} were used.",
    "drop-missing": "A further {cases} had no score.",
    "combine-replicates": "Replicates were combined as the sum of their z-scores over the root of "
    "their number.",
    "moderate": "Variances were moderated by empirical Bayes (Smyth, 2004).",
    "moderate-to-trend": "Variances were moderated towards their trend with the mean by empirical "
    "Bayes (Smyth, 2004).",
}
"""The sentence for each step, with fields for its details, in the order of the text."""

_CRITICISM = "Higher Criticism (Donoho and Jin, 2004)"
_TESTS = {
    "simes": "Simes's statistic (Simes, 1986)",
    "berk-jones": "the Berk-Jones statistic (Berk and Jones, 1979)",
    "berk-jones-two-sided": "the two-sided Berk-Jones statistic (Berk and Jones, 1979)",
    "hc": _CRITICISM,
    "hc-abs": "the absolute form of Higher Criticism (Cai, Jeng and Jin, 2011)",
    "hc-plus": f"{_CRITICISM}, over the smaller half of the p-values and above 1/n",
    "max": "the largest score",
    "mean": "the mean score",
    "lrt": "the likelihood ratio (Cai, Jeng and Jin, 2011)",
    "sign": "the balance of extreme scores of either sign",
    "simes-and-sign": "both Simes's statistic (Simes, 1986) and the balance of extreme scores of "
    "either sign",
}
_SIGN_RULE = "a rule that counts false claims from scores of the opposite sign"
_RULES = {
    "lfdr": "their local false discovery rates (Cai and Sun, 2017)",
    "bh": BENJAMINI_HOCHBERG,
    "permutation-bh": f"{BENJAMINI_HOCHBERG} on p-values pooled over permutations of the "
    "sample labels",
    "sign": _SIGN_RULE,
    "bh-and-sign": f"both {BENJAMINI_HOCHBERG} and {_SIGN_RULE}",
    "oracle": "the oracle threshold on the local false discovery rate (Cai and Sun, 2017)",
    "bayes": "the Bayes classification rule (Cai and Sun, 2017)",
    "min-p": "the smallest p-value",
    "min-l": "the smallest local false discovery rate (Cai and Sun, 2017)",
    "guaranteed": "a fixed cut on the scores",
    "distilled": "their signs, as in distilled sensing (Haupt, Castro and Nowak, 2011)",
}


def sentences(result: Result) -> Iterator[str]:
    if isinstance(result, MixtureResult | Multistage):
        cases = counted(result.n, "case", "cases")
        yield f"The analysis covered {cases} and used gpuscreen {result.run.version}."
        steps = {s.name: s.details for s in result.run.steps if s.matrix in (None, "stage 1")}
        yield from _scores(steps, result.run.options)
        yield from _stages(result) if isinstance(result, Multistage) else _analysis(result, steps)
    elif isinstance(result, Design):
        yield (
            f"Replicates were planned with gpuscreen {__version__} for a study of {result.n:,} "
            f"cases, {result.signals:,g} of them signals, in a design of up to two stages "
            "(Cai and Sun, 2017), from normal tail probabilities at these sizes. "
            + result.summary().replace("\n", " ")
        )
    elif isinstance(result, Boundaries | LimitLaw):
        yield (
            f"Limits for sparse normal mixtures (Cai, Jeng and Jin, 2011; Cai and Sun, 2017) were "
            f"computed with gpuscreen {__version__}. {result.summary().splitlines()[0]}"
        )


def _scores(steps: Steps, options: dict[str, Any]) -> Iterator[str]:
    if "score" in steps:  # Of a matrix. A table's rows are filtered by a step.
        yield from samples_chosen(options)
    for name in filter(steps.__contains__, _PREPARATION):
        details = steps[name]
        if name == "to-z":
            details = {
                "given": {"t": "t statistics", "r": "correlations"}.get(details["kind"], "p-values")
            }
        elif name == "filter-rows":
            details = {"conditions": listed(details["where"])}
        elif name == "drop-missing":
            details = {"cases": counted(details["cases"], "case", "cases")}
        yield _PREPARATION[name].format(**details)
    if options["proportion"] is not None:
        yield (
            f"Signals were taken to be {percent(options['proportion'])} of the cases, with mean "
            f"{options['signal_mean']:g} and SD {options['signal_sd']:g}."
        )


def _analysis(result: MixtureResult, steps: Steps) -> Iterator[str]:
    options = result.run.options
    if result.direction != "both":
        yield f"Signals were sought {result.direction}wards only."
    yield _null(result, steps)
    if "permute" in steps and result.null != "permutation" and not isinstance(result, Screen):
        labellings = _permutations(result, **steps["permute"])
        yield f"The test for any signal was checked against {labellings}."
    if isinstance(result, Detection):
        how = {"permutation": "by permutation", "bound": "an upper bound"}
        yield (
            f"The presence of any signal was tested by {_TESTS[result.test]}: "
            f"{result.p_in_words} ({how.get(result.calibration, result.calibration)})."
        )
        return
    if options["proportion"] is None and result.profile and result.profile.lfdr:
        selects = "bh" not in getattr(result, "rule", "")
        yield _estimator(options, "Signals" if selects else "For local FDRs only, signals")
    if isinstance(result, Fit):
        yield f"Signals made up {result.shares_in_words}."
    elif isinstance(result, Discovery):
        at = f" at a false discovery rate of {percent(result.fdr)}" if result.fdr else ""
        condition, tested_first = "", "permute" in steps or not result.rule.startswith("bh")
        if result.detection_p_value is not None and tested_first:
            condition = (
                ", on condition that a test for any signal rejected at that level "
                f"(p = {result.detection_p_value:.3g})"
            )
        yield f"Cases were selected{at} by {_RULES[result.rule]}{condition}."
        yield f"This gave {counted(len(result.selected), 'discovery', 'discoveries')}."
        yield from _checks(result)
    elif isinstance(result, Screen):
        if result.rule == "guaranteed" and result.detection_p_value is not None:
            yield f"A test for any signal found none (p = {result.detection_p_value:.3g})."
        aim = f", to lose at most {percent(result.mdr)} of signals"
        if result.rule == "distilled":
            aim = ""
        yield f"Cases were screened by {_RULES[result.rule]}{aim}."
        yield f"{len(result.selected):,} were kept. {result.promise.rpartition(' The null is')[0]}"


def _checks(result: Discovery) -> Iterator[str]:
    if not len(result.selected):
        return
    if result.n_survive_fitted_null is not None:
        yield (
            f"Of these, {result.n_survive_fitted_null:,} also passed against a normal null fitted "
            f"to the scores, with mean {result.fitted_null_mean:.3g} and SD "
            f"{result.fitted_null_sd:.3g} (an empirical null; Efron, 2004)."
        )
    if result.n_survive_sign_rule is not None:
        yield f"The other tail was heavy, and {result.n_survive_sign_rule:,} passed {_SIGN_RULE}."


def _permutations(result: MixtureResult, count: int, complete: bool | None, strata: int) -> str:
    """`count` includes the true labels. `complete` is None where that was not recorded."""
    within = ", within the levels of the categorical covariates" if strata > 1 else ""
    if complete:
        return f"all {count:,} distinct labellings of the samples{within}"
    drawn = f"up to {count - 1:,}" if complete is None else f"{count - 1:,} random"
    return f"{drawn} permutations of the sample labels{within} (seed {result.run.seed})"


def _null(result: MixtureResult, steps: Steps) -> str:
    options = result.run.options
    if result.null == "permutation":
        return f"The null distribution came from {_permutations(result, **steps['permute'])}."
    if result.null in ("both", "empirical"):
        source = "Jin and Cai, 2007" if options.get("estimator") == "kernel" else "Efron, 2004"
        both = "both N(0, 1) and " if result.null == "both" else ""
        combined = ", whichever was the more cautious" if "combine-nulls" in steps else ""
        return (
            f"The null was taken to be {both}a normal distribution fitted to the scores, with mean "
            f"{result.null_mean:.3g} and SD {result.null_sd:.3g} (an empirical null; {source})"
            f"{combined}."
        )
    if result.null == "given" and result.null_sd is not None:
        law = (
            f"t with {options['null_df']:g} degrees of freedom" if options["null_df"] else "normal"
        )
        return f"The null was {law}, with centre {result.null_mean:g} and scale {result.null_sd:g}."
    return {
        "theoretical": "The null was N(0, 1).",
        "given": "The null was a distribution specified in advance.",
        "symmetric": "The null was assumed only to be symmetric.",
    }[result.null]


def _estimator(options: dict[str, Any], subject: str) -> str:
    if options["estimator"] == "kernel":
        return (
            "The share of signals was estimated from the characteristic function (Jin and Cai, "
            "2007), and the density of the scores by a kernel."
        )
    return (
        f"{subject} were modelled as a mixture of normal components at least "
        f"{options['min_effect']:g} null SD from the null, fitted by penalised maximum likelihood."
    )


def _stages(result: Multistage) -> Iterator[str]:
    options = result.run.options
    yield "Cases were screened in stages (Cai and Sun, 2017), each on fresh measurements."
    nulls = {
        "theoretical": "N(0, 1)",
        "empirical": "a normal null fitted to the first stage",
        "both": "both N(0, 1) and a normal null fitted to the first stage",
        "given": "the null specified",
        "permutation": "permuted labels",
        "symmetric": "a symmetric null",
    }
    for stage in result.stages.to_dict("records"):
        aim = f"at a false discovery rate of {percent(options['fdr'])}"
        if stage["purpose"] == "screen":
            aim = f"losing an estimated {percent(stage['estimated_mdr'])} of the signals"
        yield (
            f"Stage {stage['stage']} selected {stage['selected']:,} of {stage['measured']:,} cases "
            f"by {_RULES[stage['rule']]}, against {nulls[stage['null']]}, {aim}."
        )
    if result.caveat:
        yield result.caveat
