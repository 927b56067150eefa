"""Delimited text: dialects, layouts and refusals."""

import gzip
import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuscreen.declare import parameters
from gpuscreen.errors import InputError
from gpuscreen.io import read, source
from gpuscreen.io.table import delimited

CLEAN = "gene,s1,s2,s3\nA,1.5,2,3\nB,2,-1,4.25\n"
VALUES = [[1.5, 2, 3], [2, -1, 4.25]]


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def write_and_read(content, name="t.txt", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(folder / name, **options)

    return write_and_read


def table(rows, columns, corner="id"):
    lines = [[corner, *(f"c{j}" for j in range(columns))]]
    lines += [[f"r{i}", *(str(i * columns + j) for j in range(columns))] for i in range(rows)]
    return "".join("\t".join(cells) + "\n" for cells in lines)


@pytest.fixture(autouse=True, params=["general", "compiled"], scope="module")
def parser(request):
    """Large files take a compiled path, which must give the same results and messages."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "COMPILED_FROM_BYTES", 0 if request.param == "compiled" else 2**62)
        yield


def test_numbers_are_rounded_correctly(read_text):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=30_000) * 10.0 ** rng.integers(-30, 30, 30_000)
    styles = zip(rng.integers(0, 19, 30_000), rng.choice(list("feEg"), 30_000), strict=True)
    cells = [f"{x:.{digits}{style}}" for x, (digits, style) in zip(numbers, styles, strict=True)]
    cells += ["-0", "9007199254740993", "5e-324", "1e22", "1e23", ".5", "5.", "+1", "0" * 30 + "1"]
    values = read_text("id,a\n" + "".join(f"g,{cell}\n" for cell in cells)).values
    assert values.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_clean_table(read_text):
    matrix = read_text(CLEAN)
    assert matrix.values.dtype == np.float64
    assert matrix.values.T.tolist() == VALUES
    assert (matrix.variables, matrix.samples, matrix.notes) == (["A", "B"], ["s1", "s2", "s3"], [])
    assert matrix.source == "t.txt"
    assert matrix.digest == "sha256:" + hashlib.sha256(CLEAN.encode()).hexdigest()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.removeprefix("gene,"),
        CLEAN.removeprefix("gene"),
        "#" + CLEAN,
        "# " + CLEAN.replace(",", " "),
        "# 2 genes, 3 samples, 1 lab\n" + CLEAN + "# the end\n",
        "Experiment,2024\n\n" + CLEAN,
        "Results,,,\n,,,\n" + CLEAN,
        "sep=,\n" + CLEAN,
        "Samples,3,,\nGenes,2,,\n,,,\n" + CLEAN,
        CLEAN.replace("\nA", "\nBatch,1,1,2\nA"),
        "#chr,start,end,id,s1,s2,s3\n1,5,9,A,1.5,2,3\n1,7,8,B,2,-1,4.25\n",
        "id,m/z,RT,s1,Detection Pval,s2,s3\nA,9.1,3,1.5,0,2,3\nB,8.2,4,2,0,-1,4.25\n",
        CLEAN.replace("\nB", "\n# a, b, c, d\n,-,-,-\nB"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("s3", "s3,"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("1.5", "+15E-1"),
        CLEAN + "Total,3.5,1,7.25\n__no_feature,1,2,3\n",
        ",gene,s1,s2,s3\n,A,1.5,2,3\n,B,2,-1,4.25\n",
        ",gene,s1,s2,s3\n0,A,1.5,2,3\n1,B,2,-1,4.25\n",
        "s1,s2,s3,gene\n1.5,2,3,A\n2,-1,4.25,B\n",
        'gene,about,Length,s1,s2,s3\nA,"x, ""y""",9,1.5,2,3\nB,5" end,8,2,-1,4.25\n',
        'gene,about,s1,s2,s3\n"A","x, y,",1.5,"2",3\n"B",",",2,-1,"4.25"\n',
        '"about" "s1" "s2" "s3"\n"A"  "x  y" 1.5 2 3\n "B" "z" 2 -1 4.25\n',
        "  gene  s1  s2    s3\n     A 1.5   2     3\n     B   2  -1  4.25 \n",
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_layouts_of_the_same_table(read_text, content):
    matrix = read_text(content, "upload.gz" if isinstance(content, str) else "upload.csv")
    assert matrix.values.T.tolist() == VALUES
    assert (matrix.variables, matrix.samples) == (["A", "B"], ["s1", "s2", "s3"])


NAMES = ["nan", "NA", "001", "1-Mar", "=1+1", "<img src=x>", "a,b;c", 'say "x"', "TNF-é", "G1"]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(
    names=st.lists(st.sampled_from(NAMES), min_size=2, max_size=6),
    samples=st.sampled_from([["s1", "s2", "s3"], ["01", "02", "03", "04"], ["a b", "Müller", "c"]]),
    separator=st.sampled_from("\t,; "),
    decimal=st.sampled_from(".,"),
    missing=st.sampled_from(["", "NA", "n/a", "NaN", "#N/A", "NULL", "#DIV/0!", "-"]),
    corner=st.sampled_from([["gene"], [""], []]),
    above=st.sampled_from(["", "Expression\n", "# made in 2024\n\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    flags=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 99),
)
def test_round_trip(
    read_text,
    names,
    samples,
    separator,
    decimal,
    missing,
    corner,
    above,
    newline,
    encoding,
    flags,
    seed,
):
    quoted, padded, trailing, compressed = flags
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(names), len(samples))) * 10.0 ** rng.integers(-6, 6)
    values[rng.integers(len(names)), rng.integers(len(samples))] = np.nan

    def line(cells):
        cells = [
            '"' + cell.replace('"', '""') + '"'
            if quoted or separator in cell or '"' in cell or (separator == " " and not cell)
            else cell
            for cell in cells
        ]
        return (separator + " " * padded).join(cells) + separator * trailing + newline

    text = above + line(corner + samples)
    for name, row in zip(names, values.tolist(), strict=True):
        text += line([name, *(repr(v).replace(".", decimal) if v == v else missing for v in row)])
    content = text.encode(encoding)
    matrix = read_text(gzip.compress(content) if compressed else content)
    assert (matrix.variables, matrix.samples) == (names, samples)
    np.testing.assert_array_equal(matrix.values.T, values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("block_bytes", [16, 50, 256])
def test_block_boundaries(read_text, monkeypatch, encoding, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    text = ("# note\n" * 9 + table(90, 3).replace("r8", "Müller")).replace("\n", "\r\n")
    matrix = read_text(gzip.compress(text.encode(encoding)))
    assert matrix.values.T.ravel().tolist() == list(range(270))
    assert matrix.variables[-1] == "Müller9"
    with pytest.raises(InputError, match=r"'x' \(line 101, variable 'Z', sample 'c1'\)"):
        read_text((text + "Z\t1\tx\t3").encode(encoding))


def test_matrix_larger_than_the_room_reserved(read_text):
    matrix = read_text(gzip.compress(b"gene,a,b,c\n" + b"G,1,2,3\n" * 200_000))
    assert matrix.values.sum(axis=1).tolist() == [200_000, 400_000, 600_000]


@pytest.mark.parametrize(
    ("content", "variables", "samples", "note"),
    [
        ("probe,1,2,3\n7,1.5,2,3\n8,2,-1,4.25\n", ["7", "8"], ["1", "2", "3"], ""),
        ("1,2,3\n7,1.5,2,3\n7,2,-1,4.25\n", ["7", "7"], ["1", "2", "3"], ""),
        ("s1,s2,s3\n1.5,2,3\n2,-1,4.25\n", None, ["s1", "s2", "s3"], "rows have no names"),
        (CLEAN.replace("A", "1-Mar"), ["1-Mar", "B"], ["s1", "s2", "s3"], "like dates ('1-Mar')"),
        ("s1,s2,s3\nSET,1.5,2,3\nB,2,-1,4.25\n", ["SET", "B"], ["s1", "s2", "s3"], ""),
        (CLEAN.replace("s1,s2,s3", "start,GC,end"), ["A", "B"], ["start", "GC", "end"], ""),
        (CLEAN.replace("B", "#N/A"), ["A", "#N/A"], ["s1", "s2", "s3"], ""),
        (CLEAN.replace("A", "#N/A"), ["#N/A", "B"], ["s1", "s2", "s3"], ""),
    ],
)
def test_names(read_text, content, variables, samples, note):
    matrix = read_text(content)
    assert (matrix.variables, matrix.samples) == (variables, samples)
    assert matrix.values.T.tolist() == VALUES
    assert note in " ".join(matrix.notes)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("gene,1,2,3\nA,1500,2,3\nB,2,1,4250\n".replace("gene", "dose"), {"header_line": 1}),
        ("A,1500,2,3\nB,2,1,4250\n", {"header_line": 0}),
        ("x,a,b,c\n7,1500,2,3\n8,2,1,4250\n", {"names_from": "1"}),
        ("a,b,c\n1500,2,3\n2,1,4250\n", {"names_from": "none"}),
        ("id;a;b;c\nA;1.500;2;3\nB;2;1;4.250\n", {"decimal_mark": "comma"}),
        ("id;a;b;c\nA;1,500;2;3\nB;2;1;4,250\n", {"decimal_mark": "point"}),
        ("id,a,padj,b,call,c\nA,1500,1,2,P,3\nB,2,1,1,A,4250\n", {"skip_columns": ["*ADJ", "5"]}),
    ],
)
def test_each_ambiguity_names_the_option_that_settles_it(read_text, content, options):
    with pytest.raises(InputError, match=next(iter(options))):
        read_text(content)
    assert read_text(content, **options).values.T.tolist() == [[1500, 2, 3], [2, 1, 4250]]


@pytest.mark.parametrize("big", ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "1\xa0234.5"])
def test_evident_thousands(read_text, big):
    assert read_text(f"id\ta\tb\nA\t{big}\t2\nB\t3\t4\n").values[0, 0] == 1234.5


def test_three_decimals_beside_ungrouped_thousands(read_text):
    assert read_text("id\ta\tb\nA\t72.999\t2\nB\t3\t4028\n").values[0, 0] == 72.999


def test_annotation_of_samples_is_kept(read_text):
    for text in (CLEAN.replace("\nA", "\ngroup,x,y,x\nA"), "group,x,y,x\n" + CLEAN):
        matrix = read_text(text)
        assert matrix.sample_info["group"].to_dict() == {"s1": "x", "s2": "y", "s3": "x"}
        assert matrix.values.T.tolist() == VALUES
    text = "sample,sex,age,A,B\ns1,f,30,1,2\ns2,m,41,3,5\n"
    matrix = read_text(text, variables_in="columns", skip_columns="age")
    assert matrix.sample_info.to_dict("list") == {"sex": ["f", "m"], "age": ["30", "41"]}
    assert matrix.variables == ["A", "B"]


def test_another_column_names_the_variables(read_text):
    text = "entrez,symbol,s1\n1,A1BG,0.5\n2,A2M,1\n"
    assert read_text(text, names_from="Symbol").variables == ["A1BG", "A2M"]
    assert "does not apply" in read_text(text, sheet="x").notes[-1]
    with pytest.raises(InputError, match="no column 'name'"):
        read_text(text, names_from="name")


@pytest.mark.parametrize("block_bytes", [8, 1 << 20])
def test_line_breaks_in_cells(read_text, monkeypatch, block_bytes):
    monkeypatch.setattr(source, "BLOCK_BYTES", block_bytes)
    text = 'id,about,"s\n1",s2,s3\nA,"x,\n""y""\nz",1.5,2,3\nB,5" end,2,-1,4.25\n'
    matrix = read_text(text)
    assert (matrix.samples, matrix.values.T.tolist()) == (["s 1", "s2", "s3"], VALUES)
    with pytest.raises(InputError, match="line 7"):
        read_text(text + "C,c,1\n")
    with pytest.raises(InputError, match="should have"):  # stray quotes must not swallow a row
        read_text('id,about,s1,s2\nA,"x,1,2\nB,y",3,4\nC,z,5,6\nD,z,7,8\n')


def test_table_without_a_header_keeps_its_first_row(read_text):
    matrix = read_text("A,2.5,1,3\nB,2,-1,4\n")
    assert (matrix.variables, matrix.samples) == (["A", "B"], None)
    assert read_text("ENSG01,5,7\nENSG02,1,2\n").p == 2
    assert "no header" in matrix.notes[0]


def test_orientation(read_text):
    assert parameters(read)["variables_in"].choices == ("rows", "columns")
    assert read_text(table(2, 5)).notes == []
    assert "variables_in" in read_text(table(5000, 2, "sample")).notes[0]
    assert read_text(table(3, 50, "Gene")).p == 3
    assert read_text(table(3, 50), variables_in="rows").p == 3
    turned = read_text(table(3, 50), variables_in="columns")
    assert (turned.samples, turned.p, turned.values[1, 2]) == (["r0", "r1", "r2"], 50, 52)
    with pytest.raises(InputError, match="variables_in must be one of"):
        read_text(CLEAN, variables_in="genes")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.txt is empty"),
        ("\ufeff \n,,\n", "t.txt is empty"),
        ("gene,s 1,s 2\n", "no rows of values"),
        ("a,b\nx,y\nz,w\n", "no columns of numbers: line 2"),
        (CLEAN.replace("-1", "low"), r"'low' \(line 3, variable 'B', sample 's2'\).*NA"),
        (CLEAN.replace("1.5", "low"), r"'low' \(line 2, variable 'A', sample 's1'\)"),
        (CLEAN.replace("-1", "-Inf"), "not a finite number: '-Inf'"),
        (CLEAN.replace("-1", "1e999"), "not a finite number: '1e999'"),
        (CLEAN.replace("\nA", "\nZ,x,y,1\nA"), r"'x' \(line 2"),
        (CLEAN.replace("\nA", "\nZ,-Inf,-Inf,-Inf\nA"), r"'-Inf' \(line 2"),
        (CLEAN + "C,1,2\n", r"line 4 \('C'\) should have 4 fields, not 3"),
        (CLEAN + "C,1,2,3,4\n", "line 4.*not 5"),
        (CLEAN.replace(",2,3", ""), "line 2.*not 2"),
        (CLEAN.replace(",s3", ""), "line 1: the header has 3 fields but the rows have 4"),
        (CLEAN.replace("s2", ""), "column 3, which has no heading"),
        ("A,1,2,3\nB,2,1,4\n", "line 1 could be a header or values"),
        ("x,y,z\n1,2,3\n2,1,4\n", "could hold names or values"),
        ("id\ta\tb\nA\t1,234\t12\nB\t5\t7\n", "'1,234'.*decimal or a number of thousands"),
        ("id\ta\tb\nA\t1.234\t12\nB\t5\t7\n", "'1.234'.*decimal_mark"),
        ("id;a;b\nA;1.234;12\nB;5;7\n", "'1.234'.*decimal or a number of thousands"),
        ("id\ta\tb\nA\t1,234\t1.5\nB\t5\t7\n", "both '1,234'.*'1.5'"),
        ("id,logFC,P.Value\nA,1,0.1\nB,2,0.2\n", "test results"),
        (table(3, 50), "3 rows and 50 columns.*variables_in"),
        (table(3, 5, "sample"), "variables_in"),
        (table(50, 5, "patient_id"), "variables_in"),
        ("gene,sample,n,tpm\nA,s1,1,0.5\nA,s2,2,0.7\n", "pivot the table"),
        (gzip.compress(table(99, 3).encode())[:-20], "cut short"),
        (b"PK\x03\x04\0\0", "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0", r"\.xls .*Save it as plain \.xlsx"),
        (b"\x80\x04K\x01.", "pickle"),
        ("<!DOCTYPE html>", "web page"),
        (table(25, 30), "variables_in"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_refusals(read_text, content, message):
    with pytest.raises(InputError, match=message) as refusal:
        read_text(content)
    assert "tables" not in str(refusal.value)  # the folder


def test_paths(tmp_path):
    with pytest.raises(InputError, match=r"no such file: .*absent\.tsv"):
        read(tmp_path / "absent.tsv")
    with pytest.raises(InputError, match="holds no files"):
        read(tmp_path)


def test_limits(read_text, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line longer than the limit of 1 MiB"):
        read_text(b"x" * (2 << 20))
    with pytest.raises(InputError, match="no table within the limit of 100,000 lines"):
        read_text(b"\n" * 200_000)
    monkeypatch.setattr(source, "FREE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="expands beyond the limit"):
        read_text(gzip.compress(CLEAN.encode() + b"\n" * (8 << 20)))


def test_a_file_past_the_limit_is_refused_before_it_is_parsed(read_text, monkeypatch):
    monkeypatch.setattr(source, "FREE_BYTES", 1 << 20)
    content = gzip.compress((CLEAN + "C,1,x,3\n").encode() + b"G,1,2,3\n" * 10_000_000)
    with pytest.raises(InputError, match="expands beyond the limit"):  # and not for the x
        read_text(content)
