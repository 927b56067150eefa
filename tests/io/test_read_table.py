"""General tables of text and numbers."""

import json

import numpy as np
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read_table

CLEAN = "gene,z,p\nNA,1.5,0.1\n001,-2,NA\n1-Mar,0.25,1e-300\n"


@pytest.fixture
def table_of(tmp_path):
    def write_and_read(text):
        (tmp_path / "t.txt").write_bytes(text.encode())
        return read_table(tmp_path / "t.txt")

    return write_and_read


@pytest.mark.parametrize("repeats", [1, 100])  # long tables take a faster path
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text,
        lambda text: text.removeprefix("gene,"),
        lambda text: text.removeprefix("gene"),
        lambda text: "Results\n\n# by J, 2024\n" + text + "# the end\n",
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "   ").replace("\n", " \n "),
        lambda text: text.replace(",", "\t").replace("\n", "\t\r\n\t\t\t\r\n"),
        lambda text: text.replace("\n001", '\n,,\n"001"'),
        lambda text: text.replace(",NA", ""),
    ],
)
def test_dialects(table_of, rewrite, repeats):
    header, _, body = CLEAN.partition("\n")
    frame = table_of(rewrite(header + "\n" + body * repeats))
    assert frame.columns[1:].tolist() == ["z", "p"]
    assert frame.iloc[:, 0].tolist() == ["NA", "001", "1-Mar"] * repeats
    assert frame["z"].tolist() == [1.5, -2, 0.25] * repeats
    np.testing.assert_array_equal(frame["p"], [0.1, np.nan, 1e-300] * repeats)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1.5\n-2\n", {"column 1": [1.5, -2]}),
        ("Scores\nz score\n1.5\n-Inf\n", {"z score": [1.5, -np.inf]}),
        ("z\n1,5\n-2,25\n", {"z": [1.5, -2.25]}),
        ("z\na,1.5\nb,2\n", {"column 1": ["a", "b"], "z": [1.5, 2]}),
        ("a,1.5\nb,2\n", {"column 1": ["a", "b"], "column 2": [1.5, 2]}),
        ("id,z\na,1.5\nTotal,1.5\n", {"id": ["a"], "z": [1.5]}),
        ("probe,n\n7,1\n8,2\n", {"probe": ["7", "8"], "n": [1, 2]}),
        ("gene,1,2\na,5,6\nb,7,8\n", {"gene": ["a", "b"], "1": [5, 7], "2": [6, 8]}),
    ],
)
def test_columns(table_of, text, columns):
    assert table_of(text).to_dict("list") == columns


@pytest.mark.parametrize(
    ("text", "message"),
    [("z,p\n", "no rows"), ("1,5\n2,7\n", "decimal commas, or two columns")],
)
def test_refusals(table_of, text, message):
    with pytest.raises(InputError, match=message):
        table_of(text)


def test_public_results(shared):
    for name, expected in json.loads((shared / "data/expected.json").read_text()).items():
        if expected.get("kind") == "results":
            frame = read_table(shared / "data" / name)
            assert len(frame) == expected["variables"]
            assert frame.iloc[0, 0] == expected["first_variable"]
            assert frame[expected["statistic_column"]][0] == expected["first_value"]
            assert frame.iloc[:, 1:].isna().sum().to_dict() == expected["missing_by_column"]


@pytest.mark.parametrize("top", ["Details,,Values\ngene,set,z\n", "gene,set,z\n,-,(SD)\n"])
def test_a_second_row_of_headings(tmp_path, top):
    (tmp_path / "t.csv").write_text(top + "A,x,1.5\nB,y,-2\nC,y,3\n")
    table = read_table(tmp_path / "t.csv")
    assert table.to_dict("list") == {"gene": list("ABC"), "set": list("xyy"), "z": [1.5, -2, 3]}
    assert len(table.attrs["notes"]) == 1
