"""The one-file form in which data and results travel between a client and the service."""

import gc
import io
import weakref
import zipfile

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs

NAMES = ["NA", 7, ("chr1", 2)]
SHEET = pd.DataFrame({"arm": pd.Categorical(["b", "a"], ["b", "a"]), 3: [1, None]}, ["x", "y"])


def again(value, tmp_path):
    gs.io.pack(value, tmp_path / "packed")
    gs.io.pack(value, stream := io.BytesIO())
    assert stream.getvalue() == (tmp_path / "packed").read_bytes()
    return gs.load(tmp_path / "packed")


def test_a_matrix_keeps_everything(tmp_path):
    values = np.asfortranarray([[1, np.nan, 3], [4, 5, 6]], np.float32)
    back = again(gs.Matrix(values, NAMES, ["x", "y"], SHEET, ["Note."], "m.tsv"), tmp_path)
    np.testing.assert_array_equal(back.values, values, strict=True)
    assert back.values.flags.f_contiguous
    assert (back.variables, back.notes, back.source) == (NAMES, ["Note."], "m.tsv")
    pd.testing.assert_frame_equal(back.sample_info, SHEET)


@pytest.mark.parametrize(
    "index",
    [None, [5, 3, 1], pd.Index(NAMES, name="id"), pd.MultiIndex.from_arrays([[1, 1, 2], [*"abc"]])],
)
def test_tables_and_series_keep_their_labels(tmp_path, index):
    table = pd.DataFrame([[1.5, "a", 1], [np.inf, None, 2], [0, 3, 3]], index, ["z", 0, "z"])
    table.attrs["notes"] = ["Note."]
    pd.testing.assert_frame_equal(back := again(table, tmp_path), table)
    assert back.attrs == table.attrs
    series = pd.Series([0.1, np.nan, 1], index, name="p")
    pd.testing.assert_series_equal(again(series, tmp_path), series)


def test_other_things_are_refused(tmp_path):
    with pytest.raises(gs.InputError, match="not a set"):
        gs.io.pack(set(), tmp_path / "packed")
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as archive:
        archive.writestr("table.tsv", "1")
    with pytest.raises(gs.InputError, match=r"gs\.io\.pack"):
        gs.io.unpack(tmp_path / "other.zip")
    gs.io.pack(np.arange(99.0), tmp_path / "packed")
    content = bytearray((tmp_path / "packed").read_bytes())
    content[400] ^= 1
    (tmp_path / "packed").write_bytes(content)
    with pytest.raises(gs.InputError, match="damaged"):
        gs.io.unpack(tmp_path / "packed")


def test_packing_does_not_keep_the_values_alive():
    values = np.ones((3, 4))
    alive = weakref.ref(values)
    gc.disable()
    try:
        gs.io.pack(values, io.BytesIO())
        del values
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("rows", [0, 3, 70_000])
@pytest.mark.parametrize("odd_name", ["g0", "other", None, ("chr1", 2), "caf\udce9"])
def test_plain_tables_keep_their_types_whether_or_not_positions_decide_names(
    tmp_path, rows, odd_name
):
    positions = np.arange(rows) % 300 * 2
    names = np.array([f"g{k}" for k in range(600)], object)[positions]
    names[:1] = np.fromiter([odd_name], object)
    table = pd.DataFrame(
        {
            "source": pd.Series(names, dtype=object),
            "source_index": positions,
            "signed": positions - 1,
            "huge": positions << 40,
            "r": np.float32(np.where(positions, positions / 7, np.nan)),
            "flag": positions > 2,
        }
    )
    targets = np.array([f"t{k}" for k in range(600)], object)[positions]
    table["target"] = pd.Series(targets, dtype=object)
    table["target_index"] = positions
    pd.testing.assert_frame_equal(again(table, tmp_path), table, check_exact=True)
