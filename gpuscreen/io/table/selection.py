"""Choose the columns of values to read: those asked for, or those of the usual measure."""

import fnmatch
import glob
import re
import statistics
from collections.abc import Sequence

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.io.source import Reading
from gpuscreen.io.table.annotation import (
    Cells,
    has_digit,
    headed_like,
)
from gpuscreen.io.table.measures import (
    Measures,
    are_replicates,
    is_measure,
    is_quality,
    is_summary,
    usual_measure,
    which_measure,
    with_affix,
    words,
)
from gpuscreen.parsing.spelling import (
    is_number,
    is_whole,
)

STAR_COLUMNS = ["unstranded", "stranded_first", "stranded_second"]
COMPARISON = re.compile(r"log2?[\W_]?(fc|fold[\W_]?change)|padj|fdr", re.IGNORECASE)
_STATISTIC_HEADING = re.compile(
    r"(adj\W?)?[pq][\W_]?val(ue)?|padj|fdr|log2?(fc|foldchange)|.*[ _.](p.?val(ue)?|stderr)",
    re.IGNORECASE,
)
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?")
# What STAR, salmon, kallisto and RSEM measure in one sample, counts first.
_MEASURES = [
    *STAR_COLUMNS,
    *("numreads", "est_counts", "expected_count", "tpm", "fpkm", "isopct"),
    *("tpm_unstranded", "fpkm_unstranded", "fpkm_uq_unstranded"),
]


def as_asked(
    headings: list[str],
    others: list[int],
    annotation: set[int],
    skipped: set[int],
    measures: Measures,
    label_rows: Sequence[list[str]],
    reading: Reading,
) -> dict[int, str]:
    """The columns that the option `columns` names, each with the name of its sample."""
    kept: set[int] = set()
    known = {text.lower() for row in (headings, *label_rows) for text in row}
    for item in reading.columns:
        is_affix = item.lower() not in known and "*" not in item and not is_whole(item)
        is_affix = is_affix and words(item) not in map(words, measures)
        if is_affix and len(group := with_affix(item, headings, others)) > 1:
            measures = measures | {item: group}
        # "* Intensity" means that measure, although "s1 MaxLFQ Intensity" fits it too.
        named = [measure for measure in measures if measure and words(measure) == words(item)]
        labelled = [k for measure in named for k in measures[measure]]
        labelled += [k for row in label_rows for k in others if row[k].lower() == item.lower()]
        if labelled:
            kept.update(labelled)
            continue
        try:
            found = set(matching_columns(item, "columns", headings, reading.name)).intersection(
                others
            )
        except InputError as error:
            offered = f" Its measures are {some_of(list(filter(None, measures)), 12)}."
            raise InputError(f"{error}{offered if measures else ''}") from None
        kept |= found - annotation or found
    kept -= skipped
    if not kept:
        raise InputError(
            f"No column of values is left in {reading.name}. Set {option_name('columns')} to "
            "columns that are not the names, and not in skip_columns."
        )
    among = [measure for measure, group in measures.items() if not kept.isdisjoint(group)]
    if len(among) == 1 and kept <= measures[among[0]].keys():
        return {k: measures[among[0]][k] for k in kept}
    if len(among) > 1:
        reading.notes.append(
            f"As asked, several measures in {reading.name} were read as separate samples: "
            f"{some_of(list(filter(None, among)), 12)}."
        )
    return {k: headings[k] for k in kept}


def by_measure(
    headings: list[str],
    cells: Cells,
    others: list[int],
    annotation: set[int],
    skipped: set[int],
    measures: Measures,
    reading: Reading,
) -> dict[int, str]:
    """The columns of the usual measure with their samples, or none if measures settle nothing."""
    numeric = {
        measure: {k: sample for k, sample in group.items() if k not in skipped}
        for measure, group in measures.items()
        if not annotation.issuperset(group)
    }
    if all(map(is_quality, numeric)):
        return {}
    measured = annotation.union(*measures.values())
    rest = [headings[k] for k in others if k not in measured]
    numbered = list(filter(has_digit, rest))
    if len(measures) == 1 or len(numbered) > max(map(len, numeric.values())):
        measure, group = next(item for item in numeric.items() if not is_quality(item[0]))
        if not rest or (len(measures) == 1 and len(rest) > 40 and len(rest) > 3 * len(group)):
            return {}
        unmeasured = [k for k in others if k not in measured and not is_summary(headings[k])]
        if doubtful := numbered or [headings[k] for k in _like(list(group), unmeasured, cells)]:
            raise InputError(
                f"{reading.name} has {len(group):,} columns of {quoted(measure)}, and others that "
                f"may be samples or not: {some_of(doubtful, 12)}. Set {option_name('columns')} to "
                f"{quoted(measure)}, or to '*' if every column is a sample."
            )
        return {k: headings[k] for k in group}

    unknown = [measure for measure in numeric if measure and not is_measure(measure)]
    lone = sum(map(is_measure, measures)) == 1
    # RPM_1 beside ctrl_1 may be a treatment, and WT_TPM beside WT_1 a summary.
    if any(m.isdigit() or (lone and are_replicates(numeric[m].values())) for m in unknown):
        raise which_measure(list(numeric), reading)

    def is_filled(measure: str) -> bool:
        """A program leaves zeros for a measure that it was not asked to compute."""
        found = {cell for k in numeric[measure] for cell in cells(k)}
        return any(is_number(cell) and cell.strip("0.,") for cell in found)

    if reading.layer is None:
        measure = usual_measure(list(filter(is_filled, numeric)) or list(numeric), reading)
    else:
        measure = reading.choose("layer", list(numeric))
    read = quoted(measure) if measure else "The column under its name alone"
    reading.notes.append(
        f"{reading.name} has several measures for each sample. {read} was read, and not "
        f"{some_of([other for other in measures if other and other != measure], 12)}. To read "
        f"another, set {option_name('columns')} to it."
    )
    return numeric[measure]


def _like(samples: list[int], among: list[int], cells: Cells) -> list[int]:
    """The columns whose first values are of the same size and type as those of a sample."""

    def size_and_type(k: int) -> tuple[float, bool]:
        found = [cell for cell in cells(k) if _PLAIN_NUMBER.fullmatch(cell)]
        sizes = [size for cell in found if (size := abs(float(cell.replace(",", "."))))]
        return statistics.median(sizes or [0.0]), all(map(float.is_integer, sizes))

    usual = list(map(size_and_type, samples[:20]))
    return [
        k
        for k, (size, whole) in zip(among, map(size_and_type, among), strict=True)
        if any(whole == same and other / 2 < size < 2 * other for other, same in usual)
    ]


def samples_among(values: list[int], headings: list[str], reading: Reading) -> list[int]:
    """Columns of numbers may be test results, or several measures of one sample."""
    name = reading.name
    if results := [headings[k] for k in headed_like(_STATISTIC_HEADING, headings, values)]:
        raise InputError(
            f"{name} holds test results ({some_of(results)}), which are not samples. Give the "
            f"expression table, or list all such columns in {option_name('skip_columns')}."
        )
    if len(values) < 2 or not all(headings[k].lower() in _MEASURES for k in values):
        return values
    measures = sorted((headings[k] for k in values), key=lambda h: _MEASURES.index(h.lower()))
    chosen = reading.choose("layer", measures, measures[0])
    reading.notes.append(
        f"{name} holds one sample. Of {some_of(measures, 6)}, {chosen!r} was read; "
        "layer picks another."
    )
    return [headings.index(chosen)]


def one_column(wanted: str, option: str, headings: list[str], name: str) -> int | None:
    """The column with this heading, or failing that this number; None for 'none'."""
    lower = [heading.lower() for heading in headings]
    if wanted in headings or wanted.lower() in lower:
        return headings.index(wanted) if wanted in headings else lower.index(wanted.lower())
    if is_whole(wanted) and len(wanted) < 10 and 1 <= int(wanted) <= len(headings):
        return int(wanted) - 1
    if wanted.lower() == "none":
        return None
    raise InputError(
        f"{name} has no column {quoted(wanted)}. Set {option_name(option)} to a number up to "
        f"{len(headings):,} or to one of its headings: {some_of(headings, 8)}."
    )


def matching_columns(wanted: str, option: str, headings: list[str], name: str) -> list[int]:
    """The columns with this heading, in which * stands for any text, or else with this number."""
    parts = (glob.escape(part) for part in wanted.lower().split("*"))
    pattern = re.compile(fnmatch.translate("*".join(parts)))
    if found := [k for k, heading in enumerate(headings) if pattern.match(heading.lower())]:
        return found
    position = one_column(wanted, option, headings, name)
    return [] if position is None else [position]
