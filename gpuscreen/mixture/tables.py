"""Scores from a table: a named column, the results of limma or DESeq2, or a screen's plates."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.mixture.options import InputOptions, Names, as_list
from gpuscreen.mixture.scores import Scores, as_numbers, from_values, transformed
from gpuscreen.parsing.names import VARIABLE_WORDS

FEWEST_WELLS = 8

# Headings are matched in lower case, without spaces, dots and underscores.
_KINDS = {
    "z": r"z-?(scores?|values?|stat)?",
    "p": r"(raw)?p-?(vals?|values?)?|pr\(>\|[tz]\|\)",
    "minus-log10-p": r"(-|neg|minus|m)?-?log10\(?p-?(val|value)?\)?",
    "t": r"t-?(stat|statistic|value)?",
    "r": r"r|cor|corr|correlation",
}
_LOG_P = r"(-|neg|minus|m)?-?(log(10)?|ln)\(?p-?(val|value)?\)?"
_EFFECTS = r"(avg)?(log2?)?(fc|foldchanges?)|beta|estimate|effect"
_SIGNS = rf"t|stat|statistic|{_EFFECTS}"
_ADJUSTED = r"adjp(val|value)?|p(val|vals|value)?adj(ust|usted)?|q-?(val|value)?|fdr"
_REPLICATE = r"z-?(rep)?\d+"


def kind_of(heading: Hashable, values: np.ndarray, options: InputOptions) -> str:
    """What a column holds, by the option or else by its heading."""
    if options.kind:
        return options.kind
    if _matches(_ADJUSTED, heading):
        raise InputError(
            f"{heading!r} holds adjusted p-values, which would be adjusted twice. "
            "Use the column of raw p-values, or of the statistic."
        )
    for kind, pattern in _KINDS.items():
        if _matches(pattern, heading):
            # Programs drop the minus from this heading, but the values leave no doubt.
            return "log10-p" if kind == "minus-log10-p" and not (values > 0).any() else kind
    if _matches(_LOG_P, heading):
        raise InputError(
            f"{heading!r} does not say which log it holds. Give kind: 'log-p' (natural), "
            "'log10-p' or 'minus-log10-p'."
        )
    if _matches(_EFFECTS, heading):
        raise InputError(
            f"{heading!r} holds effects, which are not in units of their noise. Use the column of "
            "p-values or of the statistic; if these are z-scores, give kind='z'."
        )
    if options.df is not None:
        raise InputError("df was given, but not what it belongs to. Give kind='t' or kind='r'.")
    # Most z-scores fail on the first few, which spares a pass over millions.
    if (values[:100] < 0).any() or (values < 0).any() or np.isnan(values).all():
        return "z"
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
    return "z"


def from_table(table: pd.DataFrame, options: InputOptions) -> Scores:
    """Every row is a case and keeps its position, unless rows are replicates of one another."""
    if table.columns.has_duplicates:
        raise InputError("The table repeats a heading. Give each column its own.")
    notes = list(table.attrs.get("notes", ()))
    table = _without_numbered_header(table, notes)
    headings = _find_each(table, options.column, "column") or _usual(table, options)
    used = _rows_matching(table, as_list(options.where))
    values = np.array(
        [as_numbers(table[name][used], f"Column {quoted(name)}") for name in headings]
    )
    ids = _ids(table, headings, options)
    used_ids = None if ids is None else ids[used]

    if options.plate:
        options.refuse(["kind", "df", "p_sides"], "does not apply to raw values on plates")
        scores = Scores(_by_plate(table[used], values, options), from_plates=True)
        notes.append(f"Scores are {some_of(headings)}, standardised within each plate.")
    else:
        options.refuse(["reference", "transform"], "goes with plate")
        kind, *others = (kind_of(*pair, options) for pair in zip(headings, values, strict=True))
        if set(others) - {kind}:
            raise InputError(
                f"Several columns are taken for replicates, but {some_of(headings)} hold different "
                "kinds of number. Give one of them."
            )
        each = [from_values(column, kind, options, used_ids) for column in values]
        notes += [note for one in each for note in one.notes]
        scores = replace(each[0], z=np.array([one.z for one in each]))
        notes.append(f"Scores are from {some_of(headings)}, read as {kind}.")
        if not scores.signed and len(headings) == 1:
            scores = _with_signs(scores, table[used], values[0], notes)

    if not scores.signed and (len(headings) > 1 or options.replicate_by):
        raise InputError("Two-sided p-values cannot be combined as replicates. Give signed scores.")
    if options.replicate_by:
        labels = table[_find(table, options.replicate_by)][used]
        cases, names = pd.factorize(labels.mask(labels.astype(str).str.strip() == ""))
        if unnamed := (cases < 0).sum():
            notes.append(f"{unnamed:,} rows have no {options.replicate_by} and are left out.")
        scores = _combined(scores, cases, names.to_numpy(), len(names))
    else:
        scores = _combined(scores, np.flatnonzero(used), ids, len(table))
    digest = table.attrs.get("digest")
    return replace(scores, notes=notes, digests=[digest] if digest else [])


def _without_numbered_header(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """pandas heads a nameless Series with 0, which would be read as a score, or a p-value of 0."""
    if list(table.columns) not in (["column 1"], ["column 1", "column 2"]) or len(table) < 2:
        return table
    *name, score = table.iloc[0].tolist()
    if pd.isna(score) or score != 0:
        return table
    if name == [""]:
        notes.append("The first line is taken for the header that pandas writes.")
        return table.iloc[1:].reset_index(drop=True)
    if not name and (table.iloc[:, 0] == 0).sum() == 1:
        raise InputError(
            "The first line is 0, which could be a score or the header that pandas writes. "
            "Head the column z or p, above that line or in its place."
        )
    return table


def _matches(pattern: str, heading: Hashable) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[\s._]", "", str(heading).lower())))


def _matching(table: pd.DataFrame, pattern: str) -> list[Any]:
    return [heading for heading in table.columns if _matches(pattern, heading)]


def _find(table: pd.DataFrame, name: str) -> Any:
    if name in table.columns:
        return name
    alike = [item for item in table.columns if str(item).casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise InputError(
            f"There is no column {quoted(name)}. Choose from {some_of(list(table.columns), 20)}."
        )
    return alike[0]


def _find_each(table: pd.DataFrame, names: Names, option: str) -> list[Any]:
    found: dict[Any, None] = {}
    for name in as_list(names):
        if (heading := _find(table, name)) in found:
            raise InputError(f"{option} names {quoted(heading)} twice. Name each column once.")
        found[heading] = None
    return list(found)


def _usual(table: pd.DataFrame, options: InputOptions) -> list[Any]:
    """The column of scores, where the headings leave no doubt."""
    numeric = table.select_dtypes("number")
    if not options.plate:
        kinds = [options.kind] if options.kind else ["t", "r"] if options.df else list(_KINDS)
        for kind in kinds:
            found = _matching(table, _KINDS.get(kind, _LOG_P))
            if len(found) == 1:
                return found
            if kind == "z" and (replicates := _matching(numeric, _REPLICATE)):
                return replicates
    if numeric.shape[1] == 1:
        return list(numeric.columns)
    raise InputError(
        f"It is not clear which column holds the scores. Give column, from "
        f"{some_of(list(table.columns), 20)}. For an expression matrix, give groups or outcome."
    )


def _rows_matching(table: pd.DataFrame, conditions: list[str]) -> np.ndarray:
    """Conditions on one column are alternatives; those on different columns must all hold."""
    by_column: dict[Any, dict[str, str]] = {}
    for condition in conditions:
        name, equals, wanted = condition.partition("=")
        if not equals:
            raise InputError(f"{quoted(condition)} is not a condition. Write COLUMN=VALUE.")
        by_column.setdefault(_find(table, name), {})[condition] = wanted.strip().casefold()

    used = np.ones(len(table), bool)
    for heading, alternatives in by_column.items():
        cells, values = table[heading], pd.Series(alternatives)
        if cells.dtype.kind in "iuf":
            values = pd.to_numeric(values, errors="coerce")
        else:
            cells = cells.astype(str).str.strip().str.casefold()
        if len(unmet := values.index[~values.isin(cells.dropna())]):
            offered = some_of(table[heading].unique().tolist(), 8)
            raise InputError(f"No row has {quoted(unmet[0])}. Choose from {offered}.")
        used &= cells.isin(values).to_numpy(bool)
    return used


def _ids(table: pd.DataFrame, scores: list[Any], options: InputOptions) -> np.ndarray | None:
    if options.replicate_by:
        options.refuse(["id_column"], "is not needed, since replicate_by names the cases")
    if named := [table[name] for name in _find_each(table, options.id_column, "id_column")]:
        columns = [column.convert_dtypes() for column in named]  # Plate 1, not plate 1.0.
        if len(columns) == 1:
            return columns[0].to_numpy(object)
        parts = zip(*(column.astype(str) for column in columns), strict=True)
        return np.array([":".join(row) for row in parts], dtype=object)
    others = table.drop(columns=scores)
    text = [name for name, dtype in others.dtypes.items() if dtype.kind not in "biuf"]
    whole = _matching(others.select_dtypes("integer"), f".*(id|{VARIABLE_WORDS})")
    # A filtered or sorted table has row numbers for an index; they are names of last resort.
    if table.index.dtype.kind not in "iu" or table.index.name is not None:
        text = []

    def worth(heading: Any) -> float:
        # So are the row numbers that R and pandas save, which differ from one file to the next.
        distinct = others[heading].nunique()
        return (
            distinct / 2 if heading == "column 1" and are_row_numbers(others[heading]) else distinct
        )

    if text or whole:
        return others[max(text + whole, key=worth)].to_numpy(copy=True)
    return index_ids(table.index)


def are_row_numbers(ids: pd.Series) -> bool:
    """Whether these are the numbers of the rows, from 0 or 1, in any order."""
    if not len(ids) or not str(ids.iloc[0]).isdigit():
        return False
    numbers = np.sort(pd.to_numeric(ids, errors="coerce").to_numpy(float, na_value=np.nan))
    return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def index_ids(index: pd.Index) -> np.ndarray | None:
    """The names in `index`, or None where pandas only numbered the positions."""
    unnamed = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    return None if unnamed else index.to_numpy(copy=True)


def _with_signs(scores: Scores, table: pd.DataFrame, p: np.ndarray, notes: list[str]) -> Scores:
    """Two-sided p-values take the sign of the statistic or fold change beside them."""
    numeric = table.select_dtypes("number")
    candidates = [name for name in _matching(numeric, _SIGNS) if (numeric[name] < 0).any()]
    if not candidates:
        return scores
    # A shrunken fold change may have lost its sign, so a statistic is preferred.
    heading = max(candidates, key=lambda name: _matches("t|stat|statistic", name))
    signs = as_numbers(table[heading], "Signs")
    size = scores.z[0]
    if _matches("stat", heading):  # DESeq2's Wald z still tells apart p-values that underflowed.
        size = np.where(p == 0, np.fmax(size, np.abs(signs)), size)
    notes.append(f"Their signs are those of {heading!r}.")
    return replace(
        scores, z=np.where(np.isnan(signs), np.nan, np.copysign(size, signs))[None], signed=True
    )


def _by_plate(table: pd.DataFrame, values: np.ndarray, options: InputOptions) -> np.ndarray:
    """Robust z-scores: less the plate's median, over its scaled median absolute deviation."""
    if options.transform == "rank":
        raise InputError("Ranks would erase the hits on a plate. Use transform='log2' or none.")
    plates = table[_find(table, options.plate or "")].to_numpy()
    wells = pd.DataFrame(transformed(values, options.transform).T)
    in_reference = _rows_matching(table, as_list(options.reference))
    reference = wells.where(np.broadcast_to(in_reference[:, None], wells.shape))
    centre = reference.groupby(plates).transform("median")
    deviations = (reference - centre).abs().groupby(plates)
    spread = 1.4826 * deviations.transform("median")
    usable = (deviations.transform("count") >= FEWEST_WELLS) & (spread > 0)
    if len(faulty := pd.unique(plates[(wells.notna() & ~usable).any(axis=1)])):
        raise InputError(
            f"Plates {some_of(faulty.tolist())} have fewer than {FEWEST_WELLS} reference wells, "
            "or no spread among them. Widen reference, or leave those plates out with where."
        )
    return ((wells - centre) / spread).to_numpy().T


def _combined(scores: Scores, cases: np.ndarray, ids: np.ndarray | None, count: int) -> Scores:
    """One score a case, the sum of its replicates over the root of their number.

    Args:
        scores: With z as columns x rows.
        cases: The case of each row, or -1.
    """
    if scores.z.shape == (1, count) and np.array_equal(cases, np.arange(count)):
        return replace(scores, z=scores.z[0], ids=ids)
    z, case = scores.z.T.ravel(), np.repeat(cases, len(scores.z))
    known = ~np.isnan(z) & (case >= 0)
    z, case = z[known], case[known]
    turn = pd.Series(case).groupby(case).cumcount().to_numpy() % 2

    def pooled(chosen: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            sizes = np.bincount(case[chosen], minlength=count)
            return np.bincount(case[chosen], z[chosen], count) / np.sqrt(sizes)

    halves = np.array([pooled(turn == 0), pooled(turn == 1)])
    replicated = np.isfinite(halves[1]).sum() > np.isfinite(halves[0]).sum() / 2
    return replace(scores, z=pooled(turn >= 0), ids=ids, halves=halves if replicated else None)
