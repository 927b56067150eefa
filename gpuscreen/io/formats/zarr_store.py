"""Read a Zarr store: AnnData, or one array of samples x variables."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import zarr

from gpuscreen.errors import InputError, some_of
from gpuscreen.io.archives import zarr_root
from gpuscreen.io.formats.anndata_layout import read_anndata, read_values
from gpuscreen.io.source import Reading, refusing_damage
from gpuscreen.matrix import Matrix
from gpuscreen.runtime.files import joint_digest

# A store names the codecs that decode it. Only these are allowed, since pickle could run code.
_CODECS = {
    *("blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd", "delta", "shuffle", "bytes"),
    *("transpose", "crc32c", "sharding_indexed", "vlen-utf8", "vlen-bytes"),
}
_CODEC_FIELDS = ("codecs", "index_codecs", "filters", "compressor")


def read_zarr(reading: Reading) -> Matrix:
    root = zarr_root(reading.file) or reading.file
    with refusing_damage(reading.file):
        files = sorted(file for file in root.rglob("*") if file.is_file())
        for file in files:
            if file.name in (".zarray", "zarr.json"):
                _check_codecs(file, reading)
        store = zarr.open(root, mode="r", use_consolidated=False)
        if isinstance(store, zarr.Array):
            values, variables_in = read_values(store, reading), reading.variables_in or "columns"
            values = values.T if variables_in == "rows" else values
            matrix = Matrix(values, format="Zarr", variables_in=variables_in)
        elif "obs" in store and "var" in store:
            matrix = read_anndata(store, reading)
        else:
            raise InputError(
                f"{reading.name} is a Zarr group, but not AnnData: it holds "
                f"{some_of(list(store), 6)}. Give the folder of one array."
            )
    return replace(matrix, digest=joint_digest(files))


def _check_codecs(file: Path, reading: Reading) -> None:
    names = _codecs_named(json.loads(file.read_bytes()) | {"attributes": None})
    if unknown := [name for name in names if name.removeprefix("numcodecs.") not in _CODECS]:
        raise InputError(
            f"{reading.name} is encoded with {some_of(unknown)}, which is not read. "
            "Save it with Zarr's default compression."
        )


def _codecs_named(entry: Any, is_codec: bool = False) -> Iterator[str]:
    """The codecs named at any depth, since a codec's configuration may list further ones."""
    if isinstance(entry, list):
        for item in entry:
            yield from _codecs_named(item, is_codec)
    elif isinstance(entry, dict):
        for key, item in entry.items():
            names_codec = is_codec and key in ("id", "name")
            yield from _codecs_named(item, names_codec or key in _CODEC_FIELDS)
    elif is_codec and entry:
        yield str(entry)
