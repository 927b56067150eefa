"""Read a sample sheet and match its rows to the samples of a matrix."""

import re
from dataclasses import replace

import pandas as pd

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.archives import unpacked
from gpuscreen.io.named_columns import named_columns
from gpuscreen.io.source import Reading, Text, start_reading, text_blocks
from gpuscreen.io.table.assemble import repeated
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.spelling import is_whole
from gpuscreen.runtime.files import PathName

_CLS_SHAPE = re.compile(r"\s*([0-9]{1,9})\s+[0-9]+\s+1\s*")
_KEY_HEADING = re.compile(r"(sample)?[\W_]?(id|name)?", re.IGNORECASE)
_FILE_SUFFIX = r"([._]?aligned\.\w+\.out|[._](markdup[._])?sorted)?\.(bam|sam|cel)(\.gz)?$"


def with_sample_sheet(matrix: Matrix, path: PathName) -> Matrix:
    """Add the sheet's columns to `sample_info`, as text. They replace any of the same heading."""
    samples = [str(sample) for sample in matrix.samples or ()]
    with unpacked(start_reading(path)) as (reading, kind):
        sheet = _read_cls(reading) if kind == "text" else None
        by_name = sheet is None and bool(samples)
        if sheet is None:
            columns = named_columns(reading, kind, set(samples))
            sheet = pd.DataFrame({heading: cells.to_pylist() for heading, cells in columns.items()})
    name, notes = reading.name, reading.notes
    if by_name:
        rows = _match(sheet, samples, name, notes)
        if len(rows) < len(sheet):
            notes.append(f"{len(sheet) - len(rows):,} of the rows of {name} match no sample.")
        sheet = sheet.iloc[rows]
    elif len(sheet) != matrix.n:
        raise InputError(
            f"{name} has {len(sheet):,} rows for the {matrix.n:,} {'' if samples else 'unnamed '}"
            f"samples of {matrix.source}. Describe each sample, in the same order."
        )
    elif not samples:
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


def _normalised(name: str) -> str:
    """A name without what programs change: case, R's make.names, the path and suffix of a file."""
    bare = re.sub(_FILE_SUFFIX, "", name.casefold())
    if bare != name.casefold():
        bare = bare.rpartition("/")[2]
    return re.sub(r"[\W_]", ".", re.sub(r"^x(?=\d)", "", bare))


def _key_column(sheet: pd.DataFrame, samples: list[str], name: str) -> list[str] | None:
    """The column that holds every sample's name, if any. Several may: a column of controls, say."""
    wanted = set(samples)
    full = {str(k): cells.tolist() for k, cells in sheet.items() if wanted.issubset(cells)}
    keys = {k: cells for k, cells in full.items() if _KEY_HEADING.fullmatch(k)} or full
    orders = {tuple(cell if cell in wanted else None for cell in cells) for cells in keys.values()}
    if len(orders) > 1:
        raise InputError(
            f"Several columns of {name} hold all the sample names, in different rows: "
            f"{some_of(list(keys))}. Head only the one that names each row 'sample'."
        )
    return next(iter(keys.values()), None)


def _match(sheet: pd.DataFrame, samples: list[str], name: str, notes: list[str]) -> list[int]:
    """The row of each sample, by the column that names most of them."""
    if repeats := repeated(samples):
        raise InputError(
            f"The matrix has several samples named {some_of(repeats)}, so {name} cannot be "
            "matched to it. Give each sample its own name."
        )
    columns = [column.tolist() for _, column in sheet.items()]
    wanted = set(samples)
    names = _key_column(sheet, samples, name) or max(
        columns, key=lambda column: len(wanted.intersection(column))
    )
    if not wanted.issubset(names) and len(loose := set(map(_normalised, samples))) == len(samples):
        alike = ([_normalised(cell) for cell in column] for column in columns)
        if found := next(filter(loose.issubset, alike), None):
            notes.append(
                f"{name} was matched to the samples without regard to letter case, punctuation, "
                "paths and file suffixes."
            )
            names, samples, wanted = found, list(map(_normalised, samples)), loose
    row_of = {cell: row for row, cell in enumerate(names)}
    if missing := [sample for sample in samples if sample not in row_of]:
        unused = [cell for cell in names if cell not in wanted]
        raise InputError(
            f"{name} has no row for {len(missing):,} of the {len(samples):,} samples: "
            f"{some_of(missing)}. {f'It has {some_of(unused)}. ' if unused else ''}"
            "Give a header, then one row a sample, named as in the matrix."
        )
    if repeats := repeated(cell for cell in names if cell in wanted):
        raise InputError(f"{name} has several rows for {some_of(repeats)}. Keep one a sample.")
    return [row_of[sample] for sample in samples]
