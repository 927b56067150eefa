"""What a column holds, going by its heading and its values."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, some_of
from gpuscreen.mixture.options import InputOptions

# Headings are matched in lower case, without spaces, dots and underscores.
KINDS = {
    "z": r"z-?(scores?|values?|stat)?",
    "p": r"(raw)?p-?(vals?|values?)?|pr\(>\|[tz]\|\)",
    "minus-log10-p": r"(-|neg|minus|m)?-?log10\(?p-?(val|value)?\)?",
    "t": r"t-?(stat|statistic|value)?",
    "r": r"r|cor|corr|correlation",
}
_LOG_P = r"(-|neg|minus|m)?-?(log(10)?|ln)\(?p-?(val|value)?\)?"
EFFECTS = r"(avg)?(log2?)?\(?(fc|foldchanges?)\)?|lfc|beta|estimate|effect(size)?"
STATISTICS = r"t|(t|test|wald)?-?stat(istic)?"
_REPLICATE = r"z-?(rep)?\d+"
_ADJUSTED = (
    r".*(adj(usted)?-?p|p-?(vals?|values?)?-?adj|fdr|fwer|bonf|\bq-?val).*|.*qval(ue)?s?|q|bh|holm"
)
_NO_SCORES = r"ave(rage)?expr|basemean|logcpm|(lfc)?se|stderr(or)?|lods"
_USE_RAW = "Use the column of raw p-values, or of the statistic"


def matches(pattern: str, heading: Hashable) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\s._]", "", str(heading).lower())))


def matching(table: pd.DataFrame, pattern: str) -> list[Any]:
    return [heading for heading in table.columns if matches(pattern, heading)]


def usual_columns(table: pd.DataFrame, options: InputOptions) -> list[Any]:
    """The column of scores, where the headings leave no doubt."""
    if not options.plate:
        kinds = [options.kind] if options.kind else ["t", "r"] if options.df else list(KINDS)
        for kind in kinds:
            found = matching(table, KINDS.get(kind, _LOG_P))
            if len(found) == 1:
                return found
            if kind == "z" and (replicates := matching(table, _REPLICATE)):
                return replicates
    if (numeric := table.select_dtypes("number")).shape[1] == 1:
        return list(numeric.columns)
    raise InputError(
        f"It is not clear which column holds the scores. Give column, from "
        f"{some_of(list(table.columns), 20)}. For an expression matrix, give groups or outcome."
    )


def kind_of(
    heading: Hashable, values: np.ndarray, options: InputOptions, table: pd.DataFrame | None = None
) -> str | None:
    """What a column holds, by the option or else by its heading; None if it may be z-scores."""
    if matches(_ADJUSTED, heading):
        raise InputError(
            f"{heading!r} holds adjusted p-values, which would be adjusted twice. {_USE_RAW}."
        )
    limma_odds = heading == "B" and table is not None and matching(table, "aveexpr|adjpval")
    if matches(_NO_SCORES, heading) or limma_odds:
        raise InputError(f"{heading!r} is no test statistic. {_USE_RAW}.")
    if options.kind:
        return options.kind
    for kind, pattern in KINDS.items():
        if matches(pattern, heading):
            # Programs drop the minus from this heading, but the values leave no doubt.
            return "log10-p" if kind == "minus-log10-p" and not (values > 0).any() else kind
    if matches(_LOG_P, heading):
        raise InputError(
            f"{heading!r} does not say which log it holds. Give kind: 'log-p' (natural), "
            "'log10-p' or 'minus-log10-p'."
        )
    if matches(EFFECTS, heading):
        raise InputError(
            f"{heading!r} holds effects, which are not in units of their noise. {_USE_RAW}; if "
            "these are z-scores, give kind='z'."
        )
    if options.df is not None:
        raise InputError("df was given, but not what it belongs to. Give kind='t' or kind='r'.")
    if table is not None and _contradicts_p_values(values, table):
        raise InputError(
            f"{heading!r} does not order the rows as the table's p-values do. {_USE_RAW}; if "
            "these are z-scores, give kind='z'."
        )
    # Most z-scores fail on the first few, which spares a pass over millions.
    if (values[:100] < 0).any() or (values < 0).any() or np.isnan(values).all():
        return None
    if not (values > 1).any():
        raise InputError(
            "Every value lies in [0, 1], as p-values do. Say what they are: kind='p' or kind='z'."
        )
    # Strong signals may all be positive too, but they do not crowd against 0.
    if ((values > 0) & (values < 1)).sum() >= max(30, 0.2 * (values >= 0).sum()):
        raise InputError(
            "Many values are near 0 and none is negative, as with chi-square, F or -log10 p, and "
            "unlike z-scores. Give their p-values, or say what they are with kind."
        )
    return None


def _contradicts_p_values(values: np.ndarray, table: pd.DataFrame) -> bool:
    """Whether the table has a column of p-values that do not fall as the values grow in size."""
    p_values = matching(table.select_dtypes("number"), KINDS["p"])
    if len(p_values) != 1:
        return False
    some = slice(None, None, len(values) // 1000 + 1)
    rows = pd.DataFrame({"p": table[p_values[0]].to_numpy()[some], "size": np.abs(values[some])})
    return bool(rows.corr("spearman", min_periods=20).to_numpy()[0, 1] > -0.8)
