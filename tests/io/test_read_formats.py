"""The formats of GEO, GSEA, counting programs, Excel and Arrow, in small files made here."""

import bz2
import datetime
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from gpuscreen.errors import InputError
from gpuscreen.io import read, read_table, source
from gpuscreen.io.formats.arrow_sizes import unpacked_size

GENES, SAMPLES = ["001", "NA"], ["GSM1", "GSM2", "GSM3"]
VALUES = [[1.5, 2, 3], [2, np.nan, 4.25]]
FRAME = pd.DataFrame(VALUES, GENES, SAMPLES)
SERIES = """!Series_title|"A, b"
!Series_geo_accession|"GSE7"

!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"
!Sample_characteristics_ch1|"sex: f"|"dose: 1:2"|"sex: m"
!Sample_characteristics_ch1|"dose: 0"|""|"dose: 0"
!series_matrix_table_begin
"ID_REF"|"GSM1"|"GSM2"|"GSM3"
"001"|1.5|2|3
"NA"|2|null|4.25
!series_matrix_table_end
""".replace("|", "\t")
DATASET = """^DATABASE = Geo
^DATASET = GDS1
^SUBSET = GDS1_1
!subset_description = 0
!subset_sample_id = GSM1,GSM3
!subset_type = dose
^SUBSET = GDS1_2
!subset_description = 1:2
!subset_sample_id = GSM2
!subset_type = dose
#ID_REF = Probe
!dataset_table_begin
ID_REF|IDENTIFIER|GSM1|GSM2|GSM3|Gene title|GI
001|A|1.5|2|3|5" end|17
NA|B|2|null|4.25||18
!dataset_table_end
""".replace("|", "\t")
GCT = "#1.2\n2\t3\nName\tDescription\tGSM1\tGSM2\tGSM3\n001\t7\t1.5\t2\t3\nNA\t8\t2\t\t4.25\n"
GCT3 = """#1.3
2|3|1|1
id|rank|GSM1|GSM2|GSM3
dose|na|0|1:2|0
001|7|1.5|2|3
NA|8|2|NaN|4.25
""".replace("|", "\t")


def soft_sample(name, dose, rows, platform="GPL1"):
    return (
        f"^SAMPLE = {name}\n!Sample_characteristics_ch1 = dose: {dose}\n"
        f"!Sample_platform_id = {platform}\n#VALUE = log2\n!sample_table_begin\n"
        f"ID_REF\tCALL\tVALUE\n{rows}\n!sample_table_end\n".replace(",", "\tP\t")
    )


FAMILY = (
    "^SERIES = GSE7\n^PLATFORM = GPL1\n!platform_table_begin\nID\tN\n001\t5\n!platform_table_end\n"
    + soft_sample("GSM1", "0", "001,1.5\nNA,2")
    + soft_sample("GSM2", "1:2", "001,2")
    + soft_sample("GSM3", "0", "NA,4.25\n001,3")
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="upload"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def assert_clean(matrix):
    np.testing.assert_array_equal(matrix.values.T, VALUES)
    assert (matrix.variables, matrix.samples) == (GENES, SAMPLES)


@pytest.mark.parametrize("text", [SERIES, DATASET, FAMILY, GCT, GCT3], ids=range(5))
@pytest.mark.parametrize("block_bytes", [7, 1 << 20])
def test_annotated_text(saved, monkeypatch, text, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    matrix = read(saved(text.replace("\n", "\r\n")))
    assert_clean(matrix)
    assert text is GCT or matrix.sample_info["dose"].tolist() == ["0", "1:2", "0"]


@pytest.mark.parametrize("text", [SERIES, GCT, GCT3], ids=range(3))
@pytest.mark.parametrize("separator", "\t,;")
def test_annotated_text_saved_again_by_a_spreadsheet(saved, text, separator):
    padded = [line + "\t" * (4 - line.count("\t")) for line in text.split("\n")]
    assert_clean(read(saved("\n".join(padded).replace("\t", separator))))


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression(saved, tmp_path, compress):
    FRAME.to_excel(tmp_path / "book.xlsx")
    for content in (
        GCT.encode(),
        (tmp_path / "book.xlsx").read_bytes(),
    ):
        assert_clean(read(saved(compress(content))))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERIES[: SERIES.index('"NA"')], "cut short"),
        (SERIES[: SERIES.index('"001"')] + "!series_matrix_table_end", "supplementary.*GSE7"),
        (FAMILY[:-22], "cut short"),
        (FAMILY[: FAMILY.index("!sample_table")], "supplementary.*GSE7"),
        (FAMILY + soft_sample("GSM4", 0, "x,1", "GPL2"), "'GPL1', 'GPL2'. Set layer"),
        (GCT[: GCT.index("NA\t")], "declares 2 rows but holds 1"),
        (GCT.replace("\n2\t3", "\n2\t99999999999"), "declares 99,999,999,999 samples"),
    ],
    ids=range(7),
)
def test_refusals(saved, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_options_that_settle_those(saved):
    assert_clean(read(saved(FAMILY + soft_sample("GSM4", 0, "x,1", "GPL2")), layer="gpl1"))
    assert_clean(read(saved(GCT.replace("\n2\t3", "\n9\t3")), header_line=3))


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("3 2 1\n# a b\n0 1 0\n", "aba"),
        ("3 2 1\n#a b\n1 0 0\n", "baa"),
        ("3\t2\t1\n\n# a b\nb\ta\ta\n", "baa"),
        ("3 2 1\n# a b\ny x x\n", "abb"),
        ("#numeric\n#class\n1 5 9\n", "159"),
    ],
)
def test_cls(saved, text, classes):
    info = read(saved(GCT3), sample_sheet=saved(text, "classes")).sample_info
    assert info.to_dict("list") == {"class": list(classes), "dose": ["0", "1:2", "0"]}
    with pytest.raises(InputError, match="2 rows for the 3 samples"):
        read(saved(GCT), sample_sheet=saved("2 2 1\n# a b\n0 1", "classes"))


STAR = (
    "N_unmapped\t9\t9\t9\nN_multimapping\t8\t8\t8\nN_noFeature\t7\t6\t5\nA\t{0}\t1\t2\nB\t5\t3\t4\n"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("{}_ReadsPerGene.out.tab", STAR),
        ("{}.htseq.txt", "A\t{0}\nB\t5\n__no_feature\t9\n"),
        (
            "{}/quant.sf",
            "Name\tLength\tEffectiveLength\tTPM\tNumReads\nA\t9\t8\t.1\t{0}\nB\t9\t8\t.2\t5",
        ),
        (
            "{}.txt",
            "#\nGeneid\tChr\tStart\tEnd\tLength\tx\nA\t1\t2\t3\t4\t{0}\nB\t1\t2\t3\t4\t5",
        ),
    ],
)
def test_one_file_a_sample(saved, tmp_path, name, text):
    with zipfile.ZipFile(tmp_path / "counts.zip", "w") as archive:
        for k in (11, 21):
            file = saved(text.format(k), "counts/" + name.format(f"s{k}"))
            archive.write(file, file.relative_to(tmp_path))
    for path in ("counts", "counts.zip"):
        matrix = read(tmp_path / path)
        assert (matrix.variables, matrix.samples) == (["A", "B"], ["s11", "s21"])
        assert matrix.values.tolist() == [[11, 5], [21, 5]]


def test_the_columns_of_star_are_not_samples(saved):
    assert read(saved(STAR.format(6))).values.tolist() == [[6, 5]]
    assert read(saved(STAR.format(6)), layer="stranded_second").values.tolist() == [[2, 4]]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook(tmp_path):
    rows = [[], [None, "Table S1"], [], [None, "gene", "about", *SAMPLES]]
    rows += [[None, "001", 'a\n"b"\tc', 1.5, "2", 3], [], [None, "NA", "d", 2, "#N/A", 4.25]]
    assert_clean(read(workbook(tmp_path / "one", about=[["Read me"]], data=rows)))
    groups = [["id", "dose"], ["GSM3", 1], ["GSM2", 0.5], ["GSM1", "007"]]
    both = workbook(tmp_path / "two", data=rows, groups=groups)
    with pytest.raises(InputError, match=r"'data', 'groups'\. Set sheet"):
        read(both)
    matrix = read(both, sheet="Data", sample_sheet=both)
    assert_clean(matrix)
    assert matrix.sample_info["dose"].tolist() == ["007", "0.5", "1"]
    assert read_table(both, sheet="groups")["dose"].tolist() == [1, 0.5, 7]


def test_names_that_excel_made_numbers_and_dates(tmp_path):
    rows = [["gene", 1, 2], [7892501, 1, 0.1], [datetime.datetime(2024, 3, 1), 2, 1e-30]]
    matrix = read(workbook(tmp_path / "book", data=rows))
    assert (matrix.variables, matrix.samples) == (["7892501", "2024-03-01"], ["1", "2"])
    assert matrix.values.tolist() == [[1, 2], [0.1, 1e-30]]
    assert "look like dates" in matrix.notes[0]


def test_a_stray_cell_far_away_is_refused_by_name(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "book")
    with pytest.raises(InputError, match=r"too large.*stray"):
        read(tmp_path / "book")


NAMED = FRAME.reset_index(names="gene")


@pytest.mark.parametrize(
    "write",
    [
        FRAME.to_parquet,
        FRAME.assign(Length=[9, 8], symbol=pd.Categorical(["a", "b"])).to_parquet,
        NAMED.astype(str).to_parquet,
        NAMED.set_axis([5, 9]).reset_index(drop=True).to_feather,
        lambda path: feather.write_feather(FRAME.astype("float32"), path),
        pl.from_pandas(NAMED).write_parquet,
        pl.from_pandas(NAMED).write_ipc,
        pl.from_pandas(NAMED).write_ipc_stream,
    ],
)
def test_arrow(tmp_path, write):
    write(tmp_path / "upload")
    assert_clean(read(tmp_path / "upload"))


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_the_size_of_arrow_is_known_before_it_is_unpacked(new, compression):
    names = pa.DictionaryArray.from_arrays([0] * 10_000, ["x" * 80_000])
    table = pa.table({"id": names, "a": [0] * 10_000})
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=compression)
    with new(sink, table.schema, options=options) as writer:
        writer.write_table(table, 3_000)
    assert unpacked_size(sink.getvalue()) == pytest.approx(table.nbytes, rel=0.01)


def test_parquet_with_samples_in_rows(tmp_path):
    FRAME.T.assign(group=["x", "y", "x"]).to_parquet(tmp_path / "t")
    matrix = read(tmp_path / "t", variables_in="columns", sample_sheet=tmp_path / "t")
    assert_clean(matrix)
    assert read(tmp_path / "t", variables_in="columns").sample_info["group"].tolist() == list("xyx")
    np.testing.assert_array_equal(read_table(tmp_path / "t")["NA"], VALUES[1])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": GENES, "a": [1, np.inf]}, "variable 'NA', sample 'a' of t is infinite"),
        ({"id": GENES, "a": [[1], [2]]}, "lists or records"),
        ({"id": GENES, "a": ["1", "x"]}, r"'x' \(row 2, column 'a'\)"),
        ({"id": pa.DictionaryArray.from_arrays([0] * 999, ["x" * 10**5]), "a": [1] * 999}, "limit"),
    ],
)
def test_parquet_refusals(tmp_path, columns, message):
    parquet.write_table(pa.table(columns), tmp_path / "t")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t")
