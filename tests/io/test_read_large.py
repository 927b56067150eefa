"""The formats that need not fit in memory are read in pieces, to the same values."""

import json
import shutil
import tracemalloc

import anndata
import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import gpuscreen as gs
from gpuscreen.io.formats import columnar
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import dense, is_sparse

VALUES = np.random.default_rng(0).poisson(0.3, (70, 130)).astype(np.float32)
GENES, CELLS = [f"g{k}" for k in range(130)], [f"c{k}" for k in range(70)]


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(memory, "SMALL_BYTES", 1_000)
    monkeypatch.setattr(memory, "ARRAYS_SHARE", 0)
    monkeypatch.setattr(storage, "ENTRIES_AT_ONCE", 500)
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    monkeypatch.setattr(columnar, "VALUES_AT_ONCE", 1_000)


def annotated(values):
    obs = pd.DataFrame({"type": pd.Categorical(np.resize(["b", "t"], 70))}, CELLS)
    return anndata.AnnData(values, obs, pd.DataFrame(index=GENES))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("variables_in", ["rows", "columns"])
def test_npy(tmp_path, order, variables_in):
    np.save(tmp_path / "x.npy", (VALUES.T if variables_in == "rows" else VALUES).copy(order))
    values = gs.read(tmp_path / "x.npy", variables_in=variables_in).values
    (tmp_path / "x.npy").write_bytes(b"")  # The matrix does not hang on its file.
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("kind", ["h5ad", "zarr", "zipped zarr"])
def test_anndata(tmp_path, form, kind):
    path = tmp_path / "cells"
    if kind == "h5ad":
        annotated(form(VALUES)).write_h5ad(path, compression="gzip")
    else:
        annotated(form(VALUES)).write_zarr(path)
    if kind == "zipped zarr":
        path = shutil.make_archive(path, "zip", tmp_path, "cells")
    matrix = gs.read(path)
    assert is_sparse(matrix.values) == (form is not np.asarray)
    np.testing.assert_array_equal(dense(matrix.values), VALUES)
    assert (matrix.variables, matrix.samples) == (GENES, CELLS)
    assert matrix.sample_info["type"].tolist()[:3] == ["b", "t", "b"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_backed_anndata(tmp_path, form):
    annotated(form(VALUES)).write_h5ad(tmp_path / "x.h5ad")
    actual = gs.auto(anndata.read_h5ad(tmp_path / "x.h5ad", backed="r"), rho=0.4)
    pd.testing.assert_frame_equal(actual.edges, gs.auto(annotated(VALUES), rho=0.4).edges)


@pytest.mark.parametrize(("version", "chunks"), [(2, (1, 130)), (3, (70, 1)), (3, (16, 50))])
def test_one_zarr_array(tmp_path, version, chunks):
    zarr.create_array(tmp_path / "x", data=VALUES, chunks=chunks, zarr_format=version)
    np.testing.assert_array_equal(gs.read(tmp_path / "x").values, VALUES)


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("variables_in", ["rows", "columns"])
def test_sparse_entries_stay_in_their_scratch_files(tmp_path, form, variables_in):
    annotated(form(VALUES)).write_h5ad(tmp_path / "x.h5ad")
    values = gs.read(tmp_path / "x.h5ad", variables_in=variables_in).values
    files = [np.frombuffer(mapping, np.uint8) for mapping in memory._mappings]
    for array in (values.data, values.indices):
        assert any(np.may_share_memory(array, file) for file in files)


def test_an_anndata_of_a_dask_array():
    lazy = annotated(dask.array.from_array(VALUES, chunks=(20, 50)))
    expected = gs.auto(annotated(VALUES), rho=0.4)
    pd.testing.assert_frame_equal(gs.auto(lazy, rho=0.4).edges, expected.edges)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
def test_a_sparse_store_that_has_lost_a_chunk_is_refused(tmp_path, part):
    annotated(sparse.csr_matrix(VALUES)).write_zarr(tmp_path / "x")
    next(file for file in (tmp_path / "x" / "X" / part).rglob("0") if file.is_file()).unlink()
    with pytest.raises(gs.InputError, match=r"damaged .*chunks of its sparse matrix are absent"):
        gs.read(tmp_path / "x")


def in_small_chunks(folder, matrix):
    annotated(matrix).write_zarr(folder)
    group = zarr.open_group(folder / "X", use_consolidated=False)
    for part in ("data", "indices", "indptr"):
        group.create_array(part, data=getattr(matrix, part), chunks=(20,), overwrite=True)
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("zeros", ["last values", "many values", "indices", "pointers"])
def test_a_sparse_store_may_omit_chunks_of_zeros(tmp_path, zeros):
    values = VALUES.copy()
    if zeros == "pointers":
        values[:30] = 0
    elif zeros == "indices":
        values[30:] = np.eye(1, 130)
    matrix = sparse.csr_matrix(values)
    if zeros == "last values":
        matrix.data[-20:] = 0
    elif zeros == "many values":
        matrix.data[matrix.data < 3] = 0
    found = gs.read(in_small_chunks(tmp_path / "x", matrix))
    np.testing.assert_array_equal(dense(found.values), matrix.toarray())
    assert "chunks, which were read as 0" in found.notes[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("part", ["data", "indices", "indptr"])
@pytest.mark.parametrize("chunk", ["0", "1"])
def test_a_lost_chunk_among_many_is_refused(tmp_path, part, chunk):
    folder = in_small_chunks(tmp_path / "x", sparse.csr_matrix(VALUES))
    next((folder / "X" / part).rglob(chunk)).unlink()
    with pytest.raises(gs.InputError, match="damaged"):
        gs.read(folder)


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (32, 100)}], ids=str)
def test_absent_chunks_of_a_dense_store_are_noted(tmp_path, layout):
    stored = zarr.create_array(tmp_path / "x", data=VALUES, chunks=(16, 50), **layout)
    assert not gs.read(tmp_path / "x").notes
    stored[:32, :100] = 0
    assert "chunks, which were read as 0" in gs.read(tmp_path / "x").notes[0]


@pytest.mark.parametrize("shape", [(5,), (2, 3, 4), (0, 5)])
def test_a_zarr_array_that_is_no_matrix_is_refused(tmp_path, shape):
    zarr.create_array(tmp_path / "x", shape=shape, chunks=(1,) * len(shape), dtype=float)
    with pytest.raises(gs.InputError, match="Save real numbers in two dimensions"):
        gs.read(tmp_path / "x")


def test_a_zarr_store_is_never_unpickled(tmp_path):
    zarr.create_array(tmp_path / "x", data=VALUES, zarr_format=2)
    file = tmp_path / "x" / ".zarray"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(gs.InputError, match="encoded with 'pickle'"):
        gs.read(tmp_path / "x")


def test_10x_hdf5_with_several_types_of_feature_is_never_copied_into_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "ENTRIES_AT_ONCE", 10_000)
    monkeypatch.setattr(storage, "CPU_BLOCK_VALUES", 10_000)
    monkeypatch.setattr(storage, "LONG_BLOCK_VALUES", 10_000)
    stored = sparse.random_array((1_000, 2_000), density=0.5, format="csc", rng=0)
    texts = {
        "features/id": np.arange(1_000),
        "features/feature_type": np.repeat(["Antibody Capture", "Gene Expression"], [10, 990]),
        "barcodes": np.arange(2_000),
    }
    with h5py.File(tmp_path / "x.h5", "w") as file:
        group = file.create_group("matrix")
        group.update({key: text.astype("S") for key, text in texts.items()}, shape=stored.shape)
        group.update(data=stored.data, indices=stored.indices, indptr=stored.indptr)
    np.testing.assert_array_equal(dense(gs.read(tmp_path / "x.h5").values), dense(stored)[10:].T)
    tracemalloc.start()
    gs.read(tmp_path / "x.h5")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stored.data.nbytes


def test_parquet(tmp_path):
    frame = pd.DataFrame(VALUES.T, pd.Index(GENES, name="gene"), CELLS)
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=40)
    matrix = gs.read(tmp_path / "x.parquet")
    np.testing.assert_array_equal(matrix.values, VALUES)
    assert (matrix.variables, matrix.samples) == (GENES, CELLS)
