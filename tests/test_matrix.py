"""Matrices given in memory."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from gpuscreen.errors import InputError
from gpuscreen.matrix import Matrix, as_matrix

VALUES = np.array([[1.0, 0], [0, np.nan], [3, 4]])
SAMPLES, GENES = ["s1", "s2", "s3"], ["001", "NA"]
FRAME = pd.DataFrame(VALUES, SAMPLES, GENES)


def annotated(values):
    obs = pd.DataFrame({"dose": [1, 2, 2]}, SAMPLES)
    return anndata.AnnData(values, obs, pd.DataFrame(index=GENES))


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.astype("Int64"),
        FRAME.astype(pd.SparseDtype(float, 0)),
        pl.DataFrame({"sample": SAMPLES, "001": [1, 0, 3], "NA": [0.0, None, 4.0]}),
        annotated(VALUES),
        annotated(sparse.csr_matrix(VALUES)),
        annotated(sparse.csc_array(VALUES))[:, :],
    ],
)
def test_labelled(data):
    matrix = as_matrix(data)
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert (matrix.samples, matrix.variables) == (SAMPLES, GENES)


@pytest.mark.parametrize(
    "data",
    [
        VALUES.tolist(),
        pd.DataFrame(VALUES),
        np.ma.masked_equal(np.nan_to_num(VALUES, nan=9), 9),
        sparse.coo_array(VALUES),
        sparse.lil_matrix(VALUES),
    ],
)
def test_unlabelled(data):
    matrix = as_matrix(data)
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert (matrix.samples, matrix.variables) == (None, None)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_anndata_on_disk_brings_its_annotation(tmp_path, form):
    annotated(form(VALUES)).write_h5ad(tmp_path / "a.h5ad")
    matrix = as_matrix(anndata.read_h5ad(tmp_path / "a.h5ad", backed="r"))
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert matrix.take_samples(np.array([2, 0])).sample_info["dose"].to_dict() == {"s3": 2, "s1": 1}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("expr.tsv", r"gs\.read"),
        ([1, 2, 3], "two-dimensional"),
        ([[1, 2], [3]], "rows of equal length"),
        (VALUES * 1j, "real numbers"),
        (FRAME.reset_index(), "not numeric: 'index'"),
        (pl.DataFrame({"gene": GENES, "s1": [1, 2]}), "'gene'.*Rows must be samples"),
        (annotated(None), "no X"),
        (sparse.coo_array((10**7, 10**7)), "10,000,000 x 10,000,000 values.*limit"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        as_matrix(data)


def test_names_must_fit():
    with pytest.raises(InputError, match="3 variable names for 2 variables"):
        Matrix(VALUES, SAMPLES)


def test_samples_are_taken_by_position_or_mask():
    info = pd.DataFrame({"group": list("xyx")}, list("abc"))
    matrix = Matrix(np.arange(6).reshape(3, 2), None, list("abc"), info)
    for chosen in ([0, 2], [True, False, True], (info["group"] == "x").iloc[[1, 0, 2]]):
        taken = matrix.take_samples(chosen)
        assert (taken.samples, taken.values[:, 0].tolist()) == (["a", "c"], [0, 4])
    assert repr(taken) == "Matrix of 2 samples x 2 variables"
    with pytest.raises(InputError, match="one True or False a sample"):
        matrix.take_samples([True, False])
