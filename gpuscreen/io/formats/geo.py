"""Read GEO's series matrices and SOFT files, with their sample annotation."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from gpuscreen.errors import InputError, option_name, quoted
from gpuscreen.io.formats.merge import Merger
from gpuscreen.io.source import (
    BLOCK_BYTES,
    Line,
    Reading,
    Text,
    refuse_column_options,
    refusing_damage,
)
from gpuscreen.io.table.assemble import assemble
from gpuscreen.io.table.columns import find_columns
from gpuscreen.io.table.delimited import read_rows
from gpuscreen.io.table.layout import Layout, is_blank
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.gene_symbols import symbol_headings, symbols_from
from gpuscreen.parsing.numbers import finite_numbers
from gpuscreen.parsing.spelling import filled_width, separator_of_header, split_line

SERIES_MATRIX = re.compile(r'"?!(series|sample)_\w+"? *[\t,;]|"?!series_matrix_table_b', re.I)
SOFT = re.compile(r"\^(DATABASE|DATASET|SERIES|PLATFORM|SAMPLE) *=", re.I)

_TABLE_BEGIN = re.compile(r'\s*"?!\w+_table_begin', re.I)
_MARKED_LINE = re.compile(rb"\n([!^#][^\n]*)")

Annotation = dict[str, dict[str, str]]
"""The text of each field, by field and then by sample."""


def read_series_matrix(text: Text, reading: Reading) -> Matrix:
    above, header = _above_table(text, reading)
    separator = separator_of_header(header.text)
    samples = split_line(header.text, separator)[1:]
    fields: Annotation = defaultdict(dict)
    series = ""
    for line in above:
        key, *cells = split_line(line, separator)
        if key.lower() == "!series_geo_accession" and cells:
            series = cells[0]
        elif key.lower() == "!sample_geo_accession":
            samples = cells  # still right if someone has removed or moved columns of the table
    for key, *cells in (split_line(line, separator) for line in above):
        for sample, cell in zip(samples, cells, strict=False):
            _annotate(fields, sample, key, cell)
    matrix = _read_table(text, header, reading, "GEO series matrix", series)
    return _annotated(matrix, fields)


def read_soft(text: Text, reading: Reading) -> Matrix:
    entities = (line.text.upper() for line in text.lines() if line.text.startswith("^"))
    if not next((e for e in entities if not e.startswith("^DATABASE")), "").startswith("^DATASET"):
        return _read_family(text, reading)
    above, header = _above_table(text, reading)
    subsets: list[dict[str, str]] = []
    for key, value in map(_key_and_value, above):
        if key == "^subset":
            subsets.append({})
        elif subsets:
            subsets[-1][key] = value
    fields: Annotation = defaultdict(dict)
    for subset in subsets:
        for sample in subset.get("!subset_sample_id", "").split(","):
            kind = subset.get("!subset_type", "subset")
            _add(fields, kind, sample.strip(), subset.get("!subset_description", ""))
    return _annotated(_read_table(text, header, reading, "GEO DataSet SOFT", ""), fields)


def _above_table(text: Text, reading: Reading) -> tuple[list[str], Line]:
    """The lines of annotation, and the header below them."""
    above: list[str] = []
    for line in text.lines():
        if is_blank(line.text):
            continue
        if (above and _TABLE_BEGIN.match(above[-1])) or re.match(r'"?ID_REF\b', line.text):
            return above, line
        above.append(line.text)
    raise InputError(
        f"{reading.name} has GEO's annotation but no table. Download it again, or set "
        f"{option_name('header_line')} to where the table starts."
    )


def _read_table(text: Text, line: Line, reading: Reading, format: str, series: str) -> Matrix:
    separator = separator_of_header(line.text)
    header = split_line(line.text, separator)
    header = header[: filled_width(header)]
    if len(header) < 2:
        raise _no_values(reading, series)
    samples = [k for k, heading in enumerate(header) if re.fullmatch(r"GSM\d+", heading, re.I)]
    if "series" in format or not samples:
        samples = [k for k in range(1, len(header)) if header[k].upper() != "IDENTIFIER"]
    reading = replace(reading, variables_in=reading.variables_in or "rows")
    columns = find_columns(header, [], reading, samples)
    if header[1] == "IDENTIFIER":  # In a DataSet it holds symbols, whatever the species.
        columns = replace(columns, header=[header[0], "symbol", *header[2:]])
    above = itertools.islice(text.lines(), line.number)
    begun = any(_TABLE_BEGIN.match(top.text) for top in above)
    layout = Layout(separator, line.number + 1, columns, reading.decimal_mark)
    table = read_rows(text, layout, reading)
    if begun and b"_table_end" not in b"".join(text.last_blocks).lower():
        raise _cut_short(reading)
    if not len(table.values):
        raise _no_values(reading, series)
    return assemble(table, reading, format)


def _read_family(text: Text, reading: Reading) -> Matrix:
    """A series in SOFT has a table for each sample."""
    refuse_column_options(vars(reading), reading.name)
    fields: Annotation = defaultdict(dict)
    platforms: dict[str, Merger] = defaultdict(lambda: Merger(reading))
    sample = series = platform = ""
    features: dict[str, dict[str, pa.Array]] = {}
    table: list[bytes] | None = None
    for line, below in _marked_lines(text.blocks()):
        key, value = _key_and_value(line)
        if key in ("!sample_table_begin", "!platform_table_begin"):
            table = []
        elif key == "!sample_table_end" and table is not None:
            merger = platforms[fields["platform_id"].get(sample, "")]
            _add_sample(merger, sample, b"".join(table).lstrip(), reading)
            table = None
        elif key == "!platform_table_end" and table is not None:
            features[platform], table = platform_columns(b"".join(table)), None
        elif key == "^platform":
            platform = value
        elif key == "^sample":
            sample = value
        elif key == "^series":
            series = value
        else:
            _annotate(fields, sample, key, value)
        if table is not None:
            table.append(below)
    if table is not None:
        raise _cut_short(reading)
    filled = [platform for platform, merger in platforms.items() if merger.samples]
    if not filled:
        raise _no_values(reading, series)
    platform = reading.choose("layer", filled)
    matrix = platforms[platform].matrix("GEO series SOFT")
    if columns := features.get(platform):
        ids, *_ = columns
        listed = pa.table(columns).to_pandas().drop_duplicates(ids).set_index(ids)
        names = matrix.variables or ()
        matrix = replace(matrix, symbols=symbols_from(listed.reindex(names), names))
    if others := len(fields["platform_id"]) - matrix.n:
        reading.notes.append(
            f"Samples of {reading.name} on another platform or without values were left out: "
            f"{others:,}."
        )
    return _annotated(matrix, fields)


def platform_columns(table: bytes, every_column: bool = False) -> dict[str, pa.Array]:
    """The ids and the columns headed like symbols of a platform's table."""
    header, _, body = table.lstrip().partition(b"\n")
    headings = split_line(header.decode(), "\t")
    wanted = list(
        dict.fromkeys([headings[0], *(headings if every_column else symbol_headings(headings))])
    )
    try:
        cells = arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(column_names=headings, block_size=BLOCK_BYTES),
            arrow_csv.ParseOptions(delimiter="\t", quote_char=False),
            arrow_csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
        return {str(heading): cells[heading].combine_chunks() for heading in wanted}
    except pa.ArrowInvalid:  # Some submitters leave out the empty cells at the end of a row.
        rows = [line.split("\t") for line in body.decode().split("\n") if line]
        places = {str(heading): headings.index(str(heading)) for heading in wanted}
        return {
            heading: pa.array([row[k] if k < len(row) else "" for row in rows], pa.string())
            for heading, k in places.items()
        }


def _marked_lines(blocks: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Each line that starts with !, ^ or #, or "" at the top of a block, and the text below it."""
    for block in blocks:
        first, *rest = _MARKED_LINE.split(b"\n" + block)
        yield "", first
        yield from zip(map(bytes.decode, rest[::2]), rest[1::2], strict=True)


def _add_sample(merger: Merger, sample: str, table: bytes, reading: Reading) -> None:
    header, _, body = table.partition(b"\n")
    headings = [heading.upper() for heading in split_line(header.decode(), "\t")]
    if "VALUE" not in headings or not body.strip():
        return
    wanted = ["f0", f"f{headings.index('VALUE')}"]
    with refusing_damage(reading.file):
        cells = arrow_csv.read_csv(
            pa.py_buffer(body + b"\n"),
            arrow_csv.ReadOptions(autogenerate_column_names=True),
            arrow_csv.ParseOptions(delimiter="\t", quote_char=False),
            arrow_csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
    names = cells.column(0).to_pylist()
    values, _ = finite_numbers(
        cells.column(1).combine_chunks(),
        "point",
        reading.name,
        lambda row: f"variable {quoted(names[row])}, sample {quoted(sample)}",
    )
    merger.add(sample, names, values)


def _key_and_value(line: str) -> tuple[str, str]:
    key, _, value = line.partition("=")
    return key.strip().lower(), value.strip()


def _annotate(fields: Annotation, sample: str, key: str, value: str) -> None:
    """Take in a line such as ``!Sample_characteristics_ch1 = tissue: liver``."""
    prefix, _, field = key.lower().partition("_")
    if prefix != "!sample" or field.startswith("contact_") or not value:
        return
    if field.startswith("characteristics") and ":" in value:
        channel = "" if field.endswith("ch1") else field.removeprefix("characteristics")
        field, value = (part.strip() for part in value.split(":", 1))
        field += channel
    _add(fields, field, sample, value)


def _add(fields: Annotation, field: str, sample: str, value: str) -> None:
    known = fields[field].get(sample)
    if not known or len(known) < 10_000:  # a field may run over any number of lines
        fields[field][sample] = f"{known}; {value}" if known else value


def _annotated(matrix: Matrix, fields: Annotation) -> Matrix:
    samples = [str(sample) for sample in matrix.samples or ()]
    wanted = set(samples)
    filled = [field for field, texts in fields.items() if not wanted.isdisjoint(texts)]
    # Free text before a colon makes a field of its own, so there can be any number of them.
    kept = set(sorted(filled, key=lambda field: -len(fields[field]))[:1000])
    info = {f: [fields[f].get(sample, "") for sample in samples] for f in filled if f in kept}
    return replace(matrix, sample_info=pd.DataFrame(info, samples) if info else None)


def _cut_short(reading: Reading) -> InputError:
    return InputError(
        f"{reading.name} is cut short: the line that ends its table is missing. Download it again."
    )


def _no_values(reading: Reading, series: str) -> InputError:
    page = "the series' page at GEO"
    if re.fullmatch(r"GSE\d{1,12}", series):
        page = f"https://www.ncbi.nlm.nih.gov/geo/query/acc.cgi?acc={series}"
    return InputError(
        f"{reading.name} describes samples but its table is empty. GEO keeps the values of "
        f"sequencing studies in the supplementary files of the series: download the counts from "
        f"{page}."
    )
