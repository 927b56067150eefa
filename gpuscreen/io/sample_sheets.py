"""Read a sample sheet and match its rows to the samples of a matrix."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.archives import unpacked
from gpuscreen.io.named_columns import named_columns
from gpuscreen.io.source import Reading, Text, start_reading, text_blocks
from gpuscreen.io.table.assemble import repeated
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import LOOSELY, matched
from gpuscreen.parsing.spelling import is_whole
from gpuscreen.runtime.files import PathName

_CLS_SHAPE = re.compile(r"\s*([0-9]{1,9})\s+[0-9]+\s+1\s*")
_KEY_HEADING = re.compile(r"(sample)?[\W_]?(id|name)?", re.IGNORECASE)
_FEWEST_IN_SUBSET = 6
"""How many samples a sheet must list if it lists under half of them."""
_MOST_FIELDS = 1_000
"""A longer table with samples in columns is a matrix, and no sheet."""


class _Match(NamedTuple):
    """How one column of a sheet names the samples."""

    names: list[str]
    rows: list[int]
    """That of each sample, or -1."""
    is_loose: bool
    is_evident_key: bool

    @property
    def found(self) -> int:
        return len(self.rows) - self.rows.count(-1)


def with_sample_sheet(matrix: Matrix, path: PathName) -> Matrix:
    """Add the sheet's columns to `sample_info`, as text. They replace any of the same heading."""
    samples = [str(sample) for sample in matrix.samples or ()]
    with unpacked(start_reading(path)) as (reading, kind):
        sheet = _read_cls(reading) if kind == "text" else None
        if sheet is None and samples:
            sheet = _by_name(reading, kind, samples)
        elif sheet is None:
            sheet = _frame(named_columns(reading, kind, frozenset()))
    name, notes = reading.name, reading.notes
    if len(sheet) != matrix.n:
        raise InputError(
            f"{name} has {len(sheet):,} rows for the {matrix.n:,} {'' if samples else 'unnamed '}"
            f"samples of {matrix.source}. Describe each sample, in the same order."
        )
    if not samples:
        notes.append(f"{matrix.source} has no sample names, so {name} was matched by row order.")
    sheet = sheet.set_axis(samples or range(matrix.n))
    if matrix.sample_info is not None:
        existing = matrix.sample_info.drop(columns=sheet.columns, errors="ignore")
        sheet = pd.concat([sheet, existing.set_axis(sheet.index)], axis=1)
    return replace(matrix, sample_info=sheet, notes=[*matrix.notes, *notes])


def _read_cls(reading: Reading) -> pd.DataFrame | None:
    """The classes or the numeric profiles of a CLS file, or None if it is no such file."""
    filled = (line.text.strip() for line in Text(text_blocks(replace(reading, notes=[]))).lines())
    lines = filter(None, filled)
    first, second = next(lines, ""), next(lines, "")
    if not second.startswith("#"):
        return None
    if first.lower() == "#numeric":
        rest = [second, *lines]
        profiles = {
            heading.lstrip("# "): values.split()
            for heading, values in zip(rest[::2], rest[1::2], strict=False)
        }
        if len({len(values) for values in profiles.values()}) != 1:
            raise InputError(f"{reading.name} has profiles of unequal length. Give one a sample.")
        return pd.DataFrame(profiles)
    if not _CLS_SHAPE.fullmatch(first):
        return None
    classes, labels = second.lstrip("#").split(), " ".join(lines).split()
    distinct = list(dict.fromkeys(labels))
    numbered = {str(k): name for k, name in enumerate(classes)}
    if set(distinct) <= set(classes):
        return pd.DataFrame({"class": labels})
    if all(map(is_whole, distinct)) and set(distinct) <= numbered.keys():
        if distinct != sorted(distinct, key=int):
            reading.notes.append(
                f"In {reading.name}, 0 was taken for {quoted(classes[0])}, as GenePattern does. "
                "GSEA would give that name to the class of the first sample."
            )
    elif len(distinct) == len(classes):
        numbered = dict(zip(distinct, classes, strict=True))
    else:
        raise InputError(
            f"{reading.name} names {len(classes):,} classes but uses {len(distinct):,}: "
            f"{some_of(distinct)}. Name each class on its second line, without spaces."
        )
    return pd.DataFrame({"class": [numbered[label] for label in labels]})


def _by_name(reading: Reading, kind: str, samples: list[str]) -> pd.DataFrame:
    """A row for each sample, which is blank if the sheet has none."""
    name = reading.name
    if repeats := repeated(samples):
        raise InputError(
            f"The matrix has several samples named {some_of(repeats)}, so {name} cannot be "
            "matched to it. Give each sample its own name."
        )
    sheet, match = _either_way_up(reading, kind, samples)
    used = {match.names[row] for row in match.rows if row >= 0}
    unused = [cell for cell in match.names if cell not in used]
    missing = [sample for sample, row in zip(samples, match.rows, strict=True) if row < 0]
    lacks = (
        f"{name} has no row for {len(missing):,} of the {len(samples):,} samples: "
        f"{some_of(missing, 8)}."
    )
    if missing and not _is_for_a_subset(match, missing, unused):
        has = f" It has {some_of(unused)}." if unused else ""
        raise InputError(
            f"{lacks}{has} Give a header, then one row a sample, named as in the matrix."
        )
    if repeats := repeated(cell for cell in match.names if cell in used):
        raise InputError(f"{name} has several rows for {some_of(repeats)}. Keep one a sample.")
    if match.is_loose:
        reading.notes.append(f"{name} was matched to the samples {LOOSELY}.")
    if missing:
        reading.notes.append(f"{lacks} They are blank in its columns.")
    if unused:
        examples = f": {some_of(unused)}" if missing else ""
        reading.notes.append(f"{len(unused):,} of the rows of {name} match no sample{examples}.")
    return sheet.reindex(match.rows, fill_value="")


def _is_for_a_subset(match: _Match, missing: list[str], unused: list[str]) -> bool:
    """Whether the sheet leaves samples out, as opposed to naming them in another way."""
    # Spreadsheets drop leading zeros.
    if {name.lstrip("0") for name in missing} & {name.lstrip("0") for name in unused if name}:
        return False
    found = [match.names[row] for row in match.rows if row >= 0]
    # Ages or row numbers may match some numbered samples by chance.
    if all(map(is_whole, found)) and not match.is_evident_key:
        return False
    return len(found) >= len(missing) or len(found) >= max(_FEWEST_IN_SUBSET, 4 * len(unused))


def _either_way_up(reading: Reading, kind: str, samples: list[str]) -> tuple[pd.DataFrame, _Match]:
    """The sheet with samples in rows. It is transposed if more of them are then found."""
    notes, allowance = len(reading.notes), copy.copy(reading.allowance)
    try:
        sheet = _frame(named_columns(reading, kind, set(samples)))
    except InputError:
        # A header of sample names is not expected there, and a row may be taken for it.
        if kind != "text" or not (turned := _transposed(reading, kind, samples)):
            raise
    else:
        match = _match(sheet, samples, reading.name)
        if 2 * match.found > len(samples):
            return sheet, match
        turned = _transposed(replace(reading, allowance=allowance), kind, samples)
        if not turned or turned[1].found <= match.found:
            return sheet, match
    reading.notes[notes:] = [f"{reading.name} has its samples in columns, so it was transposed."]
    return turned


def _transposed(
    reading: Reading, kind: str, samples: list[str]
) -> tuple[pd.DataFrame, _Match] | None:
    """The sheet if its first column holds its headings, and a row names several samples."""
    try:
        columns = named_columns(replace(reading, notes=[]), kind, frozenset())
    except InputError:
        return None
    if len(columns) < 3 or len(next(iter(columns.values()))) > _MOST_FIELDS:
        return None
    (corner, *fields), *rows = ([heading, *cells.to_pylist()] for heading, cells in columns.items())
    headings = ["sample" if corner == "column 1" else corner, *fields]
    sheet = pd.DataFrame(rows, columns=[text or f"row {k}" for k, text in enumerate(headings, 1)])
    match = _match(sheet, samples, reading.name)
    if match.found < 2:
        return None
    if repeats := repeated(sheet.columns):
        raise InputError(f"{reading.name} has several rows named {some_of(repeats)}. Rename them.")
    return sheet, match


def _frame(columns: Mapping[str, pa.Array]) -> pd.DataFrame:
    return pd.DataFrame({heading: cells.to_pylist() for heading, cells in columns.items()})


def _match(sheet: pd.DataFrame, samples: list[str], name: str) -> _Match:
    """The match by the column that names most samples. Several may: one of controls, say."""
    columns, wanted = [(str(k), cells.tolist()) for k, cells in sheet.items()], set(samples)
    # Matching loosely is slow, so it is kept to the likely columns where any stand out.
    likely = [item for item in columns if 2 * len(wanted.intersection(item[1])) > len(wanted)]
    matches = {}
    for heading, names in likely or columns:
        is_key = bool(_KEY_HEADING.fullmatch(heading)) or names is columns[0][1]
        matches[heading] = _Match(names, *matched(samples, names), is_key)
        if not likely and matches[heading].found == len(samples):
            break
    most = max((match.found, not match.is_loose) for match in matches.values())
    best = {k: match for k, match in matches.items() if (match.found, not match.is_loose) == most}
    keys = {k: match for k, match in best.items() if _KEY_HEADING.fullmatch(k)} or best
    if 2 * most[0] > len(samples) and len({tuple(match.rows) for match in keys.values()}) > 1:
        raise InputError(
            f"Several columns of {name} hold the sample names, in different rows: "
            f"{some_of(list(keys))}. Head only the one that names each row 'sample'."
        )
    return next(iter(keys.values()))
