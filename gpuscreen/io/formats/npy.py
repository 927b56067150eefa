"""Read a NumPy array file. Nothing is unpickled."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError
from gpuscreen.io.limits import check_shape
from gpuscreen.io.source import Reading
from gpuscreen.matrix import Matrix
from gpuscreen.runtime import storage


def read_npy(reading: Reading) -> Matrix:
    stored = _mapped(reading)
    if stored.dtype.kind not in "biuf" or stored.ndim != 2 or not stored.size:
        raise _wrong_array(stored, reading, "real numbers in two dimensions, samples x variables")
    check_shape(stored.shape[0], stored.shape[1], reading.name, streamed=True)
    variables_in = reading.variables_in or "columns"
    values = storage.read_dense(_Pieces(reading, _oriented(reading).shape))
    return Matrix(values, format="npy", variables_in=variables_in)


def read_scores(reading: Reading) -> pd.DataFrame:
    stored = _mapped(reading)
    if stored.dtype.kind not in "iuf" or stored.size not in stored.shape:
        remedy = "one real number a case; for samples x variables, give groups or outcome"
        raise _wrong_array(stored, reading, remedy)
    check_shape(stored.size, 1, reading.name)
    return pd.DataFrame({"values": np.array(stored, np.float64).ravel()}, copy=False)


@dataclass(frozen=True)
class _Pieces:
    """Samples x variables, mapped anew for each piece so that none stays in memory."""

    reading: Reading
    shape: tuple[int, ...]

    def __getitem__(self, place: tuple[slice, slice]) -> np.ndarray:
        return _oriented(self.reading)[place]


def _oriented(reading: Reading) -> np.ndarray:
    return _mapped(reading).T if reading.variables_in == "rows" else _mapped(reading)


def _mapped(reading: Reading) -> np.ndarray:
    """Mapping checks the declared size against the file, before any memory is spent."""
    try:
        return np.lib.format.open_memmap(reading.file, "r")
    except OSError as error:  # The address space is capped.
        raise MemoryError from error
    except Exception as error:  # NumPy lets the errors of Python's own parser through
        raise InputError(
            f"{reading.name} is damaged or cut short, or holds Python objects. Save the numbers "
            "again with numpy.save."
        ) from error


def _wrong_array(stored: np.ndarray, reading: Reading, wanted: str) -> InputError:
    return InputError(
        f"{reading.name} holds an array of shape {stored.shape} and type {stored.dtype}. "
        f"Save {wanted}."
    )
