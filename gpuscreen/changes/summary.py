"""A differential screen's result in a few lines, for people."""

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from gpuscreen.correlation import theory
from gpuscreen.correlation.theory.changes import largest_z
from gpuscreen.errors import counted, option_name, percent
from gpuscreen.preprocess.measures import MEASURES

if TYPE_CHECKING:
    from gpuscreen.changes.result import DifferentialResult

SHOWN = 3
# A change that a lab would want to find, from r = 0, for the samples that it would take.
WORTHWHILE_R = 0.7
_NOUNS = {"pairs": "pair", "genes": "gene", "modules": "module"}


def headline(result: "DifferentialResult") -> str:
    first, second = result.treatments
    levels: list[Any] = list(result.levels.itertuples())
    if not result.levels["found"].any():
        listed = "the pairs listed are only the strongest; " if len(result.edges) else ""
        return (
            f"No correlation differs significantly between {first} and {second}; "
            f"{listed}{_reach(result)}."
        )
    found = [counted(row.found, _NOUNS[row.level], row.level) for row in levels]
    return (
        f"Correlations differ between {first} and {second} in {', '.join(found[:-1])} and "
        f"{found[-1]}; at each of these levels, {_trust(levels[0])}."
    )


def summarise(result: "DifferentialResult") -> str:
    (first, second), run = result.treatments, result.run
    lines = [
        f"Differential screen of {result.p:,} variables: {second} ({result.n[1]:,} samples) "
        f"against {first} ({result.n[0]:,}), by {measure_in_words(result)}.",
        headline(result),
    ]
    lines += [_level(result, row) for row in result.levels.itertuples()]
    if result.modules is not None and not len(result.modules):
        lines.append("Modules: there were none to test.")
    lines += [_threshold(result), _next_step(result)]
    lines.append(
        f"Took {sum(run.seconds.values()):.3g} s on the {run.device.upper()} "
        f"({run.kernel} kernel, {run.hardware})."
    )
    return "\n".join(lines)


def measure_in_words(result: "DifferentialResult") -> str:
    if (method := result.run.options["method"]) != "auto":
        return MEASURES[method].description
    (step,) = (step for step in result.run.steps if step.name == "score within groups")
    ranked = counted(step.details["ranked"], "variable that does", "variables that do")
    return f"Pearson correlation, with normal scores for the {ranked} not look normal"


def _trust(level: Any) -> str:
    if level.control == "fdr":
        return f"on average at most {percent(level.error_rate)} of the findings are due to chance"
    return f"chance alone would give any finding in at most {percent(level.error_rate)} of studies"


def _reach(result: "DifferentialResult") -> str:
    if result.detectable_r is None:
        return "with so few samples, even a link that is perfect in one group only could be missed"
    return (
        "a pair would have been found, 4 times in 5, had it gone from r = 0 to "
        f"{math.ceil(100 * result.detectable_r) / 100:g}, and smaller changes may still exist"
    )


def _level(result: "DifferentialResult", level: Any) -> str:
    tables: dict[str, Any] = {
        "pairs": (result.edges, result.candidate_edges),
        "genes": (result.discoveries, result.candidate_genes),
        "modules": (result.modules, result.modules),
    }
    significant, candidates = tables[level.level]
    heading = f"{level.level.capitalize()}: "
    if not level.found:
        strongest = _examples(result, level.level, candidates)
        return (
            f"{heading}none of {level.tested:,} changes significantly (p = {level.p_value:.2g})."
            + (f" Strongest candidates, NOT significant: {strongest}." if strongest else "")
        )
    significant = significant[significant["significant"]]
    kinds = ", ".join(f"{n:,} {kind}" for kind, n in significant["change"].value_counts().items())
    if len(significant) < level.found:
        kinds = f"{len(significant):,} are listed" + (f": {kinds}" if kinds else "")
    strongest = _examples(result, level.level, significant)
    return f"{heading}{level.found:,} of {level.tested:,} ({kinds})." + (
        f" Strongest: {strongest}." if strongest else ""
    )


def _examples(result: "DifferentialResult", level: str, table: pd.DataFrame) -> str:
    def described(row: dict[Any, Any]) -> str:
        if level == "genes":
            return f"{row.get('symbol') or row['variable']} ({row['change']})"
        r = " to ".join(f"{row[f'r_{name}']:.2f}" for name in result.treatments)
        if level == "modules":
            return f"module {row['module']} ({row['size']:,} genes, mean r from {r})"
        ends = (str(row.get(f"{end}_symbol") or row[end]) for end in ("source", "target"))
        return f"{' with '.join(ends)} (r from {r})"

    return "; ".join(map(described, table.head(SHOWN).to_dict("records")))


def _threshold(result: "DifferentialResult") -> str:
    pairs = result.levels.iloc[0]
    rate = "false discovery rate" if pairs["control"] == "fdr" else "familywise error rate"
    change = f"is a change from r = 0 to {math.tanh(result.threshold):.2f}"
    if result.threshold >= largest_z(min(result.n)):
        change = "no change from r = 0 can reach with so few samples"
    return (
        f"To quote: a difference in Fisher's z above {result.threshold:.3f}, which {change}, for a "
        f"{rate} of {pairs['error_rate']:g} by {pairs['permutations']:,} permutations of the "
        "samples."
    ) + (" A pair with missing values needs more." if "n" in result.edges else "")


def _next_step(result: "DifferentialResult") -> str:
    options, pairs = result.run.options, result.levels.iloc[0]
    if pairs["found"]:
        more = "" if options["fdr"] else f"; {option_name('fdr')} 0.05 may find more"
        return (
            "Next: plot a pair by group to see its change. Correlations also change if a gene is "
            "silent in one group, or if the groups differ in batch or in their mix of subtypes"
            f"{more}."
        )
    tested = int(result.levels.iloc[1]["tested"])
    needed = theory.differential_plan(
        n=result.n,
        p=result.p,
        tested=tested,
        r_second=WORTHWHILE_R,
        alpha=float(pairs["error_rate"]),
    ).samples_needed
    if needed is None or needed <= min(result.n):
        return "Next: if you expected changes among a few genes, test those alone with variables."
    return (
        f"Next: test fewer pairs, with {option_name('variables')} or "
        f"{option_name('most_variable')}, or add samples: among so many pairs, a change from r = 0 "
        f"to {WORTHWHILE_R} takes about {needed:,} in each group."
    )
