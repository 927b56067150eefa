"""BIOM, in JSON and in HDF5."""

import json

import h5py
import numpy as np
import pytest
from scipy import sparse

from gpuscreen.errors import InputError
from gpuscreen.io import read

COUNTS = [[0, 5, 1], [2, 0, 0]]
IDS, SAMPLES, SITES = ["otu1", "otu2"], ["a", "b", "c"], ["gut", "", "skin"]
DENSE = {
    "id": None,
    "rows": [{"id": name, "metadata": {"taxonomy": ["k__Bacteria"]}} for name in IDS],
    "columns": [
        {"id": name, "metadata": {"site": site} if site else None}
        for name, site in zip(SAMPLES, SITES, strict=True)
    ],
    "matrix_type": "dense",
    "data": COUNTS,
}
SPARSE = DENSE | {"matrix_type": "sparse", "data": [[0, 1, 5.0], [0, 2, 1.0], [1, 0, 2.0]]}


def assert_counts(matrix):
    assert (matrix.values.T.tolist(), matrix.variables, matrix.samples) == (COUNTS, IDS, SAMPLES)
    assert matrix.sample_info.to_dict("list") == {"site": SITES}


@pytest.mark.parametrize("table", [DENSE, SPARSE])
@pytest.mark.parametrize("indent", [None, 2])
def test_json(tmp_path, table, indent):
    (tmp_path / "t.biom").write_text(json.dumps(table, indent=indent))
    assert_counts(read(tmp_path / "t.biom"))


def test_hdf5(tmp_path):
    counts = sparse.csr_array(np.array(COUNTS, float))
    with h5py.File(tmp_path / "t.biom", "w") as file:
        file.update({"observation/ids": IDS, "sample/ids": SAMPLES, "sample/metadata/site": SITES})
        for key in ("data", "indices", "indptr"):
            file[f"observation/matrix/{key}"] = getattr(counts, key)
    assert_counts(read(tmp_path / "t.biom"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"cells": []}, "JSON, but not BIOM: it holds 'cells'"),
        (DENSE | {"data": COUNTS[:1]}, "do not fit"),
        (SPARSE | {"data": [[2, 0, 1]]}, "damaged"),
        (SPARSE | {"data": [[0.5, 0, 1]]}, "not a whole number"),
        (SPARSE | {"rows": [], "data": []}, "empty BIOM table"),
    ],
)
def test_refusals(tmp_path, table, message):
    (tmp_path / "t.biom").write_text(json.dumps(table))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "t.biom")
