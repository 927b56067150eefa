"""Sample sheets."""

import numpy as np
import pandas as pd
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read

SHEET = "sample,dose\n03,NA\n01,1.0\n02,low\n"


@pytest.fixture
def with_sheet(tmp_path):
    (tmp_path / "x.csv").write_text("gene,01,02,03\nA,1,2,3\nB,2,1,4\n")
    np.save(tmp_path / "x.npy", np.eye(3))

    def write_and_read(text, matrix="x.csv", encoding="utf-8"):
        (tmp_path / "sheet.txt").write_bytes(text.encode(encoding))
        return read(tmp_path / matrix, sample_sheet=tmp_path / "sheet.txt")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        "#" + SHEET,
        SHEET.replace(",", "\t").replace("\n", "\t\r\n\r\n"),
        SHEET.replace(",", " "),
        SHEET.replace(",", " ; "),
        "sample,dose,title\n03,NA,a; b\n01,1.0,a; c\n02,low,a; d\n",
        SHEET.removeprefix("sample,"),
        "Study design\n# by J, 2024\n" + SHEET + "04,high\n",
        'row,dose,name,remark\n1,NA,03,"two\nlines, é"\n2,1.0,01\n3,low,02,\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_rows_are_matched_by_name_and_stay_text(with_sheet, text, encoding):
    info = with_sheet(text, encoding=encoding).sample_info
    assert info.index.tolist() == ["01", "02", "03"]
    assert info["dose"].tolist() == ["1.0", "low", "NA"]


def test_names_that_programs_have_changed(with_sheet, tmp_path):
    (tmp_path / "y.csv").write_text("gene,X1.a,/data/B_2.sorted.bam,c.CEL\nA,1,2,3\nB,2,1,4\n")
    matrix = with_sheet("id,dose\nC,3\n1-A,1\nb_2,2\n", "y.csv")
    assert matrix.sample_info["dose"].tolist() == ["1", "2", "3"]
    assert "letter case" in matrix.notes[0]


def test_unnamed_samples_take_the_rows_in_order(with_sheet):
    matrix = with_sheet("dose\nlow dose\nhigh\nhigh\n", "x.npy")
    assert matrix.sample_info["dose"].tolist() == ["low dose", "high", "high"]
    assert "row order" in matrix.notes[0]
    with pytest.raises(InputError, match="4 rows for the 3 unnamed samples"):
        with_sheet(SHEET + "04,high\n", "x.npy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "sheet.txt is empty"),
        (SHEET.replace("02", "2"), "no row for 1 of the 3 samples: '02'. It has '2'"),
        ("sample,dose\n01,1\nx,2\ny,3\n", "no row for 2 of the 3 samples: '02', '03'. It has 'x'"),
        ("id,01,02,03\ndose,1,2,3\ndose,4,5,6\n", "several rows named 'dose'"),
        (SHEET + "01,high\n", "several rows for '01'"),
        (SHEET + "04,high,x\n", "line 5 has 3 fields"),
        (SHEET.replace("sample", "dose"), "repeats the heading 'dose'"),
    ],
)
def test_refusals(with_sheet, text, message):
    with pytest.raises(InputError, match=message):
        with_sheet(text)


@pytest.fixture
def with_twenty(with_sheet, tmp_path):
    def write_and_read(text, names=tuple(f"S-{k}" for k in range(20))):
        (tmp_path / "y.csv").write_text(f"gene,{','.join(names)}\nA{',1.5' * 20}\n")
        return with_sheet(text, "y.csv")

    return write_and_read


@pytest.mark.parametrize("corner", ["id\t", "\t", ""])
@pytest.mark.parametrize("dash", "-.")
@pytest.mark.parametrize("count", [20, 17])
def test_samples_in_columns(with_twenty, corner, dash, count):
    order = range(count)[::-1]
    rows = [[f"S{dash}{k}" for k in order], ["sex", *(k % 2 for k in order)], ["age", *order]]
    matrix = with_twenty(corner + "\n".join("\t".join(map(str, row)) for row in rows))
    assert matrix.sample_info["age"].tolist() == [*map(str, range(count)), *[""] * (20 - count)]
    assert matrix.sample_info["sex"].tolist()[:3] == ["0", "1", "0"]
    assert "transposed" in matrix.notes[0]


@pytest.mark.parametrize("text", ["id,03,01,02\ndose,3,1,2\n", "x,03,01,02\ndose,3,1,2\nn,5,5,5\n"])
def test_numbered_samples_in_columns(with_sheet, text):
    assert with_sheet(text).sample_info["dose"].tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("count", [6, 18])
def test_samples_without_a_row_are_blank(with_twenty, count):
    matrix = with_twenty("id,arm\n" + "".join(f"S-{k},a\n" for k in range(count)))
    assert matrix.sample_info["arm"].tolist() == ["a"] * count + [""] * (20 - count)
    assert f"no row for {20 - count} of the 20 samples: 'S-{count}'" in matrix.notes[0]


def test_few_matches_or_matches_by_chance_are_refused(with_twenty):
    with pytest.raises(InputError, match="no row for 17 of the 20"):
        with_twenty("id,arm\nS-1,a\nS-2,a\nS-3,b\n")
    with pytest.raises(InputError, match=r"no row for 13 of the 20.*It has 'T7'"):
        with_twenty("id,arm\n" + "".join(f"{'S-' if k < 7 else 'T'}{k},a\n" for k in range(20)))
    ages = "patient,age\n" + "".join(f"P{k},{k + 5}\n" for k in range(20))
    with pytest.raises(InputError, match="no row for 5 of the 20"):
        with_twenty(ages, [str(k) for k in range(20)])


def test_the_worksheet_that_lists_most_samples_is_the_sheet(tmp_path):
    with pd.ExcelWriter(book := tmp_path / "study.xlsx") as writer:
        pd.DataFrame(np.eye(3), ["A", "B", "C"], list("xyz")).to_excel(writer, sheet_name="values")
        pd.DataFrame({"arm": ["a", "b"]}, ["z", "x"]).to_excel(writer, sheet_name="design")
    assert read(book, sample_sheet=book).sample_info["arm"].tolist() == ["b", "", "a"]
