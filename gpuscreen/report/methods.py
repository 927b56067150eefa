"""A methods paragraph that says what was run, with the works to cite for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen.errors import counted, percent
from gpuscreen.mixture import Design, Detection, Discovery, Fit, Multistage, Screen
from gpuscreen.mixture.options import as_list
from gpuscreen.mixture.phases import Boundaries, LimitLaw
from gpuscreen.mixture.result import MixtureResult
from gpuscreen.report import screen_methods
from gpuscreen.report.phrases import BENJAMINI_HOCHBERG, SIZE_FACTORS, TRANSFORMS, listed
from gpuscreen.report.references import REFERENCES
from gpuscreen.results import Result
from gpuscreen.version import __version__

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


@dataclass(frozen=True)
class Methods:
    """What was run, in plain text that can go into a paper."""

    methods: Annotated[str, About("One paragraph.")]
    references: Annotated[list[str], About("The works that it cites.")]

    def __str__(self) -> str:
        return "\n\n".join([self.methods, *self.references])


def methods(result: Result) -> Methods:
    """The methods paragraph of a result, and its references."""
    text = " ".join(_sentences(result))
    return Methods(text, [work for key, work in REFERENCES.items() if key in text])


def _sentences(result: Result) -> Iterator[str]:
    if isinstance(result, ScreenResult):
        yield from screen_methods.sentences(result)
    elif isinstance(result, MixtureResult | Multistage):
        cases = counted(result.n, "case", "cases")
        yield f"The analysis covered {cases} and used gpuscreen {result.run.version}."
        yield from _scores(result)
        yield from _stages(result) if isinstance(result, Multistage) else _analysis(result)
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


def _scores(result: MixtureResult | Multistage) -> Iterator[str]:
    options = result.run.options
    notes = [note.removeprefix("Stage 1: ") for note in result.notes]
    for note in notes:
        if note.startswith("The values look like raw sequencing counts"):
            log = "log2" if "log2(1 + x)" in note else "log"
            yield f"Counts were divided by {SIZE_FACTORS} and transformed to {log}(1 + x)."
            if re.search(r"\. [1-9][\d,]* genes with low counts", note):
                yield "Genes with low counts were tested on negative binomial Pearson residuals."
        if left_out := re.search(r"([1-9][\d,]*) (with fewer than \d+ reads|rows were not)", note):
            which = (
                "rows that had not been tested" if "rows" in left_out[2] else f"genes {left_out[2]}"
            )
            yield f"The {left_out[1]} {which} were left out."
    if options["transform"] in TRANSFORMS:
        yield f"The values were first {TRANSFORMS[options['transform']]}."
    described = [note for note in notes if note.startswith("Scores are ")]
    kind = options["kind"]
    for note in described:
        if read := re.fullmatch(r"Scores are from (.*), read as ([\w-]+)\.", note, re.DOTALL):
            kind = read[2]
            yield f"The scores came from the table's {read[1]}."
        else:
            yield note.replace("Scores are ", "The scores were ", 1)
    if kind not in (None, "z"):
        given = {"t": "t statistics", "r": "correlations"}.get(kind, "p-values")
        yield f"The {given} were converted to z-scores with the same tail probability."
    for note in notes:
        if signs := re.fullmatch(r"Their signs are those of (.*)\.", note, re.DOTALL):
            yield f"Each took its sign from {signs[1]}."
    if options["where"]:
        yield f"Only the rows with {listed(options['where'])} were used."
    # Results of the first release count the rows that where left out as missing.
    counts_others = options["where"] and "covariates" not in options
    if (missing := len(getattr(result, "missing", ()))) and not counts_others:
        yield f"A further {counted(missing, 'case', 'cases')} had no score."
    if options["replicate_by"] or len(as_list(options["column"])) > 1:
        yield "Replicates were combined as the sum of their z-scores over the root of their number."
    for note in notes:
        if note.startswith("Variances are moderated"):
            trend = " towards their trend with the mean" if "trend" in note else ""
            yield f"Variances were moderated{trend} by empirical Bayes (Smyth, 2004)."
    if options["proportion"] is not None:
        yield (
            f"Signals were taken to be {percent(options['proportion'])} of the cases, with mean "
            f"{options['signal_mean']:g} and SD {options['signal_sd']:g}."
        )


def _analysis(result: MixtureResult) -> Iterator[str]:
    options = result.run.options
    if result.direction != "both":
        yield f"Signals were sought {result.direction}wards only."
    yield _null(result)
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
        level = f" at a false discovery rate of {percent(result.fdr)}" if result.fdr else ""
        gate = ""
        if result.detection_p_value is not None and not result.rule.startswith("bh"):
            gate = (
                ", on condition that a test for any signal rejected at that level "
                f"(p = {result.detection_p_value:.3g})"
            )
        yield f"Cases were selected{level} by {_RULES[result.rule]}{gate}."
        yield f"This gave {counted(len(result.selected), 'discovery', 'discoveries')}."
        yield from _checks(result)
    elif isinstance(result, Screen):
        if result.rule == "guaranteed" and result.detection_p_value is not None:
            yield f"A test for any signal found none (p = {result.detection_p_value:.3g})."
        aim = f", to lose at most {percent(result.mdr)} of signals" * (result.rule != "distilled")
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


def _null(result: MixtureResult) -> str:
    options = result.run.options
    if result.null == "permutation":
        within = (
            ", within the levels of any categorical covariate" if options.get("covariates") else ""
        )
        return (
            f"The null distribution came from up to {options['permutations']:,} permutations of "
            f"the sample labels{within} (seed {result.run.seed})."
        )
    if result.null in ("both", "empirical"):
        source = "Jin and Cai, 2007" if options.get("estimator") == "kernel" else "Efron, 2004"
        # Only results of the first release combine two nulls. A fit now reports each.
        combined = result.null == "both" and result.fitted_null_sd is None
        return (
            f"The null was taken to be {'both N(0, 1) and ' * (result.null == 'both')}a normal "
            f"distribution fitted to the scores, with mean {result.null_mean:.3g} and SD "
            f"{result.null_sd:.3g} (an empirical null; {source})"
            f"{', whichever was the more cautious' if combined else ''}."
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
