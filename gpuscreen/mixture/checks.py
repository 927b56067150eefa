"""How many hits would be left if the stated null were wrong. These checks select nothing."""

import math

import numpy as np

from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.models import STANDARD
from gpuscreen.mixture.statistics import rules


def centre_departure(analysis: Analysis) -> str:
    """How the centre of the scores is clearly wider than the stated null, or off it; else ''."""
    mean, sd = analysis.checking_null or STANDARD
    if sd > 1 + _tolerance(analysis):
        return f"{sd:.2f} times as wide as"
    return f"shifted by {mean:+.2f} from" if abs(mean) > 2 * _tolerance(analysis) else ""


def _tolerance(analysis: Analysis) -> float:
    return max(0.1, 3 / math.sqrt((analysis.earlier or analysis).n))


def check(analysis: Analysis, hits: np.ndarray, fdr: float) -> tuple[str, dict[str, np.ndarray]]:
    """Judge the hits again, against a fitted null and, given a direction, by the sign rule.

    Returns the caveat for the headline and, by the name of each check's column, the hits that pass.
    """
    caveats, survivors, count = [], {}, hits.sum()

    def ending(passed: np.ndarray, test: str) -> str:
        return f"; {passed.sum():,} of the {count:,} hits survive {test}." if count else "."

    if fitted := analysis.checking_null:
        extreme = analysis.tested(fitted, analysis.z.compress(hits))
        survivors["survives_fitted_null"] = passed = hits.copy()
        passed[hits] = rules.by_extremity(extreme, analysis.side, analysis.n).select(fdr)
        if departure := centre_departure(analysis):
            caveats.append(
                f"The centre of the scores is {departure} the stated null, which many weak "
                "signals, correlation or a bias can cause"
                + ending(passed, "a null fitted to that centre")
            )
        elif fitted.sd < 1 - _tolerance(analysis):
            analysis.notes.append(
                f"The centre of the scores, {fitted}, is narrower than the stated null. "
                "Correlation alone can do that. If you trust it, null='empirical' finds more."
            )
    if count and analysis.other_tail_is_heavy:
        survivors["survives_sign_rule"] = passed = hits & analysis.by_other_side().select(fdr)
        caveats.append(
            "The other tail is heavy, from signals that go the other way or from noise that is "
            f"not normal{ending(passed, 'the sign rule, which takes it for noise')}"
        )
    return " ".join(caveats), survivors
