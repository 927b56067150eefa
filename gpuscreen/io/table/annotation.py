"""Tell the columns of annotation from the columns of values, by headings and first rows."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from gpuscreen.errors import option_name, some_of
from gpuscreen.io.source import Reading
from gpuscreen.parsing.spelling import (
    MISSING_NUMBER,
    is_label,
    is_number,
    is_whole,
    is_word,
)

DESIGN_WORDS = re.compile(
    "age|batch|class|condition|day|dose|gender|group|label|replicate|sex|time(.?point)?|treatment",
    re.IGNORECASE,
)
# Annotation that may be numeric or empty at the top of a table, and so pass for a sample.
_ANNOTATION_HEADING = re.compile(
    r"(gene|transcript|exon|effective|eff|entrez|ncbi|ensembl|hgnc|probe|set|cluster|tax|external|"
    r"percentage|chromosome|scaffold|seq|[\W_])*"
    r"(id|entrez|gene|probe|length|width|strand|chr|chrom|chromosome|gc.?content|names?|"
    r"symbol|description|biotype|gweight)([\W_]*[bk][bp]\W?)?|.*[ _.]id|"
    r"(grand|row|base)?.?(total|sum|mean|average|avg|median|stdev|variance)|aveexpr|logcpm|"
    r"(row.?)?(m/z|retention.?time).*|(.*[ _.])?(detection.?p.?val(ue)?|abs.?call)|"
    r"(?!.*(bio|turbo)id).*(?-i:[a-z]ID)|(precursor.)?charge|proteotypic|number|"
    r"(mz|rt).?(med|min|max)|npeaks|pcgroup|"
    r"(?!numreads)(n|no|num|number|total|#)[\W_]*(of.)?(unique.|proteotypic.)?"
    r"(otus|asvs|reads|genes|counts?|features?|sequences|peptides|psms)(_rna)?",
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
has_digit = re.compile(r"\d").search
CHROMOSOME_HEADING = re.compile(r"chr(om(osome)?)?|seqnames", re.IGNORECASE)
_USUAL_MISSING = frozenset({"", "NA"})
_TEXT_SOUGHT = 1_000
"""How many columns at each end of a wide table are searched for text."""
_OUTER = 6
"""How many columns at each end of the values may be annotation."""

Cells = Callable[[int], list[str]]
"""Gives the first cells of a column."""


def find_annotation(
    headings: list[str], cells: Cells, others: list[int], skipped: set[int], in_columns: bool
) -> set[int]:
    found = skipped.intersection(others).union(headed_like(_ANNOTATION_HEADING, headings, others))
    if found or CHROMOSOME_HEADING.fullmatch(headings[0]):
        found.update(headed_like(_POSITION_HEADING, headings, others))
    for inwards in (others, others[::-1]):
        found.update(itertools.takewhile(lambda k: k in found or holds_words(cells(k)), inwards))
    if in_columns:
        found.update(headed_like(DESIGN_WORDS, headings, others))
    sought = {*others[:_TEXT_SOUGHT], *others[-_TEXT_SOUGHT:]} - found
    text = {k for k in sought if _holds_labels(cells(k))}
    if text and not in_columns:
        # Text in s2, beside numbers in s1, is an unknown mark for missing values. It is refused.
        series = {without_digits(headings[k]) for k in sought - text}
        text = {k for k in text if without_digits(headings[k]) not in series}
    return found | text


def beside_numbered_samples(
    headings: list[str], cells: Cells, others: list[int], found: set[int], reading: Reading
) -> set[int]:
    """Further annotation among the outer columns, if only their headings lack a digit."""
    left, right = (
        list(itertools.takewhile(lambda k: k in found or not has_digit(headings[k]), inwards))
        for inwards in (others, others[::-1])
    )
    inner = others[len(left) : len(others) - len(right)][:100]
    if 4 * len(found.intersection(inner)) < len(inner):  # and not one after each sample
        inner = [k for k in inner if k not in found]
    if len(inner) < 3 or not all(has_digit(headings[k]) and k not in found for k in inner):
        return set()
    fractional = not any(all(map(is_whole, filter(is_number, cells(k)))) for k in inner)

    def is_evident(k: int) -> bool:
        whole = fractional and all(map(is_whole, cells(k))) and len(set(cells(k))) > 5
        labelled = sum(map(is_label, cells(k))) > 1
        return whole or labelled or bool(_SUMMARY_HEADING.fullmatch(headings[k][-40:]))

    further = {k for k in left + right if is_evident(k)}
    for side in (left, right):  # numbers further out than a column of words
        further.update(itertools.dropwhile(lambda k: not holds_words(cells(k)), side[::-1]))
        known = [k for k in side if k in found]
        further.update(k for k in side if known and min(known) < k < max(known))
    kept = (k for k in left + right if k not in found and k not in further)
    if unlike := [headings[k] for k in kept if headings[k]]:
        reading.notes.append(
            f"Columns of {reading.name} named unlike the others were read as samples: "
            f"{some_of(unlike, 6)}. List any that are annotation in {option_name('skip_columns')}."
        )
    return further


def find_oddly_headed(headings: list[str], values: list[int]) -> list[int]:
    """Outer columns whose headings share neither length, start nor letters with the others."""
    examined = {k: headings[k].lower() for k in values[:100] + values[-100:]}
    if len({len(heading) for heading in examined.values()}) == 1:
        return []
    stems = Counter(map(without_digits, examined.values()))
    starts = Counter(heading[:3] for heading in examined.values())
    return [
        k
        for k in sorted({*values[:_OUTER], *values[-_OUTER:]})
        if stems[without_digits(examined[k])] == 1 and 2 * starts[examined[k][:3]] <= len(examined)
    ]


def holds_words(column: Sequence[str]) -> bool:
    present = [cell for cell in column if cell.lower() not in MISSING_NUMBER]
    count = sum(map(is_word, present))
    return count > 1 and count >= 0.9 * len(present)


def _holds_labels(column: Sequence[str]) -> bool:
    """Whether its labels are no rare mishap: they are as varied as its other cells, or more."""
    with suppress(ValueError):  # Nearly every column ends here, far sooner than by patterns.
        if len(set(map(float, column[:3]))) == 3:
            return False
    distinct = set(column) - _USUAL_MISSING
    with suppress(ValueError):
        sum(map(float, distinct))
        return False
    present = {cell for cell in distinct if cell.lower() not in MISSING_NUMBER}
    labels = set(filter(is_label, present))
    often = labels == present or sum(cell in labels for cell in column) > 1
    return bool(labels) and often and 2 * len(labels) >= len(present)


def headed_like(pattern: re.Pattern[str], headings: list[str], among: list[int]) -> list[int]:
    # Nearly every heading of a wide table ends in a digit, and is spared the slow pattern.
    return [
        k for k in among if not headings[k][-1:].isdigit() and pattern.fullmatch(headings[k][-40:])
    ]


def without_digits(heading: str) -> str:
    return re.sub(r"\d+", "", heading)
