"""Read AnnData's .h5ad, Cell Ranger's .h5 and BIOM."""

from dataclasses import replace
from typing import Any

import h5py

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.io.formats.anndata_layout import checked_size, read_anndata, read_sparse, texts
from gpuscreen.io.formats.biom import read_biom_hdf5
from gpuscreen.io.formats.tenx import labelled_counts
from gpuscreen.io.source import Reading, refusing_damage
from gpuscreen.matrix import Matrix


def read_hdf5(reading: Reading) -> Matrix:
    with refusing_damage(reading.file), h5py.File(reading.file, "r", locking=False) as file:
        _check_self_contained(file, reading.name)
        if "obs" in file and "var" in file:
            return read_anndata(file, reading)
        if _has(file.get("observation"), "matrix"):
            return read_biom_hdf5(file, reading)
        groups = [key for key, item in file.items() if _has(item, "barcodes")]
        if not groups:
            raise InputError(
                f"{reading.name} is an HDF5 file, but neither AnnData nor 10x nor BIOM: it holds "
                f"{some_of(list(file), 6)}. Save the matrix as .h5ad."
            )
        return _read_tenx(file, groups, reading)


def _has(item: Any, key: str) -> bool:
    return isinstance(item, h5py.Group) and key in item


def _check_self_contained(file: h5py.File, name: str) -> None:
    """HDF5 has three ways of making a reader open another file."""

    def leads_out(path: str, link: Any) -> str | None:
        if isinstance(link, h5py.HardLink):
            item = file[path]
            stored_outside = isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
            return path if stored_outside else None
        return None if isinstance(link, h5py.SoftLink) else path

    if path := file.visititems_links(leads_out):
        raise InputError(
            f"{name} refers to another file at {quoted(path)}, which is not followed. "
            "Save a copy that holds all its data."
        )


def _read_tenx(file: h5py.File, groups: list[str], reading: Reading) -> Matrix:
    if _has(file.get("matrix"), "features"):
        group = file["matrix"]
        keys = {field: f"features/{field}" for field in ("id", "name", "feature_type")}
    else:  # before Cell Ranger 3, one group a genome
        group, reading = file[reading.choose("layer", groups)], replace(reading, layer=None)
        keys = {"id": "genes", "name": "gene_names"}
    fields = {
        field: texts(checked_size(group[key], reading)[()])
        for field, key in keys.items()
        if key in group
    }
    cells = texts(checked_size(group["barcodes"], reading)[()])
    counts = read_sparse(group, "csc", checked_size(group["shape"], reading)[()], reading)
    if reading.variables_in == "columns":
        raise InputError(f"The rows of {reading.name} are its features. Leave out variables_in.")
    return labelled_counts(counts, fields, cells, reading, "10x HDF5")
