"""Scores from a table: a named column, the results of limma or DESeq2, or a screen's plates."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.mixture.inputs import frames, headings
from gpuscreen.mixture.inputs.headings import EFFECTS, KINDS, STATISTICS, matches, matching
from gpuscreen.mixture.inputs.scores import UNDERFLOW_Z, Scores, from_values
from gpuscreen.mixture.options import InputOptions, as_list
from gpuscreen.preprocess.conditions import rows_matching
from gpuscreen.preprocess.transforms import FUNCTIONS
from gpuscreen.results import Step

_UNTESTED = ["NOTEST", "LOWDATA", "HIDATA", "FAIL"]  # Cuffdiff's words.
_FEWEST_WELLS = 8


def from_table(table: pd.DataFrame, options: InputOptions) -> Scores:
    """Every row is a case and keeps its position, unless rows are replicates of one another."""
    if table.columns.has_duplicates:
        raise InputError("The table repeats a heading. Give each column its own.")
    steps = [Step("read", note=note) for note in table.attrs.get("notes", ())]
    if frames.starts_with_pandas_header(table):
        table = table.iloc[1:].reset_index(drop=True)
        steps.append(Step("read", {}, "The first line is taken for the header that pandas writes."))
    named = frames.find_each(table, as_list(options.column), "column")
    columns = named or headings.usual_columns(table, options)
    effects = _numbers(table, EFFECTS)
    used = rows_matching(table, as_list(options.where))
    if options.where:
        note = f"{(~used).sum():,} rows do not match where and are left out."
        steps.append(Step("filter-rows", {"where": options.where}, None if used.all() else note))
    untested = used & _untested(table)
    if count := int(untested.sum()):
        why = "going by their status or by p = 1 with no effect"
        note = f"{count:,} rows were not tested, {why}, and are left out."
        steps.append(Step("drop-untested", {"rows": count}, note))
        used &= ~untested
    if options.replicate_by:
        options.refuse(["id_column"], "is not needed, since replicate_by names the cases")
    no_names = [*columns, *effects, *matching(table, STATISTICS)]
    ids, rows = frames.row_ids(table, as_list(options.id_column), no_names), table[used]
    values = np.array([frames.as_numbers(rows[name], f"Column {quoted(name)}") for name in columns])
    if options.plate:
        scores = _from_plates(values, columns, rows, options)
    else:
        scores = _from_columns(values, columns, rows, options, None if ids is None else ids[used])
        scores = replace(scores, effect=next((e[None, used] for e in effects.values()), None))
    digests = [table.attrs["digest"]] if table.attrs.get("digest") else []
    scores = replace(scores, steps=[*steps, *scores.steps], digests=digests)

    if len(columns) > 1 or options.replicate_by:
        if not scores.signed:
            raise InputError(
                "Two-sided p-values cannot be combined as replicates. Give signed scores."
            )
        scores = scores.recording("combine-replicates")
    if not options.replicate_by:
        scores = _combined(scores, np.flatnonzero(used), ids, len(table))
        whole = rows if used.all() else table.copy()  # The caller may go on to change the table.
        return replace(scores, filtered=np.flatnonzero(~used), input_columns=lambda: whole)
    labels = rows[frames.find(table, options.replicate_by)]
    cases, names = pd.factorize(labels.mask(labels.astype(str).str.strip() == ""))
    if count := int((cases < 0).sum()):
        note = f"{count:,} rows have no {options.replicate_by} and are left out."
        scores = scores.recording("drop-unnamed", note, rows=count)
    scores = _combined(scores, cases, names.to_numpy(), len(names))
    return replace(scores, input_columns=lambda: frames.by_case(rows, cases))


def _from_columns(
    values: np.ndarray, columns: list[Any], rows: pd.DataFrame, options: InputOptions, ids: Any
) -> Scores:
    """z, as columns x rows, from test statistics or p-values."""
    options.refuse(["reference", "transform"], "goes with plate")
    kinds = [headings.kind_of(*pair, options, rows) for pair in zip(columns, values, strict=True)]
    if len({kind or "z" for kind in kinds}) > 1:
        raise InputError(
            f"Several columns are taken for replicates, but {some_of(columns)} hold different "
            "kinds of number. Give one of them."
        )
    each = [from_values(column, kinds[0], options, ids) for column in values]
    steps = [step for one in each for step in one.steps]
    scores = replace(each[0], z=np.array([one.z for one in each]), steps=steps)
    note = f"Scores are from {some_of(columns)}, read as {kinds[0] or 'z'}."
    scores = scores.recording("choose-columns", note, columns=some_of(columns))
    return scores if scores.signed or len(columns) > 1 else _with_signs(scores, rows, options)


def _from_plates(
    values: np.ndarray, columns: list[Any], rows: pd.DataFrame, options: InputOptions
) -> Scores:
    """z, as columns x rows: each value less its plate's median, over the plate's scaled MAD."""
    options.refuse(["kind", "df", "p_sides"], "does not apply to raw values on plates")
    plates = rows[frames.find(rows, str(options.plate))].to_numpy()
    in_reference = rows_matching(rows, as_list(options.reference))
    wells, steps = pd.DataFrame(values.T), []
    if (transform := options.transform) == "rank":
        raise InputError("Ranks would erase the hits on a plate. Use transform='log2' or none.")
    if transform in FUNCTIONS:
        function, floor, _, needs = FUNCTIONS[transform]
        if (least := np.nanmin(values)) <= floor:
            raise InputError(
                f"The least value is {least:g}. transform={transform!r} needs {needs}."
            )
        wells, steps = function(wells), [Step(transform)]
    reference = wells.where(np.broadcast_to(in_reference[:, None], wells.shape))
    effect = wells - reference.groupby(plates).transform("median")
    deviations = effect.where(reference.notna()).abs().groupby(plates)
    spread = 1.4826 * deviations.transform("median")
    usable = (deviations.transform("count") >= _FEWEST_WELLS) & (spread > 0)
    if len(faulty := pd.unique(plates[(wells.notna() & ~usable).any(axis=1)])):
        raise InputError(
            f"Plates {some_of(faulty.tolist())} have fewer than {_FEWEST_WELLS} reference wells, "
            "or no spread among them. Widen reference, or leave those plates out with where."
        )
    z = (effect / spread).values.T
    scores = Scores(z, effect=effect.values.T, from_plates=True, steps=steps)
    note = f"Scores are {some_of(columns)}, standardised within each plate."
    return scores.recording("standardise-plates", note, columns=some_of(columns))


def _numbers(table: pd.DataFrame, pattern: str) -> dict[Any, np.ndarray]:
    """The columns with such a heading that hold numbers, with NaN for any cell that does not."""
    found = {name: frames.readable_numbers(table[name]) for name in matching(table, pattern)}
    return {name: column for name, column in found.items() if not np.isnan(column).all()}


def _untested(table: pd.DataFrame) -> np.ndarray:
    """Rows that a program filled in without a test. They would pass for a very narrow null."""
    untested, p_values = np.zeros(len(table), bool), matching(table, KINDS["p"])
    for name in matching(table, "status"):
        untested |= table[name].isin(_UNTESTED).to_numpy()
    if len(p_values) == 1 and (ones := table[p_values[0]].isin([1]).to_numpy()).any():
        sizes = list(_numbers(table, f"{EFFECTS}|{STATISTICS}").values())
        untested |= ones & ~(np.abs(sizes) > 1e-9).any(axis=0) & bool(sizes)
    return untested


def _with_signs(scores: Scores, table: pd.DataFrame, options: InputOptions) -> Scores:
    """Two-sided p-values take their signs from the statistic or effect beside them."""
    size, statistics = scores.z[0], _numbers(table, f"{STATISTICS}|f|lr")
    if statistics and (underflowed := size > UNDERFLOW_Z - 0.1).any():
        name, statistic = next(iter(statistics.items()))
        strength = np.nan_to_num(np.abs(statistic[underflowed]))
        if matches("stat", name) and (statistic < 0).any():  # DESeq2's is a z itself.
            size[underflowed] = np.fmax(size[underflowed], strength)
        else:  # Any other can only put them in order.
            size[underflowed] += 1e-6 * np.log1p(strength)

    # Chi-square statistics and plain fold changes are never negative, and so have no sign to give.
    effects = _numbers(table, EFFECTS)
    sources = {
        name: np.sign(np.nan_to_num(column))
        for name, column in (statistics | effects).items()
        if (column < 0).any() or matches(".*log.*|lfc", name)
    }
    if not sources:
        return scores
    # A shrunken effect may have lost its sign, so a statistic comes first. But where the two
    # mostly disagree, as in some versions of Cuffdiff, the statistic is of the reverse contrast.
    effect = next((sources[name] for name in effects if name in sources), np.zeros(len(size)))
    sources = {name: signs for name, signs in sources.items() if signs @ effect >= 0}
    signs = np.zeros(len(size))
    for column in sources.values():
        signs = np.where(signs == 0, column, signs)
    source = repr(next(iter(sources)))
    scores = scores.recording("take-signs", f"Their signs are those of {source}.", column=source)
    if (unsigned := (signs == 0) & (size > 0)).any():
        directed = getattr(options, "direction", None) in ("up", "down")
        signs[unsigned] = np.nan if directed else 1
        fate = "they have no score in one direction" if directed else "their z is only a size"
        note = f"{unsigned.sum():,} rows have no sign in {some_of(list(sources))}, so {fate}."
        scores = scores.recording("lack-signs", note)
    return replace(scores, z=(size * signs)[None], signed=True)


def _combined(scores: Scores, cases: np.ndarray, ids: np.ndarray | None, count: int) -> Scores:
    """One score a case, the sum of its replicates over the root of their number; one mean effect.

    Args:
        scores: With z and effect as columns x rows.
        cases: The case of each row, or -1.
    """
    if scores.z.shape == (1, count) and np.array_equal(cases, np.arange(count)):
        effect = None if scores.effect is None else scores.effect[0]
        return replace(scores, z=scores.z[0], effect=effect, ids=ids)
    if scores.effect is not None:
        means = pd.Series(scores.effect.ravel()).groupby(np.tile(cases, len(scores.effect))).mean()
        scores = replace(scores, effect=means.reindex(range(count)).to_numpy())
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
