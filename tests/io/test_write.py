"""Tables, matrices and results, each read back by the library that its users would use."""

import json
import os
from dataclasses import dataclass

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from gpuscreen import io
from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix
from gpuscreen.results import Result, Run
from gpuscreen.runtime import files

NAMES = ["=1+1", "001", "1-Mar", "NA", "<img src=x>", "-2+3", "@a", "TNF-\u03b1", "<r>&</r>", "-"]
TABLE = pd.DataFrame(
    {
        "variable": NAMES,
        "degree": range(10),
        "r": [np.nan, 1e-300, *np.linspace(-1, 1, 8)],
        "same_sign": [True, False] * 5,
    }
)


@dataclass(frozen=True, repr=False)
class Found(Result):
    hits: pd.DataFrame
    none: pd.DataFrame
    rho: float
    run: Run

    def summary(self):
        return "Found."


def found(*digests):
    return Found(TABLE, TABLE[:0], np.nan, Run(seconds={}, options={}, digests=list(digests)))


def read_text(path, separator):
    missing = {"keep_default_na": False, "na_values": {"r": ""}}
    return pd.read_csv(path, sep=separator, float_precision="round_trip", **missing)


@pytest.mark.parametrize("awkward", ["G", 'a\t"b",\nc'])
def test_other_text_is_unchanged(tmp_path, awkward):
    table = TABLE.replace({"variable": {"@a": awkward}})
    harmless = table.replace({"variable": {"=1+1": "1+1", "-2+3": "-2.3"}})
    tsv = io.write_table(harmless, tmp_path / "t.tsv")
    pd.testing.assert_frame_equal(read_text(tsv, "\t"), harmless, check_exact=True)
    assert pl.read_csv(tsv, separator="\t")["variable"].to_list() == harmless["variable"].tolist()
    parquet = io.write_table(table, tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(parquet), table, check_exact=True)


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.tsv", "\t")])
def test_text_holds_no_formula(tmp_path, name, separator):
    matrix = Matrix([[1, 2], [3, 4]], ["A", " +B1"], ["s", "@s"])
    back = read_text(io.write_matrix(matrix, tmp_path / name), separator)
    assert (back.columns[2], back["variable"][1]) == ("'@s", "' +B1")
    table = TABLE.rename(columns={"degree": "=A1"})
    back = read_text(io.write_table(table, tmp_path / name), separator)
    formulas = {"=1+1", "-2+3", "@a"}
    assert back["variable"].tolist() == ["'" * (name in formulas) + name for name in NAMES]
    assert back.columns[1] == "'=A1"
    np.testing.assert_array_equal(back["r"], TABLE["r"])


def test_names_are_text_in_a_workbook(tmp_path):
    sheet = openpyxl.load_workbook(io.write_table(TABLE, tmp_path / "t.xlsx")).active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(n, "s") for n in NAMES]
    assert [cell.value for cell in sheet["C"][1:]] == pytest.approx([None, *TABLE["r"][1:]])
    assert [cell.value for cell in sheet["D"][1:3]] == [True, False]
    with pytest.raises(InputError, match="does not fit on a worksheet"):
        io.write_table(pd.DataFrame({"a": np.zeros(1 << 20)}), tmp_path / "t.xlsx")


def test_a_long_table_keeps_its_order(tmp_path):
    names = pd.Categorical.from_codes(np.arange(300_000) % 3 - 1, ["a", "=b"])
    table = pd.DataFrame({"variable": names, "r": np.arange(300_000) + 0.5})
    back = pd.read_csv(io.write_table(table, tmp_path / "t.tsv"), sep="\t")
    expected = table.astype({"variable": object}).replace("=b", "'=b")
    pd.testing.assert_frame_equal(back.astype({"variable": object}), expected)


def test_names_of_mixed_types(tmp_path):
    path = io.write_table(pd.DataFrame({"variable": ["a", 1, ("b", 2)]}), tmp_path / "t.parquet")
    assert pd.read_parquet(path)["variable"].tolist() == ["a", "1", "('b', 2)"]


@pytest.mark.parametrize("format", ["tsv", "csv", "parquet", "xlsx"])
def test_result(tmp_path, format):
    paths = io.write(found(), tmp_path / "new/out", format=format)
    assert [path.name for path in paths] == [f"hits.{format}", f"none.{format}", "result.json"]
    assert sorted(paths) == sorted((tmp_path / "new/out").iterdir())
    fields = json.loads(paths[-1].read_text())
    assert (fields["rho"], fields["hits"]) == (None, {"file": f"hits.{format}", "rows": 10})


@pytest.mark.parametrize("suffix", [".tsv", ".parquet", ".npy"])
def test_matrix(tmp_path, suffix):
    matrix = Matrix(np.random.default_rng(0).normal(size=(3, 10)), NAMES, ["u1", "u2", "u3"])
    back = io.read(io.write_matrix(matrix, tmp_path / f"u{suffix}"))
    np.testing.assert_array_equal(back.values, matrix.values)
    if suffix != ".npy":
        names = [name.removeprefix("'") if suffix == ".tsv" else name for name in back.variables]
        assert (names, back.samples) == (NAMES, matrix.samples)


def test_only_a_file_that_may_be_an_input_is_hashed(tmp_path, monkeypatch):
    source = tmp_path / "none.tsv"
    source.write_text("gene\ta\tb\nA\t1\t2\nB\t3\t5\n")
    result = found(io.read(source).digest)
    io.write(result, tmp_path / "out")
    with monkeypatch.context() as patch:
        patch.setattr(files, "digest", lambda path: pytest.fail(f"{path} was hashed"))
        io.write(result, tmp_path / "out")
    monkeypatch.setattr(files, "_SIZES", {})  # as for a result that another process saved
    with pytest.raises(InputError, match="is an input"):
        io.write(result, tmp_path)


def test_an_input_is_never_replaced(tmp_path):
    source = tmp_path / "none.tsv"
    source.write_text("gene\ta\tb\nA\t1\t2\nB\t3\t5\n")
    (tmp_path / "link.tsv").symlink_to(source)
    matrix = io.read(source)
    for attempt in (
        lambda: io.write(found(), tmp_path, inputs=[source]),
        lambda: io.write(found(matrix.digest), tmp_path),
        lambda: io.write_table(TABLE, tmp_path / "link.tsv", inputs=[source]),
        lambda: io.write_matrix(matrix, source),
    ):
        with pytest.raises(InputError, match="is an input"):
            attempt()
    assert io.read(source).digest == matrix.digest
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failure_leaves_the_earlier_files(tmp_path):
    paths = io.write(found(), tmp_path, format="xlsx")
    before = {path: path.read_bytes() for path in paths}
    too_long = Found(TABLE[:1], pd.DataFrame({"a": ["x" * 40_000]}), 0.5, found().run)
    with pytest.raises(InputError, match="too long for a cell"):
        io.write(too_long, tmp_path, format="xlsx")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_paths(tmp_path):
    path = io.write_table(TABLE, tmp_path / "t.tsv")
    path.chmod(0o600)
    assert io.write_table(TABLE, path).stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe.tsv")
    for name, message in [("t.doc", "Use tsv"), ("t.tsv/a.tsv", "cannot be"), ("pipe.tsv", "pipe")]:
        with pytest.raises(InputError, match=message):
            io.write_table(TABLE, tmp_path / name)
