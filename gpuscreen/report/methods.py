"""A methods paragraph that says what was run, with the works to cite for it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.correlation.summary import counted, lowered, thresholds_in_words, typical_threshold
from gpuscreen.declare import About
from gpuscreen.errors import percent
from gpuscreen.figures.theme import r_text
from gpuscreen.mixture import Design, Detection, Discovery, Fit, Multistage, Screen
from gpuscreen.mixture.options import as_list
from gpuscreen.mixture.phases import Boundaries, LimitLaw
from gpuscreen.mixture.result import MixtureResult
from gpuscreen.preprocess.counts.residuals import CLIP
from gpuscreen.report.references import REFERENCES
from gpuscreen.results import Result
from gpuscreen.version import __version__

_MEASURES = {
    "pearson": "Pearson correlation",
    "spearman": "Spearman rank correlation",
    "rank-normal": "Pearson correlation of rank-based normal scores",
    "bicor": "biweight midcorrelation (Langfelder and Horvath, 2012)",
}
_TRANSFORMS = {
    "log2": "log2-transformed",
    "log1p": "transformed to log(1 + x)",
    "logit": "logit-transformed",
    "rank": "replaced by their ranks",
}
_SIZE_FACTORS = (
    "size factors (the median of ratios of Anders and Huber, 2010, or totals if few genes were "
    "seen in every sample)"
)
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
_BH = "the Benjamini-Hochberg procedure (Benjamini and Hochberg, 1995)"
_FILTERING = "adaptive filtering (Wang, Gui, Su, Sabatti and Owen, 2022)"
_SIGN_RULE = "a rule that counts false claims from scores of the opposite sign"
_RULES = {
    "lfdr": "their local false discovery rates (Cai and Sun, 2017)",
    "bh": _BH,
    "permutation-bh": f"{_BH} on p-values pooled over permutations of the sample labels",
    "sign": _SIGN_RULE,
    "bh-and-sign": f"both {_BH} and {_SIGN_RULE}",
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
        yield from _screened(result)
        yield from _preparation(result)
        yield from _calibration(result)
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


def _listed(items: Any) -> str:
    *others, last = [items] if isinstance(items, str) else map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def _screened(result: ScreenResult) -> Iterator[str]:
    options = result.run.options
    if isinstance(result.p, tuple):
        what = (
            f"All pairs between {counted(result.p[0], 'variable', 'variables')} and "
            f"{counted(result.p[1], 'other', 'others')}, measured in {result.n:,} samples,"
        )
    elif result.treatments:
        each = zip(result.treatments, np.atleast_1d(result.n), strict=True)
        sizes = _listed([f"{name} (n = {n:,})" for name, n in each])
        what = f"In each of the treatments {sizes}, all pairs of {result.p:,} variables"
    else:
        what = f"All pairs of {result.p:,} variables, measured in {result.n:,} samples,"
    sign = "" if options["sign"] == "both" else f"{options['sign']} "
    yield (
        f"{what} were screened for {sign}{_MEASURES[options['method']]} with gpuscreen "
        f"{result.run.version}, following the correlation screening framework (Hero and "
        "Rajaratnam, 2011)."
    )
    need = "at least one pair"
    if options.get("hub_degree", 1) > 1:
        need = f"at least {options['hub_degree']:,} pairs"
    where = " in every treatment, not necessarily with the same partner" * bool(result.treatments)
    yield f"A variable was a discovery if it had {need} above the threshold{where}."


def _preparation(result: ScreenResult) -> Iterator[str]:
    options, notes = result.run.options, " ".join(result.notes)
    transforms = np.atleast_1d(options["transform"]).tolist()
    owners = result.treatments or ["side a", "side b"]
    for name in dict.fromkeys(transforms):
        own = [owner for owner, used in zip(owners, transforms, strict=False) if used == name]
        scope = f" of {_listed(own)}" if len(transforms) > 1 else ""
        if name in _TRANSFORMS:
            yield f"The values{scope} were first {_TRANSFORMS[name]}."
        elif name == "residuals":
            yield (
                f"The counts{scope} were replaced by their Pearson residuals under a negative "
                f"binomial model with a depth for each sample, clipped at {CLIP} either way."
            )
        elif name == "log-normalise":
            thinned = "thinned at random" in notes  # Only in saved results.
            how = "thinned to a common depth, as measured by" if thinned else "divided by"
            yield f"The counts{scope} were {how} {_SIZE_FACTORS} and transformed to log(1 + x)."
    if options["min_mean"] is not None:
        yield f"Variables needed a mean of at least {options['min_mean']:g}."
    if len(result.dropped):
        reasons = result.dropped["reason"].str.partition(" in treatment ")[0].value_counts()
        listed = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
        left_out = counted(len(result.dropped), "was", "were")
        yield f"Of the variables given, {left_out} left out ({listed})."
    terms = [_listed(options["covariates"])] if options["covariates"] else []
    if count := options["remove_pcs"]:
        terms.append(counted(count, "leading principal component", "leading principal components"))
    if terms:
        ranked = ", after ranking" * (options["method"] != "pearson")
        yield f"The effects of {_listed(terms)} were removed by linear regression{ranked}."
    if weights := options["sample_weights"]:
        by = "precisions estimated from the data" if weights == "auto" else weights
        yield f"Samples were weighted by {by}."
    if "n" in result.edges or "judged on the samples it shares" in notes:
        yield "Each pair was correlated and judged on the samples in which both had values."


def _calibration(result: ScreenResult) -> Iterator[str]:
    options = result.run.options
    count, seed = options["permutations"], result.run.seed
    shuffled = f"{count or 0:,} screens in which each variable's samples were permuted"
    source = {
        "theory": "the null distribution of independent Gaussian variables",
        "permutation": f"{shuffled} (seed {seed})",
        "adaptive": "permutation null distributions sampled for classes of variables of similar "
        f"kurtosis{f', and from {shuffled}' if count else ''} (seed {seed})",
    }[options["calibration"]]
    if not result.attainable:
        yield (
            f"No threshold below 0.999 could hold the familywise error rate to "
            f"{percent(options['alpha'])}, so nothing was discovered."
        )
        return
    scopes = {"jointly": " over all treatments jointly", "each": " in each treatment on its own"}
    scope, rule = scopes.get(options.get("require", ""), ""), _BH
    if options.get("require") == "jointly" and not lowered(result):
        scope, rule = f"{scope}, by {_FILTERING}", _FILTERING
    if options["alpha"]:
        yield (
            f"Thresholds were set for a familywise error rate of {percent(options['alpha'])}"
            f"{scope}, from {source}."
        )
    elif options.get("fdr"):
        among = "variables, and among pairs," if result.treatments else "pairs"
        yield (
            f"The false discovery rate among {among} was held to {percent(options['fdr'])} by "
            f"{rule}, with p-values from {source}."
        )
    else:
        cut = f"The {options['top']:,} strongest pairs were" if options.get("top") else None
        yield (
            f"{cut or 'Pairs above a fixed threshold were'} kept, which controls no error rate. "
            f"Judged from {source}, unrelated variables would give "
            f"{result.expected_false_discoveries:.3g} discoveries on average."
        )
    if lowered(result):
        yield "That rate assumes that no two variables are really correlated."
    if result.effective_samples:
        worth = _listed([f"{n:,.0f}" for n in result.effective_samples])
        yield (
            "The null distributions were widened for the unequal variances of the samples "
            f"(effective sample size {worth})."
        )
    if options["min_abs_r"]:
        yield f"Pairs also needed |r| of at least {options['min_abs_r']:g}."
    found = counted(len(result.discoveries), "discovery", "discoveries")
    pairs = counted(result.n_edges, "pair", "pairs")
    if not result.treatments:
        yield f"At {thresholds_in_words(result)}, this gave {found} and {pairs}."
        return
    tables = result.thresholds.groupby("treatment", sort=False, observed=True)
    each = _listed([f"{r_text(typical_threshold(own), 4)} in {name}" for name, own in tables])
    varies = tables["rho"].nunique().max() > 1
    yield f"The threshold on |r|{' for the median pair' * int(varies)} was {each}."
    yield f"This gave {found}, and {pairs} that passed in every treatment."


def _scores(result: MixtureResult | Multistage) -> Iterator[str]:
    options = result.run.options
    notes = [note.removeprefix("Stage 1: ") for note in result.notes]
    for note in notes:
        if note.startswith("The values look like raw sequencing counts"):
            log = "log2" if "log2(1 + x)" in note else "log"
            yield f"Counts were divided by {_SIZE_FACTORS} and transformed to {log}(1 + x)."
            if re.search(r"\. [1-9][\d,]* genes with low counts", note):
                yield "Genes with low counts were tested on negative binomial Pearson residuals."
        if left_out := re.search(r"([1-9][\d,]*) (with fewer than \d+ reads|rows were not)", note):
            which = (
                "rows that had not been tested" if "rows" in left_out[2] else f"genes {left_out[2]}"
            )
            yield f"The {left_out[1]} {which} were left out."
    if options["transform"] in _TRANSFORMS:
        yield f"The values were first {_TRANSFORMS[options['transform']]}."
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
        yield f"Only the rows with {_listed(options['where'])} were used."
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
