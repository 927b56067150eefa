"""The methods text of a differential screen, from the steps that it recorded."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuscreen.errors import counted, percent
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.report.phrases import listed
from gpuscreen.report.screen_methods import preparation, steps_of

if TYPE_CHECKING:
    from gpuscreen.changes.result import DifferentialResult


def sentences(result: "DifferentialResult") -> Iterator[str]:
    steps, run, levels = steps_of(result), result.run, result.levels.to_dict("records")
    groups = [f"{name} (n = {n:,})" for name, n in zip(result.treatments, result.n, strict=True)]
    yield (
        f"Correlations among {result.p:,} variables were compared between {listed(groups)} with "
        f"gpuscreen {run.version}."
    )
    if run.options["variables"]:
        named = counted(levels[1]["tested"], "variable", "variables")
        yield f"Only the pairs of {named} were tested."
    yield from preparation(result)
    scoring = steps["score within groups"]
    if scoring["method"] != "auto":
        yield f"The measure was {MEASURES[scoring['method']].description}, within each group."
    else:
        ranked = counted(scoring["ranked"], "variable", "variables")
        yield (
            "The measure was Pearson correlation within each group, with rank-based normal scores "
            f"in place of the {ranked} that failed a test of normality in either."
        )
    if floored := steps.get("common floor", {}).get("variables"):
        yield (
            f"For {counted(floored, 'variable', 'variables')} with many values at their lowest, "
            "the same share of lowest values was tied in both groups."
        )
    yield (
        "A pair was judged by the difference of its Fisher's z, and a variable by the sum of the "
        "squared changes of all its correlations, relative to that sum's distribution for an "
        "unrelated variable."
    )
    if steps.get("pooled modules", {}).get("modules"):
        which = "each that held a tested variable was" if run.options["variables"] else "each was"
        yield (
            "Modules were found in the pooled samples with the Leiden algorithm (Traag, Waltman "
            f"and van Eck, 2019), and {which} judged by the change of its mean correlation."
        )
    permuted = steps["permute groups"]
    unmatched, within = permuted.get("unmatched", 0), ""
    if permuted["within"] and unmatched == sum(result.n):
        within = f", which were confounded with {listed(permuted['within'])}"
    elif permuted["within"]:
        within = f", within the groups of {listed(permuted['within'])}"
        within += f" except for {unmatched:,} samples with no match" if unmatched else ""
    runs = listed([f"{level['permutations']:,} for {level['level']}" for level in levels])
    yield (
        f"Null distributions came from permuting the samples between the two groups{within} "
        f"({runs}; seed {run.seed})."
    )
    rate = percent(levels[0]["error_rate"])
    familywise = "by the largest statistic of each permutation (Westfall and Young, 1993)"
    if run.options["fdr"]:
        yield (
            f"At each level, once a global test {familywise} had rejected, the false discovery "
            f"rate was held to {rate} by resampling (Yekutieli and Benjamini, 1999)."
        )
    else:
        yield f"At each level, the familywise error rate was held to {rate} {familywise}."
    found = [f"{level['found']:,} of {level['tested']:,} {level['level']}" for level in levels]
    pair = "A pair with no missing values" if "n" in result.edges else "A pair"
    yield (
        f"{pair} needed a difference in z above {result.threshold:.3f}. Significant were "
        f"{listed(found)}."
    )
    if run.options["top"]:
        yield f"The {len(result.edges):,} pairs that changed most were listed, significant or not."
