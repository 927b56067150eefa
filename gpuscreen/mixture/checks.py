"""What would be left of the hits if the stated null were wrong. These checks select nothing."""

from typing import NamedTuple

import numpy as np

from gpuscreen.mixture import rules
from gpuscreen.mixture.analysis import Analysis


class Checks(NamedTuple):
    caveat: str
    """What the headline must add, if anything."""
    survivors: dict[str, np.ndarray]
    """For each check that ran, by the name of its column, the hits that pass it."""


def check(analysis: Analysis, hits: np.ndarray, level: float) -> Checks:
    """Judge the hits again, against a fitted null and, given a direction, by the sign rule."""
    caveats, count = [], int(hits.sum())
    survivors: dict[str, np.ndarray] = {}

    def left(column: str, test: str) -> str:
        passed = survivors[column].sum()
        return f"; {passed:,} of the {count:,} hits survive {test}." if count else "."

    if fitted := analysis.checking_null:
        extreme = analysis.tested(fitted, analysis.z.compress(hits))
        survivors["survives_fitted_null"] = passed = hits.copy()
        passed[hits] = rules.by_extremity(extreme, analysis.side, analysis.n).select(level)
        if departure := analysis.centre_departure:
            caveats.append(
                f"The centre of the scores is {departure} the stated null, which many weak "
                "signals, correlation or a bias can cause"
                + left("survives_fitted_null", "a null fitted to that centre")
            )
        elif fitted.sd < 1 - analysis.centre_tolerance:
            analysis.note(
                f"The centre of the scores, {fitted}, is narrower than the stated null. "
                "Correlation alone can do that. If you trust it, null='empirical' finds more."
            )
    if count and analysis.other_tail_is_heavy:
        survivors["survives_sign_rule"] = hits & analysis.by_other_side().select(level)
        caveats.append(
            "The other tail is heavy, from signals that go the other way or from noise that is "
            "not normal" + left("survives_sign_rule", "the sign rule, which takes it for noise")
        )
    return Checks(" ".join(caveats), survivors)


def cost_of_sign_rule(analysis: Analysis, outliers: int, hits: int) -> Checks:
    """Where the sign rule is in force, say how many outliers from the fitted null it removed."""
    noise = "The replicates' noise has outliers"
    if analysis.scores.halves is None:
        noise = "The other tail is heavy and counts as noise (if it is signal, give no direction)"
    kept = f"the sign rule keeps {hits:,} of the {outliers:,} outliers from the fitted null"
    return Checks(f"{noise}, so {kept}." if hits < outliers else "", {})
