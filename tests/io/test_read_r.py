"""Files that R wrote (see r_files/make.R), and damaged or oversized ones."""

import bz2
import contextlib
import gzip
import struct
from pathlib import Path

import numpy as np
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read, read_table
from gpuscreen.io.formats.r import parsing

FILES = Path(__file__).with_name("r_files")
COUNTS = np.arange(1.0, 37).reshape(4, 9)
IDS, SAMPLES = [f"ENSG0000000000{k}" for k in range(1, 10)], ["S1", "S2", "S3", "S4"]
INFO = {
    "dose": ["10", "1", "", "1"],
    "age": ["30", "41.5", "", "28"],
    "ill": ["TRUE", "FALSE", "", "TRUE"],
    "day": ["2020-01-31", "2020-02-01", "2020-02-02", "2020-02-03"],
    "site": ["Zürich", "Köln", "", "NA"],
}


def assert_counts(matrix, factor=1):
    np.testing.assert_array_equal(matrix.values, factor * COUNTS, strict=True)
    assert (matrix.variables, matrix.samples) == (IDS, SAMPLES)


@pytest.mark.parametrize("name", ["matrix.rds", "sparse.rds", "one_matrix.RData"])
def test_matrices(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_counts(read(FILES / name))
    assert not list(tmp_path.iterdir())  # The function and the promise would each make a file.
    Path("upload").write_bytes(gzip.compress((FILES / name).read_bytes()))  # as GEO serves it
    assert_counts(read("upload"))


def test_orientation_and_missing_parts():
    assert_counts(read(FILES / "samples_in_rows.rds", variables_in="columns"))
    assert read(FILES / "sparse.rds", variables_in="columns").variables == SAMPLES
    unnamed = read(FILES / "unnamed.rds")
    assert (unnamed.values.tolist(), unnamed.variables) == (COUNTS.tolist(), None)
    matrix = read(FILES / "missing.rds")
    np.testing.assert_array_equal(matrix.values * 2, np.where(COUNTS == 2, np.nan, COUNTS))
    assert matrix.variables[:2] == ["101", "102"]


def test_a_data_frame_has_the_roles_of_a_table():
    matrix = read(FILES / "frame.rds", skip_columns="S4")
    assert (matrix.values.tolist(), matrix.samples) == (COUNTS[:3].tolist(), SAMPLES[:3])
    assert matrix.variables[:2] == ["100000", "200000"]
    assert "'biotype', 'Length'" in matrix.notes[0]


@pytest.mark.parametrize(
    "name", ["summarized", "ranged", "single_cell", "expression_set", "dgelist"]
)
def test_experiments(name):
    matrix = read(FILES / f"{name}.rds")
    assert_counts(matrix)
    assert matrix.sample_info[list(INFO)].to_dict("list") == INFO
    assert matrix.sample_info["dose"].dtype == "category"
    assert matrix.symbols == ["TP53", "", *"ABCDEFG"]


def test_options_choose_an_assay_an_object_and_names():
    assert "'logcounts'; layer picks" in read(FILES / "ranged.rds").notes[0]
    assert_counts(read(FILES / "ranged.rds", layer="logcounts"), 0.5)
    assert_counts(read(FILES / "several.RData", sheet="study/values"), 2)
    named = read(FILES / "summarized.rds", names_from="symbol")
    assert (named.variables[0], named.symbols) == ("TP53", None)


@pytest.mark.parametrize("name", ["samples.rds", "several.RData", "summarized.rds"])
def test_sample_sheets(name):
    info = read(FILES / "matrix.rds", sample_sheet=FILES / name).sample_info
    assert info[list(INFO)].to_dict("list") == INFO


def test_scores():
    results, vector = read_table(FILES / "results.rds"), read_table(FILES / "vector.rds")
    assert (results["column 1"].tolist(), vector["column 1"].tolist()) == (IDS[:3], list("abc"))
    np.testing.assert_array_equal(results["stat"], [1.5, np.nan, -2])
    np.testing.assert_array_equal(vector["values"], [0.5, np.nan, 0.01])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("several.RData", "'counts', 'samples', 'study/values'. Set sheet"),
        ("seurat.rds", "'Seurat'.*as.SingleCellExperiment"),
        ("delayed.rds", "'DelayedMatrix'.*as.matrix"),
        ("ascii.rds", "text or native form"),
        ("results.rds", "test results"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(InputError, match=message):
        read(FILES / name)


def ints(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


LIST, DOUBLES, TEXTS, NULL = 19, 14, 16, 254
# 1:2e9, which R saves as its length, start and step.
SEQUENCE = (
    ints(238, 2, 1, 9, 14)
    + b"compact_intseq"
    + ints(NULL, DOUBLES, 3)
    + struct.pack(">3d", 2e9, 1, 1)
    + ints(NULL)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ints(LIST, 1) * 5_000 + ints(NULL), "nested too deeply"),
        (ints(DOUBLES, 2**31 - 1, 0, 0), "declares 2,147,483,647 values"),
        (ints(TEXTS, 1, 9, 2**31 - 1), "declares 2,147,483,647 values"),
        (ints(DOUBLES, -1, 1, 0), r"over 2\^31 values"),
        (ints(LIST, 2_000) + ints(NULL) * 2_000, "limit of 1,000 R objects"),
        (SEQUENCE, "expands beyond the limit"),
    ],
    ids=range(6),
)
def test_limits(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(parsing, "MAX_OBJECTS", 1_000)
    (tmp_path / "x.rds").write_bytes(b"X\n" + ints(2, 0x40200, 0x20300) + content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.rds")


def test_a_tiny_file_of_many_objects(tmp_path):
    content = b"X\n" + ints(2, 0x40200, 0x20300, LIST, 900_000) + ints(NULL) * 900_000
    (tmp_path / "x.rds").write_bytes(bz2.compress(content))
    with pytest.raises(InputError, match="expands beyond the limit"):
        read(tmp_path / "x.rds")


@pytest.mark.parametrize("name", ["ranged.rds", "frame.rds", "one_matrix.RData"])
def test_damage_is_refused_or_read(tmp_path, name):
    content, file = gzip.decompress((FILES / name).read_bytes()), tmp_path / name
    for end in np.linspace(20, len(content) - 1, 20, dtype=int):
        file.write_bytes(content[:end])
        with pytest.raises(InputError, match="damaged or cut short"):
            read(file)
        file.write_bytes(content[:end] + b"\xff" + content[end + 1 :])
        with contextlib.suppress(InputError):
            assert read(file).values.ndim == 2
