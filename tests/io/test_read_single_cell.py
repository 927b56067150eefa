"""AnnData, 10x and archives."""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpuscreen.errors import InputError
from gpuscreen.io import archives, read
from gpuscreen.matrix import as_matrices, as_matrix

COUNTS = np.array([[1, 0, 7], [0, 0, 8], [3, 4, 0], [0, 2, 9]])
CELLS, IDS, NAMES = ["c1", "c2", "c3", "c4"], ["E1", "E2", "E3"], ["NA", "1-Mar", "CD3"]
TYPES = ["Gene Expression", "Gene Expression", "Antibody Capture"]
MARKET = "%%MatrixMarket matrix coordinate integer general\n%\n3 4 7\n" + "".join(
    f"{j + 1} {i + 1} {COUNTS[i, j]}\n" for i, j in zip(*COUNTS.nonzero(), strict=True)
)


def h5ad(path, form=np.asarray):
    obs = pd.DataFrame({"type": pd.Categorical(["B", None, "T", "B"]), "day": [1, 2, 3, 4]}, CELLS)
    data = anndata.AnnData(form(COUNTS), obs, pd.DataFrame({"symbol": NAMES}, IDS))
    data.raw = data
    data = data[:, :2].copy()
    data.layers["twice"] = 2 * data.X
    data.write_h5ad(path)
    return path


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad(tmp_path, form):
    file = h5ad(tmp_path / "a.h5ad", form)
    matrix = read(file)
    assert matrix.values.dtype == np.float64
    assert matrix.values.tolist() == COUNTS[:, :2].tolist()
    assert (matrix.variables, matrix.samples) == (IDS[:2], CELLS)
    assert matrix.sample_info.to_dict("list") == {"type": ["B", "", "T", "B"], "day": list("1234")}
    assert "'raw', 'twice'" in matrix.notes[0]
    assert read(file, layer="twice").values.tolist() == (2 * COUNTS[:, :2]).tolist()
    raw = read(file, layer="raw", names_from="symbol")
    assert (raw.values.tolist(), raw.variables) == (COUNTS.tolist(), NAMES)
    assert read(file, variables_in="rows").variables == CELLS
    with pytest.raises(InputError, match="has no 'counts'; it holds 'X', 'raw', 'twice'"):
        read(file, layer="counts")


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize(
    "options",
    [{}, {"layer": "Twice"}, {"layer": "raw"}, {"names_from": "symbol"}, {"variables_in": "rows"}],
)
def test_anndata_in_memory_is_read_as_its_file(tmp_path, options, backed):
    file = h5ad(tmp_path / "a.h5ad", sparse.csr_matrix)
    expected, matrix = read(file, **options), read(anndata.read_h5ad(file, backed), **options)
    np.testing.assert_array_equal(matrix.values, expected.values)
    for field in ("variables", "samples", "symbols", "format"):
        assert getattr(matrix, field) == getattr(expected, field)
    assert len(matrix.notes) == len(expected.notes)


def test_layers_in_memory(tmp_path):
    data = anndata.read_h5ad(h5ad(tmp_path / "a.h5ad"))
    raw = as_matrix(data[1:].raw)
    assert (raw.values.tolist(), raw.variables) == (COUNTS[1:].tolist(), IDS)
    assert (raw.symbols, raw.sample_info["day"].tolist()) == (["", "1-Mar", "CD3"], [2, 3, 4])
    first, second = as_matrices([data, COUNTS], "samples", layer="twice")
    np.testing.assert_array_equal(first.values, 2 * second.values[:, :2])
    with pytest.raises(InputError, match="has no 'counts'; it holds 'X', 'raw', 'twice'"):
        as_matrix(data, "counts")
    with pytest.raises(InputError, match="values of an AnnData, and this is a ndarray"):
        as_matrices([COUNTS, COUNTS], "samples", layer="twice")
    (tmp_path / "sheet.csv").write_text("cell,arm\nc4,b\nc3,b\nc2,a\nc1,a\n")
    info = read(data, sample_sheet=tmp_path / "sheet.csv").sample_info
    assert (info["arm"].tolist(), info["day"].tolist()) == (list("aabb"), [1, 2, 3, 4])


def link_out(file, other):
    file["X"] = h5py.ExternalLink(str(other), "X")


def store_outside(file, other):
    file.create_dataset("X", (4, 2), "u1", external=[(str(other), 0, 8)])


def map_outside(file, other):
    layout = h5py.VirtualLayout((4, 2), "i8")
    layout[:] = h5py.VirtualSource(str(other), "X", (4, 2))
    file.create_virtual_dataset("X", layout)


def point_past_the_end(file, _):
    group = file.create_group("X")
    group.attrs.update({"encoding-type": "csr_matrix", "shape": (4, 2)})
    group.update(data=[1.0], indices=[10**8], indptr=[0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (link_out, "refers to another file at 'X'"),
        (store_outside, "refers to another file"),
        (map_outside, "refers to another file"),
        (point_past_the_end, "damaged"),
        (lambda file, _: file.create_dataset("X", (10**7, 10**7), "f4", chunks=(9, 9)), "limit"),
        (lambda file, _: file.create_dataset("X", (10**4, 10**4), "f4", chunks=(9, 9)), "expands"),
        (lambda file, _: file.create_dataset("X", (5, 2), "f4"), "4 sample names for 5"),
    ],
)
def test_hdf5_refusals(tmp_path, spoil, message):
    other = shutil.copy(h5ad(tmp_path / "a.h5ad"), tmp_path / "other.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        del file["X"]
        spoil(file, other)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.h5ad")


@pytest.mark.parametrize("version", [2, 3])
def test_10x_hdf5(tmp_path, version):
    stored = sparse.csc_array(COUNTS.T)
    texts = {"genes": IDS, "gene_names": NAMES}
    if version == 3:
        texts = {"features/id": IDS, "features/name": NAMES, "features/feature_type": TYPES}
    with h5py.File(tmp_path / "upload", "w") as file:
        group = file.create_group("matrix" if version == 3 else "hg19")
        group.update({key: np.array(v, "S") for key, v in (texts | {"barcodes": CELLS}).items()})
        group.update(data=stored.data, indices=stored.indices, indptr=stored.indptr, shape=(3, 4))
    matrix = read(tmp_path / "upload", names_from="name")
    genes = 2 if version == 3 else 3
    assert (matrix.variables, matrix.samples, matrix.symbols) == (NAMES[:genes], CELLS, None)
    assert read(tmp_path / "upload").symbols == ["", *NAMES[1:genes]]
    assert matrix.values.tolist() == COUNTS[:, :genes].tolist()


def tenx(folder, version=3, prefix="", market=MARKET):
    folder.mkdir(parents=True, exist_ok=True)
    features = "".join(
        "\t".join(row[:version]) + "\n" for row in zip(IDS, NAMES, TYPES, strict=True)
    )
    files = {"matrix.mtx": market, "barcodes.tsv": "\n".join(CELLS)}
    for name, text in (files | {"features.tsv" if version == 3 else "genes.tsv": features}).items():
        if version == 3:
            (folder / f"{prefix}{name}.gz").write_bytes(gzip.compress(text.encode()))
        else:
            (folder / f"{prefix}{name}").write_text(text)
    return folder


@pytest.mark.parametrize("packed", [None, "zip", "tar", "gztar"])
@pytest.mark.parametrize(("version", "prefix"), [(2, ""), (3, ""), (3, "GSM1_")])
def test_10x_folder(tmp_path, version, prefix, packed):
    tenx(tmp_path / "run/filtered/hg19", version, prefix)
    path = tmp_path / "run"
    matrix = read(shutil.make_archive(tmp_path / "upload", packed, path) if packed else path)
    genes = 2 if version == 3 else 3
    assert (matrix.variables, matrix.samples) == (IDS[:genes], CELLS)
    assert matrix.values.tolist() == COUNTS[:, :genes].tolist()
    assert matrix.digest.startswith("sha256:")
    assert matrix.symbols == ["", *NAMES[1:genes]]


def test_choices_within_10x(tmp_path):
    tenx(tmp_path / "filtered")
    tenx(tmp_path / "raw", 2)
    with pytest.raises(InputError, match=r"'filtered/matrix.mtx.gz', 'raw/matrix.mtx'. Set sheet"):
        read(tmp_path)
    assert read(tmp_path, sheet="raw").p == read(tmp_path, sheet="raw/matrix.mtx").p == 3
    assert read(tmp_path, sheet="filtered", layer="Antibody Capture").variables == ["E3"]
    with pytest.raises(InputError, match="Give the folder"):
        read(tmp_path / "raw/matrix.mtx")
    assert read(tmp_path / "raw/matrix.mtx", variables_in="rows").values.tolist() == COUNTS.tolist()


@pytest.mark.parametrize(
    ("market", "message"),
    [
        (MARKET[:-6], "cut short"),
        (MARKET.replace("3 4 7", "3 5 7"), "3 features and 4 barcodes for a matrix of 3 x 5"),
        (MARKET.replace("3 4 7", "3 4 70000000000"), "declares 70,000,000,000 entries"),
        (MARKET.replace("3 4 7", "30000000 40000000 7"), "limit"),
        (MARKET.replace("1 1 1", "1 9 1"), "damaged"),
    ],
    ids=range(5),
)
def test_10x_refusals(tmp_path, market, message):
    with pytest.raises(InputError, match=message):
        read(tenx(tmp_path, market=market))


def test_archives_stay_inside_their_folder(tmp_path):
    outside = tmp_path / "outside.tsv"
    for name in (str(outside), "../" * 9 + str(outside)):
        with zipfile.ZipFile(tmp_path / "upload", "w") as archive:
            archive.writestr(name, "id,a\nA,1\n")
        with pytest.raises(InputError, match="lies outside"):
            read(tmp_path / "upload")
    assert not outside.exists()
    outside.write_text("id,a\nA,1\n")
    link = tarfile.TarInfo("table.tsv")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    with tarfile.open(tmp_path / "upload", "w") as archive:
        archive.addfile(link)
    with pytest.raises(InputError, match="as a link"):
        read(tmp_path / "upload")


def zipped(*contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for k, content in enumerate(contents):
            archive.writestr(f"{k}.csv", content)
        archive.writestr("__MACOSX/._0.csv", b"\0")
    return buffer.getvalue()


def test_limits_of_archives(tmp_path, monkeypatch):
    file, content = tmp_path / "upload", b"id,a\nA,1\n"
    file.write_bytes(zipped(content))
    assert read(file).values.tolist() == [[1]]
    for _ in range(9):
        content = zipped(content)
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    monkeypatch.setattr("gpuscreen.io.source.FREE_BYTES", 1 << 20)
    for packed, message in [
        (content, "limit of 8 layers"),
        (zipped(*[b"x"] * 4), "limit of 3 files"),
        (zipped(bytes(8 << 20)), "expands beyond the limit"),
    ]:
        file.write_bytes(packed)
        with pytest.raises(InputError, match=message):
            read(file)


def test_plain_text_loads_no_other_reader(tmp_path):
    (tmp_path / "t.tsv").write_text("id\ta\nA\t1\n")
    code = (
        "import sys; from gpuscreen.io import read; read(sys.argv[1]);"
        "assert not {'h5py', 'anndata', 'python_calamine', 'rdata'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "t.tsv"]).returncode == 0


@pytest.mark.parametrize("size", [512, 4096, 1 << 16])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_hdf5_after_a_user_block(tmp_path, size, pack):
    file = tmp_path / "block.h5ad"
    with (
        h5py.File(h5ad(tmp_path / "a.h5ad")) as plain,
        h5py.File(file, "w", userblock_size=size) as copy,
    ):
        for key in plain:
            plain.copy(key, copy)
    file.write_bytes(pack(b"<?xml " + file.read_bytes()[6:]))
    assert read(file).values.tolist() == COUNTS[:, :2].tolist()


@pytest.mark.parametrize(
    ("matrix", "beside"),
    [
        ("GSM1_counts.mtx", "GSM1_{}.tsv"),
        ("GSM1_lung.raw_counts.mtx", "GSM1_lung-{}.txt"),
        ("GSM1_counts.mtx", "GSM1_counts_{}.tsv"),
        ("matrix_GSM1.mtx", "{}_GSM1.tsv"),
        ("GSM1matrix.mtx", "gsm1{}.tsv"),
        ("GSM1_bc_matrix_counts.mtx", "GSM1_bc_matrix_counts_{}.tsv"),
    ],
)
def test_a_matrix_finds_its_own_features_and_barcodes(tmp_path, matrix, beside):
    (tmp_path / matrix).write_text(MARKET)
    for role, names in (("features", IDS), ("barcodes", CELLS)):
        for decoy in ("GSM10_{}.tsv", "GSM_{}.tsv", "GSM1_liver_{}.tsv"):
            (tmp_path / decoy.format(role)).write_text("\n".join(names[::-1]))
    with pytest.raises(InputError, match=r"There is no features\.tsv"):
        read(tmp_path)
    for role, names in (("features", IDS), ("barcodes", CELLS)):
        (tmp_path / beside.format(role)).write_text("\n".join(names))
        (tmp_path / f"{role}.tsv").write_text("\n".join(names[::-1]))
    found = read(tmp_path)
    assert (found.variables, found.samples, found.values.tolist()) == (IDS, CELLS, COUNTS.tolist())


@pytest.mark.parametrize("samples", [("CD45", "CD45-"), ("A-1", "A_1"), ("Ko", "KO")])
@pytest.mark.parametrize("ending", ["_matrix.mtx", "_counts.mtx", ".mtx"])
def test_samples_named_nearly_alike_keep_their_own_names(tmp_path, samples, ending):
    for sample in samples:
        (tmp_path / f"{sample}{ending}").write_text(MARKET)
        for role, names in (("features", IDS), ("barcodes", CELLS)):
            (tmp_path / f"{sample}_{role}.tsv").write_text("\n".join(sample + n for n in names))
    for sample in samples:
        found = read(tmp_path, sheet=f"{sample}{ending}")
        assert (found.variables[0], found.samples[0]) == (sample + IDS[0], sample + CELLS[0])
