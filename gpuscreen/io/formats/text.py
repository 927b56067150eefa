"""Read a text file: GEO, GCT or any other delimited table."""

import itertools
import re
from contextlib import closing
from dataclasses import replace

from gpuscreen.errors import InputError, option_name
from gpuscreen.io.formats import geo
from gpuscreen.io.source import Reading, Text, text_blocks
from gpuscreen.io.table.assemble import assemble
from gpuscreen.io.table.columns import find_columns
from gpuscreen.io.table.delimited import read_rows
from gpuscreen.io.table.layout import Layout, find_layout, is_blank, no_rows
from gpuscreen.io.table.wrapped import unwrapped
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.spelling import filled_width, separator_of_header, split_line, to_width

_SEPARATED_BY = {"\t": "tabs", ";": "semicolons", ",": "commas", " ": "spaces", "|": "bars"}
_GCT = re.compile(r'\s*"?#1[.,]([23])[\s,;"]*')


def read_text(reading: Reading) -> Matrix:
    with closing(text_blocks(reading)) as blocks:
        return read_lines(Text(unwrapped(blocks)), reading)


def read_lines(text: Text, reading: Reading, *, exact: bool = False) -> Matrix:
    """Read a matrix from text. `exact` text is known to have tabs and decimal points."""
    if reading.header_line is None:
        filled = (line.text for line in text.lines() if not is_blank(line.text))
        top = list(itertools.islice(filled, 5))
        if any(map(_GCT.fullmatch, top)):
            return _read_gct(text, reading)
        if any(geo.SERIES_MATRIX.match(line) for line in top):
            return geo.read_series_matrix(text, reading)
        if any(geo.SOFT.match(line) for line in top):
            return geo.read_soft(text, reading)
    layout = find_layout(text, reading, exact)
    format = f"text separated by {_SEPARATED_BY[layout.separator]}"
    return assemble(read_rows(text, layout, reading), reading, format)


def _read_gct(text: Text, reading: Reading) -> Matrix:
    name = reading.name
    filled = (line for line in text.lines() if not is_blank(line.text))
    lines = itertools.dropwhile(lambda line: not _GCT.fullmatch(line.text), filled)
    version = "1.3" if "3" in next(lines).text else "1.2"
    top = list(itertools.islice(lines, 2))
    if len(top) < 2:
        raise no_rows(name)
    (_, shape), (header_line, headings) = top
    as_plain = f"or set {option_name('header_line')} to read it as a plain table"
    sizes = [int(size) for size in re.findall(r"[0-9]{1,18}", shape)]
    if len(sizes) not in (2, 4):
        raise InputError(
            f"{name} is GCT, but its second line is not its size. Correct that, {as_plain}."
        )
    rows, samples, row_fields, sample_fields = (*sizes, int(version == "1.2"), 0)[:4]
    separator = separator_of_header(headings)
    header = split_line(headings, separator)
    header = header[: filled_width(header)]
    if not samples or len(header) != 1 + row_fields + samples:
        raise InputError(
            f"{name} declares {samples:,} samples, but its header has "
            f"{len(header) - 1 - row_fields:,}. Correct its second line, {as_plain}."
        )
    annotation = list(itertools.islice(lines, sample_fields))
    reading.allowance.spend(8 * len(annotation) * len(header))
    annotation_rows = [split_line(line.text, separator) for line in annotation]
    reading = replace(reading, variables_in=reading.variables_in or "rows")
    layout = Layout(
        separator,
        (annotation[-1].number if annotation else header_line) + 1,
        find_columns(header, [], reading, range(1 + row_fields, len(header))),
        reading.decimal_mark,
        [to_width(cells, len(header)) for cells in annotation_rows],
    )
    table = read_rows(text, layout, reading)
    if len(table.values) != rows:
        raise InputError(
            f"{name} declares {rows:,} rows but holds {len(table.values):,}. If it is cut short, "
            f"copy it again. Otherwise correct its second line, {as_plain}."
        )
    return assemble(table, reading, f"GCT {version}")
