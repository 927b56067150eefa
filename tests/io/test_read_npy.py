"""NumPy array files."""

import subprocess
import sys

import numpy as np
import pytest

from gpuscreen.errors import InputError
from gpuscreen.io import read

VALUES = np.arange(6).reshape(2, 3)


@pytest.fixture
def file(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    return tmp_path / "x.npy"


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "u1"])
@pytest.mark.parametrize("order", "CF")
def test_values(file, dtype, order):
    np.save(file, VALUES.astype(dtype, order=order))
    file = file.rename(file.with_name("upload"))
    matrix = read(file)
    assert matrix.values.dtype == np.float64
    assert matrix.values.tolist() == VALUES.tolist()
    assert (matrix.variables, matrix.samples, matrix.source) == (None, None, "upload")
    assert read(file, variables_in="rows").values.tolist() == VALUES.T.tolist()


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (VALUES.astype(object), "Python objects"),
        (VALUES * 1j, "real numbers"),
        (np.zeros(3), r"shape \(3,\)"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.where(VALUES == 5, np.inf, 0), r"variable 2, sample 1 of x\.npy is infinite"),
    ],
)
def test_refusals(file, array, message):
    np.save(file, array)
    with pytest.raises(InputError, match=message):
        read(file)


def test_damaged_headers(file):
    with file.open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**9)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match="cut short"):
        read(file)
    file.write_bytes(file.read_bytes()[:30])
    with pytest.raises(InputError, match="damaged"):
        read(file)


def test_needs_no_text_libraries(file):
    code = (
        "import sys; sys.modules.update(xopen=None, chardet=None, pyarrow=None);"
        "from gpuscreen.io import read; assert read(sys.argv[1]).p == 3"
    )
    subprocess.run([sys.executable, "-c", code, file], check=True)
