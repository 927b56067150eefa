"""Tell the names, the annotation and the values of a table apart, by headings and first rows."""

import fnmatch
import glob
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuscreen.errors import InputError, option_name, quoted, some_of
from gpuscreen.io.source import Reading
from gpuscreen.parsing.names import SAMPLE_WORDS, VARIABLE_WORDS
from gpuscreen.parsing.spelling import (
    MISSING,
    is_number,
    is_text,
    is_whole,
    is_word,
    is_zero_padded,
)

STAR_COLUMNS = ["unstranded", "stranded_first", "stranded_second"]
DESIGN_WORDS = re.compile(
    "age|batch|class|condition|day|dose|gender|group|label|replicate|sex|time(.?point)?|treatment",
    re.IGNORECASE,
)

_NAMES_HEADING = re.compile(
    r"(?!(ids|set)$)"  # these two are genes
    rf"(({VARIABLE_WORDS}|{SAMPLE_WORDS}|id|identifier|name|set|row|index|hugo|hgnc|ncbi|mz|time)"
    r"s?|[\W_])*|.*[ _.](id|ref)|unnamed: 0",
    re.IGNORECASE,
)
# Annotation that may be numeric or empty at the top of a table, and so pass for a sample.
_ANNOTATION_HEADING = re.compile(
    r"(gene|transcript|exon|effective|eff|entrez|ncbi|ensembl|hgnc|probe|set|cluster|tax|external|"
    r"percentage|chromosome|scaffold|seq|[\W_])*"
    r"(id|entrez|gene|probe|length|width|strand|chr|chrom|chromosome|gc.?content|names?|"
    r"symbol|description|biotype|gweight)([\W_]*[bk][bp]\W?)?|.*[ _.]id|"
    r"(grand|row|base)?.?(total|sum|mean|average|avg|median|stdev|variance)|aveexpr|logcpm|"
    r"(row.?)?(m/z|retention.?time).*|(.*[ _.])?(detection.?p.?val(ue)?|abs.?call)",
    re.IGNORECASE,
)
# These are annotation only beside other annotation: alone, they could be time points.
_POSITION_HEADING = re.compile(
    r"(gene|tx|chrom|start|end|[\W_])*(start|end|stop|pos|position)(\W*bp\W?)?|mz|rt|mass",
    re.IGNORECASE,
)
# These are annotation only beside numbered samples: SD and GC also name rats and cells.
_SUMMARY_HEADING = re.compile(
    r"#|no\.?|.*[\W_]total|(.*[\W_])?(sd|std|cv|var|min|max|gc|len|rank|index|score|version|"
    r"peptides|coverage|mw|exons)|(.*[\W_])?(mean|weight)([\W_].*)?",
    re.IGNORECASE,
)
_has_digit = re.compile(r"\d").search
_CHROMOSOME_HEADING = re.compile(r"chr(om(osome)?)?|seqnames", re.IGNORECASE)
_SAMPLE_HEADING = re.compile(r"sample[\W_]?(id|name)?", re.IGNORECASE)
_STATISTIC_HEADING = re.compile(
    r"(adj\W?)?[pq][\W_]?val(ue)?|padj|fdr|log2?(fc|foldchange)|.*[ _.](p.?val(ue)?|stderr)",
    re.IGNORECASE,
)
# What STAR, salmon, kallisto and RSEM measure in one sample, counts first.
_MEASURES = [
    *STAR_COLUMNS,
    *("numreads", "est_counts", "expected_count", "tpm", "fpkm", "isopct"),
    *("tpm_unstranded", "fpkm_unstranded", "fpkm_uq_unstranded"),
]
_OUTER = 6
"""How many columns at each end of the values may be annotation."""

Cells = Callable[[int], list[str]]
"""Gives the first cells of a column."""


@dataclass(frozen=True)
class Columns:
    """The role of each column, counting from 0."""

    header: list[str] | None
    width: int
    names: int | None
    values: list[int]
    sample_info: list[int]
    """Annotation of the rows, which is kept if they are samples."""
    empty: list[int]
    """Columns without a heading, which must hold nothing."""
    oddly_headed: list[int]
    """Outer columns of values that are not headed like the other samples."""

    @property
    def texts(self) -> list[int]:
        """The columns that are kept as text."""
        return [k for k in (self.names, *self.sample_info) if k is not None]


def heads_names(heading: str) -> bool:
    return len(heading) < 40 and bool(_NAMES_HEADING.fullmatch(heading))


def find_columns(
    header: list[str] | None,
    body: list[list[str]],
    reading: Reading,
    declared: Sequence[int] | None = None,
) -> Columns:
    """`body` is the first rows, all of one width. A format may have `declared` its values."""
    name = reading.name
    headings = header or [""] * len(body[0])

    def cells(k: int) -> list[str]:
        return [row[k] for row in body]

    used = [k for k, heading in enumerate(headings) if heading or any(cells(k))]
    skipped = {k for item in reading.skip_columns for k in _matching(item, headings, name)}
    labels, names = ([0], 0) if declared else _name_columns(headings, cells, used, reading)
    if reading.names_from is not None:
        names = _position(reading.names_from, "names_from", headings, name)
    if names is None:
        reading.notes.append(f"The first column of {name} holds values, so its rows have no names.")

    others = [k for k in used if k != names and k not in labels]
    if declared:
        annotation = set(others).difference(declared)
    else:
        annotation = _annotation(headings, cells, others, skipped)
        if reading.variables_in == "columns":
            annotation.update(_headed(DESIGN_WORDS, headings, others))
        else:
            annotation |= _beside_numbered_samples(headings, cells, others, annotation, reading)
    annotation = (annotation | skipped | set(labels)) - {names}
    if reading.variables_in != "columns":
        _check_not_long([headings[k] for k in annotation - skipped], name)
    values = [k for k in others if k not in annotation and (headings[k] or not header)]
    empty = sorted(set(range(len(headings))).difference([names], annotation, values))
    if not declared:
        values = _samples_among(values, headings, reading)
    if not values:
        raise InputError(f"{name} has no columns of values. Give one column a sample.")

    listed = sorted(k for k in annotation if headings[k] or not _counts_rows(cells(k)))
    info = listed if reading.variables_in == "columns" else []
    if info:
        groups = {f"Annotation columns of {name} were kept as sample annotation": info}
    else:
        groups = {
            f"Annotation columns of {name} were left out": [k for k in listed if k not in skipped],
            f"Columns of {name} were left out as asked": [k for k in listed if k in skipped],
        }
    for words, chosen in groups.items():
        if chosen:
            reading.notes.append(f"{words}: {some_of([headings[k] or k + 1 for k in chosen], 12)}.")
    guessed = header and not declared and reading.variables_in != "columns"
    oddly_headed = _oddly_headed(headings, values) if guessed else []
    return Columns(header, len(headings), names, values, info, empty, oddly_headed)


def _oddly_headed(headings: list[str], values: list[int]) -> list[int]:
    """Outer columns whose headings share neither length, start nor letters with the others."""
    examined = {k: headings[k].lower() for k in values[:100] + values[-100:]}
    if len({len(heading) for heading in examined.values()}) == 1:
        return []
    stems = Counter(re.sub(r"\d+", "", heading) for heading in examined.values())
    starts = Counter(heading[:3] for heading in examined.values())
    return [
        k
        for k in sorted({*values[:_OUTER], *values[-_OUTER:]})
        if stems[re.sub(r"\d+", "", examined[k])] == 1
        and 2 * starts[examined[k][:3]] <= len(examined)
    ]


def _position(wanted: str, option: str, headings: list[str], name: str) -> int | None:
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


def _matching(wanted: str, headings: list[str], name: str) -> list[int]:
    """The columns with this heading, in which * stands for any text, or else with this number."""
    parts = (glob.escape(part) for part in wanted.lower().split("*"))
    pattern = re.compile(fnmatch.translate("*".join(parts)))
    if found := [k for k, heading in enumerate(headings) if pattern.match(heading.lower())]:
        return found
    position = _position(wanted, "skip_columns", headings, name)
    return [] if position is None else [position]


def _check_not_long(annotation: list[str], name: str) -> None:
    for heading in filter(_SAMPLE_HEADING.fullmatch, annotation):
        raise InputError(
            f"{name} has a column {heading!r}, so its other columns are not samples. If each row "
            f"is a sample, set {option_name('variables_in')} to 'columns'. If each row is one "
            "variable in one sample, pivot the table to one column a sample."
        )


def _is_words(column: Sequence[str]) -> bool:
    present = [cell for cell in column if cell.lower() not in MISSING]
    words = sum(map(is_word, present))
    return words > 1 and words >= 0.9 * len(present)


def _name_columns(
    headings: list[str], cells: Cells, used: list[int], reading: Reading
) -> tuple[list[int], int | None]:
    """The first columns if they label the rows, and the column that does it best."""
    if not used or (reading.names_from or "").lower() == "none":
        return [], None
    first, column = used[0], cells(used[0])
    if after := _after_row_numbers(headings, cells, used):
        return used[:after], used[after]
    heading = headings[first]
    if _CHROMOSOME_HEADING.fullmatch(heading):  # BED, whose names follow the positions
        named = (k for k in used[:6] if headings[k] and heads_names(headings[k]))
        return [first], next(named, first)
    numbers = list(filter(is_number, column))
    if (
        not numbers
        or any(map(is_text, column))
        or any(map(is_zero_padded, numbers))
        or (any(headings) and heads_names(heading))
        or (not any(headings) and len(used) == 2 and _are_ids(column))  # HTSeq by Entrez id
    ):
        return [first], first
    shapes = [re.sub(r"\d+", "", text) for text in headings[first : first + 2]]
    named_alike = bool(heading) and shapes[:1] == shapes[1:]
    if named_alike or reading.names_from or not all(map(is_whole, numbers)):
        return [], next((k for k in used if is_text(cells(k)[0]) and _is_words(cells(k))), None)
    raise InputError(
        f"The first column of {reading.name} could hold names or values: {some_of(column)}. "
        f"Set {option_name('names_from')} to {first + 1} for names, or to 'none' for values."
    )


def _counts_rows(column: list[str]) -> bool:
    counting = [str(k) for k in range(len(column) + 1)]
    return column in (counting[:-1], counting[1:])


def _are_ids(column: list[str]) -> bool:
    return all(map(is_whole, column)) and len(set(column)) == len(column) > 20


def _after_row_numbers(headings: list[str], cells: Cells, used: list[int]) -> int:
    """How many columns of row numbers precede the names. pandas and R add one at each saving."""
    if len(used) < 2 or not all(map(is_whole, cells(used[0]))):
        return 0
    corner, heading, names = headings[used[0]], headings[used[1]], cells(used[1])
    counting, headed = _counts_rows(cells(used[0])), bool(heading) and heads_names(heading)
    if corner not in ("", "X", "Unnamed: 0"):
        return int(counting and not heads_names(corner) and headed and _is_words(names))
    if not counting:  # Filtering skips row numbers, but before symbols these are Entrez ids.
        return int(headed and _is_words(names) and "symbol" not in heading.lower())
    # R calls a column without a heading X.
    by_r = heading == "X" and "Y" not in headings and all(map(is_whole, names))
    if by_r or headed or _is_words(names):
        return 1 + _after_row_numbers(headings, cells, used[1:5])
    return 0


def _headed(pattern: re.Pattern[str], headings: list[str], among: list[int]) -> list[int]:
    # Nearly every heading of a wide table ends in a digit, and is spared the slow pattern.
    return [
        k for k in among if not headings[k][-1:].isdigit() and pattern.fullmatch(headings[k][-40:])
    ]


def _annotation(
    headings: list[str], cells: Cells, others: list[int], skipped: set[int]
) -> set[int]:
    found = skipped.intersection(others).union(_headed(_ANNOTATION_HEADING, headings, others))
    if found or _CHROMOSOME_HEADING.fullmatch(headings[0]):
        found.update(_headed(_POSITION_HEADING, headings, others))
    for inwards in (others, others[::-1]):
        found.update(itertools.takewhile(lambda k: k in found or _is_words(cells(k)), inwards))
    return found


def _beside_numbered_samples(
    headings: list[str], cells: Cells, others: list[int], found: set[int], reading: Reading
) -> set[int]:
    """Further annotation among the outer columns, if only their headings lack a digit."""
    left, right = (
        list(itertools.takewhile(lambda k: k in found or not _has_digit(headings[k]), inwards))
        for inwards in (others, others[::-1])
    )
    inner = others[len(left) : len(others) - len(right)][:100]
    if len(inner) < 3 or not all(_has_digit(headings[k]) and k not in found for k in inner):
        return set()
    fractional = not any(all(map(is_whole, filter(is_number, cells(k)))) for k in inner)

    def is_evident(k: int) -> bool:
        whole = fractional and all(map(is_whole, cells(k))) and len(set(cells(k))) > 5
        return whole or _is_words(cells(k)) or bool(_SUMMARY_HEADING.fullmatch(headings[k][-40:]))

    further = {k for k in left + right if is_evident(k)}
    for side in (left, right):  # numbers further out than a column of words
        further.update(itertools.dropwhile(lambda k: not _is_words(cells(k)), side[::-1]))
    kept = (k for k in left + right if k not in found and k not in further)
    if unlike := [headings[k] for k in kept if headings[k]]:
        reading.notes.append(
            f"Columns of {reading.name} named unlike the others were read as samples: "
            f"{some_of(unlike, 6)}. List any that are annotation in {option_name('skip_columns')}."
        )
    return further


def _samples_among(values: list[int], headings: list[str], reading: Reading) -> list[int]:
    """Columns of numbers may be test results, or several measures of one sample."""
    name = reading.name
    if statistics := [headings[k] for k in _headed(_STATISTIC_HEADING, headings, values)]:
        raise InputError(
            f"{name} holds test results ({some_of(statistics)}), which are not samples. Give the "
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
