"""Every format gives the same screen in Python, on the command line and over HTTP."""

import json
import shutil

import anndata
import h5py
import pandas as pd
import pytest
from scipy import io, sparse

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.results import plain

SAMPLES = ["s1", "s2", "s3", "s4", "s5"]
FRAME = pd.DataFrame([[1, 2, 3, 4, 5], [2, 1, 4, 3, 5], [5, 4, 3, 2, 1]], list("ABC"), SAMPLES)
TEXT = FRAME.to_csv(sep="\t", index_label="ID_REF")
CUT = {"rho": 0.7, "calibration": "theory", "transform": "none"}


def workbook(path):
    with pd.ExcelWriter(path) as book:
        FRAME[::-1].to_excel(book, sheet_name="other")
        FRAME.assign(rank=[3, 1, 2]).to_excel(book, sheet_name="data")


def h5ad(path):
    layers = {"counts": sparse.csr_matrix(FRAME.T.to_numpy())}
    anndata.AnnData(0.0 * FRAME.T, layers=layers).write_h5ad(path)


def tenx_archive(path):
    (folder := path.with_name("run")).mkdir()
    io.mmwrite(folder / "matrix.mtx", sparse.coo_array(FRAME.to_numpy()))
    (folder / "genes.tsv").write_text("E1\tA\nE2\tB\nE3\tC\n")
    (folder / "barcodes.tsv").write_text("\n".join(SAMPLES))
    shutil.make_archive(folder, "gztar", folder)


def tenx_hdf5(path):
    stored = sparse.csc_array(FRAME.to_numpy())
    with h5py.File(path, "w") as file:
        group = file.create_group("hg19")
        group.update(data=stored.data, indices=stored.indices, indptr=stored.indptr, shape=(3, 5))
        group.update(genes=list("ABC"), barcodes=SAMPLES)


FILES = {
    "t.csv.gz": (lambda path: FRAME.to_csv(path, sep=";", encoding="utf-16"), {}),
    "t.zip": (FRAME.to_csv, {}),
    "t.txt": (lambda path: path.write_text("!Series_title\tT\n" + TEXT), {}),
    "t.soft": (lambda path: path.write_text("^DATASET = GDS1\n" + TEXT), {}),
    "t.gct": (lambda path: path.write_text("#1.3\n3\t5\t0\t0\n" + TEXT), {}),
    "t.xlsx": (workbook, {"sheet": "data", "skip_columns": "rank", "header_line": 1}),
    "t.parquet": (FRAME.T.to_parquet, {"variables_in": "columns"}),
    "t.arrow": (FRAME.reset_index().to_feather, {}),
    "t.h5ad": (h5ad, {"layer": "counts"}),
    "t.h5": (tenx_hdf5, {}),
    "run.tar.gz": (tenx_archive, {"names_from": "name"}),
}


@pytest.mark.parametrize("name", FILES)
def test_every_interface_gives_the_same_edges(server, tmp_path, capsys, name):
    write, reading = FILES[name]
    write(file := tmp_path / name)
    edges = plain(gs.auto(gs.read(file, **reading), **CUT).edges)
    found = {edge["source"] + edge["target"]: edge["r"] for edge in edges}
    assert found == pytest.approx({"AB": 0.8, "AC": -1, "BC": -0.8})

    flags = [f"--{key.replace('_', '-')}={value}" for key, value in (reading | CUT).items()]
    assert main(["auto", str(file), "--json", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["edges"] == edges

    upload = {"file": (name, file.read_bytes())}
    response = server.http.post("/v1/screens/auto", files=upload, data=reading | CUT)
    assert response.json().get("edges") == edges, response.text
