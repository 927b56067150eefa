"""Read the BIOM tables of microbiome studies: JSON in version 1, and HDF5 in version 2."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gpuscreen.errors import InputError, option_name, some_of
from gpuscreen.io.formats.anndata_layout import checked_size, read_sparse, texts
from gpuscreen.io.limits import check_file_fits, check_shape, checked_sparse
from gpuscreen.io.source import Reading, refusing_damage, text_blocks
from gpuscreen.matrix import Matrix

_BYTES_FOR_EACH_BYTE = 20
"""What Python's lists and numbers take for a byte of JSON."""


def read_biom_json(reading: Reading) -> Matrix:
    check_file_fits(reading, _BYTES_FOR_EACH_BYTE)
    with refusing_damage(reading.file):
        table = json.loads(b"".join(text_blocks(reading)))
        if not {"rows", "columns", "data", "matrix_type"} <= table.keys():
            raise InputError(
                f"{reading.name} is JSON, but not BIOM: it holds {some_of(list(table), 6)}. "
                "Save the table as TSV."
            )
        ids, samples = ([str(item["id"]) for item in table[axis]] for axis in ("rows", "columns"))
        shape = len(ids), len(samples)
        check_shape(*shape, reading.name, streamed=True)
        data = np.array(table["data"], np.float64)
        if table["matrix_type"] == "sparse":
            rows, columns, entries = data.reshape(len(data), 3).T
            if not np.isfinite(places := np.array([rows, columns])).all() or (places % 1).any():
                raise ValueError("it has an entry whose place is not a whole number")
            counts = sparse.coo_array((entries, tuple(places.astype(np.int64))), shape)
            data = checked_sparse(counts, reading)
        fields = [item.get("metadata") or {} for item in table["columns"]]
        headings = dict.fromkeys(key for cells in fields for key in cells)
        reading.allowance.spend(50 * len(headings) * len(samples))
        info = {key: texts([cells.get(key) for cells in fields]) for key in headings}
        return _matrix(data, ids, samples, info, reading, "BIOM JSON")


def read_biom_hdf5(file: Any, reading: Reading) -> Matrix:
    ids, samples = (
        texts(checked_size(file[f"{axis}/ids"], reading)[()]) for axis in ("observation", "sample")
    )
    counts = read_sparse(file["observation/matrix"], "csr", (len(ids), len(samples)), reading)
    fields = file.get("sample/metadata")
    info = {
        key.replace("@@SLASH@@", "/"): texts(checked_size(item, reading)[()])
        for key, item in (fields.items() if hasattr(fields, "items") else ())
        if getattr(item, "shape", None) == (len(samples),)
    }
    return _matrix(checked_sparse(counts, reading), ids, samples, info, reading, "BIOM HDF5")


def _matrix(
    counts: Any,
    ids: list[str],
    samples: list[str],
    info: dict[str, list[str]],
    reading: Reading,
    format: str,
) -> Matrix:
    """`counts` is observations x samples."""
    if reading.variables_in == "columns":
        raise InputError(
            f"The rows of {reading.name} are its observations. Leave out "
            f"{option_name('variables_in')}."
        )
    if not ids or not samples:
        raise InputError(f"{reading.name} is an empty BIOM table. Check how it was filtered.")
    if counts.shape != (len(ids), len(samples)):
        raise ValueError("its data do not fit its rows and columns")
    frame = pd.DataFrame(info, samples) if info else None
    return Matrix(counts.T, ids, samples, frame, format=format, variables_in="rows")
