"""Real public files against their known readings."""

import json

import numpy as np
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read


def test_every_matrix(shared):
    for name, expected in json.loads((shared / "data/expected.json").read_text()).items():
        if expected.get("kind") == "results" or not expected["variables"]:
            continue
        matrix = read(shared / "data" / name)
        values = matrix.values
        found = {
            "variables": matrix.p,
            "samples": matrix.n,
            "missing": np.isnan(values).sum(),
            "first_variable": matrix.variables[0],
            "first_sample": matrix.samples and matrix.samples[0],
            "first_value": values[0, 0],
            "sum": pytest.approx(np.nansum(values), rel=1e-8),
            "constant_variables": (np.fmax.reduce(values) == np.fmin.reduce(values)).sum(),
            "duplicate_ids": matrix.p - len(set(matrix.variables)),
            "zero_fraction": pytest.approx((values == 0).mean(), abs=1e-3),
        }
        assert found == {key: expected[key] for key in found}, name
        for left_out in expected.get("annotation_columns", []) + expected.get("summary_rows", []):
            assert repr(left_out) in " ".join(matrix.notes), name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("GSE52778_series_matrix.txt", r"supplementary files.*acc=GSE52778"),
        ("GSE42872_limma_deg.csv.gz", "test results"),
        ("SRP254919.salmon.merged.deseq2.results.tsv", "test results"),
    ],
)
def test_files_without_a_matrix(shared, name, message):
    with pytest.raises(InputError, match=message):
        read(shared / "data/formats" / name)


@pytest.mark.parametrize(
    ("name", "sheet", "column", "sizes"),
    [
        ("all_aml_test.gct", "all_aml_test.cls", "class", {"ALL": 21, "AML": 14}),
        ("GDS507.soft.gz", None, "disease state", {"RCC": 9, "normal": 8}),
        ("GSE42872_series_matrix.txt.gz", None, "cell line", {"A375": 6}),
        ("test_p100.gct", None, "cell_id", {"MCF7": 96}),
        ("airway.h5ad", None, "dex", {"trt": 4, "untrt": 4}),
        ("10x_pbmc68k_reduced.h5ad", None, "phase", {"G1": 501, "S": 182, "G2M": 17}),
    ],
)
def test_sample_annotation(shared, name, sheet, column, sizes):
    folder = shared / "data/formats"
    matrix = read(folder / name, sample_sheet=sheet and folder / sheet)
    assert matrix.sample_info[column].value_counts().to_dict() == sizes
    assert matrix.sample_info.index.tolist() == matrix.samples


def test_options(shared):
    folder = shared / "data/formats"
    assert read(folder / "10x_v3_chr21", names_from="name").variables[0] == "CH507-9B2.2"
    assert read(folder / "10x_pbmc68k_reduced.h5ad", layer="raw").values.min() == 0
    info = read(folder / "counts.xlsx", sample_sheet=folder / "counts_groups.csv").sample_info
    assert info["Group"].value_counts().tolist() == [7, 7, 7]
